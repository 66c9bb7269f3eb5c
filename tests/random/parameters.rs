//! Parameters that are arrays, and those that are refused.

use nd4rs::ErrorKind::{Argument, Device as DeviceError, Shape};
use nd4rs::prelude::*;
use nd4rs::random::Generator;
use nd4rs::{Element, Result};

use crate::reference;
use crate::support::{array, assert_fails, assert_same, cpu, on_each_backend};

/// Each column of a draw with a row of parameters is that column of the draw with its one parameter.
fn check_columns<P: Element, T: Element>(
    device: &Device,
    row: [P; 3],
    draw: impl Fn(&mut Generator, [usize; 2], nd4rs::Argument<'_, P>) -> Result<NDArray<T>>,
) {
    let draw = |parameter: nd4rs::Argument<'_, P>| draw(&mut Generator::new(8, device), [401, 3], parameter).unwrap();
    let spread = array(row, device).broadcast_to([401, 3]).unwrap();
    let varied = draw(array(row, device).into());
    for order in [Order::C, Order::Fortran] {
        assert_same(&draw(spread.contiguous(order).unwrap().into()), &varied, 0.0, "a whole array");
    }
    for (at, value) in row.into_iter().enumerate() {
        assert_same(&varied.slice(s![.., at]), &draw(value.into()).slice(s![.., at]), 0.0, "a column");
    }
}

fn arrays_of_parameters_are_broadcast(device: &Device) {
    check_columns(device, [1.0f32, 2.0, 1e9], |rng, shape, high| rng.uniform_in(shape, -1.0, high));
    check_columns(device, [-1.0, 0.0, 0.99].map(f16::from_f32), |rng, shape, low| rng.uniform_in(shape, low, f16::ONE));
    check_columns(device, [-5.0, 0.0, 5.0], |rng, shape, mean| rng.normal(shape, mean, 2.0));
    check_columns(device, [0.0f32, 1.0, 2.0], |rng, shape, std| rng.log_normal(shape, 1.0, std));
    check_columns(device, [0.0, 1.0, 9.0].map(bf16::from_f32), |rng, shape, scale| rng.exponential(shape, scale));
    check_columns(device, [0.2, 1.0, 300.0], |rng, shape, alpha| rng.gamma(shape, alpha, 2.0));
    check_columns(device, [0.0f32, 0.4, 1.0], |rng, shape, p| rng.bernoulli(shape, p));
    check_columns(device, [0, 15, 1 << 40], |rng, shape, trials| rng.binomial(shape, trials, 0.6));
    check_columns(device, [0.5f32, 11.0, 1e12], |rng, shape, mean| rng.poisson(shape, mean));
}

fn bad_scalars_are_refused(device: &Device) {
    let mut rng = Generator::new(0, device);
    assert_fails(rng.uniform_in([2], 1.0, 1.0), Argument, "uniform: low is 1 and high is 1: use a low below");
    assert_fails(rng.uniform_in([2], f32::MIN, f32::MAX), Argument, "at a finite distance");
    assert_fails(rng.normal([0], 0.0, -1.5), Argument, "normal: mean is 0 and std is -1.5");
    assert_fails(rng.log_normal([2], f64::NAN, 1.0), Argument, "log_normal: mean is NaN");
    assert_fails(rng.exponential([2], f32::INFINITY), Argument, "exponential: scale is inf");
    assert_fails(rng.gamma([2], 0.0, 1.0), Argument, "an alpha above 0");
    assert_fails(rng.bernoulli([2], 1.5), Argument, "bernoulli: p is 1.5: use a p from 0 to 1");
    assert_fails(rng.binomial([2], -1, 0.5), Argument, "binomial: trials is -1 and p is 0.5");
    assert_fails(rng.poisson([2], 1e19), Argument, "from 0 to 9e18");
    assert_fails(rng.integers([2], 3..3), Argument, "integers: the range 3..3 is empty");
    assert_fails(rng.integers([2], ..0u8), Argument, "0..0 is empty");
    assert_fails(rng.uniform::<f32>([usize::MAX, 2]), Shape, "uniform: ");
    assert_fails(rng.poisson([2], array([1.0; 3], device)), Shape, "poisson: ");
    assert_fails(rng.poisson([2], array([1.0; 2], &reference::device())), DeviceError, "two devices");
    assert_eq!(rng.state().draw, 0);
}

fn bad_elements_are_refused(device: &Device) {
    let mut rng = Generator::new(0, device);
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        let values = NDArray::from_fn([700], device, |at| if at[0] == 699 { bad } else { 0.5 }).unwrap();
        assert_fails(rng.normal([700], 0.0, &values).and_then(|x| x.to_vec()), Argument, "normal");
        assert_fails(rng.gamma([700], &values, 1.0).and_then(|x| (x * 2.0).to_vec()), Argument, "gamma");
        assert_fails(rng.poisson([700], &values).and_then(|x| x.to_vec()), Argument, "poisson");
        assert_fails(rng.binomial([700], 99, &values).and_then(|x| x.to_vec()), Argument, "binomial");
    }
}

#[test]
fn the_cpu_names_the_bad_element() {
    let result = Generator::new(0, &cpu()).gamma([2, 2], array([[1.0f32], [-0.1]], &cpu()), 3.0);
    assert_fails(result, Argument, "gamma: element 2: alpha is -0.1 and scale is 3: use");
}

#[test]
fn the_ir_takes_and_checks_arrays() {
    check_columns(&reference::device(), [0.5f32, 11.0, 1e12], |rng, shape, mean| rng.poisson(shape, mean));
    bad_elements_are_refused(&reference::device());
}

on_each_backend!(arrays_of_parameters_are_broadcast, bad_scalars_are_refused, bad_elements_are_refused);
