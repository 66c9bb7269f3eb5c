//! NumPy's `.npz` format: a zip archive with a `.npy` file for each array.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use nd_core::{Device, DynArray, DynView, Error, ErrorKind, Result, bail};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Contents, Description, Members};
use crate::replace::replace;
use crate::source::{Extent, Source, read_error};
use crate::{npy, npy_header};

/// Deflate makes no more than this many bytes of one.
const BEST_RATIO: u64 = 1032;
/// From this size a member gets 64-bit fields. Deflating may make it a little larger.
const LARGE_MEMBER: usize = 3 << 30;
/// The format's limit is 65,535 bytes with `.npy`.
const LONGEST_NAME: usize = 65_000;
/// How much may follow a member's elements. It must be inflated to check the CRC.
const LONGEST_TAIL: u64 = 1 << 20;

fn zip_error(error: ZipError) -> Error {
    let message = match error {
        ZipError::Io(error) => return read_error(error),
        ZipError::InvalidArchive(_) => format!("this is not a .npz file, or it is cut off or damaged: {error}"),
        _ => format!("{error}: save it with NumPy's `savez` or `savez_compressed`"),
    };
    Error::new(ErrorKind::Format, message)
}

struct Npz {
    zip: ZipArchive<BufReader<Arc<File>>>,
    /// The place of each array among the zip's entries.
    entries: Vec<usize>,
    file_bytes: u64,
}

pub(super) fn open(file: Arc<File>, file_bytes: u64) -> Result<Contents> {
    let mut zip = ZipArchive::new(BufReader::new(file)).map_err(zip_error)?;
    // Entries that share their data would multiply a small file without bound.
    if zip.has_overlapping_files().map_err(zip_error)? {
        bail!(Format, "the archive is damaged: its members overlap");
    }
    if zip.has_duplicate_names() {
        bail!(Format, "the archive is damaged: two members have the same name");
    }
    let (mut names, mut entries) = (Vec::new(), Vec::new());
    for (entry, name) in zip.file_names().enumerate() {
        let name = name.map_err(zip_error)?;
        if name.ends_with("/data.pkl") {
            bail!(
                Format,
                "this is a pickle of PyTorch, which can run code and is never loaded: save it as safetensors"
            );
        }
        if name == "xl/workbook.xml" {
            bail!(Format, "this is a workbook of Excel: save the sheet as CSV");
        }
        if !name.ends_with('/') && !name.starts_with("__MACOSX/") {
            names.push(name.strip_suffix(".npy").unwrap_or(&name).to_owned());
            entries.push(entry);
        }
    }
    Ok(Contents { names, metadata: Default::default(), members: Box::new(Npz { zip, entries, file_bytes }) })
}

impl Npz {
    fn member(&mut self, index: usize) -> Result<Source<'_>> {
        let member = self.zip.by_index(self.entries[index]).map_err(zip_error)?;
        let on_disk = member.compressed_size().min(self.file_bytes);
        let extent = match member.compression() {
            CompressionMethod::Stored => Extent::Stored(member.size().min(on_disk)),
            _ => Extent::AtMost(member.size().min(on_disk.saturating_mul(BEST_RATIO))),
        };
        Ok(Source::new(member, extent))
    }
}

impl Members for Npz {
    fn describe(&mut self, index: usize) -> Result<Description> {
        let mut source = self.member(index)?;
        let stored = npy::read_header(&mut source)?;
        stored.bytes_within(source.left())?;
        Ok(Description { dtype: stored.dtype, shape: stored.shape })
    }

    fn read(&mut self, index: usize, device: &Device) -> Result<DynArray> {
        let mut source = self.member(index)?;
        let array = npy::read(&mut source, device)?;
        if io::copy(&mut source.take(LONGEST_TAIL + 1), &mut io::sink()).map_err(read_error)? > LONGEST_TAIL {
            bail!(Format, "the member is damaged: over {LONGEST_TAIL} bytes follow its elements");
        }
        Ok(array)
    }
}

pub(super) fn save(path: &Path, arrays: &[(String, DynView<'_>)], deflate: bool) -> Result<()> {
    for (name, array) in arrays {
        // Such a name would leave the folder that the archive is unpacked in.
        let escapes = name.starts_with('/') || name.contains(['\\', '\0']) || name.split('/').any(|part| part == "..");
        if escapes || name.len() > LONGEST_NAME {
            bail!(
                Argument,
                "{:?} cannot name a member: use at most {LONGEST_NAME} bytes, and no leading /, .., \\ or NUL",
                format!("{name:.60}")
            );
        }
        npy_header::print(array.dtype(), false, &[]).map_err(|error| error.during(format!("{name:?}")))?;
    }
    let method = if deflate { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    replace(path, |file| {
        let mut zip = ZipWriter::new(file);
        for (name, array) in arrays {
            let is_large = array.len() * array.dtype().size() >= LARGE_MEMBER;
            let options = SimpleFileOptions::default().compression_method(method).large_file(is_large);
            zip.start_file(format!("{name}.npy"), options).map_err(io::Error::from)?;
            npy::write(&mut zip, array)?;
        }
        zip.finish().map_err(io::Error::from)?;
        Ok(())
    })
}
