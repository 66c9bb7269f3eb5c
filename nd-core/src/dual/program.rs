//! Differentiating the program of a formula text, by running it on traced values with derivatives.

use super::{DIRECTIONS, Dual, Jet, slopes};
use crate::ir::tracer::{self, Tracer};
use crate::ir::{Expr, Function, Instr, Mention, Program, Var};
use crate::lanes::{Executor, Real, Value};

/// A value of any dtype, which its variable knows. Only one of `T` has derivatives.
type Traced<T> = Value<Dual<Tracer>, T>;

/// The program's first result, and then its derivative by each of these inputs.
///
/// The program has no branches, loops or memories, and all its floats are `T`.
pub(crate) fn differentiate<T: Real>(program: &Program, by: &[usize]) -> Program {
    let traced = tracer::record(|main| {
        main.inputs = program.main.inputs.iter().map(|&input| Var { id: tracer::next_id(), ..input }).collect();
        for pass in by.chunks(DIRECTIONS) {
            let mut inputs: Vec<Traced<T>> = main.inputs.iter().map(|&input| constant(input)).collect();
            for (direction, &input) in pass.iter().enumerate() {
                inputs[input].0.set_tangent(direction, Value::of(1));
            }
            let result = run(&program.subroutines, &program.main, &inputs)[0].0;
            main.results.extend(main.results.is_empty().then_some(result.value.0));
            main.results.extend((0..pass.len()).map(|direction| result.tangent_or_zero(direction).0));
        }
    });
    traced.tidied()
}

fn constant<T: Real>(var: Var) -> Traced<T> {
    Value(Jet::constant(Value(var)))
}

fn run<T: Real>(subroutines: &[Function], function: &Function, inputs: &[Traced<T>]) -> Vec<Traced<T>> {
    let mut values = vec![None; function.variables as usize];
    let read = |values: &[Option<Traced<T>>], var: &Var| values[var.id as usize].expect("the program is valid");
    let define = |values: &mut [Option<Traced<T>>], vars: &[Var], given: &[Traced<T>]| {
        vars.iter().zip(given).for_each(|(var, &value)| values[var.id as usize] = Some(value));
    };
    define(&mut values, &function.inputs, inputs);
    for instr in &function.instrs {
        let mut operands = Vec::new();
        // The same instruction on the values alone.
        let mut plain = instr.clone();
        plain.mentions(|mention| {
            if let Mention::Reads(var) = mention {
                operands.push(read(&values, var));
                *var = read(&values, var).0.value.0;
            }
        });
        match plain {
            Instr::Call { results, subroutine, .. } => {
                define(&mut values, &results, &run(subroutines, &subroutines[subroutine], &operands));
            }
            Instr::Let(var, expr) => define(&mut values, &[var], &[evaluate(var, expr, &operands)]),
            _ => unreachable!("a formula text has no control flow"),
        }
    }
    function.results.iter().map(|result| read(&values, result)).collect()
}

fn evaluate<T: Real>(var: Var, expr: Expr, operands: &[Traced<T>]) -> Traced<T> {
    let record = |expr: Expr| {
        let fresh = Var { id: tracer::next_id(), ..var };
        tracer::push(Instr::Let(fresh, expr));
        constant::<T>(fresh)
    };
    if var.dtype != T::DTYPE || operands.iter().all(|operand| operand.0.live == 0) {
        return record(expr);
    }
    match expr {
        Expr::Copy(_) => operands[0],
        Expr::Unary(op, _) => Dual::unary(op, operands[0]),
        Expr::Binary(op, ..) => Dual::binary(op, operands[0], operands[1]),
        Expr::Fma(..) => Dual::fma(operands[0], operands[1], operands[2]),
        Expr::Select(mask, ..) => Dual::select(Value::<Tracer, bool>(mask).lift(), operands[1], operands[2]),
        Expr::Op(opcode, _) => match slopes::named::<Dual<Tracer>, T>(opcode.name()) {
            Some(chain) => chain(record(expr), operands),
            None => {
                let primitives = opcode.kernel(T::DTYPE).expect("the program is valid").trace();
                run(&primitives.subroutines, &primitives.main, operands)[0]
            }
        },
        _ => record(expr),
    }
}
