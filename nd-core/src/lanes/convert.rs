//! Casts between floats and integers that have no instruction, with the results of Rust's `as`.

use super::{Compute, Value, Vector};
use crate::{DType, Element};

/// Added to a whole f64 below 2⁵¹ in size, it leaves that number in the low bits.
const SHIFTER: f64 = (3u64 << 51) as f64;
const SHIFTABLE: f64 = (1u64 << 51) as f64;

#[inline(always)]
fn exact_float<E: Vector>(small: Value<E, i64>) -> Value<E, f64> {
    Value::<E, f64>::from_bits((small + Value::splat(SHIFTER.to_bits() as i64)).cast()) - SHIFTER
}

/// An integer as the nearest f64.
#[inline(always)]
pub(super) fn to_double<E: Vector, T: Compute>(value: Value<E, T>) -> Value<E, f64> {
    let whole = value.cast::<i64>();
    if const { size_of::<T>() < 8 } {
        return exact_float(whole);
    }
    let high = (whole.cast::<u64>() >> Value::splat(32u64)).cast::<u32>();
    let high = if const { matches!(T::DTYPE, DType::I64) } { high.cast::<i32>().cast() } else { high.cast() };
    exact_float(high).mul_add((1u64 << 32) as f64, exact_float(whole & Value::splat(0xffff_ffffi64)))
}

/// An integer as the nearest f32, unless a lane is so large that it would be rounded twice.
#[inline(always)]
pub(super) fn to_single<E: Vector, T: Compute>(value: Value<E, T>) -> Option<Value<E, f32>> {
    let double = to_double(value);
    if size_of::<T>() == 8 && E::any(double.abs().ge(SHIFTABLE)) { None } else { Some(double.cast()) }
}

/// The ends of an integer type's range, as far as `W` has them.
#[inline(always)]
fn range<U: Compute, W: Compute>() -> (W, W) {
    let end = |infinity: f64| infinity.cast::<U>().cast::<f64>().cast::<W>();
    (end(f64::NEG_INFINITY), end(f64::INFINITY))
}

/// An f32 as an integer, given that f32 as an i32, unless a lane needs more than that.
#[inline(always)]
pub(super) fn from_single<E: Vector, U: Compute>(value: Value<E, f32>, word: Value<E, i32>) -> Option<Value<E, U>> {
    let (low, high) = range::<U, i32>();
    if size_of::<U>() >= 4 && !matches!(U::DTYPE, DType::I32) && E::any(value.abs().ge(-f64::from(i32::MIN))) {
        return None;
    }
    Some(word.at_least(Value::splat(low)).at_most(Value::splat(high)).cast())
}

/// An f64 as an integer, unless a lane needs more than 51 bits.
#[inline(always)]
pub(super) fn from_double<E: Vector, U: Compute>(value: Value<E, f64>) -> Option<Value<E, U>> {
    let (low, high) = range::<U, f64>();
    let inside = value.is_nan().select(Value::splat(0.0), value).at_least(low).at_most(high);
    if size_of::<U>() == 8 && E::any(inside.abs().ge(SHIFTABLE)) {
        return None;
    }
    Some(((inside.trunc() + SHIFTER).to_bits().cast::<i64>() - Value::splat(SHIFTER.to_bits() as i64)).cast())
}
