//! Instructions as text, in the form that the assembler reads back.

use std::fmt;

use super::{Address, Field, FieldKind, Instr, Int, Param, Reg, Source, TReg, Target, Value};
use crate::Number;

/// How the things that an instruction refers to are written. The defaults give plain assembly.
pub trait Spelling {
    fn reg(&self, reg: Reg) -> String {
        format!("r{}", reg.0)
    }

    fn tensor(&self, tensor: TReg) -> String {
        format!("t{}", tensor.0)
    }

    fn target(&self, target: Target) -> String {
        target.0.to_string()
    }

    fn number(&self, number: Number) -> String {
        number.to_string()
    }

    fn int(&self, int: Int) -> String {
        match (int.reg.map(|reg| self.reg(reg)), int.offset) {
            (None, offset) => offset.to_string(),
            (Some(reg), 0) => reg,
            (Some(reg), offset @ 1..) => format!("{reg} + {offset}"),
            (Some(reg), offset) => format!("{reg} - {}", offset.unsigned_abs()),
        }
    }

    fn address(&self, address: Address) -> String {
        format!("{}[{}]", address.memory, self.int(address.byte))
    }
}

/// Registers by number, and targets by index.
pub struct Plain;

impl Spelling for Plain {}

impl Field {
    pub fn spelled(&self, spelling: &dyn Spelling) -> String {
        let value = |value: &Value| match value {
            Value::Reg(reg) => spelling.reg(*reg),
            Value::Imm(number) => spelling.number(*number),
        };
        let list = |ints: &[Int]| {
            let ints: Vec<_> = ints.iter().map(|&int| spelling.int(int)).collect();
            format!("({})", ints.join(", "))
        };
        match self {
            Self::Flag(set) => set.to_string(),
            Self::Type(dtype) => dtype.to_string(),
            Self::Round(round) => round.to_string(),
            Self::Memory(memory) => memory.to_string(),
            Self::Arithmetic(arithmetic) => arithmetic.to_string(),
            Self::Reg(reg) => spelling.reg(*reg),
            Self::Tensor(tensor)
            | Self::Source(Source::Tensor(tensor))
            | Self::MaybeSource(Some(Source::Tensor(tensor))) => spelling.tensor(*tensor),
            Self::Target(target) => spelling.target(*target),
            Self::Value(scalar)
            | Self::Source(Source::Scalar(scalar))
            | Self::MaybeSource(Some(Source::Scalar(scalar))) => value(scalar),
            Self::MaybeSource(None) => "none".into(),
            Self::Address(address) => spelling.address(*address),
            Self::Int(int) => spelling.int(*int),
            Self::Pair(ints) => list(ints),
            Self::Sides(ints) => list(ints),
            Self::List(ints) => list(ints),
        }
    }
}

impl Instr {
    /// The mnemonic and its suffixes, as in `convert.f16.f32.odd`.
    pub fn mnemonic(&self) -> String {
        let row = self.row();
        let suffixes = written(row.suffixes, self.fields()).map(|(param, field)| match field {
            Field::Flag(_) => format!(".{}", param.name),
            _ => format!(".{field}"),
        });
        std::iter::once(row.mnemonic.to_owned()).chain(suffixes).collect()
    }

    /// The operands, between commas. An optional one appears only if it is not at its default.
    pub fn operands(&self, spelling: &dyn Spelling) -> String {
        let row = self.row();
        let fields = self.fields().split_off(row.suffixes.len());
        let operands = written(row.operands, fields).map(|(param, field)| {
            // Strides read best bare, beside the shape that they match.
            if param.is_optional() && param.kind != FieldKind::List {
                format!("{} = {}", param.name, field.spelled(spelling))
            } else {
                field.spelled(spelling)
            }
        });
        operands.collect::<Vec<_>>().join(", ")
    }

    /// The whole instruction.
    pub fn spelled(&self, spelling: &dyn Spelling) -> String {
        format!("{} {}", self.mnemonic(), self.operands(spelling)).trim_end().to_owned()
    }
}

fn written(params: &[Param], fields: Vec<Field>) -> impl Iterator<Item = (&Param, Field)> {
    params.iter().zip(fields).filter(|(param, field)| (param.default)().as_ref() != Some(field))
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.spelled(&Plain))
    }
}

impl fmt::Display for Instr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.spelled(&Plain))
    }
}
