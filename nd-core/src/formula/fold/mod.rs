//! The built-in reductions.
//!
//! A step first combines its few items in their own type, which is fast, and then adds that to a wider
//! [`Total`], which does not drift. If the first part overflows or underflows, it is redone with care.

pub mod extreme;
pub mod moments;
pub mod norm;
pub mod product;
mod scale;
pub mod sum;

use super::math::{pick, two_sum};
use crate::lanes::{Executor, Real, Types, Value, Values};

/// A float, with the extra state that its folds need.
pub trait Folded: Real {
    /// An f64 for f64, which needs low words and scales. Nothing for f32, for which f64 has digits and range enough.
    type Extra: Types;

    fn pack<E: Executor>(value: Value<E, f64>) -> Values<E, Self::Extra>;
    /// What was packed, or `absent` if nothing is kept.
    fn unpack<E: Executor>(extra: Values<E, Self::Extra>, absent: f64) -> Value<E, f64>;
}

impl Folded for f32 {
    type Extra = ();

    #[inline(always)]
    fn pack<E: Executor>(_: Value<E, f64>) {}

    #[inline(always)]
    fn unpack<E: Executor>(_: (), absent: f64) -> Value<E, f64> {
        Value::splat(absent)
    }
}

impl Folded for f64 {
    type Extra = f64;

    #[inline(always)]
    fn pack<E: Executor>(value: Value<E, f64>) -> Value<E, f64> {
        value
    }

    #[inline(always)]
    fn unpack<E: Executor>(extra: Value<E, f64>, _: f64) -> Value<E, f64> {
        extra
    }
}

/// A running sum of `T`, with about twice its digits.
pub type Total<T> = (f64, <T as Folded>::Extra);

#[inline(always)]
const fn is_double<T: Real>() -> bool {
    pick::<T, _>(false, true)
}

#[inline(always)]
fn total<E: Executor, T: Folded>(value: Value<E, f64>) -> Values<E, Total<T>> {
    (value, T::pack(Value::<E, f64>::splat(0.0)))
}

#[inline(always)]
fn add<E: Executor, T: Folded>(total: Values<E, Total<T>>, term: Value<E, f64>) -> Values<E, Total<T>> {
    if const { is_double::<T>() } {
        let (sum, error) = two_sum(total.0, term);
        (sum, T::pack(T::unpack::<E>(total.1, 0.0) + error))
    } else {
        (total.0 + term, total.1)
    }
}

#[inline(always)]
fn add_totals<E: Executor, T: Folded>(a: Values<E, Total<T>>, b: Values<E, Total<T>>) -> Values<E, Total<T>> {
    add::<E, T>((a.0, T::pack(T::unpack::<E>(a.1, 0.0) + T::unpack::<E>(b.1, 0.0))), b.0)
}

#[inline(always)]
fn rounded<E: Executor, T: Folded>(total: Values<E, Total<T>>) -> Value<E, f64> {
    if const { is_double::<T>() } {
        // The low word of an infinity is NaN.
        total.0.is_finite().select(total.0 + T::unpack::<E>(total.1, 0.0), total.0)
    } else {
        total.0
    }
}

/// `f` of each item.
#[inline(always)]
fn each<A: Copy, B: Copy, const N: usize>(items: [A; N], f: impl Fn(A) -> B) -> [B; N] {
    let (mut results, mut at) = ([f(items[0]); N], 1);
    while at < N {
        results[at] = f(items[at]);
        at += 1;
    }
    results
}

/// Combines 1, 4 or 8 items pairwise.
#[inline(always)]
fn tree<A: Copy, const N: usize>(items: [A; N], f: impl Fn(A, A) -> A) -> A {
    const { assert!(N == 1 || N == 4 || N == 8) };
    let items = items.as_slice();
    if const { N == 1 } {
        return items[0];
    }
    let first = f(f(items[0], items[1]), f(items[2], items[3]));
    if const { N == 4 } { first } else { f(first, f(f(items[4], items[5]), f(items[6], items[7]))) }
}

/// The sum of the products of two lists.
#[inline(always)]
fn dot<E: Executor, T: Real, const N: usize>(x: [Value<E, T>; N], y: [Value<E, T>; N]) -> Value<E, T> {
    let mut sum = x[0] * y[0];
    for at in 1..N {
        sum = x[at].mul_add(y[at], sum);
    }
    sum
}

/// The items as f64.
#[inline(always)]
fn widened<E: Executor, T: Real, const N: usize>(items: [Value<E, T>; N]) -> [Value<E, f64>; N] {
    each(items, inlined!(|x: Value<E, T>| x.cast()))
}

/// Declares a [`Reduction`](super::Reduction) that is generic over its item type.
macro_rules! reduction {
    ($Name:ident<$T:ident: $Bound:path> $name:literal, $Fold:ty => $Output:ty,
     |$state:pat_param, $count:pat_param, $parameter:pat_param| $finish:expr) => {
        pub struct $Name<$T>(std::marker::PhantomData<$T>);

        impl<$T: $Bound> $crate::formula::Reduction for $Name<$T> {
            const NAME: &'static str = $name;
            type Fold = $Fold;
            type Output = $Output;

            #[inline(always)]
            fn finish<E: Executor>(
                $state: Values<E, <$Fold as $crate::formula::Fold>::State>,
                $count: Value<E, f64>,
                $parameter: Value<E, f64>,
            ) -> Value<E, $Output> {
                $finish
            }
        }
    };
}
use reduction;
