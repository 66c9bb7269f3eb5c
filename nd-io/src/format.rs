//! The formats, and how to tell a file's.

use std::path::Path;

use nd_core::{Result, bail};

use crate::{nd4j, npy};

/// A format of array files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// NumPy's `.npy`.
    Npy,
    /// NumPy's `.npz`, a zip archive of `.npy` files. It needs the feature `npz`.
    Npz,
    /// `.safetensors`. It needs the feature `safetensors`.
    Safetensors,
    /// `.csv`: a table with commas.
    Csv,
    /// `.tsv`, `.tab` or `.txt`: a table with tabs.
    Tsv,
    /// `.bin` or `.nd4j`: that of ND4J's `Nd4j.write` and `Nd4j.saveBinary`.
    Nd4j,
}

const EXTENSIONS: [(&str, Format); 9] = [
    ("npy", Format::Npy),
    ("npz", Format::Npz),
    ("safetensors", Format::Safetensors),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("tab", Format::Tsv),
    ("txt", Format::Tsv),
    ("bin", Format::Nd4j),
    ("nd4j", Format::Nd4j),
];

impl Format {
    /// The format that a path's extension names, in upper or lower case.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        let extension = path.as_ref().extension()?;
        EXTENSIONS.into_iter().find(|(known, _)| extension.eq_ignore_ascii_case(known)).map(|(_, format)| format)
    }

    /// The format of a path's extension, or `otherwise` if it has none.
    pub(crate) fn for_saving(path: &Path, otherwise: Self) -> Result<Self> {
        match Self::of_path(path) {
            None if path.extension().is_some() => {
                let known = EXTENSIONS.map(|(extension, _)| extension).join(", ");
                bail!(Argument, "no format has that extension: use one of {known}, or name the format with `save_as`")
            }
            format => Ok(format.unwrap_or(otherwise)),
        }
    }

    /// The format of a file that starts with these bytes. The extension counts only where there is no signature, so
    /// that a damaged file gets the error of its own format.
    pub(crate) fn detect(start: &[u8], path: &Path) -> Result<Self> {
        Ok(match start {
            _ if start.starts_with(npy::MAGIC) => Self::Npy,
            _ if nd4j::starts_file(start) => Self::Nd4j,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Npz,
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            [0x80, 2..=5, ..] => {
                bail!(
                    Format,
                    "this is a pickle, which can run code and is never loaded: save it as .npy or safetensors"
                )
            }
            [0x1f, 0x8b, ..] => bail!(Format, "the file is compressed with gzip: unpack it first"),
            [0x89, b'H', b'D', b'F', ..] => bail!(Format, "HDF5 is not supported: save the arrays as .npy or .npz"),
            _ if start.starts_with(b"version https://git-lfs") => {
                bail!(Format, "this is a Git LFS pointer, and not the data: run `git lfs pull`")
            }
            _ => Self::of_path(path).unwrap_or(Self::Csv),
        })
    }
}
