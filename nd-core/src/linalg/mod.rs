//! Factorisations and solvers for f32 and f64.
//!
//! The last two axes of an array are a matrix, and the axes before them a batch. Each function runs on its operands'
//! device, and waits for it in order to report errors.
//!
//! # Errors
//! Each fails if an operand is not of such matrices or has an element that is not finite, if two operands differ in
//! dtype or device, or if the device lacks its library. What depends on the data has the kind
//! [`Matrix`](crate::ErrorKind::Matrix).

mod least_squares;
mod lu;
mod matrices;
mod orthogonal;
mod systems;
mod triangular;

pub use least_squares::{Fit, lstsq, pinv};
pub use lu::{Lu, det, inv, lu, slogdet, solve};
pub use orthogonal::{Eigh, Qr, Svd, eigh, eigvalsh, qr, svd, svdvals};
pub use triangular::{Triangle, cholesky, solve_triangular};

use crate::{DynArray, DynView, Erased, Kind, NDArray, Result, View};

/// f32, f64, or a dtype that must turn out to be one of those.
pub trait Factorable: Kind {}

impl Factorable for f32 {}
impl Factorable for f64 {}
impl Factorable for Erased {}

/// Runs the op of that name on checked matrices.
fn on_matrices<'a, T: Kind, R>(name: &str, a: &View<'a, T>, run: impl FnOnce(&DynView<'a>) -> Result<R>) -> Result<R> {
    let a = a.clone().erase();
    matrices::check(&a).and_then(|()| run(&a)).map_err(|error| error.during(name))
}

fn typed<T: Kind>(array: DynArray) -> NDArray<T> {
    View::wrap(array.into_raw())
}
