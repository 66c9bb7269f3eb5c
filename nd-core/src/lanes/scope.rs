//! Masked control flow.

use super::{Bundle, Executor, Mask, Value, Values};
use crate::formula::Formula;
use crate::subset::Machine;
use crate::{Fault, Faults};

/// The lanes that a piece of a formula applies to. The others never fault and never keep a loop going.
///
/// Wrap closures in [`inlined!`](crate::inlined), so that they are compiled for the caller's instruction set.
pub struct Scope<E: Executor> {
    pub(crate) active: Mask<E>,
    faults: Faults,
}

impl<E: Executor> Scope<E> {
    /// All lanes.
    #[inline(always)]
    pub(crate) fn all() -> Self {
        Self { active: Value::splat(true), faults: Faults::NONE }
    }

    /// The same faults, with those lanes of another executor.
    #[inline(always)]
    pub(crate) fn with<F: Executor>(&self, active: Mask<F>) -> Scope<F> {
        Scope { active, faults: self.faults }
    }

    #[inline(always)]
    pub(crate) fn faults(&self) -> Faults {
        self.faults
    }

    #[inline(always)]
    fn within<R>(&mut self, lanes: Mask<E>, body: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.active, lanes);
        let result = body(self);
        self.active = outer;
        result
    }

    /// `if condition { body() } else { skipped }` in each lane.
    #[inline(always)]
    pub fn when<B: Bundle<E>>(&mut self, condition: Mask<E>, skipped: B, body: impl FnOnce(&mut Self) -> B) -> B {
        let lanes = condition & self.active;
        E::when::<B, false>(lanes, skipped, inlined!(|| self.within(lanes, body)))
    }

    /// `while running(state) { state = body(state) }` in each lane.
    #[inline(always)]
    pub fn repeat<B: Bundle<E>>(
        &mut self,
        state: B,
        running: impl Fn(B) -> Mask<E>,
        mut body: impl FnMut(&mut Self, B) -> B,
    ) -> B {
        let active = self.active;
        E::repeat(
            state,
            inlined!(|state| running(state) & active),
            inlined!(|lanes, state| self.within(lanes, inlined!(|scope| body(scope, state)))),
        )
    }

    /// Applies another formula, whose code exists once however often it is called.
    #[inline(always)]
    pub fn call<F: Formula>(&mut self, inputs: Values<E, F::Inputs>) -> Values<E, F::Outputs> {
        E::call::<F>(self, inputs)
    }

    /// Makes the launch fail if `condition` holds in a lane. The formula carries on.
    #[inline(always)]
    pub fn raise(&mut self, condition: Mask<E>, fault: Fault) {
        self.note(E::raise(condition & self.active, fault), fault);
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, has_happened: bool, fault: Fault) {
        if has_happened {
            self.faults |= fault.into();
        }
    }

    /// Follows a kernel function's control flow, of which the tracer needs no mask.
    #[inline(always)]
    pub(crate) fn set_active(&mut self, lanes: Mask<E>) {
        if !E::Machine::TRACES {
            self.active = lanes;
        }
    }
}
