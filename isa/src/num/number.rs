//! Literals, which take their type from where they are used.

use std::fmt;
use std::hash::{Hash, Hasher};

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

    fn identity(self) -> (bool, u64) {
        match self {
            Self::Int(value) => (false, value as u64),
            Self::Float(value) if value.is_nan() => (true, u64::MAX),
            Self::Float(value) => (true, value.to_bits()),
        }
    }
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
