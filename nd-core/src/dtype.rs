//! Element types as run-time values.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, bail};

macro_rules! dtypes {
    ($($variant:ident $name:literal $size:literal,)*) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DType {
            /// Every dtype.
            pub const ALL: [DType; 13] = [$(Self::$variant),*];

            /// The name of the Rust type.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The size of an element in bytes.
            #[inline(always)]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }
        }
    };
}

dtypes! {
    Bool "bool" 1, F16 "f16" 2, BF16 "bf16" 2, F32 "f32" 4, F64 "f64" 8,
    I8 "i8" 1, I16 "i16" 2, I32 "i32" 4, I64 "i64" 8, U8 "u8" 1, U16 "u16" 2, U32 "u32" 4, U64 "u64" 8,
}

impl DType {
    /// Whether this is f16, bf16, f32 or f64.
    #[inline(always)]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is a signed integer.
    #[inline(always)]
    pub const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is an integer, signed or not.
    #[inline(always)]
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// The dtype that arithmetic runs in: f32 for the 16-bit floats, else this one.
    #[inline(always)]
    pub const fn compute(self) -> DType {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            other => other,
        }
    }

    /// What a launch calls this dtype for a kernel that takes `taken`: itself, unless the kernel only moves bits.
    #[inline]
    pub(crate) fn seen_as(self, taken: DType) -> DType {
        if self.compute() == taken { self } else { taken }
    }

    /// The unsigned integer of the same size, as which ops that only move data see this dtype.
    #[inline(always)]
    pub const fn bits(self) -> DType {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match Self::ALL.into_iter().find(|dtype| dtype.name() == name) {
            Some(dtype) => Ok(dtype),
            None => bail!(DType, "no dtype is named {name:?}: use one of {}", Self::ALL.map(Self::name).join(", ")),
        }
    }
}

/// Evaluates an expression with `T` standing for the Rust type of a run-time [`DType`].
///
/// ```
/// use nd_core::{DType, with_dtype};
/// assert_eq!(with_dtype!(DType::F16, T => size_of::<T>()), 2);
/// ```
#[macro_export]
macro_rules! with_dtype {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_dtype!(@match $dtype, $T => $body; Bool bool, F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    (@match $dtype:expr, $T:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}
