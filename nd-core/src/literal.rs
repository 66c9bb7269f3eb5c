//! A single value whose dtype is known at run time.

use std::fmt;

use crate::{DType, Element, Result, bail, with_dtype};

/// One element of any dtype. Two literals are equal if their dtypes and bits are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Literal {
    dtype: DType,
    bits: u64,
}

impl Literal {
    /// The element of that dtype in the low bits of `bits`.
    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        with_dtype!(dtype, T => T::from_word(bits).into())
    }

    /// The value's dtype.
    #[inline]
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The value's bits, zero-extended.
    #[inline]
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value as a `U`, converted as by [`Element::cast`].
    pub fn get<U: Element>(self) -> U {
        if self.dtype == U::DTYPE {
            return U::from_word(self.bits);
        }
        with_dtype!(self.dtype, T => T::from_word(self.bits).cast())
    }

    /// The value in another dtype, converted as by [`Element::cast`].
    #[inline]
    #[must_use]
    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype { self } else { with_dtype!(dtype, T => self.get::<T>().into()) }
    }

    /// The value, if it is a whole number. One beyond the range of `i128` saturates.
    pub(crate) fn whole(self) -> Option<i128> {
        match self.get::<f64>() {
            float if self.dtype.is_float() => (float.fract() == 0.0).then_some(float as i128),
            _ if self.dtype.is_signed_integer() => Some(self.get::<i64>().into()),
            _ => Some(self.bits.into()),
        }
    }

    /// The value as an operand of an array of `dtype`: a float may round, anything else must be exact.
    #[inline]
    pub(crate) fn fit(self, dtype: DType) -> Result<Self> {
        let fitted = self.cast(dtype);
        if dtype != self.dtype && !dtype.is_float() && self.whole() != fitted.whole() {
            bail!(DType, "the scalar {self} is not a value of {dtype}: cast the array first");
        }
        Ok(fitted)
    }
}

impl<T: Element> From<T> for Literal {
    #[inline]
    fn from(value: T) -> Self {
        Self { dtype: T::DTYPE, bits: value.to_word() }
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_dtype!(self.dtype, T => fmt::Display::fmt(&self.get::<T>(), f))
    }
}

impl fmt::Debug for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}_{}", self.dtype)
    }
}
