//! Our own matrix products, and the swapping of rows.

use nd_core::DType;

use crate::emit::{Emitter, emit};
use crate::{BLOCK, Routine};

/// Integers go by their bits.
const DTYPES: [DType; 8] =
    [DType::F16, DType::BF16, DType::F32, DType::F64, DType::U8, DType::U16, DType::U32, DType::U64];

/// `matmul_small.cuh`, for one dtype. The variant is how many neighbouring columns a thread has: 1, 2 or 4.
pub static MATMUL_SMALL: Routine = Routine {
    name: "matmul_small",
    module: "matmul",
    forms: || DTYPES.into_iter().flat_map(|dtype| [1, 2, 4].map(|width| (vec![dtype], width))).collect(),
    source: |dtypes, width| source(dtypes[0], width, include_str!("../templates/matmul_small.cuh")),
};

/// `matmul_tiled.cuh`, for one dtype. The variant is 0.
pub static MATMUL_TILED: Routine = Routine {
    name: "matmul_tiled",
    module: "matmul",
    forms: || DTYPES.map(|dtype| (vec![dtype], 0)).into(),
    source: |dtypes, _| source(dtypes[0], 1, include_str!("../templates/matmul_tiled.cuh")),
};

/// `swap_rows.cuh`, for f32 or f64. The variant is 0.
pub static SWAP_ROWS: Routine = Routine {
    name: "swap_rows",
    module: "matmul",
    forms: || [DType::F32, DType::F64].map(|dtype| (vec![dtype], 0)).into(),
    source: |dtypes, _| source(dtypes[0], 1, include_str!("../templates/swap_rows.cuh")),
};

fn source(dtype: DType, width: usize, template: &str) -> String {
    let mut code = Emitter::default();
    // C++ would multiply narrower integers as signed ones, which must not overflow.
    let sum = if dtype.is_integer() && dtype.size() < 4 { DType::U32 } else { dtype.compute() };
    let add = if dtype.is_float() { "fma(x, y, sum)" } else { "sum + x * y" };
    emit!(code, "typedef {dtype}_t Item;\ntypedef {sum} Sum;");
    emit!(code, "INLINE Sum add(Sum sum, Sum x, Sum y) {{ return {add}; }}");
    code.assemble(&[("BLOCK", BLOCK), ("WIDTH", width)], &[], template)
}
