//! Powell's method: line searches along a set of directions, in which a cycle's whole move may replace the best one.

use nd_core::{Real, kernel};

use super::brent::{Brent, line_search, narrow};
use super::search::{Space, next_axis, tolerance};

/// What the trial is on: a direction of the set, the point twice as far as the cycle has come, or the line to that.
const MEMBER: u32 = 0;
const EXTRAPOLATION: u32 = 1;
const SHORTCUT: u32 = 2;

#[kernel]
#[derive(Clone, Copy)]
pub struct Powell<T: Real, const P: usize> {
    /// Each is as long as the last move along it.
    directions: [[T; P]; P],
    /// The line that is being searched: its start, the cost there, its direction and its place in the set.
    base: [T; P],
    base_cost: T,
    direction: [T; P],
    slot: u32,
    line: Brent<T>,
    /// The start of the cycle.
    origin: [T; P],
    origin_cost: T,
    /// The cycle's largest gain on one line, and that line's place.
    largest: (T, u32),
    phase: u32,
}

/// Starts a search along the direction.
#[kernel]
fn start_line<T: Real, const P: usize>(powell: &mut Powell<T, P>, space: &Space<T, P>) {
    let mut fastest: T = 0.0;
    for at in 0..P {
        fastest = fastest.maximum(powell.direction[at].abs() / tolerance(space, at));
    }
    (powell.base, powell.base_cost, powell.line) = (space.best, space.cost, line_search(space.cost, 0.25 / fastest));
}

/// Goes on to the first direction from `first` on, or after the last one to the extrapolation.
#[kernel]
fn next_line<T: Real, const P: usize>(powell: &mut Powell<T, P>, space: &mut Space<T, P>, first: u32) {
    if first == 0 {
        (powell.origin, powell.origin_cost, powell.largest) = (space.best, space.cost, (-1.0, 0));
    }
    powell.slot = next_axis(&space.unit, first);
    powell.phase = if powell.slot < P as u32 { MEMBER } else { EXTRAPOLATION };
    for at in 0..P {
        powell.direction[at] = space.best[at] - powell.origin[at];
    }
    for slot in 0..P {
        if slot as u32 == powell.slot {
            for at in 0..P {
                powell.direction[at] = powell.directions[slot][at];
            }
        }
    }
    start_line(powell, space);
}

#[kernel]
fn name_trial<T: Real, const P: usize>(powell: &Powell<T, P>, space: &mut Space<T, P>) {
    for at in 0..P {
        space.trial[at] = powell.line.trial.mul_add(powell.direction[at], powell.base[at]);
    }
}

#[kernel]
pub fn begin<T: Real, const P: usize>(powell: &mut Powell<T, P>, space: &mut Space<T, P>) {
    for slot in 0..P {
        for at in 0..P {
            powell.directions[slot][at] = (slot == at) as T;
        }
    }
    next_line(powell, space, 0);
    name_trial(powell, space);
}

#[kernel]
pub fn tell<T: Real, const P: usize>(powell: &mut Powell<T, P>, space: &mut Space<T, P>, cost: T) -> bool {
    let mut is_dropped = false;
    if powell.phase == EXTRAPOLATION {
        // Powell's test: the move is worth keeping unless it would make the set more nearly dependent.
        let (first, last, gain) = (powell.origin_cost, powell.base_cost, powell.largest.0);
        let ratio = (first - last - gain) / (first - cost);
        is_dropped = !(cost < first && 2.0 * (first - 2.0 * last + cost) * ratio * ratio < gain);
        (powell.phase, powell.slot) = (SHORTCUT, if is_dropped { P as u32 } else { powell.largest.1 });
    }
    if narrow(&mut powell.line, cost) || is_dropped {
        let length = powell.line.best.0.abs().maximum(8.0 * powell.line.least).copysign(powell.line.best.0);
        for slot in 0..P {
            if slot as u32 == powell.slot {
                for at in 0..P {
                    powell.directions[slot][at] = powell.direction[at] * length;
                }
            }
        }
        if powell.base_cost - space.cost > powell.largest.0 {
            powell.largest = (powell.base_cost - space.cost, powell.slot);
        }
        next_line(powell, space, if powell.phase == SHORTCUT { 0 } else { powell.slot + 1 });
        // A line's least step is a quarter of the tolerance along the coordinate that changes most.
        if powell.phase == EXTRAPOLATION && powell.line.least >= 0.25 {
            return true;
        }
    }
    name_trial(powell, space);
    false
}
