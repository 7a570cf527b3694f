//! What an instruction does with each operand that holds data.
//!
//! Validation, hazards, traffic, `--check`, `rle` and the reports read this, so none of them knows
//! an instruction by name.

use super::{Instr, Source, TReg};
use crate::Unit;

/// The most operands that hold data in one instruction, `dst` among them.
pub const MAX_OPERANDS: usize = 9;
pub const MAX_SOURCES: usize = MAX_OPERANDS - 1;

/// One tensor operand of a row, or a scalar that stands for a tensor.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub name: &'static str,
    pub access: Access,
    pub role: OperandRole,
    pub pattern: Pattern,
    pub typing: Typing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Read, then written.
    Update,
}

/// The port through which a unit sees an operand. That decides
/// [where it may lie](crate::Machine::reach).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandRole {
    /// Streams through the unit an element at a time.
    Lane,
    /// A product's left matrix, or a convolution's input; or one of its companions.
    Left,
    /// A product's right matrix, or a convolution's weights; or one of its companions.
    Right,
    /// Each element gathers many terms.
    Sum,
    /// Each element follows from its own index.
    Ramp,
    /// The far end of a transfer, or what rows are picked from.
    Table,
    Indices,
    /// A scale, a bias or a zero point.
    Scale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Whole,
    /// Only the rows that the indices name. The indices are the instruction's last operand.
    Picked,
}

/// The types that an operand may have. A scalar takes the type of the operand that it is like; or
/// else `f64` if it is a float, and otherwise the type of the first source that is a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    Any,
    Float,
    Integer,
    Bool,
    LikeDst,
    /// Like the first source.
    LikeFirst,
}

impl Access {
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    pub fn writes(self) -> bool {
        self != Self::Read
    }

    /// For each pass that it makes over memory, in order, whether that pass writes.
    pub fn passes(self) -> &'static [bool] {
        match self {
            Self::Read => &[false],
            Self::Write => &[true],
            Self::Update => &[false, true],
        }
    }
}

impl Instr {
    /// The operands that are tensors, `dst` first.
    pub fn tensors(&self) -> impl Iterator<Item = (&'static Signature, TReg)> + use<> {
        self.row().signature.iter().zip(self.data()).filter_map(|(signature, given)| match given? {
            Source::Tensor(tensor) => Some((signature, tensor)),
            Source::Scalar(_) => None,
        })
    }

    /// The tensors that it has the matrix unit multiply.
    pub fn matrix_factors(&self) -> impl Iterator<Item = TReg> + use<> {
        let factors = if self.row().unit == Some(Unit::Matrix) { 2 } else { 0 };
        self.tensors().skip(1).take(factors).map(|(_, tensor)| tensor)
    }
}
