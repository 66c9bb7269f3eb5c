//! Writing a table.

use std::io::Write;
use std::path::Path;

use nd_core::{DType, DynView, Element, Kind, Result, View, bail, with_dtype};

use super::cell::{Content, content};
use super::{check_delimiter, names};
use crate::elements::in_pieces;
use crate::replace::{Output, replace};
use crate::{Format, about};

/// Writes a matrix as a table, or a vector as one column.
///
/// A float gets the fewest digits that read back as the same value, and a bool is 0 or 1.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TableWriter {
    names: Option<Vec<String>>,
    delimiter: Option<u8>,
}

fn write_value<T: Element>(output: &mut Output<'_>, value: T) -> std::io::Result<()> {
    match T::DTYPE {
        DType::Bool => write!(output, "{}", value.cast::<u8>()),
        DType::F16 | DType::BF16 => write!(output, "{:?}", value.cast::<f32>()),
        _ => write!(output, "{value:?}"),
    }
}

impl TableWriter {
    /// A writer without a header.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a header. Each name is put in quotes, and one that a spreadsheet would run as a formula behind an
    /// apostrophe, which [`TableReader`](crate::TableReader) takes off again.
    pub fn names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets what parts the cells. Otherwise that is a tab for the extensions of [`Format::Tsv`], and else a comma.
    pub fn delimiter(self, delimiter: u8) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// Writes a file.
    ///
    /// # Errors
    /// If the file cannot be written, the array has more than two axes, the names do not fit its columns, or it is so
    /// empty that it could not be read back. An old file is then as it was.
    pub fn save<T: Kind>(&self, path: impl AsRef<Path>, array: &View<'_, T>) -> Result<()> {
        about(path.as_ref(), || self.write(path.as_ref(), &array.clone().erase()))
    }

    /// The number of columns, if this can write such an array.
    fn width_of(&self, array: &DynView<'_>) -> Result<usize> {
        let shape = array.shape();
        let width = match *shape {
            [] | [_] => 1,
            [_, width] => width,
            _ => bail!(Shape, "a table has at most two axes, not the shape {shape:?}: reshape it, or save as .npy"),
        };
        if let Some(names) = &self.names {
            if names.len() != width {
                bail!(Shape, "there are {} names for the {width} columns of the shape {shape:?}", names.len());
            }
            if names.iter().all(|name| name.trim().is_empty()) || names.iter().any(|name| name.contains('\0')) {
                bail!(Argument, "the names are all blank, or one has a NUL: mend them, or leave out `names`");
            }
        }
        let is_text = |name: &String| content(name.trim().as_bytes()) == Content::Text;
        if array.is_empty() && !self.names.as_ref().is_some_and(|names| names.iter().all(is_text)) {
            bail!(
                Shape,
                "a table of the shape {shape:?} could not be read back: give it `names` of text, or save as .npy"
            );
        }
        Ok(width)
    }

    fn write(&self, path: &Path, array: &DynView<'_>) -> Result<()> {
        let delimiter = self.delimiter.unwrap_or(if Format::of_path(path) == Some(Format::Tsv) { b'\t' } else { b',' });
        check_delimiter(delimiter)?;
        let (width, mut column) = (self.width_of(array)?, 0);
        replace(path, |output| {
            if let Some(names) = &self.names {
                let cells: Vec<_> = names.iter().map(|name| names::to_cell(name)).collect();
                writeln!(output, "{}", cells.join(&char::from(delimiter).to_string()))?;
            }
            in_pieces(array, &mut |piece| {
                with_dtype!(piece.dtype(), T => for &value in piece.clone().typed::<T>()?.to_host()?.iter() {
                    write_value(output, value)?;
                    column = (column + 1) % width;
                    output.write_all(&[if column == 0 { b'\n' } else { delimiter }])?;
                });
                Ok(())
            })
        })
    }
}
