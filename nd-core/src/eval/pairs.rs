//! Reductions of each row of one matrix with each row of another.

use smallvec::smallvec;

use super::reduce::{Reduce, produce};
use super::{Input, Raw};
use crate::backend::{Axis, PairLaunch, ReduceLaunch};
use crate::ops::{Pairwise, PairwiseOp, Reduce as _, Reduce3Op, ReduceOp, Row};
use crate::{DynArray, Result, View, bail, keepdims};

/// Below this many terms in all, scaling the rows first costs more than it saves.
const FEW_TERMS: usize = 1 << 18;

pub(super) fn all_pairs(row: &Row, reduce: &Reduce<'_>, target: Option<&Raw>) -> Result<Option<Raw>> {
    let [x, y] = [reduce.inputs[0], reduce.inputs[1]];
    let (&[m, depth], &[n, other_depth]) = (x.shape(), y.shape()) else {
        bail!(Shape, "all pairs need two matrices, not the shapes {:?} and {:?}", x.shape(), y.shape());
    };
    if depth != other_depth {
        bail!(Shape, "the rows of the shapes {:?} and {:?} differ in length", x.shape(), y.shape());
    }
    let few = m.saturating_mul(n).saturating_mul(depth) < FEW_TERMS;
    match (row.pair_kernel(x.dtype), few) {
        (Some(kernel), _) if depth > 0 => produce(reduce.inputs, &[m, n], x.dtype, target, |output| {
            let axis = |len, strides: [isize; 3]| Axis { len, strides: strides[..].into() };
            let [out, a, b] = [output, x, y].map(|raw| &raw.layout.strides);
            let reduction = ReduceLaunch {
                kernel: reduce.kernel,
                operands: smallvec![output.operand(), x.operand(), y.operand()],
                kept: smallvec![axis(m, [out[0], a[0], 0]), axis(n, [out[1], 0, b[0]])],
                reduced: smallvec![axis(depth, [0, a[1], b[1]])],
                parameter: 0.0,
            };
            // SAFETY: the operands are live and checked, and `produce` keeps the output apart.
            unsafe { output.device().backend.all_pairs(&PairLaunch { kernel, reduction }) }
        }),
        (None, false) => cosines(x, y, target),
        _ => Reduce { inputs: &[&x.with(x.layout.insert_axis(1)?), y], ..*reduce }.run(&2.into(), target),
    }
}

/// The dot products of unit rows.
fn cosines(x: &Raw, y: &Raw, target: Option<&Raw>) -> Result<Option<Raw>> {
    let unit = |rows: &Raw| -> Result<Raw> {
        let rows: DynArray = View::wrap(rows.cast(rows.dtype.compute())?);
        // By the largest element first, because the length itself may be out of range.
        let rows = rows.pairwise(PairwiseOp::Div, rows.reduce(ReduceOp::NormMax, keepdims(1))?)?;
        Ok(rows.pairwise(PairwiseOp::Div, rows.reduce(ReduceOp::Norm2, keepdims(1))?)?.into_raw())
    };
    let (dot, inputs) = (Reduce3Op::Dot.row(), [&unit(x)?, &unit(y)?]);
    let reduce = dot.reduction(&inputs, 0.0)?;
    if x.dtype == x.dtype.compute() {
        return all_pairs(dot, &reduce, target);
    }
    let cosines = all_pairs(dot, &reduce, None)?.expect("there is no target").cast(x.dtype)?;
    match target {
        Some(_) => produce(&[x], cosines.shape(), x.dtype, target, |output| output.assign(Input::Array(&cosines))),
        None => Ok(Some(cosines)),
    }
}
