//! Kernel functions that call others, take others, and are part of expressions.

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::compare::{also_in_rust, assert_equivalent, drawn};
use crate::support::{array, assert_fails, on_each_backend};

also_in_rust! {
    pub fn square(x: f64) -> f64 {
        x * x
    }

    pub fn cubic(x: f64) -> f64 {
        if x > 3.0 {
            return square(x);
        }
        square(x) * x / 3.0
    }

    pub fn bisect(rising: impl Fn(f64) -> f64, target: f64) -> f64 {
        let (mut low, mut high) = (0.0, 8.0);
        while high - low > target * 1e-3 {
            let middle = (low + high) / 2.0;
            if rising(middle) < target { low = middle } else { high = middle }
        }
        low
    }

    pub fn norm(point: &[f64]) -> f64 {
        square(point[0]) + square(point[1] - 1.0)
    }

    pub fn halve(point: &mut [f64], count: &mut u32) {
        (point[0], *count) = (point[0] / 2.0, *count + 1);
    }

    pub fn descend<F, G>(objective: F, step: G, start: f64) -> u32
    where
        F: Fn(&[f64]) -> f64,
        G: Fn(&mut [f64], &mut u32),
    {
        let (mut point, mut count) = ([start, 1.5], 0);
        while objective(&point) > 0.5 {
            step(&mut point, &mut count);
        }
        count
    }

    pub fn solve(x: f64) -> (f64, u32, f64) {
        (bisect(cubic, x), descend(norm, halve, x), cubic(x) + cubic(-x) + square(2.0))
    }

    pub fn is_even(n: u32) -> bool {
        if n == 0 {
            return true;
        }
        is_odd(n - 1)
    }

    pub fn is_odd(n: u32) -> bool {
        if n == 0 {
            return false;
        }
        is_even(n - 1)
    }
}

#[kernel]
fn fitted_square(x: f64) -> f64 {
    let nd_test_library::Line { slope, offset } = nd_test_library::fit(square);
    slope * x + offset
}

static SLOTS: [usize; 3] = [2, 0, 1];

#[kernel]
#[derive(Clone, Copy)]
struct Polynomial<T: Float, const N: usize> {
    coefficients: [T; N],
}

#[kernel]
fn horner<T: Float, const N: usize>(polynomial: &Polynomial<T, N>, x: T) -> T {
    let mut sum: T = 0.0;
    for at in (0..N).rev() {
        sum = T::mul_add(sum, x, polynomial.coefficients[at]);
    }
    sum
}

#[kernel]
fn affine<T: Float>(x: T) -> T {
    let mut coefficients: [T; 3] = [0.0; 3];
    for at in 0..SLOTS.len() {
        coefficients[SLOTS[at]] = at as T;
    }
    horner(&Polynomial::<T, 3> { coefficients }, x)
}

#[kernel]
fn twice<T: Float>(function: impl Fn(T) -> T, x: T) -> T {
    function(function(x))
}

#[kernel]
fn four_times<T: Float, F: Fn(T) -> T>(function: F, x: T) -> T {
    twice(function, twice(function, x))
}

#[kernel]
fn count(counts: &AtomicSum<i32>, x: f32) {
    counts.atomic_add((x > 20.0) as usize, 1);
}

#[kernel]
fn report(sink: impl Fn(&AtomicSum<i32>, f32), x: f32, counts: &AtomicSum<i32>) -> f32 {
    let y = four_times(affine::<f32>, x);
    sink(counts, y);
    count(counts, x);
    y
}

fn generic_functions_and_arrays_are_handed_on(device: &Device) {
    let (x, mut counts) = (array([0.0f32, 1.0, 0.25], device), array([0, 0], device));
    assert_eq!(report::map((count::KERNEL, &x, &mut counts)).unwrap(), array([15.0, 31.0, 19.0], device));
    assert_eq!(counts, array([5, 1], device));
}

fn calls_cross_crates(device: &Device) {
    let x = drawn(2, |rng| rng.f64());
    assert_equivalent!(device, fitted_square(x), |x| x - 0.125);
}

fn calls_are_rusts(device: &Device) {
    let x = drawn(1, |rng| 0.1 + 30.0 * rng.f64());
    assert_equivalent!(device, solve(x), rust::solve);
}

fn a_function_is_an_argument_of_a_launch(device: &Device) {
    let expected = [2.0, 9.0].map(|target| rust::bisect(rust::square, target));
    assert_eq!(bisect::map((square::KERNEL, &array([2.0, 9.0], device))).unwrap().to_vec().unwrap(), expected);
    assert_eq!(bisect(square::KERNEL, 9.0), expected[1]);
}

fn a_function_is_part_of_an_expression(device: &Device) {
    let x = array([[1.0, 2.0, 4.0], [-3.0, 0.0, 5.0]], device);
    let inner = cubic::lazy(x.lazy() * 3.0).unwrap();
    let sums = (square::lazy(&inner).unwrap() + &inner).sum(1).eval().unwrap();
    let term = |x: f64| rust::cubic(3.0 * x) * (rust::cubic(3.0 * x) + 1.0);
    assert_eq!(sums.to_vec().unwrap(), [term(1.0) + term(2.0) + term(4.0), term(-3.0) + term(5.0)]);
}

on_each_backend!(
    calls_are_rusts,
    calls_cross_crates,
    generic_functions_and_arrays_are_handed_on,
    a_function_is_an_argument_of_a_launch,
    a_function_is_part_of_an_expression
);

#[test]
fn each_function_is_emitted_once() {
    // Validation has checked their order.
    assert_eq!(solve::kernel().unwrap().program().subroutines.len(), 7);
}

#[test]
fn mutual_recursion_cannot_be_launched() {
    assert_fails(is_even::kernel(), ErrorKind::Argument, "is_even calls itself");
    assert_eq!((is_even(6), is_odd(6)), (rust::is_even(6), rust::is_odd(6)));
    assert!(square::kernel().is_ok());
}
