//! What an expression comes to, and the arithmetic on it.
//!
//! Integers are checked and 128 bits wide, so a value is judged only against the field it ends in.

use std::fmt;

use tensim_isa::instr::{Address, DESCRIPTORS, REGISTERS, Reg, TReg};
use tensim_isa::num::Real;
use tensim_isa::program::Named;
use tensim_isa::{BinaryOp, CompareOp, DType, Memory, Round};

use crate::syntax::{Binary, Unary};

#[derive(Clone, Debug)]
pub enum Value {
    Int(i128),
    Float(f64),
    /// A register plus a constant.
    Reg(Reg, i128),
    Tensor(TReg),
    Address(Address),
    /// Its items are never lists.
    List(Vec<Value>),
    /// The name of a type, a memory or a rounding mode.
    Keyword(&'static str),
}

/// A value, with the tensor or buffer that it is counted from if it is such an address.
#[derive(Clone, Debug)]
pub struct Term {
    pub value: Value,
    pub anchor: Option<Named>,
}

impl From<Value> for Term {
    fn from(value: Value) -> Self {
        Self { value, anchor: None }
    }
}

impl Term {
    /// Only an address plus or minus an offset is still that tensor's.
    pub fn binary(self, op: Binary, other: Self) -> Result<Self, String> {
        let anchor = match op {
            Binary::Add => self.anchor.xor(other.anchor),
            Binary::Sub if other.anchor.is_none() => self.anchor,
            _ => None,
        };
        Ok(Self { value: self.value.binary(op, other.value)?, anchor })
    }
}

const OVERFLOW: &str = "the result does not fit 128 bits";

pub fn keyword(word: &str) -> Option<&'static str> {
    (DType::parse(word).map(DType::name))
        .or_else(|| Memory::from_name(word).map(Memory::name))
        .or_else(|| Round::from_name(word).map(Round::name))
}

impl Value {
    pub fn of_number(token: &str) -> Result<Self, String> {
        let plain = token.replace('_', "").to_ascii_lowercase();
        let (digits, radix) = match plain.split_at_checked(2) {
            Some(("0x", digits)) => (digits, 16),
            Some(("0b", digits)) => (digits, 2),
            _ => (&plain[..], 10),
        };
        if !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix)) {
            let value = i128::from_str_radix(digits, radix);
            return value.map(Self::Int).map_err(|_| "this number does not fit 128 bits".into());
        }
        match plain.parse::<f64>() {
            Ok(value) if value.is_finite() => Ok(Self::Float(value)),
            Ok(_) => Err("this number is beyond the largest finite f64".into()),
            Err(_) => Err(format!("`{token}` is not a number")),
        }
    }

    /// The meaning of a [reserved](crate::syntax::is_reserved) word.
    pub fn of_reserved(word: &str) -> Result<Self, String> {
        let (letter, digits) = word.split_at(1);
        let index = |count: usize| {
            digits.parse().ok().filter(|&index: &u8| usize::from(index) < count).ok_or_else(|| {
                format!("there is no `{word}`: they run from {letter}0 to {letter}{}", count - 1)
            })
        };
        Ok(match (word, letter) {
            ("inf", _) => Self::Float(f64::INFINITY),
            ("nan", _) => Self::Float(f64::NAN),
            (_, "r") => Self::Reg(Reg(index(REGISTERS)?), 0),
            _ => Self::Tensor(TReg(index(DESCRIPTORS)?)),
        })
    }

    pub fn unary(self, op: Unary) -> Result<Self, String> {
        match (op, self) {
            (Unary::Plus, value @ (Self::Int(_) | Self::Float(_))) => Ok(value),
            (Unary::Neg, Self::Int(value)) => Ok(Self::Int(value.checked_neg().ok_or(OVERFLOW)?)),
            (Unary::Neg, Self::Float(value)) => Ok(Self::Float(-value)),
            (Unary::Not, Self::Int(value)) => Ok(Self::Int(!value)),
            (Unary::IsZero, Self::Int(value)) => Ok(Self::Int((value == 0).into())),
            (_, value) => Err(format!("this operator does not take {value}")),
        }
    }

    pub fn binary(self, op: Binary, other: Self) -> Result<Self, String> {
        match (self, op, other) {
            (Self::Int(a), _, Self::Int(b)) => integer(op, a, b).map(Self::Int),
            (Self::Reg(reg, a), Binary::Add | Binary::Sub, Self::Int(b))
            | (Self::Int(a), Binary::Add, Self::Reg(reg, b)) => {
                Ok(Self::Reg(reg, integer(op, a, b)?))
            }
            (Self::Reg(..), ..) | (.., Self::Reg(..)) => {
                Err("an operand can only add one register to a constant integer".into())
            }
            (a, _, b) => (a.as_float().zip(b.as_float()))
                .and_then(|(a, b)| float(op, a, b))
                .map(Self::Float)
                .ok_or_else(|| format!("this operator does not take {a} and {b}")),
        }
    }

    /// Numbers have an order. Types, memories and rounding modes are only equal or not.
    pub fn compare(self, op: CompareOp, other: Self) -> Result<Self, String> {
        let holds = match (&self, &other, op) {
            (Self::Int(a), Self::Int(b), _) => Some(op.holds(a, b)),
            (Self::Keyword(a), Self::Keyword(b), CompareOp::Eq | CompareOp::Ne) => {
                Some(op.holds(a, b))
            }
            _ => self.as_float().zip(other.as_float()).map(|(a, b)| op.holds(a, b)),
        };
        let holds = holds.ok_or_else(|| format!("this cannot compare {self} with {other}"))?;
        Ok(Self::Int(holds.into()))
    }

    fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }
}

fn integer(op: Binary, a: i128, b: i128) -> Result<i128, String> {
    let result = match op {
        Binary::Div | Binary::Rem if b == 0 => return Err("division by zero".into()),
        Binary::Shl | Binary::Shr if !(0..128).contains(&b) => {
            return Err(format!("a shift of {b} is not from 0 to 127"));
        }
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul => a.checked_mul(b),
        Binary::Div => a.checked_div(b),
        Binary::Rem => a.checked_rem(b),
        Binary::Shl => Some(a << b).filter(|shifted| shifted >> b == a),
        Binary::Shr => Some(a >> b),
        Binary::And => Some(a & b),
        Binary::Xor => Some(a ^ b),
        Binary::Or => Some(a | b),
        Binary::Both => Some((a != 0 && b != 0).into()),
        Binary::Either => Some((a != 0 || b != 0).into()),
        Binary::Min => Some(a.min(b)),
        Binary::Max => Some(a.max(b)),
    };
    Ok(result.ok_or(OVERFLOW)?)
}

fn float(op: Binary, a: f64, b: f64) -> Option<f64> {
    match op {
        Binary::Add => Some(a + b),
        Binary::Sub => Some(a - b),
        Binary::Mul => Some(a * b),
        Binary::Div => Some(a / b),
        Binary::Min => Some(f64::binary(BinaryOp::Min, a, b)),
        Binary::Max => Some(f64::binary(BinaryOp::Max, a, b)),
        _ => None,
    }
}

/// As it reads after "found".
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "the integer {value}"),
            Self::Float(value) => write!(f, "the float {value:?}"),
            Self::Reg(reg, 0) => write!(f, "the register r{}", reg.0),
            Self::Reg(reg, _) => write!(f, "r{} plus a constant", reg.0),
            Self::Tensor(tensor) => write!(f, "the descriptor t{}", tensor.0),
            Self::Address(_) => f.write_str("an address"),
            Self::List(items) => write!(f, "a list of {}", items.len()),
            Self::Keyword(word) => write!(f, "`{word}`"),
        }
    }
}
