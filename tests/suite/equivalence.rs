//! Every op of the tables, on every dtype and kind of layout, against the reference backend.

use fastrand::Rng;
use nd4rs::ops::Module;
use nd4rs::prelude::*;
use nd4rs::{Argument, Axes};

use crate::reference;
use crate::support::{Data, Layout, assert_same, literals, on_each_backend, random, sampler};

const SHAPES: [&[usize]; 10] =
    [&[], &[3, 0], &[1], &[7], &[259], &[19, 37], &[3, 140], &[130, 3], &[4, 5, 6], &[2, 3, 2, 2, 3, 2, 2]];

/// Calls `case` with each op of the modules, each dtype that it takes, each layout, and some shape.
fn for_each_case(modules: &[Module], mut case: impl FnMut(&mut Rng, AnyOp, DType, Layout, &[usize])) {
    let (mut rng, mut is_sampled) = (Rng::with_seed(1), sampler());
    for op in AnyOp::all().filter(|op| modules.contains(&op.module())) {
        for dtype in DType::ALL.into_iter().filter(|&dtype| op.result_dtype(dtype).is_some()) {
            for layout in Layout::ALL.into_iter().filter(|_| is_sampled()) {
                // A dense operand is long enough for whole vectors and a tail.
                let shape =
                    SHAPES[if matches!(layout, Layout::Dense) { rng.usize(4..8) } else { rng.usize(..SHAPES.len()) }];
                case(&mut rng, op, dtype, layout, shape);
            }
        }
    }
}

/// Both give the same result, or errors of the same kind.
fn compare(device: &Device, tolerance: f64, label: &str, run: impl Fn(&Device) -> nd4rs::Result<DynArray>) {
    match (run(device), run(&reference::device())) {
        (Ok(got), Ok(expected)) => assert_same(&got, &expected, tolerance, label),
        (Err(got), Err(expected)) if expected.to_string().contains("nothing to choose") => assert_eq!(got, expected),
        (got, expected) => panic!("{label}: {:?} and {:?}", got.err(), expected.err()),
    }
}

fn some_axes(rng: &mut Rng, rank: usize) -> Vec<usize> {
    (0..rank).filter(|_| rng.bool()).collect()
}

fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 1e-2,
        DType::F16 => 2e-3,
        DType::F32 => 1e-5,
        _ => 1e-13,
    }
}

fn elementwise_ops_give_the_same_bits(device: &Device) {
    let modules = [Module::Transform, Module::Pairwise, Module::Scalar, Module::Broadcast];
    for_each_case(&modules, |rng, op, dtype, layout, shape| {
        let divides = dtype.is_integer() && ["div", "rem", "mod"].iter().any(|part| op.name().ends_with(part));
        let data = if divides { Data::Nonzero } else { Data::Wild };
        let op = match op.parameter_names().count() {
            0 => op,
            1 => op.with([[2.0, 0.5, -1.75][rng.usize(..3)]]),
            _ => op.with([1, 5]),
        };
        let axes = some_axes(rng, shape.len());
        let spanned: Vec<usize> = axes.iter().map(|&axis| shape[axis]).collect();
        let x = layout.sample(rng, dtype, shape, data);
        let other_layout = if matches!(layout, Layout::Dense) { layout } else { Layout::any(rng) };
        let y = other_layout.sample(rng, dtype, if op.module() == Module::Broadcast { &spanned } else { shape }, data);
        let scalar = literals(&random(rng, dtype, &[], data))[0];
        compare(device, 0.0, &format!("{op:?} of {dtype} {layout:?} {shape:?}"), |device| {
            let (y, axes): (Option<Argument<_>>, Axes) = match op.module() {
                Module::Transform => (None, (..).into()),
                Module::Scalar => (Some(scalar.into()), (..).into()),
                Module::Pairwise => (Some(y.on(device).into()), (..).into()),
                _ => (Some(y.on(device).into()), (&axes).into()),
            };
            op.execute(&x.on(device), y, axes)
        });
    });
}

fn reductions_agree(device: &Device) {
    for_each_case(&[Module::Reduce, Module::Reduce3, Module::IndexReduce], |rng, op, dtype, layout, shape| {
        let is_exact = !dtype.is_float() || op.name().contains("max") || op.name().contains("min");
        let data = if is_exact { [Data::Wild, Data::Tied][rng.usize(..2)] } else { Data::Tame };
        let (x, y) = (layout.sample(rng, dtype, shape, data), Layout::any(rng).sample(rng, dtype, shape, data));
        for axes in [Axes::from(..), some_axes(rng, shape.len()).into(), keepdims(some_axes(rng, shape.len()))] {
            // `max` may give either zero, and `bias` is all rounding error.
            let tolerance = if is_exact {
                f64::MIN_POSITIVE
            } else {
                tolerance(dtype) * if op.name() == "bias" { 10.0 } else { 1.0 }
            };
            compare(device, tolerance, &format!("{op:?} of {dtype} {layout:?} {shape:?} over {axes:?}"), |device| {
                op.execute(&x.on(device), (op.module() == Module::Reduce3).then(|| y.on(device).into()), axes.clone())
            });
        }
    });
}

fn all_pairs_agree(device: &Device) {
    for_each_case(&[Module::Reduce3], |rng, op, dtype, layout, _| {
        let [m, n, depth] = [[0, 3, 2], [1, 9, 5], [7, 1, 0], [7, 70, 3], [13, 35, 18]][rng.usize(..5)];
        let (x, y) = (
            layout.sample(rng, dtype, &[m, depth], Data::Tame),
            Layout::any(rng).sample(rng, dtype, &[n, depth], Data::Tame),
        );
        let op = Reduce3Op::from_code(op.module(), op.code()).unwrap();
        compare(device, tolerance(dtype), &format!("{op:?} of {dtype} {layout:?} {m}, {n}, {depth}"), |device| {
            x.on(device).all_pairs(op, y.on(device))
        });
    });
}

fn casts_and_select_give_the_same_bits(device: &Device) {
    let rng = &mut Rng::with_seed(2);
    for (from, layout) in DType::ALL.into_iter().flat_map(|dtype| Layout::ALL.map(|layout| (dtype, layout))) {
        let [x, y] = [(); 2].map(|()| layout.sample(rng, from, &[9, 31], Data::Wild));
        for to in DType::ALL {
            let expected: Vec<_> =
                literals(&x.on(device)).into_iter().map(|value| value.cast(to).get::<f64>().to_string()).collect();
            let got = x.on(device).cast_to(to).unwrap();
            assert_eq!(literals(&got).iter().map(|value| value.get::<f64>().to_string()).collect::<Vec<_>>(), expected);
            compare(device, 0.0, &format!("{from} to {to} {layout:?}"), |device| x.on(device).cast_to(to));
        }
        let mask = Layout::any(rng).sample(rng, DType::Bool, &[9, 31], Data::Tied);
        compare(device, 0.0, &format!("select of {from} {layout:?}"), |device| {
            mask.on(device).typed::<bool>()?.select(x.on(device), y.on(device))
        });
    }
}

on_each_backend!(
    elementwise_ops_give_the_same_bits,
    reductions_agree,
    all_pairs_agree,
    casts_and_select_give_the_same_bits
);
