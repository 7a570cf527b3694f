//! Reads a CSV file of cases, as a script or a spreadsheet saves it, and adds a column of
//! predictions.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::path::Path;

use csv::StringRecord;
use serde::de::DeserializeOwned;
use tensim_diag::{SourceFile, Sources};

/// What each reference calls its own time.
const MEASURED: [&str; 5] =
    ["cycles", "measured_cycles", "cycles_median", "tpuv3_cycles", "latency_ns"];

/// The columns of one kind of file.
#[derive(Clone, Copy)]
pub struct Columns {
    /// One of the inputs, by which the header is known.
    pub input: &'static str,
    pub predicted: &'static str,
}

impl Columns {
    pub const fn in_cycles(input: &'static str) -> Self {
        Self { input, predicted: "predicted_cycles" }
    }
}

pub struct Table {
    name: String,
    header: StringRecord,
    /// The header in lower case, with `_` for a blank.
    keys: StringRecord,
    pub rows: Vec<Row>,
}

pub struct Row {
    line: u32,
    cells: StringRecord,
}

impl Table {
    /// The header is the first row that names `column`. What stands above it is a title.
    pub fn read(path: &Path, column: &str) -> Result<Self, String> {
        let mut sources = Sources::default();
        let file = sources.read(path).map_err(|error| error.message)?;
        Self::parse(sources.get(file), column)
    }

    fn parse(file: &SourceFile, column: &str) -> Result<Self, String> {
        let key = |cell: &str| cell.to_lowercase().replace(' ', "_");
        let under = |&delimiter: &u8| {
            let mut rows = rows(file, delimiter);
            let header = rows.find(|row| row.cells.iter().any(|cell| key(cell) == column))?.cells;
            let keys = header.iter().map(key).collect();
            Some(Self { name: file.name.clone(), header, keys, rows: rows.collect() })
        };
        let table = b",;\t".iter().find_map(under);
        table.ok_or_else(|| format!("{}: no column is headed `{column}`", file.name))
    }

    pub fn case<Case: DeserializeOwned>(&self, row: &Row) -> Result<Case, String> {
        let (found, wanted) = (row.cells.len(), self.header.len());
        if found != wanted {
            return Err(self.blame(row, format!("the header has {wanted} cells, and this {found}")));
        }
        row.cells.deserialize(Some(&self.keys)).map_err(|error| {
            let csv::ErrorKind::Deserialize { err, .. } = error.kind() else {
                return self.blame(row, error);
            };
            let cell = err.field().map(|at| at as usize);
            let cell = cell.map(|at| format!("`{}` is `{}`: ", &self.header[at], &row.cells[at]));
            self.blame(row, format!("{}{}", cell.unwrap_or_default(), err.kind()))
        })
    }

    pub fn blame(&self, row: &Row, cause: impl Display) -> String {
        format!("{}:{}: {cause}", self.name, row.line)
    }

    /// The reference's own time for a row, if the row has one.
    pub fn measured(&self, row: &Row) -> Option<f64> {
        let column = self.keys.iter().position(|key| MEASURED.contains(&key))?;
        row.cells.get(column)?.parse().ok().filter(|&time: &f64| time > 0.0 && time.is_finite())
    }

    /// Writes each row for which `predict` has an answer, followed by that, in place of any earlier
    /// prediction. Returns each one's error in percent, if the file has measured times.
    fn extend<Case: DeserializeOwned, Answer: Into<Option<u64>>>(
        &self,
        out: impl io::Write,
        predicted: &str,
        predict: impl Fn(Case) -> Result<Answer, Box<dyn Error>>,
    ) -> Result<Vec<f64>, String> {
        let mut writer = csv::Writer::from_writer(out);
        let mut write = |cells: &StringRecord, last: &str| {
            let kept = cells.iter().zip(&self.keys).filter(|(_, key)| *key != predicted);
            let written = writer.write_record(kept.map(|(cell, _)| cell).chain([last]));
            let flushed = written.and_then(|()| Ok(writer.flush()?));
            flushed.map_err(|error| format!("standard output: {error}"))
        };
        write(&self.header, predicted)?;
        let mut errors = Vec::new();
        for row in &self.rows {
            let time = predict(self.case(row)?).map_err(|error| self.blame(row, error))?;
            let Some(time) = time.into() else { continue };
            write(&row.cells, &time.to_string())?;
            errors.extend(self.measured(row).map(|measured| percent_off(time, measured)));
        }
        Ok(errors)
    }
}

pub fn percent_off(predicted: u64, measured: f64) -> f64 {
    100.0 * (predicted as f64 / measured - 1.0).abs()
}

/// The rows that hold anything.
fn rows(file: &SourceFile, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter);
    // Flexible rows of UTF-8 from memory cannot fail.
    let records = builder.from_reader(file.text.as_bytes()).into_records().flatten();
    records.filter(|cells| !cells.as_slice().is_empty()).map(|cells| {
        // A record's position is that of the empty lines before it.
        let rest = &file.text[cells.position().map_or(0, |at| at.byte() as usize)..];
        Row { line: file.line_at(file.text.len() - rest.trim_start_matches('\n').len()), cells }
    })
}

/// Prints a file with its predictions, and their error on standard error.
pub fn extend<Case: DeserializeOwned, Answer: Into<Option<u64>>>(
    path: &Path,
    columns: Columns,
    predict: impl Fn(Case) -> Result<Answer, Box<dyn Error>>,
) -> Result<(), String> {
    let errors = Table::read(path, columns.input)?.extend(
        io::stdout().lock(),
        columns.predicted,
        predict,
    )?;
    if let Some(worst) = errors.iter().copied().reduce(f64::max) {
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        eprintln!("{} cases: mean error {mean:.2}%, worst {worst:.1}%", errors.len());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    struct Case {
        row_bytes: u64,
    }

    fn doubled(text: &str) -> Result<String, String> {
        let (mut sources, mut out) = (Sources::default(), vec![]);
        let file = sources.add("f.csv", text);
        let table = Table::parse(sources.get(file), "op")?;
        table.extend(&mut out, "predicted_cycles", |case: Case| Ok(2 * case.row_bytes))?;
        Ok(String::from_utf8(out).unwrap().to_lowercase().replace(' ', "_"))
    }

    #[test]
    fn a_spreadsheets_file_and_our_own_output_read_alike() {
        let expected = "op,row_bytes,predicted_cycles\na;b,3,6\n";
        for text in [
            "op,row_bytes\na;b,3",
            "\u{feff}sep=;\r\nMy cases;\r\nOp;Row Bytes\r\n;\r\n\"a;b\"; 3\r\n  \r\n",
            "op\trow_bytes\na;b\t3\n",
            "op,predicted_cycles,row_bytes\na;b,99,3\n",
        ] {
            assert_eq!(doubled(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn errors_name_the_line_and_the_column() {
        for (text, start) in [
            ("", "f.csv: no column is headed `op`"),
            ("op,row_bytes\n\n\na,1.024", "f.csv:4: `row_bytes` is `1.024`: "),
            ("op,row_bytes\na,1,024", "f.csv:2: the header has 2 cells, and this 3"),
        ] {
            let error = doubled(text).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
