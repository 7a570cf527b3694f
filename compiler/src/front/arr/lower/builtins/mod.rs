//! The functions that the language cannot define for itself, in one table.

mod attention;
mod each;
mod routing;
mod search;
mod shapes;
mod sums;

use tensim_diag::Span;

use super::call::missing;
use super::item::{Item, Operand, refusal};
use super::{Failure, Result};
use crate::array::{BuildError, Builder, Value};
use crate::front::arr::ast::Argument;

pub struct Builtin {
    names: &'static [&'static str],
    pub parameters: &'static [&'static str],
    pub takes: Takes,
    build: fn(&mut Call<'_>) -> Built<Item>,
}

macro_rules! builtins {
    ($($($name:literal)|+ ($($parameter:ident),*) $kind:ident $build:path,)*) => {
        &[$(Builtin {
            names: &[$($name),+],
            parameters: &[$(stringify!($parameter)),*],
            takes: Takes::$kind,
            build: |call| $build(call).map(Item::from),
        }),*]
    };
}

/// What a function works on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    /// Each element alone, so it may stand under a region.
    Each,
    /// Whole arrays, whose lengths may vary.
    Whole,
    /// Whole arrays of fixed shape.
    Fixed,
}

const BUILTINS: &[Builtin] = builtins! {
    "abs" | "floor" | "ceil" | "round" | "sqrt" | "exp" | "log" (x) Each each::unary,
    "tanh" | "erf" | "sin" | "cos" | "atan" (x) Each each::unary,
    "rsqrt" (x) Each each::rsqrt,
    "max" | "min" | "pow" (a, b) Each each::binary,
    "where" (condition, a, b) Each each::select,
    "convert" (x, dtype, round, saturate, scale, bias, axis) Each each::convert,
    "bitcast" (x, dtype) Each each::bitcast,
    "quantize" (x, dtype, scale, zero, axis) Each each::quantize,
    "dequantize" (x, scale, zero, axis) Each each::dequantize,
    "_widen" (x) Each each::widen,
    "sum" | "prod" | "mean" (x, axis, keepdims, acc) Whole sums::reduce,
    "max" | "min" (x, axis, keepdims) Whole sums::reduce,
    "cumsum" (x, axis, acc) Whole sums::cumsum,
    "argmax" | "argmin" (x, axis, keepdims, dtype) Whole search::extreme,
    "topk" (x, k, axis, largest, dtype) Fixed search::top,
    "matmul" (a, b, acc, init, fused, a_scale, a_zero, b_scale, b_zero, b_index, block, sparsity)
        Whole sums::matmul,
    "conv" (x, w, stride, pad, dilation, groups, acc, init, fused,
        x_scale, x_zero, w_scale, w_zero, w_index, block, sparsity) Fixed sums::conv,
    "attention" (q, k, v, mask, scale, causal, window, softcap) Whole attention::attend,
    "maxpool" | "avgpool" (x, size, stride, pad, dilation) Fixed sums::pool,
    "transpose" (x, axes, other) Whole shapes::transpose,
    "reshape" (x, shape) Whole shapes::reshape,
    "broadcast_to" (x, shape) Fixed shapes::broadcast,
    "flip" (x, axis) Whole shapes::flip,
    "concat" (arrays, axis) Fixed shapes::concat,
    "stack" (arrays, axis) Fixed shapes::stack,
    "tril" | "triu" (x, k) Fixed shapes::triangle,
    "pad" (x, before, after, value) Fixed shapes::pad,
    "gather" (table, indices, axis) Whole shapes::gather,
    "zeros" (shape, dtype) Fixed shapes::zeros,
    "uniform_loads" (tokens, experts, chosen, seed) Each routing::uniform_loads,
    "arange" (n, dtype) Fixed shapes::arange,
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
        let mut values = call.arguments.iter().flat_map(|it| &it.1).flat_map(|it| it.item.values());
        if self.takes == Takes::Fixed && values.any(|value| !value.lengths().is_empty()) {
            let rule = format!("`{}` does not take an array whose length varies", call.name);
            return Err(refusal(BuildError::Shape(rule), call.span, &labels));
        }
        (self.build)(&mut call).map_err(|fault| match fault {
            Fault::Argument(failure) => failure,
            Fault::Refused(cause) => refusal(cause, call.span, &labels),
        })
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

    /// `x` and the axis that is named, or else all of `x` as one axis.
    fn along(&mut self, x: Value) -> Built<(Value, usize)> {
        let Some(axis) = self.optional("axis", Operand::integer)? else {
            if x.rank() > 1 && !x.lengths().is_empty() {
                return refuse(format!("`{}` needs an `axis` where a length varies", self.name));
            }
            let elements = x.elements();
            return Ok((self.builder.reshape(x, &[elements])?, 0));
        };
        let axis = x.axis(axis)?;
        Ok((x, axis))
    }

    fn axis(&mut self, x: &Value) -> Built<usize> {
        Ok(x.axis(self.optional("axis", Operand::integer)?.unwrap_or(0))?)
    }
}
