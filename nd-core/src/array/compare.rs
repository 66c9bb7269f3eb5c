//! Comparing whole arrays.

use crate::error::or_panic;
use crate::ops::{Pairwise, PairwiseOp, Reduce, ReduceOp, Transform, TransformOp};
use crate::{DType, Kind, Literal, Result, View, bail};

impl<T: Kind> View<'_, T> {
    /// Whether each element x is within `absolute + relative · |y|` of its counterpart y in `other`, as NumPy's
    /// `allclose` has it. An infinity is close only to itself, and NaN to nothing.
    ///
    /// # Errors
    /// If the arrays differ in shape, dtype or device.
    pub fn all_close(&self, other: &View<'_, T>, relative: f64, absolute: f64) -> Result<bool> {
        let run = || {
            if self.shape() != other.shape() {
                bail!(Shape, "the shapes {:?} and {:?} differ", self.shape(), other.shape());
            }
            let equal = self.pairwise(PairwiseOp::Eq, other)?;
            let (x, y) = (self.cast_to(DType::F64)?, other.cast_to(DType::F64)?);
            let gap = x.pairwise(PairwiseOp::Sub, &y)?.transform(TransformOp::Abs)?;
            let allowed = y.transform(TransformOp::Abs)?.pairwise(PairwiseOp::Mul, Literal::from(relative))?;
            let near = gap.pairwise(PairwiseOp::Lte, allowed.pairwise(PairwiseOp::Add, Literal::from(absolute))?)?;
            let near = near.pairwise(PairwiseOp::And, gap.transform(TransformOp::IsFinite)?)?;
            near.pairwise(PairwiseOp::Or, equal)?.reduce(ReduceOp::All, ..)?.item()
        };
        run().map_err(|error| error.during("all_close"))
    }
}

/// Arrays are equal if their shapes, dtypes and elements are. Comparing panics if their devices differ.
impl<T: Kind> PartialEq<View<'_, T>> for View<'_, T> {
    #[track_caller]
    fn eq(&self, other: &View<'_, T>) -> bool {
        let all_equal = || self.pairwise(PairwiseOp::Eq, other)?.reduce(ReduceOp::All, ..)?.item();
        self.shape() == other.shape() && self.dtype() == other.dtype() && or_panic(all_equal())
    }
}
