//! Turning a parsed text into a program.

use std::collections::HashMap;
use std::rc::Rc;

use super::parse::{Action, Body, Definition, Script, Step};
use super::token::{Source, Token};
use super::{FormulaText, number};
use crate::ir::{Builder, Opcode, Program, Subroutine, Var};
use crate::lanes::Unary;
use crate::{DType, Literal, Result};

/// The built-in constants.
pub(super) const CONSTANTS: [(&str, f64); 4] =
    [("pi", std::f64::consts::PI), ("e", std::f64::consts::E), ("inf", f64::INFINITY), ("nan", f64::NAN)];

/// Other names of built-in ops.
const ALIASES: [(&str, &str); 13] = [
    ("ln", "log"),
    ("arcsin", "asin"),
    ("arccos", "acos"),
    ("arctan", "atan"),
    ("arctan2", "atan2"),
    ("arcsinh", "asinh"),
    ("arccosh", "acosh"),
    ("arctanh", "atanh"),
    ("fabs", "abs"),
    ("fmod", "rem"),
    ("power", "pow"),
    ("maximum", "max"),
    ("minimum", "min"),
];

/// Returns an error that points at a token of a source.
macro_rules! refuse {
    ($source:expr, $token:expr, $($message:tt)+) => {
        return Err($source.error($token, format_args!($($message)+)))
    };
}

pub(super) fn lower<'a>(text: &'a FormulaText, script: &'a Script<'a>, dtype: DType) -> Result<Program> {
    let builder = Builder::new();
    let mut lowering = Lowering::new(&builder, dtype);
    lowering.declare(text, script)?;
    let mut main = Frame::default();
    for value in &script.values {
        let var = lowering.evaluate(&value.body, &mut main)?;
        lowering.globals.push(var);
    }
    let results = script.results.iter().map(|body| lowering.evaluate(body, &mut main)).collect::<Result<Vec<_>>>()?;
    let array_dtype = |result: Var| if result.dtype == DType::Bool { DType::Bool } else { dtype };
    let program = builder.finish_as(results.into_iter().map(|result| (result, array_dtype(result))))?;
    // Functions that nothing calls are built only now, so that their mistakes are found but their code is dropped.
    for function in &script.functions {
        lowering.build(function, &function.body.source, &function.name)?;
    }
    Ok(program)
}

/// What a name means outside a function's parameters.
#[derive(Clone, Copy)]
enum Meaning {
    Constant(f64),
    /// An input or a named value, by its position in [`Lowering::globals`].
    Global(usize),
}

/// A user's function as a subroutine.
struct Built {
    subroutine: Subroutine,
    /// The globals that it and its callees read, which it takes after its parameters.
    captures: Vec<usize>,
    /// How many calls are under way at its deepest, with its own.
    depth: usize,
}

/// What belongs to the function that is being built.
#[derive(Default)]
struct Frame<'a> {
    is_subroutine: bool,
    parameters: HashMap<&'a str, Var>,
    captures: Vec<usize>,
    captured: HashMap<usize, Var>,
    constants: HashMap<Literal, Var>,
    callee_depth: usize,
}

struct Lowering<'a, 'b> {
    builder: &'b Builder,
    dtype: DType,
    ops: HashMap<&'static str, (Opcode, usize)>,
    names: HashMap<&'a str, Meaning>,
    /// The inputs, and the named values so far, as variables of the entry point.
    globals: Vec<Var>,
    functions: HashMap<&'a str, &'a Definition<'a>>,
    built: HashMap<&'a str, Rc<Built>>,
    /// The functions that are being built, outermost first.
    callers: Vec<&'a str>,
}

impl<'a, 'b> Lowering<'a, 'b> {
    fn new(builder: &'b Builder, dtype: DType) -> Self {
        let with_arity = |op: Opcode| Some((op.name(), (op, op.kernel(dtype.compute())?.inputs().count())));
        let mut ops: HashMap<_, _> = Opcode::all().filter_map(with_arity).collect();
        ops.extend(ALIASES.map(|(alias, name)| (alias, ops[name])));
        let (names, globals, functions, built, callers) = Default::default();
        Self { builder, dtype, ops, names, globals, functions, built, callers }
    }

    fn declare(&mut self, text: &'a FormulaText, script: &'a Script<'a>) -> Result<()> {
        self.names.extend(text.constants.iter().map(|(name, value)| (name.as_str(), Meaning::Constant(*value))));
        for name in &text.inputs {
            self.names.insert(name, Meaning::Global(self.globals.len()));
            self.globals.push(self.builder.input(self.dtype));
        }
        for (Definition { name, body, .. }, position) in script.values.iter().zip(text.inputs.len()..) {
            if self.names.insert(name.text, Meaning::Global(position)).is_some() {
                refuse!(body.source, name, "{name} is already defined: choose another name");
            }
        }
        for (name, value) in CONSTANTS {
            self.names.entry(name).or_insert(Meaning::Constant(value));
        }
        for function @ Definition { name, body, .. } in &script.functions {
            if self.functions.insert(name.text, function).is_some() {
                refuse!(body.source, name, "the function {name} is already defined: choose another name");
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, Body { source, steps }: &Body<'a>, frame: &mut Frame<'a>) -> Result<Var> {
        let mut stack = Vec::new();
        for Step { action, token } in steps {
            let start = stack.len() - operand_count(*action);
            let value = match action {
                Action::Number => match number::from_decimal(token.text, self.dtype) {
                    Some(literal) => self.constant(literal, frame),
                    None => refuse!(source, token, "found {token}, expected a number"),
                },
                Action::Name => self.name(source, token, frame)?,
                Action::Call(_) => self.call(source, token, &stack[start..], frame)?,
                _ => self.operator(*action, &stack[start..]),
            };
            stack.truncate(start);
            stack.push(value);
            let most = Program::MAX_INSTRUCTIONS;
            if self.builder.size() > most {
                refuse!(source, token, "the formula passes {most} instructions at {token}: split it");
            }
        }
        Ok(stack[0])
    }

    fn operator(&self, action: Action, operands: &[Var]) -> Var {
        let (b, number, truth) = (self.builder, |at| self.number(operands[at]), |at| self.truth(operands[at]));
        match action {
            Action::Plus => number(0),
            Action::Minus => b.unary(Unary::Neg, number(0)),
            Action::Not => b.unary(Unary::Not, truth(0)),
            Action::Arithmetic(op) => b.rounded(b.binary(op, number(0), number(1)), self.dtype),
            Action::Logic(op) => b.binary(op, truth(0), truth(1)),
            Action::Compare(op) => b.compare(op, number(0), number(1)),
            Action::Reversed(op) => b.compare(op, number(1), number(0)),
            Action::Power => self.op(self.ops["pow"].0, operands),
            Action::Conditional if operands[1].dtype == operands[2].dtype => {
                b.select(truth(0), operands[1], operands[2])
            }
            Action::Conditional => b.select(truth(0), number(1), number(2)),
            Action::Number | Action::Name | Action::Call(_) => unreachable!("not an operator"),
        }
    }

    fn op(&self, opcode: Opcode, operands: &[Var]) -> Var {
        let result = self.builder.apply(opcode, operands.iter().map(|&operand| self.number(operand)).collect());
        if result.dtype.is_float() { self.builder.rounded(result, self.dtype) } else { result }
    }

    fn number(&self, var: Var) -> Var {
        if var.dtype == DType::Bool { self.builder.cast(var, self.dtype) } else { var }
    }

    fn truth(&self, var: Var) -> Var {
        if var.dtype == DType::Bool { var } else { self.builder.cast(var, DType::Bool) }
    }

    fn constant(&self, literal: Literal, frame: &mut Frame<'a>) -> Var {
        *frame.constants.entry(literal).or_insert_with(|| self.builder.constant(literal))
    }

    fn name(&self, source: &Source<'a>, name: &Token<'a>, frame: &mut Frame<'a>) -> Result<Var> {
        if let Some(&parameter) = frame.parameters.get(name.text) {
            return Ok(parameter);
        }
        match self.names.get(name.text) {
            Some(&Meaning::Constant(value)) => Ok(self.constant(number::from_double(value, self.dtype), frame)),
            Some(&Meaning::Global(position)) if position < self.globals.len() => Ok(self.global(position, frame)),
            Some(_) => refuse!(source, name, "{name} is used before it has a value: define it earlier"),
            None if self.functions.contains_key(name.text) || self.ops.contains_key(name.text) => {
                refuse!(source, name, "found the function {name}, expected a value: put its arguments in parentheses")
            }
            None => {
                refuse!(source, name, "found the unknown name {name}, expected an input, a constant or a definition")
            }
        }
    }

    /// A subroutine gets a global as one more input.
    fn global(&self, position: usize, frame: &mut Frame<'a>) -> Var {
        let var = self.globals[position];
        if !frame.is_subroutine {
            return var;
        }
        *frame.captured.entry(position).or_insert_with(|| {
            frame.captures.push(position);
            self.builder.input(var.dtype)
        })
    }

    fn call(&mut self, source: &Source<'a>, name: &Token<'a>, arguments: &[Var], frame: &mut Frame<'a>) -> Result<Var> {
        let takes = |wanted: usize| {
            let (given, plural) = (arguments.len(), if wanted == 1 { "" } else { "s" });
            if given != wanted {
                refuse!(source, name, "{name} takes {wanted} argument{plural}, but is given {given}");
            }
            Ok(())
        };
        if let Some(&function) = self.functions.get(name.text) {
            takes(function.parameters.len())?;
            let Built { subroutine, captures, depth } = &*self.build(function, source, name)?;
            frame.callee_depth = frame.callee_depth.max(*depth);
            let captured = captures.iter().map(|&position| self.global(position, frame));
            let arguments = arguments.iter().map(|&argument| self.number(argument)).chain(captured);
            Ok(self.builder.call(subroutine, arguments, [])[0])
        } else if matches!(name.text, "if" | "where") {
            takes(3).map(|()| self.operator(Action::Conditional, arguments))
        } else if let Some(&(opcode, arity)) = self.ops.get(name.text) {
            takes(arity).map(|()| self.op(opcode, arguments))
        } else {
            refuse!(source, name, "found the unknown function {name}, expected a built-in op or a defined function")
        }
    }

    /// Builds a function on its first call, which is at `name` in `source`.
    fn build(&mut self, function: &'a Definition<'a>, source: &Source<'a>, name: &Token<'a>) -> Result<Rc<Built>> {
        let (built, most) = (self.built.get(name.text).cloned(), Program::MAX_CALL_DEPTH);
        if self.callers.contains(&name.text) {
            refuse!(source, name, "the function {name} calls itself, which no formula may: write out the steps");
        }
        if self.callers.len() + built.as_ref().map_or(1, |built| built.depth) > most {
            refuse!(source, name, "calls are nested over {most} deep at {name}: merge some functions");
        }
        if let Some(built) = built {
            return Ok(built);
        }
        let (builder, mut frame) = (self.builder, Frame { is_subroutine: true, ..Frame::default() });
        self.callers.push(name.text);
        let subroutine = builder.subroutine(|| {
            let inputs: Vec<Var> =
                (0..function.parameters.len()).map(|_| builder.input(self.dtype.compute())).collect();
            frame.parameters.extend(function.parameters.iter().map(|(&name, &position)| (name, inputs[position])));
            self.evaluate(&function.body, &mut frame)
        })?;
        self.callers.pop();
        let built = Rc::new(Built { subroutine, captures: frame.captures, depth: frame.callee_depth + 1 });
        self.built.insert(name.text, built.clone());
        Ok(built)
    }
}

fn operand_count(action: Action) -> usize {
    match action {
        Action::Number | Action::Name => 0,
        Action::Plus | Action::Minus | Action::Not => 1,
        Action::Arithmetic(_) | Action::Logic(_) | Action::Compare(_) | Action::Reversed(_) | Action::Power => 2,
        Action::Conditional => 3,
        Action::Call(count) => count,
    }
}
