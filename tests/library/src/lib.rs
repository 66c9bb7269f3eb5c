//! Kernel functions as a library has them, for the tests to call from another crate.

use nd_core::{Float, kernel};

/// A straight line.
#[kernel]
#[derive(Clone, Copy)]
pub struct Line {
    /// How much it rises over one unit.
    pub slope: f64,
    /// Its height at zero.
    pub offset: f64,
}

#[kernel]
fn mean<T: Float>(a: T, b: T) -> T {
    (a + b) * 0.5
}

/// The line that meets a function at 0 and at 1, moved up by half its distance from the function in the middle.
#[kernel]
pub fn fit(function: impl Fn(f64) -> f64) -> Line {
    let (start, end) = (function(0.0), function(1.0));
    Line { slope: end - start, offset: start + (function(0.5) - mean(start, end)) / 2.0 }
}
