//! The rules that one instruction keeps, whatever surrounds it.

use std::fmt;

use crate::ir::{Access, Expr, Memory, Opcode, Var};
use crate::lanes::{Binary, Unary};
use crate::{DType, Literal};

/// The outcome of a rule. The caller knows the place, and adds it to the message.
pub(super) type Check<T = ()> = Result<T, String>;

/// Returns the formatted message unless the rule holds.
macro_rules! require {
    ($rule:expr, $($message:tt)+) => {
        if !$rule {
            return Err(format!($($message)+));
        }
    };
}

pub(super) use require;

pub(super) fn at_most(count: usize, limit: usize, things: &str) -> Check {
    require!(count <= limit, "{count} {things} are too many: use at most {limit}");
    Ok(())
}

pub(super) fn exactly(count: usize, wanted: usize, things: impl fmt::Display) -> Check {
    require!(count == wanted, "the number of {things} is {count}: give {wanted}");
    Ok(())
}

pub(super) fn has_dtype(var: &Var, dtype: DType) -> Check {
    require!(var.dtype == dtype, "r{} is {}: use {dtype} here", var.id, var.dtype);
    Ok(())
}

/// The dtypes that a primitive is defined on.
#[derive(Clone, Copy)]
enum Class {
    Number,
    Float,
    Integer,
    Bitwise,
    Single,
    Word,
}

impl Class {
    fn of_unary(op: Unary) -> Self {
        match op {
            Unary::Neg | Unary::Abs => Self::Number,
            Unary::Not => Self::Bitwise,
            Unary::Sqrt | Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Rint => Self::Float,
            Unary::RoundF16 | Unary::RoundBf16 => Self::Single,
        }
    }

    fn of_binary(op: Binary) -> Self {
        match op {
            Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Rem => Self::Number,
            Binary::And | Binary::Or | Binary::Xor => Self::Bitwise,
            Binary::Shl | Binary::Shr => Self::Integer,
        }
    }

    /// Checks that the first is of this class, and the others of its dtype.
    fn check(self, first: &Var, others: &[&Var]) -> Check {
        let dtype = first.dtype;
        let (fits, wanted) = match self {
            Self::Number => (dtype != DType::Bool, "a number"),
            Self::Float => (dtype.is_float(), "a float"),
            Self::Integer => (dtype.is_integer(), "an integer"),
            Self::Bitwise => (!dtype.is_float(), "an integer or a bool"),
            Self::Single => (dtype == DType::F32, "f32"),
            Self::Word => (dtype.size() >= 4, "a number of 32 or 64 bits"),
        };
        require!(fits, "r{} is {dtype}: use {wanted} here", first.id);
        others.iter().try_for_each(|other| has_dtype(other, dtype))
    }
}

/// Checks the dtypes of a definition.
pub(super) fn check_expr(var: &Var, expr: &Expr) -> Check {
    match expr {
        Expr::Constant(literal) => has_dtype(var, literal.dtype()),
        Expr::Copy(a) => has_dtype(var, a.dtype),
        Expr::Unary(op, a) => Class::of_unary(*op).check(a, &[var]),
        Expr::Binary(op, a, b) => Class::of_binary(*op).check(a, &[b, var]),
        Expr::Compare(_, a, b) => Class::Number.check(a, &[b]).and_then(|()| has_dtype(var, DType::Bool)),
        Expr::Fma(a, b, c) => Class::Float.check(a, &[b, c, var]),
        Expr::Select(mask, a, b) => has_dtype(mask, DType::Bool).and_then(|()| Class::Number.check(a, &[b, var])),
        Expr::Cast(a) => Class::Number.check(a, &[]).and_then(|()| Class::Number.check(var, &[])),
        Expr::Bitcast(a) => {
            Class::Word.check(a, &[])?;
            let (from, to) = (a.dtype, var.dtype);
            require!(from.size() == to.size(), "the bits of {from} are read as {to}: use a dtype of the same size");
            Ok(())
        }
        Expr::Lookup(entries, index) => {
            require!(!entries.is_empty(), "a lookup has no entries: give it at least one");
            Class::Number.check(var, &[])?;
            check_literals(entries, var.dtype)?;
            has_dtype(index, DType::U32)
        }
        Expr::Op(opcode, operands) => check_op(var, *opcode, operands),
        Expr::Load(memory, index) => {
            require!(!memory.access.is_atomic(), "m{} is atomic, and takes only stores: load from another", memory.id);
            check_element(memory, index, var)
        }
        Expr::Len(Memory { id, rank, .. }, axis) => {
            require!(axis < rank, "m{id} has no axis {axis}: use one below {rank}");
            has_dtype(var, DType::U64)
        }
    }
}

fn check_op(var: &Var, opcode: Opcode, operands: &[Var]) -> Check {
    let name = opcode.name();
    let Some(first) = operands.first() else {
        return Err(format!("the op {name} has no operands: give it some"));
    };
    Class::Number.check(first, &[])?;
    let dtype = first.dtype;
    let Some(kernel) = opcode.kernel(dtype) else {
        return Err(format!("the op {name} does not take {dtype}: cast its operands"));
    };
    require!(!kernel.can_fault(), "the op {name} can fault on {dtype}: use the primitives and `raise`");
    exactly(operands.len(), kernel.inputs().count(), format_args!("operands of {name}"))?;
    operands.iter().zip(kernel.inputs().iter()).try_for_each(|(operand, taken)| has_dtype(operand, taken))?;
    exactly(1, kernel.outputs().count(), format_args!("results of {name}"))?;
    has_dtype(var, kernel.outputs().get(0))
}

/// Checks the index and the value of a load or a store.
pub(super) fn check_element(memory: &Memory, index: &[Var], value: &Var) -> Check {
    exactly(index.len(), memory.rank.into(), format_args!("indices into m{}", memory.id))?;
    index.iter().try_for_each(|position| has_dtype(position, DType::U64))?;
    has_dtype(value, memory.dtype.compute())
}

/// Checks the memory that a `Local` or a `Table` defines.
pub(super) fn check_own_memory(memory: &Memory, len: usize, access: Access) -> Check {
    let id = memory.id;
    require!(memory.rank == 1, "m{id} has {} axes: give a local memory or a table one", memory.rank);
    require!(memory.access == access, "m{id} has {:?} access: give it {access:?} access", memory.access);
    require!(len > 0, "m{id} has no elements: give it at least one");
    Ok(())
}

pub(super) fn check_literals(entries: &[Literal], dtype: DType) -> Check {
    match entries.iter().find(|entry| entry.dtype() != dtype) {
        Some(entry) => Err(format!("a table of {dtype} has an entry of {}: cast that", entry.dtype())),
        None => Ok(()),
    }
}
