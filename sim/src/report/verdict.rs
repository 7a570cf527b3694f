//! Names the bottleneck, which is whatever was busy longest, and says in one line how it fared.
//!
//! The line holds only what the run measured. What a change would gain, only another run can tell.

use std::collections::BTreeMap;
use std::fmt;

use tensim_isa::{Memory, Unit};

use super::format::share;
use super::{Report, Shared, Stalls};

/// A bottleneck that is busy for less of the run than this mostly waits for the others.
const SATURATED: f64 = 0.7;
/// A wait for less of the run than this is not worth a mention.
const NOTABLE: f64 = 0.1;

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

    pub(super) fn of_layers(busy: &BTreeMap<Unit, u64>, shared: Shared) -> Self {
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

/// As the machine's key for it.
impl fmt::Display for Narrow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Width(memory) => write!(f, "{memory}.width"),
            Self::Link(memory) => write!(f, "dram.links.{memory}"),
            Self::Engine => f.write_str("dram.width"),
        }
    }
}

/// What the verdict needs to know beyond the report.
pub(super) struct Clues {
    /// The bottleneck's cycles.
    pub busy: u64,
    /// What set the pace for most of them.
    pub narrow: Option<Narrow>,
    pub vector_macs: u64,
}

/// As in `dram: busy 100%, at 91% of its peak meanwhile, moving 3.6× the minimum`.
pub(super) fn verdict(report: &Report, clues: &Clues) -> String {
    let busiest = match report.bottleneck {
        // The load and store units have a pace of their own.
        Bottleneck::Dram if report.machine.dram.is_unlimited() => "transfers",
        bottleneck => bottleneck.name(),
    };
    let busy = share(clues.busy, report.cycles);
    let facts = [
        Some(format!("{busiest}: busy {}", whole_percent(busy))),
        efficiency(report, clues),
        traffic(report),
        clues.narrow.map(|key| format!("held back by {key}")),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    let waits = || unused_cores(report).or_else(|| longest_wait(report));
    match (busy < SATURATED).then(waits).flatten() {
        Some(waits) => format!("{facts}; {waits}"),
        None => facts,
    }
}

fn whole_percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share.min(1.0))
}

/// How much of the bottleneck's busy time its work would take at its peak.
fn efficiency(report: &Report, clues: &Clues) -> Option<String> {
    let (machine, busy) = (&report.machine, clues.busy.min(report.cycles));
    let of_peak = match report.bottleneck {
        Bottleneck::Matrix => report.matrix_utilization / share(busy, report.cycles),
        Bottleneck::Dram => share(report.dram.bytes(), busy) / machine.peak_bytes_per_cycle()?,
        Bottleneck::Vector if clues.vector_macs > 0 => {
            let multiplying =
                share(clues.vector_macs, busy) / (machine.cores * machine.vector.lanes) as f64;
            return Some(format!("multiplying for {} of that", whole_percent(multiplying)));
        }
        _ => return None,
    };
    Some(format!("at {} of its peak meanwhile", whole_percent(of_peak)))
}

fn traffic(report: &Report) -> Option<String> {
    let (dram, is_bottleneck) = (report.dram, report.bottleneck == Bottleneck::Dram);
    let multiple = share(dram.bytes(), dram.minimum_bytes);
    (is_bottleneck && dram.minimum_bytes > 0).then(|| format!("moving {multiple:.1}× the minimum"))
}

fn unused_cores(report: &Report) -> Option<String> {
    let used = report.cores.iter().filter(|core| core.executed > 0).count() as u64;
    let cores = report.machine.cores;
    (share(used, cores) < SATURATED).then(|| format!("the program uses {used} of {cores} cores"))
}

/// The longest stall of the bottleneck's own units and of the cores at barriers.
fn longest_wait(report: &Report) -> Option<String> {
    let is_own = |unit: Unit| match report.bottleneck {
        Bottleneck::Noc | Bottleneck::L2 => Bottleneck::of(unit) == Bottleneck::Dram,
        bottleneck => Bottleneck::of(unit) == bottleneck,
    };
    let units = report.units.iter().filter(|(unit, _)| is_own(**unit));
    let units = units.map(|(unit, activity)| (unit.name(), activity.stalls));
    let core = match report.bottleneck {
        Bottleneck::Core => report.core.stalls,
        // It runs ahead of the units, so its other stalls say nothing of them.
        _ => Stalls { barrier: report.core.stalls.barrier, ..Default::default() },
    };
    let waits = units.chain([("core", core)]).flat_map(|(who, stalls)| {
        stalls.named().map(move |(cause, cycles)| (who, cause, share(cycles, report.cycles)))
    });
    let (who, cause, part) = waits.max_by(|a, b| a.2.total_cmp(&b.2))?;
    (part >= NOTABLE).then(|| format!("{who} stalls {} on {cause}", whole_percent(part)))
}
