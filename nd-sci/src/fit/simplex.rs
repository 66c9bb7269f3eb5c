//! The method of Nelder and Mead, with the coefficients by which Gao and Han adapt it to the dimension.
//!
//! Lanes differ in which vertex is the worst. So a vertex is picked by a masked pass over all, and not by an index.

use nd_core::{Real, kernel};

use super::search::{Space, next_axis, tolerance};

/// What the trial is: a vertex that has no cost yet, or a point on the line from the worst through the others' centre.
const VERTEX: u32 = 0;
const REFLECTION: u32 = 1;
const EXPANSION: u32 = 2;
const CONTRACTION: u32 = 3;

#[kernel]
#[derive(Clone, Copy)]
pub struct Simplex<T: Real, const P: usize> {
    /// The first step along each axis. Only one for which that is not 0 has a vertex.
    steps: [T; P],
    dimension: T,
    vertices: [[T; P]; P],
    costs: [T; P],
    /// The further vertex, which was the best at the last reflection.
    best: [T; P],
    best_cost: T,
    centre: [T; P],
    /// From the worst vertex to the centre.
    direction: [T; P],
    /// The vertex that the trial may replace, its cost, and the highest cost of the others.
    slot: u32,
    slot_cost: T,
    second_cost: T,
    phase: u32,
}

/// Makes the first vertex from `first` on the trial, and says whether there is one.
#[kernel]
fn try_vertex<T: Real, const P: usize>(simplex: &mut Simplex<T, P>, space: &mut Space<T, P>, first: u32) -> bool {
    (simplex.slot, simplex.phase) = (next_axis(&simplex.steps, first), VERTEX);
    for vertex in 0..P {
        if vertex as u32 == simplex.slot {
            for at in 0..P {
                space.trial[at] = simplex.vertices[vertex][at];
            }
        }
    }
    simplex.slot < P as u32
}

/// Sets up a simplex from the best point and these steps.
#[kernel]
pub fn span<T: Real, const P: usize>(simplex: &mut Simplex<T, P>, space: &mut Space<T, P>, steps: [T; P]) {
    (simplex.steps, simplex.best, simplex.best_cost, simplex.dimension) = (steps, space.best, space.cost, 0.0);
    for vertex in 0..P {
        for at in 0..P {
            simplex.vertices[vertex][at] = space.best[at];
        }
        simplex.vertices[vertex][vertex] += steps[vertex];
        simplex.dimension += (steps[vertex] != 0.0) as T;
    }
    try_vertex(simplex, space, 0);
}

/// Swaps the lowest vertex with the best one, if it is lower.
#[kernel]
fn promote<T: Real, const P: usize>(simplex: &mut Simplex<T, P>) {
    for vertex in 0..P {
        if (simplex.steps[vertex] != 0.0) & (simplex.costs[vertex] < simplex.best_cost) {
            (simplex.best_cost, simplex.costs[vertex]) = (simplex.costs[vertex], simplex.best_cost);
            for at in 0..P {
                (simplex.best[at], simplex.vertices[vertex][at]) = (simplex.vertices[vertex][at], simplex.best[at]);
            }
        }
    }
}

/// Finds the worst vertex and the centre of the others.
#[kernel]
fn aim<T: Real, const P: usize>(simplex: &mut Simplex<T, P>) {
    let (mut slot, mut worst, mut second) = (0, T::NEG_INFINITY, simplex.best_cost);
    // As offsets from the best vertex, which are exactly 0 along the axes that the simplex does not span.
    let mut sum: [T; P];
    let mut of_worst: [T; P];
    for vertex in 0..P {
        let (cost, is_member) = (simplex.costs[vertex], simplex.steps[vertex] != 0.0);
        let is_worst = is_member & (cost > worst);
        second = if is_member { second.max(cost.min(worst)) } else { second };
        (slot, worst) = if is_worst { (vertex as u32, cost) } else { (slot, worst) };
        for at in 0..P {
            let (offset, before) = (simplex.vertices[vertex][at] - simplex.best[at], of_worst[at]);
            sum[at] += if is_member { offset } else { 0.0 };
            of_worst[at] = if is_worst { offset } else { before };
        }
    }
    let share = 1.0 / simplex.dimension;
    for at in 0..P {
        let centre = (sum[at] - of_worst[at]) * share;
        (simplex.centre[at], simplex.direction[at]) = (simplex.best[at] + centre, centre - of_worst[at]);
    }
    (simplex.slot, simplex.slot_cost, simplex.second_cost, simplex.phase) = (slot, worst, second, REFLECTION);
}

/// Takes the cost of the trial, and names the next. Says whether that starts an iteration.
#[kernel]
pub fn advance<T: Real, const P: usize>(simplex: &mut Simplex<T, P>, space: &mut Space<T, P>, cost: T) -> bool {
    let (phase, inverse) = (simplex.phase, if space.adapts { 1.0 / simplex.dimension.max(2.0) } else { 0.5 });
    let improves = cost < simplex.slot_cost || phase == VERTEX;
    for vertex in 0..P {
        if improves & (vertex as u32 == simplex.slot) {
            (simplex.costs[vertex], simplex.slot_cost) = (cost, cost);
            for at in 0..P {
                simplex.vertices[vertex][at] = space.trial[at];
            }
        }
    }
    let mut reach: T = 1.0;
    if phase == REFLECTION && cost < simplex.best_cost {
        (simplex.phase, reach) = (EXPANSION, 1.0 + 2.0 * inverse);
    } else if phase == REFLECTION && cost >= simplex.second_cost {
        (simplex.phase, reach) = (CONTRACTION, if improves { 0.75 - 0.5 * inverse } else { 0.5 * inverse - 0.75 });
    } else {
        let shrinks = phase == CONTRACTION && !improves;
        if shrinks {
            for vertex in 0..P {
                for at in 0..P {
                    let offset = simplex.vertices[vertex][at] - simplex.best[at];
                    simplex.vertices[vertex][at] = offset.mul_add(1.0 - inverse, simplex.best[at]);
                }
            }
        }
        if (shrinks || phase == VERTEX) && try_vertex(simplex, space, if shrinks { 0 } else { simplex.slot + 1 }) {
            return false;
        }
        promote(simplex);
        aim(simplex);
    }
    for at in 0..P {
        space.trial[at] = reach.mul_add(simplex.direction[at], simplex.centre[at]);
    }
    simplex.phase == REFLECTION
}

/// Whether no vertex is further from the best than these limits.
#[kernel]
pub fn is_within<T: Real, const P: usize>(simplex: &Simplex<T, P>, limits: &[T; P]) -> bool {
    let mut is_within = true;
    for vertex in 0..P {
        for at in 0..P {
            let distance = (simplex.vertices[vertex][at] - simplex.best[at]).abs();
            is_within &= (simplex.steps[vertex] == 0.0) | (distance <= limits[at]);
        }
    }
    is_within
}

#[kernel]
pub fn begin<T: Real, const P: usize>(simplex: &mut Simplex<T, P>, space: &mut Space<T, P>) {
    let steps = space.unit;
    span(simplex, space, steps);
}

#[kernel]
pub fn tell<T: Real, const P: usize>(simplex: &mut Simplex<T, P>, space: &mut Space<T, P>, cost: T) -> bool {
    if !advance(simplex, space, cost) {
        return false;
    }
    let is_level = simplex.slot_cost - simplex.best_cost <= space.cost_tolerance * simplex.best_cost.abs().maximum(1.0);
    let mut limits: [T; P];
    let mut is_near = true;
    for at in 0..P {
        // Costs that still differ at the rounding of the coordinates will not agree later.
        let rounding = 8.0 * T::EPSILON * (space.best[at].abs() + 1.0);
        limits[at] = if is_level { tolerance(space, at) } else { rounding };
        is_near &= simplex.direction[at].abs() <= limits[at];
    }
    is_near && is_within(simplex, &limits)
}
