//! The few factorisations of which [`linalg`](crate::linalg) composes the rest.

use super::Address;
use crate::DType;

/// A task on each of some matrices, which it overwrites.
///
/// Every matrix, here and in the task, has its *columns* contiguous, and those of a batch follow each other without
/// gaps. No two buffers overlap. Signs are the backend's to choose.
#[derive(Debug)]
pub struct LinalgLaunch {
    /// f32 or f64.
    pub dtype: DType,
    /// How many matrices there are.
    pub count: usize,
    /// The rows of each.
    pub rows: usize,
    /// The columns of each.
    pub columns: usize,
    /// The first of them.
    pub matrices: Address,
    /// An i32 for each matrix, which is 0. A task that can fail sets it to another value, and may then leave that
    /// matrix's outputs unwritten. After any other task it means nothing.
    pub status: Address,
    /// What to do.
    pub task: Task,
}

/// A read-only operand of a [`Task`]: one for each matrix, or one for all.
#[derive(Clone, Copy, Debug)]
pub struct Companion {
    /// The first.
    pub address: Address,
    /// The elements from one to the next, or 0.
    pub step: usize,
}

/// What a [`LinalgLaunch`] does to an `[m, n]` matrix. k is the lesser of m and n.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    /// Leaves U on and above the diagonal, and L without its diagonal of ones below. After a pivot of zero, the later
    /// rows and columns may hold anything.
    Lu {
        /// k values of i32. Step j has swapped row j with this one, counted from 1.
        pivots: Address,
    },
    /// Swaps rows as [`Lu`](Self::Lu) did.
    Swap {
        /// What that wrote.
        pivots: Companion,
        /// Its k, which is at most m.
        swaps: usize,
    },
    /// Multiplies by the inverse of a triangular matrix from the left.
    Triangular {
        /// An `[m, m]` matrix, of which one triangle is read.
        triangle: Companion,
        /// Which one.
        is_lower: bool,
        /// Whether its diagonal counts as ones.
        is_unit: bool,
    },
    /// Replaces the lower triangle of a symmetric matrix by its Cholesky factor, or fails.
    Cholesky,
    /// Leaves R on and above the diagonal.
    Qr {
        /// Room for the `[m, k]` matrix Q, if it is wanted.
        q: Option<Address>,
    },
    /// The singular value decomposition of a square matrix. It fails if it does not converge.
    Svd {
        /// Room for n values, the largest first.
        values: Address,
        /// Room for U and for Vᵀ, if they are wanted.
        vectors: Option<[Address; 2]>,
    },
    /// The eigenvalues of the symmetric matrix with this lower triangle. It fails if it does not converge.
    Eigh {
        /// Room for n values, the lowest first.
        values: Address,
        /// Whether to leave the eigenvectors as the matrix's columns.
        has_vectors: bool,
    },
}
