//! Anchors: the tensor or buffer that an address is counted from.
//!
//! `dram[k + r3]` is only a number once it is assembled, and may land in the tensor after `k`. Its
//! anchor says that `k` was meant. No anchor changes what a program does.

use super::Program;
use crate::instr::Value;
use crate::{BinaryOp, Descriptor, Instr, Memory, Number};

/// An index into [`Program::symbols`] or [`Program::buffers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Named {
    Symbol(u32),
    Buffer(u32),
}

impl Program {
    /// The name and the place of a symbol or a buffer, if the program has it.
    pub fn find(&self, named: Named) -> Option<(&str, Descriptor)> {
        match named {
            Named::Symbol(at) => {
                self.symbols.get(at as usize).map(|it| (&*it.name, self.place(it)))
            }
            Named::Buffer(at) => {
                self.buffers.get(at as usize).map(|it| (&*it.name, it.place.clone()))
            }
        }
    }

    /// Every symbol, then every buffer.
    pub fn named(&self) -> impl Iterator<Item = Named> + use<> {
        let [symbols, buffers] = [self.symbols.len(), self.buffers.len()].map(|len| 0..len as u32);
        symbols.map(Named::Symbol).chain(buffers.map(Named::Buffer))
    }
}

impl Instr {
    /// Whether it has one constant that could be counted from `anchor`, which lies in `memory`: in
    /// its address operand, or as the only number that it moves, adds or subtracts.
    ///
    /// A symbol's name in an address of another memory assembles, and is left to the checks.
    pub fn takes_anchor(&self, anchor: Named, memory: Memory) -> bool {
        match *self {
            Self::Tensor { address, .. }
            | Self::Load { address, .. }
            | Self::Store { address, .. } => {
                address.memory == memory || matches!(anchor, Named::Symbol(_))
            }
            Self::Move { ty, src: Value::Imm(Number::Int(_)), .. } => ty.is_integer(),
            Self::Scalar { op: BinaryOp::Add | BinaryOp::Sub, ty, a, b, .. } => {
                let is_one_number = matches!(
                    [a, b],
                    [Value::Reg(_), Value::Imm(Number::Int(_))]
                        | [Value::Imm(Number::Int(_)), Value::Reg(_)]
                );
                ty.is_integer() && is_one_number
            }
            _ => false,
        }
    }
}
