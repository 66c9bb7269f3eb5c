//! Reductions of one array.

use super::{Outcome, Yields};
use crate::eval::Form;
use crate::formula::fold::{extreme, moments, norm, product, sum};
use crate::{Axes, Result};

family! {
    /// Reductions of one array over any set of axes: `0`, `[0, -1]`, `..` for all, or any of those in
    /// [`keepdims`](crate::keepdims).
    Reduce ReduceOp, reduce_kernels, reduce[](axes: impl Into<Axes>) {
        /// Reduces over the axes.
        ///
        /// # Errors
        /// If the op does not take this dtype, if an axis is missing or repeated, or for `max` or `min` of nothing.
        fn reduce<R: Yields>(&self, op: ReduceOp<R>, axes: impl Into<Axes>) -> Result<Outcome<Self, R>> {
            self.call(op.call(None, Form::Reduce(axes.into())))
        }
    }

    /// The mean. That of nothing is NaN.
    0 Mean "mean" mean(): Float -> Same, fold(Float => sum::Mean);
    /// The sum. Integers and bools widen to 64 bits, and wrap there.
    1 Sum "sum" sum(): Element -> Widened, fold(Float => sum::Sum, Bitwise => sum::IntegerSum);
    /// Σ(x − mean), which is zero but for the rounding of the mean.
    2 Bias "bias" bias(): Float -> Same, fold(Float => moments::Bias);
    /// The largest element, or NaN if there is one.
    3 Max "max" max(): Number -> Same, choose(Number => extreme::Max);
    /// The smallest element, or NaN if there is one.
    4 Min "min" min(): Number -> Same, choose(Number => extreme::Min);
    /// Σ|x|.
    5 Norm1 "norm1" norm1(): Float -> Same, fold(Float => sum::Norm1);
    /// √Σx², without overflow or underflow.
    6 Norm2 "norm2" norm2(): Float -> Same, fold(Float => norm::Norm2);
    /// The largest |x|. That of nothing is 0.
    7 NormMax "normmax" norm_max(): Float -> Same, fold(Float => extreme::NormMax);
    /// The product. Integers widen to 64 bits, and wrap there.
    8 Prod "prod" prod(): Number -> Widened, fold(Float => product::Prod, Integer => product::IntegerProd);
    /// The square root of `var`.
    9 Std "std" std(ddof: u32 = 1.0): Float -> Same, fold(Float => moments::Std);
    /// Σ(x − mean)² / (n − `ddof`), or NaN unless n is above `ddof`. By opcode that defaults to 1.
    10 Var "var" var(ddof: u32 = 1.0): Float -> Same, fold(Float => moments::Var);
    /// Whether any element is true.
    11 Any "any" any(): Boolean -> Same, fold(Boolean => sum::Any);
    /// Whether every element is true.
    12 All "all" all(): Boolean -> Same, fold(Boolean => sum::All);
}
