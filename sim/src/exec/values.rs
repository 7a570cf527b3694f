//! All that a run with values has beyond one without: the memories, and what looks on.

use tensim_isa::cost::{Function, Work};
use tensim_isa::instr::Access;
use tensim_isa::op::Operand;
use tensim_isa::{DType, Descriptor, Instr, Machine, Memory, Op, Program, Tensor};

use super::check::Checker;
use super::kernels::Kernels;
use super::memory::{BLOCK, Memories, as_plain_bytes};
use super::observe::{Prober, Watcher, glimpse};
use super::overflow::Lookout;
use super::provenance::Provenance;
use super::race::{Party, Race, Races};
use super::registers::RegisterFile;
use super::view::Bound;
use super::{
    Cause, Finding, Overflows, Probes, Refusal, States, Watch, companions, picks, symbols,
};

/// The most multiply-adds in one instruction: an 8192³ product is half of it.
const MOST_MACS: u64 = 1 << 40;
/// The most terms in one reduction or pool. Broadcasting can ask for any number in a few bytes.
const MOST_TERMS: u64 = 1 << 34;

type Outputs = Vec<(String, Tensor)>;

pub struct Values<'a, 'w> {
    program: &'a Program,
    machine: &'a Machine,
    memories: Memories,
    /// Where the states go back to, however the run ends.
    states: Option<&'w mut States>,
    kernels: Kernels,
    lookout: Lookout,
    /// The core whose turn it is, and what finds races if there are several.
    core: usize,
    races: Option<Races<'a>>,
    onlookers: Option<Onlookers<'a, 'w>>,
}

/// What a plain run does without.
struct Onlookers<'a, 'w> {
    provenance: Provenance,
    checker: Option<Checker<'a>>,
    watcher: Option<Watcher<'a, 'w>>,
    prober: Option<Prober<'a, 'w>>,
}

impl<'a, 'w> Values<'a, 'w> {
    pub fn new(
        program: &'a Program,
        machine: &'a Machine,
        inputs: &[(String, Tensor)],
        mut states: Option<&'w mut States>,
        (check, watch, probes): (bool, Option<Watch<'w>>, Option<Probes<'w>>),
    ) -> Result<Self, Refusal> {
        let cores = program.needs.cores_on(machine) as usize;
        let mut memories =
            Memories::new(Memory::ALL.map(|memory| machine.size(memory)), cores, BLOCK);
        symbols::load(program, inputs, &mut memories)?;
        let checker = check.then(|| Checker::new(program, cores));
        let watcher = watch.map(|watch| Watcher::new(program, machine, watch)).transpose()?;
        let prober = probes.map(|probes| Prober::new(program, machine, probes)).transpose()?;
        let onlookers = (check || watcher.is_some() || prober.is_some()).then(|| Onlookers {
            provenance: Provenance::new(program, cores),
            checker,
            watcher,
            prober,
        });
        let (kernels, lookout) = (Kernels::new(pulp::Arch::new()), Lookout::default());
        if let Some(states) = &mut states {
            symbols::exchange(program, states, &mut memories);
        }
        let races = (cores > 1).then(|| Races::new(program));
        Ok(Self { program, machine, memories, states, kernels, lookout, core: 0, races, onlookers })
    }

    /// From now on, instructions are this core's.
    pub fn turn_to(&mut self, core: usize) {
        self.core = core;
        self.memories.turn_to(core);
        if let Some(Onlookers { provenance, checker, .. }) = &mut self.onlookers {
            provenance.core = core;
            checker.iter_mut().for_each(|checker| checker.turn_to(core));
        }
    }

    /// Every core has come to a barrier, or to its end.
    pub fn barrier(&mut self) -> Result<(), Box<Race>> {
        self.races.as_mut().map_or(Ok(()), Races::barrier)
    }

    /// Whether [`Self::before`] and [`Self::after`] must hear of every instruction.
    pub fn is_observed(&self) -> bool {
        self.onlookers.is_some()
    }

    #[inline]
    pub fn before(&mut self, pc: usize, instr: &Instr, registers: &RegisterFile) {
        if let Some(Onlookers { checker: Some(checker), .. }) = &mut self.onlookers {
            checker.issue(pc, instr, registers);
        }
    }

    #[inline]
    pub fn after(&mut self, [pc, next]: [usize; 2], instr: &Instr, registers: &RegisterFile) {
        if let Some(Onlookers { provenance, prober, .. }) = &mut self.onlookers {
            provenance.follow(pc, instr);
            prober
                .iter_mut()
                .for_each(|it| it.after([pc, next], registers, &mut self.memories, provenance));
        }
    }

    pub fn glimpse(&mut self, tensor: &Descriptor) -> String {
        glimpse(&mut self.memories, self.machine, tensor)
    }

    pub fn load(&mut self, pc: usize, place: &Descriptor) -> Result<u64, Cause> {
        self.check(pc, ("address", place), Access::Read);
        self.touch(pc, place, false);
        self.memories.get(place)
    }

    pub fn store(&mut self, pc: usize, place: &Descriptor, bits: u64) -> Result<(), Cause> {
        self.memories.set(place, bits)?;
        self.check(pc, ("address", place), Access::Write);
        self.touch(pc, place, true);
        if let Some(Onlookers { watcher: Some(watcher), .. }) = &mut self.onlookers {
            watcher.writes(place);
        }
        self.report(pc, place.dtype);
        Ok(())
    }

    /// `op` is valid.
    pub fn execute(&mut self, pc: usize, op: &Op<'_>) -> Result<(), Cause> {
        if op.dst.is_empty() {
            return Ok(());
        }
        check_work(op, self.onlookers.as_ref().is_some_and(|it| it.checker.is_some()))?;
        if let Some(indices) = op.indices() {
            self.check(pc, ("indices", indices), Access::Read);
        }
        let Self { memories, kernels, lookout, core, races, onlookers, .. } = self;
        if let Some([dst, src]) = &as_plain_bytes(op).filter(|_| onlookers.is_none()) {
            let mut bytes = Op { dst, ..op.clone() };
            bytes.sources[0] = Operand::Tensor(src);
            return self.execute(pc, &bytes);
        }
        if let Some(source) = if onlookers.is_none() { memories.lend(op)? } else { None } {
            kernels.expect(op.instr, source);
            self.touch(pc, op.source(0), false);
            return Ok(());
        }
        memories.bind(op, |bound| {
            companions::check_indices(op, &bound)?;
            picks::each_row(op, bound, |op, mut bound, row| {
                if let (Some(races), Some(end)) = (races.as_mut(), op.in_dram()) {
                    races.touch(end.tensor, Party { core: *core, pc, writes: end.access.writes() });
                }
                let checker = onlookers.as_mut().and_then(|it| {
                    it.watcher.iter_mut().for_each(|watcher| watcher.writes(op.dst));
                    it.checker.as_mut()?.inspect(pc, op, &bound, row, &it.provenance);
                    it.checker.as_mut().filter(|checker| checker.wants_nonfinite())
                });
                let run = |bound: &mut Bound<'_>| kernels.run(op, bound);
                let made = lookout.around(pc, op, &mut bound, checker.is_some(), run)?;
                if let Some(checker) = checker {
                    checker.computed(pc, op, bound.dst.view(), made.map(|it| it.in_row(row)));
                }
                Ok(())
            })
        })?;
        self.report(pc, op.dst.dtype);
        Ok(())
    }

    /// Dismisses what looks on, and returns what the checks found: at a fault, or once the run
    /// `has_ended`.
    fn findings(&mut self, has_ended: bool) -> Vec<Finding> {
        let Some(Onlookers { checker, prober, .. }) = self.onlookers.take() else { return vec![] };
        prober.into_iter().for_each(Prober::finish);
        checker.map(|checker| checker.findings(has_ended)).unwrap_or_default()
    }

    pub fn finish(mut self) -> Result<(Outputs, Vec<Finding>, Overflows), Refusal> {
        let findings = self.findings(true);
        self.return_states();
        let outputs = symbols::outputs(self.program, self.states.is_some(), self.memories)?;
        Ok((outputs, findings, self.lookout.found))
    }

    /// Ends a run that faulted or was stopped, and returns what the checks had found.
    pub fn abandon(mut self) -> Vec<Finding> {
        self.return_states();
        self.findings(false)
    }

    fn return_states(&mut self) {
        if let Some(states) = &mut self.states {
            symbols::exchange(self.program, states, &mut self.memories);
        }
    }

    fn touch(&mut self, pc: usize, place: &Descriptor, writes: bool) {
        self.races.iter_mut().for_each(|it| it.touch(place, Party { core: self.core, pc, writes }));
    }

    fn check(&mut self, pc: usize, operand: (&'static str, &Descriptor), access: Access) {
        if let Some(Onlookers { checker: Some(checker), provenance, .. }) = &mut self.onlookers {
            checker.access(pc, &self.program.code[pc], operand, access, provenance);
        }
    }

    /// Tells the watch of those of its elements that an instruction has written.
    fn report(&mut self, pc: usize, dtype: DType) {
        if let Some(Onlookers { watcher: Some(watcher), provenance, .. }) = &mut self.onlookers {
            let anchor = provenance.pointer(pc, &self.program.code[pc], "dst").anchor;
            let core = self.races.is_some().then_some(self.core);
            watcher.report((core, pc), (dtype, anchor), &mut self.memories, self.machine);
        }
    }
}

/// Refuses what would hang the host.
fn check_work(op: &Op<'_>, is_checked: bool) -> Result<(), Cause> {
    let Work { count: terms, function } = Work::of(op);
    // The search for an overflow may take a product's terms one at a time.
    let is_quick = function == Function::MultiplyAdd && !(is_checked && op.dst.dtype.is_integer());
    let limit = if is_quick { MOST_MACS } else { MOST_TERMS };
    if terms > limit.max(op.dst.elements()) {
        Err(Cause::TooMuchWork { terms, limit })
    } else {
        Ok(())
    }
}
