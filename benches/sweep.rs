//! Every op of the tables on every dtype and kind of layout, and the toolkit, to find what is slower than its neighbours.
//!
//! `cargo bench --bench sweep -- [SIDE] [FILTER]` prints ns an element for square operands on the default device.

use std::hint::black_box;
use std::time::{Duration, Instant};

use nd4rs::ops::Module;
use nd4rs::prelude::*;
use nd4rs::random::Generator;
use nd4rs::{Argument, Axes, Literal, Pad, Result, Side, concat, stack};

const BUDGET: Duration = Duration::from_millis(3);
const LAYOUTS: [&str; 4] = ["dense", "transposed", "strided", "broadcast"];

type Matrix = NDArray<f32>;
type Feature = (&'static str, fn(&Matrix, &NDArray<i64>) -> Result<()>);

macro_rules! features {
    (|$x:ident, $picks:ident| $($call:expr),* $(,)?) => {
        &[$((stringify!($call), |$x, #[allow(unused)] $picks| $call.map(|result| drop(black_box(result))))),*]
    };
}

const FEATURES: &[Feature] = features! { |x, picks|
    x.to_vec(), x.cast_to(DType::F16), x.cast_to(DType::I32), x.cast_to(DType::U8), x.cast_to(DType::I64),
    x.take(picks, 0), x.take(picks, 1), x.scatter(picks, x, 0), x.scatter(picks, x, 1),
    x.scatter_add(picks, x, 0), x.scatter_add(picks, x, 1),
    x.compress(&x.greater(3.0)), x.greater(3.0).nonzero(), x.greater(3.0).first_true(1), x.count_nonzero(..),
    concat([x, x], 0), concat([x, x], 1), stack([x, x], 2), x.tile([1, 2]), x.repeat(2, 1), x.roll(3, 1), x.triu(0),
    x.pad([(1, 1); 2], Pad::Constant(0.0)), x.pad([(1, 1); 2], Pad::Reflect),
    x.sort(0), x.sort(1), x.argsort(1), x.reshape(-1)?.sort(0), x.reshape(-1)?.argsort(0), x.top_k(5, 1), x.unique(),
    x.slice(s![0]).sort(0)?.searchsorted(x, Side::Left), x.median(1), x.median(..), x.histogram(100, None),
    x.cast::<i32>().bincount(0), x.cumsum(0), x.cumsum(1), x.cumprod(1), x.diff(0), x.diff(1),
    x.softmax(0), x.softmax(1), x.log_softmax(1), x.logsumexp(1), x.entropy(1), x.unit_vectors(1),
    x.hamming(x, 1), x.jaccard(x, 1), x.matmul(&x.slice(s![0])), x.slice(s![0]).matmul(x), x.slice(s![0]).outer(&x.slice(s![1])),
    x.host_map(|element: f32| element + 1.0),
};

/// The ns that a call takes for each element, at best of three batches.
fn time(device: &Device, elements: usize, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut batch = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        device.synchronize().map(|()| start.elapsed() / calls)
    };
    batch(1)?;
    let calls = (BUDGET / 3).div_duration_f64(batch(1)?).clamp(1.0, 1000.0) as u32;
    Ok(batch(calls)?.min(batch(calls)?).min(batch(calls)?).as_secs_f64() * 1e9 / elements as f64)
}

/// Views of a matrix that is twice as wide as it is high, in the order of [`LAYOUTS`].
fn views<T: nd4rs::Kind>(wide: &NDArray<T>) -> Result<[NDArray<T>; 4]> {
    let side = wide.shape()[0];
    let dense = wide.slice(s![.., ..side]).contiguous(Order::C)?;
    Ok([dense.clone(), dense.t(), wide.slice(s![.., ..;2]), dense.slice(s![0]).broadcast_to([side, side])?])
}

fn print_row(name: &str, times: impl Iterator<Item = Result<f64>>) -> Result<()> {
    let cells = times.map(|time| Ok(format!("{:>11.3}", time?))).collect::<Result<String>>()?;
    println!("{name:<56}{cells}");
    Ok(())
}

fn run_op(op: AnyOp, x: &DynArray, dense: &DynArray) -> Result<DynArray> {
    let (second, axes): (Option<Argument<_>>, Axes) = match op.module() {
        Module::Transform => (None, (..).into()),
        Module::Pairwise => (Some(dense.into()), (..).into()),
        Module::Scalar => (Some(Literal::from(1).cast(x.dtype()).into()), (..).into()),
        Module::Broadcast => (Some(dense.slice(s![0]).into()), 1.into()),
        Module::Reduce3 => (Some(dense.into()), 1.into()),
        Module::Reduce | Module::IndexReduce => (None, 1.into()),
    };
    match op.parameter_names().count() {
        0 => op,
        1 => op.with([if op.module() == Module::Reduce { 1.0 } else { 1.75 }]),
        _ => op.with([2, 3]),
    }
    .execute(x, second, axes)
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench").peekable();
    let side = arguments.next_if(|word| word.parse::<usize>().is_ok()).map_or(500, |word| word.parse().unwrap_or(0));
    let (filter, device) = (arguments.next().unwrap_or_default(), nd4rs::default_device()?);
    let mut random = Generator::new(0, &device);
    let wide = random.uniform_in([side, 2 * side], 1f32, 5.0)?;
    println!("{:<56}{}", format!("{side} × {side} on {device}"), LAYOUTS.map(|name| format!("{name:>11}")).concat());

    for dtype in DType::ALL {
        let operands = views(&wide.cast_to(dtype)?)?;
        let other = wide.slice(s![.., side..]).contiguous(Order::C)?.cast_to(dtype)?;
        for op in AnyOp::all().filter(|op| op.result_dtype(dtype).is_some()) {
            let name = format!("{op:?} {dtype}");
            if name.contains(&filter) {
                print_row(&name, operands.iter().map(|x| time(&device, x.len(), || run_op(op, x, &other).map(drop))))?;
            }
        }
    }
    let (operands, picks) = (views(&wide)?, random.permutation(side)?);
    for (name, feature) in FEATURES.iter().filter(|(name, _)| name.contains(&filter)) {
        print_row(name, operands.iter().map(|x| time(&device, x.len(), || feature(x, &picks))))?;
    }
    Ok(())
}
