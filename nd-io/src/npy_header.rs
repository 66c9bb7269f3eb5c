//! The header of a `.npy` file: a Python dictionary of a type string, an order and a shape.

use nd_core::{DType, Error, ErrorKind, Order, Result, bail};

use crate::elements::Stored;

/// NumPy's type string without its byte order.
fn type_code(dtype: DType) -> Option<String> {
    let letter = match dtype {
        DType::BF16 => return None,
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed_integer() => 'i',
        _ => 'u',
    };
    Some(format!("{letter}{}", dtype.size()))
}

/// What is left of the text.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn skip(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.skip(token).then_some(())
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let before;
        (before, self.0) = self.0.split_once(end)?;
        Some(before)
    }

    fn string(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.skip(quote))?;
        self.until(quote)
    }

    fn shape(&mut self) -> Option<Vec<usize>> {
        self.expect("(")?;
        // Python 2 wrote long integers as `3L`.
        let length = |text: &str| text.trim().trim_end_matches('L').parse().ok();
        self.until(")")?.trim().split_terminator(',').map(length).collect()
    }

    /// The type string, which is `None` for records, the order and the shape.
    fn dictionary(&mut self) -> Option<(Option<&'a str>, Order, Vec<usize>)> {
        let (mut descr, mut order, mut shape) = (None, None, None);
        self.expect("{")?;
        while !self.skip("}") {
            let key = self.string()?;
            self.expect(":")?;
            match key {
                "descr" if self.skip("[") => return Some((None, Order::C, Vec::new())),
                "descr" => descr = Some(self.string()?),
                "fortran_order" if self.skip("True") => order = Some(Order::Fortran),
                "fortran_order" if self.skip("False") => order = Some(Order::C),
                "shape" => shape = Some(self.shape()?),
                _ => return None,
            }
            self.skip(",");
        }
        Some((Some(descr?), order?, shape?))
    }
}

pub(crate) fn parse(text: &str) -> Result<Stored> {
    let damaged = || {
        Error::new(ErrorKind::Format, format!("the header is damaged: {:.100}", text.trim().escape_debug().to_string()))
    };
    let (descr, order, shape) = Rest(text).dictionary().ok_or_else(damaged)?;
    let Some(descr) = descr else { bail!(Format, "the file holds records: save each field as an array of its own") };
    let code = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
    if code.starts_with('O') {
        bail!(
            Format,
            "the array holds pickled objects, which can run code and are never loaded: save it with a numeric dtype"
        );
    }
    let Some(dtype) = DType::ALL.into_iter().find(|&dtype| type_code(dtype).as_deref() == Some(code)) else {
        bail!(
            Format,
            "the dtype {descr:?} is not supported: only bools, integers and real floats of up to 64 bits are"
        );
    };
    let big_endian = descr.starts_with('>') || (cfg!(target_endian = "big") && !descr.starts_with('<'));
    Ok(Stored { dtype, big_endian, order, shape })
}

/// The text for little-endian elements, as NumPy writes it.
pub(crate) fn print(dtype: DType, fortran: bool, shape: &[usize]) -> Result<String> {
    let Some(code) = type_code(dtype) else {
        bail!(DType, "the .npy format has no {dtype}: cast to f32 first, or save as safetensors")
    };
    let byte_order = if dtype.size() == 1 { '|' } else { '<' };
    let fortran = if fortran { "True" } else { "False" };
    let comma = if shape.len() == 1 { "," } else { "" };
    let shape = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    Ok(format!("{{'descr': '{byte_order}{code}', 'fortran_order': {fortran}, 'shape': ({shape}{comma}), }}"))
}
