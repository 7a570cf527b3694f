//! What each unit did when, in bounded memory, for a page to draw.
//!
//! A track holds each instruction until it is full. Then it cuts time into cells, twice as long each
//! time, and merges the neighbours that lie in one cell. No cycle is lost that way, and an
//! instruction that is longer than a cell stays as it is.

use std::mem;

use tensim_isa::Unit;

use super::Stalls;
use super::tally::Effort;
use crate::timing::Event;

/// The most slices of a track. Beyond so many cores, their tracks share what those would have.
pub const MAX_SLICES: usize = 1 << 13;
const CORES_IN_FULL: usize = 4;

/// An instruction with the stalls that led up to it, or several such in a row.
///
/// A single one has its stalls in the order of [`Cause::ALL`](crate::timing::Cause::ALL), and is
/// then busy until `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slice {
    pub start: u64,
    pub end: u64,
    /// How many were merged into it, or 1.
    pub count: u64,
    /// Of several, that of a long one.
    pub pc: usize,
    pub busy: u64,
    pub stalls: Stalls,
}

impl Slice {
    fn new(pc: usize, start: u64, end: u64, stalls: Stalls) -> Self {
        Self { start, end, count: 1, pc, busy: end - start - stalls.total(), stalls }
    }

    /// Takes `next` in, if both lie in one cell of `1 << shift` cycles.
    fn absorb(&mut self, next: &Self, shift: u32) -> bool {
        let fits = self.start >> shift == (next.end - 1) >> shift;
        if fits {
            if next.end - next.start > self.end - self.start {
                self.pc = next.pc;
            }
            self.end = next.end;
            self.count += next.count;
            self.busy += next.busy;
            self.stalls += next.stalls;
        }
        fits
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Track {
    slices: Vec<Slice>,
    most: usize,
    shift: u32,
}

impl Track {
    /// In the order of time. None is empty, and none overlaps another.
    pub fn slices(&self) -> &[Slice] {
        &self.slices
    }

    fn push(&mut self, slice: Slice) {
        if slice.start == slice.end {
            return;
        }
        if !self.slices.last_mut().is_some_and(|last| last.absorb(&slice, self.shift)) {
            self.slices.push(slice);
        }
        while self.slices.len() > self.most {
            self.shift += 1;
            self.slices.dedup_by(|next, last| last.absorb(next, self.shift));
        }
    }
}

/// Those of one core.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracks {
    /// In the order of [`Unit::ALL`].
    pub units: [Track; Unit::ALL.len()],
    /// A slice is a stall at `pc`, and the core's work up to the next stall.
    pub core: Track,
    /// A slice is a stretch in which the layer of `pc` advanced the latest completion time.
    pub layers: Track,
}

/// Folds the events into [`Tracks`].
pub(super) struct Tracker {
    tracks: Tracks,
    /// The core's last slice, whose end only its next stall tells.
    core: Slice,
    /// The last slice of the layers, which may still grow, and its layer.
    stretch: (Slice, Option<usize>),
    /// The cycles that have been extrapolated, by which the tracks are ahead of the events.
    ahead: u64,
}

impl Tracker {
    /// For one of so many cores.
    pub fn new(cores: usize) -> Self {
        let most = MAX_SLICES * CORES_IN_FULL / cores.max(CORES_IN_FULL);
        let track = || Track { slices: vec![], most, shift: 0 };
        let tracks = Tracks { units: Unit::ALL.map(|_| track()), core: track(), layers: track() };
        Self { tracks, core: Slice::default(), stretch: Default::default(), ahead: 0 }
    }

    pub fn event(&mut self, event: &Event, layer: usize) {
        let (stalls, ahead) = (Stalls::of(event), self.ahead);
        let shown = |time: u64| time.saturating_add(ahead);
        match event {
            Event::Tensor(execution) => {
                let start = shown(execution.start - stalls.total());
                let slice = Slice::new(execution.pc, start, shown(execution.end), stalls);
                self.tracks.units[execution.unit as usize].push(slice);
                self.advance(execution.pc, layer, shown(execution.retire));
            }
            Event::Core(stall) => {
                self.close_core(shown(stall.start));
                self.core = Slice::new(stall.pc, shown(stall.start), shown(stall.end), stalls);
            }
            Event::Barrier { .. } => {}
        }
    }

    /// Puts what was extrapolated into each track as one merged slice. `pcs` has an instruction for
    /// each unit, and `layers` each layer with an instruction and its cycles.
    pub fn extrapolated(
        &mut self,
        (effort, core_busy): (&Effort, u64),
        pcs: [usize; Unit::ALL.len()],
        layers: &[(usize, usize, u64)],
    ) {
        let cycles: u64 = layers.iter().map(|&(.., cycles)| cycles).sum();
        let merged = |start: u64, pc, count, busy, stalls| Slice {
            start,
            end: start + cycles,
            count,
            pc,
            busy,
            stalls,
        };
        for (unit, track) in self.tracks.units.iter_mut().enumerate() {
            let (start, count) = (track.slices.last().map_or(0, |it| it.end), effort.issued[unit]);
            if count > 0 {
                track.push(merged(start, pcs[unit], count, effort.busy[unit], effort.stalls[unit]));
            }
        }
        let Slice { end, pc, .. } = self.core;
        self.close_core(end);
        self.tracks.core.push(merged(end, pc, effort.executed, core_busy, effort.core_stalls));
        self.core = Slice::new(pc, end + cycles, end + cycles, Stalls::default());
        for &(layer, pc, cycles) in layers {
            self.advance(pc, layer, self.stretch.0.end + cycles);
        }
        self.ahead += cycles;
    }

    /// The core worked or stalled until cycle `halted` of the events.
    pub fn finish(mut self, halted: u64) -> Tracks {
        self.close_core(halted.saturating_add(self.ahead));
        self.tracks.layers.push(self.stretch.0);
        self.tracks
    }

    fn close_core(&mut self, end: u64) {
        let Slice { pc, start, stalls, .. } = self.core;
        self.tracks.core.push(Slice::new(pc, start, end.max(self.core.end), stalls));
    }

    fn advance(&mut self, pc: usize, layer: usize, time: u64) {
        let (stretch, current) = &mut self.stretch;
        if time <= stretch.end {
            return;
        }
        let goes_on = current.replace(layer) == Some(layer);
        let start = if goes_on { stretch.start } else { stretch.end };
        let before = mem::replace(stretch, Slice::new(pc, start, time, Stalls::default()));
        if !goes_on {
            self.tracks.layers.push(before);
        }
    }
}
