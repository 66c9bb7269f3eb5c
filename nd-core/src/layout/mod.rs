//! Shapes and strides, and the views that only change those.

mod axes;
mod reshape;
mod slice;

use smallvec::SmallVec;

pub use axes::{Axes, Index, Indices, keepdims};
pub(crate) use axes::{AxisSet, resolve_axis};
pub use slice::{Ellipsis, NewAxis, Slice, SliceRange};

use crate::{Result, bail};

/// The most axes that an array has.
pub const MAX_RANK: usize = 32;

pub(crate) type Shape = SmallVec<[usize; 4]>;
pub(crate) type Strides = SmallVec<[isize; 4]>;

/// A short list without a call of `memcpy`, which would show in the time of a small op.
#[inline]
pub(crate) fn copied<T: Copy + Default>(list: &[T]) -> SmallVec<[T; 4]> {
    match list.len() {
        len @ ..=4 => {
            SmallVec::from_buf_and_len(std::array::from_fn(|at| list.get(at).copied().unwrap_or_default()), len)
        }
        _ => SmallVec::from_slice(list),
    }
}

/// That many zeros, such as an offset for each operand, without a call of `memset`.
#[inline]
pub fn zeroed(len: usize) -> Strides {
    if len <= 4 { Strides::from_buf_and_len([0; 4], len) } else { Strides::from_elem(0, len) }
}

/// The order of elements in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The last axis varies fastest.
    #[default]
    C,
    /// The first axis varies fastest.
    Fortran,
}

/// Where an array's elements are in its storage. Strides and offset count elements.
#[derive(Debug)]
pub(crate) struct Layout {
    pub shape: Shape,
    pub strides: Strides,
    pub offset: isize,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { shape: copied(&self.shape), strides: copied(&self.strides), offset: self.offset }
    }
}

/// The number of elements of a shape that is within the limits. Then no size or offset in bytes overflows.
#[inline]
pub(crate) fn checked_len(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        bail!(Shape, "{} axes are too many: an array has at most {MAX_RANK}", shape.len());
    }
    match shape.iter().try_fold(8isize, |bytes, &len| bytes.checked_mul(len.max(1).try_into().ok()?)) {
        Some(_) => Ok(shape.iter().product()),
        None => bail!(Shape, "the shape {shape:?} has too many elements to address"),
    }
}

/// Widens `shape` to what it and `other` broadcast to.
#[inline]
pub(crate) fn broadcast_with(shape: &mut Shape, other: &[usize]) -> Result<()> {
    if shape.iter().eq(other) {
        return Ok(());
    }
    if shape.iter().rev().zip(other.iter().rev()).any(|(&a, &b)| a != b && a != 1 && b != 1) {
        bail!(Shape, "the shapes {shape:?} and {other:?} do not broadcast: from the right, lengths must be equal or 1");
    }
    shape.insert_from_slice(0, &other[..other.len().saturating_sub(shape.len())]);
    for (len, &other) in shape.iter_mut().rev().zip(other.iter().rev()).filter(|(len, _)| **len == 1) {
        *len = other;
    }
    Ok(())
}

impl Layout {
    /// A gapless layout whose axes vary fastest to slowest in the given order.
    #[inline]
    fn packed(shape: &[usize], fastest_first: impl Iterator<Item = usize>) -> Result<Self> {
        checked_len(shape)?;
        let (mut strides, mut stride): (Strides, _) = (zeroed(shape.len()), 1);
        for axis in fastest_first {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Ok(Self { shape: copied(shape), strides, offset: 0 })
    }

    #[inline]
    pub fn dense(shape: &[usize], order: Order) -> Result<Self> {
        match order {
            Order::C => Self::packed(shape, (0..shape.len()).rev()),
            Order::Fortran => Self::packed(shape, 0..shape.len()),
        }
    }

    /// A gapless layout with this shape, and the axes in this order in memory, so that a copy transposes nothing.
    #[inline]
    pub fn dense_like(&self) -> Result<Self> {
        if self.strides.is_sorted_by_key(|stride| std::cmp::Reverse(stride.unsigned_abs())) || self.repeats() {
            return Self::dense(&self.shape, Order::C);
        }
        let mut axes: Shape = (0..self.shape.len()).rev().collect();
        axes.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        Self::packed(&self.shape, axes.into_iter())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The elements, with those of a broadcast counted once.
    pub fn distinct(&self) -> usize {
        self.axes().map(|(len, stride)| if stride == 0 { len.min(1) } else { len }).product()
    }

    /// Whether another of this shape has each element in the same place.
    pub fn is_same(&self, other: &Self) -> bool {
        self.offset == other.offset && self.axes().zip(other.axes()).all(|(own, other)| own.0 < 2 || own == other)
    }

    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub fn from_axes(axes: impl Iterator<Item = (usize, isize)>, offset: isize) -> Self {
        let (shape, strides) = axes.unzip();
        Self { shape, strides, offset }
    }

    /// Whether the elements lie without gaps in that order.
    #[inline]
    pub fn is_dense(&self, order: Order) -> bool {
        let next = |expected: isize, (len, stride)| (len == 1 || stride == expected).then(|| expected * len as isize);
        let end = if order == Order::C { self.axes().rev().try_fold(1, next) } else { self.axes().try_fold(1, next) };
        end.is_some() || self.len() == 0
    }

    /// Whether an element of the storage may appear more than once: a step along some axis stays within the reach of
    /// those that take steps no longer.
    #[inline]
    pub fn repeats(&self) -> bool {
        let moving = || {
            self.axes().map(|(len, stride)| (len, stride.unsigned_abs())).enumerate().filter(|(_, (len, _))| *len > 1)
        };
        moving().any(|(axis, (_, step))| {
            let finer = moving().filter(|&(other, (_, stride))| other != axis && stride <= step);
            step <= finer.map(|(_, (len, stride))| (len - 1) * stride).sum()
        })
    }

    /// The stride along `axis` once this is broadcast to `rank` axes.
    #[inline]
    pub fn broadcast_stride(&self, axis: usize, rank: usize) -> isize {
        match (axis + self.shape.len()).checked_sub(rank) {
            Some(own) if self.shape[own] != 1 => self.strides[own],
            _ => 0,
        }
    }

    #[inline]
    pub fn check_broadcasts_to(&self, shape: &[usize]) -> Result<()> {
        let mut pairs = self.shape.iter().rev().zip(shape.iter().rev());
        if self.shape.len() > shape.len() || pairs.any(|(&own, &len)| own != len && own != 1) {
            let own = &self.shape;
            bail!(Shape, "the shape {own:?} does not broadcast to {shape:?}: only lengths of 1 can be stretched");
        }
        Ok(())
    }

    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        checked_len(shape)?;
        self.check_broadcasts_to(shape)?;
        let strides = (0..shape.len()).map(|axis| self.broadcast_stride(axis, shape.len())).collect();
        Ok(Self { shape: shape.into(), strides, offset: self.offset })
    }

    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        AxisSet::resolve(axes, &self.shape)?;
        if axes.len() != self.shape.len() {
            bail!(Axis, "the axes {axes:?} do not reorder the shape {:?}: name each axis once", self.shape);
        }
        let axes = axes.iter().map(|axis| axis.rem_euclid(axes.len() as isize) as usize);
        Ok(Self::from_axes(axes.map(|axis| (self.shape[axis], self.strides[axis])), self.offset))
    }

    /// `rank` axes, with axis `i` at `places[i]`, and else axes of length 1.
    pub fn placed(&self, places: &[usize], rank: usize) -> Self {
        let mut layout = Self::from_axes(std::iter::repeat_n((1, 0), rank), self.offset);
        places.iter().zip(self.axes()).for_each(|(&place, axis)| (layout.shape[place], layout.strides[place]) = axis);
        layout
    }

    pub fn transpose(&self) -> Self {
        Self::from_axes(self.axes().rev(), self.offset)
    }

    pub fn flip(&self, axes: &Axes) -> Result<Self> {
        let (axes, mut flipped) = (axes.resolve(&self.shape)?, self.clone());
        for axis in (0..self.shape.len()).filter(|&axis| axes.contains(axis)) {
            flipped.offset += self.shape[axis].saturating_sub(1) as isize * self.strides[axis];
            flipped.strides[axis] *= -1;
        }
        Ok(flipped)
    }

    /// Drops these axes, or with `..` all that have length 1.
    pub fn squeeze(&self, axes: &Axes) -> Result<Self> {
        let set = axes.resolve(&self.shape)?;
        if let Some(axis) = (0..self.shape.len()).find(|&at| !axes.is_all() && set.contains(at) && self.shape[at] != 1)
        {
            bail!(Axis, "axis {axis} of the shape {:?} does not have length 1", self.shape);
        }
        let kept = self.axes().enumerate().filter(|&(axis, (len, _))| len != 1 || !set.contains(axis));
        Ok(Self::from_axes(kept.map(|(_, axis)| axis), self.offset))
    }

    pub fn insert_axis(&self, axis: isize) -> Result<Self> {
        let rank = self.shape.len() as isize + 1;
        if !(-rank..rank).contains(&axis) {
            bail!(Axis, "the shape {:?} has no place {axis} for an axis: use {} to {}", self.shape, -rank, rank - 1);
        }
        let (at, mut layout) = (axis.rem_euclid(rank) as usize, self.clone());
        layout.shape.insert(at, 1);
        layout.strides.insert(at, 0);
        checked_len(&layout.shape)?;
        Ok(layout)
    }

    /// The main diagonal of the last two axes.
    pub fn diagonal(&self) -> Result<Self> {
        let (&[.., rows, columns], &[.., down, across]) = (&self.shape[..], &self.strides[..]) else {
            bail!(Shape, "the shape {:?} is not that of a matrix", self.shape);
        };
        let leading = self.axes().take(self.shape.len() - 2);
        Ok(Self::from_axes(leading.chain([(rows.min(columns), down + across)]), self.offset))
    }

    /// How many sub-arrays span `axes`.
    pub fn tensor_count(&self, axes: AxisSet) -> usize {
        self.shape.iter().enumerate().filter(|&(axis, _)| !axes.contains(axis)).map(|(_, len)| len).product()
    }

    /// The sub-array that spans `axes`, at the flat C-order position `index` within the other axes.
    pub fn tensor(&self, index: usize, axes: AxisSet) -> Result<Self> {
        let count = self.tensor_count(axes);
        if index >= count {
            bail!(Index, "the shape {:?} has {count} tensors along those axes, so none at {index}", self.shape);
        }
        let (mut rest, mut offset) = (index, self.offset);
        for (_, (len, stride)) in self.axes().enumerate().rev().filter(|&(axis, _)| !axes.contains(axis)) {
            offset += (rest % len) as isize * stride;
            rest /= len;
        }
        let spanned = self.axes().enumerate().filter(|&(axis, _)| axes.contains(axis));
        Ok(Self::from_axes(spanned.map(|(_, axis)| axis), offset))
    }

    /// The parts before and from `index` along `axis`.
    pub fn split(&self, axis: isize, index: usize) -> Result<(Self, Self)> {
        let axis = resolve_axis(axis, &self.shape)?;
        if index > self.shape[axis] {
            bail!(Index, "{index} is past the end of axis {axis} of the shape {:?}", self.shape);
        }
        let (mut before, mut after) = (self.clone(), self.clone());
        before.shape[axis] = index;
        after.shape[axis] -= index;
        after.offset += index as isize * self.strides[axis];
        Ok((before, after))
    }

    /// The one element at `index`, without axes.
    pub fn element(&self, index: &[isize]) -> Result<Self> {
        if index.len() != self.shape.len() {
            bail!(Index, "the index {index:?} does not fit the shape {:?}: give one number for each axis", self.shape);
        }
        let mut offset = self.offset;
        for (axis, &at) in index.iter().enumerate() {
            offset += self.resolve_index(axis, at)? * self.strides[axis];
        }
        Ok(Self::from_axes(std::iter::empty(), offset))
    }

    fn resolve_index(&self, axis: usize, index: isize) -> Result<isize> {
        let len = self.shape[axis] as isize;
        if !(-len..len).contains(&index) {
            bail!(Index, "the index {index} is outside axis {axis} of the shape {:?}", self.shape);
        }
        Ok(index.rem_euclid(len))
    }
}
