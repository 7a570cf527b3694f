//! Takes a statement of a triangular nest apart into rectangular instances, whose elements
//! [`touch`](super::touch) can count.

use std::borrow::Cow;

use super::block::Enclosing;
use super::{Argument, Index, Statement, View};

/// Of a statement with more instances, an even sample is taken. That can only lower a count.
const MOST_INSTANCES: u64 = 1 << 13;

/// A statement of which no length depends on a loop, in loops that have no limits.
pub struct Instance<'a> {
    pub statement: Cow<'a, Statement>,
    pub trips: Vec<u64>,
}

/// One for each value of the counters on which a length or a limit depends. The other loops stay.
pub fn instances<'a>(
    statement: &'a Statement,
    loops: &[Enclosing],
    arguments: &[Argument],
) -> Vec<Instance<'a>> {
    let lengths = statement.views().flat_map(|view| view.lengths.iter().map(|(_, length)| length));
    let shapers: Vec<_> = lengths.chain(loops.iter().flat_map(|it| &it.limits)).collect();
    let mut unrolling =
        Unrolling { statement, loops, arguments, shapers, trips: vec![], found: vec![] };
    unrolling.visit(&mut vec![0; arguments.len()], MOST_INSTANCES);
    unrolling.found
}

struct Unrolling<'a, 'b> {
    statement: &'a Statement,
    loops: &'b [Enclosing],
    arguments: &'b [Argument],
    /// The lengths and the limits.
    shapers: Vec<&'b Index>,
    /// Of the loops entered so far: 1 for each that is unrolled.
    trips: Vec<u64>,
    found: Vec<Instance<'a>>,
}

impl<'a> Unrolling<'a, '_> {
    fn is_unrolled(&self, counter: usize) -> bool {
        counter >= self.arguments.len() && self.shapers.iter().any(|it| it.step(counter) != 0)
    }

    /// Enters the next loop. `values` has the counters so far, with 0 for those that stay.
    fn visit(&mut self, values: &mut Vec<i64>, budget: u64) {
        let Some(Enclosing { trips, limits, .. }) = self.loops.get(self.trips.len()) else {
            let instance = self.statement_at(values);
            let trips = self.trips.clone();
            return self.found.extend(instance.map(|statement| Instance { statement, trips }));
        };
        let trips = super::ir::trips_at(*trips, limits, values);
        let is_unrolled = self.is_unrolled(values.len());
        let samples = trips.min(if is_unrolled { budget } else { 1 });
        self.trips.push(if is_unrolled { 1 } else { trips });
        for sample in 0..samples {
            // Counted from the last trip, which has the longest ranges in a lower triangle.
            let back = u128::from(sample) * u128::from(trips - 1) / u128::from(samples.max(2) - 1);
            values.push(if is_unrolled { (trips - 1 - back as u64) as i64 } else { 0 });
            self.visit(values, budget / samples);
            values.pop();
        }
        self.trips.pop();
    }

    /// `None` if it writes nothing.
    fn statement_at(&self, values: &[i64]) -> Option<Cow<'a, Statement>> {
        let mut statement = Cow::Borrowed(self.statement);
        for (counter, &value) in values.iter().enumerate().filter(|it| self.is_unrolled(it.0)) {
            statement.to_mut().views_mut().try_for_each(|view| view.fix(counter, value))?;
        }
        (statement.dst.elements() > 0).then_some(statement)
    }
}

impl View {
    /// Gives a counter one value. The others keep their numbers.
    fn fix(&mut self, counter: usize, value: i64) -> Option<()> {
        Index { first: self.offset, steps: self.moves } =
            self.start().at(counter, &value.into())?;
        for (dim, length) in std::mem::take(&mut self.lengths).iter() {
            self.resize(dim, length.at(counter, &value.into())?);
        }
        Some(())
    }
}
