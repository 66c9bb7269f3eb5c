//! Axes and indices as users write them.

use std::ops::RangeFull;

use super::Strides;
use crate::{Result, bail};

/// An integer that serves as an axis, index or length. A negative axis or index counts from the end.
pub trait Index: Copy {
    /// The value, or the nearest that an `isize` holds.
    fn to_isize(self) -> isize;
}

/// One [`Index`], or an array, slice or `Vec` of them.
pub trait Indices {
    /// The values.
    #[doc(hidden)]
    fn to_list(&self) -> Strides;
}

macro_rules! indices {
    ($($T:ty)*) => {$(
        impl Index for $T {
            #[inline]
            fn to_isize(self) -> isize {
                (self as i128).clamp(isize::MIN as i128, isize::MAX as i128) as isize
            }
        }
    )*};
}

indices!(i32 i64 isize usize);

impl<I: Index> Indices for I {
    fn to_list(&self) -> Strides {
        Strides::from_slice(&[self.to_isize()])
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $List:ty,)*) => {$(
        impl<I: Index, $($generics)*> Indices for $List {
            fn to_list(&self) -> Strides {
                self.iter().map(|index| index.to_isize()).collect()
            }
        }
    )*};
}

lists!([] &[I], [] Vec<I>, [] &Vec<I>, [const N: usize] [I; N], [const N: usize] &[I; N],);

/// A set of axes: one such as `-1`, several such as `[0, 2]`, or `..` for all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    /// `None` is all.
    pub(crate) list: Option<Strides>,
    pub(crate) keep: bool,
}

/// Makes a reduction keep these axes with length 1, so that its result broadcasts against its input.
pub fn keepdims(axes: impl Into<Axes>) -> Axes {
    Axes { keep: true, ..axes.into() }
}

impl<L: Indices> From<L> for Axes {
    fn from(list: L) -> Self {
        Self { list: Some(list.to_list()), keep: false }
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self { list: None, keep: false }
    }
}

impl Axes {
    pub(crate) fn is_all(&self) -> bool {
        self.list.is_none()
    }

    #[inline]
    pub(crate) fn resolve(&self, shape: &[usize]) -> Result<AxisSet> {
        self.list.as_ref().map_or(Ok(AxisSet(u64::MAX)), |list| AxisSet::resolve(list, shape))
    }
}

#[inline]
pub(crate) fn resolve_axis(axis: isize, shape: &[usize]) -> Result<usize> {
    let rank = shape.len() as isize;
    if !(-rank..rank).contains(&axis) {
        bail!(Axis, "the shape {shape:?} has no axis {axis}");
    }
    Ok(if axis < 0 { axis + rank } else { axis } as usize)
}

/// Axes of a known shape.
#[derive(Clone, Copy)]
pub(crate) struct AxisSet(pub u64);

impl AxisSet {
    #[inline]
    pub fn resolve(axes: &[isize], shape: &[usize]) -> Result<Self> {
        let mut set = Self(0);
        for &axis in axes {
            let axis = resolve_axis(axis, shape)?;
            if set.contains(axis) {
                bail!(Axis, "the axes {axes:?} name axis {axis} of the shape {shape:?} twice");
            }
            set.0 |= 1 << axis;
        }
        Ok(set)
    }

    #[inline]
    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn complement(self) -> Self {
        Self(!self.0)
    }
}
