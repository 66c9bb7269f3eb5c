//! Column names, which must stay text in a spreadsheet.

/// Whether a spreadsheet would run this as a formula. Leading apostrophes are looked past, so that the guard of a name
/// that has one of its own can be told from it.
fn is_formula(name: &str) -> bool {
    let name = name.trim_start_matches('\'');
    name.starts_with(['\t', '\r', '\n']) || name.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// The cell of a name: in quotes, and behind an apostrophe if it looks like a formula.
pub(super) fn to_cell(name: &str) -> String {
    format!("\"{}{}\"", if is_formula(name) { "'" } else { "" }, name.replace('"', "\"\""))
}

/// UTF-8, or else Latin-1 as older spreadsheets write it.
pub(super) fn decode(text: &[u8]) -> String {
    str::from_utf8(text).map_or_else(|_| text.iter().map(|&byte| char::from(byte)).collect(), String::from)
}

/// The name in a cell without its quotes.
pub(super) fn from_cell(cell: &[u8]) -> String {
    let name = decode(cell);
    name.strip_prefix('\'').filter(|rest| is_formula(rest)).map_or_else(|| name.clone(), String::from)
}
