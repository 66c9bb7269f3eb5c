//! The interpreter on programs that chance would not make: every primitive, faults, and great sizes.

use std::sync::atomic::AtomicU64;

use fastrand::Rng;
use nd4rs::cpu::Isa;
use nd4rs::formula::Formula;
use nd4rs::ir::{Access, Expr, Function, Instr, Memory, Opcode, Program, Var};
use nd4rs::kernel::{Column, Interpreter, MapKernel, Region, Tile};
use nd4rs::lanes::{Binary, Compare, Executor, Scope, Unary, Value, Values};
use nd4rs::{DType, Fault, Faults, Literal, bf16, f16};

use crate::host_tile::{Array, HostTile, Input, Sharing, assert_same_lists};
use crate::random_ir::{binaries, unaries};
use crate::support::{Data, random_literal};

#[derive(Default)]
struct Writer(Function);

impl Writer {
    fn var(&mut self, dtype: DType) -> Var {
        self.0.variables += 1;
        Var { id: self.0.variables - 1, dtype }
    }

    fn input(&mut self, dtype: DType) -> Var {
        let input = self.var(dtype);
        self.0.inputs.push(input);
        input
    }

    fn memory(&mut self, dtype: DType, rank: u8, access: Access) -> Memory {
        let memory = Memory { id: self.var(dtype).id, dtype, rank, access };
        self.0.memories.push(memory);
        memory
    }

    fn local(&mut self, len: u32, fill: Var) -> Memory {
        let memory = Memory { id: self.var(fill.dtype).id, dtype: fill.dtype, rank: 1, access: Access::Write };
        self.then([Instr::Local(memory, len, fill)]);
        memory
    }

    fn define(&mut self, dtype: DType, expr: Expr) -> Var {
        let var = self.var(dtype);
        self.then([Instr::Let(var, expr)]);
        var
    }

    fn constant(&mut self, value: impl Into<Literal>) -> Var {
        let value = value.into();
        self.define(value.dtype(), Expr::Constant(value))
    }

    fn binary(&mut self, op: Binary, a: Var, b: Var) -> Var {
        self.define(a.dtype, Expr::Binary(op, a, b))
    }

    fn compare(&mut self, op: Compare, a: Var, b: Var) -> Var {
        self.define(DType::Bool, Expr::Compare(op, a, b))
    }

    fn then(&mut self, instrs: impl IntoIterator<Item = Instr>) {
        self.0.instrs.extend(instrs);
    }

    fn giving(self, results: impl Into<Vec<Var>>) -> Program {
        Program::new(Vec::new(), Function { results: results.into(), ..self.0 })
    }
}

/// Items that count from zero.
fn counting(len: usize, arrays: impl Into<Vec<Array>>) -> HostTile {
    HostTile { len, inputs: vec![Input::Counting(0)], arrays: arrays.into() }
}

fn sevens(shape: &[usize], sharing: Sharing, items: usize) -> Array {
    let count = shape.iter().product::<usize>() * if sharing == Sharing::Shared { 1 } else { items };
    Array { shape: shape.to_vec(), sharing, elements: vec![7i32.into(); count] }
}

#[test]
fn every_primitive_has_the_evaluators_bits() {
    let mut rng = Rng::with_seed(1);
    let dtypes = DType::ALL.into_iter().filter(|&dtype| dtype == dtype.compute());
    for dtype in dtypes.clone() {
        let mut code = Writer::default();
        let [a, b, c] = [dtype; 3].map(|dtype| code.input(dtype));
        let mut exprs: Vec<_> = unaries(dtype).into_iter().map(|op| (dtype, Expr::Unary(op, a))).collect();
        exprs.extend(binaries(dtype).into_iter().map(|op| (dtype, Expr::Binary(op, a, b))));
        exprs.extend(dtype.is_float().then_some((dtype, Expr::Fma(a, b, c))));
        if dtype != DType::Bool {
            let comparisons = [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le];
            exprs.extend(comparisons.map(|op| (DType::Bool, Expr::Compare(op, a, b))));
            exprs.extend(dtypes.clone().filter(|&to| to != DType::Bool).map(|to| (to, Expr::Cast(a))));
        }
        for opcode in Opcode::all().filter(|_| dtype != DType::Bool) {
            if let Some(kernel) = opcode.kernel(dtype).filter(|kernel| !kernel.can_fault()) {
                let operands = [a, b][..kernel.inputs().count()].to_vec();
                exprs.push((kernel.outputs().iter().next().unwrap(), Expr::Op(opcode, operands)));
            }
        }
        let results: Vec<Var> = exprs.into_iter().map(|(dtype, expr)| code.define(dtype, expr)).collect();
        let program = code.giving(results);

        // The lowest integer, divided by −1 and by zero, comes first.
        let lowest = Literal::from_bits(dtype, 1 << (8 * dtype.size() - 1));
        let mut column = |firsts: [Literal; 2]| {
            let rest = (0..65).map(|_| random_literal(&mut rng, dtype, Data::Wild));
            firsts.map(|first| first.cast(dtype)).into_iter().chain(rest).collect::<Vec<_>>()
        };
        let columns = [column([lowest; 2]), column([-1, 0].map(Literal::from)), column([lowest; 2])];
        for (len, same) in [(67, 0b000), (67, 0b001), (67, 0b110), (2, 0b111)] {
            let input = |at: usize| match same >> at & 1 {
                0 => Input::Each(columns[at].clone()),
                _ => Input::Same(columns[at][2]),
            };
            let tile = HostTile { len, inputs: (0..3).map(input).collect(), arrays: Vec::new() };
            tile.assert_agreement(&program, dtype.name());
        }
    }
}

#[test]
fn an_index_out_of_range_faults_and_touches_nothing() {
    for (access, sharing) in [
        (Access::Read, Sharing::Shared),
        (Access::Write, Sharing::ItemAfterItem),
        (Access::Write, Sharing::SideBySide),
        (Access::Add, Sharing::Shared),
    ] {
        // Too far along the last axis is still inside the buffer, and the highest index wraps to just before it.
        for index in [Input::Counting(3), Input::Same(3u64.into()), Input::Same(u64::MAX.into())] {
            for shape in [&[3][..], &[2, 3], &[2, 2, 2, 3], &[0]] {
                let mut code = Writer::default();
                let (last, memory) = (code.input(DType::U64), code.memory(DType::I32, shape.len() as u8, access));
                let mut at = vec![code.constant(0u64); shape.len() - 1];
                at.push(last);
                let mut value = code.constant(1i32);
                code.then((access != Access::Read).then(|| Instr::Store(memory, at.clone(), value)));
                if access != Access::Add {
                    value = code.define(DType::I32, Expr::Load(memory, at));
                }
                let program = code.giving([value]);
                let tile = HostTile { len: 70, inputs: vec![index.clone()], arrays: vec![sevens(shape, sharing, 70)] };
                for isa in Isa::available() {
                    let outcome = tile.interpret(&program, &Interpreter::new(&program), isa);
                    assert_eq!(outcome.faults, Fault::IndexOutOfRange.into());
                    assert_eq!(outcome.arrays[0], tile.arrays[0].elements);
                    assert_eq!(outcome.outputs[0], [i32::from(access == Access::Add).into(); 70]);
                }
            }
        }
    }
}

#[test]
fn a_search_that_runs_off_its_array_ends() {
    let mut code = Writer::default();
    let (at, array) = (code.input(DType::U64), code.memory(DType::I32, 1, Access::Read));
    let (wanted, step) = (code.constant(1i32), code.constant(1u64));
    code.then([Instr::Loop]);
    let element = code.define(DType::I32, Expr::Load(array, vec![at]));
    let is_found = code.compare(Compare::Eq, element, wanted);
    code.then([Instr::If(is_found), Instr::Leave(0), Instr::End]);
    let next = code.binary(Binary::Add, at, step);
    code.then([Instr::Assign(at, next), Instr::End]);
    let program = code.giving([at]);

    let mut array = sevens(&[50], Sharing::Shared, 1);
    array.elements[40] = 1i32.into();
    let found = counting(41, [array.clone()]).assert_agreement(&program, "found");
    assert_eq!((found.faults, &found.outputs[0][..]), (Faults::NONE, &[40u64.into(); 41][..]));
    for (len, start) in [(42, Input::Counting(0)), (3000, Input::Counting(0)), (9, Input::Same(41u64.into()))] {
        let tile = HostTile { len, inputs: vec![start], arrays: vec![array.clone()] };
        assert_eq!(tile.assert_agreement(&program, "lost").faults, Fault::IndexOutOfRange.into());
    }
}

#[test]
fn only_active_items_fault() {
    let mut code = Writer::default();
    let (item, array) = (code.input(DType::U64), code.memory(DType::I32, 1, Access::Write));
    let [len, far] = [5u64, 100].map(|n| code.constant(n));
    let (is_outside, is_far) = (code.compare(Compare::Le, len, item), code.compare(Compare::Le, far, item));
    code.then([Instr::Block, Instr::If(is_outside), Instr::Raise(is_far, Fault::DivisionByZero)]);
    code.then([Instr::Leave(0), Instr::End, Instr::Raise(is_outside, Fault::IndexOutOfRange)]);
    let element = code.define(DType::I32, Expr::Load(array, vec![item]));
    let doubled = code.binary(Binary::Add, element, element);
    code.then([Instr::Store(array, vec![item], doubled), Instr::End]);
    let program = code.giving([]);
    for (len, faults) in [(100, Faults::NONE), (101, Fault::DivisionByZero.into())] {
        let tile = counting(len, [sevens(&[5], Sharing::SideBySide, len)]);
        assert_eq!(tile.assert_agreement(&program, "guarded").faults, faults);
    }
}

#[test]
fn an_else_goes_by_what_the_condition_was() {
    let mut code = Writer::default();
    let (item, half, no) = (code.input(DType::U64), code.constant(50u64), code.constant(false));
    let is_low = code.compare(Compare::Lt, item, half);
    code.then([Instr::If(is_low), Instr::Assign(is_low, no), Instr::Else, Instr::Assign(item, half), Instr::End]);
    let outcome = counting(100, []).assert_agreement(&code.giving([item]), "else");
    assert!(outcome.outputs[0].iter().map(|item| item.bits()).eq((0..100).map(|item| item.min(50))));
}

#[test]
fn an_item_that_skips_a_round_keeps_its_variables() {
    let mut code = Writer::default();
    let item = code.input(DType::U64);
    let [round, visits, seen, one, last] = [0u64, 0, 0, 1, 9].map(|n| code.constant(n));
    code.then([Instr::Loop]);
    let is_visiting = code.compare(Compare::Le, item, round);
    // No other region mentions `visits`.
    code.then([Instr::If(is_visiting)]);
    let more = code.binary(Binary::Add, visits, one);
    code.then([Instr::Assign(visits, more), Instr::Assign(seen, more), Instr::End]);
    let (is_last, next) = (code.compare(Compare::Eq, round, last), code.binary(Binary::Add, round, one));
    code.then([Instr::If(is_last), Instr::Leave(0), Instr::End, Instr::Assign(round, next), Instr::End]);
    let outcome = counting(10, []).assert_agreement(&code.giving([seen]), "visits");
    assert!(outcome.outputs[0].iter().map(|seen| seen.bits()).eq((1..=10).rev()));
}

#[test]
fn a_subroutine_leaves_its_callers_locals_alone() {
    let mut callee = Writer::default();
    let ones = callee.constant(u64::MAX);
    callee.local(4, ones);
    let mut code = Writer::default();
    let (item, first) = (code.input(DType::U64), code.constant(0u64));
    let local = code.local(4, item);
    code.then([Instr::Call { results: vec![], subroutine: 0, arguments: vec![], memories: vec![] }]);
    let kept = code.define(DType::U64, Expr::Load(local, vec![first]));
    let program = Program { subroutines: vec![callee.0], ..code.giving([kept]) };
    counting(70, []).assert_agreement(&program, "locals");
}

#[test]
fn threads_share_an_interpreter_and_an_atomic_memory() {
    let mut code = Writer::default();
    let (item, totals) = (code.input(DType::U64), code.memory(DType::U64, 1, Access::Add));
    let [one, two] = [1u64, 2].map(|n| code.constant(n));
    let parity = code.binary(Binary::And, item, one);
    code.then([Instr::Store(totals, vec![parity], one), Instr::Store(totals, vec![two], item)]);
    let (interpreter, totals) = (Interpreter::new(&code.giving([])), [0; 3].map(AtomicU64::new));
    std::thread::scope(|scope| {
        for first in (0..40_000).step_by(10_000) {
            let (interpreter, totals) = (&interpreter, &totals);
            scope.spawn(move || {
                let region = Region { start: totals.as_ptr().cast_mut().cast(), item_stride: 0, axes: [(3, 8); 4] };
                let tile = Tile { len: 10_000, outputs: &[], inputs: &[Column::Counting(first)], regions: &[region] };
                // SAFETY: the program is valid, and the region is three atomic words.
                assert_eq!(unsafe { interpreter.run(Isa::best(), &tile) }, Faults::NONE);
            });
        }
    });
    assert_eq!(totals.map(AtomicU64::into_inner), [20_000, 20_000, 39_999 * 20_000]);
}

#[test]
fn a_long_program_runs() {
    let mut code = Writer::default();
    let mut value = code.input(DType::U64);
    for n in 0..50_000u64 {
        let constant = code.constant(n);
        value = code.binary([Binary::Add, Binary::Xor][n as usize % 2], value, constant);
    }
    counting(3, []).assert_agreement(&code.giving([value]), "long");
}

#[test]
fn deep_regions_and_calls_run() {
    let (mut subroutines, mut code) = (Vec::new(), Writer::default());
    let (item, limit) = (code.input(DType::U64), code.constant(2u64));
    let is_low = code.compare(Compare::Lt, item, limit);
    code.then(vec![Instr::If(is_low); 256]);
    code.then([Instr::Assign(item, limit)]);
    code.then(vec![Instr::End; 256]);
    let mut function = code.giving([item]).main;
    for subroutine in 0..64 {
        let mut code = Writer::default();
        let (input, result) = (code.input(DType::U64), code.var(DType::U64));
        code.then([Instr::Call { results: vec![result], subroutine, arguments: vec![input], memories: vec![] }]);
        subroutines.push(std::mem::replace(&mut function, code.giving([result]).main));
    }
    let program = Program::new(subroutines, function);
    let outcome = counting(4, []).interpret(&program, &Interpreter::new(&program), Isa::best());
    assert_eq!(outcome.outputs[0], [2u64, 2, 2, 3].map(Literal::from));
}

#[test]
fn large_locals_shorten_the_strip() {
    for (len, items) in [(1, 3), (300, 450), (4096, 21)] {
        let mut code = Writer::default();
        let item = code.input(DType::U64);
        let local = code.local(len, item);
        let (last, count) = (code.constant(u64::from(len) - 1), code.define(DType::U64, Expr::Len(local, 0)));
        let own = code.binary(Binary::Rem, item, count);
        code.then([Instr::Store(local, vec![own], last)]);
        let results = [last, own].map(|at| code.define(DType::U64, Expr::Load(local, vec![at])));
        assert_eq!(counting(items, []).assert_agreement(&code.giving(results), "locals").faults, Faults::NONE);
    }
}

/// Both roundings, on explicit vectors.
struct Roundings;

impl Formula for Roundings {
    const NAME: &'static str = "roundings";
    type Inputs = f32;
    type Outputs = (f32, f32);

    #[inline(always)]
    fn apply<E: Executor>(_: &mut Scope<E>, x: Value<E, f32>) -> Values<E, (f32, f32)> {
        (E::unary(Unary::RoundF16, x), E::unary(Unary::RoundBf16, x))
    }
}

#[test]
fn roundings_to_16_bits_agree_with_the_half_crate() {
    // In every binade: the ties of both types, and of f16's subnormals, towards even and odd, and their neighbours.
    let ties = (12..23).flat_map(|bit| [1 << bit, 3 << bit, (1 << 23) - (1 << bit)]).chain([0, 1 << 23]);
    let fractions: Vec<u32> = ties.flat_map(|tie: u32| [tie.wrapping_sub(1), tie, tie + 1]).collect();
    let bits = (0..512u32).flat_map(|top| fractions.iter().map(move |fraction| top << 23 | fraction & 0x7f_ffff));
    let mut values: Vec<f32> = bits.map(f32::from_bits).collect();
    let literals = |values: &[f32]| values.iter().copied().map(Literal::from).collect::<Vec<_>>();
    let roundings: [fn(f32) -> f32; 2] = [|x| f16::from_f32(x).to_f32(), |x| bf16::from_f32(x).to_f32()];
    let expected = roundings.map(|round| values.iter().map(|&x| round(x).into()).collect());

    let mut code = Writer::default();
    let x = code.input(DType::F32);
    let results = [Unary::RoundF16, Unary::RoundBf16].map(|op| code.define(DType::F32, Expr::Unary(op, x)));
    let program = code.giving(results);
    let tile = HostTile { len: values.len(), inputs: vec![Input::Each(literals(&values))], arrays: Vec::new() };
    for isa in Isa::available() {
        let interpreted = tile.interpret(&program, &Interpreter::new(&program), isa).outputs;
        assert_same_lists(&interpreted, &expected, &format!("interpreted on {isa}: rounding"));

        let [mut halves, mut brains] = [values.clone(), values.clone()];
        let operands = [&mut halves, &mut brains, &mut values].map(|list| list.as_mut_ptr().cast());
        // SAFETY: the machine has the instruction set, and the three lists are apart and have one length.
        unsafe { MapKernel::of::<Roundings>().run(isa, tile.len, &operands, 0) };
        assert_same_lists(&[literals(&halves), literals(&brains)], &expected, &format!("on {isa}: rounding"));
    }
}
