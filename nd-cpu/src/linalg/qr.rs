//! Blocked Householder QR, on faer's reflectors.
//!
//! faer's own driver takes a column for dependent once what is left of it is below 16·m·ε of its length. In f32 that
//! discards real columns of a matrix with some thousands of rows, and every column from half a million on.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::householder::{
    apply_block_householder_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_on_the_left_in_place_with_conj as reflect,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as reflect_back, make_householder_in_place,
    upgrade_householder_factor,
};
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::RealField;
use faer::traits::math_utils::one;
use faer::{Conj, Mat, MatMut, Par};

/// Room for the triangular factor of each block of reflectors, and the scratch memory for applying one.
pub(super) fn workspace<T: RealField>(rows: usize, columns: usize) -> (Mat<T>, StackReq) {
    let block = recommended_block_size::<T>(rows, columns);
    (Mat::zeros(block, rows.min(columns)), reflect_scratch::<T>(rows, block, columns))
}

/// Reduces the first columns of `a` with one block of reflectors, whose square factor has as many, and applies that to
/// the others. The block is found by halves, so that most of the work is in matrix products.
fn reduce<T: RealField>(a: MatMut<'_, T>, mut factor: MatMut<'_, T>, par: Par, stack: &mut MemStack) {
    let width = factor.ncols();
    let (mut panel, rest) = a.split_at_col_mut(width);
    if width == 1 {
        let (mut head, tail) = panel.rb_mut().col_mut(0).split_at_row_mut(1);
        factor[(0, 0)] = make_householder_in_place(&mut head[0], tail).tau;
    } else {
        let half = width / 2;
        reduce(panel.rb_mut(), factor.rb_mut().get_mut(..half, ..half), par, stack);
        reduce(panel.rb_mut().get_mut(half.., half..), factor.rb_mut().get_mut(half.., half..), par, stack);
        upgrade_householder_factor(factor.rb_mut(), panel.rb(), width, 1, par);
    }
    if rest.ncols() > 0 {
        reflect_back(panel.rb(), factor.rb(), Conj::No, rest, par, stack);
    }
}

/// Leaves R in `a`, and Q in `q`, which holds zeros.
pub(super) fn factor<T: RealField>(
    mut a: MatMut<'_, T>,
    q: Option<MatMut<'_, T>>,
    mut factors: MatMut<'_, T>,
    par: Par,
    stack: &mut MemStack,
) {
    let (block, k) = factors.shape();
    let blocks = (0..k).step_by(block).map(|first| (first, block.min(k - first)));
    for (first, width) in blocks.clone() {
        let factor = factors.rb_mut().submatrix_mut(0, first, width, width);
        reduce(a.rb_mut().get_mut(first.., first..), factor, par, stack);
    }
    let Some(mut q) = q else { return };
    q.rb_mut().diagonal_mut().fill(one());
    for (first, width) in blocks.rev() {
        let (basis, factor) =
            (a.rb().get(first.., first..first + width), factors.rb().submatrix(0, first, width, width));
        reflect(basis, factor, Conj::No, q.rb_mut().get_mut(first.., first..), par, stack);
    }
}
