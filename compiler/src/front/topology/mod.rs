//! SCALE-Sim's topology files: a table with one independent i8 layer in each row.
//!
//! A row becomes a layer, is plainly not one (a blank, a title, a remark), or is an error. So is a
//! cell that is not modelled and may change the work.

mod extra;
mod header;
mod heading;
mod layer;
mod number;
mod table;
#[cfg(test)]
mod tests;
mod totals;

use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::{Diagnostic, FileId, Sources};

use self::header::Header;
use self::layer::Layer;
use self::number::is_numeric;
use self::table::{Cell, DELIMITERS, Row, rows};
use self::totals::{Totals, is_named_total};
use crate::array::Program;
use crate::precision::{Choice, Plan, apply};

/// Reading stops after this many errors.
const MAX_ERRORS: usize = 10;

/// What a spreadsheet shows for a formula that has failed. No remark is just one of these.
const FAILURES: [&str; 8] =
    ["#REF!", "#VALUE!", "#NAME?", "#N/A", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"];

/// Reads a topology, and returns it with its warnings.
pub fn parse(
    sources: &Sources,
    file: FileId,
) -> Result<(Program, Vec<Diagnostic>), Vec<Diagnostic>> {
    let source = sources.get(file);
    let delimiter = find_delimiter(&source.text, file).unwrap_or(b',');
    let mut reader = Reader { delimiter, ..Reader::default() };
    let errors: Vec<_> = rows(&source.text, file, delimiter)
        .filter_map(|row| reader.row(&row).err())
        .take(MAX_ERRORS)
        .collect();
    match errors.first() {
        Some(first) if reader.header.is_none() => Err(first.clone().into()),
        Some(_) => Err(errors),
        None if reader.program.body.is_empty() => {
            Err(with_headers(Diagnostic::error(format!("{} lists no layers", source.name))).into())
        }
        None if reader.sparse.products.is_empty() => Ok((reader.program, reader.warnings)),
        None => Ok((apply(&reader.program, &reader.sparse)?, reader.warnings)),
    }
}

/// The delimiter under which a header comes soonest. One in a remark is the last resort.
fn find_delimiter(text: &str, file: FileId) -> Option<u8> {
    let header_at = |delimiter| {
        let headers = rows(text, file, delimiter).filter(|row| Header::parse(row).is_some());
        Some((headers.map(|row| (row.starts_with_hash(), row.span.start)).min()?, delimiter))
    };
    DELIMITERS.into_iter().filter_map(header_at).min().map(|(_, delimiter)| delimiter)
}

fn with_headers(error: Diagnostic) -> Diagnostic {
    error.help("a topology starts with `Layer, M, N, K`, or with").help(
        "`Layer, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, \
         Strides`",
    )
}

#[derive(Default)]
struct Reader {
    delimiter: u8,
    header: Option<Header>,
    /// Whether a header without a `#` before it has been read.
    has_plain_header: bool,
    totals: Totals,
    program: Program,
    /// The layers that have an N:M column, which is applied as a plan would be.
    sparse: Plan,
    warnings: Vec<Diagnostic>,
    /// The columns that have had their warning.
    ignored: FxHashSet<usize>,
    /// Each name in use, with the last number that was added to it to make another.
    names: FxHashMap<String, u64>,
}

impl Reader {
    fn row(&mut self, row: &Row) -> Result<(), Diagnostic> {
        check_quotes(row)?;
        if row.starts_with_hash() {
            return self.remark(row);
        }
        let is_plausible = |header: &Header| !self.has_plain_header || header.is_certain();
        if let Some(header) = Header::parse(row).filter(is_plausible) {
            check_text(&row.cells[..header.headings.len()])?;
            header.check(row).map_err(with_headers)?;
            self.has_plain_header = true;
            self.begin(header, row);
            return Ok(());
        }
        let Some(header) = self.header.clone() else {
            if count_numbers(row) >= 3 && row.cells.len() >= 3 {
                let error = Diagnostic::error("this layer has no header above it").at(row.span);
                return Err(with_headers(error));
            }
            return check_text(&row.cells);
        };
        let Some(row) = header.without_remark(row) else { return Ok(()) };
        check_text(&row.cells)?;
        if is_title(&header, &row) { Ok(()) } else { self.layer(&header, &row) }
    }

    fn begin(&mut self, header: Header, row: &Row) {
        if !header.sizes.is_sorted() {
            let message = "the columns are read by their headings, not in SCALE-Sim's order";
            self.warnings.push(Diagnostic::warning(message).at(row.span));
        }
        (self.header, self.totals) = (Some(header), Totals::default());
    }

    /// A row that starts with `#`. It may be the header, as NumPy writes it. With all the sizes of
    /// a layer it may be one that is commented out, or one that SCALE-Sim would run.
    fn remark(&mut self, row: &Row) -> Result<(), Diagnostic> {
        let Some(header) = &self.header else {
            Header::parse(row).into_iter().for_each(|header| self.begin(header, row));
            return Ok(());
        };
        if let Some((_, cell)) = row.filled().next().filter(|it| FAILURES.contains(&&*it.1.text)) {
            let message = format!("`{}` stands where a layer may have been", cell.text);
            return Err(Diagnostic::error(message).at(cell.span).help("mend or delete the row"));
        }
        let is_size = |&column: &usize| {
            let text = row.get(column).map_or("", |cell| &cell.text);
            text.split_once('#').map_or(is_numeric(text), |(it, _)| it.is_empty() || is_numeric(it))
        };
        if !header.sizes.iter().all(is_size) {
            return Ok(());
        }
        let error = Diagnostic::error("this row starts with `#`, but has all the sizes of a layer");
        Err(error.at(row.span).help("take out the `#` to run the layer, or else delete the row"))
    }

    fn layer(&mut self, header: &Header, row: &Row) -> Result<(), Diagnostic> {
        let name = header.name.and_then(|column| row.get(column)).map_or("", |cell| &cell.text);
        let mut labels = row.filled().take_while(|(column, _)| !header.sizes.contains(column));
        if is_named_total(name) || labels.next().is_some_and(|(_, it)| is_named_total(&it.text)) {
            return Err(self.refuse_total(row));
        }
        let number = |cell, what| number::size(cell, what, self.delimiter);
        let size = |(&column, &what)| match row.get(column) {
            Some(cell) => number(cell, what),
            None => Err(Diagnostic::error(format!("the {what} is missing"))
                .label(row.span, format!("column {} is empty", column + 1))),
        };
        let sizes = header.sizes.iter().zip(header.kind.sizes()).map(size);
        let sizes = sizes.collect::<Result<Vec<_>, _>>()?;
        let batch = header.batch.and_then(|column| row.get(column));
        let batch = batch.map_or(Ok(1), |cell| number(cell, "batch size"))?;
        if self.totals.are_in(name, &sizes) {
            return Err(self.refuse_total(row));
        }
        self.totals.add(&sizes);
        check_thousands(header, row, self.delimiter)?;

        let layer = Layer::new(header.kind, name, &sizes, batch)
            .map_err(|cause| Diagnostic::error(cause).at(row.span))?;
        let context = extra::Context { header, sizes: &sizes, layer: &layer };
        let mut sparsity = None;
        for (column, cell) in row.filled() {
            if context.sparsity(column, cell)?.is_some_and(|it| sparsity.replace(it).is_some()) {
                return Err(Diagnostic::error("this layer has two sparsities").at(cell.span));
            }
            let value = number::size(cell, "", self.delimiter).ok();
            let warning = context.judge(column, cell, value)?;
            self.warnings.extend(warning.filter(|_| self.ignored.insert(column)));
        }
        let name = self.unique(if name.is_empty() { "layer" } else { name });
        let sums = layer.emit(&name, row.span, &mut self.program);
        if sparsity.is_some() {
            self.sparse.products.insert(sums, Choice { sparsity, ..Choice::default() });
        }
        Ok(())
    }

    fn refuse_total(&mut self, row: &Row) -> Diagnostic {
        self.totals = Totals::default();
        let error = Diagnostic::error("this row sums up the others, so it is no layer");
        error.at(row.span).help("delete it; if it is a layer, rename it or move it up")
    }

    /// `name` for its first layer, then `name#2` and so on.
    fn unique(&mut self, name: &str) -> String {
        let mut candidate = name.to_owned();
        while self.names.contains_key(&candidate) {
            let uses = self.names.entry(name.to_owned()).or_default();
            *uses += 1;
            candidate = format!("{name}#{uses}");
        }
        self.names.insert(candidate.clone(), 1);
        candidate
    }
}

/// A lone cell is a title, unless it is a size, or a layer whose delimiters are not the header's.
fn is_title(header: &Header, row: &Row) -> bool {
    let [(column, cell)] = row.filled().collect::<Vec<_>>()[..] else { return false };
    count_numbers(row) < 3 && !(header.sizes.contains(&column) && is_numeric(&cell.text))
}

fn count_numbers(row: &Row) -> usize {
    row.cells.iter().map(|cell| numbers_in(&cell.text)).sum()
}

fn numbers_in(text: &str) -> usize {
    let words = text.split(|c: char| c.is_whitespace() || ",;|".contains(c));
    words.filter(|word| is_numeric(word.trim_matches('"'))).count()
}

/// Refuses a cell that has swallowed the layers below it.
fn check_quotes(row: &Row) -> Result<(), Diagnostic> {
    let holds_layer = |cell: &&Cell| cell.text.lines().skip(1).any(|line| numbers_in(line) >= 3);
    row.cells.iter().find(holds_layer).map_or(Ok(()), |cell| {
        Err(Diagnostic::error("this cell's quote is not closed on its line").at(cell.span))
    })
}

fn check_text(cells: &[Cell]) -> Result<(), Diagnostic> {
    let damaged = cells.iter().find(|cell| cell.text.contains(char::REPLACEMENT_CHARACTER));
    damaged.map_or(Ok(()), |cell| {
        let error = Diagnostic::error("this cell holds bytes that are not UTF-8").at(cell.span);
        Err(error.help("save the file as UTF-8"))
    })
}

/// Refuses `1,024` without quotes, where it has pushed the last size into another column.
fn check_thousands(header: &Header, row: &Row, delimiter: u8) -> Result<(), Diagnostic> {
    let next = header.sizes.iter().max().and_then(|last| row.get(last + 1));
    let has_spilled = delimiter == b',' && next.is_some_and(|cell| is_numeric(&cell.text));
    let columns = header.sizes.iter().map(|size| size + 1);
    let mut cells = columns.filter_map(|column| row.get(column)).filter(|_| has_spilled);
    let is_group = |text: &str| text.len() == 3 && text.starts_with('0') && !text.contains('.');
    cells.find(|cell| is_group(&cell.text)).map_or(Ok(()), |cell| {
        let message =
            format!("`{}` looks like the end of a size that a comma has split", cell.text);
        Err(Diagnostic::error(message).at(cell.span).help("write sizes in plain digits"))
    })
}
