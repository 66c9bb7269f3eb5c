//! Polynomials, their quotients and their roots. Coefficients come highest first.

use nd_core::{Real, kernel};

use crate::compensated::two_quotient;

/// The polynomial with these coefficients, by Horner's rule. That of none is 0.
///
/// The error is at most the degree times ε times the polynomial of the absolute values.
#[kernel]
pub fn polevl<T: Real>(x: T, coefficients: &[T]) -> T {
    let mut sum = if coefficients.is_empty() { 0.0 } else { coefficients[0] };
    for at in 1..coefficients.len() {
        sum = sum.mul_add(x, coefficients[at]);
    }
    sum
}

/// As [`polevl()`], with a coefficient of 1 before these.
#[kernel]
pub fn p1evl<T: Real>(x: T, coefficients: &[T]) -> T {
    let mut sum: T = 1.0;
    for at in 0..coefficients.len() {
        sum = sum.mul_add(x, coefficients[at]);
    }
    sum
}

/// The polynomial with these coefficients lowest first.
#[kernel]
fn reversed<T: Real>(x: T, coefficients: &[T]) -> T {
    let mut sum: T = 0.0;
    for at in 0..coefficients.len() {
        sum = sum.mul_add(x, coefficients[coefficients.len() - 1 - at]);
    }
    sum
}

/// The quotient of two polynomials. Beyond ±1 it is worked out in 1/x, so that neither overflows.
#[kernel]
pub fn ratevl<T: Real>(x: T, numerator: &[T], denominator: &[T]) -> T {
    if x.abs() <= 1.0 {
        return polevl(x, numerator) / polevl(x, denominator);
    }
    let excess = numerator.len() as i32 - denominator.len() as i32;
    reversed(1.0 / x, numerator) / reversed(1.0 / x, denominator) * x.powi(excess)
}

/// Pₙ₋₁(x) and Pₙ(x), each with what it lacks. Without that, the relative error would be large near a root.
#[kernel]
#[derive(Clone, Copy)]
struct Recurrence<T: Real> {
    n: T,
    before: (T, T),
    now: (T, T),
    /// What both are in units of, so that no product overflows before the result does.
    unit: T,
}

#[kernel]
fn degree_zero<T: Real>(x: T) -> Recurrence<T> {
    let unit: T = if x.abs() > 1.0 { 1048576.0 } else { 1.0 };
    Recurrence::<T> { n: 0.0, before: (0.0, 0.0), now: (1.0 / unit, 0.0), unit }
}

#[kernel]
fn value<T: Real>(x: T, state: Recurrence<T>) -> T {
    if x.is_nan() { x } else { (state.now.0 + state.now.1) * state.unit }
}

/// (n + 1) Pₙ₊₁ = (2n + 1) x Pₙ − n Pₙ₋₁
#[kernel]
fn next_degree<T: Real>(x: T, Recurrence::<T> { n, before, now, unit }: Recurrence<T>) -> Recurrence<T> {
    let (factor, factor_low) = (n + n + 1.0).two_product(x);
    let ((first, first_low), (second, second_low)) = (factor.two_product(now.0), (-n).two_product(before.0));
    let (sum, sum_low) = first.two_sum(second);
    let carried = factor.mul_add(now.1, factor_low.mul_add(now.0, -n * before.1));
    let (high, low) = two_quotient(sum, sum_low + first_low + second_low + carried, n + 1.0);
    // Only outside ±1 can it overflow, and there each degree has the sign of x times the one before.
    let next = if (high + low).is_finite() { (high, low) } else { (now.0 * x * T::INFINITY, 0.0) };
    Recurrence::<T> { n: n + 1.0, before: now, now: next, unit }
}

/// The Legendre polynomial of that degree, which takes as many steps.
///
/// Relative error up to the degree 200, near roots too: 5.9e-8 in f32, 1.1e-16 in f64.
#[kernel]
pub fn legendre<T: Real>(degree: u32, x: T) -> T {
    let mut state = degree_zero(x);
    for _ in 0..degree {
        state = next_degree(x, state);
    }
    value(x, state)
}

/// Fills `terms` with the degrees `first`, `first + step` and so on.
#[kernel]
fn legendre_series<T: Real>(x: T, first: u32, step: u32, terms: &mut [T]) {
    let mut state = degree_zero(x);
    for at in 0..terms.len() {
        for _ in 0..if at == 0 { first } else { step } {
            state = next_degree(x, state);
        }
        terms[at] = value(x, state);
    }
}

/// Fills `terms` with P₀(x), P₁(x), P₂(x) and so on, each as [`legendre()`] gives it.
#[kernel]
pub fn legendre_terms<T: Real>(x: T, terms: &mut [T]) {
    legendre_series(x, 0, 1, terms);
}

/// Fills `terms` with P₀(x), P₂(x), P₄(x) and so on, each as [`legendre()`] gives it.
#[kernel]
pub fn legendre_even_terms<T: Real>(x: T, terms: &mut [T]) {
    legendre_series(x, 0, 2, terms);
}

/// Fills `terms` with P₁(x), P₃(x), P₅(x) and so on, each as [`legendre()`] gives it.
#[kernel]
pub fn legendre_odd_terms<T: Real>(x: T, terms: &mut [T]) {
    legendre_series(x, 1, 2, terms);
}

/// A cubic's value, as if worked out in twice the precision, and its slope.
#[kernel]
fn cubic_at(x: f64, coefficients: &[f64; 4]) -> (f64, f64) {
    let (mut value, mut low, mut slope) = (coefficients[0], 0f64, 0f64);
    for at in 1..4 {
        slope = slope.mul_add(x, value);
        let (product, product_low) = value.two_product(x);
        let (sum, sum_low) = product.two_sum(coefficients[at]);
        (value, low) = (sum, low.mul_add(x, product_low + sum_low));
    }
    (value + low, slope)
}

/// Newton's method, for as long as it gets nearer.
#[kernel]
fn refined(start: f64, coefficients: &[f64; 4]) -> f64 {
    let (mut root, mut next, mut least) = (start, start, f64::INFINITY);
    for _ in 0..64u32 {
        let (value, slope) = cubic_at(next, coefficients);
        if !(value.abs() < least) {
            break;
        }
        (root, least, next) = (next, value.abs(), next - value / slope);
    }
    root
}

/// The real roots of ax² + bx + c, and NaN for those that it lacks. A discriminant within `noise`·b² counts as zero.
#[kernel]
fn quadratic_roots(a: f64, b: f64, c: f64, noise: f64) -> (f64, f64) {
    if a == 0.0 {
        return (if b == 0.0 { f64::NAN } else { -c / b }, f64::NAN);
    }
    let (square, square_low) = b.two_product(b);
    let discriminant = (-4.0 * a).mul_add(c, square) + square_low;
    if discriminant.abs() <= noise * square {
        return (-0.5 * b / a, -0.5 * b / a);
    }
    let larger = -0.5 * (b + discriminant.sqrt().copysign(b));
    (larger / a, c / larger)
}

/// The real roots of ax³ + bx² + cx + d in rising order, and then NaN for those that it lacks. `a` and `b` may be 0.
///
/// A multiple root is repeated, and so are two within about 1e-7 of their size, real or not. Coefficients other than 0
/// must be within a factor 1e100 of each other. It computes in f64. Relative error of a simple root: under 1e-15.
#[kernel]
pub fn cubic_roots<T: Real>(a: T, b: T, c: T, d: T) -> [T; 3] {
    let largest = a.abs().maximum(b.abs()).maximum(c.abs()).maximum(d.abs()) as f64;
    let scale = (-largest.log2().floor()).minimum(1000.0).exp2();
    let (a, b, c, d) = (a as f64 * scale, b as f64 * scale, c as f64 * scale, d as f64 * scale);
    let coefficients = [a, b, c, d];
    let (first, quadratic, noise) = if a == 0.0 {
        (f64::NAN, (b, c, d), 0.0)
    } else if d == 0.0 {
        (0.0, (a, b, c), 0.0)
    } else {
        // Kahan's start lies just beyond the root that is furthest from the point of inflection.
        let inflection = -b / a / 3.0;
        let (value, slope) = cubic_at(inflection, &coefficients);
        let reach = (value / a).abs().cbrt().maximum((-slope / a).maximum(0.0).sqrt())
            * if slope / a < 0.0 { 1.324718 } else { 1.0 };
        let root = refined(inflection - (value / a).sign() * reach, &coefficients);
        // Division from the end at which the root is large is the stable one.
        let is_large = a.abs() * root * root > (d / root).abs();
        let linear = if is_large { (-d / root - c) / root } else { a.mul_add(root, b) };
        (root, (a, linear, if is_large { -d / root } else { linear.mul_add(root, c) }), 16.0 * f64::EPSILON)
    };
    let (second, third) = quadratic_roots(quadratic.0, quadratic.1, quadratic.2, noise);
    let mut roots = [first, second, third];
    if noise > 0.0 && second != third {
        for at in 1..3 {
            roots[at] = refined(roots[at], &coefficients);
        }
    }
    for pass in 0..2usize {
        for at in 0..2 - pass {
            if roots[at] > roots[at + 1] || roots[at].is_nan() {
                (roots[at], roots[at + 1]) = (roots[at + 1], roots[at]);
            }
        }
    }
    if largest.is_finite() { [roots[0] as T, roots[1] as T, roots[2] as T] } else { [T::NAN; 3] }
}
