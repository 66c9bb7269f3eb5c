//! Argument marshalling. Each template's `Args` is a sequence of 64-bit words.

use cudarc::driver::result;
use nd_core::Result;
use nd_core::backend::{Address, Axis, Backend, Operand, steps};
use nd_kernels::NEAR_DIGITS;
use smallvec::SmallVec;

use crate::Cuda;
use crate::driver::While;
use crate::graph::{Capture, KernelNode, Node, with_capture};
use crate::modules::Function;
use crate::reduce::TICKET_BYTES;

/// The most points of a space, whose indices the templates divide as 31-bit numbers.
pub(crate) const MOST_POINTS: usize = i32::MAX as usize;

/// Byte addresses, or other offsets, that move through a space.
pub(crate) type Offsets = SmallVec<[i64; 8]>;

/// The arguments of one launch, and the temporary buffers that they point to.
///
/// Those are released after the launch is in the stream, and the operands' buffers later still. The allocator
/// keeps a released buffer valid for the launches before it, so each stays alive until its launch is over.
pub(crate) struct Args<'a> {
    cuda: &'a Cuda,
    words: SmallVec<[u64; 96]>,
    temporaries: SmallVec<[(Address, usize); 2]>,
}

impl<'a> Args<'a> {
    /// The 4 KiB that every driver takes.
    pub const MOST_WORDS: usize = 512;

    pub fn new(cuda: &'a Cuda) -> Self {
        Self { cuda, words: SmallVec::new(), temporaries: SmallVec::new() }
    }

    pub fn cuda(&self) -> &'a Cuda {
        self.cuda
    }

    pub fn word(&mut self, word: u64) -> &mut Self {
        self.words.push(word);
        self
    }

    pub fn offsets(&mut self, offsets: impl IntoIterator<Item = i64>) -> &mut Self {
        self.words.extend(offsets.into_iter().map(|offset| offset as u64));
        self
    }

    /// Two `u32` fields.
    pub fn pair(&mut self, first: usize, second: usize) -> &mut Self {
        self.word(first as u64 | (second as u64) << 32)
    }

    pub fn temporary(&mut self, bytes: usize) -> Result<Address> {
        if let Some(address) = with_capture(|capture| capture.temporary(self.cuda, bytes)) {
            return address;
        }
        let address = self.cuda.allocate(bytes)?;
        self.temporaries.push((address, bytes));
        Ok(address)
    }

    /// A temporary buffer of zeros.
    pub fn zeros(&mut self, bytes: usize) -> Result<Address> {
        let address = self.temporary(bytes)?;
        let in_graph = with_capture(|capture| capture.nodes.push(Node::Clear(address, bytes)));
        // SAFETY: the buffer is new and has that size.
        in_graph.map_or_else(|| unsafe { self.cuda.context.clear(address, bytes) }, Ok).map(|()| address)
    }

    /// Adds the counters by which that many blocks of a result find their last. They are zero between launches.
    pub fn tickets(&mut self, blocks: usize) -> Result<&mut Self> {
        // The launches of a graph may overlap, so each has its own.
        let own = |capture: &mut Capture| {
            let address = capture.temporary(self.cuda, TICKET_BYTES)?;
            // SAFETY: the buffer has that size, and the graph is launched later.
            unsafe { self.cuda.context.clear(address, TICKET_BYTES) }.map(|()| address)
        };
        let tickets = if blocks > 1 { with_capture(own).transpose()? } else { None };
        Ok(self.word(tickets.unwrap_or(self.cuda.tickets)))
    }

    pub fn words(&self) -> usize {
        self.words.len()
    }

    fn digit(&mut self, axis: &Axis) {
        // Granlund and Montgomery: n / len = (⌊n·magic / 2³²⌋ + n) >> shift. Nothing is divided by a longer axis.
        let len = axis.len.min(MOST_POINTS);
        let shift = len.next_power_of_two().ilog2();
        self.pair(len, (((1 << shift) - len) << 32) / len + 1).word(shift.into());
        self.offsets(axis.strides.iter().map(|&stride| stride as i64));
    }

    /// `Loops`, from their axes with the outermost first.
    pub fn loops(&mut self, axes: &[Axis]) -> &mut Self {
        self.word(steps(axes) as u64);
        axes.iter().rev().for_each(|axis| self.digit(axis));
        self
    }

    /// A `Space` of at most [`MOST_POINTS`] that moves `offsets` offsets, from its axes with the outermost first.
    pub fn space(&mut self, axes: &[Axis], offsets: usize) -> Result<&mut Self> {
        let digits = || axes.iter().rev().filter(|axis| axis.len > 1);
        self.pair(digits().count(), steps(axes));
        let far_pointer = self.words.len();
        self.word(0);
        digits().for_each(|axis| self.digit(axis));
        let end = far_pointer + 1 + NEAR_DIGITS * (2 + offsets);
        if self.words.len() > end {
            let far: Vec<u8> = self.words[end..].iter().flat_map(|word| word.to_le_bytes()).collect();
            self.words[far_pointer] = self.temporary(far.len())?;
            // SAFETY: the buffer is new and has that size.
            unsafe { self.cuda.upload(self.words[far_pointer], &far)? };
        }
        self.words.resize(end, 0);
        Ok(self)
    }

    /// # Safety
    /// The words are the function's `Args`, and with this grid it stays inside live allocations.
    pub unsafe fn launch(&mut self, function: Function, grid: (usize, usize), block: (usize, usize)) -> Result<()> {
        let node =
            || Node::Kernel(KernelNode { function, grid: (grid.0, grid.1, 1), block, words: self.words.to_vec() });
        if with_capture(|capture| capture.nodes.push(node())).is_some() {
            return Ok(());
        }
        let context = self.cuda.context;
        context.bind()?;
        let [grid, block] = [grid, block].map(|(x, y)| (x as u32, y as u32, 1));
        // SAFETY: as the caller promises. The driver copies the words before it returns.
        unsafe {
            result::launch_kernel(
                function.handle,
                grid,
                block,
                0,
                context.stream(),
                &mut [self.words.as_mut_ptr().cast()],
            )
        }
        .while_("launching a kernel")
    }
}

impl Drop for Args<'_> {
    fn drop(&mut self) {
        // SAFETY: these came from `temporary`, and no later launch knows them.
        self.temporaries.iter().for_each(|&(address, bytes)| unsafe { self.cuda.release(address, bytes) });
    }
}

/// The axis with its strides in bytes, from operand `first` on.
pub(crate) fn in_bytes(axis: &Axis, operands: &[Operand], first: usize) -> Axis {
    let mut axis = axis.clone();
    axis.strides
        .iter_mut()
        .zip(operands)
        .skip(first)
        .for_each(|(stride, operand)| *stride *= operand.dtype.size() as isize);
    axis
}

/// Calls `launch` on boxes of at most [`MOST_POINTS`] that make up the axes, each with its own start.
pub(crate) fn in_parts(
    axes: &mut [Axis],
    start: &[i64],
    launch: &mut impl FnMut(&[Axis], &[i64]) -> Result<()>,
) -> Result<()> {
    if steps(axes) <= MOST_POINTS {
        return launch(axes, start);
    }
    let outermost = axes.iter().position(|axis| axis.len > 1).expect("there are many points");
    let len = axes[outermost].len;
    for (first, part) in [(0, len / 2), (len / 2, len - len / 2)] {
        axes[outermost].len = part;
        let moved =
            start.iter().zip(&axes[outermost].strides).map(|(start, &stride)| start + first as i64 * stride as i64);
        let moved: Offsets = moved.collect();
        in_parts(axes, &moved, launch)?;
    }
    axes[outermost].len = len;
    Ok(())
}
