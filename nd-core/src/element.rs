//! Element types as Rust types, and the classes that ops are defined on.

use std::fmt::{Debug, Display};

use half::{bf16, f16};

use crate::lanes::{Compute, Numeric, Real};
use crate::{DType, Literal};

mod sealed {
    pub trait Sealed {}
}

/// What an array is known to hold: an [`Element`] type, or [`Erased`].
pub trait Kind: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The dtype, if it is known at compile time.
    const KNOWN: Option<DType>;
    /// A single value of this kind.
    type Scalar: Into<Literal> + Copy;
    /// What `sum` and `prod` give: integers and bool widen to 64 bits.
    type Sum: Kind;
}

/// Stands for a dtype, op family or result type that is known only at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Erased {}

impl sealed::Sealed for Erased {}

impl Kind for Erased {
    const KNOWN: Option<DType> = None;
    type Scalar = Literal;
    type Sum = Erased;
}

/// One of the 13 element types.
pub trait Element: Kind<Scalar = Self> + bytemuck::NoUninit + PartialOrd + Default + Debug + Display {
    /// This type as a run-time value.
    const DTYPE: DType;
    /// The type that arithmetic runs in.
    type Compute: Compute;

    /// Converts as Rust's `as` does. To bool it is `x != 0`; to f16 and bf16 it goes by way of f32.
    fn cast<U: Element>(self) -> U;

    #[doc(hidden)]
    fn from_single(value: f32) -> Self;
    #[doc(hidden)]
    fn from_double(value: f64) -> Self;
    #[doc(hidden)]
    fn from_signed(value: i64) -> Self;
    #[doc(hidden)]
    fn from_unsigned(value: u64) -> Self;
    #[doc(hidden)]
    fn to_word(self) -> u64;
    #[doc(hidden)]
    fn from_word(word: u64) -> Self;
}

/// Every element type but bool.
pub trait Number: Element {
    /// The lowest finite value.
    const MIN: Self;
    /// The highest finite value.
    const MAX: Self;
    /// The type that arithmetic runs in, as one that is known to be a number.
    #[doc(hidden)]
    type Numeric: Numeric;
}
/// The floats and the signed integers.
pub trait Signed: Number {}
/// f16, bf16, f32 and f64.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a float",
    note = "convert an array first, as by `.cast::<f64>()`"
)]
pub trait Float: Signed {
    /// The distance from 1 to the next value.
    const EPSILON: Self;
    /// The smallest positive value that is not subnormal.
    const MIN_POSITIVE: Self;
    /// ∞
    const INFINITY: Self;
    /// −∞
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    #[doc(hidden)]
    type Real: Real;
}
/// The integers and bool.
pub trait Bitwise: Element {
    #[doc(hidden)]
    type Logical: Compute + Bitwise;
}
/// The eight integer types.
pub trait Integer: Number + Bitwise {}
/// bool alone.
pub trait Boolean: Bitwise {}

macro_rules! class {
    (Number $T:ident, $compute:ty) => { class!(@Number $T, Numeric = $compute; MIN MAX); };
    (Float $T:ident, $compute:ty) => { class!(@Float $T, Real = $compute; EPSILON MIN_POSITIVE INFINITY NEG_INFINITY NAN); };
    (Bitwise $T:ident, $compute:ty) => { class!(@Bitwise $T, Logical = $compute;); };
    ($Class:ident $T:ident, $compute:ty) => { impl $Class for $T {} };
    (@$Class:ident $T:ident, $Type:ident = $compute:ty; $($LIMIT:ident)*) => {
        impl $Class for $T {
            $(const $LIMIT: Self = $T::$LIMIT;)*
            type $Type = $compute;
        }
    };
}

macro_rules! element {
    ($T:ident $dtype:ident, compute $compute:ty, sum $sum:ty, $($class:ident)+;
     cast |$this:ident| $cast:expr, float |$float:ident: $F:ident| $from_float:expr,
     integer |$integer:ident| $from_integer:expr, word |$value:ident| $to_word:expr, |$word:ident| $from_word:expr) => {
        impl sealed::Sealed for $T {}
        $(class!($class $T, $compute);)+

        impl Kind for $T {
            const KNOWN: Option<DType> = Some(DType::$dtype);
            type Scalar = Self;
            type Sum = $sum;
        }

        #[allow(clippy::unnecessary_cast)]
        impl Element for $T {
            const DTYPE: DType = DType::$dtype;
            type Compute = $compute;

            #[inline(always)]
            fn cast<U: Element>(self) -> U {
                let $this = self;
                $cast
            }
            #[inline(always)]
            fn from_single($float: f32) -> Self {
                type $F = f32;
                $from_float
            }
            #[inline(always)]
            fn from_double($float: f64) -> Self {
                type $F = f64;
                $from_float
            }
            #[inline(always)]
            fn from_signed($integer: i64) -> Self {
                $from_integer
            }
            #[inline(always)]
            fn from_unsigned($integer: u64) -> Self {
                $from_integer
            }
            #[inline(always)]
            fn to_word(self) -> u64 {
                let $value = self;
                $to_word
            }
            #[inline(always)]
            fn from_word($word: u64) -> Self {
                $from_word
            }
        }
    };
}

macro_rules! integers {
    ($($T:ident $dtype:ident $bits:ident $sum:ident $from:ident $($class:ident)?,)*) => {$(
        element!($T $dtype, compute $T, sum $sum, Number Bitwise Integer $($class)?;
            cast |x| U::$from(x as $sum),
            // The same as `x as $T`, in a form that the compiler vectorises.
            float |x: F| if x >= $T::MAX as F {
                $T::MAX
            } else if x > $T::MIN as F {
                // SAFETY: x lies strictly inside the integer's range.
                unsafe { x.to_int_unchecked() }
            } else if x.is_nan() {
                0
            } else {
                $T::MIN
            },
            integer |x| x as $T, word |x| x as $bits as u64, |word| word as $T);
    )*};
}

integers! {
    i8 I8 u8 i64 from_signed Signed, i16 I16 u16 i64 from_signed Signed,
    i32 I32 u32 i64 from_signed Signed, i64 I64 u64 i64 from_signed Signed,
    u8 U8 u8 u64 from_unsigned, u16 U16 u16 u64 from_unsigned,
    u32 U32 u32 u64 from_unsigned, u64 U64 u64 u64 from_unsigned,
}

macro_rules! floats {
    ($($T:ident $dtype:ident $compute:ident $from:ident $round:expr,)*) => {$(
        element!($T $dtype, compute $compute, sum $T, Number Signed Float;
            cast |x| U::$from(x.into()), float |x: _F| $round(x as $compute), integer |x| $round(x as $compute),
            word |x| x.to_bits() as u64, |word| $T::from_bits(word as _));
    )*};
}

floats! {
    f16 F16 f32 from_single f16::from_f32, bf16 BF16 f32 from_single bf16::from_f32,
    f32 F32 f32 from_single f32::from, f64 F64 f64 from_double f64::from,
}

element!(bool Bool, compute bool, sum i64, Bitwise Boolean;
    cast |x| U::from_unsigned(x as u64), float |x: _F| x != 0.0, integer |x| x != 0,
    word |x| x as u64, |word| word != 0);
