//! The order of a step's ops: which are needed when, which are grouped, and which wait for which.

use foldhash::HashMap;

use super::recording::{Op, Script, Slot, Use};
use crate::backend::Command;

/// An op on more bytes than this is worth a launch of its own.
const LARGEST_GROUPED: usize = 64 << 10;
/// The most bytes of a step that are computed ahead.
const MOST_EARLY_BYTES: usize = 128 << 10;

impl Op {
    /// What it can be grouped by, if it is small.
    fn family(&self) -> Option<u64> {
        self.command().filter(|_| self.bytes() <= LARGEST_GROUPED).and_then(Command::family)
    }

    pub fn bytes(&self) -> usize {
        self.outputs.iter().chain(&self.sources).map(|own| own.layout.distinct() * own.dtype.size()).sum()
    }
}

/// Has an op whose results only periodic ops read run only with those. `kept` are the slots that outlast a step.
pub(super) fn spread_periods(script: &mut Script, kept: &[bool]) {
    // The periods in which later ops read each slot, where none stands for all steps.
    let mut wanted: Vec<Option<Vec<usize>>> = kept.iter().map(|&is_kept| is_kept.then(Vec::new)).collect();
    let join = |into: &mut Option<Vec<usize>>, periods: &[usize]| match into {
        Some(own) if own.is_empty() || periods.is_empty() => own.clear(),
        _ => {
            let own = into.get_or_insert_default();
            own.extend(periods);
            own.sort();
            own.dedup();
        }
    };
    for op in script.ops.iter_mut().rev() {
        if op.periods.is_empty() && op.command().is_some() {
            let mut periods = None;
            op.outputs.iter().filter_map(|own| wanted[own.slot].as_ref()).for_each(|later| join(&mut periods, later));
            op.periods = periods.unwrap_or_default();
        }
        op.sources.iter().for_each(|own| join(&mut wanted[own.slot], &op.periods));
    }
}

/// Two numbers that name some memory.
pub(super) type Piece = (usize, usize);

/// For each piece of memory, the last stage that has written it and those that have read it since.
#[derive(Default)]
pub(super) struct Hazards(HashMap<Piece, (Option<usize>, Vec<usize>)>);

impl Hazards {
    /// The stages that one has to follow if it writes and reads those.
    pub fn before(&self, written: &[Piece], read: &[Piece]) -> Vec<usize> {
        let writers = written.iter().chain(read).filter_map(|piece| self.0.get(piece)?.0);
        let readers = written.iter().filter_map(|piece| self.0.get(piece)).flat_map(|(_, readers)| readers);
        writers.chain(readers.copied()).collect()
    }

    pub fn note(&mut self, stage: usize, written: &[Piece], read: &[Piece]) {
        read.iter().for_each(|&piece| self.0.entry(piece).or_default().1.push(stage));
        written.iter().for_each(|&piece| _ = self.0.insert(piece, (Some(stage), Vec::new())));
    }
}

/// The ops in stages. A small one joins the first stage of its kernel that follows all that it depends on.
pub(super) fn stages(ops: &[Op]) -> Vec<Vec<usize>> {
    let (mut stages, mut hazards) = (Vec::<Vec<usize>>::new(), Hazards::default());
    let mut families = HashMap::<u64, Vec<usize>>::default();
    for (at, op) in ops.iter().enumerate() {
        let [written, read] =
            [&op.outputs, &op.sources].map(|uses| Vec::from_iter(uses.iter().map(|own| (own.slot, 0))));
        let last = hazards.before(&written, &read).into_iter().max();
        let stage = op.family().map_or(stages.len(), |family| {
            let own = families.entry(family).or_default();
            let first = own.partition_point(|&stage| Some(stage) <= last);
            own.resize(own.len().max(first + 1), stages.len());
            own[first]
        });
        stages.resize(stages.len().max(stage + 1), Vec::new());
        stages[stage].push(at);
        hazards.note(stage, &written, &read);
    }
    stages
}

/// Which stages need nothing of earlier steps, as a draw of noise does. A graph has each of those once, for all its steps.
pub(super) fn early_stages(script: &Script, stages: &[Vec<usize>], kept: &[bool]) -> Vec<bool> {
    // Whether a slot has to wait for its own step.
    let (mut is_late, mut room) = (kept.to_vec(), MOST_EARLY_BYTES);
    let is_working = |own: &&Use| matches!(script.slots[own.slot], Slot::Working(_));
    let decide = |stage: &Vec<usize>| {
        let ops = || stage.iter().map(|&op| &script.ops[op]);
        let bytes: usize = ops().flat_map(|op| &op.outputs).map(|own| own.extent.1).sum();
        let can_be_early = |op: &Op| {
            let is_free = op.outputs.iter().chain(&op.sources).all(|own| !is_late[own.slot]);
            is_free && op.family().is_some() && op.periods.is_empty() && op.outputs.iter().all(|own| is_working(&own))
        };
        let is_early = bytes <= room && ops().all(can_be_early);
        if is_early {
            room -= bytes;
        } else {
            let touched = ops().flat_map(|op| op.outputs.iter().chain(op.sources.iter().filter(is_working)));
            touched.for_each(|own| is_late[own.slot] = true);
        }
        is_early
    };
    stages.iter().map(decide).collect()
}

/// Drops the edges of a graph that follow from others, so that a chain is seen to be one.
#[derive(Default)]
pub(super) struct Ancestors {
    /// For each stage, bit `i` says that it follows the one that is `i + 1` before it. And it follows all
    /// stages below the number beside that.
    masks: Vec<(u128, usize)>,
}

impl Ancestors {
    /// The stages that the next one has to name, out of all that it must follow.
    pub fn add(&mut self, mut before: Vec<usize>) -> Vec<usize> {
        let (own, mut mask, mut followed) = (self.masks.len(), 0u128, 0);
        before.sort_by_key(|&stage| std::cmp::Reverse(stage));
        before.dedup();
        before.retain(|&stage| {
            let shift = |bits: u128| bits.checked_shl((own - stage - 1) as u32).unwrap_or(0);
            let is_new = mask & shift(1) == 0 && stage >= followed;
            mask |= shift(self.masks[stage].0 << 1 | 1);
            followed = followed.max(self.masks[stage].1);
            is_new
        });
        while followed < own && own - followed <= 128 && mask >> (own - followed - 1) & 1 == 1 {
            followed += 1;
        }
        self.masks.push((mask, followed));
        before
    }
}
