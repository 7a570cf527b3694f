//! Short runs that lie in one stripe, counted by lane, so that each bank takes one step for them all.
//!
//! The rows of a tile are often a few bursts long, and dozens of them lie in the same DRAM rows. A
//! controller serves them much as it would one long run, as long as they keep to the same banks.

use std::ops::Range;

use super::div_rem;

/// A bit for each lane.
type Lanes = u128;

pub(super) struct Bundle {
    pub runs: Vec<Range<u64>>,
    pub bursts: u64,
    used: Lanes,
    /// How many more bursts each lane has than the one before it, counting twice round the lanes.
    rises: Box<[i64]>,
    /// The bursts that each lane has besides.
    rounds: u64,
    lanes: u64,
}

impl Bundle {
    /// `None` if a stripe has too many lanes.
    pub fn new(lanes: u64) -> Option<Self> {
        let (rises, (runs, bursts, used, rounds)) =
            (vec![0; 2 * lanes as usize].into(), Default::default());
        (lanes < Lanes::BITS.into()).then_some(Self { runs, bursts, used, rises, rounds, lanes })
    }

    /// Takes a run of the same stripe, or says that it cannot. A new lane may not join once the others
    /// have filled their banks' `queue`s, since the controller would not see it until they had drained.
    #[inline]
    pub fn add(&mut self, run: &Range<u64>, queue: u64) -> bool {
        let (first, count) = (div_rem(run.start, self.lanes).1, run.end - run.start);
        let span: Lanes = (1 << count.min(self.lanes)) - 1;
        let lanes = (span << first | span >> (self.lanes - first)) & ((1 << self.lanes) - 1);
        if lanes & !self.used != 0 && self.bursts > queue * self.width() {
            return false;
        }
        let (rounds, rest) = div_rem(count, self.lanes);
        self.rises[first as usize] += 1;
        self.rises[(first + rest) as usize] -= 1;
        (self.bursts, self.used, self.rounds) =
            (self.bursts + count, self.used | lanes, self.rounds + rounds);
        self.runs.push(run.clone());
        true
    }

    /// How many lanes it has bursts in.
    pub fn width(&self) -> u64 {
        self.used.count_ones().into()
    }

    /// Each lane that has bursts, from that of the first run on, with how many.
    pub fn counts(&mut self) -> impl Iterator<Item = (u64, u64)> {
        for lane in 1..self.rises.len() {
            self.rises[lane] += self.rises[lane - 1];
        }
        let Self { lanes, rounds, ref rises, ref runs, .. } = *self;
        let first = div_rem(runs[0].start, lanes).1;
        let count = move |lane: u64| {
            rounds + (rises[lane as usize] + rises[(lane + lanes) as usize]) as u64
        };
        (first..lanes).chain(0..first).map(move |lane| (lane, count(lane))).filter(|it| it.1 > 0)
    }

    pub fn clear(&mut self) {
        self.runs.clear();
        self.rises.fill(0);
        (self.bursts, self.used, self.rounds) = Default::default();
    }
}
