//! Reductions of two arrays.

use super::{ArrayOperand, Outcome, Yields};
use crate::eval::{Form, Seal};
use crate::formula::fold::{norm, sum};
use crate::{Axes, Result};

family! {
    /// Distances and similarities of two arrays, which are broadcast as in NumPy.
    Reduce3 Reduce3Op, reduce_kernels, reduce3['y](y: impl ArrayOperand<'y, Self>, axes: impl Into<Axes>) {
        /// Reduces over the axes.
        ///
        /// # Errors
        /// If the op does not take this dtype, if the operands differ in dtype or device or do not broadcast, or
        /// if an axis is missing or repeated.
        fn reduce3<'y, R: Yields>(
            &self,
            op: Reduce3Op<R>,
            y: impl ArrayOperand<'y, Self>,
            axes: impl Into<Axes>,
        ) -> Result<Outcome<Self, R>> {
            self.call(op.call(Some(y.into_second(Seal)), Form::Reduce(axes.into())))
        }

        /// Reduces each row of this `[m, d]` matrix with each row of the `[n, d]` matrix `y`, giving `[m, n]`.
        ///
        /// The `d` terms are added plainly, as in a matrix product. Distances come from differences, so they are
        /// accurate for near points far from the origin.
        ///
        /// # Errors
        /// If the shapes are not those, and as [`reduce3`](Self::reduce3).
        fn all_pairs<'y, R: Yields>(&self, op: Reduce3Op<R>, y: impl ArrayOperand<'y, Self>) -> Result<Outcome<Self, R>> {
            self.call(op.call(Some(y.into_second(Seal)), Form::AllPairs))
        }
    }

    /// Σ|x − y|.
    0 Manhattan "manhattan" manhattan(): Float -> Same, fold(Float => sum::Manhattan; sum::Manhattan);
    /// √Σ(x − y)², without overflow or underflow.
    1 Euclidean "euclidean" euclidean(): Float -> Same, fold(Float => norm::Euclidean; norm::Euclidean);
    /// The cosine of the angle between x and y, or NaN if either is zero.
    2 CosineSimilarity "cosinesimilarity" cosine_similarity(): Float -> Same, fold(Float => norm::Cosine; norm::Cosine);
    /// Σx·y.
    3 Dot "dot" dot(): Float -> Same, fold(Float => sum::Dot; sum::Dot);
}
