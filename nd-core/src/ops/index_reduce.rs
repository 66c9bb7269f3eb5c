//! Reductions to a position.

use super::{Outcome, Yields};
use crate::eval::Form;
use crate::formula::fold::extreme;
use crate::{Axes, Result};

family! {
    /// Reductions to the flat C-order position of an element within the reduced axes.
    IndexReduce IndexReduceOp, reduce_kernels, index_reduce[](axes: impl Into<Axes>) {
        /// Reduces over the axes.
        ///
        /// # Errors
        /// If the op does not take this dtype, or if an axis is missing, repeated or empty.
        fn index_reduce<R: Yields>(&self, op: IndexReduceOp<R>, axes: impl Into<Axes>) -> Result<Outcome<Self, R>> {
            self.call(op.call(None, Form::Reduce(axes.into())))
        }
    }

    /// The position of the first NaN, else of the first largest element.
    0 Imax "imax" imax(): Number -> Position, choose(Number => extreme::Imax);
    /// The position of the first NaN, else of the first smallest element.
    1 Imin "imin" imin(): Number -> Position, choose(Number => extreme::Imin);
}
