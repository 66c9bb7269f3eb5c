//! Copying the elements that a mask picks.

use nd_core::Result;
use nd_core::backend::CompressLaunch;
use nd_kernels::toolkit::{COMPRESS, TILE};

use crate::Cuda;
use crate::args::Args;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cuda: &Cuda, &CompressLaunch { output, source, mask, len }: &CompressLaunch) -> Result<()> {
    let (mut args, tiles) = (Args::new(cuda), len.div_ceil(TILE));
    args.addresses([output.address, source.unwrap_or(0), mask]).counts([len]).lookback(1, tiles, size_of::<u64>())?;
    // SAFETY: these are the arguments of `compress.cuh`.
    unsafe { args.run((&COMPRESS, output.dtype.bits(), source.is_none().into()), (tiles, 1)) }
}
