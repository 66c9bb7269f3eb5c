//! Factorisations on cuSOLVER and cuBLAS: what their calls have in common.
//!
//! Nothing here waits for the GPU. Each call leaves its status in device memory, where `nd-core` looks.

mod tasks;

use nd_core::backend::{Address, Backend, LinalgLaunch, Task};
use nd_core::{Result, bail};

use crate::Cuda;
use crate::args::Args;

/// The most rows and columns for which one call on a whole batch beats a call for each matrix.
const BATCHED_SIDE: usize = 256;
/// The most matrices in such a call: the blocks of a grid's third axis.
const BATCHED_COUNT: usize = 65_535;

/// A launch whose sizes fit the libraries' 32 bits.
struct Job<'a> {
    cuda: &'a Cuda,
    launch: &'a LinalgLaunch,
    /// The rows, the columns and the lesser of those.
    m: i32,
    n: i32,
    k: i32,
    /// Holds the temporary buffers.
    args: Args<'a>,
}

impl Job<'_> {
    /// Where the part of `len` floats is that matrix `at` has in a buffer.
    fn part(&self, buffer: Address, at: usize, len: usize) -> Address {
        buffer + (at * len * self.launch.dtype.size()) as Address
    }

    fn matrix(&self, at: usize) -> Address {
        self.part(self.launch.matrices, at, self.launch.rows * self.launch.columns)
    }

    fn status(&self, at: usize) -> *mut i32 {
        (self.launch.status as *mut i32).wrapping_add(at)
    }

    /// Room for that many floats, which each matrix uses in turn. cuSOLVER reads some that it has not written.
    fn workspace(&mut self, len: i32) -> Result<Address> {
        let Ok(len) = usize::try_from(len) else { return self.too_large() };
        self.args.zeros(len.max(1) * self.launch.dtype.size())
    }

    fn too_large<T>(&self) -> Result<T> {
        let LinalgLaunch { rows, columns, .. } = self.launch;
        bail!(Shape, "a {rows} × {columns} matrix is too large for cuSOLVER's 32-bit sizes: use the device cpu")
    }

    /// The first matrix and the count of each call on a batch, if that pays.
    fn batches(&self) -> Option<impl Iterator<Item = (usize, i32)> + use<>> {
        let LinalgLaunch { count, rows, columns, .. } = *self.launch;
        let batches = (0..count).step_by(BATCHED_COUNT).map(move |at| (at, BATCHED_COUNT.min(count - at) as i32));
        (count > 1 && rows.max(columns) <= BATCHED_SIDE).then_some(batches)
    }

    /// The address of each matrix's part of a buffer, as a table in device memory.
    fn table(&mut self, buffer: Address, len: usize) -> Result<*mut Address> {
        let table: Vec<u8> = (0..self.launch.count).flat_map(|at| self.part(buffer, at, len).to_le_bytes()).collect();
        let address = self.args.temporary(table.len())?;
        // SAFETY: the buffer is new and has that size.
        unsafe { self.cuda.upload(address, &table) }.map(|()| address as *mut Address)
    }

    fn matrix_table(&mut self) -> Result<*mut Address> {
        self.table(self.launch.matrices, self.launch.rows * self.launch.columns)
    }
}

/// # Safety
/// The launch is valid.
pub(crate) unsafe fn run(cuda: &Cuda, launch: &LinalgLaunch) -> Result<()> {
    // Some tasks need cuBLAS alone, but what a device can do must not depend on the size of a batch.
    drop(cuda.solver.lock(cuda)?);
    let (m, n) = (launch.rows as i32, launch.columns as i32);
    let mut job = Job { cuda, launch, m, n, k: m.min(n), args: Args::new(cuda) };
    if launch.rows * launch.columns > i32::MAX as usize {
        return job.too_large();
    }
    // SAFETY: as the caller promises.
    unsafe {
        match launch.task {
            Task::Lu { pivots } => job.lu(pivots),
            Task::Swap { pivots, swaps } => job.swap(pivots, swaps),
            Task::Triangular { triangle, is_lower, is_unit } => job.triangular(triangle, is_lower, is_unit),
            Task::Cholesky => job.cholesky(),
            Task::Qr { q } => job.qr(q),
            Task::Svd { values, vectors } => job.svd(values, vectors),
            Task::Eigh { values, has_vectors } => job.eigh(values, has_vectors),
        }
    }
}
