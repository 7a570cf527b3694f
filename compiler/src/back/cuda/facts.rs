//! What is known of an index before the program runs: its range, and a number that divides it.
//!
//! Each variable belongs to one loop, which counts from 0. So the facts hold wherever it is in scope.

use tensim_isa::{BinaryOp, CompareOp};

use crate::tensor::{Atom, Expr, Program, Range, Ranges, Tile, Var};

#[derive(Clone, Default)]
pub struct Facts(pub Ranges);

impl Facts {
    /// Notes that `var` stays below `end`, and is never negative.
    pub fn count(&mut self, var: Var, end: &Expr) {
        self.0.0[var] = Range { low: 0, high: (self.range(end).high - 1).max(0) };
    }

    pub fn range(&self, expr: &Expr) -> Range {
        self.0.of(expr)
    }

    /// 1 where `a < b`, and otherwise 0.
    pub fn less(&self, a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
        self.simplify(&Expr::compare(CompareOp::Lt, a.into(), b.into()))
    }

    /// Leaves out the cases that the ranges rule out, and divisions that are exact.
    pub fn simplify(&self, expr: &Expr) -> Expr {
        expr.map_atoms(&mut |atom| {
            let both = |operands: &[Expr; 2]| operands.each_ref().map(|it| self.simplify(it));
            let plain = match atom {
                Atom::Var(var) => (*var).into(),
                Atom::Binary(op, operands) => self.binary(*op, both(operands)),
                Atom::Compare(op, operands) => {
                    let [a, b] = both(operands);
                    Expr::compare(*op, a, b)
                }
            };
            self.range(&plain).value().map_or(plain, Expr::from)
        })
    }

    fn binary(&self, op: BinaryOp, [a, b]: [Expr; 2]) -> Expr {
        let (gap, is_bounded) = (self.range(&(a.clone() - b.clone())), |it| !self.may_wrap(it));
        match (op, b.constant()) {
            (BinaryOp::Min | BinaryOp::Max, _)
                if (gap.high <= 0 || gap.low >= 0) && is_bounded(&a) && is_bounded(&b) =>
            {
                if (gap.high <= 0) == (op == BinaryOp::Min) { a } else { b }
            }
            (BinaryOp::Div, Some(by @ 1..)) if is_bounded(&a) => {
                exact_quotient(&a, by).unwrap_or_else(|| a.over(by))
            }
            _ => Expr::binary(op, a, b),
        }
    }

    /// A bound on the sum's partial sums, in any order.
    pub fn magnitude(&self, expr: &Expr) -> i128 {
        expr.terms().iter().fold(i128::from(expr.offset()).abs(), |sum, (atom, factor)| {
            let Range { low, high } = self.range(&atom.clone().into());
            sum.saturating_add(high.max(-low).max(1) * i128::from(*factor).abs())
        })
    }

    pub fn may_wrap(&self, expr: &Expr) -> bool {
        self.magnitude(expr) > i64::MAX.into()
    }

    /// The most that each of a tile's lengths can be.
    pub fn capacities(&self, program: &Program, tile: &Tile) -> Vec<i64> {
        let shape = &program.tensors[tile.tensor].shape;
        let capacity = |len, along: Option<(usize, i64)>| {
            let room = along
                .filter(|along| along.1 != 0)
                .map_or(i64::MAX, |(dim, step)| shape[dim].div_ceil(step.unsigned_abs()) as i64);
            self.range(len).high.clamp(0, room.into()) as i64
        };
        tile.dims.iter().map(|dim| capacity(&dim.len, dim.along)).collect()
    }
}

fn exact_quotient(sum: &Expr, by: i64) -> Option<Expr> {
    let share = |number: i64| (number % by == 0).then(|| number / by);
    sum.terms().iter().try_fold(Expr::from(share(sum.offset())?), |quotient, (atom, factor)| {
        Some(quotient + Expr::from(atom.clone()) * share(*factor)?)
    })
}

/// Whether every value is a multiple of `unit`, which is a power of two.
pub fn is_multiple(expr: &Expr, unit: u64) -> bool {
    low_zeros(expr) >= unit.trailing_zeros()
}

/// How many of its lowest bits are always zero.
fn low_zeros(expr: &Expr) -> u32 {
    let terms = expr.terms().iter().map(|(atom, factor)| {
        factor.trailing_zeros()
            + match atom {
                Atom::Binary(BinaryOp::Mul, x) => low_zeros(&x[0]) + low_zeros(&x[1]),
                Atom::Binary(BinaryOp::Min | BinaryOp::Max | BinaryOp::Rem, x) => {
                    low_zeros(&x[0]).min(low_zeros(&x[1]))
                }
                _ => 0,
            }
    });
    terms.fold(expr.offset().trailing_zeros(), u32::min)
}
