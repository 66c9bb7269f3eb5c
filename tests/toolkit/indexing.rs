//! Gathers, scatters and masks.

use fastrand::Rng;
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, Literal};

use crate::support::{Data, Layout, array, assert_fails, assert_same, counting, literals, on_each_backend};
use crate::{check, from_literals, lines};

fn indices(rng: &mut Rng, count: usize, len: usize, device: &Device) -> (NDArray<i64>, Vec<usize>) {
    let signed = Vec::from_iter((0..count).map(|_| rng.i64(-(len as i64)..len as i64)));
    let from_start = signed.iter().map(|index| index.rem_euclid(len as i64) as usize).collect();
    (NDArray::from_vec(signed, [count], device).unwrap(), from_start)
}

fn takes_copy_bits_from_any_layout(device: &Device) {
    let rng = &mut Rng::with_seed(1);
    let cases =
        [([1, 9, 1], 5000), ([3, 5, 1], 7), ([2, 40, 3], 0), ([1, 30, 64], 100), ([2, 3, 4100], 4), ([4, 6, 10], 20)];
    for (dtype, (shape, count)) in DType::ALL.into_iter().flat_map(|dtype| cases.map(|case| (dtype, case))) {
        let layout = if rng.bool() { Layout::Dense } else { Layout::any(rng) };
        let (x, (at, places)) =
            (layout.sample(rng, dtype, &shape, Data::Wild).on(device), indices(rng, count, shape[1], device));
        let (elements, taken) = (literals(&x), [shape[0], count, shape[2]]);
        let mut expected = vec![elements[0]; taken.iter().product()];
        for (from, to) in lines(shape).zip(lines(taken)) {
            to.iter().zip(&places).for_each(|(&to, &place)| expected[to] = elements[from[place]]);
        }
        assert!(literals(&x.take(&at, -2).unwrap()) == expected, "{dtype} {shape:?} {layout:?}");
        assert!(literals(&x.take_along_axis(&at.reshape([1, count, 1]).unwrap(), 1).unwrap()) == expected);
    }
    let x = counting(&[2, 3], device);
    check!(x.take(&array([[2u8], [0]], device), 1).unwrap(), [[[2], [0]], [[5], [3]]]);
    check!(x.take(&array(-1, device), 0).unwrap(), [3, 4, 5]);
    check!(x.take_along_axis(&array([[2, 0], [1, 1]], device), 1).unwrap(), [[2, 0], [4, 4]]);
}

fn scatters_take_repeats_in_order(device: &Device) {
    let rng = &mut Rng::with_seed(2);
    let cases = [
        ([1, 5, 1], 9),
        ([2, 7, 3], 1024),
        ([1, 1, 1], 40_000),
        ([2, 300, 17], 1500),
        ([1, 70_000, 1], 3000),
        ([1, 40, 1100], 3),
        ([1, 3, 2], 270_000),
        ([3, 50, 1], 2500),
        ([1, 300, 1], 140_000),
        ([1, 50, 70], 60),
        ([2, 5, 4], 90),
        ([1, 6, 8], 90),
        ([2, 7, 16], 700),
        ([3, 300, 2], 3500),
        ([2, 9000, 2], 2100),
    ];
    for (dtype, (shape, count)) in DType::ALL.into_iter().flat_map(|dtype| cases.map(|case| (dtype, case))) {
        let (spread, data) = ([shape[0], count, shape[2]], if dtype.is_float() { Data::Tame } else { Data::Wild });
        let (x, values) =
            [shape, spread].map(|shape| Layout::any(rng).sample(rng, dtype, &shape, data).on(device)).into();
        let ((at, places), news) = (indices(rng, count, shape[1], device), literals(&values));
        let mut put = literals(&x);
        let mut sums = Vec::from_iter(put.iter().map(|old| (old.get::<f64>(), old.get::<i64>())));
        for (to, from) in lines(shape).zip(lines(spread)) {
            for (&from, &place) in from.iter().zip(&places) {
                let sum = &mut sums[to[place]];
                (put[to[place]], *sum) =
                    (news[from], (sum.0 + news[from].get::<f64>(), sum.1.wrapping_add(news[from].get())));
            }
        }
        let label = format!("{count} into {dtype} {shape:?}");
        assert!(literals(&x.scatter(&at, &values, 1).unwrap()) == put, "{label}");
        if dtype != DType::Bool {
            let sums = Vec::from_iter(
                sums.iter().map(|&(float, whole)| if dtype.is_float() { Literal::from(float) } else { whole.into() }),
            );
            let added = x.scatter_add(&at, &values, 1).unwrap();
            assert_same(
                &added,
                &from_literals(dtype, &sums, &shape),
                if dtype == DType::F64 { 1e-13 } else { 0.0 },
                &label,
            );
            assert!(literals(&added) == literals(&x.scatter_add(&at, &values, 1).unwrap()), "{label} does not repeat");
        }
    }
}

/// Enough values for a GPU's threads to take several columns each, and to help with crowded rows. The sums are whole.
fn many_rows_are_added_to_a_small_target(device: &Device) {
    let rng = &mut Rng::with_seed(3);
    let shapes =
        [([1, 100, 7], 610_000), ([2, 9, 300], 7100), ([1, 300, 1], 9000), ([3, 20, 5], 4000), ([1, 200, 3], 5000)];
    let cases = shapes.into_iter().flat_map(|shape| [0, 6, 10].map(|crowded_tenths| (shape, crowded_tenths)));
    for (([outer, len, inner], count), crowded_tenths) in cases {
        let crowded = [0, len / 2, len - 1];
        let places = Vec::from_iter(
            (0..count).map(|_| if rng.u8(..10) < crowded_tenths { crowded[rng.usize(..3)] } else { rng.usize(..len) }),
        );
        let at = NDArray::from_vec(places.iter().map(|&place| place as i64).collect(), [count], device).unwrap();
        let x = counting(&[outer, len, inner], device);
        let values = counting(&[outer, count, inner], device) % 11;
        let mut sums = x.to_vec().unwrap();
        for (row, values) in values.to_vec().unwrap().chunks(inner).enumerate() {
            let start = (row / count * len + places[row % count]) * inner;
            sums[start..].iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        let added = x.cast::<f32>().scatter_add(&at, values.cast::<f32>(), 1).unwrap();
        assert!(
            added.iter().unwrap().eq(sums.iter().map(|&sum| sum as f32)),
            "{count} into {len} rows, {crowded_tenths}"
        );
    }
}

fn updates_in_place_reach_only_their_view(device: &Device) {
    let (mut x, at) = (counting(&[3, 4], device), array([1, -1, 1], device));
    let before = x.clone();
    x.slice_mut(s![..;2, 1..]).add_at(&at, 100, 1).unwrap();
    x.put(&at.slice(s![..1]), array([7, 8, 9, 10], device), 0).unwrap();
    check!(x, [[0, 1, 202, 103], [7, 8, 9, 10], [8, 9, 210, 111]]);
    assert_eq!(before, counting(&[3, 4], device));
}

fn an_index_out_of_range_is_an_error_that_loses_nothing(device: &Device) {
    let mut x = counting(&[3], device).cast::<f32>();
    let read = |result: nd4rs::Result<NDArray<f32>>| result?.to_vec();
    for (index, count) in [(3, 1), (-4, 2), (i64::MIN, 3000), (5, 4000), (i64::MAX, 1)] {
        let mut at = NDArray::<i64>::zeros([count], device).unwrap();
        at.set(-1, index).unwrap();
        assert_fails(read(x.take(&at, 0)), ErrorKind::Index, "out of range");
        assert_fails(read(x.scatter_add(&at, 1.0, 0)), ErrorKind::Index, "out of range");
        assert_fails(
            x.cast::<i32>().scatter_add(&at, 1, 0).and_then(|sums| sums.to_vec()),
            ErrorKind::Index,
            "out of range",
        );
        assert_fails(
            x.put(&at, 1.0, 0),
            ErrorKind::Index,
            &format!("the index {index} is out of range for an axis of length 3"),
        );
    }
    assert_fails(read(x.take(&array([u64::MAX], device), 0)), ErrorKind::Index, "out of range");
    assert_fails(x.slice(s![..0]).take(&array([0], device), 0), ErrorKind::Index, "length 0");
    assert_fails(counting(&[3, 0], device).take(&array([7], device), 0), ErrorKind::Index, "the index 7");
    assert_fails(x.take(&x, 0), ErrorKind::DType, "integers, not f32");
    assert_fails(x.scatter(&array([0, 1], device), &x, 0), ErrorKind::Shape, "[3] does not broadcast to [2]");
    check!(x, [0.0f32, 1.0, 2.0]);
}

fn masks_pick_in_c_order(device: &Device) {
    let rng = &mut Rng::with_seed(3);
    for (dtype, len) in DType::ALL.into_iter().zip([0, 1, 100, 2049, 70_001].into_iter().cycle()) {
        let x = Layout::any(rng).sample(rng, dtype, &[2, len], Data::Wild).on(device);
        for share in [0.0, 0.01, 0.5, 1.0] {
            let mask = NDArray::from_fn([len, 2], device, |_| rng.f64() < share).unwrap().t();
            let (picks, elements) = (mask.to_vec().unwrap(), literals(&x));
            let places = Vec::from_iter((0..picks.len()).filter(|&at| picks[at]));
            assert!(literals(&x.compress(&mask).unwrap()) == Vec::from_iter(places.iter().map(|&at| elements[at])));
            assert!(mask.flat_nonzero().unwrap().iter().unwrap().eq(places.iter().map(|&at| at as i64)));
        }
    }
    let (x, rows) = (counting(&[3, 2], device), array([true, false, true], device));
    check!(x.compress(&rows).unwrap(), [[0, 1], [4, 5]]);
    let [down, across] = x.greater(2).nonzero().unwrap().try_into().unwrap();
    check!(down, [1i64, 2, 2]);
    check!(across, [1i64, 0, 1]);
    assert_fails(x.t().compress(&rows), ErrorKind::Shape, "[3] does not span the first axes of [2, 3]");
}

fn masks_assign_and_find(device: &Device) {
    let mut x = counting(&[2, 3], device);
    x.assign_where(&x.less(2), -1).unwrap();
    x.assign_where(&array([false, false, true], device), array([[10], [20]], device)).unwrap();
    check!(x.clone(), [[-1, -1, 10], [3, 4, 20]]);
    let mask = x.t().less(4);
    x.view_mut().t().place(&mask, array([7, 8, 9], device)).unwrap();
    x.place(&array([false, true], device), 0).unwrap();
    assert_fails(x.place(&x.equal(0), array([1, 2], device)), ErrorKind::Shape, "[2] does not broadcast to [3]");
    check!(x.clone(), [[7, 9, 10], [0, 0, 0]]);

    let mask = x.greater(8);
    check!(mask.first_true(1).unwrap(), [1i64, -1]);
    check!(mask.last_true(1).unwrap(), [2i64, -1]);
    check!(mask.t().last_true(..).unwrap(), 4i64);
    check!(mask.slice(s![.., ..0]).first_true(1).unwrap(), [-1i64, -1]);
    let floats = array([[0.0, f32::NAN], [-0.0, 2.0]], device);
    check!(floats.count_nonzero(0).unwrap(), [0i64, 2]);
    check!(floats.replace_nan(5.0), [[0.0f32, 5.0], [-0.0, 2.0]]);
}

on_each_backend!(
    takes_copy_bits_from_any_layout,
    scatters_take_repeats_in_order,
    many_rows_are_added_to_a_small_target,
    updates_in_place_reach_only_their_view,
    an_index_out_of_range_is_an_error_that_loses_nothing,
    masks_pick_in_c_order,
    masks_assign_and_find,
);
