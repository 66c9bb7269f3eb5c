//! The executor that records what a formula does.

use std::any::TypeId;
use std::cell::RefCell;

use super::{Block, Expr, Function, Instr, Program, Var};
use crate::Fault;
use crate::formula::Formula;
use crate::lanes::{
    Binary, Bundle, Compare, Compute, Executor, Mask, Numeric, Real, Scope, Sink, Source, Unary, Value, Values,
};

/// Records formulas as [`Program`]s. Its values exist only while a kernel is being traced.
#[derive(Clone, Copy, Debug)]
pub enum Tracer {}

#[derive(Default)]
struct Recording {
    /// The instructions of the innermost open block.
    instrs: Vec<Instr>,
    variables: u32,
    subroutines: Vec<(TypeId, Function)>,
}

thread_local! {
    // Constants are made from nothing, so the recording cannot travel with the values.
    static RECORDING: RefCell<Recording> = RefCell::default();
}

/// Records `body` as a function of the bundle `I`.
pub(crate) fn trace<I: Bundle<Tracer>, O: Bundle<Tracer>>(body: impl FnOnce(I) -> O) -> Program {
    let outer = RECORDING.take();
    let main = function(body);
    let subroutines = RECORDING.replace(outer).subroutines;
    Program { subroutines: subroutines.into_iter().map(|(_, function)| function).collect(), main }
}

fn function<I: Bundle<Tracer>, O: Bundle<Tracer>>(body: impl FnOnce(I) -> O) -> Function {
    let swap_count = |count| RECORDING.with_borrow_mut(|recording| std::mem::replace(&mut recording.variables, count));
    let outer_count = swap_count(0);
    let inputs = I::gather(&mut Fresh);
    let body = block(|| body(inputs)).0;
    Function { inputs: variables(inputs), body, variables: swap_count(outer_count) }
}

fn block<B: Bundle<Tracer>>(body: impl FnOnce() -> B) -> (Block, B) {
    let swap = |instrs| RECORDING.with_borrow_mut(|recording| std::mem::replace(&mut recording.instrs, instrs));
    let outer = swap(Vec::new());
    let results = body();
    (Block { instrs: swap(outer), results: variables(results) }, results)
}

fn push(instr: Instr) {
    RECORDING.with_borrow_mut(|recording| recording.instrs.push(instr));
}

fn define<T: Compute>(expr: Expr) -> Value<Tracer, T> {
    let value: Value<Tracer, T> = Fresh.next();
    push(Instr::Let(value.0, expr));
    value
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
        RECORDING.with_borrow_mut(|recording| {
            recording.variables += 1;
            Value(Var { id: recording.variables - 1, dtype: T::DTYPE })
        })
    }
}

impl Sink<Tracer> for Vec<Var> {
    fn put<T: Compute>(&mut self, value: Value<Tracer, T>) {
        self.push(value.0);
    }
}

impl Executor for Tracer {
    type Repr<T: Compute> = Var;

    fn splat<T: Compute>(value: T) -> Value<Self, T> {
        define(Expr::Constant(value.into()))
    }

    fn unary<T: Compute>(op: Unary, a: Value<Self, T>) -> Value<Self, T> {
        define(Expr::Unary(op, a.0))
    }

    fn binary<T: Compute>(op: Binary, a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        define(Expr::Binary(op, a.0, b.0))
    }

    fn compare<T: Compute>(op: Compare, a: Value<Self, T>, b: Value<Self, T>) -> Mask<Self> {
        define(Expr::Compare(op, a.0, b.0))
    }

    fn fma<T: Real>(a: Value<Self, T>, b: Value<Self, T>, c: Value<Self, T>) -> Value<Self, T> {
        define(Expr::Fma(a.0, b.0, c.0))
    }

    fn select<T: Compute>(mask: Mask<Self>, a: Value<Self, T>, b: Value<Self, T>) -> Value<Self, T> {
        define(Expr::Select(mask.0, a.0, b.0))
    }

    fn cast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U> {
        define(Expr::Cast(a.0))
    }

    fn bitcast<T: Compute, U: Compute>(a: Value<Self, T>) -> Value<Self, U> {
        define(Expr::Bitcast(a.0))
    }

    fn lookup<T: Numeric>(table: &'static [T], index: Value<Self, u32>) -> Value<Self, T> {
        define(Expr::Lookup(table.iter().map(|&entry| entry.into()).collect(), index.0))
    }

    fn when<B: Bundle<Self>, const RARE: bool>(condition: Mask<Self>, skipped: B, body: impl FnOnce() -> B) -> B {
        let (body, results) = (block(body).0, B::gather(&mut Fresh));
        push(Instr::When { results: variables(results), condition: condition.0, skipped: variables(skipped), body });
        results
    }

    fn repeat<B: Bundle<Self>>(
        initial: B,
        running: impl Fn(B) -> Mask<Self>,
        mut body: impl FnMut(Mask<Self>, B) -> B,
    ) -> B {
        let state = B::gather(&mut Fresh);
        let (running, lanes) = block(|| running(state));
        let body = block(|| body(lanes, state)).0;
        push(Instr::Repeat { state: variables(state), initial: variables(initial), running, body });
        state
    }

    fn call<F: Formula>(_: &mut Scope<Self>, inputs: Values<Self, F::Inputs>) -> Values<Self, F::Outputs> {
        let id = TypeId::of::<F>();
        let known = RECORDING.with_borrow(|recording| recording.subroutines.iter().position(|(other, _)| *other == id));
        let subroutine = known.unwrap_or_else(|| {
            let function = function(|inputs| F::apply(&mut Scope::all(), inputs));
            RECORDING.with_borrow_mut(|recording| {
                recording.subroutines.push((id, function));
                recording.subroutines.len() - 1
            })
        });
        let results = Values::<Self, F::Outputs>::gather(&mut Fresh);
        push(Instr::Call { results: variables(results), subroutine, arguments: variables(inputs) });
        results
    }

    fn raise(lanes: Mask<Self>, fault: Fault) -> bool {
        push(Instr::Raise(lanes.0, fault));
        false
    }
}
