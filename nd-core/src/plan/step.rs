//! What a step can ask for beside its state.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Counter;
use crate::eval::{Input, Raw, check_same_device};
use crate::{DType, Device, Element, Float, NDArray, Result, View, bail};

/// The dtype and the bits of each named constant.
pub(super) type Constants = BTreeMap<String, (DType, Arc<AtomicU64>)>;

/// The step that is being recorded. What it gives are arrays without axes, whose values are those of each step.
pub struct Step {
    device: Device,
    number: Counter,
    pub(super) constants: Constants,
}

impl Step {
    pub(super) fn new(device: &Device, number: Counter) -> Self {
        Self { device: device.clone(), number, constants: Constants::new() }
    }

    /// The plan's device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// How many steps have come before.
    pub fn number(&self) -> Result<NDArray<u64>> {
        self.schedule(|number| number)
    }

    /// The step's number times `dt`, multiplied in f64. So it does not drift.
    pub fn time<T: Float>(&self, dt: f64) -> Result<NDArray<T>> {
        self.schedule(move |number| (number as f64 * dt).cast())
    }

    /// Any function of the step's number, such as a learning rate. The host calls it ahead of the device, and may do so
    /// more than once for a number.
    pub fn schedule<T: Element>(&self, value: impl Fn(u64) -> T + Send + 'static) -> Result<NDArray<T>> {
        self.number.array(&self.device, move |number| Ok(value(number)))
    }

    /// A value that [`Plan::set`](super::Plan::set) can change between runs.
    ///
    /// # Errors
    /// If the step has given that name another value or dtype.
    pub fn constant<T: Element>(&mut self, name: &str, value: T) -> Result<NDArray<T>> {
        let new = || (T::DTYPE, Arc::new(value.to_word().into()));
        let (dtype, bits) = self.constants.entry(name.into()).or_insert_with(new).clone();
        if (dtype, bits.load(Ordering::Relaxed)) != (T::DTYPE, value.to_word()) {
            bail!(Recording, "the constant {name:?} is given two values: use another name for one");
        }
        self.schedule(move |_| T::from_word(bits.load(Ordering::Relaxed)))
    }

    /// [`View::host_map`] in each step, and once in the recording.
    pub fn host_map<T: Element, U: Element>(
        &self,
        x: &View<'_, T>,
        mut function: impl FnMut(T) -> U + Send + 'static,
    ) -> Result<NDArray<U>> {
        self.on_host(x, x.shape(), move |x| x.host_map(&mut function))
    }

    /// [`View::host_map_rows`] in each step, and once in the recording.
    pub fn host_map_rows<T: Element, U: Element>(
        &self,
        x: &View<'_, T>,
        len: usize,
        mut function: impl FnMut(&[T], &mut [U]) + Send + 'static,
    ) -> Result<NDArray<U>> {
        let shape = [&x.shape()[..x.rank().saturating_sub(1)], &[len]].concat();
        self.on_host(x, &shape, move |x| x.host_map_rows(len, &mut function))
    }

    fn on_host<T: Element, U: Element>(
        &self,
        x: &View<'_, T>,
        shape: &[usize],
        mut function: impl FnMut(&View<'_, T>) -> Result<NDArray<U>> + Send + 'static,
    ) -> Result<NDArray<U>> {
        check_same_device(&self.device, x.device())?;
        let output = Raw::uninit(&self.device, crate::layout::Layout::dense(shape, crate::Order::C)?, U::DTYPE)?;
        let run = move |outputs: &[&Raw], sources: &[&Raw]| {
            outputs[0].assign(Input::Array(function(&View::wrap(sources[0].clone()))?.raw()))
        };
        self.device.on_host("host_map", &[&output], &[x.raw()], Box::new(run)).map(|()| NDArray::wrap(output))
    }
}
