//! Writing a listing.

use std::fmt::{Display, Formatter, Result};

use super::{FORMAT, LAST_LINE, Spelled, VERSION};
use crate::ir::{Expr, Function, Instr, Memory, Program, Var};
use crate::{DType, Literal};

/// Deeper regions are indented no further, so that a listing's length stays close to the program's.
const MOST_INDENTS: usize = 24;

/// A listing, which [`str::parse`] reads back as an equal program if this one is valid.
///
/// ```
/// use nd_core::ir::Program;
///
/// let listing = "nd4rs-ir 1
///
/// main variables 2
///   input r0: f32
///   r1: f32 = mul r0 r0
///   return r1
///
/// finish
/// ";
/// assert_eq!(listing.parse::<Program>()?.to_string(), listing);
/// # Ok::<(), nd_core::Error>(())
/// ```
impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "{FORMAT} {VERSION}")?;
        for (position, subroutine) in self.subroutines.iter().enumerate() {
            write!(f, "\nsubroutine s{position}")?;
            function(f, subroutine, &[], &[])?;
        }
        write!(f, "\nmain")?;
        function(f, &self.main, &self.input_dtypes, &self.output_dtypes)?;
        writeln!(f, "\n{LAST_LINE}")
    }
}

fn function(f: &mut Formatter<'_>, function: &Function, input_dtypes: &[DType], output_dtypes: &[DType]) -> Result {
    writeln!(f, " variables {}{}", function.variables, if function.is_rare { " rare" } else { "" })?;
    for (at, input) in function.inputs.iter().enumerate() {
        write!(f, "  input r{}: {}", input.id, input.dtype)?;
        array_dtype(f, input, input_dtypes.get(at))?;
        writeln!(f)?;
    }
    for Memory { id, dtype, rank, access } in &function.memories {
        writeln!(f, "  memory m{id}: {dtype} rank {rank} {}", access.word())?;
    }
    let mut depth = 0usize;
    for instr in &function.instrs {
        depth = depth.saturating_sub(matches!(instr, Instr::Else | Instr::End).into());
        write!(f, "{:width$}", "", width = 2 * (depth.min(MOST_INDENTS) + 1))?;
        instruction(f, instr)?;
        writeln!(f)?;
        depth += usize::from(matches!(instr, Instr::If(_) | Instr::Else | Instr::Block | Instr::Loop));
    }
    write!(f, "  return")?;
    for (at, result) in function.results.iter().enumerate() {
        write!(f, " r{}", result.id)?;
        array_dtype(f, result, output_dtypes.get(at))?;
    }
    writeln!(f)
}

fn array_dtype(f: &mut Formatter<'_>, var: &Var, dtype: Option<&DType>) -> Result {
    match dtype {
        Some(&dtype) if dtype != var.dtype => write!(f, " as {dtype}"),
        _ => Ok(()),
    }
}

fn instruction(f: &mut Formatter<'_>, instr: &Instr) -> Result {
    match instr {
        Instr::Let(var, expr) => {
            write!(f, "r{}: {} = ", var.id, var.dtype)?;
            expression(f, expr)
        }
        Instr::Assign(target, value) => applied(f, "assign", [target, value]),
        Instr::If(condition) => applied(f, "if", [condition]),
        Instr::Else => f.write_str("else"),
        Instr::Block => f.write_str("block"),
        Instr::Loop => f.write_str("loop"),
        Instr::End => f.write_str("end"),
        Instr::Leave(depth) => write!(f, "leave {depth}"),
        Instr::Call { results, subroutine, arguments, memories } => {
            applied(f, format_args!("call s{subroutine}"), arguments)?;
            memories.iter().try_for_each(|memory| write!(f, " m{}", memory.id))?;
            f.write_str(if results.is_empty() { "" } else { " ->" })?;
            results.iter().try_for_each(|result| write!(f, " r{}: {}", result.id, result.dtype))
        }
        Instr::Raise(condition, fault) => applied(f, format_args!("raise {} if", fault.word()), [condition]),
        Instr::Local(memory, len, fill) => write!(f, "local m{}: {} = {len} of r{}", memory.id, memory.dtype, fill.id),
        Instr::Table(memory, entries) => {
            write!(f, "table m{}: {} =", memory.id, memory.dtype)?;
            literals(f, entries)
        }
        Instr::Store(memory, index, value) => {
            applied(f, format_args!("store m{}", memory.id), index)?;
            applied(f, " =", [value])
        }
    }
}

fn expression(f: &mut Formatter<'_>, expr: &Expr) -> Result {
    match expr {
        Expr::Constant(literal) => f.write_str("const").and_then(|()| literals(f, &[*literal])),
        Expr::Copy(a) => applied(f, "copy", [a]),
        Expr::Unary(op, a) => applied(f, op.word(), [a]),
        Expr::Binary(op, a, b) => applied(f, op.word(), [a, b]),
        Expr::Compare(op, a, b) => applied(f, op.word(), [a, b]),
        Expr::Fma(a, b, c) => applied(f, "fma", [a, b, c]),
        Expr::Select(mask, a, b) => applied(f, "select", [mask, a, b]),
        Expr::Cast(a) => applied(f, "cast", [a]),
        Expr::Bitcast(a) => applied(f, "bitcast", [a]),
        Expr::Lookup(entries, index) => write!(f, "lookup r{} in", index.id).and_then(|()| literals(f, entries)),
        Expr::Op(opcode, operands) => applied(f, format_args!("op {}", opcode.name()), operands),
        Expr::Load(memory, index) => applied(f, format_args!("load m{}", memory.id), index),
        Expr::Len(memory, axis) => write!(f, "len m{} {axis}", memory.id),
    }
}

fn applied<'a>(f: &mut Formatter<'_>, head: impl Display, operands: impl IntoIterator<Item = &'a Var>) -> Result {
    write!(f, "{head}")?;
    operands.into_iter().try_for_each(|operand| write!(f, " r{}", operand.id))
}

/// A float is the shortest decimal that gives it back, except that a NaN shows its bits.
fn literals(f: &mut Formatter<'_>, literals: &[Literal]) -> Result {
    literals.iter().try_for_each(|literal| match literal.dtype() {
        dtype if !dtype.is_float() => write!(f, " {literal}"),
        _ if literal.get::<f64>().is_nan() => write!(f, " nan:{:#x}", literal.bits()),
        DType::F64 => write!(f, " {:?}", literal.get::<f64>()),
        _ => write!(f, " {:?}", literal.get::<f32>()),
    })
}
