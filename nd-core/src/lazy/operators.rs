//! Operands and operators of lazy arrays. A result is lazy if either operand is.

use std::ops;

use half::{bf16, f16};

use super::{Lazy, Term};
use crate::error::or_panic;
use crate::eval::Seal;
use crate::ops::{ArrayOperand, Operand, PairwiseOp, Same, Transform, TransformOp};
use crate::{Bitwise, Element, Erased, Kind, Literal, Number, Signed, View};

macro_rules! operands {
    ($($Type:ty, |$this:ident| $term:expr;)*) => {$(
        impl<'y, 'a, 'b: 'a, T: Kind> Operand<'y, Lazy<'a, T>> for $Type {
            #[inline]
            fn into_second(self, _: Seal) -> Term {
                let $this = self;
                $term
            }
        }

        impl<'y, 'a, 'b: 'a, T: Kind> ArrayOperand<'y, Lazy<'a, T>> for $Type {}
    )*};
}

operands! {
    Lazy<'b, T>, |lazy| lazy.term;
    &Lazy<'b, T>, |lazy| lazy.term.clone();
    View<'b, T>, |array| Term::leaf(array.into_raw());
    &View<'b, T>, |array| Term::leaf(array.raw().clone());
}

impl<T: Element> Operand<'_, Lazy<'_, T>> for T {
    #[inline]
    fn into_second(self, _: Seal) -> Term {
        Term::Scalar(self.into())
    }
}

impl Operand<'_, Lazy<'_, Erased>> for Literal {
    #[inline]
    fn into_second(self, _: Seal) -> Term {
        Term::Scalar(self)
    }
}

#[track_caller]
fn combine<'a, T: Element>(
    op: PairwiseOp<Same>,
    x: impl Operand<'a, Lazy<'a, T>>,
    y: impl Operand<'a, Lazy<'a, T>>,
) -> Lazy<'a, T> {
    let call = op.call(Some(y.into_second(Seal)), crate::eval::Form::Map);
    Lazy::wrap(or_panic(x.into_second(Seal).apply(call).map_err(|error| error.during(op.name()))))
}

macro_rules! binary {
    ($Class:ident $scalars:tt: $($Trait:ident $method:ident $Assign:ident $assign:ident $Op:ident,)*) => {$(
        binary!(@each [T: $Class, Y: Operand<'a, Lazy<'a, T>>] T, $Trait $method $Op: Lazy<'a, T>, Y; &Lazy<'a, T>, Y;);
        binary!(@each [T: $Class] T, $Trait $method $Op:
            View<'a, T>, Lazy<'a, T>; View<'a, T>, &Lazy<'a, T>; &View<'a, T>, Lazy<'a, T>; &View<'a, T>, &Lazy<'a, T>;);
        binary!(@scalars $scalars $Trait $method $Op);

        impl<'a, T: $Class, Y: Operand<'a, Lazy<'a, T>>> ops::$Assign<Y> for Lazy<'a, T> {
            #[track_caller]
            fn $assign(&mut self, y: Y) {
                *self = combine(PairwiseOp::$Op, &*self, y);
            }
        }
    )*};
    (@scalars [$($T:ty)*] $Trait:ident $method:ident $Op:ident) => {
        $(binary!(@each [] $T, $Trait $method $Op: $T, Lazy<'a, $T>; $T, &Lazy<'a, $T>;);)*
    };
    (@each $generics:tt $T:ty, $Trait:ident $method:ident $Op:ident: $($Left:ty, $Right:ty;)*) => {
        $(binary!(@one $generics $T, $Trait $method $Op $Left, $Right);)*
    };
    (@one [$($generics:tt)*] $T:ty, $Trait:ident $method:ident $Op:ident $Left:ty, $Right:ty) => {
        impl<'a, $($generics)*> ops::$Trait<$Right> for $Left {
            type Output = Lazy<'a, $T>;

            #[inline]
            #[track_caller]
            fn $method(self, y: $Right) -> Lazy<'a, $T> {
                combine(PairwiseOp::$Op, self, y)
            }
        }
    };
}

crate::array::binary_operators!(binary);

macro_rules! unary {
    ($($Class:ident $Trait:ident $method:ident $Operand:ty,)*) => {$(
        impl<'a, T: $Class> ops::$Trait for $Operand {
            type Output = Lazy<'a, T>;

            #[track_caller]
            fn $method(self) -> Lazy<'a, T> {
                or_panic(self.transform(TransformOp::$Trait))
            }
        }
    )*};
}

unary!(Signed Neg neg Lazy<'a, T>, Signed Neg neg &Lazy<'a, T>, Bitwise Not not Lazy<'a, T>, Bitwise Not not &Lazy<'a, T>,);
