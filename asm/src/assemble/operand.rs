//! Turns values into the fields of instructions and the numbers of directives, or says why not.

use std::ops::RangeInclusive;

use tensim_isa::Number;
use tensim_isa::instr::{self, Field, FieldKind, Int, Source, Target};

use crate::value::Value;

type Result<T> = std::result::Result<T, String>;

fn expected<T>(what: &str, found: &Value) -> Result<T> {
    Err(format!("expected {what}, found {found}"))
}

fn in_range(value: i128, range: RangeInclusive<i128>) -> Result<i128> {
    if !range.contains(&value) {
        return Err(format!("{value} is not from {} to {}", range.start(), range.end()));
    }
    Ok(value)
}

fn signed(value: i128) -> Result<i64> {
    in_range(value, i64::MIN.into()..=i64::MAX.into()).map(|value| value as i64)
}

pub fn integer(value: &Value) -> Result<i128> {
    match *value {
        Value::Int(value) => Ok(value),
        _ => expected("a constant integer", value),
    }
}

pub fn up_to(max: u64, value: &Value) -> Result<u64> {
    in_range(integer(value)?, 0..=max.into()).map(|value| value as u64)
}

pub fn count(max: u64, value: &Value) -> Result<u64> {
    in_range(integer(value)?, 1..=max.into()).map(|value| value as u64)
}

pub fn strides(value: &Value) -> Result<Vec<i64>> {
    let stride = |value| signed(integer(value)?);
    if let Value::List(items) = value {
        items.iter().map(stride).collect()
    } else {
        Ok(vec![stride(value)?])
    }
}

pub fn unsigned(value: &Value) -> Result<u64> {
    up_to(u64::MAX, value)
}

pub fn number(value: &Value) -> Result<Number> {
    match *value {
        Value::Int(value) => signed(value).map(Number::Int),
        Value::Float(value) => Ok(Number::Float(value)),
        _ => expected("a number", value),
    }
}

pub fn int(value: &Value) -> Result<Int> {
    match *value {
        Value::Int(value) => signed(value).map(Int::constant),
        Value::Reg(reg, offset) => Ok(Int { reg: Some(reg), offset: signed(offset)? }),
        _ => expected("an integer, a register or their sum", value),
    }
}

fn scalar(value: &Value, what: &str) -> Result<instr::Value> {
    match *value {
        Value::Reg(reg, 0) => Ok(instr::Value::Reg(reg)),
        Value::Int(_) | Value::Float(_) => number(value).map(instr::Value::Imm),
        _ => expected(what, value),
    }
}

fn source(value: &Value) -> Result<Source> {
    match *value {
        Value::Tensor(tensor) => Ok(Source::Tensor(tensor)),
        _ => scalar(value, "a descriptor, a register or a number").map(Source::Scalar),
    }
}

/// `(4)` is only 4 in brackets, so one value is a list of one.
fn ints(value: &Value) -> Result<Vec<Int>> {
    match value {
        Value::List(items) => items.iter().map(int).collect(),
        _ => Ok(vec![int(value)?]),
    }
}

fn each_or_all<const N: usize>(value: &Value, what: &str) -> Result<[Int; N]> {
    match value {
        Value::List(_) => ints(value)?.try_into().or_else(|_| expected(what, value)),
        _ => Ok([int(value)?; N]),
    }
}

/// An operand of an instruction, in a program of `length` instructions.
pub fn field(kind: FieldKind, value: &Value, length: usize) -> Result<Field> {
    Ok(match (kind, value) {
        (FieldKind::Reg, Value::Reg(reg, 0)) => (*reg).into(),
        (FieldKind::Reg, _) => return expected("a register such as r1", value),
        (FieldKind::Tensor, Value::Tensor(tensor)) => (*tensor).into(),
        (FieldKind::Tensor, _) => return expected("a descriptor such as t1", value),
        (FieldKind::Address, Value::Address(address)) => (*address).into(),
        (FieldKind::Address, _) => return expected("an address such as nbin[0]", value),
        (FieldKind::Target, Value::Int(_)) => Target(up_to(length as u64, value)? as u32).into(),
        (FieldKind::Target, _) => return expected("a label", value),
        (FieldKind::Value, _) => scalar(value, "a register or a number")?.into(),
        (FieldKind::Source, _) => source(value)?.into(),
        (FieldKind::MaybeSource, _) => Some(source(value)?).into(),
        (FieldKind::Int, _) => int(value)?.into(),
        (FieldKind::Pair, _) => each_or_all::<2>(value, "(rows, columns)")?.into(),
        (FieldKind::Sides, _) => each_or_all::<4>(value, "(top, left, bottom, right)")?.into(),
        (FieldKind::List, _) => ints(value)?.into(),
        (
            FieldKind::Flag
            | FieldKind::Type
            | FieldKind::Round
            | FieldKind::Memory
            | FieldKind::Arithmetic,
            _,
        ) => {
            unreachable!("the table has these only as suffixes")
        }
    })
}
