//! SCALE-Sim's topology files: a table with one independent i8 layer in each row.
//!
//! A row becomes a layer, is plainly not one (a blank, a title, a remark), or is an error. A cell
//! that is read but not modelled gets a warning.

mod header;
mod layer;
mod table;
#[cfg(test)]
mod tests;

use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::{Diagnostic, FileId, Sources};

use self::header::Header;
use self::layer::Layer;
use self::table::{Cell, DELIMITERS, Row, rows};
use crate::array::Program;

/// Reading stops after this many errors.
const MAX_ERRORS: usize = 10;

/// Reads a topology, and returns it with its warnings.
pub fn parse(
    sources: &Sources,
    file: FileId,
) -> Result<(Program, Vec<Diagnostic>), Vec<Diagnostic>> {
    let source = sources.get(file);
    let delimiter = find_delimiter(&source.text, file).unwrap_or(b',');
    let mut reader = Reader::default();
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
        None => Ok((reader.program, reader.warnings)),
    }
}

/// The delimiter under which a header comes soonest.
fn find_delimiter(text: &str, file: FileId) -> Option<u8> {
    let header_at = |delimiter| {
        let header = rows(text, file, delimiter).find(|row| Header::parse(row).is_some())?;
        Some((header.span.start, delimiter))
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
    header: Option<Header>,
    program: Program,
    warnings: Vec<Diagnostic>,
    /// The columns that have had their warning.
    ignored: FxHashSet<usize>,
    /// Each name in use, with the last number that was added to it to make another.
    names: FxHashMap<String, u64>,
}

impl Reader {
    fn row(&mut self, row: &Row) -> Result<(), Diagnostic> {
        // Under a header, a row without digits may also be a layer with letters for its sizes.
        let is_plausible = |header: &Header| self.header.is_none() || header.heads_names;
        if let Some(header) = Header::parse(row).filter(is_plausible) {
            if !header.sizes.is_sorted() {
                let message = "the columns are read by their headings, not in SCALE-Sim's order";
                self.warnings.push(Diagnostic::warning(message).at(row.span));
            }
            self.header = Some(header);
            return Ok(());
        }
        match self.header.clone() {
            None if count_numbers(row) >= 3 && row.cells.len() >= 3 => Err(with_headers(
                Diagnostic::error("this layer has no header above it").at(row.span),
            )),
            None => Ok(()),
            Some(_) if is_title(row) => Ok(()),
            Some(header) => self.layer(&header, row),
        }
    }

    fn layer(&mut self, header: &Header, row: &Row) -> Result<(), Diagnostic> {
        let size = |(&column, &what)| match row.get(column) {
            Some(cell) => number(cell, what),
            None => Err(Diagnostic::error(format!("the {what} is missing"))
                .label(row.span, format!("column {} is empty", column + 1))),
        };
        let sizes = header.sizes.iter().zip(header.kind.sizes()).map(size);
        let sizes = sizes.collect::<Result<Vec<_>, _>>()?;
        let batch = header.batch.and_then(|column| row.get(column));
        let batch = batch.map_or(Ok(1), |cell| number(cell, "batch size"))?;
        let name = header.name.and_then(|column| row.get(column));
        let name = name.map_or("layer", |cell| &cell.text);
        let layer = Layer::new(header.kind, name, &sizes, batch)
            .map_err(|cause| Diagnostic::error(cause).at(row.span))?;
        layer.emit(&self.unique(name), row.span, &mut self.program);

        for (column, cell) in row.cells.iter().enumerate() {
            if let Some(warning) = unmodelled(cell, column).filter(|_| !header.uses(column))
                && self.ignored.insert(column)
            {
                self.warnings.push(warning);
            }
        }
        Ok(())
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

/// A lone cell is a title, unless it is a layer whose delimiters differ from the header's.
fn is_title(row: &Row) -> bool {
    row.cells.iter().filter(|cell| !cell.text.is_empty()).count() == 1 && count_numbers(row) < 3
}

fn count_numbers(row: &Row) -> usize {
    let words = row.cells.iter().flat_map(|cell| cell.text.split([' ', ',', ';', '\t', '|']));
    words.filter(|word| word.parse::<u64>().is_ok()).count()
}

fn number(cell: &Cell, what: &str) -> Result<u32, Diagnostic> {
    // Spreadsheets add decimals to whole numbers. Three of them might be thousands.
    let decimals = [".0", ".00", ",0", ",00"].iter().find_map(|end| cell.text.strip_suffix(end));
    decimals.unwrap_or(&cell.text).parse().ok().filter(|&size| size > 0).ok_or_else(|| {
        Diagnostic::error(format!("the {what} must be a whole number from 1 to {}", u32::MAX))
            .at(cell.span)
    })
}

/// The warning for a cell outside the columns that are read, unless it changes nothing.
fn unmodelled(cell: &Cell, column: usize) -> Option<Diagnostic> {
    let ratio = cell.text.split_once(':');
    let ratio =
        ratio.and_then(|(n, m)| n.trim().parse::<u32>().ok().zip(m.trim().parse::<u32>().ok()));
    let message = match ratio {
        _ if cell.text.is_empty() => return None,
        Some((kept, of)) if kept == of => return None,
        Some(_) => "sparsity is not modelled, so every layer runs dense".to_owned(),
        None => format!("column {} is ignored", column + 1),
    };
    Some(Diagnostic::warning(message).at(cell.span))
}
