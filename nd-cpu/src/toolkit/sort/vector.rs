//! An AVX2 register of words of 32 or 64 bits.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use crate::toolkit::key::Word;

/// It exists only on a machine with AVX2. The words' top bits are flipped, since the comparisons are signed.
#[derive(Clone, Copy)]
pub(super) struct Vector<W>(__m256i, PhantomData<W>);

/// For each mask of 32-bit lanes, the lanes outside it and then those in it.
static PARTED: [[u8; 8]; 256] = {
    let (mut table, mut at) = ([[0; 8]; 256], 0);
    while at < 8 * 256 {
        let (mask, lane) = (at / 8, at % 8);
        let before = (mask & ((1usize << lane) - 1)).count_ones() as usize;
        let place = if mask >> lane & 1 == 0 { lane - before } else { 8 - mask.count_ones() as usize + before };
        table[mask][place] = lane as u8;
        at += 1;
    }
    table
};

/// Evaluates intrinsics that touch no memory, given a vector.
macro_rules! avx2 {
    ($body:expr) => {
        // SAFETY: a vector exists, so the machine has AVX2.
        unsafe { $body }
    };
}

impl<W: Word> Vector<W> {
    pub const LANES: usize = 32 / size_of::<W>();
    const IS_WIDE: bool = size_of::<W>() == 8;

    #[inline(always)]
    fn with(self, bits: __m256i) -> Self {
        Self(bits, self.1)
    }

    #[inline(always)]
    fn flipped(self) -> Self {
        let top = if Self::IS_WIDE { i64::MIN } else { i64::MIN | 1 << 31 };
        self.with(avx2!(_mm256_xor_si256(self.0, _mm256_set1_epi64x(top))))
    }

    /// # Safety
    /// The machine has AVX2, and there are that many words.
    #[inline(always)]
    pub unsafe fn load(from: *const W) -> Self {
        // SAFETY: as the caller promises.
        Self(unsafe { _mm256_loadu_si256(from.cast()) }, PhantomData).flipped()
    }

    /// # Safety
    /// There is room for the words.
    #[inline(always)]
    pub unsafe fn store(self, to: *mut W) {
        // SAFETY: as the caller promises.
        unsafe { _mm256_storeu_si256(to.cast(), self.flipped().0) }
    }

    /// All bits of the lanes that are greater than the other's.
    #[inline(always)]
    fn exceeds(self, other: Self) -> __m256i {
        avx2!(if Self::IS_WIDE { _mm256_cmpgt_epi64(self.0, other.0) } else { _mm256_cmpgt_epi32(self.0, other.0) })
    }

    /// The words up to the pivots and then those above them, and how many are above.
    #[inline(always)]
    pub fn parted(self, pivots: Self) -> (Self, usize) {
        let above = avx2!(_mm256_movemask_ps(_mm256_castsi256_ps(self.exceeds(pivots)))) as u8;
        let order = i64::from_le_bytes(PARTED[usize::from(above)]);
        let words = avx2!(_mm256_permutevar8x32_epi32(self.0, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(order))));
        (self.with(words), above.count_ones() as usize >> usize::from(Self::IS_WIDE))
    }

    /// The same with the greatest word in that many of its first lanes, or in all.
    #[inline(always)]
    pub fn padded(self, count: usize) -> Self {
        let count = (count << usize::from(Self::IS_WIDE)) as i32;
        let first = avx2!(_mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
        self.with(avx2!(_mm256_or_si256(self.flipped().0, first))).flipped()
    }

    /// The lesser and the greater of each lane.
    #[inline(always)]
    pub fn ordered(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        let (low, high) = avx2!(if Self::IS_WIDE {
            let swap = _mm256_and_si256(_mm256_xor_si256(a, b), self.exceeds(other));
            (_mm256_xor_si256(a, swap), _mm256_xor_si256(b, swap))
        } else {
            (_mm256_min_epi32(a, b), _mm256_max_epi32(a, b))
        });
        (self.with(low), self.with(high))
    }

    /// Lane `i` takes the word of lane `i ^ BITS`.
    #[inline(always)]
    pub fn crossed<const BITS: i32>(self) -> Self {
        let bits = BITS << i32::from(Self::IS_WIDE);
        let order = avx2!(_mm256_xor_si256(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(bits)));
        self.with(avx2!(_mm256_permutevar8x32_epi32(self.0, order)))
    }

    /// The lanes whose number has that bit take the other's words.
    #[inline(always)]
    pub fn blended<const BIT: i32>(self, other: Self) -> Self {
        self.with(avx2!(match BIT << i32::from(Self::IS_WIDE) {
            1 => _mm256_blend_epi32::<0b1010_1010>(self.0, other.0),
            2 => _mm256_blend_epi32::<0b1100_1100>(self.0, other.0),
            _ => _mm256_blend_epi32::<0b1111_0000>(self.0, other.0),
        }))
    }

    /// The words of both in turn: the first half of them, and the second.
    #[inline(always)]
    pub fn zipped(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.0, other.0);
        let (low, high) = avx2!(if Self::IS_WIDE {
            (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b))
        } else {
            (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b))
        });
        avx2!((
            self.with(_mm256_permute2x128_si256::<0x20>(low, high)),
            self.with(_mm256_permute2x128_si256::<0x31>(low, high))
        ))
    }
}
