//! Running a step once on a copy of its state, to learn what it does.

use foldhash::HashSet;

use super::recording::{Recording, Script, Slot, unrecorded, with_recording};
use super::state::{Part, State, Visitor, each_array, each_counter};
use super::{Counter, Step};
use crate::eval::{Input, Raw, check_same_device};
use crate::layout::Layout;
use crate::{DType, Device, Result, bail};

/// After this many steps at most, each array of the state is back in its first buffer.
const LONGEST_CYCLE: usize = 6;

/// All that a recording depends on of a state.
#[derive(Default)]
pub(super) struct Outline {
    /// Without gaps. Array `i` has slot `i`.
    pub arrays: Vec<(Layout, DType)>,
    counters: usize,
    settings: Vec<u64>,
}

impl Outline {
    fn of(state: &mut dyn State) -> Result<(Self, Device)> {
        let (mut outline, mut arrays) = (Self::default(), Vec::new());
        state.visit(&mut Visitor(&mut |part| match part {
            Part::Array(raw) => arrays.push(raw.clone()),
            Part::Counter(_) => outline.counters += 1,
            Part::Setting(word) => outline.settings.push(word),
        }));
        let Some(device) = arrays.first().map(Raw::device) else { bail!(Recording, "the state has no array") };
        for raw in &arrays {
            check_same_device(device, raw.device())?;
            outline.arrays.push((raw.layout.dense_like()?, raw.dtype));
        }
        Ok((outline, device.clone()))
    }

    /// The layout of the array with that number, if `raw` has its shape and dtype. A `State` may be inconsistent.
    pub fn fitting(&self, number: usize, raw: &Raw) -> Option<&Layout> {
        let (layout, dtype) = self.arrays.get(number)?;
        (layout.shape[..] == *raw.shape() && *dtype == raw.dtype).then_some(layout)
    }

    /// Fails unless a state has the same parts.
    pub fn check(&self, state: &mut dyn State, device: &Device) -> Result<()> {
        let (mut arrays, mut counters, mut settings) = (self.arrays.iter().enumerate(), 0, self.settings.iter());
        let mut check = |part: Part<'_>| {
            match part {
                Part::Array(raw) => {
                    let Some((at, (layout, dtype))) = arrays.next() else { bail!(Recording, "the state has grown") };
                    if (raw.shape(), raw.dtype) != (&layout.shape[..], *dtype) {
                        let (old, new) = (&layout.shape, raw.shape());
                        bail!(
                            Recording,
                            "array {at} of the state has changed from {dtype} {old:?} to {} {new:?}",
                            raw.dtype
                        );
                    }
                    check_same_device(device, raw.device())?;
                }
                Part::Counter(_) => counters += 1,
                Part::Setting(word) if settings.next() == Some(&word) => {}
                Part::Setting(_) => {
                    bail!(Recording, "the state has a list of another length, or another probe or delivery")
                }
            }
            Ok(())
        };
        let mut outcome = Ok(());
        state.visit(&mut Visitor(&mut |part| outcome = outcome.clone().and_then(|()| check(part))));
        outcome?;
        if arrays.len() + settings.len() > 0 || counters != self.counters {
            bail!(Recording, "the state has other parts than were recorded");
        }
        Ok(())
    }
}

/// A recorded step.
pub(super) struct Trial {
    pub device: Device,
    pub outline: Outline,
    pub script: Script,
    /// For each array of the state, the slot that it is in when the step ends. No two are the same.
    pub ends: Vec<usize>,
    /// What each counter gains in a step.
    pub strides: Vec<u64>,
    pub constants: super::step::Constants,
}

impl Trial {
    pub fn run<S: State>(mut state: S, body: impl FnOnce(&mut S, &mut Step) -> Result<()>) -> Result<Self> {
        let (outline, device) = Outline::of(&mut state)?;
        let (script, (ends, strides, constants)) = Recording::of(&device, || {
            let mut step = begin(&mut state, &outline, &device)?;
            body(&mut state, &mut step)?;
            outline.check(&mut state, &device)?;
            let (strides, arrays) = (strides(&mut state, &device)?, arrays_of(&mut state));
            drop(state);
            if arrays.len() != outline.arrays.len()
                || arrays.iter().enumerate().any(|(at, raw)| outline.fitting(at, raw).is_none())
            {
                bail!(Recording, "the state does not visit its parts in the same order each time");
            }
            arrays.iter().try_for_each(|raw| raw.storage().check_faults())?;
            Ok((ends(&arrays, &outline, &device)?, strides, step.constants))
        })?;
        Ok(Self { device, outline, script, ends, strides, constants })
    }
}

fn arrays_of(state: &mut dyn State) -> Vec<Raw> {
    let mut arrays = Vec::new();
    each_array(state, |_, raw| arrays.push(raw.clone()));
    arrays
}

/// Replaces each array by a copy with a slot, and marks the counters.
fn begin(state: &mut dyn State, outline: &Outline, device: &Device) -> Result<Step> {
    // These are the first slots.
    let room = |(layout, dtype): &(Layout, DType)| Raw::uninit(device, layout.clone(), *dtype);
    let (copies, mut outcome) = (outline.arrays.iter().map(room).collect::<Result<Vec<Raw>>>()?, Ok(()));
    each_array(state, |at, raw| {
        if outline.fitting(at, raw).is_some() {
            outcome = outcome.clone().and_then(|()| unrecorded(|| copies[at].assign(Input::Array(raw))));
            *raw = copies[at].clone();
        }
    });
    outcome?;
    let origin = |number, value| with_recording(device, |recording| (recording.mark(number), value));
    each_counter(state, |number, counter| counter.origin = origin(number, counter.value));
    Ok(Step::new(device, Counter { value: 0, origin: origin(0, 0) }))
}

fn strides(state: &mut dyn State, device: &Device) -> Result<Vec<u64>> {
    let mut strides = vec![Some(1)];
    each_counter(state, |number, counter| {
        let is_own = |mark| with_recording(device, |recording| recording.number(Some(mark))) == Some(Some(number));
        let origin = counter.origin.as_ref().filter(|(mark, _)| is_own(mark));
        strides.push(origin.map(|(_, start)| counter.value.wrapping_sub(*start)));
    });
    let Some(strides) = strides.into_iter().collect() else {
        bail!(Recording, "the step replaces a generator, ring, probe or delivery of its state: do that between runs");
    };
    Ok(strides)
}

/// The slot of each array after the step. One that is not all of a slot of its own is copied to a new one.
fn ends(arrays: &[Raw], outline: &Outline, device: &Device) -> Result<Vec<usize>> {
    let working_slot = |raw: &Raw| {
        with_recording(device, |recording| {
            let slot = recording.number(raw.storage().mark.as_ref())?;
            matches!(recording.script.slots[slot], Slot::Working(_)).then_some(slot)
        })?
    };
    let copied = |at: usize| -> Result<usize> {
        Ok(working_slot(&arrays[at].copy(outline.arrays[at].0.clone())?).expect("it has just been made"))
    };
    let mut taken = HashSet::default();
    let end = |(at, raw): (usize, &Raw)| {
        let is_whole = raw.fills_storage() && raw.layout.is_same(&outline.arrays[at].0);
        working_slot(raw).filter(|&slot| is_whole && taken.insert(slot)).map_or_else(|| copied(at), Ok)
    };
    let mut ends = arrays.iter().enumerate().map(end).collect::<Result<Vec<usize>>>()?;
    if cycle(&successors(&ends, ends.iter().max().map_or(0, |&last| last + 1))).is_none() {
        for (at, end) in ends.iter_mut().enumerate().filter(|(at, end)| *at != **end) {
            *end = copied(at)?;
        }
    }
    Ok(ends)
}

/// For each of that many slots, the one whose buffer it has in the next step.
///
/// An array of the state gets the buffer that it has ended in. If that was a temporary's, the temporary gets the buffer
/// that is left over.
pub(super) fn successors(ends: &[usize], slots: usize) -> Vec<usize> {
    let (mut next, taken) = (Vec::from_iter(0..slots.max(ends.len())), HashSet::from_iter(ends));
    next[..ends.len()].copy_from_slice(ends);
    for spare in (0..ends.len()).filter(|slot| !taken.contains(slot)) {
        let temporary = std::iter::successors(Some(spare), |&slot| ends.get(slot).copied()).last();
        next[temporary.unwrap_or(spare)] = spare;
    }
    next
}

/// The steps after which each slot has its first buffer again, unless those are too many.
pub(super) fn cycle(next: &[usize]) -> Option<usize> {
    let returns = |steps: usize| (0..next.len()).all(|slot| (0..steps).fold(slot, |slot, _| next[slot]) == slot);
    (1..=LONGEST_CYCLE).find(|&steps| returns(steps))
}
