//! The tests of special functions, derivatives, fits and batches.

#![cfg(feature = "cpu")]

#[path = "../suite/support.rs"]
#[allow(dead_code)]
mod support;

mod batches;
mod derivatives;
mod least_squares;
mod numerics;
mod searches;
mod special;

use nd4rs::prelude::*;
use nd4rs::subset::{Launchable, link};

/// The kernel of `F` without its compiled loops, which would take long to build for every function.
fn traced<F: KernelFunction<Parameters: Launchable>>() -> nd4rs::Kernel {
    link::<F>(&[]).unwrap()
}

#[track_caller]
fn assert_near(got: &[f64], expected: &[f64], tolerance: f64, label: &str) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * (1.0 + b.abs()) || (a.is_nan() && b.is_nan());
    assert!(got.len() == expected.len() && got.iter().zip(expected).all(is_near), "{label}: {got:?}, not {expected:?}");
}
