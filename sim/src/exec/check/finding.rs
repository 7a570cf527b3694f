//! What the checks find, and how each finding reads.

use std::ops::Range;

use tensim_isa::instr::Reg;
use tensim_isa::{DType, Memory, keywords};

keywords! {
    /// A kind of mistake that a checked run looks for.
    #[non_exhaustive]
    pub enum Check {
        /// A read of bytes that nothing wrote.
        Uninitialised = "uninitialised",
        /// A read of a register that nothing set.
        Unset = "unset",
        /// A tile outside the tensor or buffer that its address names.
        Stray = "stray",
        /// A write to one buffer that destroys what is later read from another.
        Overlap = "overlap",
        /// Bytes taken for another type than they were written or declared as.
        Type = "type",
        /// A store into an input.
        Input = "input",
        /// An output that is not wholly written.
        Output = "output",
        /// An integer sum that wraps.
        Overflow = "overflow",
        /// The first infinity or NaN that comes of finite operands.
        Nonfinite = "nonfinite",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The instruction to blame, unless the program has none.
    pub pc: Option<usize>,
    pub problem: Problem,
    /// Other instructions that took part, each with a remark.
    pub related: Vec<(usize, &'static str)>,
    /// It is a compiled program's infinity or NaN, which reached no output.
    pub is_harmless: bool,
}

impl Finding {
    pub(super) fn new(pc: usize, problem: Problem, related: &[(usize, &'static str)]) -> Self {
        let related = related.iter().copied().filter(|other| other.0 != pc).collect();
        Self { pc: Some(pc), problem, related, is_harmless: false }
    }
}

type Operand = &'static str;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("uninitialised read: `{operand}` includes {memory}[{address:#x}], which nothing wrote")]
    Uninitialised { operand: Operand, memory: Memory, address: u64 },
    #[error("unset register: r{} is read before anything has set it", .0.0)]
    Unset(Reg),
    #[error("stray tile: it takes bytes {span:?} from the start of `{name}`, which has {bytes}")]
    Stray { name: String, span: Range<i64>, bytes: u64 },
    #[error("stray tile: it lies in {0}, but its address names `{1}`, which is in dram")]
    Elsewhere(Memory, String),
    #[error(
        "overlapping buffers: this write to `{written}` covers {memory}[{address:#x}], which is later read as part of `{read}`"
    )]
    Overlap { written: String, read: String, memory: Memory, address: u64 },
    #[error("wrong type: `{name}` is declared as {declared}, but is used as {used}")]
    Declared { name: String, declared: DType, used: DType },
    #[error(
        "wrong type: `{operand}` reads {memory}[{address:#x}] as {read}, but it was written as {written}"
    )]
    Written { operand: Operand, memory: Memory, address: u64, written: DType, read: DType },
    #[error("store into an input: this overwrites `{0}`")]
    StoreToInput(String),
    #[error(
        "unwritten output: {missing} of the {elements} elements of `{name}` are never written, first {name}{first:?}"
    )]
    Unwritten { name: String, missing: u64, elements: u64, first: Vec<u64> },
    #[error("accumulator overflow: element {index:?} of `dst` is beyond {dtype}, and wraps")]
    Overflow { dtype: DType, index: Vec<usize> },
    #[error(
        "first infinity or NaN: {} is {value} in {dtype}, from {}",
        element(index),
        finite(operands)
    )]
    Nonfinite {
        dtype: DType,
        index: Vec<usize>,
        value: String,
        /// Empty for a sum, whose terms are too many.
        operands: Vec<String>,
    },
}

fn element(index: &[usize]) -> String {
    if index.is_empty() { "`dst`".into() } else { format!("element {index:?} of `dst`") }
}

fn finite(operands: &[String]) -> String {
    match operands.split_last() {
        None => "finite terms".into(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

impl Problem {
    pub fn check(&self) -> Check {
        match self {
            Self::Uninitialised { .. } => Check::Uninitialised,
            Self::Unset(_) => Check::Unset,
            Self::Stray { .. } | Self::Elsewhere(..) => Check::Stray,
            Self::Overlap { .. } => Check::Overlap,
            Self::Declared { .. } | Self::Written { .. } => Check::Type,
            Self::StoreToInput(_) => Check::Input,
            Self::Unwritten { .. } => Check::Output,
            Self::Overflow { .. } => Check::Overflow,
            Self::Nonfinite { .. } => Check::Nonfinite,
        }
    }

    /// As found in the operation on one picked row, which is `row` of `dst`.
    pub(in crate::exec) fn in_row(mut self, row: &[usize]) -> Self {
        if let Self::Overflow { index, .. } | Self::Nonfinite { index, .. } = &mut self {
            *index = [row, index].concat();
        }
        self
    }

    /// How to say that it is meant, where that is likely.
    pub fn help(&self) -> Option<&'static str> {
        match self.check() {
            Check::Stray if matches!(self, Self::Stray { .. }) => {
                Some("to step from one buffer into another on purpose, declare them as one")
            }
            Check::Type => Some("if that is meant, use `reinterpret` or `bitcast`"),
            Check::Output => Some(
                "if they are meant to stay zero, add `init = 0` to its `.output`, or `= 0` in the tensor IR",
            ),
            Check::Nonfinite => Some("if that is meant, pass `--allow nonfinite`"),
            _ => None,
        }
    }
}

/// Findings in the order in which they were made, so that a cause comes before its effects.
#[derive(Default)]
pub struct Findings {
    pub all: Vec<Finding>,
    seen: rustc_hash::FxHashSet<(usize, Check)>,
}

impl Findings {
    /// Each instruction is blamed at most once by each check.
    pub fn has(&self, pc: usize, check: Check) -> bool {
        self.seen.contains(&(pc, check))
    }

    pub fn add(&mut self, pc: usize, problem: Problem, related: &[(usize, &'static str)]) {
        if self.seen.insert((pc, problem.check())) {
            self.all.push(Finding::new(pc, problem, related));
        }
    }
}
