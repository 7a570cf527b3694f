//! What the scout makes of a tensor operation: its guards, and its part of the fingerprint.

use std::cell::Cell;
use std::hash::{BuildHasher, Hasher};

use rustc_hash::FxBuildHasher;
use tensim_isa::instr::{Int, Reg, Source, TReg, Value};
use tensim_isa::op::{Invalid, Registers};
use tensim_isa::{DType, Descriptor, Instr, Memory, Op};

use super::Scout;
use crate::exec::registers::RegisterFile;

impl Scout<'_> {
    /// The operation is not checked, but for its addresses in DRAM: whatever is skipped is otherwise
    /// the same as something that a core has executed.
    pub(super) fn operation(&mut self, place: usize, instr: &Instr) -> Option<()> {
        let registers = Noting { registers: &self.registers, ints: Cell::new(0) };
        let op = Op::resolve(instr, &registers).ok()??;
        let (slopes, data) = (&mut self.slopes, instr.data());
        let mut ints = registers.ints.get();
        while ints != 0 {
            slopes.fix(slopes.of(Reg(ints.trailing_zeros() as u8)));
            ints &= ints - 1;
        }
        for (source, operand) in data[1..].iter().zip(&op.sources) {
            if let Some(Source::Scalar(value @ Value::Reg(_))) = *source {
                slopes.read(value, operand.dtype(), &self.registers);
            }
        }
        let names = data.iter().filter_map(|it| match it {
            Some(Source::Tensor(reg)) => Some(*reg),
            _ => None,
        });
        let mut hash = FxBuildHasher.hash_one((op.window, op.groups, op.blocks, op.sparsity));
        for (name, operand) in names.zip(op.uses()) {
            let Descriptor { memory, mut address, bit, dtype, ref shape, ref strides } =
                *operand.tensor;
            let (slope, span) = (slopes.of_address(name), operand.tensor.span());
            if memory != Memory::Dram {
                slopes.fix(slope);
            } else if !span.is_empty() {
                let writes = operand.access.writes();
                let room = self.fences.around(&span, writes, self.machine.size(memory))?;
                let starts = room.start as i64..=(room.end - (span.end - span.start)) as i64;
                slopes.guard(span.start as i64, slope, starts);
                let first = self.touches.note(place, slope[0], span, writes);
                address = address.wrapping_sub(first - first % self.alignment);
            } else {
                address = 0;
            }
            let tensor = (memory, address, bit, dtype, shape, strides);
            hash = FxBuildHasher.hash_one((hash, operand.name, tensor));
        }
        self.fingerprint.write_u64(hash);
        self.counts[1] += 1;
        Some(())
    }
}

/// Notes the registers from which an operation reads numbers that shape its work, a bit for each.
struct Noting<'a> {
    registers: &'a RegisterFile,
    ints: Cell<u64>,
}

impl Registers for Noting<'_> {
    fn scalar(&self, reg: Reg) -> Option<i64> {
        self.registers.scalar(reg)
    }

    fn float_type(&self, reg: Reg) -> Option<DType> {
        self.registers.float_type(reg)
    }

    fn descriptor(&self, reg: TReg) -> Option<&Descriptor> {
        self.registers.descriptor(reg)
    }

    fn int(&self, int: Int) -> Result<i64, Invalid> {
        self.ints.set(self.ints.get() | int.reg.map_or(0, |reg| 1 << reg.0));
        self.registers.int(int)
    }
}
