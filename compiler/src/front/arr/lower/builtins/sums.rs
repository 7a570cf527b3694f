//! Reductions, scans, products and windows.

use tensim_isa::{BinaryOp, DType, Number, ReduceOp, Window};

use super::{Built, Call, Operand, Result, refuse};
use crate::array::{Accumulate, Value};

impl Call<'_> {
    fn accumulate(&mut self) -> Result<Accumulate> {
        Ok(Accumulate {
            dtype: self.optional("acc", Operand::dtype)?,
            init: self.optional("init", Operand::value)?,
            unfused: self.optional("fused", Operand::truth)? == Some(false),
            as_written: false,
        })
    }

    /// The stride defaults to the size, as for PyTorch's pools.
    fn window(&mut self, size: [u64; 2]) -> Result<Window> {
        let [top, left, bottom, right] = self.optional("pad", Operand::repeated)?.unwrap_or([0; 4]);
        Ok(Window {
            size,
            stride: self.optional("stride", Operand::repeated)?.unwrap_or(size),
            dilation: self.optional("dilation", Operand::repeated)?.unwrap_or([1; 2]),
            before: [top, left],
            after: [bottom, right],
        })
    }

    /// Divides sums of `count` terms.
    fn average(&mut self, sums: Value, count: Value) -> Built {
        if !sums.dtype().is_some_and(DType::is_float) {
            return refuse(format!("`{}` takes floats", self.name));
        }
        Ok(self.builder.binary(BinaryOp::Div, sums, count)?)
    }
}

pub fn reduce(call: &mut Call<'_>) -> Built {
    let x = call.value("x")?;
    let axes = call.axes("axis", &x)?;
    let keepdims = call.optional("keepdims", Operand::truth)?.unwrap_or(false);
    let acc = call.optional("acc", Operand::dtype)?;
    let mut count = Value::from(1);
    for &axis in &axes {
        let len = call.builder.length(&x, axis)?;
        count = call.builder.binary(BinaryOp::Mul, count, len)?;
    }
    let op = ReduceOp::from_name(call.name);
    let result = call.builder.reduce(op.unwrap_or(ReduceOp::Sum), x, &axes, keepdims, acc)?;
    if op.is_some() { Ok(result) } else { call.average(result, count) }
}

pub fn matmul(call: &mut Call<'_>) -> Built {
    let (a, b, sums) = (call.value("a")?, call.value("b")?, call.accumulate()?);
    Ok(call.builder.matmul(a, b, sums)?)
}

pub fn conv(call: &mut Call<'_>) -> Built {
    let operands = [call.value("x")?, call.value("w")?];
    let (window, sums) = (call.window([1; 2])?, call.accumulate()?);
    let groups = call.optional("groups", Operand::count)?.unwrap_or(1);
    Ok(call.builder.conv(operands, window, groups, Number::ZERO, sums)?)
}

pub fn pool(call: &mut Call<'_>) -> Built {
    let (x, size) = (call.value("x")?, call.required("size", Operand::repeated)?);
    let window = call.window(size)?;
    if call.name == "maxpool" {
        return Ok(call.builder.pool(ReduceOp::Max, x, window, None, None)?);
    }
    let sums = call.builder.pool(ReduceOp::Sum, x, window, None, None)?;
    call.average(sums, (size[0] as f64 * size[1] as f64).into())
}

pub fn cumsum(call: &mut Call<'_>) -> Built {
    let x = call.value("x")?;
    let ((x, axis), acc) = (call.along(x)?, call.optional("acc", Operand::dtype)?);
    Ok(call.builder.scan(ReduceOp::Sum, x, axis, acc)?)
}
