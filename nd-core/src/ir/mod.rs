//! The recorded form of a formula, which is all that a backend needs to run it.
//!
//! It is structured code in single-assignment form that describes one element. A variable is visible after
//! the instruction that defines it, in that block and those nested in it.

mod tracer;

pub use tracer::Tracer;
pub(crate) use tracer::trace;

use crate::lanes::{Binary, Compare, Unary};
use crate::{DType, Fault, Literal};

/// A variable of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var {
    /// Its number, below [`Function::variables`].
    pub id: u32,
    /// Its type, which is never f16 or bf16.
    pub dtype: DType,
}

/// What a variable is defined as.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A constant.
    Constant(Literal),
    /// A primitive of one operand.
    Unary(Unary, Var),
    /// A primitive of two operands.
    Binary(Binary, Var, Var),
    /// A comparison of numbers.
    Compare(Compare, Var, Var),
    /// `a * b + c`, rounded once.
    Fma(Var, Var, Var),
    /// The second if the first holds, else the third.
    Select(Var, Var, Var),
    /// A number converted to the variable's type, as by `as`.
    Cast(Var),
    /// A number's bits read as the variable's type.
    Bitcast(Var),
    /// The entry of a table at a u32 index, or its last entry for an index past the end.
    Lookup(Vec<Literal>, Var),
}

/// One step of a block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Instr {
    /// Defines a variable.
    Let(Var, Expr),
    /// A branch.
    When {
        /// Defined as the body's results if the condition holds, else as `skipped`.
        results: Vec<Var>,
        /// Whether to run the body.
        condition: Var,
        /// The results if the body does not run.
        skipped: Vec<Var>,
        /// The branch.
        body: Block,
    },
    /// A loop.
    Repeat {
        /// Starts as `initial`, takes the body's results after each round, and stays visible afterwards.
        state: Vec<Var>,
        /// The state before the first round.
        initial: Vec<Var>,
        /// Runs before each round. Its one result says whether to go on, and the body sees its variables.
        running: Block,
        /// One round.
        body: Block,
    },
    /// Calls a subroutine.
    Call {
        /// Defined as the subroutine's results.
        results: Vec<Var>,
        /// Its position in [`Program::subroutines`].
        subroutine: usize,
        /// Its inputs.
        arguments: Vec<Var>,
    },
    /// Makes the launch fail if the variable holds. Execution carries on.
    Raise(Var, Fault),
}

/// Instructions and the values that they yield.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Block {
    /// The steps, in order.
    pub instrs: Vec<Instr>,
    /// The values that it yields.
    pub results: Vec<Var>,
}

/// A function of scalars.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its parameters.
    pub inputs: Vec<Var>,
    /// Its code and results.
    pub body: Block,
    /// How many variables it has.
    pub variables: u32,
}

/// A function with the subroutines that it calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    /// Each comes after those that it calls.
    pub subroutines: Vec<Function>,
    /// The entry point.
    pub main: Function,
}
