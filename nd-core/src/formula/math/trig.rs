//! Sine, cosine and tangent, by x = k·π/2 + r with |r| ≤ π/4.

use std::f64::consts::FRAC_2_PI;

use super::coefficients::{COS, HALF_PI, SIN, TWO_OVER_PI};
use super::{ordered_two_sum, pick, rounder, two_product, two_sum, two_to};
use crate::formula::Formula;
use crate::lanes::{Executor, Mask, Real, Scope, Value, Values};

/// The high word of a 128-bit product.
#[inline(always)]
pub(crate) fn multiply_high<E: Executor>(a: Value<E, u64>, b: Value<E, u64>) -> Value<E, u64> {
    let half = Value::of(u32::MAX);
    let (a_low, a_high, b_low, b_high) = (a & half, a >> 32, b & half, b >> 32);
    let first = a_high * b_low + ((a_low * b_low) >> 32);
    let second = a_low * b_high + (first & half);
    a_high * b_high + (first >> 32) + (second >> 32)
}

/// Payne and Hanek's reduction of a large positive x: k modulo 4, and r as two terms.
///
/// Only 192 bits of 2/π matter. Earlier ones add multiples of 4 to k, and later ones too little to r.
struct ReduceLarge;

impl Formula for ReduceLarge {
    const NAME: &'static str = "reduce_large";
    type Inputs = f64;
    type Outputs = (u64, f64, f64);

    #[inline(always)]
    fn apply<E: Executor>(_: &mut Scope<E>, x: Value<E, f64>) -> Values<E, Self::Outputs> {
        let word = Value::<E, u64>::splat;
        let significand = (x.to_bits() & word((1 << 52) - 1)) | word(1 << 52);
        // x = significand · 2^(biased − 1075), and the window starts two bits above its units.
        let start = (x.to_bits() >> 52) - word(1075 + 2 - 64);
        let (first, shift) = ((start >> 6).cast::<u32>(), start & word(63));
        let mut window = [word(0); 3];
        let mut upper = Value::lookup(&TWO_OVER_PI, first);
        for (at, part) in (1u32..).zip(&mut window) {
            let lower = Value::lookup(&TWO_OVER_PI, first + Value::splat(at));
            *part = (upper << shift) | ((lower >> 1) >> (word(63) - shift));
            upper = lower;
        }
        let partial = significand * window[1];
        let low = partial + multiply_high(significand, window[2]);
        let high = significand * window[0] + multiply_high(significand, window[1]) + low.lt(partial).cast();

        // The 126 bits after the point, read as signed, in pieces that floats hold exactly.
        let fraction = high << 2;
        let top = (fraction.cast::<i64>() >> 16).cast::<f64>() * two_to(-48);
        let middle = (((high & word((1 << 14) - 1)) << 32) | (low >> 32)).cast::<i64>().cast::<f64>() * two_to(-94);
        let bottom = (low & Value::of(u32::MAX)).cast::<i64>().cast::<f64>() * two_to(-126);
        let (turns, turns_low) = two_sum(top, middle);
        let half_pi = HALF_PI.of::<f64>();
        let (r, r_low) = two_product(turns, Value::splat(half_pi[0]));
        let (r, r_low) = ordered_two_sum(r, (turns_low + bottom).mul_add(half_pi[0], turns.mul_add(half_pi[1], r_low)));
        ((high + word(1 << 61)) >> 62, r, r_low)
    }
}

/// k (in the low bits), sin r and cos r.
type Quadrant<E, T> = (Value<E, <T as Real>::Bits>, Value<E, T>, Value<E, T>);

/// The quadrant of a `size` that is not negative.
#[inline(always)]
fn quadrant<E: Executor, T: Real>(size: Value<E, T>) -> Quadrant<E, T> {
    let half_pi = HALF_PI.of::<T>();
    let shifted = size.mul_add(FRAC_2_PI, rounder::<T>());
    let k = shifted - rounder::<T>();
    let exact = k.mul_add(-half_pi[0], size);
    // Not fused, so that `exact - r` is exact too.
    let r = exact - k * half_pi[1];
    let low = k.mul_add(-half_pi[2], k.mul_add(-half_pi[1], exact - r));
    let (k, r, low) = size.gt(two_to(pick::<T, _>(18, 40))).patch(
        (shifted.to_bits(), r, low),
        inlined!(|| {
            let (k, r, low) = Scope::all().call::<ReduceLarge>(size.cast());
            let rounded = r.cast::<T>();
            // The product makes NaN of infinity.
            (k.cast(), size.mul_add(0.0, rounded), (r - rounded.cast::<f64>() + low).cast())
        }),
    );
    let (sine, cosine) = sin_cos_reduced(r, Some(low));
    (k, sine, cosine)
}

/// The sine and cosine of `r + low`, where |r| ≤ π/4 and `low` is a small correction.
#[inline(always)]
pub(crate) fn sin_cos_reduced<E: Executor, T: Real>(
    r: Value<E, T>,
    low: Option<Value<E, T>>,
) -> (Value<E, T>, Value<E, T>) {
    let square = r * r;
    match low {
        Some(low) => (r + (r * square).mul_add(SIN.at(square), low), square.mul_add(COS.at(square), -(r * low)) + 1.0),
        None => ((r * square).mul_add(SIN.at(square), r), square.mul_add(COS.at(square), 1.0)),
    }
}

#[inline(always)]
fn is_odd<E: Executor, T: Real>(k: Value<E, T::Bits>) -> Mask<E> {
    (k & Value::of(1)).eq(Value::of(1))
}

/// sin(k·π/2 + r).
#[inline(always)]
fn turned<E: Executor, T: Real>(k: Value<E, T::Bits>, sine: Value<E, T>, cosine: Value<E, T>) -> Value<E, T> {
    is_odd::<E, T>(k).select(cosine, sine).times_sign(Value::from_bits(k << (8 * size_of::<T>() as u32 - 2)))
}

/// sin x, within 2 ULP.
#[inline(always)]
pub fn sin<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let (k, sine, cosine) = quadrant(x.abs());
    turned(k, sine, cosine).times_sign(x)
}

/// cos x, within 2 ULP.
#[inline(always)]
pub fn cos<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let (k, sine, cosine) = quadrant(x.abs());
    turned(k + Value::of(1), sine, cosine)
}

/// tan x, within 4 ULP.
#[inline(always)]
pub fn tan<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let (k, sine, cosine) = quadrant(x.abs());
    let odd = is_odd::<E, T>(k);
    (odd.select(-cosine, sine) / odd.select(sine, cosine)).times_sign(x)
}
