//! The best linear score of each row.

use nd_core::Result;
use nd_core::backend::BestMatchLaunch;
use nd_kernels::toolkit::{BEST_MATCH, MATCHED_BYTES};

use crate::Cuda;
use crate::args::Args;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cuda: &Cuda, launch: &BestMatchLaunch) -> Result<()> {
    let BestMatchLaunch { x, weights, offsets, rows, depth, classes, positions, scores } = *launch;
    let (mut args, is_packed) =
        (Args::new(cuda), (x.address | weights | (depth * x.dtype.size()) as u64).is_multiple_of(16));
    args.addresses([x.address, weights, offsets, positions, scores]).counts([rows, depth, classes, is_packed.into()]);
    // SAFETY: these are the arguments of `best_match.cuh`.
    unsafe { args.run((&BEST_MATCH, x.dtype, 0), (rows.div_ceil(MATCHED_BYTES / x.dtype.size()), 1)) }
}
