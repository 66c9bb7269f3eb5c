//! Matrix products: the choice of a loop.

mod blocks;
mod large;
mod small;
mod vector;

use std::num::Wrapping;
use std::ops::{Add, Mul};

use nd_core::backend::MatmulLaunch;
use nd_core::{DType, Result};

use crate::Cpu;
use crate::loops::keep_rolled;
use crate::stage::Patch;

/// Up to these, a row of results fits a vector or two, and gemm would spend its time on setting up.
const SMALL_COLUMNS: usize = 16;
const SMALL_DEPTH: usize = 32;
/// The results of a product with a vector that are too few to share out, if each has at least `DEEP` terms.
const FEW_RESULTS: usize = 16;
const DEEP: usize = 1024;

/// What our own loops compute in.
trait Term: Copy + Default + Add<Output = Self> + Mul<Output = Self> {}

impl<T: Copy + Default + Add<Output = T> + Mul<Output = T>> Term for T {}

/// A generic function, for the [`Term`] of a dtype.
macro_rules! for_term {
    ($dtype:expr, $($function:ident)::+) => {
        match ($dtype.compute(), $dtype.size()) {
            (DType::F32, _) => $($function)::+::<f32>,
            (DType::F64, _) => $($function)::+::<f64>,
            (_, 1) => $($function)::+::<Wrapping<u8>>,
            (_, 2) => $($function)::+::<Wrapping<u16>>,
            (_, 4) => $($function)::+::<Wrapping<u32>>,
            _ => $($function)::+::<Wrapping<u64>>,
        }
    };
}

/// The output, x and y of one product.
type Product = [Patch; 3];

/// The part of a product that has these rows, columns and terms, each as a start and a length.
#[inline]
fn part(launch: &MatmulLaunch, offsets: [isize; 3], [rows, columns, terms]: [(usize, usize); 3]) -> Product {
    let (operands, x, y) = (launch.operands(), launch.x, launch.y);
    let patch = |at: usize, down: (usize, usize), row_stride: isize, across: (usize, usize), column_stride: isize| {
        let offset = offsets[at] + down.0 as isize * row_stride + across.0 as isize * column_stride;
        Patch::new(&operands[at], offset, (down.1, row_stride), (across.1, column_stride))
    };
    [
        patch(0, rows, launch.columns as isize, columns, 1),
        patch(1, rows, x.row_stride, terms, x.column_stride),
        patch(2, terms, y.row_stride, columns, y.column_stride),
    ]
}

/// The work of a launch, as `Team::share` measures it.
fn work(launch: &MatmulLaunch) -> usize {
    let MatmulLaunch { rows, columns, depth, .. } = *launch;
    let (results, products) = (launch.results(), nd_core::backend::steps(&launch.batch));
    let moved = (products * (rows + columns)).saturating_mul(depth).saturating_add(results);
    moved.saturating_add(results.saturating_mul(depth) / 16).saturating_mul(launch.dtype.compute().size())
}

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cpu: &Cpu, launch: &MatmulLaunch) -> Result<()> {
    let MatmulLaunch { dtype, rows, columns, depth, .. } = *launch;
    let has_vector = rows.min(columns) == 1;
    let is_small = columns <= SMALL_COLUMNS && depth <= SMALL_DEPTH;
    // SAFETY: as the caller promises.
    unsafe {
        if dtype.is_float() && has_vector && launch.results() <= FEW_RESULTS && depth >= DEEP {
            return launch.reduce_on(cpu);
        } else if has_vector && !is_small && vector::takes(launch) {
            for_term!(dtype, vector::run)(cpu, launch);
        } else if has_vector && !is_small && matches!(dtype, DType::F32 | DType::F64) {
            return launch.reduce_on(cpu);
        } else if is_small || dtype.is_integer() {
            blocks::run(cpu, launch, for_term!(dtype, small::multiply));
        } else if matches!(dtype, DType::F32 | DType::F64) {
            large::run(cpu, launch);
        } else {
            blocks::run(cpu, launch, large::kernel);
        }
    }
    Ok(())
}
