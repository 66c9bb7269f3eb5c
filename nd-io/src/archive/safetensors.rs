//! The safetensors format: the length of a JSON header, that header, and the arrays' elements without gaps.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::Arc;

use nd_core::{DType, Device, DynArray, DynView, Order, Result, bail};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::{Map, Value, json};

use super::{Contents, Description, Members};
use crate::elements::{self, Stored};
use crate::replace::replace;
use crate::source::{Extent, Source};

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;
const METADATA_KEY: &str = "__metadata__";

fn type_of(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
    }
}

struct Tensors {
    file: Arc<File>,
    data_start: u64,
    /// Their ranges fit their shapes, and lie in the file.
    tensors: Vec<TensorInfo>,
}

pub(super) fn open(mut file: Arc<File>, file_bytes: u64) -> Result<Contents> {
    file.rewind()?;
    let mut source = Source::new(file.clone(), Extent::File(file.clone(), file_bytes));
    let length = u64::from_le_bytes(source.bytes()?);
    if length > LONGEST_HEADER {
        bail!(
            Format,
            "this is not a safetensors file: its header would have {length} bytes, and the most is {LONGEST_HEADER}"
        );
    }
    if length > source.left() {
        bail!(Format, "the file is cut off: its header needs {length} bytes, but {} are there", source.left());
    }
    let mut text = vec![0; length as usize];
    source.fill(&mut text)?;
    let header: Metadata = match serde_json::from_slice(&text) {
        Ok(header) => header,
        Err(error) => bail!(Format, "the header is damaged: {:.300}", error.to_string().replace(char::is_control, " ")),
    };
    let (promised, present) = (header.data_len() as u64, source.left());
    if promised != present {
        let fault = if promised > present { "cut off" } else { "damaged" };
        bail!(Format, "the file is {fault}: its arrays need {promised} bytes, but {present} are there");
    }
    let mut listed: Vec<_> = header.tensors().into_iter().map(|(name, info)| (name, info.clone())).collect();
    listed.sort_by(|(a, first), (b, second)| (first.data_offsets, a).cmp(&(second.data_offsets, b)));
    let (names, tensors) = listed.into_iter().unzip();
    let metadata = header.metadata().clone().into_iter().flatten().collect();
    Ok(Contents { names, metadata, members: Box::new(Tensors { file, data_start: source.position, tensors }) })
}

impl Members for Tensors {
    fn describe(&mut self, index: usize) -> Result<Description> {
        let TensorInfo { dtype: stored, shape, .. } = &self.tensors[index];
        match DType::ALL.into_iter().find(|&dtype| type_of(dtype) == *stored) {
            Some(dtype) => Ok(Description { dtype, shape: shape.clone() }),
            None => bail!(
                Format,
                "the dtype {stored} is not supported: only bools, integers and real floats of 16 to 64 bits are"
            ),
        }
    }

    fn read(&mut self, index: usize, device: &Device) -> Result<DynArray> {
        let Description { dtype, shape } = self.describe(index)?;
        let position = self.data_start + self.tensors[index].data_offsets.0 as u64;
        Stored { dtype, big_endian: false, order: Order::C, shape }.read_at(&self.file, position, device)
    }
}

pub(super) fn save(path: &Path, arrays: &[(String, DynView<'_>)], metadata: &BTreeMap<String, String>) -> Result<()> {
    // With the widest elements first, every array is aligned for readers that map the file.
    let mut arrays: Vec<_> = arrays.iter().collect();
    arrays.sort_by_key(|(_, array)| Reverse(array.dtype().size()));
    let (mut header, mut start) = (Map::new(), 0usize);
    if !metadata.is_empty() {
        header.insert(METADATA_KEY.into(), json!(metadata));
    }
    for (name, array) in &arrays {
        if name == METADATA_KEY {
            bail!(Argument, "safetensors keeps the name {METADATA_KEY} for itself: give the array another");
        }
        let Some(end) = start.checked_add(array.len() * array.dtype().size()) else {
            bail!(Shape, "the arrays have too many elements to address: save fewer in one file");
        };
        let dtype = type_of(array.dtype()).to_string();
        header.insert(name.clone(), json!({ "dtype": dtype, "shape": array.shape(), "data_offsets": [start, end] }));
        start = end;
    }
    let mut text = Value::Object(header).to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    if text.len() as u64 > LONGEST_HEADER {
        bail!(
            Argument,
            "the header would have {} bytes, and the most is {LONGEST_HEADER}: save in several files",
            text.len()
        );
    }
    replace(path, |file| {
        file.write_all(&(text.len() as u64).to_le_bytes())?;
        file.write_all(&text)?;
        arrays.iter().try_for_each(|(_, array)| elements::write(file, array, false))
    })
}
