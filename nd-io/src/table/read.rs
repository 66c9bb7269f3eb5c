//! Reading a table.

use std::io::{BufReader, Cursor, Read};
use std::path::Path;

use nd_core::{Device, Element, Error, ErrorKind, NDArray, Result, bail};

use super::cell::{self, Flaw};
use super::rows::{Dialect, LONGEST_ROW, Lines, Row, Rows};
use super::{Column, Table, check_delimiter, guess, names};
use crate::archive::some_of;
use crate::source::Source;
use crate::{Format, about};

/// How much text is read for a first look. It doubles while that has too few rows.
const FIRST_LOOK: usize = 64 << 10;
/// A byte that no line has, with which rows stay whole.
const NO_DELIMITER: u8 = 0;

/// Reads a table of numbers: CSV, TSV, or cells between semicolons, bars or spaces.
///
/// Whatever is not set here is found from the first rows. Blank rows, comments and a title are passed over. An empty
/// cell or `NA` is NaN.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TableReader {
    columns: Option<Vec<Column>>,
    delimiter: Option<u8>,
    header: Option<bool>,
    comment: Option<u8>,
    skip_lines: usize,
    decimal_comma: Option<bool>,
}

impl TableReader {
    /// A reader of all columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads only these columns, in this order, by name or by number from 0. The others may hold text.
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<Column>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets what parts the cells. A space stands for any run of spaces and tabs.
    pub fn delimiter(self, delimiter: u8) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// Says whether the first row after any title has the names. That is needed if they are numbers without quotes.
    pub fn header(self, has_header: bool) -> Self {
        Self { header: Some(has_header), ..self }
    }

    /// Sets what starts a comment, in place of `#`.
    pub fn comment(self, mark: u8) -> Self {
        Self { comment: Some(mark), ..self }
    }

    /// Passes over this many lines at the start, whatever they hold.
    pub fn skip_lines(self, skip_lines: usize) -> Self {
        Self { skip_lines, ..self }
    }

    /// Says whether numbers are written as `1,5`. Otherwise that is accepted only between semicolons.
    pub fn decimal_comma(self, decimal_comma: bool) -> Self {
        Self { decimal_comma: Some(decimal_comma), ..self }
    }

    /// Reads a file, and parses its cells as `T`.
    ///
    /// # Errors
    /// If the file cannot be read, or lacks a chosen column. With the number of the line, if a row has too few or too
    /// many cells, or a cell is text or not a value of `T`.
    pub fn load<T: Element>(&self, path: impl AsRef<Path>, device: &Device) -> Result<Table<T>> {
        about(path.as_ref(), || {
            let (mut source, start) = Source::open(path.as_ref())?;
            match Format::detect(&start, Path::new(""))? {
                Format::Csv | Format::Tsv => self.read(&mut source, device),
                format => bail!(Format, "this is a binary file ({format:?}) and not a table: read it with `load`"),
            }
        })
    }

    pub(crate) fn read<T: Element>(&self, source: &mut dyn Read, device: &Device) -> Result<Table<T>> {
        let mut text = as_utf8(source)?;
        let (head, dialect, start) = self.look_ahead(&mut text)?;
        let (mut rows, mut row) = (Rows::new(BufReader::new(Cursor::new(head).chain(text)), dialect), Row::default());
        for _ in 0..=start.titles {
            if !rows.advance(&mut row)? {
                bail!(Format, "the file has no table: it is empty, or has only blank lines and comments");
            }
        }
        let mut body = Body::<T>::new(self, &row, start.has_header, dialect.delimiter, device)?;
        if !start.has_header {
            body.push(&row)?;
        }
        while rows.advance(&mut row)? {
            body.push(&row)?;
        }
        body.finish()
    }

    /// Reads the first rows, and gives their text with what they show.
    fn look_ahead(&self, text: &mut dyn Read) -> Result<(Vec<u8>, Dialect, guess::Start)> {
        self.delimiter.map_or(Ok(()), check_delimiter)?;
        let comment = self.comment.unwrap_or(b'#');
        let mut dialect =
            Dialect { delimiter: NO_DELIMITER, comment, has_marked_cells: true, skip_lines: self.skip_lines };
        let mut head = Vec::new();
        let is_whole = loop {
            let wanted = head.len().min(LONGEST_ROW - head.len()).max(FIRST_LOOK);
            head.reserve_exact(wanted);
            let is_whole = text.take(wanted as u64).read_to_end(&mut head)? < wanted;
            // Ever fewer rows will do as they turn out to be long.
            let enough = (guess::SAMPLE_ROWS * FIRST_LOOK / head.len().max(1)).max(4);
            let is_hopeless = head.len() > LONGEST_ROW || head.contains(&0);
            // Counting lines spares copying one that is endless.
            let has_lines = || head.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).nth(enough - 1).is_some();
            if is_whole || is_hopeless || (has_lines() && guess::sample(&head, false, dialect).len() >= enough) {
                break is_whole;
            }
        };
        // Excel's way to name the delimiter.
        let mut lines = Lines::new(&head[..]);
        lines.advance()?;
        let named = lines.text.strip_prefix(b"sep=").and_then(|rest| <[u8; 1]>::try_from(rest).ok()).map(|[mark]| mark);
        dialect.skip_lines = dialect.skip_lines.max(named.is_some().into());

        let sample_with = |delimiter| guess::sample(&head, is_whole, Dialect { delimiter, ..dialect });
        let delimiter = self.delimiter.or(named).unwrap_or_else(|| match self.decimal_comma {
            // Commas then part cells only if the numbers are in quotes.
            Some(true) if !head.contains(&b'"') => {
                let without_commas = |mark| if mark == b',' { Vec::new() } else { sample_with(mark) };
                Some(guess::delimiter(without_commas)).filter(|&mark| mark != b',').unwrap_or(b';')
            }
            _ => guess::delimiter(sample_with),
        });
        let by_name = self.columns.iter().flatten().any(|column| matches!(column, Column::Name(_)));
        let has_marked_cells = !guess::starts_with_numbers(&sample_with(delimiter));
        let dialect = Dialect { delimiter, has_marked_cells, ..dialect };
        let sample = guess::sample(&head, is_whole, dialect);
        let start = guess::start(&sample, delimiter, self.header.or(by_name.then_some(true)));
        let is_told = self.delimiter.or(named).is_some() || self.decimal_comma.is_some();
        if delimiter == b',' && !is_told && guess::may_be_one_column(&sample, &start) {
            bail!(
                Format,
                "line {} may be the title of two columns or the name of one with decimal commas: \
                 say which with `delimiter(b',')` or `decimal_comma(true)` of `TableReader`",
                sample[start.titles - 1].line
            );
        }
        Ok((head, dialect, start))
    }
}

/// The text without its byte order mark. UTF-16, which spreadsheets call Unicode text, is converted as a whole.
fn as_utf8<'a>(source: &'a mut dyn Read) -> Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    source.take(3).read_to_end(&mut start)?;
    let unit = match start[..] {
        [0xef, 0xbb, 0xbf] => return Ok(Box::new(source)),
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return Ok(Box::new(Cursor::new(start).chain(source))),
    };
    source.read_to_end(&mut start)?;
    let units = start[2..].as_chunks().0.iter().map(|&pair| unit(pair));
    let text: String = char::decode_utf16(units).map(|letter| letter.unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
    Ok(Box::new(Cursor::new(text)))
}

/// The rows that have been read.
///
/// Unless columns are chosen, those at the end that have neither a name nor any cell do not count: many programs end
/// each row with a delimiter.
struct Body<T> {
    device: Device,
    names: Option<Vec<String>>,
    /// The file's columns that are read.
    columns: Vec<usize>,
    are_chosen: bool,
    /// How many columns are known to count, and so must be in every row.
    width: usize,
    /// The line and the number of cells of the first row, which no row may fill more of.
    first: (usize, usize),
    /// The same of the row with the fewest cells.
    shortest: (usize, usize),
    last_line: usize,
    decimal_comma: Option<bool>,
    values: Vec<T>,
}

fn find(column: &Column, names: Option<&[String]>, len: usize) -> Result<usize> {
    let (name, names) = match (column, names) {
        (&Column::Number(number), _) if number < len => return Ok(number),
        (Column::Number(number), _) => bail!(Argument, "there is no column {number}: the table has 0 to {}", len - 1),
        (Column::Name(name), None) => bail!(Argument, "without a header no column is named {name:?}: choose by number"),
        (Column::Name(name), Some(names)) => (name, names),
    };
    match (0..len).filter(|&at| names[at] == *name).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => bail!(Argument, "no column is named {name:?}: the first row has {}", some_of(names)),
        [first, second, ..] => {
            bail!(Argument, "columns {first} and {second} are both named {name:?}: choose by number")
        }
    }
}

fn ragged((line, len): (usize, usize), (other_line, other_len): (usize, usize)) -> Error {
    let cells = if len == 1 { "cell" } else { "cells" };
    let message = format!(
        "line {line} has {len} {cells}, but line {other_line} has {other_len}: give each row the same number, with NA \
         for a missing value"
    );
    Error::new(ErrorKind::Format, message)
}

impl<T: Element> Body<T> {
    fn new(reader: &TableReader, first: &Row, is_header: bool, delimiter: u8, device: &Device) -> Result<Self> {
        let names =
            is_header.then(|| (0..first.len()).map(|at| names::from_cell(first.verbatim(at))).collect::<Vec<_>>());
        let last_quoted = (0..first.len()).rfind(|&at| is_header && first.is_quoted(at));
        let width = first.filled_len().max(last_quoted.map_or(0, |last| last + 1));
        let columns: Vec<usize> = match &reader.columns {
            Some(chosen) => {
                chosen.iter().map(|column| find(column, names.as_deref(), first.len())).collect::<Result<_>>()?
            }
            None => (0..width).collect(),
        };
        Ok(Self {
            device: device.clone(),
            names,
            width: columns.iter().map(|column| column + 1).fold(width, usize::max),
            columns,
            are_chosen: reader.columns.is_some(),
            first: (first.line, first.len()),
            shortest: (first.line, first.len()),
            last_line: first.line,
            decimal_comma: reader.decimal_comma.or((delimiter != b';').then_some(false)),
            values: Vec::new(),
        })
    }

    fn reserve(&mut self, more: usize) -> Result<()> {
        let len = self.values.len();
        if self.values.capacity() - len >= more {
            return Ok(());
        }
        self.device.reserve_on_host(&mut self.values, more.max(len)).or_else(|error| match error.kind() {
            ErrorKind::OutOfMemory => bail!(OutOfMemory, "{error}: choose fewer columns"),
            _ => Err(error),
        })
    }

    /// Adds columns that were empty in all rows before this one.
    fn widen(&mut self, row: &Row) -> Result<()> {
        let (old, new) = (self.width, row.filled_len());
        if new > self.first.1 {
            return Err(ragged((row.line, row.len()), self.first));
        }
        if new > self.shortest.1 {
            return Err(ragged(self.shortest, (row.line, row.len())));
        }
        self.width = new;
        if self.are_chosen {
            return Ok(());
        }
        self.columns.extend(old..new);
        let rows = self.values.len() / old;
        if rows > 0 {
            let missing = cell::parse::<T>(b"").map_err(|flaw| self.error(flaw, self.last_line, old, b""))?;
            self.reserve(rows * (new - old))?;
            self.values.resize(rows * new, missing);
            for at in (0..rows).rev() {
                self.values.copy_within(at * old..(at + 1) * old, at * new);
                self.values[at * new + old..(at + 1) * new].fill(missing);
            }
        }
        Ok(())
    }

    fn push(&mut self, row: &Row) -> Result<()> {
        if row.len() < self.width {
            return Err(ragged((row.line, row.len()), self.first));
        }
        if row.filled_len() > self.width {
            self.widen(row)?;
        }
        if row.len() < self.shortest.1 {
            self.shortest = (row.line, row.len());
        }
        self.last_line = row.line;
        self.reserve(self.columns.len())?;
        for at in 0..self.columns.len() {
            let (column, cell) = (self.columns[at], row.cell(self.columns[at]));
            let value = self.parse(cell).map_err(|flaw| self.error(flaw, row.line, column, cell))?;
            self.values.push(value);
        }
        Ok(())
    }

    /// The first decimal mark settles which one the file has, so that `1.234` is never misread beside `5,6`.
    fn parse(&mut self, cell: &[u8]) -> Result<T, Flaw> {
        if self.decimal_comma == Some(false) {
            return cell::parse(cell);
        }
        if let Some(text) = cell::with_point(cell) {
            self.decimal_comma = Some(true);
            return cell::parse(text.as_bytes());
        }
        if cell.contains(&b'.') && *self.decimal_comma.get_or_insert(false) {
            return Err(Flaw::NotANumber);
        }
        cell::parse(cell)
    }

    #[cold]
    fn error(&self, flaw: Flaw, line: usize, column: usize, cell: &[u8]) -> Error {
        let (text, dtype) = (format!("{:.40}", names::decode(cell)), T::DTYPE);
        let cause = match flaw {
            Flaw::Missing => format!("the value is missing, and {dtype} has no NaN: load the table as floats"),
            Flaw::DoesNotFit => format!("{text} is not a value of {dtype}: load the table as another type"),
            Flaw::NotANumber if cell::with_point(cell).is_some() => {
                format!("{text:?} has a comma: take out thousands separators, or set `decimal_comma` of `TableReader`")
            }
            Flaw::NotANumber if self.decimal_comma == Some(true) && text.replace(',', "").parse::<f64>().is_ok() => {
                format!("{text:?} has a point among decimal commas: use one decimal mark, and no thousands separators")
            }
            Flaw::NotANumber if line == self.first.0 => format!(
                "{text:?} is not a number: choose `columns` of `TableReader`, or set `header` or `skip_lines` if this \
                 row is not data"
            ),
            Flaw::NotANumber => format!(
                "{text:?} is not a number: choose numeric `columns` of `TableReader`, or set `skip_lines` if the table \
                 starts later"
            ),
        };
        let name = self.names.as_ref().map(|names| format!(" ({:?})", format!("{:.40}", names[column])));
        Error::new(ErrorKind::Format, format!("line {line}, column {column}{}: {cause}", name.unwrap_or_default()))
    }

    fn finish(mut self) -> Result<Table<T>> {
        let Some(rows) = self.values.len().checked_div(self.columns.len()) else {
            bail!(Argument, "no column is chosen: name at least one, or leave out `columns`");
        };
        self.values.shrink_to_fit();
        let names = self.names.map(|names| self.columns.iter().map(|&column| names[column].clone()).collect());
        Ok(Table { names, values: NDArray::from_vec(self.values, [rows, self.columns.len()], &self.device)? })
    }
}
