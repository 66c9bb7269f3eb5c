//! Each task as calls of faer.

use std::ops::Range;

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::lu::partial_pivoting::factor as lu;
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::linalg::triangular_solve as triangular;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::RealField;
use faer::{Mat, MatMut, MatRef, Par};
use nd_core::backend::{Address, LinalgLaunch, Task};

use super::qr;
use crate::pointer;

/// Matrix number `at` of a batch.
///
/// # Safety
/// It is live, and nothing else uses it.
unsafe fn matrix<'a, T>(batch: Address, at: usize, rows: usize, columns: usize) -> MatMut<'a, T> {
    // SAFETY: as the caller promises.
    unsafe {
        MatMut::from_raw_parts_mut(pointer(batch).cast::<T>().add(at * rows * columns), rows, columns, 1, rows as isize)
    }
}

/// As [`matrix`], for an output that faer may read before it writes.
unsafe fn cleared<'a, T: RealField>(batch: Address, at: usize, rows: usize, columns: usize) -> MatMut<'a, T> {
    // SAFETY: as the caller promises, and zero bits are a float.
    unsafe {
        pointer(batch).cast::<T>().add(at * rows * columns).write_bytes(0, rows * columns);
        matrix(batch, at, rows, columns)
    }
}

/// Runs the task on those matrices.
///
/// # Safety
/// The launch is valid and of `T`, and nothing else works on those matrices.
pub(super) unsafe fn run<T: RealField + Copy>(launch: &LinalgLaunch, range: Range<usize>, par: Par) {
    let LinalgLaunch { rows, columns, .. } = *launch;
    let k = rows.min(columns);
    // `task` gets a matrix's number and the matrix, and returns whether it has succeeded.
    let each = |scratch: StackReq, task: &mut dyn FnMut(usize, MatMut<'_, T>, &mut MemStack) -> bool| {
        let mut scratch = MemBuffer::new(scratch);
        for at in range.clone() {
            // SAFETY: the launch has this matrix and its status.
            unsafe {
                if !task(at, matrix(launch.matrices, at, rows, columns), MemStack::new(&mut scratch)) {
                    pointer(launch.status).cast::<i32>().add(at).write(1);
                }
            }
        }
    };
    match launch.task {
        Task::Lu { pivots } => {
            let (mut order, mut places) = (vec![0; rows], vec![0; rows]);
            each(lu::lu_in_place_scratch::<usize, T>(rows, columns, par, Default::default()), &mut |at, a, stack| {
                lu::lu_in_place::<usize, T>(a, &mut order, &mut places, par, stack, Default::default());
                // SAFETY: each matrix has room for k pivots.
                as_swaps(&mut order, &mut places, k, |step, row| unsafe {
                    pointer(pivots).cast::<i32>().add(at * k + step).write(row as i32 + 1);
                });
                true
            });
        }
        Task::Swap { pivots, swaps } => each(StackReq::EMPTY, &mut |at, b, _| {
            let first = pointer(pivots.address).cast::<i32>().wrapping_add(at * pivots.step);
            // SAFETY: each matrix has that many pivots.
            let pivots = unsafe { std::slice::from_raw_parts(first, swaps) };
            for column in b.col_iter_mut() {
                let column = column.try_as_col_major_mut().expect("columns are contiguous").as_slice_mut();
                pivots.iter().enumerate().for_each(|(row, &other)| column.swap(row, other as usize - 1));
            }
            true
        }),
        Task::Triangular { triangle, is_lower, is_unit } => each(StackReq::EMPTY, &mut |at, b, _| {
            let first = pointer(triangle.address).cast::<T>().wrapping_add(at * triangle.step);
            // SAFETY: each matrix has a square one beside it, which nothing writes.
            let a = unsafe { MatRef::from_raw_parts(first, rows, rows, 1, rows as isize) };
            match (is_lower, is_unit) {
                (true, true) => triangular::solve_unit_lower_triangular_in_place(a, b, par),
                (true, false) => triangular::solve_lower_triangular_in_place(a, b, par),
                (false, true) => triangular::solve_unit_upper_triangular_in_place(a, b, par),
                (false, false) => triangular::solve_upper_triangular_in_place(a, b, par),
            }
            true
        }),
        Task::Cholesky => each(llt::cholesky_in_place_scratch::<T>(k, par, Default::default()), &mut |_, a, stack| {
            llt::cholesky_in_place(a, Default::default(), par, stack, Default::default()).is_ok()
        }),
        Task::Qr { q } => {
            let (mut factors, scratch) = qr::workspace::<T>(rows, columns);
            each(scratch, &mut |at, a, stack| {
                // SAFETY: each matrix has room for its Q.
                qr::factor(a, q.map(|q| unsafe { cleared(q, at, rows, k) }), factors.as_mut(), par, stack);
                true
            });
        }
        Task::Svd { values, vectors } => {
            let wanted = if vectors.is_some() { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No };
            let mut v = vectors.map(|_| Mat::<T>::zeros(k, k));
            each(svd::svd_scratch::<T>(k, k, wanted, wanted, par, Default::default()), &mut |at, a, stack| {
                // SAFETY: each matrix has room for its values and vectors.
                let (values, vectors) =
                    unsafe { (cleared(values, at, k, 1), vectors.map(|pair| pair.map(|to| cleared(to, at, k, k)))) };
                let (values, (u, vt)) = (values.col_mut(0).as_diagonal_mut(), vectors.map(Into::into).unzip());
                let outcome = svd::svd(a.rb(), values, u, v.as_mut().map(Mat::as_mut), par, stack, Default::default());
                vt.into_iter().zip(&v).for_each(|(mut vt, v): (MatMut<'_, T>, _)| vt.copy_from(v.transpose()));
                outcome.is_ok()
            });
        }
        Task::Eigh { values, has_vectors } => {
            let wanted = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
            let mut vectors = has_vectors.then(|| Mat::<T>::zeros(k, k));
            each(evd::self_adjoint_evd_scratch::<T>(k, wanted, par, Default::default()), &mut |at, mut a, stack| {
                // SAFETY: each matrix has room for its values.
                let values = unsafe { cleared(values, at, k, 1) }.col_mut(0).as_diagonal_mut();
                let room = vectors.as_mut().map(Mat::as_mut);
                let outcome = evd::self_adjoint_evd(a.rb(), values, room, par, stack, Default::default());
                vectors.iter().for_each(|vectors| a.rb_mut().copy_from(vectors));
                outcome.is_ok()
            });
        }
    }
}

/// Calls `swap` with the steps that bring the rows into `order`, whose inverse is `places`. Both are used up.
fn as_swaps(order: &mut [usize], places: &mut [usize], steps: usize, mut swap: impl FnMut(usize, usize)) {
    // From here on, `order` says where the row for each place now is, and `places` where each row is bound for.
    for step in 0..steps {
        let (row, displaced) = (order[step], places[step]);
        swap(step, row);
        (order[displaced], places[row]) = (row, displaced);
    }
}
