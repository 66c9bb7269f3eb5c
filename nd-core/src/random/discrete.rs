//! Distributions of integers and bools.

use std::marker::PhantomData;

use super::continuous::{is_within, unit, unit_step};
use super::philox::{Cursor, Word, wide_product};
use super::sampler::{Pair, Sampler, until_accepted};
use crate::formula::Formula;
use crate::formula::math::{exp, log, log_poisson, log1p, multiply_high, two_to};
use crate::lanes::{Executor, Mask, Numeric, Real, Scope, Value, Values};

/// The upper and the lower word of a product.
#[inline(always)]
fn full_product<E: Executor, W: Word>(a: Value<E, W>, b: Value<E, W>) -> Pair<E, W> {
    if const { size_of::<W>() == 4 } {
        let product = wide_product(a, b);
        ((product >> 32).cast(), product.cast())
    } else {
        (multiply_high(a.cast(), b.cast()).cast(), a * b)
    }
}

/// `low` and the `span` integers after it, wrapping, by Lemire's method (2019). The result is cut down to `T`.
pub(super) struct Integers<W, T>(PhantomData<(W, T)>);

impl<W: Word, T: Numeric> Sampler for Integers<W, T> {
    const NAME: &'static str = "integers";
    const PARAMETERS: &'static [&'static str] = &["low", "span"];
    const RULE: &'static str = "";
    type Word = W;
    type Raw = W;
    type Parameters = (W, W);
    type Output = T;

    #[inline(always)]
    fn accepts<E: Executor>(_: Pair<E, W>) -> Mask<E> {
        Value::splat(true)
    }

    #[inline(always)]
    fn finish<E: Executor>(
        scope: &mut Scope<E>,
        cursor: &mut Cursor<E>,
        word: Value<E, W>,
        (low, span): Pair<E, W>,
    ) -> Value<E, T> {
        // It wraps to 0 for all values of `W`.
        let count = span + Value::of(1);
        let (mut offset, rest) = full_product(word, count);
        (offset, cursor.position) = scope.when(
            rest.lt(count),
            (offset, cursor.position),
            inlined!(|scope| {
                // This many words would give some values one chance more than the others.
                let (surplus, mut own) = (-count % count, *cursor);
                let attempt = inlined!(|_: &mut Scope<E>, cursor: &mut Cursor<E>| {
                    let (offset, rest) = full_product(cursor.block::<W>()[0], count);
                    (rest.ge(surplus), offset)
                });
                (until_accepted(scope, &mut own, (rest.ge(surplus), offset), attempt), own.position)
            }),
        );
        (low + count.eq(Value::of(0)).select(word, offset)).cast()
    }
}

pub(super) struct Bernoulli<T>(PhantomData<T>);

impl<T: Real> Sampler for Bernoulli<T> {
    const NAME: &'static str = "bernoulli";
    const PARAMETERS: &'static [&'static str] = &["p"];
    const RULE: &'static str = "use a p from 0 to 1";
    type Word = T::Bits;
    type Raw = T;
    type Parameters = T;
    type Output = bool;

    #[inline(always)]
    fn pair<E: Executor>(a: Value<E, T::Bits>, b: Value<E, T::Bits>) -> Pair<E, T> {
        (unit(a), unit(b))
    }

    #[inline(always)]
    fn accepts<E: Executor>(p: Value<E, T>) -> Mask<E> {
        is_within(p, 1.0)
    }

    #[inline(always)]
    fn finish<E: Executor>(scope: &mut Scope<E>, cursor: &mut Cursor<E>, u: Value<E, T>, p: Value<E, T>) -> Mask<E> {
        let mut holds = u.lt(p);
        if const { size_of::<T>() == 4 } {
            // 24 bits are too few for a small p. Where they do not decide, 24 more do.
            (holds, cursor.position) = scope.when(
                holds & (u + unit_step::<T>()).gt(p),
                (holds, cursor.position),
                inlined!(|_| {
                    let mut own = *cursor;
                    ((unit::<E, T>(own.block()[0]) * unit_step::<T>()).lt(p - u), own.position)
                }),
            );
        }
        holds
    }
}

type Double<E> = Value<E, f64>;

/// From this mean on, counts are drawn by rejection.
const LARGE_MEAN: f64 = 10.0;

/// The count of a small mean, by walking up the probabilities. That of 0 is `first`, and that of k + 1 is
/// (`n` − `decline` · k) · `odds` / (k + 1) times that of k. It takes under 60 steps.
#[inline(always)]
fn by_inversion<E: Executor>(
    scope: &mut Scope<E>,
    cursor: &mut Cursor<E>,
    first: Double<E>,
    (n, decline, odds): (Double<E>, f64, Double<E>),
) -> Value<E, i64> {
    let u = unit::<E, f64>(cursor.block()[0]);
    // Rounding may leave a little of `u` over when the probabilities have run out.
    let running = inlined!(|(k, u, chance): (Double<E>, Double<E>, Double<E>)| {
        u.ge(chance) & chance.gt(two_to(-56)) & (k * decline).lt(n)
    });
    let (k, ..) = scope.repeat(
        (Value::splat(0.0), u, first),
        running,
        inlined!(|_, (k, u, chance)| (k + 1.0, u - chance, chance * (k.mul_add(-decline, n) * odds / (k + 1.0)))),
    );
    k.cast::<i32>().cast()
}

/// The hat of Hörmann's transformed rejection with squeeze (1993), in the letters of his papers.
struct Hat<E: Executor> {
    mean: Double<E>,
    /// From the mean to the hat's centre.
    shift: f64,
    a: Double<E>,
    b: Double<E>,
    /// What the hat is scaled by, to lie above the density.
    height: Double<E>,
    /// Below this, a point near the centre is under the density.
    squeeze: Double<E>,
    largest: Double<E>,
}

impl<E: Executor> Hat<E> {
    /// A count. `log_density` takes a candidate and its excess over the mean. Over 70% of the attempts are accepted.
    #[inline(always)]
    fn sample(
        &self,
        scope: &mut Scope<E>,
        cursor: &mut Cursor<E>,
        log_density: impl Fn(&mut Scope<E>, Double<E>, Double<E>) -> Double<E>,
    ) -> Value<E, i64> {
        let Self { mean, shift, a, b, height, squeeze, largest } = *self;
        // Candidates are counted from here, which keeps their last digits beyond 2⁵³.
        let base = mean.floor();
        let fraction = mean - base;
        let attempt = inlined!(|scope: &mut Scope<E>, cursor: &mut Cursor<E>| {
            let [first, second, ..] = cursor.block::<u64>();
            let (u, v) = (unit::<E, f64>(first) - 0.5, unit::<E, f64>(second) + unit_step::<f64>());
            let edge = -u.abs() + 0.5;
            let stretch = a / edge;
            let offset = stretch.mul_add(2.0, b).mul_add(u, fraction + shift).floor();
            let (k, is_squeezed) = (base + offset, edge.ge(0.07) & v.le(squeeze));
            let is_accepted = scope.when(
                !is_squeezed & k.ge(0.0) & k.le(largest),
                is_squeezed,
                inlined!(|scope| log(v * height / (stretch / edge + b)).le(log_density(scope, k, offset - fraction))),
            );
            (is_accepted, offset)
        });
        base.cast::<i64>() + until_accepted(scope, cursor, (Value::splat(false), Value::splat(0.0)), attempt).cast()
    }
}

/// [`log_poisson`], whose code then exists once.
struct LogPoisson;

impl Formula for LogPoisson {
    const NAME: &'static str = "log_poisson";
    type Inputs = (f64, f64, f64);
    type Outputs = f64;

    #[inline(always)]
    fn apply<E: Executor>(_: &mut Scope<E>, (k, mean, excess): Values<E, Self::Inputs>) -> Double<E> {
        log_poisson(k, mean, excess)
    }
}

/// A count by the method that suits its mean.
#[inline(always)]
fn by_size<E: Executor>(
    scope: &mut Scope<E>,
    cursor: &mut Cursor<E>,
    mean: Double<E>,
    small: impl Fn(&mut Scope<E>, &mut Cursor<E>) -> Value<E, i64>,
    large: impl Fn(&mut Scope<E>, &mut Cursor<E>) -> Value<E, i64>,
) -> Value<E, i64> {
    let (is_small, mut first, mut second) = (mean.lt(LARGE_MEAN), *cursor, *cursor);
    let state = (Value::splat(0), cursor.position);
    let state = scope.when(is_small, state, inlined!(|scope| (small(scope, &mut first), first.position)));
    let (count, position) =
        scope.when(!is_small, state, inlined!(|scope| (large(scope, &mut second), second.position)));
    cursor.position = position;
    count
}

pub(super) struct Poisson;

impl Sampler for Poisson {
    const NAME: &'static str = "poisson";
    const PARAMETERS: &'static [&'static str] = &["mean"];
    const RULE: &'static str = "use a mean from 0 to 9e18, so that the counts fit i64";
    const SHARE: usize = 1;
    type Word = u64;
    type Raw = f64;
    type Parameters = f64;
    type Output = i64;

    #[inline(always)]
    fn accepts<E: Executor>(mean: Double<E>) -> Mask<E> {
        is_within(mean, 9e18)
    }

    #[inline(always)]
    fn finish<E: Executor>(
        scope: &mut Scope<E>,
        cursor: &mut Cursor<E>,
        _: Double<E>,
        mean: Double<E>,
    ) -> Value<E, i64> {
        let small = inlined!(|scope: &mut Scope<E>, cursor: &mut Cursor<E>| {
            by_inversion(scope, cursor, exp(-mean), (Value::splat(1.0), 0.0, mean))
        });
        let large = inlined!(|scope: &mut Scope<E>, cursor: &mut Cursor<E>| {
            let b = mean.sqrt().mul_add(2.53, 0.931);
            let hat = Hat {
                mean,
                shift: 0.43,
                a: b.mul_add(0.02483, -0.059),
                b,
                height: Value::splat(1.1328) / (b - 3.4) + 1.1239,
                squeeze: Value::splat(-3.6224) / (b - 2.0) + 0.9277,
                largest: Value::splat(i64::MAX as f64),
            };
            hat.sample(scope, cursor, inlined!(|scope, k, excess| scope.call::<LogPoisson>((k, mean, excess))))
        });
        by_size(scope, cursor, mean, small, large)
    }
}

pub(super) struct Binomial;

impl Sampler for Binomial {
    const NAME: &'static str = "binomial";
    const PARAMETERS: &'static [&'static str] = &["trials", "p"];
    const RULE: &'static str = "use trials that are not negative, and a p from 0 to 1";
    const SHARE: usize = 1;
    type Word = u64;
    type Raw = f64;
    type Parameters = (i64, f64);
    type Output = i64;

    #[inline(always)]
    fn accepts<E: Executor>((trials, p): Values<E, Self::Parameters>) -> Mask<E> {
        trials.ge(Value::splat(0)) & is_within(p, 1.0)
    }

    #[inline(always)]
    fn finish<E: Executor>(
        scope: &mut Scope<E>,
        cursor: &mut Cursor<E>,
        _: Double<E>,
        (trials, p): Values<E, Self::Parameters>,
    ) -> Value<E, i64> {
        // The rarer outcome is counted.
        let (n, is_flipped) = (trials.cast::<f64>(), p.gt(0.5));
        let p = is_flipped.select(-p + 1.0, p);
        let (mean, q) = (n * p, -p + 1.0);
        let small = inlined!(|scope: &mut Scope<E>, cursor: &mut Cursor<E>| {
            by_inversion(scope, cursor, exp(n * log1p(-p)), (n, 1.0, p / q))
        });
        let large = inlined!(|scope: &mut Scope<E>, cursor: &mut Cursor<E>| {
            let std = (mean * q).sqrt();
            let b = std.mul_add(2.53, 1.15);
            let hat = Hat {
                mean,
                shift: 0.5,
                a: b.mul_add(0.0248, p.mul_add(0.01, -0.0873)),
                b,
                height: (Value::splat(5.1) / b + 2.83) * std,
                squeeze: Value::splat(-4.2) / b + 0.92,
                largest: n,
            };
            // But for a constant factor, successes and failures are two Poisson counts with the sum n.
            let weight = inlined!(|scope: &mut Scope<E>, k: Double<E>, excess: Double<E>| {
                scope.call::<LogPoisson>((k, mean, excess)) + scope.call::<LogPoisson>((n - k, n - mean, -excess))
            });
            let mode = (mean + p).floor();
            let peak = weight(scope, mode, mode - mean);
            hat.sample(scope, cursor, inlined!(|scope, k, excess| weight(scope, k, excess) - peak))
        });
        let count = by_size(scope, cursor, mean, small, large);
        is_flipped.select(trials - count, count)
    }
}
