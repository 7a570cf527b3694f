//! Times what repeats only in part: the trips of a long loop, and layers that are alike.
//!
//! The [scout](crate::exec::scout) proves that two stretches do the same work, so every count of work
//! stays exact. Their cycles can still differ, since they meet DRAM in other banks. So each timed
//! *sample* stands for only as much of the run as its uncertainty allows.

mod layers;
mod loops;

use tensim_isa::{Instr, Machine, Program};

use self::layers::Layers;
use self::loops::Loops;
use crate::exec::Cores;
use crate::progress::Meter;
use crate::report::{Ledger, Recorder};
use crate::timing::Timeline;

/// The standard error that the samples of a loop, or of all layers, may leave together.
const TOLERANCE: f64 = 0.002;
/// How far stretches that are bound by DRAM are taken to differ, whatever their samples have shown.
const DRAM_SPREAD: f64 = 0.01;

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
    layers: Layers<'a>,
}

/// Whether a program's path may depend on its values.
pub fn loads_scalars(program: &Program) -> bool {
    program.code.iter().any(|instr| matches!(instr, Instr::Load { .. }))
}

impl<'a> Extrapolator<'a> {
    /// `None` where a stretch's cycles depend on more than the instructions just before it: on other
    /// cores, or on what a cache has kept.
    pub fn new(program: &'a Program, machine: &'a Machine, cores: &Cores) -> Option<Self> {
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

    /// Counts a stretch so many `times`, unless that would pass the limit of instructions.
    fn repeat(&mut self, ledger: Ledger, times: u64) -> bool {
        let instructions = ledger.executed() * times;
        let is_allowed = self.cores.count_skipped(instructions);
        if is_allowed {
            self.meter.skip(instructions, ledger.macs() * times as f64);
            self.recorder.repeat(ledger, times);
        }
        is_allowed
    }
}

/// The share of a whole that one sample may stand for, if it is as good as any. Samples that vary by
/// σ and each stand for a share `s` leave an error of σ√s. `variance` is what they have shown of σ².
fn reach(machine: &Machine, sample: &Ledger, variance: f64) -> f64 {
    let has_banks = machine.dram.part().is_some();
    let unseen = if has_banks { DRAM_SPREAD * sample.exposure_to_dram() } else { 0.0 };
    (TOLERANCE * TOLERANCE / (variance + unseen * unseen)).min(1.0)
}
