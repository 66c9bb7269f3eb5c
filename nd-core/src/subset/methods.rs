//! The methods that Rust's numbers have, beside those that [`Val`] gets from the opcode tables.

use super::line::Line;
use super::{Machine, Terms, Val, operators};
use crate::dual::Slope;
use crate::formula::math::{two_product, two_sum};
use crate::lanes::{Executor, Real, Scope, Value};
use crate::{Float, Integer, Number};

macro_rules! aliases {
    ($Class:ident: $($name:ident($($other:ident)?) $target:path,)*) => {
        impl<E: Executor, T: $Class> Val<E, T> {$(
            #[inline(always)]
            pub fn $name(self, $($other: Self,)? scope: &mut Scope<E>) -> Self {
                $target(self, $($other,)? scope)
            }
        )*}
    };
}

aliases!(Float: ln() Self::log, ln_1p() Self::log1p, exp_m1() Self::expm1, round_ties_even() Self::rint, powf(y) Self::pow,);
aliases!(Integer: wrapping_add(y) operators::add, wrapping_sub(y) operators::sub, wrapping_mul(y) operators::mul,);

impl<E: Executor, T: Number> Val<E, T> {
    /// `other` where that is further in the direction `LARGER`, or this is NaN.
    #[inline(always)]
    fn extreme<const LARGER: bool>(self, other: Self, scope: &mut Scope<E>) -> Self {
        let trails = if LARGER { operators::lt(self, other, scope) } else { operators::gt(self, other, scope) };
        let line =
            if let Some(trails) = trails.uniform() { [self.line, other.line][usize::from(trails)] } else { None };
        Val { line, lanes: (trails.lanes | self.lanes.cast::<T::Numeric>().is_nan()).select(other.lanes, self.lanes) }
    }

    #[inline(always)]
    pub fn max(self, other: Self, scope: &mut Scope<E>) -> Self {
        self.extreme::<true>(other, scope)
    }

    #[inline(always)]
    pub fn min(self, other: Self, scope: &mut Scope<E>) -> Self {
        self.extreme::<false>(other, scope)
    }

    #[inline(always)]
    pub fn signum(self, scope: &mut Scope<E>) -> Self {
        let (x, zero) = (self.lanes.cast::<T::Numeric>(), Value::of(0));
        let is_negative =
            if const { T::DTYPE.is_float() } { (Value::of(1) / x).lt(zero) | x.lt(zero) } else { x.lt(zero) };
        let stays = if const { T::DTYPE.is_float() } {
            x.is_nan()
        } else {
            self.equal(Self::constant(T::default()), scope).lanes
        };
        Self::exact(stays.select(x, is_negative.select(Value::of(-1), Value::of(1))))
    }

    #[inline(always)]
    pub fn rem_euclid(self, other: Self, scope: &mut Scope<E>) -> Self {
        let rest = self.rem(other, scope).lanes.cast::<T::Numeric>();
        Self::rounded(rest.lt(Value::of(0)).select(rest + other.lanes.cast::<T::Numeric>().abs(), rest))
    }
}

impl<E: Executor, T: Integer> Val<E, T> {
    #[inline(always)]
    pub fn rotate_left(self, count: Val<E, u32>, scope: &mut Scope<E>) -> Self {
        let bits = self.lanes.cast::<u64>() & Value::splat(u64::MAX >> (64 - 8 * size_of::<T>()));
        let back = (Value::splat(0) - count.lanes) & Value::splat(8 * size_of::<T>() as u32 - 1);
        let low = if const { T::DTYPE.is_signed_integer() } {
            Self::exact(bits >> back.cast::<u64>())
        } else {
            operators::shr(self, Val::<E, u32>::exact(back), scope)
        };
        operators::shl(self, count, scope).or(low, scope)
    }

    #[inline(always)]
    pub fn rotate_right(self, count: Val<E, u32>, scope: &mut Scope<E>) -> Self {
        self.rotate_left(Val::exact(Value::splat(0) - count.lanes), scope)
    }
}

impl<E: Executor, T: Float> Val<E, T> {
    #[inline(always)]
    fn real(self) -> Value<E, T::Real> {
        self.lanes.cast()
    }

    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self, _: &mut Scope<E>) -> Self {
        Self::rounded(self.real().mul_add(factor.real(), addend.real()))
    }

    #[inline(always)]
    pub fn to_f32(self, _: &mut Scope<E>) -> Val<E, f32> {
        self.convert::<f32>()
    }

    #[inline(always)]
    pub fn to_f64(self, _: &mut Scope<E>) -> Val<E, f64> {
        self.convert::<f64>()
    }

    #[inline(always)]
    pub fn recip(self, _: &mut Scope<E>) -> Self {
        Self::rounded(Value::of(1) / self.real())
    }

    #[inline(always)]
    pub fn fract(self, _: &mut Scope<E>) -> Self {
        Self::exact(self.real() - self.real().trunc())
    }

    #[inline(always)]
    pub fn copysign(self, sign: Self, _: &mut Scope<E>) -> Self {
        let (x, one) = (E::Machine::primal(self.real()), Value::of(1));
        let sign = E::Machine::primal(sign.real());
        let slope = inlined!(|| Slope::Finite(Value::times_sign(one, x).times_sign(sign)));
        Self::exact(E::Machine::chain(E::Machine::from_primal(x.abs().times_sign(sign)), self.real(), slope))
    }

    #[inline(always)]
    pub fn sin_cos(self, scope: &mut Scope<E>) -> (Self, Self) {
        (self.sin(scope), self.cos(scope))
    }

    /// The sum and its rounding error.
    #[inline(always)]
    pub fn two_sum(self, other: Self, _: &mut Scope<E>) -> (Self, Self) {
        let (sum, error) = two_sum(self.real(), other.real());
        (Self::rounded(sum), Self::rounded(error))
    }

    /// The product and its rounding error.
    #[inline(always)]
    pub fn two_product(self, other: Self, _: &mut Scope<E>) -> (Self, Self) {
        let (product, error) = two_product(self.real(), other.real());
        (Self::rounded(product), Self::rounded(error))
    }

    /// The polynomial with the terms for this precision.
    #[inline(always)]
    pub fn polynomial(self, terms: &Terms) -> Self {
        let x = E::Machine::primal(self.real());
        let slope = inlined!(|| Slope::Finite(terms.slope_at(x)));
        Self::rounded(E::Machine::chain(E::Machine::from_primal(terms.at(x)), self.real(), slope))
    }

    #[inline(always)]
    pub fn powi(self, exponent: Val<E, i32>, scope: &mut Scope<E>) -> Self {
        let (x, n) = (E::Machine::primal(self.real()), exponent.with(E::Machine::primal(exponent.lanes)));
        let scope = &mut scope.with(E::Machine::primal(scope.active));
        let power = E::Machine::from_primal(whole_power(x, n, scope));
        let slope = inlined!(|| {
            let lower = whole_power(x, operators::sub(n, Val::constant(1), scope), scope);
            Slope::Finite(n.lanes.eq(Value::splat(0)).select(Value::of(0), lower * n.lanes.cast()))
        });
        Self::rounded(E::Machine::chain(power, self.real(), slope))
    }
}

/// By squaring, from the lowest bit of the exponent. A known exponent leaves only the products that it needs.
#[inline(always)]
fn whole_power<E: Executor, T: Real>(x: Value<E, T>, exponent: Val<E, i32>, scope: &mut Scope<E>) -> Value<E, T> {
    let (mut square, mut power) = (x, Value::of(1));
    if let Some(Line { first, step: 0 }) = exponent.line {
        let mut bits = first.unsigned_abs();
        while bits != 0 {
            power = if bits & 1 == 1 { power * square } else { power };
            (square, bits) = (square * square, bits >> 1);
        }
    } else {
        let (one, bits) = (Value::splat(1), exponent.lanes.abs().cast::<u32>());
        (_, _, power) = scope.repeat(
            (bits, square, power),
            inlined!(|(bits, ..)| Value::ne(bits, Value::splat(0))),
            inlined!(|_, (bits, square, power)| (
                bits >> 1,
                square * square,
                (bits & one).eq(one).select(power * square, power)
            )),
        );
    }
    exponent.lanes.lt(Value::splat(0)).select(Value::of(1) / power, power)
}

impl<E: Executor, T: Real<Bits: crate::Element>> Val<E, T> {
    #[inline(always)]
    pub fn to_bits(self, _: &mut Scope<E>) -> Val<E, T::Bits> {
        Val::exact(self.lanes.cast::<T>().to_bits())
    }

    #[inline(always)]
    pub fn from_bits(bits: Val<E, T::Bits>, _: &mut Scope<E>) -> Self {
        Self::exact(Value::<E, T>::from_bits(bits.lanes.cast()))
    }
}
