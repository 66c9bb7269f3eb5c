//! Rowan's Subplex: the simplex method on a few parameters at a time, grouped by how far each has last moved.

use nd_core::{Real, kernel};

use super::search::{Space, tolerance};
use super::simplex::{Simplex, advance, is_within, span};

/// Rowan's ψ, by which a simplex shrinks before the next group has its turn, and his ω, which limits a change of steps.
const REDUCTION: f64 = 0.25;
const LEAST_FACTOR: f64 = 0.1;
/// The fewest and the most parameters in a group.
const FEWEST: u32 = 2;
const MOST: u32 = 5;

#[kernel]
#[derive(Clone, Copy)]
pub struct Subplex<T: Real, const P: usize> {
    simplex: Simplex<T, P>,
    steps: [T; P],
    /// The best point at the start of this cycle, and how far each coordinate has moved in the one before.
    origin: [T; P],
    moves: [T; P],
    /// Each parameter's place by the size of that move. A fixed one has none below `free`.
    ranks: [u32; P],
    free: u32,
    /// The ranks of the present group.
    first: u32,
    end: u32,
}

#[kernel]
fn start_cycle<T: Real, const P: usize>(subplex: &mut Subplex<T, P>, space: &Space<T, P>) {
    (subplex.origin, subplex.free, subplex.end) = (space.best, 0, 0);
    for at in 0..P {
        let mut rank = 0;
        for other in 0..P {
            let (own, theirs) = (subplex.moves[at], subplex.moves[other]);
            rank += ((space.unit[other] != 0.0) & ((theirs > own) | ((theirs == own) & (other < at)))) as u32;
        }
        subplex.ranks[at] = if space.unit[at] != 0.0 { rank } else { P as u32 };
        subplex.free += (space.unit[at] != 0.0) as u32;
    }
}

/// Ends the next group where the mean move drops most, and spans it.
#[kernel]
fn next_group<T: Real, const P: usize>(subplex: &mut Subplex<T, P>, space: &mut Space<T, P>) {
    let (first, free) = (subplex.end, subplex.free);
    let (mut end, mut largest) = (free, T::NEG_INFINITY);
    for size in FEWEST..=MOST.min(free - first) {
        let (mut inside, mut after, rest): (T, T, u32) = (0.0, 0.0, free - first - size);
        for at in 0..P {
            let (rank, distance) = (subplex.ranks[at], subplex.moves[at]);
            inside += if rank >= first && rank < first + size { distance } else { 0.0 };
            after += if rank >= first + size && rank < free { distance } else { 0.0 };
        }
        let drop = inside / size as T - after / rest.max(1) as T;
        if (rest == 0 || rest >= FEWEST) && drop > largest {
            (end, largest) = (first + size, drop);
        }
    }
    let mut steps: [T; P];
    for at in 0..P {
        steps[at] = subplex.steps[at] * ((subplex.ranks[at] >= first) & (subplex.ranks[at] < end)) as T;
    }
    (subplex.first, subplex.end) = (first, end);
    span(&mut subplex.simplex, space, steps);
}

/// Scales and turns the steps by the cycle's progress, and says whether the search is over.
#[kernel]
fn end_cycle<T: Real, const P: usize>(subplex: &mut Subplex<T, P>, space: &Space<T, P>) -> bool {
    let (mut moved, mut stepped, mut is_over): (T, T, bool) = (0.0, 0.0, true);
    for at in 0..P {
        subplex.moves[at] = (space.best[at] - subplex.origin[at]).abs();
        (moved, stepped) = (moved + subplex.moves[at], stepped + subplex.steps[at].abs());
        is_over &= subplex.moves[at].maximum(subplex.steps[at].abs() * REDUCTION as T) <= tolerance(space, at);
    }
    let least = LEAST_FACTOR as T;
    let factor = if subplex.first == 0 { REDUCTION as T } else { (moved / stepped).clamp(least, 1.0 / least) };
    for at in 0..P {
        let (step, change) = (subplex.steps[at], space.best[at] - subplex.origin[at]);
        let size = (step.abs() * factor).maximum(tolerance(space, at)) * space.unit[at];
        subplex.steps[at] = size.copysign(if change == 0.0 { -step } else { change });
    }
    is_over
}

#[kernel]
pub fn begin<T: Real, const P: usize>(subplex: &mut Subplex<T, P>, space: &mut Space<T, P>) {
    (subplex.steps, subplex.moves) = (space.unit, space.unit);
    start_cycle(subplex, space);
    next_group(subplex, space);
}

#[kernel]
pub fn tell<T: Real, const P: usize>(subplex: &mut Subplex<T, P>, space: &mut Space<T, P>, cost: T) -> bool {
    let mut limits: [T; P];
    for at in 0..P {
        limits[at] = (subplex.steps[at].abs() * REDUCTION as T).maximum(8.0 * T::EPSILON * space.best[at].abs());
    }
    if !advance(&mut subplex.simplex, space, cost) || !is_within(&subplex.simplex, &limits) {
        return false;
    }
    if subplex.end == subplex.free {
        if end_cycle(subplex, space) {
            return true;
        }
        start_cycle(subplex, space);
    }
    next_group(subplex, space);
    false
}
