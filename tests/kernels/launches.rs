//! Launches with slices, tensors, scratch, grids and atomics.

use fastrand::Rng;
use nd4rs::prelude::*;
use nd4rs::{Element, Number, args};

use crate::compare::{LEN, drawn, forms};
use crate::support::{Data, Layout, array, assert_same, counting, on_each_backend, repeats};

#[kernel]
fn look_up(at: usize, table: &[i32], scale: i32) -> i32 {
    if at < table.len() { table[at] * scale } else { -1 }
}

/// Reads one row, writes another, and changes a third.
#[kernel]
fn running_sum<T: Float>(row: &[T], sums: &mut [T], doubled: &mut [T]) -> T {
    let mut sum = 0.0;
    for at in 0..row.len() {
        sum += row[at];
        sums[at] = sum;
        if row[at] > 1.0 {
            doubled[at] *= 2.0;
        }
    }
    sum
}

/// How many different values a row has.
#[kernel]
fn variety(row: &[i32], seen: &mut [bool]) -> u32 {
    let mut count = 0;
    for at in 0..row.len() {
        let class = row[at] as usize * row[at] as usize % seen.len();
        count += !seen[class] as u32;
        seen[class] = true;
    }
    count
}

#[kernel]
fn transpose(matrix: &Tensor<i32, 2>, result: &mut Tensor<i32, 2>) {
    for i in 0..matrix.dim(0) {
        for j in 0..matrix.dim(1) {
            result[[j, i]] = matrix[[i, j]];
        }
    }
}

#[kernel]
fn stencil((i, j): (usize, usize), image: &Tensor<i32, 2>) -> i32 {
    let above = if i > 0 { image[[i - 1, j]] } else { 0 };
    let left = if j > 0 { image[[i, j - 1]] } else { 0 };
    above + 3 * left + 5 * image[[i, (j + 1).min(image.dim(1) - 1)]] + 7 * image[[i, image.dim(1) - 1 - j]]
}

#[kernel]
fn number((i, j, k): (usize, usize, usize)) -> u64 {
    (i * 10_000 + j * 100 + k) as u64
}

#[kernel]
fn tally(key: u32, weight: f32, counts: &AtomicSum<u64, 2>, sums: &AtomicSum<f32>) {
    if weight != 0.0 {
        counts.atomic_add([key as usize % counts.dim(0), (weight < 0.0) as usize], 1);
    }
    sums.atomic_add_unordered(key as usize % sums.len(), weight);
}

#[kernel]
fn extremes<T: Number>(key: u8, value: T, least: &AtomicMin<T>, most: &AtomicMax<T>) {
    least.atomic_min(key as usize, value);
    most.atomic_max(key as usize, value);
}

fn items_share_an_array(device: &Device) {
    let (keys, table) = (drawn(1, |rng| rng.u64(..12)), counting(&[10], device).flip(0).unwrap());
    let (at, scales) = (array(keys.clone(), device), array([[2], [3]], device));
    let entry = |key: u64, scale: i32| if key < 10 { (9 - key as i32) * scale } else { -1 };
    let expected = array([2, 3].map(|scale| Vec::from_iter(keys.iter().map(|&key| entry(key, scale)))), device);
    assert_eq!(look_up::map((&at, &table, &scales)).unwrap(), expected);
    assert_eq!(look_up::launch().block_size(64).map((&at, &table, &scales)).unwrap(), expected);
    assert_eq!(look_up::grid([3], (&table, 2)).unwrap().to_vec().unwrap(), [18, 16, 14]);
    for kernel in forms::<look_up>(look_up::kernel()) {
        assert_eq!(kernel.launch().map(args![&at, &scales, &table]).unwrap()[0], expected.clone().erase());
    }
    assert_eq!((look_up(1, &[4, 5], 2), look_up(2, &[4, 5], 2)), (10, -1));
}

fn check_rows<T: Float>(device: &Device, layouts: &[Layout], shapes: &[[usize; 2]]) {
    let rng = &mut Rng::with_seed(2);
    for (&layout, &[rows, len]) in layouts.iter().flat_map(|layout| shapes.iter().map(move |shape| (layout, shape))) {
        let x = layout.sample(rng, T::DTYPE, &[rows, len], Data::Tame).on(device).typed::<T>().unwrap();
        let (elements, label) = (x.to_vec().unwrap(), format!("{layout:?} {rows}×{len}"));
        let (mut sums, mut doubled, mut totals) = (elements.clone(), elements.clone(), vec![T::default(); rows]);
        for (at, &element) in elements.iter().enumerate() {
            let (value, total) = (element.cast::<f32>(), &mut totals[at / len]);
            *total = (total.cast::<f32>() + value).cast();
            (sums[at], doubled[at]) = (*total, if value > 1.0 { (value * 2.0).cast() } else { element });
        }
        let (mut plain_sums, mut plain_doubled) = (vec![T::default(); len], elements[..len].to_vec());
        assert_eq!(running_sum(&elements[..len], &mut plain_sums, &mut plain_doubled), totals[0]);
        assert_eq!((&plain_sums[..], &plain_doubled[..]), (&sums[..len], &doubled[..len]));
        for kernel in forms::<running_sum<T>>(running_sum::<T>::kernel()) {
            let (mut turned, mut own) = (NDArray::<T>::zeros([len, rows], device).unwrap(), x.to_array().unwrap());
            let results = kernel.launch().rows(args![&x, turned.view_mut().t(), &mut own]).unwrap();
            assert_same(&results[0], &array(totals.clone(), device).erase(), 0.0, &label);
            assert_eq!(
                (turned.t().to_vec().unwrap(), own.to_vec().unwrap()),
                (sums.clone(), doubled.clone()),
                "{label}"
            );
        }
    }
}

fn rows_are_read_and_written_in_any_layout(device: &Device) {
    check_rows::<f32>(device, &Layout::ALL, &[[LEN, 5]]);
    check_rows::<f32>(device, &[Layout::Dense], &[[1, 40], [40, 1], [5, 0], [3, 2100]]);
    check_rows::<f16>(device, &[Layout::Dense, Layout::Transposed], &[[LEN, 5]]);
}

fn scratch_starts_as_zeros_for_each_item(device: &Device) {
    let x = counting(&[3, 400, 3], device);
    let classes = |row: &[i32]| std::collections::BTreeSet::from_iter(row.iter().map(|x| x * x % 7)).len() as u32;
    let expected = Vec::from_iter(x.to_vec().unwrap().chunks(3).map(classes));
    assert_eq!(variety::rows((&x, scratch(7))).unwrap().to_vec().unwrap(), expected);
    for kernel in forms::<variety>(variety::kernel()) {
        let counts = kernel.launch().rows(args![&x, scratch(7)]).unwrap().remove(0);
        assert_eq!(counts.typed::<u32>().unwrap().to_vec().unwrap(), expected);
    }
}

fn each_item_has_a_matrix(device: &Device) {
    let x = counting(&[LEN, 2, 3], device);
    let (expected, zeros) = (x.permute([0, 2, 1]).unwrap(), || NDArray::<i32>::zeros([LEN, 3, 2], device).unwrap());
    let mut result = zeros();
    transpose::rows((&x, &mut result)).unwrap();
    assert_eq!(result, expected);
    for kernel in forms::<transpose>(transpose::kernel()) {
        let mut result = zeros();
        kernel.launch().rows(args![&x, &mut result]).unwrap();
        assert_eq!(result, expected);
    }
}

fn a_grid_knows_its_positions(device: &Device) {
    for [rows, columns] in [[4, 100], [100, 3], [1, 1]] {
        let (image, pixel) = (counting(&[rows, columns], device), |i: usize, j: usize| (i * columns + j) as i32);
        let expected = NDArray::from_fn([rows, columns], device, |at| {
            let (i, j) = (at[0], at[1]);
            let (above, left) = (if i > 0 { pixel(i - 1, j) } else { 0 }, if j > 0 { pixel(i, j - 1) } else { 0 });
            above + 3 * left + 5 * pixel(i, (j + 1).min(columns - 1)) + 7 * pixel(i, columns - 1 - j)
        });
        let expected = expected.unwrap();
        assert_eq!(stencil::grid([rows, columns], &image).unwrap(), expected);
        for kernel in &forms::<stencil>(stencil::kernel())[1..] {
            assert_eq!(kernel.launch().grid([rows, columns], args![&image]).unwrap()[0], expected.clone().erase());
        }
    }
    for shape in [[2, 3, 37], [2, 0, 3]] {
        let expected = NDArray::from_fn(shape, device, |at| (at[0] * 10_000 + at[1] * 100 + at[2]) as u64).unwrap();
        assert_eq!(number::launch().on(device).grid(shape, ()).unwrap(), expected);
    }
}

fn atomic_sums_lose_nothing(device: &Device) {
    let rng = &mut Rng::with_seed(3);
    // Whole numbers and subnormals add up exactly in any order.
    for unit in [1.0, f32::from_bits(1)] {
        let (keys, weights): (Vec<u32>, Vec<f32>) =
            (0..5003).map(|_| (rng.u32(..), f32::from(rng.i8(-3..5)) * unit)).unzip();
        let (mut expected_counts, mut expected_sums) = ([[0u64; 2]; 3], [0.0f32; 5]);
        for (&key, &weight) in keys.iter().zip(&weights) {
            expected_counts[key as usize % 3][usize::from(weight < 0.0)] += u64::from(weight != 0.0);
            expected_sums[key as usize % 5] += weight;
        }
        let (keys, weights) = (array(keys, device), array(weights, device));
        for kernel in forms::<tally>(tally::kernel()) {
            let (mut counts, mut sums) = (array([[0u64; 2]; 3], device), array([0.0f32; 5], device));
            kernel.launch().map(args![&keys, &weights, &mut counts, &mut sums]).unwrap();
            assert_eq!((counts, sums), (array(expected_counts, device), array(expected_sums, device)));
        }
    }
}

#[kernel]
fn spread<T: Number>(key: usize, value: T, sums: &AtomicSum<i64>, least: &AtomicMin<T>, most: &AtomicMax<T>) {
    sums.atomic_add(key % sums.len(), (key as i64 - 500_000) * 0x7654_3210_fedc_ba99);
    least.atomic_min(key % least.len(), value);
    most.atomic_max(key % most.len(), value);
}

/// A GPU keeps the arrays that fit in shared memory, and there its threads take several items each.
fn check_spread<T: Number>(device: &Device) {
    let rng = &mut Rng::with_seed(4);
    let keys = Vec::from_iter((0..repeats(300_007, 5003)).map(|_| rng.usize(..1_000_000)));
    let values = Vec::from_iter(keys.iter().map(|_| rng.i32(-9999..9999)));
    let (key_array, value_array) =
        (array(Vec::from_iter(keys.iter().map(|&key| key as u64)), device), array(values.clone(), device).cast::<T>());
    for (len, step) in [(1, 1), (7, 3), (7, -1), (1023, 1), (2048, 1), (2049, 1)] {
        let start = counting(&[len * isize::unsigned_abs(step)], device);
        let mut expected = [(); 3].map(|()| Vec::from_iter(start.iter().unwrap().map(i64::from)));
        let places = Vec::from_iter(start.slice(s![..;step]).iter().unwrap().map(|place| place as usize));
        for (&key, &value) in keys.iter().zip(&values) {
            let [sum, least, most] = expected.each_mut().map(|all| &mut all[places[key % len]]);
            *sum = sum.wrapping_add((key as i64 - 500_000).wrapping_mul(0x7654_3210_fedc_ba99));
            (*least, *most) = (i64::min(*least, value.into()), i64::max(*most, value.into()));
        }
        let (mut sums, mut least, mut most) = (start.cast::<i64>(), start.cast::<T>(), start.cast::<T>());
        let views = (sums.slice_mut(s![..;step]), least.slice_mut(s![..;step]), most.slice_mut(s![..;step]));
        spread::<T>::map((&key_array, &value_array, views.0, views.1, views.2)).unwrap();
        assert!([sums, least.cast(), most.cast()].map(|all| all.to_vec().unwrap()) == expected, "{len} by {step}");
    }
}

fn atomic_arrays_of_any_size_keep_what_they_had(device: &Device) {
    check_spread::<f32>(device);
    check_spread::<i64>(device);

    let (keys, weights) = (array([[0u32], [1], [1]], device), array([[1f32, 2.0], [4.0, 8.0], [16.0, 32.0]], device));
    let (mut counts, mut sums) = (array([[0u64; 2]], device), array([[0f32; 2]; 2], device));
    tally::rows((&keys, &weights, &mut counts, &mut sums)).unwrap();
    assert_eq!((counts, sums), (array([[6u64, 0]], device), array([[1f32, 20.0], [2.0, 40.0]], device)));
}

fn check_extremes<T: Number>(device: &Device, values: [[T; 3]; 4], least: [T; 4], most: [T; 4]) {
    let (keys, values) = (array([[0u8], [1], [2], [3]], device), array(values, device));
    for kernel in forms::<extremes<T>>(extremes::<T>::kernel()) {
        let (mut low, mut high) = (array([T::MAX; 4], device), array([T::MIN; 4], device));
        kernel.launch().map(args![&keys, &values, &mut low, &mut high]).unwrap();
        assert_same(&low, &array(least, device), 0.0, "least");
        assert_same(&high, &array(most, device), 0.0, "most");
    }
}

fn atomic_extremes_order_zeros_and_keep_nan(device: &Device) {
    let (nan, tiny) = (f32::NAN, f32::from_bits(1));
    let values = [[0.0, -0.0, 0.0], [1.0, nan, -1.0], [tiny, -tiny, 0.0], [-2.0, -3.0, -1.0]];
    check_extremes(device, values, [-0.0, nan, -tiny, -3.0], [0.0, nan, tiny, -1.0]);
    let values = [[0, -1, 1], [i64::MIN, 0, i64::MAX], [5, 5, 5], [-2, -3, -1]];
    check_extremes(device, values, [-1, i64::MIN, 5, -3], [1, i64::MAX, 5, -1]);
}

on_each_backend!(
    items_share_an_array,
    rows_are_read_and_written_in_any_layout,
    scratch_starts_as_zeros_for_each_item,
    each_item_has_a_matrix,
    a_grid_knows_its_positions,
    atomic_sums_lose_nothing,
    atomic_arrays_of_any_size_keep_what_they_had,
    atomic_extremes_order_zeros_and_keep_nan,
);
