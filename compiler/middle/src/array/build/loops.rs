//! Sequential loops, whose trips the loops around them may limit, and guards.

use std::ops::RangeInclusive;

use super::scalar::Scalar;
use super::{Builder, MAX_ELEMENTS, Result, Value, require};
use crate::array::{Index, Item};

/// Each loop takes a register, and the tile loops within need theirs.
const MAX_LOOPS: usize = 24;

impl Builder {
    /// Opens a loop, and returns its trip counter, which counts from 0. Like a literal, the counter
    /// takes its type from where it is used; it also makes an [`Index`].
    pub fn begin_loop(&mut self, trips: u64) -> Result<Value> {
        self.open(trips, vec![])
    }

    /// Opens a loop that makes as many trips as the least of `limits`, which outer loops may change.
    /// If it would never make one, nothing is opened.
    pub fn begin_limited_loop(&mut self, limits: &[Index]) -> Result<Option<Value>> {
        let mut limits: Vec<_> = limits.iter().map(|limit| self.settled(limit)).collect();
        let arguments = self.program.arguments.len();
        let is_known = limits.iter().flat_map(Index::counters).all(|it| it >= arguments);
        require!(is_known, Argument, "the trips of a loop cannot depend on an argument");
        let most = limits.iter().map(|limit| *self.range_of(limit).end()).min().unwrap_or(0);
        limits.retain(|limit| self.least(limit) < most);
        let are_positive = limits.iter().filter_map(|limit| limit.clone().plus(&1.into(), -1));
        if most < 1 || (!limits.is_empty() && self.counters.polytope().and(are_positive).is_empty())
        {
            return Ok(None);
        }
        self.open(most.try_into().unwrap_or(u64::MAX), limits).map(Some)
    }

    /// Makes what follows run only on the trips where no condition is negative. Returns how many
    /// loops it has opened for that, which is 0 or 1, or `None` if there are no such trips.
    pub fn begin_guard(&mut self, conditions: &[Index]) -> Result<Option<usize>> {
        let doubtful = conditions.iter().filter(|condition| self.least(condition) < 0);
        let limits = doubtful.map(|it| Index { first: it.first.saturating_add(1), ..it.clone() });
        let limits: Vec<_> = limits.chain([1.into()]).collect();
        if limits.len() == 1 {
            return Ok(Some(0));
        }
        Ok(self.begin_limited_loop(&limits)?.map(|_| 1))
    }

    /// Closes the innermost loop. Values made inside it must not be used again.
    pub fn end_loop(&mut self) {
        if let Some(outer) = self.outer.pop()
            && let Some((trips, limits)) = self.counters.pop()
        {
            let body = std::mem::replace(&mut self.program.body, outer);
            if !body.is_empty() {
                self.program.body.push(Item::Loop { trips, limits, body });
            }
        }
    }

    /// Closes what [`begin_guard`](Self::begin_guard) has `opened`.
    pub fn end_guard(&mut self, opened: usize) {
        (0..opened).for_each(|_| self.end_loop());
    }

    /// The least and greatest value of `index`, in any run and on any trip.
    pub fn range_of(&self, index: &Index) -> RangeInclusive<i128> {
        self.counters.range(index)
    }

    pub fn least(&self, index: &Index) -> i128 {
        *self.range_of(index).start()
    }

    pub(super) fn open(&mut self, trips: u64, limits: Vec<Index>) -> Result<Value> {
        require!((1..=MAX_ELEMENTS).contains(&trips), Argument, "a loop makes 1 to 2^48 trips");
        require!(self.outer.len() < MAX_LOOPS, Argument, "loops nest more than {MAX_LOOPS} deep");
        self.outer.push(std::mem::take(&mut self.program.body));
        self.counters.push(trips, limits);
        Ok(Scalar::Trip(self.counters.counts().len() - 1).into())
    }

    /// A loop of the builder's own, which is closed even if its body fails.
    pub(super) fn repeat(
        &mut self,
        trips: u64,
        body: impl FnOnce(&mut Self, &Index) -> Result<()>,
    ) -> Result<()> {
        let trip = self.begin_loop(trips)?.index().expect("a counter is an index");
        let result = body(self, &trip);
        self.end_loop();
        result
    }

    /// Refuses an index whose multiple of `stride` could overflow. In a thin nest that can happen
    /// though all its values are small, as with `k * (i - j)` where `j` is `i`.
    pub(super) fn check_sweep(&self, index: &Index, stride: u64) -> Result<()> {
        let (low, high) = index.range(self.counters.counts()).into_inner();
        let sweep = low.unsigned_abs().max(high.unsigned_abs()).saturating_mul(stride.into());
        require!(
            sweep <= (MAX_ELEMENTS << 8).into(),
            Shape,
            "a loop's multiple in this index is too large"
        );
        Ok(())
    }

    /// Without the steps of counters that take one value, of which no bound says anything.
    pub(super) fn settled(&self, index: &Index) -> Index {
        let steps = self.counters.counts().iter().zip(&index.steps);
        let steps = steps.map(|(&count, &step)| if count > 1 { step } else { 0 }).collect();
        Index::from(index.first).plus(&Index { first: 0, steps }, 1).expect("it adds to zeros")
    }
}
