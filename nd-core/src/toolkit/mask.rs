//! Selecting, assigning and finding by boolean masks.

use super::index::take;
use super::{launch, named, room};
use crate::backend::{CompressLaunch, ToolkitLaunch};
use crate::eval::{Input, Map, Raw, check_same_device, check_same_dtype};
use crate::layout::Shape;
use crate::ops::{IndexReduce, IndexReduceOp, Reduce, ReduceOp, convert};
use crate::{Argument, Axes, DType, Evaluate, Kind, NDArray, Order, Result, View, ViewMut, bail};

/// The elements of `source` at which a mask of its shape is true, or else their positions in C order.
fn compress(mask: &View<'_, bool>, source: Option<&Raw>) -> Result<Raw> {
    let (mask, source) = (mask.contiguous(Order::C)?, source.map(|source| source.contiguous(Order::C)).transpose()?);
    let count = mask.reduce(ReduceOp::Sum, ..)?.item()? as usize;
    let output = room(mask.device(), &[count], source.as_ref().map_or(DType::I64, |source| source.dtype))?;
    let compress = CompressLaunch {
        output: output.operand(),
        source: source.as_ref().map(Raw::address),
        mask: mask.raw().address(),
        len: mask.len(),
    };
    // SAFETY: both are dense and of that length, and the output has room for the true elements.
    unsafe {
        launch(
            "compress",
            &[&output],
            &[source.as_ref().unwrap_or(mask.raw()), mask.raw()],
            ToolkitLaunch::Compress(compress),
        )?
    };
    Ok(output)
}

/// The shape with the axes that a mask spans as one.
fn masked_shape(array: &Raw, mask: &View<'_, bool>) -> Result<Shape> {
    check_same_device(array.device(), mask.device())?;
    let Some(rest) = array.shape().strip_prefix(mask.shape()) else {
        bail!(Shape, "a mask of the shape {:?} does not span the first axes of {:?}", mask.shape(), array.shape());
    };
    Ok([mask.len()].iter().chain(rest).copied().collect())
}

/// A result whose size depends on the data waits for a GPU to count it.
impl View<'_, bool> {
    /// The positions in C order of the true elements.
    #[doc(alias = "flatnonzero")]
    pub fn flat_nonzero(&self) -> Result<NDArray<i64>> {
        named("flat_nonzero", || compress(self, None).map(View::wrap))
    }

    /// For each axis, the positions along it of the true elements, which are in C order.
    pub fn nonzero(&self) -> Result<Vec<NDArray<i64>>> {
        named("nonzero", || {
            let (mut rest, mut positions) = (View::<i64>::wrap(compress(self, None)?).lazy(), Vec::new());
            for (axis, &len) in self.shape().iter().enumerate().rev() {
                let len = len.max(1) as i64;
                positions.insert(0, if axis == 0 { rest.clone() } else { &rest % len });
                rest /= len;
            }
            positions.eval()
        })
    }

    /// The position of the first true element, in C order within these axes, or −1 if there is none.
    #[doc(alias = "firstIndex")]
    pub fn first_true(&self, axes: impl Into<Axes>) -> Result<NDArray<i64>> {
        named("first_true", || self.find(axes.into(), false))
    }

    /// The position of the last true element, in C order within these axes, or −1 if there is none.
    #[doc(alias = "lastIndex")]
    pub fn last_true(&self, axes: impl Into<Axes>) -> Result<NDArray<i64>> {
        named("last_true", || self.find(axes.into(), true))
    }

    fn find(&self, axes: Axes, from_end: bool) -> Result<NDArray<i64>> {
        let mask = if from_end { self.flip(axes.clone())? } else { self.clone() }.lazy();
        let found = mask.reduce(ReduceOp::Any, axes.clone())?;
        if self.is_empty() {
            return NDArray::full(found.shape(), -1, self.device());
        }
        let first = mask.cast::<u8>().index_reduce(IndexReduceOp::Imax, axes)?;
        let last = (self.len() / found.shape().iter().product::<usize>()) as i64 - 1;
        found.select(if from_end { last - first } else { first }, -1i64)?.eval()
    }
}

impl<T: Kind> View<'_, T> {
    /// NumPy's `x[mask]`: the elements, in C order, at which a mask is true. A mask that spans only the first axes picks
    /// whole slices. It waits for a GPU to count them.
    #[doc(alias = "masked_select", alias = "extract")]
    pub fn compress(&self, mask: &View<'_, bool>) -> Result<NDArray<T>> {
        named("compress", || {
            let shape = masked_shape(self.raw(), mask)?;
            if shape.len() == 1 {
                return compress(mask, Some(self.raw())).map(View::wrap);
            }
            take(self.reshape(&shape[..])?.raw(), &compress(mask, None)?, 0).map(View::wrap)
        })
    }

    /// How many elements along these axes are not zero. NaN counts.
    pub fn count_nonzero(&self, axes: impl Into<Axes>) -> Result<NDArray<i64>> {
        named("count_nonzero", || self.lazy().cast::<bool>().reduce(ReduceOp::Sum, axes)?.eval())
    }

    /// See [`ViewMut::assign_where`].
    pub fn assign_where<'v>(&mut self, mask: &View<'_, bool>, source: impl Into<Argument<'v, T>>) -> Result<()> {
        self.unshared()?.assign_where(mask, source)
    }

    /// See [`ViewMut::place`].
    pub fn place<'v>(&mut self, mask: &View<'_, bool>, values: impl Into<Argument<'v, T>>) -> Result<()> {
        self.unshared()?.place(mask, values)
    }
}

impl<T: Kind> ViewMut<'_, T> {
    /// Overwrites the elements at which a mask is true, with a scalar or with an array's elements at the same places.
    /// Mask and source are broadcast.
    #[doc(alias = "masked_fill", alias = "putWhereWithMask", alias = "replaceWhere")]
    pub fn assign_where<'v>(&mut self, mask: &View<'_, bool>, source: impl Into<Argument<'v, T>>) -> Result<()> {
        let (target, source) = (self.raw(), source.into());
        named("assign_where", || {
            let inputs = [Input::Array(mask.raw()), source.input(target.dtype)?, Input::Array(target)];
            check_same_dtype(target.dtype, inputs[1].dtype())?;
            Map { name: "assign_where", kernel: convert::select(target.dtype), inputs: &inputs }.write(target)
        })
    }

    /// NumPy's `x[mask] = values`: they are broadcast to the shape that [`compress`](View::compress) would give.
    pub fn place<'v>(&mut self, mask: &View<'_, bool>, values: impl Into<Argument<'v, T>>) -> Result<()> {
        named("place", || {
            let (shape, positions) = (masked_shape(self.raw(), mask)?, mask.flat_nonzero()?);
            if let Ok(mut merged) = self.reborrow().reshape(&shape[..]) {
                return merged.put(&positions, values, 0);
            }
            let updated = self.view().reshape(&shape[..])?.scatter(&positions, values, 0)?.reshape(self.shape())?;
            self.assign(&updated)
        })
    }
}
