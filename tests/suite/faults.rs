//! Integer division by zero, which a device may report late.

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::reference;
use crate::support::{array, assert_fails, cpu, gpu, on_each_backend};

#[track_caller]
fn assert_spoilt<T>(result: nd4rs::Result<T>) {
    assert_fails(result, ErrorKind::DivisionByZero, "div: integer division by zero");
}

/// For a device on which the division itself succeeds.
fn check_late_fault(device: &Device) {
    let (x, zero_inside) = (array([6, 7, 8], device), array([1, 0, 2], device));
    let mut spoilt = &x / &zero_inside;
    let (unrelated, sound) = (&x / 2, &x + 1);
    assert_spoilt(spoilt.to_vec());
    assert_spoilt(spoilt.get(0));
    assert_spoilt(spoilt.to_device(&cpu()));
    assert_spoilt((&spoilt + &sound).cast::<f32>().exp().t().sum(..).item());
    assert_spoilt(
        spoilt.cast::<f32>().reshape([3, 1]).and_then(|rows| rows.all_pairs(Reduce3Op::Dot, &rows)?.to_vec()),
    );
    assert!(spoilt.to_string().contains("division by zero"));
    assert_eq!((unrelated.to_vec().unwrap(), sound.to_vec().unwrap()), (vec![3, 3, 4], vec![7, 8, 9]));

    let mut partly = x.clone();
    partly.slice_mut(s![..1]).assign(spoilt.slice(s![..1])).unwrap();
    assert_spoilt(partly.to_vec());
    assert_eq!(x.to_vec().unwrap(), [6, 7, 8]);

    // The fault outlives many clean launches, before it and after.
    let clean_rounds = |start: NDArray<i32>| (0..100).fold(start, |value, _| value / 1);
    assert_spoilt(clean_rounds(clean_rounds(x.clone()) + &spoilt).to_vec());
    assert_eq!(clean_rounds(x.clone()).to_vec().unwrap(), [6, 7, 8]);

    let mut part = (&x / &zero_inside).slice(s![1..]);
    part.assign(4).unwrap();
    assert_eq!(part.to_vec().unwrap(), [4, 4]);

    spoilt += 1;
    assert_spoilt(spoilt.to_vec());
    spoilt.fill(5);
    assert_eq!(spoilt.to_vec().unwrap(), [5, 5, 5]);
}

#[test]
fn a_late_fault_spoils_only_what_depends_on_it() {
    check_late_fault(&reference::device());
}

#[test]
fn a_late_fault_spoils_only_what_depends_on_it_on_cuda() {
    gpu().iter().for_each(check_late_fault);
}

fn check_in_place_division(device: &Device) {
    let (mut x, zero_inside) = (array([6, 7, 8], device), array([2, 0, 2], device));
    assert_spoilt(x.in_place().pairwise(PairwiseOp::Div, &zero_inside));
    let copy = x.clone();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| x /= &zero_inside)).is_err());
    assert_eq!((x.to_vec().unwrap(), copy.to_vec().unwrap()), (vec![6, 7, 8], vec![6, 7, 8]));
    x /= 2;
    assert_eq!(x.to_vec().unwrap(), [3, 3, 4]);
}

#[test]
fn a_late_fault_in_place_loses_nothing() {
    check_in_place_division(&reference::device());
}

fn a_fault_in_place_loses_nothing(device: &Device) {
    check_in_place_division(device);
}

fn every_integer_division_faults(device: &Device) {
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.is_integer()) {
        let mut y = NDArray::<u8>::ones([200_003], device).unwrap();
        y.set(-2, 0).unwrap();
        let y = y.cast_to(dtype).unwrap();
        for op in [PairwiseOp::Div, PairwiseOp::Rem, PairwiseOp::FloorDiv, PairwiseOp::Mod, PairwiseOp::Rdiv] {
            let read = |y: &DynArray| y.pairwise(op, y)?.to_device(&reference::device());
            assert_fails(read(&y), ErrorKind::DivisionByZero, op.name());
            assert_eq!(read(&y.slice(s![..-2])).unwrap().len(), 200_001);
        }
    }
}

on_each_backend!(a_fault_in_place_loses_nothing, every_integer_division_faults);
