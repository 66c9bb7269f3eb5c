//! Users' kernels, one item in each thread.

use nd_core::backend::{Address, ItemInput, ItemLaunch, ItemMemory, Nest, steps};
use nd_core::{Result, bail};
use nd_kernels::{BLOCK, Custom, ItemUnit};

use crate::Cuda;
use crate::args::{Args, Offsets, in_bytes, in_parts};

/// The most bytes of scratch for all threads. Beyond that, a thread takes several items in turn.
const SCRATCH_BYTES: usize = 1 << 30;
/// Up to this many, each item has a thread, which lets the GPU even out items that take different times.
const SMALL_SCRATCH_BYTES: usize = 1 << 26;

/// The elements from a memory's first to its last, if all items share them and they lie in that order.
fn shared_span(launch: &ItemLaunch, memory: &ItemMemory) -> Option<usize> {
    let is_shared = |&operand: &usize| launch.axes.iter().all(|axis| axis.len == 1 || axis.strides[operand] == 0);
    memory.operand.filter(is_shared)?;
    let reach = |&(len, stride): &(usize, isize)| Some(len.checked_sub(1)? * usize::try_from(stride).ok()?);
    Some(memory.axes.iter().map(reach).sum::<Option<usize>>()? + 1)
}

/// The `Tally` of each atomic array: its first word and its elements, which are none if it does not fit.
fn tallies(launch: &ItemLaunch) -> impl Iterator<Item = Option<(usize, usize)>> {
    let mut taken = 0;
    launch.memories.iter().zip(&launch.kernel.program().main.memories).map(move |(memory, declared)| {
        memory.operand.filter(|_| declared.access.is_atomic())?;
        let (first, words) = (taken, |len: usize| len.div_ceil(size_of::<u64>() / memory.dtype.size()));
        let len = shared_span(launch, memory).filter(|&len| first + words(len) <= ItemUnit::TALLY_WORDS).unwrap_or(0);
        taken += words(len);
        Some((first, len))
    })
}

/// # Safety
/// The launch is valid, and `flags` outlives it.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &ItemLaunch, flags: Address) -> Result<()> {
    let function = cuda.custom_function(Custom::Items(ItemUnit::new(launch, launch.block_size.unwrap_or(BLOCK))))?;
    let mut axes: Nest = launch.axes.iter().map(|axis| in_bytes(axis, &launch.operands, 0)).collect();
    let mut start: Offsets = launch.operands.iter().map(|operand| operand.address as i64).collect();
    if start.is_empty() {
        start.push(0);
        axes.iter_mut().for_each(|axis| axis.strides.push(0));
    }
    let scratch = launch
        .memories
        .iter()
        .filter(|memory| memory.operand.is_none())
        .map(|memory| (memory.elements() * memory.dtype.size()).max(1));
    let scratch_bytes = scratch.reduce(|a, b| a + b);
    let resident = function.resident_blocks * launch.block_size.unwrap_or(BLOCK);
    // Each block adds its tallies to the arrays, so blocks should be few.
    let most_threads = if tallies(launch).flatten().any(|(_, len)| len > 0) { resident } else { usize::MAX };
    in_parts(&mut axes, &start, &mut |axes, start| {
        let mut threads = steps(axes).min(most_threads);
        if let Some(bytes) = scratch_bytes {
            threads = threads.min(resident.max(SMALL_SCRATCH_BYTES / bytes)).min(SCRATCH_BYTES / bytes);
        }
        let block = launch.block_size.unwrap_or_else(|| cuda.block_size(threads));
        let (blocks, mut args) = (threads.div_ceil(block), Args::new(cuda));
        args.word(flags);
        args.offsets(
            launch.inputs.iter().filter_map(|input| {
                if let ItemInput::Scalar(value) = input { Some(value.bits() as i64) } else { None }
            }),
        );
        args.offsets(start.iter().copied()).word((blocks * block) as u64);
        for (memory, tally) in launch.memories.iter().zip(tallies(launch)) {
            let pitch = if memory.operand.is_none() { blocks * block } else { 1 };
            args.offsets(memory.axes.iter().flat_map(|&(len, stride)| [len as i64, stride as i64 * pitch as i64]));
            if memory.operand.is_none() {
                let address = args.temporary((memory.elements() * pitch * memory.dtype.size()).max(1))?;
                args.word(address).word(memory.elements() as u64);
            }
            if let Some((first, len)) = tally {
                args.pair(first, len);
            }
        }
        if args.loops(axes).words() > Args::MOST_WORDS {
            bail!(Unsupported, "its arguments have too many strides for one launch, so make them contiguous");
        }
        // SAFETY: these are the arguments of an `ItemUnit`.
        unsafe { args.launch(function, (blocks, 1), (block, 1)) }
    })
}
