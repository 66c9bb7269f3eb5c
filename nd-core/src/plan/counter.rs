//! Counts that the host keeps, and that grow by the same amount in each step.
//!
//! The step's number, a generator's draws and a ring's position are such. So the host knows them for all steps ahead,
//! and no launch has to count.

use std::fmt;

use super::recording::{ELSEWHERE, Mark, Slot, refuse_in_step, unrecorded, with_recording};
use crate::backend::repeated;
use crate::eval::{Input, Raw};
use crate::layout::Layout;
use crate::storage::Storage;
use crate::{Device, Element, NDArray, Order, Result};

#[derive(Clone, Default)]
pub(crate) struct Counter {
    pub value: u64,
    /// In a recording, its number there and its value at the start.
    pub(super) origin: Option<(Mark, u64)>,
}

/// A counter's value at some point of a step.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub counter: usize,
    /// What it has gained since the step's start.
    pub offset: u64,
}

/// The bits of an element, repeated to fill a word, as a function of a reading.
pub(super) struct Varying {
    pub reading: Reading,
    pub bits: Box<dyn Fn(u64) -> Result<u64> + Send>,
}

/// Ends whenever one more than the reading is a multiple of its length.
pub(super) struct Period {
    pub reading: Reading,
    pub len: u64,
}

impl Period {
    pub fn ends(len: u64, count: u64) -> bool {
        count % len == len - 1
    }
}

impl Counter {
    pub fn new(value: u64) -> Self {
        Self { value, origin: None }
    }

    #[inline]
    pub fn advance(&mut self) {
        self.value = self.value.wrapping_add(1);
    }

    /// Fails a recording that would keep the present value for all steps.
    pub fn refuse_reading(&self, reason: &str) {
        _ = self.origin.iter().try_for_each(|(mark, _)| mark.refuse(reason));
    }

    /// Where it is in a step, if one is being recorded.
    fn reading(&self, device: &Device) -> Result<Option<Reading>> {
        let mark = self.origin.as_ref().map(|(mark, _)| mark);
        let read = with_recording(device, |recording| match (recording.number(mark), &self.origin) {
            (Some(counter), Some((_, start))) => Ok(Reading { counter, offset: self.value.wrapping_sub(*start) }),
            _ => recording.refuse("the step uses a generator, ring, probe or delivery that is not in its state"),
        });
        match read {
            Some(reading) => reading.map(Some),
            None => refuse_in_step(ELSEWHERE)
                .and_then(|()| mark.map_or(Ok(()), |mark| mark.refuse(ELSEWHERE)))
                .map(|()| None),
        }
    }

    /// An array without axes, which has what `of` gives for the value. In a plan that holds in each step.
    ///
    /// If `of` fails for one value, it does for all above.
    pub fn array<T: Element>(
        &self,
        device: &Device,
        of: impl Fn(u64) -> Result<T> + Send + 'static,
    ) -> Result<NDArray<T>> {
        let (reading, now) = (self.reading(device)?, of(self.value)?);
        let mut storage = Storage::allocate(device, size_of::<T>())?;
        let bits = Box::new(move |count| of(count).map(|value| repeated(T::DTYPE, value.to_word())));
        storage.mark =
            reading.and_then(|reading| with_recording(device, |own| own.add(Slot::Varying(Varying { reading, bits }))));
        let array = Raw::new(storage, Layout::dense(&[], Order::C)?, T::DTYPE);
        unrecorded(|| array.assign(Input::constant(now))).map(|()| NDArray::wrap(array))
    }

    /// Runs `body` if one more than the value is a multiple of `len`. In a plan that holds in each step.
    ///
    /// `body` only writes arrays in place, and may run in a trial whatever the value.
    pub(super) fn every(&self, len: u64, device: &Device, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(reading) = self.reading(device)? else {
            return if Period::ends(len, self.value) { body() } else { Ok(()) };
        };
        let first = with_recording(device, |recording| recording.script.ops.len()).unwrap_or(0);
        body()?;
        with_recording(device, |recording| {
            let script = &mut recording.script;
            if len > 1 {
                script.ops[first..].iter_mut().for_each(|op| op.periods.push(script.periods.len()));
                script.periods.push(Period { reading, len });
            }
        });
        Ok(())
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
