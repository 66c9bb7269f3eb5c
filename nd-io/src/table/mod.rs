//! Tables of numbers as text.
//!
//! Reading cuts the text into `rows`, has `guess` find the delimiter and the header in the first of those, and turns
//! each `cell` into a number.

mod cell;
mod guess;
mod names;
mod read;
mod rows;
mod write;

use nd_core::{Element, NDArray, Result, bail};
pub use read::TableReader;
pub use write::TableWriter;

/// What a [`TableReader`] has read.
#[derive(Clone, Debug)]
pub struct Table<T: Element> {
    /// The name of each column of `values`, if the file has a header.
    pub names: Option<Vec<String>>,
    /// The cells, as `[rows, columns]`.
    pub values: NDArray<T>,
}

/// A column of a table. A string or a `usize` converts to one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// The one that has this name in the header.
    Name(String),
    /// The one at this position, from 0.
    Number(usize),
}

impl From<&str> for Column {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl From<String> for Column {
    fn from(name: String) -> Self {
        Self::Name(name)
    }
}

impl From<usize> for Column {
    fn from(number: usize) -> Self {
        Self::Number(number)
    }
}

fn check_delimiter(delimiter: u8) -> Result<()> {
    let is_mark = delimiter.is_ascii_punctuation() && !b"\"+-.".contains(&delimiter);
    if !is_mark && !b" \t".contains(&delimiter) {
        bail!(
            Argument,
            "{:?} cannot part cells: use a space, a tab, or punctuation other than \" + - .",
            delimiter as char
        );
    }
    Ok(())
}
