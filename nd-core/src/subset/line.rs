//! What is known of an integer in all lanes at once.
//!
//! Constants, loop counters and grid positions are the same in each lane, or evenly spaced. Knowing that turns an
//! indexed access from a gather into one vector load. The compiler works most of this out, and drops it where no index
//! depends on it.

use crate::Element;
use crate::lanes::{Binary, Compute};

/// Lane `i` holds `first + i · step`, modulo 2⁶⁴. A narrower integer is extended, and wraps in no lane.
#[derive(Clone, Copy)]
pub struct Line {
    pub first: i64,
    pub step: i64,
}

impl Line {
    #[inline(always)]
    pub fn flat<T: Element>(value: T) -> Option<Self> {
        if const { T::DTYPE.is_float() } { None } else { Some(Self { first: value.cast(), step: 0 }) }
    }

    /// The value in the last of that many lanes, if the way there is short enough to be monotonic.
    #[inline(always)]
    pub fn last(self, lanes: usize) -> Option<i64> {
        if self.step as i32 as i64 == self.step { self.first.checked_add(self.step * (lanes as i64 - 1)) } else { None }
    }

    /// These values cast to `T`.
    #[inline(always)]
    pub fn cast<T: Element>(self, lanes: usize) -> Option<Self> {
        let fits = inlined!(|value: i64| value.cast::<T>().cast::<i64>() == value);
        if const { T::DTYPE.is_integer() && size_of::<T>() == 8 } {
            Some(self)
        } else if const { T::DTYPE.is_float() } || self.step == 0 {
            Self::flat(self.first.cast::<T>())
        } else {
            (fits(self.first) && fits(self.last(lanes)?)).then_some(self)
        }
    }

    /// The result of a primitive on `T`.
    #[inline(always)]
    pub fn binary<T: Element>(op: Binary, a: Option<Self>, b: Option<Self>, lanes: usize) -> Option<Self> {
        if const { T::DTYPE.is_float() } {
            return None;
        }
        let is_zero = inlined!(|line: Option<Self>| matches!(line, Some(Self { first: 0, step: 0 })));
        if op == Binary::Mul && (is_zero(a) || is_zero(b)) {
            return Self::flat(0);
        }
        let (a, b) = (a?, b?);
        let step = match op {
            Binary::Add | Binary::Sub => i64::binary(op, a.step, b.step),
            Binary::Mul if a.step == 0 || b.step == 0 => {
                a.step.wrapping_mul(b.first).wrapping_add(b.step.wrapping_mul(a.first))
            }
            _ if a.step == 0 && b.step == 0 => {
                return Self::flat(T::Compute::binary(op, a.first.cast(), b.first.cast()));
            }
            _ => return None,
        };
        Self { first: i64::binary(op, a.first, b.first), step }.cast::<T>(lanes)
    }
}
