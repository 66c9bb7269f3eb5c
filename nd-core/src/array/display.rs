//! Printing in NumPy's manner.

use std::fmt::{self, Write};

use crate::layout::Layout;
use crate::{DType, Element, Kind, Result, View, with_dtype};

/// Above this many elements, only the ends of each axis are printed.
const THRESHOLD: usize = 1000;
/// How many entries such an end has.
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
const DEFAULT_PRECISION: usize = 8;

/// Prints as NumPy's `str` does, but bools and arrays of rank 0 as Rust does.
/// A precision such as `{:.3}` sets the most decimals, and `{:#}` prints every element.
impl<T: Kind> fmt::Display for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        let longest = if self.len() > THRESHOLD && !f.alternate() { 2 * EDGE } else { usize::MAX };
        // The two ends of a long axis become two axes, so that one read fetches just what is shown.
        let ends = self.raw.layout.axes().flat_map(|(len, stride)| {
            if len > longest { vec![(2, (len - EDGE) as isize * stride), (EDGE, stride)] } else { vec![(len, stride)] }
        });
        let shown = self.raw.with(Layout::from_axes(ends.filter(|&(len, _)| len > 1), self.raw.layout.offset));
        match with_dtype!(self.dtype(), U => texts(&View::<U>::wrap(shown), self.rank() == 0, f.precision())) {
            Ok(texts) => Page { f, texts: texts.into_iter(), shape: self.shape(), longest }.write(0),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

impl<T: Kind> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}, shape={:?}, dtype={}, device={:?}", self.shape(), self.dtype(), self.device())
    }
}

/// The elements as texts of one width.
fn texts<T: Element>(shown: &View<'_, T>, is_scalar: bool, precision: Option<usize>) -> Result<Vec<String>> {
    let elements = shown.to_host()?;
    let texts: Vec<String> = if is_scalar {
        vec![
            precision.map_or_else(|| format!("{:?}", elements[0]), |precision| format!("{:.precision$?}", elements[0])),
        ]
    } else if T::DTYPE.is_float() {
        float_texts(
            &elements.iter().map(|x| x.cast()).collect::<Vec<f64>>(),
            T::DTYPE,
            precision.unwrap_or(DEFAULT_PRECISION),
        )
    } else {
        elements.iter().map(T::to_string).collect()
    };
    let width = texts.iter().map(String::len).max().unwrap_or(0);
    Ok(texts.into_iter().map(|text| format!("{text:>width$}")).collect())
}

/// Each float with the fewest decimals that identify it, aligned at the point.
fn float_texts(values: &[f64], dtype: DType, precision: usize) -> Vec<String> {
    let sizes = || values.iter().map(|x| x.abs()).filter(|x| x.is_finite() && *x != 0.0);
    let (least, most) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    let scientific = most >= 1e8 || least < 1e-4 || most / least > 1e3;
    let print =
        |x: f64, decimals: usize| if scientific { format!("{x:.decimals$e}") } else { format!("{x:.decimals$}") };
    let power_width = if most >= 1e100 || least < 1e-99 { 4 } else { 3 };
    let stored = |x: f64| crate::Literal::from(x).cast(dtype);
    let decimals_of = |x: f64| {
        let rounded = print(x, precision).parse().map(stored);
        (0..precision).find(|&decimals| print(x, decimals).parse().map(stored) == rounded).unwrap_or(precision)
    };
    let widest = values.iter().filter(|x| x.is_finite()).map(|&x| decimals_of(x)).max().unwrap_or(0);
    let text = |&x: &f64| {
        if !x.is_finite() {
            return x.to_string().to_lowercase();
        }
        let decimals = decimals_of(x);
        let (text, point, spare) = (print(x, decimals), if decimals == 0 { "." } else { "" }, widest - decimals);
        match text.split_once('e') {
            Some((digits, power)) => {
                format!(
                    "{digits}{point}{}e{:+0power_width$}",
                    "0".repeat(spare),
                    power.parse::<i32>().unwrap_or_default()
                )
            }
            None => format!("{text}{point}{}", " ".repeat(spare)),
        }
    };
    values.iter().map(text).collect()
}

struct Page<'a, 'f> {
    f: &'a mut fmt::Formatter<'f>,
    texts: std::vec::IntoIter<String>,
    shape: &'a [usize],
    longest: usize,
}

impl Page<'_, '_> {
    /// Writes the sub-array that starts at `axis`.
    fn write(&mut self, axis: usize) -> fmt::Result {
        let Some(&len) = self.shape.get(axis) else {
            return self.f.write_str(&self.texts.next().unwrap_or_default());
        };
        let (cut, indent, inner) = (len > self.longest, axis + 1, self.shape.len() - axis - 1);
        let mut column = indent;
        self.f.write_char('[')?;
        for at in 0..if cut { 2 * EDGE + 1 } else { len } {
            let is_gap = cut && at == EDGE;
            let width = if is_gap { 3 } else { self.texts.as_slice().first().map_or(0, String::len) };
            if at > 0 && (inner > 0 || column + 1 + width > LINE_WIDTH - self.shape.len()) {
                write!(self.f, "{}{:indent$}", "\n".repeat(inner.max(1)), "")?;
                column = indent;
            } else if at > 0 {
                self.f.write_char(' ')?;
                column += 1;
            }
            column += width;
            if is_gap { self.f.write_str("...")? } else { self.write(axis + 1)? }
        }
        self.f.write_char(']')
    }
}
