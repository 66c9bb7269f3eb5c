//! Draws of whole arrays.

use std::ops::{Bound, RangeBounds};

use super::Key;
use super::builtin::{self, Kernels, kernel_for};
use crate::eval::{Draw, Input, Raw};
use crate::plan::{Counter, ELSEWHERE, Part, State, Visitor, is_recording, refuse_in_step};
use crate::{Argument, DType, Device, Element, Float, Integer, Literal, NDArray, Result, bail};

const STALE_KEY: &str = "a step would repeat the numbers of a generator's `key` or `state`: use `device_key`";

/// A seed, a count of draws, and the device that their arrays are made on.
///
/// Each call is one draw, whatever its size. A parameter is a scalar, or an array that broadcasts to the shape.
///
/// # Errors
/// If a parameter is outside its range, does not broadcast or is on another device, or if the array is too large. Such a
/// call does not count as a draw. On a GPU, the elements of an array of parameters are checked by the launch, so that
/// their error may come only when the result is read.
#[derive(Clone, Debug)]
pub struct Generator {
    seed: Counter,
    draws: Counter,
    device: Device,
}

/// A [`Key`] on a device, from [`Generator::device_key`]. A kernel function takes it for a parameter of that type.
#[derive(Clone, Debug)]
pub struct DeviceKey(pub(crate) [NDArray<u64>; 2]);

// SAFETY: its parts are its own fields.
unsafe impl State for Generator {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.0(Part::Counter(&mut self.seed));
        visitor.0(Part::Counter(&mut self.draws));
    }
}

impl Generator {
    /// A generator that has made no draw.
    pub fn new(seed: u64, device: &Device) -> Self {
        Self::resume(Key { seed, draw: 0 }, device)
    }

    /// The generator whose next draw is `key`.
    pub fn resume(key: Key, device: &Device) -> Self {
        Self { seed: Counter::new(key.seed), draws: Counter::new(key.draw), device: device.clone() }
    }

    /// The next draw, which is all that [`resume`](Self::resume) needs.
    pub fn state(&self) -> Key {
        self.draws.refuse_reading(STALE_KEY);
        self.next()
    }

    fn next(&self) -> Key {
        Key { seed: self.seed.value, draw: self.draws.value }
    }

    /// Where its arrays are made.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Takes the next draw, for a kernel function to make a [`stream`](super::stream()) of for each item.
    pub fn key(&mut self) -> Key {
        _ = refuse_in_step(STALE_KEY);
        let key = self.state();
        self.draws.advance();
        key
    }

    /// The same as arrays on the device. In a plan's step this is a new key each time.
    pub fn device_key(&mut self) -> Result<DeviceKey> {
        self.stored().inspect(|_| self.draws.advance())
    }

    fn stored(&self) -> Result<DeviceKey> {
        Ok(DeviceKey([self.seed.array(&self.device, Ok)?, self.draws.array(&self.device, Ok)?]))
    }

    pub(super) fn skip(&mut self) {
        self.draws.advance();
    }

    pub(super) fn draw(&mut self, kernels: Kernels, dtype: DType, shape: &[usize], given: &[Input<'_>]) -> Result<Raw> {
        let (kernel, stored) =
            (kernel_for(kernels, dtype), is_recording(&self.device).then(|| self.stored()).transpose()?);
        if stored.is_none() {
            refuse_in_step(ELSEWHERE)?;
            self.draws.refuse_reading(ELSEWHERE);
        }
        let stored_key = stored.as_ref().map(|key| key.0.each_ref().map(NDArray::raw));
        let draw = Draw { kernel, key: self.next(), stored_key, parameters: given };
        let array = draw.create(&self.device, shape, dtype).map_err(|error| error.during(kernel.name()))?;
        self.skip();
        Ok(array)
    }

    fn draw_of<T: Element, P: Element, const N: usize>(
        &mut self,
        kernels: Kernels,
        shape: &[usize],
        parameters: [Argument<'_, P>; N],
    ) -> Result<NDArray<T>> {
        self.draw(kernels, T::DTYPE, shape, &parameters.each_ref().map(Argument::as_input)).map(NDArray::wrap)
    }

    /// Uniform in [0, 1).
    pub fn uniform<T: Float>(&mut self, shape: impl AsRef<[usize]>) -> Result<NDArray<T>> {
        self.uniform_in(shape, 0.cast::<T>(), 1.cast::<T>())
    }

    /// Uniform in [`low`, `high`), which have a finite distance above zero.
    pub fn uniform_in<'a, T: Float>(
        &mut self,
        shape: impl AsRef<[usize]>,
        low: impl Into<Argument<'a, T>>,
        high: impl Into<Argument<'a, T>>,
    ) -> Result<NDArray<T>> {
        self.draw_of(builtin::UNIFORM, shape.as_ref(), [low.into(), high.into()])
    }

    /// Integers in a range that is not empty, such as `0..10`, `1..=6` or `..`, each as likely as the others.
    pub fn integers<T: Integer>(
        &mut self,
        shape: impl AsRef<[usize]>,
        range: impl RangeBounds<T>,
    ) -> Result<NDArray<T>> {
        let end = |bound: Bound<&T>, limit: T, inwards: i128| {
            let whole = |x: T| Literal::from(x).whole().expect("it is an integer");
            match bound {
                Bound::Included(&x) => whole(x),
                Bound::Excluded(&x) => whole(x) + inwards,
                Bound::Unbounded => whole(limit),
            }
        };
        let (low, last) = (end(range.start_bound(), T::MIN, 1), end(range.end_bound(), T::MAX, -1));
        if low > last {
            bail!(Argument, "integers: the range {low}..{} is empty: use an end above the start", last + 1);
        }
        let parameters = [low as u64, (last - low) as u64].map(Input::constant);
        self.draw(builtin::INTEGERS, T::DTYPE, shape.as_ref(), &parameters).map(NDArray::wrap)
    }

    /// Normal, with the mean 0 and the standard deviation 1.
    pub fn standard_normal<T: Float>(&mut self, shape: impl AsRef<[usize]>) -> Result<NDArray<T>> {
        self.normal(shape, 0.cast::<T>(), 1.cast::<T>())
    }

    /// Normal, with a finite mean and a finite standard deviation that is not negative.
    pub fn normal<'a, T: Float>(
        &mut self,
        shape: impl AsRef<[usize]>,
        mean: impl Into<Argument<'a, T>>,
        std: impl Into<Argument<'a, T>>,
    ) -> Result<NDArray<T>> {
        self.draw_of(builtin::NORMAL, shape.as_ref(), [mean.into(), std.into()])
    }

    /// e to the power of what [`normal`](Self::normal) gives.
    pub fn log_normal<'a, T: Float>(
        &mut self,
        shape: impl AsRef<[usize]>,
        mean: impl Into<Argument<'a, T>>,
        std: impl Into<Argument<'a, T>>,
    ) -> Result<NDArray<T>> {
        self.draw_of(builtin::LOG_NORMAL, shape.as_ref(), [mean.into(), std.into()])
    }

    /// Exponential, with the mean `scale`, which is finite and not negative.
    pub fn exponential<'a, T: Float>(
        &mut self,
        shape: impl AsRef<[usize]>,
        scale: impl Into<Argument<'a, T>>,
    ) -> Result<NDArray<T>> {
        self.draw_of(builtin::EXPONENTIAL, shape.as_ref(), [scale.into()])
    }

    /// Gamma, with the shape parameter `alpha` above 0 and a `scale` that is not negative. The mean is their product.
    pub fn gamma<'a, T: Float>(
        &mut self,
        shape: impl AsRef<[usize]>,
        alpha: impl Into<Argument<'a, T>>,
        scale: impl Into<Argument<'a, T>>,
    ) -> Result<NDArray<T>> {
        self.draw_of(builtin::GAMMA, shape.as_ref(), [alpha.into(), scale.into()])
    }

    /// True with the probability `p`. A `p` of f64 takes twice the random bits, and so gives other values.
    pub fn bernoulli<'a, P: Float>(
        &mut self,
        shape: impl AsRef<[usize]>,
        p: impl Into<Argument<'a, P>>,
    ) -> Result<NDArray<bool>> {
        let kernels = if P::DTYPE == DType::F64 { builtin::BERNOULLI_DOUBLE } else { builtin::BERNOULLI_SINGLE };
        self.draw_of(kernels, shape.as_ref(), [p.into()])
    }

    /// The successes among `trials` that each have the probability `p`.
    pub fn binomial<'a, P: Float>(
        &mut self,
        shape: impl AsRef<[usize]>,
        trials: impl Into<Argument<'a, i64>>,
        p: impl Into<Argument<'a, P>>,
    ) -> Result<NDArray<i64>> {
        let (trials, p) = (trials.into(), p.into());
        self.draw(builtin::BINOMIAL, DType::I64, shape.as_ref(), &[trials.as_input(), p.as_input()]).map(NDArray::wrap)
    }

    /// Poisson counts, with a mean from 0 to 9 · 10¹⁸.
    pub fn poisson<'a, P: Float>(
        &mut self,
        shape: impl AsRef<[usize]>,
        mean: impl Into<Argument<'a, P>>,
    ) -> Result<NDArray<i64>> {
        self.draw_of(builtin::POISSON, shape.as_ref(), [mean.into()])
    }
}
