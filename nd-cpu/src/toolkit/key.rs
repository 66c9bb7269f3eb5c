//! Elements as unsigned integers that sort as they do.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use nd_core::backend::SortKey;

/// An unsigned integer.
pub(super) trait Word:
    Copy + Ord + Send + Sync + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    const ZERO: Self;

    /// The low bits of a number.
    fn of(number: u64) -> Self;
    /// The low 64 of the bits from `shift` on.
    fn above(self, shift: u32) -> u64;
    fn shifted(self, shift: u32) -> Self;
    fn minus(self, other: Self) -> Self;
}

macro_rules! words {
    ($($T:ty)*) => {$(
        impl Word for $T {
            const ZERO: Self = 0;

            #[inline(always)]
            fn of(number: u64) -> Self {
                number as Self
            }
            #[inline(always)]
            fn above(self, shift: u32) -> u64 {
                (self >> shift) as u64
            }
            #[inline(always)]
            fn shifted(self, shift: u32) -> Self {
                self << shift
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}

words!(u8 u16 u32 u64 u128);

/// A [`SortKey`] in the elements' own size, without branches.
#[derive(Clone, Copy)]
pub(super) struct Key<B> {
    sign: B,
    /// The sign bit of a float, and else nothing.
    float_sign: B,
    /// The largest size that is not a NaN's.
    largest: B,
    flip: B,
}

impl<B: Word> Key<B> {
    pub fn new(key: SortKey) -> Self {
        let (float_sign, largest) = if key.infinity == 0 { (0, u64::MAX) } else { (key.sign, key.infinity) };
        Self { sign: B::of(key.sign), float_sign: B::of(float_sign), largest: B::of(largest), flip: B::of(key.flip) }
    }

    #[inline(always)]
    pub fn of(self, bits: B) -> B {
        let size = bits & !self.float_sign;
        let key = if size == bits { bits ^ self.sign } else { self.sign.minus(size) };
        (if size > self.largest { !B::ZERO } else { key }) ^ self.flip
    }

    /// The element with that key, unless it is [shared](Self::shared).
    #[inline(always)]
    pub fn element(self, key: B) -> B {
        let key = key ^ self.flip;
        if key < self.float_sign { self.sign.minus(key) | self.sign } else { key ^ self.sign }
    }

    /// The keys that several elements have: those of a float's zeros and NaNs.
    pub fn shared(self) -> impl Iterator<Item = B> {
        [self.sign ^ self.flip, !self.flip].into_iter().filter(move |_| self.float_sign != B::ZERO)
    }
}
