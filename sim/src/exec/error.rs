//! Why a program did not start, or did not finish.

use std::ops::Range;

use tensim_isa::instr::Reg;
use tensim_isa::op::Invalid;
use tensim_isa::program::ArgumentError;
use tensim_isa::{BadIndex, DType, Memory};

use super::{Executed, Finding, Race};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Fault(Box<Fault>),
}

/// What is wrong with the machine, the inputs or the options.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    #[error("the program needs {needed} bytes of {memory}, but the machine has {size}")]
    Memory { memory: Memory, needed: u64, size: u64 },
    #[error("the program uses {0}, but this machine has no {0}: its operands belong in nbin")]
    Absent(Memory),
    #[error("the program needs {needed} cores, but the machine has {count}")]
    Cores { needed: u64, count: u64 },
    #[error("the program needs a matrix unit that takes {0}, and the machine's does not")]
    MatrixType(DType),
    #[error("input `{name}` ({dtype}{shape:?}) was not given")]
    MissingInput { name: String, dtype: DType, shape: Vec<u64> },
    #[error("the program has no input `{name}`; its inputs are {known:?}")]
    UnknownInput { name: String, known: Vec<String> },
    #[error("input `{0}` was given twice")]
    RepeatedInput(String),
    #[error("input `{name}` must be {}{:?}, not {}{:?}", expected.0, expected.1, found.0, found.1)]
    InputMismatch { name: String, expected: (DType, Vec<u64>), found: (DType, Vec<u64>) },
    #[error("constant `{0}` has no values, so the program can only be timed")]
    NoConstant(String),
    #[error("checks, watches and probes need a run with values")]
    NeedsValues,
    #[error("cannot watch `{element}`: {reason}")]
    Watch { element: String, reason: String },
    #[error("cannot look at `{probe}`: {reason}")]
    Probe { probe: String, reason: String },
    #[error("cannot load input `{name}`: {cause}")]
    Input { name: String, cause: Cause },
    #[error("cannot return output `{name}`: {cause}")]
    Output { name: String, cause: Cause },
}

/// An instruction that could not execute.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct Fault {
    pub cause: Cause,
    /// The instruction's index, its text and what its operands held.
    pub at: Executed,
    /// What the checks had found by then, which may be the fault's cause.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Invalid(Invalid),
    #[error("index {index} is out of range for a table of {rows} rows")]
    Index { index: i64, rows: u64 },
    #[error(transparent)]
    Sparse(BadIndex),
    #[error(
        "the access leaves `{name}`: it spans bytes {span:?} of dram, and `{name}` has {extent:?}"
    )]
    Overrun { name: String, extent: Range<u64>, span: Range<u64> },
    #[error("`{0}` is a constant, and cannot be written")]
    StoreToConstant(String),
    #[error("{0}")]
    Race(Box<Race>),
    #[error("integer division by zero")]
    DivisionByZero,
    #[error("the program passed its limit of {0} instructions")]
    Limit(u64),
    #[error("this loop never ends: it comes back here with the same value in every register")]
    Endless,
    #[error("the program cannot run without values: r{} depends on loaded data", .0.0)]
    DependsOnData(Reg),
    #[error("the host cannot allocate {0} bytes")]
    HostMemory(usize),
    #[error("{terms} terms are too many to compute in one instruction: the limit is {limit}")]
    TooMuchWork { terms: u64, limit: u64 },
}

impl Cause {
    /// Whether the program is at fault, and not the way in which it was asked to run.
    pub fn blames_program(&self) -> bool {
        !matches!(self, Self::DependsOnData(_) | Self::HostMemory(_) | Self::TooMuchWork { .. })
    }
}

impl From<Invalid> for Cause {
    fn from(invalid: Invalid) -> Self {
        match invalid {
            Invalid::Unknown(reg) => Self::DependsOnData(reg),
            _ => Self::Invalid(invalid),
        }
    }
}
