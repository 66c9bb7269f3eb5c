//! Solutions, inverses, determinants and least squares.

use nd4rs::ErrorKind;
use nd4rs::linalg::{self, Triangle};
use nd4rs::prelude::*;

use crate::checks::*;
use crate::support::*;

on_each_backend!(
    solutions_satisfy_their_systems,
    a_long_batch_is_solved,
    determinants_are_right,
    triangles_are_solved,
    pseudo_inverses_are_those_of_penrose,
    deficient_systems_get_the_shortest_solution,
    longley_has_nine_digits,
    bad_matrices_are_named,
    misfits_are_named,
);

fn solutions_satisfy_their_systems(device: &Device) {
    for_shapes(device, &[[0, 0], [1, 1], [3, 3], [20, 20], [270, 270]], |rng, a, label| {
        let (n, tolerance) = (a.shape()[a.rank() - 1], tolerance(a.dtype()));
        // A residual is small beside the solution, however that is conditioned.
        let assert_solves = |x: &DynArray, b: &NDArray<f64>| {
            let (x, size) = (wide(x), 1.0 + wide(x).norm_max(..).item().unwrap());
            let residual = (product(&wide(a), &x) - b).norm_max(..).item().unwrap();
            assert!(residual <= tolerance * size, "{label} with {:?}: {residual}", b.shape());
        };
        for shape in [&[n, 1][..], &[n, 4], &[n, 0], &[2, 1, 1, n, 2]] {
            let b = matrices(rng, a.dtype(), shape, device);
            assert_solves(&linalg::solve(a, &b).unwrap(), &wide(&b));
        }
        let b = matrices(rng, a.dtype(), &[n], device);
        let x = linalg::solve(a, &b).unwrap();
        assert_eq!(x.shape(), &a.shape()[..a.rank() - 1]);
        assert_solves(&x.insert_axis(-1).unwrap(), &wide(&b).insert_axis(-1).unwrap());
        assert_solves(&linalg::inv(a).unwrap(), &NDArray::eye(n, &cpu()).unwrap());
    });
    let graded = array([[1e-100, 2e-200], [3e100, 4.0]], device);
    let x = linalg::solve(&graded, &array([3e-100, 7e100], device)).unwrap();
    assert_same(&x, &array([1.0, 1e100], device), 1e-14, "rows and columns of any scale");
}

fn a_long_batch_is_solved(device: &Device) {
    let sides = NDArray::linspace(3.0, 9.0, 70_000, device).unwrap().reshape([-1, 1, 1]).unwrap();
    let a = NDArray::eye(2, device).unwrap() * sides + array([[-2.0, 2.0], [2.0, 2.0]], device);
    assert_identity(&product(&linalg::inv(&a).unwrap(), &a), 1e-13, "inv");
    let l = linalg::cholesky(&a).unwrap();
    assert_same(&product(&l, &transposed(&l)), &a, 1e-14, "cholesky");
}

fn determinants_are_right(device: &Device) {
    let regular = [[0.0, 2.0, 1.0], [1.0, 0.0, 3.0], [4.0, 1.0, 0.0]];
    let swapped = [regular[1], regular[0], regular[2]];
    let a = array([regular, swapped, [[0.0, 1.0, 2.0]; 3], [[1.0, 2.0, 4.0]; 3]], device);
    assert_same(&linalg::det(&a).unwrap(), &array([25.0, -25.0, 0.0, 0.0], device), 1e-14, "det");
    let (sign, logarithm) = linalg::slogdet(&a).unwrap();
    assert_eq!(sign, array([1.0, -1.0, 0.0, 0.0], device));
    let expected = [25f64.ln(), 25f64.ln(), f64::NEG_INFINITY, f64::NEG_INFINITY];
    assert_same(&logarithm, &array(expected, device), 1e-14, "slogdet");

    let huge = NDArray::<f32>::eye(301, device).unwrap().flip(0).unwrap() * -8.0;
    let (sign, logarithm) = linalg::slogdet(&huge).unwrap();
    assert_eq!((linalg::det(&huge).unwrap().item().unwrap(), sign.item().unwrap()), (f32::NEG_INFINITY, -1.0));
    assert_same(&logarithm, &array(301.0 * 8f32.ln(), device), 1e-6, "a determinant that overflows");
    assert_eq!(linalg::det(&NDArray::<f64>::zeros([40, 40], device).unwrap()).unwrap(), array(0.0, device));
    assert_eq!(linalg::det(&NDArray::<f64>::zeros([2, 0, 0], device).unwrap()).unwrap(), array([1.0; 2], device));
}

fn triangles_are_solved(device: &Device) {
    let (a, b) = (array([[2.0f32, 1.0], [3.0, 4.0]], device), array([4.0, 8.0], device));
    assert_eq!(linalg::solve_triangular(&a, &b, Triangle::Lower).unwrap(), array([2.0, 0.5], device));
    assert_eq!(linalg::solve_triangular(&a, &b, Triangle::Upper).unwrap(), array([1.0, 2.0], device));
    assert_eq!(linalg::solve_triangular(&a.t(), &b, Triangle::Upper).unwrap(), array([-1.0, 2.0], device));
}

fn pseudo_inverses_are_those_of_penrose(device: &Device) {
    for_shapes(device, &[[0, 2], [2, 0], [1, 1], [12, 4], [4, 12], [90, 30]], |rng, a, label| {
        let (rows, tolerance) = (a.shape()[a.rank() - 2], tolerance(a.dtype()));
        let (given, inverse) = (wide(a), wide(&linalg::pinv(a, None).unwrap()));
        let (left, right) = (product(&inverse, &given), product(&given, &inverse));
        assert_same(&product(&given, &left), &given, tolerance, label);
        assert_same(&product(&left, &inverse), &inverse, tolerance, label);
        [left, right].iter().for_each(|projection| assert_same(projection, &transposed(projection), tolerance, label));
        let b = matrices(rng, a.dtype(), &[2, 1, 1, rows, 3], device);
        let fit = linalg::lstsq(a, &b, None).unwrap();
        assert_same(&wide(&fit.solution), &product(&inverse, &wide(&b)), tolerance, label);
        assert!(fit.rank.iter().unwrap().all(|rank| rank as usize == rows.min(a.shape()[a.rank() - 1])), "{label}");
    });
}

fn deficient_systems_get_the_shortest_solution(device: &Device) {
    let a = array([[[1.0, 2.0]; 3], [[1.0, 0.0], [0.0, 1.0], [0.0, 1.0]], [[0.0; 2]; 3]], device);
    let b = array([4.0, 5.0, 6.0], device);
    let fit = linalg::lstsq(&a, &b, None).unwrap();
    assert_same(&fit.solution, &array([[1.0, 2.0], [4.0, 5.5], [0.0, 0.0]], device), 1e-14, "tall");
    assert_eq!(fit.rank, array([1, 2, 0], device));
    let broad = linalg::lstsq(&array([[1.0, 2.0, 2.0]], device), &array([9.0], device), None).unwrap();
    assert_same(&broad.solution, &array([1.0, 2.0, 2.0], device), 1e-14, "wide");
    assert_same(&broad.singular_values, &array([3.0], device), 1e-14, "wide");
    let graded = array([[2.0, 0.0], [0.0, 1e-3]], device);
    assert_same(&linalg::pinv(&graded, Some(0.01)).unwrap(), &array([[0.5, 0.0], [0.0, 0.0]], device), 1e-14, "cut");
}

/// J. W. Longley, Journal of the American Statistical Association 62 (1967), with the certified coefficients of NIST's
/// Statistical Reference Datasets.
fn longley_has_nine_digits(device: &Device) {
    let table = [
        [60323.0, 83.0, 234289.0, 2356.0, 1590.0, 107608.0, 1947.0],
        [61122.0, 88.5, 259426.0, 2325.0, 1456.0, 108632.0, 1948.0],
        [60171.0, 88.2, 258054.0, 3682.0, 1616.0, 109773.0, 1949.0],
        [61187.0, 89.5, 284599.0, 3351.0, 1650.0, 110929.0, 1950.0],
        [63221.0, 96.2, 328975.0, 2099.0, 3099.0, 112075.0, 1951.0],
        [63639.0, 98.1, 346999.0, 1932.0, 3594.0, 113270.0, 1952.0],
        [64989.0, 99.0, 365385.0, 1870.0, 3547.0, 115094.0, 1953.0],
        [63761.0, 100.0, 363112.0, 3578.0, 3350.0, 116219.0, 1954.0],
        [66019.0, 101.2, 397469.0, 2904.0, 3048.0, 117388.0, 1955.0],
        [67857.0, 104.6, 419180.0, 2822.0, 2857.0, 118734.0, 1956.0],
        [68169.0, 108.4, 442769.0, 2936.0, 2798.0, 120445.0, 1957.0],
        [66513.0, 110.8, 444546.0, 4681.0, 2637.0, 121950.0, 1958.0],
        [68655.0, 112.6, 482704.0, 3813.0, 2552.0, 123366.0, 1959.0],
        [69564.0, 114.2, 502601.0, 3931.0, 2514.0, 125368.0, 1960.0],
        [69331.0, 115.7, 518173.0, 4806.0, 2572.0, 127852.0, 1961.0],
        [70551.0, 116.9, 554894.0, 4007.0, 2827.0, 130081.0, 1962.0],
    ];
    let certified = [
        -3482258.63459582,
        15.0618722713733,
        -0.358191792925910e-1,
        -2.02022980381683,
        -1.03322686717359,
        -0.511041056535807e-1,
        1829.15146461355,
    ];
    let mut design = array(table, device);
    let employment = design.slice(s![.., 0]);
    design.slice_mut(s![.., 0]).fill(1.0);
    let fit = linalg::lstsq(&design, &employment, None).unwrap();
    let error = (fit.solution / array(certified, device) - 1.0).norm_max(..).item().unwrap();
    assert!(error < 1e-9, "{error}");
    assert_eq!(fit.rank.item().unwrap(), 7);
}

fn bad_matrices_are_named(device: &Device) {
    let kind = ErrorKind::Matrix;
    let (dependent, ones) = (counting(&[3, 3], device).cast::<f64>() + 1.0, array([1.0; 3], device));
    assert_fails(linalg::solve(&dependent, &ones), kind, "solve: the matrix of the shape [3, 3] is singular");
    assert_fails(linalg::inv(&(dependent.cast::<f32>() * 0.1)), kind, "singular");
    assert_fails(linalg::lu(&NDArray::<f32>::ones([50, 40], device).unwrap()), kind, "singular");
    assert_fails(linalg::solve_triangular(&(&dependent - 5.0), &ones, Triangle::Lower), kind, "singular");
    let mut stack = NDArray::<f64>::eye(3, device).unwrap().broadcast_to([2, 4, 3, 3]).unwrap();
    stack.set([1, 2, 0, 0], 0.0).unwrap();
    assert_fails(linalg::inv(&stack), kind, "the matrix at [1, 2] in the shape [2, 4, 3, 3] is singular");
    assert_fails(linalg::cholesky(&stack), kind, "[1, 2] in the shape [2, 4, 3, 3] is not positive definite");
    assert_fails(linalg::cholesky(&array([[1.0, 2.0], [2.0, 1.0]], device)), kind, "not positive definite");
    assert_fails(linalg::cholesky(&array([[2.0, 2.0], [2.0, 2.0]], device)), kind, "not positive definite");
    for wild in [f64::NAN, f64::INFINITY] {
        let a = array([[1.0, 0.0], [wild, 1.0]], device);
        let outcomes = [linalg::inv, linalg::det, linalg::cholesky, linalg::svdvals, linalg::eigvalsh].map(|op| op(&a));
        outcomes.into_iter().for_each(|outcome| assert_fails(outcome, kind, "an infinity or a NaN"));
        assert_fails(linalg::qr(&a), kind, "qr: ");
        assert_fails(linalg::lstsq(&NDArray::eye(2, device).unwrap(), &a, None), kind, "on the right");
    }
}

fn misfits_are_named(device: &Device) {
    let of = |shape: &[usize]| NDArray::<f32>::ones(shape, device).unwrap();
    assert_fails(linalg::inv(&of(&[2, 3])), ErrorKind::Shape, "inv: the shape [2, 3] is not that of a square");
    assert_fails(linalg::eigh(&of(&[3, 2])), ErrorKind::Shape, "square");
    assert_fails(linalg::svd(&of(&[3])), ErrorKind::Shape, "two axes");
    assert_fails(linalg::solve(&of(&[2, 2]), &of(&[3])), ErrorKind::Shape, "[2, 2] and [3]");
    assert_fails(linalg::solve(&of(&[2, 2]), &of(&[])), ErrorKind::Shape, "[2, 2] and []");
    assert_fails(linalg::lstsq(&of(&[2, 2, 2]), &of(&[3, 2, 1]), None), ErrorKind::Shape, "[2, 2, 2] and [3, 2, 1]");
    assert_fails(linalg::pinv(&of(&[2, 2]), Some(f64::NAN)), ErrorKind::Argument, "cutoff");
    assert_fails(linalg::det(&counting(&[2, 2], device).erase()), ErrorKind::DType, "i32");
    assert_fails(
        linalg::solve(&of(&[1, 1]).erase(), &array([1.0f64], device).erase()),
        ErrorKind::DType,
        "f32 and f64",
    );
    assert_fails(linalg::solve(&of(&[1, 1]), &array([1.0], &cpu())), ErrorKind::Device, "to_device");
}

#[test]
fn a_backend_without_factorisations_says_so() {
    let a = array([[1.0]], &crate::reference::device());
    assert_fails(linalg::qr(&a), ErrorKind::Unsupported, "qr: its backend has no factorisations");
}

fn dependent_rows_are_found_despite_rounding(device: &Device) {
    let mut rng = fastrand::Rng::with_seed(5);
    for side in [3, 4, 6, 10, 40].into_iter().cycle().take(if device.is_host() { 600 } else { 100 }) {
        let mut a = NDArray::from_fn([side, side], device, |_| f64::from(rng.i32(-9..10))).unwrap();
        let sum = a.slice(s![0]) + a.slice(s![1]);
        a.slice_mut(s![-1]).assign(sum).unwrap();
        assert_fails(linalg::inv(&a), ErrorKind::Matrix, "singular");
        assert_fails(linalg::inv(&a.cast::<f32>()), ErrorKind::Matrix, "singular");
    }
    // These are hard, but have correct digits.
    let hilbert = NDArray::from_fn([10, 10], device, |at| 1.0 / (at[0] + at[1] + 1) as f64).unwrap();
    assert_same(&linalg::inv(&hilbert).unwrap().sum(..), &array(100.0, device), 1e-2, "Hilbert");
    let graded = linalg::inv(&array([[1.0, 1e-30], [1e20, 2e-10]], device)).unwrap();
    assert_same(&graded, &array([[2.0, -1e-20], [-1e30, 1e10]], device), 1e-14, "graded");
    let large = NDArray::from_fn([500, 500], device, |_| rng.f32() - 0.5).unwrap();
    assert!((linalg::inv(&large).unwrap().matmul(&large).unwrap().get([7, 7]).unwrap() - 1.0).abs() < 1e-2);
}

fn an_overflow_is_an_error(device: &Device) {
    let a = array([[2e38f32, 2e38], [-2e38, 2e38]], device);
    assert_fails(linalg::inv(&a), ErrorKind::Matrix, "overflow");
    assert_fails(linalg::slogdet(&a), ErrorKind::Matrix, "overflow");
    assert_fails(linalg::pinv(&array([[1e308; 2]; 2], device), None), ErrorKind::Matrix, "overflow");
}

on_each_backend!(dependent_rows_are_found_despite_rounding, an_overflow_is_an_error);
