//! The inverses of the error function and of its complement.

use nd_core::{Real, kernel};

use super::coefficients::{erfinv_far, erfinv_middle, erfinv_near};

/// erfinv p, given 1 − p² without cancellation.
#[kernel]
fn inverse<T: Real>(p: T, complement: T) -> T {
    let w = -complement.ln();
    if w <= 5.0 {
        return p * erfinv_near(w - 2.5);
    }
    let log = w.minimum(750.0).ln();
    let factor = if w <= 30.0 { erfinv_middle(log - 2.5) } else { erfinv_far(log - 5.0) };
    (w.sqrt() * factor).copysign(p)
}

/// The x with erf x = p, for |p| ≤ 1. Error: 1.9e-7 in f32, 2.9e-16 in f64.
#[kernel]
pub fn erfinv<T: Real>(p: T) -> T {
    inverse(p, (-p).mul_add(p, 1.0))
}

/// The x with erfc x = q, for 0 ≤ q ≤ 2. Error: 2.0e-7 in f32, 3.8e-16 in f64.
#[kernel]
pub fn erfcinv<T: Real>(q: T) -> T {
    inverse(1.0 - q, q * (2.0 - q))
}
