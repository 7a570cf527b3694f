//! One core: its scalar core, its queues, its scoreboard and its ports.

use std::collections::BTreeSet;

use tensim_isa::cost::{self, Cost};
use tensim_isa::{Descriptor, Machine, Memory, Op, Unit};
use tensim_sim::Step;

use super::Instr;
use super::memory::Shared;

type Bytes = BTreeSet<(Memory, u64)>;

pub struct Core<'a> {
    machine: &'a Machine,
    number: usize,
    program: &'a [Instr],
    pc: usize,
    /// The cycles until it can take another instruction.
    busy: u64,
    /// The transfer of a scalar access that it waits for, and whether that writes.
    access: Option<(usize, bool)>,
    pub is_at_barrier: bool,
    in_flight: Vec<Entry>,
    /// For each memory, the cycles of work that each of its ports has left.
    ports: [Vec<u64>; Memory::ALL.len()],
    pub times: Vec<[u64; 4]>,
}

struct Entry {
    /// Its place among the tensor instructions, and in the program.
    id: usize,
    pc: usize,
    unit: Unit,
    cost: Cost,
    ports: [u64; Memory::ALL.len()],
    shape: [u64; 2],
    reads: Bytes,
    writes: Bytes,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    /// In its unit since then, and at its ports until then.
    Running {
        since: u64,
        ported: u64,
        transfer: Option<usize>,
    },
    /// Complete at this cycle.
    Ended(u64),
}

/// The bytes of a matrix, or of one element, of a one-byte type.
fn bytes(tensor: &Descriptor) -> Bytes {
    let mut addresses = vec![tensor.address];
    for (&len, &stride) in tensor.shape.iter().zip(&tensor.strides) {
        let along = |from: u64| (0..len as i64).map(move |i| from.wrapping_add_signed(i * stride));
        addresses = addresses.into_iter().flat_map(along).collect();
    }
    addresses.into_iter().map(|address| (tensor.memory, address)).collect()
}

impl Entry {
    fn blocks(&self, unit: Option<Unit>, reads: &Bytes, writes: &Bytes) -> bool {
        let overwritten = !writes.is_disjoint(&self.reads) || !writes.is_disjoint(&self.writes);
        !reads.is_disjoint(&self.writes) || overwritten && unit != Some(self.unit)
    }
}

impl<'a> Core<'a> {
    pub fn new(machine: &'a Machine, number: usize, program: &'a [Instr]) -> Self {
        let count = |memory| machine.scratchpad(memory).and_then(|it| it.ports).unwrap_or(0);
        let (ports, busy) =
            (Memory::ALL.map(|it| vec![0; count(it) as usize]), machine.core.startup);
        let (pc, access, is_at_barrier, in_flight, times) = Default::default();
        Self { machine, number, program, pc, busy, access, is_at_barrier, in_flight, ports, times }
    }

    pub fn has_ended(&self) -> bool {
        self.pc == self.program.len() && self.is_free() && self.in_flight.is_empty()
    }

    fn is_free(&self) -> bool {
        self.busy == 0 && self.access.is_none() && !self.is_at_barrier
    }

    /// From a transfer's passing until its data is in place.
    fn latency(&self) -> u64 {
        self.machine.dram.latency + self.machine.round_trip(self.number as u64)
    }

    /// Ends and retires what it can, and then does its next instruction if it can.
    pub fn issue(&mut self, cycle: u64, shared: &mut Shared) {
        self.end(cycle, shared);
        let mut held = [false; Unit::ALL.len()];
        self.in_flight.retain(|entry| {
            held[entry.unit as usize] |= !matches!(entry.stage, Stage::Ended(at) if at <= cycle);
            self.times[entry.id][3] = cycle;
            held[entry.unit as usize]
        });
        let Some(instr) = self.program.get(self.pc).filter(|_| self.is_free()) else { return };
        let is_done = instr.with_step(|step| match step {
            Step::Scalar => true,
            Step::Sync => self.in_flight.is_empty(),
            Step::Barrier => {
                self.is_at_barrier = self.in_flight.is_empty();
                false
            }
            Step::Access { place, write } => self.access(place, write, cycle, shared),
            Step::Tensor(op) => self.enqueue(op, cycle),
        });
        if is_done {
            self.go_on(0);
        }
    }

    pub fn pass_barrier(&mut self, signal: u64) {
        if std::mem::take(&mut self.is_at_barrier) {
            self.go_on(signal);
        }
    }

    fn go_on(&mut self, after: u64) {
        self.pc += 1;
        self.busy += after + self.machine.core.issue;
    }

    fn access(&mut self, place: &Descriptor, write: bool, cycle: u64, shared: &mut Shared) -> bool {
        let (reads, writes) = (&bytes(place), &if write { bytes(place) } else { Bytes::new() });
        if self.in_flight.iter().any(|entry| entry.blocks(None, reads, writes)) {
            return false;
        } else if place.memory == Memory::Dram {
            self.access = Some((shared.add((self.number, self.pc), [1, 1], write, cycle), write));
            return false;
        }
        self.busy = self.machine.core.access;
        true
    }

    fn enqueue(&mut self, op: &Op, cycle: u64) -> bool {
        let (id, unit) = (self.times.len(), op.unit);
        let queued = self.in_flight.iter().filter(|entry| entry.unit == unit).count();
        if queued as u64 == self.machine.pipeline(unit).queue {
            return false;
        }
        self.in_flight.push(Entry {
            id,
            pc: self.pc,
            unit,
            cost: cost::cycles(self.machine, op),
            ports: cost::port_cycles(self.machine, op),
            shape: [op.dst.shape[0], op.dst.shape[1]],
            reads: op.uses().skip(1).flat_map(|it| bytes(it.tensor)).collect(),
            writes: bytes(op.dst),
            stage: Stage::Queued,
        });
        self.times.push([cycle; 4]);
        true
    }

    /// Starts each instruction that its unit and its conflicts let start.
    pub fn start(&mut self, cycle: u64, shared: &mut Shared) {
        for index in 0..self.in_flight.len() {
            let (earlier, [entry, ..]) = self.in_flight.split_at_mut(index) else { return };
            let blocks = |other: &Entry| {
                other.unit == entry.unit && !matches!(other.stage, Stage::Ended(_))
                    || other.blocks(Some(entry.unit), &entry.reads, &entry.writes)
            };
            if entry.stage != Stage::Queued || earlier.iter().any(blocks) {
                continue;
            }
            let mut ported = cycle;
            for (ports, cycles) in self.ports.iter_mut().zip(entry.ports).filter(|it| it.1 > 0) {
                let least = ports.iter_mut().min().unwrap();
                *least += cycles;
                ported = ported.max(cycle + *least);
            }
            let transfer = matches!(entry.unit, Unit::Load | Unit::Store).then(|| {
                shared.add((self.number, entry.pc), entry.shape, entry.unit == Unit::Store, cycle)
            });
            entry.stage = Stage::Running { since: cycle, ported, transfer };
        }
    }

    /// An instruction ends once its work on chip, its ports and its transfer are all through.
    fn end(&mut self, cycle: u64, shared: &Shared) {
        let latency = self.latency();
        for Entry { id, cost, stage, .. } in &mut self.in_flight {
            let Stage::Running { since, ported, transfer } = *stage else { continue };
            let (began, own, latency) = match transfer.map(|id| &shared.transfers[id]) {
                None => (since, 0, 0),
                Some(it) if it.passed.is_some() => (it.granted.unwrap(), it.own, latency),
                Some(_) => continue,
            };
            if cycle >= ported.max(began + cost.busy) {
                *stage = Stage::Ended(cycle + cost.latency + latency);
                self.times[*id][1..3].copy_from_slice(&[cycle - cost.busy.max(own), cycle]);
            }
        }
    }

    pub fn tick(&mut self, cycle: u64, shared: &Shared) {
        if let Some((id, write)) = self.access {
            let it = &shared.transfers[id];
            let until =
                if write { it.granted } else { it.passed.map(|time| time + self.latency()) };
            if until == Some(cycle) {
                self.access = None;
                self.go_on(0);
            }
        }
        for counter in self.ports.iter_mut().flatten().chain([&mut self.busy]) {
            *counter = counter.saturating_sub(1);
        }
    }
}
