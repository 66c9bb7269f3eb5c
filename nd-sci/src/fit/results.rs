//! What a fit gives.

use nd_core::ops::Pairwise;
use nd_core::{DynArray, Joinable, NDArray, Real, Result};

/// How a fit has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Status {
    /// It is at a local minimum, within the tolerances.
    Converged,
    /// It has reached the limit of iterations.
    Exhausted,
    /// It cannot go on, and is at no minimum: on a plateau, at the edge of where the cost is finite, at a kink or a
    /// derivative that is not finite, or on a slope without an end.
    Stalled,
    /// Its start or the cost there is not finite, a weight or a scale is negative, or its bounds have nothing between.
    Invalid,
}

pub(super) const CONVERGED: u8 = Status::Converged as u8;
pub(super) const EXHAUSTED: u8 = Status::Exhausted as u8;
pub(super) const STALLED: u8 = Status::Stalled as u8;
pub(super) const INVALID: u8 = Status::Invalid as u8;
pub(super) const RUNNING: u8 = u8::MAX;

/// The results of all problems, on the device of their observations.
#[derive(Clone, Debug)]
pub struct Fits<T: Real> {
    /// `[problems, p]`: the best parameters that each fit has found, whatever its status.
    pub parameters: NDArray<T>,
    /// The cost there, with any penalty.
    pub cost: NDArray<T>,
    /// How often the cost has been evaluated.
    pub iterations: NDArray<u32>,
    /// A [`Status`] for each, as its number.
    pub status: NDArray<u8>,
}

impl<T: Real> Fits<T> {
    /// Which fits have converged.
    pub fn converged(&self) -> NDArray<bool> {
        self.status.equal(CONVERGED)
    }

    /// Each status, on the host.
    ///
    /// # Errors
    /// If the fit has failed on its device.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        const ALL: [Status; 4] = [Status::Converged, Status::Exhausted, Status::Stalled, Status::Invalid];
        Ok(self.status.iter()?.map(|code| ALL[usize::from(code.min(INVALID))]).collect())
    }
}

impl<T: Real> Joinable for Fits<T> {
    fn into_arrays(self) -> Vec<DynArray> {
        (self.parameters, self.cost, self.iterations, self.status).into_arrays()
    }

    fn from_arrays(arrays: Vec<DynArray>) -> Result<Self> {
        let (parameters, cost, iterations, status) = Joinable::from_arrays(arrays)?;
        Ok(Self { parameters, cost, iterations, status })
    }
}
