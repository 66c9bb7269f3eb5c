//! The types that kernel functions take, hold and return by value.

use super::{Dual, Feed, Val};
use crate::eval::Raw;
use crate::lanes::{Executor, OneLane, Scope};
use crate::layout::Shape;
use crate::lazy::Term;
use crate::{Element, Lazy, NDArray, View};

/// A value as a kernel function holds it.
pub trait Lanes<E: Executor>: Sized {
    /// Zeros that can be assigned.
    fn zero() -> Self;
    /// The same value, as one that can be assigned.
    #[inline(always)]
    fn variable(self) -> Self {
        self
    }
    /// A copy that later assignments leave alone.
    fn read(&self) -> Self;
    /// Unless `MASKED`, the lanes that are not active may change too.
    fn assign<const MASKED: bool>(&mut self, value: Self, scope: &Scope<E>);
}

/// Takes the scalars of a value.
pub trait Sink<E: Executor> {
    fn put<T: Element>(&mut self, value: Val<E, T>);
}

/// What a launch gives for each scalar or array in a function's result.
pub trait Results {
    type Erased;
    type Of<T: Element>;

    fn typed<T: Element>(erased: Self::Erased) -> Self::Of<T>;
}

/// Computed arrays.
pub enum Eagerly {}

/// A computed array of any dtype.
pub struct Computed(pub(super) Raw);

impl Results for Eagerly {
    type Erased = Computed;
    type Of<T: Element> = NDArray<T>;

    fn typed<T: Element>(erased: Computed) -> NDArray<T> {
        View::wrap(erased.0)
    }
}

/// Lazy arrays.
pub struct Lazily<'a>(std::marker::PhantomData<&'a ()>);

impl<'a> Results for Lazily<'a> {
    type Erased = Deferred<'a>;
    type Of<T: Element> = Lazy<'a, T>;

    fn typed<T: Element>(erased: Deferred<'a>) -> Lazy<'a, T> {
        Lazy::wrap(erased.0)
    }
}

/// A lazy array of any dtype.
pub struct Deferred<'a>(pub(super) Term, pub(super) std::marker::PhantomData<&'a ()>);

/// A scalar, a fixed-size array, or a tuple or `#[kernel]` struct of those.
///
/// # Safety
/// Only `#[kernel]` implements it. Compiled loops trust that a value has the same scalars on every executor.
#[diagnostic::on_unimplemented(
    message = "a kernel function cannot hold a `{Self}`",
    note = "it takes scalars, fixed-size arrays, tuples, and structs that are marked `#[kernel]`"
)]
pub unsafe trait Data: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    type Form<E: Executor>: Lanes<E>;
    /// What stands for a constant that is indexed or borrowed.
    #[doc(hidden)]
    type Borrowed<E: Executor>;
    /// The same structure with an array for each scalar or fixed-size array.
    #[doc(hidden)]
    type Arrays<R: Results>;
    /// Whether it has an f64, for whose registers masks are then made.
    #[doc(hidden)]
    const IS_WIDE: bool;

    #[doc(hidden)]
    fn splat<E: Executor>(self) -> Form<E, Self>;
    #[doc(hidden)]
    fn borrowed<E: Executor>(&'static self, _: &Scope<E>) -> Self::Borrowed<E>;
    /// The same value with derivatives of zero.
    #[doc(hidden)]
    fn lift<E: Executor>(form: &Form<E, Self>) -> Form<Dual<E>, Self>;
    #[doc(hidden)]
    fn get(form: Form<OneLane, Self>) -> Self;
    #[doc(hidden)]
    fn take<E: Executor>(feed: &mut impl Feed<E>) -> Form<E, Self>;
    #[doc(hidden)]
    fn give<E: Executor>(form: Form<E, Self>, sink: &mut impl Sink<E>);
    /// Appends the shape of each scalar or fixed-size array.
    #[doc(hidden)]
    fn shapes(shapes: &mut Vec<Shape>);
    #[doc(hidden)]
    fn arrays<R: Results>(next: &mut impl FnMut() -> R::Erased) -> Self::Arrays<R>;
}

/// How a `T` is held on the executor `E`.
pub type Form<E, T> = <T as Data>::Form<E>;

mod sealed {
    pub trait Sealed {}
}

/// An element type, or `usize` or `isize`, which have 64 bits.
pub trait Primitive: sealed::Sealed + Copy + Send + Sync + 'static {
    type Element: Element;

    fn to_element(self) -> Self::Element;
    fn from_element(element: Self::Element) -> Self;
}

macro_rules! primitives {
    ($([$($generics:tt)*] $T:ty, $Element:ty, |$value:ident| $convert:expr;)*) => {$(
        impl<$($generics)*> sealed::Sealed for $T {}

        impl<$($generics)*> Primitive for $T {
            type Element = $Element;

            #[inline(always)]
            fn to_element(self) -> $Element {
                let $value = self;
                $convert
            }

            #[inline(always)]
            fn from_element($value: $Element) -> Self {
                $convert
            }
        }
    )*};
}

primitives!([T: Element] T, T, |value| value; [] usize, u64, |value| value as _; [] isize, i64, |value| value as _;);

// SAFETY: it is one scalar.
unsafe impl<T: Primitive> Data for T {
    type Form<E: Executor> = Val<E, T::Element>;
    type Borrowed<E: Executor> = Val<E, T::Element>;
    type Arrays<R: Results> = R::Of<T::Element>;
    const IS_WIDE: bool = matches!(T::Element::DTYPE, crate::DType::F64);

    #[inline(always)]
    fn splat<E: Executor>(self) -> Form<E, T> {
        Val::constant(self.to_element())
    }

    #[inline(always)]
    fn borrowed<E: Executor>(&'static self, _: &Scope<E>) -> Form<E, T> {
        self.splat()
    }

    #[inline(always)]
    fn lift<E: Executor>(form: &Form<E, T>) -> Form<Dual<E>, T> {
        form.lift()
    }

    #[inline(always)]
    fn get(form: Form<OneLane, T>) -> T {
        T::from_element(form.lanes.get().cast())
    }

    #[inline(always)]
    fn take<E: Executor>(feed: &mut impl Feed<E>) -> Form<E, T> {
        feed.value()
    }

    #[inline(always)]
    fn give<E: Executor>(form: Form<E, T>, sink: &mut impl Sink<E>) {
        sink.put(form);
    }

    fn shapes(shapes: &mut Vec<Shape>) {
        shapes.push(Shape::new());
    }

    fn arrays<R: Results>(next: &mut impl FnMut() -> R::Erased) -> Self::Arrays<R> {
        R::typed(next())
    }
}

/// Implements [`Data`] for a tuple or a struct, and [`Lanes`] for its form, field by field.
///
/// Each is given as its generics, its type, and an expression of its fields. So is the form, whose executor is `__E`.
#[macro_export]
#[doc(hidden)]
macro_rules! __fieldwise {
    (data [$($generics:tt)*] $Plain:ty, $plain:tt, $Form:ty, $form:tt; $($field:tt: $Field:ty),*) => {
        #[allow(unused, clippy::unused_unit)]
        // SAFETY: it has the scalars of its fields, in order.
        unsafe impl<$($generics)*> $crate::subset::Data for $Plain {
            type Form<__E: $crate::subset::Executor> = $Form;
            type Borrowed<__E: $crate::subset::Executor> = $Form;
            type Arrays<__R: $crate::subset::Results> = ($(<$Field as $crate::subset::Data>::Arrays<__R>,)*);
            const IS_WIDE: bool = false $(|| <$Field as $crate::subset::Data>::IS_WIDE)*;

            #[inline(always)]
            fn splat<__E: $crate::subset::Executor>(self) -> $Form {
                $crate::__fieldwise!(@make $form $($field: <$Field as $crate::subset::Data>::splat::<__E>(self.$field)),*)
            }

            #[inline(always)]
            fn borrowed<__E: $crate::subset::Executor>(&'static self, _: &$crate::subset::Scope<__E>) -> $Form {
                $crate::subset::Data::splat::<__E>(*self)
            }

            #[inline(always)]
            fn lift<__E: $crate::subset::Executor>(form: &$Form) -> Self::Form<$crate::subset::Dual<__E>> {
                $crate::__fieldwise!(@make $form $($field: <$Field as $crate::subset::Data>::lift::<__E>(&form.$field)),*)
            }

            #[inline(always)]
            fn get(form: Self::Form<$crate::subset::OneLane>) -> Self {
                $crate::__fieldwise!(@make $plain $($field: <$Field as $crate::subset::Data>::get(form.$field)),*)
            }

            #[inline(always)]
            fn take<__E: $crate::subset::Executor>(feed: &mut impl $crate::subset::Feed<__E>) -> $Form {
                $crate::__fieldwise!(@make $form $($field: <$Field as $crate::subset::Data>::take(feed)),*)
            }

            #[inline(always)]
            fn give<__E: $crate::subset::Executor>(form: $Form, sink: &mut impl $crate::subset::Sink<__E>) {
                $(<$Field as $crate::subset::Data>::give(form.$field, sink);)*
            }

            fn shapes(shapes: &mut ::std::vec::Vec<$crate::subset::Shape>) {
                $(<$Field as $crate::subset::Data>::shapes(shapes);)*
            }

            fn arrays<__R: $crate::subset::Results>(next: &mut impl FnMut() -> __R::Erased) -> Self::Arrays<__R> {
                ($(<$Field as $crate::subset::Data>::arrays::<__R>(next),)*)
            }
        }
    };
    (lanes [$($generics:tt)*] $Form:ty, $form:tt; $($field:tt),*) => {
        #[allow(unused, clippy::unused_unit)]
        impl<__E: $crate::subset::Executor, $($generics)*> $crate::subset::Lanes<__E> for $Form {
            #[inline(always)]
            fn zero() -> Self {
                $crate::__fieldwise!(@make $form $($field: $crate::subset::Lanes::<__E>::zero()),*)
            }

            #[inline(always)]
            fn variable(self) -> Self {
                $crate::__fieldwise!(@make $form $($field: $crate::subset::Lanes::<__E>::variable(self.$field)),*)
            }

            #[inline(always)]
            fn read(&self) -> Self {
                $crate::__fieldwise!(@make $form $($field: $crate::subset::Lanes::<__E>::read(&self.$field)),*)
            }

            #[inline(always)]
            fn assign<const MASKED: bool>(&mut self, value: Self, scope: &$crate::subset::Scope<__E>) {
                $($crate::subset::Lanes::assign::<MASKED>(&mut self.$field, value.$field, scope);)*
            }
        }
    };
    (@make () $($field:tt: $value:expr),*) => { ($($value,)*) };
    (@make $name:ident $($field:tt: $value:expr),*) => { $name { $($field: $value),* } };
}

/// Calls a macro with the type names and positions of each size of tuple.
macro_rules! each_tuple {
    ($implement:ident) => {
        each_tuple!($implement [] A 0 B 1 C 2 D 3 F 4 G 5 H 6 I 7 J 8 K 9 L 10 M 11 N 12 O 13 P 14 Q 15);
    };
    ($implement:ident [$($done:tt)*]) => { $implement!($($done)*); };
    ($implement:ident [$($done:tt)*] $T:ident $i:tt $($rest:tt)*) => {
        $implement!($($done)*);
        each_tuple!($implement [$($done)* $T $i] $($rest)*);
    };
}
pub(crate) use each_tuple;

macro_rules! tuple {
    ($($T:ident $i:tt)*) => {
        __fieldwise!(data [$($T: Data),*] ($($T,)*), (), ($(Form<__E, $T>,)*), (); $($i: $T),*);
        __fieldwise!(lanes [$($T: Lanes<__E>),*] ($($T,)*), (); $($i),*);
    };
}

each_tuple!(tuple);
