//! Listens to a run and feeds every fold.

mod finish;

use std::collections::BTreeMap;
use std::io;

use tensim_isa::{DType, Descriptor, Machine, Memory, Op, Program, Unit, cost};

use super::Stalls;
use super::cores::CoreFolds;
use super::critical::CriticalPath;
use super::footprint::Footprint;
use super::links::Links;
use super::tally::{Tally, add};
use super::trace::{Trace, TraceOptions};
use super::tracks::Tracker;
use super::verdict::Narrow;
use crate::Step;
use crate::timing::{Event, Execution};

const UNITS: usize = Unit::ALL.len();
const MEMORIES: usize = Memory::ALL.len();

pub(crate) struct Recorder<'a> {
    program: &'a Program,
    machine: &'a Machine,
    /// Of each core that runs the program.
    cores: Vec<CoreFolds<'a>>,
    hops: Vec<u64>,
    links: Option<Links>,
    by_pc: Vec<Tally>,
    layer_cycles: Vec<u64>,
    /// The unit of each instruction whose first execution was held back on its way to or from a
    /// scratchpad, and what held it back.
    narrow: BTreeMap<usize, (Unit, Narrow)>,

    macs_by_type: BTreeMap<DType, u64>,
    macs_by_unit: [u64; UNITS],
    unit_energy: [f64; UNITS],
    /// DRAM's is worked out from its bytes.
    memory_energy: [f64; MEMORIES],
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
        let (cores, layers) =
            (program.needs.cores_on(machine) as usize, program.layers.len().max(1));
        let folds = |_| CoreFolds::new(machine, tracks.then(|| Tracker::new(cores)));
        Self {
            program,
            machine,
            cores: (0..cores).map(folds).collect(),
            hops: (0..cores as u64).map(|core| machine.route(core).hops).collect(),
            links: Links::new(machine),
            by_pc: vec![Tally::default(); program.code.len()],
            layer_cycles: vec![0; layers],
            narrow: BTreeMap::new(),

            macs_by_type: BTreeMap::new(),
            macs_by_unit: Default::default(),
            unit_energy: Default::default(),
            memory_energy: Default::default(),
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
        self.by_pc[pc].executed += 1;
        match *step {
            Step::Scalar | Step::Sync | Step::Barrier => {}
            Step::Access { place, write } => self.access(core, pc, place, write),
            Step::Tensor(op) => self.operation(pc, op),
        }
    }

    pub fn event(&mut self, core: usize, event: &Event) {
        self.path.iter_mut().for_each(|path| path.event(core, event));
        self.trace.iter_mut().for_each(|trace| trace.event(core, event));
        let stalls = Stalls::of(event);
        let pc = match *event {
            Event::Tensor(Execution { pc, unit, start, end, traffic, .. }) => {
                let tally = &mut self.by_pc[pc];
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
                self.by_pc[stall.pc].core_stalls += stalls;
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
            charges.for_each(|(layer, cycles)| self.layer_cycles[layer] += cycles);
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
        let tally = &mut self.by_pc[pc];
        add(&mut tally.read_bytes, if write { 0 } else { bytes });
        add(&mut tally.link_bytes, bytes * self.hops[core]);
        if place.memory != Memory::Dram {
            let picojoules = place.bytes() as f64 * cost::byte_energy(self.machine, place.memory);
            self.memory_energy[place.memory as usize] += picojoules;
            tally.picojoules += picojoules;
        }
    }

    fn operation(&mut self, pc: usize, op: &Op) {
        let mut payload = 0;
        for operand in op.uses() {
            for &write in operand.access.passes() {
                add(&mut payload, self.touch(pc, operand.tensor, operand.bytes(), write));
            }
        }

        if self.by_pc[pc].executed == 1 {
            self.narrow
                .extend(self.held_back_by(op, payload).map(|narrow| (pc, (op.unit, narrow))));
        }
        self.multiply(pc, op);

        let mut energy = cost::energy(self.machine, op);
        energy.memories[Memory::Dram as usize] = 0.0;
        self.unit_energy[op.unit as usize] += energy.unit;
        self.memory_energy.iter_mut().zip(energy.memories).for_each(|(sum, more)| *sum += more);
        self.by_pc[pc].picojoules += energy.unit + energy.memories.iter().sum::<f64>();
    }

    /// Notes an access of `bytes` within `place`, and returns those that were in DRAM. What a tensor
    /// instruction reads there counts only at its event, since the L2 may have it.
    fn touch(&mut self, pc: usize, place: &Descriptor, bytes: u64, write: bool) -> u64 {
        if place.memory != Memory::Dram {
            let extent = &mut self.extents[place.memory as usize];
            *extent = place.span().end.max(*extent);
            return 0;
        }
        add(&mut self.by_pc[pc].write_bytes, if write { bytes } else { 0 });
        if let Some(footprint) = &mut self.footprint {
            footprint.touch(place, bytes, write);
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
        let tally = &mut self.by_pc[pc];
        add(&mut tally.macs, macs);
        add(self.macs_by_type.entry(slower).or_default(), macs);
        add(&mut self.macs_by_unit[op.unit as usize], macs);
        if op.unit == Unit::Matrix {
            tally.matrix_cycles_at_peak += macs as f64 / (peak(slower) * self.machine.cores as f64);
        }
    }
}
