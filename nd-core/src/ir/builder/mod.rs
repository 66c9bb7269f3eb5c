//! Putting a program together at run time.

mod control;
mod subroutine;

pub use subroutine::Subroutine;

use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::replace;

use super::{Access, Expr, Function, Instr, Memory, Opcode, Program, Quoted, Var};
use crate::lanes::{Binary, Compare, Unary};
use crate::{DType, Error, ErrorKind, Fault, Literal, Result};
use control::Exits;

/// Makes a [`Program`], one instruction at a time.
///
/// No call fails or panics: [`finish`](Self::finish) reports the first mistake. Operands of one operation have one
/// dtype, and nothing is converted unasked. What a closure defines is visible only inside it, so a value leaves a
/// branch or a loop by way of a [`variable`](Self::variable). Variables, memories and subroutines mean something
/// only to the builder that made them.
///
/// ```
/// use nd_core::DType;
/// use nd_core::ir::{Access, Builder};
///
/// // The polynomial with the coefficients in a memory, by Horner's rule.
/// let b = Builder::new();
/// let (x, coefficients) = (b.input(DType::F32), b.memory(DType::F32, 1, Access::Read));
/// let sum = b.variable(b.constant(0f32));
/// b.for_range(b.constant(0u64), b.len(coefficients, 0), |i| {
///     b.assign(sum, b.fma(sum, x, b.load(coefficients, [i])));
/// });
/// let program = b.finish([b.op("tanh", [sum])])?;
/// assert_eq!(program.output_dtypes, [DType::F32]);
/// # Ok::<(), nd_core::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Builder(RefCell<Draft>);

#[derive(Debug, Default)]
struct Draft {
    function: Function,
    input_dtypes: Vec<DType>,
    /// Each with its position. Equal ones are kept once.
    subroutines: HashMap<Function, usize>,
    /// Those of the loop whose body is being built.
    exits: Option<Exits>,
    size: usize,
    /// The first mistake of those that validation cannot see.
    mistake: Option<Error>,
}

/// Parameters and results.
impl Builder {
    /// A builder of an empty program.
    pub fn new() -> Self {
        Self::default()
    }

    /// The next input, which is an element of an array of that dtype. One of f16 or bf16 arrives as f32.
    pub fn input(&self, dtype: DType) -> Var {
        let var = self.fresh(dtype.compute());
        let mut draft = self.0.borrow_mut();
        draft.function.inputs.push(var);
        draft.input_dtypes.push(dtype);
        var
    }

    /// The next array parameter.
    pub fn memory(&self, dtype: DType, rank: u8, access: Access) -> Memory {
        let memory = Memory { id: self.next_id(), dtype, rank, access };
        self.0.borrow_mut().function.memories.push(memory);
        memory
    }

    /// The program with those results, less any values that it does not use. The builder is left empty.
    ///
    /// # Errors
    /// If a call was mistaken, or the program is not [valid](Program::validate).
    pub fn finish(&self, results: impl IntoIterator<Item = Var>) -> Result<Program> {
        self.finish_as(results.into_iter().map(|result| (result, result.dtype)))
    }

    /// As [`finish`](Self::finish), with the dtype of each result's array: its own, or f16 or bf16 for f32.
    pub fn finish_as(&self, results: impl IntoIterator<Item = (Var, DType)>) -> Result<Program> {
        let (results, output_dtypes) = results.into_iter().unzip();
        let Draft { function, input_dtypes, subroutines, mistake, .. } = self.0.take();
        mistake.map_or(Ok(()), Err)?;
        let mut numbered: Vec<_> = subroutines.into_iter().collect();
        numbered.sort_unstable_by_key(|&(_, position)| position);
        let subroutines = numbered.into_iter().map(|(subroutine, _)| subroutine).collect();
        let program = Program { subroutines, main: Function { results, ..function }, input_dtypes, output_dtypes };
        program.validate()?;
        Ok(program.tidied())
    }
}

/// Values.
impl Builder {
    /// A constant of the value's dtype. One of f16 or bf16 becomes f32.
    pub fn constant(&self, value: impl Into<Literal>) -> Var {
        let value: Literal = value.into();
        self.constant_as(value, value.dtype().compute())
    }

    /// A primitive of one operand.
    pub fn unary(&self, op: Unary, a: Var) -> Var {
        self.define(a.dtype, Expr::Unary(op, a))
    }

    /// A primitive of two operands.
    pub fn binary(&self, op: Binary, a: Var, b: Var) -> Var {
        self.define(a.dtype, Expr::Binary(op, a, b))
    }

    /// `a + b`. Integers wrap.
    pub fn add(&self, a: Var, b: Var) -> Var {
        self.binary(Binary::Add, a, b)
    }

    /// `a - b`. Integers wrap.
    pub fn sub(&self, a: Var, b: Var) -> Var {
        self.binary(Binary::Sub, a, b)
    }

    /// `a * b`. Integers wrap.
    pub fn mul(&self, a: Var, b: Var) -> Var {
        self.binary(Binary::Mul, a, b)
    }

    /// `a / b`. An integer divided by zero makes the launch fail, as in the array op and unlike [`Binary::Div`].
    pub fn div(&self, a: Var, b: Var) -> Var {
        if b.dtype.is_integer() {
            self.raise(self.compare(Compare::Eq, b, self.constant_as(0, b.dtype)), Fault::DivisionByZero);
        }
        self.binary(Binary::Div, a, b)
    }

    /// `a * b + c` of floats, rounded once.
    pub fn fma(&self, a: Var, b: Var, c: Var) -> Var {
        self.define(a.dtype, Expr::Fma(a, b, c))
    }

    /// A comparison of numbers, as a bool.
    pub fn compare(&self, op: Compare, a: Var, b: Var) -> Var {
        self.define(DType::Bool, Expr::Compare(op, a, b))
    }

    /// `a` if the condition holds, else `b`.
    pub fn select(&self, condition: Var, a: Var, b: Var) -> Var {
        if a.dtype == DType::Bool {
            let difference = self.binary(Binary::And, condition, self.binary(Binary::Xor, a, b));
            return self.binary(Binary::Xor, b, difference);
        }
        self.define(a.dtype, Expr::Select(condition, a, b))
    }

    /// The value in another dtype, as by [`Element::cast`](crate::Element::cast). f16 and bf16 are rounded f32s.
    pub fn cast(&self, a: Var, dtype: DType) -> Var {
        match (a.dtype, dtype) {
            (from, to) if from == to => self.variable(a),
            (DType::Bool, to) => self.select(a, self.constant_as(1, to.compute()), self.constant_as(0, to.compute())),
            (from, DType::Bool) => self.compare(Compare::Ne, a, self.constant_as(0, from)),
            (DType::F32, DType::F16 | DType::BF16) => self.rounded(a, dtype),
            (_, to) => self.rounded(self.define(to.compute(), Expr::Cast(a)), to),
        }
    }

    /// The bits of a 32- or 64-bit number, read as another dtype of that size.
    pub fn bitcast(&self, a: Var, dtype: DType) -> Var {
        self.define(dtype, Expr::Bitcast(a))
    }

    /// The built-in op of that name, which is one of [`Opcode::all`].
    pub fn op(&self, name: &str, operands: impl IntoIterator<Item = Var>) -> Var {
        let operands: Vec<Var> = operands.into_iter().collect();
        if let Some(opcode) = Opcode::named(name) {
            return self.apply(opcode, operands);
        }
        self.refuse(ErrorKind::UnknownOp, format!("no op is named {}: `Opcode::all` lists them", Quoted(name)));
        self.fresh(DType::F32)
    }

    pub(crate) fn apply(&self, opcode: Opcode, operands: Vec<Var>) -> Var {
        let kernel = operands.first().and_then(|first| opcode.kernel(first.dtype));
        self.define(kernel.map_or(DType::F32, |kernel| kernel.outputs().get(0)), Expr::Op(opcode, operands))
    }

    /// The value as an array of that dtype would hold it.
    pub(crate) fn rounded(&self, a: Var, dtype: DType) -> Var {
        match dtype {
            DType::F16 => self.unary(Unary::RoundF16, a),
            DType::BF16 => self.unary(Unary::RoundBf16, a),
            _ => a,
        }
    }

    /// A new variable that starts with the present value of another, to be [assigned](Self::assign) to.
    pub fn variable(&self, initial: Var) -> Var {
        self.define(initial.dtype, Expr::Copy(initial))
    }

    /// Gives a variable another value of its dtype.
    pub fn assign(&self, variable: Var, value: Var) {
        self.push(Instr::Assign(variable, value));
    }
}

/// Memories. An index is a u64 for each axis, and one out of range makes the launch fail.
impl Builder {
    /// An item's own array of one axis, which starts as `len` copies of `fill`.
    pub fn local(&self, len: u32, fill: Var) -> Memory {
        let memory = Memory { id: self.next_id(), dtype: fill.dtype, rank: 1, access: Access::Write };
        self.push(Instr::Local(memory, len, fill));
        memory
    }

    /// A constant array of one axis.
    pub fn table(&self, entries: impl IntoIterator<Item: Into<Literal>>) -> Memory {
        let entries: Vec<Literal> = entries.into_iter().take(Program::MAX_TABLE_ENTRIES + 1).map(Into::into).collect();
        let dtype = entries.first().map_or(DType::F32, |first| first.dtype());
        let memory = Memory { id: self.next_id(), dtype, rank: 1, access: Access::Read };
        self.push(Instr::Table(memory, entries));
        memory
    }

    /// The element at an index.
    pub fn load(&self, memory: Memory, index: impl IntoIterator<Item = Var>) -> Var {
        self.define(memory.dtype.compute(), Expr::Load(memory, index.into_iter().collect()))
    }

    /// Stores a value at an index, in the way of the memory's [`Access`].
    pub fn store(&self, memory: Memory, index: impl IntoIterator<Item = Var>, value: Var) {
        self.push(Instr::Store(memory, index.into_iter().collect(), value));
    }

    /// The length of an axis, as u64.
    pub fn len(&self, memory: Memory, axis: u8) -> Var {
        self.define(DType::U64, Expr::Len(memory, axis))
    }
}

impl Builder {
    /// What the instructions so far count as towards [`Program::MAX_INSTRUCTIONS`].
    pub(crate) fn size(&self) -> usize {
        self.0.borrow().size
    }

    fn constant_as(&self, value: impl Into<Literal>, dtype: DType) -> Var {
        self.define(dtype, Expr::Constant(value.into().cast(dtype)))
    }

    fn define(&self, dtype: DType, expr: Expr) -> Var {
        let var = self.fresh(dtype);
        self.push(Instr::Let(var, expr));
        var
    }

    fn fresh(&self, dtype: DType) -> Var {
        Var { id: self.next_id(), dtype }
    }

    fn next_id(&self) -> u32 {
        let variables = &mut self.0.borrow_mut().function.variables;
        replace(variables, variables.saturating_add(1))
    }

    fn push(&self, instr: Instr) {
        let mut draft = self.0.borrow_mut();
        draft.size += instr.size();
        draft.function.instrs.push(instr);
    }

    fn refuse(&self, kind: ErrorKind, message: String) {
        self.0.borrow_mut().mistake.get_or_insert(Error::new(kind, message));
    }
}
