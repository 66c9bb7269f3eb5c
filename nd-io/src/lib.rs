//! Files of arrays: NumPy's `.npy` and `.npz`, safetensors, CSV and TSV, and ND4J's binary format. And files of kernels.
//!
//! | to | read with | write with |
//! | --- | --- | --- |
//! | one array, in any format | [`load`], [`load_dyn`] | [`save`], [`save_as`] |
//! | several arrays with names | [`Archive`] | [`ArchiveWriter`] |
//! | a table with column names | [`TableReader`] | [`TableWriter`] |
//!
//! Each save replaces an old file only once the new one is whole and on disk.

mod archive;
mod elements;
mod format;
mod kernel;
mod nd4j;
mod npy;
mod npy_header;
mod replace;
mod source;
mod table;

use std::path::Path;

pub use archive::{Archive, ArchiveWriter, Description};
pub use format::Format;
pub use kernel::{load_kernel, save_kernel};
use nd_core::{DType, Device, DynArray, Element, Kind, NDArray, Result, View, with_dtype};
pub use table::{Column, Table, TableReader, TableWriter};

use crate::replace::replace;
use crate::source::Source;

/// Runs `work`, and puts the path in front of its error.
fn about<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.during(path.display()))
}

/// Reads a file of the element type `T`. The cells of a table are parsed as `T`.
///
/// # Errors
/// As [`load_dyn`], and if the file holds another dtype.
pub fn load<T: Element>(path: impl AsRef<Path>, device: &Device) -> Result<NDArray<T>> {
    about(path.as_ref(), || read(path.as_ref(), T::DTYPE, device)?.typed())
}

/// Reads a file of any [`Format`], which is told from its content, in the dtype that it has. A table is read as f64.
///
/// # Errors
/// If the file cannot be read, is damaged, holds something other than bools, integers or real floats, or is an archive
/// without exactly one array. A header that promises more than the file has is refused before anything is allocated.
pub fn load_dyn(path: impl AsRef<Path>, device: &Device) -> Result<DynArray> {
    about(path.as_ref(), || read(path.as_ref(), DType::F64, device))
}

fn read(path: &Path, cells: DType, device: &Device) -> Result<DynArray> {
    let (mut source, start) = Source::open(path)?;
    match Format::detect(&start, path)? {
        Format::Npy => npy::read(&mut source, device),
        Format::Nd4j => nd4j::read(&mut source, device),
        format @ (Format::Npz | Format::Safetensors) => Archive::new(path, source, format)?.only(device),
        Format::Csv | Format::Tsv => {
            with_dtype!(cells, T => Ok(TableReader::new().read::<T>(&mut source, device)?.values.erase()))
        }
    }
}

/// Writes a file in the format that [its extension](Format::of_path) names. Without an extension that is `.npy`.
///
/// # Errors
/// As [`save_as`], and if no format has that extension.
pub fn save<T: Kind>(path: impl AsRef<Path>, array: &View<'_, T>) -> Result<()> {
    let path = path.as_ref();
    save_as(path, array, about(path, || Format::for_saving(path, Format::Npy))?)
}

/// Writes a file in that format. In an archive the array is named `arr_0`, as NumPy does it.
///
/// # Errors
/// If the file cannot be written, or the format cannot hold the array: `.npy` and `.npz` have no bf16, and a table
/// has at most two axes. An old file is then as it was.
pub fn save_as<T: Kind>(path: impl AsRef<Path>, array: &View<'_, T>, format: Format) -> Result<()> {
    let (path, array) = (path.as_ref(), array.clone().erase());
    match format {
        Format::Npy => about(path, || replace(path, |file| npy::write(file, &array))),
        Format::Nd4j => about(path, || replace(path, |file| nd4j::write(file, &array))),
        Format::Npz | Format::Safetensors => ArchiveWriter::new().array("arr_0", &array).save_as(path, format),
        Format::Csv => TableWriter::new().delimiter(b',').save(path, &array),
        Format::Tsv => TableWriter::new().delimiter(b'\t').save(path, &array),
    }
}
