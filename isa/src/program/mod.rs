//! A program for the machine: its code, its data, and what reports need to know about its source.

mod anchor;
mod tbin;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;

use crate::{DType, Descriptor, Instr, Memory};

pub use anchor::Named;
pub use tbin::{MAGIC, TbinError};
pub use validate::{Part, Violation};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub code: Vec<Instr>,
    /// Where each instruction of `code` came from.
    pub origins: Vec<Origin>,
    /// The source files that `origins` refer to, each once.
    pub files: Vec<String>,
    /// The layers that `origins` refer to.
    pub layers: Vec<Layer>,
    /// The named tensors in DRAM. No two overlap.
    pub symbols: Vec<Symbol>,
    /// Named working space, in any memory. Buffers that are never live together may overlap.
    pub buffers: Vec<Buffer>,
    /// What an instruction's address is counted from, by its index in `code`.
    pub anchors: BTreeMap<usize, Named>,
    pub needs: Needs,
    /// What a compiled program's source asks for. Assembly has none: what it executes counts.
    pub workload: Option<Workload>,
}

/// The code alone, an instruction to a line. The disassembler writes all of a program.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.code.iter().enumerate().try_for_each(|(pc, instr)| writeln!(f, "{pc:>5}  {instr}"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// An index into [`Program::files`].
    pub file: u32,
    /// Counted from 1; 0 where the source has no lines.
    pub line: u32,
    /// An index into [`Program::layers`].
    pub layer: u32,
}

/// A part of the program that the report lists on its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layer {
    pub name: String,
    /// The names of the statements or nodes that were fused into it.
    pub sources: Vec<String>,
    /// Its share of [`Workload::macs`]; unused without a workload.
    pub macs: u64,
}

/// A dense row-major tensor in DRAM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub role: Role,
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub address: u64,
}

impl Symbol {
    pub fn bytes(&self) -> u64 {
        self.dtype.bytes_of(&self.shape)
    }

    pub fn place(&self) -> Descriptor {
        Descriptor::dense(Memory::Dram, self.address, self.dtype, &self.shape)
    }
}

/// Working space that starts undefined. Only checks and debugging know of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// Another buffer may have it too, as one in another block of the tensor IR.
    pub name: String,
    pub place: Descriptor,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Given by the user. If it holds indices, random values are drawn from `0..below`.
    Input { below: Option<u64> },
    /// Starts at zero, and is returned to the user. Unless it `keeps_zeros`, the program means to
    /// write all of it.
    Output { keeps_zeros: bool },
    /// Starts as these bytes. Without them, the program can only be timed.
    Constant(Option<Bytes>),
    /// Working space that starts at zero.
    Zeroed,
}

impl Role {
    pub fn is_output(&self) -> bool {
        matches!(self, Self::Output { .. })
    }
}

/// What a machine must have. It is checked before the program starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// Bytes of each memory, in the order of [`Memory::ALL`].
    pub bytes: [u64; Memory::ALL.len()],
    /// The operand types that the matrix unit must take, in order and each once.
    pub matrix_types: Vec<DType>,
}

/// The work that no schedule can avoid, from which the report takes its lower bound.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    /// The live multiply-adds of the source's products, by operand type.
    pub macs: Vec<(DType, u64)>,
    /// The input, constant and output bytes that must be touched.
    pub bytes: u64,
}
