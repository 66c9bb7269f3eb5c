//! Norms, quadrature and interpolation.

use nd_core::{Data, Real, kernel};

use crate::compensated::plus;

/// √(Σ x²), without overflow or underflow on the way. It is within 2 ULP at any length.
#[kernel]
pub fn euclidean_norm<T: Real>(x: &[T]) -> T {
    const SINGLE: f64 = (1u128 << 85) as f64;
    const DOUBLE: f64 = f64::from_bits((1023 + 600) << 52);
    let mut largest: T = 0.0;
    for at in 0..x.len() {
        largest = largest.maximum(x[at].abs());
    }
    let (power, edge): (T, T) = if T::EPSILON > 1e-10 { (SINGLE as T, 1e12) } else { (DOUBLE as T, 1e120) };
    let scale = if largest > edge {
        1.0 / power
    } else if largest * edge < 1.0 {
        power
    } else {
        1.0
    };
    let mut sum: (T, T) = (0.0, 0.0);
    for at in 0..x.len() {
        let scaled = x[at] * scale;
        sum = plus(sum, scaled * scaled);
    }
    if largest.is_finite() { sum.0.sqrt() / scale } else { largest }
}

/// The integral of `f(x, with)` from `low` to `high` by Simpson's rule, on that many panels of three points each.
///
/// It is exact for cubics, and otherwise off by about (high − low)⁵ f⁗ / (2880 panels⁴). No panels give NaN.
#[kernel]
pub fn simpson<T: Real, X: Data>(f: impl Fn(T, X) -> T, with: X, low: T, high: T, panels: u32) -> T {
    let last = 2 * panels as u64;
    let (step, mut sum): (T, (T, T)) = ((high - low) / last as T, (0.0, 0.0));
    for at in 0..=last {
        let x = if at == last { high } else { step.mul_add(at as T, low) };
        let weight: T = if at == 0 || at == last { 1.0 } else { (2 + 2 * (at & 1)) as T };
        sum = plus(sum, weight * f(x, with));
    }
    if panels == 0 { T::NAN } else { sum.0 * step / 3.0 }
}

/// The cubic on [0, 1] with these values and slopes at its ends. It gives the two values exactly.
#[kernel]
fn cubic<T: Real>(t: T, (first, second): (T, T), (first_slope, second_slope): (T, T)) -> T {
    let (s, rise) = (1.0 - t, second - first);
    let bend = s * (first_slope - rise) - t * (second_slope - rise);
    s.mul_add(first, t * second) + s * t * bend
}

/// Cubic Hermite interpolation between `values` with these `slopes` at rising `knots`.
///
/// It is exact for cubics, and NaN outside the knots or if there are fewer than two.
#[kernel]
pub fn hermite<T: Real>(x: T, knots: &[T], values: &[T], slopes: &[T]) -> T {
    if knots.len() < 2 || !(x >= knots[0] && x <= knots[knots.len() - 1]) {
        return T::NAN;
    }
    let (mut left, mut right) = (0usize, knots.len() - 1);
    while right - left > 1 {
        let middle = (left + right) >> 1u32;
        if knots[middle] <= x { left = middle } else { right = middle }
    }
    let width = knots[right] - knots[left];
    cubic((x - knots[left]) / width, (values[left], values[right]), (slopes[left] * width, slopes[right] * width))
}

/// Cubic Hermite interpolation of `values` at the positions 0, 1, 2 and so on, with slopes from their differences.
///
/// It is exact for parabolas, and NaN outside the positions or if there are fewer than two.
#[kernel]
pub fn catmull_rom<T: Real>(position: T, values: &[T]) -> T {
    if values.len() < 2 || !(position >= 0.0 && position <= (values.len() - 1) as T) {
        return T::NAN;
    }
    let left = (position as usize).min(values.len() - 2);
    let (first, second) = (values[left], values[left + 1]);
    let (has_before, has_after, rise) = (left > 0, left + 2 < values.len(), second - first);
    // An end takes the second difference of its neighbour.
    let before: T = if has_before { rise - (first - values[left - 1]) } else { 0.0 };
    let after = if has_after { (values[left + 2] - second) - rise } else { before };
    let slopes = (rise - 0.5 * if has_before { before } else { after }, rise + 0.5 * after);
    cubic(position - left as T, (first, second), slopes)
}
