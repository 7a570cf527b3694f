//! Chooses the infinity or NaN to report.
//!
//! In a program that someone wrote by hand, that is the first. Compiled formulas pass through them
//! on purpose, as `sigmoid(-100)` is 1 / (1 + inf), so there it is the first that reaches an output.
//! Each is followed a tile at a time, until an instruction's result has none of its kind.

use tensim_isa::{Memory, Op, Program};

use super::shadow::Shadow;
use super::{Finding, Problem};
use crate::exec::overflow::{all_finite, holds};
use crate::exec::per_memory::PerMemory;
use crate::exec::view::View;

pub struct Nonfinites {
    is_compiled: bool,
    /// The first that each instruction made, in order, and how many other findings came before it.
    made: Vec<(usize, Problem, usize)>,
    taints: PerMemory<Shadow<Option<Taint>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Taint {
    /// An index into `made`.
    source: usize,
    /// An infinity may turn into a NaN, but no NaN into an infinity.
    is_nan: bool,
}

impl Nonfinites {
    pub fn new(program: &Program, cores: usize) -> Self {
        let taints = PerMemory::new(cores, |_| Shadow::default());
        Self { is_compiled: program.workload.is_some(), made: vec![], taints }
    }

    pub fn turn_to(&mut self, core: usize) {
        self.taints.turn_to(core);
    }

    /// Whether another could still be the one to report.
    pub fn is_looking(&self) -> bool {
        self.is_compiled || self.made.is_empty()
    }

    /// Returns the index of the first that the instruction has made.
    pub fn note(&mut self, pc: usize, problem: Problem, findings: usize) -> usize {
        self.made.iter().position(|made| made.0 == pc).unwrap_or_else(|| {
            self.made.push((pc, problem, findings));
            self.made.len() - 1
        })
    }

    /// Takes note of an operation's `result`, in which it `made` the one with that index.
    pub fn follow(&mut self, op: &Op<'_>, result: View<'_>, made: Option<usize>) {
        if !self.is_compiled || self.made.is_empty() {
            return;
        }
        let mut taint = None;
        if op.dst.dtype.is_float() && !all_finite(result) {
            let has_nan = holds(result, f64::is_nan);
            let read = op.uses().filter(|it| it.access.reads()).filter_map(|it| {
                let lasts = |mark: Option<Option<Taint>>| {
                    mark.flatten().is_some_and(|it| has_nan || !it.is_nan)
                };
                self.taints[it.tensor.memory].find(it.tensor, lasts)?.1?
            });
            let is_nan = has_nan && !holds(result, f64::is_infinite);
            let first = read.map(|it| it.source).chain(made).min();
            taint = first.map(|source| Taint { source, is_nan });
        }
        self.taints[op.dst.memory].mark(op.dst, taint);
    }

    /// The finding, and how many others came before it.
    pub fn finding(mut self, program: &Program) -> Option<(usize, Finding)> {
        let outputs =
            program.symbols.iter().filter(|it| it.role.is_returned()).map(|it| program.place(it));
        let outputs: Vec<_> = outputs.collect();
        let reaches = |source| {
            let is_its =
                |mark: Option<Option<Taint>>| mark.flatten().is_some_and(|it| it.source == source);
            outputs.iter().any(|it| self.taints[Memory::Dram].find(it, is_its).is_some())
        };
        let returned = (0..self.made.len()).find(|&source| reaches(source));
        let (pc, problem, position) = self.made.drain(..).nth(returned.unwrap_or(0))?;
        let is_harmless = self.is_compiled && returned.is_none();
        Some((position, Finding { is_harmless, ..Finding::new(pc, problem, &[]) }))
    }
}
