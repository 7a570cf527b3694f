//! What is known of the elements of one variable.

use tensim_diag::Span;
use tensim_isa::Number;

use crate::front::c::prelude::Cause;

/// The most elements of a variable that are kept.
pub const MAX_ELEMENTS: u64 = 1 << 25;

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// As they were at its declaration, where they are known.
    pub dims: Vec<Option<u64>>,
    /// The elements that have been set, in row-major order, up to the last of them.
    pub cells: Vec<Option<Number>>,
    pub rest: Rest,
    /// Where one of `cells` was last set.
    pub set_at: Option<Span>,
}

/// What the elements hold that have not been set.
#[derive(Clone, Copy, Debug, Default)]
pub enum Rest {
    /// What they held when the function was entered.
    #[default]
    Untouched,
    Zero(Number),
    Unknown(Cause, Span),
}

impl Memory {
    /// The place of an element whose subscripts so far give `outer`, and whose next is `index`.
    pub fn place(&self, outer: u64, axis: usize, index: i64) -> Result<u64, Cause> {
        let index = u64::try_from(index).map_err(|_| Cause::Skimmed)?;
        let place = match self.dims.get(axis).copied().flatten() {
            Some(len) if index < len => outer.saturating_mul(len).saturating_add(index),
            None if axis == 0 => index,
            _ => return Err(Cause::Skimmed),
        };
        if place < MAX_ELEMENTS { Ok(place) } else { Err(Cause::Limit) }
    }

    pub fn get(&self, place: u64) -> Option<Number> {
        match (self.cells.get(place as usize), self.rest) {
            (Some(&Some(number)), _) | (_, Rest::Zero(number)) => Some(number),
            _ => None,
        }
    }

    /// `place` is below [`MAX_ELEMENTS`].
    pub fn set(&mut self, place: u64, number: Number, span: Span) {
        let place = place as usize;
        self.cells.resize(self.cells.len().max(place + 1), None);
        (self.cells[place], self.set_at) = (Some(number), Some(span));
    }

    pub fn reset(&mut self, rest: Rest) {
        self.cells.clear();
        self.rest = rest;
    }

    /// Any element may have changed. Values from outside are an input only if they replace none
    /// that the source gives, since some of those may have stayed.
    pub fn forget(&mut self, cause: Cause, span: Span) {
        let rest = match (cause, self.rest) {
            (Cause::Outside | Cause::Lent, Rest::Unknown(old, _)) if old != Cause::Outside => {
                self.rest
            }
            (Cause::Outside, _) if !self.cells.is_empty() => Rest::Unknown(Cause::Lent, span),
            _ => Rest::Unknown(cause, span),
        };
        self.reset(rest);
    }
}
