//! Least squares and the pseudo-inverse.

use super::matrices::{OVERFLOWS, Workpiece, is_finite, limits, number, require, sizes, transposed};
use super::orthogonal::{reflect, singular};
use super::systems::Sides;
use super::triangular::{Triangle, substitute};
use super::{Factorable, on_matrices, typed};
use crate::ops::{Pairwise, PairwiseOp, Reduce, ReduceOp};
use crate::{DynArray, DynView, Kind, NDArray, Result, View, bail, keepdims};

/// The result of [`lstsq`].
#[derive(Clone, Debug)]
pub struct Fit<T: Kind> {
    /// The shortest x that makes ‖a·x − b‖ least, for each column of b.
    pub solution: NDArray<T>,
    /// How many singular values of each matrix of a are above the cutoff.
    pub rank: NDArray<i64>,
    /// The singular values of a, the largest first.
    pub singular_values: NDArray<T>,
}

fn resolve_cutoff(a: &DynView<'_>, cutoff: Option<f64>) -> Result<f64> {
    let (_, rows, columns) = sizes(a);
    match cutoff {
        None => Ok(limits(a.dtype()).0 * rows.max(columns) as f64),
        Some(share @ 0.0..=1.0) => Ok(share),
        Some(other) => bail!(Argument, "the cutoff {other} is no share of the largest singular value: use 0 to 1"),
    }
}

/// Whether each singular value is above the cutoff.
fn counts(values: &DynView<'_>, cutoff: f64) -> Result<NDArray<bool>> {
    let bar = values.reduce(ReduceOp::NormMax, keepdims(-1))?.pairwise(PairwiseOp::Mul, number(cutoff))?;
    values.pairwise(PairwiseOp::Gt, bar)
}

/// The singular values, and the pseudo-inverse times `b`, or by itself.
fn invert(a: &DynView<'_>, b: Option<&DynView<'_>>, cutoff: f64) -> Result<(DynArray, DynArray)> {
    let (values, vectors) = singular(a, true)?;
    require(&is_finite(&values.insert_axis(-1)?)?, a, OVERFLOWS)?;
    let [ut, v] = vectors.expect("they were asked for").each_ref().map(transposed);
    let projected = if let Some(b) = b { ut.matmul(b)? } else { ut };
    let divisors = counts(&values, cutoff)?.select(&values, number(f64::INFINITY))?;
    Ok((values, v.matmul(&projected.pairwise(PairwiseOp::Div, divisors.insert_axis(-1)?)?)?))
}

/// The singular values and the solutions, where there are no more columns than rows.
///
/// Back substitution loses no digits to columns of unlike scale, as the singular vectors do. So those serve only for
/// matrices that lack rank.
fn fit_tall(a: &DynView<'_>, sides: &Sides<'_>, cutoff: f64) -> Result<(DynArray, DynArray)> {
    let (q, r) = reflect(a, true)?;
    let projected = transposed(&q.expect("it was asked for")).matmul(&sides.columns)?;
    let mut direct = Workpiece::spread(&projected, &sides.batch)?;
    substitute(&mut direct, &r, Triangle::Upper, false)?;
    let (values, direct) = (singular(&r, false)?.0, direct.finish());
    if counts(&values, cutoff)?.reduce(ReduceOp::All, ..)?.item()? {
        return Ok((values, direct));
    }
    let (values, shortest) = invert(&r, Some(&projected), cutoff)?;
    let has_full_rank = counts(&values, cutoff)?.reduce(ReduceOp::All, keepdims(-1))?.insert_axis(-1)?;
    Ok((values, has_full_rank.select(direct, shortest)?))
}

/// The least-squares solution of `a·x = b`, and the shortest if there are several. `b` is as for
/// [`solve`](super::solve).
///
/// A singular value counts as zero up to `cutoff` times the largest. For an `[m, n]` matrix that defaults to the
/// dtype's epsilon times the greater of m and n.
///
/// # Errors
/// If the cutoff is outside 0 to 1, and as [`svd`](super::svd).
#[doc(alias = "least_squares")]
pub fn lstsq<T: Factorable>(a: &View<'_, T>, b: &View<'_, T>, cutoff: Option<f64>) -> Result<Fit<T>> {
    on_matrices("lstsq", a, |a| {
        let ((_, rows, columns), sides, cutoff) = (sizes(a), Sides::new(a, b)?, resolve_cutoff(a, cutoff)?);
        let (values, solution) =
            if rows >= columns { fit_tall(a, &sides, cutoff)? } else { invert(a, Some(&sides.columns), cutoff)? };
        let rank = counts(&values, cutoff)?.reduce(ReduceOp::Sum, -1)?;
        Ok(Fit { solution: typed(sides.shaped(solution)?), rank, singular_values: typed(values) })
    })
}

/// The Moore-Penrose pseudo-inverse, with a `cutoff` as for [`lstsq`].
///
/// # Errors
/// As that.
#[doc(alias = "pinvert")]
pub fn pinv<T: Factorable>(a: &View<'_, T>, cutoff: Option<f64>) -> Result<NDArray<T>> {
    on_matrices("pinv", a, |a| Ok(typed(invert(a, None, resolve_cutoff(a, cutoff)?)?.1)))
}
