//! Functions of one element.

use super::{Outcome, Yields};
use crate::eval::Form;
use crate::formula::{arithmetic, math};
use crate::lanes::Value;
use crate::{Kind, Result};

type Scalar<T> = <T as Kind>::Scalar;

family! {
    /// Functions of one element. The result has the operand's shape.
    Transform TransformOp, map_kernels, transform[]() {
        /// Applies the op to each element.
        ///
        /// # Errors
        /// If the op does not take this dtype, or lacks a parameter.
        fn transform<R: Yields>(&self, op: TransformOp<R>) -> Result<Outcome<Self, R>> {
            self.call(op.call(None, Form::Map))
        }
    }

    /// The absolute value. That of the lowest integer is itself.
    0 Abs "abs" abs(): Signed -> Same, straight(x) => x.abs();
    /// Rounds up.
    1 Ceil "ceil" ceil(): Float -> Same, straight(x) => x.ceil();
    /// The cosine.
    2 Cos "cos" cos(): Float -> Same, vector(x) => math::cos(x);
    /// eˣ.
    3 Exp "exp" exp(): Float -> Same, vector(x) => math::exp(x);
    /// Rounds down.
    4 Floor "floor" floor(): Float -> Same, straight(x) => x.floor();
    /// The natural logarithm.
    5 Log "log" log(): Float -> Same, vector(x) => math::log(x);
    /// −x. That of the lowest integer is itself.
    6 Neg "neg" neg(): Signed -> Same, straight(x) => -x;
    /// x to the power `exponent`.
    7 Pow "pow" powf(exponent: Scalar<Self::Elem>): Float -> Same, like(Pow);
    /// Rounds to nearest, ties away from zero.
    8 Round "round" round(): Float -> Same, straight(x) => arithmetic::round(x);
    /// Clamps to the range from `low` to `high`. NaN stays.
    9 SetRange "setrange" clamp(low: Scalar<Self::Elem>, high: Scalar<Self::Elem>): Number -> Same,
        straight(x) => arithmetic::min(arithmetic::max(x, low), high);
    /// 1 / (1 + e⁻ˣ).
    10 Sigmoid "sigmoid" sigmoid(): Float -> Same, vector(x) => math::sigmoid(x);
    /// −1 or 1 by the sign. Zero and NaN stay.
    11 Sign "sign" sign(): Signed -> Same, straight(x) => arithmetic::sign(x);
    /// The sine.
    12 Sin "sin" sin(): Float -> Same, vector(x) => math::sin(x);
    /// ln(1 + eˣ).
    13 Softplus "softplus" softplus(): Float -> Same, vector(x) => math::softplus(x);
    /// The square root.
    14 Sqrt "sqrt" sqrt(): Float -> Same, straight(x) => x.sqrt();
    /// The hyperbolic tangent.
    15 Tanh "tanh" tanh(): Float -> Same, vector(x) => math::tanh(x);
    /// The arccosine.
    16 Acos "acos" acos(): Float -> Same, vector(x) => math::acos(x);
    /// The arcsine.
    17 Asin "asin" asin(): Float -> Same, vector(x) => math::asin(x);
    /// The arctangent.
    18 Atan "atan" atan(): Float -> Same, vector(x) => math::atan(x);
    /// Rounds towards zero.
    19 Trunc "trunc" trunc(): Float -> Same, straight(x) => x.trunc();
    /// Rounds to nearest, ties to even.
    20 Rint "rint" rint(): Float -> Same, straight(x) => x.rint();
    /// Where x is NaN.
    21 IsNan "isnan" is_nan(): Float -> Truth, straight(x) => x.is_nan();
    /// Where x is infinite.
    22 IsInf "isinf" is_infinite(): Float -> Truth, straight(x) => x.abs().eq(f64::INFINITY);
    /// Where x is neither infinite nor NaN.
    23 IsFinite "isfinite" is_finite(): Float -> Truth, straight(x) => x.is_finite();
    /// The complement of a bool, or of an integer's bits.
    24 Not "not" invert(): Bitwise -> Same, straight(x) => !x;
    /// 2ˣ.
    25 Exp2 "exp2" exp2(): Float -> Same, vector(x) => math::exp2(x);
    /// eˣ − 1, accurate near zero.
    26 Expm1 "expm1" expm1(): Float -> Same, vector(x) => math::expm1(x);
    /// The logarithm to base 2.
    27 Log2 "log2" log2(): Float -> Same, vector(x) => math::log2(x);
    /// The logarithm to base 10.
    28 Log10 "log10" log10(): Float -> Same, vector(x) => math::log10(x);
    /// ln(1 + x), accurate near zero.
    29 Log1p "log1p" log1p(): Float -> Same, vector(x) => math::log1p(x);
    /// The cube root.
    30 Cbrt "cbrt" cbrt(): Float -> Same, vector(x) => math::cbrt(x);
    /// The tangent.
    31 Tan "tan" tan(): Float -> Same, vector(x) => math::tan(x);
    /// The hyperbolic sine.
    32 Sinh "sinh" sinh(): Float -> Same, vector(x) => math::sinh(x);
    /// The hyperbolic cosine.
    33 Cosh "cosh" cosh(): Float -> Same, vector(x) => math::cosh(x);
    /// The inverse hyperbolic sine.
    34 Asinh "asinh" asinh(): Float -> Same, vector(x) => math::asinh(x);
    /// The inverse hyperbolic cosine.
    35 Acosh "acosh" acosh(): Float -> Same, vector(x) => math::acosh(x);
    /// The inverse hyperbolic tangent.
    36 Atanh "atanh" atanh(): Float -> Same, vector(x) => math::atanh(x);
    /// The error function.
    37 Erf "erf" erf(): Float -> Same, vector(x) => math::erf(x);
    /// 1 − erf x, accurate in the tail.
    38 Erfc "erfc" erfc(): Float -> Same, vector(x) => math::erfc(x);
    /// max(x, 0). NaN stays.
    39 Relu "relu" relu(): Signed -> Same, straight(x) => arithmetic::max(x, Value::of(0));
    /// x, times `slope` where it is negative.
    40 LeakyRelu "leakyrelu" leaky_relu(slope: Scalar<Self::Elem>): Float -> Same,
        straight(x) => x.lt(0.0).select(x * slope, x);
    /// x, or `alpha` · (eˣ − 1) where it is negative.
    41 Elu "elu" elu(alpha: Scalar<Self::Elem>): Float -> Same, vector(x) => math::elu(x, alpha);
    /// x times the normal distribution function of x, in the exact form.
    42 Gelu "gelu" gelu(): Float -> Same, vector(x) => math::gelu(x);
    /// x times its sigmoid, also called SiLU.
    43 Swish "swish" swish(): Float -> Same, vector(x) => math::swish(x);
    /// x, or `value` where it is NaN.
    44 ReplaceNan "replace_nans" replace_nan(value: Scalar<Self::Elem>): Float -> Same,
        straight(x) => x.is_nan().select(value, x);
    /// The logarithm of the sigmoid, which stays finite where that underflows.
    45 LogSigmoid "logsigmoid" log_sigmoid(): Float -> Same, vector(x) => -math::softplus(-x);
}
