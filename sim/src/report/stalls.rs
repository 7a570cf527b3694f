//! Sums of stalls, and their columns in tables.

use std::ops::AddAssign;

use super::Stalls;
use crate::timing::{Cause, Event};

type ByCause = [u64; Cause::ALL.len()];

impl Stalls {
    /// The JSON key of each of [`Stalls::by_cause`].
    pub const CAUSES: [&str; Cause::ALL.len()] =
        ["data", "buffer", "queue", "dram", "l2", "noc", "port", "barrier"];
    /// So many of them can occur on any machine.
    const USUAL: usize = 4;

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

    fn from_causes([data, buffer, queue, dram, l2, noc, port, barrier]: ByCause) -> Self {
        Self { data, buffer, queue, dram, l2, noc, port, barrier }
    }

    /// The indices of the causes that a table of these shows: the usual ones, and any others that occur.
    pub fn columns(all: impl IntoIterator<Item = Self>) -> Vec<usize> {
        let mut sum = Self::default();
        all.into_iter().for_each(|stalls| sum += stalls);
        (0..Self::CAUSES.len()).filter(|&it| it < Self::USUAL || sum.by_cause()[it] > 0).collect()
    }

    pub fn total(&self) -> u64 {
        self.by_cause().into_iter().fold(0, u64::saturating_add)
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
