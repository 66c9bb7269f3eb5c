//! Elementary functions of f32 and f64.
//!
//! Each is one formula for both types, which differ only in their constants. The error bounds, in ULP over the
//! whole range, are tested. `docs/accuracy.md` has the measured errors.

mod activation;
#[rustfmt::skip]
mod coefficients;
mod erf;
mod exp;
mod factorial;
mod hyperbolic;
mod inverse_trig;
mod log;
mod power;
mod trig;

pub use activation::{elu, gelu, swish};
pub use erf::{erf, erfc};
pub use exp::{exp, exp2, expm1, sigmoid, softplus};
pub use factorial::log_factorial;
pub(crate) use factorial::log_poisson;
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub use inverse_trig::{acos, asin, atan, atan2};
pub(crate) use log::log_of_normal;
pub use log::{log, log1p, log2, log10};
pub use power::{cbrt, hypot, pow};
pub use trig::{cos, sin, tan};
pub(crate) use trig::{multiply_high, sin_cos_reduced};

use crate::lanes::{Executor, Real, Value};

/// A list of constants for f32, and its counterpart for f64.
#[doc(hidden)]
pub struct Terms {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Terms {
    #[inline(always)]
    fn of<T: Real>(&self) -> &'static [f64] {
        pick::<T, _>(self.single, self.double)
    }

    /// The polynomial with these coefficients at `x`.
    #[inline(always)]
    pub(crate) fn at<E: Executor, T: Real>(&self, x: Value<E, T>) -> Value<E, T> {
        let terms = self.of::<T>();
        let mut left = terms.len() - 1;
        let mut sum = Value::of(terms[left]);
        if terms.len() > 8 {
            // Two chains in x² halve the latency. The lowest terms, whose rounding counts, keep to one.
            let (square, mut other) = (x * x, Value::of(terms[left - 1]));
            left -= 1;
            while left >= 4 {
                (sum, other) = (sum.mul_add(square, terms[left - 1]), other.mul_add(square, terms[left - 2]));
                left -= 2;
            }
            sum = sum.mul_add(x, other);
        }
        while left > 0 {
            left -= 1;
            sum = sum.mul_add(x, terms[left]);
        }
        sum
    }

    /// Its derivative at `x`.
    #[inline(always)]
    pub(crate) fn slope_at<E: Executor, T: Real>(&self, x: Value<E, T>) -> Value<E, T> {
        let (terms, mut sum) = (self.of::<T>(), Value::<E, T>::of(0));
        for degree in (1..terms.len()).rev() {
            sum = sum.mul_add(x, terms[degree] * degree as f64);
        }
        sum
    }
}

/// `single` for f32 and `double` for f64.
#[inline(always)]
pub(crate) const fn pick<T: Real, C: Copy>(single: C, double: C) -> C {
    if size_of::<T>() == 4 { single } else { double }
}

/// 2 to the power `exponent`, which is that of a normal f64.
#[inline(always)]
pub(crate) const fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// Adding this rounds a small float to an integer, which then stands in the sum's low bits.
#[inline(always)]
const fn rounder<T: Real>() -> f64 {
    1.5 * two_to(T::FRACTION_BITS as i32)
}

/// 2ᵏ for a whole `k` in the range of normal exponents.
#[inline(always)]
fn power_of_two<E: Executor, T: Real>(k: Value<E, T>) -> Value<E, T> {
    Value::from_bits((k + (rounder::<T>() + T::BIAS as f64)).to_bits() << T::FRACTION_BITS)
}

/// `a + b` and its rounding error, where `a` is zero or has an exponent no smaller than that of `b`.
#[inline(always)]
fn ordered_two_sum<E: Executor, T: Real>(a: Value<E, T>, b: Value<E, T>) -> (Value<E, T>, Value<E, T>) {
    let sum = a + b;
    (sum, (a - sum) + b)
}

/// `a + b` and its rounding error.
#[inline(always)]
pub(crate) fn two_sum<E: Executor, T: Real>(a: Value<E, T>, b: Value<E, T>) -> (Value<E, T>, Value<E, T>) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// `a * b` and its rounding error.
#[inline(always)]
pub(crate) fn two_product<E: Executor, T: Real>(a: Value<E, T>, b: Value<E, T>) -> (Value<E, T>, Value<E, T>) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}
