//! Triangular matrices: solving with them, and Cholesky's factorisation.

use super::matrices::{Workpiece, diagonals, limits, masked, number, require, side, sizes};
use super::systems::Sides;
use super::{Factorable, on_matrices, typed};
use crate::backend::Task;
use crate::ops::{Pairwise, PairwiseOp, Reduce, ReduceOp, Transform, TransformOp};
use crate::{DynView, NDArray, Result, View};

/// A pivot of at most this many epsilons of the terms that cancelled in it is rounding error.
const NOISE: f64 = 4.0;

/// A half of a square matrix, with its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above it.
    Upper,
}

/// Whether none of each matrix's pivots is zero or subnormal, which has no reciprocal to rely on.
pub(super) fn are_nonzero(pivots: &DynView<'_>) -> Result<NDArray<bool>> {
    let least = number(limits(pivots.dtype()).1);
    pivots.transform(TransformOp::Abs)?.pairwise(PairwiseOp::Gte, least)?.reduce(ReduceOp::All, -1)
}

/// Whether each matrix's pivots all stand out from the rounding of terms of those sizes.
pub(super) fn stand_out(pivots: &DynView<'_>, terms: &DynView<'_>) -> Result<NDArray<bool>> {
    let noise = terms.pairwise(PairwiseOp::Mul, number(NOISE * limits(pivots.dtype()).0))?;
    pivots.transform(TransformOp::Abs)?.pairwise(PairwiseOp::Gt, noise)?.reduce(ReduceOp::All, -1)
}

/// Multiplies `b` by the inverse of a triangle of `a`, which is square, has its dtype, device and rows, and broadcasts
/// to its batch.
pub(super) fn substitute(b: &mut Workpiece, a: &DynView<'_>, part: Triangle, is_unit: bool) -> Result<()> {
    let is_lower = part == Triangle::Lower;
    let (solutions, rows) = (b.array(), side(a)?);
    assert!(sizes(solutions).1 == rows && solutions.dtype() == a.dtype() && solutions.device() == a.device());
    // SAFETY: that is what the task needs.
    unsafe { b.run_with(a, |triangle| Task::Triangular { triangle, is_lower, is_unit }) }
}

/// The x of `a·x = b`, where `a` is zero outside that triangle whatever it holds there. `b` is as for
/// [`solve`](super::solve).
///
/// # Errors
/// If `a` is not square or has a zero on its diagonal, and as [the module](super) says.
pub fn solve_triangular<T: Factorable>(a: &View<'_, T>, b: &View<'_, T>, part: Triangle) -> Result<NDArray<T>> {
    on_matrices("solve_triangular", a, |a| {
        side(a)?;
        let sides = Sides::new(a, b)?;
        require(&are_nonzero(&diagonals(a))?, a, "is singular, with a zero on its diagonal: use `lstsq`")?;
        let mut x = Workpiece::spread(&sides.columns, &sides.batch)?;
        substitute(&mut x, a, part, false)?;
        sides.shaped(x.finish()).map(typed)
    })
}

/// The lower triangular `l` with a positive diagonal and `l·lᵀ = a`. Only the lower triangle of `a` counts.
///
/// # Errors
/// If `a` is not square or not positive definite, and as [the module](super) says.
pub fn cholesky<T: Factorable>(a: &View<'_, T>) -> Result<NDArray<T>> {
    on_matrices("cholesky", a, |a| {
        side(a)?;
        let mut factor = Workpiece::copy(a)?;
        // SAFETY: the matrices are square.
        let has_finished = unsafe { factor.run(Task::Cholesky)? }.pairwise(PairwiseOp::Eq, 0)?;
        let factor = factor.finish();
        let pivots = diagonals(&factor).pairwise(PairwiseOp::Mul, diagonals(&factor))?;
        let is_definite = has_finished.pairwise(PairwiseOp::And, stand_out(&pivots, &diagonals(a))?)?;
        require(&is_definite, a, "is not positive definite: add to its diagonal, or use `eigh`")?;
        masked(&factor, PairwiseOp::Gte).map(typed)
    })
}
