//! A program for the machine: its code, its data, and what reports need to know about its source.

mod anchor;
mod argument;
mod tbin;
#[cfg(test)]
mod tests;
mod validate;
mod workload;

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;

use crate::{DType, Descriptor, Formula, Instr, Memory};

pub use anchor::Named;
pub use argument::{Argument, ArgumentError};
pub use tbin::{MAGIC, TbinError};
pub use validate::{Part, Violation};
pub use workload::{ProductShape, Speed, Task, Workload};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub code: Vec<Instr>,
    /// Where each instruction of `code` came from.
    pub origins: Vec<Origin>,
    /// The source files that `origins` refer to, each once.
    pub files: Vec<String>,
    /// The layers that `origins` refer to.
    pub layers: Vec<Layer>,
    /// What each run chooses. A [`Formula`] names one by its index here.
    pub arguments: Vec<Argument>,
    /// The named tensors in DRAM. No two overlap, but for an input that lies within an output.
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
    pub macs: Formula,
    pub kind: LayerKind,
}

keywords! {
    /// What a layer mainly does. Reports add up the layers of each kind.
    #[derive(Default)]
    pub enum LayerKind {
        /// Nothing is known, as of assembly.
        #[default]
        Other = "other",
        Product = "product",
        Convolution = "convolution",
        Attention = "attention",
        Pool = "pool",
        Reduction = "reduction",
        Indexing = "indexing",
        Elementwise = "elementwise",
        Copy = "copy",
    }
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

    /// The DRAM that it takes: none, if it lies within another.
    pub fn own_bytes(&self) -> u64 {
        if self.role.within().is_some() { 0 } else { self.bytes() }
    }
}

impl Program {
    /// Where the elements of one of its symbols lie.
    pub fn place(&self, symbol: &Symbol) -> Descriptor {
        let outer = self.host_of(symbol).unwrap_or(symbol);
        let dense = Descriptor::dense(Memory::Dram, symbol.address, symbol.dtype, &outer.shape);
        Descriptor { shape: symbol.shape.iter().copied().collect(), ..dense }
    }

    /// The output that an input lies within.
    pub fn host_of(&self, input: &Symbol) -> Option<&Symbol> {
        let name = input.role.within()?;
        self.symbols.iter().find(|it| it.role.is_output() && it.name == name)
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
    ///
    /// One that lies `within` the output of that name takes no DRAM of its own. It has the output's
    /// address, type and strides, and is no longer in any dimension. The output starts as the input
    /// there, and the program need not write that part.
    Input { below: Option<u64>, within: Option<String> },
    /// Read and written in place, and kept from run to run. The user may give its first values,
    /// which are otherwise zero, and may ask for its last.
    State,
    /// Starts at zero, and is returned to the user. Unless it `keeps_zeros`, the program means to
    /// write all of it.
    Output { keeps_zeros: bool },
    /// Starts as these bytes. Without them, the program can only be timed.
    Constant(Option<Bytes>),
    /// Working space that starts at zero.
    Zeroed,
}

impl Role {
    /// An input of any values, with bytes of its own.
    pub const INPUT: Self = Self::Input { below: None, within: None };

    pub fn is_input(&self) -> bool {
        matches!(self, Self::Input { .. })
    }

    /// Whether a user may give its values: an input, or a state.
    pub fn is_given(&self) -> bool {
        matches!(self, Self::Input { .. } | Self::State)
    }

    /// Whether a user may ask for its values: an output, or a state.
    pub fn is_returned(&self) -> bool {
        matches!(self, Self::Output { .. } | Self::State)
    }

    /// The name of the output that an input lies within.
    pub fn within(&self) -> Option<&str> {
        if let Self::Input { within, .. } = self { within.as_deref() } else { None }
    }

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
    /// How many cores run the program, while any others idle. `None` means all that there are.
    pub cores: Option<u64>,
}

impl Needs {
    /// How many of the machine's cores run the program.
    pub fn cores_on(&self, machine: &crate::Machine) -> u64 {
        self.cores.unwrap_or(machine.cores)
    }
}
