//! The error function and its complement.

use super::coefficients::{ERF_FAR, ERF_NEAR, ERFC};
use super::exp::Scaled;
use super::{pick, two_product};
use crate::lanes::{Executor, Real, Value};

/// erf x, within 2 ULP.
#[inline(always)]
pub fn erf<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let size = x.abs();
    size.gt(1.0).branch(
        x.mul_add(ERF_NEAR.at(x * x), x),
        inlined!(|| {
            let root = ERF_FAR.at(size.at_most(pick::<T, _>(4.0, 6.0)) - 1.0);
            let square = root * root;
            (-square).mul_add(square, 1.0).times_sign(x)
        }),
    )
}

/// 1 − erf x without cancellation, within 5 ULP.
#[inline(always)]
pub fn erfc<E: Executor, T: Real>(x: Value<E, T>) -> Value<E, T> {
    let size = x.abs().at_most(pick::<T, _>(10.4, 27.5));
    let inverse = Value::<E, T>::of(1.0) / (size + 2.0);
    // Each quotient is corrected by its remainder, which the rounded divisor does not enter.
    let t = (size - 2.0) * inverse;
    let t = (-t).mul_add(size, (t + 1.0).mul_add(-2.0, size)).mul_add(inverse, t);
    let excess = ERFC.at(t);
    let inverse = Value::<E, T>::of(1.0) / size.mul_add(2.0, 1.0);
    let scaled = excess.mul_add(inverse, inverse);
    let scaled = (scaled.mul_add(size * -2.0, 1.0) + (excess - scaled)).mul_add(inverse, scaled);
    let (power, power_low) = two_product(-size, size);
    let gaussian = Scaled::exp(power, Some(power_low));
    let tail = Scaled { fraction: gaussian.fraction * scaled, ..gaussian }.value(power);
    x.lt(0.0).select(-tail + 2.0, tail)
}
