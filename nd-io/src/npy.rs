//! NumPy's `.npy` format: a header that is a Python literal, then the raw elements.

use std::io::{self, Read, Write};

use nd_core::{Device, DynArray, DynView, Element, Error, ErrorKind, NDArray, Order, Result, bail, with_dtype};

use crate::npy_header::{Header, type_code};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit. The header of a numeric array needs under 1,000 bytes.
const LONGEST_HEADER: usize = 10_000;
/// How many bytes are read and converted at a time.
const CHUNK: usize = 256 << 10;

fn read_exactly(reader: &mut dyn Read, bytes: &mut [u8]) -> Result<()> {
    reader.read_exact(bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            Error::new(ErrorKind::Format, "the file ends too early: it is cut off or not a .npy file")
        }
        _ => error.into(),
    })
}

/// The header, and its length in bytes.
fn read_header(reader: &mut dyn Read) -> Result<(Header, usize)> {
    let mut start = [0; MAGIC.len() + 2];
    read_exactly(reader, &mut start)?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([major, minor]) => {
            bail!(Format, "version {major}.{minor} of the .npy format is not supported: 1 to 3 are")
        }
        _ => bail!(Format, "this is not a .npy file: it does not start with NumPy's signature"),
    };
    let mut length = [0; 4];
    read_exactly(reader, &mut length[..length_bytes])?;
    let length = u32::from_le_bytes(length) as usize;
    if length > LONGEST_HEADER {
        bail!(Format, "the header has {length} bytes, where that of a numeric array has at most {LONGEST_HEADER}");
    }
    let mut text = vec![0; length];
    read_exactly(reader, &mut text)?;
    Ok((Header::parse(&String::from_utf8_lossy(&text))?, start.len() + length_bytes + length))
}

/// Reads an array from a stream of `stream_bytes`, if that is known.
pub(crate) fn read(reader: &mut dyn Read, stream_bytes: Option<u64>, device: &Device) -> Result<DynArray> {
    let (Header { dtype, big_endian, order, shape }, header_bytes) = read_header(reader)?;
    let Some(promised) = shape.iter().try_fold(dtype.size(), |bytes, &len| bytes.checked_mul(len)) else {
        bail!(Format, "the header is damaged: the shape {shape:?} has too many elements to address");
    };
    let present = stream_bytes.map(|all| all.saturating_sub(header_bytes as u64));
    if let Some(present) = present.filter(|&present| present < promised as u64) {
        bail!(
            Format,
            "the file is cut off: the shape {shape:?} of {dtype} needs {promised} bytes, but {present} are there"
        );
    }
    with_dtype!(dtype, T => {
        let elements = read_elements::<T>(reader, promised / dtype.size(), big_endian)?;
        Ok(NDArray::from_vec_in(order, elements, shape, device)?.erase())
    })
}

fn read_elements<T: Element>(reader: &mut dyn Read, len: usize, big_endian: bool) -> Result<Vec<T>> {
    let (size, mut elements) = (size_of::<T>(), Vec::new());
    if elements.try_reserve_exact(len).is_err() {
        bail!(OutOfMemory, "the host has no room for {len} elements of {}", T::DTYPE);
    }
    let mut chunk = vec![0; CHUNK.min(len * size)];
    while elements.len() < len {
        let bytes = &mut chunk[..CHUNK.min((len - elements.len()) * size)];
        read_exactly(reader, bytes)?;
        if big_endian {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        elements.extend(bytes.chunks_exact(size_of::<T>()).map(|element| {
            let mut word = [0; 8];
            word[..size_of::<T>()].copy_from_slice(element);
            T::from_word(u64::from_le_bytes(word))
        }));
    }
    Ok(elements)
}

/// Writes version 1.0, in Fortran order if the array is in that and else in C order.
pub(crate) fn write(writer: &mut dyn Write, array: &DynView<'_>) -> Result<()> {
    let dtype = array.dtype();
    if type_code(dtype).is_none() {
        bail!(DType, "the .npy format has no {dtype}: cast to f32 first");
    }
    let fortran = !array.is_contiguous(Order::C) && array.is_contiguous(Order::Fortran);
    let order = if fortran { Order::Fortran } else { Order::C };
    let text =
        Header { dtype, big_endian: cfg!(target_endian = "big"), order, shape: array.shape().to_vec() }.to_string();
    // The elements start at a multiple of 64 bytes.
    let prefix = MAGIC.len() + 4;
    let length = (prefix + text.len() + 1).next_multiple_of(64) - prefix;
    writer.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(writer, "{text:0$}", length - 1)?;
    let in_order = if fortran { array.t() } else { array.clone() };
    with_dtype!(dtype, T => writer.write_all(bytemuck::cast_slice::<T, u8>(&in_order.typed::<T>()?.to_host()?))?);
    Ok(())
}
