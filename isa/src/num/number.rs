//! Literals, which take their type from where they are used.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::element::from_f64;
use super::{Format, convert, to_f64, to_i64, wrap};
use crate::{DType, Round};

/// A literal. Every value of every element type is one of these exactly.
///
/// Two floats are equal when their bits are, and all NaNs are one.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    pub const ZERO: Self = Self::Int(0);

    /// The value of an element.
    pub fn from_bits(bits: u64, dtype: DType) -> Self {
        if dtype.is_float() {
            Self::Float(to_f64(bits, dtype))
        } else {
            Self::Int(to_i64(bits, dtype))
        }
    }

    /// The literal as an element. Floats round to nearest even; `None` if an integer type or
    /// `bool` lacks the value.
    #[inline]
    pub fn to_bits(self, dtype: DType) -> Option<u64> {
        match (self, dtype.range()) {
            (Self::Int(value), Some(range)) => range.contains(&value).then(|| wrap(value, dtype)),
            (Self::Int(value), None) => {
                Some(convert(value as u64, DType::I64, dtype, Round::Even, false))
            }
            (Self::Float(value), Some(_)) => {
                let whole = i64::try_from(value as i128).ok().filter(|_| value.fract() == 0.0)?;
                Self::Int(whole).to_bits(dtype)
            }
            (Self::Float(value), None) => Some(from_f64(value, dtype)),
        }
    }

    /// As [`Self::to_bits`], but `None` too if a finite literal overflows a float type.
    #[inline]
    pub fn to_bits_in_range(self, dtype: DType) -> Option<u64> {
        let bits = self.to_bits(dtype)?;
        let Some(format) = Format::of(dtype) else { return Some(bits) };
        let value = match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        };
        let fits = match format.has_nan() {
            true => !value.is_finite() || format.is_finite(bits),
            // Such a type saturates, so its bits would not tell.
            false => value.abs() <= to_f64(format.largest(), dtype),
        };
        fits.then_some(bits)
    }

    fn identity(self) -> (bool, u64) {
        match self {
            Self::Int(value) => (false, value as u64),
            Self::Float(value) if value.is_nan() => (true, u64::MAX),
            Self::Float(value) => (true, value.to_bits()),
        }
    }
}

/// An element in the fewest digits that tell it from the others of its type.
pub fn text(bits: u64, dtype: DType) -> String {
    let exact = Number::from_bits(bits, dtype);
    let Number::Float(value) = exact else { return exact.to_string() };
    // A whole number keeps all its digits: 65504 does not become 65500.
    let least = if value.abs() < 1e6 { value.abs().log10().max(0.0) as usize } else { 0 };
    let rounded = (least..17).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
    rounded
        .map(Number::Float)
        .find(|it| it.to_bits(dtype) == Some(bits))
        .unwrap_or(exact)
        .to_string()
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// The shortest text that reads back as the same literal.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) if value.is_nan() => f.write_str("nan"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}
