//! Cuts a program into kernels, and makes each loop count from 0.
//!
//! Only the end of a kernel waits for all thread blocks, so each barrier ends one, and the host runs
//! the loops and branches that hold barriers. A parallel loop is a kernel of its own too, unless it
//! shares a buffer on chip or a reference with its neighbours.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use tensim_diag::Diagnostic;
use tensim_isa::CompareOp;

use super::Target;
use super::facts::Facts;
use super::step::{self, Kernel, Module, Step, is_private};
use super::task::Task;
use crate::tensor::{Expr, Loop, Operation, Program, Range, Stmt, TensorId, Var, walk};

type Lowered = Result<Vec<Step>, Diagnostic>;

pub fn lower(mut program: Program, target: Target) -> Result<Module, Diagnostic> {
    let body = std::mem::take(&mut program.body);
    let given = program.arguments.iter().map(|it| it.var).collect();
    let (facts, values, depths, kernels) = Default::default();
    let mut lowering = Lowering { program, target, facts, values, given, depths, kernels };
    for argument in &lowering.program.arguments {
        let (low, high) = (argument.range.start.into(), i128::from(argument.range.end) - 1);
        lowering.facts.0.0[argument.var] = Range { low, high };
    }
    if let Some(cores) = lowering.program.cores {
        lowering.values[cores.count] = Some((target.cores as i64).into());
    }
    let host = lowering.host(&body)?;
    let Lowering { program, facts, kernels, .. } = lowering;
    Ok(Module { program: Program { body, ..program }, facts, host, kernels })
}

struct Lowering<'a> {
    program: Program,
    target: Target<'a>,
    facts: Facts,
    /// What stands for each of the program's variables.
    values: SecondaryMap<Var, Option<Expr>>,
    /// The variables of the arguments and of the open loops.
    given: Vec<Var>,
    /// How many of those were in scope where each buffer or reference was declared.
    depths: SecondaryMap<TensorId, Option<usize>>,
    kernels: Vec<Kernel>,
}

impl Lowering<'_> {
    fn host(&mut self, body: &[Stmt]) -> Lowered {
        let waits = |stmt: &Stmt| holds(stmt, |it| matches!(it, Stmt::Barrier(_)));
        let mut steps = vec![];
        for stretch in body.split_inclusive(waits) {
            let last = stretch.last().filter(|last| waits(last));
            for piece in self.pieces(&stretch[..stretch.len() - usize::from(last.is_some())]) {
                steps.extend(self.kernel(piece)?);
            }
            steps.extend(last.map_or(Ok(vec![]), |last| self.statement(last, Self::host))?);
        }
        Ok(steps)
    }

    /// Cuts statements that hold no barrier, beside each parallel loop where nothing private crosses.
    fn pieces<'s>(&self, stretch: &'s [Stmt]) -> Vec<&'s [Stmt]> {
        let (mut first_uses, mut is_joined) = (FxHashMap::default(), vec![false; stretch.len()]);
        for at in 0..stretch.len() {
            let mut earliest = at;
            walk(&stretch[at..=at], &mut |stmt| {
                let roots = stmt.tensors().into_iter().map(|tensor| self.program.root(tensor).0);
                for root in roots.filter(|&root| is_private(root, &self.program)) {
                    earliest = earliest.min(*first_uses.entry(root).or_insert(at));
                }
            });
            is_joined[earliest..at].fill(true);
        }
        let is_shared =
            |stmt: &Stmt| holds(stmt, |it| matches!(it, Stmt::For(it) if it.is_parallel));
        let mut is_joined = is_joined.into_iter();
        let stays =
            |a: &Stmt, b: &Stmt| is_joined.next() == Some(true) || !(is_shared(a) || is_shared(b));
        stretch.chunk_by(stays).collect()
    }

    fn kernel(&mut self, piece: &[Stmt]) -> Lowered {
        let blocks = match piece {
            [Stmt::For(repeat)] if repeat.is_parallel => repeat.trips().unwrap_or(u64::MAX),
            _ => u64::MAX,
        };
        let (blocks, block) =
            (blocks.clamp(1, self.target.cores), self.program.vars.push("block".into()));
        self.facts.count(block, &(blocks as i64).into());
        if let Some(cores) = self.program.cores {
            self.values[cores.id] = Some(block.into());
        }
        let (given, body) = (self.given.clone(), self.device(piece)?);
        let mut carried = step::roots(&body, &self.program);
        if carried.is_empty() {
            return Ok(vec![]);
        }
        carried.retain(|&root| self.depths[root].is_some_and(|depth| depth < given.len()));
        self.kernels.push(Kernel { blocks, block, given, carried, body });
        Ok(vec![Step::Launch(self.kernels.len() - 1)])
    }

    fn device(&mut self, body: &[Stmt]) -> Lowered {
        let steps = body.iter().map(|stmt| self.statement(stmt, Self::device));
        Ok(steps.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    /// `inner` lowers the blocks within it.
    fn statement(&mut self, stmt: &Stmt, inner: fn(&mut Self, &[Stmt]) -> Lowered) -> Lowered {
        match stmt {
            Stmt::Barrier(_) => Ok(vec![]),
            Stmt::Declare(tensor) => {
                self.depths[*tensor] = Some(self.given.len());
                Ok(vec![Step::Declare(*tensor)])
            }
            Stmt::Bind(bind) => {
                for (reference, _) in &bind.pairs {
                    self.depths[*reference].get_or_insert(self.given.len());
                }
                let pairs =
                    bind.pairs.iter().map(|(to, tile)| (*to, tile.map(&|it| self.expr(it))));
                Ok(vec![Step::Bind(pairs.collect())])
            }
            Stmt::Op(op) => self.task(op, None),
            Stmt::For(repeat) => self.repeat(repeat, inner),
            Stmt::If { cond, then, otherwise } => {
                let (cond, fails) =
                    (self.expr(cond), |it| Expr::compare(CompareOp::Eq, it, 0.into()));
                match (cond.constant(), &then[..], &otherwise[..]) {
                    (Some(0), ..) => inner(self, otherwise),
                    (Some(_), ..) => inner(self, then),
                    (_, [Stmt::Op(a)], [Stmt::Op(b)]) if goes_on(b, a) => self.task(a, Some(cond)),
                    (_, [Stmt::Op(a)], [Stmt::Op(b)]) if goes_on(a, b) => {
                        self.task(b, Some(fails(cond)))
                    }
                    _ => {
                        let (then, otherwise) = (inner(self, then)?, inner(self, otherwise)?);
                        Ok(vec![Step::If { cond, then, otherwise }])
                    }
                }
            }
        }
    }

    fn repeat(&mut self, repeat: &Loop, inner: fn(&mut Self, &[Stmt]) -> Lowered) -> Lowered {
        let stride = repeat.step * if repeat.is_parallel { self.target.cores as i64 } else { 1 };
        let (start, end) = (self.expr(&self.program.own_start(repeat)), self.expr(&repeat.end));
        let trips = self.facts.simplify(&(end.clone() - start.clone() + (stride - 1)).over(stride));
        match self.facts.range(&trips).high {
            ..=0 => Ok(vec![]),
            1 => {
                self.values[repeat.var] = Some(start.clone());
                Ok(Step::only_if(self.facts.less(start, end), inner(self, &repeat.body)?))
            }
            _ => {
                let var = self.program.vars.push(self.program.vars[repeat.var].clone());
                self.facts.count(var, &trips);
                self.values[repeat.var] = Some(start + Expr::from(var) * stride);
                self.given.push(var);
                let body = inner(self, &repeat.body)?;
                self.given.pop();
                Ok(vec![Step::For { var, trips, body }])
            }
        }
    }

    fn task(&self, op: &Operation, accumulates: Option<Expr>) -> Lowered {
        let task = Task::new(op, &self.program, self.target.arch)?.map(&|it| self.expr(it));
        let task = Task { accumulates: accumulates.unwrap_or(task.accumulates), ..task };
        Ok(Vec::from_iter(Step::doing(task, &self.program, &self.facts)))
    }

    fn expr(&self, expr: &Expr) -> Expr {
        self.facts.simplify(&expr.substitute(&|var| self.values[var].clone()))
    }
}

/// Whether a statement, or one inside it, passes `test`.
fn holds(stmt: &Stmt, test: fn(&Stmt) -> bool) -> bool {
    test(stmt) || stmt.blocks().into_iter().flatten().any(|inner| holds(inner, test))
}

/// Whether `later` is `first`, but for going on from what its destination holds.
fn goes_on(first: &Operation, later: &Operation) -> bool {
    (first.instr != later.instr && first.instr.clone().accumulating() == later.instr)
        && (&first.tiles, &first.scalars) == (&later.tiles, &later.scalars)
}
