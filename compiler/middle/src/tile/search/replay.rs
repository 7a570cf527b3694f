//! How long a kernel takes that is already written in the tensor IR, as attention's is.
//!
//! Like [`estimate`](super::estimate), it replays a few trips of each loop through in-order units,
//! and extrapolates. Each buffer's first dimension must count its copies.

use arrayvec::ArrayVec;
use cranelift_entity::{EntityRef, SecondaryMap};
use tensim_isa::instr::MAX_OPERANDS;
use tensim_isa::op::Numbered;
use tensim_isa::{Descriptor, Machine, Op, Unit};

use super::contention::{Contention, Crowd};
use super::estimate::{Busy, CORE, DRAM, Estimate, PORTS, RESOURCES};
use super::price::Price;
use crate::tensor::{Expr, Loop, Operation, Program, Stmt, Tile, Var};

/// About how many instructions the core executes for an operation, with its descriptors.
const INSTRUCTIONS: f64 = 8.0;

/// The work on a trip of the outermost loop may vary, and repeats after `period` trips.
/// `program` is the busiest of `cores`, which together do `load` times its work.
pub fn replay(
    machine: &Machine,
    program: &Program,
    period: u64,
    cores: u64,
    load: f64,
) -> Estimate {
    let (contention, crowd) =
        (Contention::new(machine, cores), Crowd { all: load, distinct: load });
    let times = vec![0.0; RESOURCES + 4 * program.tensors.len()];
    let (vars, totals) = Default::default();
    let mut replay = Replay { machine, contention, crowd, program, vars, times, totals, last: 0.0 };
    replay.block(&program.body, Some(period as i64));
    let [steps, bytes, runs] = [STEPS, BYTES, RUNS].map(|total| replay.totals[total]);
    let busy = Busy(std::array::from_fn(|resource| replay.totals[resource]));
    Estimate {
        cycles: replay.times.into_iter().fold(busy.most(), f64::max) + contention.barrier,
        busy,
        cores,
        steps,
        bytes,
        runs,
    }
}

/// What is added up, after the load on each resource.
const STEPS: usize = RESOURCES;
const BYTES: usize = STEPS + 1;
const RUNS: usize = BYTES + 1;

struct Replay<'a> {
    machine: &'a Machine,
    contention: Contention,
    crowd: Crowd,
    program: &'a Program,
    vars: SecondaryMap<Var, i64>,
    /// When each resource is next free, then when each copy of each buffer is full and is empty.
    times: Vec<f64>,
    totals: [f64; RUNS + 1],
    last: f64,
}

impl Replay<'_> {
    fn value(&self, expr: &Expr) -> i64 {
        expr.evaluate(&|var| self.vars[var])
    }

    fn block(&mut self, body: &[Stmt], period: Option<i64>) {
        for stmt in body {
            match stmt {
                Stmt::Op(operation) => self.operation(operation),
                Stmt::For(repeat) => self.repeat(repeat, period),
                Stmt::If { cond, then, otherwise } => {
                    self.block(if self.value(cond) == 0 { otherwise } else { then }, None);
                }
                Stmt::Declare(_) | Stmt::Bind(_) | Stmt::Barrier(_) => {}
            }
        }
    }

    fn repeat(&mut self, Loop { var, start, end, body, .. }: &Loop, period: Option<i64>) {
        let (start, trips) = (self.value(start), self.value(end) - self.value(start));
        let run = |this: &mut Self, trip| {
            this.vars[*var] = start + trip;
            this.block(body, None);
        };
        // Samples lie evenly over a period, and take the two copies of a buffer in turn.
        let period = period.filter(|period| (3..=trips).contains(period));
        let samples = if period.is_some() { 4 } else { 2 };
        if trips <= samples + 2 {
            return (0..trips).for_each(|trip| run(self, trip));
        }
        run(self, 0);
        let (times, totals, before) = (self.times.clone(), self.totals, self.last);
        for sample in 0..samples {
            let trip = period.map_or(trips / 2, |period| (2 * sample + 1) * period / 8);
            run(self, (trip / 2 * 2 + (sample + 1) % 2).clamp(1, trips - 1));
        }
        let more = (trips - samples - 2) as f64 / samples as f64;
        let busiest = (0..RESOURCES).map(|at| self.totals[at] - totals[at]).fold(0.0, f64::max);
        let rest = busiest.max(self.last - before) * more;
        self.totals.iter_mut().zip(totals).for_each(|(now, then)| *now += (*now - then) * more);
        let moved = self.times.iter_mut().zip(times).filter(|(now, then)| **now != *then);
        moved.for_each(|(now, _)| *now += rest);
        self.last += rest;
        run(self, trips - 1);
    }

    fn operation(&mut self, operation: &Operation) {
        let tensors = operation.tiles.iter().map(|tile| self.descriptor(tile));
        let operands =
            Numbered { tensors: &tensors.collect::<ArrayVec<_, MAX_OPERANDS>>(), scalars: &[] };
        let op = Op::resolve(&operation.instr, &operands).ok().flatten();
        let op = op.expect("a kernel's instructions suit their operands");
        let (price, unit) = (Price::of(self.machine, &op), op.unit as usize);
        let price =
            if price.bytes > 0.0 { self.contention.apply(price, self.crowd) } else { price };
        let issue = INSTRUCTIONS * self.machine.core.issue as f64;
        let costs = [
            (unit, price.busy),
            (DRAM, price.dram),
            (CORE, issue),
            (STEPS, 1.0),
            (BYTES, price.bytes),
            (RUNS, price.runs),
        ];
        let ports = (PORTS..).zip(price.ports);
        costs.into_iter().chain(ports).for_each(|(total, cost)| self.totals[total] += cost);

        let copies: ArrayVec<_, MAX_OPERANDS> =
            operation.tiles.iter().map(|it| self.full(it)).collect();
        self.times[CORE] += issue;
        let reads = || copies[1..].iter().flatten().copied();
        let waits = reads().chain(copies[0].map(|written| written + 1)).chain([unit, CORE]);
        let end = waits.map(|at| self.times[at]).fold(0.0, f64::max) + price.busy;
        self.last = end + price.latency;
        for at in reads().map(|read| read + 1).chain(copies[0]) {
            self.times[at] = self.times[at].max(self.last);
        }
        self.times[unit] = end;
        if op.unit == Unit::Store {
            // Loads and stores share DRAM, so the loads that follow lose this time.
            self.times[Unit::Load as usize] += price.dram;
        }
    }

    /// The index of when a tile's copy of its buffer is full. The next says when it is empty.
    fn full(&self, tile: &Tile) -> Option<usize> {
        let is_buffer = tile.start.len() > 1;
        is_buffer
            .then(|| RESOURCES + 4 * tile.tensor.index() + 2 * self.value(&tile.start[0]) as usize)
    }

    fn descriptor(&self, tile: &Tile) -> Descriptor {
        let (memory, dtype) =
            (self.program.memory(tile.tensor), self.program.tensors[tile.tensor].dtype);
        let shape = tile.dims.iter().map(|dim| self.value(&dim.len) as u64).collect();
        Descriptor {
            memory,
            address: 1 << 60,
            bit: 0,
            dtype,
            shape,
            strides: self.program.strides(tile),
        }
    }
}
