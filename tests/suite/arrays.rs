//! Constructors, access, comparison and printing.

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::reference;
use crate::support::{array, assert_fails, counting, cpu, on_each_backend};

fn constructors(device: &Device) {
    assert_eq!(
        NDArray::from_vec_in(Order::Fortran, vec![1, 2, 3, 4, 5, 6], [2, 3], device).unwrap(),
        array([[1, 3, 5], [2, 4, 6]], device)
    );
    assert_eq!(NDArray::<u8>::eye(2, device).unwrap().to_vec().unwrap(), [1, 0, 0, 1]);
    assert_eq!(NDArray::<bool>::ones([2], device).unwrap().to_vec().unwrap(), [true; 2]);
    assert_eq!(NDArray::<bf16>::zeros([], device).unwrap().item().unwrap(), bf16::ZERO);
    assert_eq!(
        NDArray::from_fn([2, 2], device, |at| (10 * at[0] + at[1]) as u16).unwrap().to_vec().unwrap(),
        [0, 1, 10, 11]
    );
    assert_eq!(NDArray::arange(100i8, -128, -90, device).unwrap().to_vec().unwrap(), [100, 10, -80]);
    assert_eq!(
        NDArray::arange(u64::MAX - 2, u64::MAX, 1, device).unwrap().to_vec().unwrap(),
        [u64::MAX - 2, u64::MAX - 1]
    );
    assert_eq!(NDArray::arange(0.0, 1.0, 0.25, device).unwrap().to_vec().unwrap(), [0.0, 0.25, 0.5, 0.75]);
    for (stop, step, len) in
        [(1.0f32, 0.01, 100), (0.3, 0.1, 3), (-0.6, -0.2, 3), (0.31, 0.1, 4), (2e7, 1.0, 20_000_000)]
    {
        assert_eq!(NDArray::arange(0.0, stop, step, device).unwrap().len(), len);
    }
    assert!(NDArray::arange(3, 3, 1, device).unwrap().is_empty());
    assert!(NDArray::arange(0, 100_001, 1, device).unwrap().iter().unwrap().eq(0..100_001));
    assert_eq!(
        NDArray::linspace(0.0, 0.3, 4, device).unwrap().to_vec().unwrap(),
        [0.0, 0.3 / 3.0, 0.3 / 3.0 * 2.0, 0.3]
    );
    assert_eq!(NDArray::linspace(2.0f32, 5.0, 1, device).unwrap().to_vec().unwrap(), [2.0]);
}

fn transfers_keep_elements_and_order(device: &Device) {
    let x = counting(&[3, 4], &cpu());
    for view in [x.clone(), x.t(), x.slice(s![..;-2, 1..]), x.slice(s![..0])] {
        let moved = view.to_device(device).unwrap().to_device(&reference::device()).unwrap().to_device(device).unwrap();
        assert_eq!(
            (moved.device(), moved.shape(), moved.to_vec().unwrap()),
            (device, view.shape(), view.to_vec().unwrap())
        );
    }
    assert!(x.t().to_device(device).unwrap().is_contiguous(Order::Fortran));
}

fn approximate_equality(device: &Device) {
    let x = array([1.0f32, 100.0, f32::INFINITY], device);
    let close = |other: [f32; 3], relative, absolute| x.all_close(&array(other, device), relative, absolute).unwrap();
    assert!(close([1.001, 100.1, f32::INFINITY], 2e-3, 0.0) && close([1.5, 100.0, f32::INFINITY], 0.0, 0.5));
    assert!(!close([1.001, 100.1, f32::INFINITY], 0.0, 2e-3) && !close([1.0, f32::INFINITY, f32::INFINITY], 1.0, 1.0));
    assert!(!close([f32::NAN, 100.0, f32::INFINITY], 1.0, 1.0));
    assert_fails(x.all_close(&x.slice(s![1..]), 0.0, 0.0), ErrorKind::Shape, "[3] and [2]");
}

fn printing_is_numpys(device: &Device) {
    assert_eq!(counting(&[2, 2, 3], device).to_string(), "[[[ 0  1  2]\n  [ 3  4  5]]\n\n [[ 6  7  8]\n  [ 9 10 11]]]");
    assert_eq!(array([1.0f32, -2.5, 0.1, f32::NAN], device).to_string(), "[ 1.  -2.5  0.1  nan]");
    assert_eq!(array([1.5e-7, 20.0], device).to_string(), "[1.5e-07 2.0e+01]");
    assert_eq!(format!("{:.2}", array([1.0 / 3.0, 2.0], device)), "[0.33 2.  ]");
    assert_eq!(array([1e-5, 1e100], device).to_string(), "[1.e-005 1.e+100]");
    assert_eq!(format!("{} {:.2}", array(3.0, device), array(1.0 / 3.0, device)), "3.0 0.33");
    assert_eq!(counting(&[2000], device).to_string(), "[   0    1    2 ... 1997 1998 1999]");
    let lines = counting(&[100, 100], device).to_string();
    assert_eq!(
        lines.lines().skip(2).take(3).collect::<Vec<_>>(),
        [" [ 200  201  202 ...  297  298  299]", " ...", " [9700 9701 9702 ... 9797 9798 9799]"]
    );
    assert!(counting(&[30], device).to_string().ends_with(" 22 23\n 24 25 26 27 28 29]"));
    assert_eq!(format!("{:?}", array(true, device)), format!("true, shape=[], dtype=bool, device={}", device.name()));
}

fn impossible_sizes_are_errors(device: &Device) {
    assert_fails(NDArray::<f32>::zeros([1 << 40, 1 << 40], device), ErrorKind::Shape, "too many elements");
    assert_fails(NDArray::<f32>::zeros([1 << 50], device), ErrorKind::OutOfMemory, "no room");
    assert_fails(NDArray::from_fn([1 << 50], device, |_| 0), ErrorKind::OutOfMemory, "no room");
    assert_fails(NDArray::arange(0.0, 1e300, 1.0, device), ErrorKind::Shape, "too many elements");
    assert_eq!(NDArray::<f32>::ones([3], device).unwrap().sum(..).item().unwrap(), 3.0);
}

on_each_backend!(
    constructors,
    transfers_keep_elements_and_order,
    approximate_equality,
    printing_is_numpys,
    impossible_sizes_are_errors
);

#[test]
fn bad_constructor_arguments_are_errors() {
    assert_fails(NDArray::from_vec(vec![1; 5], [2, 3], &cpu()), ErrorKind::Shape, "needs 6 elements, not 5");
    assert_fails(NDArray::from_nested(&vec![vec![1, 2], vec![3]], &cpu()), ErrorKind::Shape, "ragged");
    assert_fails(NDArray::arange(0, 5, 0, &cpu()), ErrorKind::Argument, "has no end");
    assert_fails(counting(&[2], &cpu()).erase().typed::<f32>(), ErrorKind::DType, "holds i32, not f32");
    assert_fails(counting(&[2], &cpu()).item(), ErrorKind::Shape, "has 2 elements");
}

#[test]
fn a_vec_is_taken_over() {
    let elements = vec![1.0; 9];
    let address = elements.as_ptr();
    assert_eq!(NDArray::from_vec(elements, [3, 3], &cpu()).unwrap().as_slice().unwrap().as_ptr(), address);
}
