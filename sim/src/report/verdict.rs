//! Names the bottleneck, and says in one line what to try.
//!
//! The bottleneck is whatever was busy longest. The advice is a rule of thumb.

use std::collections::BTreeMap;

use tensim_isa::machine::Device;
use tensim_isa::{Memory, Unit};

use super::format::share;
use super::{Report, Shared, Stalls};

/// A bottleneck that is busy for less of the run than this mostly waits for the others.
const SATURATED: f64 = 0.7;
/// A resource that gives less of its peak than this, while busy, is used badly.
const EFFICIENT: f64 = 0.7;
/// Traffic above this multiple of the minimum is worth reducing.
const REREAD: f64 = 1.25;

tensim_isa::keywords! {
    /// The resource that was busy longest.
    #[non_exhaustive]
    pub enum Bottleneck {
        Matrix = "matrix",
        Vector = "vector",
        Convert = "convert",
        /// A core's load and store units together, or DRAM itself.
        Dram = "dram",
        /// The scalar core.
        Core = "core",
        /// The busiest link of the network.
        Noc = "noc",
        L2 = "l2",
    }
}

impl Bottleneck {
    pub(super) fn of(unit: Unit) -> Self {
        match unit {
            Unit::Load | Unit::Store => Self::Dram,
            Unit::Matrix => Self::Matrix,
            Unit::Vector => Self::Vector,
            Unit::Convert => Self::Convert,
        }
    }

    /// The busiest resource and its cycles, given those of each unit, of the core and of what is shared.
    pub(super) fn find(busy: impl Fn(Unit) -> u64, core: u64, shared: Shared) -> (Self, u64) {
        let transfers = busy(Unit::Load).saturating_add(busy(Unit::Store));
        // The network or the L2 is to blame only if it explains the time of the busier transfer unit.
        let least = (SATURATED * busy(Unit::Load).max(busy(Unit::Store)) as f64) as u64;
        let parts = [(Self::Noc, shared.noc_busy), (Self::L2, shared.l2_busy)].into_iter();
        let parts =
            parts.filter_map(|(part, cycles)| Some((part, cycles.filter(|&it| it > least)?)));
        let (way, cycles) =
            parts.fold((Self::Dram, shared.dram_busy), |a, b| if b.1 > a.1 { b } else { a });
        let all = [
            (Self::Convert, busy(Unit::Convert)),
            (Self::Vector, busy(Unit::Vector)),
            (way, if way == Self::Dram { transfers.max(cycles) } else { cycles }),
            (Self::Matrix, busy(Unit::Matrix)),
        ];
        all.into_iter().fold((Self::Core, core), |a, b| if b.1 > 0 && b.1 >= a.1 { b } else { a })
    }

    pub(super) fn of_layers(busy: &BTreeMap<Unit, u64>, dram_busy: u64) -> Self {
        let shared = Shared { dram_busy, ..Shared::default() };
        Self::find(|unit| busy.get(&unit).copied().unwrap_or(0), 0, shared).0
    }
}

/// What can be too narrow for the bytes of a scratchpad.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Narrow {
    Width(Memory),
    Link(Memory),
    /// A DMA engine.
    Engine,
}

/// What the advice needs to know beyond the report.
pub(super) struct Clues {
    /// The bottleneck's cycles.
    pub busy: u64,
    /// What set the pace for most of them.
    pub narrow: Option<Narrow>,
    pub vector_macs: u64,
}

pub(super) fn verdict(report: &Report, clues: &Clues) -> String {
    let busy = share(clues.busy, report.cycles).min(1.0);
    let used = report.cores.iter().filter(|core| core.executed > 0).count() as u64;
    let cores = report.machine.cores;
    let multiplying = clues.vector_macs / cores / report.machine.vector.lanes;
    let advice = match (report.bottleneck, clues.narrow) {
        _ if busy < SATURATED && share(used, cores) < SATURATED => {
            format!(
                "as the program uses {used} of {cores} cores; try more work at once, or fewer cores"
            )
        }
        _ if busy < SATURATED => taking_turns(report).into(),
        (_, Some(Narrow::Width(memory))) => {
            format!("held back by {memory}; try a larger {memory}.width")
        }
        (_, Some(Narrow::Link(memory))) => {
            format!("held back by the link of {memory}; try a larger dram.links.{memory}")
        }
        (_, Some(Narrow::Engine)) => "held back by the DMA engines; try a larger dram.width".into(),
        (Bottleneck::Matrix, _) => matrix(report, clues),
        (Bottleneck::Dram, _) => dram(report, clues),
        (Bottleneck::Vector, _) if share(multiplying, clues.busy) > 0.5 => {
            "mostly multiplying; try a type and shape that the matrix unit takes".into()
        }
        (Bottleneck::Noc, _) => "on its busiest link; try a larger noc.width".into(),
        (Bottleneck::L2, _) => "limited by its width; try a larger l2.width".into(),
        (Bottleneck::Core, _) => "issuing instructions; try larger tiles".into(),
        (unit, _) => format!("limited by its lanes; try more {unit}.lanes"),
    };
    let busiest = match report.bottleneck {
        // The load and store units have a pace of their own.
        Bottleneck::Dram if report.machine.dram.is_unlimited() => "transfers".into(),
        bottleneck => bottleneck.to_string(),
    };
    format!("{busiest}: busy {:.0}%, {advice}", 100.0 * busy)
}

fn taking_turns(report: &Report) -> &'static str {
    let mut stalls = Stalls::default();
    report.units.values().for_each(|unit| stalls += unit.stalls);
    let own = report.core.stalls;
    let is_long = |cycles| share(cycles, report.cycles) > 1.0 - SATURATED;
    if report.cores.len() > 1 && is_long(own.barrier) {
        "as cores wait for each other; try a larger batch or fewer cores"
    } else if is_long(stalls.port) {
        "as units wait for a scratchpad's ports; try more of them"
    } else if report.cores.len() == 1 && is_long(own.total() - own.queue) {
        "as the core waits at sync, load and store; try fewer of them"
    } else if stalls.queue > stalls.data.max(stalls.buffer) {
        "as queues fill up; try a deeper queue"
    } else if is_long(stalls.buffer) {
        "as units wait for buffers; try double buffering or larger scratchpads"
    } else {
        "as the steps run in turn; try overlapping tiles or a larger batch"
    }
}

fn matrix(report: &Report, clues: &Clues) -> String {
    let efficiency = report.matrix_utilization / share(clues.busy, report.cycles);
    if efficiency >= EFFICIENT {
        return "near its peak; try a larger array or a faster type".into();
    }
    let remedy = match report.machine.matrix.overlap {
        true => "another dataflow or array shape",
        false => "matrix.overlap=true or another dataflow",
    };
    below_peak(efficiency, remedy)
}

fn below_peak(efficiency: f64, remedy: &str) -> String {
    format!("at {:.0}% of its peak meanwhile; try {remedy}", 100.0 * efficiency)
}

fn dram(report: &Report, clues: &Clues) -> String {
    let (machine, traffic) = (&report.machine, report.dram);
    let excess = share(traffic.bytes(), traffic.minimum_bytes);
    if excess > REREAD {
        let fullness = |memory: &Memory| {
            let used = report.scratchpads[memory];
            share(used.peak_bytes, used.size_bytes)
        };
        let present = report.scratchpads.keys().copied();
        let fullest = present.max_by(|a, b| fullness(a).total_cmp(&fullness(b)));
        let remedy = match fullest.filter(|memory| fullness(memory) > 0.5) {
            Some(memory) => format!("a larger {memory}.size"),
            None => "keeping more on chip".into(),
        };
        return format!("moving {excess:.1}× the minimum; try {remedy}");
    }
    let peak = machine.peak_bytes_per_cycle();
    match peak.map(|peak| share(traffic.bytes(), clues.busy.min(report.cycles)) / peak) {
        None => "on many small transfers; try larger tiles".into(),
        Some(efficiency) if efficiency < EFFICIENT => {
            below_peak(efficiency, "longer contiguous runs")
        }
        Some(_) => {
            let key = if machine.dram.device == Device::Ideal { "bandwidth" } else { "channels" };
            format!("near its peak; try more dram.{key} or a narrower type")
        }
    }
}
