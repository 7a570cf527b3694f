//! Why curves are flat.
//!
//! A curve is a workload's time along one key, with the other keys held. Each key gets at most one
//! note: that which holds for most of its curves, explained from the fastest of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tensim_isa::Memory;
use tensim_isa::machine::Bytes;
use tensim_sim::report::format::{printable, share};

use super::axis::Target;
use super::range::Quantity;
use super::{Axis, Figures, Point, Row, Table};

/// Times that differ by less than this share are level: the tile search is no more exact.
const LEVEL: f64 = 0.02;
/// Traffic below this multiple of the minimum leaves larger tiles nothing to save.
const ONCE: f64 = 1.05;
/// A scratchpad that is fuller than this has no room for a tile of twice the size.
const FULL: f64 = 0.5;
/// A matrix unit that is used more than this can gain little from any memory.
const SATURATED: f64 = 0.85;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub workload: String,
    pub text: String,
}

/// The feasible points of a curve, in the order of the key's values.
type Curve<'a> = Vec<(Point, &'a Figures)>;

impl Table {
    /// By workload, then by key.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = vec![];
        for (workload, name) in self.sweep.workloads().enumerate() {
            let texts = (0..self.sweep.axes().len()).filter_map(|axis| self.note(workload, axis));
            notes.extend(texts.map(|text| Note { workload: name.into(), text: printable(&text) }));
        }
        notes
    }

    fn note(&self, workload: usize, along: usize) -> Option<String> {
        let axis = &self.sweep.axes()[along];
        // Nobody expects time to depend on a coefficient of energy, and `-D` changes the program.
        if matches!(axis.target, Target::Define(_)) || axis.key().starts_with("energy") {
            return None;
        }
        let amounts = amounts(axis);
        let curves = self.curves(workload, along, amounts.as_deref());
        let mut by_knee = BTreeMap::<_, Vec<_>>::new();
        for curve in &curves {
            // Values without an order are level all together or not at all.
            let starts = if amounts.is_some() { curve.len() - 1 } else { 1 };
            if let Some(tail) = (0..starts).map(|at| &curve[at..]).find(|tail| is_level(tail)) {
                by_knee.entry(tail[0].0.choices[along]).or_default().push(tail);
            }
        }
        let rank = |knee: usize| amounts.as_ref().map(|amounts| amounts[knee]);
        let (knee, tails) =
            by_knee.into_iter().max_by_key(|(knee, tails)| (tails.len(), Reverse(rank(*knee))))?;
        let tail = tails.iter().min_by(|a, b| a[0].1.seconds.total_cmp(&b[0].1.seconds))?;
        let knee = amounts.is_some().then(|| axis.values()[knee].as_str());
        let text = self.explain(axis, knee, tail);
        if curves.len() == 1 && self.sweep.points_each() == axis.values().len() {
            return Some(text);
        }
        let held = self.sweep.values(&tail[0].0).filter(|(other, _)| !other.clashes(axis));
        let held: Vec<_> = held.map(|(other, value)| format!("{}={value}", other.key())).collect();
        let (held, level, all) = (held.join(" "), tails.len(), curves.len());
        Some(format!("{text} (at {held}; {level} of {all} curves level off there)"))
    }

    /// Those with two points or more, on machines where the key has an effect.
    fn curves(&self, workload: usize, along: usize, amounts: Option<&[i128]>) -> Vec<Curve<'_>> {
        let (mut curves, each) = (BTreeMap::<_, Curve>::new(), self.sweep.points_each());
        for index in workload * each..(workload + 1) * each {
            let Some(figures) = self.rows[index].as_ref().and_then(Row::figures) else { continue };
            let point = self.sweep.point(index);
            let mut held = point.choices.clone();
            held.remove(along);
            curves.entry(held).or_default().push((point, figures));
        }
        let axis = &self.sweep.axes()[along];
        let counts = |curve: &Curve| curve.len() > 1 && !self.sweep.is_idle(axis, &curve[0].0);
        let mut curves: Vec<_> = curves.into_values().filter(counts).collect();
        for curve in &mut curves {
            curve.sort_by_key(|(point, _)| amounts.map(|amounts| amounts[point.choices[along]]));
        }
        curves
    }

    /// `tail` is level. It starts at the value `knee`, if the values have an order.
    fn explain(&self, axis: &Axis, knee: Option<&str>, tail: &[(Point, &Figures)]) -> String {
        let (key, (point, last)) = (axis.key(), &tail[tail.len() - 1]);
        let is_sized = |memory: &Memory| key == format!("{memory}.size");
        let (memory, Some(knee)) = (Memory::SCRATCHPADS.into_iter().find(is_sized), knee) else {
            return format!("{key} makes no difference; the bottleneck is {}", last.verdict);
        };
        let level = format!("{key} gains nothing above {knee}");
        let Some((memory, used)) = memory.and_then(|at| last.scratchpads.get_key_value(&at)) else {
            return format!("{level}; the bottleneck is {}", last.verdict);
        };
        let peaks = tail.iter().filter_map(|(_, figures)| figures.scratchpads.get(memory));
        let peak = peaks.map(|used| used.peak_bytes).max().unwrap_or(0);
        let is_spare = share(peak, used.size_bytes) <= FULL;
        let fact = match peak {
            0 => format!("{} is unused", title(*memory)),
            _ if is_spare => format!("{} is unused above {}", title(*memory), kibibytes(peak)),
            _ => level,
        };
        let is_tiled = self.sweep.import(point).source.as_ref().is_ok_and(|it| it.array().is_ok());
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
            Some((other, full)) if is_spare && last.matrix_utilization < SATURATED => {
                format!("{fact}: {} limits the tile, and is {:.0}% full", title(other), 100. * full)
            }
            _ => format!("{fact}; the bottleneck is {}", last.verdict),
        }
    }
}

/// The size of each value, if all are numbers of one kind. Bare numbers may be bytes.
fn amounts(axis: &Axis) -> Option<Vec<i128>> {
    let all: Vec<_> = axis.values().iter().map(|it| Quantity::parse(it)).collect::<Option<_>>()?;
    let kind = |quantity: &Quantity| quantity.base.trim_end_matches('B').to_owned();
    let are_alike = all.iter().all(|quantity| kind(quantity) == kind(&all[0]));
    are_alike.then(|| all.iter().map(|quantity| quantity.amount).collect())
}

fn is_level(tail: &[(Point, &Figures)]) -> bool {
    let first = tail[0].1.seconds;
    // The last point is the likeliest to differ.
    tail.iter().rev().all(|(_, figures)| (figures.seconds - first).abs() <= LEVEL * first)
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
