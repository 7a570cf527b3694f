//! Puts the [`Report`] together from the folds.

use std::collections::BTreeMap;

use tensim_isa::cost::Floorplan;
use tensim_isa::instr::Pattern;
use tensim_isa::machine::L2;
use tensim_isa::{DType, Memory, Unit, cost};

use super::{Recorder, layer_name, layer_of};
use crate::report::bound::{Workload, bounds};
use crate::report::cores::CoreFolds;
use crate::report::format::share;
use crate::report::group::{by_block, by_kind, utilizations};
use crate::report::tally::Tally;
use crate::report::verdict::{Bottleneck, Clues, Narrow, verdict};
use crate::report::{
    Core, DramTraffic, Energy, FORMAT, Instructions, Layer, LayerTraffic, Occupancy, Profile,
    Report, Shared, Stalls, Tracks, blocks,
};
use crate::timing::{self, Timeline, Usage};

/// In a joule.
const PICOJOULES: f64 = 1e12;

impl Recorder<'_> {
    /// Ends the tracks of each core, if they were kept.
    pub fn take_tracks(&mut self) -> Vec<Tracks> {
        self.cores.iter_mut().filter_map(CoreFolds::take_tracks).collect()
    }

    pub fn operand_types(&self) -> Vec<DType> {
        self.books.whole().macs_by_type.keys().copied().collect()
    }

    /// Ends a run that had these values of the program's arguments.
    pub fn finish(mut self, timeline: &Timeline, arguments: &[i64]) -> Report {
        let (last_core, timed) = timeline.end();
        let cycles = timed + self.extrapolated;
        self.charge_layers(last_core, timed);
        if let Some(path) = &mut self.path {
            self.books.for_events().critical.add(&path.take(last_core, timed), 1, 0);
        }
        let whole = self.books.whole();
        let (program, machine) = (self.program, self.machine);
        let by_layer = self.by_layer(arguments);
        let mut total = Tally::default();
        by_layer.iter().for_each(|layer| total.add(layer, 1));

        let workload = self.workload(arguments, total.read_bytes.saturating_add(total.write_bytes));
        let macs_on = |unit: Unit| whole.macs_by_unit[unit as usize];
        let bounds = bounds(
            machine,
            &workload,
            &self.program.needs.matrix_types,
            macs_on(Unit::Matrix) > 0 && macs_on(Unit::Vector) > 0,
        );
        let mut cores: Vec<_> =
            self.cores.iter().map(|core| core.summary(cycles, self.extrapolated)).collect();
        cores.resize(machine.cores as usize, Core::idle(cycles));
        let ((core, units), shared) = (Core::mean(&cores, cycles), self.shared(timeline.usage()));
        let (bottleneck, busy) = Bottleneck::find(|unit| units[&unit].busy, core.busy, shared);
        let narrow = self.narrowest(bottleneck, busy);
        let clues = Clues { busy, narrow, vector_macs: macs_on(Unit::Vector) };
        let scratchpads = machine.scratchpads().map(|(name, _)| (name, self.occupancy(name)));
        let scratchpads = scratchpads.collect();
        let (r#static, executed) = (program.code.len() as u64, total.executed);
        let profile = || Profile::new(program, machine, &whole.by_pc, &whole.critical);
        let (seconds, floorplan) = (share(cycles, machine.clock.0), Floorplan::of(machine));
        let leakage_w = cost::leakage(machine);
        let leaked = |cycles| leakage_w * PICOJOULES * share(cycles, machine.clock.0);
        let energy_pj = self.energy(&total, leaked(cycles));
        let mut report = Report {
            format: FORMAT,
            timing_model: timing::VERSION,
            machine: machine.clone(),
            overrides: Vec::new(),
            arguments: program
                .arguments
                .iter()
                .map(|it| it.name.clone())
                .zip(arguments.iter().copied())
                .collect(),
            cycles,
            seconds,
            extrapolated_share: share(self.extrapolated, cycles),
            lower_bound_cycles: bounds.largest().0,
            bounds,
            bottleneck,
            verdict: String::new(),
            macs: workload.macs.iter().fold(0, |sum, &(_, macs)| macs.saturating_add(sum)),
            matrix_utilization: total.matrix_cycles_at_peak / cycles.max(1) as f64,
            instructions: Instructions { r#static, executed },
            dram: DramTraffic {
                read_bytes: total.read_bytes,
                write_bytes: total.write_bytes,
                minimum_bytes: workload.bytes,
            },
            energy_pj,
            power_w: if cycles > 0 { energy_pj.total / PICOJOULES / seconds } else { leakage_w },
            area_mm2: floorplan.total(),
            area_parts_mm2: floorplan,
            core,
            units,
            cores,
            shared,
            scratchpads,
            layers: self.layers(&by_layer),
            blocks: Vec::new(),
            kinds: Vec::new(),
            profile: self.path.is_some().then(profile),
            what_if: None,
            what_if_failed: Vec::new(),
        };
        for (index, layer) in report.layers.iter_mut().enumerate() {
            let cycles = whole.layer_cycles.get(&index).copied().unwrap_or(0);
            layer.cycles = cycles;
            layer.energy_pj += leaked(cycles);
            [layer.matrix_utilization, layer.dram_utilization] =
                utilizations(machine, layer.matrix_cycles_at_peak, layer.dram, cycles);
        }
        blocks::assign(&mut report.layers);
        report.blocks = by_block(&report.layers, machine);
        report.kinds = by_kind(&report.layers, machine);
        report.verdict = verdict(&report, &clues);
        report
    }

    /// Each layer's counters, without the MACs that the compiler added to the source's.
    fn by_layer(&self, arguments: &[i64]) -> Vec<Tally> {
        let program = self.program;
        let mut by_layer = vec![Tally::default(); program.layers.len().max(1)];
        for (pc, tally) in self.books.whole().by_pc.iter().enumerate() {
            by_layer[layer_of(program, pc)].add(tally, 1);
        }
        if program.workload.is_some() {
            for (tally, layer) in by_layer.iter_mut().zip(&program.layers) {
                let macs = layer.macs.eval(arguments);
                tally.matrix_cycles_at_peak *= share(macs, tally.macs).min(1.0);
                tally.macs = macs;
            }
        }
        by_layer
    }

    /// The layers, as yet without their cycles, their leakage, their utilisation and their blocks.
    fn layers(&self, by_layer: &[Tally]) -> Vec<Layer> {
        let (program, cores) = (self.program, self.machine.cores);
        let links = self.links.as_ref().map(|links| links.busiest(by_layer.len()));
        let in_l2 = |l2: &L2, bytes: u64| l2.width.map_or(0, |width| bytes.div_ceil(width.0));
        let layer = |(index, tally): (usize, &Tally)| Layer {
            name: layer_name(program, index).into(),
            sources: program.layers.get(index).map_or(Vec::new(), |layer| layer.sources.clone()),
            kind: program.layers.get(index).map(|layer| layer.kind).unwrap_or_default(),
            block: None,
            cycles: 0,
            macs: tally.macs,
            matrix_cycles_at_peak: tally.matrix_cycles_at_peak,
            matrix_utilization: 0.0,
            dram_utilization: 0.0,
            dram: LayerTraffic { read_bytes: tally.read_bytes, write_bytes: tally.write_bytes },
            energy_pj: tally.picojoules + self.counted_energy(tally).iter().sum::<f64>(),
            dram_busy: tally.dram_busy,
            l2_busy: self.machine.l2.as_ref().map(|l2| in_l2(l2, tally.l2_bytes)),
            noc_busy: links.as_ref().map(|busiest| busiest[index]),
            busy: Unit::ALL.into_iter().zip(tally.busy.map(|busy| busy / cores)).collect(),
            stalls: Stalls { barrier: tally.core_stalls.barrier, ..tally.stalls }.per(cores),
        };
        by_layer.iter().enumerate().map(layer).collect()
    }

    /// A footprint may count a byte twice that the L2 served, so it is cut to the `traffic` in DRAM.
    /// So may a stated workload that picks rows, since it takes the indices to differ.
    fn workload(&self, arguments: &[i64], traffic: u64) -> Workload {
        let mut operands = self.program.code.iter().flat_map(|it| it.row().signature);
        let may_hit = self.machine.l2.is_some() && operands.any(|it| it.pattern == Pattern::Picked);
        let stated = self.program.workload.as_ref().map(|it| Workload {
            macs: it.macs.iter().map(|(dtype, macs)| (*dtype, macs.eval(arguments))).collect(),
            bytes: it.bytes.eval(arguments).min(if may_hit { traffic } else { u64::MAX }),
            tasks: it.tasks.iter().map(|(task, count)| (*task, count.eval(arguments))).collect(),
        });
        stated.unwrap_or_else(|| Workload {
            macs: self
                .books
                .whole()
                .macs_by_type
                .iter()
                .map(|(&dtype, &macs)| (dtype, macs))
                .collect(),
            bytes: self
                .footprint
                .as_ref()
                .map_or(0, |footprint| footprint.bytes(&self.books.whole().moved).min(traffic)),
            tasks: vec![],
        })
    }

    fn occupancy(&self, memory: Memory) -> Occupancy {
        let peaks = self.cores.iter().map(|core| core.liveness.peak_bytes(memory));
        let held = self.held_back().filter(|&(_, narrow, _)| narrow == Narrow::Width(memory));
        Occupancy {
            peak_bytes: peaks.max().unwrap_or(0),
            extent_bytes: self.extents[memory as usize],
            width_bound_cycles: held.map(|(.., cycles)| cycles).sum(),
            size_bytes: self.machine.size(memory),
        }
    }

    fn shared(&self, Usage { dram, l2, network, lookups, hits }: Usage) -> Shared {
        let has_l2 = self.machine.l2.is_some();
        Shared {
            dram_busy: dram + self.extrapolated_dram,
            noc_busy: self.machine.noc.is_some().then_some(network),
            l2_busy: has_l2.then_some(l2),
            l2_hit_rate: has_l2.then(|| share(hits, lookups)),
        }
    }

    /// The energy that follows from a tally's counts: in the scalar cores, the network, the L2 and DRAM.
    fn counted_energy(&self, tally: &Tally) -> [f64; 4] {
        let machine = self.machine;
        [
            tally.executed as f64 * cost::instruction_energy(machine),
            tally.link_bytes as f64 * cost::link_energy(machine),
            tally.l2_bytes as f64 * cost::l2_energy(machine),
            (tally.read_bytes as f64 + tally.write_bytes as f64)
                * cost::byte_energy(machine, Memory::Dram),
        ]
    }

    fn energy(&self, tally: &Tally, leakage: f64) -> Energy {
        let [core, noc, l2, dram] = self.counted_energy(tally);
        let [load, store, matrix, vector, convert] = self.books.whole().unit_energy;
        let [_, nbin, sb, nbout] = self.books.whole().memory_energy;
        // Whatever a transfer computes on its way counts with its bytes.
        let dram = dram + load + store;
        let total =
            core + matrix + vector + convert + nbin + sb + nbout + noc + l2 + dram + leakage;
        Energy { total, core, matrix, vector, convert, nbin, sb, nbout, noc, l2, dram, leakage }
    }

    /// Each instruction that was held back: its unit, by what, and its mean busy cycles.
    fn held_back(&self) -> impl Iterator<Item = (Unit, Narrow, u64)> {
        self.narrow.iter().zip(&self.books.whole().by_pc).filter_map(|(narrow, tally)| {
            let (unit, narrow) = narrow.flatten()?;
            Some((unit, narrow, tally.busy[unit as usize] / self.machine.cores))
        })
    }

    /// What, if anything, held the bottleneck back for most of its `busy` cycles.
    fn narrowest(&self, bottleneck: Bottleneck, busy: u64) -> Option<Narrow> {
        let mut held = BTreeMap::<Narrow, u64>::new();
        for (unit, narrow, cycles) in self.held_back() {
            if Bottleneck::of(unit) == bottleneck {
                *held.entry(narrow).or_default() += cycles;
            }
        }
        let links = held.iter().filter(|(narrow, _)| matches!(narrow, Narrow::Link(_)));
        let on_links: u64 = links.map(|(_, cycles)| cycles).sum();
        let (narrow, cycles) = held.into_iter().max_by_key(|&(_, cycles)| cycles)?;
        (cycles.max(on_links) > busy / 2).then_some(narrow)
    }
}
