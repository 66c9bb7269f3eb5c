//! Logarithms whose plain forms cancel or overflow.

use std::f64::consts::LN_2;

use nd_core::{Real, kernel};

use super::coefficients::{atanh_rest, log_cosh_near};

/// (ln(1 + x) − x) / x² for −½ ≤ x ≤ 1, by ln(1 + x) = 2 atanh(x / (2 + x)).
#[kernel]
pub(super) fn log1pmx_over_square<T: Real>(x: T) -> T {
    let inverse = 1.0 / (2.0 + x);
    let s = x * inverse;
    ((s + s) * inverse).mul_add(atanh_rest(s * s), -1.0) * inverse
}

/// ln(1 + x) − x for x ≥ −1. Error: 2.4e-7 in f32, 3.8e-16 in f64.
#[kernel]
pub fn log1pmx<T: Real>(x: T) -> T {
    if x >= -0.5 && x <= 1.0 { log1pmx_over_square(x) * x * x } else { x.minimum(T::MAX).ln_1p() - x }
}

/// ln cosh x. Error: 2.1e-7 in f32, 3.5e-16 in f64.
#[kernel]
pub fn log_cosh<T: Real>(x: T) -> T {
    if x.abs() <= 1.0 { log_cosh_near(x * x) * x * x } else { (x.abs() - LN_2 as T) + (x.abs() * -2.0).softplus() }
}
