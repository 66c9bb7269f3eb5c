//! Operands that may be arrays or scalars.

use std::marker::PhantomData;

use crate::eval::{Input, Raw};
use crate::{DType, Element, Erased, Kind, Literal, Result, View};

/// An array, a reference to one, or a scalar. Functions take `impl Into<Argument>`, so this is seldom named.
pub struct Argument<'a, T: Kind>(Content<'a>, PhantomData<T>);

enum Content<'a> {
    Borrowed(&'a Raw),
    Owned(Raw),
    Scalar(Literal),
}

impl<'a, T: Kind> Argument<'a, T> {
    /// The same operand with its dtype as a run-time value.
    #[inline]
    pub fn erase(self) -> Argument<'a, Erased> {
        Argument(self.0, PhantomData)
    }

    #[inline]
    pub(crate) fn owned(&mut self) -> Option<&mut Raw> {
        if let Content::Owned(raw) = &mut self.0 { Some(raw) } else { None }
    }

    #[inline]
    pub(crate) fn as_input(&self) -> Input<'_> {
        match &self.0 {
            Content::Borrowed(raw) => Input::Array(raw),
            Content::Owned(raw) => Input::Array(raw),
            Content::Scalar(value) => Input::constant(*value),
        }
    }

    #[inline]
    pub(crate) fn array(&self) -> Option<&Raw> {
        self.as_input().array()
    }

    pub(crate) fn dtype(&self) -> DType {
        self.as_input().dtype()
    }

    /// An array as it is, or a scalar as a value of `dtype`.
    #[inline]
    pub(crate) fn input(&self, dtype: DType) -> Result<Input<'_>> {
        match self.as_input() {
            Input::Constant(value) => value.fit(dtype).map(Input::constant),
            array => Ok(array),
        }
    }
}

impl<'a, T: Kind> From<&'a View<'_, T>> for Argument<'a, T> {
    #[inline]
    fn from(array: &'a View<'_, T>) -> Self {
        Self(Content::Borrowed(array.raw()), PhantomData)
    }
}

impl<'a, T: Kind> From<View<'a, T>> for Argument<'a, T> {
    #[inline]
    fn from(array: View<'a, T>) -> Self {
        Self(Content::Owned(array.into_raw()), PhantomData)
    }
}

impl<T: Element> From<T> for Argument<'_, T> {
    #[inline]
    fn from(value: T) -> Self {
        Self(Content::Scalar(value.into()), PhantomData)
    }
}

/// The value takes the dtype of the array that it meets. It may round to a float, and must else be exact.
impl From<Literal> for Argument<'_, Erased> {
    #[inline]
    fn from(value: Literal) -> Self {
        Self(Content::Scalar(value), PhantomData)
    }
}
