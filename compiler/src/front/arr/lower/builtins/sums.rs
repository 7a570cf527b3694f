//! Reductions, scans, products and windows.

use tensim_isa::{
    BinaryOp, Companion, Companions, DEFAULT_BLOCK, DType, Number, ReduceOp, Sparsity, Window,
};

use super::{Built, Call, Operand, Result, refuse};
use crate::array::{Accumulate, Value};

impl Call<'_> {
    /// `names` are those of the companions, in their order.
    fn companions(&mut self, names: [&str; 5]) -> Built<Companions<Value>> {
        let mut given = vec![];
        for (companion, name) in Companion::ALL.into_iter().zip(names) {
            given.extend(self.optional(name, Operand::value)?.map(|value| (companion, value)));
        }
        let (blocks, pattern) = (
            self.optional("block", Operand::repeated)?,
            self.optional("sparsity", Operand::repeated)?,
        );
        let sparsity =
            pattern.map(|[kept, group]| Sparsity::new(kept, group)).transpose().or_else(refuse)?;
        let value = |wanted| given.iter().find(|it| it.0 == wanted).map(|it| it.1.clone());
        let companions = Companions::new(
            value,
            blocks.unwrap_or([DEFAULT_BLOCK; 2]),
            sparsity.unwrap_or(Sparsity::DEFAULT),
        );
        if companions.iter().count() < given.len() || (blocks.is_some() && !companions.is_scaled())
        {
            return refuse("zero points and `block` need the factor's scales");
        } else if sparsity.is_some() && companions.sparse.is_none() {
            return refuse(format!("`sparsity` needs `{}`", names[4]));
        }
        Ok(companions)
    }

    fn accumulate(&mut self, companions: [&str; 5]) -> Built<Accumulate> {
        Ok(Accumulate {
            dtype: self.optional("acc", Operand::dtype)?,
            init: self.optional("init", Operand::value)?,
            unfused: self.optional("fused", Operand::truth)? == Some(false),
            companions: self.companions(companions)?.into(),
            ..Accumulate::default()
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
    let (a, b, sums) =
        (call.value("a")?, call.value("b")?, call.accumulate(Companion::ALL.map(Companion::name))?);
    Ok(call.builder.matmul(a, b, sums)?)
}

pub fn conv(call: &mut Call<'_>) -> Built {
    let operands = [call.value("x")?, call.value("w")?];
    let (window, sums) = (
        call.window([1; 2])?,
        call.accumulate(["x_scale", "x_zero", "w_scale", "w_zero", "w_index"])?,
    );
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
