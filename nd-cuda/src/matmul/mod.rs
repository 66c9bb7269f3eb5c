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

/// See `Backend::matmul_multiple`.
pub(crate) fn multiple(dtype: DType, precision: Precision, shortest_side: usize) -> usize {
    // What the fastest loops of cuBLAS need, and the side from which they save more time than padded copies take.
    match (dtype, shortest_side) {
        (DType::F16 | DType::BF16, 1536..) => 8,
        (DType::F64, 2048..) => 4,
        (DType::F32, 2048..) if precision == Precision::Tf32 => 4,
        _ => 1,
    }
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
