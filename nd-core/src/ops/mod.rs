//! The seven op families, with ND4J's module names and opcodes.
//!
//! Each family is a trait with one fallible entry point, which takes an [`Op`]. Its named methods wrap that, and
//! panic at the caller's line with the same message. An op's row in its table is the only place that names it.

#[macro_use]
mod table;

mod broadcast;
mod builtin;
pub(crate) mod convert;
mod index_reduce;
mod op;
mod pairwise;
mod reduce;
mod reduce3;
mod scalar;
mod transform;

pub use broadcast::{Broadcast, BroadcastOp};
pub use builtin::{Builtin, builtins};
pub use index_reduce::{IndexReduce, IndexReduceOp};
pub use op::{AnyOp, Family, Module, Op, family};
pub use pairwise::{Pairwise, PairwiseOp};
pub use reduce::{Reduce, ReduceOp};
pub use reduce3::{Reduce3, Reduce3Op};
pub use scalar::{Scalar, ScalarOp};
pub(crate) use table::{Kernels, Operands, Parameters, Row};
pub use transform::{Transform, TransformOp};

use crate::eval::{Call, Seal};
use crate::{Argument, DType, Erased, Kind, Literal, Result, View, WriteInto};

/// What ops are called on: an array, an array with [a place for the result](crate::WriteInto), or a
/// [lazy array](crate::Lazy).
pub trait Subject {
    /// The element type of the first operand.
    type Elem: Kind;
    /// What a call gives if the result's element type is `U`.
    type Output<U: Kind>;

    #[doc(hidden)]
    type Second<'y>: From<Literal>;

    #[doc(hidden)]
    fn call<U: Kind>(&self, call: Call<Self::Second<'_>>) -> Result<Self::Output<U>>;
}

/// A second operand for `S`: an array, a reference to one, or a scalar. That of a lazy array may be lazy too.
pub trait Operand<'y, S: Subject + ?Sized> {
    #[doc(hidden)]
    fn into_second(self, _: Seal) -> S::Second<'y>;
}

/// An [`Operand`] that is not a scalar.
pub trait ArrayOperand<'y, S: Subject + ?Sized>: Operand<'y, S> {}

macro_rules! eager_operands {
    ($($Subject:ident)*) => {$(
        impl<'y, T: Kind, Y: Into<Argument<'y, T>>> Operand<'y, $Subject<'_, T>> for Y {
            #[inline]
            fn into_second(self, _: Seal) -> Argument<'y, Erased> {
                self.into().erase()
            }
        }

        impl<'y, T: Kind> ArrayOperand<'y, $Subject<'_, T>> for &'y View<'_, T> {}
        impl<'y, T: Kind> ArrayOperand<'y, $Subject<'_, T>> for View<'y, T> {}
    )*};
}

eager_operands!(View WriteInto);

/// What calling an op that yields `R` on `S` gives.
pub type Outcome<S, R> = <S as Subject>::Output<<R as Yields>::Of<<S as Subject>::Elem>>;

/// How the element type of an op's result follows from that of its operands.
///
/// An op that was looked up by name or code yields [`Erased`], and gives a [`DynArray`](crate::DynArray).
pub trait Yields: 'static {
    /// The result's element type.
    type Of<T: Kind>: Kind;
}

impl Yields for Erased {
    type Of<T: Kind> = Erased;
}

macro_rules! yields {
    ($($(#[$doc:meta])* $Name:ident: $Type:ty, |$dtype:pat_param| $result:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub enum $Name {}

        impl Yields for $Name {
            type Of<T: Kind> = $Type;
        }

        impl $Name {
            fn dtype($dtype: DType) -> DType {
                $result
            }
        }
    )*};
}

yields! {
    /// The result has the operands' element type.
    Same: T, |dtype| dtype;
    /// The result is bool.
    Truth: bool, |_| DType::Bool;
    /// The result is i64.
    Position: i64, |_| DType::I64;
    /// Floats stay, unsigned integers become u64, and other integers and bool i64.
    Widened: T::Sum, |dtype| crate::with_dtype!(dtype, T => <<T as Kind>::Sum as crate::Element>::DTYPE);
}
