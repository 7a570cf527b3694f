//! The scalar cores: whose turn it is, their accesses to memory, and issuing tensor operations.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use tensim_isa::instr::{Address, Int, Target};
use tensim_isa::{DType, Descriptor, Instr, Machine, Op, Program};

use super::fence::Fences;
use super::registers::{Changes, RegisterFile, Stride};
use super::scalar::Flow;
use super::scout::Scout;
use super::spin::SpinDetector;
use super::values::Values;
use super::{
    Cause, DEFAULT_LIMIT, Error, Executed, Fault, Log, Options, Outcome, Refusal, symbols,
};
use crate::Step;

pub type OnStep<'a> = dyn FnMut(usize, Step<'_>) -> ControlFlow<()> + 'a;

/// What one core's scalar `load`s gave, in order.
pub type Loaded = VecDeque<u64>;

/// All that a core has for itself, but its scratchpads.
struct Core {
    registers: RegisterFile,
    /// The instruction to execute next.
    next: usize,
    spins: SpinDetector,
    loaded: Loaded,
}

/// The cores that run a program. The caller says whose turn it is.
pub struct Cores<'a, 'w> {
    program: &'a Program,
    machine: &'a Machine,
    fences: Fences<'a>,
    /// The one whose turn it is has left its place among `parked`.
    core: Box<Core>,
    number: usize,
    parked: Vec<Option<Box<Core>>>,
    values: Option<Values<'a, 'w>>,
    log: Option<Log<'w>>,
    /// By all cores together.
    executed: u64,
    limit: u64,
}

impl<'a, 'w> Cores<'a, 'w> {
    pub fn new(
        program: &'a Program,
        machine: &'a Machine,
        options: Options<'w>,
    ) -> Result<Self, Refusal> {
        let Options { inputs, states, arguments, limit, check, log, watch, probes, loaded } =
            options;
        let arguments = program.argument_values(arguments)?;
        symbols::check_needs(program, machine)?;
        let values = match inputs {
            Some(inputs) => {
                Some(Values::new(program, machine, inputs, states, (check, watch, probes))?)
            }
            None if check || watch.is_some() || probes.is_some() => {
                return Err(Refusal::NeedsValues);
            }
            None => None,
        };
        let mut loaded = loaded.into_iter();
        let mut start = || {
            let (mut registers, spins) = (RegisterFile::new(), SpinDetector::default());
            for (argument, &value) in program.arguments.iter().zip(&arguments) {
                registers.set(argument.register, DType::I64, Some(value as u64));
            }
            Box::new(Core { registers, next: 0, spins, loaded: loaded.next().unwrap_or_default() })
        };
        let (core, fences) = (start(), Fences::new(&program.symbols));
        let parked =
            (0..program.needs.cores_on(machine)).map(|it| (it > 0).then(&mut start)).collect();
        Ok(Self {
            program,
            machine,
            fences,
            core,
            number: 0,
            parked,
            values,
            log,
            executed: 0,
            limit,
        })
    }

    pub fn count(&self) -> usize {
        self.parked.len()
    }

    /// Runs a core until `on_step` breaks, and then breaks too; or else to its end.
    pub fn run(&mut self, core: usize, on_step: &mut OnStep<'_>) -> Result<ControlFlow<()>, Error> {
        self.turn_to(core);
        let is_observed =
            self.log.is_some() || self.values.as_ref().is_some_and(Values::is_observed);
        while let Some(instr) = self.program.code.get(self.core.next) {
            let pc = self.core.next;
            if self.executed == self.limit {
                return Err(self.fault(pc, Cause::Limit(self.limit)));
            }
            self.core.next += 1;
            let flow = match is_observed {
                false => self.execute(pc, instr, on_step),
                true => self.execute_observed(pc, instr, on_step),
            };
            self.executed += 1;
            match flow {
                Ok(ControlFlow::Continue(())) => {}
                Ok(stop) => return Ok(stop),
                Err(cause) => return Err(self.fault(pc, cause)),
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The instruction that the core whose turn it is executes next.
    pub(crate) fn next(&self) -> usize {
        self.core.next
    }

    /// One that goes on from there, for at most so many instructions.
    pub(crate) fn scout(&self, budget: u64) -> Scout<'_> {
        let (registers, budget) = (self.core.registers.clone(), budget.min(self.limit));
        Scout::new((self.program, self.machine, &self.fences), registers, self.core.next, budget)
    }

    /// Says whether so many instructions may be skipped, and takes them to be. They cost the host
    /// nothing, so they count only towards a limit that has been lowered.
    pub(crate) fn count_skipped(&mut self, instructions: u64) -> bool {
        let counted = if self.limit < DEFAULT_LIMIT { instructions } else { 0 };
        let is_within = counted <= self.limit - self.executed;
        self.executed += if is_within { counted } else { 0 };
        is_within
    }

    pub(crate) fn skip_periods(&mut self, stride: &Stride, periods: u64) {
        self.core.registers.advance(stride, periods);
    }

    pub(crate) fn skip_to(&mut self, next: usize, changes: &Changes) {
        self.core.registers.apply(changes);
        self.core.next = next;
    }

    /// Every core has come to a barrier, or to its end. With values, it faults if they have raced.
    pub fn barrier(&mut self) -> Result<(), Error> {
        let Some(Err(race)) = self.values.as_mut().map(Values::barrier) else { return Ok(()) };
        let other = race.parties[1];
        self.turn_to(other.core);
        Err(self.fault(other.pc, Cause::Race(race)))
    }

    /// Ends a run that has not faulted. The caller may have `stopped` it.
    pub fn finish(mut self, stopped: bool) -> Result<Outcome, Error> {
        let (outputs, findings, overflows) = match self.values {
            Some(values) if !stopped => values.finish()?,
            values => {
                values.map(Values::abandon);
                Default::default()
            }
        };
        self.parked[self.number] = Some(self.core);
        let loaded = self.parked.into_iter().flatten().map(|core| core.loaded).collect();
        Ok(Outcome { outputs, executed: self.executed, findings, overflows, loaded, stopped })
    }

    fn turn_to(&mut self, number: usize) {
        if let Some(core) = self.parked[number].take() {
            self.parked[self.number] = Some(std::mem::replace(&mut self.core, core));
            self.number = number;
            self.values.iter_mut().for_each(|values| values.turn_to(number));
        }
    }

    /// The core whose turn it is, if there are several, and `pc`.
    fn at(&self, pc: usize) -> (Option<usize>, usize) {
        ((self.count() > 1).then_some(self.number), pc)
    }

    #[cold]
    fn fault(&mut self, pc: usize, cause: Cause) -> Error {
        let mut at =
            Executed::new(self.at(pc), &self.program.code[pc], &self.core.registers, &mut |_| None);
        if let Cause::Race(_) = cause {
            // The registers have changed since.
            at.operands.clear();
        }
        let findings = self.values.take().map(Values::abandon).unwrap_or_default();
        Error::Fault(Box::new(Fault { cause, at, findings }))
    }

    #[inline(never)]
    fn execute_observed(
        &mut self,
        pc: usize,
        instr: &Instr,
        on_step: &mut OnStep<'_>,
    ) -> Result<ControlFlow<()>, Cause> {
        let (count, at) = (self.executed, self.at(pc));
        let line = self.log.as_ref().filter(|log| log.wants(count, pc)).map(|log| {
            let mut values = self.values.as_mut().filter(|_| log.values);
            let peek = &mut |tensor: &_| values.as_mut().map(|values| values.glimpse(tensor));
            Executed::new(at, instr, &self.core.registers, peek)
        });
        self.values.iter_mut().for_each(|values| values.before(pc, instr, &self.core.registers));
        let flow = self.execute(pc, instr, on_step)?;
        let Core { registers, next, .. } = &*self.core;
        if let Some((line, log)) = line.zip(self.log.as_mut()) {
            let mut values = self.values.as_mut().filter(|_| log.values);
            let peek = &mut |tensor: &_| values.as_mut().map(|values| values.glimpse(tensor));
            (log.on_line)(count, &line.with_result(instr, registers, peek));
        }
        self.values.iter_mut().for_each(|values| values.after([pc, *next], instr, registers));
        Ok(flow)
    }

    #[inline(always)]
    fn execute(
        &mut self,
        pc: usize,
        instr: &Instr,
        on_step: &mut OnStep<'_>,
    ) -> Result<ControlFlow<()>, Cause> {
        match self.core.registers.execute(instr)? {
            Flow::Next => {}
            Flow::Jump(target) => self.jump(pc, target)?,
            Flow::Other => return self.execute_other(pc, instr, on_step),
        }
        Ok(on_step(pc, Step::Scalar))
    }

    #[inline(always)]
    fn execute_other(
        &mut self,
        pc: usize,
        instr: &Instr,
        on_step: &mut OnStep<'_>,
    ) -> Result<ControlFlow<()>, Cause> {
        match *instr {
            Instr::Halt {} => self.core.next = self.program.code.len(),
            Instr::Sync {} => return Ok(on_step(pc, Step::Sync)),
            Instr::Barrier {} => return Ok(on_step(pc, Step::Barrier)),
            Instr::CoreId { dst } => {
                self.core.registers.set(dst, DType::I64, Some(self.number as u64))
            }
            Instr::CoreCount { dst } => {
                self.core.registers.set(dst, DType::I64, Some(self.parked.len() as u64))
            }
            Instr::Load { ty, dst, address } => {
                let place = &self.place(ty, address, false)?;
                let bits = self.load(pc, place)?;
                self.core.registers.set(dst, ty, bits);
                self.core.spins.loaded();
                return Ok(on_step(pc, Step::Access { place, write: false }));
            }
            Instr::Store { ty, address, src } => {
                let place = &self.place(ty, address, true)?;
                if let (Some(bits), Some(values)) =
                    (self.core.registers.read(src, ty)?, &mut self.values)
                {
                    values.store(pc, place, bits)?;
                }
                return Ok(on_step(pc, Step::Access { place, write: true }));
            }
            _ => return self.issue(pc, instr, on_step),
        }
        Ok(on_step(pc, Step::Scalar))
    }

    /// Several cores are timed in a run of their own, without values. It is told what each has loaded.
    fn load(&mut self, pc: usize, place: &Descriptor) -> Result<Option<u64>, Cause> {
        let loaded = &mut self.core.loaded;
        let Some(values) = &mut self.values else { return Ok(loaded.pop_front()) };
        let bits = values.load(pc, place)?;
        if self.parked.len() > 1 {
            loaded.try_reserve(1).map_err(|_| Cause::HostMemory(16 * loaded.len()))?;
            loaded.push_back(bits);
        }
        Ok(Some(bits))
    }

    #[inline(always)]
    fn jump(&mut self, pc: usize, target: Target) -> Result<(), Cause> {
        self.core.next = target.0 as usize;
        if self.core.spins.repeats(pc, &self.core.registers) { Err(Cause::Endless) } else { Ok(()) }
    }

    #[inline(never)]
    fn issue(
        &mut self,
        pc: usize,
        instr: &Instr,
        on_step: &mut OnStep<'_>,
    ) -> Result<ControlFlow<()>, Cause> {
        let op = Op::resolve(instr, &self.core.registers)?.expect("the core has executed its own");
        op.check_on(self.machine)?;
        self.fences.check(&op)?;
        if let Some(values) = &mut self.values {
            values.execute(pc, &op)?;
        }
        Ok(on_step(pc, Step::Tensor(&op)))
    }

    /// The one element that a scalar `load` or `store` touches.
    fn place(&self, dtype: DType, address: Address, write: bool) -> Result<Descriptor, Cause> {
        let place =
            Descriptor::resolve(dtype, address, &[], &[], Int::constant(0), &self.core.registers)?;
        place.check_bounds("address", self.machine)?;
        self.fences.check_access(&place, write)?;
        Ok(place)
    }
}
