//! Keeps each access to DRAM within one declared tensor, and stores out of constants.
//!
//! Bytes that belong to no tensor are free for any use. This needs no values, so a run for timing
//! faults at the same instruction.

use std::ops::Range;

use tensim_isa::program::{Role, Symbol};
use tensim_isa::{Descriptor, Memory, Op};

use super::Cause;

pub struct Fences<'a> {
    /// The tensors that have bytes, by address.
    tensors: Vec<(Range<u64>, &'a Symbol)>,
}

impl<'a> Fences<'a> {
    pub fn new(symbols: &'a [Symbol]) -> Self {
        let placed = symbols.iter().map(|it| (it.address..it.address + it.bytes(), it));
        let mut tensors: Vec<_> = placed.filter(|(extent, _)| !extent.is_empty()).collect();
        tensors.sort_by_key(|(extent, _)| extent.start);
        Self { tensors }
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
        let Some((extent, symbol)) = self.tensors.get(first).filter(|it| it.0.start < span.end)
        else {
            return Ok(());
        };
        if span.start < extent.start || span.end > extent.end {
            // Blame the tensor that the transfer was aimed at, also if it runs backwards out of it.
            let aimed_at = self.tensors[first..].iter().find(|it| it.0.contains(&place.address));
            let (extent, symbol) = aimed_at.unwrap_or(&self.tensors[first]);
            Err(Cause::Overrun { name: symbol.name.clone(), extent: extent.clone(), span })
        } else if write && matches!(symbol.role, Role::Constant(_)) {
            Err(Cause::StoreToConstant(symbol.name.clone()))
        } else {
            Ok(())
        }
    }
}
