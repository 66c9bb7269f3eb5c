//! Products of floats on cuBLAS.
//!
//! cuBLAS has columns contiguous, so it sees each of our matrices as its transpose, and computes yᵀ·xᵀ.

use std::ffi::c_void;

use cudarc::cublas::sys::cublasComputeType_t::{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_COMPUTE_64F};
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::sys::cublasStatus_t::{CUBLAS_STATUS_ARCH_MISMATCH, CUBLAS_STATUS_NOT_SUPPORTED};
use cudarc::cublas::sys::{self, cudaDataType_t};
use nd_core::backend::{Factor, MatmulLaunch, locate, steps};
use nd_core::{DType, Precision, Result};

use crate::Cuda;
use crate::driver::While;
use crate::graph::call_blas;

/// The most products in a call: the blocks of a grid's third axis.
const MOST_PRODUCTS: usize = 65_535;

/// Returns whether cuBLAS is there and has taken the launch.
///
/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cuda: &Cuda, launch: &MatmulLaunch) -> Result<bool> {
    let MatmulLaunch { dtype, x, y, rows, columns, depth, ref batch, .. } = *launch;
    let (data, compute) = match dtype {
        DType::F16 => (cudaDataType_t::CUDA_R_16F, CUBLAS_COMPUTE_32F),
        DType::BF16 => (cudaDataType_t::CUDA_R_16BF, CUBLAS_COMPUTE_32F),
        DType::F32 if launch.precision == Precision::Tf32 => (cudaDataType_t::CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32),
        DType::F32 => (cudaDataType_t::CUDA_R_32F, CUBLAS_COMPUTE_32F),
        DType::F64 => (cudaDataType_t::CUDA_R_64F, CUBLAS_COMPUTE_64F),
        _ => return Ok(false),
    };
    let int = |len: usize| i32::try_from(len).ok();
    let describe = |factor: Factor, rows, columns| {
        let (has_contiguous_rows, pitch) = factor.pitch(rows, columns)?;
        Some((if has_contiguous_rows { CUBLAS_OP_N } else { CUBLAS_OP_T }, int(pitch)?))
    };
    // A call takes the longest batch axis.
    let mut outer = batch.clone();
    let along = outer.remove((0..batch.len()).max_by_key(|&at| batch[at].len).unwrap_or(0));
    let (Some(m), Some(n), Some(k), Some((x_op, x_pitch)), Some((y_op, y_pitch))) =
        (int(rows), int(columns), int(depth), describe(x, rows, depth), describe(y, depth, columns))
    else {
        return Ok(false);
    };
    if along.strides.iter().any(|&stride| stride < 0) {
        return Ok(false);
    }
    let Ok(handle) = cuda.blas.lock(cuda) else { return Ok(false) };

    let (singles, doubles) = ([1f32, 0.0], [1f64, 0.0]);
    let [alpha, beta] = [0, 1].map(|at| match dtype {
        DType::F64 => (&raw const doubles[at]).cast::<c_void>(),
        _ => (&raw const singles[at]).cast(),
    });
    let [out_step, x_step, y_step] = [0, 1, 2].map(|at| along.strides[at] as i64);
    let (operands, algorithm) = (launch.operands(), sys::cublasGemmAlgo_t::CUBLAS_GEMM_DFALT);
    let multiply = || {
        for (step, first) in
            (0..steps(&outer)).flat_map(|step| (0..along.len).step_by(MOST_PRODUCTS).map(move |at| (step, at)))
        {
            let mut offsets = [0, 1, 2].map(|at| first as isize * along.strides[at]);
            locate(&outer, step, &mut offsets);
            let [out, x, y] = [0, 1, 2].map(|at| {
                operands[at].address.wrapping_add_signed((offsets[at] * dtype.size() as isize) as i64) as *mut c_void
            });
            // SAFETY: the matrices lie inside the operands, and the two scalars are read before the call returns.
            let status = unsafe {
                match MOST_PRODUCTS.min(along.len - first) as i32 {
                    1 => sys::cublasGemmEx(
                        *handle, y_op, x_op, n, m, k, alpha, y, data, y_pitch, x, data, x_pitch, beta, out, data, n,
                        compute, algorithm,
                    ),
                    count => sys::cublasGemmStridedBatchedEx(
                        *handle, y_op, x_op, n, m, k, alpha, y, data, y_pitch, y_step, x, data, x_pitch, x_step, beta,
                        out, data, n, out_step, count, compute, algorithm,
                    ),
                }
            };
            // Such as bf16 before compute capability 8.
            if matches!(status, CUBLAS_STATUS_NOT_SUPPORTED | CUBLAS_STATUS_ARCH_MISMATCH) {
                return Ok(false);
            }
            status.while_("multiplying matrices")?;
        }
        Ok(true)
    };
    // SAFETY: it is the locked handle.
    unsafe { call_blas(cuda, *handle, multiply) }
}
