//! Finds what is legal but probably wrong, as a run goes.
//!
//! `access` judges what is read and written, with a `shadow` of each memory; `scalar` judges the
//! scalar core; `wrap` finds integer sums that wrap. Infinities and NaNs in tensors are found by the
//! [lookout](super::overflow) that every run has.

mod access;
mod finding;
mod scalar;
mod shadow;
mod wrap;

use tensim_isa::instr::Access;
use tensim_isa::{Descriptor, Instr, Op, Program};

use self::access::{Accesses, Touch};
use self::finding::Findings;
pub use self::finding::{Check, Finding, Problem};
use self::scalar::Scalars;
use super::lineage::Lineage;
use super::registers::RegisterFile;
use super::view::Bound;

pub(super) struct Checker<'a> {
    accesses: Accesses<'a>,
    scalars: Scalars,
    findings: Findings,
    /// Whether the first infinity or NaN is still to come.
    pub is_finite: bool,
}

impl<'a> Checker<'a> {
    pub fn new(program: &'a Program) -> Self {
        let (accesses, scalars) = (Accesses::new(program), Scalars::new(program));
        Self { accesses, scalars, findings: Findings::default(), is_finite: true }
    }

    /// Looks at any instruction's registers before it runs.
    pub fn issue(&mut self, pc: usize, instr: &Instr, registers: &RegisterFile) {
        if let Some(unset) = self.scalars.first_unset(pc) {
            self.findings.add(pc, Problem::Unset(unset), &[]);
        }
        if self.is_finite
            && let Some(first) = scalar::nonfinite(instr, registers)
        {
            self.lose_finiteness(pc, first);
        }
    }

    /// Looks at an operation before it runs, or at the part of one that writes `row` of `dst`.
    pub fn inspect(
        &mut self,
        pc: usize,
        op: &Op<'_>,
        bound: &Bound<'_>,
        row: &[usize],
        lineage: &Lineage,
    ) {
        for operand in op.uses().filter(|it| it.access.reads()) {
            self.access(pc, op.instr, (operand.name, operand.tensor), Access::Read, lineage);
        }
        if !self.findings.has(pc, Check::Overflow)
            && let Some(index) = wrap::first_wrap(op, bound)
        {
            let wraps = Problem::Overflow { dtype: op.dst.dtype, index: index.to_vec() };
            self.findings.add(pc, wraps.in_row(row), &[]);
        }
        self.access(pc, op.instr, ("dst", op.dst), Access::Write, lineage);
    }

    /// Looks at one read or write of the operand so named.
    pub fn access(
        &mut self,
        pc: usize,
        instr: &Instr,
        (operand, tensor): (&'static str, &Descriptor),
        access: Access,
        lineage: &Lineage,
    ) {
        if !tensor.is_empty() {
            let touch = Touch { pc, operand, tensor, aim: lineage.aim(pc, instr, operand) };
            match access.writes() {
                true => self.accesses.write(touch, &mut self.findings),
                false => self.accesses.read(touch, &mut self.findings),
            }
        }
    }

    pub fn lose_finiteness(&mut self, pc: usize, first: Problem) {
        self.findings.add(pc, first, &[]);
        self.is_finite = false;
    }

    /// Only a run that `has_ended` can have left an output unwritten.
    pub fn findings(self, has_ended: bool) -> Vec<Finding> {
        let unwritten = self.accesses.unwritten_outputs().filter(|_| has_ended);
        self.findings.all.into_iter().chain(unwritten).collect()
    }
}
