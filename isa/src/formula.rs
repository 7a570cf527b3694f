//! Counts that depend on a program's arguments, such as the multiply-adds of attention over `past`
//! keys.
//!
//! A formula is kept as a sum in one order, so that like terms merge: the sum over a model's 32
//! blocks is no longer than one block's. Arithmetic is in `i128` and saturates.

use std::fmt::{self, Display, Formatter};
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::sync::Arc;

/// A constant plus multiples of terms. `/` rounds down, and gives 0 for a divisor of 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Formula {
    /// Sorted, each once, with no zero factor.
    pub(crate) terms: Vec<(Term, i128)>,
    pub(crate) constant: i128,
}

/// What a sum cannot absorb.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Term {
    Argument(u32),
    Binary(Operator, Arc<[Formula; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Operator {
    Mul,
    Div,
    Min,
    Max,
}

impl Operator {
    fn apply(self, a: i128, b: i128) -> i128 {
        match self {
            Self::Mul => a.saturating_mul(b),
            Self::Div if b == 0 => 0,
            Self::Div => {
                let is_rounded_up = a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
                a.saturating_div(b) - i128::from(is_rounded_up)
            }
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        }
    }
}

impl Formula {
    /// How deeply a program's formulas may nest products, quotients, `min` and `max`.
    pub const MAX_DEPTH: usize = 32;

    /// The value of the program's argument with this index.
    pub fn argument(index: usize) -> Self {
        Term::Argument(index as u32).into()
    }

    /// A constant of either sign. One that is a `u64` also converts with `into`.
    pub fn signed(constant: impl Into<i128>) -> Self {
        Self { terms: Vec::new(), constant: constant.into() }
    }

    /// The count, if no argument decides it.
    pub fn constant(&self) -> Option<u64> {
        self.terms.is_empty().then(|| self.eval(&[]))
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// The lesser of the two.
    pub fn at_most(self, bound: impl Into<Self>) -> Self {
        Self::binary(Operator::Min, self, bound.into())
    }

    /// The greater of the two.
    pub fn at_least(self, bound: impl Into<Self>) -> Self {
        Self::binary(Operator::Max, self, bound.into())
    }

    /// The count at these values of the arguments, clamped to the range of a `u64`. An argument
    /// without a value counts as 0.
    pub fn eval(&self, values: &[i64]) -> u64 {
        self.value(values).clamp(0, u64::MAX.into()) as u64
    }

    fn value(&self, values: &[i64]) -> i128 {
        self.terms.iter().fold(self.constant, |sum, (term, factor)| {
            let term = match term {
                Term::Argument(index) => values.get(*index as usize).map_or(0, |&it| it.into()),
                Term::Binary(op, x) => op.apply(x[0].value(values), x[1].value(values)),
            };
            sum.saturating_add(term.saturating_mul(*factor))
        })
    }

    /// Says why a program with this many arguments cannot hold it, if it cannot.
    pub fn validate(&self, arguments: usize) -> Result<(), String> {
        if self.terms.is_empty() && self.constant < 0 {
            return Err(format!("a count must be at least 0, not {}", self.constant));
        }
        self.validate_within(arguments, Self::MAX_DEPTH)
    }

    /// How deeply it nests products, quotients, `min` and `max`.
    pub fn depth(&self) -> usize {
        let depth = |(term, _): &(Term, i128)| match term {
            Term::Argument(_) => 0,
            Term::Binary(_, x) => 1 + x[0].depth().max(x[1].depth()),
        };
        self.terms.iter().map(depth).max().unwrap_or(0)
    }

    fn validate_within(&self, arguments: usize, depth: usize) -> Result<(), String> {
        self.terms.iter().try_for_each(|(term, _)| match term {
            Term::Argument(index) if (*index as usize) < arguments => Ok(()),
            Term::Argument(index) => {
                Err(format!("a formula names argument {index}, which is not listed"))
            }
            Term::Binary(..) if depth == 0 => {
                Err(format!("a formula nests more than {} deep", Self::MAX_DEPTH))
            }
            Term::Binary(_, x) => {
                x.iter().try_for_each(|x| x.validate_within(arguments, depth - 1))
            }
        })
    }

    /// Its text in assembly and in the tensor IR, given how each argument is written.
    pub fn spelled<'a>(&'a self, names: &'a [String]) -> impl Display + 'a {
        Spelled { formula: self, names }
    }

    pub(crate) fn binary(op: Operator, a: Self, b: Self) -> Self {
        let constant = |it: &Self| it.terms.is_empty().then_some(it.constant);
        match (op, constant(&a), constant(&b)) {
            (_, Some(a), Some(b)) => Self::signed(op.apply(a, b)),
            (Operator::Mul, Some(factor), _) => b.times(factor),
            (Operator::Mul, _, Some(factor)) => a.times(factor),
            (Operator::Div, _, Some(0)) => Self::default(),
            (Operator::Div, _, Some(1)) => a,
            (Operator::Min | Operator::Max, ..) if a.terms == b.terms => {
                Self { constant: op.apply(a.constant, b.constant), ..a }
            }
            _ => Term::Binary(op, [a, b].into()).into(),
        }
    }

    pub(crate) fn times(mut self, factor: i128) -> Self {
        self.terms.iter_mut().for_each(|term| term.1 = term.1.saturating_mul(factor));
        self.terms.retain(|term| term.1 != 0);
        self.constant = self.constant.saturating_mul(factor);
        self
    }
}

impl From<u64> for Formula {
    fn from(constant: u64) -> Self {
        Self::signed(constant)
    }
}

impl From<Term> for Formula {
    fn from(term: Term) -> Self {
        Self { terms: vec![(term, 1)], constant: 0 }
    }
}

impl<T: Into<Self>> AddAssign<T> for Formula {
    fn add_assign(&mut self, other: T) {
        let other = other.into();
        for (term, factor) in other.terms {
            match self.terms.binary_search_by(|own| own.0.cmp(&term)) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.saturating_add(factor),
                Err(at) => self.terms.insert(at, (term, factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self.constant = self.constant.saturating_add(other.constant);
    }
}

impl<T: Into<Self>> Add<T> for Formula {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        self += other;
        self
    }
}

impl<T: Into<Self>> Sub<T> for Formula {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self.add(other.into().times(-1))
    }
}

impl<T: Into<Self>> Mul<T> for Formula {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        Self::binary(Operator::Mul, self, other.into())
    }
}

impl<T: Into<Self>> Div<T> for Formula {
    type Output = Self;

    fn div(self, other: T) -> Self {
        Self::binary(Operator::Div, self, other.into())
    }
}

impl Sum for Formula {
    fn sum<I: Iterator<Item = Self>>(formulas: I) -> Self {
        formulas.fold(Self::default(), Add::add)
    }
}

/// Calls the arguments `arg0`, `arg1` and so on.
impl Display for Formula {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.spelled(&[]).fmt(f)
    }
}

struct Spelled<'a> {
    formula: &'a Formula,
    names: &'a [String],
}

impl Spelled<'_> {
    /// A product or a quotient is in brackets unless it `is_alone`.
    fn term(&self, term: &Term, is_alone: bool) -> String {
        let whole = |formula| Spelled { formula, ..*self }.to_string();
        let operand = |formula: &Formula| match (&formula.terms[..], formula.constant) {
            ([], constant @ 0..) => constant.to_string(),
            ([(term, 1)], 0) => self.term(term, false),
            _ => format!("({})", formula.spelled(self.names)),
        };
        let infix = |sign, [a, b]: &[Formula; 2]| {
            let text = format!("{} {sign} {}", operand(a), operand(b));
            if is_alone { text } else { format!("({text})") }
        };
        match term {
            Term::Argument(index) => {
                self.names.get(*index as usize).cloned().unwrap_or_else(|| format!("arg{index}"))
            }
            Term::Binary(Operator::Mul, x) => infix('*', x),
            Term::Binary(Operator::Div, x) => infix('/', x),
            Term::Binary(Operator::Min, x) => format!("min({}, {})", whole(&x[0]), whole(&x[1])),
            Term::Binary(Operator::Max, x) => format!("max({}, {})", whole(&x[0]), whole(&x[1])),
        }
    }
}

impl Display for Spelled<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Formula { terms, constant } = self.formula;
        for (index, (term, factor)) in terms.iter().enumerate() {
            let sign = if *factor < 0 { " - " } else { " + " };
            match (index, *factor, factor.unsigned_abs()) {
                (0, 1, _) => write!(f, "{}", self.term(term, true))?,
                (0, ..) => write!(f, "{factor} * {}", self.term(term, false))?,
                (_, _, 1) => write!(f, "{sign}{}", self.term(term, true))?,
                (_, _, size) => write!(f, "{sign}{size} * {}", self.term(term, false))?,
            }
        }
        match constant {
            _ if terms.is_empty() => write!(f, "{constant}"),
            0 => Ok(()),
            1.. => write!(f, " + {constant}"),
            _ => write!(f, " - {}", constant.unsigned_abs()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_terms_merge() {
        let past = || Formula::argument(0);
        let block = || (past() + 1).at_most(512) * 64 + past() * past() / 2 + 7;
        let model: Formula = (0..32).map(|_| block()).sum();
        let text = "32 * ((past * past) / 2) + 2048 * min(past + 1, 512) + 224";
        assert_eq!(model.spelled(&["past".into()]).to_string(), text);
        assert_eq!(model.eval(&[3]), 32 * (4 * 64 + 4 + 7));
        assert_eq!((model - block() * 32 + 5).constant(), Some(5));
    }

    #[test]
    fn every_value_has_a_count() {
        let [a, b] = [0, 1].map(Formula::argument);
        let quotient = a.clone() / b + 10;
        let counts = [[7, 2], [-7, 2], [7, -2], [-7, -2], [7, 0]].map(|at| quotient.eval(&at));
        assert_eq!(counts, [13, 6, 6, 13, 10]);
        let cube = a.clone() * a.clone() * a;
        assert_eq!([i64::MAX, i64::MIN].map(|at| cube.eval(&[at])), [u64::MAX, 0]);
    }

    #[test]
    fn a_program_bounds_depth_and_arguments() {
        let nested = |depth| (0..depth).fold(Formula::argument(1), |it, _| it / 2);
        assert_eq!(nested(Formula::MAX_DEPTH).validate(2), Ok(()));
        assert!(nested(Formula::MAX_DEPTH + 1).validate(2).is_err());
        assert!(nested(1).validate(1).is_err());
    }
}
