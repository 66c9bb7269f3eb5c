//! A bitonic sorting network on `N` vectors.
//!
//! Word `i` is in vector `i % N` and lane `i / N`, so most comparisons are of whole vectors and move no lane.

use std::mem::MaybeUninit;

use super::vector::Vector;
use crate::toolkit::key::Word;

/// The most vectors in a network.
pub(super) const LARGEST: usize = 16;

struct Network<W, const N: usize>([Vector<W>; N]);

/// Sorts `len` words into a place that may be their own.
///
/// # Safety
/// The machine has AVX2. Both places have `len` words, which fill between 1 and [`LARGEST`] vectors.
#[inline(always)]
pub(super) unsafe fn sort<W: Word>(from: *const W, to: *mut W, len: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        match len.div_ceil(Vector::<W>::LANES) {
            0..=4 => Network::<W, 4>::run(from, to, len),
            5..=8 => Network::<W, 8>::run(from, to, len),
            _ => Network::<W, LARGEST>::run(from, to, len),
        }
    }
}

impl<W: Word, const N: usize> Network<W, N> {
    #[target_feature(enable = "avx2")]
    unsafe fn run(from: *const W, to: *mut W, len: usize) {
        let (lanes, mut sorted) = (Vector::<W>::LANES, MaybeUninit::<Self>::uninit());
        let sorted = sorted.as_mut_ptr().cast::<W>();
        // SAFETY: see `sort`. A vector that would reach past the words moves back, and pads what it reads again.
        unsafe {
            let mut network = Self([Vector::load(from); N]);
            for (at, vector) in network.0.iter_mut().enumerate().skip(1) {
                let start = (at * lanes).min(len - lanes);
                *vector = Vector::load(from.add(start)).padded(at * lanes - start);
            }
            network.sort();
            network.0.iter().enumerate().for_each(|(at, vector)| vector.store(sorted.add(at * lanes)));
            to.copy_from_nonoverlapping(sorted, len);
        }
    }

    #[inline(always)]
    fn sort(&mut self) {
        self.merge_vectors::<1>();
        self.merge_vectors::<2>();
        self.merge_vectors::<4>();
        self.merge_vectors::<8>();
        self.merge_lanes::<1, 1>();
        self.merge_lanes::<2, 3>();
        self.merge_lanes::<4, 7>();
        // Each round rotates the bits of the words' places by one.
        for _ in 0..N.ilog2() {
            let before = self.0;
            for at in 0..N / 2 {
                (self.0[2 * at], self.0[2 * at + 1]) = before[at].zipped(before[at + N / 2]);
            }
        }
    }

    /// Orders each vector whose number lacks `BIT` with the one whose number differs by `bits`.
    #[inline(always)]
    fn order<const BIT: usize>(&mut self, bits: usize) {
        for pair in 0..if BIT < N { N / 2 } else { 0 } {
            let at = 2 * pair - pair % BIT;
            (self.0[at], self.0[at ^ bits]) = self.0[at].ordered(self.0[at ^ bits]);
        }
    }

    /// Sorts bitonic runs of `len` words.
    #[inline(always)]
    fn clean(&mut self, len: usize) {
        if len > 8 {
            self.order::<8>(8);
        }
        if len > 4 {
            self.order::<4>(4);
        }
        if len > 2 {
            self.order::<2>(2);
        }
        if len > 1 {
            self.order::<1>(1);
        }
    }

    /// Merges sorted runs of `LEN` words in pairs, within each lane.
    #[inline(always)]
    fn merge_vectors<const LEN: usize>(&mut self) {
        if LEN < N {
            self.order::<LEN>(2 * LEN - 1);
            self.clean(LEN);
        }
    }

    /// Merges sorted runs of `LANES` whole lanes in pairs. `MIRROR` is one less than twice that.
    #[inline(always)]
    fn merge_lanes<const LANES: i32, const MIRROR: i32>(&mut self) {
        if LANES as usize >= Vector::<W>::LANES {
            return;
        }
        for at in 0..N / 2 {
            let (low, high) = self.0[at].ordered(self.0[N - 1 - at].crossed::<MIRROR>());
            self.0[at] = low.blended::<LANES>(high);
            self.0[N - 1 - at] = high.blended::<LANES>(low).crossed::<MIRROR>();
        }
        if LANES > 2 {
            self.order_lanes::<2>();
        }
        if LANES > 1 {
            self.order_lanes::<1>();
        }
        self.clean(N);
    }

    /// Orders the lanes whose numbers differ by `BIT`.
    #[inline(always)]
    fn order_lanes<const BIT: i32>(&mut self) {
        for vector in &mut self.0 {
            let (low, high) = vector.ordered(vector.crossed::<BIT>());
            *vector = low.blended::<BIT>(high);
        }
    }
}
