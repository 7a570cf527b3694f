//! Replays a plan's steps through in-order units and rotating buffers.
//!
//! Each loop is replayed only until it settles, and the rest of its trips are extrapolated, so the
//! work depends on the depth of the nest and not on the size of the arrays.

use std::ops::Range;

use arrayvec::ArrayVec;
use cranelift_entity::{EntityRef, PrimaryMap};
use tensim_isa::Unit;
use tensim_isa::instr::MAX_SOURCES;

use super::estimate::{Busy, CORE, DRAM, PORTS, Priced, RESOURCES};
use super::outline::{Brief, Candidate};
use crate::tile::plan::{Entry, KernelPlan, LoopId, MOST_STAGES, SlotId, StepId, body_index};

/// How many trips of a loop are replayed, from the innermost out. Two fill a double buffer, and two
/// more show its period; further out, trips are long and settle at once.
const REPLAYED: [u64; 5] = [4, 4, 2, 2, 2];

/// Working space, kept from one replay to the next.
#[derive(Default)]
pub struct Replayer {
    loops: PrimaryMap<LoopId, Loop>,
    buffers: PrimaryMap<SlotId, Rotation>,
    steps: PrimaryMap<StepId, Operands>,
    /// When each resource is next free, then when each copy of each buffer is full and is empty.
    /// For DRAM, when the latest store starts there.
    times: Vec<f64>,
    saved: Vec<f64>,
    /// The load on each resource so far, and when the latest step is done.
    loads: Busy,
    last: f64,
    /// For each body, how many trips it has begun, and whether this is a loop's last.
    begun: Vec<u32>,
    is_last: Vec<bool>,
}

#[derive(Clone, Default)]
struct Loop {
    /// Where each stage ends in its body.
    stages: ArrayVec<usize, MOST_STAGES>,
    /// How many levels of loops lie within it.
    height: usize,
    is_ragged: bool,
}

/// Where the times of a buffer's copies start, and the body whose trips take them in turn.
#[derive(Clone, Copy)]
struct Rotation {
    first: u32,
    copies: u32,
    body: u32,
}

struct Operands {
    unit: Unit,
    written: Option<Rotation>,
    read: ArrayVec<Rotation, MAX_SOURCES>,
}

impl Replayer {
    /// The cycles until all is done.
    pub fn cycles(&mut self, candidate: &Candidate, priced: &Priced) -> f64 {
        let plan = candidate.sized.plan;
        self.prepare(candidate, priced);
        self.entries(plan, priced, plan.body(None));
        self.times.iter().copied().fold(0.0, f64::max)
    }

    fn prepare(&mut self, Candidate { sized, outline, .. }: &Candidate, priced: &Priced) {
        let (plan, mut end) = (sized.plan, RESOURCES as u32);
        self.buffers.clear();
        for (slot, buffer) in plan.slots.values().zip(sized.buffers.values()) {
            let (copies, body) = (buffer.copies as u32, body_index(slot.scope) as u32);
            self.buffers.push(Rotation { first: end, copies, body });
            end += 2 * copies;
        }
        self.steps.clear();
        for step in plan.steps.values() {
            let mut buffers = outline.holders(step).iter().map(|it| Some(self.buffers[it.slot()?]));
            let (written, read) = (buffers.next().flatten(), buffers.flatten().collect());
            self.steps.push(Operands { unit: step.unit, written, read });
        }
        self.loops.clear();
        for id in plan.loops.keys() {
            let ends = sized.stages(id).into_iter().scan(0, |end, stage| {
                *end += stage.len();
                Some(*end)
            });
            self.loops.push(Loop { stages: ends.collect(), ..Loop::default() });
        }
        priced.lasts.iter().for_each(|&(id, _)| self.loops[id].is_ragged = true);
        for (id, parent) in plan.loops.iter().rev().filter_map(|(id, it)| Some((id, it.parent?))) {
            self.loops[parent].height = self.loops[parent].height.max(self.loops[id].height + 1);
        }
        self.times.clear();
        self.times.resize(end as usize, 0.0);
        self.begun.clear();
        self.begun.resize(plan.bodies.len(), 0);
        self.is_last.resize(plan.bodies.len(), false);
        (self.loads, self.last) = Default::default();
    }

    fn entries(&mut self, plan: &KernelPlan<Brief>, priced: &Priced, entries: &[Entry]) {
        for &entry in entries {
            match entry {
                Entry::Step(id) => self.step(priced, id),
                Entry::Loop(id) => self.run(plan, priced, id),
            }
        }
    }

    fn run(&mut self, plan: &KernelPlan<Brief>, priced: &Priced, id: LoopId) {
        let (Loop { stages, height, is_ragged }, body) =
            (self.loops[id].clone(), body_index(Some(id)));
        let (trips, lag) = (priced.trips[id], stages.len() as u64 - 1);
        // One pass through the loop's code, in which each stage takes its own trip if there is one.
        let pass = |this: &mut Self, number: u64| {
            this.begun[body] += 1;
            this.times[CORE] += priced.per_trip;
            for late in (number + 1).saturating_sub(trips) as usize..number.min(lag) as usize + 1 {
                let start = late.checked_sub(1).map_or(0, |before| stages[before]);
                this.is_last[body] = number + 1 == trips + late as u64;
                this.begun[body] -= late as u32;
                this.entries(plan, priced, &plan.bodies[body][start..stages[late]]);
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
        let (mark, before, loads) = (self.saved.len(), self.last, self.loads);
        self.saved.extend_from_slice(&self.times);
        (0..measured).for_each(|_| trip(self));
        let (more, mut period) = (skipped as f64 / measured as f64, self.last - before);
        for (now, then) in self.loads.0.iter_mut().zip(loads.0) {
            period = later(period, *now - then);
            *now += (*now - then) * more;
        }
        for (time, &saved) in self.times.iter_mut().zip(&self.saved[mark..]) {
            *time += if *time == saved { 0.0 } else { period * more };
        }
        self.saved.truncate(mark);
        self.last += period * more;
    }

    fn step(&mut self, priced: &Priced, id: StepId) {
        let Self { times, begun, loads, .. } = self;
        let (step, Operands { unit, written, read }) = (&priced.steps[id], &self.steps[id]);
        if step.price.busy == 0.0 {
            return;
        }
        let short =
            priced.lasts[step.lasts.clone()].iter().filter(|it| self.is_last[it.0.index() + 1]);
        let share: f64 = short.map(|it| it.1).product();
        let (unit, busy, dram) = (*unit, step.price.busy * share, step.price.dram * share);
        loads.0[unit as usize] += busy;
        loads.0[DRAM] += dram;
        loads.0[PORTS..]
            .iter_mut()
            .zip(step.price.ports)
            .for_each(|(sum, load)| *sum += load * share);

        // The index of when the current copy of a buffer is full. The next says when it is empty.
        let full = |it: &Rotation| {
            let trip = begun[it.body as usize];
            (it.first + 2 * if it.copies <= 2 { trip & (it.copies - 1) } else { trip % it.copies })
                as usize
        };
        times[CORE] += step.issue;
        loads.0[CORE] += step.issue;
        let ready = read.iter().fold(times[CORE], |ready, it| later(ready, times[full(it)]));
        let ready = written.iter().fold(ready, |ready, it| later(ready, times[full(it) + 1]));
        let mut end = later(ready, times[unit as usize]) + busy;
        // Loads and stores share DRAM. Loads that follow each other lose a store's whole time, and one
        // that has waited for its buffer loses the time for which the two run together.
        if unit == Unit::Load {
            let together =
                times[Unit::Store as usize].min(ready + dram) - later(times[DRAM], ready);
            end = later(end, ready + dram + together);
        } else if unit == Unit::Store {
            times[Unit::Load as usize] += dram;
            times[DRAM] = end - dram;
        }
        times[unit as usize] = end;
        self.last = end + step.price.latency;
        for at in read.iter().map(|it| full(it) + 1).chain(written.iter().map(full)) {
            times[at] = later(times[at], self.last);
        }
    }
}

/// No time is a NaN, and `f64::max` is slower for allowing that.
fn later(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
