//! Slicing by NumPy's rules.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::{Index, Layout, checked_len};
use crate::{Result, bail};

/// One entry of a slice. [`s!`](crate::s) makes a list of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slice {
    /// Python's `start:stop:step`. Bounds past either end are clamped.
    Range {
        /// The first index, or the end at which the step starts.
        start: Option<isize>,
        /// The index that is not reached, or beyond the other end.
        stop: Option<isize>,
        /// The step, which is not zero.
        step: isize,
    },
    /// One position. The axis is dropped.
    At(isize),
    /// A new axis of length 1.
    NewAxis,
    /// As many whole axes as the other entries leave.
    Ellipsis,
}

pub use Slice::{Ellipsis, NewAxis};

/// A list of [`Slice`]s for `slice` and `slice_mut`. Axes that it does not reach stay whole.
///
/// An entry is an index, a range, `range;step`, [`NewAxis`] or [`Ellipsis`]. `a..b;c` is Python's `a:b:c`, so
/// `..;-1` reverses an axis and `5..2;-1` is 5, 4, 3.
///
/// ```
/// use nd_core::{NewAxis, Slice, s};
/// assert_eq!(s![-1, NewAxis, 1..;2][2], Slice::Range { start: Some(1), stop: None, step: 2 });
/// ```
#[macro_export]
macro_rules! s {
    ($($entry:expr $(; $step:expr)?),* $(,)?) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let entries = [$($crate::s!(@entry $entry $(; $step)?)),*];
        entries
    }};
    (@entry $entry:expr) => { $crate::Slice::from($entry) };
    (@entry $range:expr; $step:expr) => { $crate::Slice::stepped($range, $step) };
}

/// A range of [`Index`]es.
pub trait SliceRange {
    /// The start, the end, and whether the end is included.
    fn bounds(self) -> (Option<isize>, Option<isize>, bool);
}

impl Slice {
    /// A range with a step.
    pub fn stepped(range: impl SliceRange, step: impl Index) -> Self {
        let ((start, mut stop, inclusive), step) = (range.bounds(), step.to_isize());
        if inclusive {
            // One further, unless that would wrap around to the other end.
            stop =
                stop.and_then(|last| Some(last.saturating_add(step.signum())).filter(|&next| (next < 0) == (last < 0)));
        }
        Self::Range { start, stop, step }
    }
}

impl<I: Index> From<I> for Slice {
    fn from(index: I) -> Self {
        Self::At(index.to_isize())
    }
}

macro_rules! ranges {
    ($([$($I:ident)?] $Range:ty, |$range:pat_param| $bounds:expr;)*) => {$(
        impl$(<$I: Index>)? SliceRange for $Range {
            fn bounds(self) -> (Option<isize>, Option<isize>, bool) {
                let $range = self;
                $bounds
            }
        }

        impl$(<$I: Index>)? From<$Range> for Slice {
            fn from(range: $Range) -> Self {
                Self::stepped(range, 1)
            }
        }
    )*};
}

ranges! {
    [] RangeFull, |_| (None, None, false);
    [I] Range<I>, |range| (Some(range.start.to_isize()), Some(range.end.to_isize()), false);
    [I] RangeFrom<I>, |range| (Some(range.start.to_isize()), None, false);
    [I] RangeTo<I>, |range| (None, Some(range.end.to_isize()), false);
    [I] RangeInclusive<I>, |range| (Some(range.start().to_isize()), Some(range.end().to_isize()), true);
    [I] RangeToInclusive<I>, |range| (None, Some(range.end.to_isize()), true);
}

/// The first index and the count of `start:stop:step` on an axis of length `len`.
fn resolve_range(start: Option<isize>, stop: Option<isize>, step: isize, len: isize) -> (isize, usize) {
    let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let place = |bound: isize| if bound < 0 { bound + len } else { bound }.clamp(low, high);
    let (from, to) = if step > 0 { (low, high) } else { (high, low) };
    let (start, stop) = (start.map_or(from, place), stop.map_or(to, place));
    let count = (((stop - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs());
    (if count == 0 { 0 } else { start }, count)
}

impl Layout {
    pub fn slice(&self, entries: &[Slice]) -> Result<Self> {
        let named = entries.iter().filter(|entry| matches!(entry, Slice::Range { .. } | Slice::At(_))).count();
        let Some(spare) = self.shape.len().checked_sub(named) else {
            bail!(Index, "{named} entries are too many for the shape {:?}", self.shape);
        };
        if entries.iter().filter(|&&entry| entry == Ellipsis).count() > 1 {
            bail!(Index, "a slice has at most one ellipsis");
        }
        let mut sliced = Self::from_axes(std::iter::empty(), self.offset);
        let mut push = |(len, stride)| {
            sliced.shape.push(len);
            sliced.strides.push(stride);
        };
        let (mut axis, mut offset) = (0, self.offset);
        for &entry in entries {
            match entry {
                Slice::Range { step: 0, .. } => bail!(Argument, "the step along axis {axis} is zero"),
                Slice::Range { start, stop, step } => {
                    let (first, count) = resolve_range(start, stop, step, self.shape[axis] as isize);
                    offset += first * self.strides[axis];
                    push((count, self.strides[axis] * if count > 1 { step } else { 1 }));
                    axis += 1;
                }
                Slice::At(index) => {
                    offset += self.resolve_index(axis, index)? * self.strides[axis];
                    axis += 1;
                }
                NewAxis => push((1, 0)),
                Ellipsis => {
                    self.axes().skip(axis).take(spare).for_each(&mut push);
                    axis += spare;
                }
            }
        }
        self.axes().skip(axis).for_each(push);
        checked_len(&sliced.shape)?;
        Ok(Self { offset, ..sliced })
    }
}
