//! The checks of the scalar core: registers that nothing set, and floats that stop being finite.

use tensim_isa::BinaryOp::{Sub, Xor};
use tensim_isa::instr::Reg;
use tensim_isa::op::Registers;
use tensim_isa::{Instr, Program, num};

use super::Problem;

/// Sets of registers, a bit for each.
pub struct Scalars {
    /// What each instruction reads, and what it sets.
    uses: Vec<(u64, u64)>,
    /// Of each core.
    set: Vec<u64>,
}

impl Scalars {
    pub fn new(program: &Program, cores: usize) -> Self {
        let add = |set, reg: Reg| set | 1 << reg.0;
        let uses = program.code.iter().map(|instr| {
            // `xor r1, r1, r1` only clears.
            let clears = match instr {
                Instr::Scalar { op: Xor | Sub, ty, a, b, .. } => a == b && ty.is_integer(),
                _ => false,
            };
            let reads = instr.inputs().filter(|_| !clears).flat_map(|(_, field)| field.registers());
            (reads.fold(0, add), instr.result().into_iter().fold(0, add))
        });
        let preset = program.arguments.iter().map(|argument| argument.register);
        Self { uses: uses.collect(), set: vec![preset.fold(0, add); cores] }
    }

    /// Takes note of an instruction. A register is reported once, at its first read.
    #[inline]
    pub fn first_unset(&mut self, core: usize, pc: usize) -> Option<Reg> {
        let (reads, sets) = self.uses[pc];
        let unset = reads & !self.set[core];
        self.set[core] |= sets | unset & unset.wrapping_neg();
        (unset != 0).then(|| Reg(unset.trailing_zeros() as u8))
    }
}

/// The problem, if `instr` is about to make an infinity or NaN of finite operands.
#[inline]
pub fn nonfinite(instr: &Instr, registers: &impl Registers) -> Option<Problem> {
    let finite =
        |value, dtype| registers.value(value, dtype).ok()?.filter(|&it| num::is_finite(it, dtype));
    let (dtype, bits, from, operands): (_, _, _, &[u64]) = match *instr {
        Instr::Scalar { op, ty, a, b, .. } if ty.is_float() => {
            let [a, b] = [finite(a, ty)?, finite(b, ty)?];
            (ty, op.apply(ty, a, b), ty, &[a, b])
        }
        Instr::Cast { to, from, round, sat, src, .. } if to.is_float() => {
            let src = finite(src, from)?;
            (to, num::convert(src, from, to, round, sat), from, &[src])
        }
        _ => return None,
    };
    (!num::is_finite(bits, dtype)).then(|| {
        let operands = operands.iter().map(|&it| num::text(it, from)).collect();
        Problem::Nonfinite { dtype, index: vec![], value: num::text(bits, dtype), operands }
    })
}
