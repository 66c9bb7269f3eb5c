//! The one wrapper type of formulas, and its operators.

use std::ops;

use super::{Binary, Bundle, Compare, Compute, Executor, Numeric, Real, Unary};
use crate::{Bitwise, DType, Element, Integer};

/// A `T` in each lane of the executor `E`.
///
/// The operators are the [primitives](Binary). A constant on the right of a float is an `f64`, rounded to `T`.
#[repr(transparent)]
pub struct Value<E: Executor, T: Compute>(pub(crate) E::Repr<T>);

/// A condition in each lane.
pub type Mask<E> = Value<E, bool>;

impl<E: Executor, T: Compute> Copy for Value<E, T> {}

impl<E: Executor, T: Compute> Clone for Value<E, T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<E: Executor, T: Compute> Value<E, T> {
    const IS_BOOL: bool = matches!(T::DTYPE, DType::Bool);

    /// The same value in every lane.
    #[inline(always)]
    pub fn splat(value: T) -> Self {
        E::splat(value)
    }

    /// A constant of another type, converted to `T`, in every lane.
    #[inline(always)]
    pub fn of(value: impl Element) -> Self {
        E::splat(value.cast())
    }

    /// Converts as [`Element::cast`] does.
    #[inline(always)]
    pub fn cast<U: Compute>(self) -> Value<E, U> {
        if const { T::DTYPE as u8 == U::DTYPE as u8 } {
            self.same_type()
        } else if Self::IS_BOOL {
            E::select(self.same_type(), Value::of(1), Value::of(0))
        } else if Value::<E, U>::IS_BOOL {
            self.ne(Self::of(0)).same_type()
        } else {
            E::cast(self)
        }
    }

    /// The nearest value of `H` if that is f16 or bf16, for which `T` is f32. For any other `H` it is this value.
    #[inline(always)]
    pub fn round_to<H: Element>(self) -> Self {
        if const { matches!(H::DTYPE, DType::F16) } {
            E::unary(Unary::RoundF16, self)
        } else if const { matches!(H::DTYPE, DType::BF16) } {
            E::unary(Unary::RoundBf16, self)
        } else {
            self
        }
    }

    /// This value under the name `U`, in generic code that has found `U` to be `T`.
    #[inline(always)]
    fn same_type<U: Compute>(self) -> Value<E, U> {
        assert!(const { T::DTYPE as u8 == U::DTYPE as u8 });
        // SAFETY: `Compute` is sealed and has one type per dtype, so the two types are the same.
        unsafe { std::mem::transmute_copy(&self) }
    }

    /// `self == other`
    #[inline(always)]
    pub fn eq(self, other: impl Into<Self>) -> Mask<E> {
        if Self::IS_BOOL { !self.ne(other) } else { E::compare(Compare::Eq, self, other.into()) }
    }

    /// `self != other`
    #[inline(always)]
    pub fn ne(self, other: impl Into<Self>) -> Mask<E> {
        if Self::IS_BOOL {
            E::binary(Binary::Xor, self, other.into()).same_type()
        } else {
            E::compare(Compare::Ne, self, other.into())
        }
    }
}

impl<E: Executor> Mask<E> {
    /// `a` where this holds, else `b`.
    #[inline(always)]
    pub fn select<T: Compute>(self, a: Value<E, T>, b: Value<E, T>) -> Value<E, T> {
        if Value::<E, T>::IS_BOOL {
            ((self & a.same_type()) | (!self & b.same_type())).same_type()
        } else {
            E::select(self, a, b)
        }
    }

    /// `rare()` where this holds, else `usual`, at almost no cost if it holds in no lane.
    ///
    /// `rare` also sees the other lanes' data. Code that loops or faults needs [`Scope::when`](super::Scope::when).
    #[inline(always)]
    pub fn patch<B: Bundle<E>>(self, usual: B, rare: impl FnOnce() -> B) -> B {
        E::when::<B, true>(self, usual, rare)
    }

    /// As [`patch`](Self::patch), for a condition that often holds.
    #[inline(always)]
    pub fn branch<B: Bundle<E>>(self, skipped: B, body: impl FnOnce() -> B) -> B {
        E::when::<B, false>(self, skipped, body)
    }
}

impl<E: Executor, T: Numeric> Value<E, T> {
    /// `self < other`
    #[inline(always)]
    pub fn lt(self, other: impl Into<Self>) -> Mask<E> {
        E::compare(Compare::Lt, self, other.into())
    }

    /// `self <= other`
    #[inline(always)]
    pub fn le(self, other: impl Into<Self>) -> Mask<E> {
        E::compare(Compare::Le, self, other.into())
    }

    /// `self > other`
    #[inline(always)]
    pub fn gt(self, other: impl Into<Self>) -> Mask<E> {
        other.into().lt(self)
    }

    /// `self >= other`
    #[inline(always)]
    pub fn ge(self, other: impl Into<Self>) -> Mask<E> {
        other.into().le(self)
    }

    /// `limit` where `self < limit`, else `self`. A NaN in `self` stays.
    #[inline(always)]
    pub fn at_least(self, limit: impl Into<Self>) -> Self {
        let limit = limit.into();
        self.lt(limit).select(limit, self)
    }

    /// `limit` where `self > limit`, else `self`. A NaN in `self` stays.
    #[inline(always)]
    pub fn at_most(self, limit: impl Into<Self>) -> Self {
        let limit = limit.into();
        self.gt(limit).select(limit, self)
    }

    /// The absolute value. That of the lowest signed integer is itself.
    #[inline(always)]
    pub fn abs(self) -> Self {
        E::unary(Unary::Abs, self)
    }

    /// Where this is NaN, which an integer never is.
    #[inline(always)]
    pub fn is_nan(self) -> Mask<E> {
        if const { T::DTYPE.is_float() } { self.ne(self) } else { Value::splat(false) }
    }

    /// `table[index]`. An index past the end gives the last entry. Panics if the table is empty.
    #[inline(always)]
    pub fn lookup(table: &'static [T], index: Value<E, u32>) -> Self {
        assert!(!table.is_empty(), "a lookup table needs an entry");
        E::lookup(table, index)
    }
}

macro_rules! float_methods {
    ($($(#[$doc:meta])* $name:ident $op:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(self) -> Self {
            E::unary(Unary::$op, self)
        }
    )*};
}

impl<E: Executor, T: Real> Value<E, T> {
    float_methods! {
        /// The square root.
        sqrt Sqrt;
        /// Rounds down.
        floor Floor;
        /// Rounds up.
        ceil Ceil;
        /// Rounds towards zero.
        trunc Trunc;
        /// Rounds to nearest, ties to even.
        rint Rint;
    }

    /// `self * factor + addend`, rounded once. Nothing else is ever fused.
    #[inline(always)]
    pub fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        E::fma(self, factor.into(), addend.into())
    }

    /// The IEEE bits.
    #[inline(always)]
    pub fn to_bits(self) -> Value<E, T::Bits> {
        E::bitcast(self)
    }

    /// The float with these IEEE bits.
    #[inline(always)]
    pub fn from_bits(bits: Value<E, T::Bits>) -> Self {
        E::bitcast(bits)
    }

    /// Where this is neither infinite nor NaN.
    #[inline(always)]
    pub fn is_finite(self) -> Mask<E> {
        self.abs().lt(f64::INFINITY)
    }

    /// This value, negated where the sign bit of `other` is set.
    #[inline(always)]
    pub fn times_sign(self, other: Self) -> Self {
        Self::from_bits(self.to_bits() ^ (other.to_bits() & Self::of(-0.0).to_bits()))
    }
}

impl<E: Executor, T: Real> From<f64> for Value<E, T> {
    #[inline(always)]
    fn from(constant: f64) -> Self {
        Self::of(constant)
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $op:ident [$($bound:tt)+] $(with $Constant:ident [$($constant_bound:tt)+])?;)*) => {$(
        impl<E: Executor, T: $($bound)+> ops::$Trait for Value<E, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                E::binary(Binary::$op, self, other)
            }
        }

        $(impl<E: Executor, T: $($constant_bound)+> ops::$Trait<$Constant> for Value<E, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, constant: $Constant) -> Self {
                E::binary(Binary::$op, self, Self::of(constant))
            }
        })?
    )*};
}

operators! {
    Add add Add [Numeric] with f64 [Real];
    Sub sub Sub [Numeric] with f64 [Real];
    Mul mul Mul [Numeric] with f64 [Real];
    Div div Div [Numeric] with f64 [Real];
    Rem rem Rem [Numeric];
    BitAnd bitand And [Compute + Bitwise];
    BitOr bitor Or [Compute + Bitwise];
    BitXor bitxor Xor [Compute + Bitwise];
    Shl shl Shl [Compute + Integer] with u32 [Compute + Integer];
    Shr shr Shr [Compute + Integer] with u32 [Compute + Integer];
}

impl<E: Executor, T: Numeric> ops::Neg for Value<E, T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        E::unary(Unary::Neg, self)
    }
}

impl<E: Executor, T: Compute + Bitwise> ops::Not for Value<E, T> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        E::unary(Unary::Not, self)
    }
}
