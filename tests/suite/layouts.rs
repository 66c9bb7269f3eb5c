//! The planner and the loops, at sizes that need tiles, threads and splits, against plain index arithmetic.

use fastrand::Rng;
use nd4rs::cpu::CpuOptions;
use nd4rs::prelude::*;
use nd4rs::{Element, Number};

use crate::support::{Data, Layout, assert_same, cpu, on_each_backend, random};

/// A small whole number for each index, so that every dtype holds it and sums are exact.
fn pattern(index: &[usize], salt: usize) -> i64 {
    (index.iter().fold(salt, |hash, &at| (hash ^ at).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 7) % 61) as i64
}

/// The pattern in an array whose axes are randomly ordered, stepped, offset and reversed in memory.
fn scrambled<T: Element>(rng: &mut Rng, shape: &[usize], salt: usize, device: &Device) -> NDArray<T> {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let plain = rng.bool();
    let cuts: Vec<(usize, isize)> = shape
        .iter()
        .map(|_| if plain { (0, 1) } else { (rng.usize(..2), [1, 1, 1, 1, -1, 2][rng.usize(..6)]) })
        .collect();
    let stored: Vec<usize> =
        order.iter().map(|&axis| cuts[axis].0 + shape[axis] * cuts[axis].1.unsigned_abs()).collect();
    let mut index = vec![0; shape.len()];
    let base = NDArray::<T>::from_fn(stored, device, |at| {
        for (&axis, &at) in order.iter().zip(at) {
            let (skip, step) = cuts[axis];
            index[axis] =
                if step < 0 { (shape[axis] - 1).wrapping_sub(at) } else { at.wrapping_sub(skip) / step as usize };
        }
        pattern(&index, salt).cast()
    });
    let inverse: Vec<usize> =
        (0..shape.len()).map(|axis| order.iter().position(|&other| other == axis).unwrap()).collect();
    let entry =
        |&(skip, step): &(usize, isize)| if step < 0 { s![-1 - skip as isize..;-1][0] } else { s![skip..;step][0] };
    base.unwrap().permute(inverse).unwrap().slice(cuts.iter().map(entry).collect::<Vec<_>>())
}

const SHAPES: [&[usize]; 14] = [
    &[70_001],
    &[300, 257],
    &[20_001, 3],
    &[3, 20_001],
    &[9001, 2],
    &[4, 9001],
    &[5003, 10],
    &[40, 4100],
    &[1100, 40],
    &[30, 32, 70],
    &[900, 5, 4],
    &[3, 700, 17],
    &[2, 2, 3001, 2],
    &[3, 2, 3, 2, 3, 2, 3, 2, 5],
];

fn check_maps<T: Number>(rng: &mut Rng, shape: &[usize], device: &Device) {
    let narrowed: Vec<usize> = shape.iter().map(|&len| if rng.u8(..3) == 0 { 1 } else { len }).collect();
    let (x, y) = (scrambled::<T>(rng, shape, 1, device), scrambled::<T>(rng, &narrowed, 2, device));
    let y_at = |at: &[usize]| pattern(&at.iter().zip(&narrowed).map(|(at, len)| at % len).collect::<Vec<_>>(), 2);
    let expected = NDArray::<T>::from_fn(shape, &cpu(), |at| (pattern(at, 1) + y_at(at)).cast()).unwrap();
    let label = format!("{} {shape:?} with the strides {:?} and {:?}", T::DTYPE, x.strides(), y.strides());
    assert_same(&(&x + &y), &expected, 0.0, &label);
    let mut target = scrambled::<T>(rng, shape, 3, device);
    y.write_into(&mut target).add(&x);
    assert_same(&target, &expected, 0.0, &label);
    let mut x = x;
    x += &y;
    assert_same(&x, &expected, 0.0, &label);
}

fn check_reductions<T: Number>(rng: &mut Rng, shape: &[usize], device: &Device) {
    let x = scrambled::<T>(rng, shape, 1, device);
    let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..shape.len()).partition(|_| rng.u8(..5) < 3);
    let flat = |at: &[usize], axes: &[usize]| axes.iter().fold(0, |flat, &axis| flat * shape[axis] + at[axis]);
    let results: usize = kept.iter().map(|&axis| shape[axis]).product();
    let (mut sums, mut best) = (vec![0; results], vec![(-1, 0); results]);
    let _ = NDArray::from_fn(shape, &cpu(), |at| {
        let (value, result) = (pattern(at, 1), flat(at, &kept));
        sums[result] += value;
        best[result] = best[result].max((value, -(flat(at, &reduced) as i64)));
        false
    });
    let label = format!("{} {shape:?} with the strides {:?} over {reduced:?} on {device}", T::DTYPE, x.strides());
    let sum = x.sum(&reduced).erase();
    let expected = NDArray::from_vec(sums, sum.shape(), &cpu()).unwrap().cast_to(sum.dtype()).unwrap();
    assert_same(&sum, &expected, 0.0, &label);
    assert!(x.imax(&reduced).iter().unwrap().eq(best.iter().map(|best| -best.1)), "{label}");
}

fn maps_reach_every_element(device: &Device) {
    let rng = &mut Rng::with_seed(3);
    for shape in SHAPES {
        for check in [check_maps::<u8>, check_maps::<f16>, check_maps::<f32>, check_maps::<f32>, check_maps::<i64>] {
            check(rng, shape, device);
        }
    }
}

fn reductions_reach_every_item(device: &Device) {
    let rng = &mut Rng::with_seed(4);
    for shape in SHAPES.into_iter().flat_map(|shape| [shape; 3]) {
        for check in
            [check_reductions::<u8>, check_reductions::<bf16>, check_reductions::<f32>, check_reductions::<f64>]
        {
            check(rng, shape, device);
        }
    }
}

fn outputs_beyond_the_cache_are_whole(device: &Device) {
    let (rows, columns) = (2051, 1539);
    let x = NDArray::<i32>::arange(0, rows * columns, 1, device).unwrap().reshape([rows, columns]).unwrap();
    assert!((&x + 1).iter().unwrap().eq(1..=rows * columns));
    assert!(
        x.t()
            .contiguous(Order::C)
            .unwrap()
            .iter()
            .unwrap()
            .eq((0..columns).flat_map(|j| (0..rows).map(move |i| i * columns + j)))
    );
    let halves = NDArray::full([7_000_003], 1.5f32, device).unwrap().cast::<f16>();
    assert!(halves.iter().unwrap().all(|x| x == f16::from_f32(1.5)));
}

fn large_reductions_read_every_stream(device: &Device) {
    for (rows, columns) in [(67, 40_003), (64, 1 << 15), (1301, 2051), (9001, 301), (60_001, 41)] {
        let x = NDArray::<i32>::arange(0, rows * columns, 1, device).unwrap().reshape([rows, columns]).unwrap();
        let (rows, columns) = (i64::from(rows), i64::from(columns));
        let row_sums = (0..rows).map(|row| row * columns * columns + columns * (columns - 1) / 2);
        assert!(x.sum(1).iter().unwrap().eq(row_sums));
        assert!(
            x.sum(0).iter().unwrap().eq((0..columns).map(|column| column * rows + columns * rows * (rows - 1) / 2))
        );
        // Each row and column has many zeros, of which the first counts.
        let x = x % 13;
        assert!(x.imin(1).iter().unwrap().eq((0..rows).map(|row| (-row * columns).rem_euclid(13))));
        let first_zero = |column: i64| (0..rows).find(|row| (row * columns + column) % 13 == 0).unwrap();
        assert!(x.imin(0).iter().unwrap().eq((0..columns).map(first_zero)));
    }
}

fn all_pairs_reach_every_pair(device: &Device) {
    let rng = &mut Rng::with_seed(5);
    for [m, n, depth] in [[131, 1100, 5], [67, 70, 300], [1500, 1501, 2]] {
        let [x, y] = [m, n].map(|rows| Layout::any(rng).sample(rng, DType::F32, &[rows, depth], Data::Tame).on(device));
        for op in Reduce3Op::all() {
            let expected = x.insert_axis(1).unwrap().reduce3(op, &y, 2).unwrap();
            assert_same(&x.all_pairs(op, &y).unwrap(), &expected, 2e-5, &format!("{op:?} of {m}, {n}, {depth}"));
        }
    }
}

fn reductions_repeat_bit_for_bit(device: &Device) {
    let x = random(&mut Rng::with_seed(6), DType::F64, &[700, 901], Data::Tame).to_device(device).unwrap();
    for axes in [vec![0], vec![1], vec![0, 1]] {
        let first = x.reduce(ReduceOp::Var, &axes).unwrap();
        (0..5).for_each(|_| assert_same(&x.reduce(ReduceOp::Var, &axes).unwrap(), &first, 0.0, "var"));
    }
}

on_each_backend!(
    maps_reach_every_element,
    reductions_reach_every_item,
    outputs_beyond_the_cache_are_whole,
    large_reductions_read_every_stream,
    all_pairs_reach_every_pair,
    reductions_repeat_bit_for_bit
);

#[test]
fn the_thread_count_changes_no_bit() {
    let x = random(&mut Rng::with_seed(7), DType::F64, &[700, 901], Data::Tame);
    let [one, many] =
        [1, 7].map(|threads| x.to_device(&CpuOptions { threads, ..Default::default() }.open().unwrap()).unwrap());
    for op in [ReduceOp::Sum.erase(), ReduceOp::Std.erase(), ReduceOp::Norm2.erase()] {
        for axes in [vec![0], vec![1], vec![0, 1]] {
            assert_same(&many.reduce(op, &axes).unwrap(), &one.reduce(op, &axes).unwrap(), 0.0, op.name());
        }
    }
}
