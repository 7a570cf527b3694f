//! The cells of a layer that are neither its name nor its sizes. One that may change the work is
//! refused, since the layer would be simulated without it.

use tensim_diag::Diagnostic;
use tensim_isa::Sparsity;

use super::header::{Header, LayerKind};
use super::heading::{Extra, STRIDE, names_variant};
use super::layer::Layer;
use super::number::is_numeric;
use super::table::Cell;

/// A row that has been read.
pub struct Context<'a> {
    pub header: &'a Header,
    pub sizes: &'a [u32],
    pub layer: &'a Layer,
}

/// What may stand for the sparsity of a layer that has none.
const DENSE: [&str; 6] = ["dense", "none", "no", "-", "0", "0%"];

impl Context<'_> {
    /// The sparsity that a cell gives its layer, if it does.
    pub fn sparsity(&self, column: usize, cell: &Cell) -> Result<Option<Sparsity>, Diagnostic> {
        let pattern = match self.header.extra(column) {
            Some(Extra::Sparsity) => ratio(without_seconds(&cell.text)),
            Some(Extra::Blank) => ratio(&cell.text),
            _ => None,
        };
        let pattern = pattern.filter(|&[kept, of]| kept != of || kept == 0);
        let pattern = pattern.map(|[kept, of]| Sparsity::new(kept.into(), of.into()));
        pattern.transpose().map_err(|cause| Diagnostic::error(cause).at(cell.span))
    }

    /// The warning for a cell, if it needs one. `value` is its whole number, if it has one.
    pub fn judge(
        &self,
        column: usize,
        cell: &Cell,
        value: Option<u32>,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        let Some(extra) = self.header.extra(column) else { return Ok(None) };
        let text = &cell.text;
        let heading = self.header.headings.get(column).map_or("", |heading| &heading.text);
        let refuse =
            |message: String, help: &str| Err(Diagnostic::error(message).at(cell.span).help(help));
        let warn = |message: String| Ok(Some(Diagnostic::warning(message).at(cell.span)));
        let as_note = "if the column changes nothing, put `note` in its heading";
        let unmodelled = || {
            let help = format!("work it into the layer's sizes or rows; {as_note}");
            refuse(format!("a topology cannot model `{heading}` of `{text}`"), &help)
        };
        let precedes_sizes = self.header.sizes.iter().all(|&size| column < size);
        match (extra, ratio(text)) {
            (Extra::Note, _) => Ok(None),
            (Extra::Blank, Some(_)) => Ok(None),
            (Extra::Unknown, Some(_)) => refuse(
                format!("`{text}` under `{heading}` may be a sparsity"),
                &format!("if it is, head the column `Sparsity`; {as_note}"),
            ),
            (Extra::Sparsity, _) if ratio(without_seconds(text)).is_some() => Ok(None),
            (Extra::Sparsity, _) if DENSE.contains(&&*text.to_lowercase()) => Ok(None),
            (Extra::Sparsity, _) => refuse(
                format!("`{text}` is no sparsity of the form N:M"),
                "write it as in `2:4`, or `1:1` for a dense layer",
            ),
            (Extra::Setting(harmless), _) => {
                let word = value.map_or(text.to_lowercase(), |value| value.to_string());
                // There may be one for each axis, as in `(1, 1)`.
                let mut parts = word.trim_matches(['(', ')', '[', ']']).split([',', 'x', '×']);
                let is_harmless = |part: &str| {
                    harmless.split(' ').any(|it| it == part.trim().trim_end_matches(".0"))
                };
                if parts.all(is_harmless) { Ok(None) } else { unmodelled() }
            }
            (Extra::Unknown, _) if names_variant(text) => unmodelled(),
            (Extra::Output(axis), _) => match self.layer.output(axis).zip(value) {
                Some((fits, value)) if !fits.contains(&value.into()) => refuse(
                    format!("`{heading}` is {value}, but the layer's sizes give {}", fits.end()),
                    "the input's height and width must include any padding",
                ),
                _ => Ok(None),
            },
            _ if !is_numeric(text) => warn(format!("column {} is ignored", column + 1)),
            // The rows are numbered, as pandas does it.
            (Extra::Blank, _) if precedes_sizes => Ok(None),
            (Extra::Blank, _) if value == Some(self.implied(column)) => Ok(None),
            (Extra::Blank, _) => refuse(
                format!("`{text}` lies in column {}, which has no heading", column + 1),
                "head the column, as in `Stride W` or `note`, or take the comma out of a size",
            ),
            (Extra::Unknown, _) => {
                refuse(format!("cannot tell what `{heading}` of `{text}` does to a layer"), as_note)
            }
        }
    }

    /// The number that changes nothing in a column without a heading. SCALE-Sim 2 takes one after
    /// the stride for that along the width.
    fn implied(&self, column: usize) -> u32 {
        let follows_stride = self.header.kind == LayerKind::Conv
            && self.header.sizes.len() == STRIDE + 1
            && column == self.header.sizes[STRIDE] + 1;
        if follows_stride { self.sizes[STRIDE] } else { 1 }
    }
}

/// A spreadsheet takes `2:4` for a time of day, and may save it as `2:04:00` or `2:04 AM`.
fn without_seconds(text: &str) -> &str {
    let time = text.trim_end_matches(" AM");
    time.strip_suffix(":00").filter(|rest| rest.contains(':')).unwrap_or(time)
}

/// As in `2:4`.
fn ratio(text: &str) -> Option<[u32; 2]> {
    let (kept, of) = text.split_once(':')?;
    Some([kept.trim().parse().ok()?, of.trim().parse().ok()?])
}
