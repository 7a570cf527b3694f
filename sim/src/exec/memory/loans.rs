//! Loads that have moved no byte yet: their tiles are read where they lie in an input or a constant.
//!
//! Most weights are loaded, multiplied once and overwritten. A *loan* is repaid, by making the copy
//! after all, only if its tile is written in part, or is read in a way that its source cannot serve.

use std::ops::Range;

use bytes::Bytes;
use tensim_isa::op::Use;
use tensim_isa::{Descriptor, Instr, Memory, Op};

use super::{Data, Extent, Memories, span};
use crate::exec::Cause;
use crate::exec::view::{Layout, View};

/// A smaller tile is copied as quickly as it is lent.
const LEAST_BYTES: u64 = 4096;
/// The most loans in a scratchpad. Every operand is compared with each.
const MOST: usize = 16;

pub struct Loan {
    /// It has no gaps.
    tile: Descriptor,
    span: Range<usize>,
    /// Shared bytes never change: whoever writes there gets a copy.
    pub bytes: Bytes,
    layout: Layout,
}

impl Memories {
    /// Does a valid load as a loan, if it can, and gives its source.
    pub fn lend(&mut self, op: &Op<'_>) -> Result<Option<View<'_>>, Cause> {
        let (Instr::LoadV { .. }, tile) = (op.instr, op.dst) else { return Ok(None) };
        if tile.dtype.is_packed() || tile.bytes() < LEAST_BYTES || !has_no_gaps(tile) {
            return Ok(None);
        }
        let (source, read) = (op.source(0), span(op.source(0)));
        let Extent { range, data: Data::Shared(bytes) } = self.bank(source.memory).open(read.start)
        else {
            return Ok(None);
        };
        if read.end > range.end {
            return Ok(None);
        }
        let (bytes, layout) =
            (bytes.slice(read.start - range.start..), Layout::new(source, read.start));
        self.overwrite(tile);
        self.repay(tile.memory, &span(tile))?;
        if self.loans[tile.memory].len() == MOST {
            self.repay(tile.memory, &self.loans[tile.memory][0].span.clone())?;
        }
        let loans = &mut self.loans[tile.memory];
        loans.push(Loan { tile: tile.clone(), span: span(tile), bytes, layout });
        Ok(loans.last().map(Loan::view))
    }

    /// Forgets the loans that lie within a tensor without gaps, which is about to be written.
    fn overwrite(&mut self, tensor: &Descriptor) {
        let Range { start, end } = span(tensor);
        self.loans[tensor.memory].retain(|loan| loan.span.start < start || loan.span.end > end);
    }

    /// Makes the copies of the loans that overlap `span`.
    #[inline]
    pub(super) fn repay(&mut self, memory: Memory, span: &Range<usize>) -> Result<(), Cause> {
        while let Some(index) = self.loans[memory].iter().position(|loan| loan.overlaps(span)) {
            let loan = self.loans[memory].remove(index);
            self.write(&loan.tile, loan.view())?;
        }
        Ok(())
    }

    /// Ends the loans that an operation's `dst` overlaps.
    #[inline]
    pub(super) fn end_loans(&mut self, op: &Op<'_>) -> Result<(), Cause> {
        let (memory, target) = (op.dst.memory, span(op.dst));
        if self.loans[memory].iter().any(|loan| loan.overlaps(&target)) {
            let reads =
                |it: Use| it.access.reads() && it.tensor.memory == memory || it.picks.is_some();
            if has_no_gaps(op.dst) && !op.dst.dtype.is_packed() && !op.uses().any(reads) {
                self.overwrite(op.dst);
            }
            self.repay(memory, &target)?;
        }
        Ok(())
    }
}

/// Of a tensor that does not overlap itself.
fn has_no_gaps(tensor: &Descriptor) -> bool {
    tensor.bytes() == span(tensor).len() as u64
}

impl Loan {
    fn view(&self) -> View<'_> {
        View { layout: &self.layout, bytes: &self.bytes }
    }

    pub fn overlaps(&self, span: &Range<usize>) -> bool {
        self.span.start < span.end && span.start < self.span.end
    }

    /// Where an operand that overlaps the tile lies in the source, if strides can say that.
    pub fn serve(&self, operand: &Descriptor) -> Option<Layout> {
        let (wanted, tile) = (span(operand), Layout::new(&self.tile, self.span.start));
        let is_within = self.span.start <= wanted.start && wanted.end <= self.span.end;
        (is_within && operand.dtype == self.tile.dtype).then_some(())?;
        let mut layout = Layout::new(operand, self.span.start);
        if tile.steps == self.layout.steps {
            layout.offset = self.layout.offset + layout.offset - tile.offset;
            return Some(layout);
        }
        // Otherwise each of its dimensions must be the start of one of the tile's.
        (operand.address == self.tile.address).then_some(())?;
        let mut free = tile.steps;
        for (step, &len) in layout.steps.iter_mut().zip(&layout.shape).filter(|it| *it.0 != 0) {
            let dim = (0..free.len()).find(|&dim| free[dim] == *step && tile.shape[dim] >= len)?;
            (*step, free[dim]) = (self.layout.steps[dim], 0);
        }
        Some(Layout { offset: self.layout.offset, ..layout })
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use tensim_isa::DType;
    use tensim_isa::instr::TReg;
    use tensim_isa::op::Operand;

    use super::*;
    use crate::exec::copy::copy;

    const SIZE: u64 = 1 << 17;

    /// Few places and shapes, so that tiles often meet exactly, turned or in part.
    fn tile(rng: &mut Rng, memory: Memory, [rows, columns]: [u64; 2]) -> Descriptor {
        let address = 4096 * rng.u64(..4) + [0, 0, 0, 64][rng.usize(..4)];
        let strides = match rng.u8(..6) {
            0 => [1, rows as i64],
            1 => [128, 1],
            _ => [columns as i64, 1],
        };
        let dense = Descriptor::dense(memory, address, DType::U8, &[rows, columns]);
        Descriptor { strides: strides.into_iter().collect(), ..dense }
    }

    #[test]
    fn lending_changes_no_byte() {
        let (rng, [dst, src]) = (&mut Rng::with_seed(1), [TReg(0); 2]);
        let (load, moved) = (
            Instr::LoadV { to: Memory::NBin, from: Memory::Dram, dst, src },
            Instr::MoveV { dst, src },
        );
        let constant = Bytes::from_iter((0..SIZE).map(|_| rng.u8(..)));
        let (mut loans, mut served) = (0, 0);
        for _ in 0..200 {
            let [mut lending, mut copying] =
                [(); 2].map(|()| Memories::new([SIZE; 4], 1, SIZE as usize));
            for memories in [&mut lending, &mut copying] {
                memories.reserve(0, SIZE as usize, Data::Shared(constant.clone()));
            }
            for _ in 0..12 {
                let shape = [[64, 64], [64, 128], [128, 64], [32, 64]][rng.usize(..4)];
                let (instr, to, from) = match rng.u8(..20) {
                    0 => (&moved, Memory::Dram, Memory::NBin),
                    1..4 => (&moved, Memory::NBin, Memory::NBin),
                    4..11 => (&moved, Memory::Sb, Memory::NBin),
                    _ => (&load, Memory::NBin, Memory::Dram),
                };
                let [to, from] = [to, from].map(|memory| tile(rng, memory, shape));
                let op = Op::new(instr, &to, &[Operand::Tensor(&from)]);
                let run = |memories: &mut Memories| {
                    memories.bind(&op, |mut bound| {
                        bound.sources[0].into_iter().for_each(|it| copy(&mut bound.dst, it));
                        Ok(())
                    })
                };
                run(&mut copying).unwrap();
                if lending.lend(&op).unwrap().is_some() {
                    loans += 1;
                } else {
                    run(&mut lending).unwrap();
                    let is_left = |loan: &Loan| loan.overlaps(&span(&from));
                    served += usize::from(lending.loans[from.memory].iter().any(is_left));
                }
            }
            for memory in [Memory::Dram, Memory::NBin, Memory::Sb] {
                let all = Descriptor::dense(memory, 0, DType::U8, &[1 << 15]);
                assert!(lending.copy_out(&all).unwrap() == copying.copy_out(&all).unwrap());
            }
        }
        assert!(loans > 400 && served > 20, "{loans} loans, of which {served} were read");
    }
}
