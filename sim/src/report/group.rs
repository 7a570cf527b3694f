//! Layers added up: by block, by kind of operation, or by their place in a repeated block.

use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tensim_isa::{Machine, Unit};

use super::tally::add;
use super::{Bottleneck, Layer, LayerTraffic, Shared, Stalls};

/// The group of the layers that lie in no block.
pub(super) const OUTSIDE: &str = "(outside blocks)";

/// The sum of some layers. Each figure means what a [`Layer`]'s does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Group {
    pub name: String,
    /// How many there are.
    pub layers: u64,
    pub cycles: u64,
    pub macs: u64,
    pub matrix_cycles_at_peak: f64,
    pub matrix_utilization: f64,
    pub dram: LayerTraffic,
    pub dram_utilization: f64,
    pub energy_pj: f64,
    #[serde(default)]
    pub dram_busy: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l2_busy: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noc_busy: Option<u64>,
    pub busy: BTreeMap<Unit, u64>,
    pub stalls: Stalls,
}

impl Group {
    /// The resource that its instructions kept busy longest.
    pub fn busiest(&self) -> Bottleneck {
        let Self { dram_busy, l2_busy, noc_busy, .. } = *self;
        Bottleneck::of_layers(
            &self.busy,
            Shared { dram_busy, l2_busy, noc_busy, l2_hit_rate: None },
        )
    }

    fn add(&mut self, layer: &Layer) {
        self.layers += 1;
        add(&mut self.cycles, layer.cycles);
        add(&mut self.macs, layer.macs);
        self.matrix_cycles_at_peak += layer.matrix_cycles_at_peak;
        add(&mut self.dram.read_bytes, layer.dram.read_bytes);
        add(&mut self.dram.write_bytes, layer.dram.write_bytes);
        self.energy_pj += layer.energy_pj;
        add(&mut self.dram_busy, layer.dram_busy);
        layer.l2_busy.inspect(|&busy| add(self.l2_busy.get_or_insert(0), busy));
        layer.noc_busy.inspect(|&busy| add(self.noc_busy.get_or_insert(0), busy));
        layer.busy.iter().for_each(|(&unit, &busy)| add(self.busy.entry(unit).or_default(), busy));
        self.stalls += layer.stalls;
    }
}

/// One group for each key that `place` gives, in the order of their first layers. `place` also
/// names the group, and the first name counts.
pub(super) fn roll_up<'a, K: Eq + Hash>(
    layers: &'a [Layer],
    machine: &Machine,
    mut place: impl FnMut(&'a Layer) -> (K, String),
) -> Vec<Group> {
    let (mut groups, mut indices) = (Vec::new(), FxHashMap::default());
    for layer in layers {
        let (key, name) = place(layer);
        let index = *indices.entry(key).or_insert_with(|| {
            groups.push(Group { name, ..Group::default() });
            groups.len() - 1
        });
        groups[index].add(layer);
    }
    for it in &mut groups {
        [it.matrix_utilization, it.dram_utilization] =
            utilizations(machine, it.matrix_cycles_at_peak, it.dram, it.cycles);
    }
    groups
}

/// Empty if there are no blocks.
pub(super) fn by_block(layers: &[Layer], machine: &Machine) -> Vec<Group> {
    if layers.iter().all(|layer| layer.block.is_none()) {
        return Vec::new();
    }
    roll_up(layers, machine, |it| (&it.block, it.block.as_deref().unwrap_or(OUTSIDE).into()))
}

pub(super) fn by_kind(layers: &[Layer], machine: &Machine) -> Vec<Group> {
    roll_up(layers, machine, |layer| (layer.kind, layer.kind.to_string()))
}

/// Of the matrix unit and of DRAM. Work that hides behind an earlier layer is charged no cycles,
/// so a share could pass 1, and is cut to that.
pub(super) fn utilizations(
    machine: &Machine,
    matrix_cycles_at_peak: f64,
    dram: LayerTraffic,
    cycles: u64,
) -> [f64; 2] {
    let bandwidth = machine.peak_bytes_per_cycle();
    let dram_cycles_at_peak = bandwidth.map_or(0.0, |peak| dram.bytes() as f64 / peak);
    [matrix_cycles_at_peak, dram_cycles_at_peak].map(|at_peak| match cycles {
        0 => 0.0,
        _ => (at_peak / cycles as f64).min(1.0),
    })
}
