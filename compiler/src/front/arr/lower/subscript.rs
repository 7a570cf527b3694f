//! Subscripts. Ranges and whole numbers make a view, from which arrays of indices then pick.

use tensim_diag::Span;
use tensim_isa::DType;

use super::item::{Item, Label, Operand, refusal};
use super::region::wrapped;
use super::{Lowering, Result, error, fail};
use crate::array::{Picks, Value};
use crate::front::arr::ast::Subscript;

pub struct Selection {
    pub view: Value,
    /// `None` unless some subscript is an array.
    pub picks: Option<Picks>,
    /// The arrays of indices, and then what they index.
    pub labels: Vec<Label>,
}

impl Lowering<'_> {
    pub(super) fn index(
        &mut self,
        base: Operand,
        subscripts: &[Subscript],
        span: Span,
    ) -> Result<Item> {
        if let (Item::List(values), [Subscript::One(index)]) = (&base.item, subscripts) {
            let index = self.position(*index, Some(&(values.len() as i64).into()))?.fixed();
            return match index.and_then(|index| values.get(usize::try_from(index).ok()?)) {
                Some(value) => Ok(value.clone().into()),
                None => fail(span, format!("this is not a fixed index within {}", base.item)),
            };
        }
        let Selection { view, picks, labels } = self.select(base, subscripts, span)?;
        let Some(picks) = picks else { return Ok(view.into()) };
        self.outside_region(span, "a gather")?;
        let picked = self.builder.gather_axes(view, picks);
        Ok(picked.map_err(|cause| refusal(cause, span, &labels))?.into())
    }

    pub(super) fn select(
        &mut self,
        base: Operand,
        subscripts: &[Subscript],
        span: Span,
    ) -> Result<Selection> {
        let mut labels = vec![base.label()];
        let (mut view, mut indices) = (base.value()?, Vec::<(usize, Value)>::new());
        if subscripts.len() > view.rank() {
            return fail(span, format!("{} subscripts are too many for {view}", subscripts.len()));
        }
        // From the last, so that the axes still to do keep their numbers.
        for (axis, subscript) in subscripts.iter().enumerate().rev() {
            let size = Some(&view.extent(axis));
            let (result, place) = match subscript {
                Subscript::Range(range) => {
                    let cut = self.run(range, size)?.cut(&mut self.builder, view, axis);
                    (cut, (range.span, String::new()))
                }
                Subscript::One(index) => {
                    let index = self.whole(*index)?;
                    let place = index.label();
                    check_subscript(&index)?;
                    let is_array = |index: &Value| index.dtype().is_some() || index.rank() > 0;
                    if index.item.values().iter().any(is_array) {
                        indices.insert(0, (axis, index.value()?));
                        labels.insert(0, place);
                        continue;
                    }
                    indices.iter_mut().for_each(|(later, _)| *later -= 1);
                    (self.builder.pick(view, axis, &wrapped(index.index()?, size)), place)
                }
            };
            let whole = labels[labels.len() - 1].clone();
            view = result.map_err(|cause| refusal(cause, span, &[place, whole]))?;
        }
        let at = match indices[..] {
            [] => None,
            [_, _, ..] if is_parted(subscripts) => Some(0),
            [(first, _), ..] => Some(first),
        };
        Ok(Selection { view, picks: at.map(|at| Picks { indices, at }), labels })
    }
}

/// Refuses what NumPy takes as a subscript, and this language does not.
fn check_subscript(index: &Operand) -> Result<()> {
    let (message, help) = match &index.item {
        Item::List(_) => ("a list is no subscript", "declare the indices as a `const` array"),
        Item::Value(mask) if mask.dtype() == Some(DType::Bool) => {
            ("indices must be integers, not bool", "`where(mask, a, b)` chooses by a mask")
        }
        _ => return Ok(()),
    };
    Err(error(index.span, message).help(help).into())
}

/// Whether a range stands between two other subscripts. NumPy then puts the indices' axes first.
fn is_parted(subscripts: &[Subscript]) -> bool {
    let is_range = |subscript: &Subscript| matches!(subscript, Subscript::Range(_));
    subscripts.split(is_range).filter(|run| !run.is_empty()).count() > 1
}
