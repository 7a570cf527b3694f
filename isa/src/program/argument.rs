//! Arguments: whole numbers that each run chooses, and that the program finds in registers.

use std::fmt;
use std::ops::Range;

use super::Program;
use crate::instr::{REGISTERS, Reg};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    pub name: String,
    /// Not empty.
    pub range: Range<i64>,
    /// Holds the value before the first instruction.
    pub register: Reg,
}

/// As in `past in 0..4096`.
impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {:?}", self.name, self.range)
    }
}

impl Argument {
    /// Says which rule it breaks, if any, as the argument that follows `earlier`.
    pub fn validate(&self, earlier: &[Self]) -> Result<(), String> {
        let Self { name, range, register: Reg(register) } = self;
        if range.is_empty() {
            Err(format!("`{name}` can have no value: {range:?} is empty"))
        } else if usize::from(*register) >= REGISTERS {
            Err(format!("there is no register r{register}"))
        } else if earlier.iter().any(|other| other.name == *name) {
            Err(format!("two arguments are named `{name}`"))
        } else if let Some(other) = earlier.iter().find(|other| other.register == self.register) {
            Err(format!("`{}` and `{name}` are both in r{register}", other.name))
        } else {
            Ok(())
        }
    }
}

/// What is wrong with the values that a run gives the arguments.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArgumentError {
    #[error("argument `{name}` (in {range:?}) was not given")]
    Missing { name: String, range: Range<i64> },
    #[error("the program has no argument `{name}`")]
    Unknown { name: String, known: Vec<String> },
    #[error("argument `{0}` was given twice")]
    Repeated(String),
    #[error("argument `{name}` must be from {} to {}, not {value}", range.start, range.end - 1)]
    OutOfRange { name: String, range: Range<i64>, value: i64 },
}

impl Program {
    /// The value of each of [`Program::arguments`], from values `given` by name.
    pub fn argument_values(&self, given: &[(String, i64)]) -> Result<Vec<i64>, ArgumentError> {
        let mut values = vec![None; self.arguments.len()];
        for &(ref name, value) in given {
            let name = name.clone();
            let Some(index) = self.arguments.iter().position(|it| it.name == name) else {
                let known = self.arguments.iter().map(|it| it.name.clone()).collect();
                return Err(ArgumentError::Unknown { name, known });
            };
            let range = self.arguments[index].range.clone();
            if values[index].replace(value).is_some() {
                return Err(ArgumentError::Repeated(name));
            } else if !range.contains(&value) {
                return Err(ArgumentError::OutOfRange { name, range, value });
            }
        }
        let value = |(value, Argument { name, range, .. }): (Option<i64>, &Argument)| {
            value.ok_or_else(|| ArgumentError::Missing { name: name.clone(), range: range.clone() })
        };
        values.into_iter().zip(&self.arguments).map(value).collect()
    }
}
