//! Sparse matrices, and events that travel along their entries. `docs/sparse.md` is the guide.

mod delivery;

pub use delivery::Delivery;

use crate::backend::{SparseProductLaunch, SparseRows, ToolkitLaunch};
use crate::eval::{Input, Raw, check_same_device};
use crate::layout::{Shape, broadcast_with};
use crate::ops::{Pairwise, PairwiseOp};
use crate::toolkit::{as_indices, extremes, launch, named, room};
use crate::{Device, Integer, NDArray, Order, Real, Result, Side, View, bail, s};

/// The most rows and columns.
const LONGEST: usize = u32::MAX as usize;

/// A matrix of f32 or f64 in compressed sparse rows, on a device. Clones cost O(1).
///
/// Its entries are in the order of their rows and then their columns. Several in one place stay apart, and add up.
#[derive(Clone, Debug)]
pub struct Csr<T: Real> {
    columns_len: usize,
    starts: NDArray<i64>,
    columns: NDArray<u32>,
    values: NDArray<T>,
}

/// Integers as i64, if all are from `first` to below `end`.
fn within<I: Integer>(numbers: &View<'_, I>, (first, end): (i64, usize), role: &str) -> Result<NDArray<i64>> {
    let numbers = as_indices(numbers.to_array()?.raw())?;
    let (least, greatest) = extremes(&numbers)?;
    match [least, greatest].into_iter().find(|number| !(first..end as i64).contains(number)) {
        Some(number) if numbers.layout.len() > 0 => bail!(Index, "the {role} {number} is not in {first}..{end}"),
        _ => Ok(NDArray::wrap(numbers)),
    }
}

/// The shape that some arrays broadcast to.
fn common_shape(arrays: &[&Raw]) -> Result<Shape> {
    let mut shape = Shape::new();
    for array in arrays {
        check_same_device(arrays[0].device(), array.device())?;
        broadcast_with(&mut shape, array.shape())?;
    }
    Ok(shape)
}

/// Each fails if an index is out of range, or an axis is longer than 2³² − 1. They wait for a GPU.
impl<T: Real> Csr<T> {
    /// The matrix with these values at these rows and columns. The three are broadcast, and may be in any order.
    pub fn from_entries<I: Integer, J: Integer>(
        shape: [usize; 2],
        rows: &View<'_, I>,
        columns: &View<'_, J>,
        values: &View<'_, T>,
    ) -> Result<Self> {
        named("from_entries", || {
            if shape.iter().any(|&len| len > LONGEST) {
                bail!(Shape, "a sparse matrix has at most {LONGEST} rows and columns, not {shape:?}");
            }
            let (all, device) = (common_shape(&[rows.raw(), columns.raw(), values.raw()])?, values.device());
            let (rows, columns) = (within(rows, (0, shape[0]), "row")?, within(columns, (0, shape[1]), "column")?);
            let places = (rows.lazy().cast::<u64>() * (1 << 32) + columns.lazy().cast::<u64>()).eval()?;
            let len = all.iter().product::<usize>();
            let places = places.broadcast_to(&all)?.reshape(len)?;
            let order = places.argsort(0)?;
            let places = places.take(&order, 0)?;
            let firsts = NDArray::arange(0, shape[0] as u64 + 1, 1, device)?.pairwise(PairwiseOp::Mul, 1 << 32)?;
            Ok(Self {
                columns_len: shape[1],
                starts: places.searchsorted(&firsts, Side::Left)?,
                columns: places.cast_to(crate::DType::U32)?.typed()?,
                values: values.broadcast_to(&all)?.reshape(len)?.take(&order, 0)?,
            })
        })
    }

    /// The matrix of SciPy's `indptr`, `indices` and `data`, with that many columns.
    pub fn from_parts<I: Integer, J: Integer>(
        columns_len: usize,
        starts: &View<'_, I>,
        columns: &View<'_, J>,
        values: &View<'_, T>,
    ) -> Result<Self> {
        named("from_parts", || {
            let (&[ends @ 1..=usize::MAX], &[len]) = (starts.shape(), columns.shape()) else {
                let (starts, columns) = (starts.shape(), columns.shape());
                bail!(
                    Shape,
                    "the starts and the columns are vectors, with a start more than rows, not {starts:?} and {columns:?}"
                );
            };
            let starts = within(starts, (0, len + 1), "start")?;
            if (starts.get(0)?, starts.get(-1)?) != (0, len as i64) || extremes(starts.diff(0)?.raw())?.0 < 0 {
                bail!(Argument, "the starts must go from 0 to the {len} entries, and never descend");
            }
            Self::from_entries([ends - 1, columns_len], &rows_of(&starts, len)?, columns, &values.broadcast_to([len])?)
        })
    }

    /// The elements of a matrix that are not zero.
    pub fn from_dense(matrix: &View<'_, T>) -> Result<Self> {
        named("from_dense", || {
            let &[rows, columns] = matrix.shape() else {
                bail!(Shape, "the shape {:?} is no matrix's", matrix.shape())
            };
            let is_entry = matrix.pairwise(PairwiseOp::Neq, T::default())?;
            let places = is_entry.nonzero()?;
            Self::from_entries([rows, columns], &places[0], &places[1], &matrix.compress(&is_entry)?)
        })
    }

    /// The matrix with rows and columns exchanged.
    pub fn transposed(&self) -> Result<Self> {
        Self::from_entries([self.columns_len, self.shape()[0]], &self.columns, &self.rows()?, &self.values)
    }
}

fn rows_of(starts: &NDArray<i64>, entries: usize) -> Result<NDArray<i64>> {
    starts.slice(s![1..]).searchsorted(&NDArray::arange(0, entries as i64, 1, starts.device())?, Side::Right)
}

impl<T: Real> Csr<T> {
    /// How many rows and columns it has.
    pub fn shape(&self) -> [usize; 2] {
        [self.starts.len() - 1, self.columns_len]
    }

    /// Where it is.
    pub fn device(&self) -> &Device {
        self.values.device()
    }

    /// Where each row's entries start, and last how many there are.
    pub fn starts(&self) -> &NDArray<i64> {
        &self.starts
    }

    /// The row of each entry.
    pub fn rows(&self) -> Result<NDArray<i64>> {
        rows_of(&self.starts, self.values.len())
    }

    /// The column of each entry.
    pub fn columns(&self) -> &NDArray<u32> {
        &self.columns
    }

    /// The value of each entry.
    pub fn values(&self) -> &NDArray<T> {
        &self.values
    }

    /// The same entries with other values, which are broadcast. A step can do this to weights that it learns.
    pub fn with_values(&self, values: &View<'_, T>) -> Result<Self> {
        named("with_values", || {
            check_same_device(self.device(), values.device())?;
            let values = values.broadcast_to(self.values.shape())?.contiguous(Order::C)?.to_array()?;
            Ok(Self { values, ..self.clone() })
        })
    }

    /// The matrix with all its zeros.
    pub fn to_dense(&self) -> Result<NDArray<T>> {
        let [rows, columns] = self.shape();
        let places = (self.rows()?.lazy() * columns as i64 + self.columns.lazy().cast::<i64>()).eval()?;
        let zeros = NDArray::<T>::zeros([rows, columns], self.device())?;
        zeros.reshape(zeros.len())?.scatter_add(&places, &self.values, 0)?.reshape([rows, columns])
    }

    /// The product with a dense vector or matrix. It is added up in f64, and its bits repeat on a device.
    ///
    /// # Errors
    /// Unless `x` has a row for each column of this.
    pub fn matmul(&self, x: &View<'_, T>) -> Result<NDArray<T>> {
        named("matmul", || {
            check_same_device(self.device(), x.device())?;
            if !(1..=2).contains(&x.rank()) || x.shape()[0] != self.columns_len {
                let (own, other) = (self.shape(), x.shape());
                bail!(Shape, "the sparse {own:?} takes a vector or matrix of {} rows, not {other:?}", own[1]);
            }
            let output = room(self.device(), &[&self.shape()[..1], &x.shape()[1..]].concat(), T::DTYPE)?;
            if self.values.is_empty() {
                return output.assign(Input::constant(T::default())).map(|()| NDArray::wrap(output));
            }
            let (dense, width) = (x.raw().contiguous(Order::C)?, x.shape().get(1).copied().unwrap_or(1));
            let product =
                SparseProductLaunch { matrix: self.planned(), dense: dense.address(), width, output: output.address() };
            let [starts, columns, values] = self.parts();
            // SAFETY: all are dense and have those shapes, and the matrix was checked when it was made.
            unsafe {
                launch(
                    "sparse_matmul",
                    &[&output],
                    &[starts, columns, values, &dense],
                    ToolkitLaunch::SparseProduct(product),
                )?
            };
            Ok(NDArray::wrap(output))
        })
    }

    fn parts(&self) -> [&Raw; 3] {
        [self.starts.raw(), self.columns.raw(), self.values.raw()]
    }

    fn planned(&self) -> SparseRows {
        let [starts, columns, values] = self.parts();
        let (rows, entries) = (self.shape()[0], self.values.len());
        SparseRows { rows, entries, starts: starts.address(), columns: columns.address(), values: values.operand() }
    }
}
