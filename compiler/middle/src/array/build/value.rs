//! Values: literals, views, and work that has yet to be given a destination.

use std::fmt;

use tensim_isa::{DType, Dims, Number};

use super::Scalar;
use crate::array::{ArrayId, Expr, Index, Lengths, Op, View, list};

/// An operand or a result of the [`Builder`](super::Builder). A clone repeats the value's work.
#[derive(Clone, Debug)]
pub struct Value {
    pub(super) shape: Dims<u64>,
    pub(super) lengths: Lengths,
    pub(super) kind: ValueKind,
}

#[derive(Clone, Debug)]
pub(super) enum ValueKind {
    /// Takes its type from where it is used.
    Scalar(Scalar),
    /// A condition and two untyped values, so itself untyped.
    Choice(Box<[Value; 3]>),
    Typed(DType, Box<Form>),
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a form is always boxed")]
pub(super) enum Form {
    /// Its views have the value's shape.
    Map(Expr),
    /// An operation and the shape that it writes, of which the value's is a reshape.
    Op(Op, Dims<u64>),
    /// Boxes that tile the value, each with its first corner.
    Parts(Vec<(Dims<u64>, Value)>),
}

impl Value {
    /// One element, from its bits.
    pub fn literal(dtype: DType, bits: u64) -> Self {
        Self::filled(dtype, Dims::new(), bits)
    }

    /// Where a run sets a length, this has the axis's capacity.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The lengths that vary. Only those operations take such a value that say so.
    pub fn lengths(&self) -> &Lengths {
        &self.lengths
    }

    /// The length of an axis, or less than 0 where it is empty.
    pub fn extent(&self, axis: usize) -> Index {
        self.lengths.of(axis).cloned().unwrap_or((self.shape[axis] as i64).into())
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    /// `None` for a value that takes its type from where it is used.
    pub fn dtype(&self) -> Option<DType> {
        match self.kind {
            ValueKind::Typed(dtype, _) => Some(dtype),
            _ => None,
        }
    }

    /// The number, if the value is a single one that is known now.
    pub fn number(&self) -> Option<Number> {
        match (&self.kind, self.expr()) {
            (ValueKind::Scalar(Scalar::Number(number)), _) => Some(*number),
            (_, Some(&Expr::Literal(dtype, bits))) if self.shape.is_empty() => {
                Some(Number::from_bits(bits, dtype))
            }
            _ => None,
        }
    }

    /// The view, if the value is nothing more.
    pub fn view(&self) -> Option<&View> {
        match self.expr()? {
            Expr::Read(view) => Some(view),
            _ => None,
        }
    }

    /// Whether a write to `array` may change the value.
    pub fn reads(&self, array: ArrayId) -> bool {
        match &self.kind {
            ValueKind::Scalar(_) => false,
            ValueKind::Choice(choice) => choice.iter().any(|operand| operand.reads(array)),
            ValueKind::Typed(_, form) => match &**form {
                Form::Map(expr) => expr.reads().iter().any(|view| view.array == array),
                Form::Op(op, _) => op.reads().iter().any(|view| view.array == array),
                Form::Parts(parts) => parts.iter().any(|(_, part)| part.reads(array)),
            },
        }
    }

    pub(super) fn new(dtype: DType, shape: Dims<u64>, form: Form) -> Self {
        Self { shape, lengths: Lengths::default(), kind: ValueKind::Typed(dtype, Box::new(form)) }
    }

    /// Only for a value whose views already have these lengths.
    pub(super) fn with(self, lengths: Lengths) -> Self {
        Self { lengths, ..self }
    }

    pub(super) fn filled(dtype: DType, shape: Dims<u64>, bits: u64) -> Self {
        Self::new(dtype, shape, Form::Map(Expr::Literal(dtype, bits)))
    }

    pub(super) fn read(dtype: DType, view: View) -> Self {
        let lengths = view.lengths.clone();
        Self::new(dtype, view.shape.clone(), Form::Map(Expr::Read(view))).with(lengths)
    }

    pub(super) fn op(dtype: DType, shape: Dims<u64>, op: Op) -> Self {
        Self::new(dtype, shape.clone(), Form::Op(op, shape))
    }

    /// Whether using the value again costs no work.
    pub(super) fn is_free(&self) -> bool {
        matches!(self.expr(), Some(Expr::Read(_) | Expr::Literal(..)))
    }

    pub(super) fn expr(&self) -> Option<&Expr> {
        let ValueKind::Typed(_, form) = &self.kind else { return None };
        if let Form::Map(expr) = &**form { Some(expr) } else { None }
    }

    pub(super) fn into_form(self) -> Form {
        let ValueKind::Typed(_, form) = self.kind else { unreachable!("the value has a type") };
        *form
    }

    pub(super) fn into_expr(self) -> Expr {
        let Form::Map(expr) = self.into_form() else { unreachable!("the value is element-wise") };
        expr
    }
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        Self { shape: Dims::new(), lengths: Lengths::default(), kind: ValueKind::Scalar(scalar) }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        Scalar::Number(number).into()
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Number::Int(number).into()
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Number::Float(number).into()
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::literal(DType::Bool, truth.into())
    }
}

/// What a message says of the value, as in `f16[64, 128]` or `f16[up to 64, 128]`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            ValueKind::Scalar(Scalar::Number(number)) => write!(f, "the number {number}"),
            ValueKind::Scalar(_) => f.write_str("a number that changes with each trip or run"),
            ValueKind::Choice(_) => write!(f, "numbers in the shape {:?}", self.shape),
            ValueKind::Typed(dtype, _) if self.shape.is_empty() => write!(f, "{dtype}"),
            ValueKind::Typed(dtype, _) => {
                let limit = |axis| self.lengths.of(axis).map_or("", |_| "up to ");
                let lens = self.shape.iter().enumerate();
                let lens = list(lens.map(|(axis, len)| format!("{}{len}", limit(axis))));
                write!(f, "{dtype}[{lens}]")
            }
        }
    }
}
