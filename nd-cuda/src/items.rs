//! Users' kernels, one item in each thread.

use nd_core::backend::{Address, ItemInput, ItemLaunch, Nest, steps};
use nd_core::{Result, bail};
use nd_kernels::{BLOCK, Custom, ItemUnit};

use crate::Cuda;
use crate::args::{Args, Offsets, in_bytes, in_parts};

/// The most bytes of scratch for all threads. Beyond that, a thread takes several items in turn.
const SCRATCH_BYTES: usize = 1 << 30;
/// Up to this many, each item has a thread, which lets the GPU even out items that take different times.
const SMALL_SCRATCH_BYTES: usize = 1 << 26;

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
    in_parts(&mut axes, &start, &mut |axes, start| {
        let mut threads = steps(axes);
        if let Some(bytes) = scratch_bytes {
            let resident = function.resident_blocks * launch.block_size.unwrap_or(BLOCK);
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
        args.offsets(start.iter().copied());
        for memory in &launch.memories {
            let pitch = if memory.operand.is_none() { blocks * block } else { 1 };
            args.offsets(memory.axes.iter().flat_map(|&(len, stride)| [len as i64, stride as i64 * pitch as i64]));
            if memory.operand.is_none() {
                let address = args.temporary((memory.elements() * pitch * memory.dtype.size()).max(1))?;
                args.word(address).word(memory.elements() as u64);
            }
        }
        if args.loops(axes).words() > Args::MOST_WORDS {
            bail!(Unsupported, "its arguments have too many strides for one launch, so make them contiguous");
        }
        // SAFETY: these are the arguments of an `ItemUnit`.
        unsafe { args.launch(function, (blocks, 1), (block, 1)) }
    })
}
