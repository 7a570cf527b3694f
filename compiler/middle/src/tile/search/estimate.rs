//! How long a sized plan takes: its steps replayed through in-order units and rotating buffers.
//!
//! Each loop is replayed only until it settles, and the rest of its trips are extrapolated, so the
//! work depends on the depth of the nest and not on the size of the arrays. Of several cores, it
//! follows the busiest.

use arrayvec::ArrayVec;
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use tensim_isa::instr::MAX_SOURCES;
use tensim_isa::{Dims, Machine, Memory, Unit};

use super::contention::Contention;
use super::price::{Price, Prices};
use crate::tile::plan::{Entry, Holder, Lens, LoopId, SizedPlan, Step, StepId, body_index};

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
        self.cycles + 0.05 * self.busy.dram() + 2.0 * self.steps + 0.25 * self.runs + others
    }

    /// The score by which tile sizes of one graph are compared. Near ties go to those that keep the
    /// busiest resource waiting less, since mean prices understate the first tile's wait.
    pub fn rank(&self) -> f64 {
        self.score() + 0.05 * (self.cycles - self.busy.most())
    }
}

/// Working space, kept from one estimate to the next of the same graph.
#[derive(Default)]
pub struct Estimator {
    known: Prices,
    prices: PrimaryMap<StepId, Price>,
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
    begun: Vec<u64>,
    last: f64,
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
        self.per_trip.clear();
        self.per_trip.resize(plan.bodies.len(), Busy::default());
        let mut total = Estimate { cores, ..Estimate::default() };
        for step in plan.steps.values() {
            let idle = sized.is_idle(step);
            let price = match idle {
                true => Price::default(),
                false => sized.price(machine, step, lens, pack, &mut self.known),
            };
            let price = match price.bytes > 0.0 {
                true => contention.apply(price, sized.crowd(step, &shared)),
                false => price,
            };
            self.prices.push(price);
            if !idle {
                let busy = &mut self.per_trip[body_index(step.scope)].0;
                busy[step.unit as usize] += price.busy;
                busy[DRAM] += price.dram;
                busy[CORE] += instructions(step) * self.issue;
                busy[PORTS..].iter_mut().zip(price.ports).for_each(|(sum, load)| *sum += load);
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
        self.times.resize(RESOURCES + 4 * sized.plan.slots.len(), 0.0);
        self.begun.clear();
        self.begun.resize(sized.plan.bodies.len(), 0);
        self.last = 0.0;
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
        let (early, late) = sized.parts(id);
        let mut is_first = true;
        self.extrapolate(id, |this| {
            this.begun[body_index(Some(id))] += 1;
            this.times[CORE] += TRIP_INSTRUCTIONS * this.issue;
            this.entries(sized, early);
            if !std::mem::take(&mut is_first) && !late.is_empty() {
                this.begun[body_index(Some(id))] -= 1;
                this.entries(sized, late);
                this.begun[body_index(Some(id))] += 1;
            }
        });
        self.entries(sized, late);
        let lost = self.ragged_loss(sized, id);
        if lost > 0.0 {
            self.times.iter_mut().for_each(|time| *time += lost);
            self.last += lost;
        }
    }

    /// Prices are means over a loop's trips, which hides that a short last tile is soon computed,
    /// while the first of the next round takes its full time to load. This is the gap between them.
    fn ragged_loss(&self, sized: SizedPlan, id: LoopId) -> f64 {
        let ((extent, tile), trips) = (sized.cut(id), self.trips[id] as f64);
        let comes_round = sized.plan.loops[id].parent.is_some() && sized.cores(id) == 1;
        if extent % tile == 0 || self.heights[id] > 0 || !comes_round {
            return 0.0;
        }
        let (last, busy) =
            ((extent % tile) as f64 / tile as f64, self.per_trip[body_index(Some(id))]);
        let [compute, load] = [busy.compute(), busy.0[Unit::Load as usize]]
            .map(|mean| mean * trips / (trips - 1.0 + last));
        compute.min(load) - last * compute.max(load)
    }

    fn extrapolate(&mut self, id: LoopId, mut trip: impl FnMut(&mut Self)) {
        let trips = self.trips[id];
        let replayed = REPLAYED.get(usize::from(self.heights[id])).copied().unwrap_or(1);
        if trips <= replayed {
            return (0..trips).for_each(|_| trip(self));
        }
        let (settling, measured) = (replayed / 2, replayed - replayed / 2);
        (0..settling).for_each(|_| trip(self));
        let (mark, before) = (self.saved.len(), self.last);
        self.saved.extend_from_slice(&self.times);
        (0..measured).for_each(|_| trip(self));
        let period = ((self.last - before) / measured as f64)
            .max(self.per_trip[body_index(Some(id))].most());
        let rest = period * (trips - replayed) as f64;
        for (time, saved) in self.times.iter_mut().zip(self.saved.drain(mark..)) {
            if *time != saved {
                *time += rest;
            }
        }
        self.last += rest;
    }

    fn step(&mut self, sized: SizedPlan, index: StepId) {
        let (step, price) = (&sized.plan.steps[index], self.prices[index]);
        if price.busy == 0.0 {
            return;
        }
        // The index of when the current copy of a buffer is full; the next says when it is empty.
        let full = |holder| match holder {
            Holder::Slot(slot) => {
                let trip = self.begun[body_index(sized.plan.slots[slot].scope)];
                let copy = trip & (sized.buffers[slot].copies - 1);
                Some(RESOURCES + 4 * slot.index() + 2 * copy as usize)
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
        let (end, done) = (start + price.busy, start + price.busy + price.latency);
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
