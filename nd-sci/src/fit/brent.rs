//! Brent's search for the minimum on a line, which first walks downhill until it has that between two points.

use nd_core::{Real, kernel};

/// The smaller part of the golden section.
const GOLDEN: f64 = 0.381_966_011_250_105_1;
/// The error of the minimum's position, as a part of its distance from the start.
const PRECISION: f64 = 1e-2;

#[kernel]
#[derive(Clone, Copy)]
pub struct Brent<T: Real> {
    pub trial: T,
    /// The position and cost of the lowest point, of the second lowest, and of the one that was second before.
    pub best: (T, T),
    second: (T, T),
    third: (T, T),
    low: T,
    high: T,
    /// The last step and the one before.
    steps: (T, T),
    /// The least step that counts.
    pub least: T,
}

/// A search from 0, which has that cost, whose first trial is at 1.
#[kernel]
pub fn line_search<T: Real>(cost: T, least: T) -> Brent<T> {
    let (start, far): ((T, T), T) = ((0.0, cost), T::INFINITY);
    Brent::<T> { trial: 1.0, best: start, second: start, third: start, low: -far, high: far, steps: (far, far), least }
}

/// Takes the cost of the trial and names the next, unless it says that the search is over.
#[kernel]
pub fn narrow<T: Real>(line: &mut Brent<T>, cost: T) -> bool {
    let (trial, is_beyond) = (line.trial, line.trial > line.best.0);
    if cost < line.best.1 {
        if is_beyond {
            line.low = line.best.0
        } else {
            line.high = line.best.0
        }
        (line.third, line.second, line.best) = (line.second, line.best, (trial, cost));
    } else {
        if is_beyond {
            line.high = trial
        } else {
            line.low = trial
        }
        if cost <= line.second.1 || line.second.0 == line.best.0 {
            (line.third, line.second) = (line.second, (trial, cost));
        } else if cost <= line.third.1 || line.third.0 == line.best.0 || line.third.0 == line.second.0 {
            line.third = (trial, cost);
        }
    }
    let ((at, lowest), second, third) = (line.best, line.second, line.third);
    let (left, right, least) = (line.low - at, line.high - at, (at.abs() * PRECISION as T).maximum(line.least));
    let (near, far) = if right > -left { (left, right) } else { (right, left) };
    if far.is_infinite() {
        line.trial = at - near / GOLDEN as T;
        return false;
    }
    // The vertex of the parabola through the three points, if it is inside and the steps keep halving.
    let (a, b) = ((at - second.0) * (lowest - third.1), (at - third.0) * (lowest - second.1));
    let vertex = ((at - third.0) * b - (at - second.0) * a) / (2.0 * (a - b));
    let is_trusted = vertex > left && vertex < right && vertex.abs() < 0.5 * line.steps.1.abs();
    line.steps = if is_trusted { (vertex, line.steps.0) } else { (far * GOLDEN as T, far) };
    let wanted = line.steps.0;
    if wanted.abs() < least || wanted - left < least || right - wanted < least {
        line.steps.0 = least.copysign(far);
    }
    line.trial = at + line.steps.0;
    far.abs() <= 2.0 * least
}
