//! What lazy expressions cost: launches, nodes, temporaries, and the stack.

use nd4rs::backend::{Node, Work};
use nd4rs::prelude::*;

use crate::lazy::{layer_norm, nearest, samples, softmax, stencil};
use crate::recorder::{self, Record, record};
use crate::support::{assert_same, counting, on_each_backend, repeats};

/// The nodes of the one launch, which has allocated that many outputs and nothing else.
#[track_caller]
fn one_launch<R>(device: &Device, outputs: usize, eval: impl FnOnce() -> nd4rs::Result<R>) -> Vec<Node> {
    let (_, mut record) = record(device, || eval().unwrap());
    assert_eq!((record.fused.len(), record.other_launches, record.allocations), (1, 0, outputs));
    record.fused.remove(0)
}

fn maps(nodes: &[Node]) -> usize {
    nodes.iter().filter(|node| matches!(node.work, Work::Map(_))).count()
}

#[test]
fn the_usual_patterns_take_one_launch() {
    let device = &recorder::device(true);
    for shape in [[300, 10], [9, 768], [3, 20000]] {
        let (x, gain) = (samples(&shape, 0, device), samples(&shape[1..], 0, device));
        one_launch(device, 1, || layer_norm(&x, &gain, 0.5).eval());
        one_launch(device, 1, || softmax(&x, 1).eval());
        one_launch(device, 2, || stencil(&x).eval());
        one_launch(device, 2, || (x.lazy().sum(..), x.lazy().max(..)).eval());
        one_launch(device, 2, || (x.lazy().exp().sum(0), x.lazy().imax(0)).eval());
        let mut target = samples(&shape, 0, device);
        one_launch(device, 0, || softmax(&x, 1).eval_into(target.slice_mut(s![..;-1])));
    }
    let (points, centres) = (samples(&[500, 8], 0, device), samples(&[20, 8], 1, device));
    one_launch(device, 1, || nearest(&points, &centres).eval());
}

#[test]
fn shared_terms_are_computed_once() {
    let device = &recorder::device(true);
    let x = samples(&[6, 6], 0, device);
    let shared = (x.lazy() * 0.5).exp();
    assert_eq!(maps(&one_launch(device, 1, || (&shared * &shared + &shared).eval())), 4);
    assert_eq!(maps(&one_launch(device, 2, || (&shared + 1.0, shared.sum(1)).eval())), 3);
    assert_eq!(maps(&one_launch(device, 1, || (&shared, &shared).eval())), 2);
    assert_eq!(maps(&one_launch(device, 1, || (x.lazy().exp() + x.lazy().exp()).eval())), 2);
    // Once for each way in which it is seen.
    assert_eq!(maps(&one_launch(device, 1, || (&shared + shared.t() + &shared + shared.t()).eval())), 7);
}

#[test]
fn scalars_and_sizes_do_not_change_the_code() {
    let device = &recorder::device(true);
    let nodes = |shape: [usize; 2], [a, b]: [f32; 2]| {
        let (x, gain) = (samples(&shape, 0, device), samples(&shape[1..], 0, device));
        one_launch(device, 1, || (layer_norm(&x, &gain, a) * b).clamp(a, b).eval())
    };
    assert_eq!(nodes([5, 100], [0.5, 2.0]), nodes([5, 100], [1.0, 1.0]));
    assert_eq!(nodes([5, 100], [0.5, 2.0]), nodes([301, 7], [0.0, -0.0]));
}

const NODES: usize = 100_000;

/// Builds an expression from 0, 1, 2, 3, evaluates it and drops it, all on a small stack. Gives the records of a
/// device that fuses and of one that does not, neither of which may hold many temporaries.
#[track_caller]
fn check_large(build: fn(&NDArray<i32>) -> Lazy<'static, i32>, expected: impl Fn(i32) -> i32) -> [Record; 2] {
    [true, false].map(|fuses| {
        let run = move || {
            let device = recorder::device(fuses);
            let expression = build(&counting(&[4], &device));
            record(&device, || expression.eval().unwrap().to_vec().unwrap())
        };
        let (got, record) = std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
        assert_eq!(got, [0, 1, 2, 3].map(&expected));
        assert!(record.most_live <= 64, "{} temporaries at once", record.most_live);
        let work = record.fused.iter().map(Vec::len).sum::<usize>() + record.other_launches;
        assert!(work <= 4 * NODES, "{work} nodes have run");
        record
    })
}

#[test]
fn a_left_deep_chain() {
    let [fused, _] = check_large(|x| (0..NODES).fold(x.lazy(), |sum, _| sum + x), |x| x * (NODES as i32 + 1));
    assert!(fused.fused.len() + fused.other_launches < NODES / 50);
}

#[test]
fn a_right_deep_chain() {
    check_large(|x| (0..NODES / 2).fold(x.lazy(), |sum, _| x.lazy() * x + sum), |x| x + x * x * (NODES as i32 / 2));
}

#[test]
fn a_right_deep_chain_of_terms_that_cannot_join_it() {
    let build = |x: &NDArray<i32>| {
        let square = x.broadcast_to([3, 4]).unwrap();
        (0..NODES / 20).fold(x.lazy(), |sum, _| square.lazy().max(..) + sum)
    };
    check_large(build, |x| x + 3 * (NODES as i32 / 20));
}

#[test]
fn a_balanced_tree() {
    fn tree(x: &NDArray<i32>, leaves: usize) -> Lazy<'static, i32> {
        if leaves == 1 { x.lazy() + 1 } else { tree(x, leaves / 2) + tree(x, leaves - leaves / 2) }
    }
    check_large(|x| tree(x, NODES / 2), |x| (x + 1) * (NODES as i32 / 2));
}

#[test]
fn a_chain_that_shares_each_link() {
    let expected = |x: i32| (0..NODES / 2).fold(x, |x, _| x.wrapping_mul(x).wrapping_add(x));
    check_large(|x| (0..NODES / 2).fold(x.lazy(), |x, _| &x * &x + &x), expected);
}

#[test]
fn a_chain_of_dependent_reductions() {
    // Each step turns 0, 1, 2, 3 around, and their number is odd.
    check_large(|x| (0..=NODES / 2).fold(x.lazy(), |x, _| x.max(..) - &x), |x| 3 - x);
}

/// A pass may repeat all that precedes it, so many in one launch would take quadratic time.
#[test]
fn a_launch_has_few_passes() {
    let device = recorder::device(true);
    let chain = (0..90).fold(counting(&[4], &device).lazy(), |x, _| &x - x.min(..));
    let reductions = |nodes: &Vec<Node>| nodes.iter().filter(|node| matches!(node.work, Work::Reduce(..))).count();
    assert!(record(&device, || chain.eval().unwrap()).1.fused.iter().all(|nodes| reductions(nodes) <= 8));
}

#[test]
fn a_chain_of_views() {
    check_large(|x| (0..NODES).fold(x.lazy() + 1, |x, _| x.t()), |x| x + 1);
}

#[test]
fn many_outputs() {
    let device = recorder::device(true);
    let x = counting(&[2], &device).lazy();
    let steps = Vec::from_iter(std::iter::successors(Some(x), |x| Some(x + 1)).take(NODES / 2));
    let (arrays, record) = record(&device, || steps.eval().unwrap());
    assert!((0..).zip(arrays).all(|(step, array)| array.to_vec().unwrap() == [step, step + 1]));
    assert!(record.fused.len() + record.other_launches < NODES / 20);
}

#[test]
fn outputs_that_do_not_fit_together_need_no_temporaries() {
    let device = &recorder::device(true);
    let x = || counting(&[3], device);
    let outputs = Vec::from_iter((0..24).map(|_| (x().lazy() * x() + x()).abs()));
    let (arrays, record) = record(device, || outputs.eval().unwrap());
    assert!(arrays.iter().all(|array| array.to_vec().unwrap() == [0, 2, 6]));
    assert_eq!(record.allocations, 24);
}

/// Each link is seen in six ways, and there are 3²⁴ paths to the leaf.
#[test]
fn a_chain_that_shares_permuted_links() {
    let x = counting(&[2, 2, 2], &recorder::device(true));
    let eager = (0..24).fold(x.clone(), |x, _| x.permute([1, 2, 0]).unwrap() + x.t() + &x);
    let lazy = (0..24).fold(x.lazy(), |x, _| x.permute([1, 2, 0]).unwrap() + x.t() + &x);
    assert_same(&lazy.eval().unwrap(), &eager, 0.0, "the chain");
}

fn many_arrays_and_scalars(device: &Device) {
    let x = counting(&[70], device);
    let of_arrays = (0..1000).fold(x.lazy(), |sum, k| sum + (&x + k));
    assert_same(&of_arrays.eval().unwrap(), &(&x * 1001 + 499_500), 0.0, "1000 arrays");
    let of_scalars = (0..1000).fold(x.lazy(), |sum, k| sum + k);
    assert_same(&of_scalars.eval().unwrap(), &(&x + 499_500), 0.0, "1000 scalars");
}

fn a_huge_expression_stalls_no_compiler(device: &Device) {
    let (x, nodes) = (counting(&[4], device), repeats(NODES, 1000));
    let sum = (0..nodes).fold(x.lazy(), |sum, _| sum + &x);
    assert_same(&sum.eval().unwrap(), &(&x * (nodes as i32 + 1)), 0.0, "the sum");
}

on_each_backend!(many_arrays_and_scalars, a_huge_expression_stalls_no_compiler);
