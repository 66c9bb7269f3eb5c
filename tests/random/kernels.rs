//! Draws inside kernel functions.

use std::collections::HashSet;

use nd4rs::ErrorKind;
use nd4rs::prelude::*;
use nd4rs::random::{self, Generator, Key, Stream};

use crate::fit::{SAMPLES, assert_follows, assert_independent, doubles, normal_cdf};
use crate::support::{array, assert_fails, assert_same, on_each_backend};

#[kernel]
fn first_floats(i: usize, key: Key) -> (f32, bf16, f32, f64, f16, f32, f32) {
    let start = random::stream(key, i);
    let (mut a, mut b, mut c, mut d, mut e, mut f, mut g) = (start, start, start, start, start, start, start);
    (
        random::uniform(&mut a),
        random::uniform_in(&mut b, -2.0 as bf16, 3.0 as bf16),
        random::standard_normal(&mut c),
        random::normal(&mut d, 1.0 as f64, 2.0 as f64),
        random::log_normal(&mut e, 0.0 as f16, 1.0 as f16),
        random::exponential(&mut f, 3.0 as f32),
        random::gamma(&mut g, 0.5 as f32, 2.0 as f32),
    )
}

#[kernel]
fn first_counts(i: usize, key: Key, mean: f64) -> (i8, u64, bool, i64, i64) {
    let start = random::stream(key, i);
    let (mut a, mut b, mut c, mut d, mut e) = (start, start, start, start, start);
    (
        random::integer(&mut a, -100, 100),
        random::integer(&mut b, 0, 3 << 62),
        random::bernoulli(&mut c, 0.3f32),
        random::binomial(&mut d, 100, mean / 100.0),
        random::poisson(&mut e, mean),
    )
}

fn a_stream_starts_with_the_element_of_the_array(device: &Device) {
    let (key, shape) = (Key { seed: u64::MAX - 5, draw: 3 << 32 | 4 }, [1001]);
    let rng = || Generator::resume(key, device);
    let floats = first_floats::launch().on(device).grid(shape, key).unwrap();
    assert_same(&floats.0, &rng().uniform(shape).unwrap(), 0.0, "uniform");
    let (low, high) = (bf16::from_f32(-2.0), bf16::from_f32(3.0));
    assert_same(&floats.1, &rng().uniform_in(shape, low, high).unwrap(), 0.0, "uniform_in");
    assert_same(&floats.2, &rng().standard_normal(shape).unwrap(), 0.0, "standard_normal");
    assert_same(&floats.3, &rng().normal(shape, 1.0, 2.0).unwrap(), 0.0, "normal");
    assert_same(&floats.4, &rng().log_normal(shape, f16::ZERO, f16::ONE).unwrap(), 0.0, "log_normal");
    assert_same(&floats.5, &rng().exponential(shape, 3.0).unwrap(), 0.0, "exponential");
    assert_same(&floats.6, &rng().gamma(shape, 0.5, 2.0).unwrap(), 0.0, "gamma");

    let means = NDArray::linspace(0.0, 100.0, shape[0], device).unwrap();
    let counts = first_counts::grid(shape, (key, &means)).unwrap();
    assert_same(&counts.0, &rng().integers(shape, -100..100).unwrap(), 0.0, "i8");
    assert_same(&counts.1, &rng().integers(shape, 0..3 << 62).unwrap(), 0.0, "u64");
    assert_same(&counts.2, &rng().bernoulli(shape, 0.3f32).unwrap(), 0.0, "bernoulli");
    assert_same(&counts.3, &rng().binomial(shape, 100, &means / 100.0).unwrap(), 0.0, "binomial");
    assert_same(&counts.4, &rng().poisson(shape, &means).unwrap(), 0.0, "poisson");
}

#[kernel]
fn step(stream: &mut Stream) -> f32 {
    if random::uniform::<f32>(stream) < 0.5 { random::gamma(stream, 0.7, 1.0) } else { 0.25 }
}

/// Items take different numbers of values, in different branches.
#[kernel]
fn walk(index: u64, key: Key) -> (f32, u32) {
    let (mut stream, mut sum) = (random::stream(key, index as usize), 0.0);
    while sum < 3.0 {
        sum += step(&mut stream);
    }
    (sum, random::integer(&mut stream, 0, 3 << 30))
}

fn branches_and_loops_draw_as_on_plain_values(device: &Device) {
    let key = Key { seed: 3, draw: 1 };
    let indices: Vec<u64> = [0, 1 << 32, 1 << 34, 1 << 62].into_iter().flat_map(|first| first..first + 101).collect();
    let (sums, words) = walk::map((&array(indices.clone(), device), key)).unwrap();
    let got: Vec<(f32, u32)> = sums.iter().unwrap().zip(words.iter().unwrap()).collect();
    assert_eq!(got, indices.iter().map(|&index| walk(index, key)).collect::<Vec<_>>());
    assert_eq!(got.iter().map(|pair| pair.1).collect::<HashSet<_>>().len(), indices.len());
}

#[test]
fn the_ir_of_a_kernel_draws_the_same() {
    let (key, indices) = (Key { seed: 3, draw: 1 }, NDArray::arange(0, 300u64, 1, &crate::support::cpu()).unwrap());
    let interpreted = nd4rs::Kernel::new(walk::kernel().unwrap().program().to_string().parse().unwrap()).unwrap();
    let results = interpreted.launch().map(nd4rs::args![&indices, key.seed, key.draw]).unwrap();
    let (sums, words) = walk::map((&indices, key)).unwrap();
    assert_same(&results[0], &sums.erase(), 0.0, "sums");
    assert_same(&results[1], &words.erase(), 0.0, "words");
}

#[kernel]
fn several(i: usize, key: Key) -> (f64, f32, f64) {
    let mut stream = random::stream(key, i);
    // Neighbours start with draws that share blocks in different ways.
    let first = if i & 1 == 0 { random::uniform::<f32>(&mut stream) as f64 } else { random::uniform(&mut stream) };
    let (second, mut sum) = (random::uniform(&mut stream), 0.0f32);
    for _ in 0..4 {
        sum += random::standard_normal::<f32>(&mut stream);
    }
    (first, second, sum as f64)
}

#[test]
fn the_values_of_streams_are_independent() {
    let (first, second, sums) =
        several::launch().on(&crate::support::cpu()).grid([SAMPLES], Key { seed: 1, draw: 0 }).unwrap();
    let (first, second) = (doubles(Ok(first)), doubles(Ok(second)));
    assert_follows(doubles(Ok(sums)), |x| normal_cdf(x / 2.0), "a sum of four");
    for lag in 0..4 {
        assert_independent(&first[lag..], &second, "successive values");
        assert_independent(&first[lag + 1..], &first, "neighbours");
    }
    assert!(!several::kernel().unwrap().can_fault());
}

fn a_bad_parameter_fails_the_launch(device: &Device) {
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        let counts = first_counts::grid([3], (Key { seed: 0, draw: 0 }, &array([1.0, bad, 50.0], device)));
        assert_fails(counts.and_then(|counts| counts.4.to_vec()), ErrorKind::Argument, "parameter of a distribution");
    }
}

#[test]
#[should_panic(expected = "integer: a parameter of a distribution")]
fn a_bad_parameter_panics_on_plain_values() {
    random::integer(&mut random::stream(Key { seed: 0, draw: 0 }, 0), 5, 5);
}

on_each_backend!(
    a_stream_starts_with_the_element_of_the_array,
    branches_and_loops_draw_as_on_plain_values,
    a_bad_parameter_fails_the_launch,
);
