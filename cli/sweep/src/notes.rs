//! Why curves are flat, in words. Each key gets at most one note, which explains its [`Knee`].

use tensim_isa::Memory;
use tensim_isa::machine::Bytes;
use tensim_sim::report::format::{printable, share};

use super::axis::Target;
use super::knee::{Best, Knee};
use super::{Axis, Table};

/// Traffic below this multiple of the minimum leaves larger tiles nothing to save.
const ONCE: f64 = 1.05;
/// A scratchpad that is fuller than this has no room for a tile of twice the size.
const FULL: f64 = 0.5;
/// A matrix unit that is used more than this can gain little from any memory.
const SATURATED: f64 = 0.85;
/// The keys that only price a machine, on which nobody expects time to depend.
const PRICES: [&str; 4] = ["energy", "area", "leakage", "process"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub workload: String,
    pub text: String,
}

impl Table {
    /// By workload, then by key.
    pub fn notes(&self) -> Vec<Note> {
        let (mut notes, best) = (vec![], self.best());
        for (workload, name) in self.sweep.workloads().enumerate() {
            let axes = 0..self.sweep.axes().len();
            let texts = axes.filter_map(|axis| self.note(workload, axis, &best));
            notes.extend(texts.map(|text| Note { workload: name.into(), text: printable(&text) }));
        }
        notes
    }

    fn note(&self, workload: usize, along: usize, best: &Best) -> Option<String> {
        let axis = &self.sweep.axes()[along];
        let is_price = PRICES.iter().any(|key| axis.key().starts_with(key));
        // A `-D` changes the program, so its points do different work.
        if matches!(axis.target, Target::Define(_)) || is_price {
            return None;
        }
        let knee = self.knee(workload, along, best)?;
        let (text, Knee { tail, holds_on_front, level, all, .. }) =
            (self.explain(axis, &knee), knee);
        if self.sweep.points_each() == axis.values().len() {
            return Some(text);
        }
        let held = self.sweep.values(&tail[0].0).filter(|(other, _)| !other.clashes(axis));
        let held: Vec<_> = held.map(|(other, value)| format!("{}={value}", other.key())).collect();
        let (held, scope) =
            (held.join(" "), if holds_on_front { "" } else { "at the fastest points, " });
        Some(format!("{scope}{text} (at {held}; true of {level} of {all} curves)"))
    }

    fn explain(&self, axis: &Axis, Knee { value: knee, tail, best, .. }: &Knee) -> String {
        let (key, (point, last)) = (axis.key(), &tail[tail.len() - 1]);
        let is_sized = |memory: &Memory| key == format!("{memory}.size");
        let (memory, Some(knee)) = (Memory::SCRATCHPADS.into_iter().find(is_sized), knee) else {
            return format!("{key} makes no difference; the bottleneck is {}", last.verdict);
        };
        let level = format!("{key} gains nothing above {knee}");
        let Some((memory, used)) = memory.and_then(|at| last.scratchpads.get_key_value(&at)) else {
            return format!("{level}; the bottleneck is {}", last.verdict);
        };
        let uses = || best.iter().filter_map(|figures| figures.scratchpads.get(memory));
        let peak = uses().map(|used| used.peak_bytes).max().unwrap_or(0);
        // A journal from before there were extents has them as its peaks.
        let extent = uses().map(|used| used.extent_bytes).fold(peak, u64::max);
        let is_spare = |bytes| share(bytes, used.size_bytes) <= FULL;
        let fact = match extent {
            0 => format!("{} is unused", title(*memory)),
            _ if is_spare(extent) => {
                format!("{} is unused above {}", title(*memory), kibibytes(extent))
            }
            _ => level,
        };
        let is_tiled = self.sweep.import(point).source.as_ref().is_ok_and(|it| it.has_oracle());
        let fullness = |(&memory, used): (&Memory, &tensim_sim::report::Occupancy)| {
            (memory, share(used.peak_bytes, used.size_bytes))
        };
        let others = last.scratchpads.iter().filter(|(other, _)| *other != memory).map(fullness);
        let fullest = others.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|other| other.1 > FULL);
        let traffic = last.dram.read_bytes.saturating_add(last.dram.write_bytes);
        match fullest {
            _ if !is_tiled => format!("{fact}: the program fixes its own tiles"),
            _ if peak == 0 => format!("{fact}: no instruction has an operand there"),
            _ if share(traffic, last.dram.minimum_bytes) < ONCE => {
                format!("{fact}: each byte already crosses DRAM only once")
            }
            Some((other, full)) if is_spare(peak) && last.matrix_utilization < SATURATED => {
                format!("{fact}: {} limits the tile, and is {:.0}% full", title(other), 100. * full)
            }
            _ => format!("{fact}; the bottleneck is {}", last.verdict),
        }
    }
}

/// Rounded up, so that it is a size that suffices.
fn kibibytes(bytes: u64) -> Bytes {
    Bytes(bytes.div_ceil(1024).saturating_mul(1024))
}

fn title(memory: Memory) -> &'static str {
    match memory {
        Memory::NBin => "NBin",
        Memory::Sb => "SB",
        Memory::NBout => "NBout",
        Memory::Dram => "DRAM",
    }
}
