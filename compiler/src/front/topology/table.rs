//! Delimited text as rows of trimmed cells, each with its place.

use tensim_diag::{FileId, Span};

/// What spreadsheets put between cells.
pub const DELIMITERS: [u8; 3] = *b",;\t";

#[derive(Clone, Debug)]
pub struct Cell {
    pub text: String,
    pub span: Span,
}

/// A row up to its `#` remark, if it has one. Its last cell is not empty.
#[derive(Clone, Debug)]
pub struct Row {
    pub cells: Vec<Cell>,
    pub span: Span,
}

impl Row {
    /// The cell in a column, unless it is empty.
    pub fn get(&self, column: usize) -> Option<&Cell> {
        self.cells.get(column).filter(|cell| !cell.text.is_empty())
    }
}

/// The rows that hold anything.
pub fn rows(text: &str, file: FileId, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).comment(Some(b'#'));
    // Flexible rows of UTF-8 from memory cannot fail.
    let mut records = builder.from_reader(text.as_bytes()).into_records();
    let row = move || {
        let record = records.next()?.ok()?;
        let start = record.position()?.byte() as usize;
        let end = records.reader().position().byte() as usize;
        Some(cells(&record, &text[..end], start, file))
    };
    std::iter::from_fn(row).filter_map(|mut cells| {
        cells.truncate(cells.iter().rposition(|cell| !cell.text.is_empty())? + 1);
        let first = cells.iter().find(|cell| !cell.text.is_empty())?;
        Some(Row { span: Span { end: cells.last()?.span.end, ..first.span }, cells })
    })
}

/// The cells of a record that lies in `text[at..]`, after any blank lines and remarks.
fn cells(record: &csv::StringRecord, text: &str, mut at: usize, file: FileId) -> Vec<Cell> {
    let skipped = text[at..].split_inclusive('\n').take_while(|line| line.starts_with(['#', '\n']));
    at += skipped.map(str::len).sum::<usize>();
    let mut cells = Vec::new();
    for field in record {
        // A quote after a blank is not one to the csv crate.
        let field = field.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\u{feff}');
        let remark = remark_start(field);
        let content = field[..remark.unwrap_or(field.len())].trim_end();
        let found = text[at..].find(content).map(|offset| at + offset..at + offset + content.len());
        let bytes = found.unwrap_or(at..at);
        at = bytes.end;
        cells.push(Cell { text: content.to_owned(), span: Span::new(file, bytes) });
        if remark.is_some() {
            break;
        }
    }
    cells
}

/// A `#` begins a remark at the start of a cell or after a number, but not within a name.
fn remark_start(field: &str) -> Option<usize> {
    field.find('#').filter(|&at| !field[..at].contains(char::is_alphabetic))
}
