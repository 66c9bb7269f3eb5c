//! Matrix products: the choice of a loop.

mod large;
mod own;

use nd_core::backend::MatmulLaunch;
use nd_core::{DType, Precision, Result};

use crate::Cuda;

/// Up to these, a product is bound by memory and leaves most of a tile empty.
const SMALL_COLUMNS: usize = 16;
const SMALL_DEPTH: usize = 32;
/// Up to this many terms in all, and for each result, the time is that of the launch, which is less for our own.
const QUICK_TERMS: usize = 1 << 19;
const QUICK_DEPTH: usize = 96;
/// The rows or columns that fill too little of a tile, whatever the depth.
const NARROW: usize = 8;
/// The bytes of which the fast loops for tensor cores need a multiple in each row.
const ALIGNED_BYTES: usize = 16;
/// From this side on, those loops save more time than padded copies take.
const PADDED_SIDE: usize = 2048;

/// See `Backend::matmul_multiple`.
pub(crate) fn multiple(dtype: DType, precision: Precision, shortest_side: usize) -> usize {
    let uses_tensor_cores = dtype.is_float() && (dtype != DType::F32 || precision == Precision::Tf32);
    if uses_tensor_cores && shortest_side >= PADDED_SIDE { ALIGNED_BYTES / dtype.size() } else { 1 }
}

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &MatmulLaunch) -> Result<()> {
    let MatmulLaunch { rows, columns, depth, .. } = *launch;
    let has_vector = rows.min(columns) == 1;
    let is_small = (columns <= SMALL_COLUMNS || has_vector) && depth <= SMALL_DEPTH;
    let is_quick = depth <= QUICK_DEPTH && launch.results() <= QUICK_TERMS / depth;
    // SAFETY: as the caller promises.
    unsafe {
        if is_small || is_quick {
            own::small(cuda, launch)
        } else if has_vector {
            launch.reduce_on(cuda)
        } else if large::run(cuda, launch)? {
            Ok(())
        } else if rows.min(columns) <= NARROW {
            own::small(cuda, launch)
        } else {
            own::tiled(cuda, launch)
        }
    }
}
