//! Element-wise functions.

use tensim_isa::{BinaryOp, Round, UnaryOp};

use super::{Built, Call, Operand, refuse};
use crate::array::Value;

impl Call<'_> {
    /// A narrow float in the type that it is worked on in, and anything else as it is.
    pub(super) fn widened(&mut self, x: Value) -> Built {
        let Some(dtype) = x.dtype().filter(|dtype| dtype.is_float()) else { return Ok(x) };
        Ok(self.builder.cast(x, dtype.accumulator())?)
    }

    /// Lays a quantisation's vectors along `axis` of `x`, if that is given.
    fn per_channel(&mut self, x: &Value, parameters: [Value; 2]) -> Built<[Value; 2]> {
        let Some(axis) = self.optional("axis", Operand::integer)? else { return Ok(parameters) };
        let mut shape = vec![1; x.rank() - x.axis(axis)?];
        shape[0] = x.shape()[x.axis(axis)?];
        let [a, b] = parameters.map(|parameter| match parameter.shape() {
            [] => Ok(parameter),
            [len] if *len == shape[0] => Ok(self.builder.reshape(parameter, &shape)?),
            _ => refuse(format!("axis {axis} needs {} parameters, not {parameter}", shape[0])),
        });
        Ok([a?, b?])
    }
}

pub fn unary(call: &mut Call<'_>) -> Built {
    let (op, x) = (UnaryOp::from_name(call.name).expect("it is in the table"), call.value("x")?);
    Ok(call.builder.unary(op, x)?)
}

pub fn binary(call: &mut Call<'_>) -> Built {
    let op = BinaryOp::from_name(call.name).expect("it is in the table");
    let (a, b) = (call.value("a")?, call.value("b")?);
    Ok(call.builder.binary(op, a, b)?)
}

pub fn select(call: &mut Call<'_>) -> Built {
    let (condition, a, b) = (call.value("condition")?, call.value("a")?, call.value("b")?);
    Ok(call.builder.select(condition, a, b)?)
}

pub fn convert(call: &mut Call<'_>) -> Built {
    let (x, to) = (call.value("x")?, call.required("dtype", Operand::dtype)?);
    let round = call.optional("round", Operand::round)?.unwrap_or(Round::Even);
    let saturate = call.optional("saturate", Operand::truth)?.unwrap_or(false);
    let scale = call.optional("scale", Operand::value)?;
    let bias = call.optional("bias", Operand::value)?;
    let is_affine = scale.is_some() || bias.is_some();
    let affine = call.per_channel(&x, [scale.unwrap_or(1.into()), bias.unwrap_or(0.into())])?;
    Ok(call.builder.convert(x, to, round, saturate, is_affine.then_some(affine))?)
}

/// The value, scale and zero point of ONNX's form.
fn quantization(call: &mut Call<'_>) -> Built<[Value; 3]> {
    let (x, scale) = (call.value("x")?, call.value("scale")?);
    let zero = call.optional("zero", Operand::value)?.unwrap_or(0.into());
    let [scale, zero] = call.per_channel(&x, [scale, zero])?;
    Ok([x, scale, zero])
}

pub fn quantize(call: &mut Call<'_>) -> Built {
    let to = call.required("dtype", Operand::dtype)?;
    let [x, scale, zero] = quantization(call)?;
    let zero = call.builder.typed(zero, to)?;
    Ok(call.builder.quantize(x, scale, zero)?)
}

pub fn dequantize(call: &mut Call<'_>) -> Built {
    let [x, scale, zero] = quantization(call)?;
    Ok(call.builder.dequantize(x, scale, zero)?)
}

pub fn widen(call: &mut Call<'_>) -> Built {
    let x = call.value("x")?;
    call.widened(x)
}

/// Narrow floats are worked on in f32, as in the standard library, but a bare number stays one.
pub fn rsqrt(call: &mut Call<'_>) -> Built {
    let mut x = call.value("x")?;
    let dtype = x.dtype();
    match dtype {
        Some(dtype) if dtype.is_float() => x = call.builder.cast(x, dtype.accumulator())?,
        Some(dtype) => return refuse(format!("`rsqrt` does not take {dtype}")),
        None => {}
    }
    let root = call.builder.unary(UnaryOp::Sqrt, x)?;
    let y = call.builder.binary(BinaryOp::Div, 1.into(), root)?;
    Ok(if let Some(dtype) = dtype { call.builder.cast(y, dtype)? } else { y })
}

pub fn bitcast(call: &mut Call<'_>) -> Built {
    let (x, to) = (call.value("x")?, call.required("dtype", Operand::dtype)?);
    Ok(call.builder.bitcast(x, to)?)
}
