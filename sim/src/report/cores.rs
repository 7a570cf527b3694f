//! What each core did, and the means that stand for them all.

use std::collections::BTreeMap;

use tensim_isa::{Machine, Unit};

use super::charge::{Charges, core_busy};
use super::liveness::Liveness;
use super::tracks::{Tracker, Tracks};
use super::{Activity, Core, Stalls};
use crate::Step;
use crate::timing::Event;

/// The folds over one core's instructions and events.
pub(super) struct CoreFolds<'a> {
    machine: &'a Machine,
    pub executed: u64,
    /// In the order of [`Unit::ALL`].
    busy: [u64; Unit::ALL.len()],
    stalls: [Stalls; Unit::ALL.len()],
    core_stalls: Stalls,
    retired: u64,
    pub charges: Charges<'a>,
    pub liveness: Liveness,
    tracker: Option<Tracker>,
}

impl<'a> CoreFolds<'a> {
    pub fn new(machine: &'a Machine, tracker: Option<Tracker>) -> Self {
        let (executed, busy, stalls, core_stalls, retired, liveness) = Default::default();
        let charges = Charges::new(&machine.core);
        Self { machine, executed, busy, stalls, core_stalls, retired, charges, liveness, tracker }
    }

    #[inline]
    pub fn step(&mut self, layer: usize, step: &Step) {
        self.charges.step(self.executed, layer);
        match *step {
            Step::Scalar | Step::Sync | Step::Barrier => {}
            Step::Access { place, write } => {
                self.liveness.access(self.executed, place, write);
                self.time_accesses();
            }
            Step::Tensor(op) => self.liveness.operation(self.executed, op),
        }
        self.executed += 1;
    }

    pub fn event(&mut self, event: &Event, stalls: Stalls, layer: usize) {
        match event {
            Event::Tensor(execution) => {
                self.busy[execution.unit as usize] += execution.end - execution.start;
                self.stalls[execution.unit as usize] += stalls;
                self.retired = self.retired.max(execution.retire);
                self.liveness.executed(execution);
                self.time_accesses();
            }
            Event::Core(_) | Event::Barrier { .. } => self.core_stalls += stalls,
        }
        self.charges.event(event, layer);
        self.tracker.iter_mut().for_each(|tracker| tracker.event(event, layer));
    }

    /// The core reaches an instruction after its own time for those before, and its stalls so far.
    fn time_accesses(&mut self) {
        let (core, stalls) = (&self.machine.core, &self.core_stalls);
        self.liveness.catch_up(|seq| core_busy(core, seq).saturating_add(stalls.total()));
    }

    pub fn take_tracks(&mut self) -> Option<Tracks> {
        let halted = self.core_busy().saturating_add(self.core_stalls.total());
        Some(self.tracker.take()?.finish(halted))
    }

    /// Its part of the report of a run that took `cycles`.
    pub fn summary(&self, cycles: u64) -> Core {
        let unit = |unit: Unit| {
            Activity::new(self.busy[unit as usize], self.stalls[unit as usize], cycles)
        };
        let core = Activity::new(self.core_busy(), self.core_stalls, cycles);
        let finished = self.retired.max(cycles - core.idle);
        Core { core, units: by_unit(unit), executed: self.executed, finished }
    }

    fn core_busy(&self) -> u64 {
        core_busy(&self.machine.core, self.executed)
    }
}

fn by_unit(activity: impl Fn(Unit) -> Activity) -> BTreeMap<Unit, Activity> {
    Unit::ALL.into_iter().map(|unit| (unit, activity(unit))).collect()
}

impl Core {
    /// One that the program left alone.
    pub(super) fn idle(cycles: u64) -> Self {
        let idle = Activity::new(0, Stalls::default(), cycles);
        Self { core: idle, units: by_unit(|_| idle), executed: 0, finished: 0 }
    }

    /// Of the scalar cores, and of each unit.
    pub(super) fn mean(cores: &[Self], cycles: u64) -> (Activity, BTreeMap<Unit, Activity>) {
        let count = cores.len() as u64;
        let mean = |of: &dyn Fn(&Self) -> Activity| {
            let mut stalls = Stalls::default();
            cores.iter().for_each(|core| stalls += of(core).stalls);
            let busy: u64 = cores.iter().map(|core| of(core).busy).sum();
            Activity::new(busy / count, stalls.per(count), cycles)
        };
        (mean(&|it| it.core), by_unit(|unit| mean(&|core| core.units[&unit])))
    }
}

impl Activity {
    fn new(busy: u64, stalls: Stalls, cycles: u64) -> Self {
        let stalled = stalls.total();
        Self { busy, stalled, idle: cycles.saturating_sub(busy + stalled), stalls }
    }
}
