//! Element-wise operators, activations and casts.

use tensim_isa::BinaryOp::{self, Add, And, Div, Max, Min, Mul, Or, Pow, Rem, Shl, Shr, Sub, Xor};
use tensim_isa::{CompareOp, DType, Round, UnaryOp, num};

use super::Row;
use super::common::{dtype, for_columns, widened};
use crate::array::Value;
use crate::front::onnx::node::{Node, Result, ensure, required};

pub const ROWS: &[Row] = &[
    ("Identity", 1, identity),
    ("Dropout", 7, dropout),
    ("Abs", 6, |n| unary(n, UnaryOp::Abs)),
    ("Neg", 6, |n| unary(n, UnaryOp::Neg)),
    ("Floor", 6, |n| unary(n, UnaryOp::Floor)),
    ("Ceil", 6, |n| unary(n, UnaryOp::Ceil)),
    ("Round", 11, |n| unary(n, UnaryOp::Round)),
    ("Sqrt", 6, |n| unary(n, UnaryOp::Sqrt)),
    ("Exp", 6, |n| unary(n, UnaryOp::Exp)),
    ("Log", 6, |n| unary(n, UnaryOp::Log)),
    ("Expm1", 29, of_one),
    ("Log1p", 29, of_one),
    ("Tanh", 6, |n| unary(n, UnaryOp::Tanh)),
    ("Erf", 9, |n| unary(n, UnaryOp::Erf)),
    ("Sin", 7, |n| unary(n, UnaryOp::Sin)),
    ("Cos", 7, |n| unary(n, UnaryOp::Cos)),
    ("Atan", 7, |n| unary(n, UnaryOp::Atan)),
    ("Not", 1, |n| unary(n, UnaryOp::Not)),
    ("BitwiseNot", 18, |n| unary(n, UnaryOp::Not)),
    ("Reciprocal", 6, of_one),
    ("Sign", 9, of_one),
    ("IsNaN", 9, of_one),
    ("IsInf", 10, of_one),
    ("Tan", 7, of_one),
    ("Asin", 7, of_one),
    ("Acos", 7, of_one),
    ("Sinh", 9, of_one),
    ("Cosh", 9, of_one),
    ("Asinh", 9, of_one),
    ("Acosh", 9, of_one),
    ("Atanh", 9, of_one),
    ("Relu", 6, |n| n.call("relu", [n.input(0)?.into()])),
    ("Clip", 6, clip),
    ("Gelu", 20, |n| gelu(n, n.input(0)?)),
    ("GeGLU", 29, gated_gelu),
    ("LeakyRelu", 6, of_one),
    ("PRelu", 7, |n| n.formula(2)),
    ("ThresholdedRelu", 10, of_one),
    ("Elu", 6, of_one),
    ("Celu", 12, of_one),
    ("Selu", 6, of_one),
    ("Sigmoid", 6, of_one),
    ("HardSigmoid", 6, of_one),
    ("HardSwish", 14, of_one),
    ("Swish", 24, of_one),
    ("SwiGLU", 28, |n| n.formula(2)),
    ("Softplus", 1, of_one),
    ("Softsign", 1, of_one),
    ("Mish", 18, of_one),
    ("Shrink", 9, |n| n.in_floats(n.input(0)?, |n, x| n.formula_of(vec![x]))),
    ("Add", 7, |n| binary(n, Add)),
    ("Sub", 7, |n| binary(n, Sub)),
    ("Mul", 7, |n| binary(n, Mul)),
    ("Div", 7, |n| binary(n, Div)),
    ("Mod", 10, modulo),
    ("Pow", 7, power),
    ("And", 7, |n| binary(n, And)),
    ("Or", 7, |n| binary(n, Or)),
    ("Xor", 7, |n| binary(n, Xor)),
    ("BitwiseAnd", 18, |n| binary(n, And)),
    ("BitwiseOr", 18, |n| binary(n, Or)),
    ("BitwiseXor", 18, |n| binary(n, Xor)),
    ("BitShift", 11, shift),
    ("Max", 6, |n| variadic(n, Max)),
    ("Min", 6, |n| variadic(n, Min)),
    ("Sum", 6, |n| total(n, None)),
    ("Mean", 6, |n| total(n, Some(n.proto.input.len() as i64))),
    ("Equal", 7, |n| compare(n, CompareOp::Eq)),
    ("Less", 7, |n| compare(n, CompareOp::Lt)),
    ("LessOrEqual", 12, |n| compare(n, CompareOp::Le)),
    ("Greater", 7, |n| compare(n, CompareOp::Gt)),
    ("GreaterOrEqual", 12, |n| compare(n, CompareOp::Ge)),
    ("Where", 9, |n| Ok(n.b.select(n.input(0)?, n.input(1)?, n.input(2)?)?)),
    ("Cast", 6, |n| cast(n, required("to", n.dtype("to")?)?)),
    ("BitCast", 26, bit_cast),
    ("CastLike", 15, |n| cast(n, dtype(&n.input(1)?))),
];

pub const MICROSOFT_ROWS: &[Row] = &[
    ("Gelu", 1, |n| n.call("gelu", [n.input(0)?.into()])),
    ("BiasGelu", 1, |n| biased(n, "gelu", Some(n.input(1)?))),
    ("FastGelu", 1, |n| biased(n, "gelu_tanh", n.optional(1))),
    ("QuickGelu", 1, of_one),
];

fn of_one(n: &mut Node) -> Result {
    n.formula(1)
}

fn unary(n: &mut Node, op: UnaryOp) -> Result {
    Ok(n.b.unary(op, n.input(0)?)?)
}

fn binary(n: &mut Node, op: BinaryOp) -> Result {
    n.binary(op, n.input(0)?, n.input(1)?)
}

fn compare(n: &mut Node, op: CompareOp) -> Result {
    Ok(n.b.compare(op, n.input(0)?, n.input(1)?)?)
}

fn variadic(n: &mut Node, op: BinaryOp) -> Result {
    n.all_inputs()?.into_iter().skip(1).try_fold(n.input(0)?, |all, x| n.binary(op, all, x))
}

fn total(n: &mut Node, divisor: Option<i64>) -> Result {
    let (mut sum, terms) = (n.input(0)?, n.all_inputs()?);
    let to = dtype(&sum);
    let within = if terms.len() > 2 || divisor.is_some() { widened(to) } else { to };
    sum = n.cast(sum, within)?;
    for term in terms.into_iter().skip(1) {
        // A term of another type is left for the addition to refuse.
        let term = if dtype(&term) == to { n.cast(term, within)? } else { term };
        sum = n.binary(Add, sum, term)?;
    }
    let result = divisor.into_iter().try_fold(sum, |sum, divisor| n.binary(Div, sum, divisor))?;
    n.cast(result, to)
}

fn identity(n: &mut Node) -> Result {
    let x = n.operand(0)?;
    (n.quantized, n.blocks) = (x.quantized, x.blocks);
    Ok(x.value)
}

fn dropout(n: &mut Node) -> Result {
    n.ignore(&["ratio", "seed"]);
    let (x, has_ratio) = (n.input(0)?, n.optional(1).is_some());
    if n.optional(2).is_some() && n.known_int(2)? != 0 {
        let keeps_all = has_ratio && n.known_floats(1)? == [0.0];
        ensure!(keeps_all, "dropping elements at random, as in training, is not supported");
    }
    let kept = n.cast(true.into(), if n.opset < 10 { dtype(&x) } else { DType::Bool })?;
    let mask = n.b.broadcast(kept, x.shape())?;
    n.others.push(mask);
    Ok(x)
}

/// A bound that is not given is the type's largest finite number, so no infinity is left.
fn clip(n: &mut Node) -> Result {
    let mut x = n.input(0)?;
    for (name, index, op, end) in [("min", 1, Max, -f64::INFINITY), ("max", 2, Min, f64::INFINITY)]
    {
        let mut limit = if n.opset < 11 {
            n.float(name)?.map(|limit| n.cast(limit.into(), dtype(&x))).transpose()?
        } else {
            n.optional(index).map(|limit| n.reshape(limit, &[])).transpose()?
        };
        if limit.is_none() && dtype(&x).is_float() {
            limit = Some(n.b.convert(end.into(), dtype(&x), Round::Even, true, None)?);
        }
        if let Some(limit) = limit {
            x = n.binary(op, x, limit)?;
        }
    }
    Ok(x)
}

fn gelu(n: &mut Node, x: Value) -> Result {
    let is_exact = n.word("approximate", &["none", "tanh"])? == "none";
    n.call(if is_exact { "gelu" } else { "gelu_tanh" }, [x.into()])
}

/// An activation of the first input plus a number for each of its columns.
fn biased(n: &mut Node, activation: &str, bias: Option<Value>) -> Result {
    let x = n.input(0)?;
    let Some(bias) = bias else { return n.call(activation, [x.into()]) };
    let bias = for_columns(bias, &x)?;
    n.in_floats(x, |n, x| {
        let bias = n.widen(bias)?;
        let sum = n.binary(Add, x, bias)?;
        n.call(activation, [sum.into()])
    })
}

fn gated_gelu(n: &mut Node) -> Result {
    n.in_floats(n.input(0)?, |n, gate| {
        let (gate, x) = (gelu(n, gate)?, n.widen(n.input(1)?)?);
        n.binary(Mul, gate, x)
    })
}

fn modulo(n: &mut Node) -> Result {
    if n.flag("fmod", false)? {
        return binary(n, Rem);
    }
    let (a, b) = (n.input(0)?, n.input(1)?);
    n.call(if dtype(&a).is_float() { "float_mod" } else { "floored_mod" }, [a.into(), b.into()])
}

fn shift(n: &mut Node) -> Result {
    required("direction", n.any_attribute("direction"))?;
    binary(n, if n.word("direction", &["LEFT", "RIGHT"])? == "LEFT" { Shl } else { Shr })
}

/// Squares and cubes are products. Operands of two types meet in one that suits both.
fn power(n: &mut Node) -> Result {
    let (x, exponent) = (n.input(0)?, n.input(1)?);
    let (to, other) = (dtype(&x), dtype(&exponent));
    let is_one_number = exponent.elements() == 1 && exponent.rank() <= x.rank();
    let known = is_one_number.then(|| n.b.known(&exponent)).flatten();
    let known = known.and_then(|known| known.bits().next()).map(|bits| num::to_f64(bits, other));
    if let Some(factors @ (2.0 | 3.0)) = known {
        return (1..factors as u32).try_fold(x.clone(), |power, _| n.binary(Mul, power, x.clone()));
    }
    let (within, round) = match (to.is_float(), other.is_float()) {
        _ if to == other => (to, Round::Even),
        (true, _) if other == DType::F64 => (other, Round::Even),
        (true, _) => (to.accumulator(), Round::Even),
        (false, true) => (DType::F64, Round::Zero),
        (false, false) => (DType::I64, Round::Zero),
    };
    let (x, rounded) = (n.cast(x, within)?, n.cast(exponent.clone(), within)?);
    let mut y = n.binary(Pow, x.clone(), rounded)?;
    // A float has every integer of a smaller type. It may round an odd one of any other to even.
    let is_exact = other.bits() < within.bits() || known.is_some_and(|power| power.abs() < 1e7);
    if to.is_float() && other.is_integer() && !is_exact {
        y = n.call("signed_power", [y.into(), x.into(), exponent.into()])?;
    }
    Ok(n.b.convert(y, to, round, false, None)?)
}

/// Floats are truncated to integers, and integers lose their high bits.
/// A `bool` is a byte that holds 0 or 1.
fn bit_cast(n: &mut Node) -> Result {
    let (x, to) = (n.input(0)?, required("to", n.dtype("to")?)?);
    let [old, new] = [dtype(&x), to].map(|it| if it == DType::Bool { DType::U8 } else { it });
    let x = n.cast(x, old)?;
    let y = n.b.bitcast(x, new)?;
    n.cast(y, to)
}

fn cast(n: &mut Node, to: DType) -> Result {
    let mut x = n.input(0)?;
    if to.is_integer() && to.is_packed() && dtype(&x).is_float() {
        // ONNX leaves a number out of range undefined, but its tests expect 0.
        let whole = n.b.convert(x, DType::I32, Round::Zero, false, None)?;
        let range = to.range().expect("it is an integer");
        let raised = n.binary(Max, whole.clone(), *range.start())?;
        let clipped = n.binary(Min, raised, *range.end())?;
        let fits = n.b.compare(CompareOp::Eq, clipped, whole.clone())?;
        x = n.b.select(fits, whole, 0.into())?;
    }
    let x = n.low_bits(x, to)?;
    let saturate =
        n.flag("saturate", true)? && matches!(to, DType::E4M3 | DType::E5M2 | DType::E8M0);
    let round = match (n.word("round_mode", &["up", "down", "nearest"])?, to) {
        ("up", DType::E8M0) => Round::Up,
        ("down", DType::E8M0) => Round::Down,
        _ if to.is_integer() => Round::Zero,
        _ => Round::Even,
    };
    Ok(n.b.convert(x, to, round, saturate, None)?)
}
