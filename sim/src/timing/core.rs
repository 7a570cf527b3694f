//! One scalar core: takes instructions in program order, and waits where it has to.
//!
//! It runs ahead of the memory system until it needs to know when an untimed instruction retires.
//! It then keeps what it [waits](Wait) for, and is [resumed](Core::resume) as its turns are taken.

use tensim_isa::cost::Walk;
use tensim_isa::instr::Access;
use tensim_isa::{Descriptor, Machine, Memory, Op, Unit};

use super::agenda::{Agenda, Turn};
use super::hazard::Uses;
use super::job::{Job, Moment};
use super::memory::{MemorySystem, Transfer};
use super::units::{Hazards, Units};
use super::{Blocker, Cause, CoreStall, Event};
use crate::Step;

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Wait {
    /// For a place in a queue.
    Queue(Job, Uses),
    /// For the instructions that a scalar access conflicts with, and then for DRAM if it goes there.
    Conflicts {
        hazards: Hazards,
        write: bool,
        transfer: Option<Transfer>,
    },
    Dram {
        transfer: Transfer,
        write: bool,
    },
    /// For all its instructions to retire.
    Drain {
        is_barrier: bool,
    },
    OtherCores,
    /// For ever: it has ended.
    Halted,
}

pub(super) struct Core<'a> {
    machine: &'a Machine,
    number: usize,
    pub units: Units,
    /// When it reaches or reached its current instruction, and how many came before that.
    pub now: u64,
    seq: u64,
    pc: usize,
    wait: Option<Wait>,
}

impl<'a> Core<'a> {
    pub fn new(machine: &'a Machine, number: usize) -> Self {
        let (units, now) = (Units::new(machine, number), machine.core.startup);
        Self { machine, number, units, now, seq: 0, pc: 0, wait: None }
    }

    pub fn is_waiting(&self) -> bool {
        self.wait.is_some()
    }

    pub fn is_at_barrier(&self) -> bool {
        matches!(self.wait, Some(Wait::OtherCores))
    }

    /// When it came to its barrier or to its end. All its instructions must be timed.
    pub fn arrival(&self) -> u64 {
        self.now.max(self.units.drained().expect("no turn is left").time)
    }

    /// Spends the time that every instruction takes.
    #[inline]
    pub fn go_on(&mut self) {
        self.now = self.now.saturating_add(self.machine.core.issue);
        self.seq += 1;
    }

    /// It must not be waiting.
    pub fn step(&mut self, pc: usize, step: Step, agenda: &mut Agenda) {
        self.pc = pc;
        self.units.drop_retired(self.now);
        match step {
            Step::Scalar => return self.go_on(),
            Step::Access { place, write } => self.access(place, write),
            Step::Sync => self.wait = Some(Wait::Drain { is_barrier: false }),
            Step::Barrier => self.wait = Some(Wait::Drain { is_barrier: true }),
            Step::Tensor(op) => self.issue(op, agenda),
        }
        self.resume(agenda);
    }

    pub fn halt(&mut self) {
        self.wait = Some(Wait::Halted);
    }

    /// Lets it past its barrier.
    pub fn release(&mut self, time: u64) {
        self.stall(Cause::Barrier, Moment::at(time));
        self.end_wait();
    }

    /// Says whether that was the last turn of an instruction.
    pub fn take_turn(
        &mut self,
        turn: Turn,
        memory: &mut MemorySystem,
        agenda: &mut Agenda,
    ) -> bool {
        if let Some(unit) = turn.unit {
            return self.units.take_turn(unit, turn, memory, agenda);
        }
        let Some(Wait::Dram { transfer, write }) = &mut self.wait else {
            unreachable!("a scalar core asks for a turn only at DRAM")
        };
        memory.serve(transfer, turn, agenda);
        // The core does not wait for a store to be done.
        let until = if *write { transfer.passage.granted } else { transfer.passage.done };
        self.stall(Cause::Dram, Moment::at(until));
        self.end_wait();
        true
    }

    /// Ends its wait, if enough is known by now.
    pub fn resume(&mut self, agenda: &mut Agenda) {
        let Some((cause, until)) = self.awaited() else { return };
        self.stall(cause, until);
        match self.wait.take() {
            Some(Wait::Queue(mut job, uses)) => {
                job.issue = job.issue.later(until);
                self.units.drop_retired(self.now);
                self.units.issue(job, uses, agenda);
            }
            Some(Wait::Conflicts { transfer: Some(transfer), write, .. }) => {
                let (time, core, seq) = (self.now, self.number, self.seq);
                agenda.add(Turn { time, taken: 0, core, seq, unit: None });
                return self.wait = Some(Wait::Dram { transfer, write });
            }
            Some(Wait::Conflicts { transfer: None, .. }) => {
                self.stall(cause, Moment::at(self.now.saturating_add(self.machine.core.access)));
            }
            Some(Wait::Drain { is_barrier: true }) => return self.wait = Some(Wait::OtherCores),
            _ => {}
        }
        self.go_on();
    }

    /// Until when it waits for its own units, and why, if it does and that is known.
    fn awaited(&self) -> Option<(Cause, Moment)> {
        match self.wait.as_ref()? {
            Wait::Queue(job, _) => Some((Cause::Queue, self.units.retirement(job.who.unit, 0)?)),
            Wait::Conflicts { hazards, write, .. } => {
                let mut clear = Moment::default();
                for (unit, hazard) in Unit::ALL.into_iter().zip(hazards) {
                    if let Some((place, _)) = hazard {
                        clear = clear.later(self.units.retirement(unit, *place)?);
                    }
                }
                Some((if *write { Cause::Buffer } else { Cause::Data }, clear))
            }
            Wait::Drain { .. } => Some((Cause::Data, self.units.drained()?)),
            Wait::Dram { .. } | Wait::OtherCores | Wait::Halted => None,
        }
    }

    fn issue(&mut self, op: &Op, agenda: &mut Agenda) {
        let who = Blocker { seq: self.seq, pc: self.pc, unit: op.unit };
        let job = Job::new(self.machine, op, who, self.now, self.units.ports.are_limited());
        if (self.units.occupied(op.unit) as u64) < self.machine.pipeline(op.unit).queue {
            self.units.issue(job, Uses::of(op), agenda);
            self.go_on();
        } else {
            self.wait = Some(Wait::Queue(job, Uses::of(op)));
        }
    }

    fn access(&mut self, place: &Descriptor, write: bool) {
        let access = if write { Access::Write } else { Access::Read };
        let hazards = self.units.hazards(&Uses::new([(place, access)]), None);
        let transfer =
            (place.memory == Memory::Dram).then(|| Transfer::new(Walk::new(place), access));
        self.wait = Some(Wait::Conflicts { hazards, write, transfer });
    }

    fn end_wait(&mut self) {
        self.wait = None;
        self.go_on();
    }

    fn stall(&mut self, cause: Cause, until: Moment) {
        if until.time > self.now {
            let Self { seq, pc, now: start, .. } = *self;
            let (end, blocker) = (until.time, until.after);
            self.units.record(Event::Core(CoreStall { seq, pc, start, end, cause, blocker }));
            self.now = end;
        }
    }
}
