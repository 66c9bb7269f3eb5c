//! Variance in one pass, as accurate as in two.
//!
//! The state holds sums of deviations from a pivot that lies among the data. Moving the pivot is exact
//! algebra, and keeping it near the mean keeps the last subtraction from cancelling.

use std::marker::PhantomData;

use super::{Folded, Total, add, add_totals, dot, each, is_double, is_safe, reduction, rounded, total, tree, widened};
use crate::formula::Fold;
use crate::lanes::{Executor, Real, Value, Values};

/// The count, the pivot, Σ(x − pivot) and Σ(x − pivot)².
type State<T> = (f64, f64, f64, Total<T>);

pub struct Moments<T>(PhantomData<T>);

/// The sums of the deviations from the first item, and of their squares.
#[inline(always)]
fn deviations<E: Executor, T: Real, const N: usize>(items: [Value<E, T>; N]) -> (Value<E, T>, Value<E, T>) {
    let gaps = each(items, inlined!(|x: Value<E, T>| x - items[0]));
    (tree(gaps, inlined!(|a, b| a + b)), dot(gaps, gaps))
}

impl<T: Folded> Moments<T> {
    #[inline(always)]
    fn about<E: Executor>(state: Values<E, State<T>>, pivot: Value<E, f64>) -> Values<E, State<T>> {
        let (count, old, sum, squares) = state;
        let shift = old - pivot;
        let moved = count.mul_add(shift, sum);
        (count, pivot, moved, add::<E, T>(squares, shift * (sum + moved)))
    }

    /// The union of two states with the same pivot.
    #[inline(always)]
    fn join<E: Executor>(a: Values<E, State<T>>, b: Values<E, State<T>>) -> Values<E, State<T>> {
        (a.0 + b.0, a.1, a.2 + b.2, add_totals::<E, T>(a.3, b.3))
    }
}

impl<T: Folded> Fold for Moments<T> {
    type Inputs = T;
    type State = State<T>;

    #[inline(always)]
    fn identity<E: Executor>() -> Values<E, State<T>> {
        let zero = Value::splat(0.0);
        (zero, zero, zero, total::<E, T>(zero))
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Values<E, State<T>>,
        items: [Value<E, T>; N],
        _: Value<E, i64>,
        _: Value<E, i64>,
    ) -> Values<E, State<T>> {
        let (sum, squares) = if const { is_double::<T>() || N == 1 } {
            deviations(widened(items))
        } else {
            let (sum, squares) = deviations(items);
            (!is_safe(squares)).patch((sum.cast(), squares.cast()), inlined!(|| deviations(widened(items))))
        };
        let group = (Value::of(N as f64), items[0].cast(), sum, total::<E, T>(squares));
        if const { is_double::<T>() } {
            return Self::merge::<E>(state, group);
        }
        // f64 has digits to spare for f32, so the first pivot will do.
        let pivot = state.0.eq(0.0).select(group.1, state.1);
        Self::join::<E>((state.0, pivot, state.2, state.3), Self::about(group, pivot))
    }

    #[inline(always)]
    fn merge<E: Executor>(mut a: Values<E, State<T>>, mut b: Values<E, State<T>>) -> Values<E, State<T>> {
        a.1 = a.0.eq(0.0).select(b.1, a.1);
        b.1 = b.0.eq(0.0).select(a.1, b.1);
        let mean = a.1 + b.0.mul_add(b.1 - a.1, a.2 + b.2) / (a.0 + b.0).at_least(1.0);
        Self::join::<E>(Self::about(a, mean), Self::about(b, mean))
    }
}

#[inline(always)]
fn variance<E: Executor, T: Folded>(
    (count, _, sum, squares): Values<E, State<T>>,
    ddof: Value<E, f64>,
) -> Value<E, f64> {
    let spread = (-sum).mul_add(sum / count, rounded::<E, T>(squares)).at_least(0.0);
    // With finite data, NaN can only be the difference of two overflows.
    let spread = (spread.is_nan() & sum.is_finite()).select(Value::splat(f64::INFINITY), spread);
    (count.gt(ddof) & count.gt(0.0)).select(spread / (count - ddof), Value::splat(f64::NAN))
}

reduction!(Var<T: Folded> "var", Moments<T> => T, |state, _, ddof| variance::<E, T>(state, ddof).cast());
reduction!(Std<T: Folded> "std", Moments<T> => T, |state, _, ddof| variance::<E, T>(state, ddof).sqrt().cast());
reduction!(Bias<T: Folded> "bias", Moments<T> => T, |state, count, _| {
    let mean = state.1 + state.2 / count.at_least(1.0);
    Moments::<T>::about(state, mean).2.cast()
});
