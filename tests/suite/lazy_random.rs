//! Random lazy expressions against the same ops run one by one.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use nd4rs::cpu::CpuOptions;
use nd4rs::prelude::*;

use crate::random_graph::{Graph, Recipe};
use crate::reference;
use crate::support::{Data, Layout, assert_same, cpus, on_each_backend, seeds};

type Shapes = &'static [&'static [usize]];

const SMALL: Shapes =
    &[&[], &[1], &[7], &[259], &[19, 37], &[3, 140], &[130, 3], &[4, 1, 6], &[5, 5], &[2, 3, 2, 2, 3, 2, 2], &[3, 0]];
const SHORT_ROWS: Shapes = &[&[700, 3], &[300, 10], &[70, 33], &[9, 64], &[260, 100], &[5, 40, 10], &[1, 33]];
const LONG_ROWS: Shapes = &[&[9, 768], &[5, 1001], &[3, 5000], &[2, 20000], &[70000], &[270, 128], &[2, 33000]];
const COLUMNS: Shapes = &[&[5000, 3], &[1001, 33], &[100, 300], &[20000, 2], &[3, 768, 5], &[64, 70]];
const NESTED: Shapes =
    &[&[6, 5, 4, 3], &[3, 4, 2, 5, 3], &[40, 10, 3], &[7, 33, 20], &[2, 3, 300], &[3, 2, 2, 3, 2, 4]];

fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 1e-2,
        DType::F16 => 2e-3,
        DType::F32 => 1e-4,
        _ => 1e-12,
    }
}

/// The last value, and at times some others.
fn outputs(graph: &mut Graph) -> Vec<usize> {
    let (count, more) = (graph.values.len(), [0, 0, 1, 3][graph.rng.usize(..4)]);
    let mut outputs: Vec<usize> = (0..more).map(|_| graph.rng.usize(..count)).chain([count - 1]).collect();
    graph.rng.shuffle(&mut outputs);
    outputs
}

fn evaluate(graph: &Graph, outputs: &[usize]) -> Vec<DynArray> {
    Vec::from_iter(outputs.iter().map(|&at| graph.values[at].lazy.clone())).eval().unwrap()
}

/// Evaluates into part of a larger array, at times with a leading axis to broadcast along, and checks all of that.
fn check_eval_into(graph: &mut Graph, at: usize, tolerance: f64, device: &Device) {
    let (value, rng) = (&graph.values[at], &mut graph.rng);
    let shape = [if rng.bool() { &[2][..] } else { &[] }, value.eager.shape()].concat();
    let (part, margin) = [(s![..][0], 0), (s![1..][0], 1), (s![..;-1][0], 0)][rng.usize(..3)];
    let (mut whole, mut parts) = (Vec::from_iter(shape.iter().map(|len| len + margin)), vec![part; shape.len()]);
    if let (Some(axis), true) = (rng.choice(0..shape.len()), rng.bool()) {
        (whole[axis], parts[axis]) = (2 * shape[axis], s![..;2][0]);
    }
    let label = format!("v{at} into {parts:?} of {whole:?}");
    let filled = || NDArray::full(&whole, 1u8, device).unwrap().cast_to(value.eager.dtype()).unwrap();
    let (mut got, mut expected) = (filled(), filled());
    value.lazy.eval_into(got.slice_mut(parts.clone())).expect(&label);
    expected.slice_mut(parts).assign(&value.eager).unwrap();
    assert_same(&got, &expected, tolerance, &label);
}

fn check_graphs(device: &Device, first_seed: u64, recipe: Recipe, on_cpu: u64) {
    let mut failures = Vec::new();
    for seed in seeds(device, first_seed, on_cpu, 10) {
        let mut graph = Graph::new(seed, recipe, device);
        let outputs = outputs(&mut graph);
        let tolerance = |graph: &Graph, at: usize| {
            if graph.values[at].is_exact { 0.0 } else { tolerance(graph.values[at].eager.dtype()) }
        };
        let check = || match outputs[..] {
            [at] if graph.rng.u8(..3) == 0 => {
                let tolerance = tolerance(&graph, at);
                check_eval_into(&mut graph, at, tolerance, device);
            }
            _ => {
                for (&at, got) in outputs.iter().zip(evaluate(&graph, &outputs)) {
                    assert_same(&got, &graph.values[at].eager, tolerance(&graph, at), &format!("v{at}"));
                }
            }
        };
        // A GPU run is dear, so it should show every failure.
        if catch_unwind(AssertUnwindSafe(check)).is_err() {
            eprintln!("that was with the outputs {outputs:?} of {graph}");
            failures.push(seed);
        }
    }
    assert!(failures.is_empty(), "the seeds {failures:?} fail on {device}");
}

fn elementwise_graphs(device: &Device) {
    check_graphs(device, 0, Recipe::new(SMALL, 0), 100);
}

fn small_graphs(device: &Device) {
    check_graphs(device, 1_000_000, Recipe::new(SMALL, 3), 100);
}

fn short_rows(device: &Device) {
    check_graphs(device, 2_000_000, Recipe::new(SHORT_ROWS, 4), 35);
}

fn long_rows(device: &Device) {
    check_graphs(device, 3_000_000, Recipe::new(LONG_ROWS, 4), 21);
}

fn columns(device: &Device) {
    check_graphs(device, 4_000_000, Recipe::new(COLUMNS, 4), 18);
}

fn nested_reductions(device: &Device) {
    check_graphs(device, 5_000_000, Recipe::new(NESTED, 7), 60);
}

/// Chance alone would miss some pairs of an op and a dtype. Many ops share a launch here, so that few are compiled.
fn every_op_is_fused(device: &Device) {
    let rng = &mut Rng::with_seed(4);
    let on_gpu = [DType::F16, DType::F32, DType::I8, DType::U64, DType::Bool];
    for dtype in DType::ALL.into_iter().filter(|dtype| device.is_host() || on_gpu.contains(dtype)) {
        let mut sample = |data| Layout::Dense.sample(rng, dtype, &[9, 37], data).on(device);
        let (x, y, u, v) = (sample(Data::Nonzero), sample(Data::Nonzero), sample(Data::Tame), sample(Data::Tame));
        let (mut lazy, mut eager) = (Vec::new(), Vec::new());
        macro_rules! family {
            ($Op:ident, $tolerance:expr, $x:ident, |$op:ident, $subject:ident| $call:expr) => {
                for $op in $Op::all().filter(|op| op.result_dtype(dtype).is_some()) {
                    let $op = [$op, $op.with([3]), $op.with([1, 5])][$op.parameter_names().count()];
                    let $subject = $x.lazy();
                    lazy.push($call.unwrap());
                    let $subject = &$x;
                    eager.push((format!("{:?} of {dtype}", $op), $tolerance, $call.unwrap()));
                }
            };
        }
        family!(TransformOp, 0.0, x, |op, first| first.transform(op));
        family!(PairwiseOp, 0.0, x, |op, first| first.pairwise(op, &y));
        family!(ReduceOp, tolerance(dtype), u, |op, first| first.reduce(op, 1));
        family!(Reduce3Op, tolerance(dtype), u, |op, first| first.reduce3(op, &v, 1));
        family!(IndexReduceOp, 0.0, u, |op, first| first.index_reduce(op, 1));
        for (got, (label, tolerance, expected)) in lazy.eval().unwrap().iter().zip(eager) {
            assert_same(got, &expected, tolerance, &label);
        }
    }
}

on_each_backend!(
    elementwise_graphs,
    small_graphs,
    short_rows,
    long_rows,
    columns,
    nested_reductions,
    every_op_is_fused
);

#[test]
fn graphs_that_are_too_large_for_one_launch() {
    let recipe = Recipe { most_steps: 500, ..Recipe::new(&[&[5, 5], &[3, 4, 3], &[2, 70]], 1) };
    check_graphs(&cpus()[0], 11_000_000, recipe, 12);
}

#[test]
fn a_backend_that_fuses_nothing_runs_op_by_op() {
    check_graphs(
        &reference::device(),
        6_000_000,
        Recipe::new(&[&[], &[7], &[5, 5], &[4, 1, 6], &[3, 0], &[2, 3, 2, 2]], 3),
        200,
    );
}

#[test]
fn the_thread_count_changes_no_bit() {
    let devices = [1, 5].map(|threads| CpuOptions { threads, ..Default::default() }.open().unwrap());
    let shapes: Shapes = &[&[70000], &[3, 40000], &[30000, 5], &[300, 400], &[40, 50, 60]];
    for seed in seeds(&devices[0], 7_000_000, 15, 0) {
        let [(graph, outputs, alone), (.., shared)] = devices.each_ref().map(|device| {
            let mut graph = Graph::new(seed, Recipe { rounds_sums: true, ..Recipe::new(shapes, 4) }, device);
            let outputs = outputs(&mut graph);
            let arrays = evaluate(&graph, &outputs);
            (graph, outputs, arrays)
        });
        for ((at, alone), shared) in outputs.iter().zip(alone).zip(shared) {
            assert_same(&shared, &alone, 0.0, &format!("v{at} of the outputs {outputs:?} of {graph}"));
        }
    }
}
