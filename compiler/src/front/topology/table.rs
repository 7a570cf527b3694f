//! Delimited text as rows of trimmed cells, each with its place.

use tensim_diag::{FileId, Span};

/// What spreadsheets put between cells.
pub const DELIMITERS: [u8; 3] = *b",;\t";

#[derive(Clone, Debug)]
pub struct Cell {
    pub text: String,
    pub span: Span,
}

/// Its last cell is not empty.
#[derive(Clone, Debug)]
pub struct Row {
    pub cells: Vec<Cell>,
    pub span: Span,
}

impl Row {
    /// `None` if all the cells are empty.
    pub fn new(mut cells: Vec<Cell>) -> Option<Self> {
        cells.truncate(cells.iter().rposition(|cell| !cell.text.is_empty())? + 1);
        let first = cells.iter().find(|cell| !cell.text.is_empty())?;
        Some(Self { span: Span { end: cells.last()?.span.end, ..first.span }, cells })
    }

    /// The cell in a column, unless it is empty.
    pub fn get(&self, column: usize) -> Option<&Cell> {
        self.cells.get(column).filter(|cell| !cell.text.is_empty())
    }

    /// The cells that are not empty, with their columns.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &Cell)> {
        self.cells.iter().enumerate().filter(|(_, cell)| !cell.text.is_empty())
    }

    pub fn starts_with_hash(&self) -> bool {
        self.filled().next().is_some_and(|(_, cell)| cell.text.starts_with('#'))
    }
}

/// The rows that hold anything.
pub fn rows(text: &str, file: FileId, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter);
    // Flexible rows of UTF-8 from memory cannot fail.
    let mut records = builder.from_reader(text.as_bytes()).into_records();
    let row = move || {
        let record = records.next()?.ok()?;
        let start = record.position()?.byte() as usize;
        let end = records.reader().position().byte() as usize;
        Some(cells(&fields(&record, delimiter), &text[..end], start, file))
    };
    std::iter::from_fn(row).filter_map(Row::new)
}

/// A quote after a blank is not one to the csv crate, so it splits the second field of
/// `a, "1,024"`. This joins such a field again.
fn fields(record: &csv::StringRecord, delimiter: u8) -> Vec<String> {
    let mut fields: Vec<String> = vec![];
    let mut is_open = false;
    for field in record {
        let has_odd_quotes = field.matches('"').count() % 2 == 1;
        if let Some(last) = fields.last_mut().filter(|_| is_open) {
            last.push(delimiter.into());
            last.push_str(field);
            is_open = !has_odd_quotes;
        } else {
            fields.push(field.into());
            is_open = has_odd_quotes && field.trim_start().starts_with('"');
        }
    }
    fields
}

/// The cells of a record that lies in `text[at..]`.
fn cells(fields: &[String], text: &str, mut at: usize, file: FileId) -> Vec<Cell> {
    let cell = |field: &String| {
        let field = field.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\u{feff}');
        let found = text[at..].find(field).map(|offset| at + offset..at + offset + field.len());
        let bytes = found.unwrap_or(at..at);
        at = bytes.end;
        Cell { text: field.to_owned(), span: Span::new(file, bytes) }
    };
    fields.iter().map(cell).collect()
}
