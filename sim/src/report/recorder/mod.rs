//! Listens to a run and feeds every fold.

mod finish;

use std::collections::BTreeMap;
use std::io;

use tensim_isa::{DType, Descriptor, Machine, Memory, Op, Program, Unit, cost};

use super::Stalls;
use super::charge::Charges;
use super::critical::{CriticalPath, WINDOW};
use super::footprint::Footprint;
use super::tally::{Tally, add};
use super::trace::{Trace, TraceOptions};
use super::tracks::Tracker;
use super::verdict::Narrow;
use crate::Step;
use crate::timing::Event;

const UNITS: usize = Unit::ALL.len();
const MEMORIES: usize = Memory::ALL.len();

pub(crate) struct Recorder<'a> {
    program: &'a Program,
    machine: &'a Machine,
    executed: u64,
    by_pc: Vec<Tally>,
    /// The unit of each instruction whose first execution was held back on its way to or from a
    /// scratchpad, and what held it back.
    narrow: BTreeMap<usize, (Unit, Narrow)>,
    stalls: [Stalls; UNITS],
    macs_by_type: BTreeMap<DType, u64>,
    macs_by_unit: [u64; UNITS],
    unit_energy: [f64; UNITS],
    memory_energy: [f64; MEMORIES],
    peak_bytes: [u64; MEMORIES],
    charges: Charges<'a>,
    /// Only for a program that does not state its workload.
    footprint: Option<Footprint>,
    path: Option<CriticalPath>,
    trace: Option<Trace<'a>>,
    tracker: Option<Tracker>,
}

/// A program without layers is reported as one.
pub(super) fn layer_name(program: &Program, layer: usize) -> &str {
    program.layers.get(layer).map_or("main", |layer| &layer.name)
}

fn layer_of(program: &Program, pc: usize) -> usize {
    let layer = program.origins.get(pc).map(|origin| origin.layer as usize);
    layer.filter(|&layer| layer < program.layers.len()).unwrap_or(0)
}

impl<'a> Recorder<'a> {
    pub fn new(
        program: &'a Program,
        machine: &'a Machine,
        profile: bool,
        tracks: bool,
        trace: Option<TraceOptions<'a>>,
    ) -> Self {
        Self {
            program,
            machine,
            executed: 0,
            by_pc: vec![Tally::default(); program.code.len()],
            narrow: BTreeMap::new(),
            stalls: Default::default(),
            macs_by_type: BTreeMap::new(),
            macs_by_unit: Default::default(),
            unit_energy: Default::default(),
            memory_energy: Default::default(),
            peak_bytes: Default::default(),
            charges: Charges::new(&machine.core, program.layers.len().max(1)),
            footprint: program.workload.is_none().then(|| Footprint::new(program)),
            path: profile.then(|| CriticalPath::new(program.code.len(), WINDOW)),
            trace: trace.map(|options| Trace::new(program, machine, options)),
            tracker: tracks.then(Tracker::default),
        }
    }

    /// Notes an executed instruction, before any event of it.
    pub fn step(&mut self, pc: usize, step: &Step) {
        self.charges.step(self.executed, layer_of(self.program, pc));
        self.executed += 1;
        self.by_pc[pc].executed += 1;
        match *step {
            Step::Scalar | Step::Sync => {}
            Step::Access { place, write } => {
                self.touch(pc, place, place.bytes(), write);
                let picojoules =
                    place.bytes() as f64 * cost::byte_energy(self.machine, place.memory);
                self.memory_energy[place.memory as usize] += picojoules;
                self.by_pc[pc].picojoules += picojoules;
            }
            Step::Tensor(op) => self.operation(pc, op),
        }
    }

    pub fn event(&mut self, event: &Event) {
        let stalls = Stalls::of(event);
        let pc = match event {
            Event::Tensor(execution) => {
                let (tally, unit) = (&mut self.by_pc[execution.pc], execution.unit as usize);
                tally.busy[unit] += execution.end - execution.start;
                tally.stalls += stalls;
                self.stalls[unit] += stalls;
                execution.pc
            }
            Event::Core(stall) => {
                self.by_pc[stall.pc].core_stalls += stalls;
                stall.pc
            }
        };
        let layer = layer_of(self.program, pc);
        self.charges.event(event, layer);
        if let Some(tracker) = &mut self.tracker {
            tracker.event(event, layer);
        }
        if let Some(path) = &mut self.path {
            path.event(event);
        }
        if let Some(trace) = &mut self.trace {
            trace.event(event);
        }
    }

    /// Whether the trace can no longer be written, so that going on is futile.
    pub fn failed(&self) -> bool {
        self.trace.as_ref().is_some_and(Trace::failed)
    }

    pub fn close_trace(&mut self) -> io::Result<()> {
        self.trace.take().map_or(Ok(()), Trace::finish)
    }

    fn operation(&mut self, pc: usize, op: &Op) {
        let mut payload = 0;
        for operand in op.uses() {
            for &write in operand.access.passes() {
                add(&mut payload, self.touch(pc, operand.tensor, operand.bytes(), write));
            }
        }
        if let Some(trace) = &mut self.trace {
            trace.issue(payload);
        }
        if self.by_pc[pc].executed == 1 {
            self.narrow
                .extend(self.held_back_by(op, payload).map(|narrow| (pc, (op.unit, narrow))));
        }
        self.multiply(pc, op);

        let energy = cost::energy(self.machine, op);
        self.unit_energy[op.unit as usize] += energy.unit;
        self.memory_energy.iter_mut().zip(energy.memories).for_each(|(sum, more)| *sum += more);
        self.by_pc[pc].picojoules += energy.unit + energy.memories.iter().sum::<f64>();
    }

    /// Notes an access of `bytes` within `place`, and returns those that were in DRAM.
    fn touch(&mut self, pc: usize, place: &Descriptor, bytes: u64, write: bool) -> u64 {
        if place.memory != Memory::Dram {
            let peak = &mut self.peak_bytes[place.memory as usize];
            *peak = place.span().end.max(*peak);
            return 0;
        }
        let tally = &mut self.by_pc[pc];
        add(if write { &mut tally.write_bytes } else { &mut tally.read_bytes }, bytes);
        if let Some(footprint) = &mut self.footprint {
            footprint.touch(place, bytes, write);
        }
        bytes
    }

    /// A transfer is held back by a scratchpad only if DRAM at its peak would be faster.
    fn held_back_by(&self, op: &Op, payload: u64) -> Option<Narrow> {
        let machine = self.machine;
        let peak = machine.dram.peak_bytes_per_cycle(machine.clock).unwrap_or(f64::INFINITY);
        let width = cost::narrow_memory(machine, op)
            .map(|it| (cost::cycles(machine, op).busy, Narrow::Width(it)));
        let link =
            op.in_dram().and_then(|end| cost::dram::link_cycles(machine, op, &cost::Walk::of(end)));
        let (busy, narrow) = width.max(link.map(|(memory, busy)| (busy, Narrow::Link(memory))))?;
        (busy > 1 && busy as f64 > (payload as f64 / peak).ceil()).then_some(narrow)
    }

    fn multiply(&mut self, pc: usize, op: &Op) {
        let Some(product) = op.product() else { return };
        let peak = |dtype| cost::peak_macs(self.machine, Unit::Matrix, dtype);
        let (a, b, macs) = (product.a.dtype, product.b.dtype, product.macs());
        let slower = if peak(a) <= peak(b) { a } else { b };
        let tally = &mut self.by_pc[pc];
        add(&mut tally.macs, macs);
        add(self.macs_by_type.entry(slower).or_default(), macs);
        add(&mut self.macs_by_unit[op.unit as usize], macs);
        if op.unit == Unit::Matrix {
            tally.matrix_cycles_at_peak += macs as f64 / peak(slower);
        }
    }
}
