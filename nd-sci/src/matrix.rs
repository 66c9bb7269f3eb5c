//! Small matrices, one for each item.
//!
//! They are fixed-size arrays of rows. A launch takes those of up to 4 × 4 straight from the last axes of arrays. For
//! larger ones, write a kernel function that has [`load`] and [`store`] around the call.
//!
//! Of a symmetric matrix only the lower triangle is read. All methods are backward stable: their measured residuals
//! are below 10 N ε times the norms of the operands.

use nd_core::{Real, Tensor, kernel};

/// The most sweeps of Jacobi's method, which needs about log N + 4.
const SWEEPS: u32 = 40;

/// The first `M` × `N` elements of an item's part of an array.
#[kernel]
pub fn load<T: Real, const M: usize, const N: usize>(from: &Tensor<T, 2>) -> [[T; N]; M] {
    let mut a: [[T; N]; M];
    for row in 0..M {
        for column in 0..N {
            a[row][column] = from[[row, column]];
        }
    }
    a
}

/// The reverse of [`load`].
#[kernel]
pub fn store<T: Real, const M: usize, const N: usize>(a: &[[T; N]; M], to: &mut Tensor<T, 2>) {
    for row in 0..M {
        for column in 0..N {
            to[[row, column]] = a[row][column];
        }
    }
}

/// The product AB.
#[kernel]
pub fn product<T: Real, const M: usize, const K: usize, const N: usize>(
    a: &[[T; K]; M],
    b: &[[T; N]; K],
) -> [[T; N]; M] {
    let mut c: [[T; N]; M];
    for row in 0..M {
        for column in 0..N {
            for at in 0..K {
                c[row][column] = a[row][at].mul_add(b[at][column], c[row][column]);
            }
        }
    }
    c
}

/// The x with Ax = b, by elimination with partial pivoting. It is all NaN if a pivot is 0.
#[kernel]
pub fn solve<T: Real, const N: usize>(mut a: [[T; N]; N], mut b: [T; N]) -> [T; N] {
    let mut is_regular = true;
    for pivot in 0..N {
        for row in pivot + 1..N {
            if a[row][pivot].abs() > a[pivot][pivot].abs() {
                for column in pivot..N {
                    (a[row][column], a[pivot][column]) = (a[pivot][column], a[row][column]);
                }
                (b[row], b[pivot]) = (b[pivot], b[row]);
            }
        }
        is_regular &= a[pivot][pivot].abs() > 0.0;
        for row in pivot + 1..N {
            let factor = -a[row][pivot] / a[pivot][pivot];
            for column in pivot + 1..N {
                a[row][column] = factor.mul_add(a[pivot][column], a[row][column]);
            }
            b[row] = factor.mul_add(b[pivot], b[row]);
        }
    }
    for done in 0..N {
        for column in N - done..N {
            b[N - 1 - done] = (-a[N - 1 - done][column]).mul_add(b[column], b[N - 1 - done]);
        }
        b[N - 1 - done] = if is_regular { b[N - 1 - done] / a[N - 1 - done][N - 1 - done] } else { T::NAN };
    }
    b
}

/// Replaces the lower triangle by Cholesky's factor, and says whether each pivot has kept over `least` of its size.
#[kernel]
pub(crate) fn factorise<T: Real, const N: usize>(a: &mut [[T; N]; N], least: T) -> bool {
    let mut is_definite = true;
    for column in 0..N {
        let mut pivot = a[column][column];
        for at in 0..column {
            pivot = (-a[column][at]).mul_add(a[column][at], pivot);
        }
        is_definite &= pivot > least * a[column][column].abs();
        a[column][column] = pivot.sqrt();
        let inverse = 1.0 / a[column][column];
        for row in column + 1..N {
            let mut sum = a[row][column];
            for at in 0..column {
                sum = (-a[row][at]).mul_add(a[column][at], sum);
            }
            a[row][column] = sum * inverse;
        }
    }
    is_definite
}

/// The lower triangular L with LLᵀ = A. It is all NaN unless A is positive definite.
#[kernel]
pub fn cholesky<T: Real, const N: usize>(mut a: [[T; N]; N]) -> [[T; N]; N] {
    let is_definite = factorise(&mut a, 0.0);
    for row in 0..N {
        for column in row + 1..N {
            a[row][column] = 0.0;
        }
    }
    if is_definite { a } else { [[T::NAN; N]; N] }
}

/// The x with LLᵀx = b, where L is the lower triangle of `factor`.
#[kernel]
pub fn cholesky_solve<T: Real, const N: usize>(factor: &[[T; N]; N], mut b: [T; N]) -> [T; N] {
    for row in 0..N {
        for at in 0..row {
            b[row] = (-factor[row][at]).mul_add(b[at], b[row]);
        }
        b[row] /= factor[row][row];
    }
    for done in 0..N {
        for at in N - done..N {
            b[N - 1 - done] = (-factor[at][N - 1 - done]).mul_add(b[at], b[N - 1 - done]);
        }
        b[N - 1 - done] /= factor[N - 1 - done][N - 1 - done];
    }
    b
}

/// Jacobi's rotations, which leave the eigenvalues of A on its diagonal. They also turn the `R` rows of `vectors`.
#[kernel]
fn diagonalise<T: Real, const N: usize, const R: usize>(a: &mut [[T; N]; N], vectors: &mut [[T; N]; R]) -> [T; N] {
    let mut largest: T = 0.0;
    for row in 0..N {
        for column in 0..row + 1 {
            a[column][row] = a[row][column];
            largest = largest.maximum(a[row][column].abs());
        }
    }
    let (floor, mut sweeps, mut is_done) = (largest * T::EPSILON, 0, !largest.is_finite());
    while !is_done && sweeps < SWEEPS {
        (is_done, sweeps) = (true, sweeps + 1);
        for p in 0..N {
            for q in p + 1..N {
                let off = a[p][q];
                if off.abs() > 0.5 * T::EPSILON * a[p][p].abs().minimum(a[q][q].abs()).maximum(floor) {
                    is_done = false;
                    let cotangent = (0.5 * a[q][q] - 0.5 * a[p][p]) / off;
                    let tangent = 1.0 / (cotangent + cotangent.mul_add(cotangent, 1.0).sqrt().copysign(cotangent));
                    let cos = 1.0 / tangent.mul_add(tangent, 1.0).sqrt();
                    let (sin, ends) =
                        (tangent * cos, ((-tangent).mul_add(off, a[p][p]), tangent.mul_add(off, a[q][q])));
                    for at in 0..N {
                        let (x, y) = (a[at][p], a[at][q]);
                        (a[at][p], a[at][q]) = (cos.mul_add(x, -sin * y), cos.mul_add(y, sin * x));
                    }
                    (a[p][p], a[q][q], a[p][q], a[q][p]) = (ends.0, ends.1, 0.0, 0.0);
                    for at in 0..N {
                        (a[p][at], a[q][at]) = (a[at][p], a[at][q]);
                    }
                    for at in 0..R {
                        let (x, y) = (vectors[at][p], vectors[at][q]);
                        (vectors[at][p], vectors[at][q]) = (cos.mul_add(x, -sin * y), cos.mul_add(y, sin * x));
                    }
                }
            }
        }
    }
    let mut values: [T; N];
    for at in 0..N {
        values[at] = if largest.is_finite() { a[at][at] } else { T::NAN };
    }
    for p in 0..N {
        for q in p + 1..N {
            if values[q] < values[p] {
                (values[p], values[q]) = (values[q], values[p]);
                for at in 0..R {
                    (vectors[at][p], vectors[at][q]) = (vectors[at][q], vectors[at][p]);
                }
            }
        }
    }
    values
}

/// The eigenvalues of a symmetric matrix in rising order. They are NaN unless it is finite.
///
/// Unlike the closed form for 3 × 3, it loses nothing where two are close.
#[kernel]
pub fn symmetric_eigenvalues<T: Real, const N: usize>(mut a: [[T; N]; N]) -> [T; N] {
    let mut unused: [[T; N]; 1];
    diagonalise(&mut a, &mut unused)
}

/// As [`symmetric_eigenvalues()`], and the matrix with a unit eigenvector for each as its columns.
#[kernel]
pub fn symmetric_eigen<T: Real, const N: usize>(mut a: [[T; N]; N]) -> ([T; N], [[T; N]; N]) {
    let mut vectors: [[T; N]; N];
    for at in 0..N {
        vectors[at][at] = 1.0;
    }
    let values = diagonalise(&mut a, &mut vectors);
    if values[0].is_nan() {
        vectors = [[T::NAN; N]; N];
    }
    (values, vectors)
}

/// The pseudo-inverse of a symmetric matrix. An eigenvalue within 4 N ε of the largest one's size counts as zero.
#[kernel]
pub fn symmetric_pseudo_inverse<T: Real, const N: usize>(a: [[T; N]; N]) -> [[T; N]; N] {
    let (values, vectors) = symmetric_eigen(a);
    let cutoff = values[0].abs().maximum(values[N - 1].abs()) * T::EPSILON * (4 * N) as T;
    let mut inverse: [[T; N]; N];
    for at in 0..N {
        let weight = if values[at].abs() <= cutoff { 0.0 } else { 1.0 / values[at] };
        for row in 0..N {
            for column in 0..N {
                inverse[row][column] = (vectors[row][at] * vectors[column][at]).mul_add(weight, inverse[row][column]);
            }
        }
    }
    inverse
}
