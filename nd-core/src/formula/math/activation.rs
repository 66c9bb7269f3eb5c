//! Activation functions of neural networks.

use std::f64::consts::FRAC_1_SQRT_2;

use super::{erfc, expm1, sigmoid};
use crate::lanes::{Executor, Real, Value};

/// x · weight, where a weight of zero outranks −∞.
#[inline(always)]
fn gated<E: Executor, T: Real>(x: Value<E, T>, weight: Value<E, T>) -> Value<E, T> {
    x.at_least(-1e4) * weight
}

/// x, or α(eˣ − 1) below zero.
#[inline(always)]
pub fn elu<E: Executor, T: Real>(x: Value<E, T>, alpha: Value<E, T>) -> Value<E, T> {
    x.lt(0.0).select(expm1(x) * alpha, x)
}

/// x · Φ(x). Below −1 the rounding of x/√2 adds about x² ULP to the error of `erfc`.
#[inline(always)]
pub fn gelu<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    gated(x, erfc(x * -FRAC_1_SQRT_2) * 0.5)
}

/// x / (1 + e⁻ˣ).
#[inline(always)]
pub fn swish<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    gated(x, sigmoid(x))
}
