//! Branches, loops and jumps.
//!
//! On registers, all code runs for all lanes, and [`Scope`] says which of those it counts for. A jump takes lanes out
//! of the scope until the region that they have left ends. The tracer records each region once, and keeps no masks.
//!
//! `ESCAPES` says whether a region has a jump to somewhere beyond its end.

use super::machine::{MOST_UNROLLED, Mark};
use super::{KernelFunction, Lanes, Machine, Val, operators};
use crate::lanes::{Executor, Mask, Scope, Value};
use crate::{Element, Faults, Integer};

/// Runs the body of the kernel function `F`.
#[inline(always)]
pub fn invoke<F: KernelFunction, E: Executor, V: Lanes<E>>(
    scope: &mut Scope<E>,
    body: impl FnOnce(&mut Scope<E>) -> V,
) -> V {
    E::Machine::invoke::<F, V>(scope, body)
}

/// An `if` with the value `V`.
pub struct Branch<E: Executor, V> {
    value: V,
    entered: Mask<E>,
    condition: Mask<E>,
    /// The lanes that have reached the end of the first arm.
    passed: Mask<E>,
}

impl<E: Executor, V: Lanes<E>> Branch<E, V> {
    #[inline(always)]
    pub fn new(condition: Val<E, bool>, scope: &mut Scope<E>) -> Self {
        let branch = Self { value: V::zero(), entered: scope.active, condition: condition.lanes, passed: scope.active };
        E::Machine::mark(Mark::If(branch.condition));
        branch
    }

    /// Starts the first arm, and says whether to run it. A `SHORT` arm costs less than that test.
    #[inline(always)]
    pub fn then<const SHORT: bool>(&mut self, scope: &mut Scope<E>) -> bool {
        scope.set_active(self.entered & self.condition);
        SHORT || E::Machine::any(scope.active)
    }

    /// Likewise for the second arm.
    #[inline(always)]
    pub fn otherwise<const SHORT: bool>(&mut self, scope: &mut Scope<E>) -> bool {
        E::Machine::mark(Mark::Else);
        self.passed = scope.active;
        scope.set_active(self.entered & !self.condition);
        SHORT || E::Machine::any(scope.active)
    }

    /// Takes the value of an arm. That of the first need not be masked.
    #[inline(always)]
    pub fn give<const MASKED: bool>(&mut self, value: V, scope: &mut Scope<E>) {
        self.value.assign::<MASKED>(value, scope);
    }

    #[inline(always)]
    pub fn end<const ESCAPES: bool>(self, scope: &mut Scope<E>) -> V {
        E::Machine::mark(Mark::EndIf);
        scope.set_active(if ESCAPES { self.passed | scope.active } else { self.entered });
        self.value
    }
}

/// A block, loop or function body that can be left with the value `V`.
pub struct Exit<E: Executor, V> {
    value: V,
    entered: Mask<E>,
    left: Mask<E>,
    number: u32,
    has_run: bool,
}

impl<E: Executor, V: Lanes<E>> Exit<E, V> {
    #[inline(always)]
    pub fn new<const LOOPS: bool>(scope: &mut Scope<E>) -> Self {
        let (value, left) = (V::zero(), Value::splat(false));
        Self {
            value,
            entered: scope.active,
            left,
            number: E::Machine::mark(if LOOPS { Mark::Loop } else { Mark::Block }),
            has_run: false,
        }
    }

    /// Whether to start another round of a loop. After a fault its condition may never fail.
    #[inline(always)]
    pub fn again(&mut self, scope: &Scope<E>) -> bool {
        if E::Machine::TRACES { !std::mem::replace(&mut self.has_run, true) } else { scope.faults() == Faults::NONE }
    }

    /// Leaves where the condition fails, and says whether any lane is still there.
    #[inline(always)]
    pub fn stay(&mut self, condition: Val<E, bool>, scope: &mut Scope<E>) -> bool {
        if E::Machine::TRACES {
            E::Machine::mark(Mark::If(!condition.lanes));
            E::Machine::mark(Mark::Leave(self.number));
            E::Machine::mark(Mark::EndIf);
        } else if let Some(holds) = condition.uniform() {
            // The lanes that are active then count as having reached the end.
            if !holds {
                return false;
            }
        } else {
            (self.left, scope.active) = (self.left | (scope.active & !condition.lanes), scope.active & condition.lanes);
        }
        E::Machine::any(scope.active)
    }

    /// Takes the value of a block that has run to its end.
    #[inline(always)]
    pub fn give(&mut self, value: V, scope: &mut Scope<E>) {
        self.value.assign::<true>(value, scope);
    }

    #[inline(always)]
    pub fn leave(&mut self, value: V, scope: &mut Scope<E>) {
        self.give(value, scope);
        if !E::Machine::TRACES {
            (self.left, scope.active) = (self.left | scope.active, Value::splat(false));
        }
        E::Machine::mark(Mark::Leave(self.number));
    }

    #[inline(always)]
    pub fn end<const ESCAPES: bool>(self, scope: &mut Scope<E>) -> V {
        E::Machine::mark(Mark::EndBlock);
        scope.set_active(if ESCAPES { self.left | scope.active } else { self.entered });
        self.value
    }
}

/// The values of a `for` loop. It knows its last one, so that it ends right at the limits of `T` too.
pub struct Steps<E: Executor, T: Integer> {
    next: Val<E, T>,
    last: Val<E, T>,
    /// The size of a step.
    step: Val<E, u64>,
    falls: bool,
    has_more: Val<E, bool>,
}

impl<E: Executor, T: Integer> Steps<E, T> {
    #[inline(always)]
    pub fn range<const INCLUSIVE: bool>(start: Val<E, T>, end: Val<E, T>, scope: &mut Scope<E>) -> Self {
        let has_more = if INCLUSIVE { operators::le(start, end, scope) } else { operators::lt(start, end, scope) };
        let last = if INCLUSIVE { end } else { operators::sub(end, Val::constant(1).convert::<T>(), scope) };
        Self { next: start, last, step: Val::constant(1), falls: false, has_more }
    }

    #[inline(always)]
    pub fn rev(self, _: &mut Scope<E>) -> Self {
        Self { next: self.last, last: self.next, falls: !self.falls, ..self }
    }

    #[inline(always)]
    pub fn step_by(self, factor: Val<E, u64>, scope: &mut Scope<E>) -> Self {
        let (low, high) = if self.falls { (self.last, self.next) } else { (self.next, self.last) };
        let distance = operators::sub(high.convert::<u64>(), low.convert::<u64>(), scope);
        let steps = operators::div(operators::div(distance, self.step, scope), factor, scope);
        let step = operators::mul(self.step, factor, scope);
        Self { last: self.moved(operators::mul(steps, step, scope), scope), step, ..self }
    }

    #[inline(always)]
    fn moved(&self, distance: Val<E, u64>, scope: &mut Scope<E>) -> Val<E, T> {
        let distance = distance.convert::<T>();
        if self.falls { operators::sub(self.next, distance, scope) } else { operators::add(self.next, distance, scope) }
    }

    #[inline(always)]
    pub fn has_more(&self) -> Val<E, bool> {
        self.has_more
    }

    #[inline(always)]
    pub fn advance(&mut self, scope: &mut Scope<E>) -> Val<E, T> {
        let (current, has_more, next) =
            (self.next.read(), operators::ne(self.next, self.last, scope), self.moved(self.step, scope));
        self.has_more.assign::<false>(has_more, scope);
        self.next.assign::<false>(next, scope);
        current
    }
}

/// A `for` loop whose range is the same in all lanes, and which no jump leaves. Registers need no masks for it.
pub struct Count<E: Executor, T: Integer> {
    /// The values that are left, unless the tracer records a loop.
    next: T,
    left: u64,
    is_long: bool,
    traced: Option<(Steps<E, T>, Exit<E, ()>)>,
}

impl<E: Executor, T: Integer> Count<E, T> {
    /// `start..end`. The tracer writes out the rounds of a short one if it `UNROLLS`.
    #[inline(always)]
    pub fn new<const UNROLLS: bool>(start: Val<E, T>, end: Val<E, T>, scope: &mut Scope<E>) -> Self {
        if let (Some(next), Some(end)) = (start.uniform(), end.uniform()) {
            let left = if next < end { end.cast::<u64>().wrapping_sub(next.cast()) } else { 0 };
            if !E::Machine::TRACES || (UNROLLS && left <= MOST_UNROLLED as u64) {
                return Self { next, left, is_long: left > 64, traced: None };
            }
        }
        assert!(E::Machine::TRACES, "the range is the same in all lanes");
        let steps = Steps::range::<false>(start, end, scope);
        Self { next: T::default(), left: 0, is_long: false, traced: Some((steps, Exit::new::<true>(scope))) }
    }

    /// Starts the next round, if there is one.
    #[inline(always)]
    pub fn advance(&mut self, scope: &mut Scope<E>) -> Option<Val<E, T>> {
        if E::Machine::TRACES
            && let Some((mut steps, mut exit)) = self.traced.take()
        {
            if !exit.again(scope) {
                exit.end::<false>(scope);
                return None;
            }
            exit.stay(steps.has_more(), scope);
            let current = steps.advance(scope);
            self.traced = Some((steps, exit));
            return Some(current);
        }
        if self.left == 0 || (self.is_long && !(scope.faults() == Faults::NONE && E::Machine::any(scope.active))) {
            return None;
        }
        let current = Val::constant(self.next);
        (self.next, self.left) = (self.next.cast::<u64>().wrapping_add(1).cast(), self.left - 1);
        // Not a literal, since it is none where the tracer records a loop.
        Some(current.with(E::Machine::copy(current.lanes)))
    }
}
