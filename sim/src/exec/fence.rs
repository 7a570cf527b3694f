//! Keeps each access to DRAM within one declared tensor, and stores out of constants.
//!
//! Bytes that belong to no tensor are free for any use. This needs no values, so a run for timing
//! faults at the same instruction.

use std::ops::Range;

use tensim_isa::program::{Role, Symbol};
use tensim_isa::{Descriptor, Memory, Op};

use super::Cause;

pub struct Fences<'a> {
    symbols: &'a [Symbol],
    /// The bytes and the index of each tensor that has any, by address.
    tensors: Vec<(Range<u64>, usize)>,
}

impl<'a> Fences<'a> {
    pub fn new(symbols: &'a [Symbol]) -> Self {
        let placed = symbols.iter().map(|it| it.address..it.address + it.own_bytes()).zip(0..);
        let mut tensors: Vec<_> = placed.filter(|(extent, _)| !extent.is_empty()).collect();
        tensors.sort_by_key(|(extent, _)| extent.start);
        Self { symbols, tensors }
    }

    /// The index of the tensor that holds an access which has been let through.
    pub fn symbol_at(&self, place: &Descriptor) -> Option<usize> {
        let at = self.tensors.partition_point(|(extent, _)| extent.end <= place.address);
        let (extent, index) = self.tensors.get(at).filter(|_| place.memory == Memory::Dram)?;
        extent.contains(&place.address).then_some(*index)
    }

    /// The addresses within which an access may move without a fault: its tensor, or the free bytes
    /// between two, in a DRAM of `size` bytes. `None` if it faults where it is.
    pub fn around(&self, span: &Range<u64>, write: bool, size: u64) -> Option<Range<u64>> {
        let first = self.tensors.partition_point(|(extent, _)| extent.end <= span.start);
        let room = match self.tensors.get(first) {
            Some((extent, index)) if extent.start < span.end => {
                let is_constant = matches!(self.symbols[*index].role, Role::Constant(_));
                Some(extent.clone()).filter(|_| !(write && is_constant))?
            }
            next => {
                let start = self.tensors[..first].last().map_or(0, |it| it.0.end);
                start..next.map_or(size, |it| it.0.start)
            }
        };
        (room.start <= span.start && span.end <= room.end).then_some(room)
    }

    #[inline]
    pub fn check(&self, op: &Op<'_>) -> Result<(), Cause> {
        op.in_dram().map_or(Ok(()), |it| self.check_access(it.tensor, it.access.writes()))
    }

    #[inline]
    pub fn check_access(&self, place: &Descriptor, write: bool) -> Result<(), Cause> {
        if place.memory != Memory::Dram || place.is_empty() {
            return Ok(());
        }
        let span = place.span();
        let first = self.tensors.partition_point(|(extent, _)| extent.end <= span.start);
        let Some((extent, index)) = self.tensors.get(first).filter(|it| it.0.start < span.end)
        else {
            return Ok(());
        };
        let symbol = &self.symbols[*index];
        if span.start < extent.start || span.end > extent.end {
            // Blame the tensor that the transfer was aimed at, also if it runs backwards out of it.
            let aimed_at = self.tensors[first..].iter().find(|it| it.0.contains(&place.address));
            let (extent, index) = aimed_at.unwrap_or(&self.tensors[first]);
            Err(Cause::Overrun {
                name: self.symbols[*index].name.clone(),
                extent: extent.clone(),
                span,
            })
        } else if write && matches!(symbol.role, Role::Constant(_)) {
            Err(Cause::StoreToConstant(symbol.name.clone()))
        } else {
            Ok(())
        }
    }
}
