//! The format of ND4J's `Nd4j.write`: a buffer of shape information and one of elements, all big-endian.
//!
//! A buffer is a mode, a count, a type and that many values. The shape information is the rank, the lengths, the
//! strides, flags, an element-wise stride and an order letter.

use std::cmp::Reverse;
use std::io::Write;

use nd_core::{DType, Device, DynArray, DynView, MAX_RANK, Order, Result, View, bail, with_dtype};

use crate::elements::{self, Stored};
use crate::source::Source;

/// The mode of current files, and the only one whose flags mean anything.
const MIXED: &str = "MIXED_DATA_TYPES";
/// Each mode, and whether its counts have 64 bits.
const MODES: [(&str, bool); 5] =
    [("DIRECT", false), ("HEAP", false), ("JAVACPP", false), ("LONG_SHAPE", true), (MIXED, true)];

const SPARSE_OR_COMPRESSED: i64 = 2 | 4;
const EMPTY: i64 = 8;
const UNSIGNED: i64 = 1 << 23;

/// A dtype's name and flags.
fn type_of(dtype: DType) -> (&'static str, i64) {
    match dtype {
        DType::BF16 => ("BFLOAT16", 1 << 11),
        DType::F16 => ("HALF", 1 << 12),
        DType::F32 => ("FLOAT", 1 << 13),
        DType::F64 => ("DOUBLE", 1 << 14),
        DType::I8 => ("BYTE", 1 << 15),
        DType::U8 => ("UBYTE", 1 << 15 | UNSIGNED),
        DType::I16 => ("SHORT", 1 << 16),
        DType::U16 => ("UINT16", 1 << 16 | UNSIGNED),
        DType::I32 => ("INT", 1 << 17),
        DType::U32 => ("UINT32", 1 << 17 | UNSIGNED),
        DType::I64 => ("LONG", 1 << 18),
        DType::U64 => ("UINT64", 1 << 18 | UNSIGNED),
        DType::Bool => ("BOOL", 1 << 19),
    }
}

/// A string as Java's `writeUTF` writes it.
fn encoded(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

pub(crate) fn starts_file(start: &[u8]) -> bool {
    MODES.iter().any(|(mode, _)| start.starts_with(&encoded(mode)))
}

/// A mode or a type. One that is longer than any of those is cut short.
fn read_word(source: &mut Source<'_>) -> Result<String> {
    let mut word = vec![0; usize::from(u16::from_be_bytes(source.bytes()?)).min(2 * MIXED.len())];
    source.fill(&mut word)?;
    Ok(String::from_utf8_lossy(&word).into_owned())
}

fn read_integer(source: &mut Source<'_>, is_long: bool) -> Result<i64> {
    Ok(if is_long { i64::from_be_bytes(source.bytes()?) } else { i32::from_be_bytes(source.bytes()?).into() })
}

/// What comes before a buffer's values: its mode, count and dtype.
fn read_buffer_start(source: &mut Source<'_>) -> Result<(&'static str, usize, DType)> {
    let word = read_word(source)?;
    let Some((mode, is_long)) = MODES.into_iter().find(|&(mode, _)| mode == word) else {
        bail!(
            Format,
            "this is not a file of ND4J, or a damaged one: a buffer does not start with a mode such as {MIXED}"
        );
    };
    let Ok(count) = usize::try_from(read_integer(source, is_long)?) else {
        bail!(Format, "the header is damaged: a buffer has a negative length");
    };
    let name = read_word(source)?;
    match DType::ALL.into_iter().find(|&dtype| type_of(dtype).0 == name) {
        Some(dtype) => Ok((mode, count, dtype)),
        None => bail!(Format, "the type {name:?} is not supported: only uncompressed bools, integers and floats are"),
    }
}

/// The lengths and the strides.
fn read_axes(source: &mut Source<'_>) -> Result<(Vec<usize>, Vec<i64>)> {
    let (mode, count, dtype) = read_buffer_start(source)?;
    if count > 2 * MAX_RANK + 4 {
        bail!(Format, "the shape has {} axes, and an array has at most {MAX_RANK}", (count - 3) / 2);
    }
    if !matches!(dtype, DType::I32 | DType::I64) {
        bail!(Format, "the header is damaged: the shape information is of {dtype}");
    }
    let numbers = (0..count).map(|_| read_integer(source, dtype == DType::I64)).collect::<Result<Vec<_>>>()?;
    let rank = numbers.first().and_then(|&rank| usize::try_from(rank).ok()).filter(|&rank| rank <= MAX_RANK);
    let Some(rank) = rank.filter(|rank| 2 * rank + 4 <= count) else {
        bail!(Format, "the header is damaged: the shape information {numbers:?} does not fit its rank");
    };
    let (lengths, strides) = numbers[1..=2 * rank].split_at(rank);
    let Ok(mut shape) = lengths.iter().map(|&len| usize::try_from(len)).collect::<Result<Vec<_>, _>>() else {
        bail!(Format, "the header is damaged: the shape {lengths:?} has a negative length");
    };
    let flags = if mode == MIXED { numbers[2 * rank + 1] } else { 0 };
    if flags & SPARSE_OR_COMPRESSED != 0 {
        bail!(Format, "the array is sparse or compressed: save it from ND4J as a plain dense array");
    }
    // ND4J's array without a shape.
    if flags & EMPTY != 0 && rank == 0 {
        shape.push(0);
        return Ok((shape, vec![1]));
    }
    Ok((shape, strides.to_vec()))
}

/// Elements are placed by the strides alone, since real files have an order letter that contradicts those.
pub(crate) fn read(source: &mut Source<'_>, device: &Device) -> Result<DynArray> {
    let (shape, strides) = read_axes(source)?;
    let (_, count, dtype) = read_buffer_start(source)?;
    let stored = |shape| Stored { dtype, big_endian: true, order: Order::C, shape };
    let present = stored(vec![count]).bytes_within(source.left())?;
    if stored(shape.clone()).bytes_within(present as u64)? == 0 {
        return stored(shape).read(source, device);
    }
    // The stride of an axis of length 1 means nothing.
    let stride = |axis: usize| if shape[axis] == 1 { 0 } else { strides[axis] };
    let axes = || 0..shape.len();
    let last =
        axes().map(|axis| (shape[axis] as u128 - 1) * u128::from(stride(axis) as u64)).fold(0, u128::saturating_add);
    if last >= count as u128 {
        bail!(
            Format,
            "the header is damaged: the shape {shape:?} with the strides {strides:?} leaves its {count} elements"
        );
    }
    let mut slowest_first: Vec<_> = axes().collect();
    slowest_first.sort_by_key(|&axis| Reverse(stride(axis)));
    let next = |step: i64, &axis: &usize| (shape[axis] == 1 || stride(axis) == step).then(|| step * shape[axis] as i64);
    if slowest_first.iter().rev().try_fold(1, next).is_some() {
        let mut places: Vec<_> = axes().collect();
        places.sort_by_key(|&place| slowest_first[place]);
        return stored(slowest_first.iter().map(|&axis| shape[axis]).collect()).read(source, device)?.permute(places);
    }
    let buffer = stored(vec![last as usize + 1]).read(source, device)?;
    let strides: Vec<_> = axes().map(|axis| stride(axis) as isize).collect();
    with_dtype!(dtype, T => {
        // SAFETY: the strides are not negative and stay within the buffer, whose memory outlasts the queued copy.
        let view = unsafe { View::<T>::from_raw_parts(buffer.address()?, &shape, &strides, device)? };
        Ok(view.to_array()?.erase())
    })
}

fn write_buffer_start(writer: &mut dyn Write, count: usize, dtype: DType) -> Result<()> {
    Ok(writer
        .write_all(&[encoded(MIXED), (count as u64).to_be_bytes().to_vec(), encoded(type_of(dtype).0)].concat())?)
}

/// Writes the current mode, in C order.
pub(crate) fn write(writer: &mut dyn Write, array: &DynView<'_>) -> Result<()> {
    let shape = array.shape();
    // ND4J gives a row vector the strides [1, 1].
    let is_row = matches!(shape, [1, _]);
    let stride = |axis: usize| if is_row { 1 } else { shape[axis + 1..].iter().product() };
    let flags = type_of(array.dtype()).1 | if array.is_empty() { EMPTY } else { 0 };
    let axes = [shape.len()].into_iter().chain(shape.iter().copied()).chain((0..shape.len()).map(stride));
    let numbers: Vec<_> = axes.map(|number| number as i64).chain([flags, 1, b'c'.into()]).collect();
    write_buffer_start(writer, numbers.len(), DType::I64)?;
    numbers.iter().try_for_each(|number| writer.write_all(&number.to_be_bytes()))?;
    write_buffer_start(writer, array.len(), array.dtype())?;
    elements::write(writer, array, true)
}
