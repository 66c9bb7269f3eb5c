//! The executor with one lane: plain scalars.

use super::{Binary, Bundle, Compare, Compute, Executor, Mask, Numeric, Real, Scope, Unary, Value, Values, Vector};
use crate::formula::Formula;
use crate::{Element, Fault};

/// Runs a formula on one element. It is the portable fallback, and defines what the others must give.
#[derive(Clone, Copy, Debug)]
pub enum OneLane {}

impl<T: Compute> Value<OneLane, T> {
    /// The one element.
    #[inline(always)]
    pub fn get(self) -> T {
        self.0
    }
}

impl Executor for OneLane {
    type Repr<T: Compute> = T;
    type Machine = crate::subset::Registers;

    #[inline(always)]
    fn splat<T: Compute>(value: T) -> Value<Self, T> {
        Value(value)
    }

    #[inline(always)]
    fn unary<T: Compute>(op: Unary, a: Value<Self, T>) -> Value<Self, T> {
        Value(T::unary(op, a.0))
    }

    #[inline(always)]
    fn binary<T: Compute>(op: Binary, a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        if op == Binary::Div && const { T::DTYPE.is_integer() && size_of::<T>() == 4 } {
            // A loop over this becomes vector code, and f64 cannot round such a quotient across a whole number.
            let quotient = a.0.cast::<f64>() / b.0.cast::<f64>();
            let quotient = if quotient.is_finite() { quotient } else { 0.0 };
            // SAFETY: it is within ±2³².
            return Value(unsafe { quotient.to_int_unchecked::<i64>() }.cast());
        }
        Value(T::binary(op, a.0, b.0))
    }

    #[inline(always)]
    fn compare<T: Compute>(op: Compare, a: Value<Self, T>, b: Value<Self, T>) -> Mask<Self> {
        Value(op.holds(a.0, b.0))
    }

    #[inline(always)]
    fn fma<T: Real>(a: Value<Self, T>, b: Value<Self, T>, c: Value<Self, T>) -> Value<Self, T> {
        Value(T::fma(a.0, b.0, c.0))
    }

    #[inline(always)]
    fn select<T: Compute>(mask: Mask<Self>, a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        if mask.0 { a } else { b }
    }

    #[inline(always)]
    fn cast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U> {
        Value(a.0.cast())
    }

    #[inline(always)]
    fn bitcast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U> {
        Value(U::from_word(a.0.to_word()))
    }

    #[inline(always)]
    fn lookup<T: Numeric>(table: &'static [T], index: Value<Self, u32>) -> Value<Self, T> {
        Value(table[(index.0 as usize).min(table.len() - 1)])
    }

    #[inline(always)]
    fn when<B: Bundle<Self>, const RARE: bool>(condition: Mask<Self>, skipped: B, body: impl FnOnce() -> B) -> B {
        if !condition.0 {
            return skipped;
        }
        if RARE {
            super::cold_path();
        }
        body()
    }

    #[inline(always)]
    fn repeat<B: Bundle<Self>>(
        mut state: B,
        running: impl Fn(B) -> Mask<Self>,
        mut body: impl FnMut(Mask<Self>, B) -> B,
    ) -> B {
        while running(state).0 {
            state = body(Value(true), state);
        }
        state
    }

    #[inline(always)]
    fn call<F: Formula>(scope: &mut Scope<Self>, inputs: Values<Self, F::Inputs>) -> Values<Self, F::Outputs> {
        F::apply(scope, inputs)
    }

    #[inline(always)]
    fn raise(lanes: Mask<Self>, _: Fault) -> bool {
        lanes.0
    }
}

impl Vector for OneLane {
    const LANES: usize = 1;

    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    unsafe fn load<T: Compute>(from: *const T) -> Value<Self, T> {
        // SAFETY: the caller provides one element.
        Value(unsafe { from.read_unaligned() })
    }

    #[inline(always)]
    unsafe fn store<T: Compute>(to: *mut T, value: Value<Self, T>) {
        // SAFETY: the caller provides room for one element.
        unsafe { to.write_unaligned(value.0) }
    }

    #[inline(always)]
    fn unzip<T: Compute, const ODD: bool>(a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        if ODD { b } else { a }
    }

    #[inline(always)]
    fn zip<T: Compute>(a: Value<Self, T>, b: Value<Self, T>) -> (Value<Self, T>, Value<Self, T>) {
        (a, b)
    }

    #[inline(always)]
    fn any(mask: Mask<Self>) -> bool {
        mask.0
    }
}
