//! Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and how draws share out its counters.
//!
//! | words | content |
//! | --- | --- |
//! | key | the seed, each half plus a multiple of the upper half of the draw's number |
//! | counter 0 and 1 | an item's index, or the number of a group of items that share the block |
//! | counter 2 | the position: how many blocks the item has taken before |
//! | counter 3 | the lower half of the draw's number |
//!
//! Groups are numbered from 2⁶³ for pairs and from 3 · 2⁶² for fours, so that no block serves two purposes.

use crate::Integer;
use crate::lanes::{Executor, Numeric, Value};
use crate::subset::Machine;

const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// u32 or u64.
pub(crate) trait Word: Numeric + Integer {}

impl<W: Numeric + Integer> Word for W {}

/// The product of the lower halves, in full.
#[inline(always)]
pub(super) fn wide_product<E: Executor, W: Word>(a: Value<E, W>, b: Value<E, W>) -> Value<E, u64> {
    let half = Value::<E, u64>::of(u32::MAX);
    (a.cast() & half) * (b.cast() & half)
}

/// Philox on words that are the lower 32 bits of an `H`.
#[inline(always)]
fn rounds<E: Executor, H: Word>(counter: [Value<E, H>; 4], key: [Value<E, H>; 2]) -> [Value<E, H>; 4] {
    let ([mut a, mut b, mut c, mut d], [mut first, mut second]) = (counter, key);
    let mut round = inlined!(|| {
        let (p, q) = (wide_product(a, Value::of(MULTIPLIERS[0])), wide_product(c, Value::of(MULTIPLIERS[1])));
        (a, b, c, d) = ((q >> 32).cast() ^ (b ^ first), q.cast(), (p >> 32).cast() ^ (d ^ second), p.cast());
        (first, second) = (first + Value::of(KEY_STEPS[0]), second + Value::of(KEY_STEPS[1]));
    });
    // The compiler would keep a loop, and then compute the rounds' keys anew for each block.
    let _ = (round(), round(), round(), round(), round(), round(), round(), round(), round(), round());
    [a, b, c, d]
}

/// Philox4x32-10 as a formula: four random words for each counter and key.
#[inline(always)]
pub fn philox<E: Executor>(counter: [Value<E, u32>; 4], key: [Value<E, u32>; 2]) -> [Value<E, u32>; 4] {
    rounds(counter, key)
}

/// An item's place in a draw.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<E: Executor> {
    pub seed: Value<E, u64>,
    pub draw: Value<E, u64>,
    pub index: Value<E, u64>,
    pub position: Value<E, u32>,
}

impl<E: Executor> Cursor<E> {
    #[inline(always)]
    pub fn new(seed: Value<E, u64>, draw: Value<E, u64>, index: Value<E, u64>) -> Self {
        Self { seed, draw, index, position: Value::splat(0) }
    }

    /// The next block of the group that has this index as its number, where `share` items make a group. It is four
    /// u32, or two u64 twice.
    #[inline(always)]
    pub fn group_block<W: Word>(&mut self, share: usize) -> [Value<E, W>; 4] {
        // A vector's widening multiplication works on 64-bit lanes, so the words stay in those from round to round.
        let block = if const { E::Machine::LANES > 1 } {
            self.block_in::<u64, W>(share)
        } else {
            self.block_in::<u32, W>(share)
        };
        self.position = self.position + Value::splat(1);
        block
    }

    #[inline(always)]
    fn block_in<H: Word, W: Word>(&self, share: usize) -> [Value<E, W>; 4] {
        let Self { seed, draw, index, position } = *self;
        let upper = (index >> 32).cast::<H>() | Value::of(!(u32::MAX >> share.ilog2()));
        // With both words a sum, NVRTC keeps them at 32 bits, and its multiplications are one instruction each.
        let era = (draw >> 32).cast::<H>();
        let key =
            [seed.cast() + era * Value::of(MULTIPLIERS[0]), (seed >> 32).cast() + era * Value::of(MULTIPLIERS[1])];
        let [a, b, c, d] = rounds::<E, H>([index.cast(), upper, position.cast(), draw.cast()], key);
        let (a, b, c, d) = (a.cast::<W>(), b.cast::<W>(), c.cast::<W>(), d.cast::<W>());
        if const { size_of::<W>() == 4 } {
            return [a, b, c, d];
        }
        let (first, second) = ((a & Value::of(u32::MAX)) | (b << 32), (c & Value::of(u32::MAX)) | (d << 32));
        [first, second, first, second]
    }

    /// The item's next block of its own.
    #[inline(always)]
    pub fn block<W: Word>(&mut self) -> [Value<E, W>; 4] {
        self.group_block(1)
    }

    /// Four different words of the item's own.
    #[inline(always)]
    pub fn words<W: Word>(&mut self) -> [Value<E, W>; 4] {
        let first = self.block();
        let second = if const { size_of::<W>() == 4 } { first } else { self.block() };
        [first[0], first[1], second[2], second[3]]
    }
}
