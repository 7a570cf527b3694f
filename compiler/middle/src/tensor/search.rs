//! Looks for a trip of the enclosing loops on which a statement runs and a goal holds.
//!
//! It halves each loop's trips, and drops the halves that [`Ranges`] rule out. That mostly takes a
//! few steps whatever the trip counts, but an irregular index can take a step for each trip.

use super::range::{Range, Ranges};
use super::{Expr, Loop};

/// What surrounds a statement.
#[derive(Default)]
pub(super) struct Context<'a> {
    /// Outermost first.
    pub loops: Vec<&'a Loop>,
    /// None of these is zero where the statement runs.
    pub conditions: Vec<Expr>,
    /// After a search that succeeds, the value of each loop's variable.
    pub ranges: Ranges,
}

impl Context<'_> {
    /// Finds the first trip on which `goal` is not zero, or with `latest` the last. `None` if it
    /// used up its `steps` before it could tell.
    pub fn find(&mut self, goal: &Expr, latest: bool, steps: &mut u32) -> Option<bool> {
        let is_found = Search { context: self, goal, latest, steps }.enter(0);
        (is_found || *steps > 0).then_some(is_found)
    }
}

struct Search<'s, 'a> {
    context: &'s mut Context<'a>,
    goal: &'s Expr,
    latest: bool,
    steps: &'s mut u32,
}

impl Search<'_, '_> {
    fn required(&self) -> impl Iterator<Item = &Expr> {
        std::iter::once(self.goal).chain(&self.context.conditions)
    }

    /// Searches the loops from `level` inward, with those outside at one trip.
    fn enter(&mut self, level: usize) -> bool {
        let Context { loops, ranges, .. } = &*self.context;
        let Some(Loop { var, start, end, step, .. }) = loops.get(level).copied() else {
            let holds = |expr| ranges.evaluate(expr).is_some_and(|value| value != 0);
            return self.required().all(holds);
        };
        let (Some(start), Some(end)) = (ranges.evaluate(start), ranges.evaluate(end)) else {
            return false;
        };
        if start >= end {
            return false;
        }
        let last = (i128::from(end) - 1 - i128::from(start)) / i128::from(*step);
        let bounds = loops[level + 1..].iter().flat_map(|inner| [&inner.start, &inner.end]);
        let matters = self.required().chain(bounds).any(|expr| expr.mentions(*var));
        let start = start.into();
        // The trip that is wanted most goes first, and then the rest.
        let (edge, rest) = if self.latest { (last, (0, last - 1)) } else { (0, (1, last)) };
        (!matters || self.is_possible(level, start, 0, last))
            && (self.within(level, start, edge, edge)
                || (matters && self.within(level, start, rest.0, rest.1)))
    }

    /// Searches the trips from `first` to `last` of the loop at `level`.
    fn within(&mut self, level: usize, start: i128, first: i128, last: i128) -> bool {
        if first > last || !self.is_possible(level, start, first, last) {
            return false;
        } else if first == last {
            return self.enter(level + 1);
        }
        let middle = first.midpoint(last);
        let mut halves = [(first, middle), (middle + 1, last)];
        halves.rotate_left(self.latest.into());
        halves.into_iter().any(|(first, last)| self.within(level, start, first, last))
    }

    /// Narrows the loop at `level` to these trips, and takes a step.
    fn is_possible(&mut self, level: usize, start: i128, first: i128, last: i128) -> bool {
        let Some(steps) = self.steps.checked_sub(1) else { return false };
        *self.steps = steps;
        let Context { loops, ranges, .. } = &mut *self.context;
        let [low, high] = [first, last].map(|trip| start + trip * i128::from(loops[level].step));
        ranges.0[loops[level].var] = Range { low, high };
        for inner in &loops[level + 1..] {
            ranges.0[inner.var] = ranges.of_loop(inner);
        }
        self.required().all(|expr| self.context.ranges.of(expr).value() != Some(0))
    }
}
