//! Keeping the past of an array: the last few values, or every k-th. Both work in a plan and outside one.

use super::{Counter, Part, State, Visitor};
use crate::layout::Layout;
use crate::ops::{Pairwise, PairwiseOp};
use crate::{Argument, Device, Element, Integer, NDArray, Order, Result, View, bail, s};

/// The last values of an array, for delays.
#[derive(Clone, Debug)]
pub struct Ring<T: Element> {
    rows: NDArray<T>,
    pushes: Counter,
}

impl<T: Element> Ring<T> {
    /// A ring of `len` values, which are all `past` at first.
    ///
    /// # Errors
    /// If `len` is 0.
    pub fn new(len: usize, past: &View<'_, T>) -> Result<Self> {
        if len == 0 {
            bail!(Argument, "a ring holds at least one value");
        }
        let rows = past.raw().with(past.raw().layout.broadcast(&[&[len], past.shape()].concat())?);
        Ok(Self { rows: NDArray::wrap(rows.copy(Layout::dense(rows.shape(), Order::C)?)?), pushes: Counter::default() })
    }

    /// The row of the value with that delay, which is at most the ring's length less one.
    fn row(&self, delay: usize) -> Result<NDArray<i64>> {
        let len = self.rows.shape()[0] as u64;
        self.pushes.array(self.rows.device(), move |pushes| Ok(((pushes % len + len - 1 - delay as u64) % len) as i64))
    }

    /// Adds a value, which is broadcast, in the place of the oldest.
    pub fn push<'v>(&mut self, value: impl Into<Argument<'v, T>>) -> Result<()> {
        let oldest = self.row(self.rows.shape()[0] - 1)?;
        self.rows.unshared()?.put_row("push", &oldest, value.into()).map(|()| self.pushes.advance())
    }

    /// The value that `delay` others have followed. 0 is the newest.
    ///
    /// # Errors
    /// If the ring is too short for that.
    pub fn delayed(&self, delay: usize) -> Result<NDArray<T>> {
        if delay >= self.rows.shape()[0] {
            bail!(Index, "delayed: a ring of {} values has none with the delay {delay}", self.rows.shape()[0]);
        }
        self.rows.take(&self.row(delay)?, 0)
    }

    /// As [`delayed`](Self::delayed), with a delay for each element. One that is negative or too long is an index out
    /// of range.
    pub fn delayed_each<I: Integer>(&self, delays: &View<'_, I>) -> Result<NDArray<T>> {
        let (len, delays) =
            (self.rows.shape()[0] as i64, delays.broadcast_to(&self.rows.shape()[1..])?.lazy().cast::<i64>());
        let is_held = delays.pairwise(PairwiseOp::Gte, 0)? & delays.pairwise(PairwiseOp::Lt, len)?;
        // A negative row counts from the end.
        let rows = is_held.select(self.newest()?.lazy() - delays, len)?.insert_axis(0)?.eval()?;
        self.rows.take_along_axis(&rows, 0)?.squeeze(0)
    }

    /// All values along the first axis, for a kernel to index. That with the delay `d` is `d` rows before the
    /// [`newest`](Self::newest), around the ring.
    pub fn rows(&self) -> &NDArray<T> {
        &self.rows
    }

    /// The row of the newest value, as an array without axes.
    pub fn newest(&self) -> Result<NDArray<i64>> {
        self.row(0)
    }
}

// SAFETY: its parts are its own fields.
unsafe impl<T: Element> State for Ring<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.rows.visit(visitor);
        visitor.0(Part::Counter(&mut self.pushes));
    }
}

/// Every k-th value of an array, on its device.
#[derive(Clone, Debug)]
pub struct Probe<T: Element> {
    rows: NDArray<T>,
    every: u64,
    calls: Counter,
}

impl<T: Element> Probe<T> {
    /// A probe that keeps the last of each `every` values of that shape, and has room for `capacity` of them.
    ///
    /// # Errors
    /// If either number is 0.
    pub fn new(shape: impl AsRef<[usize]>, every: u64, capacity: usize, device: &Device) -> Result<Self> {
        if every == 0 || capacity == 0 {
            bail!(Argument, "a probe cannot keep {capacity} samples, one every {every} steps: give numbers above 0");
        }
        let rows = NDArray::zeros([&[capacity], shape.as_ref()].concat(), device)?;
        Ok(Self { rows, every, calls: Counter::default() })
    }

    /// Offers a value, which is broadcast. In a plan, what only probes need is computed only when they keep it.
    ///
    /// # Errors
    /// If there is no room for it. A plan fails before a run that would come to that.
    pub fn record<'v>(&mut self, value: impl Into<Argument<'v, T>>) -> Result<()> {
        let (every, capacity, device) = (self.every, self.rows.shape()[0] as u64, self.rows.device().clone());
        let (mut rows, calls) = (self.rows.unshared()?, &self.calls);
        calls.every(every, &device, || {
            let row = calls.array(&device, move |calls| match calls.saturating_add(1) / every {
                samples if samples <= capacity => Ok(samples.saturating_sub(1) as i64),
                _ => bail!(Index, "a probe has room for {capacity} samples: give it more, or `clear` it between runs"),
            })?;
            rows.put_row("probe", &row, value.into())
        })?;
        self.calls.advance();
        Ok(())
    }

    /// The values so far, along a new first axis.
    pub fn samples(&self) -> NDArray<T> {
        self.calls.refuse_reading("a step cannot have a probe's samples, since their number changes: use a `Ring`");
        self.rows.slice(s![..(self.calls.value / self.every) as usize])
    }

    /// Forgets the samples. The next is still kept `every` values after the last.
    pub fn clear(&mut self) {
        self.calls.refuse_reading("a step cannot clear a probe: do that between runs");
        self.calls.value %= self.every;
    }
}

// SAFETY: its parts are its own fields.
unsafe impl<T: Element> State for Probe<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.rows.visit(visitor);
        visitor.0(Part::Counter(&mut self.calls));
        visitor.0(Part::Setting(self.every));
    }
}
