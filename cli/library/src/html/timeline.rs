//! The tracks of a run as the page reads them: rows of numbers, which share their labels.

use std::collections::BTreeMap;

use serde::Serialize;
use tensim_isa::Unit;
use tensim_sim::report::{Slice, Track, Tracks};

use crate::Program;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Timeline {
    cores: Vec<Core>,
    labels: Vec<Label>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Core {
    layers: Vec<PackedSlice>,
    /// The units and the scalar core, by name.
    lanes: Vec<(&'static str, Vec<PackedSlice>)>,
}

/// The idle cycles before a slice, its length, its label and its count, and then its busy
/// cycles and its stalls, but for those at the end that are 0. `page/timeline.js` unpacks it.
type PackedSlice = Vec<u64>;

/// A mnemonic, the index of a layer, and a line or else 0.
type Label = (String, u32, u32);

impl Timeline {
    pub fn new(program: &Program, tracks: &[Tracks]) -> Self {
        let code = program.code();
        let (mut labels, mut indices) = (Vec::new(), BTreeMap::new());
        let mut label = |pc: usize| {
            let origin = code.origins.get(pc).copied().unwrap_or_default();
            let mnemonic = code.code.get(pc).map(|it| it.mnemonic().to_string());
            let label = (mnemonic.unwrap_or_default(), origin.layer, origin.line);
            *indices.entry(label).or_insert_with_key(|label: &Label| {
                labels.push(label.clone());
                labels.len() as u64 - 1
            })
        };
        let mut rows = |track: &Track| {
            let mut time = 0;
            let row = |&Slice { start, end, count, pc, busy, stalls }: &Slice| {
                let gap = start - std::mem::replace(&mut time, end);
                let stalls = stalls.by_cause();
                let kept = stalls.iter().rposition(|&cycles| cycles > 0).map_or(0, |last| last + 1);
                [&[gap, end - start, label(pc), count, busy], &stalls[..kept]].concat()
            };
            track.slices().iter().map(row).collect()
        };
        let core = |tracks: &Tracks| {
            let units = Unit::ALL.into_iter().map(Unit::name).zip(&tracks.units);
            let lanes =
                units.chain([("core", &tracks.core)]).map(|(name, track)| (name, rows(track)));
            Core { lanes: lanes.collect(), layers: rows(&tracks.layers) }
        };
        Self { cores: tracks.iter().map(core).collect(), labels }
    }
}
