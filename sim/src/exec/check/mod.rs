//! Finds what is legal but probably wrong, as a run goes.
//!
//! `access` judges what is read and written, with a `shadow` of each memory; `scalar` judges the
//! scalar core; `wrap` finds integer sums that wrap; and `nonfinite` chooses among the infinities
//! and NaNs that the [lookout](super::overflow) finds.

mod access;
mod finding;
mod nonfinite;
mod scalar;
mod shadow;
mod wrap;

use tensim_isa::instr::Access;
use tensim_isa::{Descriptor, Instr, Op, Program};

use self::access::{Accesses, Touch};
use self::finding::Findings;
pub use self::finding::{Check, Finding, Problem};
use self::nonfinite::Nonfinites;
use self::scalar::Scalars;
use super::provenance::Provenance;
use super::registers::RegisterFile;
use super::view::{Bound, View};

pub(super) struct Checker<'a> {
    accesses: Accesses<'a>,
    scalars: Scalars,
    findings: Findings,
    nonfinites: Nonfinites,
    program: &'a Program,
    core: usize,
    /// The instruction that was issued last.
    latest: Option<usize>,
}

impl<'a> Checker<'a> {
    pub fn new(program: &'a Program, cores: usize) -> Self {
        let (accesses, scalars) = (Accesses::new(program, cores), Scalars::new(program, cores));
        let (findings, nonfinites) = (Findings::default(), Nonfinites::new(program, cores));
        Self { accesses, scalars, findings, nonfinites, program, core: 0, latest: None }
    }

    pub fn turn_to(&mut self, core: usize) {
        self.core = core;
        self.accesses.turn_to(core);
        self.nonfinites.turn_to(core);
    }

    /// Looks at any instruction's registers before it runs.
    pub fn issue(&mut self, pc: usize, instr: &Instr, registers: &RegisterFile) {
        self.latest = Some(pc);
        if let Some(unset) = self.scalars.first_unset(self.core, pc) {
            self.findings.add(pc, Problem::Unset(unset), &[]);
        }
        if self.nonfinites.is_looking()
            && let Some(first) = scalar::nonfinite(instr, registers)
        {
            self.nonfinites.note(pc, first, self.findings.all.len());
        }
    }

    /// Looks at an operation before it runs, or at the part of one that writes `row` of `dst`.
    pub fn inspect(
        &mut self,
        pc: usize,
        op: &Op<'_>,
        bound: &Bound<'_>,
        row: &[usize],
        provenance: &Provenance,
    ) {
        for operand in op.uses().filter(|it| it.access.reads()) {
            self.access(pc, op.instr, (operand.name, operand.tensor), Access::Read, provenance);
        }
        if !self.findings.has(pc, Check::Overflow)
            && let Some(index) = wrap::first_wrap(op, bound)
        {
            let wraps = Problem::Overflow { dtype: op.dst.dtype, index: index.to_vec() };
            self.findings.add(pc, wraps.in_row(row), &[]);
        }
        self.access(pc, op.instr, ("dst", op.dst), Access::Write, provenance);
    }

    /// Looks at one read or write of the operand so named.
    pub fn access(
        &mut self,
        pc: usize,
        instr: &Instr,
        (operand, tensor): (&'static str, &Descriptor),
        access: Access,
        provenance: &Provenance,
    ) {
        if !tensor.is_empty() {
            let touch =
                Touch { pc, operand, tensor, pointer: provenance.pointer(pc, instr, operand) };
            match access.writes() {
                true => self.accesses.write(touch, &mut self.findings),
                false => self.accesses.read(touch, &mut self.findings),
            }
        }
    }

    /// Whether the lookout should search an operation's result for [`Self::computed`].
    pub fn wants_nonfinite(&self) -> bool {
        self.nonfinites.is_looking()
    }

    /// Looks at an operation's `result`, with the first infinity or NaN that it `made`.
    pub fn computed(&mut self, pc: usize, op: &Op<'_>, result: View<'_>, made: Option<Problem>) {
        let made = made.map(|problem| self.nonfinites.note(pc, problem, self.findings.all.len()));
        self.nonfinites.follow(op, result, made);
    }

    /// Only a run that `has_ended` can have left an output unwritten.
    pub fn findings(self, has_ended: bool) -> Vec<Finding> {
        let mut all = self.findings.all;
        if let Some((position, finding)) = self.nonfinites.finding(self.program) {
            all.insert(position, finding);
        }
        all.extend(self.accesses.unwritten_outputs(self.latest).filter(|_| has_ended));
        all
    }
}
