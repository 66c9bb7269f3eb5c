//! What the optimisers without derivatives have in common.
//!
//! Such a method is told a cost and names the next trial. It sees no bounds, and its coordinates are in units of each
//! parameter's scale. When it has converged, a probe to either side along each axis checks that, or starts it afresh.

use nd_core::{Data, Real, Tensor, kernel};

use super::driver::{Problem, Settings};
use super::results::{CONVERGED, INVALID, RUNNING, STALLED};

/// How many tolerances a probe is from the best point.
const PROBE_DISTANCE: f64 = 10.0;

/// What a method works with.
#[kernel]
#[derive(Clone, Copy)]
pub struct Space<T: Real, const P: usize> {
    pub trial: [T; P],
    /// The best point so far, and its cost.
    pub best: [T; P],
    pub cost: T,
    /// 1 for a free parameter and 0 for a fixed one.
    pub unit: [T; P],
    pub cost_tolerance: T,
    pub step_tolerance: T,
    /// Whether a simplex adapts its coefficients to its dimension.
    pub adapts: bool,
}

#[kernel]
#[derive(Clone, Copy)]
pub struct Search<T: Real, const P: usize, S: Data> {
    method: S,
    space: Space<T, P>,
    /// Twice the axis that is being probed, plus 2 or 3 by the side. It is 0 while the method is at work.
    probe: u32,
    /// Whether a probe has had no finite cost.
    is_at_wall: bool,
    /// Whether a probe's cost has differed from the best. If none has, all are repeated a whole scale away.
    has_varied: bool,
    is_far: bool,
}

/// The least change of a coordinate that counts.
#[kernel]
pub fn tolerance<T: Real, const P: usize>(space: &Space<T, P>, at: usize) -> T {
    space.step_tolerance * (space.best[at].abs() + 1.0)
}

/// The first of these numbers from `first` on that is not 0, or else `P`.
#[kernel]
pub fn next_axis<T: Real, const P: usize>(sizes: &[T; P], first: u32) -> u32 {
    let mut found = P as u32;
    for done in 0..P {
        let at = (P - 1 - done) as u32;
        found = if (at >= first) & (sizes[P - 1 - done] != 0.0) { at } else { found };
    }
    found
}

/// Maps the line onto the bounds: unchanged in the middle, by a parabola within `margin` of each, and mirrored beyond.
///
/// Unlike clamping, that leaves no plateau, and a minimum on a bound becomes a smooth one.
#[kernel]
fn confine<T: Real>(mut value: T, low: T, high: T, margin: T) -> T {
    let (left, right) = (low - margin, high + margin);
    if (value < left) | (value > right) {
        let given = value;
        value = if value < left { left + (left - value) } else { right - (value - right) };
        if (value < left) | (value > right) {
            let turns = (given - left) / (2.0 * (right - left));
            value = left + 2.0 * (right - left) * (turns - turns.round_ties_even()).abs();
        }
    }
    let (is_low, is_high) = (value < low + margin, value > high - margin);
    let (bound, inside) = if is_low { (low, value - left) } else { (high, value - right) };
    let bent = inside.mul_add(inside.abs() / (4.0 * margin), bound);
    let confined = if is_low | is_high { bent } else { value }.clamp(low, high);
    if low < high { confined } else { low }
}

#[kernel]
pub fn start<T: Real, const P: usize, S: Data>(search: &mut Search<T, P, S>, problem: &mut Problem<T, P>) {
    for at in 0..P {
        let (value, low, high) = (problem.best[at], problem.low[at], problem.high[at]);
        let wanted = if problem.scale[at] > 0.0 { problem.scale[at] } else { 0.1 };
        let scale = if low < high { wanted.minimum(0.25 * high - 0.25 * low) } else { 0.0 };
        // The reverse of `confine`.
        let free = if value < low + scale {
            low - scale + 2.0 * scale * ((value - low) / scale).sqrt()
        } else if value > high - scale {
            high + scale - 2.0 * scale * ((high - value) / scale).sqrt()
        } else {
            value
        };
        (search.space.trial[at], search.space.unit[at]) = if scale > 0.0 { (free / scale, 1.0) } else { (0.0, 0.0) };
        (problem.scale[at], problem.high[at]) = (scale, if scale > 0.0 { high } else { low });
    }
    search.probe = 0;
}

#[kernel]
pub fn step<
    T: Real,
    const P: usize,
    S: Data,
    Begin: Fn(&mut S, &mut Space<T, P>),
    Tell: Fn(&mut S, &mut Space<T, P>, T) -> bool,
    Cost: Fn([T; P], usize, &Tensor<T, 3>, &[T], &Tensor<T, 2>) -> T,
    Constraint: Fn(&Tensor<T, 3>, (usize, usize, T, [T; P])) -> T,
>(
    search: &mut Search<T, P, S>,
    problem: &mut Problem<T, P>,
    settings: Settings<T>,
    x: &Tensor<T, 3>,
    observed: &[T],
    weights: &Tensor<T, 2>,
) -> u8 {
    let (is_first, mut parameters, mut is_in_range) = (problem.iterations == 0, problem.best, true);
    for at in 0..P {
        let free = search.space.trial[at] * problem.scale[at];
        is_in_range &= free.is_finite();
        if !is_first {
            parameters[at] = confine(free, problem.low[at], problem.high[at], problem.scale[at]);
        }
    }
    if !is_in_range {
        return STALLED;
    }
    let mut cost = Cost(parameters, problem.number, x, observed, weights);
    for at in 0..settings.constraints {
        let excess = Constraint(x, (0, at, 0.0, parameters)).maximum(0.0);
        cost += settings.penalty * excess * excess;
    }
    if is_first && !cost.is_finite() {
        problem.cost = cost;
        return INVALID;
    }
    if cost == T::NEG_INFINITY {
        return STALLED;
    }
    cost = if cost.is_nan() { T::INFINITY } else { cost };
    let gain = problem.cost - cost;
    // A probe's gain within the tolerance is dropped, so that all probes are around one point.
    let restarts = is_first || (search.probe > 0 && gain > settings.cost_tolerance * cost.abs());
    if restarts || (search.probe == 0 && gain > 0.0) {
        (problem.best, problem.cost, search.space.best, search.space.cost) =
            (parameters, cost, search.space.trial, cost);
    }
    if restarts {
        (search.space.cost_tolerance, search.space.step_tolerance) = (settings.cost_tolerance, settings.step_tolerance);
        (search.probe, search.is_at_wall, search.space.adapts) = (0, false, settings.adapts);
        (search.has_varied, search.is_far) = (false, false);
        if next_axis(&search.space.unit, 0) == P as u32 {
            return CONVERGED;
        }
        Begin(&mut search.method, &mut search.space);
        return RUNNING;
    }
    if search.probe > 0 {
        search.is_at_wall |= cost == T::INFINITY && !search.is_far;
        search.has_varied |= gain != 0.0;
    } else if !Tell(&mut search.method, &mut search.space, cost) {
        return RUNNING;
    }
    let is_second = search.probe > 0 && search.probe & 1 == 0;
    let mut axis = next_axis(&search.space.unit, (search.probe >> 1u32) - is_second as u32);
    if axis == P as u32 && !search.has_varied && !search.is_far {
        (axis, search.is_far) = (next_axis(&search.space.unit, 0), true);
    }
    search.probe = 2 * axis + 2 + is_second as u32;
    for at in 0..P {
        let near = tolerance(&search.space, at) * PROBE_DISTANCE as T;
        let distance = if search.is_far { near.max(1.0) } else { near };
        let offset = if is_second { -distance } else { distance };
        search.space.trial[at] = search.space.best[at] + if at as u32 == axis { offset } else { 0.0 };
    }
    if axis < P as u32 {
        RUNNING
    } else if search.is_at_wall || !search.has_varied {
        STALLED
    } else {
        CONVERGED
    }
}
