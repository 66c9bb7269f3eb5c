//! A scalar of a kernel function.

use super::line::Line;
use super::{Dual, Lanes, Machine, Primitive};
use crate::lanes::{Compute, Executor, Scope, Value};
use crate::{Element, Float};

/// A `T` in each lane. f16 and bf16 are held as f32, and rounded after each op.
pub struct Val<E: Executor, T: Element> {
    pub(crate) lanes: Value<E, T::Compute>,
    pub(super) line: Option<Line>,
}

impl<E: Executor, T: Element> Copy for Val<E, T> {}

impl<E: Executor, T: Element> Clone for Val<E, T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<E: Executor, T: Element> Val<E, T> {
    /// Values of `T`, in a type that is the same as its compute type.
    #[inline(always)]
    pub(crate) fn exact<U: Compute>(lanes: Value<E, U>) -> Self {
        Self { lanes: lanes.cast(), line: None }
    }

    /// The result of an op.
    #[inline(always)]
    pub(crate) fn rounded<U: Compute>(lanes: Value<E, U>) -> Self {
        Self::exact(lanes.cast::<T::Compute>().round_to::<T>())
    }

    /// A literal.
    #[inline(always)]
    pub fn constant(value: T) -> Self {
        Self { lanes: Value::of(value), line: Line::flat(value) }
    }

    /// The same values on another executor.
    #[inline(always)]
    pub(crate) fn with<F: Executor>(self, lanes: Value<F, T::Compute>) -> Val<F, T> {
        Val { lanes, line: self.line }
    }

    #[inline(always)]
    pub(crate) fn lift(self) -> Val<Dual<E>, T> {
        self.with(self.lanes.lift())
    }

    /// `self as U`
    #[inline(always)]
    pub fn convert<U: Primitive>(self) -> Val<E, U::Element> {
        let line = if let Some(line) = self.line { line.cast::<U::Element>(E::Machine::LANES) } else { None };
        Val { line, ..Val::rounded(self.lanes) }
    }

    /// Some value of its type, for rustc to check a `match` on.
    #[inline(always)]
    pub fn example(self) -> T {
        T::default()
    }

    /// The value, if it is known to be the same in all lanes.
    #[inline(always)]
    pub(super) fn uniform(self) -> Option<T> {
        if let Some(Line { first, step: 0 }) = self.line { Some(first.cast()) } else { None }
    }
}

impl<E: Executor, T: Float> Val<E, T> {
    /// A literal for any type of float, given as both so that it is rounded once.
    #[inline(always)]
    pub fn float(single: f32, double: f64) -> Self {
        Self::constant(if const { size_of::<T>() == 8 } { double.cast() } else { single.cast() })
    }
}

impl<E: Executor, T: Element> Lanes<E> for Val<E, T> {
    #[inline(always)]
    fn zero() -> Self {
        Self::constant(T::default()).variable()
    }

    #[inline(always)]
    fn variable(self) -> Self {
        self.with(E::Machine::variable(self.lanes))
    }

    #[inline(always)]
    fn read(&self) -> Self {
        // The tracer sees only the first round of a loop, in which a variable may not have changed yet.
        Self { lanes: E::Machine::copy(self.lanes), line: if E::Machine::TRACES { None } else { self.line } }
    }

    #[inline(always)]
    fn assign<const MASKED: bool>(&mut self, value: Self, scope: &Scope<E>) {
        E::Machine::assign::<_, MASKED>(&mut self.lanes, value.lanes, scope.active);
        self.line = if const { T::DTYPE.is_float() || E::Machine::TRACES } || (MASKED && E::Machine::any(!scope.active))
        {
            None
        } else {
            value.line
        };
    }
}
