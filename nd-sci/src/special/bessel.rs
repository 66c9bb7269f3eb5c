//! The modified Bessel function I₀.

use nd_core::{Real, kernel};

use super::coefficients::{bessel_far, bessel_near, log_bessel_far, log_bessel_near};

/// Where the power series gives way to the expansion in 1/x.
const FAR: f64 = 8.0;

#[kernel]
fn near<T: Real>(x: T) -> T {
    bessel_near(x * x).mul_add(x * x, 1.0)
}

/// e⁻ˣ I₀(x)
#[kernel]
fn scaled_far<T: Real>(x: T) -> T {
    let inverse_root = 1.0 / x.sqrt();
    bessel_far(inverse_root * inverse_root) * inverse_root
}

/// I₀(x). Error: 2.6e-7 in f32, 5.9e-16 in f64.
#[kernel]
pub fn bessel_i0<T: Real>(x: T) -> T {
    let size = x.abs().minimum(1000.0);
    if size < FAR as T {
        near(size)
    } else {
        // eˣ overflows before the product does.
        let half = (size * 0.5).exp();
        scaled_far(size) * half * half
    }
}

/// e^−|x| I₀(x), which does not overflow. Error: 2.4e-7 in f32, 4.5e-16 in f64.
#[kernel]
pub fn bessel_i0e<T: Real>(x: T) -> T {
    if x.abs() < FAR as T { near(x) * (-x.abs()).exp() } else { scaled_far(x.abs()) }
}

/// ln I₀(x) below [`FAR`], and ln I₀(x) − x from there on. The two share a logarithm.
#[kernel]
fn log_by_parts<T: Real>(x: T) -> T {
    let (mut argument, mut result) = (x, log_bessel_far(1.0 / x));
    if x < FAR as T {
        argument = near(x);
    }
    let log = argument.ln();
    result = if x < FAR as T { log } else { result - 0.5 * log };
    if x < 1.0 {
        result = log_bessel_near(x * x) * x * x;
    }
    result
}

/// ln I₀(x), which does not overflow. Error: 2.5e-7 in f32, 4.8e-16 in f64.
#[kernel]
pub fn log_bessel_i0<T: Real>(x: T) -> T {
    let size = x.abs();
    let rest: T = if size < FAR as T { 0.0 } else { size };
    log_by_parts(size.minimum(T::MAX)) + rest
}

/// ln I₀(x) − |x|, as in the likelihood of Rician noise. Error: 2.0e-7 in f32, 3.9e-16 in f64.
#[kernel]
pub fn log_bessel_i0e<T: Real>(x: T) -> T {
    let size = x.abs();
    let rest: T = if size < FAR as T { size } else { 0.0 };
    log_by_parts(size) - rest
}
