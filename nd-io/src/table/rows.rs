//! Text into rows of cells, without blank lines and comments, and with the number of each row's line.

use std::io::BufRead;

use csv_core::{ReadFieldResult, ReaderBuilder};
use nd_core::{Result, bail};

/// The most bytes of a row.
pub(super) const LONGEST_ROW: usize = 64 << 20;
/// What spreadsheets write for a value that they could not compute. Those are cells, and not comments.
const SPREADSHEET_ERRORS: [&str; 7] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"];

#[derive(Clone, Default)]
pub(super) struct Row {
    /// The line on which it starts, from 1.
    pub line: usize,
    /// Whether a blank line comes just before it.
    pub follows_gap: bool,
    text: Vec<u8>,
    /// Where each cell ends in `text`, and whether it was in quotes.
    cells: Vec<(u32, bool)>,
}

impl Row {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    fn raw(&self, column: usize) -> &[u8] {
        let start = column.checked_sub(1).map_or(0, |before| self.cells[before].0);
        &self.text[start as usize..self.cells[column].0 as usize]
    }

    /// A cell without quotes and the space around it.
    pub fn cell(&self, column: usize) -> &[u8] {
        self.raw(column).trim_ascii()
    }

    /// A cell that keeps the space inside its quotes.
    pub fn verbatim(&self, column: usize) -> &[u8] {
        if self.is_quoted(column) { self.raw(column) } else { self.cell(column) }
    }

    pub fn is_quoted(&self, column: usize) -> bool {
        self.cells[column].1
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// How many cells there are up to the last that is not empty, or 1.
    pub fn filled_len(&self) -> usize {
        self.cells().rposition(|cell| !cell.is_empty()).map_or(1, |last| last + 1)
    }

    /// A lone `""` is how writers spell a missing value in a table of one column.
    fn is_blank(&self) -> bool {
        self.cells().all(<[u8]>::is_empty) && !(self.len() == 1 && self.is_quoted(0))
    }
}

/// Lines that end in LF, CRLF or CR.
pub(super) struct Lines<R> {
    reader: R,
    /// The current line, without its end.
    pub text: Vec<u8>,
    ending: u8,
    number: usize,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, text: Vec::new(), ending: b'\n', number: 0 }
    }

    /// Moves to the next line, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        self.text.clear();
        if self.ending == b'\r' && self.reader.fill_buf()?.first() == Some(&b'\n') {
            self.reader.consume(1);
        }
        self.number += 1;
        loop {
            let buffer = self.reader.fill_buf()?;
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r' | 0));
            let len = end.unwrap_or(buffer.len());
            if self.text.len() + len > LONGEST_ROW {
                bail!(
                    Format,
                    "line {} has over {LONGEST_ROW} bytes, which is the most that a row may have",
                    self.number
                );
            }
            self.text.extend_from_slice(&buffer[..len]);
            self.ending = end.map_or(b'\n', |end| buffer[end]);
            self.reader.consume(len + usize::from(end.is_some()));
            if self.ending == 0 {
                bail!(
                    Format,
                    "line {} has a NUL byte: the file is neither text nor of a known binary format",
                    self.number
                );
            }
            if end.is_some() || len == 0 {
                return Ok(end.is_some() || !self.text.is_empty());
            }
        }
    }
}

/// How a text is cut into rows.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub delimiter: u8,
    pub comment: u8,
    /// Whether a cell may start with that mark, as in `#ff0000`, if its row is as long as the one before.
    pub has_marked_cells: bool,
    pub skip_lines: usize,
}

pub(super) struct Rows<R> {
    lines: Lines<R>,
    dialect: Dialect,
    splitter: csv_core::Reader,
    /// The cells of the last row.
    width: usize,
}

impl<R: BufRead> Rows<R> {
    pub fn new(reader: R, dialect: Dialect) -> Self {
        Self {
            lines: Lines::new(reader),
            dialect,
            splitter: ReaderBuilder::new().delimiter(dialect.delimiter).build(),
            width: 0,
        }
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self, row: &mut Row) -> Result<bool> {
        row.follows_gap = false;
        while self.lines.advance()? {
            if self.lines.number <= self.dialect.skip_lines {
                continue;
            }
            let was_blank = self.lines.text.trim_ascii().is_empty();
            self.drop_comment();
            if !self.lines.text.trim_ascii().is_empty() {
                self.split(row)?;
                if !row.is_blank() {
                    self.width = row.len();
                    return Ok(true);
                }
                row.follows_gap = true;
            }
            row.follows_gap |= was_blank;
        }
        Ok(false)
    }

    /// A comment fills its line, or follows a digit and a space. Elsewhere its mark is part of a name or a text.
    fn drop_comment(&mut self) {
        let text = &mut self.lines.text;
        let Some(start) = text.iter().position(|&byte| byte == self.dialect.comment) else { return };
        let (before, comment) = text.split_at(start);
        let kept = before.trim_ascii_end();
        let follows_number = before.ends_with(b" ") && kept.last().is_some_and(u8::is_ascii_digit);
        let is_cell = SPREADSHEET_ERRORS.iter().any(|error| comment.starts_with(error.as_bytes()));
        let is_in_quotes = before.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        let Dialect { delimiter, has_marked_cells, .. } = self.dialect;
        let parts_cells = |is_quoted: &mut bool, &byte: &u8| {
            *is_quoted ^= byte == b'"';
            Some(usize::from(byte == delimiter && !*is_quoted))
        };
        let completes_row = delimiter != b' '
            && comment.contains(&delimiter)
            && 1 + text.iter().scan(false, parts_cells).sum::<usize>() == self.width;
        let is_row = completes_row && (!kept.is_empty() || (has_marked_cells && comment.get(1) != Some(&b' ')));
        if (kept.is_empty() || follows_number) && !is_cell && !is_in_quotes && !is_row {
            text.truncate(kept.len());
        }
    }

    /// Cuts the current line into cells, and takes in further lines while a quote is open.
    fn split(&mut self, row: &mut Row) -> Result<()> {
        let lines = &mut self.lines;
        if self.dialect.delimiter == b' ' {
            lines.text.truncate(lines.text.trim_ascii_end().len());
            lines.text.iter_mut().filter(|byte| **byte == b'\t').for_each(|byte| *byte = b' ');
        }
        row.line = lines.number;
        row.cells.clear();
        let (mut written, mut quoted) = (0, None);
        loop {
            lines.text.push(b'\n');
            // The spare byte keeps the splitter from ever finding the output full.
            row.text.resize(written + lines.text.len() + 1, 0);
            let mut rest = &lines.text[..];
            while !rest.is_empty() {
                let is_quoted = *quoted.get_or_insert_with(|| {
                    rest = &rest[rest.iter().take_while(|&&byte| byte == b' ').count()..];
                    rest[0] == b'"'
                });
                let (result, taken, given) = self.splitter.read_field(rest, &mut row.text[written..]);
                (rest, written) = (&rest[taken..], written + given);
                if let ReadFieldResult::Field { record_end } = result {
                    row.cells.push((written as u32, is_quoted));
                    quoted = None;
                    if record_end {
                        return Ok(());
                    }
                }
            }
            if written > LONGEST_ROW || !lines.advance()? {
                bail!(Format, "line {} opens a quote that is not closed", row.line);
            }
        }
    }
}
