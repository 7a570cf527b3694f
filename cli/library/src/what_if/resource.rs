//! What a machine can have twice as much of: the keys of each, and what a report says it might save.

use std::fmt::Display;

use tensim_isa::Unit;
use tensim_isa::machine::{Bandwidth, Bytes, Device, Dram};
use tensim_sim::report::Report;
use tensim_sim::report::format::share;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resource {
    Cores,
    Rows,
    Cols,
    VectorLanes,
    ConvertLanes,
    /// The sizes of the scratchpads. A tile has a part in each, so one alone seldom lets it grow.
    Capacity,
    /// Their widths.
    Width,
    Queues,
    Noc,
    L2Size,
    L2Width,
    /// The device, and all else that limits the bytes on their way from it.
    Dram,
}

impl Resource {
    pub const ALL: [Self; 12] = [
        Self::Cores,
        Self::Rows,
        Self::Cols,
        Self::VectorLanes,
        Self::ConvertLanes,
        Self::Capacity,
        Self::Width,
        Self::Queues,
        Self::Noc,
        Self::L2Size,
        Self::L2Width,
        Self::Dram,
    ];

    /// The assignments that double it on the machine of a run: none if that lacks it, or has no limit.
    pub fn doubled(self, report: &Report) -> Vec<String> {
        let machine = &report.machine;
        let (noc, l2) = (machine.noc.as_ref(), machine.l2.as_ref());
        let scratchpads = machine.scratchpads();
        match self {
            Self::Cores => vec![twice("cores", machine.cores)],
            Self::Rows => vec![twice("matrix.rows", machine.matrix.rows)],
            Self::Cols => vec![twice("matrix.cols", machine.matrix.cols)],
            Self::VectorLanes => vec![twice("vector.lanes", machine.vector.lanes)],
            Self::ConvertLanes => vec![twice("convert.lanes", machine.convert.lanes)],
            Self::Capacity => scratchpads
                .filter(|(name, _)| report.scratchpads[name].extent_bytes > 0)
                .map(|(name, it)| twice(format!("{name}.size"), it.size))
                .collect(),
            // All of them, since `--set sb.size=…` may leave SB with whatever width NBin gets.
            Self::Width => {
                scratchpads.map(|(name, it)| twice(format!("{name}.width"), it.width)).collect()
            }
            Self::Queues => (report.units.iter())
                .filter(|(_, activity)| activity.busy > 0)
                .map(|(&unit, _)| twice(format!("{unit}.queue"), machine.pipeline(unit).queue))
                .collect(),
            Self::Noc => Vec::from_iter(noc.and_then(|it| Some(twice("noc.width", it.width?)))),
            Self::L2Size => Vec::from_iter(l2.map(|it| twice("l2.size", it.size))),
            Self::L2Width => Vec::from_iter(l2.and_then(|it| Some(twice("l2.width", it.width?)))),
            Self::Dram => {
                let Dram { device, channels, bandwidth, outstanding, width, links, .. } =
                    &machine.dram;
                let limits = [
                    (*device != Device::Ideal).then(|| twice("dram.channels", *channels)),
                    bandwidth.map(|it| twice("dram.bandwidth", it)),
                    outstanding.map(|it| twice("dram.outstanding", it)),
                    width.map(|it| twice("dram.width", it)),
                ];
                let links = links.iter().filter(|(name, _)| machine.has(**name));
                let links = links.map(|(name, &it)| twice(format!("dram.links.{name}"), it));
                limits.into_iter().flatten().chain(links).collect()
            }
        }
    }

    /// About the most that doubling it could save, as a share of the run: half of the time that it took.
    pub fn promise(self, report: &Report) -> f64 {
        let part = |cycles| share(cycles, report.cycles).min(1.0);
        let busy = |unit| part(report.units[&unit].busy);
        let stalls = || report.units.values().map(|unit| unit.stalls);
        let shared = report.shared;
        let arithmetic = busy(Unit::Matrix).max(busy(Unit::Vector)).max(busy(Unit::Convert));
        let transfers = busy(Unit::Load).max(busy(Unit::Store)).max(part(shared.dram_busy));
        // What does not move the lower bound can at best close the gap to it.
        let gap = 1.0 - part(report.lower_bound_cycles);
        let within_gap = |time: f64| (time / 2.0).min(gap);
        match self {
            // More cores also bring more scratchpads.
            Self::Cores => arithmetic.max(part(report.core.busy)).max(gap) / 2.0,
            Self::Rows | Self::Cols => busy(Unit::Matrix) / 2.0,
            Self::VectorLanes => busy(Unit::Vector) / 2.0,
            Self::ConvertLanes => busy(Unit::Convert) / 2.0,
            Self::Dram => transfers / 2.0,
            // Any of the gap may be the price of small tiles.
            Self::Capacity => gap / 2.0,
            Self::Width => {
                let held = report.scratchpads.values().map(|it| part(it.width_bound_cycles));
                within_gap(held.chain(stalls().map(|it| part(it.port))).sum())
            }
            Self::Queues => within_gap(stalls().map(|it| part(it.queue)).sum()),
            Self::Noc => within_gap(part(shared.noc_busy.unwrap_or(0))),
            Self::L2Width => within_gap(part(shared.l2_busy.unwrap_or(0))),
            Self::L2Size => {
                let moved = report.dram.read_bytes.saturating_add(report.dram.write_bytes);
                let needless = share(moved.saturating_sub(report.dram.minimum_bytes), moved);
                within_gap(needless * part(shared.dram_busy))
            }
        }
    }

    /// The share of a run that is left by the busiest of the resources that it does not relieve.
    pub fn headroom(self, report: &Report) -> f64 {
        let [load, store, matrix, vector, convert] = Unit::ALL.map(|unit| report.units[&unit].busy);
        let dram = report.shared.dram_busy;
        let (arithmetic, transfers) = (matrix.max(vector).max(convert), load.max(store).max(dram));
        let others = match self {
            Self::Cores | Self::Width | Self::Queues => dram,
            Self::Rows | Self::Cols => transfers.max(vector).max(convert),
            Self::VectorLanes => transfers.max(matrix).max(convert),
            Self::ConvertLanes => transfers.max(matrix).max(vector),
            Self::Capacity | Self::Noc | Self::L2Size | Self::L2Width | Self::Dram => arithmetic,
        };
        1.0 - share(others, report.cycles).min(1.0)
    }
}

/// The value of a machine key.
trait Amount: Display {
    fn twice(self) -> Self;
}

impl Amount for u64 {
    fn twice(self) -> Self {
        self.saturating_mul(2)
    }
}

impl Amount for Bytes {
    fn twice(self) -> Self {
        Self(self.0.twice())
    }
}

impl Amount for Bandwidth {
    fn twice(self) -> Self {
        match self {
            Self::BytesPerMillionCycles(bytes) => Self::BytesPerMillionCycles(bytes.twice()),
            Self::BytesPerSecond(bytes) => Self::BytesPerSecond(bytes.twice()),
        }
    }
}

/// As in `sb.size=512KiB`: one word, so that a shell needs no quotes around it.
fn twice(key: impl Display, amount: impl Amount) -> String {
    format!("{key}={}", amount.twice()).replace(' ', "")
}
