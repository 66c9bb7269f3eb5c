//! Euclidean norms, distances and cosines, which neither overflow nor underflow on the way.

use std::marker::PhantomData;

use super::scale::{SCALE_UP, at_one_scale, is_safe, ratio, rescaled, rescued};
use super::{Folded, Total, add_totals, dot, each, is_double, reduction, rounded, total};
use crate::formula::{Fold, PairSum};
use crate::lanes::{Executor, Mask, Real, Types, Value, Values};

/// The vector whose length is taken.
pub trait Components<T: Real>: 'static {
    type Inputs: Types;

    fn of<E: Executor>(item: Values<E, Self::Inputs>) -> Value<E, T>;
}

pub enum Elements {}

impl<T: Real> Components<T> for Elements {
    type Inputs = T;

    #[inline(always)]
    fn of<E: Executor>(x: Value<E, T>) -> Value<E, T> {
        x
    }
}

pub enum Differences {}

impl<T: Real> Components<T> for Differences {
    type Inputs = (T, T);

    #[inline(always)]
    fn of<E: Executor>((x, y): (Value<E, T>, Value<E, T>)) -> Value<E, T> {
        x - y
    }
}

pub struct Squares<T, C>(PhantomData<(T, C)>);

impl<T: Folded, C: Components<T>> Fold for Squares<T, C> {
    type Inputs = C::Inputs;
    /// The sum of the scaled squares, and the scale.
    type State = (Total<T>, T::Extra);

    #[inline(always)]
    fn identity<E: Executor>() -> Values<E, Self::State> {
        (total::<E, T>(Value::splat(0.0)), T::pack(Value::<E, f64>::splat(SCALE_UP)))
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Values<E, Self::State>,
        items: [Values<E, C::Inputs>; N],
        _: Value<E, i64>,
        _: Value<E, i64>,
    ) -> Values<E, Self::State> {
        let x = each(items, inlined!(|item| C::of::<E>(item)));
        let squares = dot(x, x);
        let (sum, scale) = (!is_safe(squares)).patch(
            (squares.cast(), Value::splat(1.0)),
            inlined!(|| {
                let (x, scale) = rescued(x, squares);
                (dot(x, x), scale)
            }),
        );
        Self::merge::<E>(state, (total::<E, T>(sum), T::pack(scale)))
    }

    #[inline(always)]
    fn merge<E: Executor>(a: Values<E, Self::State>, b: Values<E, Self::State>) -> Values<E, Self::State> {
        let (a, b, scale) = at_one_scale::<E, T, _>(a, b, inlined!(|sum, ratio| rescaled::<E, T>(sum, ratio, ratio)));
        (add_totals::<E, T>(a, b), scale)
    }
}

#[inline(always)]
fn length<E: Executor, T: Folded>((squares, scale): Values<E, (Total<T>, T::Extra)>) -> Value<E, T> {
    (rounded::<E, T>(squares).sqrt() / T::unpack::<E>(scale, 1.0)).cast()
}

reduction!(Norm2<T: Folded> "norm2", Squares<T, Elements> => T, |state, _, _| length::<E, T>(state));
reduction!(Euclidean<T: Folded> "euclidean", Squares<T, Differences> => T, |state, _, _| length::<E, T>(state));

impl<T: Folded> PairSum for Euclidean<T> {
    type Item = T;
    type Exact = Self;

    #[inline(always)]
    fn add<E: Executor>(sum: Value<E, T>, x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
        let gap = x - y;
        gap.mul_add(gap, sum)
    }

    #[inline(always)]
    fn finish<E: Executor>(sum: Value<E, T>) -> (Value<E, T>, Mask<E>) {
        (sum.sqrt(), !is_safe(sum))
    }
}

/// Σxy, Σxx and Σyy.
type Sums<T> = (Total<T>, Total<T>, Total<T>);

pub struct Angle<T>(PhantomData<T>);

impl<T: Folded> Angle<T> {
    #[inline(always)]
    fn rescaled<E: Executor>(sums: Values<E, Sums<T>>, x: Value<E, f64>, y: Value<E, f64>) -> Values<E, Sums<T>> {
        (rescaled::<E, T>(sums.0, x, y), rescaled::<E, T>(sums.1, x, x), rescaled::<E, T>(sums.2, y, y))
    }

    #[inline(always)]
    fn add<E: Executor>(a: Values<E, Sums<T>>, b: Values<E, Sums<T>>) -> Values<E, Sums<T>> {
        (add_totals::<E, T>(a.0, b.0), add_totals::<E, T>(a.1, b.1), add_totals::<E, T>(a.2, b.2))
    }
}

impl<T: Folded> Fold for Angle<T> {
    type Inputs = (T, T);
    /// The sums, and the scales of x and y.
    type State = (Sums<T>, T::Extra, T::Extra);

    #[inline(always)]
    fn identity<E: Executor>() -> Values<E, Self::State> {
        let (zero, scale) = Squares::<T, Elements>::identity::<E>();
        ((zero, zero, zero), scale, scale)
    }

    #[inline(always)]
    fn step<E: Executor, const N: usize>(
        state: Values<E, Self::State>,
        items: [(Value<E, T>, Value<E, T>); N],
        _: Value<E, i64>,
        _: Value<E, i64>,
    ) -> Values<E, Self::State> {
        let x = each(items, inlined!(|pair: (Value<E, T>, Value<E, T>)| pair.0));
        let y = each(items, inlined!(|pair: (Value<E, T>, Value<E, T>)| pair.1));
        let (xx, yy, one) = (dot(x, x), dot(y, y), Value::splat(1.0));
        let (xy, xx, yy, x_scale, y_scale) = (!(is_safe(xx) & is_safe(yy))).patch(
            (dot(x, y).cast(), xx.cast(), yy.cast(), one, one),
            inlined!(|| {
                let ((x, x_scale), (y, y_scale)) = (rescued(x, xx), rescued(y, yy));
                (dot(x, y), dot(x, x), dot(y, y), x_scale, y_scale)
            }),
        );
        let sums = (total::<E, T>(xy), total::<E, T>(xx), total::<E, T>(yy));
        Self::merge::<E>(state, (sums, T::pack(x_scale), T::pack(y_scale)))
    }

    #[inline(always)]
    fn merge<E: Executor>(a: Values<E, Self::State>, b: Values<E, Self::State>) -> Values<E, Self::State> {
        if const { !is_double::<T>() } {
            return (Self::add::<E>(a.0, b.0), a.1, a.2);
        }
        let [a_x, a_y, b_x, b_y] = each([a.1, a.2, b.1, b.2], inlined!(|scale| T::unpack::<E>(scale, 1.0)));
        let (x, y) = (a_x.at_most(b_x), a_y.at_most(b_y));
        let (a, b) = (a_x.ne(b_x) | a_y.ne(b_y)).patch(
            (a.0, b.0),
            inlined!(|| {
                (Self::rescaled(a.0, ratio(x, a_x), ratio(y, a_y)), Self::rescaled(b.0, ratio(x, b_x), ratio(y, b_y)))
            }),
        );
        (Self::add::<E>(a, b), T::pack(x), T::pack(y))
    }
}

reduction!(Cosine<T: Folded> "cosinesimilarity", Angle<T> => T, |((xy, xx, yy), ..), _, _| {
    let (xy, xx, yy) = (rounded::<E, T>(xy), rounded::<E, T>(xx), rounded::<E, T>(yy));
    let lengths = if const { is_double::<T>() } { xx.sqrt() * yy.sqrt() } else { (xx * yy).sqrt() };
    (xy / lengths).at_least(-1.0).at_most(1.0).cast()
});

impl<T: Folded> PairSum for Cosine<T> {
    const WEIGHTED: bool = true;
    type Item = T;
    type Exact = Self;

    #[inline(always)]
    fn add<E: Executor>(sum: Value<E, T>, x: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
        x.mul_add(y, sum)
    }

    #[inline(always)]
    fn weight<E: Executor>(squares: Value<E, T>) -> Value<E, T> {
        is_safe(squares).select(Value::<E, T>::of(1.0) / squares.sqrt(), Value::of(f64::NAN))
    }

    #[inline(always)]
    fn finish<E: Executor>(cosine: Value<E, T>) -> (Value<E, T>, Mask<E>) {
        (cosine.at_least(-1.0).at_most(1.0), cosine.is_nan())
    }
}
