//! Binary search.

use nd_core::Result;
use nd_core::backend::SearchLaunch;
use nd_kernels::toolkit::SEARCH;

use super::threads;
use crate::Cuda;
use crate::args::Args;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cuda: &Cuda, launch: &SearchLaunch) -> Result<()> {
    let SearchLaunch { output, sorted, len, values, shape: (rows, per_row), key, counts_equal } = *launch;
    let mut args = Args::new(cuda);
    args.addresses([output, sorted.address, values])
        .counts([len, rows * per_row, per_row, counts_equal.into()])
        .order(key);
    // SAFETY: these are the arguments of `search.cuh`.
    unsafe { args.run((&SEARCH, sorted.dtype.bits(), 0), threads(rows * per_row)) }
}
