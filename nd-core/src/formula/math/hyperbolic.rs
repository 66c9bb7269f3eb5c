//! Hyperbolic functions and their inverses.

use super::exp::{Scaled, TINY, half_expm1};
use super::log::log1p_scaled;
use super::pick;
use crate::lanes::{Executor, Real, Value};

/// eˣ / 2, which is finite a little further than eˣ.
#[inline(always)]
fn half_exp<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let power = Scaled::exp(x, None);
    Scaled { exponent: power.exponent - 1.0, ..power }.value(x)
}

/// sinh x, within 3 ULP.
#[inline(always)]
pub fn sinh<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let size = x.abs();
    let half = half_expm1(size);
    let moderate = (half / (half + 0.5)).mul_add(0.5, half);
    let result = size.gt(pick::<T, _>(80.0, 700.0)).patch(moderate, inlined!(|| half_exp(size)));
    size.lt(TINY).select(x, result.times_sign(x))
}

/// cosh x, within 3 ULP.
#[inline(always)]
pub fn cosh<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let half = half_exp(x.abs());
    half + Value::<E, T>::of(0.25) / half
}

/// tanh x, within 3 ULP.
#[inline(always)]
pub fn tanh<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let size = x.abs().at_most(20.0);
    let half = half_expm1(size + size);
    (half / (half + 1.0)).times_sign(x)
}

/// Beyond this, x² ± 1 rounds to x², and the inverses are ln 2x.
const LARGE: f64 = 1e9;

/// asinh x, within 3 ULP.
#[inline(always)]
pub fn asinh<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let size = x.abs();
    let (large, excess) = (size.gt(LARGE), size * size / (size.mul_add(size, 1.0).sqrt() + 1.0));
    log1p_scaled(large.select(size - 1.0, size + excess), Some(large.cast())).times_sign(x)
}

/// acosh x, within 3 ULP.
#[inline(always)]
pub fn acosh<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let (large, t) = (x.gt(LARGE), x - 1.0);
    let result = log1p_scaled(large.select(t, t + t.mul_add(t, t + t).sqrt()), Some(large.cast()));
    x.lt(1.0).select(Value::of(f64::NAN), result)
}

/// atanh x, within 3 ULP.
#[inline(always)]
pub fn atanh<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let size = x.abs();
    // 2x / (1 − x), with its leading term exact.
    let ratio = (size / (Value::<E, T>::of(1.0) - size)).mul_add(size, size) * 2.0;
    let result = (log1p_scaled(ratio, None) * 0.5).times_sign(x);
    size.gt(1.0).select(Value::of(f64::NAN), result)
}
