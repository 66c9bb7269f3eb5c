//! The distributions of integers and bools.

use nd4rs::Integer;
use nd4rs::formula::math::log_factorial;
use nd4rs::lanes::{OneLane, Value};

use crate::fit::*;

fn is_even_in<T: Integer>(low: T, last: T) {
    let values = doubles(generator(1).integers([SAMPLES], low..=last).map(|x| (x - low).cast::<u8>()));
    assert_even(&values, last.cast::<u8>().wrapping_sub(low.cast()) as usize + 1, &format!("{low}..={last}"));
    let all = generator(1).integers([1000], low..=last).unwrap().to_vec().unwrap();
    assert!(all.iter().all(|x| (low..=last).contains(x)));
}

#[test]
fn integers_of_every_dtype_are_even() {
    is_even_in(i8::MIN, i8::MAX);
    is_even_in(-100i8, 100);
    is_even_in(3u8, 255);
    is_even_in(-7i16, 5);
    is_even_in(u16::MAX - 2, u16::MAX);
    is_even_in(i32::MIN, i32::MIN + 99);
    is_even_in(1u32, 6);
    is_even_in(-3i64, 3);
    is_even_in(u64::MAX - 10, u64::MAX);
    assert_eq!(doubles(generator(1).integers([50], 7i16..8)), [7.0; 50]);
}

/// Without rejection, the multiples of 3 below ¾ of all words would be twice as likely as the others.
#[test]
fn wide_ranges_have_no_bias() {
    let mut rng = generator(2);
    let narrow = rng.integers([SAMPLES], 0..3u32 << 30).unwrap();
    let wide = rng.integers([SAMPLES], 0..3u64 << 62).unwrap();
    assert_even(&doubles(Ok(&narrow % 3)), 3, "u32");
    assert_even(&doubles(Ok(&wide % 3)), 3, "u64");
    assert_follows(doubles(Ok(narrow)), |x| x / (3u32 << 30) as f64, "u32");
    assert_follows(doubles(Ok(wide)), |x| x / (3u64 << 62) as f64, "u64");
    assert_follows(doubles(rng.integers::<i32>([SAMPLES], ..)), |x| x / 2f64.powi(32) + 0.5, "all i32");
    assert_follows(doubles(rng.integers::<u64>([SAMPLES], ..)), |x| x / 2f64.powi(64), "all u64");
}

#[test]
fn bernoulli_has_its_probability() {
    let mut rng = generator(3);
    for p in [0.001, 0.3, 0.5, 0.99] {
        assert_frequencies(&doubles(rng.bernoulli([SAMPLES], p)), [1.0 - p, p].into_iter(), "f64");
        assert_frequencies(&doubles(rng.bernoulli([SAMPLES], p as f32)), [1.0 - p, p].into_iter(), "f32");
    }
    for p in [0.0, 1.0] {
        assert_eq!(doubles(rng.bernoulli([1000], p)), [p; 1000]);
        assert_eq!(doubles(rng.bernoulli([1000], p as f32)), [p; 1000]);
    }
}

/// The same draw as uniform values shows where the first 24 bits leave the outcome open.
#[test]
fn bernoulli_resolves_more_than_24_bits() {
    use nd4rs::prelude::*;
    let u = generator(4).uniform::<f32>([SAMPLES]).unwrap();
    let holds = doubles(generator(4).bernoulli([SAMPLES], &u + 2f32.powi(-26)));
    let is_exact = doubles(Ok(u.less(0.25)));
    let open: Vec<f64> = holds.into_iter().zip(is_exact).filter(|pair| pair.1 == 1.0).map(|pair| pair.0).collect();
    assert_frequencies(&open, [0.75, 0.25].into_iter(), "a quarter of a step");
}

fn ln_factorial(k: f64) -> f64 {
    libm::lgamma(k + 1.0)
}

#[test]
fn log_factorials_are_accurate() {
    for k in (0..3000).map(f64::from).chain((4..300).map(|power| 1.2345 * libm::exp10(power.into())).map(f64::floor)) {
        let (got, expected) = (log_factorial(Value::<OneLane, f64>::splat(k)).get(), ln_factorial(k));
        assert!(got.to_bits().abs_diff(expected.to_bits()) <= 3, "ln {k}! is {expected}, not {got}");
    }
}

#[test]
fn poisson_counts_have_their_probabilities() {
    let mut rng = generator(5);
    for mean in [1e-3, 0.5, 3.0, 9.999, 10.0, 14.5, 33.3, 1000.0, 123456.7] {
        let (values, label) = (doubles(rng.poisson([2 * SAMPLES], mean)), format!("poisson {mean}"));
        let chance = |k: f64| (k * f64::ln(mean) - mean - ln_factorial(k)).exp();
        assert_frequencies(&values, (0..(1.5 * mean) as u32 + 50).map(f64::from).map(chance), &label);
        assert_moments(&values, mean, mean, &label);
    }
    assert_eq!(doubles(rng.poisson([1000], 0.0)), [0.0; 1000]);
    assert_eq!(doubles(rng.poisson([1000], 1e-300)), [0.0; 1000]);
}

#[test]
fn binomial_counts_have_their_probabilities() {
    let mut rng = generator(6);
    let few = [(1, 0.3), (5, 0.5), (19, 0.5), (20, 0.5), (21, 0.52), (40, 0.9), (100, 0.1), (100, 0.75)];
    for (trials, p) in few.into_iter().chain([(1000, 0.999), (5000, 0.004), (100_000, 0.37)]) {
        let (values, label) = (doubles(rng.binomial([2 * SAMPLES], trials, p)), format!("binomial {trials} {p}"));
        let (n, q) = (trials as f64, 1.0 - p);
        let ways = |k: f64| ln_factorial(n) - ln_factorial(k) - ln_factorial(n - k);
        let chance = |k: f64| (ways(k) + k * f64::ln(p) + (n - k) * f64::ln(q)).exp();
        assert_frequencies(&values, (0..=trials).map(|k| chance(k as f64)), &label);
        assert_moments(&values, n * p, n * p * q, &label);
    }
    for mean in [2.0, 25.0] {
        let chance = |k: f64| (k * f64::ln(mean) - mean - ln_factorial(k)).exp();
        let values = doubles(rng.binomial([SAMPLES], 10i64.pow(18), mean * 1e-18));
        assert_frequencies(&values, (0..100).map(f64::from).map(chance), "rare successes");
    }
    for (trials, p, count) in [(0, 0.5, 0), (9, 0.0, 0), (9, 1.0, 9), (i64::MAX, 1.0, i64::MAX), (i64::MAX, 0.0, 0)] {
        assert_eq!(rng.binomial([100], trials, p).unwrap().to_vec().unwrap(), [count; 100]);
    }
}

#[test]
fn huge_counts_are_normal_down_to_their_last_digits() {
    let mut rng = generator(7);
    let mut cases = Vec::new();
    for mean in [1e10, 1e15, 9e18] {
        cases.push((rng.poisson([SAMPLES], mean).unwrap(), mean, mean));
    }
    for (trials, p) in [(10i64.pow(11), 0.5), (1 << 56, 0.875), (i64::MAX, 0.5), (i64::MAX, 1e-6)] {
        let mean = trials as f64 * p;
        cases.push((rng.binomial([SAMPLES], trials, p).unwrap(), mean, mean * (1.0 - p)));
    }
    for (counts, mean, variance) in cases {
        let (excess, label) = (doubles(Ok(&counts - mean as i64)), format!("mean {mean}"));
        assert_even(&doubles(Ok(&counts % 16)), 16, &label);
        assert_moments(&excess, 0.0, variance, &label);
        assert_follows(excess, |x| normal_cdf(x / variance.sqrt()), &label);
    }
}
