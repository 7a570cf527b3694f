//! Integer expressions over arguments and loop variables.
//!
//! They are kept as sums in one canonical order, so that equal sums compare equal and differences
//! cancel. Arithmetic wraps, as the scalar core's does.

use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

use cranelift_entity::entity_impl;
use tensim_isa::instr::Int;
use tensim_isa::{BinaryOp, CompareOp};

/// An argument, or a loop's variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(u32);
entity_impl!(Var, "var");

/// A constant plus multiples of atoms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr {
    /// Sorted by atom, each once, with no zero factor.
    terms: Vec<(Atom, i64)>,
    constant: i64,
}

/// What a sum cannot absorb.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Var(Var),
    Binary(BinaryOp, Arc<[Expr; 2]>),
    /// 1 or 0.
    Compare(CompareOp, Arc<[Expr; 2]>),
}

impl Expr {
    pub fn terms(&self) -> &[(Atom, i64)] {
        &self.terms
    }

    /// The constant part of the sum.
    pub fn offset(&self) -> i64 {
        self.constant
    }

    /// The value, if no variable decides it.
    pub fn constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn binary(op: BinaryOp, a: Self, b: Self) -> Self {
        match (op, a.constant(), b.constant()) {
            (BinaryOp::Add, ..) => a + b,
            (BinaryOp::Sub, ..) => a - b,
            (BinaryOp::Mul, _, Some(factor)) => a * factor,
            (BinaryOp::Mul, Some(factor), _) => b * factor,
            (BinaryOp::Div, _, Some(1)) => a,
            (BinaryOp::Min | BinaryOp::Max, ..) if a.terms == b.terms => {
                Self { constant: op.on_integers(a.constant, b.constant), ..a }
            }
            (BinaryOp::Div | BinaryOp::Rem, _, Some(0)) => Atom::Binary(op, [a, b].into()).into(),
            (_, Some(a), Some(b)) => op.on_integers(a, b).into(),
            _ => Atom::Binary(op, [a, b].into()).into(),
        }
    }

    pub fn compare(op: CompareOp, a: Self, b: Self) -> Self {
        match (a.constant(), b.constant()) {
            (Some(a), Some(b)) => i64::from(op.holds(a, b)).into(),
            _ => Atom::Compare(op, [a, b].into()).into(),
        }
    }

    pub fn at_most(self, bound: impl Into<Self>) -> Self {
        Self::binary(BinaryOp::Min, self, bound.into())
    }

    pub fn over(self, divisor: i64) -> Self {
        Self::binary(BinaryOp::Div, self, divisor.into())
    }

    pub fn at_least(self, bound: impl Into<Self>) -> Self {
        Self::binary(BinaryOp::Max, self, bound.into())
    }

    /// The same sum, with each atom replaced.
    pub fn map_atoms(&self, replace: &mut dyn FnMut(&Atom) -> Self) -> Self {
        let terms = self.terms.iter().map(|(atom, factor)| replace(atom) * *factor);
        terms.fold(self.constant.into(), Add::add)
    }

    /// Replaces the variables that `value` knows.
    pub fn substitute(&self, value: &dyn Fn(Var) -> Option<Self>) -> Self {
        self.map_atoms(&mut |atom| match atom {
            Atom::Var(var) => value(*var).unwrap_or_else(|| (*var).into()),
            Atom::Binary(op, x) => {
                Self::binary(*op, x[0].substitute(value), x[1].substitute(value))
            }
            Atom::Compare(op, x) => {
                Self::compare(*op, x[0].substitute(value), x[1].substitute(value))
            }
        })
    }

    /// One of an operation's numbers, whose register stands for one of its `scalars`.
    pub fn of_int(Int { reg, offset }: Int, scalars: &[Self]) -> Self {
        reg.map_or_else(Self::default, |reg| scalars[usize::from(reg.0)].clone()) + offset
    }

    /// Replaces one variable.
    pub fn with(&self, var: Var, value: Self) -> Self {
        self.substitute(&|other| (other == var).then(|| value.clone()))
    }

    /// The value, given each variable's. It must not divide by zero.
    pub fn evaluate(&self, value: &dyn Fn(Var) -> i64) -> i64 {
        self.terms.iter().fold(self.constant, |sum, (atom, factor)| {
            let term = match atom {
                Atom::Var(var) => value(*var),
                Atom::Binary(op, x) => op.on_integers(x[0].evaluate(value), x[1].evaluate(value)),
                Atom::Compare(op, x) => op.holds(x[0].evaluate(value), x[1].evaluate(value)).into(),
            };
            sum.wrapping_add(term.wrapping_mul(*factor))
        })
    }

    /// Visits every atom, at any depth.
    pub fn visit(&self, visit: &mut dyn FnMut(&Atom)) {
        for (atom, _) in &self.terms {
            visit(atom);
            if let Atom::Binary(_, operands) | Atom::Compare(_, operands) = atom {
                operands.iter().for_each(|operand| operand.visit(visit));
            }
        }
    }

    /// How many atoms it has, at any depth.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.visit(&mut |_| size += 1);
        size
    }

    pub fn mentions(&self, var: Var) -> bool {
        let mut found = false;
        self.visit(&mut |atom| found |= *atom == Atom::Var(var));
        found
    }

    /// Whether it divides by something that could be zero, on which the scalar core faults.
    pub fn may_fault(&self) -> bool {
        let mut faults = false;
        self.visit(&mut |atom| {
            if let Atom::Binary(BinaryOp::Div | BinaryOp::Rem, operands) = atom {
                faults |= operands[1].constant().is_none_or(|divisor| divisor == 0);
            }
        });
        faults
    }
}

impl From<i64> for Expr {
    fn from(constant: i64) -> Self {
        Self { terms: vec![], constant }
    }
}

impl From<Atom> for Expr {
    fn from(atom: Atom) -> Self {
        Self { terms: vec![(atom, 1)], constant: 0 }
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Self {
        Atom::Var(var).into()
    }
}

impl<T: Into<Self>> Add<T> for Expr {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        let other = other.into();
        self.constant = self.constant.wrapping_add(other.constant);
        if other.terms.is_empty() {
            return self;
        } else if self.terms.is_empty() {
            return Self { terms: other.terms, ..self };
        }
        for (atom, factor) in other.terms {
            match self.terms.binary_search_by(|term| term.0.cmp(&atom)) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(factor),
                Err(at) => self.terms.insert(at, (atom, factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

impl<T: Into<Self>> Sub<T> for Expr {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self.add(other.into().mul(-1))
    }
}

impl Mul<i64> for Expr {
    type Output = Self;

    fn mul(mut self, factor: i64) -> Self {
        for term in &mut self.terms {
            term.1 = term.1.wrapping_mul(factor);
        }
        self.terms.retain(|term| term.1 != 0);
        self.constant = self.constant.wrapping_mul(factor);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn differences_cancel() {
        let [i, j] = [0, 1].map(|index| Expr::from(Var(index)));
        let first = i.clone() * 64 + j.clone();
        assert_eq!((j + 3 + i * 64 - first.clone()).constant(), Some(3));
        assert_eq!((first.clone() + 5).at_most(first.clone()), first);
    }
}
