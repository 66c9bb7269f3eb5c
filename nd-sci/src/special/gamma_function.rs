//! The gamma function and its logarithm, by polynomials from 1 to 2.5, Stirling's series above, and reflection.

use std::f64::consts::PI;

use nd_core::{Real, kernel};

use super::coefficients::{DIGAMMA_ROOT, LGAMMA_ROOTS, digamma_far, digamma_near, lgamma_far, lgamma_near};
use super::{LOG_SQRT_TAU, SQRT_TAU};

/// Where Stirling's series starts.
pub(super) const FAR: f64 = 2.5;

/// ln Γ(x) − (x − ½) ln x + x − ½ ln 2π, for x ≥ [`FAR`].
#[kernel]
pub(super) fn stirling_rest<T: Real>(x: T) -> T {
    let inverse = 1.0 / x;
    lgamma_far(inverse * inverse) * inverse
}

/// ln Γ(1 + t) for 0 ≤ t ≤ 1.5, with its two roots as factors.
#[kernel]
fn between_roots<T: Real>(t: T) -> T {
    lgamma_near(t - 0.75) * (t - 1.0) * t
}

#[kernel]
fn lgamma_of_positive<T: Real>(x: T) -> T {
    let log = x.ln();
    let mut result = (x - 0.5).mul_add(log - 1.0, stirling_rest(x) + (LOG_SQRT_TAU as T - 0.5));
    if x < FAR as T {
        let (t, rest): (T, T) = if x < 1.0 { (x, -log) } else { (x - 1.0, 0.0) };
        result = between_roots(t) + rest;
    }
    result
}

/// sin(πx) and cos(πx), up to a common sign.
#[kernel]
fn half_turns<T: Real>(x: T) -> (T, T) {
    let rest = x - x.round_ties_even();
    ((rest * PI as T).sin(), ((0.5 - rest.abs()) * PI as T).sin())
}

/// ln |Γ(x)| near one of its negative roots, as the change since that root.
#[kernel]
fn lgamma_near_root(x: f64) -> f64 {
    const GAUSS_NODE: f64 = 0.288_675_134_594_812_9;
    let (pole, at) = (x.round_ties_even(), ((x * -2.0) as usize).max(4).min(35) - 4);
    let root = LGAMMA_ROOTS[at][0];
    let distance = ((x - pole) - root) - LGAMMA_ROOTS[at][1];
    // The recurrence leads up to 20, where the change is the integral of ψ over a short stretch.
    let (mut whole, mut sum) = (pole, 0f64);
    while whole < 20.0 {
        (whole, sum) = (whole + 1.0, sum - (distance / (whole + root)).ln_1p());
    }
    let middle = 20.0 + root + 0.5 * distance;
    let slopes =
        digamma_of_positive(middle - GAUSS_NODE * distance) + digamma_of_positive(middle + GAUSS_NODE * distance);
    (0.5 * slopes).mul_add(distance, sum)
}

/// The terms of the reflection cancel, so f32 takes it in f64 too.
#[kernel]
#[cold]
fn lgamma_of_negative(x: f64) -> f64 {
    if x > -1e-20 {
        return -(-x).ln();
    }
    let result = (PI / (half_turns(x).0 * x).abs()).ln() - lgamma_of_positive(-x);
    if x == x.floor() {
        f64::INFINITY
    } else if result.abs() < 0.05 && x < -2.0 && x > -18.0 {
        lgamma_near_root(x)
    } else {
        result
    }
}

/// ln |Γ(x)|, which is ∞ at 0 and the negative integers. Error, near its roots too: 3.5e-7 in f32, 1.2e-14 in f64.
#[kernel]
pub fn lgamma<T: Real>(x: T) -> T {
    let mut result = lgamma_of_positive(x);
    if x < 0.0 {
        result = lgamma_of_negative(x as f64) as T;
    }
    result
}

/// [`lgam1p()`] for x ≥ 0.
#[kernel]
pub(super) fn lgam1p_of_positive<T: Real>(x: T) -> T {
    if x <= 1.5 { between_roots(x) } else { lgamma_of_positive(x + 1.0) }
}

/// ln |Γ(1 + x)|, accurate near 0. Error: 6.4e-7 in f32, 2.3e-14 in f64.
#[kernel]
pub fn lgam1p<T: Real>(x: T) -> T {
    if x >= 0.0 {
        lgam1p_of_positive(x)
    } else if x > -0.5 {
        lgamma_near(x + 0.25) * x * (x + 1.0) - x.ln_1p()
    } else {
        lgamma(x + 1.0)
    }
}

/// Two factors of Γ(x) for x ≥ 0, neither of which overflows while 1 / Γ(x) is in range.
#[kernel]
fn gamma_factors<T: Real>(x: T) -> (T, T) {
    if x < 24.0 {
        // The recurrence gives the factorials exactly.
        let (mut rest, mut product): (T, T) = (x, 1.0);
        while rest >= 2.0 {
            (rest, product) = (rest - 1.0, product * (rest - 1.0));
        }
        let (t, divisor): (T, T) = if x < 1.0 { (x, x) } else { (rest - 1.0, 1.0) };
        (between_roots(t).exp() / divisor, product)
    } else {
        let bounded = x.minimum(if T::EPSILON > 1e-10 { 44.0 } else { 200.0 });
        let root = bounded.powf(bounded * 0.5 - 0.25) * (bounded * -0.5).exp();
        (root * stirling_rest(bounded).exp() * SQRT_TAU as T, root)
    }
}

/// Γ(x). It is ±∞ at ±0, and NaN at the negative integers. Error: 3.5e-7 in f32, 6.1e-16 in f64.
#[kernel]
pub fn gamma<T: Real>(x: T) -> T {
    let (first, second) = gamma_factors(x.abs());
    if !(x < -T::EPSILON * T::EPSILON) {
        return (first * second).copysign(x);
    }
    let is_odd = (x.round_ties_even() * 0.5).fract() != 0.0;
    let reflected = PI as T / half_turns(x).0 / (x * first) / second;
    if x == x.floor() {
        T::NAN
    } else if is_odd {
        reflected
    } else {
        -reflected
    }
}

#[kernel]
fn digamma_of_positive<T: Real>(x: T) -> T {
    let inverse = 1.0 / x;
    if x < FAR as T {
        let (shift, rest): (T, T) = if x < 1.0 { (1.0, -inverse) } else { (0.0, 0.0) };
        let (root, root_low) =
            (DIGAMMA_ROOT[0] as T, (DIGAMMA_ROOT[0] - DIGAMMA_ROOT[0] as T as f64) + DIGAMMA_ROOT[1]);
        let from_root = (x - (root - shift)) - root_low as T;
        digamma_near(x - (1.75 - shift)).mul_add(from_root, rest)
    } else {
        x.ln() - digamma_far(inverse * inverse).mul_add(inverse, 0.5) * inverse
    }
}

#[kernel]
#[cold]
fn digamma_of_negative(x: f64) -> f64 {
    let (sin, cos) = half_turns(x);
    if x == x.floor() { f64::NAN } else { digamma_of_positive(1.0 - x) - PI * cos / sin }
}

/// ψ(x) = Γ′(x) / Γ(x). It is ∓∞ at ±0, and NaN at the negative integers. Error: 1.9e-7 in f32, 3.5e-15 in f64.
///
/// Between those integers it has roots. Within 0.001 of 0 there, the error is that of a result of 0.001.
#[kernel]
pub fn digamma<T: Real>(x: T) -> T {
    if x < 0.0 { digamma_of_negative(x as f64) as T } else { digamma_of_positive(x) }
}

/// The scaled Lanczos sum L(x) for x > 0, with which Γ(x) = L(x)·((x + g − ½) / e)^(x − ½).
///
/// Its g is 6.024680040776729583740234375, as in Boost and SciPy. Error: 8.6e-7 in f32, 1.7e-15 in f64.
#[kernel]
pub fn lanczos_sum_scaled<T: Real>(x: T) -> T {
    const G_LESS_HALF: f64 = 5.524_680_040_776_73;
    let shift = G_LESS_HALF as T;
    if x < 0.0 {
        T::NAN
    } else if x < FAR as T {
        (lgam1p_of_positive(x) - (x - 0.5) * ((x + shift).ln() - 1.0)).exp() / x.abs()
    } else {
        let bounded = x.minimum(1e30);
        (stirling_rest(bounded) - 0.5 - (bounded - 0.5) * (shift / bounded).ln_1p()).exp() * SQRT_TAU as T
    }
}
