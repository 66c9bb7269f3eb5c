//! The interpreter against the evaluator, on random programs.

use std::collections::BTreeSet;

use fastrand::Rng;
use nd4rs::ir::{Expr, Instr, Program};
use nd4rs::{DType, Faults};

use crate::host_tile::HostTile;
use crate::random_ir::{Options, binaries, random_program, unaries};

/// `ND_RANDOM_PROGRAMS` asks for more.
fn programs(options: Options) -> impl Iterator<Item = (u64, Rng, Program)> {
    let count = std::env::var("ND_RANDOM_PROGRAMS").map_or(300, |count| count.parse().unwrap());
    (0..count).map(move |seed| {
        let mut rng = Rng::with_seed(seed);
        let program = random_program(&mut rng, options);
        (seed, rng, program)
    })
}

#[test]
fn the_interpreter_agrees_with_the_evaluator() {
    for (seed, mut rng, program) in programs(Options { instrs: 200, ..Options::default() }) {
        // Less than a vector, a few vectors, and more than the longest strip.
        let len = match seed % 16 {
            0 => rng.usize(1025..1200),
            1..=3 => rng.usize(1..4),
            4..=9 => rng.usize(4..65),
            _ => rng.usize(65..140),
        };
        let outcome = HostTile::random(&mut rng, &program, len).assert_agreement(&program, &format!("seed {seed}"));
        assert_eq!(outcome.faults, Faults::NONE, "seed {seed}");
    }
}

/// What is notable about an instruction.
fn features(instr: &Instr) -> Vec<String> {
    let variant = |text: String| text.split(|c: char| !c.is_alphanumeric()).next().unwrap().to_owned();
    let mut features = vec![variant(format!("{instr:?}"))];
    if let Instr::Let(var, expr) = instr {
        features.extend([variant(format!("{expr:?}")), format!("let {}", var.dtype)]);
    }
    match instr {
        Instr::Let(_, Expr::Unary(op, _)) => features.push(format!("{op:?}")),
        Instr::Let(_, Expr::Binary(op, ..)) => features.push(format!("{op:?}")),
        Instr::Let(_, Expr::Compare(op, ..)) => features.push(format!("{op:?}")),
        Instr::Let(_, Expr::Load(memory, _)) => {
            features.extend([format!("load {}", memory.dtype), format!("load-{:?}-{}", memory.access, memory.rank)]);
        }
        Instr::Store(memory, ..) => {
            features.extend([format!("store {}", memory.dtype), format!("store-{:?}-{}", memory.access, memory.rank)]);
        }
        Instr::Leave(depth) => features.push(format!("leave-{depth}")),
        Instr::Call { memories, .. } => {
            features.extend(memories.iter().map(|memory| format!("pass-{:?}", memory.access)))
        }
        _ => {}
    }
    features
}

#[test]
fn the_programs_are_small_and_cover_the_ir() {
    let mut seen = BTreeSet::new();
    for (seed, _, program) in programs(Options::default()) {
        let instrs = || program.functions().flat_map(|function| &function.instrs);
        assert!(instrs().count() <= 2 * Options::default().instrs, "seed {seed}: {}", instrs().count());
        seen.extend(instrs().flat_map(features));
    }
    let named = "Let Assign If Else Block Loop End Leave Call Raise Local Table Store \
        Constant Copy Unary Binary Compare Fma Select Cast Bitcast Lookup Op Load Len Eq Ne Lt Le \
        leave-0 leave-1 leave-2 pass-Read pass-Write pass-Add pass-Min pass-Max";
    let mut wanted: Vec<String> = named.split(' ').map(String::from).collect();
    for access in ["load-Read", "load-Write", "store-Write", "store-Add", "store-Min", "store-Max"] {
        wanted.extend([1, 2].map(|rank| format!("{access}-{rank}")));
    }
    for dtype in DType::ALL {
        wanted.extend([format!("let {}", dtype.compute()), format!("load {dtype}"), format!("store {dtype}")]);
        wanted.extend(unaries(dtype.compute()).iter().map(|op| format!("{op:?}")));
        wanted.extend(binaries(dtype.compute()).iter().map(|op| format!("{op:?}")));
    }
    wanted.retain(|feature| !seen.contains(feature));
    assert!(wanted.is_empty(), "no program has {wanted:?}");
}
