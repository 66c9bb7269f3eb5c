//! Sorting rows. Each element becomes a word of its key, with its position below that if it is wanted.

#[cfg(target_arch = "x86_64")]
mod network;
#[cfg(target_arch = "x86_64")]
mod quick;
mod radix;
#[cfg(target_arch = "x86_64")]
mod vector;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use nd_core::backend::SortLaunch;
use nd_core::{Result, inlined};

pub(super) use self::radix::Span;
use super::key::{Key, Word};
use super::{Elements, Temporary};
use crate::Cpu;
use crate::threads::Team;

/// What an element of a sort costs, and of a selection, in bytes moved.
const WORK: (usize, usize) = (128, 8);
/// The elements that a selection passes over at once if none of them is good enough.
const BLOCK: usize = 32;
/// From this many words, several threads are faster than one.
const MANY: usize = 20_000;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cpu: &Cpu, launch: &SortLaunch) -> Result<()> {
    let is_plain = launch.positions.is_none() && launch.keep == launch.len;
    // SAFETY: as the caller promises. The words have room for a key, and for a position in their low bits.
    unsafe {
        match (launch.input.dtype.size(), is_plain, launch.len <= 1 << 32) {
            (1, true, _) => sort::<u8, u32, 0>(cpu, launch),
            (2, true, _) => sort::<u16, u32, 0>(cpu, launch),
            (4, true, _) => sort::<u32, u32, 0>(cpu, launch),
            (_, true, _) => sort::<u64, u64, 0>(cpu, launch),
            (1, ..) => sort::<u8, u64, 48>(cpu, launch),
            (2, ..) => sort::<u16, u64, 48>(cpu, launch),
            (4, _, true) => sort::<u32, u64, 32>(cpu, launch),
            (4, ..) => sort::<u32, u128, 64>(cpu, launch),
            _ => sort::<u64, u128, 64>(cpu, launch),
        }
    }
}

unsafe fn sort<B: Word, W: Word, const LOW: u32>(cpu: &Cpu, launch: &SortLaunch) -> Result<()> {
    let SortLaunch { rows, len, keep, .. } = *launch;
    let selects = LOW > 0 && keep <= len / 8;
    let run = |rows: Range<usize>, team: Option<&Team>| {
        let room = Temporary::<W>::new(cpu, if selects { 2 * keep + 2 * BLOCK } else { 2 * len })?;
        for row in rows {
            // SAFETY: the row exists, and its outputs and the room are this thread's.
            unsafe {
                let elements = Elements::new(launch.input.address).run(row * len, len);
                let own =
                    Row::<B, W, LOW> { cpu, launch, team, key: Key::new(launch.key), elements, words: room.elements };
                if selects {
                    own.select()
                } else {
                    own.sort()
                }
                own.write(row * keep);
            }
        }
        Ok(())
    };
    if !selects && len >= MANY && rows < 2 * cpu.team.threads() {
        return run(0..rows, Some(&cpu.team));
    }
    cpu.team.try_share(rows, (rows * len).saturating_mul(if selects { WORK.1 } else { WORK.0 }), |rows| run(rows, None))
}

/// Some words, and as much room. They move back and forth, and the bits below `low` are left as they are.
#[derive(Clone, Copy)]
pub(super) struct Run<W> {
    pub words: Elements<W>,
    pub spare: Elements<W>,
    pub len: usize,
    pub low: u32,
    /// Whether the sorted words are wanted in the spare room.
    pub ends_in_spare: bool,
}

impl<W> Run<W> {
    /// A part of the run after its words have moved.
    fn moved(&self, start: usize, len: usize) -> Self {
        Self {
            words: self.spare.from(start),
            spare: self.words.from(start),
            len,
            low: self.low,
            ends_in_spare: !self.ends_in_spare,
        }
    }

    /// Brings sorted words to where they are wanted.
    ///
    /// # Safety
    /// Both places have `len` words, and nothing else uses them.
    unsafe fn settle(&self) {
        if self.ends_in_spare {
            // SAFETY: as the caller promises.
            unsafe { self.spare.0.copy_from_nonoverlapping(self.words.0, self.len) };
        }
    }
}

/// `LOW` is the bits of a word that hold the position.
struct Row<'a, B, W, const LOW: u32> {
    cpu: &'a Cpu,
    launch: &'a SortLaunch,
    team: Option<&'a Team>,
    key: Key<B>,
    elements: &'a [B],
    words: Elements<W>,
}

#[inline(always)]
fn word<B: Word, W: Word, const LOW: u32>(key: B, position: usize) -> W {
    W::of(key.above(0)).shifted(LOW) | if LOW > 0 { W::of(position as u64) } else { W::ZERO }
}

impl<B: Word, W: Word, const LOW: u32> Row<'_, B, W, LOW> {
    /// Runs an [`inlined!`] closure on parts of `0..len`, compiled for the device's instruction set.
    #[inline(always)]
    fn each_part(&self, len: usize, body: impl Fn(Range<usize>) + Sync) {
        // SAFETY: the machine has that instruction set.
        let part = |part: Range<usize>| unsafe { self.cpu.isa.enter(inlined!(|| body(part))) };
        match self.team {
            Some(team) => team.share(len, len * 16, part),
            None => part(0..len),
        }
    }

    unsafe fn sort(&self) {
        let (len, least, greatest) = (self.elements.len(), AtomicU64::new(u64::MAX), AtomicU64::new(0));
        self.each_part(
            len,
            inlined!(|part: Range<usize>| {
                let (key, words, mut range) = (self.key, self.words, (!B::ZERO, B::ZERO));
                for (at, &element) in part.clone().zip(&self.elements[part]) {
                    let key = key.of(element);
                    range = (range.0.min(key), range.1.max(key));
                    // SAFETY: there is a word for each element.
                    unsafe { words.at(at).write(word::<B, W, LOW>(key, at)) };
                }
                least.fetch_min(range.0.above(0), Ordering::Relaxed);
                greatest.fetch_max(range.1.above(0), Ordering::Relaxed);
            }),
        );
        let run = Run { words: self.words, spare: self.words.from(len), len, low: LOW, ends_in_spare: false };
        let span = Span::new((least.into_inner(), greatest.into_inner()));
        #[cfg(target_arch = "x86_64")]
        if const { size_of::<W>() <= 8 }
            && matches!(self.cpu.isa, crate::Isa::Avx2 | crate::Isa::Avx512)
            // A quicksort has to order the positions too, however narrow the keys are.
            && !(LOW > 0 && span.takes_two_passes(len))
        {
            // SAFETY: the machine has AVX2, and there is room for two words for each element.
            return unsafe { quick::sort(run, self.team) };
        }
        // SAFETY: there is room for two words for each element.
        unsafe { run.sort(span, self.team) }
    }

    /// Collects what beats the worst of the best so far, and thins that out whenever it has doubled.
    unsafe fn select(&self) {
        let (keep, key, words) = (self.launch.keep, self.key, self.words);
        // SAFETY: there is room for twice the best and two blocks, and the machine has that instruction set.
        unsafe {
            let thin = |len: usize| B::of(words.run_mut(0, len).select_nth_unstable(keep - 1).1.above(LOW));
            let first = keep.max(BLOCK).min(self.elements.len());
            (0..first).for_each(|at| words.at(at).write(word::<B, W, LOW>(key.of(self.elements[at]), at)));
            let len = self.cpu.isa.enter(inlined!(|| {
                let (mut worst, mut len) = (thin(first), keep);
                let (blocks, rest) = self.elements[first..].as_chunks::<BLOCK>();
                for (start, block) in (first..).step_by(BLOCK).zip(blocks) {
                    let (mut keys, mut better) = (*block, 0u32);
                    for (at, own) in keys.iter_mut().enumerate() {
                        *own = key.of(*own);
                        better |= u32::from(*own < worst) << at;
                    }
                    while better != 0 {
                        let at = better.trailing_zeros() as usize;
                        words.at(len).write(word::<B, W, LOW>(keys[at], start + at));
                        (len, better) = (len + 1, better & (better - 1));
                    }
                    if len >= 2 * keep {
                        (worst, len) = (thin(len), keep);
                    }
                }
                for (at, &element) in (self.elements.len() - rest.len()..).zip(rest) {
                    words.at(len).write(word::<B, W, LOW>(key.of(element), at));
                    len += usize::from(key.of(element) < worst);
                }
                len
            }));
            words.run_mut(0, len).sort_unstable();
        }
    }

    /// Turns the sorted words into the outputs, from that element on.
    unsafe fn write(&self, first: usize) {
        let values = self.launch.values.map(|address| Elements::<B>::new(address).from(first));
        let positions = self.launch.positions.map(|address| Elements::<i64>::new(address).from(first));
        // SAFETY: the words that are kept have been written, and each has a place in the outputs.
        unsafe {
            let words = self.words.run(0, self.launch.keep);
            self.each_part(
                words.len(),
                inlined!(|part: Range<usize>| {
                    let (key, words) = (self.key, part.clone().zip(&words[part]));
                    let position = |word: W| (word & !(!W::ZERO).shifted(LOW)).above(0) as usize;
                    if let Some(positions) = positions {
                        words.clone().for_each(|(at, &word)| positions.at(at).write(position(word) as i64));
                    }
                    if let Some(values) = values {
                        words.for_each(|(at, &word)| values.at(at).write(key.element(B::of(word.above(LOW)))));
                    }
                }),
            );
            // Elements that share a key have lost their bits. They are taken anew, in their order.
            let Some(values) = values else { return };
            for shared in self.key.shared() {
                let start = words.partition_point(|word| word.above(LOW) < shared.above(0));
                let places = (start..words.len()).take_while(|&at| words[at].above(LOW) == shared.above(0));
                let originals = self.elements.iter().filter(|&&element| self.key.of(element) == shared);
                places.zip(originals).for_each(|(at, &element)| values.at(at).write(element));
            }
        }
    }
}
