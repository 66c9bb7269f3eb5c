//! The launches on sparse matrices.

use super::{Address, Operand};

/// A matrix of f32 or f64 in compressed rows.
#[derive(Clone, Copy, Debug)]
pub struct SparseRows {
    /// How many there are, which is not zero.
    pub rows: usize,
    /// How many entries they have in all.
    pub entries: usize,
    /// Where each row's entries start, and last their count, as ascending i64.
    pub starts: Address,
    /// The column of each entry as u32, which is in range. They ascend within a row.
    pub columns: Address,
    /// The value of each entry.
    pub values: Operand,
}

/// The product with a dense matrix. It is added up in f64.
#[derive(Clone, Debug)]
pub struct SparseProductLaunch {
    /// The left factor.
    pub matrix: SparseRows,
    /// The right factor, with a row for each of its columns.
    pub dense: Address,
    /// The columns of that and of the output.
    pub width: usize,
    /// Where the product goes.
    pub output: Address,
}

/// Adds the rows that have fired to a ring of sums, and takes the sums that are due out of it.
///
/// The sums are i64, whose order does not matter. A value is a whole number, and is added to the sum that is its
/// column further than the first that is due, around the ring.
#[derive(Clone, Debug)]
pub struct DeliverLaunch {
    /// It has as many columns as there are sums. No sum overflows.
    pub matrix: SparseRows,
    /// A bool for each row.
    pub fired: Address,
    /// The ring.
    pub sums: Address,
    /// How many sums it has, which is a multiple of `targets`.
    pub len: usize,
    /// Where the position of the first that is due is stored, as u64. It is such a multiple too.
    pub due: Address,
    /// How many are due. Each becomes zero.
    pub targets: usize,
    /// As many zeros, which become the sums that are due.
    pub arrived: Address,
    /// Room for as many zeros again. With those, the next launch needs no other before it.
    pub blank: Address,
}
