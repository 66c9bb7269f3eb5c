//! The normal and the gamma distribution.
//!
//! A far tail magnifies the rounding of the standardised argument, so that is carried along and corrected for.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use nd_core::{Real, kernel};

use super::incomplete_gamma::{STEEP, exponent, igami, normaliser, tails};
use super::inverse_erf::erfcinv;
use super::{LOG_SQRT_TAU, SQRT_TAU};
use crate::compensated::two_quotient;

/// A scale, or NaN unless it is positive.
#[kernel]
fn positive<T: Real>(scale: T) -> T {
    if scale > 0.0 { scale } else { T::NAN }
}

/// (x − mean) / std and what that lacks, no further out than where all tails underflow.
#[kernel]
fn standardised<T: Real>(x: T, mean: T, std: T) -> (T, T) {
    let (difference, lost) = x.two_sum(-mean);
    let (z, low) = two_quotient(difference, lost, positive(std));
    (z.clamp(-60.0, 60.0), if low.abs() < 1e-3 { low } else { 0.0 })
}

/// The density of the normal distribution. Error: 2.7e-7 in f32, 5.7e-16 in f64.
#[kernel]
pub fn normal_pdf<T: Real>(x: T, mean: T, std: T) -> T {
    let (z, low) = standardised(x, mean, std);
    let (square, square_low) = z.two_product(z);
    // In two halves, since a small `std` can bring an exponential that underflows back into range.
    let root = (square * -0.25).exp();
    root * (1.0 - z.mul_add(low, 0.5 * square_low)) / SQRT_TAU as T / std * root
}

/// The logarithm of [`normal_pdf()`].
/// Error, relative to the largest of the result, ln `std` and 1: 2.2e-7 in f32, 4.1e-16 in f64.
#[kernel]
pub fn normal_log_pdf<T: Real>(x: T, mean: T, std: T) -> T {
    let z = (x - mean) / positive(std);
    (z * -0.5).mul_add(z, -(std.ln() + LOG_SQRT_TAU as T))
}

/// The probability that a normal value is at most x. Error: 2.4e-7 in f32, 5.2e-16 in f64.
#[kernel]
pub fn normal_cdf<T: Real>(x: T, mean: T, std: T) -> T {
    const SINGLE_LOW: f64 = FRAC_1_SQRT_2 - FRAC_1_SQRT_2 as f32 as f64;
    const DOUBLE_LOW: f64 = -4.833_646_656_726_457e-17;
    let (z, z_low) = standardised(mean, x, std);
    let (t, t_low) = z.two_product(FRAC_1_SQRT_2 as T);
    let factor_low = if T::EPSILON > 1e-10 { SINGLE_LOW as T } else { DOUBLE_LOW as T };
    let low = z.mul_add(factor_low, z_low.mul_add(FRAC_1_SQRT_2 as T, t_low));
    // Far out, erfc falls by 2t times itself.
    t.erfc() * (0.5 - t.maximum(0.0) * low)
}

/// The x at which [`normal_cdf()`] is p. Error of its distance from the mean: 2.4e-7 in f32, 5.5e-16 in f64.
#[kernel]
pub fn normal_quantile<T: Real>(p: T, mean: T, std: T) -> T {
    (erfcinv(p + p) * -SQRT_2 as T).mul_add(positive(std), mean)
}

/// The logarithm of the density of the gamma distribution, whose mean is `shape * scale`. It is −∞ below 0.
///
/// Error, relative to the largest of the result, ln x and 1: 3.5e-7 in f32, 6.6e-16 in f64.
#[kernel]
pub fn gamma_log_pdf<T: Real>(x: T, shape: T, scale: T) -> T {
    let (z, low) = two_quotient(x, 0.0, scale);
    if !(shape > 0.0 && shape <= T::MAX && scale > 0.0) || x.is_nan() {
        T::NAN
    } else if x < 0.0 || z > T::MAX {
        T::NEG_INFINITY
    } else if x == 0.0 {
        if shape == 1.0 { -scale.ln() } else { (1.0 - shape) * T::INFINITY }
    } else {
        // A quotient that underflows has too few digits, but then only its logarithm counts.
        let bounded = z.maximum(T::MIN_POSITIVE);
        let rest = if z < bounded { shape * (x.ln() - scale.ln() - bounded.ln()) } else { (shape - z) * (low / z) };
        exponent(shape, bounded) + rest + (shape * normaliser(shape)).ln() - x.ln()
    }
}

/// The density of the gamma distribution, whose mean is `shape * scale`. It is 0 below 0.
/// Error: 4.4e-6 in f32, 2.2e-13 in f64.
#[kernel]
pub fn gamma_pdf<T: Real>(x: T, shape: T, scale: T) -> T {
    let log = gamma_log_pdf(x, shape, scale);
    if T::EPSILON > 1e-10 && (log.abs() > STEEP as T || x.minimum(shape) < 1e-4 || x > 1e4) {
        gamma_log_pdf(x as f64, shape as f64, scale as f64).exp() as T
    } else {
        log.exp()
    }
}

/// The probability that a value of the gamma distribution is at most x. Error: 2.1e-6 in f32, 1.4e-13 in f64.
#[kernel]
pub fn gamma_cdf<T: Real>(x: T, shape: T, scale: T) -> T {
    let (z, low) = two_quotient(x.maximum(0.0), 0.0, positive(scale));
    let bounded = if x > 0.0 { z.maximum(T::MIN_POSITIVE) } else { z };
    let lower = tails(shape, bounded).0;
    if z < bounded {
        // P is proportional to zᵃ there.
        lower * (((x as f64).ln() - (scale as f64).ln() - (bounded as f64).ln()) * shape as f64).exp() as T
    } else if shape > 8.0 && z <= T::MAX && low.abs() > 0.0 {
        (exponent(shape, z).exp() * (normaliser(shape) * shape)).mul_add(low / z, lower)
    } else {
        lower
    }
}

/// The x at which [`gamma_cdf()`] is p. Error: that of [`igami()`].
#[kernel]
pub fn gamma_quantile<T: Real>(p: T, shape: T, scale: T) -> T {
    igami(shape, p) * positive(scale)
}
