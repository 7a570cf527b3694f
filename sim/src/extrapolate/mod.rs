//! Times what repeats only in part: the trips of a long loop, and layers that are alike.
//!
//! The [scout](crate::exec::scout) proves that two stretches do the same work, so every count of work
//! stays exact. Their cycles can still differ, since they meet DRAM in other banks. So each timed
//! *sample* stands for only as much of the run as the [spread] among samples allows.

mod layers;
mod loops;
mod segments;
mod spread;

use tensim_isa::{Instr, Machine, Program};

use self::layers::Layers;
use self::loops::Loops;
use crate::exec::Cores;
use crate::progress::Meter;
use crate::report::{Ledger, Recorder};
use crate::timing::Timeline;

/// The parts of a run on one core, between two instructions.
pub struct Run<'r, 'a, 'w> {
    pub cores: &'r mut Cores<'a, 'w>,
    pub timeline: &'r Timeline<'a>,
    pub recorder: &'r mut Recorder<'a>,
    pub meter: &'r mut Meter<'a>,
}

pub struct Extrapolator<'a> {
    /// For each instruction, whether it may end a trip or a layer.
    pauses: Vec<bool>,
    loops: Loops<'a>,
    layers: Layers,
}

/// Whether a program's path may depend on its values.
pub fn loads_scalars(program: &Program) -> bool {
    program.code.iter().any(|instr| matches!(instr, Instr::Load { .. }))
}

impl<'a> Extrapolator<'a> {
    /// `None` where a stretch's cycles depend on more than the instructions just before it: on other
    /// cores, or on what a cache has kept.
    pub fn new(program: &Program, machine: &'a Machine, cores: &Cores) -> Option<Self> {
        let shares = cores.count() > 1 || machine.noc.is_some();
        let remembers = machine.l2.is_some() || !machine.dram.caches.is_empty();
        if shares || remembers || loads_scalars(program) {
            return None;
        }
        let layers = Layers::new(program, machine, cores);
        let pauses = program.code.iter().enumerate().map(|(pc, instr)| {
            let target = instr.target().map(|target| target.0 as usize);
            layers.starts_at(pc + 1) || target.is_some_and(|it| it <= pc || layers.starts_at(it))
        });
        Some(Self { pauses: pauses.collect(), loops: Loops::new(machine), layers })
    }

    #[inline]
    pub fn pauses_after(&self, pc: usize) -> bool {
        self.pauses[pc]
    }

    /// The core has executed `pc`. It may go on somewhere else.
    pub fn resume(&mut self, pc: usize, mut run: Run) {
        if run.timeline.is_settled(0) {
            run.recorder.pass_marks(u64::MAX);
        }
        match run.cores.next() {
            head if head <= pc => self.loops.go_round(head..=pc, &mut run),
            _ => self.layers.arrive(pc, &mut run),
        }
    }
}

impl Run<'_, '_, '_> {
    /// The scalar core's, with what has been extrapolated.
    fn clock(&self) -> u64 {
        self.timeline.clock(0).saturating_add(self.recorder.extrapolated())
    }

    /// Counts a stretch as if it had been timed.
    fn count(&mut self, ledger: Ledger) {
        self.meter.skip(ledger.executed(), ledger.macs());
        self.recorder.count(ledger);
    }
}
