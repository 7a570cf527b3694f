//! The rules that a program keeps before it runs. Whatever makes or opens a program checks them,
//! so that whatever runs, prints or stores one may rely on them.

use std::collections::HashSet;
use std::fmt;

use super::{Buffer, Program, Role, Symbol};
use crate::instr::{Target, validate_rank};
use crate::machine::MAX_CORES;
use crate::{DType, Descriptor, Instr, Memory};

/// A rule that a program breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{part}: {cause}")]
pub struct Violation {
    pub part: Part,
    pub cause: String,
}

/// Where in a program a rule is broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// An index into [`Program::code`].
    Instruction(usize),
    /// An index into [`Program::symbols`].
    Symbol(usize),
    /// An index into [`Program::buffers`].
    Buffer(usize),
    /// An index into [`Program::arguments`].
    Argument(usize),
    Tables,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instruction(index) => write!(f, "instruction {index}"),
            Self::Symbol(index) => write!(f, "symbol {index}"),
            Self::Buffer(index) => write!(f, "buffer {index}"),
            Self::Argument(index) => write!(f, "argument {index}"),
            Self::Tables => f.write_str("the program's tables"),
        }
    }
}

impl Program {
    /// Finds the first rule that the program breaks.
    pub fn validate(&self) -> Result<(), Violation> {
        let at = |part| move |cause| Violation { part, cause };
        self.validate_tables().map_err(at(Part::Tables))?;
        for (index, argument) in self.arguments.iter().enumerate() {
            argument.validate(&self.arguments[..index]).map_err(at(Part::Argument(index)))?;
        }
        let mut names = HashSet::new();
        for (index, symbol) in self.symbols.iter().enumerate() {
            let at = at(Part::Symbol(index));
            symbol.validate().map_err(at)?;
            // An input and an output may share a name: an array before the run, and after it.
            let sides = match symbol.role {
                Role::Input { .. } => &["in"][..],
                Role::Output { .. } => &["out"],
                Role::State | Role::Constant(_) | Role::Zeroed => &["in", "out"],
            };
            if !sides.iter().all(|side| names.insert((&symbol.name, *side))) {
                return Err(at(format!("two symbols are named `{}`", symbol.name)));
            }
        }
        self.validate_guests()?;
        self.validate_placement()?;
        for (index, buffer) in self.buffers.iter().enumerate() {
            buffer.validate().map_err(at(Part::Buffer(index)))?;
        }
        for (&index, &anchor) in &self.anchors {
            let anchored = self.code.get(index).zip(self.find(anchor));
            if !anchored.is_some_and(|(instr, (_, place))| instr.takes_anchor(anchor, place.memory))
            {
                return Err(at(Part::Instruction(index))("it cannot have this anchor".into()));
            }
        }
        (0..self.code.len()).try_for_each(|index| {
            self.validate_instruction(index).map_err(at(Part::Instruction(index)))
        })
    }

    fn validate_tables(&self) -> Result<(), String> {
        let (code, origins) = (self.code.len(), self.origins.len());
        if code != origins {
            return Err(format!("there are {code} instructions and {origins} origins"));
        }
        let mut files = HashSet::new();
        if let Some(file) = self.files.iter().find(|&file| !files.insert(file)) {
            return Err(format!("the file {file} is listed twice"));
        }
        if !self.needs.matrix_types.is_sorted_by(|a, b| a < b) {
            return Err("the matrix unit's types are not in order and each listed once".into());
        }
        if let Some(cores) = self.needs.cores.filter(|cores| !(1..=MAX_CORES).contains(cores)) {
            return Err(format!("a program runs on 1 to {MAX_CORES} cores, not {cores}"));
        }
        let workload = self.workload.iter();
        let workload = workload.flat_map(|it| it.counts().map(|it| it.1).chain([&it.bytes]));
        let mut formulas = workload.chain(self.layers.iter().map(|layer| &layer.macs));
        formulas.try_for_each(|formula| formula.validate(self.arguments.len()))
    }

    /// The inputs that lie within outputs.
    fn validate_guests(&self) -> Result<(), Violation> {
        let mut hosts = HashSet::new();
        for (index, input) in self.symbols.iter().enumerate() {
            let (name, Some(within)) = (&input.name, input.role.within()) else { continue };
            let cause = match self.host_of(input) {
                None => format!("`{name}` lies within `{within}`, which is not an output"),
                Some(_) if !hosts.insert(within) => format!("two inputs lie within `{within}`"),
                Some(host) if !input.fits_within(host.dtype, &host.shape) => format!(
                    "`{name}` ({}{:?}) does not fit within `{within}` ({}{:?})",
                    input.dtype, input.shape, host.dtype, host.shape
                ),
                Some(host) if host.address != input.address => {
                    format!("`{name}` lies within `{within}`, and must have its address")
                }
                Some(_) => continue,
            };
            return Err(Violation { part: Part::Symbol(index), cause });
        }
        Ok(())
    }

    fn validate_placement(&self) -> Result<(), Violation> {
        let symbols = self.symbols.iter().enumerate();
        let mut placed: Vec<_> = symbols.filter(|(_, symbol)| symbol.own_bytes() > 0).collect();
        placed.sort_by_key(|(_, symbol)| symbol.address);
        for (&(i, low), &(j, high)) in placed.iter().zip(placed.iter().skip(1)) {
            let end = low.address + low.bytes();
            if high.address < end {
                let cause = format!(
                    "`{}` at {:#x} overlaps `{}`, which takes {:#x}..{end:#x}",
                    high.name, high.address, low.name, low.address
                );
                return Err(Violation { part: Part::Symbol(i.max(j)), cause });
            }
        }
        Ok(())
    }

    fn validate_instruction(&self, index: usize) -> Result<(), String> {
        let (instr, origin, end) = (&self.code[index], self.origins[index], self.code.len());
        if origin.file as usize >= self.files.len() {
            return Err(format!("its file, number {}, is not listed", origin.file));
        }
        if origin.layer as usize >= self.layers.len() {
            return Err(format!("its layer, number {}, is not listed", origin.layer));
        }
        match instr.target() {
            Some(Target(target)) if target as usize > end => {
                Err(format!("the target {target} is not from 0 to {end}"))
            }
            _ => instr.validate(),
        }
    }
}

impl Instr {
    /// Where control may go, other than to the next instruction.
    pub fn target(&self) -> Option<Target> {
        match self {
            Self::Jump { target } | Self::Branch { target, .. } | Self::BranchIf { target, .. } => {
                Some(*target)
            }
            _ => None,
        }
    }
}

impl Symbol {
    fn fits_within(&self, dtype: DType, shape: &[u64]) -> bool {
        (self.dtype, self.shape.len()) == (dtype, shape.len())
            && self.shape.iter().zip(shape).all(|(own, outer)| own <= outer)
    }

    /// Says which rule the symbol breaks by itself, if any.
    pub fn validate(&self) -> Result<(), String> {
        let Self { name, role, dtype, shape, .. } = self;
        validate_rank(shape.len())?;
        validate_place(name, &Descriptor::dense(Memory::Dram, self.address, *dtype, shape))?;
        match role {
            Role::Input { below: Some(0), .. } => Err(format!("`{name}` holds indices below 0")),
            Role::Constant(Some(data)) if data.len() as u64 != self.bytes() => {
                Err(format!("`{name}` takes {} bytes, and is given {}", self.bytes(), data.len()))
            }
            Role::Constant(Some(data)) if *dtype == DType::Bool && data.iter().any(|&b| b > 1) => {
                Err(format!("`{name}` holds a bool that is neither 0 nor 1"))
            }
            _ => Ok(()),
        }
    }
}

impl Buffer {
    /// Says which rule the buffer breaks, if any.
    pub fn validate(&self) -> Result<(), String> {
        let Self { name, place: place @ Descriptor { shape, strides, .. } } = self;
        if shape.len() != strides.len() || strides.iter().any(|&stride| stride < 0) {
            return Err(format!("`{name}` needs a stride for each dimension, none negative"));
        }
        validate_place(name, place)
    }
}

fn validate_place(name: &str, place: &Descriptor) -> Result<(), String> {
    let (address, size) = (place.address, place.dtype.alignment());
    if !place.is_addressable() || address >= 1 << 62 {
        Err(format!("`{name}` does not end below address 2^62"))
    } else if !address.is_multiple_of(size) {
        Err(format!("`{name}` is at {address:#x}, which is not a multiple of {size}"))
    } else {
        Ok(())
    }
}
