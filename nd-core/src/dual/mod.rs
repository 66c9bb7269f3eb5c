//! Forward-mode differentiation: an executor whose floats carry derivatives.
//!
//! A value has only the derivatives that can be other than zero. Which those are follows from the code alone, so the
//! compiler drops the bookkeeping, and registers and the tracer do the same arithmetic. What can be assigned has all.

mod machine;
mod passes;
mod program;
pub(crate) mod slopes;

use std::marker::PhantomData;
use std::mem::MaybeUninit;

pub use passes::gradient;
pub(crate) use program::differentiate;

use crate::Fault;
use crate::formula::Formula;
use crate::lanes::{
    Binary, Bundle, Combine, Compare, Compute, Executor, Mask, Numeric, Real, Scope, Unary, Value, Values,
};
use crate::subset::{Machine, Mark};

/// How many derivatives a value has room for. More parameters take several passes.
const DIRECTIONS: usize = 8;

/// Runs a block for each direction. Constant indices let the compiler keep each derivative in a register.
macro_rules! each_direction {
    ($at:ident => $body:block) => { each_direction!($at $body 0 1 2 3 4 5 6 7) };
    ($at:ident $body:block $($direction:literal)*) => {{ $({ let $at: usize = $direction; $body })* }};
}
use each_direction;

/// The executor `E`, with derivatives.
#[derive(Clone, Copy)]
pub struct Dual<E>(PhantomData<E>);

/// A value and its derivatives.
#[derive(Clone, Copy)]
pub struct Jet<E: Executor, T: Compute> {
    value: Value<E, T>,
    tangents: MaybeUninit<T::IfFloat<[Value<E, T>; DIRECTIONS]>>,
    /// A bit for each tangent that is there. Only a float has any.
    live: u8,
    /// The value of a small integer that comes straight from a literal.
    literal: Option<u8>,
}

/// How much a result changes with an operand.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Slope<E: Executor, T: Compute> {
    One,
    MinusOne,
    Finite(Value<E, T>),
    /// It is zero at an infinite operand, as that of eˣ is at −∞. An infinite derivative then becomes zero.
    Fading(Value<E, T>),
    /// Likewise, and it can be infinite at a finite result, as that of √x is at 0. A derivative of zero stays zero.
    Steep(Value<E, T>),
}

impl<E: Executor, T: Compute> Slope<E, T> {
    /// `sum + self * tangent`, for floats.
    #[inline(always)]
    fn add_to(self, sum: Option<Value<E, T>>, tangent: Value<E, T>) -> Value<E, T> {
        let unless_zero = inlined!(|other: Value<E, T>, own| other.eq(Value::of(0)).select(Value::of(0), own));
        let (factor, tangent) = match (self, sum) {
            (Self::One, None) => return tangent,
            (Self::MinusOne, None) => return E::unary(Unary::Neg, tangent),
            (Self::One, Some(sum)) => return E::binary(Binary::Add, sum, tangent),
            (Self::MinusOne, Some(sum)) => return E::binary(Binary::Sub, sum, tangent),
            (Self::Finite(factor), _) => (factor, tangent),
            (Self::Fading(factor), _) => (factor, unless_zero(factor, tangent)),
            (Self::Steep(factor), _) => (unless_zero(tangent, factor), unless_zero(factor, tangent)),
        };
        match sum {
            None => E::binary(Binary::Mul, factor, tangent),
            Some(sum) if const { size_of::<T>() == 8 } => {
                factor.cast::<f64>().mul_add(tangent.cast(), sum.cast()).cast()
            }
            Some(sum) => factor.cast::<f32>().mul_add(tangent.cast(), sum.cast()).cast(),
        }
    }
}

impl<E: Executor, T: Compute> Jet<E, T> {
    const IS_FLOAT: bool = T::DTYPE.is_float();

    #[inline(always)]
    fn constant(value: Value<E, T>) -> Self {
        Self { value, tangents: MaybeUninit::uninit(), live: 0, literal: None }
    }

    #[inline(always)]
    fn tangent(&self, at: usize) -> Option<Value<E, T>> {
        if Self::IS_FLOAT && self.live >> at & 1 == 1 {
            // SAFETY: a float has room for each direction, and this one has been set.
            Some(unsafe { self.tangents.as_ptr().cast::<Value<E, T>>().add(at).read() })
        } else {
            None
        }
    }

    #[inline(always)]
    fn tangent_or_zero(&self, at: usize) -> Value<E, T> {
        if let Some(tangent) = self.tangent(at) { tangent } else { Value::of(0) }
    }

    #[inline(always)]
    fn set_tangent(&mut self, at: usize, tangent: Value<E, T>) {
        assert!(Self::IS_FLOAT && at < DIRECTIONS);
        // SAFETY: a float has room for each direction.
        unsafe { self.tangents.as_mut_ptr().cast::<Value<E, T>>().add(at).write(tangent) };
        self.live |= 1 << at;
    }

    /// Adds what an operand gives to the derivatives of this result.
    #[inline(always)]
    fn depending_on(mut self, operand: &Self, slope: impl FnOnce() -> Slope<E, T>) -> Self {
        if Self::IS_FLOAT && operand.live != 0 {
            let slope = slope();
            each_direction!(at => {
                if let Some(tangent) = operand.tangent(at) {
                    self.set_tangent(at, slope.add_to(self.tangent(at), tangent));
                }
            });
        }
        self
    }

    /// Applies a linear function to the value and to each derivative.
    #[inline(always)]
    fn map<U: Compute>(&self, linear: impl Fn(Value<E, T>) -> Value<E, U>) -> Jet<E, U> {
        let mut mapped = Jet::constant(linear(self.value));
        if const { Self::IS_FLOAT && Jet::<E, U>::IS_FLOAT } {
            each_direction!(at => {
                if let Some(tangent) = self.tangent(at) {
                    mapped.set_tangent(at, linear(tangent));
                }
            });
        }
        mapped
    }
}

impl<E: Executor, T: Compute> Value<E, T> {
    /// This value with derivatives of zero.
    #[inline(always)]
    pub(crate) fn lift(self) -> Value<Dual<E>, T> {
        Value(Jet::constant(self))
    }
}

/// Makes values that can be assigned, or assigns them in some lanes.
enum Update<E: Executor> {
    Declare,
    Assign(Mask<Dual<E>>),
}

impl<E: Executor> Combine<Dual<E>> for Update<E> {
    #[inline(always)]
    fn combine<T: Compute>(&self, mut old: Value<Dual<E>, T>, new: Value<Dual<E>, T>) -> Value<Dual<E>, T> {
        match *self {
            Self::Declare => return Dual::variable(Dual::copy(new)),
            Self::Assign(lanes) => Dual::assign::<T, true>(&mut old, new, lanes),
        }
        old
    }
}

impl<E: Executor> Executor for Dual<E> {
    type Repr<T: Compute> = Jet<E, T>;
    type Machine = Self;

    #[inline(always)]
    fn splat<T: Compute>(value: T) -> Value<Self, T> {
        let is_small = T::DTYPE.is_integer() && value.to_word() < 256;
        Value(Jet { literal: is_small.then_some(value.to_word() as u8), ..Jet::constant(E::splat(value)) })
    }

    #[inline(always)]
    fn unary<T: Compute>(op: Unary, Value(a): Value<Self, T>) -> Value<Self, T> {
        let result = Jet::constant(E::unary(op, a.value));
        if !Jet::<E, T>::IS_FLOAT || matches!(op, Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Rint) {
            return Value(result);
        }
        Value(result.depending_on(
            &a,
            inlined!(|| match op {
                Unary::Neg => Slope::MinusOne,
                Unary::Abs => {
                    Slope::Finite(E::compare(Compare::Lt, a.value, Value::of(0)).select(Value::of(-1), Value::of(1)))
                }
                Unary::Sqrt => Slope::Steep(E::binary(Binary::Div, Value::of(0.5), result.value)),
                _ => Slope::One,
            }),
        ))
    }

    #[inline(always)]
    fn binary<T: Compute>(op: Binary, Value(a): Value<Self, T>, Value(b): Value<Self, T>) -> Value<Self, T> {
        let result = Jet::constant(E::binary(op, a.value, b.value));
        if !Jet::<E, T>::IS_FLOAT {
            return Value(result);
        }
        let inverse = (op == Binary::Div).then(inlined!(|| E::binary(Binary::Div, Value::of(1), b.value)));
        let by_first = inlined!(|| match inverse {
            Some(inverse) => Slope::Finite(inverse),
            None if op == Binary::Mul => Slope::Finite(b.value),
            None => Slope::One,
        });
        let by_second = inlined!(|| match (op, inverse) {
            (_, Some(inverse)) => Slope::Fading(E::binary(Binary::Mul, E::unary(Unary::Neg, result.value), inverse)),
            (Binary::Add, _) => Slope::One,
            (Binary::Sub, _) => Slope::MinusOne,
            (Binary::Mul, _) => Slope::Finite(a.value),
            _ => Slope::Finite(E::binary(Binary::Div, E::binary(Binary::Sub, result.value, a.value), b.value)),
        });
        Value(result.depending_on(&a, by_first).depending_on(&b, by_second))
    }

    #[inline(always)]
    fn compare<T: Compute>(op: Compare, a: Value<Self, T>, b: Value<Self, T>) -> Mask<Self> {
        E::compare(op, a.0.value, b.0.value).lift()
    }

    #[inline(always)]
    fn fma<T: Real>(Value(a): Value<Self, T>, Value(b): Value<Self, T>, Value(c): Value<Self, T>) -> Value<Self, T> {
        let result = Jet { value: E::fma(a.value, b.value, c.value), ..c };
        let result = result.depending_on(&a, inlined!(|| Slope::Finite(b.value)));
        Value(result.depending_on(&b, inlined!(|| Slope::Finite(a.value))))
    }

    #[inline(always)]
    fn select<T: Compute>(mask: Mask<Self>, Value(a): Value<Self, T>, Value(b): Value<Self, T>) -> Value<Self, T> {
        let mut result = Jet::constant(E::select(mask.0.value, a.value, b.value));
        if Jet::<E, T>::IS_FLOAT {
            each_direction!(at => {
                if (a.live | b.live) >> at & 1 == 1 {
                    result.set_tangent(at, E::select(mask.0.value, a.tangent_or_zero(at), b.tangent_or_zero(at)));
                }
            });
        }
        Value(result)
    }

    #[inline(always)]
    fn cast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U> {
        Value(a.0.map(E::cast::<T, U>))
    }

    #[inline(always)]
    fn bitcast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U> {
        E::bitcast::<T, U>(a.0.value).lift()
    }

    #[inline(always)]
    fn lookup<T: Numeric>(table: &'static [T], index: Value<Self, u32>) -> Value<Self, T> {
        E::lookup(table, index.0.value).lift()
    }

    /// The body always runs, so that the result has the same derivatives whatever the data.
    #[inline(always)]
    fn when<B: Bundle<Self>, const RARE: bool>(condition: Mask<Self>, skipped: B, body: impl FnOnce() -> B) -> B {
        body().zip(skipped, &condition)
    }

    #[inline(always)]
    fn repeat<B: Bundle<Self>>(
        initial: B,
        running: impl Fn(B) -> Mask<Self>,
        mut body: impl FnMut(Mask<Self>, B) -> B,
    ) -> B {
        let (mut state, region) = (initial.zip(initial, &Update::Declare), Self::mark(Mark::Loop));
        loop {
            let lanes = running(state);
            if !Self::any(lanes) {
                break;
            }
            Self::mark(Mark::If(!lanes));
            Self::mark(Mark::Leave(region));
            Self::mark(Mark::EndIf);
            let next = body(lanes, state);
            state = state.zip(next.zip(next, &Update::Declare), &Update::Assign(lanes));
            if Self::TRACES {
                break;
            }
        }
        Self::mark(Mark::EndBlock);
        state
    }

    #[inline(always)]
    fn call<F: Formula>(scope: &mut Scope<Self>, inputs: Values<Self, F::Inputs>) -> Values<Self, F::Outputs> {
        F::apply(scope, inputs)
    }

    #[inline(always)]
    fn raise(lanes: Mask<Self>, fault: Fault) -> bool {
        E::raise(lanes.0.value, fault)
    }
}
