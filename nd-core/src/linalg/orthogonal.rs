//! Factorisations with orthonormal columns, whose signs are fixed here so that all devices agree.

use super::matrices::{
    MATRIX, Workpiece, corner, diagonals, limits, masked, number, positions, require, side, sizes, transposed,
};
use super::{Factorable, on_matrices, typed};
use crate::backend::Task;
use crate::ops::{IndexReduce, IndexReduceOp, Pairwise, PairwiseOp, Reduce, ReduceOp, Transform, TransformOp};
use crate::{DType, DynArray, DynView, Erased, Kind, NDArray, Result, View, keepdims};

/// Elements within this share of a vector's largest count as equal to it, so that rounding breaks no tie.
const TIE: f64 = 0.99;

/// The factors of an `[m, n]` matrix `q·r`. k is the lesser of m and n.
#[derive(Clone, Debug)]
pub struct Qr<T: Kind> {
    /// `[m, k]`, with orthonormal columns.
    pub q: NDArray<T>,
    /// `[k, n]`, upper triangular with no negative element on the diagonal.
    pub r: NDArray<T>,
}

/// The factors of an `[m, n]` matrix `u·diag(s)·vt`. k is the lesser of m and n.
#[derive(Clone, Debug)]
pub struct Svd<T: Kind> {
    /// `[m, k]`, with orthonormal columns.
    pub u: NDArray<T>,
    /// `[k]`, the largest first.
    pub s: NDArray<T>,
    /// `[k, n]`, with orthonormal rows. In each, the first element within 1% of the largest in size is positive.
    pub vt: NDArray<T>,
}

/// The factors of a symmetric `[n, n]` matrix `vectors·diag(values)·vectorsᵀ`.
#[derive(Clone, Debug)]
pub struct Eigh<T: Kind> {
    /// `[n]`, the lowest first.
    pub values: NDArray<T>,
    /// `[n, n]`, with orthonormal columns. In each, the first element within 1% of the largest in size is positive.
    pub vectors: NDArray<T>,
}

/// −1 for what is negative, and else 1.
fn signs(x: &DynView<'_>) -> Result<DynArray> {
    let minus_one = DynArray::filled([], number(-1.0).cast(x.dtype()), x.device())?;
    x.pairwise(PairwiseOp::Lt, number(0.0))?.select(minus_one, number(1.0))
}

/// A row with the sign of each column's leading element.
fn column_signs(vectors: &DynView<'_>) -> Result<DynArray> {
    let rows = sizes(vectors).1;
    if rows == 0 {
        return signs(&vectors.reduce(ReduceOp::Sum, keepdims(-2))?);
    }
    let bar = vectors.reduce(ReduceOp::NormMax, keepdims(-2))?.pairwise(PairwiseOp::Mul, number(TIE))?;
    let is_large = vectors.transform(TransformOp::Abs)?.pairwise(PairwiseOp::Gte, bar)?;
    let first = is_large.cast_to(DType::U8)?.index_reduce(IndexReduceOp::Imax, keepdims(-2))?;
    let leads = first.pairwise(PairwiseOp::Eq, positions(rows, vectors.device())?.insert_axis(1)?)?;
    signs(&leads.select(vectors, number(0.0))?.reduce(ReduceOp::Sum, keepdims(-2))?)
}

/// Each matrix over a power of two near its largest element, so that no iteration overflows or stops early. And those
/// powers, which broadcast against a vector for each matrix.
fn moderated(a: &DynView<'_>) -> Result<(DynArray, DynArray)> {
    let (least, peak) = (limits(a.dtype()).1, a.reduce(ReduceOp::NormMax, keepdims(MATRIX))?);
    let mut power = peak.transform(TransformOp::SetRange.with([least, least.recip()]))?;
    for op in [TransformOp::Log2, TransformOp::Floor, TransformOp::Exp2] {
        power = power.transform(op)?;
    }
    Ok((a.pairwise(PairwiseOp::Div, &power)?, power.squeeze(-1)?))
}

fn require_convergence(status: &NDArray<i32>, a: &DynView<'_>) -> Result<()> {
    require(&status.pairwise(PairwiseOp::Eq, 0)?, a, "did not let the iteration converge: perturb it, or use f64")
}

/// Q if it is wanted, and R, with the backend's signs.
pub(super) fn reflect(a: &DynView<'_>, wants_q: bool) -> Result<(Option<DynArray>, DynArray)> {
    let (batch, rows, columns) = sizes(a);
    let (k, mut packed) = (rows.min(columns), Workpiece::copy(a)?);
    let q = wants_q.then(|| Workpiece::blank(batch, [rows, k], a.dtype(), a.device())).transpose()?;
    // SAFETY: there is room for Q.
    drop(unsafe { packed.run(Task::Qr { q: q.as_ref().map(Workpiece::address) })? });
    Ok((q.map(Workpiece::finish), masked(&corner(&packed.finish(), k, columns), PairwiseOp::Lte)?))
}

/// The singular values, and U and Vᵀ if they are wanted, with the backend's signs.
pub(super) fn singular(a: &DynView<'_>, wants_vectors: bool) -> Result<(DynArray, Option<[DynArray; 2]>)> {
    let (batch, rows, columns) = sizes(a);
    let (scaled, scale) = moderated(&if rows < columns { transposed(a) } else { a.clone() })?;
    let (q, square) = if rows == columns { (None, scaled) } else { reflect(&scaled, wants_vectors)? };
    let k = rows.min(columns);
    let blank = |columns| Workpiece::blank(batch, [k, columns], a.dtype(), a.device());
    let (values, vectors) = (blank(1)?, if wants_vectors { Some([blank(k)?, blank(k)?]) } else { None });
    let addresses = vectors.as_ref().map(|pair| pair.each_ref().map(Workpiece::address));
    // SAFETY: the matrices are square, and there is room for the results.
    let status = unsafe { Workpiece::copy(&square)?.run(Task::Svd { values: values.address(), vectors: addresses })? };
    require_convergence(&status, a)?;
    let values = values.finish_vectors()?.pairwise(PairwiseOp::Mul, scale)?;
    let Some([u, vt]) = vectors.map(|pair| pair.map(Workpiece::finish)) else { return Ok((values, None)) };
    let u = if let Some(q) = q { q.matmul(&u)? } else { u };
    Ok((values, Some(if rows < columns { [transposed(&vt), transposed(&u)] } else { [u, vt] })))
}

/// The vectors, if they are wanted, have the backend's signs.
fn symmetric(a: &DynView<'_>, has_vectors: bool) -> Result<Eigh<Erased>> {
    let values = Workpiece::blank(sizes(a).0, [side(a)?, 1], a.dtype(), a.device())?;
    let (scaled, scale) = moderated(&masked(a, PairwiseOp::Gte)?)?;
    let mut vectors = Workpiece::copy(&scaled)?;
    // SAFETY: the matrices are square, and there is room for the values.
    require_convergence(&unsafe { vectors.run(Task::Eigh { values: values.address(), has_vectors })? }, a)?;
    Ok(Eigh { values: values.finish_vectors()?.pairwise(PairwiseOp::Mul, scale)?, vectors: vectors.finish() })
}

/// The thin QR factorisation.
///
/// # Errors
/// As [the module](super) says.
pub fn qr<T: Factorable>(a: &View<'_, T>) -> Result<Qr<T>> {
    on_matrices("qr", a, |a| {
        let (q, r) = reflect(a, true)?;
        let signs = signs(&diagonals(&r))?;
        let q = q.expect("it was asked for").pairwise(PairwiseOp::Mul, signs.insert_axis(-2)?)?;
        // Masking again keeps the zeros positive.
        let r = masked(&r.pairwise(PairwiseOp::Mul, signs.insert_axis(-1)?)?, PairwiseOp::Lte)?;
        Ok(Qr { q: typed(q), r: typed(r) })
    })
}

/// The thin singular value decomposition.
///
/// # Errors
/// If the iteration does not converge, and as [the module](super) says.
pub fn svd<T: Factorable>(a: &View<'_, T>) -> Result<Svd<T>> {
    on_matrices("svd", a, |a| {
        let (s, vectors) = singular(a, true)?;
        let [u, vt] = vectors.expect("they were asked for");
        let signs = column_signs(&transposed(&vt))?;
        let (u, vt) = (u.pairwise(PairwiseOp::Mul, &signs)?, vt.pairwise(PairwiseOp::Mul, transposed(&signs))?);
        Ok(Svd { u: typed(u), s: typed(s), vt: typed(vt) })
    })
}

/// The singular values alone, the largest first.
///
/// # Errors
/// As [`svd`].
pub fn svdvals<T: Factorable>(a: &View<'_, T>) -> Result<NDArray<T>> {
    on_matrices("svdvals", a, |a| Ok(typed(singular(a, false)?.0)))
}

/// The eigenvalues and eigenvectors of a symmetric matrix, of which only the lower triangle counts.
///
/// # Errors
/// If `a` is not square, and as [`svd`].
pub fn eigh<T: Factorable>(a: &View<'_, T>) -> Result<Eigh<T>> {
    on_matrices("eigh", a, |a| {
        let Eigh { values, vectors } = symmetric(a, true)?;
        let vectors = vectors.pairwise(PairwiseOp::Mul, column_signs(&vectors)?)?;
        Ok(Eigh { values: typed(values), vectors: typed(vectors) })
    })
}

/// The eigenvalues of [`eigh`] alone.
///
/// # Errors
/// As that.
pub fn eigvalsh<T: Factorable>(a: &View<'_, T>) -> Result<NDArray<T>> {
    on_matrices("eigvalsh", a, |a| Ok(typed(symmetric(a, false)?.values)))
}
