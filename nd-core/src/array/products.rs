//! Matrix products, and the contractions that are made of them.

use crate::eval::{check_factors, matmul};
use crate::layout::{AxisSet, resolve_axis};
use crate::ops::{Pairwise, PairwiseOp};
use crate::{Indices, Kind, NDArray, Precision, Result, View, bail};

/// Each fails if the operands differ in dtype or device, if they are of bool, or if their shapes do not fit.
impl<T: Kind> View<'_, T> {
    /// The matrix product over the last two axes, as NumPy's `@`. The axes before those are broadcast.
    ///
    /// A vector counts as a row on the left and as a column on the right, and the result lacks that axis. Integers
    /// wrap. f16 and bf16 are added up in f32 and rounded once.
    #[doc(alias = "mmul", alias = "gemm", alias = "bmm")]
    #[inline]
    pub fn matmul(&self, y: &View<'_, T>) -> Result<NDArray<T>> {
        self.matmul_with(y, Precision::Full)
    }

    /// [`matmul`](Self::matmul), which may give up digits for speed.
    pub fn matmul_with(&self, y: &View<'_, T>, precision: Precision) -> Result<NDArray<T>> {
        matmul(&self.raw, &y.raw, precision).map(View::wrap).map_err(|error| error.during("matmul"))
    }

    /// The matrix of each element times each element of `y`, with both taken in C order.
    pub fn outer(&self, y: &View<'_, T>) -> Result<NDArray<T>> {
        let run = || {
            check_factors(self.dtype(), y.dtype())?;
            self.reshape([self.len(), 1])?.pairwise(PairwiseOp::Mul, y.reshape([1, y.len()])?)
        };
        run().map_err(|error| error.during("outer"))
    }

    /// The sums of products over `axes`, each paired with the axis of `y` at the same place in `y_axes`. The result
    /// has this array's other axes, and then those of `y`.
    #[doc(alias = "tensorMmul")]
    pub fn tensordot(&self, y: &View<'_, T>, axes: impl Indices, y_axes: impl Indices) -> Result<NDArray<T>> {
        let run = |axes: &[isize], y_axes: &[isize]| {
            let ([kept, summed], [y_kept, y_summed]) = (part(self.shape(), axes)?, part(y.shape(), y_axes)?);
            let lengths = |shape: &[usize], axes: &[usize]| axes.iter().map(|&axis| shape[axis]).collect::<Vec<_>>();
            let terms = lengths(self.shape(), &summed);
            if terms != lengths(y.shape(), &y_summed) {
                bail!(
                    Shape,
                    "the axes {axes:?} of the shape {:?} and {y_axes:?} of {:?} differ: pair axes of equal length",
                    self.shape(),
                    y.shape()
                );
            }
            let (rows, columns) = (lengths(self.shape(), &kept), lengths(y.shape(), &y_kept));
            let [m, k, n] = [&rows, &terms, &columns].map(|lengths| lengths.iter().product::<usize>());
            let left = self.permute([kept, summed].concat())?.reshape([m, k])?;
            let right = y.permute([y_summed, y_kept].concat())?.reshape([k, n])?;
            View::wrap(matmul(&left.raw, &right.raw, Precision::Full)?).reshape([rows, columns].concat())
        };
        run(&axes.to_list(), &y_axes.to_list()).map_err(|error| error.during("tensordot"))
    }
}

/// The axes that a list leaves out, and those that it names, in its order.
fn part(shape: &[usize], axes: &[isize]) -> Result<[Vec<usize>; 2]> {
    let set = AxisSet::resolve(axes, shape)?;
    let named = axes.iter().map(|&axis| resolve_axis(axis, shape)).collect::<Result<_>>()?;
    Ok([(0..shape.len()).filter(|&axis| !set.contains(axis)).collect(), named])
}
