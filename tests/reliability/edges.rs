//! Lengths where a grid's axis ends, every alignment, and sizes that cannot be.

use nd4rs::prelude::*;
use nd4rs::random::Generator;
use nd4rs::{ErrorKind, Pad, Slice, concat, stack};

use crate::support::{counting, cpu, on_each_backend, sampler};

#[kernel]
fn flat_position((i, j, k): (usize, usize, usize), rows: usize, columns: usize) -> i32 {
    ((i * rows + j) * columns + k) as i32
}

fn each_axis_may_be_long(device: &Device) {
    for (len, long) in [65_535, 65_536, 200_000].into_iter().flat_map(|len| (0..3).map(move |axis| (len, axis))) {
        let mut shape = [2, 3, 2];
        shape[long] = len;
        let strides = [shape[1] * shape[2], shape[2], 1];
        let x = counting(&shape, device);
        let position = |at: &[usize]| (at[0] * strides[0] + at[1] * strides[1] + at[2]) as i64;
        let check = |what: &str, got: NDArray<i64>, element: &dyn Fn(&[usize]) -> i64| {
            let expected = NDArray::from_fn(got.shape(), &cpu(), element).unwrap();
            assert!(got.to_host().unwrap() == expected.to_host().unwrap(), "{what} of {shape:?} on {device}");
        };
        check("grid", flat_position::launch().on(device).grid(shape, (shape[1], shape[2])).unwrap().cast(), &position);
        check("transpose", x.t().cast(), &|at| position(&[at[2], at[1], at[0]]));
        let ends = x.slice(s![.., ..1, ..]);
        check("broadcast", (&x - &ends).cast(), &|at| (at[1] * strides[1]) as i64);
        check("fusion", ((x.lazy() - &ends).cast::<i64>() * 2).eval().unwrap(), &|at| (2 * at[1] * strides[1]) as i64);

        for axis in 0..3 {
            let (count, step) = (shape[axis] as i64, strides[axis] as i64);
            let flipped = x.flip(axis).unwrap();
            let backwards = NDArray::arange(count - 1, -1, -1, device).unwrap();
            check("sum", x.sum(keepdims(axis)), &|at| position(at) * count + step * count * (count - 1) / 2);
            check("imax", x.imax(axis), &|_| count - 1);
            check("take", flipped.take(&backwards, axis).unwrap().cast(), &position);
            check("sort", flipped.sort(axis).unwrap().cast(), &position);
            check("cumsum", x.cumsum(axis).unwrap(), &|at| {
                let terms = at[axis] as i64 + 1;
                position(at) * terms - step * terms * (terms - 1) / 2
            });
        }
        let ones = NDArray::<f64>::ones([shape[2], 1], device).unwrap();
        let (product, columns) = (x.cast::<f64>().matmul(&ones).unwrap(), shape[2] as i64);
        check("matmul", product.cast(), &|at| position(at) * columns + columns * (columns - 1) / 2);
    }
}

#[kernel]
fn total(a: f32, b: f32) -> f32 {
    a + b
}

fn operands_and_outputs_may_be_at_any_offset(device: &Device) {
    const GUARD: i32 = 127;
    let numbers: Vec<i32> = (0..700).map(|at| at * 7 % 61).collect();
    let source = NDArray::from_vec(numbers.clone(), [numbers.len()], device).unwrap();
    let run = |start: usize, len: usize| -> [Slice; 1] { s![start..start + len] };
    // Each pair of operands meets at each pair of offsets.
    let offsets = (0..17).flat_map(|x| (0..17).map(move |y| (x, y, (x + y) % 17)));
    let mut is_sampled = sampler();
    for (dtype, len) in [(DType::U8, 611), (DType::F16, 131), (DType::F32, 611), (DType::F64, 37)] {
        let source = source.cast_to(dtype).unwrap();
        let whole = |array: &DynArray| array.cast_to(DType::I32).unwrap().typed::<i32>().unwrap().to_vec().unwrap();
        for (left, right, start) in offsets.clone().filter(|_| is_sampled()) {
            let (x, y) = (source.slice(run(left, len)), source.slice(run(right, len)));
            let mut expected = vec![GUARD; len + 33];
            (0..len).for_each(|at| expected[start + at] = numbers[left + at] + numbers[right + at]);
            let check = |what: &str, write: &dyn Fn(ViewMut<'_, nd4rs::Erased>) -> nd4rs::Result<()>| {
                let mut target = NDArray::full([len + 33], GUARD, device).unwrap().cast_to(dtype).unwrap();
                write(target.slice_mut(run(start, len))).unwrap();
                assert_eq!(whole(&target), expected, "{what} of {dtype} at {left}, {right} into {start} on {device}");
            };
            check("an op", &|target| x.write_into(target).pairwise(PairwiseOp::Add, &y));
            check("an expression", &|target| {
                x.lazy().pairwise(PairwiseOp::Max, &x)?.pairwise(PairwiseOp::Add, &y)?.eval_into(target)
            });
            if let (Ok(x), Ok(y)) = (x.clone().typed::<f32>(), y.typed::<f32>()) {
                check("a kernel", &|target| total::lazy((&x, &y))?.erase().eval_into(target));
            }
            let largest = x.reduce(ReduceOp::Max, ..).unwrap();
            assert_eq!(whole(&largest), [*numbers[left..left + len].iter().max().unwrap()]);
        }
    }
}

fn impossible_sizes_are_errors(device: &Device) {
    let (one, index) = (NDArray::<f32>::ones([1], device).unwrap(), NDArray::<i64>::zeros([1], device).unwrap());
    // The first overflows any arithmetic on it, the second that of bytes, and the third fits only an address.
    for len in [usize::MAX, 1 << 61, 1 << 52] {
        let vast = || one.broadcast_to([len]);
        let side = || one.broadcast_to([len.isqrt(), 1]);
        let random = || Generator::new(0, device);
        macro_rules! refused {
            ($($call:expr),* $(,)?) => {$(
                let attempt = || $call.map(drop);
                let error = attempt().expect_err(stringify!($call));
                let kinds = [ErrorKind::Shape, ErrorKind::OutOfMemory, ErrorKind::Argument];
                assert!(kinds.contains(&error.kind()), "{} for {len}: {error}", stringify!($call));
            )*};
        }
        refused!(
            NDArray::<u8>::zeros([len], device),
            NDArray::<u8>::zeros([2, len, len], device),
            NDArray::<u8>::eye(len, device),
            NDArray::from_fn([len], device, |_| 0u8),
            NDArray::arange(0, len as u64, 1, device),
            NDArray::linspace(0.0, 1.0, len, device),
            one.tile([len]),
            one.repeat(len, 0),
            one.repeat_each(&NDArray::full([1], len as u64, device)?, 0),
            one.pad([(len, len)], Pad::Constant(0.0)),
            one.pad([(0, len)], Pad::Edge),
            one.diag((len / 2) as isize),
            one.split(len, 0),
            one.histogram(len, None),
            index.bincount(len),
            random().uniform::<f32>([len]),
            random().permutation(len),
            nd4rs::plan::Ring::new(len, &one),
            nd4rs::plan::Probe::<f32>::new([], 1, len, device),
            vast()?.to_vec(),
            vast()?.transform(TransformOp::Exp),
            vast()?.cast_to(DType::F64),
            (vast()?.lazy() + 1.0).eval(),
            total::map((&vast()?, 1.0)),
            vast()?.sort(0),
            vast()?.cumsum(0),
            vast()?.roll(1, 0),
            concat([&vast()?, &vast()?], 0),
            stack([&vast()?, &vast()?], 0),
            one.take(&index.broadcast_to([len])?, 0),
            side()?.matmul(&side()?.t()),
            side()?.all_pairs(Reduce3Op::Euclidean, &side()?),
        );
    }
    assert_eq!((&one + &one).item().unwrap(), 2.0);
}

on_each_backend!(each_axis_may_be_long, operands_and_outputs_may_be_at_any_offset, impossible_sizes_are_errors);
