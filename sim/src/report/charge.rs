//! Charges each layer however far its instructions advance one core's latest completion time.
//!
//! Scalar instructions have no events. It is enough to know when the core left each layer, which
//! follows from the instructions and the stalls before that point.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tensim_isa::machine::Core;

use crate::timing::Event;

/// Past this many changes of layer without an event, the oldest is settled with the stalls known.
const MAX_EXITS: usize = 1 << 16;

pub(super) struct Charges<'a> {
    core: &'a Core,
    /// Since the last barrier.
    by_layer: FxHashMap<usize, u64>,
    latest: u64,
    core_stalled: u64,
    /// The layer of the last instruction executed.
    current: Option<usize>,
    /// Layers that the core has left, with the instructions executed by then. They wait here
    /// because events lag behind execution.
    exits: VecDeque<(u64, usize)>,
}

impl<'a> Charges<'a> {
    pub fn new(core: &'a Core) -> Self {
        let by_layer = FxHashMap::default();
        Self { core, by_layer, latest: 0, core_stalled: 0, current: None, exits: VecDeque::new() }
    }

    /// Notes that an instruction of `layer` executes after `seq` others.
    pub fn step(&mut self, seq: u64, layer: usize) {
        if let Some(left) = self.current.replace(layer).filter(|&left| left != layer) {
            self.exits.push_back((seq, left));
            if self.exits.len() > MAX_EXITS {
                self.settle(self.exits[0].0);
            }
        }
    }

    pub fn event(&mut self, event: &Event, layer: usize) {
        match event {
            Event::Tensor(execution) => {
                self.settle(execution.seq);
                self.advance(layer, execution.retire);
            }
            Event::Core(stall) => {
                self.settle(stall.seq);
                self.core_stalled += stall.end - stall.start;
            }
            Event::Barrier { .. } => {}
        }
    }

    /// Each layer's cycles from the last barrier until `time`, which is the next or the run's end.
    pub fn close(&mut self, time: u64) -> impl Iterator<Item = (usize, u64)> {
        self.settle(u64::MAX);
        self.advance(self.current.unwrap_or(0), time);
        self.by_layer.drain()
    }

    /// Each layer's cycles since they were last taken, up to instruction `seq`, which follows one of
    /// `layer`. Every earlier event has been heard.
    pub fn take(&mut self, seq: u64, layer: usize) -> impl Iterator<Item = (usize, u64)> {
        self.settle(seq);
        self.advance(layer, self.clock(seq));
        self.by_layer.drain()
    }

    /// The time up to which layers have been charged.
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// The core reaches an instruction after its own time for those before, and its stalls so far.
    pub fn clock(&self, seq: u64) -> u64 {
        core_busy(self.core, seq).saturating_add(self.core_stalled)
    }

    /// Charges the exits that came before instruction `seq`.
    fn settle(&mut self, seq: u64) {
        while let Some(&(executed, layer)) = self.exits.front().filter(|exit| exit.0 <= seq) {
            self.exits.pop_front();
            self.advance(layer, self.clock(executed));
        }
    }

    fn advance(&mut self, layer: usize, time: u64) {
        if time > self.latest {
            *self.by_layer.entry(layer).or_default() += time - self.latest;
            self.latest = time;
        }
    }
}

/// The cycles that the scalar core works to execute so many instructions.
pub(super) fn core_busy(core: &Core, executed: u64) -> u64 {
    executed.saturating_mul(core.issue).saturating_add(core.startup)
}
