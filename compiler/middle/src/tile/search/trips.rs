//! Replays a plan's steps through in-order units and rotating buffers.
//!
//! Each loop is replayed only until it settles, and the rest of its trips are extrapolated, so the
//! work depends on the depth of the nest and not on the size of the arrays.

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap};
use tensim_isa::Unit;

use super::estimate::{Busy, CORE, DRAM, PORTS, Priced, PricedStep};
use super::outline::Candidate;
use crate::tile::plan::{Entry, LoopId, MOST_STAGES, SlotId, StepId, body_index};

/// How many trips of a loop are replayed, from the innermost out. Two fill a double buffer, and two
/// more show its period; further out, trips are long and settle at once.
const REPLAYED: [u64; 5] = [4, 4, 2, 2, 2];

/// Working space, kept from one replay to the next.
#[derive(Default)]
pub struct Replayer {
    loops: PrimaryMap<LoopId, Loop>,
    buffers: PrimaryMap<SlotId, Rotation>,
    steps: PrimaryMap<StepId, Operands>,
    /// What the steps read, end to end.
    reads: Vec<Rotation>,
    /// When each resource is next free. For DRAM, when the latest store starts there.
    free: [f64; PORTS],
    /// When each copy of each buffer is [`FULL`] and is [`EMPTY`].
    copies: Vec<[f64; 2]>,
    saved: Vec<[f64; 2]>,
    /// The load on each resource so far, and when the latest step is done.
    loads: Busy,
    last: f64,
    /// For each body, how many trips it has begun.
    begun: Vec<u32>,
    /// A bit for the axis of each loop that is on its last trip.
    ending: u64,
}

const FULL: usize = 0;
const EMPTY: usize = 1;

#[derive(Clone, Copy, Default)]
struct Loop {
    /// Where each stage starts in its body, and where the last ends.
    stages: [u32; MOST_STAGES + 1],
    /// By how many trips the last stage runs behind the first.
    lag: u64,
    /// That of its axis.
    bit: u64,
    /// How many levels of loops lie within it.
    height: usize,
    is_ragged: bool,
}

/// Where a buffer's copies start, and the body whose trips take them in turn.
#[derive(Clone, Copy)]
struct Rotation {
    first: u32,
    copies: u32,
    body: u32,
}

impl Rotation {
    fn current(self, begun: &[u32]) -> usize {
        let trip = begun[self.body as usize];
        let turn = if self.copies <= 2 { trip & (self.copies - 1) } else { trip % self.copies };
        (self.first + turn) as usize
    }
}

struct Operands {
    unit: Unit,
    written: Option<Rotation>,
    reads: Range<usize>,
}

/// What is replayed.
#[derive(Clone, Copy)]
struct Script<'a> {
    bodies: &'a [Vec<Entry>],
    priced: &'a Priced,
}

impl Replayer {
    /// The cycles until all is done.
    pub fn cycles(&mut self, candidate: &Candidate, priced: &Priced) -> f64 {
        let bodies = &candidate.sized.plan.bodies;
        self.prepare(candidate, priced);
        self.entries(&Script { bodies, priced }, &bodies[body_index(None)]);
        self.free.iter().chain(self.copies.as_flattened()).copied().fold(0.0, later)
    }

    fn prepare(&mut self, Candidate { sized, outline, .. }: &Candidate, priced: &Priced) {
        let (plan, mut end) = (sized.plan, 0);
        self.buffers.clear();
        for (slot, buffer) in plan.slots.values().zip(sized.buffers.values()) {
            let (copies, body) = (buffer.copies as u32, body_index(slot.scope) as u32);
            self.buffers.push(Rotation { first: end, copies, body });
            end += copies;
        }
        self.steps.clear();
        self.reads.clear();
        for step in plan.steps.values() {
            let mut buffers = outline.holders(step).iter().map(|it| Some(self.buffers[it.slot()?]));
            let (written, first) = (buffers.next().flatten(), self.reads.len());
            buffers.flatten().for_each(|read| self.reads.push(read));
            self.steps.push(Operands { unit: step.unit, written, reads: first..self.reads.len() });
        }
        self.loops.clear();
        for (id, each) in plan.loops.iter() {
            let (parts, mut stages) = (sized.stages(id), [0; MOST_STAGES + 1]);
            for (at, part) in parts.iter().enumerate() {
                stages[at + 1] = stages[at] + part.len() as u32;
            }
            let (lag, bit) = (parts.len() as u64 - 1, 1 << each.axis.index());
            self.loops.push(Loop { stages, lag, bit, ..Loop::default() });
        }
        priced.lasts.iter().for_each(|last| self.loops[last.of].is_ragged = true);
        for (id, parent) in plan.loops.iter().rev().filter_map(|(id, it)| Some((id, it.parent?))) {
            self.loops[parent].height = self.loops[parent].height.max(self.loops[id].height + 1);
        }
        self.copies.clear();
        self.copies.resize(end as usize, [0.0; 2]);
        self.begun.clear();
        self.begun.resize(plan.bodies.len(), 0);
        (self.free, self.loads, self.last) = Default::default();
    }

    fn entries(&mut self, script: &Script, entries: &[Entry]) {
        for &entry in entries {
            match entry {
                Entry::Step(id) => self.step(script.priced, id),
                Entry::Loop(id) => self.run(script, id),
            }
        }
    }

    // Inlined, it would give every call of `entries` its large frame.
    #[inline(never)]
    fn run(&mut self, script: &Script, id: LoopId) {
        let (Loop { stages, lag, bit, height, is_ragged }, body) =
            (self.loops[id], body_index(Some(id)));
        let (trips, entries) = (script.priced.trips[id], &script.bodies[body][..]);
        let mark = |this: &mut Self, is_last: bool| {
            this.ending = if is_last { this.ending | bit } else { this.ending & !bit };
        };
        // One pass through the loop's code, in which each stage takes its own trip if there is one.
        let pass = |this: &mut Self, number: u64| {
            this.begun[body] += 1;
            this.free[CORE] += script.priced.per_trip;
            if lag == 0 {
                mark(this, number + 1 == trips);
                return this.entries(script, entries);
            }
            for late in (number + 1).saturating_sub(trips) as usize..number.min(lag) as usize + 1 {
                mark(this, number + 1 == trips + late as u64);
                this.begun[body] -= late as u32;
                this.entries(script, &entries[stages[late] as usize..stages[late + 1] as usize]);
                this.begun[body] += late as u32;
            }
        };
        let steady = lag..(trips - u64::from(is_ragged)).max(lag);
        (0..steady.start).for_each(|number| pass(self, number));
        let replayed = REPLAYED.get(height).copied().unwrap_or(1);
        self.extrapolate(steady.clone(), replayed, |this| pass(this, lag));
        (steady.end..trips + lag).for_each(|number| pass(self, number));
        self.begun[body] -= lag as u32;
    }

    fn extrapolate(&mut self, trips: Range<u64>, replayed: u64, mut trip: impl FnMut(&mut Self)) {
        let Some(skipped @ 1..) = (trips.end - trips.start).checked_sub(replayed) else {
            return trips.for_each(|_| trip(self));
        };
        let (settling, measured) = (replayed / 2, replayed - replayed / 2);
        (0..settling).for_each(|_| trip(self));
        let (mark, before, loads, free) = (self.saved.len(), self.last, self.loads, self.free);
        self.saved.extend_from_slice(&self.copies);
        (0..measured).for_each(|_| trip(self));
        let (more, mut period) = (skipped as f64 / measured as f64, self.last - before);
        for (now, then) in self.loads.0.iter_mut().zip(&loads.0) {
            period = later(period, *now - then);
            *now += (*now - then) * more;
        }
        let advance = |times: &mut [f64], saved: &[f64]| {
            for (time, &saved) in times.iter_mut().zip(saved) {
                *time += if *time == saved { 0.0 } else { period * more };
            }
        };
        advance(&mut self.free, &free);
        advance(self.copies.as_flattened_mut(), self.saved[mark..].as_flattened());
        self.saved.truncate(mark);
        self.last += period * more;
    }

    fn step(&mut self, priced: &Priced, id: StepId) {
        let Self { free, loads: Busy(loads), .. } = self;
        let (copies, begun) = (&mut self.copies[..], &self.begun[..]);
        let (PricedStep { price, lasts, ragged, issue }, operands) =
            (&priced.steps[id], &self.steps[id]);
        if price.busy == 0.0 {
            return;
        }
        let mut share = 1.0;
        if ragged & self.ending != 0 {
            let short = priced.lasts[lasts.clone()].iter().filter(|it| it.bit & self.ending != 0);
            share = short.map(|it| it.share).product();
        }
        let (unit, busy, dram) = (operands.unit, price.busy * share, price.dram * share);
        loads[unit as usize] += busy;
        loads[DRAM] += dram;
        loads[PORTS..].iter_mut().zip(&price.ports).for_each(|(sum, load)| *sum += load * share);
        loads[CORE] += issue;
        free[CORE] += issue;

        let reads = || self.reads[operands.reads.clone()].iter().map(|it| it.current(begun));
        let written = operands.written.map(|it| it.current(begun));
        let ready = reads().fold(free[CORE], |ready, at| later(ready, copies[at][FULL]));
        let ready = written.map_or(ready, |at| later(ready, copies[at][EMPTY]));
        let mut end = later(ready, free[unit as usize]) + busy;
        // Loads and stores share DRAM. Loads that follow each other lose a store's whole time, and one
        // that has waited for its buffer loses the time for which the two run together.
        if unit == Unit::Load {
            let together =
                earlier(free[Unit::Store as usize], ready + dram) - later(free[DRAM], ready);
            end = later(end, ready + dram + together);
        } else if unit == Unit::Store {
            free[Unit::Load as usize] += dram;
            free[DRAM] = end - dram;
        }
        free[unit as usize] = end;
        let last = end + price.latency;
        reads().for_each(|at| copies[at][EMPTY] = later(copies[at][EMPTY], last));
        if let Some(at) = written {
            copies[at][FULL] = later(copies[at][FULL], last);
        }
        self.last = last;
    }
}

/// No time is a NaN, and `f64::max` is slower for allowing that.
fn later(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

fn earlier(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}
