//! Element-wise operations: types for literals, broadcasting and folding.

use tensim_isa::num::{Format, can_quantize, canonical};
use tensim_isa::{BinaryOp, CompareOp, DType, Dims, Number, Round, UnaryOp};

use super::lengths::common_extents;
use super::value::{Form, ValueKind};
use super::{BuildError, Builder, Result, Scalar, Value, checked_shape, require};
use crate::array::{Expr, Func};

/// A tree this deep goes to a temporary, so that passes may recurse over expressions.
const MAX_DEPTH: usize = 128;

impl Builder {
    pub fn unary(&mut self, op: UnaryOp, a: Value) -> Result<Value> {
        self.uniform(Func::Unary(op), vec![a])
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Result<Value> {
        self.uniform(Func::Binary(op), vec![a, b])
    }

    pub fn compare(&mut self, op: CompareOp, a: Value, b: Value) -> Result<Value> {
        let truth = self.uniform(Func::Compare(op), vec![a, b])?;
        self.typed(truth, DType::Bool)
    }

    /// `a` where `condition` holds, else `b`. The result is untyped if both are.
    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Result<Value> {
        let is_bool = condition.dtype() == Some(DType::Bool);
        require!(is_bool, Type, "a condition must be bool, not {condition}");
        let (shape, lengths) = common_extents([&condition, &a, &b], 0)?;
        let known = condition.number().map(|truth| usize::from(truth == Number::ZERO));
        let mut choices = vec![a, b];
        let dtype = choices.iter().find_map(Value::dtype);
        if let Some(dtype) = dtype {
            choices = self.all_typed(choices, dtype)?;
        }
        if let Some(chosen) = known {
            return self.stretch(choices.swap_remove(chosen), &shape, &lengths);
        }
        choices.insert(0, condition);
        if dtype.is_some() {
            return self.combine(Func::Select, choices);
        }
        let choice = choices.try_into().expect("there are three operands");
        let choice = Value { shape, lengths, kind: ValueKind::Choice(choice) };
        require!(choice.choices() <= MAX_DEPTH, Argument, "too many choices between bare numbers");
        Ok(choice)
    }

    /// Changes a value's type. `affine` is a scale and a bias, as the instruction takes them.
    pub fn convert(
        &mut self,
        value: Value,
        to: DType,
        round: Round,
        saturate: bool,
        affine: Option<[Value; 2]>,
    ) -> Result<Value> {
        let exact = if value.is_integer() { DType::I64 } else { DType::F64 };
        let from = match &value.kind {
            ValueKind::Typed(dtype, _) => *dtype,
            ValueKind::Choice(_) if affine.is_none() && value.is_exactly(to) => to,
            _ => exact,
        };
        let mut operands = vec![self.typed(value, from)?];
        for parameter in affine.into_iter().flatten() {
            let dtype = parameter.dtype().unwrap_or(DType::F64);
            require!(dtype.is_float(), Type, "a scale or a bias must be a float, not {dtype}");
            operands.push(self.typed(parameter, dtype)?);
        }
        if from == to && operands.len() == 1 && !saturate {
            return Ok(operands.remove(0));
        }
        self.combine(Func::Convert { to, round, saturate }, operands)
    }

    /// [`convert`](Self::convert) to nearest, with nothing else.
    pub fn cast(&mut self, value: Value, to: DType) -> Result<Value> {
        self.convert(value, to, Round::Even, false, None)
    }

    /// Takes the bits of each element for another type of the same width. Which NaN an operation
    /// leaves is not defined, so every NaN counts as the one that an output would hold.
    pub fn bitcast(&mut self, value: Value, to: DType) -> Result<Value> {
        let (from, value) = self.settle(value)?;
        require!(from != DType::Bool && to != DType::Bool, Type, "`bitcast` does not take bool");
        let (old, new) = (from.bits(), to.bits());
        require!(old == new, Type, "{from} has {old} bits, but {to} has {new}");
        if from == to {
            return Ok(value);
        }
        let Some(format) = Format::of(from).filter(|_| from.computes()) else {
            return self.combine(Func::Bitcast { to }, vec![value]);
        };
        let value = self.keep(value, "");
        let is_nan = self.compare(CompareOp::Ne, value.clone(), value.clone())?;
        let bits = self.combine(Func::Bitcast { to }, vec![value])?;
        self.select(is_nan, Value::literal(to, canonical(format.nan(), to)), bits)
    }

    /// `saturate(round(value / scale) + zero)`, in the type of `zero`.
    pub fn quantize(&mut self, value: Value, scale: Value, zero: Value) -> Result<Value> {
        let (from, value) = self.settle(value)?;
        let (to, zero) = self.settle(zero)?;
        require!(can_quantize(from, to), Type, "cannot quantise {from} to {to}");
        let scale = self.typed(scale, from)?;
        self.combine(Func::Quantize, vec![value, scale, zero])
    }

    /// `(value - zero) * scale`, in the type of `scale`: f32 for a bare number.
    pub fn dequantize(&mut self, value: Value, scale: Value, zero: Value) -> Result<Value> {
        let (from, value) = self.settle(value)?;
        let to = scale.dtype().unwrap_or(DType::F32);
        require!(
            from.is_integer() && to.is_float() && to.computes(),
            Type,
            "cannot dequantise {from} to {to}"
        );
        let operands = vec![value, self.typed(scale, to)?, self.typed(zero, from)?];
        self.combine(Func::Dequantize, operands)
    }

    /// Gives an untyped value a type, or checks that a typed one has it.
    pub fn typed(&mut self, value: Value, dtype: DType) -> Result<Value> {
        match value.kind {
            ValueKind::Scalar(scalar) => self.typed_scalar(&scalar, dtype),
            ValueKind::Choice(choice) => {
                let [condition, a, b] = *choice;
                let operands = vec![condition, self.typed(a, dtype)?, self.typed(b, dtype)?];
                self.combine(Func::Select, operands)
            }
            ValueKind::Typed(found, _) if found == dtype => Ok(value),
            ValueKind::Typed(found, _) => Err(BuildError::Mismatch(dtype, found)),
        }
    }

    /// Types a value that nothing else gives a type, as i32 or f32.
    pub fn settle(&mut self, value: Value) -> Result<(DType, Value)> {
        let dtype = common_type(std::slice::from_ref(&value));
        Ok((dtype, self.typed(value, dtype)?))
    }

    /// Gives values the one type that they must share.
    pub fn alike(&mut self, values: Vec<Value>) -> Result<Vec<Value>> {
        let dtype = common_type(&values);
        self.all_typed(values, dtype)
    }

    pub(super) fn all_typed(&mut self, values: Vec<Value>, dtype: DType) -> Result<Vec<Value>> {
        values.into_iter().map(|value| self.typed(value, dtype)).collect()
    }

    /// Applies a function whose operands all have one type.
    fn uniform(&mut self, func: Func, operands: Vec<Value>) -> Result<Value> {
        let scalars = operands.iter().map(|operand| match &operand.kind {
            ValueKind::Scalar(scalar) => Some(scalar.clone()),
            _ => None,
        });
        if let Some(scalars) = scalars.collect() {
            return Ok(Scalar::apply(func, scalars)?.into());
        }
        let dtype = common_type(&operands);
        let operands = self.all_typed(operands, dtype)?;
        accepts(func, dtype)?;
        self.combine(func, operands)
    }

    /// Broadcasts typed operands together, and applies a function that accepts them.
    fn combine(&mut self, func: Func, operands: Vec<Value>) -> Result<Value> {
        let (shape, lengths) = common_extents(&operands, 0)?;
        let (mut types, mut exprs) = (vec![], vec![]);
        for mut operand in operands {
            if operand.expr().is_some_and(|expr| depth(expr) >= MAX_DEPTH) {
                operand = self.keep(operand, "");
            }
            let operand = self.stretch(operand, &shape, &lengths)?;
            let (dtype, expr) = self.expr(operand)?;
            types.push(dtype);
            exprs.push(expr);
        }
        if matches!(func, Func::Compare(_) | Func::Select) {
            has_arithmetic(types[1])?;
        }
        let dtype = func.result(|index| types[index]);
        let literals = exprs.iter().map(|expr| match expr {
            Expr::Literal(_, bits) => Some(*bits),
            _ => None,
        });
        let expr = match (literals.collect::<Option<Vec<_>>>(), func, &exprs[..]) {
            (Some(bits), ..) => Expr::Literal(dtype, func.apply(&types, &bits)),
            (_, Func::Binary(op), [_, b]) if is_neutral(op, b) => exprs.swap_remove(0),
            _ => Expr::Apply(func, exprs),
        };
        Ok(Value::new(dtype, shape, Form::Map(expr)).with(lengths))
    }
}

impl Value {
    /// Whether an untyped value holds only whole numbers.
    fn is_integer(&self) -> bool {
        self.all_scalars(&Scalar::is_integer)
    }

    /// Whether `dtype` has every number of an untyped value.
    fn is_exactly(&self, dtype: DType) -> bool {
        self.all_scalars(&|scalar| {
            let Scalar::Number(number) = *scalar else { return false };
            let stored = number.to_bits(dtype).map(|bits| Number::from_bits(bits, dtype));
            stored.is_some_and(|stored| stored.to_bits(DType::F64) == number.to_bits(DType::F64))
        })
    }

    fn all_scalars(&self, test: &dyn Fn(&Scalar) -> bool) -> bool {
        match &self.kind {
            ValueKind::Scalar(scalar) => test(scalar),
            ValueKind::Choice(choice) => choice[1..].iter().all(|value| value.all_scalars(test)),
            ValueKind::Typed(..) => false,
        }
    }

    fn choices(&self) -> usize {
        let ValueKind::Choice(choice) = &self.kind else { return 0 };
        1 + choice.iter().map(Self::choices).sum::<usize>()
    }
}

pub(super) fn has_arithmetic(dtype: DType) -> Result<()> {
    require!(dtype.computes(), Type, "{dtype} has no arithmetic: convert it to a wider type first");
    Ok(())
}

pub(super) fn accepts(func: Func, dtype: DType) -> Result<()> {
    has_arithmetic(dtype)?;
    match func {
        Func::Unary(op) => require!(op.accepts(dtype), Type, "`{op}` does not take {dtype}"),
        Func::Binary(op) => require!(op.accepts(dtype), Type, "`{op}` does not take {dtype}"),
        _ => {}
    }
    Ok(())
}

/// The type of the first value that has one; else i32 for whole numbers and f32 for others.
pub(super) fn common_type(values: &[Value]) -> DType {
    let default = || if values.iter().all(Value::is_integer) { DType::I32 } else { DType::F32 };
    values.iter().find_map(Value::dtype).unwrap_or_else(default)
}

/// The shape to which NumPy broadcasts these.
pub fn common_shape<'a>(shapes: impl IntoIterator<Item = &'a [u64]>) -> Result<Dims<u64>> {
    shapes.into_iter().try_fold(Dims::new(), |a, b| {
        let (mut shape, short) =
            if a.len() < b.len() { (b.to_vec(), &*a) } else { (a.to_vec(), b) };
        for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
            let agree = *len == other || *len == 1 || other == 1;
            require!(agree, Shape, "the shapes {a:?} and {b:?} do not broadcast together");
            *len = if *len == 1 { other } else { *len };
        }
        checked_shape(&shape)
    })
}

fn depth(expr: &Expr) -> usize {
    let Expr::Apply(_, operands) = expr else { return 0 };
    1 + operands.iter().map(depth).max().unwrap_or(0)
}

/// Whether `x op b` is `x` for every `x`. Adding +0 is not: it turns -0 into +0.
fn is_neutral(op: BinaryOp, b: &Expr) -> bool {
    let &Expr::Literal(dtype, bits) = b else { return false };
    let neutral = match op {
        BinaryOp::Add => -0.0,
        BinaryOp::Sub => 0.0,
        BinaryOp::Mul | BinaryOp::Div => 1.0,
        _ => return false,
    };
    Number::Float(neutral).to_bits(dtype) == Some(bits)
}
