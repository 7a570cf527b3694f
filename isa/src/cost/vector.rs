//! The vector unit: so many operations, at so many per lane per cycle.

use crate::machine::Vector;
use crate::op::Work;
use crate::{BinaryOp, Op, UnaryOp};

/// The operations, or multiply-adds, in an instruction. Every unit counts them alike.
pub(super) fn operations(op: &Op) -> u64 {
    match op.work {
        Work::Reduce { src, .. } => src.elements().max(op.dst.elements()),
        Work::Pool { window, .. } => {
            window.size.into_iter().fold(op.dst.elements(), u64::saturating_mul)
        }
        _ => op.product().map_or_else(|| op.dst.elements(), |(_, shape)| shape.macs()),
    }
}

/// Operations per lane per cycle.
pub(super) fn rate(vector: &Vector, op: &Op) -> f64 {
    let rate = &vector.rate;
    match op.work {
        Work::Binary { op: BinaryOp::Div | BinaryOp::Rem, .. } => rate.div,
        Work::Binary { op: BinaryOp::Pow, .. } => rate.pow,
        Work::Unary { op, .. } => match op {
            UnaryOp::Sqrt => rate.sqrt,
            UnaryOp::Exp => rate.exp,
            UnaryOp::Log => rate.log,
            UnaryOp::Tanh => rate.tanh,
            UnaryOp::Erf => rate.erf,
            UnaryOp::Sin => rate.sin,
            UnaryOp::Cos => rate.cos,
            UnaryOp::Atan => rate.atan,
            UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Not => 1.0,
            UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round => 1.0,
        },
        _ => 1.0,
    }
}
