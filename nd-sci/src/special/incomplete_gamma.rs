//! The regularised incomplete gamma functions P and Q, and their inverses.
//!
//! The smaller of the two is computed, as a moderate factor of the exponential in xᵃe⁻ˣ / Γ(a + 1).

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use nd_core::{Real, kernel};

use super::SQRT_TAU;
use super::coefficients::{temme_0, temme_1, temme_2, temme_3, temme_4, temme_5, temme_6};
use super::gamma_function::{FAR, lgam1p_of_positive, stirling_rest};
use super::inverse_erf::erfcinv;
use super::logarithms::log1pmx_over_square;

/// The most rounds of four terms in a sum, and the most steps of an inverse.
const ROUNDS: u32 = 64;
/// Beyond an exponent of this size, its rounding would show in an f32 result.
pub(super) const STEEP: f64 = 16.0;

/// ln(xᵃe⁻ˣ), less its largest value if a is not small.
#[kernel]
pub(super) fn exponent<T: Real>(a: T, x: T) -> T {
    let (unit, offset): (T, T) = if a < FAR as T { (1.0, -x) } else { (a, a - x) };
    let ratio = x / unit;
    if a >= FAR as T && ratio >= 0.5 && ratio <= 2.0 {
        let excess = -offset / a;
        return log1pmx_over_square(excess) * excess * -offset;
    }
    let log = if ratio < T::MIN_POSITIVE { x.ln() - unit.ln() } else { ratio.ln() };
    a.mul_add(log, offset)
}

/// The factor with which the exponential of [`exponent`] is xᵃe⁻ˣ / Γ(a + 1).
#[kernel]
pub(super) fn normaliser<T: Real>(a: T) -> T {
    let (log, divisor): (T, T) =
        if a < FAR as T { (lgam1p_of_positive(a), 1.0) } else { (stirling_rest(a), a.sqrt() * SQRT_TAU as T) };
    (-log).exp() / divisor
}

/// Σ xⁿ / (a + 1)…(a + n), with one division for four terms.
#[kernel]
fn power_series<T: Real>(a: T, x: T) -> T {
    let (square, mut rounds) = (x * x, 0);
    let (mut sum, mut term): (T, T) = (1.0, 1.0);
    while term > sum * (T::EPSILON * 0.25) && rounds < ROUNDS {
        let last = a + (4 * rounds + 4) as T;
        let two = last * (last - 1.0);
        let three = two * (last - 2.0);
        let common = term * (x / (three * (last - 3.0)));
        sum = common.mul_add((x + last).mul_add(x, two).mul_add(x, three), sum);
        (term, rounds) = (common * (square * x), rounds + 1);
    }
    sum
}

/// Legendre's fraction 1 / (x + 1 − a + 1(a − 1) / (x + 3 − a + …)), with one division for four terms.
#[kernel]
fn continued_fraction<T: Real>(a: T, x: T) -> T {
    let first = x - a + 1.0;
    // The last two convergents, and a bound of the cross product that says how far apart they are.
    let (mut above, mut below): ((T, T), (T, T)) = ((0.0, 1.0 / first), (1.0 / first, 1.0));
    let (mut gap, mut n): (T, T) = (above.1 * below.0, 0.0);
    while gap > above.1 * below.0 * (T::EPSILON * 0.25) && n < (4 * ROUNDS) as T {
        let mut growth: T = 1.0;
        for _ in 0..4u32 {
            n += 1.0;
            let (numerator, denominator) = (n * (a - n), n.mul_add(2.0, first));
            above = (above.1, denominator.mul_add(above.1, numerator * above.0));
            below = (below.1, denominator.mul_add(below.1, numerator * below.0));
            // The fraction ends at a whole a, but its derivative by a does not.
            growth *= numerator.abs().maximum(n);
        }
        let scale = 1.0 / below.1;
        (above, below) = ((above.0 * scale, above.1 * scale), (below.0 * scale, 1.0));
        gap *= growth * scale * scale;
    }
    above.1
}

/// e^(y²) erfc y for y ≥ 0.
#[kernel]
fn scaled_erfc<T: Real>(y: T) -> T {
    let square = y * y;
    if y < if T::EPSILON > 1e-10 { 5.0 } else { 20.0 } {
        let scaled = y.erfc() * square.exp();
        return scaled.mul_add(y.mul_add(y, -square), scaled);
    }
    let (ratio, mut sum): (T, T) = (-0.5 / square, 1.0);
    for done in 0..8u32 {
        sum = (ratio * (15 - 2 * done) as T).mul_add(sum, 1.0);
    }
    sum * (0.5 * FRAC_2_SQRT_PI as T) / y
}

/// The factor by Temme's uniform expansion, for a large a near x.
#[kernel]
fn uniform_expansion<T: Real>(a: T, x: T) -> T {
    let (excess, inverse) = ((x - a) / a, 1.0 / a);
    let eta = excess * (log1pmx_over_square(excess) * -2.0).sqrt();
    let sum = temme_6(eta).mul_add(inverse, temme_5(eta)).mul_add(inverse, temme_4(eta));
    let sum = sum.mul_add(inverse, temme_3(eta)).mul_add(inverse, temme_2(eta));
    let sum = sum.mul_add(inverse, temme_1(eta)).mul_add(inverse, temme_0(eta));
    let rest = sum / (a.sqrt() * SQRT_TAU as T);
    0.5 * scaled_erfc(eta.abs() * (a * 0.5).sqrt()) + if x < a { -rest } else { rest }
}

/// Q for a < 1 and a small x, where 1 − P would cancel.
#[kernel]
fn small_complement<T: Real>(a: T, x: T) -> T {
    let (mut sum, mut power, mut n): (T, T, T) = (0.0, 1.0, 0.0);
    while power.abs() > sum.abs() * T::EPSILON && n < (4 * ROUNDS) as T {
        n += 1.0;
        power *= -x / n;
        sum += power / (a + n);
    }
    let leading = (a * x.ln() - lgam1p_of_positive(a)).exp_m1();
    -(a * sum).mul_add(leading + 1.0, leading)
}

/// P or Q over e to the `log`, and whether it is Q. `log` is the [`exponent`] and `scale` the [`normaliser`].
#[kernel]
fn tail_factor<T: Real>(a: T, x: T, log: T, scale: T) -> (T, bool) {
    let is_upper = x >= if a < 1.0 { 1.5 } else { a + 1.0 };
    if a >= 100.0 && (x - a).abs() <= 0.4 * a {
        (uniform_expansion(a, x), x >= a)
    } else if log < -800.0 {
        // The result underflows, and the first terms are enough to lead an inverse back.
        (scale * (a + 1.0) / ((x - a).abs() + 1.0), is_upper)
    } else if is_upper {
        (continued_fraction(a, x) * scale * a, true)
    } else if a < 1.0 && log + x > -0.7 {
        (small_complement(a, x) * (-log).exp(), true)
    } else {
        (power_series(a, x) * scale, false)
    }
}

/// P and Q.
#[kernel]
pub(super) fn tails<T: Real>(a: T, x: T) -> (T, T) {
    if !(a > 0.0 && a <= T::MAX && x >= 0.0) {
        return (T::NAN, T::NAN);
    }
    let bounded = x.minimum(T::MAX);
    let log = exponent(a, bounded);
    let (factor, is_upper) = tail_factor(a, bounded, log, normaliser(a));
    let mut tail = log.exp() * factor;
    if T::EPSILON > 1e-10 && log < -STEEP as T && log > -110.0 {
        tail = (exponent(a as f64, x as f64).exp() * factor as f64) as T;
    }
    if x > T::MAX {
        (1.0, 0.0)
    } else if is_upper {
        (1.0 - tail, tail)
    } else {
        (tail, 1.0 - tail)
    }
}

/// P(a, x), the regularised lower incomplete gamma function, for a > 0 and x ≥ 0. Error: 2.1e-6 in f32, 1.4e-13 in f64.
#[kernel]
pub fn igam<T: Real>(a: T, x: T) -> T {
    tails(a, x).0
}

/// Q(a, x) = 1 − P(a, x), accurate where that is small. Error: 2.2e-6 in f32, 1.9e-13 in f64.
#[kernel]
pub fn igamc<T: Real>(a: T, x: T) -> T {
    tails(a, x).1
}

/// The x at which P, or else Q, is `tail`, which is above 0 and at most ½.
#[kernel]
fn tail_root<T: Real>(a: T, tail: T, is_upper: bool) -> T {
    let (target, log_factorial, scale) = (tail.ln(), lgam1p_of_positive(a.minimum(1e30)), normaliser(a));
    // P is at most xᵃ / Γ(a + 1), and nearly that for a small x.
    let least = ((if is_upper { (-tail).ln_1p() } else { target } + log_factorial) / a).exp();
    if least < T::EPSILON * 0.25 {
        return least;
    }
    let far = a.ln() - log_factorial - target;
    let mut x = if is_upper && far > (3.0 * a).maximum(1.5) {
        far + (a - 1.0) * (far + a).ln()
    } else if a < 1.0 || (least < 0.2 * (a + 1.0) && a < 1e30) {
        least * (1.0 + least / (a + 1.0))
    } else {
        // Wilson and Hilferty: the cube root is nearly normal.
        let deviation = erfcinv(tail + tail) * (SQRT_2 as T / 3.0) / a.sqrt();
        let root = 1.0 - (1.0 / 9.0) / a + if is_upper { deviation } else { -deviation };
        (a * root * root * root).maximum(least)
    };
    // Halley's method on the logarithm of the tail, which is concave in ln x.
    for _ in 0..ROUNDS {
        let log = exponent(a, x);
        let (factor, is_other) = tail_factor(a, x, log, scale);
        let (mut value, mut rate) = (log + factor.ln(), a * scale / factor);
        if is_other != is_upper {
            let other = log.exp() * factor;
            (value, rate) = ((-other).ln_1p(), rate * other / (1.0 - other));
        }
        let slope = if is_upper { -rate } else { rate };
        let newton = ((target - value) / slope).clamp(-1.0, 1.0);
        let step = newton / (0.5 * newton).mul_add(a - x - slope, 1.0).clamp(0.5, 2.0);
        x = x.mul_add(step.exp_m1(), x);
        if !(step.abs() * step * step * (a + 1.0) > T::EPSILON && step.abs() > T::EPSILON * 2.0) {
            break;
        }
    }
    x
}

/// The x at which P, or else Q, is that probability.
#[kernel]
fn root<T: Real>(a: T, probability: T, of_upper: bool) -> T {
    let (tail, is_upper) = if probability > 0.5 { (1.0 - probability, !of_upper) } else { (probability, of_upper) };
    if !(a > 0.0 && a <= T::MAX && tail >= 0.0) {
        T::NAN
    } else if tail == 0.0 {
        if is_upper { T::INFINITY } else { 0.0 }
    } else if T::EPSILON > 1e-10 && (a < 0.5 || tail < 1e-4) {
        // There x magnifies the rounding of the tail's logarithm.
        tail_root(a as f64, tail as f64, is_upper) as T
    } else {
        tail_root(a, tail, is_upper)
    }
}

/// The x with P(a, x) = p. Error: 1.4e-6 in f32, 9.9e-14 in f64.
#[kernel]
pub fn igami<T: Real>(a: T, p: T) -> T {
    root(a, p, false)
}

/// The x with Q(a, x) = q. Error: 1.3e-6 in f32, 5.8e-14 in f64.
#[kernel]
pub fn igamci<T: Real>(a: T, q: T) -> T {
    root(a, q, true)
}
