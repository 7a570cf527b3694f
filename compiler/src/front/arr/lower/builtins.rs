//! The functions that the language cannot define for itself, in one table.

use tensim_diag::Span;
use tensim_isa::{BinaryOp, DType, Number, ReduceOp, Round, UnaryOp, Window};

use super::call::missing;
use super::item::{Item, Operand, refusal};
use super::{Failure, Result};
use crate::array::{Accumulate, BuildError, Builder, Index, Value};
use crate::front::arr::ast::Argument;

const MAX_ARANGE: u64 = 1 << 24;

pub struct Builtin {
    names: &'static [&'static str],
    pub parameters: &'static [&'static str],
    pub is_element_wise: bool,
    build: fn(&mut Call<'_>) -> Built,
}

macro_rules! builtins {
    ($($($name:literal)|+ ($($parameter:ident),*) $kind:ident $build:ident,)*) => {
        &[$(Builtin {
            names: &[$($name),+],
            parameters: &[$(stringify!($parameter)),*],
            is_element_wise: $kind,
            build: $build,
        }),*]
    };
}

const EACH: bool = true;
const WHOLE: bool = false;

const BUILTINS: &[Builtin] = builtins! {
    "abs" | "floor" | "ceil" | "round" | "sqrt" | "exp" | "log" (x) EACH unary,
    "tanh" | "erf" | "sin" | "cos" | "atan" (x) EACH unary,
    "max" | "min" | "pow" (a, b) EACH binary,
    "where" (condition, a, b) EACH select,
    "convert" (x, dtype, round, saturate, scale, bias, axis) EACH convert,
    "quantize" (x, dtype, scale, zero, axis) EACH quantize,
    "dequantize" (x, scale, zero, axis) EACH dequantize,
    "_widen" (x) EACH widen,
    "sum" | "prod" | "mean" (x, axis, keepdims, acc) WHOLE reduce,
    "max" | "min" (x, axis, keepdims) WHOLE reduce,
    "matmul" (a, b, acc, init, fused) WHOLE matmul,
    "conv" (x, w, stride, pad, dilation, groups, acc, init, fused) WHOLE conv,
    "maxpool" | "avgpool" (x, size, stride, pad, dilation) WHOLE pool,
    "transpose" (x, axes, other) WHOLE transpose,
    "reshape" (x, shape) WHOLE reshape,
    "broadcast_to" (x, shape) WHOLE broadcast,
    "flip" (x, axis) WHOLE flip,
    "concat" (arrays, axis) WHOLE concat,
    "pad" (x, before, after, value) WHOLE pad,
    "gather" (table, indices, axis) WHOLE gather,
    "arange" (n, dtype) WHOLE arange,
    "_past" (queries, keys, causal) WHOLE past,
};

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    BUILTINS.iter().flat_map(|builtin| builtin.names).copied()
}

/// `max` and `min` are element-wise with two plain arguments, and otherwise reduce.
pub fn find(name: &str, given: &[Argument<'_>]) -> Option<&'static Builtin> {
    let mut rows = BUILTINS.iter().filter(|builtin| builtin.names.contains(&name));
    if matches!(given, [_, Argument { keyword: None, .. }, ..]) {
        rows.next()
    } else {
        rows.next_back()
    }
}

impl Builtin {
    pub(super) fn run(&self, mut call: Call<'_>) -> Result<Item> {
        let given = call.arguments.iter().flat_map(|(_, argument)| argument);
        let is_array = |argument: &&Operand| {
            argument.item.values().iter().any(|value| value.number().is_none())
        };
        let labels: Vec<_> = given.filter(is_array).map(Operand::label).collect();
        match (self.build)(&mut call) {
            Ok(value) => Ok(value.into()),
            Err(Fault::Argument(failure)) => Err(failure),
            Err(Fault::Refused(cause)) => Err(refusal(cause, call.span, &labels)),
        }
    }
}

enum Fault {
    Argument(Failure),
    Refused(BuildError),
}

type Built<T = Value> = std::result::Result<T, Fault>;

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Argument(failure)
    }
}

impl From<BuildError> for Fault {
    fn from(cause: BuildError) -> Self {
        Self::Refused(cause)
    }
}

fn refuse<T>(message: impl Into<String>) -> Built<T> {
    Err(BuildError::Argument(message.into()).into())
}

pub struct Call<'a> {
    pub builder: &'a mut Builder,
    pub name: &'a str,
    pub span: Span,
    pub arguments: Vec<(&'static str, Option<Operand>)>,
}

impl Call<'_> {
    fn optional<T>(&mut self, name: &str, read: fn(Operand) -> Result<T>) -> Result<Option<T>> {
        let argument = self.arguments.iter_mut().find(|(parameter, _)| *parameter == name);
        argument.and_then(|(_, argument)| argument.take()).map(read).transpose()
    }

    fn required<T>(&mut self, name: &str, read: fn(Operand) -> Result<T>) -> Result<T> {
        self.optional(name, read)?.ok_or_else(|| missing(self.name, name, self.span))
    }

    fn value(&mut self, name: &str) -> Result<Value> {
        self.required(name, Operand::value)
    }

    /// The axes named, or else all of them.
    fn axes(&mut self, name: &str, x: &Value) -> Built<Vec<usize>> {
        let axes = self.optional(name, Operand::integers)?;
        let axes = axes.unwrap_or_else(|| (0..x.rank() as i64).collect());
        Ok(axes.into_iter().map(|axis| x.axis(axis)).collect::<std::result::Result<_, _>>()?)
    }

    fn axis(&mut self, x: &Value) -> Built<usize> {
        Ok(x.axis(self.optional("axis", Operand::integer)?.unwrap_or(0))?)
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
    fn average(&mut self, sums: Value, count: f64) -> Built {
        if !sums.dtype().is_some_and(DType::is_float) {
            return refuse(format!("`{}` takes floats", self.name));
        }
        Ok(self.builder.binary(BinaryOp::Div, sums, count.into())?)
    }
}

fn unary(call: &mut Call<'_>) -> Built {
    let (op, x) = (UnaryOp::from_name(call.name).expect("it is in the table"), call.value("x")?);
    Ok(call.builder.unary(op, x)?)
}

fn binary(call: &mut Call<'_>) -> Built {
    let op = BinaryOp::from_name(call.name).expect("it is in the table");
    let (a, b) = (call.value("a")?, call.value("b")?);
    Ok(call.builder.binary(op, a, b)?)
}

fn select(call: &mut Call<'_>) -> Built {
    let (condition, a, b) = (call.value("condition")?, call.value("a")?, call.value("b")?);
    Ok(call.builder.select(condition, a, b)?)
}

fn convert(call: &mut Call<'_>) -> Built {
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

fn quantize(call: &mut Call<'_>) -> Built {
    let to = call.required("dtype", Operand::dtype)?;
    let [x, scale, zero] = quantization(call)?;
    let zero = call.builder.typed(zero, to)?;
    Ok(call.builder.quantize(x, scale, zero)?)
}

fn dequantize(call: &mut Call<'_>) -> Built {
    let [x, scale, zero] = quantization(call)?;
    Ok(call.builder.dequantize(x, scale, zero)?)
}

fn widen(call: &mut Call<'_>) -> Built {
    let x = call.value("x")?;
    let Some(dtype) = x.dtype().filter(|dtype| dtype.is_float()) else { return Ok(x) };
    Ok(call.builder.cast(x, dtype.accumulator())?)
}

fn reduce(call: &mut Call<'_>) -> Built {
    let x = call.value("x")?;
    let axes = call.axes("axis", &x)?;
    let keepdims = call.optional("keepdims", Operand::truth)?.unwrap_or(false);
    let acc = call.optional("acc", Operand::dtype)?;
    let count = axes.iter().map(|&axis| x.shape()[axis] as f64).product();
    let op = ReduceOp::from_name(call.name);
    let result = call.builder.reduce(op.unwrap_or(ReduceOp::Sum), x, &axes, keepdims, acc)?;
    if op.is_some() { Ok(result) } else { call.average(result, count) }
}

fn matmul(call: &mut Call<'_>) -> Built {
    let (a, b, sums) = (call.value("a")?, call.value("b")?, call.accumulate()?);
    Ok(call.builder.matmul(a, b, sums)?)
}

fn conv(call: &mut Call<'_>) -> Built {
    let operands = [call.value("x")?, call.value("w")?];
    let (window, sums) = (call.window([1; 2])?, call.accumulate()?);
    let groups = call.optional("groups", Operand::count)?.unwrap_or(1);
    Ok(call.builder.conv(operands, window, groups, Number::ZERO, sums)?)
}

fn pool(call: &mut Call<'_>) -> Built {
    let (x, size) = (call.value("x")?, call.required("size", Operand::repeated)?);
    let window = call.window(size)?;
    if call.name == "maxpool" {
        return Ok(call.builder.pool(ReduceOp::Max, x, window, None, None)?);
    }
    let sums = call.builder.pool(ReduceOp::Sum, x, window, None, None)?;
    call.average(sums, size[0] as f64 * size[1] as f64)
}

/// With no axes it reverses them, with a list it permutes, and with two numbers it swaps.
fn transpose(call: &mut Call<'_>) -> Built {
    let x = call.value("x")?;
    let is_reversal = call.arguments.iter().all(|(_, argument)| argument.is_none());
    let mut order: Vec<usize> = (0..x.rank()).collect();
    if is_reversal {
        order.reverse();
    } else if let Some(other) = call.optional("other", Operand::integer)? {
        order.swap(x.axis(call.required("axes", Operand::integer)?)?, x.axis(other)?);
    } else {
        order = call.axes("axes", &x)?;
    }
    Ok(call.builder.transpose(x, &order)?)
}

fn reshape(call: &mut Call<'_>) -> Built {
    let (x, shape) = (call.value("x")?, call.required("shape", Operand::integers)?);
    let unknown: Vec<_> = shape.iter().filter(|len| **len < 0).collect();
    if !matches!(unknown[..], [] | [-1]) {
        return refuse("one length may be -1, and no other negative");
    }
    let known = shape.iter().fold(1, |known, len| len.unsigned_abs().saturating_mul(known));
    let rest = x.elements().checked_div(known).unwrap_or(0);
    let shape: Vec<u64> = shape.iter().map(|&len| len.try_into().unwrap_or(rest)).collect();
    Ok(call.builder.reshape(x, &shape)?)
}

fn broadcast(call: &mut Call<'_>) -> Built {
    let (x, shape) = (call.value("x")?, call.required("shape", Operand::counts)?);
    Ok(call.builder.broadcast(x, &shape)?)
}

fn flip(call: &mut Call<'_>) -> Built {
    let mut x = call.value("x")?;
    for axis in call.axes("axis", &x)? {
        let len = x.shape()[axis];
        x = call.builder.slice(x, axis, &Index::from(len as i64 - 1), len, -1)?;
    }
    Ok(x)
}

fn concat(call: &mut Call<'_>) -> Built {
    let arrays = call.required("arrays", |arrays| match arrays.item {
        Item::List(values) if !values.is_empty() => Ok(values),
        _ => Err(arrays.expected("a list of arrays, as in `concat([a, b])`")),
    })?;
    let axis = call.axis(&arrays[0])?;
    Ok(call.builder.concat(arrays, axis)?)
}

fn pad(call: &mut Call<'_>) -> Built {
    let (x, before) = (call.value("x")?, call.required("before", Operand::counts)?);
    let after = call.optional("after", Operand::counts)?.unwrap_or_else(|| before.clone());
    let fill = call.optional("value", Operand::value)?.unwrap_or(0.into());
    if [&before, &after].iter().any(|side| side.len() != 1 && side.len() != x.rank()) {
        return refuse(format!("padding is one width, or one for each of {} axes", x.rank()));
    }
    let widths = |axis| [&before, &after].map(|side| side[axis % side.len()]);
    let widths: Vec<_> = (0..x.rank()).map(widths).collect();
    Ok(call.builder.pad(x, &widths, fill)?)
}

fn gather(call: &mut Call<'_>) -> Built {
    let (table, indices) = (call.value("table")?, call.value("indices")?);
    let axis = call.axis(&table)?;
    Ok(call.builder.gather(table, indices, axis)?)
}

fn arange(call: &mut Call<'_>) -> Built {
    let n = call.required("n", Operand::count)?;
    let dtype = call.optional("dtype", Operand::dtype)?.unwrap_or(DType::I32);
    if n > MAX_ARANGE {
        return refuse(format!("`arange` makes at most {MAX_ARANGE} numbers"));
    }
    Ok(call.builder.constant("arange.", dtype, &[n], (0..n as i64).map(Number::Int))?)
}

/// How many keys come before that of the first query, under a mask that is aligned to the last key.
fn past(call: &mut Call<'_>) -> Built {
    let queries = call.required("queries", Operand::integer)?;
    let keys = call.required("keys", Operand::integer)?;
    if queries > keys && call.value("causal")?.number() != Some(Number::ZERO) {
        let sizes = format!("has {queries} queries and {keys} keys");
        return refuse(format!("causal attention needs a key for each query, but {sizes}"));
    }
    Ok((keys - queries).into())
}
