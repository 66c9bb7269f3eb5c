//! Arguments that do not fit, and faults.

use nd4rs::ErrorKind::{Argument, DType, DivisionByZero, Index, Shape};
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, args};

use crate::compare::{LEN, forms};
use crate::reference;
use crate::support::{array, assert_fails, counting, cpu, on_each_backend};

#[kernel]
fn share(x: i32, parts: i32) -> i32 {
    x / parts
}

#[kernel]
fn poke(at: usize, row: &mut [i32]) {
    row[0] = -1;
    row[at] = -2;
}

/// Only the fault ends its loop where the row lacks the value.
#[kernel]
fn find(row: &[i32], wanted: i32) -> usize {
    let mut at = 0;
    while row[at] != wanted {
        at += 1;
    }
    at
}

#[kernel]
fn corner(row: usize, column: usize) -> [u8; 2] {
    const ROWS: [[u8; 2]; 2] = [[1, 2], [3, 4]];
    [ROWS[row][column], 0]
}

fn a_fault_leaves_the_arguments_as_they_were(device: &Device) {
    for wrong in [3, 1 << 32, u64::MAX] {
        let at = array(Vec::from_iter((0..LEN).map(|item| if item == 70 { wrong } else { 1 })), device);
        let mut rows = counting(&[LEN, 3], device);
        assert_fails(poke::rows((&at, &mut rows)), Index, "poke");
        for kernel in forms::<poke>(poke::kernel()) {
            assert_fails(kernel.launch().rows(args![&at, &mut rows]), Index, "out of range");
        }
        assert_eq!(rows, counting(&[LEN, 3], device));
    }
}

fn faults_are_errors(device: &Device) {
    let rows = counting(&[LEN, 3], device);
    for kernel in forms::<find>(find::kernel()) {
        let found =
            kernel.launch().rows(args![4, &rows]).and_then(|mut found| found.remove(0).typed::<u64>()?.to_vec());
        assert_fails(found, Index, "out of range");
    }
    assert_fails(share::map((6, &rows)).and_then(|x| x.to_vec()), DivisionByZero, "division by zero");
    // Its position in the whole table is in range.
    assert_fails(corner::map((0, &array([1u64, 2], device))).and_then(|x| x.to_vec()), Index, "corner");
}

on_each_backend!(a_fault_leaves_the_arguments_as_they_were, faults_are_errors);

#[test]
#[should_panic(expected = "find: an index is out of range")]
fn a_fault_in_a_plain_call_is_a_panic() {
    find(&[1, 2], 3);
}

#[test]
fn arguments_are_checked_before_the_launch() {
    let (device, elsewhere) = (&cpu(), &reference::device());
    let (vector, matrix, mut row) = (counting(&[3], device), counting(&[2, 4], device), counting(&[3], device));
    assert_fails(share::map((&vector, &matrix)), Shape, "share");
    assert_fails(share::map((&vector, &counting(&[3], elsewhere))), ErrorKind::Device, "reference");
    assert_fails(share::launch().on(elsewhere).map((&vector, 1)), ErrorKind::Device, "reference");
    assert_fails(share::map((6, 2)), Argument, "no argument is an array");
    assert_eq!((share::lazy((6, 2)).unwrap() + &vector).eval().unwrap(), array([3, 4, 5], device));
    assert_eq!(share::launch().on(device).map((6, 2)).unwrap().item().unwrap(), 3);
    assert_fails(share::launch().block_size(48).map((&vector, 1)), Argument, "48 threads");
    assert_fails(find::map((&matrix, 1)), Shape, "use `rows`");
    assert_fails(find::rows((&counting(&[], device), 1)), Shape, "the shape []");
    assert_fails(find::lazy((&vector, 1)), Argument, "cannot be part of an expression");
    assert_fails(corner::lazy((0, &array([1u64], device))), Argument, "fixed-size array");
    assert_fails(poke::grid([2], &mut row), Shape, "same part");
    assert_fails(poke::grid([2, 2], &mut row), Shape, "its position has 1 axes");
    assert_fails(poke::launch().on(device).grid([2], scratch([2, 2])), Shape, "the scratch has the shape");
    assert_fails(poke::launch().on(device).grid([2], scratch(1 << 30)), Argument, "give an array");
    assert_fails(poke::launch().on(device).grid([2], scratch(-1)), Shape, "too many elements");

    let (share, poke) = (share::kernel().unwrap().launch(), poke::kernel().unwrap().launch());
    assert_fails(share.map(args![&vector]), Argument, "was given 1");
    assert_fails(share.map(args![&vector, &array([1.0f32], device)]), DType, "input 1 is f32, not i32");
    assert_fails(share.map(args![&vector, 0.5]), DType, "0.5");
    assert_fails(share.grid([3], args![&vector]), Argument, "not u64");
    assert_fails(poke.rows(args![0, &vector]), Argument, "give `&mut`");
    assert_fails(poke.rows(args![0, &mut array([1u8], device)]), DType, "holds u8");
}
