//! Products with a sparse matrix, and events along its rows.

use nd_core::Result;
use nd_core::backend::{DeliverLaunch, SparseProductLaunch, SparseRows};
use nd_kernels::toolkit::{DELIVER, SPARSE_PRODUCT};

use super::threads;
use crate::Cuda;
use crate::args::Args;

/// The arguments that `sparse.cuh` has.
fn start<'a>(cuda: &'a Cuda, matrix: &SparseRows) -> Args<'a> {
    let mut args = Args::new(cuda);
    args.counts([matrix.rows]).addresses([matrix.starts, matrix.columns, matrix.values.address]);
    args
}

/// # Safety
/// The launch is valid.
pub(super) unsafe fn multiply(cuda: &Cuda, launch: &SparseProductLaunch) -> Result<()> {
    let SparseProductLaunch { ref matrix, dense, width, output } = *launch;
    let across = width.next_power_of_two().min(32);
    let (along, parts) =
        ((matrix.entries / matrix.rows / 4).next_power_of_two().min(32 / across), width.div_ceil(across));
    let mut args = start(cuda, matrix);
    args.addresses([dense, output]).counts([width, parts]).pair(across.ilog2() as usize, along.ilog2() as usize);
    // SAFETY: these are the arguments of `sparse_product.cuh`.
    unsafe { args.run((&SPARSE_PRODUCT, matrix.values.dtype, 0), threads(matrix.rows * parts * across * along)) }
}

/// # Safety
/// The launch is valid.
pub(super) unsafe fn deliver(cuda: &Cuda, launch: &DeliverLaunch) -> Result<()> {
    let DeliverLaunch { ref matrix, fired, sums, len, due, targets, arrived, blank } = *launch;
    // A warp sends its rows one after another, so it has no more than it takes to keep all warps on the GPU at once.
    let share = matrix.rows.div_ceil(cuda.info.multiprocessors * 32).clamp(4, 32);
    let (sending_blocks, mut args) = (threads(32 * matrix.rows.div_ceil(share)).0, start(cuda, matrix));
    args.addresses([fired, sums, due, arrived, blank]).counts([len, targets, share, sending_blocks]);
    // SAFETY: these are the arguments of `deliver.cuh`.
    unsafe { args.run((&DELIVER, matrix.values.dtype, 0), (sending_blocks + threads(targets).0, 1)) }
}
