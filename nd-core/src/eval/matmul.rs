//! Matrix products, by NumPy's rules for vectors and batches.

use super::reduce::produce;
use super::{Input, Raw, check_same_dtype, plan};
use crate::backend::{Axis, Factor, MatmulLaunch, Nest, Precision};
use crate::layout::{Layout, Shape, broadcast_with, copied};
use crate::ops::{Pairwise, PairwiseOp, Reduce, ReduceOp};
use crate::{DType, DynView, ErrorKind, Literal, Order, Pad, Result, bail};

/// With more rows and columns than this, a product costs so much more than a copy that a GPU gets factors that
/// BLAS can address.
const THIN: usize = 16;

/// An operand as a batch of matrices.
struct Stack<'a> {
    raw: &'a Raw,
    batch: &'a [usize],
    rows: usize,
    columns: usize,
    factor: Factor,
}

impl<'a> Stack<'a> {
    /// A vector is one row on the left, and one column on the right.
    #[inline]
    fn new(raw: &'a Raw, is_left: bool) -> Self {
        let (batch, matrix) = raw.shape().split_at(raw.shape().len().saturating_sub(2));
        let strides = &raw.layout.strides[batch.len()..];
        let first = (matrix[0], strides[0]);
        let ((rows, row_stride), (columns, column_stride)) = match matrix.len() {
            2 => (first, (matrix[1], strides[1])),
            _ if is_left => ((1, 0), first),
            _ => (first, (1, 0)),
        };
        Self { raw, batch, rows, columns, factor: Factor { address: raw.address(), row_stride, column_stride } }
    }

    /// The stride along one of `rank` batch axes.
    #[inline]
    fn batch_stride(&self, axis: usize, rank: usize) -> isize {
        self.raw.layout.broadcast_stride(axis, rank + self.raw.shape().len() - self.batch.len())
    }

    /// The operand without the repeats of its batch axes.
    fn distinct(&self) -> Raw {
        let mut layout = self.raw.layout.clone();
        (0..self.batch.len()).filter(|&axis| layout.strides[axis] == 0).for_each(|axis| layout.shape[axis] = 1);
        self.raw.with(layout)
    }

    /// A dense copy, unless BLAS can address this.
    fn copy_for_blas(&self) -> Result<Option<Raw>> {
        let runs_forwards = self.raw.layout.axes().take(self.batch.len()).all(|(len, stride)| len == 1 || stride >= 0);
        if runs_forwards && self.factor.pitch(self.rows, self.columns).is_some() {
            return Ok(None);
        }
        let distinct = self.distinct();
        distinct.copy(Layout::dense(distinct.shape(), Order::C)?).map(Some)
    }

    /// A dense copy with zeros up to that size, or the operand if it has the size.
    fn padded(&self, rows: usize, columns: usize) -> Result<Raw> {
        if (rows, columns) == (self.rows, self.columns) {
            return Ok(self.raw.clone());
        }
        let mut widths = vec![(0, 0); self.batch.len()];
        widths.extend([(0, rows - self.rows), (0, columns - self.columns)]);
        Ok(DynView::wrap(self.distinct()).pad(widths, Pad::Constant(0.into()))?.raw().clone())
    }

    /// The matrices, with an axis of length 1 put in at `place` among the last three.
    fn spread(&self, place: usize) -> DynView<'a> {
        let mut matrix = vec![(self.rows, self.factor.row_stride), (self.columns, self.factor.column_stride)];
        matrix.insert(place, (1, 0));
        let axes = self.raw.layout.axes().take(self.batch.len()).chain(matrix);
        DynView::wrap(self.raw.with(Layout::from_axes(axes, self.raw.layout.offset)))
    }
}

/// Checks that two operands can be multiplied, whatever their shapes.
#[inline]
pub(crate) fn check_factors(x: DType, y: DType) -> Result<()> {
    check_same_dtype(x, y)?;
    if x == DType::Bool {
        bail!(DType, "bool has no products: convert the operands to numbers with `cast`");
    }
    Ok(())
}

pub(crate) fn matmul(left: &Raw, right: &Raw, precision: Precision) -> Result<Raw> {
    check_factors(left.dtype, right.dtype)?;
    let (a, b) = (left.shape(), right.shape());
    if a.is_empty() || b.is_empty() {
        bail!(Shape, "the shapes {a:?} and {b:?} are not both of vectors or matrices: scale by a number with `*`");
    }
    let (x, y) = (Stack::new(left, true), Stack::new(right, false));
    if x.columns != y.rows {
        bail!(
            Shape,
            "the shapes {a:?} and {b:?} do not fit: the {} columns on the left need as many rows on the right, not {}",
            x.columns,
            y.rows
        );
    }
    let mut shape: Shape = copied(x.batch);
    broadcast_with(&mut shape, y.batch)
        .map_err(|error| error.during(format_args!("the batches of {a:?} and {b:?}")))?;
    let batch_rank = shape.len();
    for (rank, len) in [(a.len(), x.rows), (b.len(), y.columns)] {
        if rank > 1 {
            shape.push(len);
        }
    }
    let output = produce(&[left, right], &shape, left.dtype, None, |output| {
        if x.columns == 0 {
            return output.assign(Input::constant(Literal::from_bits(left.dtype, 0)));
        }
        if output.device().is_host() || x.rows.min(y.columns) <= THIN {
            return launch(output, batch_rank, &x, &y, precision);
        }
        let multiple =
            output.device().backend.matmul_multiple(left.dtype, precision, x.rows.min(x.columns).min(y.columns));
        if !(x.columns.is_multiple_of(multiple) && y.columns.is_multiple_of(multiple)) {
            match launch_padded(output, batch_rank, &x, &y, multiple, precision) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => {}
                outcome => return outcome,
            }
        }
        launch_for_blas(output, batch_rank, left, right, precision)
    })?;
    Ok(output.expect("there is no target"))
}

/// Multiplies factors whose depth and columns are filled up with zeros.
fn launch_padded(
    output: &Raw,
    batch_rank: usize,
    x: &Stack<'_>,
    y: &Stack<'_>,
    multiple: usize,
    precision: Precision,
) -> Result<()> {
    let [depth, columns] = [x.columns, y.columns].map(|len| len.next_multiple_of(multiple));
    let (left, right) = (x.padded(x.rows, depth)?, y.padded(depth, columns)?);
    if columns == y.columns {
        return launch_for_blas(output, batch_rank, &left, &right, precision);
    }
    let product = matmul(&left, &right, precision)?;
    output.assign(Input::Array(&product.part(product.shape().len() - 1, 0, y.columns)))
}

fn launch_for_blas(output: &Raw, batch_rank: usize, left: &Raw, right: &Raw, precision: Precision) -> Result<()> {
    let copies = [Stack::new(left, true).copy_for_blas()?, Stack::new(right, false).copy_for_blas()?];
    let x = Stack::new(copies[0].as_ref().unwrap_or(left), true);
    launch(output, batch_rank, &x, &Stack::new(copies[1].as_ref().unwrap_or(right), false), precision)
}

fn launch(output: &Raw, batch_rank: usize, x: &Stack<'_>, y: &Stack<'_>, precision: Precision) -> Result<()> {
    let mut launch = MatmulLaunch {
        dtype: output.dtype,
        output: output.address(),
        x: x.factor,
        y: y.factor,
        batch: Nest::new(),
        rows: x.rows,
        columns: y.columns,
        depth: x.columns,
        precision,
    };
    for (axis, (len, stride)) in output.layout.axes().enumerate().take(batch_rank).filter(|(_, axis)| axis.0 > 1) {
        let strides = copied(&[stride, x.batch_stride(axis, batch_rank), y.batch_stride(axis, batch_rank)]);
        launch.batch.push(Axis { len, strides });
    }
    // Matrices of x that follow each other evenly and meet the same y are one taller matrix.
    while let Some(axis) = launch.batch.last().filter(|axis| axis.strides[2] == 0) {
        if launch.rows == 1 {
            launch.x.row_stride = axis.strides[1];
        } else if axis.strides[1] != launch.rows as isize * launch.x.row_stride {
            break;
        }
        launch.rows *= axis.len;
        launch.batch.pop();
    }
    plan::sort_and_merge(&mut launch.batch, 3, |axis| axis.strides[0] as usize);
    // SAFETY: the operands are live and checked, and the output is new.
    match unsafe { output.device().launch("matmul", &launch, [output], [x.raw, y.raw]) } {
        Err(error) if error.kind() == ErrorKind::Unsupported => by_elements(output, x, y),
        outcome => outcome.map(drop),
    }
}

/// Forms every product, and adds them up.
#[cold]
fn by_elements(output: &Raw, x: &Stack<'_>, y: &Stack<'_>) -> Result<()> {
    let sums = x.spread(2).pairwise(PairwiseOp::Mul, y.spread(0))?.reduce(ReduceOp::Sum, -2)?;
    let sums = sums.cast_to(output.dtype)?;
    output.with(Layout::dense(sums.shape(), Order::C)?).assign(Input::Array(sums.raw()))
}
