//! The scalar core: control flow, scalar arithmetic, descriptors, and issuing tensor operations.
//!
//! An instruction that faults changes no register, so a fault shows the operands as they were read.

use std::ops::ControlFlow;

use tensim_isa::instr::{Address, Int, Target, Value};
use tensim_isa::op::{Invalid, Registers};
use tensim_isa::{BinaryOp, DType, Descriptor, Instr, Machine, Number, Op, Program, num};

use super::fence::Fences;
use super::registers::RegisterFile;
use super::spin::SpinDetector;
use super::values::Values;
use super::{Cause, Error, Executed, Fault, Log, Outcome};
use crate::Step;

type OnStep<'a> = dyn FnMut(usize, Step<'_>) -> ControlFlow<()> + 'a;

pub struct Core<'a, 'w> {
    program: &'a Program,
    machine: &'a Machine,
    fences: Fences<'a>,
    registers: RegisterFile,
    values: Option<Values<'a, 'w>>,
    /// The instruction to execute next.
    next: usize,
    spins: SpinDetector,
}

impl<'a, 'w> Core<'a, 'w> {
    pub fn new(
        program: &'a Program,
        machine: &'a Machine,
        arguments: &[i64],
        values: Option<Values<'a, 'w>>,
    ) -> Self {
        let (mut registers, spins) = (RegisterFile::new(), SpinDetector::default());
        for (argument, &value) in program.arguments.iter().zip(arguments) {
            registers.set(argument.register, DType::I64, Some(value as u64));
        }
        let fences = Fences::new(&program.symbols);
        Self { program, machine, fences, registers, values, next: 0, spins }
    }

    pub fn run(
        mut self,
        limit: u64,
        mut log: Option<Log<'_>>,
        on_step: &mut OnStep<'_>,
    ) -> Result<Outcome, Error> {
        let is_observed = log.is_some() || self.values.as_ref().is_some_and(Values::is_observed);
        let (mut executed, mut stopped) = (0, false);
        while !stopped && let Some(instr) = self.program.code.get(self.next) {
            let pc = self.next;
            if executed == limit {
                return Err(self.fault(pc, Cause::Limit(limit)));
            }
            self.next += 1;
            let flow = match is_observed {
                false => self.execute(pc, instr, on_step),
                true => self.execute_observed(executed, pc, instr, on_step, log.as_mut()),
            };
            executed += 1;
            match flow {
                Ok(flow) => stopped = flow.is_break(),
                Err(cause) => return Err(self.fault(pc, cause)),
            }
        }
        let (outputs, findings, overflows) = match self.values {
            Some(values) if !stopped => values.finish()?,
            values => {
                values.map(Values::abandon);
                Default::default()
            }
        };
        Ok(Outcome { outputs, executed, findings, overflows, stopped })
    }

    #[cold]
    fn fault(self, pc: usize, cause: Cause) -> Error {
        let at = Executed::new(pc, &self.program.code[pc], &self.registers, &mut |_| None);
        let findings = self.values.map(Values::abandon).unwrap_or_default();
        Error::Fault(Box::new(Fault { cause, at, findings }))
    }

    /// `count` instructions have come before this one.
    #[inline(never)]
    fn execute_observed(
        &mut self,
        count: u64,
        pc: usize,
        instr: &Instr,
        on_step: &mut OnStep<'_>,
        log: Option<&mut Log<'_>>,
    ) -> Result<ControlFlow<()>, Cause> {
        let line = log.filter(|log| log.wants(count, pc)).map(|log| {
            let mut values = self.values.as_mut().filter(|_| log.values);
            let peek = &mut |tensor: &_| values.as_mut().map(|values| values.glimpse(tensor));
            (Executed::new(pc, instr, &self.registers, peek), log)
        });
        self.values.iter_mut().for_each(|values| values.before(pc, instr, &self.registers));
        let flow = self.execute(pc, instr, on_step)?;
        if let Some((line, log)) = line {
            let mut values = self.values.as_mut().filter(|_| log.values);
            let peek = &mut |tensor: &_| values.as_mut().map(|values| values.glimpse(tensor));
            (log.on_line)(count, &line.with_result(instr, &self.registers, peek));
        }
        self.values
            .iter_mut()
            .for_each(|values| values.after([pc, self.next], instr, &self.registers));
        Ok(flow)
    }

    #[inline(always)]
    fn execute(
        &mut self,
        pc: usize,
        instr: &Instr,
        on_step: &mut OnStep<'_>,
    ) -> Result<ControlFlow<()>, Cause> {
        match *instr {
            Instr::Halt {} => self.next = self.program.code.len(),
            Instr::Sync {} | Instr::Barrier {} => return Ok(on_step(pc, Step::Sync)),
            Instr::CoreId { dst } => self.registers.set(dst, DType::I64, Some(0)),
            Instr::CoreCount { dst } => self.registers.set(dst, DType::I64, Some(1)),
            Instr::Jump { target } => self.jump(pc, target)?,
            Instr::Branch { cond, target } => {
                if !self.registers.is_zero(cond)? {
                    self.jump(pc, target)?;
                }
            }
            Instr::BranchIf { op, ty, a, b, target } => {
                if op.apply(ty, self.known(a, ty)?, self.known(b, ty)?) {
                    self.jump(pc, target)?;
                }
            }
            Instr::Cast { to, from, round, sat, dst, src } => {
                let cast = |bits| num::convert(bits, from, to, round, sat);
                self.registers.set(dst, to, self.read(src, from)?.map(cast));
            }
            Instr::Bitcast { to, from, dst, src } => {
                self.registers.set(dst, to, self.read(src, from)?);
            }
            Instr::Move { ty, dst, src } => self.registers.set(dst, ty, self.read(src, ty)?),
            Instr::Scalar { op, ty, dst, a, b } => {
                let (a, b) = (self.read(a, ty)?, self.read(b, ty)?);
                if matches!(op, BinaryOp::Div | BinaryOp::Rem) && ty.is_integer() && b == Some(0) {
                    return Err(Cause::DivisionByZero);
                } else if !op.accepts(ty) {
                    return Err(Invalid::Undefined(ty).into());
                }
                self.registers.set(dst, ty, a.zip(b).map(|(a, b)| op.apply(ty, a, b)));
            }
            Instr::Test { op, ty, dst, a, b } => {
                let operands = self.read(a, ty)?.zip(self.read(b, ty)?);
                self.registers.set(
                    dst,
                    DType::Bool,
                    operands.map(|(a, b)| op.apply(ty, a, b).into()),
                );
            }
            Instr::Tensor { ty, dst, address, ref shape, ref strides, skip, .. } => {
                let tensor =
                    Descriptor::resolve(ty, address, shape, strides, skip, &self.registers)?;
                self.registers.describe(dst, tensor);
            }
            Instr::Load { ty, dst, address } => {
                let place = &self.place(ty, address, false)?;
                let bits = self.values.as_mut().map(|values| values.load(pc, place)).transpose()?;
                self.registers.set(dst, ty, bits);
                self.spins.loaded();
                return Ok(on_step(pc, Step::Access { place, write: false }));
            }
            Instr::Store { ty, address, src } => {
                let place = &self.place(ty, address, true)?;
                if let (Some(bits), Some(values)) = (self.read(src, ty)?, &mut self.values) {
                    values.store(pc, place, bits)?;
                }
                return Ok(on_step(pc, Step::Access { place, write: true }));
            }
            _ => return self.issue(pc, instr, on_step),
        }
        Ok(on_step(pc, Step::Scalar))
    }

    #[inline(always)]
    fn jump(&mut self, pc: usize, target: Target) -> Result<(), Cause> {
        self.next = target.0 as usize;
        if self.spins.repeats(pc, &self.registers) { Err(Cause::Endless) } else { Ok(()) }
    }

    #[inline(never)]
    fn issue(
        &mut self,
        pc: usize,
        instr: &Instr,
        on_step: &mut OnStep<'_>,
    ) -> Result<ControlFlow<()>, Cause> {
        let op = Op::resolve(instr, &self.registers)?.expect("the core has executed its own");
        op.check_on(self.machine)?;
        self.fences.check(&op)?;
        if let Some(values) = &mut self.values {
            values.execute(pc, &op)?;
        }
        Ok(on_step(pc, Step::Tensor(&op)))
    }

    #[inline(always)]
    fn read(&self, value: Value, dtype: DType) -> Result<Option<u64>, Cause> {
        // Nearly every scalar instruction counts or makes an address.
        match (value, dtype) {
            (Value::Reg(reg), DType::I64) if self.registers.float_type(reg).is_none() => {
                Ok(self.registers.scalar(reg).map(|bits| bits as u64))
            }
            (Value::Imm(Number::Int(value)), DType::I64) => Ok(Some(value as u64)),
            _ => Ok(self.registers.value(value, dtype)?),
        }
    }

    /// A value that steers the program.
    #[inline(always)]
    fn known(&self, value: Value, dtype: DType) -> Result<u64, Cause> {
        self.read(value, dtype)?.ok_or_else(|| match value {
            Value::Reg(reg) => Cause::DependsOnData(reg),
            Value::Imm(_) => unreachable!("a number is known"),
        })
    }

    /// The one element that a scalar `load` or `store` touches.
    fn place(&self, dtype: DType, address: Address, write: bool) -> Result<Descriptor, Cause> {
        let place =
            Descriptor::resolve(dtype, address, &[], &[], Int::constant(0), &self.registers)?;
        place.check_bounds("address", self.machine)?;
        self.fences.check_access(&place, write)?;
        Ok(place)
    }
}
