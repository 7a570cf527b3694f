//! What lies between the cores and DRAM: a network, and then a cache.

use serde::{Deserialize, Serialize};

use super::{Bytes, Machine};

pub const MAX_CORES: u64 = 1024;

keywords! {
    #[non_exhaustive]
    #[derive(Default)]
    pub enum Topology {
        /// Each core has a link of its own to memory.
        #[default]
        Crossbar = "crossbar",
        /// The cores fill a square grid row by row, and memory lies along its top and bottom edges.
        /// A core reaches the nearer edge through the cores of its column.
        Mesh = "mesh",
    }
}

/// The network on the chip.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Network {
    pub topology: Topology,
    /// What a link carries in a cycle, in each direction. Unlimited if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<Bytes>,
    /// The cycles that it takes to cross a link.
    pub hop: u64,
}

/// The links between one core and memory. Each core owns the link on which its route starts, and
/// that link has the core's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    first: u64,
    step: i64,
    pub hops: u64,
}

impl Route {
    /// From the core outwards.
    pub fn links(self) -> impl Iterator<Item = u64> {
        (0..self.hops as i64).map(move |hop| self.first.wrapping_add_signed(hop * self.step))
    }
}

/// A set-associative cache that all cores share. It writes through, and starts empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct L2 {
    pub size: Bytes,
    #[serde(default = "L2::ways")]
    pub ways: u64,
    #[serde(default = "L2::line")]
    pub line: Bytes,
    /// What it moves in a cycle, for all cores together. Unlimited if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<Bytes>,
    /// The cycles that it adds to every transfer.
    #[serde(default)]
    pub latency: u64,
}

impl L2 {
    fn ways() -> u64 {
        16
    }

    fn line() -> Bytes {
        Bytes(128)
    }

    pub fn sets(&self) -> u64 {
        self.size.0 / (self.ways * self.line.0)
    }
}

impl Machine {
    /// What all cores together cannot beat in DRAM, or `None` if nothing limits them.
    pub fn peak_bytes_per_cycle(&self) -> Option<f64> {
        self.dram.peak_for(self.cores, self.scratchpads().map(|(memory, _)| memory), self.clock)
    }

    /// The way from a core to memory, which has no links if there is no network.
    pub fn route(&self, core: u64) -> Route {
        let (step, hops) = match self.noc.as_ref().map(|noc| noc.topology) {
            None => (0, 0),
            Some(Topology::Crossbar) => (0, 1),
            Some(Topology::Mesh) => {
                let columns = (self.cores - 1).isqrt() + 1;
                let (above, below) = (core / columns, (self.cores - 1 - core) / columns);
                let down = columns as i64;
                if above <= below { (-down, above + 1) } else { (down, below + 1) }
            }
        };
        Route { first: core, step, hops }
    }

    /// The cycles that a request and its answer spend on a core's route.
    pub fn round_trip(&self, core: u64) -> u64 {
        self.noc.as_ref().map_or(0, |noc| 2 * noc.hop * self.route(core).hops)
    }

    /// From the last arrival at a barrier of the first `cores` until they go on: the longest round trip.
    pub fn barrier_latency(&self, cores: u64) -> u64 {
        (0..cores).filter(|_| cores > 1).map(|core| self.round_trip(core)).max().unwrap_or(0)
    }

    /// The most of the first `cores` whose routes share one link.
    pub fn link_sharers(&self, cores: u64) -> u64 {
        (0..cores).map(|core| self.route(core).hops).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_of_a_mesh_goes_to_the_nearer_edge() {
        let machine =
            Machine::default().with(&["cores=18", "noc={topology: mesh, hop: 3}"]).unwrap();
        let links = |core| Vec::from_iter(machine.route(core).links());
        assert_eq!([2, 7, 12, 17].map(links), [vec![2], vec![7, 2], vec![12, 17], vec![17]]);
        assert_eq!([8, 13].map(links), [vec![8, 3], vec![13]]);
        assert_eq!((machine.round_trip(7), machine.barrier_latency(3)), (12, 6));
    }
}
