//! Functions of two elements.

use super::{Operand, Outcome, Yields};
use crate::Result;
use crate::eval::{Form, Seal};
use crate::formula::{arithmetic, math};

family! {
    /// Functions of two elements. The second operand is an array, broadcast as in NumPy, or a scalar.
    Pairwise PairwiseOp, map_kernels, pairwise['y](y: impl Operand<'y, Self>) {
        /// Applies the op to each pair of elements.
        ///
        /// # Errors
        /// If the op does not take this dtype, if the operands differ in dtype or device or do not broadcast, or
        /// if an integer is divided by zero. On a GPU that last error may come when a dependent array is read.
        fn pairwise<'y, R: Yields>(
            &self,
            op: PairwiseOp<R>,
            y: impl Operand<'y, Self>,
        ) -> Result<Outcome<Self, R>> {
            self.call(op.call(Some(y.into_second(Seal)), Form::Map))
        }
    }

    /// x + y. Integers wrap.
    0 Add "add" add(): Number -> Same, straight(x, y) => x + y;
    /// y, in the shape that both broadcast to.
    1 Copy "copy" replace_with(): Element -> Same, second();
    /// x / y. Integers truncate.
    2 Div "div" div(): Number -> Same, checked(scope, x, y) => arithmetic::div(scope, x, y);
    /// x == y.
    3 Eq "eq" equal(): Element -> Truth, straight(x, y) => x.eq(y);
    /// x > y.
    4 Gt "gt" greater(): Number -> Truth, swapped(Lt);
    /// x < y.
    5 Lt "lt" less(): Number -> Truth, straight(x, y) => x.lt(y);
    /// x · y. Integers wrap.
    6 Mul "mul" mul(): Number -> Same, straight(x, y) => x * y;
    /// y / x.
    7 Rdiv "rdiv" rdiv(): Number -> Same, swapped(Div);
    /// y − x.
    8 Rsub "rsub" rsub(): Number -> Same, swapped(Sub);
    /// x − y. Integers wrap.
    9 Sub "sub" sub(): Number -> Same, straight(x, y) => x - y;
    /// x == y, or |x − y| ≤ `tolerance`. By opcode that defaults to 1e-5.
    10 Eps "eps" within(tolerance: f64 = 1e-5): Float -> Truth,
        straight(x, y) => x.eq(y) | (x - y).abs().le(tolerance);
    /// x ≥ y.
    11 Gte "gte" greater_equal(): Number -> Truth, swapped(Lte);
    /// x ≤ y.
    12 Lte "lte" less_equal(): Number -> Truth, straight(x, y) => x.le(y);
    /// The larger, or NaN if either is.
    13 Max "max" maximum(): Number -> Same, straight(x, y) => arithmetic::max(x, y);
    /// The smaller, or NaN if either is.
    14 Min "min" minimum(): Number -> Same, straight(x, y) => arithmetic::min(x, y);
    /// x != y.
    15 Neq "neq" not_equal(): Element -> Truth, straight(x, y) => x.ne(y);
    /// The remainder of a truncating division, with the sign of x.
    16 Rem "rem" rem(): Number -> Same, checked_vector(scope, x, y) => arithmetic::rem(scope, x, y);
    /// x / y, rounded down.
    17 FloorDiv "floor_div" floor_div(): Integer -> Same, checked(scope, x, y) => arithmetic::floor_div(scope, x, y);
    /// The remainder of `floor_div`, with the sign of y.
    18 Mod "mod" modulo(): Integer -> Same, checked(scope, x, y) => arithmetic::modulo(scope, x, y);
    /// x & y.
    19 And "and" and(): Bitwise -> Same, straight(x, y) => x & y;
    /// x | y.
    20 Or "or" or(): Bitwise -> Same, straight(x, y) => x | y;
    /// x ^ y.
    21 Xor "xor" xor(): Bitwise -> Same, straight(x, y) => x ^ y;
    /// x to the power y, with the special cases of C's `pow`.
    22 Pow "pow" pow(): Float -> Same, vector(x, y) => math::pow(x, y);
    /// The angle of the point whose height is the first operand, as `f64::atan2`.
    23 Atan2 "atan2" atan2(): Float -> Same, vector(x, y) => math::atan2(x, y);
    /// √(x² + y²), without overflow or underflow.
    24 Hypot "hypot" hypot(): Float -> Same, vector(x, y) => math::hypot(x, y);
}
