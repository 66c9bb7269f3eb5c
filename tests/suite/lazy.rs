//! Lazy arrays: the usual patterns against values worked out by plain loops, the operators, and the errors.

use nd4rs::ErrorKind;
use nd4rs::prelude::*;

use crate::reference;
use crate::support::{array, assert_fails, assert_same, counting, cpu, on_each_backend};

/// Multiples of 1/8 from -6 to 6, without a short period.
pub fn samples(shape: &[usize], salt: usize, device: &Device) -> NDArray<f32> {
    let sample = |at: usize| ((at + salt) * (at % 89 + 7) % 97) as f32 / 8.0 - 6.0;
    NDArray::from_vec((0..shape.iter().product()).map(sample).collect(), shape, device).unwrap()
}

pub fn layer_norm(x: &NDArray<f32>, gain: &NDArray<f32>, epsilon: f32) -> Lazy<'static, f32> {
    let centred = x - x.lazy().mean(keepdims(-1));
    &centred / ((&centred * &centred).mean(keepdims(-1)) + epsilon).sqrt() * gain
}

pub fn softmax(x: &NDArray<f32>, axis: isize) -> Lazy<'static, f32> {
    let powers = (x - x.lazy().max(keepdims(axis))).exp();
    &powers / powers.sum(keepdims(axis))
}

pub fn nearest(points: &NDArray<f32>, centres: &NDArray<f32>) -> Lazy<'static, i64> {
    let offsets = points.lazy().insert_axis(1).unwrap() - centres;
    (&offsets * &offsets).sum(2).imin(1)
}

/// The interior after a Jacobi step, and its largest change.
pub fn stencil(u: &NDArray<f32>) -> (Lazy<'static, f32>, Lazy<'static, f32>) {
    let sum = u.slice(s![..-2, 1..-1]).lazy() + u.slice(s![2.., 1..-1]) + u.slice(s![1..-1, ..-2]);
    let next = (sum + u.slice(s![1..-1, 2..])) * 0.25;
    let change = (&next - u.slice(s![1..-1, 1..-1])).abs().max(..);
    (next, change)
}

fn rows(x: &NDArray<f32>) -> Vec<Vec<f64>> {
    x.cast::<f64>().to_vec().unwrap().chunks(x.shape()[1]).map(Vec::from).collect()
}

#[track_caller]
fn assert_near(got: &NDArray<f32>, expected: impl Iterator<Item = f64>, label: &str) {
    let expected = NDArray::from_vec(expected.collect(), got.shape(), &cpu()).unwrap();
    assert_same(&got.cast::<f64>(), &expected, 2e-6, &format!("{label} of {:?}", got.shape()));
}

fn layer_norm_is_right(device: &Device) {
    for shape in [[300, 3], [70, 33], [9, 768], [5, 1001], [3, 5000], [2, 20000], [1, 70000]] {
        let (x, gain) = (samples(&shape, 0, device), samples(&shape[1..], 5, device));
        let gains = gain.to_vec().unwrap();
        let expected = rows(&x).into_iter().flat_map(|row| {
            let mean = row.iter().sum::<f64>() / row.len() as f64;
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
            row.into_iter().zip(&gains).map(move |(x, &gain)| (x - mean) / (variance + 0.5).sqrt() * f64::from(gain))
        });
        assert_near(&layer_norm(&x, &gain, 0.5).eval().unwrap(), expected, "layer norm");
    }
}

fn softmax_is_right(device: &Device) {
    for shape in [[300, 10], [40, 64], [260, 100], [2, 5000]] {
        let x = samples(&shape, 1, device);
        // Times the length, so that the tolerance means something.
        let expected = rows(&x).into_iter().flat_map(|row| {
            let mean = row.iter().map(|x| x.exp()).sum::<f64>() / row.len() as f64;
            row.into_iter().map(move |x| x.exp() / mean)
        });
        let (expected, len) = (Vec::from_iter(expected), shape[1] as f32);
        assert_near(&(softmax(&x, 1).eval().unwrap() * len), expected.iter().copied(), "softmax");
        let columns = x.t().contiguous(Order::C).unwrap();
        assert_near(&(softmax(&columns, 0).eval().unwrap().t() * len), expected.into_iter(), "softmax of columns");
    }
}

fn the_nearest_centres_are_found(device: &Device) {
    for [count, centres, depth] in [[1000, 7, 3], [50, 40, 16], [3, 300, 2], [90, 50, 70]] {
        let (points, centres) = (samples(&[count, depth], 2, device), samples(&[centres, depth], 11, device));
        let others = rows(&centres);
        let expected = rows(&points).into_iter().map(|point| {
            let distance = |&at: &usize| point.iter().zip(&others[at]).map(|(x, y)| (x - y) * (x - y)).sum::<f64>();
            (0..others.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap() as i64
        });
        assert_eq!(nearest(&points, &centres).eval().unwrap().to_vec().unwrap(), Vec::from_iter(expected));
    }
}

fn a_stencil_gives_its_change_too(device: &Device) {
    for [height, width] in [[5, 4], [40, 37], [200, 514]] {
        let grid = samples(&[height, width], 3, device);
        let (u, (next, change)) = (rows(&grid), stencil(&grid).eval().unwrap());
        let interior = || (1..height - 1).flat_map(|i| (1..width - 1).map(move |j| (i, j)));
        let step = |(i, j): (usize, usize)| (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]) / 4.0;
        assert_near(&next, interior().map(step), "a step");
        let largest = interior().map(|(i, j)| (step((i, j)) - u[i][j]).abs()).fold(0.0, f64::max);
        assert_eq!(change.item().unwrap(), largest as f32);
    }
}

fn reductions_are_evaluated_together(device: &Device) {
    let x = counting(&[300, 700], device).lazy() - 5;
    let (sum, max, at) = (x.sum(..), x.max(..), x.imax(..)).eval().unwrap();
    assert_eq!((sum.item(), max.item(), at.item()), (Ok(210_000 * 209_999 / 2 - 1_050_000), Ok(209_994), Ok(209_999)));
    let (of_rows, of_columns) = (x.max(1), x.min(0)).eval().unwrap();
    assert_eq!(of_rows.to_vec().unwrap(), Vec::from_iter((0..300).map(|row| 700 * row + 694)));
    assert_eq!(of_columns.to_vec().unwrap(), Vec::from_iter(-5..695));
}

/// Large enough for the CPU to write past its caches, with rows that are not aligned.
fn large_outputs_are_whole(device: &Device) {
    let row = NDArray::arange(0i64, 1031, 1, device).unwrap().lazy();
    let x = row.insert_axis(1).unwrap() * 2000 + &row;
    let (whole, negated) = (&x, &-&x).eval().unwrap();
    let centred = (&whole - whole.lazy().min(keepdims(1)) - &negated - &whole).eval().unwrap();
    let expected = Vec::from_iter((0..1031).flat_map(|i| (0..1031).map(move |j| 2000 * i + j)));
    assert!(whole.to_vec().unwrap() == expected);
    assert!(centred.to_vec().unwrap().chunks(1031).all(|row| *row == expected[..1031]));
}

fn operators_take_every_form(device: &Device) {
    let (x, y) = (array([8.0f32, -4.0], device), array([2.0f32, 0.5], device));
    let (a, b) = (x.lazy(), y.lazy());
    let differences = [&a - &b, a.clone() - b.clone(), &a - &y, &a - y.clone(), &x - &b, x.clone() - b.clone()];
    differences.eval().unwrap().iter().for_each(|got| assert_eq!(got.to_vec().unwrap(), [6.0, -4.5]));
    let mut z = 2.0 * &a + 16.0 / a.clone() - -&b % 1.5;
    z += 1.0;
    z -= &y;
    z *= &b;
    z /= b;
    assert_eq!(z.eval().unwrap().to_vec().unwrap(), [17.5, -11.0]);
    let mut bits = !counting(&[4], device).lazy() & 6 | 1 ^ counting(&[4], device).lazy();
    bits ^= 8;
    assert_eq!(bits.eval().unwrap().to_vec().unwrap(), [15, 14, 15, 14]);
}

fn division_by_zero_is_an_error(device: &Device) {
    let x = counting(&[3, 50], device);
    let quotient = 100 / (x.lazy() - 77) + 1;
    assert_fails(quotient.eval().and_then(|got| got.to_vec()), ErrorKind::DivisionByZero, "zero");
    assert_fails(quotient.sum(1).eval().and_then(|got| got.to_vec()), ErrorKind::DivisionByZero, "zero");
    let mut target = NDArray::full([3, 50], 9i32, device).unwrap();
    assert_fails(quotient.eval_into(&mut target), ErrorKind::DivisionByZero, "zero");
    assert_eq!(target.to_vec().unwrap(), [9; 150]);
    (300 / (x.lazy() + 150) + 1).eval_into(&mut target).unwrap();
    assert_eq!(target.sum(..).item(), Ok(301));
}

fn an_expression_keeps_its_values(device: &Device) {
    let mut x = counting(&[2, 2], device);
    let (same, doubled) = (x.lazy(), x.lazy() * 2 + 0);
    x.fill(7);
    let mut copy = same.eval().unwrap();
    copy.fill(8);
    assert_eq!(same.eval().unwrap().to_vec().unwrap(), [0, 1, 2, 3]);
    assert_eq!(doubled.eval().unwrap().to_vec().unwrap(), [0, 2, 4, 6]);
}

fn a_target_may_be_an_operand(device: &Device) {
    let mut x = counting(&[40, 40], device);
    let expected = &x.t() * 2 + &x;
    (x.lazy().t() * 2 + &x).eval_into(&mut x).unwrap();
    assert_same(&x, &expected, 0.0, "in place");
    let mut x = counting(&[5], device);
    (x.slice(s![..-1]).lazy() * 10 + 1).eval_into(x.slice_mut(s![1..])).unwrap();
    assert_eq!(x.to_vec().unwrap(), [0, 1, 11, 21, 31]);
}

/// `set` and `copy` read nothing of their first operand, but take its shape and device.
fn an_unread_operand_still_counts(device: &Device) {
    let x = counting(&[2, 3], device).lazy();
    assert_eq!(x.replace_with(4).eval().unwrap().to_vec().unwrap(), [4; 6]);
    assert_eq!((x.replace_with(4) + 1).sum(1).eval().unwrap().to_vec().unwrap(), [15; 2]);
    let nothing = counting(&[0, 3], device).lazy().replace_with(&x.max(0)) + 1;
    assert_eq!(nothing.eval().unwrap().shape(), [0, 3]);
    assert_eq!(nothing.sum(0).eval().unwrap().to_vec().unwrap(), [0; 3]);
    assert_fails(x.replace_with(counting(&[3], &reference::device())).eval(), ErrorKind::Device, "two devices");
}

fn mistakes_are_errors(device: &Device) {
    let (x, elsewhere) = (counting(&[2, 3], device).lazy() + 1, reference::device());
    assert_fails((&x + counting(&[3], &elsewhere)).eval(), ErrorKind::Device, "two devices");
    assert_fails((&x, &counting(&[3], &elsewhere).lazy()).eval(), ErrorKind::Device, "two devices");
    assert_fails(x.eval_into(&mut counting(&[2, 3], &elsewhere)), ErrorKind::Device, "two devices");
    assert_fails(x.eval_into(&mut counting(&[3], device)), ErrorKind::Shape, "eval_into");
    assert_fails(x.eval_into(&mut samples(&[2, 3], 0, device)), ErrorKind::DType, "eval_into");
    assert_fails(x.pairwise(PairwiseOp::Add, counting(&[2], device)), ErrorKind::Shape, "add");
    assert_fails(x.transform(TransformOp::Exp), ErrorKind::DType, "exp");
    assert_fails(x.reduce(ReduceOp::Sum, 2), ErrorKind::Axis, "sum");
    assert_fails(counting(&[0], device).lazy().reduce(ReduceOp::Max, 0), ErrorKind::Shape, "nothing to choose");
    assert_fails(x.permute([0, 0]), ErrorKind::Axis, "permute");
    assert_fails(x.insert_axis(3), ErrorKind::Axis, "insert_axis");
    assert_fails(x.erase().typed::<f32>(), ErrorKind::DType, "cast");
}

/// A device remembers the launch of a graph, and must tell graphs apart that differ only in what they share.
fn an_expression_again_takes_its_new_operands(device: &Device) {
    let (a, b) = (samples(&[7, 7], 0, device), samples(&[7, 7], 1, device));
    let (flipped, row, shifted) = (a.t(), b.slice(s![2]), samples(&[8, 7], 2, device).slice(s![1..]));
    let operands = [(&a, &a), (&a, &b), (&b, &a), (&a, &flipped), (&a, &row), (&shifted, &b), (&b, &b)];
    for _ in 0..2 {
        for (x, y) in operands {
            for (p, q) in [(2.0, 2.0), (2.0, 3.0), (0.0, -0.0), (1.0, 0.5)] {
                let lazy = ((x.lazy() * p - y) * q).clamp(-p - 1.0, q + 4.0).eval().unwrap();
                assert_same(&lazy, &((x * p - y) * q).clamp(-p - 1.0, q + 4.0), 0.0, "an expression again");
            }
        }
    }
}

on_each_backend!(
    an_expression_again_takes_its_new_operands,
    layer_norm_is_right,
    softmax_is_right,
    the_nearest_centres_are_found,
    a_stencil_gives_its_change_too,
    reductions_are_evaluated_together,
    large_outputs_are_whole,
    operators_take_every_form,
    division_by_zero_is_an_error,
    an_expression_keeps_its_values,
    a_target_may_be_an_operand,
    an_unread_operand_still_counts,
    mistakes_are_errors,
);

#[test]
fn a_backend_that_fuses_nothing_behaves_alike() {
    let device = reference::device();
    operators_take_every_form(&device);
    division_by_zero_is_an_error(&device);
    an_expression_keeps_its_values(&device);
    a_target_may_be_an_operand(&device);
    an_unread_operand_still_counts(&device);
}
