//! Files of several arrays with names.

#[cfg(feature = "npz")]
mod npz;
#[cfg(feature = "safetensors")]
mod safetensors;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use nd_core::{DType, Device, DynArray, DynView, Element, Error, ErrorKind, Kind, NDArray, Result, View, bail};

use crate::source::{Extent, Source};
use crate::{Format, about};

/// The dtype and shape of an array in an [`Archive`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// The type of the elements.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Vec<usize>,
}

/// The arrays of an open file, by their position among its names.
trait Members: Send {
    fn describe(&mut self, index: usize) -> Result<Description>;
    fn read(&mut self, index: usize, device: &Device) -> Result<DynArray>;
}

struct Contents {
    names: Vec<String>,
    metadata: BTreeMap<String, String>,
    members: Box<dyn Members>,
}

/// The error of a format that this build does not have as an archive.
fn no_archive(format: Format) -> Error {
    let missing = |feature| format!("{feature} files are not built in: turn on the feature `{feature}` of nd4rs");
    match format {
        Format::Npz => Error::new(ErrorKind::Unsupported, missing("npz")),
        Format::Safetensors => Error::new(ErrorKind::Unsupported, missing("safetensors")),
        _ => Error::new(
            ErrorKind::Format,
            "only .npz and safetensors files hold arrays with names: use `load` and `save` for any other",
        ),
    }
}

/// The first few names, for a message.
pub(crate) fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| format!("{name:.60}")).collect();
    if names.len() > SHOWN { format!("{shown:?} and {} more", names.len() - SHOWN) } else { format!("{shown:?}") }
}

/// An open `.npz` or safetensors file. Only the arrays that are asked for are read, so others may be of any type.
pub struct Archive {
    path: PathBuf,
    contents: Contents,
    positions: HashMap<String, usize>,
}

impl Archive {
    /// Reads the list of a file's arrays. The format is told from the content.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, or is of neither format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        about(path, || {
            let (source, start) = Source::open(path)?;
            Self::new(path, source, Format::detect(&start, path)?)
        })
    }

    pub(crate) fn new(path: &Path, source: Source<'_>, format: Format) -> Result<Self> {
        let contents: Contents = match (format, source.extent) {
            #[cfg(feature = "npz")]
            (Format::Npz, Extent::File(file, len)) => npz::open(file, len),
            #[cfg(feature = "safetensors")]
            (Format::Safetensors, Extent::File(file, len)) => safetensors::open(file, len),
            (Format::Npz | Format::Safetensors, Extent::AtMost(_)) => {
                bail!(Io, "an archive cannot be read from a pipe: save it to a file first")
            }
            _ => Err(no_archive(format)),
        }?;
        let positions: HashMap<_, _> = contents.names.iter().cloned().zip(0..).collect();
        if let Some((name, _)) = contents.names.iter().zip(0..).find(|&(name, at)| positions[name] != at) {
            bail!(Format, "the archive is damaged: two arrays are named {name:?}");
        }
        Ok(Self { path: path.into(), contents, positions })
    }

    /// The one array that it has.
    pub(crate) fn only(mut self, device: &Device) -> Result<DynArray> {
        match &self.contents.names[..] {
            [] => bail!(Format, "the archive has no arrays"),
            [_] => self.contents.members.read(0, device),
            names => bail!(Argument, "the archive has the arrays {}: pick one with `Archive::load`", some_of(names)),
        }
    }

    /// The names of the arrays, in the file's order. Those of a `.npz` file are without `.npy`.
    pub fn names(&self) -> &[String] {
        &self.contents.names
    }

    /// The texts that a safetensors file has beside its arrays. A `.npz` file has none.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.contents.metadata
    }

    fn with<R>(&mut self, name: &str, work: impl FnOnce(&mut dyn Members, usize) -> Result<R>) -> Result<R> {
        about(&self.path, || match self.positions.get(name) {
            Some(&index) => work(&mut *self.contents.members, index).map_err(|error| error.during(format!("{name:?}"))),
            None => bail!(Argument, "no array is named {name:?}: the archive has {}", some_of(&self.contents.names)),
        })
    }

    /// An array's dtype and shape, without reading its elements. Use it to bound what an untrusted file may take.
    ///
    /// # Errors
    /// If no array has that name, or its header is damaged or is that of an unsupported type.
    pub fn describe(&mut self, name: &str) -> Result<Description> {
        self.with(name, |members, index| members.describe(index))
    }

    /// Reads an array of the element type `T`.
    ///
    /// # Errors
    /// As [`load_dyn`](Self::load_dyn), and if the array has another dtype.
    pub fn load<T: Element>(&mut self, name: &str, device: &Device) -> Result<NDArray<T>> {
        self.with(name, |members, index| members.read(index, device)?.typed())
    }

    /// Reads an array in the dtype that it has.
    ///
    /// # Errors
    /// As [`describe`](Self::describe), and if the elements are damaged or the device is out of memory.
    pub fn load_dyn(&mut self, name: &str, device: &Device) -> Result<DynArray> {
        self.with(name, |members, index| members.read(index, device))
    }

    /// Reads every array.
    ///
    /// # Errors
    /// As [`load_dyn`](Self::load_dyn), for any of them.
    pub fn load_all(&mut self, device: &Device) -> Result<BTreeMap<String, DynArray>> {
        let names = self.contents.names.clone();
        names.into_iter().map(|name| self.load_dyn(&name, device).map(|array| (name, array))).collect()
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("path", &self.path).field("names", &self.names()).finish()
    }
}

/// Collects arrays of any dtypes and devices, without copying them, for a `.npz` or safetensors file.
#[derive(Clone, Default)]
#[must_use]
pub struct ArchiveWriter<'a> {
    arrays: Vec<(String, DynView<'a>)>,
    metadata: BTreeMap<String, String>,
    deflate: bool,
}

impl<'a> ArchiveWriter<'a> {
    /// An archive without arrays.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an array.
    pub fn array<T: Kind>(mut self, name: impl Into<String>, array: &View<'a, T>) -> Self {
        self.arrays.push((name.into(), array.clone().erase()));
        self
    }

    /// Sets a text that is stored beside the arrays. Only safetensors has those.
    pub fn metadata(mut self, key: impl Into<String>, text: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), text.into());
        self
    }

    /// Compresses the arrays or not, as NumPy's `savez_compressed` and `savez` do. Only `.npz` can.
    pub fn deflate(self, deflate: bool) -> Self {
        Self { deflate, ..self }
    }

    /// Writes a file in the format that its extension names. Without an extension that is `.npz`.
    ///
    /// # Errors
    /// As [`save_as`](Self::save_as), and if no format has that extension.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.save_as(path, about(path, || Format::for_saving(path, Format::Npz))?)
    }

    /// Writes a file in that format.
    ///
    /// # Errors
    /// If the file cannot be written, a name is repeated, or the format lacks something that was asked for. An old
    /// file is then as it was.
    pub fn save_as(&self, path: impl AsRef<Path>, format: Format) -> Result<()> {
        let (path, mut seen) = (path.as_ref(), HashSet::new());
        about(path, || {
            if let Some((name, _)) = self.arrays.iter().find(|(name, _)| !seen.insert(name)) {
                bail!(Argument, "two arrays are named {name:?}: give each a name of its own");
            }
            match format {
                Format::Npz if !self.metadata.is_empty() => {
                    bail!(Argument, "a .npz file has no metadata: leave that out, or save as safetensors")
                }
                Format::Safetensors if self.deflate => {
                    bail!(Argument, "a safetensors file cannot be compressed: leave out `deflate`, or save as .npz")
                }
                #[cfg(feature = "npz")]
                Format::Npz => npz::save(path, &self.arrays, self.deflate),
                #[cfg(feature = "safetensors")]
                Format::Safetensors => safetensors::save(path, &self.arrays, &self.metadata),
                _ => Err(no_archive(format)),
            }
        })
    }
}
