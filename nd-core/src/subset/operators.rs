//! Rust's operators. Each is its op of the opcode tables, and keeps track of what all lanes have in common.

use super::line::Line;
use super::{Machine, Val};
use crate::lanes::{Binary, Compare, Executor, Scope};
use crate::{Bitwise, Element, Integer, Number, Signed};

macro_rules! arithmetic {
    ($($name:ident $method:ident $Op:ident $Class:ident,)*) => {$(
        #[inline(always)]
        pub fn $name<E: Executor, T: $Class>(a: Val<E, T>, b: Val<E, T>, scope: &mut Scope<E>) -> Val<E, T> {
            let result = a.$method(b, scope);
            // Where a divisor is zero, the item has faulted or is not active.
            Val { line: Line::binary::<T>(Binary::$Op, a.line, b.line, E::Machine::LANES), ..result }
        }
    )*};
}

arithmetic! {
    add add Add Number, sub sub Sub Number, mul mul Mul Number, div div Div Number, rem rem Rem Number,
    bitand and And Bitwise, bitor or Or Bitwise, bitxor xor Xor Bitwise,
}

macro_rules! shifts {
    ($($name:ident $Op:ident,)*) => {$(
        #[inline(always)]
        pub fn $name<E: Executor, T: Integer, U: Integer>(a: Val<E, T>, count: Val<E, U>, _: &mut Scope<E>) -> Val<E, T> {
            let count = count.convert::<T>();
            Val { lanes: E::binary(Binary::$Op, a.lanes, count.lanes), line: Line::binary::<T>(Binary::$Op, a.line, count.line, E::Machine::LANES) }
        }
    )*};
}

shifts!(shl Shl, shr Shr,);

macro_rules! comparisons {
    ($($name:ident $Class:ident |$a:ident, $b:ident| $x:ident $method:ident $Op:ident $y:ident,)*) => {$(
        #[inline(always)]
        pub fn $name<E: Executor, T: $Class>($a: Val<E, T>, $b: Val<E, T>, scope: &mut Scope<E>) -> Val<E, bool> {
            let line = if let (Some(x), Some(y)) = ($x.uniform(), $y.uniform()) { Line::flat(Compare::$Op.holds(x, y)) } else { None };
            Val { line, ..$x.$method($y, scope) }
        }
    )*};
}

comparisons! {
    eq Element |a, b| a equal Eq b, ne Element |a, b| a not_equal Ne b,
    lt Number |a, b| a less Lt b, le Number |a, b| a less_equal Le b,
    gt Number |a, b| b less Lt a, ge Number |a, b| b less_equal Le a,
}

#[inline(always)]
pub fn neg<E: Executor, T: Signed>(a: Val<E, T>, scope: &mut Scope<E>) -> Val<E, T> {
    Val { line: Line::binary::<T>(Binary::Sub, Line::flat(0), a.line, E::Machine::LANES), ..a.neg(scope) }
}

#[inline(always)]
pub fn not<E: Executor, T: Bitwise>(a: Val<E, T>, scope: &mut Scope<E>) -> Val<E, T> {
    a.invert(scope)
}
