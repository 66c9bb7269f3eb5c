//! Sorting unsigned integers by their high bits. Those that agree in these must be in order already.

use super::{MANY, Run};
use crate::threads::Team;
use crate::toolkit::Elements;
use crate::toolkit::key::Word;

/// The most bits of a digit.
const DIGIT: u32 = 11;
/// Up to this many words are compared.
const FEW: usize = 384;
/// Up to this many bytes are sorted from their lowest digit on, in the cache.
const CACHED: usize = 512 << 10;
/// What a word costs in a pass, in bytes moved.
const WORK: usize = 32;

/// The least of some keys, and how many bits they differ from that by.
#[derive(Clone, Copy)]
pub(in crate::toolkit) struct Span {
    least: u64,
    bits: u32,
}

impl Span {
    pub fn new((least, greatest): (u64, u64)) -> Self {
        Self { least, bits: u64::BITS - (greatest - least).leading_zeros() }
    }

    /// Whether that many words are sorted by one or two digits.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn takes_two_passes(self, len: usize) -> bool {
        len > FEW && self.bits <= 2 * DIGIT
    }
}

impl<W: Word> Run<W> {
    #[inline(always)]
    fn digit(&self, span: Span, shift: u32, bits: u32) -> impl Fn(W) -> usize + Copy + use<W> {
        let (low, mask) = (self.low, (1 << bits) - 1);
        move |word| ((word.above(low) - span.least) >> shift) as usize & mask & ((1 << DIGIT) - 1)
    }

    /// # Safety
    /// Both places have `len` words, and nothing else uses them. The keys lie in the span.
    pub unsafe fn sort(mut self, mut span: Span, team: Option<&Team>) {
        // SAFETY: as the caller promises.
        unsafe {
            let team = team.filter(|team| team.threads() > 1 && self.len >= MANY);
            let digit = DIGIT.min(self.len.max(2).ilog2());
            if self.len <= FEW {
                self.words.run_mut(0, self.len).sort_unstable();
            } else if team.is_none() && span.bits <= 3 * digit && self.len * size_of::<W>() <= CACHED {
                self = self.by_low_digits(span, span.bits.div_ceil(digit));
            } else {
                // A span that was only inherited may be far too wide.
                let keys = self.words.run(0, self.len).iter().map(|word| word.above(self.low));
                if keys
                    .clone()
                    .step_by(self.len / 8)
                    .all(|key| (key ^ keys.clone().next().unwrap_or(0)) >> span.bits.saturating_sub(DIGIT) == 0)
                {
                    span = Span::new(
                        keys.fold((u64::MAX, 0), |(least, greatest), key| (least.min(key), greatest.max(key))),
                    );
                }
                if span.bits > 0 {
                    return self.by_high_digit(span, team);
                }
            }
            self.settle();
        }
    }

    unsafe fn by_low_digits(mut self, span: Span, passes: u32) -> Self {
        let (bits, mut counts) = (span.bits.div_ceil(passes.max(1)), [[0u32; 1 << DIGIT]; 3]);
        let digits = [0, 1, 2].map(|pass| self.digit(span, pass * bits, bits));
        // SAFETY: see `sort`. The counts add up to the length.
        unsafe {
            let words = self.words.run(0, self.len).iter();
            let mut count = |passes: usize| {
                words.clone().for_each(|&word| (0..passes).for_each(|pass| counts[pass][digits[pass](word)] += 1))
            };
            if passes == 3 {
                count(3)
            } else {
                count(2)
            }
            for (starts, digit) in counts.iter_mut().zip(digits).take(passes as usize) {
                starts[..1 << bits].iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
                for &word in self.words.run(0, self.len) {
                    let next = &mut starts[digit(word)];
                    self.spare.at(*next as usize).write(word);
                    *next += 1;
                }
                self = self.moved(0, self.len);
            }
        }
        self
    }

    unsafe fn by_high_digit(self, span: Span, team: Option<&Team>) {
        let bits = span.bits.min(DIGIT).min(self.len.ilog2() - 4);
        let (digit, buckets) = (self.digit(span, span.bits - bits, bits), 1usize << bits);
        let share = |tasks: usize, body: &(dyn Fn(std::ops::Range<usize>) + Sync)| match team {
            Some(team) => team.share(tasks, self.len * WORK, body),
            None => body(0..tasks),
        };
        let chunks = team.map_or(1, |team| team.threads().min(self.len / (4 * buckets)));
        let mut counts = vec![0usize; chunks * buckets];
        let table = Elements(counts.as_mut_ptr());
        // SAFETY: see `sort`. A chunk has its own counts, which become the places that are its own.
        unsafe {
            let chunk = |at: usize| {
                let (start, end) =
                    (self.len / chunks * at, if at + 1 == chunks { self.len } else { self.len / chunks * (at + 1) });
                (self.words.run(start, end - start), table.from(at * buckets))
            };
            share(chunks, &|chunks| {
                chunks
                    .map(chunk)
                    .for_each(|(words, counts)| words.iter().for_each(|&word| *counts.at(digit(word)) += 1))
            });
            let mut starts = vec![0; buckets + 1];
            for bucket in 0..buckets {
                let advance = |start: usize, chunk: usize| start + table.at(chunk * buckets + bucket).replace(start);
                starts[bucket + 1] = (0..chunks).fold(starts[bucket], advance);
            }
            share(chunks, &|chunks| {
                for (words, places) in chunks.map(chunk) {
                    for &word in words {
                        let next = &mut *places.at(digit(word));
                        self.spare.at(*next).write(word);
                        *next += 1;
                    }
                }
            });
            let len = |bucket: usize| starts[bucket + 1] - starts[bucket];
            let sort = |bucket: usize, team: Option<&Team>| {
                let (rest, run) = (span.bits - bits, self.moved(starts[bucket], len(bucket)));
                run.sort(Span { least: span.least + ((bucket as u64) << rest), bits: rest }, team);
            };
            // A bucket that would keep one thread busy for too long is shared again.
            let large = team.map_or(usize::MAX, |team| (self.len / team.threads() / 2).max(MANY));
            (0..buckets).filter(|&bucket| len(bucket) >= large).for_each(|bucket| sort(bucket, team));
            share(self.len, &|words| {
                let first = |word: usize| starts.partition_point(|&start| start < word);
                (first(words.start)..first(words.end))
                    .filter(|&bucket| (1..large).contains(&len(bucket)))
                    .for_each(|bucket| sort(bucket, None));
            });
        }
    }
}
