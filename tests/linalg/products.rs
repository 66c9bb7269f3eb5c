//! `matmul`, `outer` and `tensordot`.

use fastrand::Rng;
use nd4rs::cpu::CpuOptions;
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, Precision};

use crate::support::*;

on_each_backend!(
    any_views_give_the_sums,
    every_small_size_is_right,
    every_loop_is_right,
    long_batches_are_right,
    vectors_lose_their_axis,
    no_digit_is_dropped,
    outer_and_tensordot_pair_the_right_axes,
    misfits_are_named,
);

fn numbers() -> impl Iterator<Item = DType> {
    DType::ALL.into_iter().filter(|&dtype| dtype != DType::Bool)
}

/// Integers of any bits, or floats that are small whole numbers, whose sums are exact in any order.
fn sample(rng: &mut Rng, dtype: DType, shape: &[usize], layout: Layout, device: &Device) -> DynArray {
    if dtype.is_integer() {
        return layout.sample(rng, dtype, shape, Data::Wild).on(device);
    }
    let whole = |x: &DynArray| (x.cast::<f32>() * 7.0 - 7.0).rint().cast_to(dtype).unwrap();
    layout.sample(rng, dtype, shape, Data::Tame).map(whole).on(device)
}

/// The product of stacks of matrices by its definition, in wrapping 64-bit integers.
fn expected(x: &DynArray, y: &DynArray) -> DynArray {
    let wide = |a: &DynArray| a.to_device(&cpu()).unwrap().cast::<i64>();
    let products = wide(x).insert_axis(-1).unwrap() * wide(y).insert_axis(-3).unwrap();
    products.sum(-2).cast_to(x.dtype()).unwrap()
}

#[track_caller]
fn check(rng: &mut Rng, dtype: DType, shapes: [&[usize]; 2], layouts: [Layout; 2], device: &Device) {
    let [x, y] = [0, 1].map(|at| sample(rng, dtype, shapes[at], layouts[at], device));
    let label = format!("{dtype} {shapes:?} {layouts:?}");
    let (got, expected) = (x.matmul(&y).unwrap(), expected(&x, &y));
    // A tolerance far below 1 lets only the sign of a zero differ.
    assert_same(&got, &expected, 1e-30, &label);
}

fn any_views_give_the_sums(device: &Device) {
    for seed in seeds(device, 0, 400, 400) {
        let rng = &mut Rng::with_seed(seed);
        let [m, k, n] = [(); 3].map(|()| rng.choice([0, 1, 1, 2, 3, 4, 4, 8, 13, 16, 17, 33, 70]).unwrap());
        let batches: [[&[usize]; 2]; 7] =
            [[&[], &[]], [&[], &[]], [&[3], &[3]], [&[3], &[]], [&[], &[2]], [&[3, 1], &[2]], [&[0], &[1]]];
        let [left, right] = rng.choice(batches).unwrap();
        let (dtype, layouts) = (rng.choice(numbers().collect::<Vec<_>>()).unwrap(), [(); 2].map(|()| Layout::any(rng)));
        check(rng, dtype, [&[left, &[m, k]].concat(), &[right, &[k, n]].concat()], layouts, device);
    }
}

fn every_small_size_is_right(device: &Device) {
    let rng = &mut Rng::with_seed(1);
    for dtype in [DType::F32, DType::F64, DType::F16, DType::I8] {
        for (m, n) in (1..=6).flat_map(|m| (1..=17).map(move |n| (m, n))) {
            let k = rng.usize(1..=9);
            check(rng, dtype, [&[5, m, k], &[5, k, n]], [Layout::Dense; 2], device);
        }
    }
}

fn every_loop_is_right(device: &Device) {
    let rng = &mut Rng::with_seed(2);
    let shapes: [[&[usize]; 2]; 9] = [
        [&[67, 300], &[300, 131]],
        [&[270, 35], &[35, 290]],
        [&[3, 1, 40, 100], &[2, 100, 24]],
        [&[6, 200], &[3, 200, 40]],
        [&[700, 120], &[120, 1]],
        [&[1, 120], &[120, 700]],
        [&[3, 1, 37], &[3, 37, 2100]],
        [&[3, 5000], &[5000, 1]],
        [&[1000, 7], &[7, 5]],
    ];
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64, DType::U8, DType::I16, DType::I32, DType::I64] {
        for shapes in shapes {
            let any = [Layout::any(rng), Layout::any(rng)];
            for layouts in [[Layout::Dense, Layout::Transposed], [Layout::Transposed, Layout::Offset], any] {
                check(rng, dtype, shapes, layouts, device);
            }
        }
    }
}

fn long_batches_are_right(device: &Device) {
    let rng = &mut Rng::with_seed(3);
    // More than a grid's axis takes, and enough to be stored past the cache.
    check(rng, DType::F64, [&[70_000, 4, 1], &[70_000, 1, 4]], [Layout::Dense; 2], device);
    check(rng, DType::F32, [&[70_000, 2, 33], &[1, 33, 2]], [Layout::Transposed, Layout::Dense], device);
    check(rng, DType::BF16, [&[300, 1, 3, 3], &[2, 3, 3]], [Layout::Reversed, Layout::Transposed], device);
    let deep: [&[usize]; 2] = [&[2, 1, 2, 1, 2, 1, 2, 3, 2], &[2, 1, 2, 1, 2, 1, 2, 3]];
    check(rng, DType::I32, deep, [Layout::Dense; 2], device);
}

fn vectors_lose_their_axis(device: &Device) {
    let (matrix, pair, triple) = (counting(&[2, 3], device), array([1, -1], device), array([1, 0, 2], device));
    assert_eq!(matrix.matmul(&triple).unwrap(), array([4, 13], device));
    assert_eq!(pair.matmul(&matrix).unwrap(), array([-3, -3, -3], device));
    assert_eq!(triple.matmul(&triple).unwrap(), array(5, device));
    let stack = counting(&[2, 2, 3], device);
    assert_eq!(stack.matmul(&triple).unwrap(), array([[4, 13], [22, 31]], device));
    assert_eq!(pair.matmul(&stack).unwrap(), array([[-3; 3]; 2], device));
}

fn no_digit_is_dropped(device: &Device) {
    let fine = NDArray::full([256, 256], 1.0 + 2f32.powi(-20), device).unwrap();
    let identity = NDArray::eye(256, device).unwrap();
    assert_eq!(fine.matmul(&identity).unwrap(), fine);
    assert_same(&fine.matmul_with(&identity, Precision::Tf32).unwrap(), &fine, 1e-3, "TF32");
    // A sum in f16 would stop at 2048, and the first half of this one would overflow.
    let ones = NDArray::<f16>::ones([20, 8192], device).unwrap();
    assert_eq!(ones.matmul(&ones.t()).unwrap(), NDArray::full([20, 20], f16::from_f32(8192.0), device).unwrap());
    let swing = NDArray::from_fn([8192, 20], device, |at| f16::from_f32(if at[0] < 4096 { 1024.0 } else { -1024.0 }));
    assert_eq!(ones.matmul(&swing.unwrap()).unwrap().cast::<f32>().norm_max(..).item().unwrap(), 0.0);
    for side in [3, 130] {
        let mut spoilt = NDArray::<f64>::ones([side, side], device).unwrap();
        spoilt.set([1, 2], f64::INFINITY).unwrap();
        let product = spoilt.matmul(&NDArray::zeros([side, side], device).unwrap()).unwrap();
        assert_eq!(product.is_nan().sum(1).to_vec().unwrap()[..3], [0, side as i64, 0]);
    }
}

fn outer_and_tensordot_pair_the_right_axes(device: &Device) {
    let outer = counting(&[2, 2], device).t().outer(&array([1, 10], device)).unwrap();
    assert_eq!(outer, array([[0, 0], [2, 20], [1, 10], [3, 30]], device));
    // The example of NumPy's manual.
    let (x, y) = (counting(&[3, 4, 5], device), counting(&[4, 3, 2], device));
    let expected = array([[4400, 4730], [4532, 4874], [4664, 5018], [4796, 5162], [4928, 5306]], device);
    assert_eq!(x.tensordot(&y, [1, 0], [0, 1]).unwrap(), expected);
    assert_eq!(x.tensordot(&y, [-3, -2], [1, 0]).unwrap(), expected);
    let none: [i32; 0] = [];
    assert_eq!(x.tensordot(&y, none, none).unwrap(), x.outer(&y).unwrap().reshape([3, 4, 5, 4, 3, 2]).unwrap());
    let empty = counting(&[2, 0], device);
    assert_eq!(empty.tensordot(&empty, 1, 1).unwrap(), array([[0; 2]; 2], device));
}

fn misfits_are_named(device: &Device) {
    let of = |shape: &[usize]| counting(shape, device);
    assert_fails(of(&[2, 3]).matmul(&of(&[2, 3])), ErrorKind::Shape, "matmul: the shapes [2, 3] and [2, 3] do not fit");
    assert_fails(of(&[2, 3]).matmul(&of(&[1, 3])), ErrorKind::Shape, "3 columns");
    assert_fails(of(&[]).matmul(&of(&[2])), ErrorKind::Shape, "`*`");
    assert_fails(of(&[2, 1, 1]).matmul(&of(&[3, 1, 1])), ErrorKind::Shape, "[2, 1, 1] and [3, 1, 1]");
    assert_fails(of(&[2]).erase().matmul(&of(&[2]).cast::<f32>().erase()), ErrorKind::DType, "i32 and f32");
    assert_fails(of(&[2]).equal(1).matmul(&of(&[2]).equal(1)), ErrorKind::DType, "bool");
    assert_fails(of(&[2]).matmul(&counting(&[2], &cpu())), ErrorKind::Device, "to_device");
    assert_fails(of(&[2, 3]).tensordot(&of(&[2, 3]), 0, 1), ErrorKind::Shape, "tensordot: the axes [0]");
    assert_fails(of(&[2, 2]).tensordot(&of(&[2, 2]), [0, 0], [0, 1]), ErrorKind::Axis, "twice");
}

#[test]
fn the_thread_count_changes_no_bit() {
    let devices = [1, 2, 5, 12].map(|threads| CpuOptions { threads, ..Default::default() }.open().unwrap());
    let rng = &mut Rng::with_seed(4);
    let shapes = [
        [130, 700, 131],
        [300, 600, 40],
        [40, 600, 300],
        [70, 1100, 70],
        [2001, 600, 1],
        [1, 600, 2001],
        [400, 700, 2],
    ];
    for [m, k, n] in shapes.into_iter().chain([[2, 700, 400], [700, 2, 701], [64, 600, 260], [150, 4000, 3]]) {
        for dtype in [DType::F32, DType::F64, DType::F16] {
            let x = rng.choice([Layout::Dense, Layout::Transposed]).unwrap().sample(rng, dtype, &[m, k], Data::Tame);
            for layout in [Layout::Dense, Layout::Transposed] {
                let y = layout.sample(rng, dtype, &[k, n], Data::Tame);
                let products = devices.each_ref().map(|device| x.on(device).matmul(&y.on(device)).unwrap());
                let label = format!("{dtype} {m} × {k} × {n}");
                products[1..].iter().for_each(|product| assert_same(product, &products[0], 0.0, &label));
            }
        }
    }
}

#[test]
fn a_backend_needs_no_loop_of_its_own() {
    let (device, rng) = (crate::reference::device(), &mut Rng::with_seed(5));
    for dtype in numbers() {
        let layouts = [Layout::any(rng), Layout::any(rng)];
        check(rng, dtype, [&[2, 1, 3, 4], &[3, 4, 2]], layouts, &device);
        check(rng, dtype, [&[2, 17, 2], &[2, 2, 18]], [Layout::Reversed, Layout::Broadcast], &device);
    }
    vectors_lose_their_axis(&device);
}

#[test]
fn a_backend_may_ask_for_padded_factors() {
    let (device, rng) = (crate::reference::device(), &mut Rng::with_seed(6));
    let shapes: [[&[usize]; 2]; 4] =
        [[&[17, 3], &[3, 20]], [&[17, 4], &[4, 18]], [&[2, 17, 5], &[5, 17]], [&[2, 17, 3], &[2, 3, 19]]];
    for (shapes, dtype) in shapes.into_iter().zip([DType::F64, DType::F16, DType::I8, DType::F32]) {
        for layouts in [[Layout::Dense, Layout::Transposed], [Layout::Broadcast; 2]] {
            check(rng, dtype, shapes, layouts, &device);
        }
    }
}

#[test]
fn large_odd_products_are_right_on_cuda() {
    let Some(device) = gpu() else { return };
    let rng = &mut Rng::with_seed(7);
    let [x, y] = [[2049, 2051], [2051, 2053]]
        .map(|shape| sample(rng, DType::F32, &shape, Layout::Dense, &device).cast::<f32>().sign().erase());
    let exact = x.matmul(&y).unwrap();
    for dtype in [DType::F64, DType::F16, DType::BF16] {
        let product = x.cast_to(dtype).unwrap().matmul(&y.cast_to(dtype).unwrap()).unwrap();
        assert!(product.is_contiguous(Order::C) && product == exact.cast_to(dtype).unwrap(), "{dtype}");
    }
    assert!(x.matmul_with(&y, Precision::Tf32).unwrap() == exact);
}

#[cfg(feature = "cuda")]
#[test]
fn our_own_loops_stand_in_for_cublas_on_cuda() {
    if gpu().is_some() {
        let device = nd4rs::cuda::Cuda::without_cublas(0).unwrap();
        every_loop_is_right(&device);
        long_batches_are_right(&device);
        no_digit_is_dropped(&device);
    }
}
