//! Variance in one pass, as accurate as in two.
//!
//! The state holds sums of deviations from a pivot that lies among the data. Moving the pivot is exact
//! algebra, and keeping it near the mean keeps the last subtraction from cancelling.

use std::marker::PhantomData;

use super::scale::{SCALE_UP, at_one_scale, is_safe, rescaled, rescued};
use super::{Folded, Total, add, add_totals, dot, each, is_double, reduction, rounded, total, tree, widened};
use crate::formula::Fold;
use crate::lanes::{Executor, Real, Value, Values};

/// The count, the pivot, Σ(x − pivot) and Σ(x − pivot)².
type Sums<T> = (f64, f64, f64, Total<T>);
/// The sums of the scaled items, and the scale.
type State<T> = (Sums<T>, <T as Folded>::Extra);

pub struct Moments<T>(PhantomData<T>);

/// The sums of the deviations from the first item, and of their squares.
#[inline(always)]
fn deviations<E: Executor, T: Real, const N: usize>(items: [Value<E, T>; N]) -> (Value<E, T>, Value<E, T>) {
    let gaps = each(items, inlined!(|x: Value<E, T>| x - items[0]));
    (tree(gaps, inlined!(|a, b| a + b)), dot(gaps, gaps))
}

impl<T: Folded> Moments<T> {
    #[inline(always)]
    fn about<E: Executor>((count, old, sum, squares): Values<E, Sums<T>>, pivot: Value<E, f64>) -> Values<E, Sums<T>> {
        let shift = old - pivot;
        let moved = count.mul_add(shift, sum);
        (count, pivot, moved, add::<E, T>(squares, shift * (sum + moved)))
    }

    #[inline(always)]
    fn times<E: Executor>(
        (count, pivot, sum, squares): Values<E, Sums<T>>,
        ratio: Value<E, f64>,
    ) -> Values<E, Sums<T>> {
        (count, pivot * ratio, sum * ratio, rescaled::<E, T>(squares, ratio, ratio))
    }

    /// The union of sums with the same pivot and scale.
    #[inline(always)]
    fn join<E: Executor>(a: Values<E, Sums<T>>, b: Values<E, Sums<T>>) -> Values<E, Sums<T>> {
        (a.0 + b.0, a.1, a.2 + b.2, add_totals::<E, T>(a.3, b.3))
    }
}

impl<T: Folded> Fold for Moments<T> {
    type Inputs = T;
    type State = State<T>;

    #[inline(always)]
    fn identity<E: Executor>() -> Values<E, State<T>> {
        let zero = Value::splat(0.0);
        ((zero, zero, zero, total::<E, T>(zero)), T::pack(Value::<E, f64>::splat(SCALE_UP)))
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Values<E, State<T>>,
        items: [Value<E, T>; N],
        _: Value<E, i64>,
        _: Value<E, i64>,
    ) -> Values<E, State<T>> {
        let count = Value::of(N as f64);
        if const { is_double::<T>() } {
            let size = dot(items, items);
            let (pivot, (sum, squares), scale) = (!is_safe(size)).patch(
                (items[0].cast(), deviations(widened(items)), Value::splat(1.0)),
                inlined!(|| {
                    let (items, scale) = rescued(items, size);
                    (items[0], deviations(items), scale)
                }),
            );
            return Self::merge::<E>(state, ((count, pivot, sum, total::<E, T>(squares)), T::pack(scale)));
        }
        let (sum, squares) = if const { N == 1 } {
            deviations(widened(items))
        } else {
            let (sum, squares) = deviations(items);
            (!is_safe(squares)).patch((sum.cast(), squares.cast()), inlined!(|| deviations(widened(items))))
        };
        // f64 has digits to spare for f32, so the first pivot will do.
        let (mut sums, group) = (state.0, (count, items[0].cast(), sum, total::<E, T>(squares)));
        sums.1 = sums.0.eq(0.0).select(group.1, sums.1);
        (Self::join::<E>(sums, Self::about(group, sums.1)), state.1)
    }

    #[inline(always)]
    fn merge<E: Executor>(a: Values<E, State<T>>, b: Values<E, State<T>>) -> Values<E, State<T>> {
        let (mut a, mut b, scale) = at_one_scale::<E, T, _>(a, b, inlined!(|sums, ratio| Self::times(sums, ratio)));
        a.1 = a.0.eq(0.0).select(b.1, a.1);
        b.1 = b.0.eq(0.0).select(a.1, b.1);
        let mean = a.1 + b.0.mul_add(b.1 - a.1, a.2 + b.2) / (a.0 + b.0).at_least(1.0);
        (Self::join::<E>(Self::about(a, mean), Self::about(b, mean)), scale)
    }
}

/// The variance of the scaled items.
#[inline(always)]
fn variance<E: Executor, T: Folded>(
    (count, _, sum, squares): Values<E, Sums<T>>,
    ddof: Value<E, f64>,
) -> Value<E, f64> {
    let spread = (-sum).mul_add(sum / count, rounded::<E, T>(squares)).at_least(0.0);
    (count.gt(ddof) & count.gt(0.0)).select(spread / (count - ddof), Value::splat(f64::NAN))
}

reduction!(Var<T: Folded> "var", Moments<T> => T, |(sums, scale), _, ddof| {
    (variance::<E, T>(sums, ddof) / T::unpack::<E>(scale, 1.0) / T::unpack::<E>(scale, 1.0)).cast()
});
reduction!(Std<T: Folded> "std", Moments<T> => T, |(sums, scale), _, ddof| {
    (variance::<E, T>(sums, ddof).sqrt() / T::unpack::<E>(scale, 1.0)).cast()
});
reduction!(Bias<T: Folded> "bias", Moments<T> => T, |(sums, scale), count, _| {
    let mean = sums.1 + sums.2 / count.at_least(1.0);
    (Moments::<T>::about(sums, mean).2 / T::unpack::<E>(scale, 1.0)).cast()
});
