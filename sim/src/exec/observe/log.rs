//! Executed instructions as text, for the log and for faults.

use std::fmt;
use std::ops::Range;

use tensim_isa::instr::{Field, Reg, TReg};
use tensim_isa::op::Registers;
use tensim_isa::{DType, Descriptor, Instr, Number, num};

/// Asks to hear of executed instructions.
pub struct Log<'a> {
    /// Those to hear of, counted from 0 in the order of execution.
    pub window: Range<u64>,
    /// Whether to hear of the instruction at each index of the program. All, if this is empty.
    pub chosen: &'a [bool],
    /// Show the first elements of each tensor. Needs values.
    pub values: bool,
    /// Gets each with its count.
    pub on_line: &'a mut dyn FnMut(u64, &Executed),
}

impl Log<'_> {
    #[inline]
    pub(in crate::exec) fn wants(&self, count: u64, pc: usize) -> bool {
        self.window.contains(&count) && self.chosen.get(pc).is_none_or(|&chosen| chosen)
    }
}

/// Gives some of a tensor's values, if they are wanted.
pub type Peek<'a> = &'a mut dyn FnMut(&Descriptor) -> Option<String>;

/// An instruction with what its operands held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executed {
    /// `None` if only one runs the program.
    pub core: Option<usize>,
    pub pc: usize,
    pub text: String,
    /// One for each register read, as in `r1 = 64` or `src: t2 = f16[64] at nbin[0x0]`.
    pub operands: Vec<String>,
    /// The register written, as in `r2 = 128`; or some values of the tensor written.
    pub result: Option<String>,
}

impl Executed {
    /// From the state before the instruction.
    pub(in crate::exec) fn new(
        (core, pc): (Option<usize>, usize),
        instr: &Instr,
        registers: &impl Registers,
        peek: Peek<'_>,
    ) -> Self {
        let mut operands = Vec::new();
        for (param, field) in instr.inputs() {
            let is_value = matches!(field, Field::Reg(_) | Field::Value(_));
            let dtype = if is_value { scalar_type(instr) } else { DType::I64 };
            let is_read = param.name != "dst" || instr.accumulates();
            let described = field.tensor().map(|reg| {
                let values = registers.descriptor(reg).filter(|_| is_read).and_then(&mut *peek);
                let values = values.map(|values| format!(" holds {values}")).unwrap_or_default();
                format!("{}: {}{values}", param.name, tensor(reg, registers))
            });
            let scalars = field.registers().into_iter().map(|reg| scalar(reg, dtype, registers));
            let held = described.into_iter().chain(scalars);
            for operand in held {
                if !operands.contains(&operand) {
                    operands.push(operand);
                }
            }
        }
        Self { core, pc, text: instr.to_string(), operands, result: None }
    }

    /// From the state after the instruction.
    pub(in crate::exec) fn with_result(
        self,
        instr: &Instr,
        registers: &impl Registers,
        peek: Peek<'_>,
    ) -> Self {
        let result = match *instr {
            Instr::Move { ty, dst, .. }
            | Instr::Load { ty, dst, .. }
            | Instr::Cast { to: ty, dst, .. }
            | Instr::Bitcast { to: ty, dst, .. }
            | Instr::Scalar { ty, dst, .. } => Some(scalar(dst, ty, registers)),
            Instr::Test { dst, .. } | Instr::CoreId { dst } | Instr::CoreCount { dst } => {
                Some(scalar(dst, DType::I64, registers))
            }
            Instr::Tensor { dst, .. } => Some(tensor(dst, registers)),
            _ => instr.tensors().next().and_then(|(_, dst)| peek(registers.descriptor(dst)?)),
        };
        Self { result, ..self }
    }
}

/// One line: the text, then what was read and what was written.
impl fmt::Display for Executed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.iter().try_for_each(|core| write!(f, "core {core}: "))?;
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
