//! Short runs that lie in one stripe, counted by lane, so that each bank takes one step for them all.
//!
//! The rows of a tile are often a few bursts long, and dozens of them lie in the same DRAM rows. A
//! controller serves them as it would one long run, as long as they keep to the same banks.

use super::div_rem;

pub(super) struct Bundle {
    pub stripe: u64,
    /// The bursts in each lane of the stripe, and the lanes that have any, in the order of their first.
    counts: Box<[u64]>,
    used: Vec<usize>,
}

impl Bundle {
    pub fn new(lanes: u64) -> Self {
        Self { stripe: 0, counts: vec![0; lanes as usize].into(), used: Vec::new() }
    }

    /// Whether a run of `count` bursts from `lane` on may join. A new lane may not once the first has
    /// filled its bank's `queue`, since the controller would not see it until that had drained.
    #[inline]
    pub fn admits(&self, stripe: u64, lane: usize, count: u64, queue: u64) -> bool {
        let Some(&first) = self.used.first() else { return true };
        stripe == self.stripe
            && (self.used.len() == self.counts.len()
                || self.counts[first] < queue
                || self.lanes_from(lane, count).all(|lane| self.counts[lane] > 0))
    }

    #[inline]
    pub fn add(&mut self, stripe: u64, lane: usize, count: u64) {
        let (each, extra) = div_rem(count, self.counts.len() as u64);
        self.stripe = stripe;
        for (index, lane) in (0..).zip(self.lanes_from(lane, count)) {
            if self.counts[lane] == 0 {
                self.used.push(lane);
            }
            self.counts[lane] += each + u64::from(index < extra);
        }
    }

    /// Empties it, and gives each lane with its bursts.
    #[inline]
    pub fn drain(&mut self) -> impl Iterator<Item = (u64, u64)> {
        self.used.drain(..).map(|lane| (lane as u64, std::mem::take(&mut self.counts[lane])))
    }

    #[inline]
    fn lanes_from(&self, first: usize, count: u64) -> impl Iterator<Item = usize> + use<> {
        let lanes = self.counts.len();
        let reached = first..first + lanes.min(count as usize);
        reached.map(move |lane| if lane < lanes { lane } else { lane - lanes })
    }
}
