//! Gaussian elimination, and what follows from it.

use super::matrices::{
    OVERFLOWS, Workpiece, corner, diagonals, is_finite, limits, mask, masked, number, positions, require, side, sizes,
    transposed,
};
use super::systems::Sides;
use super::triangular::{Triangle, are_nonzero, stand_out, substitute};
use super::{Factorable, on_matrices, typed};
use crate::backend::Task;
use crate::ops::{Pairwise, PairwiseOp, Reduce, ReduceOp, Transform, TransformOp};
use crate::{DType, DynArray, DynView, Kind, NDArray, Result, View, keepdims};

const SINGULAR: &str = "is singular to working precision: use `lstsq`, `pinv` or `svd`";

/// The factors of an `[m, n]` matrix: row i of `l·u` is its row `permutation[i]`. k is the lesser of m and n.
#[derive(Clone, Debug)]
pub struct Lu<T: Kind> {
    /// `[m]`.
    pub permutation: NDArray<i64>,
    /// `[m, k]`, lower triangular with ones on the diagonal.
    pub l: NDArray<T>,
    /// `[k, n]`, upper triangular.
    pub u: NDArray<T>,
}

/// What [`Task::Lu`] leaves.
struct Elimination {
    packed: DynArray,
    /// One column for each matrix.
    pivots: DynArray,
}

impl Elimination {
    fn new(a: &DynView<'_>) -> Result<Self> {
        let (batch, rows, columns) = sizes(a);
        let pivots = Workpiece::blank(batch, [rows.min(columns), 1], DType::I32, a.device())?;
        let mut packed = Workpiece::copy(a)?;
        // SAFETY: there is room for the pivots.
        drop(unsafe { packed.run(Task::Lu { pivots: pivots.address() })? });
        Ok(Self { packed: packed.finish(), pivots: pivots.finish() })
    }

    /// Pivot j is what is left of an element after Σ l[j, i]·u[i, j]. Measuring it against those terms, and not
    /// against the whole matrix, lets rows and columns have any scale.
    fn of_regular(a: &DynView<'_>) -> Result<Self> {
        let this = Self::new(a)?;
        let k = sizes(&this.pivots).1;
        let (square, pivots) = (corner(&this.packed, k, k), diagonals(&this.packed));
        let terms = masked(&square.pairwise(PairwiseOp::Mul, transposed(&square))?, PairwiseOp::Gt)?;
        let are_clear = stand_out(&pivots, &terms.reduce(ReduceOp::Norm1, -1)?)?;
        let is_regular = are_clear.pairwise(PairwiseOp::And, are_nonzero(&pivots)?)?;
        require(&is_regular, a, SINGULAR)?;
        require(&is_finite(&this.packed)?, a, OVERFLOWS)?;
        if sizes(a).1 == sizes(a).2 {
            require(&this.gives_a_digit(a)?, a, SINGULAR)?;
        }
        Ok(this)
    }

    /// Whether a step of refinement changes the solutions of a few trial systems by under a tenth. Rounding can lift the
    /// last pivot of a singular matrix well above its terms, but that step is then as large as the solution.
    fn gives_a_digit(&self, a: &DynView<'_>) -> Result<NDArray<bool>> {
        const TRIALS: usize = 6;
        let ((batch, rows, _), size) = (sizes(a), |x: &DynArray| x.reduce(ReduceOp::NormMax, -2));
        let noise =
            NDArray::from_fn([rows, TRIALS], a.device(), |at| ((at[0] * TRIALS + at[1] + 1) as f64).powi(2).sin())?;
        let b = a.reduce(ReduceOp::NormMax, keepdims(-1))?.pairwise(PairwiseOp::Mul, noise.cast_to(a.dtype())?)?;
        let x = self.solve(&b, batch)?;
        let step = self.solve(&b.pairwise(PairwiseOp::Sub, a.matmul(&x)?)?, batch)?;
        // A trial that overflows shows nothing.
        let share = size(&step)?.pairwise(PairwiseOp::Div, size(&x)?)?;
        Ok(!(share.pairwise(PairwiseOp::Gt, number(0.1))? & share.transform(TransformOp::IsFinite)?)
            .reduce(ReduceOp::Any, -1)?)
    }

    /// `b` with its rows in the order of the factors'. It has as many, and both broadcast to the batch.
    fn permuted(&self, b: &DynView<'_>, batch: &[usize]) -> Result<Workpiece> {
        assert!(sizes(b).1 == sizes(&self.packed).1 && b.device() == self.packed.device());
        let (mut b, swaps) = (Workpiece::spread(b, batch)?, sizes(&self.pivots).1);
        // SAFETY: the pivots are those of a matrix with as many rows.
        unsafe { b.run_with(&self.pivots, |pivots| Task::Swap { pivots, swaps })? };
        Ok(b)
    }

    fn solve(&self, b: &DynView<'_>, batch: &[usize]) -> Result<DynArray> {
        let mut x = self.permuted(b, batch)?;
        substitute(&mut x, &self.packed, Triangle::Lower, true)?;
        substitute(&mut x, &self.packed, Triangle::Upper, false)?;
        Ok(x.finish())
    }
}

/// Numbers whose product is the determinant. Those of a matrix with a pivot of zero are all zero.
fn determinant_factors(a: &DynView<'_>) -> Result<DynArray> {
    let unswapped = NDArray::arange(1, side(a)? as i32 + 1, 1, a.device())?.erase();
    let Elimination { packed, pivots } = Elimination::new(a)?;
    let diagonal = diagonals(&packed);
    let stays = pivots.squeeze(-1)?.pairwise(PairwiseOp::Eq, unswapped)?;
    let signed = stays.select(&diagonal, diagonal.transform(TransformOp::Neg)?)?;
    let is_zero = diagonal.transform(TransformOp::Abs)?.pairwise(PairwiseOp::Lt, number(limits(a.dtype()).1))?;
    let is_singular = is_zero.reduce(ReduceOp::Any, -1)?;
    require(&(is_finite(&packed)? | &is_singular), a, OVERFLOWS)?;
    is_singular.insert_axis(-1)?.select(number(0.0), signed)
}

/// The LU factorisation with partial pivoting.
///
/// # Errors
/// If the first k columns are dependent to working precision, and as [the module](super) says.
pub fn lu<T: Factorable>(a: &View<'_, T>) -> Result<Lu<T>> {
    on_matrices("lu", a, |a| {
        let ((batch, rows, columns), elimination) = (sizes(a), Elimination::of_regular(a)?);
        let order = positions(rows, a.device())?.cast_to(DType::F64)?.insert_axis(1)?;
        let permutation = elimination.permuted(&order, batch)?.finish_vectors()?.cast_to(DType::I64)?;
        let (packed, k) = (&elimination.packed, rows.min(columns));
        let lower = corner(packed, rows, k);
        let l = mask(&lower, PairwiseOp::Eq)?.select(number(1.0), masked(&lower, PairwiseOp::Gt)?)?;
        let u = masked(&corner(packed, k, columns), PairwiseOp::Lte)?;
        Ok(Lu { permutation: typed(permutation), l: typed(l), u: typed(u) })
    })
}

/// The x of `a·x = b`. `b` is a vector if it has one axis, and else matrices whose batch broadcasts with that of `a`.
///
/// # Errors
/// If `a` is not square or is singular to working precision, and as [the module](super) says.
pub fn solve<T: Factorable>(a: &View<'_, T>, b: &View<'_, T>) -> Result<NDArray<T>> {
    on_matrices("solve", a, |a| {
        side(a)?;
        let sides = Sides::new(a, b)?;
        sides.shaped(Elimination::of_regular(a)?.solve(&sides.columns, &sides.batch)?).map(typed)
    })
}

/// The inverse.
///
/// # Errors
/// As [`solve`].
#[doc(alias = "inverse", alias = "invert")]
pub fn inv<T: Factorable>(a: &View<'_, T>) -> Result<NDArray<T>> {
    on_matrices("inv", a, |a| {
        side(a)?;
        let identity = mask(a, PairwiseOp::Eq)?.cast_to(a.dtype())?;
        Elimination::of_regular(a)?.solve(&identity, sizes(a).0).map(typed)
    })
}

/// The determinant. That of a singular matrix is zero or rounding error, and that of an empty one is 1.
///
/// # Errors
/// If `a` is not square, and as [the module](super) says.
#[doc(alias = "determinant")]
pub fn det<T: Factorable>(a: &View<'_, T>) -> Result<NDArray<T>> {
    on_matrices("det", a, |a| determinant_factors(a)?.reduce(ReduceOp::Prod, -1).map(typed))
}

/// The sign of the determinant, and the logarithm of its size. They are 0 and −∞ after a pivot of zero.
///
/// # Errors
/// As [`det`].
pub fn slogdet<T: Factorable>(a: &View<'_, T>) -> Result<(NDArray<T>, NDArray<T>)> {
    on_matrices("slogdet", a, |a| {
        let factors = determinant_factors(a)?;
        let sign = factors.transform(TransformOp::Sign)?.reduce(ReduceOp::Prod, -1)?;
        let logarithms = factors.transform(TransformOp::Abs)?.transform(TransformOp::Log)?;
        Ok((typed(sign), typed(logarithms.reduce(ReduceOp::Sum, -1)?)))
    })
}
