//! Writing to arrays.

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::support::{array, assert_fails, counting, cpu, on_each_backend};

fn overlapping_operands_are_read_before_they_are_written(device: &Device) {
    let n = 300;
    let mut x = counting(&[n, n], device);
    x += x.t();
    assert_eq!(x, NDArray::from_fn([n, n], device, |at| ((at[0] + at[1]) * (n + 1)) as i32).unwrap());

    let mut x = counting(&[5000], device);
    let earlier = x.slice(s![..-1]);
    let mut later = x.slice_mut(s![1..]);
    later += earlier;
    assert!(x.iter().unwrap().eq((0..5000).map(|at| (2 * at - 1).max(0))));

    let mut x = counting(&[5000], device);
    x.assign(x.flip(0).unwrap()).unwrap();
    x.flip(0).unwrap().write_into(&mut x).neg();
    assert!(x.iter().unwrap().eq((0..5000).map(|at| -at)));
}

fn writing_changes_no_other_array(device: &Device) {
    let original = counting(&[2, 2], device);
    let (mut copy, mut stretched) = (original.clone(), original.slice(s![0]).broadcast_to([2, 2]).unwrap());
    copy.set([0, -1], 9).unwrap();
    stretched.slice_mut(s![0]).fill(7);
    assert_eq!(original, array([[0, 1], [2, 3]], device));
    assert_eq!(copy, array([[0, 9], [2, 3]], device));
    assert_eq!(stretched, array([[7, 7], [0, 1]], device));
}

fn a_transform_in_place_applies_once(device: &Device) {
    // Not a whole number of vectors, so the last one overlaps.
    let mut x = NDArray::<f32>::linspace(-3.0, 3.0, 1001, device).unwrap();
    let expected = x.exp();
    x.in_place().exp();
    assert_eq!(x, expected);
}

fn parts_of_a_mutable_view_are_written_apart(device: &Device) {
    let mut x = counting(&[2, 4], device);
    let (mut left, mut right) = x.view_mut().split_at(1, 2).unwrap();
    left += right.view();
    let snapshot = left.view().to_array().unwrap();
    left.view().write_into(right.reborrow().slice(s![.., 0])).max(1);
    std::thread::scope(|scope| {
        scope.spawn(|| left *= 10);
        scope.spawn(|| right.slice(s![.., 1]).fill(-1));
    });
    assert_eq!(x, array([[20, 40, 4, -1], [100, 120, 12, -1]], device));
    assert_eq!(snapshot, array([[2, 4], [10, 12]], device));
}

fn results_go_into_a_given_array(device: &Device) {
    let (x, mut out) = (counting(&[2, 3], device).cast::<f32>(), NDArray::<f32>::zeros([3, 4], device).unwrap());
    x.write_into(out.slice_mut(s![..;-1, 0])).sum(0);
    x.write_into(out.slice_mut(s![1.., 2..]).t()).all_pairs(Reduce3Op::Manhattan, &x).unwrap();
    assert_eq!(out, array([[7.0, 0.0, 0.0, 0.0], [5.0, 0.0, 0.0, 9.0], [3.0, 0.0, 9.0, 0.0]], device));
    let before = out.to_vec().unwrap();
    assert_fails(x.write_into(&mut out).reduce(ReduceOp::Sum, 0), ErrorKind::Shape, "the result has the shape [3]");
    assert_fails(x.write_into(&mut out).transform(TransformOp::Exp), ErrorKind::Shape, "does not broadcast to [3, 4]");
    assert_fails(out.in_place().transform(TransformOp::IsNan), ErrorKind::DType, "the result is bool");
    assert_eq!(out.to_vec().unwrap(), before);
}

on_each_backend!(
    overlapping_operands_are_read_before_they_are_written,
    writing_changes_no_other_array,
    a_transform_in_place_applies_once,
    parts_of_a_mutable_view_are_written_apart,
    results_go_into_a_given_array
);

#[test]
fn a_temporary_is_reused_and_a_unique_array_is_not_copied() {
    let x = counting(&[100], &cpu());
    let address = |x: &NDArray<i32>| x.as_slice().unwrap().as_ptr();
    let temporary = &x + 1;
    let before = address(&temporary);
    let mut result = -(&x - 2 * temporary);
    result += 1;
    result.slice_mut(s![..1]).fill(3);
    assert_eq!(address(&result), before);
    assert!(result.iter().unwrap().eq(3..103));
    assert_ne!(address(&(x.clone() + 1)), address(&x));
}

#[test]
fn a_users_slice_is_borrowed_and_never_written_unasked() {
    let (elements, mut results) = ([1, 2, 3, 4], [0; 4]);
    let mut view = View::from_slice(&elements, [2, 2], &cpu()).unwrap();
    assert_eq!(view.as_slice().unwrap().as_ptr(), elements.as_ptr());
    assert!(!view.to_array().unwrap().shares_storage(&view) && !view.cast::<i32>().shares_storage(&view));
    view.in_place().neg();
    view.write_into(ViewMut::from_slice(&mut results, [2, 2], &cpu()).unwrap().t()).mul(2);
    assert_eq!((elements, results), ([1, 2, 3, 4], [-2, -6, -4, -8]));
    let whole = ViewMut::from_slice(&mut results, [2, 2], &cpu()).unwrap();
    assert_eq!(whole.into_slice().unwrap(), [-2, -6, -4, -8]);
    assert!(ViewMut::from_slice(&mut results, [2, 2], &cpu()).unwrap().t().into_slice().is_none());
}
