//! Exponentials, by x = k·ln 2 + r with a whole k and |r| ≤ ln 2 / 2.

use std::f64::consts;

use super::coefficients::{EXP, EXP2, EXPM1, LN_2, LOG1P_UNIT};
use super::{pick, power_of_two, rounder, two_to};
use crate::lanes::{Executor, Mask, Real, Value};

/// `fraction · 2ᵏ`, not yet multiplied out.
#[derive(Clone, Copy)]
pub(super) struct Scaled<E: Executor, T: Real> {
    pub fraction: Value<E, T>,
    /// k plus the [`rounder`].
    pub exponent: Value<E, T>,
}

impl<E: Executor, T: Real> Scaled<E, T> {
    /// e to the power `x + low`, where `low` is a small correction.
    #[inline(always)]
    pub fn exp(x: Value<E, T>, low: Option<Value<E, T>>) -> Self {
        Self::exp_with_offset(x, low, rounder::<T>())
    }

    /// The same with k plus `offset`, which is a whole number near the [`rounder`], as the exponent.
    #[inline(always)]
    fn exp_with_offset(x: Value<E, T>, low: Option<Value<E, T>>, offset: f64) -> Self {
        let ln_2 = LN_2.of::<T>();
        let exponent = x.mul_add(consts::LOG2_E, offset);
        let k = exponent - offset;
        let exact = k.mul_add(-ln_2[0], x);
        let r = match low {
            Some(low) => exact + k.mul_add(-ln_2[1], low),
            None => k.mul_add(-ln_2[1], exact),
        };
        Self { fraction: EXP.at(r).mul_add(r, 1.0).mul_add(r, 1.0), exponent }
    }

    /// Where a product of about e to the power `x` is far from overflow and underflow.
    #[inline(always)]
    pub fn is_moderate(x: Value<E, T>) -> Mask<E> {
        x.abs().lt(pick::<T, _>(80.0, 700.0))
    }

    /// The product, where it [is moderate](Self::is_moderate).
    #[inline(always)]
    pub fn moderate_value(self) -> Value<E, T> {
        Value::from_bits(self.fraction.to_bits() + (self.exponent.to_bits() << T::FRACTION_BITS))
    }

    /// The product, rounded once. It is about e to the power `x`, and the fraction is within 2⁻⁸ and 2.
    #[inline(always)]
    pub fn value(self, x: Value<E, T>) -> Value<E, T> {
        let Self { fraction, exponent } = self;
        (!Self::is_moderate(x)).patch(
            self.moderate_value(),
            inlined!(|| {
                let k = exponent - rounder::<T>();
                let half = (k * 0.5).floor();
                let product = fraction * power_of_two(half) * power_of_two(k - half);
                let beyond = x.gt(0.0).select(Value::of(f64::INFINITY), Value::of(0.0));
                x.abs().gt(pick::<T, _>(150.0, 1200.0)).select(beyond, product)
            }),
        )
    }
}

/// eˣ, within 2 ULP.
#[inline(always)]
pub fn exp<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    Scaled::exp(x, None).value(x)
}

/// 2ˣ, within 2 ULP.
#[inline(always)]
pub fn exp2<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let exponent = x + rounder::<T>();
    let r = x - (exponent - rounder::<T>());
    Scaled { fraction: EXP2.at(r).mul_add(r, 1.0), exponent }.value(x * consts::LN_2)
}

/// (eˣ − 1) / 2 for an `x` that is not tiny, from −40 to just past where eˣ overflows.
#[inline(always)]
pub(super) fn half_expm1<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let ln_2 = LN_2.of::<T>();
    // The bias rides along, so that a shift gives 2ᵏ⁻¹.
    let offset = rounder::<T>() + (T::BIAS - 1) as f64;
    let shifted = x.mul_add(consts::LOG2_E, offset);
    let (k, scale) = (shifted - offset, Value::from_bits(shifted.to_bits() << T::FRACTION_BITS));
    let (exact, low) = (k.mul_add(-ln_2[0], x), k * -ln_2[1]);
    let r = exact + low;
    let tail = (r * r).mul_add(EXPM1.at(r), low);
    scale.mul_add(tail, scale.mul_add(exact, scale - 0.5))
}

/// Below this, x and eˣ − 1 round alike.
pub(super) const TINY: f64 = 1e-20;

/// eˣ − 1, within 2 ULP.
#[inline(always)]
pub fn expm1<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let half = half_expm1(x.at_least(-40.0).at_most(pick::<T, _>(89.0, 710.0)));
    x.abs().lt(TINY).select(x, half + half)
}

/// e⁻ˣ for an `x` that is not negative. With one end to guard, it needs no branch.
#[inline(always)]
pub(super) fn decay<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    // The scale is raised by 2⁶⁴, so that only the last product can be subnormal.
    let (x, offset) = (-x.at_most(pick::<T, _>(105.0, 746.0)), rounder::<T>() + (T::BIAS + 64) as f64);
    let Scaled { fraction, exponent } = Scaled::exp_with_offset(x, None, offset);
    fraction * Value::from_bits(exponent.to_bits() << T::FRACTION_BITS) * two_to(-64)
}

/// 1 / (1 + e⁻ˣ), within 4 ULP.
#[inline(always)]
pub fn sigmoid<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let usual = Value::of(1.0) / (Scaled::exp(-x, None).moderate_value() + 1.0);
    // Further out, 1 + e^−|x| is 1.
    (!Scaled::is_moderate(x)).patch(usual, inlined!(|| x.gt(0.0).select(Value::of(1.0), decay(x.abs()))))
}

/// ln(1 + eˣ), within 4 ULP.
#[inline(always)]
pub fn softplus<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let small = decay(x.abs());
    x.at_least(0.0) + (LOG1P_UNIT.at(small) * small).mul_add(small, small)
}
