//! Special functions, small matrices and batched optimisers.
//!
//! Each routine is a kernel function of f32 and f64. So it can be called on plain values, launched on arrays, put in a
//! lazy expression and called by another kernel function, and it gives the same bits on every device.
//!
//! ```
//! use nd_sci::special::{gamma, igam};
//!
//! assert_eq!(gamma(5.0), 24.0);
//! assert!((igam(1.0f64, 2.0) - 0.8646647167633873).abs() < 1e-15);
//! ```

mod calculus;
mod compensated;
pub mod fit;
pub mod matrix;
pub mod polynomial;
pub mod special;

pub use calculus::{catmull_rom, euclidean_norm, hermite, simpson};
