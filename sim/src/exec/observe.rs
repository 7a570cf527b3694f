//! What a user can learn of a run on the way: the instructions executed, and who wrote an element.

use std::fmt;
use std::str::FromStr;

use tensim_isa::instr::{Field, Int, Reg, Source, TReg, Value};
use tensim_isa::op::Registers;
use tensim_isa::{DType, Descriptor, Instr, Memory, Number, Program, num};

use super::Refusal;

/// An instruction with what its operands held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executed {
    pub pc: usize,
    pub text: String,
    /// One for each register read, as in `r1 = 64` or `src: t2 = f16[64] at nbin[0x0]`.
    pub operands: Vec<String>,
    /// The register written, as in `r2 = 128`.
    pub result: Option<String>,
}

impl Executed {
    /// From the registers before the instruction.
    pub(super) fn new(pc: usize, instr: &Instr, registers: &impl Registers) -> Self {
        let mut operands = Vec::new();
        let (row, dtype) = (instr.row(), scalar_type(instr));
        for (param, field) in row.params().zip(instr.fields()) {
            if row.unit.is_none() && param.name == "dst" {
                continue;
            }
            let ints = |ints: &[Int]| {
                let regs = ints.iter().filter_map(|int| int.reg);
                regs.map(|reg| scalar(reg, DType::I64, registers)).collect()
            };
            let held: Vec<String> = match field {
                Field::Tensor(reg)
                | Field::Source(Source::Tensor(reg))
                | Field::MaybeSource(Some(Source::Tensor(reg))) => {
                    vec![format!("{}: {}", param.name, tensor(reg, registers))]
                }
                Field::Reg(reg)
                | Field::Value(Value::Reg(reg))
                | Field::Source(Source::Scalar(Value::Reg(reg)))
                | Field::MaybeSource(Some(Source::Scalar(Value::Reg(reg)))) => {
                    vec![scalar(reg, dtype, registers)]
                }
                Field::Address(address) => ints(&[address.byte]),
                Field::Int(int) => ints(&[int]),
                Field::Pair(list) => ints(&list),
                Field::Sides(list) => ints(&list),
                Field::List(list) => ints(&list),
                _ => continue,
            };
            for operand in held {
                if !operands.contains(&operand) {
                    operands.push(operand);
                }
            }
        }
        Self { pc, text: instr.to_string(), operands, result: None }
    }

    /// From the registers after the instruction.
    pub(super) fn with_result(self, instr: &Instr, registers: &impl Registers) -> Self {
        let result = match *instr {
            Instr::Move { ty, dst, .. }
            | Instr::Load { ty, dst, .. }
            | Instr::Cast { to: ty, dst, .. }
            | Instr::Bitcast { to: ty, dst, .. }
            | Instr::Scalar { ty, dst, .. } => Some(scalar(dst, ty, registers)),
            Instr::Test { dst, .. } => Some(scalar(dst, DType::I64, registers)),
            Instr::Tensor { dst, .. } => Some(tensor(dst, registers)),
            _ => None,
        };
        Self { result, ..self }
    }
}

/// One line: the text, then what was read and what was written.
impl fmt::Display for Executed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        if !self.operands.is_empty() {
            write!(f, "  ; {}", self.operands.join("; "))?;
        }
        self.result.iter().try_for_each(|result| write!(f, "  -> {result}"))
    }
}

/// The type in which to show an instruction's scalar operands.
fn scalar_type(instr: &Instr) -> DType {
    match *instr {
        Instr::Move { ty, .. }
        | Instr::Store { ty, .. }
        | Instr::Scalar { ty, .. }
        | Instr::BranchIf { ty, .. }
        | Instr::Cast { from: ty, .. }
        | Instr::Bitcast { from: ty, .. }
        | Instr::Test { ty, .. } => ty,
        _ => DType::I64,
    }
}

fn scalar(reg: Reg, dtype: DType, registers: &impl Registers) -> String {
    // A register that is read in the wrong type is shown in its own.
    let integer = if dtype.is_float() { DType::I64 } else { dtype };
    let dtype = registers.float_type(reg).unwrap_or(integer);
    match registers.scalar(reg) {
        Some(value) => {
            format!("r{} = {}", reg.0, Number::from_bits(num::wrap(value, dtype), dtype))
        }
        None => format!("r{} is not known", reg.0),
    }
}

fn tensor(reg: TReg, registers: &impl Registers) -> String {
    match registers.descriptor(reg) {
        Some(tensor) => format!("t{} = {tensor}", reg.0),
        None => format!("t{} is not set", reg.0),
    }
}

/// Asks to hear of every write to some elements.
pub struct Watch<'a> {
    pub elements: &'a [Element],
    pub on_write: &'a mut dyn FnMut(Write<'_>),
}

/// An instruction has written a watched element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write<'a> {
    pub pc: usize,
    pub element: &'a Element,
    /// What it holds now.
    pub value: Number,
}

/// One element of a named tensor in DRAM, written `y[17,33]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Element {
    pub name: String,
    pub index: Vec<u64>,
}

impl Element {
    pub(super) fn locate(&self, program: &Program) -> Result<Descriptor, Refusal> {
        let refuse = |reason| Refusal::Watch { element: self.to_string(), reason };
        // Of an input and an output with one name, only the output is written.
        let named = program.symbols.iter().filter(|symbol| symbol.name == self.name);
        let symbol = named.max_by_key(|symbol| symbol.role == tensim_isa::program::Role::Output);
        let symbol = symbol.ok_or_else(|| refuse("the program has no such tensor".into()))?;
        let dims = self.index.iter().zip(&symbol.shape);
        if self.index.len() != symbol.shape.len() || dims.clone().any(|(index, len)| index >= len) {
            return Err(refuse(format!("`{}` has shape {:?}", self.name, symbol.shape)));
        }
        let position = dims.fold(0, |position, (index, len)| position * len + index);
        let address = symbol.address + symbol.dtype.bytes_for(position);
        Ok(Descriptor::dense(Memory::Dram, address, symbol.dtype, &[]))
    }
}

impl FromStr for Element {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let parts = text.strip_suffix(']').and_then(|text| text.rsplit_once('['));
        let (name, indices) = parts.unwrap_or((text, ""));
        let index = match indices.trim() {
            "" => Ok(Vec::new()),
            indices => indices.split(',').map(|index| index.trim().parse()).collect(),
        };
        let index = index.map_err(|_| format!("`{text}` is not an element such as `y[17,33]`"))?;
        Ok(Self { name: name.trim().into(), index })
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.index)
    }
}

/// Whether `dst`, which does not overlap itself, holds a byte of the element at `place`.
pub(super) fn writes(dst: &Descriptor, place: &Descriptor) -> bool {
    let (span, size) = (dst.span(), dst.dtype.bytes_for(1));
    let holds = |address: u64| {
        let dims = dst.strides.iter().zip(&dst.shape).filter(|(_, len)| **len > 1);
        let mut dims: Vec<_> =
            dims.map(|(stride, len)| (stride.unsigned_abs() * size, len)).collect();
        dims.sort_unstable();
        // Each stride clears all the smaller ones, so the largest index that fits is the only one.
        let descend =
            |rest: u64, &(step, len): &(u64, &u64)| rest - (rest / step).min(len - 1) * step;
        dims.iter().rev().fold(address - span.start, descend) < size
    };
    dst.memory == place.memory && place.span().any(|byte| span.contains(&byte) && holds(byte))
}
