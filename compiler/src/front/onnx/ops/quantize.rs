//! Quantising, dequantising, and the operators that take quantised tensors.

use tensim_isa::BinaryOp::{Add, Div, Mul, Sub};
use tensim_isa::num::Scaled;
use tensim_isa::{DType, Round, Scales};

use super::Row;
use super::common::dtype;
use super::product::{Sums, has_zero_point, integer_matmul};
use super::window::{channel_bias, integer_conv};
use crate::array::Value;
use crate::front::onnx::node::{Blocks, Node, Quantized, Result, ensure};

pub const ROWS: &[Row] = &[
    ("QuantizeLinear", 10, quantize),
    ("DequantizeLinear", 10, dequantize),
    ("DynamicQuantizeLinear", 11, dynamic_quantize),
    ("MatMulInteger", 10, |n| matmul(n, [[0, NONE, 2], [1, NONE, 3]])?.0.exact(n)),
    ("ConvInteger", 10, |n| conv(n, [[0, NONE, 2], [1, NONE, 3]])?.0.exact(n)),
    ("QLinearMatMul", 10, linear_matmul),
    ("QLinearConv", 10, linear_conv),
];

/// Which inputs are a factor's integers, its scale and its zero point.
type Places = [usize; 3];

const NONE: usize = usize::MAX;
const LINEAR: [Places; 2] = [[0, 1, 2], [3, 4, 5]];

/// Gives a scale or a zero point the rank of `x`. A vector lies along `axis`.
fn parameter(n: &mut Node, given: Value, x: &Value, axis: i64) -> Result {
    let laid = match given.rank() {
        _ if given.elements() == 1 => n.reshape(given, &vec![1; x.rank()])?,
        1 => n.along(given, x.axis(axis)?, x.rank())?,
        _ => given,
    };
    let mut lens = laid.shape().iter().zip(x.shape());
    let fits = laid.rank() == x.rank() && lens.all(|(len, full)| *len == 1 || len == full);
    ensure!(fits, "{x} cannot take parameters of {laid}");
    Ok(laid)
}

/// The scale and the zero point of `x`: for the tensor, for an axis, or for blocks along one.
fn parameters(n: &mut Node, x: &Value, zero_type: DType) -> Result<[Value; 2]> {
    let (axis, block) = (n.int("axis")?.unwrap_or(1), n.int("block_size")?.unwrap_or(0));
    let zero = n.optional(2).unwrap_or(Value::literal(zero_type, 0));
    let [scale, zero] = [n.input(1)?, zero].map(|mut given| {
        if block != 0 && given.elements() > 1 {
            let (axis, block) = (x.axis(axis)?, n.count("block_size")?);
            let len = x.shape()[axis];
            let fits = given.rank() == x.rank() && given.shape()[axis] == len.div_ceil(block);
            ensure!(fits, "{x} in blocks of {block} cannot take parameters of {given}");
            given = n.take(given, axis, len, |index| (index / block) as i64)?;
            given = n.keep(given);
        }
        parameter(n, given, x, axis)
    });
    Ok([scale?, zero?])
}

fn quantize(n: &mut Node) -> Result {
    let (x, asked, saturate) = (n.input(0)?, n.dtype("output_dtype")?, n.flag("saturate", true)?);
    let [scale, zero] = parameters(n, &x, asked.unwrap_or(DType::U8))?;
    let usual = if dtype(&scale).computes() { dtype(&scale) } else { dtype(&x) };
    let (to, within) = (dtype(&zero), n.dtype("precision")?.unwrap_or(usual));
    ensure!(asked.is_none_or(|asked| asked == to), "`output_dtype` is not the zero point's type");
    let (x, scale) = (n.cast(x, within)?, n.cast(scale, within)?);
    if !to.is_float() {
        return Ok(n.b.quantize(x, scale, zero)?);
    }
    let (steps, zero) = (n.binary(Div, x, scale)?, n.cast(zero, within)?);
    let y = n.binary(Add, steps, zero)?;
    Ok(n.b.convert(y, to, Round::Even, saturate, None)?)
}

fn dequantize(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let [scale, zero] = parameters(n, &x, dtype(&x))?;
    let to = n.dtype("output_dtype")?.unwrap_or(if dtype(&scale).computes() {
        dtype(&scale)
    } else {
        DType::F32
    });
    n.blocks = blocks(n, &x, [&scale, &zero], to)?.map(Box::new);
    let wide = n.widen(scale.clone())?;
    let y = if dtype(&x).is_float() {
        let (x, zero) = (n.cast(x, dtype(&wide))?, n.cast(zero, dtype(&wide))?);
        let steps = n.binary(Sub, x, zero)?;
        n.binary(Mul, steps, wide)?
    } else {
        n.quantized = Some(Box::new(Quantized { integers: x.clone(), scale, zero: zero.clone() }));
        n.b.dequantize(x, wide, zero)?
    };
    n.cast(y, to)
}

/// What a product can take in place of the result of DequantizeLinear. `laid` are the parameters for
/// each element. Whole bytes with a scale for each row or column are left to the integer products.
fn blocks(n: &mut Node, x: &Value, laid: [&Value; 2], to: DType) -> Result<Option<Blocks>> {
    let (given, has_zero) = (n.input(1)?, n.optional(2).is_some());
    let block = n.int("block_size")?.filter(|&block| block > 0 && given.elements() > 1);
    let scaled = Scaled { elements: dtype(x), scales: dtype(&given) };
    let is_narrow = block.is_some() || scaled.elements.is_packed() || !scaled.scales.computes();
    if !(is_narrow && scaled.is_valid() && scaled.values() == to && scaled.unit() == 1.0) {
        return Ok(None);
    }
    let (scale, zero, axis) = match block {
        Some(_) => (given, n.optional(2), Some(n.axis(x, 1)?)),
        None => (laid[0].clone(), has_zero.then(|| laid[1].clone()), None),
    };
    let zero = zero.filter(|zero| has_zero_point(n, zero));
    let scales = Scales { scale, zero, block: block.unwrap_or(1) as u64 };
    Ok(Some(Blocks { elements: x.clone(), scales, axis }))
}

fn dynamic_quantize(n: &mut Node) -> Result {
    let x = n.input(0)?;
    let scale = n.call("dynamic_scale", [x.clone().into()])?;
    let scale = n.keep(scale);
    let zero = n.call("dynamic_zero", [x.clone().into(), scale.clone().into()])?;
    let zero = n.keep(zero);
    n.others = vec![scale.clone(), zero.clone()];
    Ok(n.b.quantize(x, scale, zero)?)
}

/// A factor whose vectors of parameters lie along `axis`.
fn factor(n: &mut Node, [integers, scale, zero]: Places, axis: i64) -> Result<Quantized> {
    let integers = n.input(integers)?;
    let (stored, scale) =
        (dtype(&integers), if scale == NONE { 1.0.into() } else { n.input(scale)? });
    let zero = n.b.typed(n.optional(zero).unwrap_or(0.into()), stored)?;
    ensure!(matches!(stored, DType::I8 | DType::U8), "its factors must be i8 or u8");
    let (scale, zero) =
        (parameter(n, scale, &integers, axis)?, parameter(n, zero, &integers, axis)?);
    Ok(Quantized { integers, scale, zero })
}

fn matmul(n: &mut Node, [a, b]: [Places; 2]) -> Result<(Sums, [Value; 2])> {
    let (a, b) = (factor(n, a, -2)?, factor(n, b, -1)?);
    let unfit = || "it takes matrices, with parameters for rows and for columns".to_owned();
    Ok((integer_matmul(n, &a, &b)?.ok_or_else(unfit)?, [a.scale, b.scale]))
}

fn conv(n: &mut Node, [x, w]: [Places; 2]) -> Result<(Sums, [Value; 2])> {
    let (x, w) = (factor(n, x, 1)?, factor(n, w, 0)?);
    let unfit = || "only its weights may have parameters for each channel".to_owned();
    Ok(integer_conv(n, &x, &w)?.ok_or_else(unfit)?)
}

/// Multiplies the sums by `a × b / scale`, and rounds them once.
fn requantize(n: &mut Node, sums: Sums, [a, b]: [Value; 2]) -> Result {
    let [scale, zero] = [6, 7].map(|index| parameter(n, n.input(index)?, &sums.raw, -2));
    let (a, b, scale) = (n.widen(a)?, n.widen(b)?, n.widen(scale?)?);
    let both = n.binary(Mul, a, b)?;
    let gain = n.binary(Div, both, scale)?;
    let steps = sums.dequantize(n, [gain, Value::literal(DType::F32, 1f32.to_bits().into())])?;
    Ok(n.b.quantize(steps, 1.into(), zero?)?)
}

fn linear_matmul(n: &mut Node) -> Result {
    let (sums, scales) = matmul(n, LINEAR)?;
    requantize(n, sums, scales)
}

fn linear_conv(n: &mut Node) -> Result {
    let (mut sums, scales) = conv(n, LINEAR)?;
    if let Some(bias) = channel_bias(n, 8, &sums.raw)? {
        sums.offset = n.binary(Sub, sums.offset, bias)?;
    }
    requantize(n, sums, scales)
}
