//! How long a sized plan takes: its steps replayed through in-order units and rotating buffers.
//!
//! Each loop is replayed only until it settles, and the rest of its trips are extrapolated, so the
//! work depends on the depth of the nest and not on the size of the arrays. Of several cores, it
//! follows the busiest.

use std::ops::Range;

use arrayvec::ArrayVec;
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use tensim_isa::instr::MAX_SOURCES;
use tensim_isa::{Dims, Machine, Memory, Unit};

use super::contention::Contention;
use super::price::{Price, Prices};
use crate::tile::plan::{Entry, Holder, Lens, LoopId, MOST_STAGES, SizedPlan, Step, StepId, body_index};

/// How many trips of a loop are replayed, from the innermost out. Two fill a double buffer, and two
/// more show its period; further out, trips are long and settle at once.
const REPLAYED: [u64; 5] = [4, 4, 2, 2, 2];
/// About how many scalar instructions a loop's trip takes, and an operand that moves with it.
const TRIP_INSTRUCTIONS: f64 = 4.0;
const OPERAND_INSTRUCTIONS: f64 = 2.5;

/// The load on each resource: the five units, DRAM, the scalar core, and each scratchpad's ports.
#[derive(Clone, Copy, Debug, Default)]
pub struct Busy(pub(super) [f64; RESOURCES]);

pub(super) const DRAM: usize = Unit::ALL.len();
pub(super) const CORE: usize = DRAM + 1;
/// Ports only bound a loop's period. Steps are replayed in the program's order, which is not the
/// order in which they reach a port.
pub(super) const PORTS: usize = CORE + 1;
pub(super) const RESOURCES: usize = PORTS + Memory::SCRATCHPADS.len();

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub cycles: f64,
    pub busy: Busy,
    pub cores: u64,
    /// How many tensor instructions a core runs.
    pub(super) steps: f64,
    /// How many bytes cross to or from DRAM.
    pub bytes: f64,
    /// How many contiguous runs a core moves.
    pub(super) runs: f64,
}

impl Busy {
    /// No run is shorter than its busiest resource.
    pub fn most(&self) -> f64 {
        self.0.into_iter().fold(0.0, f64::max)
    }

    fn add(&mut self, step: &Step, price: &Price, issue: f64) {
        self.0[step.unit as usize] += price.busy;
        self.0[DRAM] += price.dram;
        self.0[CORE] += instructions(step) * issue;
        self.0[PORTS..].iter_mut().zip(price.ports).for_each(|(sum, load)| *sum += load);
    }

    pub fn dram(&self) -> f64 {
        self.0[DRAM]
    }

    /// The busiest of the units that compute.
    pub fn compute(&self) -> f64 {
        [Unit::Matrix, Unit::Vector, Unit::Convert]
            .map(|unit| self.0[unit as usize])
            .into_iter()
            .fold(0.0, f64::max)
    }
}

impl Estimate {
    /// What the search minimises. Between plans of nearly equal time, it prefers the one that
    /// moves less data and issues fewer instructions, which saves energy and host time, and the one
    /// with longer runs, since each run risks a bank conflict that no closed form foresees. A further
    /// core must gain a few cycles, and more if it has many instructions.
    pub fn score(&self) -> f64 {
        let others = (self.cores - 1) as f64 * (4.0 + 0.1 * self.steps);
        self.cycles + *W0 * self.busy.dram() + *W1 * self.steps + *W2 * self.runs + others
    }

    /// The score by which tile sizes of one graph are compared. Near ties go to those that keep the
    /// busiest resource waiting less, since that wait is what is least well known.
    pub fn rank(&self) -> f64 {
        self.score() + *W3 * (self.cycles - self.busy.most())
    }
}

/// Working space, kept from one estimate to the next of the same graph.
#[derive(Default)]
pub struct Estimator {
    known: Prices,
    /// For a whole tile, and where in `lasts` its shares for short ones are.
    prices: PrimaryMap<StepId, (Price, Range<usize>)>,
    lasts: Vec<(LoopId, f64)>,
    /// Whether each loop is on a last trip that is short, and whether it has one.
    is_short: SecondaryMap<LoopId, bool>,
    is_ragged: SecondaryMap<LoopId, bool>,
    /// The load on each resource so far.
    loads: Busy,
    /// The core's cycles for each instruction.
    issue: f64,
    /// For each loop, a core's trips, and how many levels of loops lie within it.
    trips: PrimaryMap<LoopId, u64>,
    heights: SecondaryMap<LoopId, u8>,
    /// For one trip of each body.
    per_trip: Vec<Busy>,
    /// When each resource is next free, then when each copy of each buffer is full and is empty.
    times: Vec<f64>,
    saved: Vec<f64>,
    /// How many trips each body has begun.
    begun: Vec<u32>,
    last: f64,
    /// How much longer a load and a store take, as a share of their time in DRAM, for taking turns
    /// with the other. A second copy of their buffer hides that.
    delays: [f64; Unit::ALL.len()],
    /// The cycles of the barrier after the layer.
    barrier: f64,
}

impl Estimator {
    /// An estimate with the busiest resource for its cycles: no more than [`Self::replay`] gives.
    pub fn bound(
        &mut self,
        machine: &Machine,
        contention: &Contention,
        sized: SizedPlan,
        lens: &Lens,
        pack: bool,
    ) -> Estimate {
        let plan = sized.plan;
        self.issue = machine.core.issue as f64;
        self.trips.clear();
        plan.loops.keys().for_each(|id| _ = self.trips.push(sized.share(id)));
        let shared: Dims<_> = sized.shared_loops().collect();
        let cores = shared.iter().map(|&id| sized.cores(id)).product();
        self.barrier = if cores > 1 { contention.barrier } else { 0.0 };
        self.prices.clear();
        self.lasts.clear();
        self.is_ragged.clear();
        self.per_trip.clear();
        self.per_trip.resize(plan.bodies.len(), Busy::default());
        let mut total = Estimate { cores, ..Estimate::default() };
        for step in plan.steps.values() {
            let (idle, first) = (sized.is_idle(step), self.lasts.len());
            let price = match idle {
                true => Price::default(),
                false => sized.price(machine, step, lens, pack, &mut self.known, &mut self.lasts),
            };
            let price = match price.bytes > 0.0 {
                true => contention.apply(price, sized.crowd(step, &shared)),
                false => price,
            };
            self.prices.push((price, first..self.lasts.len()));
            if !idle {
                let mut mean = 1.0;
                for &(id, last) in &self.lasts[first..] {
                    self.is_ragged[id] = true;
                    mean *= 1.0 - (1.0 - last) / self.trips[id] as f64;
                }
                let price = price * mean;
                self.per_trip[body_index(step.scope)].add(step, &price, self.issue);
                let times: f64 =
                    plan.enclosing(step.scope).map(|id| self.trips[id] as f64).product();
                total.steps += times;
                total.bytes += times * price.bytes;
                total.runs += times * price.runs;
            }
        }
        for (id, each) in plan.loops.iter().rev() {
            self.per_trip[body_index(Some(id))].0[CORE] += TRIP_INSTRUCTIONS * self.issue;
            let inner = self.per_trip[body_index(Some(id))].0;
            for (outer, inner) in self.per_trip[body_index(each.parent)].0.iter_mut().zip(inner) {
                *outer += inner * self.trips[id] as f64;
            }
        }
        let busy = self.per_trip[0];
        Estimate { cycles: busy.most() + self.barrier, busy, ..total }
    }

    /// Completes the estimate that [`Self::bound`] has just returned.
    pub fn replay(&mut self, sized: SizedPlan, bound: Estimate) -> Estimate {
        self.times.clear();
        self.times.resize(RESOURCES + 2 * MOST_STAGES * sized.plan.slots.len(), 0.0);
        self.begun.clear();
        self.begun.resize(sized.plan.bodies.len(), 0);
        self.last = 0.0;
        for (unit, other) in [(Unit::Load, Unit::Store), (Unit::Store, Unit::Load)] {
            let others = bound.busy.0[other as usize].min(bound.busy.dram());
            self.delays[unit as usize] = *W4 * others / bound.cycles.max(1.0);
        }
        self.heights.clear();
        for (id, each) in sized.plan.loops.iter().rev() {
            if let Some(parent) = each.parent {
                self.heights[parent] = self.heights[parent].max(self.heights[id] + 1);
            }
        }
        self.entries(sized, sized.plan.body(None));
        let end = self.times.iter().copied().fold(0.0, f64::max) + self.barrier;
        Estimate { cycles: end.max(bound.cycles), ..bound }
    }

    fn entries(&mut self, sized: SizedPlan, entries: &[Entry]) {
        for &entry in entries {
            match entry {
                Entry::Step(index) => self.step(sized, index),
                Entry::Loop(id) => self.run(sized, id),
            }
        }
    }

    fn run(&mut self, sized: SizedPlan, id: LoopId) {
        let (stages, body) = (sized.stages(id), body_index(Some(id)));
        let (trips, lag) = (self.trips[id], stages.len() as u64 - 1);
        // One pass through the loop's code, in which each stage takes its own trip if there is one.
        let pass = |this: &mut Self, number: u64| {
            this.begun[body] += 1;
            this.times[CORE] += TRIP_INSTRUCTIONS * this.issue;
            for late in (number + 1).saturating_sub(trips)..=number.min(lag) {
                this.is_short[id] = number - late + 1 == trips;
                this.begun[body] -= late as u32;
                this.entries(sized, stages[late as usize]);
                this.begun[body] += late as u32;
            }
        };
        let steady = lag..(trips - u64::from(self.is_ragged[id])).max(lag);
        (0..steady.start).for_each(|number| pass(self, number));
        self.extrapolate(id, steady.end - steady.start, |this| pass(this, lag));
        (steady.end..trips + lag).for_each(|number| pass(self, number));
        self.begun[body] -= lag as u32;
    }

    fn extrapolate(&mut self, id: LoopId, trips: u64, mut trip: impl FnMut(&mut Self)) {
        let replayed = REPLAYED.get(usize::from(self.heights[id])).copied().unwrap_or(1);
        if trips <= replayed {
            return (0..trips).for_each(|_| trip(self));
        }
        let (settling, measured) = (replayed / 2, replayed - replayed / 2);
        (0..settling).for_each(|_| trip(self));
        let (mark, before, loads) = (self.saved.len(), self.last, self.loads);
        self.saved.extend_from_slice(&self.times);
        (0..measured).for_each(|_| trip(self));
        let (more, mut period) = ((trips - replayed) as f64 / measured as f64, self.last - before);
        for (now, then) in self.loads.0.iter_mut().zip(loads.0) {
            period = period.max(*now - then);
            *now += (*now - then) * more;
        }
        for (time, saved) in self.times.iter_mut().zip(self.saved.drain(mark..)) {
            if *time != saved {
                *time += period * more;
            }
        }
        self.last += period * more;
    }

    fn step(&mut self, sized: SizedPlan, index: StepId) {
        let (step, (whole, lasts)) = (&sized.plan.steps[index], &self.prices[index]);
        if whole.busy == 0.0 {
            return;
        }
        let short = self.lasts[lasts.clone()].iter().filter(|it| self.is_short[it.0]);
        let price = short.fold(*whole, |price, &(_, share)| price * share);
        self.loads.add(step, &price, self.issue);
        // The index of when the current copy of a buffer is full; the next says when it is empty.
        let full = |holder| match holder {
            Holder::Slot(slot) => {
                let trip = self.begun[body_index(sized.plan.slots[slot].scope)];
                let copy = (trip % sized.buffers[slot].copies as u32) as usize;
                Some(RESOURCES + 2 * (MOST_STAGES * slot.index() + copy))
            }
            Holder::Array(_) => None,
        };
        let written = full(step.operands[0].holder);
        let mut reads = ArrayVec::<usize, MAX_SOURCES>::new();
        self.times[CORE] += instructions(step) * self.issue;
        let mut start = self.times[step.unit as usize].max(self.times[CORE]);
        for operand in &step.operands[1..] {
            if let Some(read) = full(operand.holder) {
                reads.push(read);
                start = start.max(self.times[read]);
            }
        }
        if let Some(written) = written {
            start = start.max(self.times[written + 1]);
        }
        let end = start + price.busy;
        let done = end + price.latency + price.dram * self.delays[step.unit as usize];
        for &read in &reads {
            self.times[read + 1] = self.times[read + 1].max(done);
        }
        if let Some(written) = written {
            self.times[written] = self.times[written].max(done);
        }
        self.times[step.unit as usize] = end;
        if step.unit == Unit::Store {
            // Loads and stores share DRAM, so the loads that follow lose this time.
            self.times[Unit::Load as usize] += price.dram;
        }
        self.last = done;
    }
}

/// About how many the core executes for a step, with those that set its descriptors.
fn instructions(step: &Step) -> f64 {
    1.0 + OPERAND_INSTRUCTIONS * step.operands.len() as f64 / 2.0
}
static W0: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| crate::knob("W0", 0.05));
static W1: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| crate::knob("W1", 2.0));
static W2: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| crate::knob("W2", 0.25));
static W3: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| crate::knob("W3", 0.05));
static W4: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| crate::knob("W4", 1.0));
