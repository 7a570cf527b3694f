//! What each core did, and the means that stand for them all.

use std::collections::BTreeMap;

use tensim_isa::{Machine, Unit};

use super::charge::{Charges, core_busy};
use super::liveness::Liveness;
use super::tally::{Effort, add};
use super::tracks::{Tracker, Tracks};
use super::{Activity, Core, Stalls};
use crate::Step;
use crate::timing::Event;

/// The folds over one core's instructions and events.
pub(super) struct CoreFolds<'a> {
    machine: &'a Machine,
    /// The instructions that have been timed.
    pub seq: u64,
    /// With what was extrapolated.
    pub effort: Effort,
    retired: u64,
    pub charges: Charges<'a>,
    pub liveness: Liveness,
    pub tracker: Option<Tracker>,
}

impl<'a> CoreFolds<'a> {
    pub fn new(machine: &'a Machine, tracker: Option<Tracker>) -> Self {
        let (seq, effort, retired, liveness) = Default::default();
        let charges = Charges::new(&machine.core);
        Self { machine, seq, effort, retired, charges, liveness, tracker }
    }

    #[inline]
    pub fn step(&mut self, layer: usize, step: &Step) {
        self.charges.step(self.seq, layer);
        match *step {
            Step::Scalar | Step::Sync | Step::Barrier => {}
            Step::Access { place, write } => {
                self.liveness.access(self.seq, place, write);
                self.time_accesses();
            }
            Step::Tensor(op) => self.liveness.operation(self.seq, op),
        }
        self.seq += 1;
        add(&mut self.effort.executed, 1);
    }

    pub fn event(&mut self, event: &Event, stalls: Stalls, layer: usize) {
        self.effort.event(event, stalls);
        if let Event::Tensor(execution) = event {
            self.retired = self.retired.max(execution.retire);
            self.liveness.executed(execution);
            self.time_accesses();
        }
        self.charges.event(event, layer);
        self.tracker.iter_mut().for_each(|tracker| tracker.event(event, layer));
    }

    fn time_accesses(&mut self) {
        self.liveness.catch_up(|seq| self.charges.clock(seq));
    }

    pub fn take_tracks(&mut self) -> Option<Tracks> {
        Some(self.tracker.take()?.finish(self.charges.clock(self.seq)))
    }

    /// Its part of the report of a run that took `cycles`, of which so many were `extrapolated`.
    pub fn summary(&self, cycles: u64, extrapolated: u64) -> Core {
        let Effort { executed, core_stalls, busy, stalls, .. } = self.effort;
        let unit = |unit: Unit| Activity::new(busy[unit as usize], stalls[unit as usize], cycles);
        let core = Activity::new(core_busy(&self.machine.core, executed), core_stalls, cycles);
        let finished = (self.retired + extrapolated).max(cycles - core.idle);
        Core { core, units: by_unit(unit), executed, finished }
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
