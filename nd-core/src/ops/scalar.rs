//! Functions of an element and a scalar.

use super::{Outcome, Subject, Yields};
use crate::eval::Form;
use crate::{Kind, Literal, Result};

/// Functions of an element and a scalar. The operators and [`Pairwise`](super::Pairwise)'s methods take scalars too.
pub trait Scalar: Subject {
    /// Applies the op to each element and `value`.
    ///
    /// # Errors
    /// As [`pairwise`](super::Pairwise::pairwise).
    fn scalar<R: Yields>(&self, op: ScalarOp<R>, value: <Self::Elem as Kind>::Scalar) -> Result<Outcome<Self, R>> {
        self.call(op.call(Some(Into::<Literal>::into(value).into()), Form::Map))
    }
}

impl<S: Subject> Scalar for S {}

pairwise_again! {
    Scalar ScalarOp;
    0 Add "add" ["add_scalar"] Add -> Same;
    1 Sub "sub" ["sub_scalar"] Sub -> Same;
    2 Mul "mul" ["mul_scalar"] Mul -> Same;
    3 Div "div" ["div_scalar"] Div -> Same;
    4 Rdiv "rdiv" ["rdiv_scalar"] Rdiv -> Same;
    5 Rsub "rsub" ["rsub_scalar"] Rsub -> Same;
    6 Max "max" ["max_scalar"] Max -> Same;
    7 LessThan "lessthan" ["lessthan_scalar"] Lt -> Truth;
    8 GreaterThan "greaterthan" ["greaterthan_scalar"] Gt -> Truth;
    9 Eq "eq" ["eq_scalar", "equals_scalar"] Eq -> Truth;
    10 Lte "lte" ["lte_scalar", "lessthanorequal_scalar"] Lte -> Truth;
    11 Neq "neq" ["neq_scalar", "notequals_scalar"] Neq -> Truth;
    12 Min "min" ["min_scalar"] Min -> Same;
    13 Set "set" ["set_scalar"] Copy -> Same;
    14 Gte "gte" ["gte_scalar", "greaterthanorequal_scalar"] Gte -> Truth;
}
