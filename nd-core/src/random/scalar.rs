//! Draws inside kernel functions.

use std::marker::PhantomData;

use super::continuous::{Exponential, Gamma, Normal, Uniform};
use super::discrete::{Bernoulli, Binomial, Integers, Poisson};
use super::philox::{Cursor, Word};
use super::sampler::{Sampler, finish_checked, raw_of_item};
use crate::lanes::{Compute, Executor, Scope, Types, Value, Values};
use crate::subset::{Form, Lanes, Val};
use crate::{Element, Fault, Float, Integer, kernel};

/// One draw of a [`Generator`](super::Generator), from [`key`](super::Generator::key). It is an argument for a kernel
/// function, and another key recompiles nothing.
#[kernel(crate = crate)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The generator's seed.
    pub seed: u64,
    /// How many draws the generator has made before.
    pub draw: u64,
}

/// The random numbers of one item, from [`stream()`]. A copy repeats them, so pass it on as `&mut`.
#[kernel(crate = crate)]
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    key: Key,
    index: usize,
    position: u32,
}

/// The stream of the item with that index, which is below 2⁶³. It repeats after 2³² blocks of Philox.
///
/// Its first value is the element `index` of the array that the generator would have drawn in place of the key.
#[kernel(crate = crate)]
pub fn stream(key: Key, index: usize) -> Stream {
    Stream { key, index, position: 0 }
}

/// Uniform in [0, 1).
#[kernel(crate = crate)]
pub fn uniform<T: Float>(stream: &mut Stream) -> T {
    Draw::<Uniform<T>, T, false>(stream, (0f32, 1f32))
}

/// Uniform in [`low`, `high`).
#[kernel(crate = crate)]
pub fn uniform_in<T: Float>(stream: &mut Stream, low: T, high: T) -> T {
    Draw::<Uniform<T>, T, true>(stream, (low, high))
}

/// Any integer from `low` up to but without `high`, each as likely as the others.
#[kernel(crate = crate)]
pub fn integer<T: Integer>(stream: &mut Stream, low: T, high: T) -> T {
    DrawInteger::<T>(stream, low, high)
}

/// Normal, with the mean 0 and the standard deviation 1.
#[kernel(crate = crate)]
pub fn standard_normal<T: Float>(stream: &mut Stream) -> T {
    Draw::<Normal<T::Real, false>, T, false>(stream, (0f32, 1f32))
}

/// Normal, with that mean and standard deviation.
#[kernel(crate = crate)]
pub fn normal<T: Float>(stream: &mut Stream, mean: T, std: T) -> T {
    Draw::<Normal<T::Real, false>, T, true>(stream, (mean, std))
}

/// e to the power of a normal value with that mean and standard deviation.
#[kernel(crate = crate)]
pub fn log_normal<T: Float>(stream: &mut Stream, mean: T, std: T) -> T {
    Draw::<Normal<T::Real, true>, T, true>(stream, (mean, std))
}

/// Exponential, with the mean `scale`.
#[kernel(crate = crate)]
pub fn exponential<T: Float>(stream: &mut Stream, scale: T) -> T {
    Draw::<Exponential<T::Real>, T, true>(stream, scale)
}

/// Gamma, with the shape parameter `alpha` and the mean `alpha * scale`.
#[kernel(crate = crate)]
pub fn gamma<T: Float>(stream: &mut Stream, alpha: T, scale: T) -> T {
    Draw::<Gamma<T::Real>, T, true>(stream, (alpha, scale))
}

/// True with the probability `p`.
#[kernel(crate = crate)]
pub fn bernoulli<T: Float>(stream: &mut Stream, p: T) -> bool {
    Draw::<Bernoulli<T::Real>, bool, true>(stream, p)
}

/// The successes among `trials` that each have the probability `p`.
#[kernel(crate = crate)]
pub fn binomial(stream: &mut Stream, trials: i64, p: f64) -> i64 {
    Draw::<Binomial, i64, true>(stream, (trials, p))
}

/// A Poisson count with that mean.
#[kernel(crate = crate)]
pub fn poisson(stream: &mut Stream, mean: f64) -> i64 {
    Draw::<Poisson, i64, true>(stream, mean)
}

/// A kernel function's values as the parameters `P`.
trait Lower<E: Executor, P: Types> {
    fn lower(self) -> Values<E, P>;
}

impl<E: Executor, T: Element, P: Compute> Lower<E, P> for Val<E, T> {
    #[inline(always)]
    fn lower(self) -> Value<E, P> {
        self.lanes.cast()
    }
}

impl<E: Executor, P: Types, Q: Types, A: Lower<E, P>, B: Lower<E, Q>> Lower<E, (P, Q)> for (A, B) {
    #[inline(always)]
    fn lower(self) -> Values<E, (P, Q)> {
        (self.0.lower(), self.1.lower())
    }
}

/// A sampler with the result `T`, in the form in which `#[kernel]` calls a function. Unless it `CHECKS` its parameters,
/// it leaves a kernel unable to fault.
struct Draw<S, T, const CHECKS: bool>(PhantomData<(S, T)>);

impl<S: Sampler, T: Element, const CHECKS: bool> Draw<S, T, CHECKS> {
    #[inline(always)]
    fn call<E: Executor>(
        stream: &mut Form<E, Stream>,
        parameters: impl Lower<E, S::Parameters>,
        scope: &mut Scope<E>,
    ) -> Val<E, T> {
        let (key, index, position) = (&stream.key, stream.index.lanes, stream.position.read().lanes);
        let cursor = &mut Cursor { seed: key.seed.lanes, draw: key.draw.lanes, index, position };
        let (raw, parameters) = (raw_of_item::<S, E>(cursor), parameters.lower());
        let value = finish_checked::<S, E>(scope, cursor, raw, parameters, CHECKS);
        stream.position.assign::<true>(Val::exact(cursor.position), scope);
        Val::rounded(value)
    }
}

/// The same for [`Integers`], with the word that suits `T`.
struct DrawInteger<T>(PhantomData<T>);

impl<T: Integer> DrawInteger<T> {
    #[inline(always)]
    fn call<E: Executor>(
        stream: &mut Form<E, Stream>,
        low: Val<E, T>,
        high: Val<E, T>,
        scope: &mut Scope<E>,
    ) -> Val<E, T> {
        scope.raise(low.lanes.cast::<T::Numeric>().ge(high.lanes.cast::<T::Numeric>()), Fault::Parameter);
        if const { size_of::<T>() == 8 } {
            Self::with::<E, u64>(stream, (low.lanes.cast(), high.lanes.cast()), scope)
        } else {
            Self::with::<E, u32>(stream, (low.lanes.cast(), high.lanes.cast()), scope)
        }
    }

    #[inline(always)]
    fn with<E: Executor, W: Word>(
        stream: &mut Form<E, Stream>,
        (low, high): (Value<E, W>, Value<E, W>),
        scope: &mut Scope<E>,
    ) -> Val<E, T> {
        let parameters = (Val::<E, W>::exact(low), Val::<E, W>::exact(high - low - Value::of(1)));
        Draw::<Integers<W, W>, T, false>::call(stream, parameters, scope)
    }
}
