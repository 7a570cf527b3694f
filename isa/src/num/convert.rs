//! Conversions between element types. Each rounds once, from the exact value.

use super::float::{Class, Exact};
use super::{BinaryOp, Format, to_f64, to_i64, wrap};
use crate::{DType, Round};

/// Integers round and then saturate, and NaN gives 0. Floats overflow as in IEEE 754 unless
/// `saturate` is set. Anything but zero is a true `bool`.
pub fn convert(bits: u64, from: DType, to: DType, round: Round, saturate: bool) -> u64 {
    let value = match Format::of(from) {
        Some(format) => format.decode(bits),
        None => Class::Finite(Exact::integer(to_i64(bits, from).into())),
    };
    encode(value, to, round, saturate)
}

/// The same value in a type that [holds](DType::holds) it.
pub fn widen(bits: u64, from: DType, to: DType) -> u64 {
    convert(bits, from, to, Round::Even, false)
}

/// Converts `(x - bias) / scale` from a float to an integer, and otherwise `x * scale + bias`.
/// Each of the two steps is rounded to the nearest `f64`.
pub fn convert_affine(
    bits: u64,
    from: DType,
    to: DType,
    round: Round,
    saturate: bool,
    scale: f64,
    bias: f64,
) -> u64 {
    let x = to_f64(bits, from);
    let y = if from.is_float() && to.is_integer() { (x - bias) / scale } else { x * scale + bias };
    convert(y.to_bits(), DType::F64, to, round, saturate)
}

/// ONNX's `saturate(round(x / scale) + zero)`. `scale` has the float type `from`, and `zero` the
/// type `to`. For an integer, a NaN quotient gives `zero`. For a float, `zero` is added first.
pub fn quantize(bits: u64, from: DType, to: DType, scale: u64, zero: u64) -> u64 {
    let quotient = BinaryOp::Div.apply(from, bits, scale);
    if to.is_float() {
        let sum = BinaryOp::Add.apply(from, quotient, widen(zero, to, from));
        return convert(sum, from, to, Round::Even, true);
    }
    let steps = to_f64(quotient, from).round_ties_even() as i128;
    clamp(steps.saturating_add(to_i64(zero, to).into()), to)
}

/// Whether [`quantize`] takes these types.
pub fn can_quantize(from: DType, to: DType) -> bool {
    from.is_float() && from.computes() && (to.is_integer() || (from.holds(to) && to != DType::E8M0))
}

/// ONNX's `(q - zero) * scale`. `zero` has the integer type `from`, and `scale` the float type
/// `to`, to which the exact difference is rounded first.
pub fn dequantize(bits: u64, from: DType, to: DType, scale: u64, zero: u64) -> u64 {
    let steps = Exact::integer(i128::from(to_i64(bits, from)) - i128::from(to_i64(zero, from)));
    BinaryOp::Mul.apply(to, encode(Class::Finite(steps), to, Round::Even, false), scale)
}

fn encode(value: Class, to: DType, round: Round, saturate: bool) -> u64 {
    if let Some(format) = Format::of(to) {
        return format.encode(value, round, saturate);
    } else if to == DType::Bool {
        return u64::from(!matches!(value, Class::Finite(Exact { significand: 0, .. })));
    }
    let (negative, magnitude) = match value {
        Class::Nan => return 0,
        Class::Infinite { negative } => (negative, u128::MAX),
        Class::Finite(exact) => (exact.negative, exact.in_units(0, round)),
    };
    let magnitude = i128::try_from(magnitude).unwrap_or(i128::MAX);
    clamp(if negative { -magnitude } else { magnitude }, to)
}

fn clamp(value: i128, to: DType) -> u64 {
    let (least, most) = to.range().expect("the type is an integer").into_inner();
    wrap(value.clamp(least.into(), most.into()) as i64, to)
}
