//! Lets the fast DRAM model simulate a sample of the transfers in a long loop, and not all.
//!
//! Transfers of one shape, direction and alignment are simulated until they make a sample. The next
//! ones, [`REPLAYS`] times as many as there have been so far, take its mean. Then a new sample starts.

use rustc_hash::FxHashMap;
use tensim_isa::cost::{Cost, Walk};

/// A sample has at least this many transfers, and enough bursts to span many refreshes.
const TRANSFERS: u64 = 32;
const BURSTS: u64 = 1 << 16;
const REPLAYS: u64 = 4;
/// The kinds of transfer remembered, which keeps memory flat.
const KINDS: usize = 1 << 12;

#[derive(Default)]
pub(super) struct Samples(FxHashMap<(Walk, bool), Sample>);

#[derive(Default)]
pub(super) struct Sample {
    seen: u64,
    replays: u64,
    transfers: u64,
    bursts: u64,
    total: Cost,
    /// The part of a cycle, in units of 1 / `transfers`, that the replays so far have rounded off.
    carry: u64,
}

impl Samples {
    pub fn of(&mut self, walk: &Walk, write: bool, burst_bytes: u64) -> &mut Sample {
        if self.0.len() > KINDS {
            self.0.clear();
        }
        let kind = Walk { address: walk.address & (burst_bytes - 1), ..walk.clone() };
        self.0.entry((kind, write)).or_default()
    }
}

impl Sample {
    /// The cost of the next transfer, unless that one is to be simulated.
    pub fn replay(&mut self) -> Option<Cost> {
        self.seen += 1;
        self.replays = self.replays.checked_sub(1)?;
        let busy = self.total.busy.saturating_add(self.carry);
        let mean =
            Cost { busy: busy / self.transfers, latency: self.total.latency / self.transfers };
        self.carry = busy % self.transfers;
        if self.replays == 0 {
            *self = Self { seen: self.seen, ..Self::default() };
        }
        Some(mean)
    }

    pub fn record(&mut self, cost: Cost, bursts: u64) {
        self.transfers += 1;
        self.bursts += bursts;
        self.total.busy = self.total.busy.saturating_add(cost.busy);
        self.total.latency = self.total.latency.saturating_add(cost.latency);
        if self.transfers >= TRANSFERS && self.bursts >= BURSTS {
            self.replays = REPLAYS * self.seen;
        }
    }
}
