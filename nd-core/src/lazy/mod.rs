//! Lazy arrays: expressions that are evaluated as a whole.
//!
//! Ops add a [`Term`] to a graph. Evaluation lists that graph, and has `fuse` turn as much of it as it can into one
//! launch.

mod evaluate;
mod fuse;
mod operators;
mod recall;
mod term;

use std::fmt;
use std::marker::PhantomData;

pub(crate) use evaluate::evaluate;
pub(crate) use recall::Recipes;
pub use term::Term;

use crate::eval::{Call, Raw, Seal, check_target_dtype};
use crate::layout::{Layout, resolve_axis};
use crate::ops::{Operand, Subject};
use crate::{DType, Element, Erased, Index, Indices, Kind, NDArray, Order, Result, View, ViewMut, bail};

/// An array that has not been computed yet, from [`View::lazy`].
///
/// It has the operators and the op traits of an array, and they check their operands at once. [`eval`](Self::eval)
/// then computes the whole expression in one pass over memory. Elementwise results have the bits that the same ops
/// give one by one.
///
/// It holds the values that its arrays had when they joined it. Clones cost O(1), and are computed once.
#[derive(Clone)]
#[must_use = "nothing is computed until `eval` is called"]
pub struct Lazy<'a, T: Kind> {
    /// Never a scalar.
    term: Term,
    elements: PhantomData<&'a T>,
}

impl<'a, T: Kind> View<'a, T> {
    /// This array as the start of an expression that is evaluated as a whole.
    pub fn lazy(&self) -> Lazy<'a, T> {
        Lazy::wrap(Term::leaf(self.raw().clone()))
    }
}

impl<'a, T: Kind> Lazy<'a, T> {
    /// The term's arrays must stay valid and unchanged for `'a`.
    #[inline]
    pub(crate) fn wrap(term: Term) -> Self {
        assert!(T::KNOWN.is_none_or(|dtype| dtype == term.dtype()), "a term has the wrong dtype");
        Self { term, elements: PhantomData }
    }

    pub(crate) fn into_term(self) -> Term {
        self.term
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.term.shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.term.dtype()
    }

    /// Computes the array. [`Evaluate`] computes several at once.
    ///
    /// # Errors
    /// If its arrays are on different devices, if memory is out, or if an op or a kernel faults.
    pub fn eval(&self) -> Result<NDArray<T>> {
        evaluate(&[(&self.term, None)]).map(|mut arrays| View::wrap(arrays.pop().expect("there is one root")))
    }

    /// Computes the array into an existing one, to whose shape it is broadcast. An error leaves that as it was.
    ///
    /// # Errors
    /// If the target has another dtype or device, or a shape that does not fit, and as [`eval`](Self::eval).
    pub fn eval_into<'b, U: Kind>(&self, target: impl Into<ViewMut<'b, U>>) -> Result<()> {
        let target = target.into();
        let check = || {
            check_target_dtype(self.dtype(), target.raw())?;
            self.layout()?.check_broadcasts_to(target.shape())
        };
        check().map_err(|error| error.during("eval_into"))?;
        evaluate(&[(&self.term, Some(target.raw()))]).map(drop)
    }

    fn layout(&self) -> Result<Layout> {
        Layout::dense(self.shape(), Order::C)
    }

    /// The same expression with its dtype as a run-time value.
    pub fn erase(self) -> Lazy<'a, Erased> {
        Lazy::wrap(self.term)
    }

    /// The same expression with `U` as its element type.
    ///
    /// # Errors
    /// If that is not its dtype.
    pub fn typed<U: Element>(self) -> Result<Lazy<'a, U>> {
        if self.dtype() != U::DTYPE {
            bail!(DType, "the expression gives {}, not {}: convert it with `cast`", self.dtype(), U::DTYPE);
        }
        Ok(Lazy::wrap(self.term))
    }

    /// As [`View::cast`].
    pub fn cast<U: Element>(&self) -> Lazy<'a, U> {
        Lazy::wrap(self.term.cast(U::DTYPE))
    }

    /// As [`View::cast_to`].
    pub fn cast_to(&self, dtype: DType) -> Lazy<'a, Erased> {
        Lazy::wrap(self.term.cast(dtype))
    }

    /// As [`View::t`].
    pub fn t(&self) -> Self {
        let rank = self.shape().len();
        Self::wrap(self.term.placed((0..rank).rev().collect(), rank))
    }

    /// As [`View::permute`].
    pub fn permute(&self, axes: impl Indices) -> Result<Self> {
        let (axes, mut places) = (axes.to_list(), crate::layout::copied(self.shape()));
        self.layout()?.permute(&axes).map_err(|error| error.during("permute"))?;
        for (place, &axis) in axes.iter().enumerate() {
            places[resolve_axis(axis, self.shape())?] = place;
        }
        Ok(Self::wrap(self.term.placed(places, axes.len())))
    }

    /// As [`View::insert_axis`].
    pub fn insert_axis(&self, axis: impl Index) -> Result<Self> {
        let shape = self.layout()?.insert_axis(axis.to_isize()).map_err(|error| error.during("insert_axis"))?.shape;
        let new = resolve_axis(axis.to_isize(), &shape)?;
        Ok(Self::wrap(self.term.placed((0..shape.len()).filter(|&place| place != new).collect(), shape.len())))
    }
}

impl<'a> Lazy<'a, bool> {
    /// As [`View::select`].
    #[doc(alias = "where")]
    pub fn select<'y, T: Kind>(
        &self,
        x: impl Operand<'y, Lazy<'a, T>>,
        y: impl Operand<'y, Lazy<'a, T>>,
    ) -> Result<Lazy<'a, T>> {
        self.term
            .select(x.into_second(Seal), y.into_second(Seal))
            .map(Lazy::wrap)
            .map_err(|error| error.during("select"))
    }
}

impl<'a, T: Kind> Subject for Lazy<'a, T> {
    type Elem = T;
    type Output<U: Kind> = Lazy<'a, U>;
    type Second<'y> = Term;

    #[inline]
    fn call<U: Kind>(&self, call: Call<Term>) -> Result<Lazy<'a, U>> {
        let name = call.row.name;
        self.term.apply(call).map(Lazy::wrap).map_err(|error| error.during(name))
    }
}

impl<T: Kind> fmt::Debug for Lazy<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lazy<{}>({:?})", self.dtype(), self.shape())
    }
}

/// A tuple or a slice of lazy arrays, which are computed together: `(&call, &put).eval()`.
///
/// Those of one shape, and reductions over that shape, share one pass and their common terms.
pub trait Evaluate {
    /// The arrays.
    type Arrays;

    /// Computes all of them. It fails as [`Lazy::eval`] does.
    fn eval(&self) -> Result<Self::Arrays>;
}

impl<T: Kind> Evaluate for [Lazy<'_, T>] {
    type Arrays = Vec<NDArray<T>>;

    fn eval(&self) -> Result<Self::Arrays> {
        let roots: Vec<(&Term, Option<&Raw>)> = self.iter().map(|lazy| (&lazy.term, None)).collect();
        Ok(evaluate(&roots)?.into_iter().map(View::wrap).collect())
    }
}

macro_rules! tuples {
    ($(($($T:ident $i:tt)*))*) => {$(
        tuples!(@ $($T $i Lazy<'_, $T>),*);
        tuples!(@ $($T $i &Lazy<'_, $T>),*);
    )*};
    (@ $($T:ident $i:tt $Lazy:ty),*) => {
        impl<$($T: Kind),*> Evaluate for ($($Lazy,)*) {
            type Arrays = ($(NDArray<$T>,)*);

            fn eval(&self) -> Result<Self::Arrays> {
                // With handles of their own, terms that are given twice count as shared.
                let arrays = evaluate(&[$((&self.$i.term.clone(), None)),*])?;
                Ok(($(View::wrap(arrays[$i].clone()),)*))
            }
        }
    };
}

tuples! { (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5) }
