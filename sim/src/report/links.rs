//! How long each layer's transfers keep their busiest link of the network at work.

use rustc_hash::FxHashMap;
use tensim_isa::{Machine, Unit};

use super::tally::add;

/// Routes merge on their way to memory, so the busiest link is the last of some core's.
pub(super) struct Links {
    /// Of each core.
    last: Vec<u64>,
    width: Option<u64>,
    /// By layer, link and unit. Loads and stores go in different directions.
    busy: FxHashMap<(usize, u64, Unit), u64>,
}

impl Links {
    /// `None` without a network.
    pub fn new(machine: &Machine) -> Option<Self> {
        let width = machine.noc.as_ref()?.width.map(|width| width.0);
        let last = (0..machine.cores).filter_map(|core| machine.route(core).links().last());
        Some(Self { last: last.collect(), width, busy: FxHashMap::default() })
    }

    pub fn carry(&mut self, layer: usize, core: usize, unit: Unit, bytes: u64) {
        if let Some(width) = self.width.filter(|_| bytes > 0) {
            add(
                self.busy.entry((layer, self.last[core], unit)).or_default(),
                bytes.div_ceil(width),
            );
        }
    }

    /// The cycles of each layer's busiest link, in its busier direction.
    pub fn busiest(&self, layers: usize) -> Vec<u64> {
        let mut busiest = vec![0; layers];
        self.busy
            .iter()
            .for_each(|(&(layer, ..), &busy)| busiest[layer] = busy.max(busiest[layer]));
        busiest
    }
}
