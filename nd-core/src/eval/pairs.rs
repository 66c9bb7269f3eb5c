//! Reductions of each row of one matrix with each row of another.

use smallvec::smallvec;

use super::Raw;
use super::reduce::{Reduce, produce};
use crate::backend::{Axis, PairLaunch, ReduceLaunch};
use crate::ops::Row;
use crate::{Result, bail};

/// The rows of two matrices, and the length of a row.
pub(crate) fn pair_shapes(x: &[usize], y: &[usize]) -> Result<[usize; 3]> {
    let (&[m, depth], &[n, other_depth]) = (x, y) else {
        bail!(Shape, "all pairs need two matrices, not the shapes {x:?} and {y:?}");
    };
    if depth != other_depth {
        bail!(Shape, "the rows of the shapes {x:?} and {y:?} differ in length");
    }
    Ok([m, n, depth])
}

pub(super) fn all_pairs(row: &Row, reduce: &Reduce<'_>, target: Option<&Raw>) -> Result<Option<Raw>> {
    let [x, y] = [reduce.inputs[0], reduce.inputs[1]];
    let [m, n, depth] = pair_shapes(x.shape(), y.shape())?;
    let Some(kernel) = row.pair_kernel(x.dtype).filter(|_| depth > 0) else {
        return Reduce { inputs: &[&x.with(x.layout.insert_axis(1)?), y], ..*reduce }.run(&2.into(), target);
    };
    produce(reduce.inputs, &[m, n], x.dtype, target, |output| {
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
        unsafe { output.device().launch(row.name, &PairLaunch { kernel, reduction }, [output], [x, y]) }.map(drop)
    })
}
