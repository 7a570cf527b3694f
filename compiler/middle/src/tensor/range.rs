//! Bounds on an expression, from bounds on its variables.

use cranelift_entity::SecondaryMap;
use tensim_isa::{BinaryOp, CompareOp};

use super::{Atom, Expr, Loop, Program, Tile, Var};

/// How many `min`s and `max`es of one sum are split into their cases.
const SPLITS: u32 = 4;

/// Holds both of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Default for Range {
    fn default() -> Self {
        Self::ANY
    }
}

impl Range {
    const ANY: Self = Self { low: i64::MIN as i128, high: i64::MAX as i128 };

    pub fn exactly(value: i64) -> Self {
        Self { low: value.into(), high: value.into() }
    }

    /// Arithmetic that may wrap may give anything.
    fn between(a: i128, b: i128) -> Self {
        let (low, high) = (a.min(b), a.max(b));
        if low < Self::ANY.low || high > Self::ANY.high { Self::ANY } else { Self { low, high } }
    }

    pub fn value(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low as i64)
    }

    pub fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// For an operation that is monotonic in each operand.
    fn corners(self, other: Self, op: fn(i128, i128) -> i128) -> Self {
        let along = |a| Self::between(op(a, other.low), op(a, other.high));
        along(self.low).union(along(self.high))
    }

    fn binary(op: BinaryOp, a: Self, b: Self) -> Self {
        if let (Some(a), Some(b)) = (a.value(), b.value()) {
            return Self::exactly(op.on_integers(a, b));
        }
        match op {
            BinaryOp::Add => a.corners(b, |a, b| a + b),
            BinaryOp::Mul => a.corners(b, |a, b| a * b),
            BinaryOp::Min => a.corners(b, i128::min),
            BinaryOp::Max => a.corners(b, i128::max),
            BinaryOp::Div if b.low > 0 => a.corners(b, |a, b| a / b),
            BinaryOp::Rem if b.low > 0 => {
                Self::between(a.low.clamp(1 - b.high, 0), a.high.clamp(0, b.high - 1))
            }
            BinaryOp::And if a.low >= 0 && b.low >= 0 => Self::between(0, a.high.min(b.high)),
            BinaryOp::Shr if b.low >= 0 => a.corners(b, |a, b| a >> b.min(63)),
            _ => Self::ANY,
        }
    }
}

#[derive(Clone, Default)]
pub struct Ranges(pub SecondaryMap<Var, Range>);

impl Ranges {
    pub fn of(&self, expr: &Expr) -> Range {
        self.sum(expr, SPLITS)
    }

    /// The values of a loop's variable, if it runs.
    pub fn of_loop(&self, Loop { start, end, step, .. }: &Loop) -> Range {
        let (start, last) = (self.of(start), self.of(end).high - 1);
        let reach = (last - start.low).max(0);
        let short = if start.value().is_some() { reach % i128::from(*step) } else { 0 };
        Range { low: start.low, high: start.low + reach - short }
    }

    fn sum(&self, expr: &Expr, splits: u32) -> Range {
        // `i + min(64, 250 - i)` is `min(i + 64, 250)`, which has the tighter bound.
        if splits > 0 && expr.terms().len() > 1 {
            for (atom, factor) in expr.terms() {
                if let Atom::Binary(op @ (BinaryOp::Min | BinaryOp::Max), cases) = atom {
                    let rest = expr.clone() - Expr::from(atom.clone()) * *factor;
                    let case = |case: &Expr| {
                        self.sum(&(rest.clone() + case.clone() * *factor), splits - 1)
                    };
                    let is_min = (*op == BinaryOp::Min) == (*factor > 0);
                    let op = if is_min { BinaryOp::Min } else { BinaryOp::Max };
                    return Range::binary(op, case(&cases[0]), case(&cases[1]));
                }
            }
        }
        expr.terms().iter().fold(Range::exactly(expr.offset()), |sum, (atom, factor)| {
            let term =
                Range::binary(BinaryOp::Mul, self.atom(atom, splits), Range::exactly(*factor));
            Range::binary(BinaryOp::Add, sum, term)
        })
    }

    fn atom(&self, atom: &Atom, splits: u32) -> Range {
        match atom {
            Atom::Var(var) => self.0[*var],
            Atom::Binary(op, x) => {
                Range::binary(*op, self.sum(&x[0], splits), self.sum(&x[1], splits))
            }
            Atom::Compare(op, x) => {
                let Range { low, high } = self.sum(&(x[0].clone() - x[1].clone()), splits);
                let inside =
                    matches!(op, CompareOp::Eq | CompareOp::Ne).then(|| 0.clamp(low, high));
                let outcomes = [low, high].into_iter().chain(inside);
                let outcomes = outcomes.map(|gap| Range::exactly(op.holds(gap, 0).into()));
                outcomes.reduce(Range::union).unwrap_or_default()
            }
        }
    }

    /// Whether two tiles are sure to be parts of one tensor with no element in common. A variable
    /// that both mention must have the same value in both.
    pub fn are_disjoint(&self, program: &Program, a: &Tile, b: &Tile) -> bool {
        let is_apart = |dim| {
            let ([a_first, a_last], [b_first, b_last]) = (a.extent(dim), b.extent(dim));
            [a_first - b_last, b_first - a_last].iter().any(|gap| self.of(gap).low > 0)
        };
        a.tensor == b.tensor
            && (0..a.start.len()).any(is_apart)
            && !program.tensors[a.tensor].layout().overlaps_itself()
    }

    /// The value where each variable is at the low end of its range, or `None` on a division by zero.
    pub fn evaluate(&self, expr: &Expr) -> Option<i64> {
        expr.substitute(&|var| Some((self.0[var].low as i64).into())).constant()
    }
}
