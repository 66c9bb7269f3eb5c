//! Reading and writing at positions that an array gives.

use super::{launch, lines, named, room};
use crate::backend::{Axis, GatherLaunch, Nest, ScatterLaunch, ToolkitLaunch};
use crate::eval::{Input, Raw, check_same_device, check_same_dtype, plan};
use crate::layout::{Layout, Shape, broadcast_with, resolve_axis};
use crate::ops::{Reduce, ReduceOp, Scalar, ScalarOp};
use crate::plan::{fail_step, unrecorded};
use crate::{Argument, DType, DynView, Erased, ErrorKind, Index, Kind, NDArray, Order, Result, View, ViewMut, bail};

/// Integers as i64.
pub(crate) fn as_indices(indices: &Raw) -> Result<Raw> {
    match indices.dtype {
        DType::I64 => Ok(indices.clone()),
        // The largest would turn negative, and so come into range.
        DType::U64 => DynView::wrap(indices.clone()).scalar(ScalarOp::Min, i64::MAX.into())?.raw().cast(DType::I64),
        dtype if dtype.is_integer() => indices.cast(DType::I64),
        dtype => bail!(DType, "indices are integers, not {dtype}: use `cast`, or `compress` for a mask"),
    }
}

/// The least and the greatest of some i64, or zeros for none. It waits for the device.
pub(crate) fn extremes(numbers: &Raw) -> Result<(i64, i64)> {
    if numbers.layout.len() == 0 {
        return Ok((0, 0));
    }
    let numbers = View::<i64>::wrap(numbers.clone());
    let (least, greatest) = (numbers.reduce(ReduceOp::Min, ..)?, numbers.reduce(ReduceOp::Max, ..)?);
    Ok((least.item()?, greatest.item()?))
}

fn check_range(indices: &Raw, len: usize) -> Result<()> {
    let (least, greatest) = unrecorded(|| extremes(indices))?;
    let outside = [least, greatest].into_iter().find(|index| !(-(len as i64)..len as i64).contains(index));
    match outside.filter(|_| indices.layout.len() > 0) {
        Some(index) => bail!(Index, "the index {index} is out of range for an axis of length {len}"),
        None => Ok(()),
    }
}

/// Runs a launch that checks the indices itself if it has an output, and names one that is out of range.
fn indexing(output: &Raw, indices: &Raw, len: usize, run: impl FnOnce() -> Result<()>) -> Result<()> {
    if len == 0 || output.layout.len() == 0 {
        return check_range(indices, len);
    }
    run().or_else(
        |error| if error.kind() == ErrorKind::Index { check_range(indices, len).and(Err(error)) } else { Err(error) },
    )
}

/// `source` and `indices` broadcast to `shape`, and an index moves along an axis of that length and stride.
fn gather(
    name: &'static str,
    source: &Raw,
    (len, stride): (usize, isize),
    indices: &Raw,
    shape: &[usize],
) -> Result<Raw> {
    check_same_device(source.device(), indices.device())?;
    let output = room(source.device(), shape, source.dtype)?;
    let arrays = [&output, source, indices];
    let axis = |(axis, &len): (usize, &usize)| Axis {
        len,
        strides: arrays.iter().map(|array| array.layout.broadcast_stride(axis, shape.len())).collect(),
    };
    let mut axes: Nest = shape.iter().enumerate().filter(|(_, len)| **len > 1).map(axis).collect();
    plan::sort_and_merge(&mut axes, 3, |axis| axis.strides[0] as usize);
    let gather = GatherLaunch { operands: arrays.map(Raw::operand), axes, len, stride };
    // SAFETY: the axes are those of the three arrays, and the source has an indexed axis that is not empty.
    indexing(&output, indices, len, || unsafe {
        launch(name, &[&output], &arrays[1..], ToolkitLaunch::Gather(gather))
    })?;
    Ok(output)
}

/// The shape with that of the indices in the place of an axis.
fn indexed_shape(shape: &[usize], axis: usize, indices: &Raw) -> Shape {
    shape[..axis].iter().chain(indices.shape()).chain(&shape[axis + 1..]).copied().collect()
}

pub(super) fn take(source: &Raw, indices: &Raw, axis: usize) -> Result<Raw> {
    let (indices, Layout { shape, strides, offset }) = (as_indices(indices)?, &source.layout);
    let still = |count: usize| std::iter::repeat_n((1, 0), count);
    let own = || source.layout.axes();
    let spread =
        Layout::from_axes(own().take(axis).chain(still(indices.shape().len())).chain(own().skip(axis + 1)), *offset);
    let placed = Layout::from_axes(indices.layout.axes().chain(still(shape.len() - axis - 1)), indices.layout.offset);
    let result_shape = indexed_shape(shape, axis, &indices);
    gather("take", &source.with(spread), (shape[axis], strides[axis]), &indices.with(placed), &result_shape)
}

/// A scatter whose operands have been checked, except for the indices' range.
pub(super) struct Scatter<'a> {
    name: &'static str,
    axis: usize,
    adds: bool,
    indices: Raw,
    /// Dense in the shape that is indexed, unless it is a scalar.
    values: Argument<'a, Erased>,
}

impl<'a> Scatter<'a> {
    pub fn new(
        name: &'static str,
        target: &Raw,
        indices: &Raw,
        values: Argument<'a, Erased>,
        axis: isize,
        adds: bool,
    ) -> Result<Self> {
        let axis = resolve_axis(axis, target.shape())?;
        check_same_device(target.device(), indices.device())?;
        check_same_dtype(target.dtype, values.input(target.dtype)?.dtype())?;
        if adds && target.dtype == DType::Bool {
            bail!(DType, "bools cannot be added: convert the arrays with `cast`");
        }
        let indices = as_indices(indices)?.contiguous(Order::C)?;
        let values = match values.array() {
            Some(array) => {
                check_same_device(target.device(), array.device())?;
                let spread = array.layout.broadcast(&indexed_shape(target.shape(), axis, &indices))?;
                DynView::wrap(array.with(spread).contiguous(Order::C)?).into()
            }
            None => values,
        };
        Ok(Self { name, axis, adds, indices, values })
    }

    /// `target` is in C order without gaps, and may be written.
    pub fn run(&self, target: &Raw) -> Result<()> {
        self.run_from(target, target)
    }

    /// The same for a target that starts with the elements of `initial`, which is dense too.
    fn run_from(&self, initial: &Raw, target: &Raw) -> Result<()> {
        let (lines, count, input) =
            (lines(target.shape(), self.axis), self.indices.layout.len(), self.values.input(target.dtype)?);
        let (values, indices) = (input.operand(target.dtype), self.indices.address());
        let values = crate::backend::Operand { dtype: target.dtype, ..values };
        let scatter = ScatterLaunch {
            target: target.operand(),
            initial: initial.address(),
            lines,
            indices,
            count,
            values,
            adds: self.adds,
        };
        let sources = [initial, &self.indices, input.array().unwrap_or(initial)];
        if count == 0 {
            return Ok(());
        }
        // SAFETY: all three are dense and have those shapes.
        indexing(target, &self.indices, lines.len, || unsafe {
            launch(self.name, &[target], &sources, ToolkitLaunch::Scatter(scatter))
        })
    }

    fn run_on_copy(&self, source: &Raw) -> Result<Raw> {
        let layout = Layout::dense(source.shape(), Order::C)?;
        if source.layout.is_dense(Order::C) && self.indices.layout.len() > 0 {
            let target = Raw::uninit(source.device(), layout, source.dtype)?;
            return self.run_from(source, &target).map(|()| target);
        }
        let copy = source.copy(layout)?;
        self.run(&copy).map(|()| copy)
    }

    /// An error leaves the target as it was.
    fn run_in_place(&self, target: &Raw) -> Result<()> {
        check_range(&self.indices, target.shape()[self.axis]).inspect_err(|error| _ = fail_step(|| error.clone()))?;
        if target.layout.is_dense(Order::C) {
            self.run(target)
        } else {
            target.assign(Input::Array(&self.run_on_copy(target)?))
        }
    }
}

/// Indices are integers of any dtype, and a negative one counts from the end. One that is out of range is an error,
/// which on a GPU may come when a dependent array is read.
impl<T: Kind> View<'_, T> {
    /// The slices at these positions along an axis, whose place the axes of `indices` take.
    #[doc(alias = "gather", alias = "index_select", alias = "pullRows")]
    pub fn take<I: Kind>(&self, indices: &View<'_, I>, axis: impl Index) -> Result<NDArray<T>> {
        named("take", || take(self.raw(), indices.raw(), self.axis(axis)?).map(View::wrap))
    }

    /// For each line along an axis, its elements at the positions in the same line of `indices`, such as those that
    /// [`argsort`](Self::argsort) gives. The other axes are broadcast.
    pub fn take_along_axis<I: Kind>(&self, indices: &View<'_, I>, axis: impl Index) -> Result<NDArray<T>> {
        named("take_along_axis", || {
            let (axis, source) = (self.axis(axis)?, self.raw());
            if indices.rank() != self.rank() {
                let (own, other) = (self.shape(), indices.shape());
                bail!(Shape, "the shapes {own:?} and {other:?} differ in rank: use `insert_axis`, or `take`");
            }
            let mut first = source.layout.clone();
            first.shape[axis] = 1;
            let mut shape = first.shape.clone();
            broadcast_with(&mut shape, indices.shape())?;
            let along = (self.shape()[axis], self.strides()[axis]);
            gather("take_along_axis", &source.with(first), along, &as_indices(indices.raw())?, &shape).map(View::wrap)
        })
    }

    /// A copy after [`put`](ViewMut::put). It does not wait for a GPU.
    pub fn scatter<'v, I: Kind>(
        &self,
        indices: &View<'_, I>,
        values: impl Into<Argument<'v, T>>,
        axis: impl Index,
    ) -> Result<NDArray<T>> {
        self.scattered("scatter", indices.raw(), values.into().erase(), axis.to_isize(), false)
    }

    /// A copy after [`add_at`](ViewMut::add_at). It does not wait for a GPU.
    #[doc(alias = "index_add", alias = "segment_sum")]
    pub fn scatter_add<'v, I: Kind>(
        &self,
        indices: &View<'_, I>,
        values: impl Into<Argument<'v, T>>,
        axis: impl Index,
    ) -> Result<NDArray<T>> {
        self.scattered("scatter_add", indices.raw(), values.into().erase(), axis.to_isize(), true)
    }

    fn scattered(
        &self,
        name: &'static str,
        indices: &Raw,
        values: Argument<'_, Erased>,
        axis: isize,
        adds: bool,
    ) -> Result<NDArray<T>> {
        named(name, || {
            Scatter::new(name, self.raw(), indices, values, axis, adds)?.run_on_copy(self.raw()).map(View::wrap)
        })
    }

    /// See [`ViewMut::put`].
    pub fn put<'v, I: Kind>(
        &mut self,
        indices: &View<'_, I>,
        values: impl Into<Argument<'v, T>>,
        axis: impl Index,
    ) -> Result<()> {
        self.unshared()?.put(indices, values, axis)
    }

    /// See [`ViewMut::add_at`].
    pub fn add_at<'v, I: Kind>(
        &mut self,
        indices: &View<'_, I>,
        values: impl Into<Argument<'v, T>>,
        axis: impl Index,
    ) -> Result<()> {
        self.unshared()?.add_at(indices, values, axis)
    }
}

/// `values` is a scalar, or is broadcast to the shape that [`take`](View::take) would give. The indices are checked
/// first, which waits for a GPU, and an error changes nothing.
impl<T: Kind> ViewMut<'_, T> {
    /// Overwrites the slices at these positions along an axis. Where a position repeats, the last value stays.
    pub fn put<'v, I: Kind>(
        &mut self,
        indices: &View<'_, I>,
        values: impl Into<Argument<'v, T>>,
        axis: impl Index,
    ) -> Result<()> {
        self.update("put", indices.raw(), values.into().erase(), axis.to_isize(), false)
    }

    /// Adds to the slices at these positions along an axis, once for each time that a position occurs. Floats are added
    /// up in f64, and the bits repeat.
    pub fn add_at<'v, I: Kind>(
        &mut self,
        indices: &View<'_, I>,
        values: impl Into<Argument<'v, T>>,
        axis: impl Index,
    ) -> Result<()> {
        self.update("add_at", indices.raw(), values.into().erase(), axis.to_isize(), true)
    }

    /// [`put`](Self::put) along the first axis of an array without gaps, at a position that is known to be in range.
    pub(crate) fn put_row(&mut self, name: &'static str, row: &NDArray<i64>, value: Argument<'_, T>) -> Result<()> {
        named(name, || Scatter::new(name, self.raw(), row.raw(), value.erase(), 0, false)?.run(self.raw()))
    }

    fn update(
        &mut self,
        name: &'static str,
        indices: &Raw,
        values: Argument<'_, Erased>,
        axis: isize,
        adds: bool,
    ) -> Result<()> {
        named(name, || Scatter::new(name, self.raw(), indices, values, axis, adds)?.run_in_place(self.raw()))
    }
}
