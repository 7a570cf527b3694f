//! Scans domains: gives each sequential loop its bounds, and each statement the rectangle that it
//! covers on one trip of those loops.
//!
//! A loop's bounds need only take in every instance of its statements. It is the rectangles, and the
//! guards around them, that leave out the rest.

use super::domain::within;
use super::{Built, Raiser, too_large};
use crate::array::{Index, Polytope, is_greatest};
use crate::front::c::affine::{Affine, Term};
use crate::front::c::scop::{Operand, Statement};

/// A loop with several bounds on one side, as from `MIN`, gives a rectangle for each that may be the
/// one in force. A statement gets no more than this many.
const MOST_RECTANGLES: usize = 16;

/// A sequential loop that is being raised.
pub struct Open {
    pub level: usize,
    /// Its index, as a function of the builder's counters.
    index: Index,
}

/// For each loop of a statement, its first index and how many it takes, as functions of the builder's
/// counters. A sequential loop takes one.
#[derive(Clone, Default)]
pub struct Rectangle {
    firsts: Vec<Index>,
    pub lens: Vec<Index>,
}

impl Rectangle {
    /// The value of a function of the loops at its first corner.
    pub fn corner(&self, function: &Index) -> Built<Index> {
        let mut levels = function.counters();
        let sum = levels.try_fold(Index::from(function.first), |sum, level| {
            sum.plus(&self.firsts[level], function.step(level))
        });
        sum.ok_or_else(too_large)
    }

    /// The least and the greatest value of a function, if no length is below 1.
    fn ends(&self, function: &Index) -> Built<[Index; 2]> {
        let mut ends = [self.corner(function)?, self.corner(function)?];
        for level in function.counters() {
            let end = &mut ends[usize::from(function.step(level) > 0)];
            *end = plus(end, &last(&self.lens[level]), function.step(level))?;
        }
        Ok(ends)
    }
}

impl Raiser<'_> {
    pub(super) fn is_open(&self, level: usize) -> bool {
        self.open.iter().any(|open| open.level == level)
    }

    /// The outermost loop of a statement that cannot be an axis, since its bounds do not follow from the
    /// open loops alone, or do so only by a division or in too many cases.
    pub(super) fn obstacle(&self, index: usize) -> Option<usize> {
        let points = &self.domains[index].points;
        let mut free = (0..self.scop.statements[index].loops.len()).filter(|&it| !self.is_open(it));
        let mut rectangles = 1;
        free.find(|&level| {
            let bounds = || points.constraints().iter().filter(move |it| it.step(level) != 0);
            let is_coupled =
                bounds().flat_map(Index::counters).any(|it| it != level && !self.is_open(it));
            let lower = bounds().filter(|it| it.step(level) > 0).count();
            rectangles *= lower * (bounds().count() - lower);
            is_coupled || !points.has_unit_steps(level) || rectangles > MOST_RECTANGLES
        })
    }

    /// Opens the loop at `level` around some statements, unless it would make no trip.
    pub(super) fn begin_loop(&mut self, members: &[usize], level: usize) -> Built<bool> {
        let domains = || members.iter().map(|&index| &self.domains[index]);
        let ranges = domains().map(|domain| domain.range(level));
        let hull = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        let mut shared = Polytope::from_iter(within(level, &hull));
        for domain in domains() {
            let shadow = domain.points.clone().project(|it| it == level || self.is_open(it));
            let bounds = shadow.constraints().iter().filter(|it| it.step(level) != 0);
            let is_shared = |bound: &&Index| domains().all(|other| other.points.implies(bound));
            shared = shared
                .and(bounds.filter(|it| it.counters().count() > 1).filter(is_shared).cloned());
        }
        let (starts, negated_ends) = self.bounds(&shared, level)?;
        // A loop has one start. Where the choice is not plain, one that moves is likelier to be tight.
        let mut start = Index::from(hull.start);
        for other in starts {
            if self.builder.least(&plus(&start, &other, -1)?) < 0 {
                start = other;
            }
        }
        let limits = negated_ends.iter().map(|end| length(&start, end));
        let Some(trip) = self.builder.begin_limited_loop(&limits.collect::<Built<Vec<_>>>()?)?
        else {
            return Ok(false);
        };
        let index = plus(&start, &trip.index().expect("a counter is an index"), 1)?;
        self.open.push(Open { level, index });
        Ok(true)
    }

    pub(super) fn end_loop(&mut self) {
        self.builder.end_loop();
        self.open.pop();
    }

    /// Calls `raise` on each rectangle of a statement that has no [obstacle](Self::obstacle), under a
    /// guard that picks the trips on which it is the one to run.
    pub(super) fn each_rectangle(
        &mut self,
        index: usize,
        raise: impl Fn(&mut Self, &Rectangle) -> Built<()>,
    ) -> Built<()> {
        for (rectangle, conditions) in self.rectangles(index)? {
            self.guarded(&conditions, |this| {
                let has_elements: Vec<_> = rectangle.lens.iter().map(last).collect();
                if has_elements.iter().any(|it| *this.builder.range_of(it).end() < 0) {
                    return Ok(());
                }
                // A guard keeps a statement from fusing with its neighbours.
                let needed =
                    if this.may_run_empty(index, &rectangle)? { &[][..] } else { &has_elements };
                this.guarded(needed, |this| raise(this, &rectangle))
            })?;
        }
        Ok(())
    }

    fn guarded(
        &mut self,
        conditions: &[Index],
        body: impl FnOnce(&mut Self) -> Built<()>,
    ) -> Built<()> {
        let Some(opened) = self.builder.begin_guard(conditions)? else { return Ok(()) };
        body(self).map(|()| self.builder.end_guard(opened))
    }

    /// Each with the conditions under which it runs. No two run on the same trip.
    fn rectangles(&self, index: usize) -> Built<Vec<(Rectangle, Vec<Index>)>> {
        let domain = &self.domains[index];
        let is_settled = |constraint: &&Index| constraint.counters().all(|it| self.is_open(it));
        let guards = domain.points.constraints().iter().filter(is_settled);
        let guards = guards.map(|guard| self.in_counters(guard)).collect::<Built<Vec<_>>>()?;
        let mut cases = vec![(Rectangle::default(), guards)];
        for level in 0..self.scop.statements[index].loops.len() {
            let mut sides = vec![];
            if domain.trips(level) == 1 {
                sides.push((domain.range(level).start.into(), 1.into(), vec![]));
            } else if self.is_open(level) {
                sides.push((self.in_counters(&Index::counter(level))?, 1.into(), vec![]));
            } else {
                let (starts, negated_ends) = self.bounds(&domain.points, level)?;
                for (lower, start) in starts.iter().enumerate() {
                    for (upper, end) in negated_ends.iter().enumerate() {
                        let in_force =
                            is_greatest(&starts, lower).zip(is_greatest(&negated_ends, upper));
                        let (a, b) = in_force.ok_or_else(too_large)?;
                        sides.push((start.clone(), length(start, end)?, [a, b].concat()));
                    }
                }
            }
            let pairs = cases.iter().flat_map(|case| sides.iter().map(move |side| (case, side)));
            let longer = pairs.map(|((rectangle, conditions), (first, len, more))| {
                let mut rectangle = rectangle.clone();
                rectangle.firsts.push(first.clone());
                rectangle.lens.push(len.clone());
                (rectangle, [&conditions[..], more].concat())
            });
            cases = longer.collect();
        }
        Ok(cases)
    }

    /// Whether a statement stays within its arrays, and within the tables of its counters, even on
    /// the trips where its rectangle is empty. `x[i - 1] += a[j]` for `j < i` does not.
    fn may_run_empty(&self, index: usize, rectangle: &Rectangle) -> Built<bool> {
        let (statement, domain) = (&self.scop.statements[index], &self.domains[index]);
        let mut subscripts = vec![];
        for access in statement.accesses() {
            let sizes = self.shapes[&access.variable].iter().copied();
            subscripts.extend(access.subscripts.iter().cloned().zip(sizes));
        }
        for level in counted(statement) {
            let id = Term::Loop(statement.loops[level]);
            subscripts
                .push((Affine::from_origin(id, domain.range(level).start), domain.trips(level)));
        }
        for (subscript, size) in subscripts {
            let [low, high] = rectangle.ends(&statement.by_level(&subscript))?;
            if self.builder.least(&low) < 0 || *self.builder.range_of(&high).end() >= size.into() {
                return Ok(false);
            }
        }
        let mut lens = rectangle.lens.iter().enumerate();
        Ok(lens.all(|(level, len)| *self.builder.range_of(len).end() <= domain.trips(level).into()))
    }

    /// [`Polytope::bounds`], of a loop that only open ones bound.
    fn bounds(&self, points: &Polytope, level: usize) -> Built<(Vec<Index>, Vec<Index>)> {
        let (starts, negated_ends) = points.bounds(level).ok_or_else(too_large)?;
        let each =
            |bounds: Vec<_>| bounds.iter().map(|it| self.in_counters(it)).collect::<Built<_>>();
        Ok((each(starts)?, each(negated_ends)?))
    }

    /// A function of the open loops, as one of the builder's counters.
    fn in_counters(&self, function: &Index) -> Built<Index> {
        let add = |sum: Index, open: &Open| plus(&sum, &open.index, function.step(open.level));
        self.open.iter().try_fold(function.first.into(), add)
    }
}

/// The levels of the loops whose counters a statement uses as values.
fn counted(statement: &Statement) -> impl Iterator<Item = usize> {
    let counters = statement.value.leaves().into_iter().filter_map(|leaf| match leaf {
        Operand::Counter(function) => Some(function),
        Operand::Element(_) => None,
    });
    counters.flat_map(Affine::loops).map(|id| statement.level(id))
}

fn plus(a: &Index, b: &Index, factor: i64) -> Built<Index> {
    a.clone().plus(b, factor).ok_or_else(too_large)
}

fn length(start: &Index, negated_end: &Index) -> Built<Index> {
    plus(&Index::default(), &plus(start, negated_end, 1)?, -1)
}

/// The last position along an axis of this length.
fn last(len: &Index) -> Index {
    Index { first: len.first.saturating_sub(1), ..len.clone() }
}
