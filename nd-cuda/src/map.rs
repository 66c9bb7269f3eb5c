//! Elementwise launches.

use std::sync::atomic::Ordering;

use nd_core::Result;
use nd_core::backend::{Address, Axis, MapLaunch, Operand, steps, transposed_axis};
use nd_kernels::{BLOCK, Loop, Unit};
use smallvec::SmallVec;

use crate::Cuda;
use crate::args::{Args, Offsets, in_bytes, in_parts};
use crate::modules::Function;

/// What a warp stores best at once.
const LINE_BYTES: usize = 128;

/// # Safety
/// The launch is valid, and `flags` outlives it.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &MapLaunch, flags: Address) -> Result<()> {
    let elementwise =
        Elementwise { operands: &launch.operands, axes: &launch.axes, uniforms: &[flags as i64], block_size: None };
    let unit = |shape| Unit::new(shape, launch.operands.iter().map(|operand| operand.dtype));
    let dense = unit(Loop::Dense(launch.kernel));
    let width = Some(dense.width()).filter(|&width| elementwise.is_dense(width));
    let unit = if width.is_some() { dense } else { unit(Loop::Strided(launch.kernel)) };
    // SAFETY: as the caller promises, and the function is that of this loop shape.
    unsafe { elementwise.run(cuda, cuda.function(&unit)?, width, unit.unroll()) }
}

/// What the two elementwise templates need of a launch.
pub(crate) struct Elementwise<'a> {
    pub operands: &'a [Operand],
    pub axes: &'a [Axis],
    /// The words of the functor's `Uniforms`.
    pub uniforms: &'a [i64],
    pub block_size: Option<usize>,
}

impl Elementwise<'_> {
    /// Whether all operands are constants, or contiguous in aligned packs of that many elements.
    pub fn is_dense(&self, width: usize) -> bool {
        let is_packed = |(operand, &stride): (&Operand, &isize)| {
            operand.constant.is_some()
                || stride == 1 && operand.address as usize & (width * operand.dtype.size() - 1) == 0
        };
        matches!(self.axes, [axis] if self.operands.iter().zip(&axis.strides).all(is_packed))
    }

    /// Whether one operand is another, a row further.
    pub fn is_stencil(&self) -> bool {
        let [.., rows, _] = self.axes else { return false };
        self.operands.iter().zip(&rows.strides).any(|(own, &stride)| {
            let below = own.address.wrapping_add_signed((stride * own.dtype.size() as isize) as i64);
            stride != 0 && self.operands.iter().any(|other| other.address == below)
        })
    }

    /// # Safety
    /// The launch is valid. The function is in `map_dense.cuh` if there is a `width`, and else in `map_strided.cuh`.
    pub unsafe fn run(&self, cuda: &Cuda, function: Function, width: Option<usize>, unroll: usize) -> Result<()> {
        let block_size = |threads| self.block_size.unwrap_or_else(|| cuda.block_size(threads));
        let uniforms = || self.uniforms.iter().copied();
        if let Some(width) = width {
            let (len, mut args) = (self.axes[0].len, Args::new(cuda));
            let threads = (len / width).div_ceil(unroll);
            let block = block_size(threads);
            args.word(len as u64).offsets(uniforms()).word(constants(self.operands)).offsets(starts(self.operands));
            // SAFETY: these are the arguments of `map_dense.cuh`.
            return unsafe {
                args.launch(function, (threads.div_ceil(block) + usize::from(len % width > 0), 1), (block, 1))
            };
        }
        let Threads { mut axes, start, step, side } = Threads::new(cuda, self, unroll);
        in_parts(&mut axes, &start, &mut |axes, start| {
            let mut args = Args::new(cuda);
            args.offsets(uniforms()).word(constants(self.operands)).word(side).offsets(start.iter().copied());
            args.offsets(step.strides.iter().map(|&stride| stride as i64)).space(axes, start.len())?;
            let (threads, block) = (steps(axes), block_size(steps(axes)));
            // SAFETY: these are the arguments of `map_strided.cuh`, whose rooms keep it inside the operands.
            unsafe { args.launch(function, (threads.div_ceil(block), 1), (block, 1)) }
        })
    }
}

/// A bit for each operand that is a constant.
pub(crate) fn constants(operands: &[Operand]) -> u64 {
    operands.iter().rev().fold(0, |bits, operand| bits << 1 | u64::from(operand.constant.is_some()))
}

/// Each operand's address, or its value repeated to fill a word.
pub(crate) fn starts(operands: &[Operand]) -> impl Iterator<Item = i64> {
    operands.iter().map(|operand| operand.repeated_constant().unwrap_or(operand.address) as i64)
}

/// Every `step`th position of an axis, `len` times.
fn every(axis: &Axis, step: usize, len: usize) -> Axis {
    Axis { len, strides: axis.strides.iter().map(|stride| stride * step as isize).collect() }
}

/// The space of threads, outermost axis first, with the start of its offsets and a thread's step.
struct Threads {
    axes: SmallVec<[Axis; 6]>,
    start: Offsets,
    step: Axis,
    /// The length of the axis that the last offset counts down.
    side: u64,
}

impl Threads {
    fn new(cuda: &Cuda, launch: &Elementwise<'_>, unroll: usize) -> Self {
        let operands = launch.operands;
        let mut axes: SmallVec<[Axis; 6]> = launch.axes.iter().map(|axis| in_bytes(axis, operands, 0)).collect();
        axes.iter_mut().for_each(|axis| axis.strides.extend([0, 0]));
        let mut start: Offsets = starts(operands).chain([1, 1]).collect();
        // Takes an axis out, and has one of the two last offsets count down its room.
        let mut take = |axes: &mut SmallVec<[Axis; 6]>, at: usize, room: usize| {
            let mut axis = axes.remove(at);
            (axis.strides[operands.len() + room], start[operands.len() + room]) = (-1, axis.len as i64);
            axis
        };
        let (inner, mut shifts) = (axes.len() - 1, Vec::new());
        let step = match transposed_axis(launch.axes) {
            // Half a warp stores along x, and a thread's loads run along y, so the cache serves all but its first.
            Some(at) if axes[at].len >= unroll && axes[inner].len >= 16 => {
                let (x, y) = (take(&mut axes, inner, 1), take(&mut axes, at, 0));
                // Loads from 32 rows at once would compete for one set of the cache if the pitch is a power of two.
                let (across, down) = (x.len.div_ceil(16).min(4), y.len.div_ceil(unroll).min(4));
                axes.extend([
                    every(&y, down * unroll, y.len.div_ceil(down * unroll)),
                    every(&x, across * 16, x.len.div_ceil(across * 16)),
                ]);
                axes.extend([every(&x, 16, across), every(&y, unroll, down), every(&x, 1, 16)]);
                y
            }
            // The few neighbours of a short axis go to neighbouring warps, which share a cache.
            Some(at) if axes[inner].len >= 32 * unroll => {
                let (x, y) = (take(&mut axes, inner, 0), axes.remove(at));
                axes.extend([every(&x, 32 * unroll, x.len.div_ceil(32 * unroll)), y, every(&x, 1, 32)]);
                every(&x, 32, unroll)
            }
            // A thread goes down a stencil's rows, so that it finds most of its neighbours in the nearest cache.
            _ if axes[inner].len >= 64 && launch.is_stencil() && axes[inner - 1].len >= unroll => {
                let (x, y) = (take(&mut axes, inner, 1), take(&mut axes, inner - 1, 0));
                let (output, mut bands) = (&operands[0], every(&y, unroll, y.len.div_ceil(unroll)));
                let lead = output.address as usize % LINE_BYTES / output.dtype.size();
                shifts.push(every(&x, lead, 1).strides.iter().map(|stride| -stride).collect());
                // Stencils run up and down in turn. One that follows another then starts on what is still in the cache.
                if cuda.sweeps_up.fetch_not(Ordering::Relaxed) {
                    shifts.push(every(&bands, bands.len - 1, 1).strides);
                    bands.strides.iter_mut().for_each(|stride| *stride = -*stride);
                }
                axes.extend([bands, every(&x, 1, (lead + x.len).next_multiple_of(32))]);
                y
            }
            _ if axes[inner].len >= 8 * 32 * unroll => {
                let x = take(&mut axes, inner, 0);
                axes.extend([every(&x, 32 * unroll, x.len.div_ceil(32 * unroll)), every(&x, 1, 32)]);
                every(&x, 32, unroll)
            }
            // Warps run on from one row to the next, and a thread's elements are on a long axis, near enough to share
            // pages of memory.
            _ => {
                let at = (0..axes.len()).rev().max_by_key(|&at| axes[at].len.min(8 * unroll)).unwrap_or(inner);
                let axis = take(&mut axes, at, 0);
                let part = axis.len.div_ceil(unroll).min(BLOCK);
                axes.insert(at, every(&axis, 1, part));
                if part * unroll < axis.len {
                    axes.insert(at, every(&axis, part * unroll, axis.len.div_ceil(part * unroll)));
                }
                every(&axis, part, unroll)
            }
        };
        let side = start[operands.len() + 1] as u64;
        for shift in shifts {
            start.iter_mut().zip(shift).for_each(|(start, by)| *start += by as i64);
        }
        Self { axes, start, step, side }
    }
}
