//! Quicksort with AVX2, of whole words of 32 or 64 bits.

use std::sync::Mutex;

use nd_core::backend::lock;

use super::vector::Vector;
use super::{Run, WORK, network};
use crate::threads::Team;
use crate::toolkit::key::Word;

/// A run, and what is known of it.
#[derive(Clone, Copy)]
struct Part<W> {
    run: Run<W>,
    /// No word is outside these. They meet on a run of equal words, which ends its splitting.
    bounds: (W, W),
    /// How many more times it may be split, which limits the cost of bad pivots.
    splits: u32,
}

/// # Safety
/// The machine has AVX2. Both places of the run have its words, and nothing else uses them.
pub(super) unsafe fn sort<W: Word>(run: Run<W>, team: Option<&Team>) {
    let whole = Part { run, bounds: (W::ZERO, !W::ZERO), splits: 2 * run.len.max(1).ilog2() };
    // SAFETY: as the caller promises. Parts do not overlap.
    unsafe {
        let Some(team) = team.filter(|team| team.threads() > 1) else { return whole.sort() };
        let (mut parts, work) = (vec![whole], run.len.saturating_mul(WORK.0));
        for _ in 0..team.threads().ilog2() + 3 {
            let halves = Mutex::new(Vec::with_capacity(2 * parts.len()));
            team.share(parts.len(), work, |own| {
                for pair in parts[own].iter().filter_map(|part| part.split_or_finish()) {
                    lock(&halves).extend(pair);
                }
            });
            parts = std::mem::take(&mut lock(&halves));
            // A thread then goes on with the words that are in its cache.
            parts.sort_unstable_by_key(|part| part.run.words.0);
        }
        team.share(parts.len(), work, |own| parts[own].iter().for_each(|part| part.sort()));
    }
}

#[inline(always)]
fn median<W: Word>([a, b, c]: [W; 3]) -> W {
    a.min(b).max(a.max(b).min(c))
}

impl<W: Word> Part<W> {
    #[target_feature(enable = "avx2,popcnt")]
    unsafe fn sort(mut self) {
        // SAFETY: see `sort`.
        unsafe {
            while let Some([low, high]) = self.split_or_finish() {
                low.sort();
                self = high;
            }
        }
    }

    /// Splits the words at a pivot, or else leaves them sorted in their final place.
    #[inline]
    #[target_feature(enable = "avx2,popcnt")]
    unsafe fn split_or_finish(&self) -> Option<[Self; 2]> {
        let (Self { run, bounds: (least, greatest), splits }, lanes) = (*self, Vector::<W>::LANES);
        // SAFETY: see `sort`.
        unsafe {
            if (lanes..=network::LARGEST * lanes).contains(&run.len) {
                network::sort(run.words.0, if run.ends_in_spare { run.spare.0 } else { run.words.0 }, run.len);
            } else if least == greatest {
                run.settle();
            } else if run.len < lanes || splits == 0 {
                run.words.run_mut(0, run.len).sort_unstable();
                run.settle();
            } else {
                let sample = |nth: usize| *run.words.at(run.len / 18 * (2 * nth + 1));
                let three = |first: usize| median([sample(first), sample(first + 3), sample(first + 6)]);
                let pivot = median([three(0), three(1), three(2)]).min(greatest.minus(W::of(1)));
                let (low, above) = (partition(run, pivot), pivot.minus(!W::ZERO));
                return Some([
                    Self { run: run.moved(0, low), bounds: (least, pivot), splits: splits - 1 },
                    Self { run: run.moved(low, run.len - low), bounds: (above, greatest), splits: splits - 1 },
                ]);
            }
        }
        None
    }
}

/// Moves the words to the spare room: those up to the pivot to its start, and the rest to its end. Counts the former.
#[inline(always)]
unsafe fn partition<W: Word>(Run { words, spare, len, .. }: Run<W>, pivot: W) -> usize {
    let (lanes, mut low, mut high) = (Vector::<W>::LANES, 0, len);
    // SAFETY: see `sort`. Each word or vector is stored at both ends of the gap, which is a whole number of them.
    unsafe {
        for &word in words.run(len - len % lanes, len % lanes) {
            spare.at(low).write(word);
            spare.at(high - 1).write(word);
            (low, high) = (low + usize::from(word <= pivot), high - usize::from(word > pivot));
        }
        let pivots = Vector::load([pivot; 8].as_ptr());
        for at in 0..len / lanes {
            let (vector, above) = Vector::load(words.at(at * lanes)).parted(pivots);
            vector.store(spare.at(low));
            vector.store(spare.at(high - lanes));
            (low, high) = (low + lanes - above, high - above);
        }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Isa;
    use crate::toolkit::Elements;

    #[test]
    fn a_part_is_sorted_when_its_splits_run_out() {
        for splits in (0..4).filter(|_| Isa::Avx2.is_available()) {
            let mut room = Vec::from_iter((0..4000u32).map(|at| at * 7919 % 2000));
            let words = Elements(room.as_mut_ptr());
            let run = Run { words, spare: words.from(2000), len: 2000, low: 0, ends_in_spare: false };
            // SAFETY: the machine has AVX2, and the room has both places.
            unsafe { Part { run, bounds: (0, u32::MAX), splits }.sort() };
            assert_eq!(room[..2000], Vec::from_iter(0..2000));
        }
    }
}
