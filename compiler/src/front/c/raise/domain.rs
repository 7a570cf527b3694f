//! The instances of a statement, as a polytope whose variables are its loops, outermost first.

use std::ops::{Range, RangeInclusive};

use crate::array::{Index, Polytope};
use crate::front::c::affine::{Affine, Condition, LoopId, Term};
use crate::front::c::scop::Statement;

impl Statement {
    /// How many of its loops lie around this one.
    pub fn level(&self, id: LoopId) -> usize {
        self.loops.iter().position(|it| *it == id).expect("the loop is around the statement")
    }

    /// A function of its loops, and of no parameter, with each loop known by its level.
    pub fn by_level(&self, function: &Affine) -> Index {
        let depth = function.loops().map(|id| self.level(id) + 1).max().unwrap_or(0);
        let steps = self.loops[..depth].iter().map(|&id| function.coefficient(id)).collect();
        Index { first: function.constant, steps }
    }

    /// The inverse of [`Self::by_level`].
    pub fn by_loop(&self, function: &Index) -> Affine {
        let terms = function.counters().map(|at| (Term::Loop(self.loops[at]), function.step(at)));
        Affine { terms: terms.collect(), constant: function.first }
    }

    /// Its domain, which must be convex.
    pub fn polytope(&self) -> Polytope {
        self.domain.functions().into_iter().map(|function| self.by_level(function)).collect()
    }

    /// The condition that no constraint is negative.
    pub fn condition<'a>(&self, constraints: impl IntoIterator<Item = &'a Index>) -> Condition {
        let each = constraints.into_iter().map(|it| Condition::holds(self.by_loop(it)));
        each.fold(Condition::TRUE, Condition::and)
    }
}

pub struct Domain {
    /// No constraint is redundant, and a loop that makes one trip is in none but its own two.
    pub points: Polytope,
    /// The box around the points.
    ranges: Vec<Range<i64>>,
}

impl Domain {
    /// `None` if the statement never runs.
    pub fn of(statement: &Statement) -> Option<Self> {
        let (mut points, mut ranges) = (statement.polytope(), vec![]);
        for level in 0..statement.loops.len() {
            let (first, last) = points.range(&Index::counter(level))?.into_inner();
            let range = first as i64..(last as i64).saturating_add(1);
            if first == last
                && let Some(slice) = points.at(level, &range.start.into())
            {
                points = slice.and(within(level, &range));
            }
            ranges.push(range);
        }
        Some(Self { points: points.irredundant(), ranges })
    }

    /// The indices that a loop takes, on any trip of the others.
    pub fn range(&self, level: usize) -> Range<i64> {
        self.ranges[level].clone()
    }

    pub fn trips(&self, level: usize) -> u64 {
        self.ranges[level].end.abs_diff(self.ranges[level].start)
    }

    /// The least and greatest value of a function.
    pub fn values(&self, function: &Index) -> Option<RangeInclusive<i128>> {
        // The box rounds each loop's bounds to integers, which elimination alone may not.
        let sides = self.ranges.iter().enumerate().flat_map(|(level, range)| within(level, range));
        self.points.clone().and(sides).range(function)
    }

    /// A function without the loops that make one trip, since nothing bounds their coefficients.
    pub fn settled(&self, function: Index) -> Option<Index> {
        let mut single = (0..self.ranges.len()).filter(|&level| self.trips(level) == 1);
        single.try_fold(function, |rest, level| rest.at(level, &self.ranges[level].start.into()))
    }

    /// Whether a loop makes equally many trips wherever it starts.
    pub fn has_fixed_length(&self, level: usize) -> bool {
        let bounds = self.points.constraints().iter().filter(|it| it.step(level) != 0);
        match bounds.collect::<Vec<_>>()[..] {
            [a, b] => a.clone().plus(b, 1).is_some_and(|slack| slack.fixed().is_some()),
            _ => false,
        }
    }
}

/// The two constraints that keep a loop in a range.
pub fn within(level: usize, range: &Range<i64>) -> [Index; 2] {
    let mut falling = Index { first: range.end - 1, ..Index::counter(level) };
    falling.steps[level] = -1;
    [Index { first: range.start.saturating_neg(), ..Index::counter(level) }, falling]
}
