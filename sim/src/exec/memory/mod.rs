//! The machine's memories, and binding an operation's descriptors to the host's bytes.
//!
//! An operand is used where it lies. Only one of a packed type, one that crosses extents, or a source
//! that `dst` would overwrite, is staged through a dense copy.

mod bank;
mod loans;
mod packed;

use std::mem;
use std::ops::Range;

use arrayvec::ArrayVec;
use bytes::Bytes;
use tensim_isa::instr::{MAX_OPERANDS, MAX_SOURCES};
use tensim_isa::op::Operand;
use tensim_isa::{Descriptor, Memory, Op, Tensor};

pub use self::bank::Data;
use self::bank::{Bank, Extent};
use self::loans::Loan;
pub use self::packed::as_plain_bytes;
use super::Cause;
use super::copy::copy;
use super::per_memory::PerMemory;
use super::view::{Bound, Layout, View, ViewMut};

/// The bytes of address space that the host maps at a time, outside symbols.
pub const BLOCK: usize = 16 << 20;

pub struct Memories {
    banks: PerMemory<Bank>,
    loans: PerMemory<Vec<Loan>>,
    /// Staging space for the sources and `dst`, kept between operations.
    stages: [Vec<u8>; MAX_OPERANDS],
}

/// Where the bytes of a source are.
enum Home {
    Dst,
    Stage,
    Memory(Memory, Range<usize>),
    Lent(Bytes),
}

impl Memories {
    pub fn new(sizes: [u64; Memory::ALL.len()], cores: usize, block: usize) -> Self {
        let banks = PerMemory::new(cores, |it| Bank::new(sizes[it as usize] as usize, block));
        Self { banks, loans: PerMemory::new(cores, |_| Vec::new()), stages: Default::default() }
    }

    /// From now on, the scratchpads are this core's.
    pub fn turn_to(&mut self, core: usize) {
        self.banks.turn_to(core);
        self.loans.turn_to(core);
    }

    /// Gives a symbol a free range of DRAM as one extent, which starts as `data`.
    pub fn reserve(&mut self, address: usize, len: usize, data: Data) {
        if len > 0 {
            self.bank(Memory::Dram).insert(Extent { range: address..address + len, data });
        }
    }

    /// Takes what a [reserved](Self::reserve) range holds, without copying it.
    pub fn take(&mut self, address: usize, len: usize) -> Result<Bytes, Cause> {
        if len == 0 { Ok(Bytes::new()) } else { self.bank(Memory::Dram).open(address).take() }
    }

    /// Swaps `data` with what a [reserved](Self::reserve) range holds.
    pub fn exchange(&mut self, address: usize, len: usize, data: &mut Data) {
        if len > 0 {
            mem::swap(&mut self.bank(Memory::Dram).open(address).data, data);
        }
    }

    /// Writes `values`, which have the type and shape of `place`.
    pub fn copy_in(&mut self, place: &Descriptor, values: &Tensor) -> Result<(), Cause> {
        if place.is_empty() {
            return Ok(());
        }
        let dense = Descriptor::dense(place.memory, 0, place.dtype, &place.shape);
        self.write(place, View { layout: &Layout::new(&dense, 0), bytes: &values.unpacked() })
    }

    /// The one element at `place`.
    pub fn get(&mut self, place: &Descriptor) -> Result<u64, Cause> {
        let mut bytes = [0; 8];
        let layout = &Layout::broadcast(place.dtype, &ArrayVec::new());
        self.read(place, &mut ViewMut { layout, bytes: &mut bytes })?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// All the elements of a tensor that lies within its memory, in row-major order.
    pub fn copy_out(&mut self, tensor: &Descriptor) -> Result<Tensor, Cause> {
        let dense = Descriptor::dense(tensor.memory, 0, tensor.dtype, &tensor.shape);
        let (len, mut bytes) =
            (dense.elements().saturating_mul(dense.dtype.alignment()) as usize, Vec::new());
        bytes.try_reserve_exact(len).map_err(|_| Cause::HostMemory(len))?;
        bytes.resize(len, 0);
        if len > 0 {
            self.read(tensor, &mut ViewMut { layout: &Layout::new(&dense, 0), bytes: &mut bytes })?;
        }
        Ok(Tensor::from_unpacked(tensor.dtype, tensor.shape.to_vec(), bytes)
            .expect("the bytes are dense"))
    }

    pub fn set(&mut self, place: &Descriptor, bits: u64) -> Result<(), Cause> {
        let layout = &Layout::broadcast(place.dtype, &ArrayVec::new());
        self.write(place, View { layout, bytes: &bits.to_le_bytes() })
    }

    /// Calls `work` with the operands of a valid operation whose `dst` is not empty.
    pub fn bind(
        &mut self,
        op: &Op<'_>,
        work: impl FnOnce(Bound<'_>) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        // Staging a whole table would cost far more than the few rows that are picked from it.
        if let Some(table) = op.uses().find(|it| it.picks.is_some() && !it.tensor.is_empty()) {
            self.bank(table.tensor.memory).join(&span(table.tensor))?;
        }
        let mut stages = mem::take(&mut self.stages);
        let [source_stages @ .., dst_stage] = &mut stages;
        let (memory, target) = (op.dst.memory, span(op.dst));
        self.end_loans(op)?;
        let direct = !op.dst.dtype.is_packed() && self.bank(memory).prepare(&target, true)?;
        let layout = &if direct {
            Layout::new(op.dst, target.start)
        } else {
            self.stage(op.dst, dst_stage)?
        };
        let mut homes = ArrayVec::<_, MAX_SOURCES>::new();
        for (&operand, stage) in op.sources.iter().zip(source_stages.iter_mut()) {
            homes.push(self.settle(operand, op, layout, stage)?);
        }

        // The sources may lie on either side of `dst` in its own extent.
        let extent = self.bank(memory).open(target.start);
        let (range, mut data) = match direct {
            true => (extent.range.clone(), mem::take(&mut extent.data)),
            false => (0..0, Data::Untouched),
        };
        let (below, bytes, above): (&[u8], _, &[u8]) = if direct {
            let (below, rest) = data.bytes_mut().split_at_mut(target.start - range.start);
            let (bytes, above) = rest.split_at_mut(target.len());
            (below, bytes, above)
        } else {
            (&[], &mut dst_stage[..], &[])
        };
        let sources = homes.iter().zip(&*source_stages).map(|((home, layout), stage)| {
            let (base, bytes, span) = match home {
                Home::Dst => return None,
                Home::Stage => return Some(View { layout, bytes: stage }),
                Home::Lent(bytes) => return Some(View { layout, bytes }),
                Home::Memory(home, span) if *home != memory || !range.contains(&span.start) => {
                    let extent = self.banks[*home].opened(span.start);
                    (extent.range.start, extent.bytes(), span)
                }
                Home::Memory(_, span) if span.start < target.start => (range.start, below, span),
                Home::Memory(_, span) => (target.end, above, span),
            };
            Some(View { layout, bytes: &bytes[span.start - base..] })
        });
        let result = work(Bound { sources: sources.collect(), dst: ViewMut { layout, bytes } });

        if direct {
            self.bank(memory).open(target.start).data = data;
        } else {
            self.write(op.dst, View { layout, bytes: dst_stage })?;
        }
        self.stages = stages;
        result
    }

    /// Makes a source ready to be read while `op` writes its `dst`.
    fn settle(
        &mut self,
        operand: Operand<'_>,
        op: &Op<'_>,
        dst: &Layout,
        stage: &mut Vec<u8>,
    ) -> Result<(Home, Layout), Cause> {
        let tensor = match operand {
            Operand::Tensor(tensor) => tensor,
            Operand::Scalar(dtype, bits) => {
                stage.splice(..stage.len().min(8), bits.to_le_bytes());
                return Ok((Home::Stage, Layout::broadcast(dtype, &dst.shape)));
            }
        };
        let (source, target) = (span(tensor), span(op.dst));
        if let Some(loan) = self.loans[tensor.memory].iter().find(|loan| loan.overlaps(&source)) {
            match loan.serve(tensor) {
                Some(layout) => return Ok((Home::Lent(loan.bytes.clone()), layout)),
                None => self.repay(tensor.memory, &source)?,
            }
        }
        let clashes = tensor.memory == op.dst.memory
            && source.start < target.end
            && target.start < source.end;
        if source.is_empty() {
            Ok((Home::Stage, Layout::new(tensor, 0)))
        } else if clashes && tensor == op.dst && op.is_elementwise() {
            Ok((Home::Dst, dst.clone()))
        } else if !clashes
            && !tensor.dtype.is_packed()
            && self.bank(tensor.memory).prepare(&source, false)?
        {
            let layout = Layout::new(tensor, source.start);
            Ok((Home::Memory(tensor.memory, source), layout))
        } else {
            Ok((Home::Stage, self.stage(tensor, stage)?))
        }
    }

    /// Copies `tensor` to the start of `stage`.
    fn stage(&mut self, tensor: &Descriptor, stage: &mut Vec<u8>) -> Result<Layout, Cause> {
        let (layout, len) = Layout::new(tensor, 0).packed();
        let growth = len.saturating_sub(stage.len());
        stage.try_reserve(growth).map_err(|_| Cause::HostMemory(len))?;
        stage.resize(stage.len() + growth, 0);
        self.read(tensor, &mut ViewMut { layout: &layout, bytes: stage })?;
        Ok(layout)
    }

    fn read(&mut self, tensor: &Descriptor, to: &mut ViewMut<'_>) -> Result<(), Cause> {
        self.repay(tensor.memory, &span(tensor))?;
        if tensor.dtype.is_packed() {
            return packed::read(self.bank(tensor.memory), tensor, to);
        }
        self.bank(tensor.memory).visit(tensor, to.layout, &mut |extent, layout, part| {
            let to = &mut ViewMut { layout: part, bytes: to.bytes };
            match extent.bytes() {
                [] => copy(
                    to,
                    View { layout: &Layout::broadcast(part.dtype, &part.shape), bytes: &[0; 8] },
                ),
                bytes => copy(to, View { layout, bytes }),
            }
            Ok(())
        })
    }

    fn write(&mut self, tensor: &Descriptor, from: View<'_>) -> Result<(), Cause> {
        self.repay(tensor.memory, &span(tensor))?;
        if tensor.dtype.is_packed() {
            return packed::write(self.bank(tensor.memory), tensor, from);
        }
        self.bank(tensor.memory).visit(tensor, from.layout, &mut |extent, layout, part| {
            extent.prepare(true)?;
            copy(
                &mut ViewMut { layout, bytes: extent.data.bytes_mut() },
                View { layout: part, ..from },
            );
            Ok(())
        })
    }

    fn bank(&mut self, memory: Memory) -> &mut Bank {
        &mut self.banks[memory]
    }
}

fn span(tensor: &Descriptor) -> Range<usize> {
    let span = tensor.span();
    span.start as usize..span.end as usize
}
