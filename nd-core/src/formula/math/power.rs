//! Powers and roots.

use std::marker::PhantomData;

use super::coefficients::CBRT;
use super::exp::Scaled;
use super::log::{half_log_extended, is_normal, split, split_normal};
use super::{pick, power_of_two, two_product, two_to};
use crate::formula::Formula;
use crate::lanes::{Executor, Real, Scope, Value, Values};

/// (2ᵏ·(1 + f)) to the power `y`, and its logarithm.
#[inline(always)]
fn scaled_power<E: Executor, T: Real>(
    (k, f): (Value<E, T>, Value<E, T>),
    y: Value<E, T>,
) -> (Scaled<E, T>, Value<E, T>) {
    let (log, log_low) = half_log_extended(k, f);
    let (power, power_low) = two_product(y, log);
    // Doubling the product is exact, where doubling y might overflow.
    (Scaled::exp(power + power, Some(y.mul_add(log_low, power_low) * 2.0)), power + power)
}

/// `pow` for any arguments.
struct AnyPower<T>(PhantomData<T>);

impl<T: Real> Formula for AnyPower<T> {
    const NAME: &'static str = "any_power";
    type Inputs = (T, T);
    type Outputs = T;

    #[inline(always)]
    fn apply<E: Executor>(_: &mut Scope<E>, (x, y): Values<E, (T, T)>) -> Value<E, T> {
        let (size, log) = scaled_power(split(x.abs()), y);
        special_power(x, y, size.value(log))
    }
}

/// The cases of C's `pow` where `x` is not positive, or an argument is not finite. `size` is |x|ʸ elsewhere.
#[inline(always)]
fn special_power<E: Executor, T: Real>(x: Value<E, T>, y: Value<E, T>, size: Value<E, T>) -> Value<E, T> {
    let (one, nan, base) = (Value::of(1.0), Value::of(f64::NAN), x.abs());
    let limit = (base.gt(1.0) ^ y.lt(0.0)).select(Value::of(f64::INFINITY), Value::of(0.0));
    let regular_base = base.is_finite() & base.ne(0.0);
    let size = (regular_base & y.is_finite()).select(size, base.eq(1.0).select(one, limit));
    let whole = y.trunc().eq(y);
    let odd = whole & (y * 0.5).trunc().ne(y * 0.5);
    let undefined = x.is_nan() | y.is_nan() | (x.lt(0.0) & regular_base & !whole);
    (y.eq(0.0) | x.eq(1.0)).select(one, undefined.select(nan, odd.select(size.times_sign(x), size)))
}

/// x to the power `y`, within 2 ULP, with the special cases of C's `pow`. A square is exact to rounding.
#[inline(always)]
pub fn pow<E: Executor, T: Real>(x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
    y.ne(2.0).branch(
        x * x,
        inlined!(|| {
            let (power, log) = scaled_power(split_normal(x), y);
            let is_ordinary = is_normal(x) & Scaled::is_moderate(log);
            (!is_ordinary).patch(power.moderate_value(), inlined!(|| Scope::all().call::<AnyPower<T>>((x, y))))
        }),
    )
}

/// ∛x, within 2 ULP.
#[inline(always)]
pub fn cbrt<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let (k, f) = split(x.abs());
    let third = (k * (1.0 / 3.0)).rint();
    let v = (f + 1.0) * power_of_two(third.mul_add(-3.0, k));
    let mut root = CBRT.at(v);
    // Newton's steps double the digits.
    for _ in 0..pick::<T, _>(2, 3) {
        let square = root * root;
        root = root - square.mul_add(root, -v) / (square * 3.0);
    }
    k.is_finite().select((root * power_of_two(third)).times_sign(x), x)
}

/// √(x² + y²) without overflow or underflow, within 2 ULP. An infinity outweighs a NaN.
#[inline(always)]
pub fn hypot<E: Executor, T: Real>(x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
    let (long, short) = (x.abs().at_least(y.abs()), y.abs().at_most(x.abs()));
    let (limit, shift) = pick::<T, _>((40, 90), (400, 600));
    let (large, small) = (long.gt(two_to(limit)), long.lt(two_to(-limit)));
    let (up, down, one) = (Value::of(two_to(shift)), Value::of(two_to(-shift)), Value::of(1.0));
    let scale = large.select(down, small.select(up, one));
    let (a, b) = (long * scale, short * scale);
    let length = a.mul_add(a, b * b).sqrt() * large.select(up, small.select(down, one));
    (long.eq(f64::INFINITY) | short.eq(f64::INFINITY)).select(Value::of(f64::INFINITY), length)
}
