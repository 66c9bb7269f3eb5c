//! Sparse products and deliveries, against plain Rust.

use fastrand::Rng;
use nd4rs::ErrorKind;
use nd4rs::plan::Plan;
use nd4rs::prelude::*;
use nd4rs::sparse::{Csr, Delivery};

use crate::support::{array, assert_fails, assert_same, on_each_backend};

/// Rows, columns and values, with places that repeat. The values are multiples of 1/8, so that all sums are exact.
fn entries(rng: &mut Rng, [rows, columns]: [usize; 2], count: usize) -> (Vec<u32>, Vec<i64>, Vec<f64>) {
    let entry = |_| (rng.u32(..rows as u32), rng.i64(0..columns as i64), f64::from(rng.i32(-40..40)) / 8.0);
    (0..count).map(entry).collect()
}

fn products_of<T: Real>(device: &Device) {
    let rng = &mut Rng::with_seed(3);
    for (shape, count) in [([1, 1], 3), ([40, 7], 0), ([700, 90], 500), ([300, 200], 9000), ([5, 600], 4000)] {
        let (rows, columns, values) = entries(rng, shape, count);
        let weights = array(values.clone(), device).cast::<T>();
        let matrix =
            Csr::from_entries(shape, &array(rows.clone(), device), &array(columns.clone(), device), &weights).unwrap();
        for width in [1, 3, 4, 45] {
            let x = Vec::from_iter((0..shape[1] * width).map(|_| f64::from(rng.i32(-9..9))));
            let mut expected = vec![0.0; shape[0] * width];
            for (entry, at) in (0..count).flat_map(|entry| (0..width).map(move |at| (entry, at))) {
                expected[rows[entry] as usize * width + at] += values[entry] * x[columns[entry] as usize * width + at];
            }
            let on_device = |elements, rows| NDArray::from_vec(elements, [rows, width], device).unwrap().cast::<T>();
            let (x, expected) = (on_device(x, shape[1]), on_device(expected, shape[0]));
            assert_eq!(matrix.matmul(&x).unwrap(), expected);
            assert_eq!(matrix.matmul(&x.slice(s![.., -1])).unwrap(), expected.slice(s![.., -1]));
            assert_eq!(matrix.to_dense().unwrap().matmul(&x).unwrap(), expected);
        }
        let dense = matrix.to_dense().unwrap();
        assert_eq!(matrix.transposed().unwrap().to_dense().unwrap(), dense.t());
        assert_eq!(Csr::from_dense(&dense).unwrap().to_dense().unwrap(), dense);
        let again = Csr::from_parts(shape[1], matrix.starts(), matrix.columns(), matrix.values()).unwrap();
        assert_eq!(again.with_values(&-matrix.values()).unwrap().to_dense().unwrap(), -&dense);
    }
}

fn products_are_those_of_the_entries(device: &Device) {
    products_of::<f32>(device);
    products_of::<f64>(device);

    // An f32 sum would stop growing at 2²⁴.
    let values = NDArray::from_fn([4001], device, |at| if at[0] == 0 { 16_777_216f32 } else { 1.0 }).unwrap();
    let zero = array([0], device);
    let matrix = Csr::from_entries([1, 1], &zero, &zero, &values).unwrap();
    assert_eq!(matrix.matmul(&array([1f32], device)).unwrap().item().unwrap(), 16_781_216.0);
}

fn deliveries_of<T: Real>(device: &Device) {
    let rng = &mut Rng::with_seed(4);
    for (shape, count, longest) in [([1, 1], 2, 1), ([9, 4], 0, 1), ([61, 30], 900, 5), ([203, 500], 40_000, 3)] {
        let (sources, targets, weights) = entries(rng, shape, count);
        let delays = Vec::from_iter((0..count).map(|_| rng.u8(1..=longest)));
        let on_device = (array(sources.clone(), device), array(targets.clone(), device), array(delays.clone(), device));
        let mut delivery =
            Delivery::new(shape, &on_device.0, &on_device.1, &array(weights.clone(), device).cast::<T>(), &on_device.2)
                .unwrap();
        let start =
            (delivery.clone(), array(vec![false; shape[0]], device), NDArray::zeros([shape[1]], device).unwrap());
        let mut plan =
            Plan::record(&start, |(delivery, fired, sums), _| delivery.deliver(fired)?.eval().map(|new| *sums = new))
                .unwrap();
        let mut due = vec![vec![0.0; shape[1]]; 20];
        for step in 0..12 {
            let fired = Vec::from_iter((0..shape[0]).map(|_| rng.usize(..4) < step % 5));
            for entry in (0..count).filter(|&entry| fired[sources[entry] as usize]) {
                due[step + usize::from(delays[entry])][targets[entry] as usize] += weights[entry];
            }
            let (fired, expected) = (array(fired, device), array(due[step + 1].clone(), device).cast::<T>());
            assert_eq!(delivery.deliver(&fired).unwrap().eval().unwrap(), expected);
            plan.state_mut().1 = fired;
            plan.run(1).unwrap();
            assert_eq!(plan.state().2, expected);
        }
    }
}

fn events_arrive_after_their_delays(device: &Device) {
    deliveries_of::<f32>(device);
    deliveries_of::<f64>(device);

    // Each target has a scale of its own, and a small weight survives large ones that cancel.
    let weights = array([[1e-30f32, 3e38, 1e9, 0.0], [3e-30, -1e38, -1e9, 0.0], [0.0, 0.0, 0.1, 0.0]], device);
    let sums = Delivery::of(&Csr::from_dense(&weights).unwrap()).unwrap().deliver(&array([true; 3], device)).unwrap();
    assert_same(
        &(sums * array([1e30, 1e-38, 1.0, 1.0], device)).eval().unwrap(),
        &array([4f32, 2.0, 0.1, 0.0], device),
        2e-7,
        "sums",
    );
}

fn bad_connections_are_refused(device: &Device) {
    let (pair, one, weight) = (array([0, 2], device), array([1], device), array([1f32], device));
    assert_fails(Csr::from_entries([2, 3], &pair, &pair, &weight), ErrorKind::Index, "row 2 is not in 0..2");
    assert_fails(Csr::from_entries([3, 3], &pair, &-&one, &weight), ErrorKind::Index, "column -1");
    assert_fails(Csr::from_entries([3, 1 << 32], &pair, &pair, &weight), ErrorKind::Shape, "at most");
    assert_fails(Csr::from_entries([3, 3], &pair, &array([0, 1, 2], device), &weight), ErrorKind::Shape, "[3]");
    assert_fails(Csr::from_parts(3, &array([0, 2, 1, 2], device), &pair, &weight), ErrorKind::Argument, "descend");
    assert_fails(Csr::from_parts(3, &array([0, 1], device), &pair, &weight), ErrorKind::Argument, "2 entries");
    let matrix = Csr::from_entries([3, 3], &pair, &pair, &weight).unwrap();
    assert_fails(matrix.matmul(&weight), ErrorKind::Shape, "3 rows");
    assert_fails(Delivery::new([3, 3], &pair, &pair, &weight, &pair), ErrorKind::Index, "delay 0");
    assert_fails(Delivery::new([3, 3], &pair, &pair, &(weight / 0.0), &one), ErrorKind::Argument, "not finite");
    assert_fails(Delivery::of(&matrix).unwrap().deliver(&array([true], device)), ErrorKind::Shape, "3 sources");
}

on_each_backend!(products_are_those_of_the_entries, events_arrive_after_their_delays, bad_connections_are_refused);
