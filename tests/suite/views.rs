//! Views.

use fastrand::Rng;
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, Slice};

use crate::support::{Data, Layout, array, assert_fails, counting, cpu, literals};

#[test]
fn ranges_follow_python() {
    let x = counting(&[6], &cpu());
    let cases: [([Slice; 1], &[i32]); 13] = [
        (s![1..4], &[1, 2, 3]),
        (s![-2..], &[4, 5]),
        (s![..-4], &[0, 1]),
        (s![-40..40;4], &[0, 4]),
        (s![4..2], &[]),
        (s![..;-1], &[5, 4, 3, 2, 1, 0]),
        (s![5..2;-1], &[5, 4, 3]),
        (s![40..-40;-4], &[5, 1]),
        (s![-40..;-1], &[]),
        (s![3..=-1], &[3, 4, 5]),
        (s![2..=0;-1], &[2, 1, 0]),
        (s![..;isize::MIN], &[5]),
        (s![1..usize::MAX;isize::MAX], &[1]),
    ];
    cases
        .into_iter()
        .for_each(|(entries, expected)| assert_eq!(x.slice(entries).to_vec().unwrap(), expected, "{entries:?}"));
}

#[test]
fn views_share_storage() {
    let x = counting(&[2, 3, 4], &cpu());
    let cases = [
        (x.slice(s![-1, NewAxis, ..;-2, 1]), vec![1, 2], vec![21, 13]),
        (x.slice(s![Ellipsis, 0]), vec![2, 3], vec![0, 4, 8, 12, 16, 20]),
        (x.permute([2, 0, -2]).unwrap().slice(s![1, .., 2]), vec![2], vec![9, 21]),
        (x.t().slice(s![3, 0]), vec![2], vec![3, 15]),
        (x.flip([0, 2]).unwrap().slice(s![0, 0]), vec![4], vec![15, 14, 13, 12]),
        (x.diagonal().unwrap(), vec![2, 3], vec![0, 5, 10, 12, 17, 22]),
        (x.slice(s![1]).diagonal().unwrap(), vec![3], vec![12, 17, 22]),
        (x.slice(s![..1, 1..2, ..2]).squeeze(..).unwrap().insert_axis(-1).unwrap(), vec![2, 1], vec![4, 5]),
        (x.slice(s![0, 0, 1..3]).broadcast_to([2, 2]).unwrap(), vec![2, 2], vec![1, 2, 1, 2]),
        (x.slice(s![.., .., 1]).reshape([3, -1]).unwrap(), vec![3, 2], vec![1, 5, 9, 13, 17, 21]),
        (x.tensor_along_dimension(5, 1).unwrap(), vec![3], vec![13, 17, 21]),
        (x.tensor_along_dimension(1, [2, 0]).unwrap(), vec![2, 4], vec![4, 5, 6, 7, 16, 17, 18, 19]),
        (x.axis_iter(-1).unwrap().last().unwrap(), vec![2, 3], vec![3, 7, 11, 15, 19, 23]),
    ];
    for (view, shape, elements) in cases {
        assert_eq!((view.shape(), view.to_vec().unwrap()), (&shape[..], elements));
        assert!(view.shares_storage(&x));
    }
    assert_eq!(x.tensors_along_dimension(1).unwrap().len(), 8);
}

#[test]
fn reshape_keeps_c_order_whatever_the_layout() {
    let shapes: [&[usize]; 7] = [&[24], &[4, 6], &[6, 4], &[2, 3, 4], &[3, 1, 8], &[2, 2, 2, 3], &[1, 12, 2, 1]];
    let rng = &mut Rng::with_seed(11);
    for (from, layout) in shapes.into_iter().flat_map(|shape| Layout::ALL.map(|layout| (shape, layout))) {
        let x = layout.sample(rng, DType::U32, from, Data::Wild).on(&cpu());
        for to in shapes {
            let reshaped = x.reshape(to).unwrap();
            assert_eq!((reshaped.shape(), literals(&reshaped)), (to, literals(&x)), "{layout:?} {from:?}");
            assert!(reshaped.shares_storage(&x) || !matches!(layout, Layout::Dense | Layout::Reversed));
        }
    }
}

#[test]
fn bad_views_are_errors() {
    let x = counting(&[2, 3], &cpu());
    assert_fails(x.reshape([4, 2]), ErrorKind::Shape, "the 6 elements of the shape [2, 3] do not fill [4, 2]");
    assert_fails(x.reshape([-1, -1]), ErrorKind::Shape, "only one length may be -1");
    assert_fails(x.permute([0]), ErrorKind::Axis, "name each axis once");
    assert_fails(x.permute([1, 1]), ErrorKind::Axis, "twice");
    assert_fails(x.squeeze(0), ErrorKind::Axis, "does not have length 1");
    assert_fails(x.insert_axis(3), ErrorKind::Axis, "use -3 to 2");
    assert_fails(x.broadcast_to([3]), ErrorKind::Shape, "does not broadcast to [3]");
    assert_fails(x.broadcast_to([1 << 62, 2, 3]), ErrorKind::Shape, "too many elements");
    assert_fails(x.tensor_along_dimension(2, 1), ErrorKind::Index, "has 2 tensors");
    assert_fails(x.get([0, 3]), ErrorKind::Index, "the index 3 is outside axis 1");
    assert_fails(x.get([0]), ErrorKind::Index, "one number for each axis");
    assert_fails(x.get([usize::MAX, 0]), ErrorKind::Index, "outside axis 0");
    assert_fails(array(1, &cpu()).reshape([1; 33]), ErrorKind::Shape, "at most 32");
}

#[test]
#[should_panic(expected = "slice: the index -3 is outside axis 0 of the shape [2, 3]")]
fn a_bad_slice_panics() {
    let _ = counting(&[2, 3], &cpu()).slice(s![-3]);
}
