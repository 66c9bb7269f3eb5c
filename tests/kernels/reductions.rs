//! Reductions by a user's function.

use nd4rs::ErrorKind;
use nd4rs::args;
use nd4rs::prelude::*;

use crate::compare::forms;
use crate::support::{assert_fails, counting, cpu, on_each_backend};

/// One map x ↦ ax + b after another, which is associative but not commutative.
#[kernel]
fn compose(first: (i32, i32), second: (i32, i32)) -> (i32, i32) {
    (first.0 * second.0, first.1 * second.0 + second.1)
}

/// The map for the number `n` is x ↦ (2n + 3)x + n.
fn composed(numbers: impl IntoIterator<Item = i32>) -> (i32, i32) {
    numbers.into_iter().fold((1, 0), |(a, b), n| (a.wrapping_mul(2 * n + 3), b.wrapping_mul(2 * n + 3).wrapping_add(n)))
}

fn reduced(numbers: &NDArray<i32>, axes: impl Into<nd4rs::Axes>) -> (Vec<usize>, Vec<(i32, i32)>) {
    let (a, b) = compose::reduce((numbers.lazy() * 2 + 3, numbers), (1, 0), axes).unwrap();
    (a.shape().to_vec(), a.iter().unwrap().zip(b.iter().unwrap()).collect())
}

fn every_length_keeps_its_order(device: &Device) {
    for len in (0..=70).chain([4096, 4103, 40_001]) {
        assert_eq!(reduced(&counting(&[len], device), 0), (vec![], vec![composed(0..len as i32)]), "{len}");
    }
    let numbers = counting(&[19], device);
    for kernel in forms::<compose>(compose::kernel()) {
        let results =
            kernel.launch().reduce(args![numbers.lazy() * 2 + 3, &numbers], &[1.into(), 0.into()], 0).unwrap();
        assert_eq!(results[1].clone().typed::<i32>().unwrap().item().unwrap(), composed(0..19).1);
    }
}

fn any_axes_are_reduced(device: &Device) {
    let numbers = counting(&[3, 2, 4], device);
    let outer = |middle: i32| composed((0..24).filter(|n| n / 4 % 2 == middle));
    assert_eq!(reduced(&numbers, [0, 2]), (vec![2], vec![outer(0), outer(1)]));
    assert_eq!(reduced(&numbers, keepdims([2, 0])), (vec![1, 2, 1], vec![outer(0), outer(1)]));
    assert_eq!(reduced(&numbers, 0), (vec![2, 4], Vec::from_iter((0..8).map(|n| composed([n, n + 8, n + 16])))));
    assert_eq!(reduced(&numbers, ..), (vec![], vec![composed(0..24)]));
    let columns = (0..15).map(|at| composed((0..301).map(|row| (at / 5 * 301 + row) * 5 + at % 5)));
    assert_eq!(reduced(&counting(&[3, 301, 5], device), 1), (vec![3, 5], columns.collect()));
    assert_eq!(reduced(&counting(&[2, 0], device), 1), (vec![2], vec![(1, 0); 2]));
    assert_eq!(reduced(&counting(&[2, 0], device), 0), (vec![0], vec![]));
    assert_fails(compose::reduce((&numbers, &numbers), (1, 0), 3), ErrorKind::Axis, "compose");
    assert_fails(compose::reduce((&numbers, 1), (1, 0), 0), ErrorKind::Argument, "only arrays");
    for len in [8, 9] {
        let rows = counting(&[512, len], device);
        assert_fails(compose::launch().on(&cpu()).reduce((&rows, &rows), (1, 0), 1), ErrorKind::Device, "compose");
    }
}

on_each_backend!(every_length_keeps_its_order, any_axes_are_reduced);
