//! Distributions of floats.

use std::f64::consts::FRAC_PI_2;
use std::marker::PhantomData;

use super::philox::Cursor;
use super::sampler::{Pair, Sampler, until_accepted};
use crate::Float;
use crate::formula::math::{exp, log_of_normal, log1p, pick, sin_cos_reduced, two_to};
use crate::lanes::{Executor, Mask, Real, Scope, Value};

type Bits<E, T> = Value<E, <T as Real>::Bits>;

#[inline(always)]
const fn width<T>() -> u32 {
    8 * size_of::<T>() as u32
}

/// A power of two with these bits as its fraction.
#[inline(always)]
fn planted<E: Executor, T: Real>(fraction: Bits<E, T>, power: f64) -> Value<E, T> {
    Value::from_bits(fraction | Value::<E, T>::of(power).to_bits())
}

/// The float nearest to a word whose top bit is clear.
#[inline(always)]
fn to_float<E: Executor, T: Real>(word: Bits<E, T>) -> Value<E, T> {
    if const { size_of::<T>() == 4 } {
        return word.cast::<i32>().cast();
    }
    // Each half becomes the fraction of a power of two, which is quicker than a cast.
    let upper = planted::<E, T>(word >> 32, two_to(84)) - (two_to(84) + two_to(52));
    upper + planted::<E, T>(word & Value::of(u32::MAX), two_to(52))
}

/// The gap between the values of [`unit`].
#[inline(always)]
pub(super) const fn unit_step<T: Real>() -> f64 {
    two_to(-1 - T::FRACTION_BITS as i32)
}

/// Uniform in [0, 1), from the top 24 or 53 bits.
#[inline(always)]
pub(super) fn unit<E: Executor, T: Real>(word: Bits<E, T>) -> Value<E, T> {
    to_float::<E, T>(word >> (width::<T>() - 1 - T::FRACTION_BITS)) * unit_step::<T>()
}

/// The logarithm of a uniform number in (0, 1]. That is all bits but the top one, plus a `rest` below the last.
#[inline(always)]
fn log_unit<E: Executor, T: Real>(word: Bits<E, T>, rest: Value<E, T>) -> Value<E, T> {
    let bits = word & Value::of((1u64 << (width::<T>() - 1)) - 1);
    log_of_normal(to_float::<E, T>(bits).mul_add(two_to(1 - width::<T>() as i32), rest))
}

/// A standard exponential value.
#[inline(always)]
pub(super) fn exponential<E: Executor, T: Real>(word: Bits<E, T>) -> Value<E, T> {
    log_unit::<E, T>(word, Value::of(two_to(-(width::<T>() as i32)))).abs()
}

/// Two independent standard normal values, by Box and Muller.
///
/// `b` gives a sign, an angle within ±π/4, and 8 or 11 more bits for the radius, which takes the tails out to 7.4 and
/// 10.1. The top bit of `a` swaps the axes.
#[inline(always)]
fn normal_pair<E: Executor, T: Real>(a: Bits<E, T>, b: Bits<E, T>) -> Pair<E, T> {
    let spare = width::<T>() - 1 - T::FRACTION_BITS;
    let step = two_to(1 - (width::<T>() + spare) as i32);
    let power = step * two_to(T::FRACTION_BITS as i32);
    let rest = planted::<E, T>(b & Value::of((1u64 << spare) - 1), power) - (power - 0.5 * step);
    let radius = (log_unit::<E, T>(a, rest) * -2.0).sqrt().times_sign(Value::from_bits(b));
    let turn = planted::<E, T>((b >> spare) & Value::of((1u64 << T::FRACTION_BITS) - 1), 1.0);
    let (sine, cosine) = sin_cos_reduced((turn - 1.5).mul_add(FRAC_PI_2, FRAC_PI_2 * unit_step::<T>()), None);
    let swaps = a.ge(Value::of(1u64 << (width::<T>() - 1)));
    (radius * swaps.select(sine, cosine), radius * swaps.select(cosine, sine))
}

#[inline(always)]
pub(super) fn is_within<E: Executor, T: Real>(x: Value<E, T>, largest: f64) -> Mask<E> {
    x.ge(0.0) & x.le(largest)
}

#[inline(always)]
fn is_scale<E: Executor, T: Real>(x: Value<E, T>) -> Mask<E> {
    is_within(x, T::MAX.cast())
}

/// The largest value of `H` that is not above `x`.
#[inline(always)]
fn round_down<E: Executor, H: Float>(x: Value<E, H::Real>) -> Value<E, H::Real> {
    if const { size_of::<H>() >= 4 } {
        return x;
    }
    let (nearest, epsilon) = (x.round_to::<H>(), H::EPSILON.cast::<f64>());
    // Between half the gap to the value below and all of it.
    let step = (nearest.abs() * (0.5 * epsilon * (1.0 + epsilon))).at_least(H::MIN_POSITIVE.cast::<f64>() * epsilon);
    nearest.gt(x).select((nearest - step).round_to::<H>(), nearest)
}

pub(super) struct Uniform<H>(PhantomData<H>);

impl<H: Float> Sampler for Uniform<H> {
    const NAME: &'static str = "uniform";
    const PARAMETERS: &'static [&'static str] = &["low", "high"];
    const RULE: &'static str = "use a low below high, at a finite distance";
    type Word = <H::Real as Real>::Bits;
    type Raw = H::Real;
    type Parameters = (H::Real, H::Real);
    type Output = H::Real;

    #[inline(always)]
    fn pair<E: Executor>(a: Value<E, Self::Word>, b: Value<E, Self::Word>) -> Pair<E, H::Real> {
        (unit(a), unit(b))
    }

    #[inline(always)]
    fn accepts<E: Executor>((low, high): Pair<E, H::Real>) -> Mask<E> {
        low.lt(high) & (high - low).is_finite()
    }

    #[inline(always)]
    fn finish<E: Executor>(
        _: &mut Scope<E>,
        _: &mut Cursor<E>,
        unit: Value<E, H::Real>,
        (low, high): Pair<E, H::Real>,
    ) -> Value<E, H::Real> {
        // Rounding gives each end half a share, and the lower takes both.
        let x = unit.mul_add(high - low, low);
        round_down::<E, H>(x.lt(high).select(x, low))
    }
}

/// The normal distribution, or e to the power of it.
pub(super) struct Normal<T, const LOG: bool>(PhantomData<T>);

impl<T: Real, const LOG: bool> Sampler for Normal<T, LOG> {
    const NAME: &'static str = if LOG { "log_normal" } else { "normal" };
    const PARAMETERS: &'static [&'static str] = &["mean", "std"];
    const RULE: &'static str = "use finite numbers, and a std that is not negative";
    type Word = T::Bits;
    type Raw = T;
    type Parameters = (T, T);
    type Output = T;

    #[inline(always)]
    fn pair<E: Executor>(a: Bits<E, T>, b: Bits<E, T>) -> Pair<E, T> {
        normal_pair(a, b)
    }

    #[inline(always)]
    fn accepts<E: Executor>((mean, std): Pair<E, T>) -> Mask<E> {
        mean.is_finite() & is_scale(std)
    }

    #[inline(always)]
    fn finish<E: Executor>(
        _: &mut Scope<E>,
        _: &mut Cursor<E>,
        z: Value<E, T>,
        (mean, std): Pair<E, T>,
    ) -> Value<E, T> {
        if LOG { exp(z.mul_add(std, mean)) } else { z.mul_add(std, mean) }
    }
}

pub(super) struct Exponential<T>(PhantomData<T>);

impl<T: Real> Sampler for Exponential<T> {
    const NAME: &'static str = "exponential";
    const PARAMETERS: &'static [&'static str] = &["scale"];
    const RULE: &'static str = "use a finite scale that is not negative";
    type Word = T::Bits;
    type Raw = T;
    type Parameters = T;
    type Output = T;

    #[inline(always)]
    fn pair<E: Executor>(a: Bits<E, T>, b: Bits<E, T>) -> Pair<E, T> {
        (exponential(a), exponential(b))
    }

    #[inline(always)]
    fn accepts<E: Executor>(scale: Value<E, T>) -> Mask<E> {
        is_scale(scale)
    }

    #[inline(always)]
    fn finish<E: Executor>(_: &mut Scope<E>, _: &mut Cursor<E>, x: Value<E, T>, scale: Value<E, T>) -> Value<E, T> {
        x * scale
    }
}

/// Below this size, what cancels in [`Gamma`] is expanded.
const NEAR: f64 = 1.0 / 16.0;

/// ln(1 + t) without the first three terms of its series.
#[inline(always)]
fn log_tail<E: Executor, T: Real>(t: Value<E, T>) -> Value<E, T> {
    let (square, mut series) = (t * t, Value::<E, T>::of(0.0));
    for power in (4..pick::<T, i32>(10, 17)).rev() {
        series = series.mul_add(-t, 1.0 / f64::from(power));
    }
    t.abs().lt(NEAR).select(-(square * square) * series, square.mul_add(t.mul_add(-1.0 / 3.0, 0.5), log1p(t) - t))
}

/// Marsaglia and Tsang's method (2000), which accepts over 95% of its attempts.
pub(super) struct Gamma<T>(PhantomData<T>);

impl<T: Real> Sampler for Gamma<T> {
    const NAME: &'static str = "gamma";
    const PARAMETERS: &'static [&'static str] = &["alpha", "scale"];
    const RULE: &'static str = "use finite numbers, an alpha above 0, and a scale that is not negative";
    const SHARE: usize = 1;
    type Word = T::Bits;
    type Raw = T;
    type Parameters = (T, T);
    type Output = T;

    #[inline(always)]
    fn accepts<E: Executor>((alpha, scale): Pair<E, T>) -> Mask<E> {
        alpha.gt(0.0) & alpha.is_finite() & is_scale(scale)
    }

    #[inline(always)]
    fn finish<E: Executor>(
        scope: &mut Scope<E>,
        cursor: &mut Cursor<E>,
        _: Value<E, T>,
        (alpha, scale): Pair<E, T>,
    ) -> Value<E, T> {
        // A value for alpha + 1, times a uniform number to the power 1 / alpha, is one for alpha.
        let is_small = alpha.lt(1.0);
        let d = is_small.select(alpha + 2.0 / 3.0, alpha - 1.0 / 3.0);
        let c = Value::<E, T>::of(1.0 / 3.0) / d.sqrt();
        let attempt = inlined!(|_: &mut Scope<E>, cursor: &mut Cursor<E>| {
            let [a, b, test, boost] = cursor.words::<T::Bits>();
            let t = normal_pair::<E, T>(a, b).0 * c;
            // The paper's x²/2 + d − dv + d ln v, with v = (1 + t)³. It is NaN or −∞ where v is not positive.
            let is_accepted = (-exponential::<E, T>(test)).le(log_tail(t) * 3.0 * d);
            let root = t + 1.0;
            let x = t.abs().lt(NEAR).select(((t + 3.0).mul_add(t, 3.0) * t).mul_add(d, d), root * root * root * d);
            (is_accepted, is_small.branch(x, inlined!(|| x * exp(-exponential::<E, T>(boost) / alpha))))
        });
        until_accepted(scope, cursor, (Value::splat(false), Value::of(0.0)), attempt) * scale
    }
}
