//! Arithmetic that keeps its rounding errors.

use nd_core::{Real, kernel};

/// `(a + low) / b`, and what that lacks. `low` is a rounding error of `a`.
#[kernel]
pub fn two_quotient<T: Real>(a: T, low: T, b: T) -> (T, T) {
    let quotient = a / b;
    (quotient, ((-quotient).mul_add(b, a) + low) / b)
}

/// A step of Kahan's sum. Once a term is infinite, the next makes the sum NaN.
#[kernel]
pub fn plus<T: Real>((sum, lost): (T, T), term: T) -> (T, T) {
    let next = sum + (term + lost);
    (next, (term + lost) - (next - sum))
}
