//! Small helpers for cutting loops up. A small launch spends most of its time in such code.

use std::ops::Range;

use nd_core::backend::{Axis, Nest};
use smallvec::SmallVec;

/// Something for each operand.
pub(crate) type Each<T> = SmallVec<[T; 4]>;

/// The other axes of a nest.
#[inline]
pub(crate) fn without(axes: &[Axis], taken: usize) -> Nest {
    let mut others = Nest::new();
    axes[..taken].iter().chain(axes.iter().skip(taken + 1)).for_each(|axis| others.push(axis.clone()));
    others
}

/// How many parts of that length cover `len`, without a division if one does.
#[inline]
pub(crate) fn whole_parts(len: usize, part: usize) -> usize {
    if len <= part { 1 } else { len.div_ceil(part) }
}

/// `0..len` in ranges of `part`.
#[inline]
pub(crate) fn parts(len: usize, part: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = std::iter::successors(Some(0), move |start| Some(start + part));
    starts.take_while(move |&start| start < len).map(move |start| start..len.min(start + part))
}
