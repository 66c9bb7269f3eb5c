//! NumPy's `.npy` format: a header that is a Python literal, then the raw elements.

use std::io::Write;

use nd_core::{Device, DynArray, DynView, Order, Result, bail};

use crate::elements::{self, Stored};
use crate::npy_header;
use crate::source::Source;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit. The header of a numeric array needs under 1,000 bytes.
const LONGEST_HEADER: usize = 10_000;

pub(crate) fn read_header(source: &mut Source<'_>) -> Result<Stored> {
    let length = match source.bytes::<8>()?.strip_prefix(MAGIC) {
        Some([1, _]) => u16::from_le_bytes(source.bytes()?).into(),
        Some([2 | 3, _]) => u32::from_le_bytes(source.bytes()?) as usize,
        Some([major, minor]) => {
            bail!(Format, "version {major}.{minor} of the .npy format is not supported: 1 to 3 are")
        }
        _ => bail!(Format, "this is not a .npy file: it does not start with NumPy's signature"),
    };
    if length > LONGEST_HEADER {
        bail!(Format, "the header has {length} bytes, where that of a numeric array has at most {LONGEST_HEADER}");
    }
    let mut text = vec![0; length];
    source.fill(&mut text)?;
    npy_header::parse(&String::from_utf8_lossy(&text))
}

pub(crate) fn read(source: &mut Source<'_>, device: &Device) -> Result<DynArray> {
    read_header(source)?.read(source, device)
}

/// Writes version 1.0, in Fortran order if the array is in that and else in C order.
pub(crate) fn write(writer: &mut dyn Write, array: &DynView<'_>) -> Result<()> {
    let fortran = !array.is_contiguous(Order::C) && array.is_contiguous(Order::Fortran);
    let text = npy_header::print(array.dtype(), fortran, array.shape())?;
    // The elements start at a multiple of 64 bytes.
    let prefix = MAGIC.len() + 4;
    let length = (prefix + text.len() + 1).next_multiple_of(64) - prefix;
    writer.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(writer, "{text:0$}", length - 1)?;
    elements::write(writer, &if fortran { array.t() } else { array.clone() }, false)
}
