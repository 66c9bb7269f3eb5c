//! A plan's memory, and lending it to the state.
//!
//! A step that replaces an array copies nothing: the slots trade their buffers. Which slot has which is the *phase*.

use foldhash::HashMap;

use super::recording::{Op, Script, Slot, Use};
use super::state::{State, each_array};
use super::trial::{Outline, cycle};
use crate::backend::{Address, Command, Fusion, size_class};
use crate::eval::{Input, Raw};
use crate::layout::Layout;
use crate::storage::Storage;
use crate::{DType, Device, Order, Result};

/// The bytes of the table that a varying element takes, which keeps it aligned as an allocation is.
pub(super) const CELL_BYTES: usize = Fusion::ALIGNMENT as usize;
/// On a GPU, smaller temporaries do not share a buffer, which would keep their launches from overlapping.
const SMALLEST_SHARED: usize = 1 << 20;
/// They do once they have taken this many bytes.
const MOST_UNSHARED: usize = 32 << 20;

/// Where a slot is.
#[derive(Clone, Copy, Default)]
struct Home {
    buffer: usize,
    /// The bytes into it, and those to the slot's place in the next step of a graph.
    start: usize,
    pitch: usize,
}

/// How long a slot's content is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    /// From its first stage to its last.
    Brief,
    /// From the start of a graph, so each step has a copy.
    Early,
    /// Beyond the step.
    Kept,
}

pub(super) struct Buffers {
    /// The first is the table of the varying elements, with a row for each step of a graph.
    buffers: Vec<Raw>,
    /// For each phase, that of each slot.
    homes: Vec<Vec<Home>>,
    pub phase: usize,
}

fn buffer(device: &Device, bytes: usize) -> Result<Raw> {
    Ok(Raw::new(Storage::allocate(device, bytes)?, Layout::dense(&[bytes], Order::C)?, DType::U8))
}

fn add(buffers: &mut Vec<Raw>, new: Raw) -> Home {
    buffers.push(new);
    Home { buffer: buffers.len() - 1, ..Home::default() }
}

/// Gives the temporaries that have no home one, which they take over from each other where they can.
fn house_temporaries(
    device: &Device,
    script: &Script,
    stages: &[Vec<usize>],
    homes: &mut [Option<Home>],
    buffers: &mut Vec<Raw>,
) -> Result<()> {
    let (mut spans, mut free) = (vec![None; homes.len()], HashMap::<usize, Vec<Home>>::default());
    for (at, stage) in stages.iter().enumerate() {
        let uses = stage.iter().flat_map(|&op| script.ops[op].outputs.iter().chain(&script.ops[op].sources));
        for own in uses.filter(|own| homes[own.slot].is_none()) {
            spans[own.slot].get_or_insert((at, at, own.extent.1)).1 = at;
        }
    }
    // In each stage, the slots that begin come before those that end.
    let events = |(slot, span): (usize, Option<_>)| {
        span.into_iter().flat_map(move |(first, last, bytes)| [(first, false, slot, bytes), (last, true, slot, bytes)])
    };
    let mut events: Vec<(usize, bool, usize, usize)> = spans.into_iter().enumerate().flat_map(events).collect();
    events.sort();
    let mut unshared = if device.is_host() { 0 } else { MOST_UNSHARED };
    for (_, ends, slot, bytes) in events {
        let spare = free.entry(size_class(bytes)).or_default();
        if !ends {
            homes[slot] = Some(match spare.pop() {
                Some(home) => home,
                None => add(buffers, buffer(device, size_class(bytes))?),
            });
        } else if bytes < SMALLEST_SHARED && size_class(bytes) <= unshared {
            unshared -= size_class(bytes);
        } else {
            spare.extend(homes[slot]);
        }
    }
    Ok(())
}

impl Buffers {
    /// `next` is the [successor](super::trial::successors) of each slot, and `rows` the most steps in a graph.
    pub fn new(
        device: &Device,
        script: &Script,
        stages: &[Vec<usize>],
        (next, lives): (&[usize], &[Life]),
        rows: usize,
    ) -> Result<Self> {
        let row_bytes = script.varying().count() * CELL_BYTES;
        let (mut buffers, mut cells) = (vec![buffer(device, rows * row_bytes)?], (0..).step_by(CELL_BYTES));
        let mut homes = Vec::new();
        for (slot, life) in script.slots.iter().zip(lives) {
            homes.push(match (slot, life) {
                (Slot::Varying(_), _) => cells.next().map(|start| Home { buffer: 0, start, pitch: row_bytes }),
                (Slot::Constant(raw), _) => Some(add(&mut buffers, raw.clone())),
                (Slot::Working(_), Life::Brief) => None,
                (Slot::Working(bytes), Life::Kept) => Some(add(&mut buffers, buffer(device, *bytes)?)),
                (Slot::Working(bytes), Life::Early) => {
                    let pitch = bytes.next_multiple_of(CELL_BYTES);
                    Some(Home { pitch, ..add(&mut buffers, buffer(device, rows * pitch)?) })
                }
            });
        }
        house_temporaries(device, script, stages, &mut homes, &mut buffers)?;
        // No op uses a slot that is still without a home.
        let first: Vec<Home> = homes.into_iter().map(Option::unwrap_or_default).collect();
        let phases = std::iter::successors(Some(first), |homes| Some(next.iter().map(|&slot| homes[slot]).collect()));
        Ok(Self { buffers, homes: phases.take(cycle(next).expect("the trial has seen to that")).collect(), phase: 0 })
    }

    pub fn phases(&self) -> usize {
        self.homes.len()
    }

    pub fn table(&self) -> Address {
        self.buffers[0].address()
    }

    /// The buffer of a slot that many steps ahead, and how many bytes into it the slot starts.
    pub fn piece(&self, slot: usize, ahead: usize) -> (usize, usize) {
        let Home { buffer, start, pitch } = self.homes[(self.phase + ahead) % self.phases()][slot];
        (buffer, start + ahead * pitch)
    }

    fn locate(&self, slot: usize, ahead: usize) -> (&Raw, usize) {
        let (buffer, start) = self.piece(slot, ahead);
        (&self.buffers[buffer], start)
    }

    /// An op's launch, for that many steps ahead.
    pub fn bind(&self, op: &Op, command: &dyn Command, ahead: usize) -> Box<dyn Command> {
        command.moved(&|address| {
            let mut uses = op.outputs.iter().chain(&op.sources);
            uses.find(|own| address.wrapping_sub(own.extent.0) < own.extent.1 as u64).map_or(address, |own| {
                let (raw, start) = self.locate(own.slot, ahead);
                raw.storage().address + start as u64 + (address - own.extent.0)
            })
        })
    }

    /// Operands in the next step.
    pub fn arrays(&self, uses: &[Use]) -> Vec<Raw> {
        let array = |own: &Use| {
            let (raw, start) = self.locate(own.slot, 0);
            let offset = own.layout.offset + (start / own.dtype.size()) as isize;
            raw.retyped(Layout { offset, ..own.layout.clone() }, own.dtype)
        };
        uses.iter().map(array).collect()
    }

    /// Moves what a user has put in the state to the buffers. One that a user still holds is left to them and replaced.
    pub fn take_back(
        &mut self,
        state: &mut dyn State,
        outline: &Outline,
        on_replacing: &mut dyn FnMut(),
    ) -> Result<()> {
        let mut take = |slot: usize, raw: &mut Raw| -> Result<()> {
            let Some(layout) = outline.fitting(slot, raw) else { return Ok(()) };
            let (number, _) = self.piece(slot, 0);
            let home = &mut self.buffers[number];
            let is_lent = raw.shares_storage(home) && raw.layout.is_same(layout);
            if home.users() > 1 + usize::from(is_lent) {
                *home = buffer(home.device(), home.storage().bytes)?;
                on_replacing();
            } else if is_lent {
                return Ok(());
            }
            home.storage().forget_faults();
            let own = home.retyped(layout.clone(), raw.dtype);
            own.assign(Input::Array(raw)).map(|()| *raw = own)
        };
        let mut outcome = Ok(());
        each_array(state, |slot, raw| outcome = outcome.clone().and_then(|()| take(slot, raw)));
        outcome
    }

    /// Drops the doubts of earlier runs, of which the player has taken note.
    pub fn forget_faults(&self) {
        let own = self.buffers.iter().filter(|raw| raw.storage().is_doubtful());
        own.for_each(|raw| raw.storage().forget_faults());
    }

    /// Gives the state the buffers of the present phase, whose content is in doubt as far as that of `ledger` is.
    pub fn lend(&self, state: &mut dyn State, outline: &Outline, ledger: &Storage) -> Result<()> {
        let mut outcome = Ok(());
        each_array(state, |slot, raw| {
            let Some(layout) = outline.fitting(slot, raw) else { return };
            let home = self.locate(slot, 0).0;
            if !raw.shares_storage(home) {
                *raw = home.retyped(layout.clone(), raw.dtype);
            }
            outcome = outcome.clone().and(home.storage().inherit(ledger));
        });
        outcome
    }
}
