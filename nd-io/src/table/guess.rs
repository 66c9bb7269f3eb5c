//! Finding a table's delimiter, title and header in its first rows.
//!
//! A row is passed over only if it cannot be data. In doubt it is data, and then fails with the number of its line.

use super::cell::{Content, content};
use super::rows::{Dialect, Row, Rows};

/// How many rows are looked at.
pub(super) const SAMPLE_ROWS: usize = 100;
/// In order of preference. Spaces come after all of these, since they also occur inside cells.
const DELIMITERS: [u8; 4] = *b"\t;|,";

/// The first rows, up to one that cannot be read. The last is left out if the text may end in the middle of it.
pub(super) fn sample(text: &[u8], is_whole: bool, dialect: Dialect) -> Vec<Row> {
    let (mut rows, mut row, mut sample) = (Rows::new(text, dialect), Row::default(), Vec::new());
    while sample.len() <= SAMPLE_ROWS && rows.advance(&mut row).unwrap_or(false) {
        sample.push(row.clone());
    }
    sample.truncate(sample.len().saturating_sub(usize::from(!is_whole)));
    sample
}

fn has(row: &Row, wanted: Content) -> bool {
    row.cells().any(|cell| content(cell) == wanted)
}

/// The delimiter that cuts most rows into numbers. Of several it is one that cuts a header alike, and then the one that
/// frees the most digits.
pub(super) fn delimiter(sample_with: impl Fn(u8) -> Vec<Row>) -> u8 {
    let score = |delimiter: u8| {
        let rows = sample_with(delimiter);
        let with_digits = rows.iter().filter(|row| row.cells().flatten().any(u8::is_ascii_digit)).count();
        let cut: Vec<_> = rows.iter().filter(|row| row.len() > 1 && has(row, Content::Number)).collect();
        let numbers = cut.iter().flat_map(|row| row.cells()).filter(|cell| content(cell) == Content::Number);
        let digits = numbers.flatten().filter(|byte| byte.is_ascii_alphanumeric()).count();
        let len = usual_len(&rows);
        let has_header =
            len > 1 && rows[..first_data(&rows, len)].last().is_some_and(|row| row.len() == len && !has_values(row));
        (digits > 0 && 2 * cut.len() >= with_digits).then_some((has_header, digits))
    };
    let cuts_text = |&delimiter: &u8| {
        let rows = sample_with(delimiter);
        2 * rows.iter().filter(|row| row.len() > 1).count() > rows.len()
    };
    let are_tabs_stray = || {
        let is_numbers = |row: &&Row| row.len() > 1 && row.cells().all(|cell| content(cell) == Content::Number);
        sample_with(b' ').iter().filter(is_numbers).count()
            > sample_with(b'\t').iter().filter(|row| row.len() > 1).count()
    };
    // Of equal scores the last one wins.
    let best = DELIMITERS.into_iter().rev().filter_map(|mark| Some((score(mark)?, mark))).max_by_key(|best| best.0);
    let best = best.map(|(_, mark)| mark).filter(|&mark| mark != b'\t' || !are_tabs_stray());
    let best = best.or_else(|| score(b' ').map(|_| b' '));
    best.or_else(|| DELIMITERS.into_iter().find(cuts_text)).unwrap_or(b',')
}

/// Where a table starts among its rows.
pub(super) struct Start {
    /// How many rows come before it.
    pub titles: usize,
    pub has_header: bool,
}

fn has_values(row: &Row) -> bool {
    has(row, Content::Number) || has(row, Content::Figures)
}

/// The commonest number of cells, among the rows with values if there are any. Of equals, the later.
fn usual_len(rows: &[Row]) -> usize {
    let mut lens: Vec<_> = rows.iter().filter(|row| has_values(row)).map(Row::len).collect();
    if lens.is_empty() {
        lens = rows.iter().map(Row::len).collect();
    }
    lens.iter().copied().max_by_key(|len| lens.iter().filter(|&other| other == len).count()).unwrap_or(0)
}

/// The first row that holds data, or the number of rows.
fn first_data(rows: &[Row], len: usize) -> usize {
    let is_data = |row: &Row| !has(row, Content::Text) || (row.len() == len && has_values(row));
    let Some(mut first) = rows.iter().position(is_data) else { return rows.len() };
    // A row with text only where the data has text too is data whose numbers are missing.
    let is_text = |row: &Row, column| content(row.cell(column)) == Content::Text;
    let is_like = |row: &Row, data: &Row| {
        row.len() == data.len() && (0..row.len()).all(|column| !is_text(row, column) || is_text(data, column))
    };
    let data = &rows[first];
    while first > 0 && is_like(&rows[first - 1], data) {
        first -= 1;
    }
    first
}

/// `header` is what the user has said about it.
pub(super) fn start(rows: &[Row], delimiter: u8, header: Option<bool>) -> Start {
    let len = usual_len(rows);
    let data = first_data(rows, len);
    let before = &rows[..data];
    // A name that is alone in its row is a title, with the empty cells that a spreadsheet puts after it.
    let is_one_text = |row: &Row| row.filled_len() == 1;
    let is_header = |row: &Row| {
        let fits = row.len() == len || rows.get(data).is_some_and(|data| data.filled_len() == row.filled_len());
        fits && (!is_one_text(row) || rows[data..].iter().all(is_one_text))
    };
    let paragraph = before.iter().rposition(|row| row.follows_gap).unwrap_or(0);
    let found = (paragraph..data).find(|&at| is_header(&rows[at])).or_else(|| before.iter().rposition(is_header));
    if let Some(titles) = found.filter(|_| header != Some(false)) {
        return Start { titles, has_header: true };
    }
    let is_title = |row: &Row| {
        let is_sentence = delimiter == b' ' && !has_values(row) && !row.is_quoted(0);
        // Such as `Run 7`, which has neither the length of the data nor its kind of first cell.
        let starts_with_text = |row: &Row| content(row.cell(0)) == Content::Text;
        let is_caption = has_values(row) && starts_with_text(row) && !rows.get(data).is_none_or(starts_with_text);
        let texts = row.cells().filter(|cell| content(cell) == Content::Text).count();
        let is_caption = is_caption && (delimiter == b' ' || 2 * texts > row.len());
        !is_header(row) && (is_one_text(row) || is_sentence || is_caption)
    };
    let titles = before.iter().take_while(|row| is_title(row)).count().min(rows.len().saturating_sub(1));
    // Names that look like numbers are told by their quotes.
    let is_quoted = |row: &Row| (0..row.len()).all(|column| row.is_quoted(column));
    let has_bare_number =
        |row: &Row| (0..row.len()).any(|at| !row.is_quoted(at) && content(row.cell(at)) == Content::Number);
    let has_header = header.unwrap_or(match &rows[titles..] {
        [first, ..] if has(first, Content::Text) && !has_values(first) && titles < data => true,
        [first, second, ..] => {
            is_quoted(first) && first.cells().any(|cell| !cell.is_empty()) && has_bare_number(second)
        }
        _ => false,
    });
    Start { titles, has_header }
}

/// Whether rows under a one-cell title would as well be one column with decimal commas under its name.
pub(super) fn may_be_one_column(rows: &[Row], start: &Start) -> bool {
    let is_digits = |cell: &[u8]| !cell.is_empty() && cell.iter().all(u8::is_ascii_digit);
    let is_decimal = |row: &Row| {
        let whole = row.cell(0).strip_prefix(b"-").unwrap_or(row.cell(0));
        row.len() <= 2 && is_digits(whole) && row.cells().skip(1).all(is_digits)
    };
    let (titles, data) = rows.split_at(start.titles);
    let is_named = titles.last().is_some_and(|title| title.len() == 1) && !data[0].follows_gap;
    !start.has_header && is_named && data.iter().all(is_decimal)
}

/// Whether some row starts with a number. A line that starts with the mark of a comment is then a row taken out of use.
pub(super) fn starts_with_numbers(rows: &[Row]) -> bool {
    rows.iter().any(|row| row.len() > 1 && content(row.cell(0)) == Content::Number)
}
