//! What a transfer loses to other cores, and to the way between its own and memory.
//!
//! A layer's cores run the same steps at about the same pace. So an estimate follows the busiest
//! core, and takes each of its transfers to share DRAM, the L2 and the links with its like on the others.

use tensim_isa::Machine;
use tensim_isa::machine::Bytes;

use super::price::Price;

/// What the first few cores of a machine have in common.
#[derive(Clone, Copy)]
pub struct Contention {
    cores: f64,
    /// The cycles for each byte, in the L2 and on a link. 0 where there is no limit.
    l2_pace: Option<f64>,
    link_pace: f64,
    /// The most cores whose bytes cross one link.
    link_sharers: f64,
    latency: f64,
    /// The cycles that the barrier after the layer takes.
    pub barrier: f64,
}

/// How many transfers run together, in units of the busiest core's.
#[derive(Clone, Copy)]
pub struct Crowd {
    pub all: f64,
    /// Those that move the same tile count once.
    pub distinct: f64,
}

impl Crowd {
    pub const ALONE: Self = Self { all: 1.0, distinct: 1.0 };
}

impl Contention {
    pub fn new(machine: &Machine, cores: u64) -> Self {
        let pace = |width: Option<Bytes>| width.map_or(0.0, |width| 1.0 / width.0 as f64);
        let way = machine.barrier_latency(cores).max(machine.round_trip(0));
        Self {
            cores: cores as f64,
            l2_pace: machine.l2.as_ref().map(|l2| pace(l2.width)),
            link_pace: pace(machine.noc.as_ref().and_then(|noc| noc.width)),
            link_sharers: machine.link_sharers(cores) as f64,
            latency: (way + machine.l2.as_ref().map_or(0, |l2| l2.latency)) as f64,
            barrier: machine.barrier_latency(cores) as f64,
        }
    }

    /// The price of a transfer in a crowd. Its `dram` and `bytes` are then those of the whole crowd.
    pub fn apply(&self, price: Price, Crowd { all, distinct }: Crowd) -> Price {
        // With an L2, only the first core to ask for a tile brings it from DRAM.
        let fetched = if self.l2_pace.is_some() { distinct } else { all };
        let l2 = price.bytes * all * self.l2_pace.unwrap_or(0.0);
        let dram = price.dram.max(price.device * fetched).max(l2);
        let link = price.bytes * (self.link_sharers * all / self.cores).max(1.0) * self.link_pace;
        Price {
            busy: price.busy.max(dram).max(link),
            latency: price.latency + self.latency,
            dram,
            bytes: price.bytes * fetched,
            ..price
        }
    }
}
