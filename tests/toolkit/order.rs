//! Sorting, searching, quantiles and counting.

use std::cmp::Ordering;

use fastrand::Rng;
use nd4rs::prelude::*;
use nd4rs::{ErrorKind, Literal, Side};

use crate::support::{Data, Layout, array, assert_fails, assert_same, counting, literals, on_each_backend, sampler};
use crate::{check, from_literals, lines};

fn compare(a: Literal, b: Literal) -> Ordering {
    let (x, y) = (a.get::<f64>(), b.get::<f64>());
    match a.dtype() {
        DType::U64 => a.bits().cmp(&b.bits()),
        DType::I64 => a.get::<i64>().cmp(&b.get()),
        _ => x.partial_cmp(&y).unwrap_or(x.is_nan().cmp(&y.is_nan())),
    }
}

fn check_sorts(x: &DynArray, keeps: &[usize]) {
    let (elements, shape) = (literals(x), <[usize; 3]>::try_from(x.shape()).unwrap());
    for descending in [false, true] {
        let (mut values, mut positions) = (elements.clone(), vec![0i64; elements.len()]);
        for line in lines(shape) {
            let mut order = Vec::from_iter(0..line.len());
            let ranked = |a: usize, b: usize| compare(elements[line[a]], elements[line[b]]);
            order.sort_by(|&a, &b| if descending { ranked(b, a) } else { ranked(a, b) });
            line.iter().zip(order).for_each(|(&to, at)| (values[to], positions[to]) = (elements[line[at]], at as i64));
        }
        let label = format!("{} {shape:?}, descending: {descending}, on {}", x.dtype(), x.device());
        let (sorted, order) =
            if descending { (x.sort_descending(1), x.argsort_descending(1)) } else { (x.sort(1), x.argsort(1)) };
        let (sorted, order) = (sorted.unwrap(), order.unwrap());
        assert!(literals(&sorted) == values, "the values of {label}");
        assert!(order.to_vec().unwrap() == positions, "the positions of {label}");
        for &k in keeps.iter().filter(|&&k| k <= shape[1]) {
            let (best, places) = if descending { x.top_k(k, 1) } else { x.bottom_k(k, 1) }.unwrap();
            assert!(literals(&best) == literals(&sorted.slice(s![.., ..k])), "the first {k} values of {label}");
            assert!(places == order.slice(s![.., ..k]), "the first {k} positions of {label}");
        }
    }
}

fn sorts_are_stable_for_any_dtype_and_layout(device: &Device) {
    let rng = &mut Rng::with_seed(1);
    let shapes = [
        [1, 0, 2],
        [3, 1, 1],
        [70, 7, 2],
        [5, 33, 1],
        [9, 256, 1],
        [2, 700, 2],
        [1, 2048, 1],
        [3, 2049, 1],
        [1, 9001, 1],
    ];
    let (cases, mut is_sampled) = (DType::ALL.map(|dtype| shapes.map(|shape| (dtype, shape))), sampler());
    for (dtype, shape) in cases.into_iter().flatten().filter(|_| is_sampled()) {
        let data = if rng.bool() { Data::Wild } else { Data::Tied };
        check_sorts(&Layout::any(rng).sample(rng, dtype, &shape, data).on(device), &[0, 1, 10, 32, 33, 300]);
    }
}

fn short_lines_of_every_length_are_sorted(device: &Device) {
    let rng = &mut Rng::with_seed(4);
    for len in 1..=260 {
        for (dtype, data) in [(DType::F32, Data::Wild), (DType::U32, Data::Tied), (DType::U64, Data::Wild)] {
            check_sorts(&Layout::Dense.sample(rng, dtype, &[2, len, 1], data).on(device), &[]);
        }
    }
}

fn long_lines_are_sorted_whatever_their_values(device: &Device) {
    let rng = &mut Rng::with_seed(2);
    let mut is_sampled = sampler();
    let mut check_sample = |x: &DynArray, keeps: &[usize]| {
        if is_sampled() {
            check_sorts(x, keeps);
        }
    };
    for (dtype, data) in
        [(DType::F32, Data::Wild), (DType::F64, Data::Tame), (DType::I64, Data::Tied), (DType::U8, Data::Wild)]
    {
        check_sample(&Layout::Dense.sample(rng, dtype, &[1, 150_001, 1], data).on(device), &[7, 1000]);
    }
    // Rising, constant, and nearly all in one bucket.
    for element in [|at: i64| at, |_| 7, |at| if at == 5 { i64::MIN } else { at * 7919 % 1000 }] {
        check_sample(&NDArray::from_fn([1, 70_000, 1], device, |at| element(at[1] as i64)).unwrap().erase(), &[20]);
    }
    // Only the least and the greatest keys, and a peak in the middle.
    for element in [|at: u32| (at % 3 % 2).wrapping_neg(), |_| u32::MAX, |_| 0, |at: u32| at.min(30_000 - at) << 12] {
        check_sample(&NDArray::from_fn([1, 30_000, 1], device, |at| element(at[1] as u32)).unwrap().erase(), &[]);
    }
}

fn searches_count_what_is_below(device: &Device) {
    let rng = &mut Rng::with_seed(3);
    for (dtype, len) in DType::ALL.into_iter().zip([0, 1, 2, 77, 64].into_iter().cycle()) {
        let sorted = Layout::any(rng).sample(rng, dtype, &[3, len], Data::Tied).on(device).sort(1).unwrap();
        let values = Layout::any(rng).sample(rng, dtype, &[3, 21], Data::Tied).on(device);
        let rows = literals(&sorted);
        for (side, limit) in [(Side::Left, Ordering::Less), (Side::Right, Ordering::Equal)] {
            let count = |row: usize, value| {
                rows[row * len..][..len].iter().filter(|&&own| compare(own, value) <= limit).count() as i64
            };
            let counts = |row: &dyn Fn(usize) -> usize| {
                Vec::from_iter(literals(&values).into_iter().enumerate().map(|(at, value)| count(row(at), value)))
            };
            assert_eq!(sorted.searchsorted(&values, side).unwrap().to_vec().unwrap(), counts(&|at| at / 21));
            assert_eq!(sorted.slice(s![2]).searchsorted(&values, side).unwrap().to_vec().unwrap(), counts(&|_| 2));
        }
    }
    let x = counting(&[2, 3], device);
    assert_fails(x.searchsorted(&x.t(), Side::Left), ErrorKind::Shape, "[2, 3] and [3, 2]");
    assert_fails(x.top_k(4, 1), ErrorKind::Argument, "does not have 4 elements");
    assert_fails(x.sort(2), ErrorKind::Axis, "sort: the shape [2, 3] has no axis 2");
}

fn quantiles_are_numpys(device: &Device) {
    let x = array([[10.0, 7.0, 4.0], [3.0, 2.0, 1.0]], device);
    check!(x.median(..).unwrap(), 3.5);
    check!(x.median(0).unwrap(), [6.5, 4.5, 2.5]);
    check!(x.t().quantile(0.25, keepdims(0)).unwrap(), [[5.5, 1.5]]);
    check!(x.quantiles([0.0, 0.9, 1.0], [1, 0]).unwrap(), [1.0, 8.5, 10.0], 1e-15);
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    let edges = array([[1.0, nan], [inf, inf], [f32::MAX, f32::MAX], [-f32::MAX, f32::MAX], [-inf, 0.0]], device);
    check!(edges.median(1).unwrap(), [nan, inf, f32::MAX, 0.0, -inf]);
    check!(edges.quantile(0.0, 1).unwrap(), [nan, inf, f32::MAX, -f32::MAX, -inf]);
    check!(NDArray::<f32>::zeros([0, 2], device).unwrap().median(0).unwrap(), [nan, nan]);
    assert_fails(x.quantile(50.0, ..), ErrorKind::Argument, "50 is not between 0 and 1");
    assert_fails(counting(&[3], device).median(..), ErrorKind::DType, "floats, not i32");
}

fn distinct_values_are_counted(device: &Device) {
    let nan = f64::NAN;
    let x = array([[3.0, nan, -0.0], [0.0, 3.0, -nan], [1.0, 3.0, f64::INFINITY]], device);
    check!(x.unique().unwrap(), [-0.0, 1.0, 3.0, f64::INFINITY, nan]);
    let all = x.unique_all().unwrap();
    assert_same(&all.values, &x.unique().unwrap(), 0.0, "values");
    check!(all.first, [2i64, 6, 0, 8, 1]);
    check!(all.counts, [2i64, 1, 3, 1, 2]);
    check!(all.inverse, [[2i64, 4, 0], [0, 2, 4], [1, 2, 3]]);
    let none = NDArray::<u8>::zeros([0, 3], device).unwrap().unique_all().unwrap();
    assert_eq!((none.values.shape(), none.counts.shape(), none.inverse.shape()), (&[0][..], &[0][..], &[0, 3][..]));
    let one = from_literals(DType::Bool, &[true.into()], &[]).to_device(device).unwrap();
    check!(one.unique().unwrap().typed::<bool>().unwrap(), [true]);
}

fn bins_are_numpys(device: &Device) {
    check!(array([[1u8, 4], [1, 0]], device).bincount(0).unwrap(), [1i64, 2, 0, 0, 1]);
    check!(array([1], device).bincount(3).unwrap(), [0i64, 1, 0]);
    assert_fails(array([1, -2], device).bincount(0), ErrorKind::Argument, "-2 is negative");
    let many = (counting(&[100_000], device) % 7).bincount(0).unwrap();
    check!(many, [14286i64, 14286, 14286, 14286, 14286, 14285, 14285]);

    let (counts, edges) = array([1.0f32, 2.0, 1.0, 4.0, 2.5], device).histogram(3, None).unwrap();
    assert_eq!((counts.to_vec().unwrap(), edges), (vec![2, 2, 1], vec![1.0, 2.0, 3.0, 4.0]));
    check!(array([0.1f32, 0.3], device).histogram(2, Some((0.1, 0.3))).unwrap().0, [1i64, 1]);
    assert_eq!(array([5], device).histogram(2, None).unwrap().1, [4.5, 5.0, 5.5]);
    let x = array([-1.0, 0.0, 0.5, 1.0, 2.0, f64::NAN, f64::INFINITY], device);
    check!(x.histogram(2, Some((0.0, 1.0))).unwrap().0, [1i64, 2]);
    check!(x.histogram_by([0.0, 1.0, f64::INFINITY]).unwrap(), [2i64, 3]);
    assert_fails(x.histogram(2, None), ErrorKind::Argument, "finite range");
    assert_fails(x.histogram_by([1.0, 0.0]), ErrorKind::Argument, "do not descend");
}

on_each_backend!(
    sorts_are_stable_for_any_dtype_and_layout,
    short_lines_of_every_length_are_sorted,
    long_lines_are_sorted_whatever_their_values,
    searches_count_what_is_below,
    quantiles_are_numpys,
    distinct_values_are_counted,
    bins_are_numpys,
);
