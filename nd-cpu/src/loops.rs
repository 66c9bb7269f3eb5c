//! Small helpers for cutting loops up. A small launch spends most of its time in such code.

use std::ops::Range;

use nd_core::backend::{Axis, Nest, transposed_axis};
use smallvec::SmallVec;

/// Something for each operand.
pub(crate) type Each<T> = SmallVec<[T; 4]>;

/// Shorter rows are joined, so that a kernel runs once for a tile.
pub(crate) const SHORT_ROW: usize = 96;

/// The axis for the rows of tiles whose columns are the innermost one.
#[inline]
pub(crate) fn rows_axis(axes: &[Axis]) -> Option<usize> {
    let (columns, outer) = axes.split_last()?;
    let near = transposed_axis(axes).or(outer.len().checked_sub(1))?;
    if outer[near].len * columns.len < SHORT_ROW {
        (0..outer.len()).max_by_key(|&at| outer[at].len)
    } else {
        Some(near)
    }
}

/// The length of about equal parts of at most `most`, in whole cache lines.
#[inline]
pub(crate) fn even_part(len: usize, most: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(64) }
}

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

/// Called in a loop whose body is vectors already. It stops the compiler from spreading the loop's rounds over lanes
/// instead, with gathers that are several times slower.
#[inline(always)]
pub(crate) fn keep_rolled() {
    std::hint::black_box(());
}
