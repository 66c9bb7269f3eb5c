//! Logarithms, by x = 2ᵏ·(1 + f) with √½ ≤ 1 + f < √2.

use std::f64::consts::FRAC_1_SQRT_2;

use super::coefficients::{ATANH, LN_2, LOG, LOG2_E, LOG10_2, LOG10_E, RECIPROCAL, THIRD};
use super::{ordered_two_sum, two_product, two_to};
use crate::lanes::{Executor, Mask, Real, Value};

/// Where x is positive, finite and not subnormal.
#[inline(always)]
pub(super) fn is_normal<E: Executor, T: Real>(x: Value<E, T>) -> Mask<E> {
    x.ge(two_to(1 - T::BIAS as i32)) & x.lt(f64::INFINITY)
}

/// k and f, where x [`is_normal`].
#[inline(always)]
pub(super) fn split_normal<E: Executor, T: Real>(x: Value<E, T>) -> (Value<E, T>, Value<E, T>) {
    let (low, unit) = (Value::<E, T>::of(FRAC_1_SQRT_2).to_bits(), two_to(T::FRACTION_BITS as i32));
    let shifted = x.to_bits() + (Value::<E, T>::of(1.0).to_bits() - low);
    let biased = Value::<E, T>::from_bits((shifted >> T::FRACTION_BITS) | Value::<E, T>::of(unit).to_bits());
    let fraction = Value::<E, T>::from_bits((shifted & Value::of((1u64 << T::FRACTION_BITS) - 1)) + low);
    (biased - (unit + T::BIAS as f64), fraction - 1.0)
}

/// k and f. Where x is zero, negative, infinite or NaN, k is its logarithm and f is finite.
#[inline(always)]
pub(super) fn split<E: Executor, T: Real>(x: Value<E, T>) -> (Value<E, T>, Value<E, T>) {
    (!is_normal(x)).patch(
        split_normal(x),
        inlined!(|| {
            let (k, f) = split_normal(x * two_to(60));
            let k = x.gt(1.0).select(x, k - 60.0);
            let undefined = x.eq(0.0).select(Value::of(f64::NEG_INFINITY), Value::of(f64::NAN));
            (x.gt(0.0).select(k, undefined), f)
        }),
    )
}

/// k·ln 2 + ln(1 + f) + `low`, for a small `low`.
#[inline(always)]
fn assemble<E: Executor, T: Real>(k: Value<E, T>, f: Value<E, T>, low: Option<Value<E, T>>) -> Value<E, T> {
    let ln_2 = LN_2.of::<T>();
    let low = match low {
        Some(low) => k.mul_add(ln_2[1], low),
        None => k * ln_2[1],
    };
    k.mul_add(ln_2[0], f + (f * f).mul_add(LOG.at(f), low))
}

/// ln x, within 2 ULP.
#[inline(always)]
pub fn log<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let (k, f) = split(x);
    assemble(k, f, None)
}

/// [`log`], where x [`is_normal`].
#[inline(always)]
pub(crate) fn log_of_normal<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let (k, f) = split_normal(x);
    assemble(k, f, None)
}

/// ln(1 + x) + `doublings` · ln 2.
#[inline(always)]
pub(super) fn log1p_scaled<E: Executor, T: Real>(x: Value<E, T>, doublings: Option<Value<E, T>>) -> Value<E, T> {
    let sum = x + 1.0;
    let (k, f) = split(sum);
    let lost = k.is_finite().select((x - (sum - 1.0)) / sum, Value::of(0.0));
    match doublings {
        Some(doublings) => assemble(k + doublings, f, Some(lost)),
        None => assemble(k, f, Some(lost)),
    }
}

/// ln(1 + x), within 2 ULP.
#[inline(always)]
pub fn log1p<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    x.eq(0.0).select(x, log1p_scaled(x, None))
}

/// ln(1 + f) times a constant of two terms, plus a small `low`.
#[inline(always)]
fn rescaled<E: Executor, T: Real>(f: Value<E, T>, factor: &[f64], low: Value<E, T>) -> Value<E, T> {
    f.mul_add(factor[0], (f * f * LOG.at(f)).mul_add(factor[0], f.mul_add(factor[1], low)))
}

/// log₂ x, within 2 ULP.
#[inline(always)]
pub fn log2<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let (k, f) = split(x);
    k + rescaled(f, LOG2_E.of::<T>(), Value::of(0.0))
}

/// log₁₀ x, within 2 ULP.
#[inline(always)]
pub fn log10<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let ((k, f), log10_2) = (split(x), LOG10_2.of::<T>());
    k.mul_add(log10_2[0], rescaled(f, LOG10_E.of::<T>(), k * log10_2[1]))
}

/// 1 / (2 + f). In this range a GPU is quicker without a division, and a CPU no slower.
#[inline(always)]
fn reciprocal<E: Executor, T: Real>(f: Value<E, T>) -> Value<E, T> {
    let (negated, rough) = (-f - 2.0, RECIPROCAL.at(f));
    // A cubic step gives 27 bits, and a quadratic one twice that.
    let error = negated.mul_add(rough, 1.0);
    let better = rough.mul_add(error.mul_add(error, error), rough);
    if const { size_of::<T>() == 4 } { better } else { better.mul_add(negated.mul_add(better, 1.0), better) }
}

/// Half of k·ln 2 + ln(1 + f) as two terms, good to some ten bits beyond `T`, by atanh(f / (2 + f)).
#[inline(always)]
pub(super) fn half_log_extended<E: Executor, T: Real>(k: Value<E, T>, f: Value<E, T>) -> (Value<E, T>, Value<E, T>) {
    let (ln_2, third) = (LN_2.of::<T>(), THIRD.of::<T>());
    let inverse = reciprocal(f);
    let s = f * inverse;
    let s_low = (-s).mul_add(f, s.mul_add(-2.0, f)) * inverse;
    let (square, square_low) = two_product(s, s);
    let (cube, cube_low) = two_product(s, square);
    let (term, term_low) = two_product(cube, Value::of(third[0]));
    let low = s.mul_add(square_low, cube_low).mul_add(third[0], s_low.mul_add(square, s_low) + term_low);
    let (series, series_low) = ordered_two_sum(s, term);
    let (high, high_low) = ordered_two_sum(k * (0.5 * ln_2[0]), series);
    let low = k.mul_add(0.5 * ln_2[1], low + series_low + high_low);
    ordered_two_sum(high, cube.mul_add(ATANH.at(square).mul_add(square, third[1]), low))
}
