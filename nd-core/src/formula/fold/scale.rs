//! Keeping squares in range.
//!
//! Squares of f32 that leave the safe range are taken in f64. Those of f64 are taken after scaling by 2^±600. A state
//! remembers its scale, and two states merge at the smaller one.

use super::{Folded, Total, each, is_double, widened};
use crate::formula::math::{pick, two_to};
use crate::lanes::{Bundle, Executor, Mask, Real, Value, Values};

pub const SCALE_UP: f64 = two_to(600);

/// The items as f64 at a scale where their squares are safe, and that scale. `squares` is their plain sum.
#[inline(always)]
pub fn rescued<E: Executor, T: Real, const N: usize>(
    items: [Value<E, T>; N],
    squares: Value<E, T>,
) -> ([Value<E, f64>; N], Value<E, f64>) {
    if const { !is_double::<T>() } {
        return (widened(items), Value::splat(1.0));
    }
    let scale = squares.lt(1.0).select(Value::splat(SCALE_UP), Value::splat(1.0 / SCALE_UP));
    let scale = is_safe(squares).select(Value::splat(1.0), scale);
    (each(widened(items), inlined!(|x: Value<E, f64>| x * scale)), scale)
}

/// A sum of products, after the scales of its two factors have changed by these ratios.
#[inline(always)]
pub fn rescaled<E: Executor, T: Folded>(
    sum: Values<E, Total<T>>,
    x: Value<E, f64>,
    y: Value<E, f64>,
) -> Values<E, Total<T>> {
    (sum.0 * x * y, T::pack(T::unpack::<E>(sum.1, 0.0) * x * y))
}

/// Where a sum of squares has lost nothing to underflow, and is far enough from overflow to be added to others.
#[inline(always)]
pub fn is_safe<E: Executor, T: Real>(squares: Value<E, T>) -> Mask<E> {
    let limit = pick::<T, _>(100, 900);
    squares.ge(two_to(-limit)) & squares.le(two_to(limit))
}

/// Two sums at the smaller of their scales, and that scale. `times` applies a ratio of scales.
#[inline(always)]
pub fn at_one_scale<E: Executor, T: Folded, B: Bundle<E>>(
    a: (B, Values<E, T::Extra>),
    b: (B, Values<E, T::Extra>),
    times: impl Fn(B, Value<E, f64>) -> B,
) -> (B, B, Values<E, T::Extra>) {
    if const { !is_double::<T>() } {
        return (a.0, b.0, a.1);
    }
    let (a_scale, b_scale) = (T::unpack::<E>(a.1, 1.0), T::unpack::<E>(b.1, 1.0));
    let scale = a_scale.at_most(b_scale);
    let rescale = inlined!(|| (times(a.0, ratio(scale, a_scale)), times(b.0, ratio(scale, b_scale))));
    let (a, b) = a_scale.ne(b_scale).patch((a.0, b.0), rescale);
    (a, b, T::pack(scale))
}

/// `smaller / scale` for two scales, without the long code of a division.
#[inline(always)]
pub fn ratio<E: Executor>(smaller: Value<E, f64>, scale: Value<E, f64>) -> Value<E, f64> {
    smaller * Value::from_bits(Value::splat(2 * 1f64.to_bits()) - scale.to_bits())
}
