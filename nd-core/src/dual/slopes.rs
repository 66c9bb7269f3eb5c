//! The derivatives of the ops that work on a float's bits. All others are composed of primitives.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E, SQRT_2};

use super::Slope::{Fading, Finite, Steep};
use crate::formula::math::{self, pick};
use crate::lanes::{Executor, Real, Value};
use crate::subset::Machine;

/// Gives an op's result the derivatives that it has from its operands.
pub(super) type Chain<E, T> = fn(Value<E, T>, &[Value<E, T>]) -> Value<E, T>;

/// For each op a function that is a [`Chain`], from its slope by each operand. `y` is the result.
macro_rules! slopes {
    ($y:ident; $($name:ident($($x:ident),+) $($slope:expr),+;)*) => {
        $(
            #[inline(always)]
            #[allow(unused_variables)]
            pub(crate) fn $name<E: Executor, T: Real>(mut result: Value<E, T>, operands: &[Value<E, T>]) -> Value<E, T> {
                let (mut operands, $y) = (operands.iter().copied(), E::Machine::primal(result));
                let mut duals = operands.clone();
                $(let $x = E::Machine::primal(operands.next().expect("the op has this operand"));)+
                $(result = E::Machine::chain(result, duals.next().expect("the op has this operand"), inlined!(|| $slope));)+
                result
            }
        )*

        pub(super) fn named<E: Executor, T: Real>(name: &'static str) -> Option<Chain<E, T>> {
            // An op's name may lack the underscores of its method.
            let letters = |name: &'static str| name.bytes().filter(|&letter| letter != b'_');
            match name {
                $(_ if letters(name).eq(letters(stringify!($name))) => Some($name),)*
                _ => None,
            }
        }
    };
}

slopes! { y;
    exp(x) Fading(y);
    exp2(x) Fading(y * LN_2);
    expm1(x) Fading(math::exp(x));
    log(x) Steep(inverse(x));
    log2(x) Steep(inverse(x) * LOG2_E);
    log10(x) Steep(inverse(x) * LOG10_E);
    log1p(x) Steep(inverse(x + 1.0));
    sin(x) Finite(math::cos(x));
    cos(x) Finite(-math::sin(x));
    tan(x) Finite(y.mul_add(y, 1.0));
    asin(x) Steep(inverse(one_minus_square(x).sqrt()));
    acos(x) Steep(-inverse(one_minus_square(x).sqrt()));
    atan(x) Fading(inverse(x.mul_add(x, 1.0)));
    sinh(x) Finite(math::cosh(x));
    cosh(x) Finite(math::sinh(x));
    tanh(x) Fading(bell(x + x) * 4.0);
    asinh(x) Finite(inverse(math::hypot(x, Value::of(1))));
    acosh(x) Steep(inverse((x - 1.0).sqrt() * (x + 1.0).sqrt()));
    atanh(x) Steep(inverse(one_minus_square(x)));
    cbrt(x) Steep(inverse(y * y * 3.0));
    erf(x) Fading(math::exp(-x * x) * FRAC_2_SQRT_PI);
    erfc(x) Fading(math::exp(-x * x) * -FRAC_2_SQRT_PI);
    sigmoid(x) Fading(bell(x));
    softplus(x) Fading(math::sigmoid(x));
    log_sigmoid(x) Fading(math::sigmoid(-x));
    swish(x) Finite(x.mul_add(bell(x), math::sigmoid(x)));
    gelu(x) Finite((x * (FRAC_2_SQRT_PI / SQRT_2)).mul_add(math::exp(x * x * -0.5), math::erfc(x / -SQRT_2)) * 0.5);
    elu(x, alpha)
        Finite(x.lt(0.0).select(math::exp(x) * alpha, Value::of(1))), Finite(math::expm1(x.at_most(0.0)));
    pow(x, power)
        Steep(power_slope(x, power, y)), Steep((x.gt(0.0) & y.ne(0.0)).select(y * math::log(x), Value::of(0)));
    atan2(a, b) Finite(over_square(b, math::hypot(a, b))), Finite(over_square(-a, math::hypot(a, b)));
    hypot(a, b) Finite(y.eq(0.0).select(y, a / y)), Finite(y.eq(0.0).select(y, b / y));
}

#[inline(always)]
fn inverse<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    Value::of(1) / x
}

#[inline(always)]
fn one_minus_square<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    (-x).mul_add(x, 1.0)
}

/// The slope of the sigmoid, without cancellation in the tails.
#[inline(always)]
fn bell<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let small = math::exp(-x.abs());
    small / ((small + 1.0) * (small + 1.0))
}

/// x / length², or 0 at the origin.
#[inline(always)]
fn over_square<E: Executor, T: Real>(x: Value<E, T>, length: Value<E, T>) -> Value<E, T> {
    length.eq(0.0).select(length, x / length / length)
}

/// The slope of y = x to the `power`.
#[inline(always)]
fn power_slope<E: Executor, T: Real>(x: Value<E, T>, power: Value<E, T>, y: Value<E, T>) -> Value<E, T> {
    let is_usual = y.abs().gt(pick::<T, _>(1e-37, 1e-307)) & y.is_finite() & x.ne(0.0);
    (!is_usual).patch(y / x * power, inlined!(|| power.eq(0.0).select(power, math::pow(x, power - 1.0) * power)))
}
