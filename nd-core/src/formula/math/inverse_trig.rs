//! Inverse trigonometric functions.

use super::coefficients::{ASIN, ATAN, HALF_PI};
use super::{ordered_two_sum, two_to};
use crate::lanes::{Executor, Mask, Real, Value};

/// `quarters`·π/2 + u + u·`tail`, for 0, 1 or 2 quarters.
#[inline(always)]
fn offset<E: Executor, T: Real>(quarters: Value<E, T>, u: Value<E, T>, tail: Value<E, T>) -> Value<E, T> {
    let half_pi = HALF_PI.of::<T>();
    quarters.mul_add(half_pi[0], u.mul_add(tail, quarters * half_pi[1]) + u)
}

/// Where |x| > 1/2; there 2·√((1 − |x|) / 2), whose half has the arcsine acos|x| / 2; and the series' tail.
#[inline(always)]
fn arcsine_parts<E: Executor, T: Real>(x: Value<E, T>) -> (Mask<E>, Value<E, T>, Value<E, T>) {
    let outer = x.abs().gt(0.5);
    let square = outer.select(x.abs().mul_add(-0.5, 0.5), x * x);
    // A root of 1 in place of an unused one spares GPUs their slow path for zero.
    let root = outer.select(square, Value::of(1.0)).sqrt();
    (outer, root + root, square * ASIN.at(square))
}

/// asin x, within 2 ULP.
#[inline(always)]
pub fn asin<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let ((outer, chord, tail), half_pi) = (arcsine_parts(x), HALF_PI.of::<T>());
    let (high, low) = ordered_two_sum(Value::of(half_pi[0]), -chord);
    let far = high + (-chord).mul_add(tail, low + half_pi[1]);
    outer.select(far.times_sign(x), x.mul_add(tail, x))
}

/// acos x, within 2 ULP.
#[inline(always)]
pub fn acos<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let (outer, chord, tail) = arcsine_parts(x);
    let one = Value::<E, T>::of(1.0);
    offset(outer.select(one - one.times_sign(x), one), outer.select(chord.times_sign(x), -x), tail)
}

/// `quarters`·π/2 + atan(u + `low`) for |u| ≤ 1.
#[inline(always)]
fn arctangent<E: Executor, T: Real>(quarters: Value<E, T>, u: Value<E, T>, low: Value<E, T>) -> Value<E, T> {
    let (half_pi, square) = (HALF_PI.of::<T>(), u * u);
    let low = quarters.mul_add(half_pi[1], low * square.mul_add(-0.5, 1.0));
    quarters.mul_add(half_pi[0], u) + (u * square).mul_add(ATAN.at(square), low)
}

/// atan x, within 2 ULP.
#[inline(always)]
pub fn atan<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let size = x.abs().at_most(1e30);
    let (steep, inverse) = (size.gt(1.0), Value::<E, T>::of(-1.0) / size.at_least(1.0));
    let low = steep.select(inverse.mul_add(size, 1.0) * inverse, Value::of(0.0));
    arctangent(steep.cast(), steep.select(inverse, size), low).times_sign(x)
}

/// The angle of the point (x, y), within 2 ULP.
#[inline(always)]
pub fn atan2<E: Executor, T: Real>(y: Value<E, T>, x: Value<E, T>) -> Value<E, T> {
    let (zero, one) = (Value::<E, T>::of(0.0), Value::<E, T>::of(1.0));
    let steep = y.abs().gt(x.abs());
    let (short, long) = (steep.select(x.abs(), y.abs()), steep.select(y.abs(), x.abs()));
    // Equal sides include two zeros and two infinities.
    let ratio = short.eq(long).select(long.ne(0.0).cast(), short / long);
    // The remainder is exact unless it underflows.
    let exact = short.gt(two_to(2 * T::FRACTION_BITS as i32 - T::BIAS as i32)) & long.is_finite();
    let low = exact.select((-ratio).mul_add(long, short) / long, zero);
    let side = one.times_sign(x);
    let direction = steep.select(-side, side);
    arctangent(steep.select(one, one - side), ratio * direction, low * direction).times_sign(y)
}
