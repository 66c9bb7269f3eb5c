//! Tuples, constants, local arrays and structs.

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::compare::{also_in_rust, assert_equivalent, drawn};
use crate::support::{array, assert_fails, on_each_backend};

const MAGIC: [[u8; 3]; 2] = [[2, 7, 6], [9, 5, 1]];
const WEIGHTS: [i32; 3] = [5, -3, 2];
const WEIGHT: i32 = 3;
const REST: Spring = Spring { stiffness: 2.0, ends: (1, 4), damping: [0.5, 0.25] };

#[kernel]
#[derive(Clone, Copy)]
pub struct Spring {
    stiffness: f32,
    ends: (i32, i32),
    damping: [f32; 2],
}

#[kernel]
#[derive(Clone, Copy)]
pub struct Span<T: Float> {
    low: T,
    high: T,
}

also_in_rust! {
    #[allow(clippy::needless_range_loop)]
    pub fn total(values: &[i32]) -> i32 {
        let mut total = 0;
        for at in 0..values.len() {
            total = total * 2 + values[at];
        }
        total
    }

    #[allow(clippy::manual_swap)]
    pub fn sort(values: &mut [i32]) {
        for next in 1..values.len() {
            let mut at = next;
            while at > 0 && values[at - 1] > values[at] {
                (values[at - 1], values[at]) = (values[at], values[at - 1]);
                at -= 1;
            }
        }
    }

    #[allow(clippy::needless_range_loop)]
    pub fn ramp<const N: usize>(start: i32) -> [i32; N] {
        let mut values = [0; N];
        for at in 0..N {
            values[at] = (start + at as i32) * 7 % 5;
        }
        values
    }

    pub fn arrays(a: i32, b: u8) -> ([i32; 4], [[u8; 3]; 2], i32, i32, f16) {
        let mut values = ramp::<4>(a);
        let before = values;
        if a > 0 {
            sort(&mut values);
        } else if a < -4 {
            values = [a, 1, b as i32, 3];
        }
        let (mut square, row, column) = (MAGIC, b as usize % 2, b as usize % 3);
        square[row][column] += MAGIC[1 - row][2 - column];
        let mut halves = [f16::ONE; 3];
        if b > 99 {
            halves = [f16::MAX, f16::EPSILON, f16::from_f32(a as f32)];
        }
        halves[row] = -halves[column];
        (values, square, total(&before) + total(&WEIGHTS), if b > 50 { before } else { values }[column], halves[1])
    }

    pub fn stretch(spring: &mut Spring, by: &i32) {
        if *by > 2 {
            spring.ends.1 += *by;
            return;
        }
        spring.damping[1] *= spring.stiffness;
    }

    pub fn softest(a: &Spring, b: &Spring) -> f32 {
        a.stiffness.min(b.stiffness)
    }

    pub fn structs(a: i32, x: f32) -> (f32, i32, f32) {
        let mut spring = Spring { stiffness: x, ..REST };
        let saved = spring;
        if a % 2 == 0 {
            stretch(&mut spring, &a);
        }
        if x > 0.8 {
            spring = REST;
            stretch(&mut spring, &WEIGHT);
        } else if x < 0.2 {
            spring.stiffness = softest(&REST, &saved);
        }
        spring.stiffness += saved.damping[1] + REST.damping[0];
        let Spring { stiffness, ends: (start, end), .. } = spring;
        (stiffness, end - start, spring.damping[1])
    }
}

#[kernel]
fn widened<T: Float>(span: Span<T>, x: T) -> Span<T> {
    let Span::<T> { low, high } = span;
    Span::<T> { low: low.min(x), high: high.max(x) }
}

#[kernel]
fn force(spring: &Spring, (x, speed): (f32, f32), at: [f32; 2]) -> f32 {
    spring.stiffness * (x - spring.ends.1 as f32) + spring.damping[1] * speed + at[0] * at[1]
}

/// From the third column of a matrix in which an element is the sum of those above it and to its left.
#[kernel]
fn pascal<const N: usize>(edge: f32, row: u8) -> f32 {
    let mut matrix = [[edge; N]; N];
    for i in 1..N {
        for j in 1..3 {
            matrix[i][j] = matrix[i - 1][j] + matrix[i][j - 1];
        }
    }
    matrix[row as usize][2]
}

#[kernel]
fn crowded(x: u8) -> u8 {
    let (first, second) = ([x; 8192], [x; 8192]);
    first[x as usize] + second[0]
}

fn local_arrays_and_tables_are_rusts(device: &Device) {
    let (a, b) = (drawn(1, |rng| rng.i32(-9..10)), drawn(2, |rng| rng.u8(..)));
    assert_equivalent!(device, arrays(a, b), rust::arrays);
}

fn structs_are_rusts(device: &Device) {
    let (a, x) = (drawn(3, |rng| rng.i32(-9..10)), drawn(4, |rng| rng.f32()));
    assert_equivalent!(device, structs(a, x), rust::structs);
}

fn structs_tuples_and_vectors_are_arguments(device: &Device) {
    let (low, high) = widened::map((Span { low: -1.0, high: 1.0 }, &array([-3.0f64, 0.5, 2.0], device))).unwrap();
    assert_eq!((low.to_vec().unwrap(), high.to_vec().unwrap()), (vec![-3.0, -1.0, -1.0], vec![1.0, 1.0, 2.0]));
    assert_eq!(widened(Span { low: 0.0f32, high: 1.0 }, 4.0).high, 4.0);

    let (x, at) = (array([5.0f32, 7.0], device), array([[1.0f32, 2.0], [3.0, 4.0]], device));
    assert_eq!(force::map((REST, (&x, 4.0), &at)).unwrap().to_vec().unwrap(), [5.0, 19.0]);
    assert_eq!(force::map((REST, (&x, 4.0), [3.0, 4.0])).unwrap().to_vec().unwrap(), [15.0, 19.0]);
    assert_eq!(force(&REST, (7.0, 4.0), [3.0, 4.0]), 19.0);
}

/// The tests' threads have 2 MB of stack, and a lane for each of 32 items makes 1 MB of the larger matrix.
fn large_arrays_fit_or_are_refused(device: &Device) {
    let (edge, row) = (drawn(5, |rng| f32::from(rng.u8(..))), drawn(6, |rng| rng.u8(..32)));
    let expected = |edge: f32, row: u8| edge * (f32::from(row) + 1.0) * (f32::from(row) + 2.0) / 2.0;
    assert_equivalent!(device, pascal::<32>(edge, row), expected);
    assert_equivalent!(device, pascal::<90>(edge, row), expected);
    assert_fails(crowded::map(&array([1u8], device)), ErrorKind::Argument, "bytes of local memory");
}

on_each_backend!(
    local_arrays_and_tables_are_rusts,
    structs_are_rusts,
    structs_tuples_and_vectors_are_arguments,
    large_arrays_fit_or_are_refused,
);
