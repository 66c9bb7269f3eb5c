//! The kernel that takes each lane through its problems, one after another.
//!
//! An optimiser is a state and three kernel functions: start, step and finish. A step evaluates the cost once, so all
//! lanes are in the user's function together, whatever stage their fits are at.

use nd_core::{Data, Real, Tensor, kernel};

use super::results::{EXHAUSTED, INVALID, RUNNING};

/// What all problems have in common.
#[kernel]
#[derive(Clone, Copy, Default)]
pub struct Settings<T: Real> {
    pub problems: usize,
    pub cost_tolerance: T,
    pub step_tolerance: T,
    pub iterations: u32,
    /// How many steps pass before a lane whose fit has ended gets the next. A refill holds up all lanes.
    pub round: u32,
    /// A bit for each parameter that keeps its start.
    pub fixed: u64,
    pub constraints: usize,
    pub penalty: T,
    pub has_absolute_weights: bool,
    pub adapts: bool,
}

/// The fit that a lane is working on.
#[kernel]
#[derive(Clone, Copy)]
pub struct Problem<T: Real, const P: usize> {
    pub number: usize,
    /// How many of the parameters are the user's.
    pub given: usize,
    /// The bounds, which are equal for a fixed parameter.
    pub low: [T; P],
    pub high: [T; P],
    /// A typical change of each parameter, or 0 if none is known.
    pub scale: [T; P],
    /// The best parameters so far, and their cost.
    pub best: [T; P],
    pub cost: T,
    pub iterations: u32,
}

/// A problem's row in an array with that many. That of a shared array is known to be the same in all lanes.
#[kernel]
pub fn row_of(number: usize, rows: usize) -> usize {
    number * (rows > 1) as usize
}

/// The finish of an optimiser, whose results are the parameters.
#[kernel]
pub fn keep_best<T: Real, const P: usize, S: Data>(
    _: &mut S,
    problem: &mut Problem<T, P>,
    slot: usize,
    results: &mut Tensor<T, 2>,
) {
    for at in 0..P {
        if at < results.dim(1) {
            results[[slot, at]] = problem.best[at];
        }
    }
}

/// Solves the problems from `worker` times the length of its results on. Parameters beyond those given are fixed.
#[kernel]
pub fn drive<
    T: Real,
    const P: usize,
    S: Data,
    Start: Fn(&mut S, &mut Problem<T, P>),
    Step: Fn(&mut S, &mut Problem<T, P>, Settings<T>, &Tensor<T, 3>, &[T], &Tensor<T, 2>) -> u8,
    Finish: Fn(&mut S, &mut Problem<T, P>, usize, &mut Tensor<T, 2>),
>(
    worker: usize,
    settings: Settings<T>,
    x: &Tensor<T, 3>,
    y: &Tensor<T, 2>,
    weights: &Tensor<T, 2>,
    start: &Tensor<T, 2>,
    low: &Tensor<T, 2>,
    high: &Tensor<T, 2>,
    scale: &Tensor<T, 2>,
    observed: &mut [T],
    results: &mut Tensor<T, 2>,
    costs: &mut [T],
    iterations: &mut [u32],
    statuses: &mut [u8],
) {
    let first = worker * costs.len();
    let count = costs.len().min(settings.problems - first);
    let mut state: S;
    let mut problem: Problem<T, P>;
    problem.given = start.dim(1);
    let (mut slot, mut status) = (0, INVALID);
    while slot < count {
        if status != RUNNING {
            let (number, mut is_valid) = (first + slot, true);
            let (y_row, weight_row) = (row_of(number, y.dim(0)), row_of(number, weights.dim(0)));
            for at in 0..observed.len() {
                observed[at] = y[[y_row, at]];
                is_valid &= weights[[weight_row, at]] >= 0.0;
            }
            let (start_row, scale_row) = (row_of(number, start.dim(0)), row_of(number, scale.dim(0)));
            let (low_row, high_row) = (row_of(number, low.dim(0)), row_of(number, high.dim(0)));
            for at in 0..P {
                if at < start.dim(1) {
                    let (least, most, typical) = (low[[low_row, at]], high[[high_row, at]], scale[[scale_row, at]]);
                    let value = start[[start_row, at]].clamp(least, most);
                    is_valid &= least <= most && value.is_finite() && typical >= 0.0 && typical.is_finite();
                    let is_fixed = settings.fixed >> at & 1 == 1;
                    (problem.low[at], problem.high[at]) = if is_fixed { (value, value) } else { (least, most) };
                    let share: T = if (most - least).is_finite() { 1.0 } else { 0.1 };
                    problem.scale[at] = if typical > 0.0 { typical } else { share * value.abs() };
                    problem.best[at] = value;
                }
            }
            (problem.number, problem.cost, problem.iterations) = (number, T::NAN, 0);
            Start(&mut state, &mut problem);
            status = if is_valid { RUNNING } else { INVALID };
        }
        let mut steps = 0;
        while status == RUNNING && steps < settings.round {
            status = Step(&mut state, &mut problem, settings, x, observed, weights);
            (problem.iterations, steps) = (problem.iterations + 1, steps + 1);
            if status == RUNNING && problem.iterations >= settings.iterations {
                status = EXHAUSTED;
            }
        }
        if status != RUNNING {
            Finish(&mut state, &mut problem, slot, results);
            (costs[slot], iterations[slot], statuses[slot]) = (problem.cost, problem.iterations, status);
            slot += 1;
        }
    }
}
