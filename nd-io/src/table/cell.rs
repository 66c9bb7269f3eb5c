//! What a cell holds, and its value.

use nd_core::{DType, Element};

const MISSING: [&str; 7] = ["", "NA", "N/A", "#N/A", "<NA>", "null", "None"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Missing,
    /// A number or a bool.
    Number,
    /// Digits and punctuation, such as a date or a damaged number. It is not a value, but not a name either.
    Figures,
    Text,
}

fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn truth(text: &str) -> Option<bool> {
    [false, true].into_iter().find(|&value| text.eq_ignore_ascii_case(if value { "true" } else { "false" }))
}

/// The cell with a point for its comma, if it is a number with a decimal comma.
pub(super) fn with_point(cell: &[u8]) -> Option<String> {
    let (whole, fraction) = str::from_utf8(cell).ok()?.split_once(',')?;
    let text = format!("{whole}.{fraction}");
    (fraction.starts_with(|first: char| first.is_ascii_digit()) && text.parse::<f64>().is_ok()).then_some(text)
}

pub(super) fn content(cell: &[u8]) -> Content {
    let is_figure = |byte: &u8| byte.is_ascii_digit() || b"+-.,;:|/ \t".contains(byte);
    match str::from_utf8(cell) {
        Ok(text) if is_missing(text) => Content::Missing,
        Ok(text) if text.parse::<f64>().is_ok() || truth(text).is_some() || with_point(cell).is_some() => {
            Content::Number
        }
        _ if cell.iter().all(is_figure) && cell.iter().any(u8::is_ascii_digit) => Content::Figures,
        _ => Content::Text,
    }
}

/// Why a cell is not a value.
pub(super) enum Flaw {
    NotANumber,
    /// It is missing, and the dtype has no NaN.
    Missing,
    /// It is out of the dtype's range, or has a fraction that the dtype lacks.
    DoesNotFit,
}

fn float<T: Element>(text: &str) -> Option<T> {
    match T::DTYPE {
        DType::F64 => text.parse::<f64>().ok().map(f64::cast),
        _ => text.parse::<f32>().ok().map(f32::cast),
    }
}

/// The exact value of a whole number that may be written as `3.0` or `1.2e3`, given that it parses as a float.
fn whole(text: &str) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{after}", before.trim_start_matches(['+', '-']));
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(0);
    }
    let zeros =
        i64::from(exponent.parse::<i32>().ok()?) + (digits.len() - significant.len()) as i64 - after.len() as i64;
    let size = significant.parse::<i128>().ok()?.checked_mul(10i128.checked_pow(zeros.try_into().ok()?)?)?;
    Some(if text.starts_with('-') { -size } else { size })
}

fn integer<T: Element>(value: i128) -> Option<T> {
    let element: T = i64::try_from(value).map(i64::cast).or(u64::try_from(value).map(u64::cast)).ok()?;
    let back = if T::DTYPE.is_signed_integer() { element.cast::<i64>().into() } else { element.cast::<u64>().into() };
    Some(element).filter(|_| value == back)
}

pub(super) fn parse<T: Element>(cell: &[u8]) -> Result<T, Flaw> {
    let text = str::from_utf8(cell).map_err(|_| Flaw::NotANumber)?;
    if T::DTYPE.is_float() {
        if let Some(value) = float::<T>(text) {
            let overflows = value.cast::<f64>().is_infinite() && cell.iter().any(u8::is_ascii_digit);
            return if overflows { Err(Flaw::DoesNotFit) } else { Ok(value) };
        }
    } else if let Ok(value) = text.parse() {
        return integer(value).ok_or(Flaw::DoesNotFit);
    } else if text.parse::<f64>().is_ok() {
        return whole(text).and_then(integer).ok_or(Flaw::DoesNotFit);
    }
    match truth(text) {
        Some(value) => Ok(value.cast()),
        None if !is_missing(text) => Err(Flaw::NotANumber),
        None if T::DTYPE.is_float() => Ok(f32::NAN.cast()),
        None => Err(Flaw::Missing),
    }
}
