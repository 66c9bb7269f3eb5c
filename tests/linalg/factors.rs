//! Each factorisation gives its matrix back, has its form, and is the same on every device.

use nd4rs::cpu::CpuOptions;
use nd4rs::linalg::{self, Eigh, Lu, Qr, Svd};
use nd4rs::prelude::*;

use crate::checks::*;
use crate::support::*;

on_each_backend!(
    lu_has_its_form,
    cholesky_has_its_form,
    qr_has_its_form,
    svd_has_its_form,
    eigh_has_its_form,
    ties_and_repeats_are_settled,
    scale_does_not_matter,
    a_tall_matrix_keeps_its_columns,
);

const SHAPES: [[usize; 2]; 12] =
    [[0, 0], [0, 3], [3, 0], [1, 1], [1, 4], [4, 1], [2, 2], [5, 5], [9, 4], [4, 9], [40, 37], [70, 150]];
const SQUARES: [[usize; 2]; 6] = [[0, 0], [1, 1], [2, 2], [5, 5], [33, 33], [140, 140]];

/// Compares a factor with the CPU's. Vectors are as sensitive as their values are close, so only f64 is held to it.
#[track_caller]
fn assert_as_on_cpu(got: &DynArray, on_cpu: &DynArray, label: &str) {
    if got.dtype() == DType::F64 {
        assert_same(got, on_cpu, 1e-8, label);
    }
}

fn on_cpu(a: &DynArray) -> DynArray {
    a.to_device(&cpu()).unwrap()
}

/// Whether every element is zero whose row and column are as `is_outside` says.
fn is_zero_where(x: &NDArray<f64>, is_outside: fn(&usize, &usize) -> bool) -> bool {
    let outside = NDArray::from_fn(&x.shape()[x.rank() - 2..], &cpu(), |at| is_outside(&at[0], &at[1])).unwrap();
    !outside.select(x, 0.0).unwrap().not_equal(0.0).any(..).item().unwrap()
}

fn diagonals(x: &NDArray<f64>) -> Vec<f64> {
    let matrices = x.tensors_along_dimension([-2, -1]).unwrap();
    matrices.flat_map(|matrix| matrix.diagonal().unwrap().to_vec().unwrap()).collect()
}

fn rows(x: &NDArray<f64>) -> impl Iterator<Item = Vec<f64>> {
    x.tensors_along_dimension(-1).unwrap().map(|row| row.to_vec().unwrap())
}

fn leads_positive(vector: Vec<f64>) -> bool {
    let peak = vector.iter().fold(0.0, |peak, x| x.abs().max(peak));
    vector.iter().find(|x| x.abs() >= 0.99 * peak).is_some_and(|&x| x > 0.0)
}

fn lu_has_its_form(device: &Device) {
    for_shapes(device, &[&SHAPES[..], &[[270, 270]]].concat(), |_, a, label| {
        let Lu { permutation, l, u } = linalg::lu(a).unwrap();
        let (l, u, order) = (wide(&l), wide(&u), permutation.to_device(&cpu()).unwrap());
        let places = NDArray::arange(0, a.shape()[a.rank() - 2] as i64, 1, &cpu()).unwrap();
        let p = order.insert_axis(-1).unwrap().equal(places).cast::<f64>();
        assert_identity(&product(&transposed(&p), &p), 0.0, label);
        assert_same(&product(&l, &u), &product(&p, &wide(a)), tolerance(a.dtype()), label);
        assert!(is_zero_where(&l, usize::lt) && is_zero_where(&u, usize::gt), "{label}");
        assert!(diagonals(&l).iter().all(|&x| x == 1.0) && l.norm_max(..).item().unwrap() < 1.0001, "{label}");
        assert_as_on_cpu(&u.cast_to(a.dtype()).unwrap(), &linalg::lu(&on_cpu(a)).unwrap().u, label);
    });
}

fn cholesky_has_its_form(device: &Device) {
    for_shapes(device, &[&SQUARES[..], &[[270, 270]]].concat(), |_, a, label| {
        let (root, n) = (wide(a), a.shape()[a.rank() - 1]);
        let definite = product(&root, &transposed(&root)) + NDArray::eye(n, &cpu()).unwrap();
        let junk = NDArray::from_fn([n, n], &cpu(), |at| if at[0] < at[1] { 9.0 } else { 0.0 }).unwrap();
        let given = (&definite + junk).cast_to(a.dtype()).unwrap().to_device(device).unwrap();
        let l = wide(&linalg::cholesky(&given).unwrap());
        assert_same(&product(&l, &transposed(&l)), &definite, tolerance(a.dtype()), label);
        assert!(is_zero_where(&l, usize::lt) && diagonals(&l).iter().all(|&x| x > 0.0), "{label}");
    });
}

fn qr_has_its_form(device: &Device) {
    for_shapes(device, &SHAPES, |_, a, label| {
        let (Qr { q, r }, tolerance) = (linalg::qr(a).unwrap(), tolerance(a.dtype()));
        assert_as_on_cpu(&q, &linalg::qr(&on_cpu(a)).unwrap().q, label);
        let (q, r) = (wide(&q), wide(&r));
        assert_same(&product(&q, &r), &wide(a), tolerance, label);
        assert_identity(&product(&transposed(&q), &q), tolerance, label);
        assert!(is_zero_where(&r, usize::gt) && diagonals(&r).iter().all(|&x| x > 0.0), "{label}");
    });
}

fn svd_has_its_form(device: &Device) {
    for_shapes(device, &[&SHAPES[..], &[[140, 140]]].concat(), |_, a, label| {
        let (Svd { u, s, vt }, tolerance) = (linalg::svd(a).unwrap(), tolerance(a.dtype()));
        assert_as_on_cpu(&u, &linalg::svd(&on_cpu(a)).unwrap().u, label);
        assert_same(&linalg::svdvals(a).unwrap(), &s, tolerance, label);
        let (u, s, vt) = (wide(&u), wide(&s), wide(&vt));
        assert_same(&product(&(&u * s.insert_axis(-2).unwrap()), &vt), &wide(a), tolerance, label);
        assert_identity(&product(&transposed(&u), &u), tolerance, label);
        assert_identity(&product(&vt, &transposed(&vt)), tolerance, label);
        assert!(rows(&s).all(|s| s.is_sorted_by(|a, b| a >= b && *b >= 0.0)), "{label}");
        assert!(rows(&vt).all(leads_positive), "{label}");
    });
}

fn eigh_has_its_form(device: &Device) {
    for_shapes(device, &SQUARES, |_, a, label| {
        let (Eigh { values, vectors }, tolerance) = (linalg::eigh(a).unwrap(), tolerance(a.dtype()));
        assert_as_on_cpu(&vectors, &linalg::eigh(&on_cpu(a)).unwrap().vectors, label);
        assert_same(&linalg::eigvalsh(a).unwrap(), &values, tolerance, label);
        let (values, v, given) = (wide(&values), wide(&vectors), wide(a));
        let is_lower = NDArray::from_fn(&a.shape()[a.rank() - 2..], &cpu(), |at| at[0] >= at[1]).unwrap();
        let symmetric = is_lower.select(&given, transposed(&given)).unwrap();
        assert_same(&product(&(&v * values.insert_axis(-2).unwrap()), &transposed(&v)), &symmetric, tolerance, label);
        assert_identity(&product(&transposed(&v), &v), tolerance, label);
        assert!(rows(&values).all(|values| values.is_sorted()) && rows(&transposed(&v)).all(leads_positive), "{label}");
    });
}

fn ties_and_repeats_are_settled(device: &Device) {
    let (a, half) = (array([[2.0, 1.0], [1.0, 2.0]], device), 0.5f64.sqrt());
    let Eigh { values, vectors } = linalg::eigh(&a).unwrap();
    assert_same(&values, &array([1.0, 3.0], device), 1e-14, "values");
    assert_same(&vectors, &array([[half, half], [-half, half]], device), 1e-14, "vectors");
    assert_same(&linalg::svd(&a).unwrap().vt, &array([[half, half], [half, -half]], device), 1e-14, "vt");
    for (shape, fill) in [([6, 6], 0.0), ([6, 6], 1.0), ([150, 140], 0.0), ([150, 140], 1.0)] {
        let a = NDArray::<f64>::full(shape, fill, device).unwrap();
        let (Qr { q, r }, Svd { u, s, vt }) = (linalg::qr(&a).unwrap(), linalg::svd(&a).unwrap());
        let Eigh { values, vectors } = linalg::eigh(&product(&a.t(), &a)).unwrap();
        assert_same(&product(&q, &r), &a, 1e-12, "qr of low rank");
        assert_same(&product(&(&u * &s), &vt), &a, 1e-12, "svd of low rank");
        assert_same(&values.slice(s![-1]), &(s.slice(s![0]) * s.slice(s![0])), 1e-12, "eigh of low rank");
        [q, u, vt, vectors].iter().for_each(|x| assert_identity(&product(&x.t(), x), 1e-12, "a basis of low rank"));
    }
}

fn scale_does_not_matter(device: &Device) {
    let a = array([[4.0f32, 1.0, -2.0], [1.0, 3.0, 0.5], [-2.0, 0.5, 5.0]], device);
    for scale in [1e-30, 1e30] {
        let scaled = &a * scale;
        assert_same(&(linalg::svdvals(&scaled).unwrap() / scale), &linalg::svdvals(&a).unwrap(), 1e-5, "svd");
        assert_same(&(linalg::eigvalsh(&scaled).unwrap() / scale), &linalg::eigvalsh(&a).unwrap(), 1e-5, "eigh");
        assert_same(&(linalg::qr(&scaled).unwrap().r / scale), &linalg::qr(&a).unwrap().r, 1e-5, "qr");
        assert_same(&(linalg::inv(&scaled).unwrap() * scale), &linalg::inv(&a).unwrap(), 1e-5, "inv");
    }
}

fn a_tall_matrix_keeps_its_columns(device: &Device) {
    // The second column is 1% away from the first.
    let column = |at: &[usize]| 1.0 + at[1] as f32 * if at[0].is_multiple_of(2) { 0.01 } else { -0.01 };
    let a = NDArray::from_fn([40_000, 2], device, column).unwrap();
    assert_same(&linalg::qr(&a).unwrap().r, &array([[200.0, 200.0], [0.0, 2.0]], device), 1e-3, "r");
    assert_same(&linalg::svdvals(&a).unwrap(), &array([282.846, 2f32.sqrt()], device), 1e-3, "s");
}

#[test]
fn the_thread_count_changes_no_bit() {
    let root = wide(&matrices(&mut fastrand::Rng::with_seed(8), DType::F64, &[420, 420], &cpu()));
    let a = product(&root, &root.t()) + NDArray::eye(420, &cpu()).unwrap();
    let [alone, shared] = [1, 3].map(|threads| {
        let a = a.to_device(&CpuOptions { threads, ..Default::default() }.open().unwrap()).unwrap();
        let (Qr { q, r }, Svd { u, s, vt }) = (linalg::qr(&a).unwrap(), linalg::svd(&a).unwrap());
        assert_same(&product(&q, &r), &a, 1e-10, "a large qr");
        assert_same(&product(&(&u * s), &vt), &a, 1e-10, "a large svd");
        [linalg::inv(&a).unwrap(), linalg::cholesky(&a).unwrap(), q, u, linalg::eigh(&a).unwrap().vectors]
    });
    alone.iter().zip(&shared).enumerate().for_each(|(at, (a, b))| assert_same(a, b, 0.0, &format!("result {at}")));
}
