//! The instructions that touch nothing but registers: arithmetic, control flow and `tensor`.
//!
//! One that faults changes no register, so a fault shows the operands as they were read.

use tensim_isa::instr::{Target, Value};
use tensim_isa::op::{Invalid, Registers};
use tensim_isa::{BinaryOp, DType, Descriptor, Instr, Number, num};

use super::Cause;
use super::registers::RegisterFile;

/// What is left to do after [`RegisterFile::execute`].
pub enum Flow {
    Next,
    Jump(Target),
    /// The instruction needs more than registers, and has not been executed.
    Other,
}

impl RegisterFile {
    #[inline(always)]
    pub fn execute(&mut self, instr: &Instr) -> Result<Flow, Cause> {
        match *instr {
            Instr::Jump { target } => return Ok(Flow::Jump(target)),
            Instr::Branch { cond, target } => {
                if !self.is_zero(cond)? {
                    return Ok(Flow::Jump(target));
                }
            }
            Instr::BranchIf { op, ty, a, b, target } => {
                if op.apply(ty, self.known(a, ty)?, self.known(b, ty)?) {
                    return Ok(Flow::Jump(target));
                }
            }
            Instr::Cast { to, from, round, sat, dst, src } => {
                let cast = |bits| num::convert(bits, from, to, round, sat);
                self.set(dst, to, self.read(src, from)?.map(cast));
            }
            Instr::Bitcast { to, from, dst, src } => self.set(dst, to, self.read(src, from)?),
            Instr::Move { ty, dst, src } => self.set(dst, ty, self.read(src, ty)?),
            Instr::Scalar { op, ty, dst, a, b } => {
                let (a, b) = (self.read(a, ty)?, self.read(b, ty)?);
                if matches!(op, BinaryOp::Div | BinaryOp::Rem) && ty.is_integer() && b == Some(0) {
                    return Err(Cause::DivisionByZero);
                } else if !op.accepts(ty) {
                    return Err(Invalid::Undefined(ty).into());
                }
                self.set(dst, ty, a.zip(b).map(|(a, b)| op.apply(ty, a, b)));
            }
            Instr::Test { op, ty, dst, a, b } => {
                let operands = self.read(a, ty)?.zip(self.read(b, ty)?);
                self.set(dst, DType::Bool, operands.map(|(a, b)| op.apply(ty, a, b).into()));
            }
            Instr::Tensor { ty, dst, address, ref shape, ref strides, skip, .. } => {
                self.describe(dst, Descriptor::resolve(ty, address, shape, strides, skip, self)?);
            }
            _ => return Ok(Flow::Other),
        }
        Ok(Flow::Next)
    }

    #[inline(always)]
    pub fn read(&self, value: Value, dtype: DType) -> Result<Option<u64>, Cause> {
        // Nearly every scalar instruction counts or makes an address.
        match (value, dtype) {
            (Value::Reg(reg), DType::I64) if self.float_type(reg).is_none() => {
                Ok(self.scalar(reg).map(|bits| bits as u64))
            }
            (Value::Imm(Number::Int(value)), DType::I64) => Ok(Some(value as u64)),
            _ => Ok(self.value(value, dtype)?),
        }
    }

    /// A value that steers the program.
    #[inline(always)]
    fn known(&self, value: Value, dtype: DType) -> Result<u64, Cause> {
        self.read(value, dtype)?.ok_or_else(|| match value {
            Value::Reg(reg) => Cause::DependsOnData(reg),
            Value::Imm(_) => unreachable!("a number is known"),
        })
    }
}
