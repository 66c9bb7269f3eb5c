//! Running sums and products, and differences.

use fastrand::Rng;
use nd4rs::cpu::CpuOptions;
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, Literal};

use crate::support::{Data, Layout, array, assert_fails, assert_same, cpu, literals, on_each_backend, random};
use crate::{check, from_literals, lines};

fn check_scans(x: &DynArray) {
    let (elements, shape) = (literals(x), <[usize; 3]>::try_from(x.shape()).unwrap());
    for is_sum in [true, false] {
        let got = if is_sum { x.cumsum(1) } else { x.cumprod(1) }.unwrap();
        let mut expected = elements.clone();
        for line in lines(shape) {
            let (mut float, mut whole) = if is_sum { (0.0, 0) } else { (1.0, 1i64) };
            for at in line {
                let (a, b) = (elements[at].get::<f64>(), elements[at].get::<i64>());
                (float, whole) =
                    if is_sum { (float + a, whole.wrapping_add(b)) } else { (float * a, whole.wrapping_mul(b)) };
                expected[at] = if x.dtype().is_float() { Literal::from(float) } else { whole.into() };
            }
        }
        let tolerance = [0.0, 8e-3, 2e-7, 1e-11][x.dtype().size().ilog2() as usize];
        let label = format!("{} {shape:?}, sum: {is_sum}", x.dtype());
        assert_eq!(got.dtype(), ReduceOp::Sum.result_dtype(x.dtype()).unwrap());
        assert_same(&got, &from_literals(got.dtype(), &expected, &shape), tolerance, &label);
    }
}

fn scans_take_any_dtype_axis_and_layout(device: &Device) {
    let rng = &mut Rng::with_seed(1);
    let shapes = [[2, 0, 3], [1, 1, 1], [300, 5, 1], [7, 130, 1], [2, 1500, 1], [2, 9, 70], [1, 700, 19], [2, 5000, 3]];
    for (dtype, shape) in DType::ALL.into_iter().flat_map(|dtype| shapes.map(|shape| (dtype, shape))) {
        let data = if dtype.is_float() { Data::Tame } else { Data::Nonzero };
        check_scans(&Layout::any(rng).sample(rng, dtype, &shape, data).on(device));
    }
}

fn long_scans_lose_nothing(device: &Device) {
    for shape in [[1, 140_001, 1], [3, 40_000, 1], [4500, 300, 1]] {
        check_scans(&NDArray::from_fn(shape, device, |at| 2 * (at[1] as i64 % 1000) + 1).unwrap().erase());
    }
    // Over a thousand tiles on a GPU.
    let len = 4_500_003;
    let sums = NDArray::full([len], 0.1f32, device).unwrap().cumsum(0).unwrap();
    assert!(sums.iter().unwrap().zip(1..).all(|(sum, count)| sum == (f64::from(0.1f32) * f64::from(count)) as f32));
}

fn extremes_do_not_spoil_a_scan(device: &Device) {
    let inf = f64::INFINITY;
    check!(array([1.0, inf, 1.0, -inf], device).cumsum(0).unwrap(), [1.0, inf, inf, f64::NAN]);
    check!(array([1e17, 1.0, -1e17], device).cumsum(0).unwrap(), [1e17, 1e17, 1.0]);
    check!(array([1e300, 1e300, 1e-300, 1e-300], device).cumprod(0).unwrap(), [1e300, inf, 1e300, 1.0], 1e-15);
    let mut doubling = NDArray::full([50_000], 2.0f64, device).unwrap();
    doubling.set(0, 0.0).unwrap();
    assert_eq!(doubling.cumprod(0).unwrap().norm_max(..).item().unwrap(), 0.0);
}

fn differences_undo_sums(device: &Device) {
    let x = array([[1u8, 4, 2], [7, 4, 9]], device);
    check!(x.diff(1).unwrap(), [[3u8, 254], [253, 5]]);
    check!(x.cumsum(0).unwrap().diff(0).unwrap(), [[7u64, 4, 9]]);
    assert_eq!(x.slice(s![..0]).diff(0).unwrap().shape(), [0, 3]);
    assert_fails(x.cumsum(-3), ErrorKind::Axis, "cumsum");
}

#[test]
fn the_thread_count_changes_no_bit() {
    let rng = &mut Rng::with_seed(2);
    let (x, rows) =
        (random(rng, DType::F64, &[400, 999], Data::Tame), NDArray::from_fn([400], &cpu(), |_| rng.i32(0..3)).unwrap());
    let results = [1, 2, 5].map(|threads| {
        let device = CpuOptions { threads, ..Default::default() }.open().unwrap();
        let (x, rows) = (x.to_device(&device).unwrap(), rows.to_device(&device).unwrap());
        let sums = [x.reshape(-1).unwrap().cumsum(0), x.cumsum(0), x.slice(s![..3]).scatter_add(&rows, &x, 0)];
        sums.map(|sums| literals(&sums.unwrap()))
    });
    assert!(results[0] == results[1] && results[0] == results[2]);
}

on_each_backend!(
    scans_take_any_dtype_axis_and_layout,
    long_scans_lose_nothing,
    extremes_do_not_spoil_a_scan,
    differences_undo_sums
);
