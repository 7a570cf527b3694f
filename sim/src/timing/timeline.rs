//! The scalar core: takes instructions in program order, and waits where it has to.

use tensim_isa::cost::{self, Walk};
use tensim_isa::instr::Access;
use tensim_isa::{Descriptor, Machine, Memory, Op, Unit};

use super::dma::Dma;
use super::hazard::Uses;
use super::units::{Job, Moment, Units};
use super::{Blocker, Cause, CoreStall, Event};
use crate::Step;

/// The most events that are held back to keep program order, so that memory stays flat.
const BACKLOG: usize = 1 << 14;

/// Times one run of a program.
///
/// An event reaches the listener once its times are certain, which may be some steps later.
pub struct Timeline {
    machine: Machine,
    units: Units,
    /// When the core reaches the next instruction, and how many came before it.
    now: u64,
    seq: u64,
}

impl Timeline {
    pub fn new(machine: &Machine) -> Self {
        Self::with(machine, Dma::new(machine, true))
    }

    /// Simulates every transfer, however long the run. The shortcut is tested against this.
    pub fn without_shortcut(machine: &Machine) -> Self {
        Self::with(machine, Dma::new(machine, false))
    }

    fn with(machine: &Machine, dma: Dma) -> Self {
        let (units, now) = (Units::new(dma), machine.core.startup);
        Self { machine: machine.clone(), units, now, seq: 0 }
    }

    #[inline]
    pub fn step(&mut self, pc: usize, step: Step, listener: &mut dyn FnMut(&Event)) {
        if !matches!(step, Step::Scalar) {
            self.reach_units(pc, step, listener);
        }
        self.now = self.now.saturating_add(self.machine.core.issue);
        self.seq += 1;
    }

    /// Emits the remaining events, and returns the cycle at which the last instruction retires.
    pub fn finish(mut self, listener: &mut dyn FnMut(&Event)) -> u64 {
        let retired = self.units.await_all();
        self.units.emit(0, listener);
        // The core does not wait for a scalar store, so DRAM may still be busy with one.
        self.now.max(retired.time).max(self.units.dram_free())
    }

    fn reach_units(&mut self, pc: usize, step: Step, listener: &mut dyn FnMut(&Event)) {
        self.units.catch_up(self.now);
        match step {
            Step::Scalar => {}
            Step::Access { place, write } => self.access(pc, place, write),
            Step::Sync => {
                let retired = self.units.await_all();
                self.stall(pc, Cause::Data, retired);
            }
            Step::Tensor(op) => self.issue(pc, op),
        }
        self.units.emit(BACKLOG, listener);
    }

    fn issue(&mut self, pc: usize, op: &Op) {
        let (unit, reached) = (op.unit, self.now);
        let mut issue = Moment { time: reached, after: None };
        if self.units.occupied(unit) as u64 >= self.machine.pipeline(unit).queue {
            issue = issue.later(self.units.await_retirement(unit, 0));
            self.stall(pc, Cause::Queue, issue);
            self.units.catch_up(self.now);
        }
        let (mut cost, mut link) = (cost::cycles(&self.machine, op), None);
        let dram = op.in_dram().map(|end| (Walk::of(end), end.access));
        if let Some((walk, access)) = &dram {
            let engine = cost::dram::engine_cycles(&self.machine.dram, walk);
            cost.busy = cost.busy.max(engine.saturating_mul(access.passes().len() as u64));
            link = cost::dram::link_cycles(&self.machine, op, walk);
        }
        let who = Blocker { seq: self.seq, pc, unit };
        self.units.issue(Job { who, cost, dram, link, reached, issue }, Uses::of(op));
    }

    fn access(&mut self, pc: usize, place: &Descriptor, write: bool) {
        let access = if write { Access::Write } else { Access::Read };
        let hazards = self.units.hazards(&Uses::new([(place, access)]), None);
        let mut clear = Moment::default();
        for (unit, hazard) in Unit::ALL.into_iter().zip(hazards) {
            if let Some((place, _)) = hazard {
                clear = clear.later(self.units.await_retirement(unit, place));
            }
        }
        let cause = if write { Cause::Buffer } else { Cause::Data };
        self.stall(pc, cause, clear);
        if place.memory == Memory::Dram {
            let (turn, cost) = self.units.access_dram(pc, &Walk::new(place), access, self.now);
            let wait = if write { 0 } else { cost.busy.saturating_add(cost.latency) };
            self.stall(pc, Cause::Dram, Moment { time: turn.time.saturating_add(wait), ..turn });
        } else {
            let time = self.now.saturating_add(self.machine.core.access);
            self.stall(pc, cause, Moment { time, after: None });
        }
    }

    fn stall(&mut self, pc: usize, cause: Cause, until: Moment) {
        if until.time > self.now {
            let (seq, start, end, blocker) = (self.seq, self.now, until.time, until.after);
            self.units.record(Event::Core(CoreStall { seq, pc, start, end, cause, blocker }));
            self.now = end;
        }
    }
}
