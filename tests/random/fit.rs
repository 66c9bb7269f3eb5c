//! Tests of goodness of fit. Each fails a right sampler about once in a million seeds.

use nd4rs::random::Generator;
use nd4rs::{Element, NDArray, Result};

use crate::support::cpu;

pub const SAMPLES: usize = 200_000;

/// On the CPU alone, since other tests show that all devices give the same bits.
pub fn generator(seed: u64) -> Generator {
    Generator::new(seed, &cpu())
}

pub fn doubles<T: Element>(array: Result<NDArray<T>>) -> Vec<f64> {
    array.unwrap().cast::<f64>().to_vec().unwrap()
}

pub fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z / 2f64.sqrt())
}

/// Kolmogorov and Smirnov's test.
#[track_caller]
pub fn assert_follows(mut values: Vec<f64>, cdf: impl Fn(f64) -> f64, label: &str) {
    assert!(values.iter().all(|x| x.is_finite()), "{label}");
    values.sort_by(f64::total_cmp);
    let n = values.len() as f64;
    let gaps = values.iter().enumerate().map(|(at, &x)| (cdf(x) - (at as f64 + 0.5) / n).abs());
    let statistic = gaps.max_by(f64::total_cmp).unwrap() * n.sqrt();
    assert!(statistic < 2.7, "{label}: √n·D is {statistic}");
}

/// Pearson's test of values from 0 on. Neighbours are pooled until 50 are expected.
#[track_caller]
pub fn assert_frequencies(values: &[f64], chances: impl Iterator<Item = f64>, label: &str) {
    let expected: Vec<f64> = chances.map(|chance| chance * values.len() as f64).collect();
    let mut seen = vec![0.0; expected.len()];
    for &value in values {
        assert!(value >= 0.0 && expected.get(value as usize).is_some_and(|&count| count > 0.0), "{label}: {value}");
        seen[value as usize] += 1.0;
    }
    let (mut bins, mut open) = (Vec::new(), (0.0, 0.0));
    for (seen, expected) in seen.into_iter().zip(expected) {
        open = (open.0 + seen, open.1 + expected);
        if open.1 >= 50.0 {
            bins.push(std::mem::take(&mut open));
        }
    }
    let last = bins.last_mut().unwrap();
    *last = (last.0 + open.0, last.1 + open.1);
    assert!(bins.len() > 1, "{label}: too few values");
    let statistic: f64 = bins.iter().map(|(seen, expected)| (seen - expected).powi(2) / expected).sum();
    // Wilson and Hilferty's cube root makes it nearly normal.
    let freedom = bins.len() as f64 - 1.0;
    let z = ((statistic / freedom).cbrt() - 1.0 + 2.0 / (9.0 * freedom)) * (4.5 * freedom).sqrt();
    assert!(z < 4.8, "{label}: χ² is {statistic} for {} bins", bins.len());
}

#[track_caller]
pub fn assert_even(values: &[f64], count: usize, label: &str) {
    assert_frequencies(values, std::iter::repeat_n(1.0 / count as f64, count), label);
}

/// The mean and the variance, each within five of its standard errors.
#[track_caller]
pub fn assert_moments(values: &[f64], mean: f64, variance: f64, label: &str) {
    let n = values.len() as f64;
    let moment = |power| values.iter().map(|x| ((x - mean) / variance.sqrt()).powi(power)).sum::<f64>() / n;
    assert!(moment(1).abs() * n.sqrt() < 5.0, "{label}: the mean is off by {} std", moment(1));
    assert!((moment(2) - 1.0).abs() <= 5.0 * (moment(4) / n).sqrt(), "{label}: {} times the variance", moment(2));
}

/// Pearson's test of pairs of uniform values, on a grid.
#[track_caller]
pub fn assert_independent(a: &[f64], b: &[f64], label: &str) {
    let cells: Vec<f64> = a.iter().zip(b).map(|(a, b)| (a * 16.0).floor() * 16.0 + (b * 16.0).floor()).collect();
    assert_even(&cells, 256, label);
}
