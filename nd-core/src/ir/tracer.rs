//! The executor that records what a formula does.

use std::any::TypeId;
use std::cell::RefCell;
use std::mem::replace;

use super::outline::{Outlined, outline};
use super::{Expr, Function, Instr, Memory, Program, Var};
use crate::Fault;
use crate::formula::Formula;
use crate::lanes::{
    Binary, Bundle, Combine, Compare, Compute, Executor, Mask, Numeric, Real, Scope, Sink, Source, Unary, Value, Values,
};

/// Records formulas as [`Program`]s. Its values exist only while a kernel is being traced.
#[derive(Clone, Copy, Debug)]
pub enum Tracer {}

#[derive(Default)]
struct Recording {
    instrs: Vec<Instr>,
    variables: u32,
    subroutines: Vec<Function>,
    /// How many blocks and loops are open.
    depth: u32,
    /// The kernel functions that are being traced, outermost first.
    callers: Vec<TypeId>,
    /// The name of one that was called while it was being traced.
    recursive: Option<&'static str>,
    /// The positions of the linked programs among the subroutines.
    linked: Vec<usize>,
}

thread_local! {
    // Constants are made from nothing, so the recording cannot travel with the values.
    static RECORDING: RefCell<Recording> = RefCell::default();
}

/// Records `body` as a function of the bundle `I`. It is a pointer, so that formulas of one signature share this code.
#[inline(never)]
pub(crate) fn trace<I: Bundle<Tracer>, O: Bundle<Tracer>>(body: fn(I) -> O) -> Program {
    record(|main| fill_in(main, body))
}

/// Records a program. `body` declares the parameters and results of the entry point.
pub(crate) fn record(body: impl FnOnce(&mut Function)) -> Program {
    program(&mut once(body))
}

/// A body for functions that are not generic, which keeps their code out of each of a thousand formulas.
fn once(body: impl FnOnce(&mut Function)) -> impl FnMut(&mut Function) {
    let mut body = Some(body);
    move |function| body.take().expect("a body is called once")(function)
}

#[inline(never)]
fn program(body: &mut dyn FnMut(&mut Function)) -> Program {
    let outer = RECORDING.take();
    let main = function(body);
    Program::new(RECORDING.replace(outer).subroutines, main)
}

fn fill_in<I: Bundle<Tracer>, O: Bundle<Tracer>>(function: &mut Function, body: impl FnOnce(I) -> O) {
    let inputs = I::gather(&mut Fresh);
    inputs.scatter(&mut function.inputs);
    body(inputs).scatter(&mut function.results);
}

#[inline(never)]
fn function(body: &mut dyn FnMut(&mut Function)) -> Function {
    let swap = |instrs, variables| {
        RECORDING.with_borrow_mut(|own| (replace(&mut own.instrs, instrs), replace(&mut own.variables, variables)))
    };
    let (outer, mut function) = (swap(Vec::new(), 0), Function::default());
    body(&mut function);
    (function.instrs, function.variables) = swap(outer.0, outer.1);
    function
}

#[inline(never)]
pub(crate) fn push(instr: Instr) {
    RECORDING.with_borrow_mut(|recording| recording.instrs.push(instr));
}

/// The number of a new variable or memory.
#[inline(never)]
pub(crate) fn next_id() -> u32 {
    RECORDING.with_borrow_mut(|recording| {
        recording.variables += 1;
        recording.variables - 1
    })
}

pub(crate) fn define<T: Compute>(expr: Expr) -> Value<Tracer, T> {
    let value: Value<Tracer, T> = Fresh.next();
    push(Instr::Let(value.0, expr));
    value
}

/// Opens a block or a loop, and gives what [`leave`] knows it by.
#[inline(never)]
pub(crate) fn open(region: Instr) -> u32 {
    push(region);
    RECORDING.with_borrow_mut(|recording| {
        recording.depth += 1;
        recording.depth
    })
}

#[inline(never)]
pub(crate) fn leave(region: u32) {
    push(Instr::Leave(RECORDING.with_borrow(|recording| recording.depth) - region));
}

#[inline(never)]
pub(crate) fn close() {
    push(Instr::End);
    RECORDING.with_borrow_mut(|recording| recording.depth -= 1);
}

/// Runs the body of the kernel function with that identity and name, unless some function has called itself.
pub(crate) fn unless_recursive<R>(id: TypeId, name: &'static str, body: impl FnOnce() -> R) -> Option<R> {
    let result = enter(id, name).then(body);
    exit();
    result
}

#[inline(never)]
fn enter(id: TypeId, name: &'static str) -> bool {
    RECORDING.with_borrow_mut(|recording| {
        if recording.callers.contains(&id) {
            recording.recursive.get_or_insert(name);
        }
        recording.callers.push(id);
        recording.recursive.is_none()
    })
}

#[inline(never)]
fn exit() {
    RECORDING.with_borrow_mut(|recording| recording.callers.pop());
}

/// Adds some programs to the subroutines, for [`call_linked`].
pub(crate) fn link(programs: &[Program]) {
    for program in programs {
        let position = program.import(number_of);
        RECORDING.with_borrow_mut(|recording| recording.linked.push(position));
    }
}

/// Records a call of the linked program with that number, and gives its results.
pub(crate) fn call_linked(number: usize, arguments: Vec<Var>, memory: Memory) -> Vec<Var> {
    let (subroutine, mut results) = RECORDING.with_borrow(|Recording { linked, subroutines, .. }| {
        (linked[number], subroutines[linked[number]].results.clone())
    });
    results.iter_mut().for_each(|result| result.id = next_id());
    push(Instr::Call { results: results.clone(), subroutine, arguments, memories: vec![memory] });
    results
}

/// Records what `body` does as a call of the kernel function with that identity and name.
#[inline(never)]
pub(crate) fn subroutine(id: TypeId, name: &'static str, is_rare: bool, body: &mut dyn FnMut()) {
    let start = RECORDING.with_borrow(|recording| recording.instrs.len());
    if unless_recursive(id, name, body).is_none() {
        return;
    }
    let Outlined { function, arguments, memories, targets } =
        RECORDING.with_borrow_mut(|recording| outline(recording.instrs.split_off(start), &recording.subroutines));
    let results: Vec<Var> = targets.iter().map(|target| Var { id: next_id(), ..*target }).collect();
    push(Instr::Call {
        results: results.clone(),
        subroutine: number_of(Function { is_rare, ..function }),
        arguments,
        memories,
    });
    targets.into_iter().zip(results).for_each(|(target, result)| push(Instr::Assign(target, result)));
}

/// The name of a kernel function that has called itself, after which the recording means nothing.
pub(crate) fn recursive_function() -> Option<&'static str> {
    RECORDING.with_borrow(|recording| recording.recursive)
}

/// The position of a subroutine, which is added unless an equal one is there.
fn number_of(function: Function) -> usize {
    RECORDING.with_borrow_mut(|Recording { subroutines, .. }| {
        subroutines.iter().position(|other| *other == function).unwrap_or_else(|| {
            subroutines.push(function);
            subroutines.len() - 1
        })
    })
}

/// New variables with the values of a bundle.
fn copied<B: Bundle<Tracer>>(bundle: B) -> B {
    struct Copies;

    impl Combine<Tracer> for Copies {
        fn combine<T: Compute>(&self, value: Value<Tracer, T>, _: Value<Tracer, T>) -> Value<Tracer, T> {
            define(Expr::Copy(value.0))
        }
    }
    bundle.zip(bundle, &Copies)
}

fn assign<B: Bundle<Tracer>>(targets: B, values: B) {
    variables(targets)
        .into_iter()
        .zip(variables(values))
        .for_each(|(target, value)| push(Instr::Assign(target, value)));
}

fn variables(bundle: impl Bundle<Tracer>) -> Vec<Var> {
    let mut variables = Vec::new();
    bundle.scatter(&mut variables);
    variables
}

/// Makes new variables.
struct Fresh;

impl Source<Tracer> for Fresh {
    fn next<T: Compute>(&mut self) -> Value<Tracer, T> {
        Value(Var { id: next_id(), dtype: T::DTYPE })
    }
}

impl Sink<Tracer> for Vec<Var> {
    #[inline(never)]
    fn put<T: Compute>(&mut self, value: Value<Tracer, T>) {
        self.push(value.0);
    }
}

// Formulas are inlined into their traces. With the recording inlined too, those would be most of the code to compile.
impl Executor for Tracer {
    type Repr<T: Compute> = Var;
    type Machine = Self;

    #[inline(never)]
    fn splat<T: Compute>(value: T) -> Value<Self, T> {
        define(Expr::Constant(value.into()))
    }

    #[inline(never)]
    fn unary<T: Compute>(op: Unary, a: Value<Self, T>) -> Value<Self, T> {
        define(Expr::Unary(op, a.0))
    }

    #[inline(never)]
    fn binary<T: Compute>(op: Binary, a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        define(Expr::Binary(op, a.0, b.0))
    }

    #[inline(never)]
    fn compare<T: Compute>(op: Compare, a: Value<Self, T>, b: Value<Self, T>) -> Mask<Self> {
        define(Expr::Compare(op, a.0, b.0))
    }

    #[inline(never)]
    fn fma<T: Real>(a: Value<Self, T>, b: Value<Self, T>, c: Value<Self, T>) -> Value<Self, T> {
        define(Expr::Fma(a.0, b.0, c.0))
    }

    #[inline(never)]
    fn select<T: Compute>(mask: Mask<Self>, a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        define(Expr::Select(mask.0, a.0, b.0))
    }

    #[inline(never)]
    fn cast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U> {
        define(Expr::Cast(a.0))
    }

    #[inline(never)]
    fn bitcast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U> {
        define(Expr::Bitcast(a.0))
    }

    #[inline(never)]
    fn lookup<T: Numeric>(table: &'static [T], index: Value<Self, u32>) -> Value<Self, T> {
        define(Expr::Lookup(table.iter().map(|&entry| entry.into()).collect(), index.0))
    }

    fn when<B: Bundle<Self>, const RARE: bool>(condition: Mask<Self>, skipped: B, body: impl FnOnce() -> B) -> B {
        let results = copied(skipped);
        push(Instr::If(condition.0));
        assign(results, body());
        push(Instr::End);
        results
    }

    fn repeat<B: Bundle<Self>>(
        initial: B,
        running: impl Fn(B) -> Mask<Self>,
        mut body: impl FnMut(Mask<Self>, B) -> B,
    ) -> B {
        let state = copied(initial);
        let region = open(Instr::Loop);
        let lanes = running(state);
        push(Instr::If((!lanes).0));
        leave(region);
        push(Instr::End);
        // By way of copies, since a new value may be another of the old ones.
        assign(state, copied(body(lanes, state)));
        close();
        state
    }

    fn call<F: Formula>(_: &mut Scope<Self>, inputs: Values<Self, F::Inputs>) -> Values<Self, F::Outputs> {
        let function = function(&mut |function| fill_in(function, |inputs| F::apply(&mut Scope::all(), inputs)));
        let subroutine = number_of(Function { is_rare: true, ..function });
        let results = Values::<Self, F::Outputs>::gather(&mut Fresh);
        push(Instr::Call {
            results: variables(results),
            subroutine,
            arguments: variables(inputs),
            memories: Vec::new(),
        });
        results
    }

    #[inline(never)]
    fn raise(lanes: Mask<Self>, fault: Fault) -> bool {
        push(Instr::Raise(lanes.0, fault));
        false
    }
}
