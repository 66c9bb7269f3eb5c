//! Logarithms of factorials, by a table and Stirling's series.

use std::f64::consts::{LN_2, TAU};

use super::{log, log1p};
use crate::lanes::{Executor, Value};

/// ln k! for the k at which the series is not yet within an ULP.
#[rustfmt::skip]
const TABLE: [f64; 16] = [
    0.0, 0.0, LN_2, 1.791759469228055, 3.1780538303479458, 4.787491742782046, 6.579251212010101, 8.525161361065415,
    10.60460290274525, 12.801827480081469, 15.104412573075516, 17.502307845873887, 19.987214495661885,
    22.552163853123425, 25.19122118273868, 27.89927138384089,
];

/// ln k! − (k ln k − k), for a k past the table.
#[inline(always)]
fn stirling_rest<E: Executor>(k: Value<E, f64>) -> Value<E, f64> {
    let inverse = Value::splat(1.0) / k;
    let square = inverse * inverse;
    let series = square.mul_add(1.0 / 1188.0, -1.0 / 1680.0).mul_add(square, 1.0 / 1260.0);
    let series = series.mul_add(square, -1.0 / 360.0).mul_add(square, 1.0 / 12.0);
    log(k * TAU).mul_add(0.5, series * inverse)
}

#[inline(always)]
fn tabled<E: Executor>(k: Value<E, f64>) -> Value<E, f64> {
    Value::lookup(&TABLE, k.cast())
}

/// ln k! for a whole `k` that is not negative, within 3 ULP.
#[inline(always)]
pub fn log_factorial<E: Executor>(k: Value<E, f64>) -> Value<E, f64> {
    k.lt(TABLE.len() as f64).branch(k.mul_add(log(k) - 1.0, stirling_rest(k)), inlined!(|| tabled(k)))
}

/// ln(meanᵏ e^−mean / k!), given `excess` = k − mean.
///
/// Its three terms would cancel for a large mean. In this form the error is a few ULP of `excess`.
#[inline(always)]
pub(crate) fn log_poisson<E: Executor>(k: Value<E, f64>, mean: Value<E, f64>, excess: Value<E, f64>) -> Value<E, f64> {
    let large = k.mul_add(-log1p(excess / mean), excess) - stirling_rest(k);
    k.lt(TABLE.len() as f64).branch(large, inlined!(|| k.mul_add(log(mean), -mean) - tabled(k)))
}
