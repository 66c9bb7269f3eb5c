//! Sums.

use std::marker::PhantomData;

use super::{Folded, Total, add, add_totals, dot, each, is_double, reduction, rounded, total, tree};
use crate::formula::{Fold, PairSum};
use crate::lanes::{Compute, Executor, Mask, Real, Types, Value, Values};

/// What a float sum adds up.
pub trait Terms<T: Real>: 'static {
    type Inputs: Types;

    /// The sum of the items' terms, computed in `W`.
    fn sum<E: Executor, W: Real, const N: usize>(items: [Values<E, Self::Inputs>; N]) -> Value<E, W>;
}

macro_rules! terms {
    ($($Name:ident $Inputs:ty, |$items:ident| $sum:expr;)*) => {$(
        pub enum $Name {}

        impl<T: Real> Terms<T> for $Name {
            type Inputs = $Inputs;

            #[inline(always)]
            fn sum<E: Executor, W: Real, const N: usize>($items: [Values<E, $Inputs>; N]) -> Value<E, W> {
                $sum
            }
        }
    )*};
}

#[inline(always)]
fn sum_of<E: Executor, W: Real, A: Copy, const N: usize>(
    items: [A; N],
    term: impl Fn(A) -> Value<E, W>,
) -> Value<E, W> {
    tree(each(items, term), inlined!(|a, b| a + b))
}

type Pair<E, T> = (Value<E, T>, Value<E, T>);

terms! {
    Plain T, |items| sum_of(items, inlined!(|x: Value<E, T>| x.cast()));
    Sizes T, |items| sum_of(items, inlined!(|x: Value<E, T>| x.abs().cast()));
    Gaps (T, T), |items| sum_of(items, inlined!(|(x, y): Pair<E, T>| (x.cast::<W>() - y.cast::<W>()).abs()));
    Products (T, T), |items| {
        let x = each(items, inlined!(|pair: Pair<E, T>| pair.0.cast()));
        dot(x, each(items, inlined!(|pair: Pair<E, T>| pair.1.cast())))
    };
}

pub struct FloatSum<T, S>(PhantomData<(T, S)>);

impl<T: Folded, S: Terms<T>> Fold for FloatSum<T, S> {
    type Inputs = S::Inputs;
    type State = Total<T>;

    #[inline(always)]
    fn identity<E: Executor>() -> Values<E, Total<T>> {
        total::<E, T>(Value::splat(0.0))
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Values<E, Total<T>>,
        items: [Values<E, S::Inputs>; N],
        _: Value<E, i64>,
        _: Value<E, i64>,
    ) -> Values<E, Total<T>> {
        if const { is_double::<T>() || N == 1 } {
            return add::<E, T>(state, S::sum::<E, f64, N>(items));
        }
        let sum = S::sum::<E, T, N>(items);
        add::<E, T>(state, (!sum.is_finite()).patch(sum.cast(), inlined!(|| S::sum::<E, f64, N>(items))))
    }

    #[inline(always)]
    fn merge<E: Executor>(a: Values<E, Total<T>>, b: Values<E, Total<T>>) -> Values<E, Total<T>> {
        add_totals::<E, T>(a, b)
    }
}

reduction!(Sum<T: Folded> "sum", FloatSum<T, Plain> => T, |sum, _, _| rounded::<E, T>(sum).cast());
reduction!(Mean<T: Folded> "mean", FloatSum<T, Plain> => T, |sum, count, _| {
    let mean = sum.0 / count;
    if const { !is_double::<T>() } {
        return mean.cast();
    }
    // The remainder and the low word make the mean of equal numbers that number.
    let rest = (-mean).mul_add(count, sum.0) + T::unpack::<E>(sum.1, 0.0);
    mean.is_finite().select(mean + rest / count, mean).cast()
});
reduction!(Norm1<T: Folded> "norm1", FloatSum<T, Sizes> => T, |sum, _, _| rounded::<E, T>(sum).cast());
reduction!(Manhattan<T: Folded> "manhattan", FloatSum<T, Gaps> => T, |sum, _, _| rounded::<E, T>(sum).cast());
reduction!(Dot<T: Folded> "dot", FloatSum<T, Products> => T, |sum, _, _| rounded::<E, T>(sum).cast());

macro_rules! pair_sums {
    ($($Name:ident |$sum:ident, $x:ident, $y:ident| $add:expr;)*) => {$(
        impl<T: Folded> PairSum for $Name<T> {
            type Item = T;
            type Exact = Self;

            #[inline(always)]
            fn add<E: Executor>($sum: Value<E, T>, $x: Value<E, T>, $y: Value<E, T>) -> Value<E, T> {
                $add
            }

            #[inline(always)]
            fn finish<E: Executor>(sum: Value<E, T>) -> (Value<E, T>, Mask<E>) {
                (sum, Value::splat(false))
            }
        }
    )*};
}

pair_sums! {
    Manhattan |sum, x, y| sum + (x - y).abs();
    Dot |sum, x, y| x.mul_add(y, sum);
}

/// The sum of integers or bools, modulo 2⁶⁴.
pub struct WrappingSum<T>(PhantomData<T>);

impl<T: Compute> Fold for WrappingSum<T> {
    type Inputs = T;
    type State = i64;

    #[inline(always)]
    fn identity<E: Executor>() -> Value<E, i64> {
        Value::splat(0)
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Value<E, i64>,
        items: [Value<E, T>; N],
        _: Value<E, i64>,
        _: Value<E, i64>,
    ) -> Value<E, i64> {
        if const { size_of::<T>() <= 2 } {
            state + tree(each(items, inlined!(|x: Value<E, T>| x.cast::<i32>())), inlined!(|a, b| a + b)).cast::<i64>()
        } else {
            state + tree(each(items, inlined!(|x: Value<E, T>| x.cast::<i64>())), inlined!(|a, b| a + b))
        }
    }

    #[inline(always)]
    fn merge<E: Executor>(a: Value<E, i64>, b: Value<E, i64>) -> Value<E, i64> {
        a + b
    }
}

/// An integer or bool, whose sum is a type to compute in.
pub trait Counted: Compute<Sum: Compute> {}

impl<T: Compute<Sum: Compute>> Counted for T {}

reduction!(IntegerSum<T: Counted> "sum", WrappingSum<T> => T::Sum, |sum, _, _| sum.cast());
reduction!(Any<T: Compute> "any", WrappingSum<T> => bool, |sum, _, _| sum.cast());
reduction!(All<T: Compute> "all", WrappingSum<T> => bool, |sum, count, _| sum.cast::<f64>().eq(count));
