//! The distributions of floats.

use nd4rs::prelude::*;

use crate::fit::*;

fn each_is_right<T: Float>() {
    let (mut rng, of) = (generator(1), |x: f64| -> T { nd4rs::Element::cast(x) });
    let values = doubles(rng.uniform::<T>([SAMPLES]));
    assert_moments(&values, 0.5, 1.0 / 12.0, "uniform");
    assert_follows(values, |x| x, "uniform");
    assert_follows(doubles(rng.uniform_in([SAMPLES], of(-3.0), of(5.0))), |x| (x + 3.0) / 8.0, "uniform_in");

    let values = doubles(rng.normal([SAMPLES], of(2.0), of(3.0)));
    assert_moments(&values, 2.0, 9.0, "normal");
    assert_follows(values, |x| normal_cdf((x - 2.0) / 3.0), "normal");
    let values = doubles(rng.log_normal([SAMPLES], of(1.0), of(0.5)));
    assert_follows(values, |x| normal_cdf((x.ln() - 1.0) / 0.5), "log_normal");

    let values = doubles(rng.exponential([SAMPLES], of(4.0)));
    assert!(values.iter().all(|x| x.is_sign_positive()));
    assert_moments(&values, 4.0, 16.0, "exponential");
    assert_follows(values, |x| -(-x / 4.0).exp_m1(), "exponential");

    for alpha in [0.125, 0.5, 0.96875, 1.0, 1.5, 7.0, 40.0, 1000.0, 1e6, 2f64.powi(30)] {
        let (values, label) = (doubles(rng.gamma([SAMPLES], of(alpha), of(2.0))), format!("gamma {alpha}"));
        assert_moments(&values, 2.0 * alpha, 4.0 * alpha, &label);
        assert_follows(values, |x| gamma_cdf(alpha, x / 2.0), &label);
    }
}

/// By its series, or for a large alpha by Wilson and Hilferty's approximation.
fn gamma_cdf(alpha: f64, x: f64) -> f64 {
    if alpha > 500.0 {
        return normal_cdf(((x / alpha).cbrt() - 1.0 + 1.0 / (9.0 * alpha)) * 3.0 * alpha.sqrt());
    }
    let (mut sum, mut term, mut n) = (0.0, 1.0, 0.0);
    while term > 1e-9 {
        (sum, n) = (sum + term, n + 1.0);
        term *= x / (alpha + n);
    }
    sum * (alpha * x.ln() - x - libm::lgamma(alpha + 1.0)).exp()
}

#[test]
fn singles_follow_their_distributions() {
    each_is_right::<f32>();
}

#[test]
fn doubles_follow_their_distributions() {
    each_is_right::<f64>();
}

#[test]
fn gamma_takes_extreme_shapes() {
    let mut rng = generator(2);
    // About half of these underflow.
    let values = doubles(rng.gamma([SAMPLES], 1e-3, 1.0));
    let (cut, below) = (1e-300, gamma_cdf(1e-3, 1e-300));
    let is_above: Vec<f64> = values.iter().map(|&x| f64::from(x > cut)).collect();
    assert_frequencies(&is_above, [below, 1.0 - below].into_iter(), "underflow");
    let rest = values.into_iter().filter(|&x| x > cut).collect();
    assert_follows(rest, |x| (gamma_cdf(1e-3, x) - below) / (1.0 - below), "tiny");
    assert_follows(doubles(rng.gamma([SAMPLES], 1e22, 1.0)), |x| normal_cdf((x - 1e22) / 1e11), "huge");
    assert_eq!(doubles(rng.gamma([100], f32::MAX, 1.0)), [f32::MAX as f64; 100]);
    assert_eq!(doubles(rng.gamma([100], 1e-40f32, 1.0)), [0.0; 100]);
}

fn tails_are_right<T: Float>() {
    let (mut rng, mut tail, len) = (generator(3), Vec::new(), 1 << 20);
    for _ in 0..16 {
        tail.extend(doubles(rng.standard_normal::<T>([len])).into_iter().map(f64::abs).filter(|&z| z > 3.5));
    }
    let expected = 32.0 * len as f64 * normal_cdf(-3.5);
    assert!((tail.len() as f64 - expected).abs() < 5.0 * expected.sqrt(), "{} for {expected}", tail.len());
    assert!(tail.iter().any(|&z| z > 5.0));
    assert_follows(tail, |z| 1.0 - normal_cdf(-z) / normal_cdf(-3.5), "tail");
}

#[test]
fn the_normal_has_its_tails() {
    tails_are_right::<f32>();
    tails_are_right::<f64>();
}

/// Each value of a 16-bit float is as likely as the gap to the next is wide.
fn rounds_down<T: Float>(from_bits: fn(u16) -> T) {
    use nd4rs::Element;
    let mut all: Vec<f64> = (0..=u16::MAX).map(|bits| from_bits(bits).cast::<f64>() + 0.0).collect();
    all.retain(|x| x.is_finite());
    all.sort_by(f64::total_cmp);
    all.dedup();
    let (mut rng, tiny) = (generator(4), from_bits(40).cast::<f64>());
    for (low, high) in [(0.0, 1.0), (-3.0, -0.5), (-2.0, 0.0), (250.0, 260.0), (-tiny, tiny)] {
        let inside: Vec<f64> = all.iter().copied().filter(|x| (low..=high).contains(x)).collect();
        let values = doubles(rng.uniform_in([SAMPLES], low.cast::<T>(), high.cast::<T>()));
        assert!(values.iter().all(|x| (low..high).contains(x)), "{low} to {high}");
        let places: Vec<f64> = values.iter().map(|x| inside.partition_point(|y| y < x) as f64).collect();
        assert_frequencies(&places, inside.windows(2).map(|pair| (pair[1] - pair[0]) / (high - low)), "halves");
    }
}

#[test]
fn uniform_values_stay_below_the_upper_end() {
    rounds_down(f16::from_bits);
    rounds_down(bf16::from_bits);
    let mut rng = generator(5);
    assert_even(&doubles(rng.uniform_in([SAMPLES], 1e7f32, 1e7 + 4.0).map(|x| x - 1e7)), 4, "four values");
    assert_eq!(doubles(rng.uniform_in([1000], 1.0, 1f64.next_up())), [1.0; 1000]);
}

#[test]
fn neighbours_draws_and_seeds_are_independent() {
    type Draw = fn(&mut nd4rs::random::Generator) -> Vec<f64>;
    let cases: [(&str, Draw); 5] = [
        ("uniform f32", |rng| doubles(rng.uniform::<f32>([SAMPLES]))),
        ("uniform f64", |rng| doubles(rng.uniform::<f64>([SAMPLES]))),
        ("normal f32", |rng| doubles(rng.standard_normal::<f32>([SAMPLES])).into_iter().map(normal_cdf).collect()),
        ("normal f64", |rng| doubles(rng.standard_normal::<f64>([SAMPLES])).into_iter().map(normal_cdf).collect()),
        ("gamma", |rng| doubles(rng.gamma([SAMPLES], 1.0, 1.0)).iter().map(|x| 1.0 - (-x).exp()).collect()),
    ];
    for (label, draw) in cases {
        let mut rng = generator(6);
        let (first, second, other) = (draw(&mut rng), draw(&mut rng), draw(&mut generator(7)));
        assert_independent(&first, &other, label);
        for lag in 0..5 {
            assert_independent(&first[lag..], &second, label);
            assert_independent(&first[lag + 1..], &first, label);
        }
    }
}
