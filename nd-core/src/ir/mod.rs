//! The recorded form of a computation, which is all that a backend needs to run it.
//!
//! A [`Function`] describes one item as a flat list of instructions, in which `If`, `Block` and `Loop` open a region
//! that `End` closes. A variable or memory is visible from its definition to the end of that region.

mod builder;
mod listing;
mod opcode;
mod outline;
mod promote;
mod tidy;
pub(crate) mod tracer;
mod validate;

pub use builder::{Builder, Subroutine};
pub(crate) use listing::Quoted;
pub use opcode::Opcode;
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

/// What may be done with a [`Memory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Loads. Items may share it.
    Read,
    /// Loads and stores. It belongs to one item.
    Write,
    /// Stores only, which add atomically. Integers wrap, and the rounding of floats depends on the order.
    Add,
    /// Stores only, which keep the smaller atomically. NaN wins, and −0 is below 0.
    Min,
    /// Stores only, which keep the larger atomically. NaN wins, and 0 is above −0.
    Max,
}

impl Access {
    /// Whether items share it and update it, which needs a number of 32 or 64 bits.
    pub const fn is_atomic(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }
}

/// An array that a function indexes. Its shape is known at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memory {
    /// Its number, from the same series as the variables'.
    pub id: u32,
    /// The type of its elements. f16 and bf16 are loaded as f32, and rounded when they are stored.
    pub dtype: DType,
    /// How many axes it has, from 1 to [`MAX_RANK`](Self::MAX_RANK).
    pub rank: u8,
    /// What may be done with it.
    pub access: Access,
}

impl Memory {
    /// The most axes that a memory has.
    pub const MAX_RANK: usize = 4;
}

/// What a variable is defined as.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A constant.
    Constant(Literal),
    /// The present value of another variable.
    Copy(Var),
    /// A primitive of one operand.
    Unary(Unary, Var),
    /// A primitive of two operands.
    Binary(Binary, Var, Var),
    /// A comparison of numbers.
    Compare(Compare, Var, Var),
    /// `a * b + c`, rounded once.
    Fma(Var, Var, Var),
    /// The second if the first holds, else the third. Those are numbers.
    Select(Var, Var, Var),
    /// A number converted to the variable's type of number, as by `as`.
    Cast(Var),
    /// The bits of a 32- or 64-bit number, read as the variable's type.
    Bitcast(Var),
    /// The entry of a table of numbers at a u32 index, or its last entry for an index past the end.
    Lookup(Vec<Literal>, Var),
    /// A built-in elementwise op.
    Op(Opcode, Vec<Var>),
    /// The element at a u64 index for each axis. One out of range raises a fault, and gives zero.
    Load(Memory, Vec<Var>),
    /// The length of an axis, as u64.
    Len(Memory, u8),
}

/// One step of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Instr {
    /// Defines a variable.
    Let(Var, Expr),
    /// Gives the first variable the value of the second.
    Assign(Var, Var),
    /// Opens a region that runs if the variable holds.
    If(Var),
    /// Closes the region of an `If`, and opens one that runs if that did not.
    Else,
    /// Opens a region that can be left early.
    Block,
    /// Opens a region that repeats until it is left.
    Loop,
    /// Closes a region.
    End,
    /// Goes on after the `End` of an enclosing `Block` or `Loop`. 0 is the innermost of those, 1 the next, and so on.
    Leave(u32),
    /// Calls a subroutine.
    Call {
        /// Defined as the subroutine's results.
        results: Vec<Var>,
        /// Its position in [`Program::subroutines`].
        subroutine: usize,
        /// Its inputs, by value.
        arguments: Vec<Var>,
        /// Its memories, by reference. One with [`Access::Write`] may stand for one with [`Access::Read`].
        memories: Vec<Memory>,
    },
    /// Makes the launch fail if the variable holds.
    ///
    /// An item carries on after any fault, but its results mean nothing, and each `Loop` ends before its next round.
    /// Other items may stop likewise.
    Raise(Var, Fault),
    /// Defines an item's own memory of one axis, with that many copies of the variable. It has [`Access::Write`].
    Local(Memory, u32, Var),
    /// Defines a memory of one axis with those elements. It has [`Access::Read`].
    Table(Memory, Vec<Literal>),
    /// Stores the last variable at a u64 index for each axis. One out of range raises a fault, and stores nothing.
    Store(Memory, Vec<Var>, Var),
}

/// A function of one item.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its scalar parameters.
    pub inputs: Vec<Var>,
    /// Its array parameters.
    pub memories: Vec<Memory>,
    /// Its code.
    pub instrs: Vec<Instr>,
    /// The variables that hold its results at the end.
    pub results: Vec<Var>,
    /// How many variables and memories it has.
    pub variables: u32,
    /// A hint that it seldom runs, and so should not be inlined.
    pub is_rare: bool,
}

/// A function with the subroutines that it calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    /// Each comes after those that it calls.
    pub subroutines: Vec<Function>,
    /// The entry point.
    pub main: Function,
    /// The dtypes of the arrays behind the entry point's inputs: their own, or f16 or bf16 for f32.
    pub input_dtypes: Vec<DType>,
    /// The same for its results.
    pub output_dtypes: Vec<DType>,
}

impl Program {
    /// A program whose arrays have the dtypes of its variables.
    pub fn new(subroutines: Vec<Function>, main: Function) -> Self {
        let dtypes = |vars: &[Var]| vars.iter().map(|var| var.dtype).collect();
        Self { input_dtypes: dtypes(&main.inputs), output_dtypes: dtypes(&main.results), subroutines, main }
    }

    /// The subroutines, and last the entry point.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.subroutines.iter().chain([&self.main])
    }

    /// Gives each function to `add`, which says where it has put it among another program's subroutines. Returns the
    /// entry point's position there.
    fn import(&self, mut add: impl FnMut(Function) -> usize) -> usize {
        let mut positions = Vec::new();
        for mut function in self.functions().cloned() {
            for instr in &mut function.instrs {
                if let Instr::Call { subroutine, .. } = instr {
                    *subroutine = positions[*subroutine];
                }
            }
            positions.push(add(function));
        }
        positions[self.subroutines.len()]
    }

    /// Whether each subroutine, and last the entry point, may raise a fault.
    pub fn faulting(&self) -> Vec<bool> {
        let mut faulting = Vec::new();
        for function in self.functions() {
            let faults = function.instrs.iter().any(|instr| match instr {
                Instr::Raise(..) | Instr::Store(..) | Instr::Let(_, Expr::Load(..)) => true,
                Instr::Call { subroutine, .. } => faulting[*subroutine],
                _ => false,
            });
            faulting.push(faults);
        }
        faulting
    }
}

/// How an instruction mentions a variable or a memory.
#[derive(Debug)]
pub(crate) enum Mention<'a> {
    /// It defines the variable.
    Defines(&'a mut Var),
    /// It reads the variable.
    Reads(&'a mut Var),
    /// It gives the variable another value.
    Assigns(&'a mut Var),
    /// It defines the memory.
    Creates(&'a mut Memory),
    /// It uses the memory.
    Uses(&'a mut Memory),
}

impl Instr {
    /// Visits what it mentions, with what it defines last.
    pub(crate) fn mentions(&mut self, mut visit: impl FnMut(Mention<'_>)) {
        use Mention::{Assigns, Creates, Defines, Reads, Uses};
        match self {
            Self::Let(var, expr) => {
                match expr {
                    Expr::Constant(_) => {}
                    Expr::Copy(a) | Expr::Unary(_, a) | Expr::Cast(a) | Expr::Bitcast(a) | Expr::Lookup(_, a) => {
                        visit(Reads(a));
                    }
                    Expr::Binary(_, a, b) | Expr::Compare(_, a, b) => {
                        [a, b].map(Reads).into_iter().for_each(&mut visit)
                    }
                    Expr::Fma(a, b, c) | Expr::Select(a, b, c) => [a, b, c].map(Reads).into_iter().for_each(&mut visit),
                    Expr::Op(_, operands) => operands.iter_mut().map(Reads).for_each(&mut visit),
                    Expr::Load(memory, index) => index.iter_mut().map(Reads).chain([Uses(memory)]).for_each(&mut visit),
                    Expr::Len(memory, _) => visit(Uses(memory)),
                }
                visit(Defines(var));
            }
            Self::Assign(target, value) => [Reads(value), Assigns(target)].into_iter().for_each(visit),
            Self::If(condition) | Self::Raise(condition, _) => visit(Reads(condition)),
            Self::Else | Self::Block | Self::Loop | Self::End | Self::Leave(_) => {}
            Self::Call { results, arguments, memories, .. } => {
                let given = arguments.iter_mut().map(Reads).chain(memories.iter_mut().map(Uses));
                given.chain(results.iter_mut().map(Defines)).for_each(visit);
            }
            Self::Local(memory, _, fill) => [Reads(fill), Creates(memory)].into_iter().for_each(visit),
            Self::Table(memory, _) => visit(Creates(memory)),
            Self::Store(memory, index, value) => {
                index.iter_mut().chain([value]).map(Reads).chain([Uses(memory)]).for_each(visit);
            }
        }
    }
}
