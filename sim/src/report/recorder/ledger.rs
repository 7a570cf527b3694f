//! All the counts of a stretch of the run that can be added up, and so can stand for another stretch.

use std::collections::BTreeMap;
use std::ops::Range;

use tensim_isa::machine::Core;
use tensim_isa::{DType, Unit};

use super::{MEMORIES, UNITS};
use crate::report::Stalls;
use crate::report::critical::Shares;
use crate::report::footprint::Moved;
use crate::report::tally::{Effort, Tally, add, add_times};

#[derive(Default)]
pub(crate) struct Ledger {
    /// The first instruction of its text, where `by_pc` starts.
    pub(super) first: usize,
    pub(super) by_pc: Vec<Tally>,
    pub(super) effort: Effort,
    pub(super) layer_cycles: BTreeMap<usize, u64>,
    pub(super) critical: Shares,
    pub(super) macs_by_type: BTreeMap<DType, u64>,
    pub(super) macs_by_unit: [u64; UNITS],
    pub(super) unit_energy: [f64; UNITS],
    /// DRAM's is worked out from its bytes.
    pub(super) memory_energy: [f64; MEMORIES],
    pub(super) moved: Moved,
}

impl Ledger {
    pub fn new(text: Range<usize>) -> Self {
        Self { first: text.start, by_pc: vec![Tally::default(); text.len()], ..Self::default() }
    }

    pub fn cycles(&self) -> u64 {
        self.layer_cycles.values().fold(0, |sum, &cycles| sum.saturating_add(cycles))
    }

    pub fn executed(&self) -> u64 {
        self.effort.executed
    }

    pub fn macs(&self) -> f64 {
        self.macs_by_unit.iter().map(|&macs| macs as f64).sum()
    }

    /// The share by which it might take longer if DRAM took twice as long. That is next to nothing
    /// where a unit's work hides the transfers.
    pub fn exposure_to_dram(&self) -> f64 {
        let computing =
            [Unit::Matrix, Unit::Vector, Unit::Convert].map(|it| self.effort.busy[it as usize]);
        let busiest = computing.into_iter().fold(0, u64::max);
        let moving = [Unit::Load, Unit::Store].map(|it| self.effort.busy[it as usize]);
        let dram = moving.into_iter().fold(self.dram_busy(), u64::max);
        let [cycles, dram, busiest] = [self.cycles().max(1), dram, busiest].map(|it| it as f64);
        (cycles - busiest).max(2.0 * dram - cycles).clamp(0.0, dram) / cycles
    }

    pub(super) fn dram_busy(&self) -> u64 {
        self.by_pc.iter().fold(0, |sum, tally| sum.saturating_add(tally.dram_busy))
    }

    #[inline]
    pub(super) fn at(&mut self, pc: usize) -> &mut Tally {
        &mut self.by_pc[pc - self.first]
    }

    pub(super) fn charge(&mut self, layers: impl Iterator<Item = (usize, u64)>) {
        layers.for_each(|(layer, cycles)| add(self.layer_cycles.entry(layer).or_default(), cycles));
    }

    /// Adds `other` so many `times`, as if it lay so many instructions and layers further on.
    pub fn add(&mut self, other: &Self, times: u64, [pcs, layers]: [usize; 2]) {
        let tallies = &mut self.by_pc[other.first + pcs - self.first..];
        tallies.iter_mut().zip(&other.by_pc).for_each(|(sum, more)| sum.add(more, times));
        self.effort.add(&other.effort, times);
        let charges = other.layer_cycles.iter();
        self.charge(
            charges.map(|(&it, cycles)| (it.wrapping_add(layers), cycles.saturating_mul(times))),
        );
        self.critical.add(&other.critical, times, pcs);
        add_all(&mut self.macs_by_type, &other.macs_by_type, times);
        add_all(&mut self.moved, &other.moved, times);
        for (sum, macs) in self.macs_by_unit.iter_mut().zip(other.macs_by_unit) {
            add_times(sum, macs, times);
        }
        let sums = self.unit_energy.iter_mut().chain(&mut self.memory_energy);
        for (sum, more) in sums.zip(other.unit_energy.iter().chain(&other.memory_energy)) {
            *sum += more * times as f64;
        }
    }

    /// Makes every unit's work and stalls fit in its cycles, so that a report still adds up with
    /// it. The units enter and leave a stretch at different times, so they may be a little over.
    pub(super) fn balance(&mut self, core: &Core, last_layer: usize) {
        let core_busy = self.effort.executed.saturating_mul(core.issue);
        let busiest = self.effort.busy.into_iter().fold(core_busy.max(self.dram_busy()), u64::max);
        let missing = busiest.saturating_sub(self.cycles());
        self.charge([(last_layer, missing)].into_iter());
        add(&mut self.critical.core, missing);

        let cycles = self.cycles();
        let Effort { core_stalls, busy, stalls, .. } = &mut self.effort;
        trim(core_stalls, cycles - core_busy, self.by_pc.iter_mut().map(|it| &mut it.core_stalls));
        for unit in 0..UNITS {
            let own = self.by_pc.iter_mut().filter(|tally| tally.busy[unit] > 0);
            trim(&mut stalls[unit], cycles - busy[unit], own.map(|tally| &mut tally.stalls));
        }
    }
}

fn add_all<K: Ord + Copy>(sums: &mut BTreeMap<K, u64>, more: &BTreeMap<K, u64>, times: u64) {
    more.iter().for_each(|(&key, &count)| add_times(sums.entry(key).or_default(), count, times));
}

/// Scales some stalls and their `sum` down, if that is over `most`.
fn trim<'a>(sum: &mut Stalls, most: u64, parts: impl Iterator<Item = &'a mut Stalls>) {
    let whole = sum.total();
    if whole > most {
        *sum = Stalls::default();
        for part in parts {
            *part = part.scaled(most, whole);
            *sum += *part;
        }
    }
}
