//! What ops compute, written once for every backend.
//!
//! A [`Formula`] maps elements, and is generic over an [`Executor`]. The built-in reductions are written in the same way.

pub mod arithmetic;
pub(crate) mod fold;
pub mod math;

use crate::lanes::{Compute, Executor, Mask, Real, Scope, Types, Value, Values};

/// An elementwise computation.
///
/// [`MapKernel::of`](crate::kernel::MapKernel::of) turns one into something that can be launched.
pub trait Formula: 'static {
    /// Its name in messages.
    const NAME: &'static str;
    /// Whether it may call [`Scope::raise`]. If not, faults are ignored and a launch is cheaper.
    const CAN_FAULT: bool = true;
    /// Whether it has no branch or loop. The compiler may then vectorise its one-lane form, which gives narrow
    /// types more lanes than the explicit vectors do.
    const STRAIGHT: bool = false;
    /// The types of one element of each input.
    type Inputs: Types;
    /// The types of one element of each output.
    type Outputs: Types;

    /// Computes the outputs. Mark it, and what it calls, `#[inline(always)]`.
    fn apply<E: Executor>(scope: &mut Scope<E>, inputs: Values<E, Self::Inputs>) -> Values<E, Self::Outputs>;
}

/// An accumulation whose parts can be made separately and merged in any order.
pub(crate) trait Fold: 'static {
    /// Whether the result depends on the items' positions.
    const POSITIONAL: bool = false;
    /// The types of one item.
    type Inputs: Types;
    /// What is carried along. It holds numbers only.
    type State: Types;

    /// The state of no items.
    fn identity<E: Executor>() -> Values<E, Self::State>;

    /// Takes in 1, 4 or 8 items, at the positions `first`, `first + stride` and so on.
    fn step<E: Executor, const N: usize>(
        state: Values<E, Self::State>,
        items: [Values<E, Self::Inputs>; N],
        first: Value<E, i64>,
        stride: Value<E, i64>,
    ) -> Values<E, Self::State>;

    /// The state of the items of both.
    fn merge<E: Executor>(a: Values<E, Self::State>, b: Values<E, Self::State>) -> Values<E, Self::State>;
}

/// A fold, and what is made of its last state.
pub(crate) trait Reduction: 'static {
    /// Its name in messages.
    const NAME: &'static str;
    /// The accumulation, which several reductions may share.
    type Fold: Fold;
    /// The type of the result.
    type Output: Compute;

    /// The result for `count` items. `parameter` is the op's own, such as the variance's `ddof`.
    fn finish<E: Executor>(
        state: Values<E, <Self::Fold as Fold>::State>,
        count: Value<E, f64>,
        parameter: Value<E, f64>,
    ) -> Value<E, Self::Output>;
}

/// A reduction of two rows as one plain running sum, which a blocked loop can keep in registers.
pub(crate) trait PairSum: 'static {
    /// Whether the sum is multiplied by the [`weight`](Self::weight) of each row before it is finished.
    const WEIGHTED: bool = false;
    /// The type of the elements and of the result.
    type Item: Real;
    /// The reduction that this stands for. It redoes the pairs whose sum is unreliable.
    type Exact: Reduction<Output = Self::Item, Fold: Fold<Inputs = (Self::Item, Self::Item)>>;

    /// Adds the term of `x` and `y`, which is zero if both are.
    fn add<E: Executor>(
        sum: Value<E, Self::Item>,
        x: Value<E, Self::Item>,
        y: Value<E, Self::Item>,
    ) -> Value<E, Self::Item>;

    /// A row's weight, given its sum with itself.
    #[inline(always)]
    fn weight<E: Executor>(_own_sum: Value<E, Self::Item>) -> Value<E, Self::Item> {
        Value::of(1.0)
    }

    /// The result, and where overflow or underflow has made it unreliable.
    fn finish<E: Executor>(sum: Value<E, Self::Item>) -> (Value<E, Self::Item>, Mask<E>);
}
