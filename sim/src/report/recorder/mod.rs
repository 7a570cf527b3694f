//! Listens to a run and feeds every fold.

mod books;
mod finish;
mod ledger;
mod samples;

use std::io;

use tensim_isa::{Descriptor, Machine, Memory, Op, Program, Unit, cost};

use self::books::Books;
pub(crate) use self::books::Ticket;
pub(crate) use self::ledger::Ledger;
use super::Stalls;
use super::cores::CoreFolds;
use super::critical::CriticalPath;
use super::footprint::Footprint;
use super::links::Links;
use super::tally::add;
use super::trace::{Trace, TraceOptions};
use super::tracks::Tracker;
use super::verdict::Narrow;
use crate::Step;
use crate::timing::{CoreStall, Event, Execution};

const UNITS: usize = Unit::ALL.len();
const MEMORIES: usize = Memory::ALL.len();

pub(crate) struct Recorder<'a> {
    program: &'a Program,
    machine: &'a Machine,
    /// Of each core that runs the program.
    cores: Vec<CoreFolds<'a>>,
    hops: Vec<u64>,
    links: Option<Links>,
    books: Books,
    /// What the timeline never saw: cycles, and those of them in which DRAM was busy.
    extrapolated: u64,
    extrapolated_dram: u64,
    /// For each instruction that has been executed: its unit and what held it back, if the first
    /// execution was held back on its way to or from a scratchpad.
    narrow: Vec<Option<Option<(Unit, Narrow)>>>,
    /// The end of the highest address touched.
    extents: [u64; MEMORIES],

    /// Only for a program that does not state its workload.
    footprint: Option<Footprint>,
    path: Option<CriticalPath>,
    trace: Option<Trace<'a>>,
}

/// A program without layers is reported as one.
pub(super) fn layer_name(program: &Program, layer: usize) -> &str {
    program.layers.get(layer).map_or("main", |layer| &layer.name)
}

pub(crate) fn layer_of(program: &Program, pc: usize) -> usize {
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
        let cores = program.needs.cores_on(machine) as usize;
        let folds = |_| CoreFolds::new(machine, tracks.then(|| Tracker::new(cores)));
        Self {
            program,
            machine,
            cores: (0..cores).map(folds).collect(),
            hops: (0..cores as u64).map(|core| machine.route(core).hops).collect(),
            links: Links::new(machine),
            books: Books::new(0..program.code.len()),
            extrapolated: 0,
            extrapolated_dram: 0,
            narrow: vec![None; program.code.len()],
            extents: Default::default(),

            footprint: program.workload.is_none().then(|| Footprint::new(program)),
            path: profile.then(|| CriticalPath::new(cores)),
            trace: trace.map(|options| Trace::new(program, machine, cores, options)),
        }
    }

    /// Notes an executed instruction, before any event of it.
    #[inline]
    pub fn step(&mut self, core: usize, pc: usize, step: &Step) {
        self.cores[core].step(layer_of(self.program, pc), step);
        let ledger = self.books.for_steps();
        add(&mut ledger.effort.executed, 1);
        add(&mut ledger.at(pc).executed, 1);
        match *step {
            Step::Scalar | Step::Sync | Step::Barrier => {}
            Step::Access { place, write } => self.access(core, pc, place, write),
            Step::Tensor(op) => self.operation(pc, op),
        }
    }

    pub fn event(&mut self, core: usize, event: &Event) {
        self.pass_marks(match *event {
            Event::Tensor(Execution { seq, .. }) | Event::Core(CoreStall { seq, .. }) => seq,
            Event::Barrier { .. } => u64::MAX,
        });
        self.path.iter_mut().for_each(|path| path.event(core, event));
        self.trace.iter_mut().for_each(|trace| trace.event(core, event));
        let (stalls, ledger) = (Stalls::of(event), self.books.for_events());
        ledger.effort.event(event, stalls);
        let pc = match *event {
            Event::Tensor(Execution { pc, unit, start, end, traffic, .. }) => {
                let tally = ledger.at(pc);
                add(&mut tally.busy[unit as usize], end - start);
                tally.stalls += stalls;
                add(&mut tally.read_bytes, traffic.fetched);
                add(&mut tally.dram_busy, traffic.dram_cycles);
                add(&mut tally.l2_bytes, traffic.bytes);
                add(&mut tally.link_bytes, traffic.bytes.saturating_mul(self.hops[core]));
                if let Some(links) = &mut self.links {
                    links.carry(layer_of(self.program, pc), core, unit, traffic.bytes);
                }
                pc
            }
            Event::Core(stall) => {
                ledger.at(stall.pc).core_stalls += stalls;
                stall.pc
            }
            Event::Barrier { released, .. } => return self.charge_layers(core, released),
        };
        self.cores[core].event(event, stalls, layer_of(self.program, pc));
    }

    /// Charges the layers as `last` saw them since the barrier before, up to `time`.
    fn charge_layers(&mut self, last: usize, time: u64) {
        for (number, core) in self.cores.iter_mut().enumerate() {
            let charges = core.charges.close(time).filter(|_| number == last);
            self.books.for_events().charge(charges);
        }
    }

    /// Whether the trace can no longer be written, so that going on is futile.
    pub fn failed(&self) -> bool {
        self.trace.as_ref().is_some_and(Trace::failed)
    }

    pub fn close_trace(&mut self) -> io::Result<()> {
        self.trace.take().map_or(Ok(()), Trace::finish)
    }

    fn access(&mut self, core: usize, pc: usize, place: &Descriptor, write: bool) {
        let bytes = self.touch(pc, place, place.bytes(), write);
        let ledger = self.books.for_steps();
        let tally = ledger.at(pc);
        add(&mut tally.read_bytes, if write { 0 } else { bytes });
        add(&mut tally.link_bytes, bytes * self.hops[core]);
        if place.memory != Memory::Dram {
            let picojoules = place.bytes() as f64 * cost::byte_energy(self.machine, place.memory);
            tally.picojoules += picojoules;
            ledger.memory_energy[place.memory as usize] += picojoules;
        }
    }

    fn operation(&mut self, pc: usize, op: &Op) {
        let mut payload = 0;
        for operand in op.uses() {
            for &write in operand.access.passes() {
                add(&mut payload, self.touch(pc, operand.tensor, operand.bytes(), write));
            }
        }

        if self.narrow[pc].is_none() {
            self.narrow[pc] = Some(self.held_back_by(op, payload).map(|narrow| (op.unit, narrow)));
        }
        self.multiply(pc, op);

        let (mut energy, ledger) = (cost::energy(self.machine, op), self.books.for_steps());
        energy.memories[Memory::Dram as usize] = 0.0;
        ledger.unit_energy[op.unit as usize] += energy.unit;
        ledger.memory_energy.iter_mut().zip(energy.memories).for_each(|(sum, more)| *sum += more);
        ledger.at(pc).picojoules += energy.unit + energy.memories.iter().sum::<f64>();
    }

    /// Notes an access of `bytes` within `place`, and returns those that were in DRAM. What a tensor
    /// instruction reads there counts only at its event, since the L2 may have it.
    fn touch(&mut self, pc: usize, place: &Descriptor, bytes: u64, write: bool) -> u64 {
        if place.memory != Memory::Dram {
            let extent = &mut self.extents[place.memory as usize];
            *extent = place.span().end.max(*extent);
            return 0;
        }
        let ledger = self.books.for_steps();
        add(&mut ledger.at(pc).write_bytes, if write { bytes } else { 0 });
        if let Some(footprint) = &mut self.footprint {
            footprint.touch(place, bytes, write, &mut ledger.moved);
        }
        bytes
    }

    /// A transfer is held back by a scratchpad only if DRAM at its peak would be faster.
    fn held_back_by(&self, op: &Op, payload: u64) -> Option<Narrow> {
        let machine = self.machine;
        let peak = machine.peak_bytes_per_cycle().unwrap_or(f64::INFINITY);
        let width = cost::narrow_memory(machine, op)
            .map(|it| (cost::cycles(machine, op).busy, Narrow::Width(it)));
        let walk = op.in_dram().map(cost::Walk::of);
        let link = walk.as_ref().and_then(|walk| cost::dram::link_cycles(machine, op, walk));
        let link = link.map(|(memory, busy)| (busy, Narrow::Link(memory)));
        let engine =
            walk.map(|walk| (cost::dram::engine_cycles(&machine.dram, &walk), Narrow::Engine));
        let (busy, narrow) = width.max(link).max(engine)?;
        (busy > 1 && busy as f64 > (payload as f64 / peak).ceil()).then_some(narrow)
    }

    fn multiply(&mut self, pc: usize, op: &Op) {
        let Some(product) = op.product() else { return };
        let peak = |dtype| cost::peak_macs(self.machine, Unit::Matrix, dtype);
        let (a, b, macs) = (product.a.dtype, product.b.dtype, product.macs());
        let slower = if peak(a) <= peak(b) { a } else { b };
        let ledger = self.books.for_steps();
        add(ledger.macs_by_type.entry(slower).or_default(), macs);
        add(&mut ledger.macs_by_unit[op.unit as usize], macs);
        let tally = ledger.at(pc);
        add(&mut tally.macs, macs);
        if op.unit == Unit::Matrix {
            tally.matrix_cycles_at_peak += macs as f64 / (peak(slower) * self.machine.cores as f64);
        }
    }
}
