//! Numbers rounded once to a float dtype.

use std::cmp::Ordering;

use crate::{DType, Literal};

/// The value nearest to a decimal without a sign.
pub(super) fn from_decimal(text: &str, dtype: DType) -> Option<Literal> {
    if dtype == DType::F32 {
        return text.parse::<f32>().ok().map(Literal::from);
    }
    let double: f64 = text.parse().ok()?;
    // 120 digits spell any midpoint of 16-bit floats in full. None of those is within a rounding of a power of ten, so
    // both first digits have the same weight.
    Some(nearest(double, dtype, || digits(text).cmp(digits(&format!("{double:.120e}")))))
}

/// The value nearest to an f64.
pub(super) fn from_double(value: f64, dtype: DType) -> Literal {
    nearest(value, dtype, || Ordering::Equal)
}

/// `beyond` tells how the true value compares with `double`, which matters only at a midpoint.
fn nearest(double: f64, dtype: DType, beyond: impl FnOnce() -> Ordering) -> Literal {
    if dtype.size() >= 4 {
        return Literal::from(double).cast(dtype);
    }
    let (single, narrow) = (double as f32, |single: f32| Literal::from(single).cast(dtype));
    let (below, above) = (narrow(single.next_down()), narrow(single.next_up()));
    // The neighbours of a midpoint round apart. So do those of its own neighbours, but they are odd.
    let is_midpoint = below != above && single.to_bits() % 2 == 0 && single != 0.0;
    match is_midpoint.then(|| double.total_cmp(&single.into()).then_with(beyond)) {
        Some(Ordering::Less) => below,
        Some(Ordering::Greater) => above,
        _ => narrow(single),
    }
}

/// The digits of a decimal, from the first to the last that is not zero.
fn digits(decimal: &str) -> impl Iterator<Item = u8> {
    let mantissa = decimal.split(['e', 'E']).next().unwrap_or_default();
    mantissa.trim_matches(['0', '.']).bytes().filter(u8::is_ascii_digit)
}
