//! Batches of matrices: their checks, their views, and the copies that backends work on.

use crate::backend::{Address, Companion, LinalgLaunch, Task};
use crate::eval::{Input, Raw};
use crate::layout::{Layout, Shape};
use crate::ops::{IndexReduce, IndexReduceOp, Pairwise, PairwiseOp, Reduce, ReduceOp, Transform, TransformOp, Truth};
use crate::{DType, Device, DynArray, DynView, Literal, NDArray, Order, Result, View, bail};

/// The two axes of a matrix.
pub(super) const MATRIX: [i32; 2] = [-2, -1];

pub(super) const OVERFLOWS: &str = "has factors that overflow: scale it down first";

/// The batch axes, the rows and the columns.
pub(super) fn sizes<'a>(a: &'a DynView<'_>) -> (&'a [usize], usize, usize) {
    let (batch, matrix) = a.shape().split_at(a.rank() - 2);
    (batch, matrix[0], matrix[1])
}

pub(super) fn shape_of(batch: &[usize], rest: &[usize]) -> Shape {
    batch.iter().chain(rest).copied().collect()
}

/// The distance from 1 to the next value, and the smallest value that is not subnormal.
pub(super) fn limits(dtype: DType) -> (f64, f64) {
    if dtype == DType::F32 {
        (f32::EPSILON.into(), f32::MIN_POSITIVE.into())
    } else {
        (f64::EPSILON, f64::MIN_POSITIVE)
    }
}

pub(super) fn number(value: f64) -> Literal {
    value.into()
}

pub(super) fn check(a: &DynView<'_>) -> Result<()> {
    if !matches!(a.dtype(), DType::F32 | DType::F64) {
        bail!(DType, "the array holds {}: convert it to f32 or f64 with `cast`", a.dtype());
    }
    if a.rank() < 2 {
        bail!(Shape, "the shape {:?} is not that of a matrix: it needs at least two axes", a.shape());
    }
    require(&is_finite(a)?, a, "has an infinity or a NaN: replace those first")
}

/// Whether all of each matrix is.
pub(super) fn is_finite(a: &DynView<'_>) -> Result<NDArray<bool>> {
    a.transform(TransformOp::IsFinite)?.reduce(ReduceOp::All, MATRIX)
}

/// The rows of a square matrix.
pub(super) fn side(a: &DynView<'_>) -> Result<usize> {
    let (_, rows, columns) = sizes(a);
    if rows != columns {
        bail!(Shape, "the shape {:?} is not that of a square matrix: its last two axes must be equal", a.shape());
    }
    Ok(rows)
}

/// Fails with `complaint` about the first matrix of `a` whose flag is false. It reads one byte back.
pub(super) fn require(flags: &NDArray<bool>, a: &DynView<'_>, complaint: &str) -> Result<()> {
    if flags.reduce(ReduceOp::All, ..)?.item()? {
        return Ok(());
    }
    if a.rank() == 2 {
        bail!(Matrix, "the matrix of the shape {:?} {complaint}", a.shape());
    }
    let mut rest = flags.cast_to(DType::U8)?.index_reduce(IndexReduceOp::Imin, ..)?.item()? as usize;
    let mut index = flags.shape().to_vec();
    index.iter_mut().rev().for_each(|at| (rest, *at) = (rest / *at, rest % *at));
    bail!(Matrix, "the matrix at {index:?} in the shape {:?} {complaint}", a.shape())
}

fn swapped(mut layout: Layout) -> Layout {
    let rank = layout.shape.len();
    layout.shape.swap(rank - 2, rank - 1);
    layout.strides.swap(rank - 2, rank - 1);
    layout
}

/// The transpose of each matrix.
pub(super) fn transposed<'a>(a: &DynView<'a>) -> DynView<'a> {
    View::wrap(a.raw().with(swapped(a.raw().layout.clone())))
}

/// The main diagonal of each matrix.
pub(super) fn diagonals<'a>(a: &DynView<'a>) -> DynView<'a> {
    let ((batch, rows, columns), layout) = (sizes(a), &a.raw().layout);
    let diagonal = (rows.min(columns), layout.strides[batch.len()..].iter().sum());
    View::wrap(a.raw().with(Layout::from_axes(layout.axes().take(batch.len()).chain([diagonal]), layout.offset)))
}

/// The first rows and columns of each matrix.
pub(super) fn corner<'a>(a: &DynView<'a>, rows: usize, columns: usize) -> DynView<'a> {
    let shape = shape_of(sizes(a).0, &[rows, columns]);
    View::wrap(a.raw().with(Layout { shape, ..a.raw().layout.clone() }))
}

/// 0, 1, 2 and so on.
pub(super) fn positions(len: usize, device: &Device) -> Result<NDArray<i64>> {
    NDArray::arange(0, len as i64, 1, device)
}

/// Whether the row and the column of each element of a matrix compare in that way.
pub(super) fn mask(a: &DynView<'_>, compare: PairwiseOp<Truth>) -> Result<NDArray<bool>> {
    let (_, rows, columns) = sizes(a);
    positions(rows, a.device())?.insert_axis(1)?.pairwise(compare, positions(columns, a.device())?)
}

/// The elements of a [`mask`], among zeros.
pub(super) fn masked(a: &DynView<'_>, compare: PairwiseOp<Truth>) -> Result<DynArray> {
    mask(a, compare)?.select(a, number(0.0))
}

/// New matrices as a [`LinalgLaunch`] has them. Nothing else refers to them, so a launch may write them.
pub(super) struct Workpiece(DynArray);

impl Workpiece {
    /// Its elements must be written before they are read.
    pub fn blank(batch: &[usize], [rows, columns]: [usize; 2], dtype: DType, device: &Device) -> Result<Self> {
        let layout = swapped(Layout::dense(&shape_of(batch, &[columns, rows]), Order::C)?);
        Raw::uninit(device, layout, dtype).map(|raw| Self(View::wrap(raw)))
    }

    /// A copy of `a`, broadcast to that batch.
    pub fn spread(a: &DynView<'_>, batch: &[usize]) -> Result<Self> {
        let (_, rows, columns) = sizes(a);
        let copy = Self::blank(batch, [rows, columns], a.dtype(), a.device())?;
        copy.0.raw().assign(Input::Array(a.raw()))?;
        Ok(copy)
    }

    pub fn copy(a: &DynView<'_>) -> Result<Self> {
        Self::spread(a, sizes(a).0)
    }

    pub fn array(&self) -> &DynArray {
        &self.0
    }

    pub fn address(&self) -> Address {
        self.0.raw().address()
    }

    pub fn finish(self) -> DynArray {
        self.0
    }

    /// Matrices of one column, as vectors.
    pub fn finish_vectors(self) -> Result<DynArray> {
        self.0.squeeze(-1)
    }

    /// Runs a task, and gives its status for each matrix.
    ///
    /// # Safety
    /// The task suits these matrices, and its buffers are live on their device and as [`Task`] describes.
    pub unsafe fn run(&mut self, task: Task) -> Result<NDArray<i32>> {
        let ((batch, rows, columns), dtype, device) = (sizes(&self.0), self.0.dtype(), self.0.device());
        let status = NDArray::zeros(batch, device)?;
        if !self.0.is_empty() {
            let (count, matrices) = (status.len(), self.address());
            let launch = LinalgLaunch { dtype, count, rows, columns, matrices, status: status.raw().address(), task };
            // SAFETY: as the caller promises.
            device.factorise(self.0.raw(), || unsafe { device.backend.linalg(&launch) })?;
        }
        Ok(status)
    }

    /// Runs a task that reads a matrix of `other`, whose batch broadcasts to this one, beside each of these.
    ///
    /// # Safety
    /// The task suits both.
    pub unsafe fn run_with(&mut self, other: &DynView<'_>, task: impl FnOnce(Companion) -> Task) -> Result<()> {
        if other.is_empty() {
            return Ok(());
        }
        let ((own_batch, rows, columns), batch) = (sizes(other), sizes(&self.0).0);
        let [own_count, count] = [own_batch, batch].map(|batch| batch.iter().product::<usize>());
        let is_shared = own_count == 1;
        let ready = match (is_shared || own_count == count) && transposed(other).is_contiguous(Order::C) {
            true => other.clone(),
            false => Self::spread(other, if is_shared { own_batch } else { batch })?.finish(),
        };
        let companion = Companion { address: ready.raw().address(), step: if is_shared { 0 } else { rows * columns } };
        // SAFETY: as the caller promises, and the companion lives until the launch has been made.
        unsafe { self.run(task(companion)) }.map(drop)
    }
}
