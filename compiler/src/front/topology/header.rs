//! A topology's header row: which kind of layers follow, and which column holds what.
//!
//! Real headers are spelt in many ways, and some name one column twice. So headings count only
//! when they name each size exactly once; otherwise the columns are in SCALE-Sim's order.

use super::table::Row;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Conv,
    Gemm,
}

impl Kind {
    /// The sizes of a layer, in SCALE-Sim's order.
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
            ],
        }
    }

    /// Which of [`Kind::sizes`] a heading in lower case names.
    fn size_named(self, heading: &str) -> Option<usize> {
        let has = |word| heading.contains(word);
        let filter = has("filt") || has("kernel");
        let side = if filter { 2 } else { 0 };
        match self {
            Self::Gemm => ["m", "n", "k"].iter().position(|name| heading == *name),
            Self::Conv if has("stride") => Some(6),
            Self::Conv if has("ofmap") || has("out") => None,
            Self::Conv if has("height") => Some(side),
            Self::Conv if has("width") => Some(side + 1),
            Self::Conv if has("chan") => Some(4),
            Self::Conv if filter && (has("num") || heading == "filters") => Some(5),
            Self::Conv => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Header {
    pub kind: Kind,
    pub name: Option<usize>,
    /// Whether a heading says which column has the names.
    pub heads_names: bool,
    /// The column of each of [`Kind::sizes`].
    pub sizes: Vec<usize>,
    pub batch: Option<usize>,
}

impl Header {
    /// `None` unless the row is a header.
    pub fn parse(row: &Row) -> Option<Self> {
        if row.cells.iter().any(|cell| cell.text.starts_with(|c: char| c.is_ascii_digit())) {
            return None;
        }
        let headings: Vec<_> = row.cells.iter().map(|cell| cell.text.to_lowercase()).collect();
        let (kind, sizes) = [Kind::Conv, Kind::Gemm]
            .into_iter()
            .find_map(|kind| Some((kind, by_name(kind, &headings)?)))
            .or_else(|| Some((Kind::Conv, by_position(&headings)?)))?;
        let column = |word| headings.iter().position(|heading| heading.contains(word));
        let before_sizes = sizes.iter().min()?.checked_sub(1);
        let headed = column("name").or(column("layer"));
        let (name, heads_names) = (headed.or(before_sizes), headed.is_some());
        Some(Self { kind, name, heads_names, sizes, batch: column("batch") })
    }

    pub fn uses(&self, column: usize) -> bool {
        self.sizes.contains(&column) || [self.name, self.batch].contains(&Some(column))
    }
}

fn by_name(kind: Kind, headings: &[String]) -> Option<Vec<usize>> {
    let only_column = |size| {
        let mut columns =
            (0..headings.len()).filter(|&at| kind.size_named(&headings[at]) == Some(size));
        columns.next().filter(|_| columns.next().is_none())
    };
    (0..kind.sizes().len()).map(only_column).collect()
}

/// The seven columns after the name, if all have headings.
fn by_position(headings: &[String]) -> Option<Vec<usize>> {
    let count = Kind::Conv.sizes().len();
    let first = headings.iter().position(|heading| !heading.is_empty())? + 1;
    let named = headings.get(first..first + count)?.iter().all(|heading| !heading.is_empty());
    named.then(|| (first..first + count).collect())
}
