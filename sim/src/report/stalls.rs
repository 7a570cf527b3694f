//! Sums of stalls, and their columns in tables.

use std::ops::AddAssign;

use super::Stalls;
use crate::timing::{Cause, Event};

type ByCause = [u64; Cause::ALL.len()];

/// The JSON key of each of [`Stalls::by_cause`].
const CAUSES: [&str; Cause::ALL.len()] =
    ["data", "buffer", "queue", "dram", "l2", "noc", "port", "barrier"];
/// So many of them can occur on any machine.
const USUAL: usize = 4;

/// The causes that a table shows: the usual ones, and any others that occur in its rows.
pub struct StallColumns(Vec<usize>);

impl StallColumns {
    pub fn of(rows: impl IntoIterator<Item = Stalls>) -> Self {
        let mut sum = Stalls::default();
        rows.into_iter().for_each(|stalls| sum += stalls);
        Self((0..CAUSES.len()).filter(|&it| it < USUAL || sum.by_cause()[it] > 0).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|&it| CAUSES[it])
    }

    pub fn cycles(&self, row: Stalls) -> impl Iterator<Item = u64> {
        self.0.iter().map(move |&it| row.by_cause()[it])
    }
}

impl Stalls {
    /// Those that led up to a tensor instruction, or the core's one.
    pub(super) fn of(event: &Event) -> Self {
        let mut stalled = ByCause::default();
        match event {
            Event::Tensor(execution) => stalled = execution.stalled,
            Event::Core(stall) => stalled[stall.cause as usize] = stall.end - stall.start,
            Event::Barrier { .. } => {}
        }
        let [queue, data, buffer, l2, dram, noc, port, barrier] = stalled;
        Self { data, buffer, queue, dram, l2, noc, port, barrier }
    }

    pub fn by_cause(&self) -> ByCause {
        let Self { data, buffer, queue, dram, l2, noc, port, barrier } = *self;
        [data, buffer, queue, dram, l2, noc, port, barrier]
    }

    /// Each cause's JSON key, and its cycles.
    pub(super) fn named(self) -> impl Iterator<Item = (&'static str, u64)> {
        CAUSES.into_iter().zip(self.by_cause())
    }

    fn from_causes([data, buffer, queue, dram, l2, noc, port, barrier]: ByCause) -> Self {
        Self { data, buffer, queue, dram, l2, noc, port, barrier }
    }

    pub fn total(&self) -> u64 {
        self.by_cause().into_iter().fold(0, u64::saturating_add)
    }

    pub(super) fn times(self, times: u64) -> Self {
        Self::from_causes(self.by_cause().map(|cycles| cycles.saturating_mul(times)))
    }

    /// Their share `part / whole`, rounded down.
    pub(super) fn scaled(self, part: u64, whole: u64) -> Self {
        let scale = |cycles| u128::from(cycles) * u128::from(part) / u128::from(whole);
        Self::from_causes(self.by_cause().map(|cycles| scale(cycles) as u64))
    }

    /// Of a sum over so many cores, the mean, rounded down.
    pub(super) fn per(self, cores: u64) -> Self {
        Self::from_causes(self.by_cause().map(|cycles| cycles / cores))
    }
}

impl AddAssign for Stalls {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        let (own, other) = (self.by_cause(), other.by_cause());
        *self = Self::from_causes(std::array::from_fn(|it| own[it].saturating_add(other[it])));
    }
}
