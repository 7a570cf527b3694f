//! The arithmetic in each instruction, from which its cycles and its energy follow.

use crate::machine::Rates;
use crate::{BinaryOp, Instr, Op, ReduceOp, UnaryOp, scalar_instr};

/// So many operations of one kind. Every unit counts them alike.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub count: u64,
    pub arithmetic: Arithmetic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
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
        let (count, arithmetic) = match *op.instr {
            Instr::LoadV { .. }
            | Instr::StoreV { .. }
            | Instr::MoveV { .. }
            | Instr::BitcastV { .. }
            | Instr::Gather { .. }
            | Instr::Fill { .. } => (elements, Arithmetic::Move),
            Instr::Convert { scale: None, bias: None, .. } | Instr::Narrow { .. } => {
                (elements, Arithmetic::Convert)
            }
            Instr::Convert { .. }
            | Instr::Quantize { .. }
            | Instr::Dequantize { .. }
            | Instr::Widen { .. } => (elements, Arithmetic::Scale),
            Instr::Select { .. } => (elements, Arithmetic::Select),
            Instr::Compare { .. } => (elements, Arithmetic::Compare),
            Instr::Unary { op, .. } => (elements, Arithmetic::Unary(op)),
            Instr::Binary { op, .. } => (elements, Arithmetic::Binary(op)),
            Instr::Iota { .. } => (elements, Arithmetic::Binary(BinaryOp::Add)),
            Instr::Fma { .. } => (elements, Arithmetic::MultiplyAdd),
            Instr::ArgReduce { .. } => (op.source(0).elements(), Arithmetic::Compare),
            Instr::Scan { op, .. } => (elements, Arithmetic::Reduce(op)),
            Instr::Scatter { acc, .. } => {
                let arithmetic =
                    if acc { Arithmetic::Reduce(ReduceOp::Sum) } else { Arithmetic::Move };
                (op.source(0).elements(), arithmetic)
            }
            Instr::Reduce { op: reduce, .. } => {
                (op.source(0).elements().max(elements), Arithmetic::Reduce(reduce))
            }
            Instr::Pool { op: reduce, .. } => {
                let terms = op.window.size.into_iter().fold(elements, u64::saturating_mul);
                (terms, Arithmetic::Reduce(reduce))
            }
            Instr::Gemm { .. } | Instr::Conv { .. } => {
                (op.product().map_or(0, |product| product.macs()), Arithmetic::MultiplyAdd)
            }
            scalar_instr!() => (0, Arithmetic::Move),
        };
        Self { count, arithmetic }
    }
}

impl Arithmetic {
    /// Operations per lane per cycle in the vector unit.
    pub(super) fn rate(self, rates: &Rates) -> f64 {
        use BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Pow, Rem, Shl, Shr, Sub, Xor};
        use UnaryOp::{
            Abs, Atan, Ceil, Cos, Erf, Exp, Floor, Log, Neg, Not, Round, Sin, Sqrt, Tanh,
        };
        match self {
            Self::Binary(Div | Rem) => rates.div,
            Self::Binary(Pow) => rates.pow,
            Self::Unary(Sqrt) => rates.sqrt,
            Self::Unary(Exp) => rates.exp,
            Self::Unary(Log) => rates.log,
            Self::Unary(Tanh) => rates.tanh,
            Self::Unary(Erf) => rates.erf,
            Self::Unary(Sin) => rates.sin,
            Self::Unary(Cos) => rates.cos,
            Self::Unary(Atan) => rates.atan,
            Self::Binary(Add | Sub | Mul | Min | Max | And | Or | Xor | Shl | Shr)
            | Self::Unary(Neg | Abs | Not | Floor | Ceil | Round)
            | Self::Move
            | Self::Select
            | Self::Compare
            | Self::Convert
            | Self::Scale
            | Self::Reduce(_)
            | Self::MultiplyAdd => 1.0,
        }
    }
}
