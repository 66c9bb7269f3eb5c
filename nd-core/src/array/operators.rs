//! Operators. They panic at the caller's line where the op's entry point would return an error.

use std::ops;

use half::{bf16, f16};

use crate::error::or_panic;
use crate::ops::{Pairwise, PairwiseOp, Same, Transform, TransformOp};
use crate::{Argument, Bitwise, Element, NDArray, Number, Result, Signed, View, ViewMut};

/// `x op y`, in the memory of an operand that was passed by value if nothing else uses it.
#[inline]
#[track_caller]
fn combine<'a, T: Element>(op: PairwiseOp<Same>, x: Argument<'a, T>, y: Argument<'a, T>) -> NDArray<T> {
    View::wrap(or_panic(op.row().consume([x.erase(), y.erase()], T::DTYPE).map_err(|error| error.during(op.name()))))
}

/// `x op= y`. Shared elements are not copied first, since the result can go to new memory at once.
fn update<T: Element>(op: PairwiseOp<Same>, x: &mut View<'_, T>, y: Argument<'_, T>) -> Result<()> {
    if x.raw.is_unique() {
        return x.in_place().pairwise(op, y);
    }
    if let Some(y) = y.array() {
        y.layout.check_broadcasts_to(x.shape()).map_err(|error| error.during(op.name()))?;
    }
    let result = x.pairwise(op, y)?;
    if op.row().can_fault(T::DTYPE) {
        result.raw.storage().check_faults()?;
    }
    *x = result;
    Ok(())
}

macro_rules! binary {
    ($Class:ident $scalars:tt: $($Trait:ident $method:ident $Assign:ident $assign:ident $Op:ident,)*) => {$(
        binary!(@arrays $Class $Trait $method $Op, View<'_, T>, &View<'_, T>);
        binary!(@scalars $scalars $Trait $method $Op);

        impl<'y, T: $Class, Y: Into<Argument<'y, T>>> ops::$Assign<Y> for View<'_, T> {
            #[track_caller]
            fn $assign(&mut self, y: Y) {
                or_panic(update(PairwiseOp::$Op, self, y.into()));
            }
        }

        impl<'y, T: $Class, Y: Into<Argument<'y, T>>> ops::$Assign<Y> for ViewMut<'_, T> {
            #[track_caller]
            fn $assign(&mut self, y: Y) {
                or_panic(self.in_place().pairwise(PairwiseOp::$Op, y));
            }
        }
    )*};
    (@arrays $Class:ident $Trait:ident $method:ident $Op:ident, $($Left:ty),*) => {$(
        impl<'y, T: $Class, Y: Into<Argument<'y, T>>> ops::$Trait<Y> for $Left {
            type Output = NDArray<T>;

            #[track_caller]
            fn $method(self, y: Y) -> NDArray<T> {
                combine(PairwiseOp::$Op, self.into(), y.into())
            }
        }
    )*};
    (@scalars [$($T:ty)*] $Trait:ident $method:ident $Op:ident) => {
        $(binary!(@scalar $T, $Trait $method $Op, View<'_, $T>, &View<'_, $T>);)*
    };
    (@scalar $T:ty, $Trait:ident $method:ident $Op:ident, $($Right:ty),*) => {$(
        impl ops::$Trait<$Right> for $T {
            type Output = NDArray<$T>;

            #[inline]
            #[track_caller]
            fn $method(self, y: $Right) -> NDArray<$T> {
                combine(PairwiseOp::$Op, self.into(), y.into())
            }
        }
    )*};
}

/// Calls a macro with each class of elements, its types, and its operators.
macro_rules! binary_operators {
    ($implement:ident) => {
        $implement! {
            Number [f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64]:
            Add add AddAssign add_assign Add, Sub sub SubAssign sub_assign Sub, Mul mul MulAssign mul_assign Mul,
            Div div DivAssign div_assign Div, Rem rem RemAssign rem_assign Rem,
        }
        $implement! {
            Bitwise [bool i8 i16 i32 i64 u8 u16 u32 u64]:
            BitAnd bitand BitAndAssign bitand_assign And, BitOr bitor BitOrAssign bitor_assign Or,
            BitXor bitxor BitXorAssign bitxor_assign Xor,
        }
    };
}
pub(crate) use binary_operators;

binary_operators!(binary);

macro_rules! unary {
    ($($Class:ident $Trait:ident $method:ident,)*) => {$(
        impl<T: $Class> ops::$Trait for &View<'_, T> {
            type Output = NDArray<T>;

            #[track_caller]
            fn $method(self) -> NDArray<T> {
                or_panic(self.transform(TransformOp::$Trait))
            }
        }

        impl<T: $Class> ops::$Trait for View<'_, T> {
            type Output = NDArray<T>;

            #[track_caller]
            fn $method(mut self) -> NDArray<T> {
                if !self.raw.is_spare() {
                    return ops::$Trait::$method(&self);
                }
                or_panic(self.in_place().transform(TransformOp::$Trait));
                View::wrap(self.raw)
            }
        }
    )*};
}

unary!(Signed Neg neg, Bitwise Not not,);
