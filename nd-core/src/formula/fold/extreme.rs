//! The largest and smallest items, and their positions. A NaN outranks everything.

use std::marker::PhantomData;

use super::{each, reduction, tree};
use crate::formula::Fold;
use crate::formula::arithmetic::{max, min};
use crate::lanes::{Executor, Mask, Numeric, Value, Values};

#[inline(always)]
fn better<E: Executor, T: Numeric, const LARGEST: bool>(a: Value<E, T>, b: Value<E, T>) -> Value<E, T> {
    if const { LARGEST } { max(a, b) } else { min(a, b) }
}

/// The extreme of some items.
#[inline(always)]
fn best_of<E: Executor, T: Numeric, const LARGEST: bool, const N: usize>(items: [Value<E, T>; N]) -> Value<E, T> {
    let plain = tree(items, inlined!(|a: Value<E, T>, b| if const { LARGEST } { a.at_least(b) } else { a.at_most(b) }));
    if const { N == 1 || !T::DTYPE.is_float() } {
        return plain;
    }
    // A sum is the cheapest way to rule out NaN.
    let may_have_nan = tree(items, inlined!(|a, b| a + b)).is_nan();
    may_have_nan.patch(plain, inlined!(|| tree(items, inlined!(|a, b| better::<E, T, LARGEST>(a, b)))))
}

/// The extreme of the items, or of their absolute values if `SIZES`.
pub struct Extreme<T, const LARGEST: bool, const SIZES: bool = false>(PhantomData<T>);

impl<T: Numeric, const LARGEST: bool, const SIZES: bool> Fold for Extreme<T, LARGEST, SIZES> {
    type Inputs = T;
    type State = T;

    #[inline(always)]
    fn identity<E: Executor>() -> Value<E, T> {
        Value::splat(match (SIZES, LARGEST) {
            (true, _) => T::default(),
            (false, true) => T::LOWEST,
            (false, false) => T::HIGHEST,
        })
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Value<E, T>,
        items: [Value<E, T>; N],
        _: Value<E, i64>,
        _: Value<E, i64>,
    ) -> Value<E, T> {
        let items = if const { SIZES } { each(items, inlined!(|x: Value<E, T>| x.abs())) } else { items };
        Self::merge(state, best_of::<E, T, LARGEST, N>(items))
    }

    #[inline(always)]
    fn merge<E: Executor>(a: Value<E, T>, b: Value<E, T>) -> Value<E, T> {
        better::<E, T, LARGEST>(a, b)
    }
}

reduction!(Max<T: Numeric> "max", Extreme<T, true> => T, |best, _, _| best);
reduction!(Min<T: Numeric> "min", Extreme<T, false> => T, |best, _, _| best);
reduction!(NormMax<T: Numeric> "normmax", Extreme<T, true, true> => T, |best, _, _| best);

/// The number of the first condition that holds, given that one does.
#[inline(always)]
fn first_where<E: Executor, const N: usize>(conditions: [Mask<E>; N]) -> Value<E, u32> {
    let mut rank = Value::splat(N as u32 - 1);
    for at in (0..N - 1).rev() {
        rank = conditions[at].select(Value::splat(at as u32), rank);
    }
    rank
}

/// The extreme and its first position.
pub struct Located<T, const LARGEST: bool>(PhantomData<T>);

impl<T: Numeric, const LARGEST: bool> Located<T, LARGEST> {
    /// Where `a` is worse than `b` and neither is NaN.
    #[inline(always)]
    fn trails<E: Executor>(a: Value<E, T>, b: Value<E, T>) -> Mask<E> {
        if const { LARGEST } { a.lt(b) } else { a.gt(b) }
    }

    /// Where `a`, which is no better than `best`, is as good.
    #[inline(always)]
    fn attains<E: Executor>(a: Value<E, T>, best: Value<E, T>) -> Mask<E> {
        a.eq(best) | a.is_nan()
    }
}

impl<T: Numeric, const LARGEST: bool> Fold for Located<T, LARGEST> {
    const POSITIONAL: bool = true;
    type Inputs = T;
    type State = (T, i64);

    #[inline(always)]
    fn identity<E: Executor>() -> Values<E, (T, i64)> {
        (Extreme::<T, LARGEST>::identity(), Value::splat(i64::MAX))
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Values<E, (T, i64)>,
        items: [Value<E, T>; N],
        first: Value<E, i64>,
        stride: Value<E, i64>,
    ) -> Values<E, (T, i64)> {
        if const { N == 1 } {
            return Self::merge(state, (items[0], first));
        }
        let best = best_of::<E, T, LARGEST, N>(items);
        (!Self::trails(best, state.0)).branch(
            state,
            inlined!(|| {
                let rank = best.is_nan().patch(
                    first_where(each(items, inlined!(|x: Value<E, T>| x.eq(best)))),
                    inlined!(|| first_where(each(items, inlined!(|x: Value<E, T>| x.is_nan())))),
                );
                Self::merge(state, (best, first + rank.cast::<i64>() * stride))
            }),
        )
    }

    #[inline(always)]
    fn merge<E: Executor>(a: Values<E, (T, i64)>, b: Values<E, (T, i64)>) -> Values<E, (T, i64)> {
        let best = better::<E, T, LARGEST>(a.0, b.0);
        let takes_b = Self::attains(b.0, best) & (!Self::attains(a.0, best) | b.1.lt(a.1));
        (best, takes_b.select(b.1, a.1))
    }
}

reduction!(Imax<T: Numeric> "imax", Located<T, true> => i64, |(_, position), _, _| position);
reduction!(Imin<T: Numeric> "imin", Located<T, false> => i64, |(_, position), _, _| position);
