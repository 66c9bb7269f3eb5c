//! Exact elementwise operations that are more than one primitive.

use crate::Fault;
use crate::lanes::{Executor, Mask, Numeric, Real, Scope, Value};

#[inline(always)]
fn check_divisor<E: Executor, T: Numeric>(scope: &mut Scope<E>, y: Value<E, T>) {
    if const { T::DTYPE.is_integer() } {
        scope.raise(y.eq(Value::of(0)), Fault::DivisionByZero);
    }
}

/// `x / y`. Integers truncate, and fault on a zero divisor.
#[inline(always)]
pub fn div<E: Executor, T: Numeric>(scope: &mut Scope<E>, x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
    check_divisor(scope, y);
    // A float with twice the integer's bits cannot round a quotient across a whole number, and has a vector divide.
    if const { T::DTYPE.is_integer() && size_of::<T>() <= 2 } {
        (x.cast::<f32>() / y.cast::<f32>()).cast::<i32>().cast()
    } else {
        x / y
    }
}

/// The remainder of [`div`], with the sign of `x`.
#[inline(always)]
pub fn rem<E: Executor, T: Numeric>(scope: &mut Scope<E>, x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
    if const { T::DTYPE.is_float() } { x % y } else { x - div(scope, x, y) * y }
}

/// Where truncating division has rounded up.
#[inline(always)]
fn rounded_up<E: Executor, T: Numeric>(remainder: Value<E, T>, y: Value<E, T>) -> Mask<E> {
    let zero = Value::of(0);
    remainder.ne(zero) & (remainder.lt(zero) ^ y.lt(zero))
}

/// The quotient of integers, rounded down.
#[inline(always)]
pub fn floor_div<E: Executor, T: Numeric>(scope: &mut Scope<E>, x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
    let quotient = div(scope, x, y);
    quotient - rounded_up(x - quotient * y, y).cast()
}

/// The remainder of [`floor_div`], with the sign of `y`.
#[inline(always)]
pub fn modulo<E: Executor, T: Numeric>(scope: &mut Scope<E>, x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
    let remainder = rem(scope, x, y);
    rounded_up(remainder, y).select(remainder + y, remainder)
}

/// The larger, or NaN if either is.
#[inline(always)]
pub fn max<E: Executor, T: Numeric>(x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
    y.is_nan().select(y, x.at_least(y))
}

/// The smaller, or NaN if either is.
#[inline(always)]
pub fn min<E: Executor, T: Numeric>(x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
    y.is_nan().select(y, x.at_most(y))
}

/// −1 or 1 by the sign. Zero and NaN stay.
#[inline(always)]
pub fn sign<E: Executor, T: Numeric>(x: Value<E, T>) -> Value<E, T> {
    let zero = Value::of(0);
    x.gt(zero).select(Value::of(1), x.lt(zero).select(Value::of(-1), x))
}

/// Rounds to nearest, ties away from zero.
#[inline(always)]
pub fn round<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    // Adding a whole half would carry the float just below one half up to 1.
    let almost_half = Value::<E, T>::of(0.5 - 0.25 / (1u64 << T::FRACTION_BITS) as f64);
    (x + almost_half.times_sign(x)).trunc()
}

/// The nearest f16, ties to even.
#[inline(always)]
pub(crate) fn round_to_f16<E: Executor>(x: Value<E, f32>) -> Value<E, f32> {
    // Not `abs`: this is part of that primitive's function, which is not inlined if it calls itself.
    let size = x.times_sign(x).at_most(65536.0);
    // Adding 2¹³ times the binade pushes out the bits that an f16 lacks.
    let binade = Value::<E, f32>::from_bits(size.to_bits() & Value::splat(0x7f80_0000));
    let shifter = binade.at_least(1.0 / 16384.0) * 8192.0;
    let rounded = (size + shifter) - shifter;
    rounded.gt(65504.0).select(Value::splat(f32::INFINITY), rounded).times_sign(x)
}

/// The nearest bf16, ties to even. Its bits are the upper half of the result's.
#[inline(always)]
pub fn round_to_bf16<E: Executor>(x: Value<E, f32>) -> Value<E, f32> {
    let carried = x.to_bits() + Value::splat(0x7fff) + ((x.to_bits() >> 16) & Value::splat(1));
    x.is_nan().select(Value::splat(f32::NAN), Value::from_bits(carried & Value::splat(0xffff_0000)))
}
