//! The arguments of a launch, with their types erased.

use std::marker::PhantomData;

use crate::eval::Raw;
use crate::layout::Shape;
use crate::lazy::Term;
use crate::{Element, Indices, Kind, Lazy, Literal, View, ViewMut};

/// An argument of a [`Kernel`](crate::Kernel): a scalar, an array, a lazy array, an array to write, or [`scratch`].
/// [`args!`](crate::args) makes a list of them.
pub struct Given<'a>(pub(crate) Content, PhantomData<&'a ()>);

pub(crate) enum Content {
    Term(Term),
    /// That of a `ViewMut`.
    Mutable(Raw),
    Scratch(Shape),
}

impl Given<'_> {
    pub(super) fn from_term(term: Term) -> Self {
        Self(Content::Term(term), PhantomData)
    }
}

/// A list of [`Given`] arguments, as in `kernel.map(args![&x, 2.5])`.
#[macro_export]
macro_rules! args {
    ($($argument:expr),* $(,)?) => { [$($crate::Given::from($argument)),*] };
}

/// Working memory for each item. See [`scratch`].
#[derive(Clone, Debug)]
pub struct Scratch(Shape);

/// The argument for a `&mut [T]` that gives each item that many zeros to work in. A `&mut Tensor` takes a shape.
pub fn scratch(shape: impl Indices) -> Scratch {
    // A negative length becomes one that is too large.
    Scratch(shape.to_list().iter().map(|&len| len as usize).collect())
}

macro_rules! conversions {
    ($([$($generics:tt)*] $Type:ty, |$this:ident| $content:expr;)*) => {$(
        impl<'a, $($generics)*> From<$Type> for Given<'a> {
            #[inline]
            #[track_caller]
            fn from($this: $Type) -> Self {
                Self($content, PhantomData)
            }
        }
    )*};
}

conversions! {
    [T: Element] T, |value| Content::Term(Term::Scalar(value.into()));
    [] Literal, |value| Content::Term(Term::Scalar(value));
    ['b: 'a, T: Kind] View<'b, T>, |array| Content::Term(Term::leaf(array.into_raw()));
    ['b: 'a, T: Kind] &View<'b, T>, |array| Content::Term(Term::leaf(array.raw().clone()));
    ['b: 'a, T: Kind] Lazy<'b, T>, |lazy| Content::Term(lazy.into_term());
    ['b: 'a, T: Kind] &Lazy<'b, T>, |lazy| Content::Term(lazy.clone().into_term());
    ['b: 'a, T: Kind] ViewMut<'b, T>, |view| Content::Mutable(view.into_raw());
    ['b: 'a, T: Kind] &'b mut View<'_, T>, |array| Content::Mutable(array.view_mut().into_raw());
    ['b: 'a, T: Kind] &'b mut ViewMut<'_, T>, |view| Content::Mutable(view.reborrow().into_raw());
    [] Scratch, |scratch| Content::Scratch(scratch.0);
}
