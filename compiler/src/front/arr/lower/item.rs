//! What an expression evaluates to, and how to ask it to be one kind of thing.

use std::fmt;

use tensim_diag::Span;
use tensim_isa::{DType, Number, Round};

use super::{Failure, Result, error};
use crate::array::{BuildError, Index, Value};

#[derive(Clone)]
pub enum Item {
    Value(Box<Value>),
    List(Vec<Value>),
    Type(DType),
    /// `fp8`, which asks for e4m3 with scales. It compares with types, but no array has it.
    Fp8,
    Round(Round),
}

impl<T: Into<Value>> From<T> for Item {
    fn from(value: T) -> Self {
        Self::Value(Box::new(value.into()))
    }
}

impl Item {
    pub fn list(integers: impl IntoIterator<Item = i64>) -> Self {
        Self::List(integers.into_iter().map(Value::from).collect())
    }

    pub fn values(&self) -> &[Value] {
        match self {
            Self::Value(value) => std::slice::from_ref(value),
            Self::List(values) => values,
            Self::Type(_) | Self::Fp8 | Self::Round(_) => &[],
        }
    }

    pub fn try_map(self, mut change: impl FnMut(Value) -> Result<Value>) -> Result<Self> {
        Ok(match self {
            Self::Value(value) => change(*value)?.into(),
            Self::List(values) => {
                Self::List(values.into_iter().map(change).collect::<Result<_>>()?)
            }
            other => other,
        })
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => write!(f, "{value}"),
            Self::List(values) if values.len() <= 8 => {
                let show = |value: &Value| match (value.dtype(), value.number()) {
                    (None, Some(number)) => number.to_string(),
                    _ => value.to_string(),
                };
                write!(f, "({})", values.iter().map(show).collect::<Vec<_>>().join(", "))
            }
            Self::List(values) => write!(f, "a list of {}", values.len()),
            Self::Type(dtype) => write!(f, "the type {dtype}"),
            Self::Fp8 => write!(f, "`fp8`, which stands for e4m3 with scales"),
            Self::Round(round) => write!(f, "the rounding mode {round}"),
        }
    }
}

/// An item, and the expression that gave it.
#[derive(Clone)]
pub struct Operand {
    pub item: Item,
    pub span: Span,
}

/// An operand's place and type, noted before an operation consumes it.
pub type Label = (Span, String);

impl Operand {
    pub fn label(&self) -> Label {
        (self.span, self.item.to_string())
    }

    pub fn expected(&self, what: &str) -> Failure {
        error(self.span, format!("expected {what}, found {}", self.item)).into()
    }

    pub fn value(self) -> Result<Value> {
        match self.item {
            Item::Value(value) => Ok(*value),
            _ => Err(self.expected("an array or a number")),
        }
    }

    pub fn dtype(self) -> Result<DType> {
        if let Item::Type(dtype) = self.item { Ok(dtype) } else { Err(self.expected("a type")) }
    }

    pub fn round(self) -> Result<Round> {
        let Item::Round(round) = self.item else { return Err(self.expected("a rounding mode")) };
        Ok(round)
    }

    pub fn truth(self) -> Result<bool> {
        let truth = |value: &Value| value.number().filter(|_| value.dtype() == Some(DType::Bool));
        self.single("`true` or `false`", truth).map(|truth| truth != Number::ZERO)
    }

    pub fn number(self) -> Result<Number> {
        self.single("a number that is known at compile time", Value::number)
    }

    pub fn index(self) -> Result<Index> {
        self.single(
            "a whole number, plus whole multiples of loop variables and arguments",
            Value::index,
        )
    }

    pub fn integer(self) -> Result<i64> {
        self.single("a whole number", |value| value.index()?.fixed())
    }

    pub fn count(self) -> Result<u64> {
        self.single("a whole number from 0 up", count)
    }

    /// A count that may vary with loops and arguments.
    pub fn length(self) -> Result<Index> {
        self.single("a whole number from 0 up", length)
    }

    pub fn lengths(self) -> Result<Vec<Index>> {
        self.each("whole numbers from 0 up", length)
    }

    /// A list of whole numbers, or just one.
    pub fn integers(self) -> Result<Vec<i64>> {
        self.each("whole numbers", |value| value.index()?.fixed())
    }

    pub fn counts(self) -> Result<Vec<u64>> {
        self.each("whole numbers from 0 up", count)
    }

    /// `N` counts, or a shorter list repeated to make as many.
    pub fn repeated<const N: usize>(self) -> Result<[u64; N]> {
        let counts = self.clone().counts()?;
        if counts.is_empty() || !N.is_multiple_of(counts.len()) {
            return Err(self.expected(if N == 2 { "1 or 2 numbers" } else { "1, 2 or 4 numbers" }));
        }
        Ok(std::array::from_fn(|index| counts[index % counts.len()]))
    }

    fn single<T>(self, what: &str, read: impl Fn(&Value) -> Option<T>) -> Result<T> {
        let Item::Value(_) = self.item else { return Err(self.expected(what)) };
        Ok(self.each(what, read)?.remove(0))
    }

    fn each<T>(self, what: &str, read: impl Fn(&Value) -> Option<T>) -> Result<Vec<T>> {
        if let Item::Type(_) | Item::Fp8 | Item::Round(_) = self.item {
            return Err(self.expected(what));
        }
        let explain = |value: &Value| {
            let error = error(self.span, format!("expected {what}, found {value}"));
            match value.number() {
                Some(Number::Float(_)) => error.help("`//` divides and rounds down"),
                None if value.index().is_some() => {
                    error.help("declared shapes, steps and `@` offsets must be the same on every trip of a loop, and in every run")
                }
                _ => error,
            }
        };
        let values = self.item.values().iter();
        values.map(|value| read(value).ok_or_else(|| explain(value).into())).collect()
    }
}

fn length(value: &Value) -> Option<Index> {
    value.index().filter(|index| index.fixed().is_none_or(|len| len >= 0))
}

fn count(value: &Value) -> Option<u64> {
    value.index()?.fixed()?.try_into().ok()
}

/// The builder's refusal, shown at each operand, or else at `span`.
pub fn refusal(cause: BuildError, span: Span, labels: &[Label]) -> Failure {
    let mut error = error(span, cause.to_string());
    if !labels.is_empty() {
        error.labels = labels.to_vec();
    }
    match cause {
        BuildError::Mismatch(..) => error.help("only `convert(x, TYPE)` changes an array's type"),
        _ => error,
    }
    .into()
}
