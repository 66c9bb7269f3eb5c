//! Levenberg-Marquardt on the normal equations.
//!
//! The damping follows Nielsen's rule, in a metric that remembers how large each column of the Jacobian has been.

use nd_core::{Real, Tensor, kernel};

use super::driver::{Problem, Settings, row_of};
use super::results::{CONVERGED, INVALID, RUNNING, STALLED};
use crate::compensated::plus;
use crate::matrix::{cholesky_solve, factorise};

/// A part of the cost that is not much to gain.
const SLIGHT: f64 = 1e-6;

#[kernel]
#[derive(Clone, Copy)]
pub struct Marquardt<T: Real, const P: usize> {
    /// Above the diagonal JᵀWJ at the best point. The rest is room for that at the trial, and then for a factor.
    pub normal: [[T; P]; P],
    diagonal: [T; P],
    /// JᵀWr at the best point, which points downhill.
    descent: [T; P],
    metric: [T; P],
    trial: [T; P],
    damping: T,
    /// The damping's factor after the next failure.
    growth: T,
    /// How much the linear model says that the trial gains.
    promise: T,
    /// Whether a bound has cut the trial short.
    is_cut: bool,
}

/// What a pass over the observations gives beside JᵀWJ.
#[kernel]
#[derive(Clone, Copy)]
pub struct Pass<T: Real, const P: usize> {
    pub cost: T,
    descent: [T; P],
}

/// Puts JᵀWJ at the trial into the lower triangle.
#[kernel]
pub fn linearise<T: Real, const P: usize, Model: Fn(&Tensor<T, 3>, (usize, usize, T, [T; P])) -> (T, [T; P])>(
    state: &mut Marquardt<T, P>,
    number: usize,
    x: &Tensor<T, 3>,
    observed: &[T],
    weights: &Tensor<T, 2>,
) -> Pass<T, P> {
    let (x_row, weight_row, trial) = (row_of(number, x.dim(0)), row_of(number, weights.dim(0)), state.trial);
    // Variables of this function need no masks.
    let mut normal: [[T; P]; P];
    let mut descent: [T; P];
    let mut cost: (T, T) = (0.0, 0.0);
    for at in 0..observed.len() {
        let (weight, y) = (weights[[weight_row, at]], observed[at]);
        let (value, mut slopes) = Model(x, (x_row, at, y, trial));
        let mut residual = y - value;
        if weight == 0.0 {
            residual = 0.0;
            for row in 0..P {
                slopes[row] = 0.0;
            }
        }
        cost = plus(cost, weight * residual * residual);
        for row in 0..P {
            let weighted = weight * slopes[row];
            descent[row] = weighted.mul_add(residual, descent[row]);
            for column in 0..row + 1 {
                normal[row][column] = weighted.mul_add(slopes[column], normal[row][column]);
            }
        }
    }
    for row in 0..P {
        for column in 0..row + 1 {
            state.normal[row][column] = normal[row][column];
        }
    }
    Pass::<T, P> { cost: cost.0, descent }
}

/// Adds a residual for each constraint that the trial violates.
#[kernel]
fn penalise<T: Real, const P: usize, Constraint: Fn(&Tensor<T, 3>, (usize, usize, T, [T; P])) -> (T, [T; P])>(
    state: &mut Marquardt<T, P>,
    pass: &mut Pass<T, P>,
    settings: Settings<T>,
    x: &Tensor<T, 3>,
) {
    for at in 0..settings.constraints {
        let (excess, slopes) = Constraint(x, (0, at, 0.0, state.trial));
        if !(excess <= 0.0) {
            pass.cost += settings.penalty * excess * excess;
            for row in 0..P {
                pass.descent[row] -= settings.penalty * slopes[row] * excess;
                for column in 0..row + 1 {
                    state.normal[row][column] += settings.penalty * slopes[row] * slopes[column];
                }
            }
        }
    }
}

#[kernel]
pub fn start<T: Real, const P: usize>(state: &mut Marquardt<T, P>, problem: &mut Problem<T, P>) {
    (state.trial, state.damping, state.growth) = (problem.best, 1e-3, 2.0);
    for at in 0..P {
        (state.metric[at], state.diagonal[at]) = (0.0, 0.0);
    }
}

/// Moves to the trial, whose JᵀWJ is in the lower triangle.
#[kernel]
pub fn accept<T: Real, const P: usize>(state: &mut Marquardt<T, P>, problem: &mut Problem<T, P>, pass: &Pass<T, P>) {
    (problem.best, problem.cost, state.descent) = (state.trial, pass.cost, pass.descent);
    for row in 0..P {
        state.diagonal[row] = state.normal[row][row];
        state.metric[row] = state.diagonal[row].maximum(0.5 * state.metric[row]);
        for column in 0..row {
            state.normal[column][row] = state.normal[row][column];
        }
    }
}

/// Factorises JᵀWJ plus `added` on its diagonal, without the parameters that are held.
#[kernel]
pub fn factorise_free<T: Real, const P: usize>(
    state: &mut Marquardt<T, P>,
    is_held: &[bool; P],
    added: &[T; P],
    least_pivot: T,
) -> bool {
    for row in 0..P {
        let diagonal = state.diagonal[row] + added[row];
        state.normal[row][row] = if is_held[row] { 1.0 } else { diagonal };
        for column in 0..row {
            let entry = state.normal[column][row];
            state.normal[row][column] = if is_held[row] | is_held[column] { 0.0 } else { entry };
        }
    }
    factorise(&mut state.normal, least_pivot)
}

/// Makes the best point plus `step` the trial, as far as the bounds allow. Says whether that is another point.
#[kernel]
fn propose<T: Real, const P: usize>(state: &mut Marquardt<T, P>, problem: &Problem<T, P>, step: &[T; P]) -> bool {
    let mut taken: [T; P];
    let (mut promise, mut moves, mut is_cut): (T, bool, bool) = (0.0, false, false);
    for row in 0..P {
        let wanted = problem.best[row] + step[row];
        let trial = wanted.clamp(problem.low[row], problem.high[row]);
        (state.trial[row], taken[row]) = (trial, trial - problem.best[row]);
        (moves, is_cut) = (moves | (taken[row] != 0.0), is_cut | (trial != wanted));
        let mut rest = state.descent[row] - 0.5 * state.diagonal[row] * taken[row];
        for column in 0..row {
            let coupling = state.normal[column][row] * taken[column];
            rest -= if taken[column] == 0.0 { 0.0 } else { coupling };
        }
        let gain = 2.0 * rest * taken[row];
        promise += if taken[row] == 0.0 { 0.0 } else { gain };
    }
    (state.promise, state.is_cut) = (promise, is_cut);
    moves
}

/// Proposes the next trial, or ends the fit. A gain below `least_gain` is not worth a step.
#[kernel]
fn advance<T: Real, const P: usize>(
    state: &mut Marquardt<T, P>,
    problem: &Problem<T, P>,
    step_tolerance: T,
    least_gain: T,
    ridge: T,
) -> u8 {
    let mut is_held: [bool; P];
    let mut descent: [T; P];
    let (mut is_bound, mut has_dead, mut has_flat, mut memory): (bool, bool, bool, T) = (false, false, false, 1.0);
    for at in 0..P {
        let (value, slope, is_free) = (problem.best[at], state.descent[at], problem.low[at] < problem.high[at]);
        let is_pressed = ((value <= problem.low[at]) & (slope < 0.0)) | ((value >= problem.high[at]) & (slope > 0.0));
        let (is_flat, excess) = (is_free & (state.diagonal[at] == 0.0), state.metric[at] / state.diagonal[at]);
        is_held[at] = !is_free | is_pressed | is_flat;
        (descent[at], memory) = if is_held[at] { (0.0, memory) } else { (slope, memory.maximum(excess)) };
        is_bound |= is_free & is_pressed;
        (has_dead, has_flat) = (has_dead | (is_flat & (state.metric[at] == 0.0)), has_flat | is_flat);
    }
    // A parameter without effect makes a plateau, unless it has lost that to another's bound, such as a height of 0.
    let is_plateau = (has_dead | (has_flat & !is_bound)) & (problem.cost > 0.0);
    // A damped step may be small only because of its damping, so the Gauss-Newton step has the last word.
    let (mut is_check, mut status) = (false, RUNNING);
    loop {
        let mut added: [T; P];
        for at in 0..P {
            let (least, damped) = (ridge * state.diagonal[at], state.damping * state.metric[at]);
            added[at] = if is_check { least } else { damped };
        }
        let mut is_sound = factorise_free(state, &is_held, &added, 0.0);
        let mut step = cholesky_solve(&state.normal, descent);
        let (mut gain, mut withheld): (T, T) = (0.0, 0.0);
        for at in 0..P {
            gain = step[at].mul_add(descent[at], gain);
            withheld = (added[at] * step[at]).mul_add(step[at], withheld);
        }
        is_sound &= gain.is_finite();
        // The scale may be far above the answer, so it excuses no step that would still gain much.
        let floor = ((gain <= SLIGHT as T * problem.cost) | (status == STALLED)) as T;
        let (mut is_small, is_all) = (true, !is_check | (withheld <= least_gain));
        for at in 0..P {
            // Where a pivot is mostly the ridge, that may be all that keeps the step small.
            is_small &= is_all | is_held[at] | (state.normal[at][at] * state.normal[at][at] > 8.0 * added[at]);
            is_small &= step[at].abs() <= step_tolerance * floor.mul_add(problem.scale[at], problem.best[at].abs());
        }
        let is_close = is_sound && (is_small || gain <= least_gain);
        // That is a bound of the Gauss-Newton step's gain, which often spares working it out.
        let is_sure = is_check || withheld.mul_add(state.damping * memory / ridge, gain) <= least_gain;
        if is_close && is_sure {
            status = if is_plateau { STALLED } else { CONVERGED };
        }
        if is_check || (is_close && is_sure) {
            break;
        }
        if !is_sound {
            step = [0.0; P];
        }
        if (!propose(state, problem, &step) && is_sound) || state.damping > 1e30 {
            status = STALLED;
        }
        if !is_close && status == RUNNING {
            break;
        }
        is_check = true;
    }
    status
}

#[kernel]
pub fn step<
    T: Real,
    const P: usize,
    Model: Fn(&Tensor<T, 3>, (usize, usize, T, [T; P])) -> (T, [T; P]),
    Constraint: Fn(&Tensor<T, 3>, (usize, usize, T, [T; P])) -> (T, [T; P]),
>(
    state: &mut Marquardt<T, P>,
    problem: &mut Problem<T, P>,
    settings: Settings<T>,
    x: &Tensor<T, 3>,
    observed: &[T],
    weights: &Tensor<T, 2>,
) -> u8 {
    let mut pass = linearise::<T, P, Model>(state, problem.number, x, observed, weights);
    if settings.constraints > 0 {
        penalise::<T, P, Constraint>(state, &mut pass, settings, x);
    }
    let (is_first, mut is_sound, mut keeps_grip) = (problem.iterations == 0, pass.cost.is_finite(), true);
    for at in 0..P {
        let (size, is_fixed) = (state.normal[at][at], problem.low[at] == problem.high[at]);
        is_sound &= is_fixed | (size.is_finite() & pass.descent[at].is_finite());
        // A step after which a parameter has next to no effect has run onto a plateau, and there is no way back.
        keeps_grip &= is_fixed | (size >= 1e-4 * state.diagonal[at] * (pass.cost / problem.cost));
    }
    if is_first && !is_sound {
        problem.cost = pass.cost;
        return if pass.cost.is_finite() { STALLED } else { INVALID };
    }
    let mut least_gain = settings.cost_tolerance * pass.cost;
    if is_first || (is_sound && pass.cost < problem.cost && (keeps_grip || state.is_cut)) {
        if !is_first {
            let quality = (2.0 * (problem.cost - pass.cost) / state.promise - 1.0).clamp(-1.0, 1.0);
            (state.damping, state.growth) = (state.damping * (1.0 - quality * quality * quality).maximum(0.1), 2.0);
        }
        accept(state, problem, &pass);
    } else {
        (state.damping, state.growth) = ((state.damping * state.growth).maximum(T::EPSILON), 2.0 * state.growth);
        // No step can show a gain that is below the rounding of the cost.
        let (weight_row, mut signal) = (row_of(problem.number, weights.dim(0)), problem.cost);
        for at in 0..observed.len() {
            signal += (weights[[weight_row, at]] * observed[at] * observed[at]).max(0.0);
        }
        let noise = 8.0 * T::EPSILON * problem.cost.sqrt() * signal.sqrt();
        least_gain = (settings.cost_tolerance * problem.cost).maximum(noise);
    }
    let ridge = T::EPSILON * ((4 * P) as T + (observed.len() as T).sqrt());
    advance(state, problem, settings.step_tolerance, least_gain, ridge)
}
