//! The arithmetic in each instruction, from which its cycles and its energy follow.

use crate::program::Speed;
use crate::{BinaryOp, Instr, Op, ReduceOp, UnaryOp, scalar_instr};

/// So many operations of one kind. Every unit counts them alike.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub count: u64,
    pub function: Function,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// None: elements only change their place.
    Move,
    Select,
    Compare,
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// From the first source's type to that of `dst`.
    Convert,
    /// A conversion with a multiplication and an addition in the second source's type.
    Scale,
    /// One more element of the first source goes into an element of `dst`.
    Reduce(ReduceOp),
    MultiplyAdd,
}

impl Work {
    /// Of a valid operation.
    #[inline]
    pub fn of(op: &Op) -> Self {
        let elements = op.dst.elements();
        let (count, function) = match *op.instr {
            Instr::LoadV { .. }
            | Instr::StoreV { .. }
            | Instr::MoveV { .. }
            | Instr::BitcastV { .. }
            | Instr::Gather { .. }
            | Instr::Fill { .. } => (elements, Function::Move),
            Instr::Convert { scale: None, bias: None, .. } | Instr::Narrow { .. } => {
                (elements, Function::Convert)
            }
            Instr::Convert { .. }
            | Instr::Quantize { .. }
            | Instr::Dequantize { .. }
            | Instr::Widen { .. } => (elements, Function::Scale),
            Instr::Select { .. } => (elements, Function::Select),
            Instr::Compare { .. } => (elements, Function::Compare),
            Instr::Unary { op, .. } => (elements, Function::Unary(op)),
            Instr::Binary { op, .. } => (elements, Function::Binary(op)),
            Instr::Iota { .. } => (elements, Function::Binary(BinaryOp::Add)),
            Instr::Fma { .. } => (elements, Function::MultiplyAdd),
            Instr::ArgReduce { .. } => (op.source(0).elements(), Function::Compare),
            Instr::Scan { op, .. } => (elements, Function::Reduce(op)),
            Instr::Scatter { acc, .. } => {
                let function = if acc { Function::Reduce(ReduceOp::Sum) } else { Function::Move };
                (op.source(0).elements(), function)
            }
            Instr::Reduce { op: reduce, .. } => {
                (op.source(0).elements().max(elements), Function::Reduce(reduce))
            }
            Instr::Pool { op: reduce, .. } => {
                let terms = op.window.size.into_iter().fold(elements, u64::saturating_mul);
                (terms, Function::Reduce(reduce))
            }
            Instr::Gemm { .. } | Instr::Conv { .. } => {
                (op.product().map_or(0, |product| product.macs()), Function::MultiplyAdd)
            }
            scalar_instr!() => (0, Function::Move),
        };
        Self { count, function }
    }
}

impl Function {
    /// In the vector unit.
    pub fn speed(self) -> Speed {
        use BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Pow, Rem, Shl, Shr, Sub, Xor};
        use UnaryOp::{
            Abs, Atan, Ceil, Cos, Erf, Exp, Floor, Log, Neg, Not, Round, Sin, Sqrt, Tanh,
        };
        match self {
            Self::Binary(Div | Rem) => Speed::Div,
            Self::Binary(Pow) => Speed::Pow,
            Self::Unary(Sqrt) => Speed::Sqrt,
            Self::Unary(Exp) => Speed::Exp,
            Self::Unary(Log) => Speed::Log,
            Self::Unary(Tanh) => Speed::Tanh,
            Self::Unary(Erf) => Speed::Erf,
            Self::Unary(Sin) => Speed::Sin,
            Self::Unary(Cos) => Speed::Cos,
            Self::Unary(Atan) => Speed::Atan,
            Self::Binary(Add | Sub | Mul | Min | Max | And | Or | Xor | Shl | Shr)
            | Self::Unary(Neg | Abs | Not | Floor | Ceil | Round)
            | Self::Move
            | Self::Select
            | Self::Compare
            | Self::Convert
            | Self::Scale
            | Self::Reduce(_)
            | Self::MultiplyAdd => Speed::Simple,
        }
    }
}
