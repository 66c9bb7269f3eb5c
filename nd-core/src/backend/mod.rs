//! What a backend implements, and the launches that it receives.
//!
//! Launches are validated and planned: dtypes and devices agree, no axis is empty, every element lies inside a
//! live allocation, and axes are broadcast, sorted and merged. A backend repeats none of those rules.

mod command;
mod draw;
mod fused;
mod graph;
mod items;
#[cfg(feature = "linalg")]
mod linalg;
mod matmul;
mod sparse;
mod toolkit;

use std::any::Any;
use std::sync::Arc;

pub use command::{Command, Relocation};
pub use draw::DrawLaunch;
pub use fused::{FusedLaunch, Fusion, Node, NodeList, Step, Work, schedule};
pub use graph::{Graph, Linker, Stage};
pub use items::{ItemInput, ItemLaunch, ItemMemory};
#[cfg(feature = "linalg")]
pub use linalg::{Companion, LinalgLaunch, Task};
pub use matmul::{Factor, MatmulLaunch, Precision};
use smallvec::SmallVec;
pub use sparse::{DeliverLaunch, SparseProductLaunch, SparseRows};
pub use toolkit::{
    BestMatchLaunch, CompressLaunch, GatherLaunch, Lines, ScanLaunch, ScatterLaunch, SearchLaunch, SortKey, SortLaunch,
    ToolkitLaunch,
};

use crate::kernel::{MapKernel, PairKernel, ReduceKernel};
use crate::layout::copied;
pub use crate::layout::zeroed;
pub use crate::lock::lock;
pub use crate::watch::{Stamp, compiling};
use crate::{DType, Device, Faults, Result, bail};

/// A byte address in a space of the backend's choosing.
pub type Address = u64;

/// An array or a scalar in a launch.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// The type of the elements in memory. f16 and bf16 are widened to f32 for the kernel, and rounded back.
    pub dtype: DType,
    /// Where the element at the start of every axis is.
    pub address: Address,
    /// The bits of a value for all elements. There is then no memory, and all strides are zero.
    pub constant: Option<u64>,
}

impl Operand {
    /// The constant, repeated to fill a word.
    #[inline]
    pub fn repeated_constant(&self) -> Option<u64> {
        self.constant.map(|bits| repeated(self.dtype, bits))
    }
}

/// The bits of an element, repeated to fill a word.
#[inline]
pub fn repeated(dtype: DType, bits: u64) -> u64 {
    const ONES: [u64; 4] = [0x0101_0101_0101_0101, 0x0001_0001_0001_0001, 0x1_0000_0001, 1];
    bits * ONES[dtype.size().ilog2() as usize]
}

/// One loop of a launch.
#[derive(Debug, PartialEq, Eq)]
pub struct Axis {
    /// How many steps it takes.
    pub len: usize,
    /// How many elements each operand moves in a step.
    pub strides: SmallVec<[isize; 4]>,
}

/// Several times quicker than the derived one.
impl Clone for Axis {
    #[inline]
    fn clone(&self) -> Self {
        Self { len: self.len, strides: copied(&self.strides) }
    }
}

impl Axis {
    /// A loop of one step.
    #[inline]
    pub fn single(operands: usize) -> Self {
        Self { len: 1, strides: zeroed(operands) }
    }

    /// How far a step of a reduction moves in its inputs' memory.
    #[inline]
    pub fn spacing(&self) -> usize {
        self.strides[1..].iter().map(|stride| stride.unsigned_abs()).sum()
    }
}

/// Nested loops, outermost first. There is at least one.
pub type Nest = SmallVec<[Axis; 2]>;

/// An elementwise launch.
#[derive(Clone, Debug)]
pub struct MapLaunch {
    /// What to compute.
    pub kernel: &'static MapKernel,
    /// The outputs, then the inputs. An input is either disjoint from an output, or the very same elements.
    pub operands: SmallVec<[Operand; 4]>,
    /// Sorted by the first output's strides, which are positive.
    pub axes: Nest,
}

/// An outer axis along which an operand lies closer together than along the innermost, so that tiles pay.
pub fn transposed_axis(axes: &[Axis]) -> Option<usize> {
    let (inner, outer) = axes.split_last()?;
    (0..inner.strides.len()).find_map(|operand| {
        let spacing = |axis: &Axis| axis.strides[operand].unsigned_abs();
        let closer = (0..outer.len()).filter(|&at| (1..spacing(inner)).contains(&spacing(&outer[at])));
        closer.min_by_key(|&at| spacing(&outer[at]))
    })
}

/// A reduction.
#[derive(Clone, Debug)]
pub struct ReduceLaunch {
    /// What to compute.
    pub kernel: &'static ReduceKernel,
    /// The output, then the inputs, which are disjoint from it and not constant.
    pub operands: SmallVec<[Operand; 4]>,
    /// The axes that lead from one result to the next, sorted by the inputs' strides.
    pub kept: Nest,
    /// The axes of one result's items, sorted likewise. In the output's place stands the stride of the position.
    pub reduced: Nest,
    /// The op's parameter.
    pub parameter: f64,
}

/// How many steps some loops take together.
#[inline]
pub fn steps(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
}

/// Adds to `offsets` how far each operand has moved after `step` steps of some loops.
#[inline]
pub fn locate(axes: &[Axis], mut step: usize, offsets: &mut [isize]) {
    for (depth, axis) in axes.iter().enumerate().rev() {
        let at;
        (step, at) = if depth == 0 { (0, step) } else { (step / axis.len, step % axis.len) };
        for (offset, stride) in offsets.iter_mut().zip(&axis.strides) {
            *offset += at as isize * stride;
        }
    }
}

/// A reduction of each row of x with each row of y.
#[derive(Clone, Debug)]
pub struct PairLaunch {
    /// The quick form.
    pub kernel: &'static PairKernel,
    /// The same job as a reduction: `kept` is the rows of x and then those of y, and `reduced` is one axis.
    pub reduction: ReduceLaunch,
}

impl PairLaunch {
    /// The output, x and y, and the axes of x's rows, y's rows and their terms.
    pub fn parts(&self) -> ([&Operand; 3], [&Axis; 3]) {
        let ReduceLaunch { operands, kept, reduced, .. } = &self.reduction;
        ([&operands[0], &operands[1], &operands[2]], [&kept[0], &kept[1], &reduced[0]])
    }
}

/// A launch that may still be running, and may turn out to have raised faults.
pub trait PendingFaults: Send + Sync {
    /// The faults, if the launch is over.
    fn poll(&self) -> Option<Faults>;
    /// Waits for the launch, and gives its faults.
    fn wait(&self) -> Result<Faults>;
}

/// What is known of a launch's faults when it returns.
pub enum Outcome {
    /// These, and no more.
    Known(Faults),
    /// Nothing yet. Whatever depends on the outputs will ask before it is read.
    Pending(Arc<dyn PendingFaults>),
}

impl Outcome {
    /// The error of the faults that are known, or else itself.
    pub(crate) fn checked(self) -> Result<Self> {
        if let Self::Known(faults) = self { faults.into_result().map(|()| self) } else { Ok(self) }
    }
}

/// How much memory a backend's allocator holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryStats {
    /// Bytes in live allocations.
    pub in_use: usize,
    /// The most that `in_use` has been.
    pub peak: usize,
    /// Bytes that are kept for reuse.
    pub cached: usize,
    /// Allocations that were served from those.
    pub hits: u64,
    /// Allocations that went to the system or the driver.
    pub misses: u64,
}

impl MemoryStats {
    /// Counts a buffer that is handed out, from the cache or not.
    pub fn note_allocation(&mut self, bytes: usize, was_cached: bool) {
        self.in_use += bytes;
        self.peak = self.peak.max(self.in_use);
        self.cached -= if was_cached { bytes } else { 0 };
        *(if was_cached { &mut self.hits } else { &mut self.misses }) += 1;
    }

    /// Counts a buffer that goes to the cache.
    pub fn note_release(&mut self, bytes: usize) {
        self.in_use -= bytes;
        self.cached += bytes;
    }
}

/// The size to which a caching allocator rounds a request, so that similar ones can share a buffer. It wastes at
/// most an eighth, and beyond 512 MiB at most 64 MiB.
pub fn size_class(bytes: usize) -> usize {
    let step = (bytes.next_power_of_two() / 16).clamp(512, 64 << 20);
    bytes.next_multiple_of(step)
}

/// A kind of device. Wrap one in a [`Device`] to use it.
///
/// Calls may return before their work is done, but must take effect in the order in which they were made. That
/// includes [`release`](Self::release): memory stays valid for the launches that came before.
///
/// # Safety
/// Downloads and launches write all of their outputs and nothing else, and a bool as 0 or 1. A launch that reports a
/// fault may leave some unwritten. If [`is_host`](Self::is_host), addresses are exposed pointers, allocations are
/// aligned to 8 bytes, and every call is over when it returns.
pub unsafe trait Backend: Any + Send + Sync {
    /// A short name such as `cuda:0`.
    fn name(&self) -> String;

    /// The name, with what there is to say about the hardware.
    fn description(&self) -> String {
        self.name()
    }

    /// Whether it works on the process's own memory, so that it can use a `Vec` or a slice without a copy.
    fn is_host(&self) -> bool {
        false
    }

    /// Uninitialised memory. `bytes` is not zero.
    fn allocate(&self, bytes: usize) -> Result<Address>;

    /// Gives memory back.
    ///
    /// # Safety
    /// `address` came from `allocate(bytes)`, and is not used again.
    unsafe fn release(&self, address: Address, bytes: usize);

    /// Copies from the host. `from` may be reused when this returns.
    ///
    /// # Safety
    /// The bytes at `to` lie in a live allocation that nothing else is using.
    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()>;

    /// Copies to the host, and waits for that.
    ///
    /// # Safety
    /// The bytes at `from` lie in a live allocation, and `to` has room for them.
    unsafe fn download(&self, to: *mut u8, from: Address, bytes: usize) -> Result<()>;

    /// Runs an elementwise kernel.
    ///
    /// # Safety
    /// The launch is valid, as this module describes.
    unsafe fn map(&self, launch: &MapLaunch) -> Result<Outcome>;

    /// Runs a reduction. The same launch on the same data gives the same bits.
    ///
    /// # Safety
    /// The launch is valid, as this module describes.
    unsafe fn reduce(&self, launch: &ReduceLaunch) -> Result<()>;

    /// Reduces all pairs of rows. A backend overrides this only for speed.
    ///
    /// # Safety
    /// The launch is valid, as this module describes.
    unsafe fn all_pairs(&self, launch: &PairLaunch) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.reduce(&launch.reduction) }
    }

    /// Multiplies matrices. A backend overrides this only for speed.
    ///
    /// After an error of the kind [`Unsupported`](crate::ErrorKind::Unsupported), the products of the elements are
    /// formed and added up by other launches.
    ///
    /// # Safety
    /// The launch is valid, as this module describes.
    unsafe fn matmul(&self, launch: &MatmulLaunch) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { launch.reduce_on(self) }
    }

    /// The multiple to which it pays to pad the depth and the columns of a product, given its shortest side.
    fn matmul_multiple(&self, _dtype: DType, _precision: Precision, _shortest_side: usize) -> usize {
        1
    }

    /// Factorises matrices, or solves with their factors.
    ///
    /// # Safety
    /// The launch is valid, as this module describes.
    #[cfg(feature = "linalg")]
    unsafe fn linalg(&self, _launch: &LinalgLaunch) -> Result<()> {
        bail!(
            Unsupported,
            "its backend has no factorisations: turn on that crate's feature `linalg`, or use `to_device`"
        )
    }

    /// Runs a whole expression. The same launch on the same data gives the same bits.
    ///
    /// After an error of the kind [`Unsupported`](crate::ErrorKind::Unsupported), which has written nothing, the ops
    /// are launched one by one.
    ///
    /// # Safety
    /// The launch is valid, as this module describes.
    unsafe fn fused(&self, _launch: &FusedLaunch<'_>) -> Result<Outcome> {
        bail!(Unsupported, "its backend fuses no expressions")
    }

    /// Runs a user's kernel.
    ///
    /// After an error of the kind [`Unsupported`](crate::ErrorKind::Unsupported), which has written nothing, it runs
    /// on the device that this one [falls back on](crate::Device::fall_back_on).
    ///
    /// # Safety
    /// The launch is valid, as this module describes.
    unsafe fn items(&self, _launch: &ItemLaunch) -> Result<Outcome> {
        bail!(Unsupported, "its backend runs only built-in ops")
    }

    /// Gathers, scatters, scans, sorts, searches or works on a sparse matrix. The same launch on the same data gives the same bits.
    ///
    /// # Safety
    /// The launch is valid, as this module describes.
    unsafe fn toolkit(&self, _launch: &ToolkitLaunch) -> Result<Outcome> {
        bail!(Unsupported, "the device's backend cannot index, sort or scan: move the array with `to_device`")
    }

    /// Fills an array with random numbers.
    ///
    /// # Safety
    /// The launch is valid, as this module describes.
    unsafe fn draw(&self, _launch: &DrawLaunch) -> Result<Outcome> {
        bail!(Unsupported, "its backend draws no random numbers: draw on another device, and use `to_device`")
    }

    /// How many of the host's threads work on a launch.
    fn threads(&self) -> usize {
        1
    }

    /// Calls `task` with each number below `count`, in any order and on any threads. Each makes a small launch, and all
    /// of those together have operands of that many bytes.
    fn each(&self, count: usize, _bytes: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(task);
    }

    /// What makes graphs of a plan's steps, given the device of this backend. Without one they run launch by launch.
    fn linker(&self, _device: &Device) -> Result<Option<Box<dyn Linker>>> {
        Ok(None)
    }

    /// The moment at which the calls so far are done. A backend whose calls return before that overrides it.
    fn stamp(&self) -> Result<Box<dyn Stamp>> {
        Ok(Box::new(std::time::Instant::now()))
    }

    /// Another backend on the same hardware, whose transfers can overlap this one's launches.
    fn twin(&self) -> Result<Option<Device>> {
        Ok(None)
    }

    /// Waits for all work.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// What the allocator holds.
    fn memory(&self) -> MemoryStats {
        MemoryStats::default()
    }

    /// Gives cached memory back to the system or the driver.
    fn trim(&self) -> Result<()> {
        Ok(())
    }
}
