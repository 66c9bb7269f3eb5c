//! Special functions and distributions. Each gives NaN outside its domain.
//!
//! Each states its largest relative error in f32 and f64, as measured by `scripts/special_accuracy.py` over all
//! magnitudes of the arguments at which the result is a normal number.

/// Defines a polynomial with coefficients for f32 and for f64, in the form in which `#[kernel]` calls a function.
macro_rules! polynomial {
    ($(#[$doc:meta])* $name:ident $single:tt $double:tt) => {
        $(#[$doc])*
        #[allow(non_camel_case_types)]
        pub enum $name {}

        impl $name {
            #[inline(always)]
            pub fn call<E: nd_core::subset::Executor, T: nd_core::Real>(
                x: nd_core::subset::Val<E, T>,
                _: &mut nd_core::subset::Scope<E>,
            ) -> nd_core::subset::Val<E, T> {
                x.polynomial(&nd_core::subset::Terms { single: &$single, double: &$double })
            }
        }
    };
}

mod bessel;
#[rustfmt::skip]
mod coefficients;
mod distributions;
mod gamma_function;
mod incomplete_gamma;
mod inverse_erf;
mod logarithms;

pub use bessel::{bessel_i0, bessel_i0e, log_bessel_i0, log_bessel_i0e};
pub use distributions::{
    gamma_cdf, gamma_log_pdf, gamma_pdf, gamma_quantile, normal_cdf, normal_log_pdf, normal_pdf, normal_quantile,
};
pub use gamma_function::{digamma, gamma, lanczos_sum_scaled, lgam1p, lgamma};
pub use incomplete_gamma::{igam, igamc, igamci, igami};
pub use inverse_erf::{erfcinv, erfinv};
pub use logarithms::{log_cosh, log1pmx};

/// √(2π) and its logarithm.
const SQRT_TAU: f64 = 2.506_628_274_631_000_7;
const LOG_SQRT_TAU: f64 = 0.918_938_533_204_672_8;
