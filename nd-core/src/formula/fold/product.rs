//! Products.

use std::marker::PhantomData;

use super::scale::SCALE_UP;
use super::sum::Counted;
use super::{each, reduction, tree, widened};
use crate::formula::Fold;
use crate::formula::math::two_to;
use crate::lanes::{Compute, Executor, Real, Value, Values};

/// The product of floats, as a factor times a power of [`SCALE_UP`].
///
/// Its parts then neither overflow nor underflow, so the result does not depend on how the items are grouped.
pub struct Product<T>(PhantomData<T>);

/// The factor and the power.
type State = (f64, f64);

/// The same number with a factor within 2^±500, unless that is zero or not finite.
#[inline(always)]
fn moderated<E: Executor>((factor, power): Values<E, State>) -> Values<E, State> {
    let (is_large, is_small) = (factor.abs().gt(two_to(500)), factor.abs().lt(two_to(-500)));
    // A branch, so that a running product waits only for its multiplication.
    (is_large | is_small).patch(
        (factor, power),
        inlined!(|| {
            let steps = is_large.cast::<f64>() - is_small.cast::<f64>();
            (factor * scale_by(-steps), power + steps)
        }),
    )
}

/// [`SCALE_UP`] to the power of the sign of `steps`.
#[inline(always)]
fn scale_by<E: Executor>(steps: Value<E, f64>) -> Value<E, f64> {
    steps.gt(0.0).select(Value::splat(SCALE_UP), steps.lt(0.0).select(Value::splat(1.0 / SCALE_UP), Value::splat(1.0)))
}

impl<T: Real> Fold for Product<T> {
    type Inputs = T;
    type State = State;

    #[inline(always)]
    fn identity<E: Executor>() -> Values<E, State> {
        (Value::splat(1.0), Value::splat(0.0))
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Values<E, State>,
        items: [Value<E, T>; N],
        _: Value<E, i64>,
        _: Value<E, i64>,
    ) -> Values<E, State> {
        let extreme = each(items, inlined!(|x: Value<E, T>| x.abs().gt(two_to(60)) | x.abs().lt(two_to(-60))));
        let (items, zero) = (widened(items), Value::splat(0.0));
        let group = tree(extreme, inlined!(|a, b| a | b)).patch(
            (tree(items, inlined!(|a, b| a * b)), zero),
            inlined!(|| tree(each(items, inlined!(|x| moderated((x, zero)))), inlined!(|a, b| Self::merge(a, b)))),
        );
        Self::merge(state, group)
    }

    #[inline(always)]
    fn merge<E: Executor>(a: Values<E, State>, b: Values<E, State>) -> Values<E, State> {
        moderated((a.0 * b.0, a.1 + b.1))
    }
}

reduction!(Prod<T: Real> "prod", Product<T> => T, |(factor, power), _, _| {
    // Three steps take any factor out of range.
    let step = inlined!(|taken: f64| scale_by((power.abs() - taken).at_least(0.0).times_sign(power)));
    power.ne(0.0).patch(factor, inlined!(|| factor * step(0.0) * step(1.0) * step(2.0))).cast()
});

/// The product of integers, modulo 2⁶⁴.
pub struct WrappingProduct<T>(PhantomData<T>);

impl<T: Compute> Fold for WrappingProduct<T> {
    type Inputs = T;
    type State = i64;

    #[inline(always)]
    fn identity<E: Executor>() -> Value<E, i64> {
        Value::splat(1)
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Value<E, i64>,
        items: [Value<E, T>; N],
        _: Value<E, i64>,
        _: Value<E, i64>,
    ) -> Value<E, i64> {
        state * tree(each(items, inlined!(|x: Value<E, T>| x.cast::<i64>())), inlined!(|a, b| a * b))
    }

    #[inline(always)]
    fn merge<E: Executor>(a: Value<E, i64>, b: Value<E, i64>) -> Value<E, i64> {
        a * b
    }
}

reduction!(IntegerProd<T: Counted> "prod", WrappingProduct<T> => T::Sum, |product, _, _| product.cast());
