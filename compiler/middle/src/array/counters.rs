//! The counters around a statement, and the values that they take together.
//!
//! Those of a rectangular nest fill a box. The limits of its loops cut a triangular one down to a
//! polytope, over which indices are then bounded and work is summed.

use std::ops::RangeInclusive;

use tensim_isa::Formula;

use super::block::Enclosing;
use super::{Argument, Index, Polytope};

/// One for each argument, and then one for each enclosing loop.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    arguments: Vec<Argument>,
    /// Each counter stays below its count, and below each of its limits.
    counts: Vec<u64>,
    limits: Vec<Vec<Index>>,
}

impl Counters {
    pub fn new(arguments: &[Argument], loops: &[Enclosing]) -> Self {
        let mut counters = Self { arguments: arguments.to_vec(), ..Self::default() };
        arguments.iter().for_each(|argument| counters.push(argument.count(), vec![]));
        loops.iter().for_each(|it| counters.push(it.trips, it.limits.clone()));
        counters
    }

    /// Enters a [loop](super::Item::Loop).
    pub fn push(&mut self, trips: u64, limits: Vec<Index>) {
        self.counts.push(trips);
        self.limits.push(limits);
    }

    /// Leaves the innermost loop, and returns its trips and its limits.
    pub fn pop(&mut self) -> Option<(u64, Vec<Index>)> {
        self.counts.pop().zip(self.limits.pop())
    }

    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    pub fn is_box(&self) -> bool {
        self.limits.iter().all(Vec::is_empty)
    }

    /// The constraints on the first `depth` counters.
    fn outer(&self, depth: usize) -> Polytope {
        let counters = self.counts.iter().zip(&self.limits).enumerate().take(depth);
        let constraints = counters.flat_map(|(at, (&count, limits))| {
            let next = Index { first: 1, ..Index::counter(at) };
            let ends = limits.iter().cloned().chain([(count as i64).into()]);
            ends.filter_map(move |end| end.plus(&next, -1)).chain([Index::counter(at)])
        });
        constraints.collect()
    }

    pub fn polytope(&self) -> Polytope {
        self.outer(self.counts.len())
    }

    /// The least and greatest value of an index, in any run and on any trip.
    pub fn range(&self, index: &Index) -> RangeInclusive<i128> {
        self.range_within(self.counts.len(), index)
    }

    fn range_within(&self, depth: usize, index: &Index) -> RangeInclusive<i128> {
        let over_box = index.range(&self.counts);
        if self.is_box() || index.steps.is_empty() {
            return over_box;
        }
        let Some(cut) = self.outer(depth).range(index) else { return over_box };
        *cut.start().max(over_box.start())..=*cut.end().min(over_box.end())
    }

    /// What a shape holds for a dimension of this [length](super::Lengths). Loops within the last
    /// one that the length mentions have no say, so equal lengths have equal capacities.
    pub fn capacity(&self, length: &Index) -> u64 {
        (*self.range_within(length.steps.len(), length).end()).clamp(2, u64::MAX.into()) as u64
    }

    /// Whether an index depends on a loop, and not only on the arguments.
    pub fn varies_in_loops(&self, index: &Index) -> bool {
        index.steps.len() > self.arguments.len()
    }

    /// The product of some lengths, summed over all trips of the loops. Given a view's
    /// [extents](super::View::extents), it counts the elements that the view names in a run.
    pub fn total(&self, lengths: impl IntoIterator<Item = Index>) -> Formula {
        let lengths: Vec<_> = lengths.into_iter().collect();
        if self.is_box() && !lengths.iter().any(|length| self.varies_in_loops(length)) {
            let lengths = lengths.iter().map(|length| length.length(&self.arguments));
            let trips = self.counts[self.arguments.len()..].iter().map(|&trips| trips.into());
            return lengths
                .chain(trips)
                .fold(1.into(), |product, factor: Formula| product * factor);
        }
        self.total_where(&lengths, [])
    }

    /// [`total`](Self::total), of only the elements that meet `constraints`. In those, the elements'
    /// indices are the counters that follow the loops'.
    pub(super) fn total_where(
        &self,
        lengths: &[Index],
        constraints: impl IntoIterator<Item = Index>,
    ) -> Formula {
        let mut elements = self.clone();
        lengths.iter().for_each(|it| elements.push(self.capacity(it), vec![it.clone()]));
        elements.polytope().and(constraints).count(&self.arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_over_a_vast_triangle_is_exact() {
        // For i below n and j below i, j × (n - i) elements.
        let n = 50_000;
        let mut counters = Counters::default();
        counters.push(n, vec![]);
        counters.push(n - 1, vec![Index::counter(0)]);
        let lengths = [Index::counter(1), Index { first: n as i64, steps: vec![-1] }];
        let expected: u64 = (1..n).map(|i| i * (i - 1) / 2 * (n - i)).sum();
        assert_eq!(counters.total(lengths).constant(), Some(expected));
    }
}
