//! Each task as calls of cuSOLVER or cuBLAS. Every leading dimension is the matrix's rows.
//!
//! Each function needs a valid launch of its task.

use cudarc::cublas::sys as blas;
use cudarc::cusolver::sys as solver;
use cudarc::cusolver::sys::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER as LOWER;
use cudarc::driver::sys::cuMemcpyDtoDAsync_v2;
use nd_core::backend::{Address, Companion, LinalgLaunch};
use nd_core::{DType, Result};
use nd_kernels::{Loop, SWAP_ROWS, Unit};

use super::Job;
use crate::driver::While;

/// Calls a library's function for f32 or that for f64, and returns from the caller if it fails.
macro_rules! call {
    ($job:ident, $library:ident::{$single:ident, $double:ident}($($argument:expr),* $(,)?)) => {{
        // SAFETY: the buffers are those of a valid launch, and the workspaces have the sizes that the library asks for.
        let status = unsafe {
            match $job.launch.dtype {
                DType::F32 => $library::$single($($argument as _),*),
                _ => $library::$double($($argument as _),*),
            }
        };
        status.while_("factorising a matrix")?
    }};
}

impl Job<'_> {
    pub(super) unsafe fn lu(&mut self, pivots: Address) -> Result<()> {
        let (m, n, k) = (self.m, self.n, self.k as usize);
        let pivots = |at: usize| (pivots as *mut i32).wrapping_add(at * k);
        if let Some(batches) = self.batches().filter(|_| m == n) {
            let (handle, table) = (self.cuda.blas.lock(self.cuda)?, self.matrix_table()?);
            for (at, count) in batches {
                let a = table.wrapping_add(at);
                call!(self, blas::{cublasSgetrfBatched, cublasDgetrfBatched}(
                    *handle, n, a, n, pivots(at), self.status(at), count
                ));
            }
            return Ok(());
        }
        let (handle, mut len) = (self.cuda.solver.lock(self.cuda)?, 0);
        call!(self, solver::{cusolverDnSgetrf_bufferSize, cusolverDnDgetrf_bufferSize}(
            *handle, m, n, self.matrix(0), m, &raw mut len
        ));
        let work = self.workspace(len)?;
        for at in 0..self.launch.count {
            let (a, status) = (self.matrix(at), self.status(at));
            call!(self, solver::{cusolverDnSgetrf, cusolverDnDgetrf}(*handle, m, n, a, m, work, pivots(at), status));
        }
        Ok(())
    }

    pub(super) unsafe fn swap(&mut self, pivots: Companion, swaps: usize) -> Result<()> {
        let LinalgLaunch { dtype, count, rows, columns, matrices, .. } = *self.launch;
        let function = self.cuda.function(&Unit::new(Loop::Routine(&SWAP_ROWS, 0), [dtype]))?;
        let (all_columns, threads) = (count * columns, self.cuda.block_size(count * columns));
        let blocks = all_columns.div_ceil(threads).min(function.resident_blocks);
        self.args.word(matrices).word(pivots.address);
        self.args.offsets([pivots.step, swaps, rows, columns, all_columns].map(|len| len as i64));
        // SAFETY: these are the arguments of `swap_rows.cuh`.
        unsafe { self.args.launch(function, (blocks, 1), (threads, 1)) }
    }

    pub(super) unsafe fn triangular(&mut self, triangle: Companion, is_lower: bool, is_unit: bool) -> Result<()> {
        use blas::cublasDiagType_t::{CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT};
        use blas::cublasFillMode_t::{CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER};

        let (left, plain) = (blas::cublasSideMode_t::CUBLAS_SIDE_LEFT, blas::cublasOperation_t::CUBLAS_OP_N);
        let half = if is_lower { CUBLAS_FILL_MODE_LOWER } else { CUBLAS_FILL_MODE_UPPER };
        let diagonal = if is_unit { CUBLAS_DIAG_UNIT } else { CUBLAS_DIAG_NON_UNIT };
        let (handle, m, n, single, double) = (self.cuda.blas.lock(self.cuda)?, self.m, self.n, 1f32, 1f64);
        let one: *const () =
            if self.launch.dtype == DType::F32 { (&raw const single).cast() } else { (&raw const double).cast() };
        if let Some(batches) = self.batches() {
            let tables = [self.table(triangle.address, triangle.step)?, self.matrix_table()?];
            for (at, count) in batches {
                let [a, b] = tables.map(|table| table.wrapping_add(at));
                call!(self, blas::{cublasStrsmBatched, cublasDtrsmBatched}(
                    *handle, left, half, plain, diagonal, m, n, one, a, m, b, m, count
                ));
            }
            return Ok(());
        }
        for at in 0..self.launch.count {
            let (a, b) = (self.part(triangle.address, at, triangle.step), self.matrix(at));
            call!(self, blas::{cublasStrsm_v2, cublasDtrsm_v2}(
                *handle, left, half, plain, diagonal, m, n, one, a, m, b, m
            ));
        }
        Ok(())
    }

    pub(super) unsafe fn cholesky(&mut self) -> Result<()> {
        let (handle, n, mut len) = (self.cuda.solver.lock(self.cuda)?, self.n, 0);
        if let Some(batches) = self.batches() {
            let table = self.matrix_table()?;
            for (at, count) in batches {
                let (a, status) = (table.wrapping_add(at), self.status(at));
                call!(self, solver::{cusolverDnSpotrfBatched, cusolverDnDpotrfBatched}(
                    *handle, LOWER, n, a, n, status, count
                ));
            }
            return Ok(());
        }
        call!(self, solver::{cusolverDnSpotrf_bufferSize, cusolverDnDpotrf_bufferSize}(
            *handle, LOWER, n, self.matrix(0), n, &raw mut len
        ));
        let work = self.workspace(len)?;
        for at in 0..self.launch.count {
            let (a, status) = (self.matrix(at), self.status(at));
            call!(self, solver::{cusolverDnSpotrf, cusolverDnDpotrf}(*handle, LOWER, n, a, n, work, len, status));
        }
        Ok(())
    }

    pub(super) unsafe fn qr(&mut self, q: Option<Address>) -> Result<()> {
        let (handle, m, n, k) = (self.cuda.solver.lock(self.cuda)?, self.m, self.n, self.k);
        let (tau, mut len, mut q_len) = (self.workspace(k)?, 0, 0);
        call!(self, solver::{cusolverDnSgeqrf_bufferSize, cusolverDnDgeqrf_bufferSize}(
            *handle, m, n, self.matrix(0), m, &raw mut len
        ));
        if let Some(q) = q {
            call!(self, solver::{cusolverDnSorgqr_bufferSize, cusolverDnDorgqr_bufferSize}(
                *handle, m, k, k, q, m, tau, &raw mut q_len
            ));
        }
        let (work, q_work, elements) = (self.workspace(len)?, self.workspace(q_len)?, (m * k) as usize);
        for at in 0..self.launch.count {
            let (a, status) = (self.matrix(at), self.status(at));
            call!(self, solver::{cusolverDnSgeqrf, cusolverDnDgeqrf}(*handle, m, n, a, m, tau, work, len, status));
            let Some(q) = q.map(|q| self.part(q, at, elements)) else { continue };
            let (bytes, stream) = (elements * self.launch.dtype.size(), self.cuda.context.stream());
            // SAFETY: the reflectors are the first k columns of the matrix, and Q has as many.
            unsafe { cuMemcpyDtoDAsync_v2(q, a, bytes, stream) }.result().while_("copying a matrix")?;
            call!(self, solver::{cusolverDnSorgqr, cusolverDnDorgqr}(
                *handle, m, k, k, q, m, tau, q_work, q_len, status
            ));
        }
        Ok(())
    }

    /// The matrices are square, so they have no fewer rows than columns, as `gesvd` demands.
    pub(super) unsafe fn svd(&mut self, values: Address, vectors: Option<[Address; 2]>) -> Result<()> {
        let (handle, n, side, mut len) = (self.cuda.solver.lock(self.cuda)?, self.n, self.launch.rows, 0);
        call!(self, solver::{cusolverDnSgesvd_bufferSize, cusolverDnDgesvd_bufferSize}(*handle, n, n, &raw mut len));
        let (work, unconverged) = (self.workspace(len)?, self.workspace(n)?);
        let job = if vectors.is_some() { b'A' } else { b'N' };
        for at in 0..self.launch.count {
            let (a, s, status) = (self.matrix(at), self.part(values, at, side), self.status(at));
            let [u, vt] = vectors.map_or([0; 2], |pair| pair.map(|buffer| self.part(buffer, at, side * side)));
            call!(self, solver::{cusolverDnSgesvd, cusolverDnDgesvd}(
                *handle, job, job, n, n, a, n, s, u, n, vt, n, work, len, unconverged, status
            ));
        }
        Ok(())
    }

    pub(super) unsafe fn eigh(&mut self, values: Address, has_vectors: bool) -> Result<()> {
        use solver::cusolverEigMode_t::{CUSOLVER_EIG_MODE_NOVECTOR, CUSOLVER_EIG_MODE_VECTOR};

        let job = if has_vectors { CUSOLVER_EIG_MODE_VECTOR } else { CUSOLVER_EIG_MODE_NOVECTOR };
        let (handle, n, mut len) = (self.cuda.solver.lock(self.cuda)?, self.n, 0);
        call!(self, solver::{cusolverDnSsyevd_bufferSize, cusolverDnDsyevd_bufferSize}(
            *handle, job, LOWER, n, self.matrix(0), n, values, &raw mut len
        ));
        let work = self.workspace(len)?;
        for at in 0..self.launch.count {
            let (a, w, status) = (self.matrix(at), self.part(values, at, self.launch.rows), self.status(at));
            call!(self, solver::{cusolverDnSsyevd, cusolverDnDsyevd}(
                *handle, job, LOWER, n, a, n, w, work, len, status
            ));
        }
        Ok(())
    }
}
