//! Files of arrays, in NumPy's `.npy` format, and of kernels.

mod npy;
mod npy_header;

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use nd_core::{Device, DynArray, Element, Kernel, Kind, NDArray, Result, View, bail};

/// Reads a `.npy` file of the element type `T`.
///
/// # Errors
/// As [`load_dyn`], and if the file holds another dtype.
pub fn load<T: Element>(path: impl AsRef<Path>, device: &Device) -> Result<NDArray<T>> {
    load_dyn(&path, device)?.typed().map_err(|error| error.during(path.as_ref().display()))
}

/// Reads a `.npy` file of any version, order and byte order, in the dtype that it has.
///
/// # Errors
/// If the file cannot be read, is damaged, or holds something other than bools, integers or real floats.
/// A header that promises more than the file has is refused before anything is allocated.
pub fn load_dyn(path: impl AsRef<Path>, device: &Device) -> Result<DynArray> {
    let read = || {
        let file = File::open(&path)?;
        let metadata = file.metadata()?;
        npy::read(&mut BufReader::new(file), metadata.is_file().then_some(metadata.len()), device)
    };
    read().map_err(|error| error.during(path.as_ref().display()))
}

/// Writes a `.npy` file. An existing file is replaced only once the new one is whole.
///
/// # Errors
/// If the file cannot be written, or the dtype is bf16, which the format lacks.
pub fn save<T: Kind>(path: impl AsRef<Path>, array: &View<'_, T>) -> Result<()> {
    let path = path.as_ref();
    replace(path, |file| npy::write(file, &array.clone().erase())).map_err(|error| error.during(path.display()))
}

/// The most bytes of a kernel's file, which is room for the longest valid program.
const LONGEST_LISTING: u64 = 256 << 20;

/// Writes the listing of a kernel's program, as [`save`] writes an array.
///
/// # Errors
/// If the file cannot be written.
pub fn save_kernel(path: impl AsRef<Path>, kernel: &Kernel) -> Result<()> {
    let path = path.as_ref();
    replace(path, |file| Ok(write!(file, "{}", kernel.program())?)).map_err(|error| error.during(path.display()))
}

/// Reads a kernel that [`save_kernel`] has written.
///
/// # Errors
/// If the file cannot be read, is damaged, is of a later version, or has a program that is not valid.
pub fn load_kernel(path: impl AsRef<Path>) -> Result<Kernel> {
    let read = || {
        let mut bytes = Vec::new();
        if File::open(&path)?.take(LONGEST_LISTING + 1).read_to_end(&mut bytes)? as u64 > LONGEST_LISTING {
            bail!(Format, "it has over {LONGEST_LISTING} bytes, and so is not a kernel");
        }
        let Ok(listing) = str::from_utf8(&bytes) else { bail!(Format, "it is not text, and so is not a kernel") };
        Kernel::new(listing.parse()?)
    };
    read().map_err(|error| error.during(path.as_ref().display()))
}

/// Writes a file beside `path` and then renames it. A link is followed, and the old permissions stay.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let old = match File::options().write(true).open(path) {
        Ok(old) => Some(old),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    let metadata = old.as_ref().map(File::metadata).transpose()?;
    // A pipe or a device is written to, and not replaced.
    if let Some(mut old) = old.filter(|_| metadata.as_ref().is_some_and(|metadata| !metadata.is_file())) {
        return write(&mut old);
    }
    // Opening has ruled out a cycle of links.
    let mut path = path.to_owned();
    while let Ok(target) = path.read_link() {
        path = path.parent().unwrap_or(Path::new("")).join(target);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Opened like any new file, so that it gets the usual permissions.
    let temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = metadata {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    let mut writer = BufWriter::new(temporary.as_file());
    write(&mut writer)?;
    writer.into_inner().map_err(|error| error.into_error())?.sync_data()?;
    temporary.persist(&path).map_err(|error| error.error)?;
    Ok(())
}
