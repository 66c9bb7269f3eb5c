//! Polynomials, roots, norms, quadrature, interpolation and small matrices.

use fastrand::Rng;
use nd4rs::prelude::*;
use nd4rs::sci::matrix::*;
use nd4rs::sci::polynomial::*;
use nd4rs::sci::{catmull_rom, euclidean_norm, hermite, simpson};
use nd4rs::{Element, args};

use crate::support::{assert_same, cpu, on_each_backend};
use crate::{assert_near, traced};

on_each_backend!(launches_have_the_bits_of_plain_calls);

const NAN: f64 = f64::NAN;

#[test]
fn polynomials_and_their_quotients() {
    assert_eq!((polevl(2.0, &[3.0, 0.0, -1.0]), polevl(2.0, &[]), p1evl(2.0, &[3.0, -1.0])), (11.0, 0.0, 9.0));
    let quotients = [0.5, -3.0, 1e200].map(|x| ratevl(x, &[2.0, 0.0, 0.0, 1.0], &[1.0, 0.0, 4.0]));
    assert_near(&quotients, &[1.25 / 4.25, -53.0 / 13.0, 2e200], 1e-15, "ratevl");
    let (mut all, mut even, mut odd) = ([0.0; 6], [0.0; 3], [0.0; 3]);
    legendre_terms(0.5, &mut all);
    legendre_even_terms(0.5, &mut even);
    legendre_odd_terms(0.5, &mut odd);
    assert_eq!(all, [1.0, 0.5, -0.125, -0.4375, -0.2890625, 0.08984375]);
    assert_eq!((even, odd), ([all[0], all[2], all[4]], [all[1], all[3], all[5]]));
}

#[test]
fn roots_of_cubics() {
    for (c, expected) in [
        ([1.0, -6.0, 11.0, -6.0], [1.0, 2.0, 3.0]),
        ([3.0, -7.0, 5.0, -1.0], [1.0 / 3.0, 1.0, 1.0]),
        ([2.0, -12.0, 24.0, -16.0], [2.0; 3]),
        ([1.0, 0.0, 0.0, 8.0], [-2.0, NAN, NAN]),
        ([1.0, 0.0, -4.0, 0.0], [-2.0, 0.0, 2.0]),
        ([1e300, 0.0, 1e300, 0.0], [0.0, NAN, NAN]),
        ([0.0, 1.0, -1.0, -2.0], [-1.0, 2.0, NAN]),
        ([0.0, 0.0, 2.0, -1.0], [0.5, NAN, NAN]),
        ([0.0, 0.0, 0.0, 1.0], [NAN; 3]),
        ([0.0; 4], [NAN; 3]),
        ([1.0, NAN, 0.0, 0.0], [NAN; 3]),
    ] {
        assert_near(&cubic_roots(c[0], c[1], c[2], c[3]), &expected, 1e-15, &format!("{c:?}"));
    }
    let mut rng = Rng::with_seed(2);
    for round in 0..20_000 {
        // Few bits and near magnitudes keep the coefficients exact. Far apart, their rounding hardly moves a root.
        let mut root = |rank: i32| {
            let exponent = if round % 2 == 0 { rng.i32(0..8) } else { rank * 30 + rng.i32(0..20) };
            f64::from(rng.i32(1..200) * [-1, 1][rng.usize(..2)]) * 2f64.powi(exponent)
        };
        let mut roots = [root(-1), root(0), root(1)];
        let [p, q, r] = roots;
        roots.sort_by(f64::total_cmp);
        let got = cubic_roots(1.0, -(p + q + r), p * q + p * r + q * r, -p * q * r);
        assert!(got.iter().zip(roots).all(|(got, root)| (got / root - 1.0).abs() < 1e-15), "{got:?}, not {roots:?}");
        // (x − p)(x² + q²)
        let got = cubic_roots(1.0, -p, q * q, -p * q * q);
        assert!((got[0] / p - 1.0).abs() < 1e-15 && got[1].is_nan(), "{got:?} for {p} and {q}i");
    }
}

#[test]
fn norms_neither_overflow_nor_drift() {
    for scale in [1e-320, 1e-200, 1.0, 1e200, 3e307] {
        assert!((euclidean_norm(&[3.0 * scale, 0.0, -4.0 * scale]) / (5.0 * scale) - 1.0f64).abs() < 3e-16, "{scale}");
    }
    for scale in [1e-44, 1e-25, 1e25, 6e37] {
        assert!((euclidean_norm(&[3.0 * scale, -4.0 * scale]) / (5.0 * scale) - 1.0f32).abs() < 2e-7, "{scale}");
    }
    assert!((euclidean_norm(&vec![0.1f32; 1_000_000]) - 100.0).abs() < 2e-5);
    assert_eq!((euclidean_norm::<f32>(&[]), euclidean_norm(&[1.0, -f32::INFINITY, 1.0])), (0.0, f32::INFINITY));
    assert!(euclidean_norm(&[NAN, 1.0]).is_nan());
}

#[kernel]
fn power(x: f64, exponent: i32) -> f64 {
    x.powi(exponent)
}

#[test]
fn quadrature_and_interpolation_have_their_order() {
    let integral = |exponent, panels| simpson(power::KERNEL, exponent, 1.0, 3.0, panels);
    // The error for x⁴ is 2⁵ · 24 / (2880 panels⁴).
    let got = [integral(3, 1), integral(4, 2), integral(4, 1000), integral(1, 0)];
    assert_near(&got, &[20.0, 48.4 + 1.0 / 60.0, 48.4, NAN], 1e-14, "simpson");
    let knots = [-1.0, 0.5, 0.75, 4.0f64];
    let at = [-1.0, -0.3, 0.5, 0.6, 3.0, 4.0, 4.1, -2.0, NAN];
    let got = at.map(|x| hermite(x, &knots, &knots.map(|x| x * x * x - x), &knots.map(|x| 3.0 * x * x - 1.0)));
    assert_near(&got, &at.map(|x| if (-1.0..=4.0).contains(&x) { x * x * x - x } else { NAN }), 1e-14, "hermite");
    let at = [0.0, 0.25, 1.5, 2.75, 3.0, 3.5];
    let got = at.map(|x| catmull_rom(x, &[0.0, 1.0, 4.0, 9.0]));
    assert_near(&got, &at.map(|x| if x <= 3.0 { x * x } else { NAN }), 1e-15, "catmull_rom");
    assert_near(&[catmull_rom(0.25, &[1.0, 3.0]), catmull_rom(0.0, &[1.0])], &[1.5, NAN], 0.0, "short");
}

type Square<const N: usize> = [[f64; N]; N];

fn square<const N: usize>(mut entry: impl FnMut(usize, usize) -> f64) -> Square<N> {
    std::array::from_fn(|row| std::array::from_fn(|column| entry(row, column)))
}

fn times<const N: usize>(a: &Square<N>, b: &Square<N>) -> Square<N> {
    square(|row, column| (0..N).map(|at| a[row][at] * b[at][column]).sum())
}

fn transposed<const N: usize>(a: &Square<N>) -> Square<N> {
    square(|row, column| a[column][row])
}

fn norm<const N: usize>(a: &Square<N>) -> f64 {
    a.as_flattened().iter().map(|x| x * x).sum::<f64>().sqrt()
}

fn check_matrices<T: Real, const N: usize>() {
    let mut rng = Rng::with_seed(N as u64);
    let (narrow, wide) =
        (|a: &Square<N>| a.map(|row| row.map(f64::cast::<T>)), |a: [[T; N]; N]| a.map(|row| row.map(T::cast)));
    let assert_close = |a: &Square<N>, b: &Square<N>, size: f64, label: &str| {
        let error = norm::<N>(&square(|row, column| a[row][column] - b[row][column]));
        assert!(error <= 10.0 * N as f64 * T::EPSILON.cast::<f64>() * size, "{label} of {N} in {}: {error}", T::DTYPE);
    };
    for round in 0..200 {
        // Small integers give zero pivots, low ranks and equal eigenvalues.
        let entry = |_, _| if round % 2 == 0 { rng.f32() as f64 - 0.5 } else { f64::from(rng.i8(-1..2)) };
        let general: Square<N> = square(entry);
        assert_close(
            &wide(product(&narrow(&general), &narrow(&general))),
            &times(&general, &general),
            norm(&general).powi(2),
            "product",
        );
        let x: [f64; N] = solve(narrow(&general), [1.cast(); N]).map(T::cast);
        if round % 2 == 0 || !x[0].is_nan() {
            let columns = square(|row, _| x[row]);
            assert_close(&times(&general, &columns), &square(|_, _| 1.0), norm(&general) * norm(&columns), "solve");
        }
        let symmetric = wide(narrow(&square(|row, column| general[row][column] + general[column][row])));
        let lower = narrow(&square(|row, column| if column > row { NAN } else { symmetric[row][column] }));
        let (values, vectors) = symmetric_eigen(lower);
        assert!(values.is_sorted() && values == symmetric_eigenvalues(lower));
        let (vectors, eye) = (wide(vectors), square(|row, column| f64::from(row == column)));
        let scaled = square(|row, column| vectors[row][column] * values[column].cast::<f64>());
        assert_close(&times(&symmetric, &vectors), &scaled, norm(&symmetric), "eigen");
        assert_close(&times(&transposed(&vectors), &vectors), &eye, norm(&eye), "vectors");
        let inverse = wide(symmetric_pseudo_inverse(lower));
        let (both, size) = (times(&symmetric, &inverse), norm(&symmetric) * norm(&inverse));
        assert!(round % 2 == 0 || norm(&inverse) < 1e4, "a zero eigenvalue has been inverted");
        assert_close(&times(&both, &symmetric), &symmetric, size * norm(&symmetric), "pseudo-inverse");
        assert_close(&times(&inverse, &both), &inverse, size * norm(&inverse), "pseudo-inverse");
        let gram = times(&general, &transposed(&general));
        let definite = wide(narrow(&square(|row, column| gram[row][column] + eye[row][column])));
        let factor = cholesky(narrow(&definite));
        assert_close(&times(&wide(factor), &transposed(&wide(factor))), &definite, norm(&definite), "cholesky");
        let x = cholesky_solve(&factor, [1.cast(); N]);
        let columns = square(|row, _| x[row].cast());
        assert_close(
            &times(&definite, &columns),
            &square(|_, _| 1.0),
            norm(&definite) * norm(&columns),
            "cholesky_solve",
        );
    }
}

#[test]
fn small_matrices_have_small_residuals() {
    check_matrices::<f32, 3>();
    check_matrices::<f64, 1>();
    check_matrices::<f64, 3>();
    check_matrices::<f64, 9>();
    assert!(solve([[1.0, 2.0], [2.0, 4.0f64]], [1.0, 1.0]).iter().all(|x| x.is_nan()));
    assert!(cholesky([[1.0, 2.0], [2.0, 1.0f64]]).as_flattened().iter().all(|x| x.is_nan()));
    assert!(symmetric_eigenvalues([[1.0, 0.0], [NAN, 1.0]]).iter().all(|x| x.is_nan()));
    for scale in [1e-300, 1e300] {
        let values = symmetric_eigenvalues(
            [[2.0, 0.0, 0.0], [1e-9, 2.0, 0.0], [0.0, 0.0, 1.0f64]].map(|row| row.map(|x| x * scale)),
        );
        assert_near(&values.map(|value| value / scale), &[1.0, 2.0 - 1e-9, 2.0 + 1e-9], 1e-15, "close eigenvalues");
    }
}

/// Each routine once, on a row of numbers.
#[kernel]
fn everything(row: &[f64], terms: &mut [f64]) -> [f64; 12] {
    let (x, a) = (row[0], [[row[0], row[1], row[2]], [row[3], row[4], row[5]], [row[6], row[7], row[8]]]);
    legendre_odd_terms(x, terms);
    let knots = [-1.0, -0.5, 0.0, 0.25, 1.0];
    [
        polevl(x, row) + p1evl(x, row),
        ratevl(4.0 * x, row, &knots),
        cubic_roots(x, row[1], row[2], row[3])[0],
        euclidean_norm(row),
        simpson(power, 5, x, row[1], 3),
        hermite(x, &knots, row, row),
        catmull_rom(x * 4.0 + 4.0, row),
        product(&a, &a)[1][2],
        solve(a, [1.0, 2.0, 3.0])[0],
        cholesky([[2.0, 0.0], [x, 1.0]])[1][1],
        symmetric_eigenvalues(a)[1],
        symmetric_pseudo_inverse(a)[2][1] + terms[2],
    ]
}

#[kernel]
fn invert(a: &Tensor<f32, 2>, inverse: &mut Tensor<f32, 2>) {
    store(&symmetric_pseudo_inverse(load::<f32, 6, 6>(a)), inverse);
}

fn launches_have_the_bits_of_plain_calls(device: &Device) {
    let mut rng = Rng::with_seed(3);
    let rows: Vec<f64> = (0..77 * 9).map(|_| 2.0 * rng.f64() - 1.0).collect();
    let expected = rows.chunks(9).flat_map(|row| everything(row, &mut [0.0; 3])).collect();
    let expected = NDArray::from_vec(expected, [77, 12], &cpu()).unwrap();
    let x = NDArray::from_vec(rows, [77, 9], device).unwrap();
    let columns = traced::<everything>().launch().rows(args![&x, scratch(3)]).unwrap();
    assert_same(&nd4rs::stack(&columns, 1).unwrap().typed().unwrap(), &expected, 0.0, "everything");

    let matrices: Vec<[[f32; 6]; 6]> = (0..40).map(|_| [[0.0; 6]; 6].map(|row| row.map(|_| rng.f32()))).collect();
    let expected: Vec<_> = matrices.iter().map(|&a| symmetric_pseudo_inverse(a)).collect();
    let mut inverses = NDArray::zeros([40, 6, 6], device).unwrap();
    invert::rows((&NDArray::from_nested(&matrices, device).unwrap(), &mut inverses)).unwrap();
    assert_same(&inverses, &NDArray::from_nested(&expected, &cpu()).unwrap(), 0.0, "invert");
}
