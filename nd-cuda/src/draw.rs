//! Random numbers.

use nd_core::Result;
use nd_core::backend::{Address, DrawLaunch};
use nd_kernels::{BLOCK, Loop, Unit};

use crate::Cuda;
use crate::args::Args;
use crate::map::{constants, starts};

/// How often a large launch fills the GPU at least, so that little of it idles at the end.
const WAVES: usize = 8;

/// # Safety
/// The launch is valid, and `flags` outlives it.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &DrawLaunch, flags: Address) -> Result<()> {
    let DrawLaunch { kernel, key, stored_key, len, ref operands } = *launch;
    let shape = if launch.has_arrays() { Loop::VariedDraw(kernel) } else { Loop::Draw(kernel) };
    let unit = Unit::new(shape, operands.iter().map(|operand| operand.dtype));
    let (function, groups) = (cuda.function(&unit)?, len.div_ceil(kernel.share()));
    let rounds = (groups / (WAVES * function.resident_blocks * BLOCK)).clamp(1, unit.unroll());
    let (block, mut args) = (cuda.block_size(groups), Args::new(cuda));
    let [seed, draw] = stored_key.unwrap_or([key.seed, key.draw]);
    args.word(len as u64).word(rounds as u64).word(seed).word(draw).word(flags).word(stored_key.is_some().into());
    args.word(constants(operands)).offsets(starts(operands));
    // SAFETY: these are the arguments of `draw.cuh`, which stops at `len`.
    unsafe { args.launch(function, (groups.div_ceil(block * rounds), 1), (block, 1)) }
}
