//! Who is next to use what units and cores share.
//!
//! Each shared resource is a calendar that is booked in the order of this agenda, so the one that
//! was ready first is served first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tensim_isa::Unit;

/// The fields are in the order that breaks ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub time: u64,
    /// How many turns the instruction has had. Without it, one whose slices take no time would
    /// never yield.
    pub taken: u64,
    pub core: usize,
    pub seq: u64,
    /// `None` for the scalar core.
    pub unit: Option<Unit>,
}

#[derive(Default)]
pub(super) struct Agenda(BinaryHeap<Reverse<Turn>>);

impl Agenda {
    pub fn add(&mut self, turn: Turn) {
        self.0.push(Reverse(turn));
    }

    /// Gives whoever has just had `turn` another.
    pub fn again(&mut self, turn: Turn, time: u64) {
        self.add(Turn { time, taken: turn.taken + 1, ..turn });
    }

    pub fn take(&mut self) -> Option<Turn> {
        self.0.pop().map(|Reverse(turn)| turn)
    }

    /// The time of the next turn, or the end of time.
    pub fn horizon(&self) -> u64 {
        self.0.peek().map_or(u64::MAX, |Reverse(turn)| turn.time)
    }
}
