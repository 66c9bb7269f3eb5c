//! The covariance of fitted parameters, as an optimiser of one step.

use nd_core::{Real, Tensor, kernel};

use super::driver::{Problem, Settings, row_of};
use super::marquardt::{self, Marquardt, accept, factorise_free, linearise};
use super::results::CONVERGED;
use crate::matrix::cholesky_solve;

#[kernel]
#[derive(Clone, Copy)]
pub struct Spread<T: Real, const P: usize> {
    /// After the step, with the factor of JᵀWJ.
    equations: Marquardt<T, P>,
    /// That of an observation, or NaN if there is no covariance.
    variance: T,
}

#[kernel]
pub fn start<T: Real, const P: usize>(state: &mut Spread<T, P>, problem: &mut Problem<T, P>) {
    marquardt::start(&mut state.equations, problem);
    state.variance = T::NAN;
}

/// The one step of a covariance.
#[kernel]
pub fn measure<T: Real, const P: usize, Model: Fn(&Tensor<T, 3>, (usize, usize, T, [T; P])) -> (T, [T; P])>(
    state: &mut Spread<T, P>,
    problem: &mut Problem<T, P>,
    settings: Settings<T>,
    x: &Tensor<T, 3>,
    observed: &[T],
    weights: &Tensor<T, 2>,
) -> u8 {
    let pass = linearise::<T, P, Model>(&mut state.equations, problem.number, x, observed, weights);
    accept(&mut state.equations, problem, &pass);
    let (weight_row, mut freedom) = (row_of(problem.number, weights.dim(0)), 0i64);
    for at in 0..observed.len() {
        freedom += (weights[[weight_row, at]] > 0.0) as i64;
    }
    let mut is_fixed: [bool; P];
    for at in 0..P {
        is_fixed[at] = problem.low[at] == problem.high[at];
        freedom -= !is_fixed[at] as i64;
    }
    let none: [T; P];
    let is_regular = factorise_free(&mut state.equations, &is_fixed, &none, T::EPSILON * (4 * P) as T);
    state.variance = if !is_regular || !pass.cost.is_finite() {
        T::NAN
    } else if settings.has_absolute_weights {
        1.0
    } else if freedom > 0 {
        pass.cost / freedom as T
    } else {
        T::NAN
    };
    CONVERGED
}

/// The finish of a covariance, whose results are its rows one after another.
#[kernel]
pub fn invert<T: Real, const P: usize>(
    state: &mut Spread<T, P>,
    problem: &mut Problem<T, P>,
    slot: usize,
    results: &mut Tensor<T, 2>,
) {
    let (variance, given) = (state.variance, problem.given);
    for row in 0..given {
        let mut unit: [T; P];
        unit[row] = (problem.low[row] < problem.high[row]) as T;
        let column = cholesky_solve(&state.equations.normal, unit);
        for at in 0..row + 1 {
            let entry = column[at] * variance;
            (results[[slot, row * given + at]], results[[slot, at * given + row]]) = (entry, entry);
        }
    }
}
