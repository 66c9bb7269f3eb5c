//! The primitive operations, defined by what they do to one element.

use crate::{Element, Float, Integer, Number, bf16, f16};

/// A primitive of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Negation of a number. Integers wrap.
    Neg,
    /// Absolute value of a number. Integers wrap.
    Abs,
    /// Complement of an integer or a bool.
    Not,
    /// Square root of a float.
    Sqrt,
    /// A float rounded down.
    Floor,
    /// A float rounded up.
    Ceil,
    /// A float rounded towards zero.
    Trunc,
    /// A float rounded to nearest, ties to even.
    Rint,
    /// An f32 rounded to the nearest f16.
    RoundF16,
    /// An f32 rounded to the nearest bf16.
    RoundBf16,
}

/// A primitive of two operands of one type. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// Sum of numbers.
    Add,
    /// Difference of numbers.
    Sub,
    /// Product of numbers.
    Mul,
    /// Quotient of numbers. That of integers truncates, and is 0 if the divisor is.
    Div,
    /// Remainder with the sign of the dividend. That of integers is 0 if the divisor is.
    Rem,
    /// And of integers or bools.
    And,
    /// Or of integers or bools.
    Or,
    /// Exclusive or of integers or bools.
    Xor,
    /// Left shift of an integer, by the count modulo its width.
    Shl,
    /// Right shift of an integer, by the count modulo its width. It keeps the sign of a signed one.
    Shr,
}

/// A comparison of two numbers. Only `Ne` holds for NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    /// `a == b`
    Eq,
    /// `a != b`
    Ne,
    /// `a < b`
    Lt,
    /// `a <= b`
    Le,
}

impl Compare {
    /// Compares one pair.
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
        }
    }
}

/// A type that formulas compute in: every element type but f16 and bf16.
pub trait Compute: Element {
    /// The smallest value, which is −∞ for a float.
    const LOWEST: Self;
    /// The largest value, which is ∞ for a float.
    const HIGHEST: Self;

    /// What a SIMD lane holds. Integers of under 32 bits are extended.
    #[doc(hidden)]
    type Lane: Compute;
    /// The first type for bool, the second for up to 32 bits, the third for 64.
    #[doc(hidden)]
    type Pick<Mask: Copy, Word: Copy, Double: Copy>: Copy;
    /// That type for a float, and else `()`.
    #[doc(hidden)]
    type IfFloat<A: Copy>: Copy;

    /// The result of a primitive. Panics if it is not defined on this type.
    fn unary(op: Unary, a: Self) -> Self;
    /// The result of a primitive. Panics if it is not defined on this type.
    fn binary(op: Binary, a: Self, b: Self) -> Self;
}

/// A number that formulas compute in.
pub trait Numeric: Compute + Number {}

impl<T: Compute + Number> Numeric for T {}

/// f32 or f64.
pub trait Real: Numeric + Float {
    /// The unsigned integer of the same size.
    type Bits: Numeric + Integer;
    /// The number of stored fraction bits.
    const FRACTION_BITS: u32;
    /// The exponent's bias, which is also the largest exponent.
    const BIAS: u32;

    /// `a * b + c`, rounded once.
    fn fma(a: Self, b: Self, c: Self) -> Self;
}

#[cold]
pub(super) fn undefined(op: impl std::fmt::Debug, on: &str) -> ! {
    panic!("the primitive {op:?} is not defined on {on}")
}

macro_rules! reals {
    ($($T:ident $bits:ident $pick:ident,)*) => {$(
        impl Compute for $T {
            const LOWEST: Self = $T::NEG_INFINITY;
            const HIGHEST: Self = $T::INFINITY;
            type Lane = Self;
            type Pick<Mask: Copy, Word: Copy, Double: Copy> = $pick;
            type IfFloat<A: Copy> = A;

            #[inline(always)]
            fn unary(op: Unary, a: Self) -> Self {
                match op {
                    Unary::Neg => -a,
                    Unary::Abs => a.abs(),
                    Unary::Sqrt => a.sqrt(),
                    Unary::Floor => a.floor(),
                    Unary::Ceil => a.ceil(),
                    Unary::Trunc => a.trunc(),
                    Unary::Rint => a.round_ties_even(),
                    Unary::RoundF16 => a.cast::<f16>().cast(),
                    Unary::RoundBf16 => a.cast::<bf16>().cast(),
                    Unary::Not => undefined(op, "floats"),
                }
            }

            #[inline(always)]
            fn binary(op: Binary, a: Self, b: Self) -> Self {
                match op {
                    Binary::Add => a + b,
                    Binary::Sub => a - b,
                    Binary::Mul => a * b,
                    Binary::Div => a / b,
                    Binary::Rem => a % b,
                    _ => undefined(op, "floats"),
                }
            }
        }

        impl Real for $T {
            type Bits = $bits;
            const FRACTION_BITS: u32 = $T::MANTISSA_DIGITS - 1;
            const BIAS: u32 = $T::MAX_EXP as u32 - 1;

            #[inline(always)]
            fn fma(a: Self, b: Self, c: Self) -> Self {
                a.mul_add(b, c)
            }
        }
    )*};
}

reals!(f32 u32 Word, f64 u64 Double,);

macro_rules! integers {
    ($($T:ident $lane:ident $pick:ident,)*) => {$(
        impl Compute for $T {
            const LOWEST: Self = $T::MIN;
            const HIGHEST: Self = $T::MAX;
            type Lane = $lane;
            type IfFloat<A: Copy> = ();
            type Pick<Mask: Copy, Word: Copy, Double: Copy> = $pick;

            #[inline(always)]
            fn unary(op: Unary, a: Self) -> Self {
                match op {
                    Unary::Neg => a.wrapping_neg(),
                    Unary::Abs => a.abs_diff(0) as $T,
                    Unary::Not => !a,
                    _ => undefined(op, "integers"),
                }
            }

            #[inline(always)]
            fn binary(op: Binary, a: Self, b: Self) -> Self {
                match op {
                    Binary::Add => a.wrapping_add(b),
                    Binary::Sub => a.wrapping_sub(b),
                    Binary::Mul => a.wrapping_mul(b),
                    Binary::Div | Binary::Rem if b == 0 => 0,
                    Binary::Div => a.wrapping_div(b),
                    Binary::Rem => a.wrapping_rem(b),
                    Binary::And => a & b,
                    Binary::Or => a | b,
                    Binary::Xor => a ^ b,
                    Binary::Shl => a.wrapping_shl(b.cast()),
                    Binary::Shr => a.wrapping_shr(b.cast()),
                }
            }
        }
    )*};
}

integers! {
    i8 i32 Word, i16 i32 Word, i32 i32 Word, i64 i64 Double,
    u8 u32 Word, u16 u32 Word, u32 u32 Word, u64 u64 Double,
}

impl Compute for bool {
    const LOWEST: Self = false;
    const HIGHEST: Self = true;
    type Lane = Self;
    type Pick<Mask: Copy, Word: Copy, Double: Copy> = Mask;
    type IfFloat<A: Copy> = ();

    #[inline(always)]
    fn unary(op: Unary, a: Self) -> Self {
        if op == Unary::Not { !a } else { undefined(op, "bool") }
    }

    #[inline(always)]
    fn binary(op: Binary, a: Self, b: Self) -> Self {
        match op {
            Binary::And => a & b,
            Binary::Or => a | b,
            Binary::Xor => a ^ b,
            _ => undefined(op, "bool"),
        }
    }
}
