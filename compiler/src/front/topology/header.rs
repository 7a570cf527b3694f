//! A topology's header row: which kind of layers follow, and which column holds what.
//!
//! Real headers are spelt in many ways, and some name one column twice. So headings count only
//! when they name each size exactly once. Otherwise the columns are in SCALE-Sim's order, which no
//! heading may contradict.

use tensim_diag::Diagnostic;

use super::heading::{Extra, Heading, STRIDE};
use super::table::Row;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayerKind {
    Conv,
    Gemm,
}

impl LayerKind {
    /// The sizes of a layer, in SCALE-Sim's order. A convolution need not have the last.
    pub fn sizes(self) -> &'static [&'static str] {
        match self {
            Self::Gemm => &["M", "N", "K"],
            Self::Conv => &[
                "input height",
                "input width",
                "filter height",
                "filter width",
                "number of channels",
                "number of filters",
                "stride",
                "stride along the width",
            ],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Header {
    pub kind: LayerKind,
    pub name: Option<usize>,
    /// The column of each of [`LayerKind::sizes`].
    pub sizes: Vec<usize>,
    pub batch: Option<usize>,
    pub headings: Vec<Heading>,
}

impl Header {
    /// `None` unless the row is a header. One that starts with `#` must name its sizes.
    pub fn parse(row: &Row) -> Option<Self> {
        let is_remark =
            |text: &str| text.starts_with('#') && Heading::new(text).conv_size().is_none();
        let cells = row.cells.iter().enumerate();
        let cells = cells.take_while(|(column, cell)| *column == 0 || !is_remark(&cell.text));
        let headings: Vec<_> = cells.map(|(_, cell)| Heading::new(&cell.text)).collect();
        if headings.iter().any(|it| it.text.starts_with(|c: char| c.is_ascii_digit())) {
            return None;
        }
        let (kind, mut sizes) = match (conv_by_name(&headings), gemm_by_name(&headings)) {
            (Some(sizes), _) => (LayerKind::Conv, sizes),
            (_, Some(sizes)) => (LayerKind::Gemm, sizes),
            _ if row.starts_with_hash() => return None,
            _ => (LayerKind::Conv, by_position(&headings)?),
        };
        if kind == LayerKind::Conv {
            sizes.extend(only(&headings, |it| it.conv_size() == Some(STRIDE + 1)));
        }
        let column = |is_it: &dyn Fn(&Heading) -> bool| {
            (0..headings.len()).find(|at| !sizes.contains(at) && is_it(&headings[*at]))
        };
        let (batch, first_size) = (column(&Heading::is_batch), *sizes.iter().min()?);
        let may_name = |at: &usize, extras: &[Extra]| {
            // In `B, M, N, K` the first is a size too.
            Some(*at) != batch
                && headings[*at].text != "b"
                && extras.contains(&headings[*at].extra())
        };
        let name = column(&|it| it.has("layer") && it.has("name") || it.text == "name")
            .or(column(&|it| it.text == "layer"))
            .or(column(&|it| it.has("name")))
            .or((0..first_size).find(|at| may_name(at, &[Extra::Unknown])))
            .or(first_size.checked_sub(1).filter(|at| may_name(at, &[Extra::Note, Extra::Blank])));
        Some(Self { kind, name, sizes, batch, headings })
    }

    /// Whether the row is a header even below another, and not a layer with words for its sizes.
    pub fn is_certain(&self) -> bool {
        let name = self.name.map(|column| &self.headings[column]);
        let heads_names = name.is_some_and(|it| {
            (it.has("name") || it.has("layer")) && !it.text.contains(char::is_numeric)
        });
        let is_named = |&column: &usize| self.headings[column].conv_size().is_some();
        heads_names && (self.kind == LayerKind::Gemm || self.sizes.iter().any(is_named))
    }

    /// Refuses a heading that says that its column is not the size that it is taken for.
    pub fn check(&self, row: &Row) -> Result<(), Diagnostic> {
        let names = |size: usize| {
            self.sizes.get(size).is_some_and(|&at| self.headings[at].conv_size() == Some(size))
        };
        let disagrees = |&(size, &column): &(usize, &usize)| {
            let heading = &self.headings[column];
            match (heading.conv_size(), heading.extra()) {
                // Several of SCALE-Sim's own files head both sides of the input `IFMAP Width`.
                (Some(named), _) => named != size && (named == STRIDE + 1 || !names(named)),
                _ if heading.usual_conv_size() == Some(size) => false,
                (None, extra) => {
                    heading.is_batch()
                        || matches!(extra, Extra::Output(_) | Extra::Sparsity)
                        || matches!(extra, Extra::Setting(_)) && !heading.has("filt")
                }
            }
        };
        let Some((size, &column)) = self.sizes.iter().enumerate().find(disagrees) else {
            return Ok(());
        };
        let (cell, what) = (&row.cells[column], self.kind.sizes()[size]);
        let message = format!("`{}` heads the column where SCALE-Sim has the {what}", cell.text);
        Err(Diagnostic::error(message).at(cell.span))
    }

    /// What a column is, unless it is read.
    pub fn extra(&self, column: usize) -> Option<Extra> {
        let is_read =
            self.sizes.contains(&column) || [self.name, self.batch].contains(&Some(column));
        (!is_read).then(|| self.headings.get(column).map_or(Extra::Blank, Heading::extra))
    }

    /// A row without its remark, which starts at a `#` after a number or after the last heading.
    /// Under a heading only `# ` starts one, so that a spreadsheet's `#REF!` stays to be refused.
    pub fn without_remark(&self, row: &Row) -> Option<Row> {
        let mut cells = vec![];
        for (column, cell) in row.cells.iter().enumerate() {
            let mut cell = cell.clone();
            let start = cell.text.find('#').filter(|&at| {
                Some(column) != self.name && !cell.text[..at].contains(char::is_alphabetic)
            });
            let ends_row = start.is_some_and(|at| at > 0 || column >= self.headings.len());
            if let Some(at) = start.filter(|_| ends_row || cell.text.starts_with("# ")) {
                cell.text.truncate(cell.text[..at].trim_end().len());
            }
            cells.push(cell);
            if ends_row {
                break;
            }
        }
        Row::new(cells)
    }
}

/// The column whose heading passes a test, if just one does.
fn only(headings: &[Heading], is_it: impl Fn(&Heading) -> bool) -> Option<usize> {
    let mut columns = (0..headings.len()).filter(|&at| is_it(&headings[at]));
    columns.next().filter(|_| columns.next().is_none())
}

fn gemm_by_name(headings: &[Heading]) -> Option<Vec<usize>> {
    ["m", "n", "k"].into_iter().map(|name| only(headings, |it| it.text == name)).collect()
}

fn conv_by_name(headings: &[Heading]) -> Option<Vec<usize>> {
    let column = |size| match headings.iter().any(|it| it.conv_size() == Some(size)) {
        true => only(headings, |it| it.conv_size() == Some(size)),
        false => only(headings, |it| it.usual_conv_size() == Some(size)),
    };
    (0..=STRIDE).map(column).collect()
}

/// The seven columns after the name, if all have headings.
fn by_position(headings: &[Heading]) -> Option<Vec<usize>> {
    let first = headings.iter().position(|heading| !heading.text.is_empty())? + 1;
    let columns = first..=first + STRIDE;
    let named = headings.get(columns.clone())?.iter().all(|heading| !heading.text.is_empty());
    named.then(|| columns.collect())
}
