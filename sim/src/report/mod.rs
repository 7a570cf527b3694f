//! Where the cycles and joules went: folds over the executed instructions and their events.
//!
//! Memory grows with the program's text, never with how long it runs. `docs/report.md` defines
//! every figure. The field names here are the JSON keys, so they never change.

mod blocks;
mod bound;
mod charge;
mod cores;
mod critical;
mod footprint;
pub mod format;
mod group;
mod links;
mod liveness;
mod piecewise;
mod profile;
mod recorder;
mod stalls;
mod tables;
mod tally;
mod text;
mod trace;
mod tracks;
mod verdict;
mod what_if;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tensim_isa::cost::Floorplan;
use tensim_isa::program::LayerKind;
use tensim_isa::{Machine, Memory, Unit};

pub use group::Group;
pub use profile::{Line, Profile};
pub(crate) use recorder::{Ledger, Recorder, Ticket, layer_of};
pub use stalls::StallColumns;
pub use trace::TraceOptions;
pub use tracks::{MAX_SLICES, Slice, Track, Tracks};
pub use verdict::Bottleneck;
pub use what_if::{FailedTrial, Trial};

/// The longest run that is reported, over all cores together, so that sums over units cannot overflow.
pub(crate) const MAX_CYCLES: u64 = 1 << 60;

/// The version of the JSON.
const FORMAT: u32 = 1;

/// What a run cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    pub format: u32,
    /// The version of the timing model, which rises whenever cycle counts change.
    pub timing_model: u32,
    pub machine: Machine,
    /// The assignments, such as `nbin.size=64KiB`, that made it from the machine of that name.
    #[serde(default)]
    pub overrides: Vec<String>,
    /// The value that the run gave each of the program's arguments.
    #[serde(default)]
    pub arguments: BTreeMap<String, i64>,
    /// From cycle 0 until the last instruction retires.
    pub cycles: u64,
    pub seconds: f64,
    /// The share of `cycles`, from 0 to 1, that was taken from trips and layers like its own.
    #[serde(default)]
    pub extrapolated_share: f64,
    /// What no schedule could beat: the largest of `bounds`.
    pub lower_bound_cycles: u64,
    pub bounds: Bounds,
    pub bottleneck: Bottleneck,
    /// The bottleneck and how it fared, in a line for people.
    pub verdict: String,
    pub macs: u64,
    /// From 0 to 1, against the peak of each operand type.
    pub matrix_utilization: f64,
    pub instructions: Instructions,
    pub dram: DramTraffic,
    pub energy_pj: Energy,
    /// The total energy over `seconds`.
    #[serde(default)]
    pub power_w: f64,
    /// The sum of `area_parts_mm2`.
    #[serde(default)]
    pub area_mm2: f64,
    #[serde(default)]
    pub area_parts_mm2: Floorplan,
    pub core: Activity,
    pub units: BTreeMap<Unit, Activity>,
    /// Each of the machine's cores. `core` and `units` are the mean of these.
    #[serde(default)]
    pub cores: Vec<Core>,
    #[serde(default)]
    pub shared: Shared,
    /// Of the core that uses most.
    pub scratchpads: BTreeMap<Memory, Occupancy>,
    /// Their cycles sum to `cycles`.
    pub layers: Vec<Layer>,
    /// The layers added up by their `block`. Empty if none has one.
    #[serde(default)]
    pub blocks: Vec<Group>,
    /// The layers added up by their `kind`.
    #[serde(default)]
    pub kinds: Vec<Group>,
    /// Only if it was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// Likewise the same run on larger machines, the fastest first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub what_if: Option<Vec<Trial>>,
    /// The larger machines on which it could not be timed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub what_if_failed: Vec<FailedTrial>,
}

/// How one core spent the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Core {
    /// Its scalar core.
    pub core: Activity,
    pub units: BTreeMap<Unit, Activity>,
    pub executed: u64,
    /// When it had halted, and its last instruction had retired.
    pub finished: u64,
}

/// The cycles for which each part of the memory system worked. One that the machine lacks is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shared {
    pub dram_busy: u64,
    /// Its busiest link, in the busier direction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noc_busy: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l2_busy: Option<u64>,
    /// The share of the lines that loads found there, from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l2_hit_rate: Option<f64>,
}

/// The cycles that the work takes at peak rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bounds {
    /// The multiply-adds.
    pub compute: u64,
    /// The same, in whole folds of the matrix unit.
    #[serde(default)]
    pub shape: u64,
    /// The vector unit's other work.
    #[serde(default)]
    pub vector: u64,
    /// Those two together, since the vector unit can multiply only in its spare time.
    #[serde(default)]
    pub combined: u64,
    #[serde(default)]
    pub convert: u64,
    pub dram: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instructions {
    pub r#static: u64,
    pub executed: u64,
}

/// Payload bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DramTraffic {
    pub read_bytes: u64,
    pub write_bytes: u64,
    /// The input, constant, state and output bytes that must be touched.
    pub minimum_bytes: u64,
}

impl DramTraffic {
    fn bytes(&self) -> u64 {
        self.read_bytes.saturating_add(self.write_bytes)
    }
}

/// An estimate, in picojoules. The parts sum to `total`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Energy {
    pub total: f64,
    pub core: f64,
    pub matrix: f64,
    pub vector: f64,
    pub convert: f64,
    pub nbin: f64,
    pub sb: f64,
    pub nbout: f64,
    #[serde(default)]
    pub noc: f64,
    #[serde(default)]
    pub l2: f64,
    pub dram: f64,
    /// What the whole chip leaks during the run.
    #[serde(default)]
    pub leakage: f64,
}

/// How a unit, or the scalar core, spent the run: `busy + stalled + idle = cycles`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Activity {
    pub busy: u64,
    pub stalled: u64,
    pub idle: u64,
    /// They sum to `stalled`.
    pub stalls: Stalls,
}

/// Stalled cycles by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stalls {
    /// An operand had not arrived.
    pub data: u64,
    /// The destination was not yet free.
    pub buffer: u64,
    /// The queue was full.
    pub queue: u64,
    /// DRAM was serving other transfers.
    pub dram: u64,
    /// So was the L2, or a link of the network.
    #[serde(default)]
    pub l2: u64,
    #[serde(default)]
    pub noc: u64,
    /// Other units had the ports of a scratchpad.
    #[serde(default)]
    pub port: u64,
    /// Other cores had yet to come to a barrier.
    #[serde(default)]
    pub barrier: u64,
}

/// How much of a scratchpad was used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Occupancy {
    /// The most bytes that were live at once.
    pub peak_bytes: u64,
    /// The end of the highest address touched: the smallest size that runs these very instructions.
    #[serde(default)]
    pub extent_bytes: u64,
    /// The busy cycles of the instructions whose pace its width set, in the mean over the cores.
    #[serde(default)]
    pub width_bound_cycles: u64,
    pub size_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Layer {
    pub name: String,
    /// The statements or nodes that were fused into it.
    pub sources: Vec<String>,
    #[serde(default)]
    pub kind: LayerKind,
    /// The part of the model that it belongs to, such as `model.layers.3`.
    #[serde(default)]
    pub block: Option<String>,
    /// How far its instructions advanced the latest completion time, on the core that was last at the next barrier.
    pub cycles: u64,
    pub macs: u64,
    /// The cycles that its live MACs on the matrix unit would take at the peak of their types.
    #[serde(default)]
    pub matrix_cycles_at_peak: f64,
    /// That over `cycles`, from 0 to 1.
    #[serde(default)]
    pub matrix_utilization: f64,
    pub dram: LayerTraffic,
    /// Its bytes against what DRAM could move in `cycles`, from 0 to 1.
    #[serde(default)]
    pub dram_utilization: f64,
    pub energy_pj: f64,
    /// The cycles for which its transfers kept DRAM at work.
    #[serde(default)]
    pub dram_busy: u64,
    /// Likewise the L2 and their busiest link, if the machine has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l2_busy: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noc_busy: Option<u64>,
    /// The cycles for which its instructions kept each unit busy, in the mean over the cores.
    pub busy: BTreeMap<Unit, u64>,
    /// Likewise the stalls of its tensor instructions over all units, and those at its barriers.
    pub stalls: Stalls,
}

/// Payload bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LayerTraffic {
    pub read_bytes: u64,
    pub write_bytes: u64,
}

impl LayerTraffic {
    fn bytes(&self) -> u64 {
        self.read_bytes.saturating_add(self.write_bytes)
    }
}

impl Layer {
    /// The resource that its instructions kept busy longest.
    pub fn busiest(&self) -> Bottleneck {
        let Self { dram_busy, l2_busy, noc_busy, .. } = *self;
        Bottleneck::of_layers(
            &self.busy,
            Shared { dram_busy, l2_busy, noc_busy, l2_hit_rate: None },
        )
    }
}

impl Report {
    /// Indented, and with a final newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key of a report is a string") + "\n"
    }
}
