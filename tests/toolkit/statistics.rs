//! Statistics, distances and activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::check;
use crate::support::{array, assert_fails, counting, on_each_backend};

const INF: f64 = f64::INFINITY;

fn exponentials_do_not_overflow(device: &Device) {
    let x = array([[1000.0, 1000.0 + LN_2, -INF], [-1e4, 0.0, -1e4]], device);
    check!(x.softmax(1).unwrap(), [[1.0 / 3.0, 2.0 / 3.0, 0.0], [0.0, 1.0, 0.0]], 1e-13);
    check!(x.t().log_softmax(0).unwrap().t(), [[-3f64.ln(), -1.5f64.ln(), -INF], [-1e4, 0.0, -1e4]], 1e-13);
    check!(x.logsumexp(1).unwrap(), [1000.0 + 3f64.ln(), 0.0], 1e-15);
    check!(
        array([[-INF, -INF], [INF, 1.0], [f64::NAN, 1.0]], device).logsumexp(keepdims(1)).unwrap(),
        [[-INF], [INF], [f64::NAN]]
    );
    check!(x.slice(s![.., ..0]).logsumexp(1).unwrap(), [-INF, -INF]);
    // The sum is beyond f16.
    check!(NDArray::<f16>::zeros([1 << 17], device).unwrap().softmax(0).unwrap().sum(..), f16::ONE);
    assert_fails(counting(&[2], device).softmax(0), ErrorKind::DType, "softmax: it takes floats, not i32");
    assert_fails(x.logsumexp(2), ErrorKind::Axis, "no axis 2");
}

fn covariances_survive_an_offset(device: &Device) {
    let x = array([[1.0f32, 2.0, 5.0], [2.0, 1.0, 5.0], [4.0, 0.0, 5.0]], device);
    let (a, b, nan) = (7.0 / 3.0, -1.5f32, f32::NAN);
    let r = b / f32::sqrt(a);
    for x in [x.clone(), &x + 1e7] {
        check!(x.covariance(1).unwrap(), [[a, b, 0.0], [b, 1.0, 0.0], [0.0; 3]], 1e-6);
        check!(x.correlation().unwrap(), [[1.0, r, nan], [r, 1.0, nan], [nan; 3]], 1e-6);
    }
    check!((x.slice(s![.., ..2]) * 1e30).correlation().unwrap().diagonal().unwrap(), [1.0f32, 1.0]);
    check!(x.slice(s![..1, ..1]).covariance(1).unwrap(), [[nan]]);
    check!(x.slice(s![..0, ..1]).covariance(0).unwrap(), [[nan]]);
    check!(array([[1.7e308], [1.7e308]], device).covariance(0).unwrap(), [[0.0]]);
    check!(array([[3e38f32, 1.0], [-3e38, 2.0]], device).correlation().unwrap(), [[1.0f32, -1.0], [-1.0, 1.0]], 1e-6);
    check!(x.slice(s![..0, ..1]).correlation().unwrap(), [[nan]]);
    check!(array([[4.0, -3.0], [-3.0, 9.0]], device).covariance_to_correlation().unwrap(), [[1.0, -0.5], [-0.5, 1.0]]);
    assert_fails(x.slice(s![0]).covariance(1), ErrorKind::Shape, "a row for each observation");
    assert_fails(x.slice(s![..2]).covariance_to_correlation(), ErrorKind::Shape, "square");
}

fn distances_and_norms_take_their_edge_cases(device: &Device) {
    check!(array([[0.5, 0.5, 0.0], [1.0, 0.0, 0.0]], device).entropy(1).unwrap(), [LN_2, 0.0], 1e-15);
    let (x, y) = (
        array([[true, true, false, false], [false; 4]], device),
        array([[true, false, true, false], [false; 4]], device),
    );
    check!(x.hamming(&y, 1).unwrap(), [0.5, 0.0]);
    check!(x.jaccard(&y, 1).unwrap(), [2.0 / 3.0, 0.0]);
    check!(array([1, 3], device).jaccard(&array([2, 1], device), ..).unwrap(), 0.6);
    let half = FRAC_1_SQRT_2 as f32;
    let vectors = array([[3.0, -4.0], [0.0, 0.0], [f32::MAX, f32::MAX], [1e-45, 1e-45]], device);
    check!(vectors.unit_vectors(1).unwrap(), [[0.6, -0.8], [0.0, 0.0], [half; 2], [half; 2]], 1e-7);
}

fn activations_follow_their_definitions(device: &Device) {
    let points = [-30.0, -3.0, -1e-9, 0.5, 2.0, 50.0];
    let x = array(points, device);
    let relative =
        |got: NDArray<f64>, exact: fn(f64) -> f64| check!(got / array(points.map(exact), device), [1.0; 6], 1e-13);
    relative(x.leaky_relu(0.25), |x| x.max(x / 4.0));
    relative(x.elu(2.0), |x| if x < 0.0 { 2.0 * libm::expm1(x) } else { x });
    relative(x.gelu(), |x| x * libm::erfc(-x * FRAC_1_SQRT_2) / 2.0);
    relative(x.lazy().swish().eval().unwrap(), |x| x / (1.0 + libm::exp(-x)));
    relative(x.log_sigmoid(), |x| -libm::log1p(libm::exp(-x)));
    let edges = array([-INF, INF, f64::NAN], device);
    for got in [edges.relu(), edges.gelu(), edges.swish()] {
        check!(got + 0.0, [0.0, INF, f64::NAN]);
    }
    check!(array([-3i8, 4], device).relu(), [0i8, 4]);
}

on_each_backend!(
    exponentials_do_not_overflow,
    covariances_survive_an_offset,
    distances_and_norms_take_their_edge_cases,
    activations_follow_their_definitions,
);
