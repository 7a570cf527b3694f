//! The queues and the scoreboard the slow, obvious way: a cycle at a time and byte by byte, with
//! ideal DRAM. It shares only the cost of an instruction with the event model.

use std::collections::{BTreeSet, VecDeque};

use tensim_isa::cost::{self, Cost};
use tensim_isa::{Descriptor, Machine, Memory, Op, Unit};
use tensim_sim::Step;

use super::Instr;

type Bytes = BTreeSet<(Memory, u64)>;

/// The issue, start, end and retirement of each tensor instruction, and the cycles in all.
pub fn run(machine: &Machine, program: &[Instr]) -> (Vec<[u64; 4]>, u64) {
    let mut state = State { core_busy: machine.core.startup, ..State::default() };
    loop {
        state.retire();
        if state.core_busy == 0 && !state.core_wants_dram {
            match program.get(state.pc) {
                Some(instr) => instr.with_step(|step| state.execute(machine, step)),
                None if state.in_flight.is_empty() && state.dram_busy == 0 => {
                    return (state.times, state.cycle);
                }
                None => {}
            }
        }
        state.start(machine);
        state.tick();
    }
}

#[derive(Default)]
struct State {
    cycle: u64,
    pc: usize,
    /// Cycles left, as are all the other counters.
    core_busy: u64,
    core_wants_dram: bool,
    unit_busy: [u64; Unit::ALL.len()],
    dram_busy: u64,
    dram_line: VecDeque<Requester>,
    /// The scalar access that joins the line at the end of this cycle.
    access: Option<Requester>,
    in_flight: Vec<Entry>,
    times: Vec<[u64; 4]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Requester {
    Instruction(usize),
    Core { write: bool },
}

struct Entry {
    id: usize,
    unit: Unit,
    cost: Cost,
    reads: Bytes,
    writes: Bytes,
    /// The cycles to completion, once it has started.
    left: Option<u64>,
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

fn dram_cycles(machine: &Machine, bytes: usize) -> u64 {
    let ratio = machine.dram.bandwidth.map(|bandwidth| bandwidth.ratio(machine.clock));
    ratio.map_or(0, |(moved, cycles)| (bytes as u64 * cycles).div_ceil(moved))
}

impl Entry {
    fn blocks(&self, unit: Option<Unit>, reads: &Bytes, writes: &Bytes) -> bool {
        let overwritten = !writes.is_disjoint(&self.reads) || !writes.is_disjoint(&self.writes);
        !reads.is_disjoint(&self.writes) || overwritten && unit != Some(self.unit)
    }
}

impl State {
    fn retire(&mut self) {
        let mut held = [false; Unit::ALL.len()];
        self.in_flight.retain(|entry| {
            held[entry.unit as usize] |= entry.left != Some(0);
            self.times[entry.id][3] = self.cycle;
            held[entry.unit as usize]
        });
    }

    /// Does the step if the core can, and otherwise leaves it for the next cycle.
    fn execute(&mut self, machine: &Machine, step: Step) {
        let done = match step {
            Step::Scalar => true,
            Step::Sync => self.in_flight.is_empty(),
            Step::Access { place, write } => self.access(machine, place, write),
            Step::Tensor(op) => self.issue(machine, op),
        };
        if done {
            self.pc += 1;
            self.core_busy += machine.core.issue;
        }
    }

    fn access(&mut self, machine: &Machine, place: &Descriptor, write: bool) -> bool {
        let (reads, writes) = (&bytes(place), &if write { bytes(place) } else { Bytes::new() });
        if self.in_flight.iter().any(|entry| entry.blocks(None, reads, writes)) {
            return false;
        }
        if place.memory == Memory::Dram {
            (self.access, self.core_wants_dram) = (Some(Requester::Core { write }), true);
        } else {
            self.core_busy = machine.core.access;
        }
        true
    }

    fn issue(&mut self, machine: &Machine, op: &Op) -> bool {
        let (id, unit) = (self.times.len(), op.unit);
        let queued = self.in_flight.iter().filter(|entry| entry.unit == unit).count();
        if queued as u64 == machine.pipeline(unit).queue {
            return false;
        }
        let (cost, reads) =
            (cost::cycles(machine, op), op.uses().skip(1).flat_map(|it| bytes(it.tensor)));
        let (reads, writes) = (reads.collect(), bytes(op.dst));
        self.in_flight.push(Entry { id, unit, cost, reads, writes, left: None });
        self.times.push([self.cycle; 4]);
        true
    }

    fn start(&mut self, machine: &Machine) {
        for index in 0..self.in_flight.len() {
            let (earlier, entry) = (&self.in_flight[..index], &self.in_flight[index]);
            let blocks = |other: &Entry| {
                other.unit == entry.unit && other.left.is_none()
                    || other.blocks(Some(entry.unit), &entry.reads, &entry.writes)
            };
            let taken = entry.left.is_some() || self.unit_busy[entry.unit as usize] > 0;
            if taken || earlier.iter().any(blocks) {
                continue;
            }
            if !matches!(entry.unit, Unit::Load | Unit::Store) {
                self.occupy(index, entry.cost);
            } else if !self.dram_line.contains(&Requester::Instruction(entry.id)) {
                self.dram_line.push_back(Requester::Instruction(entry.id));
            }
        }
        self.dram_line.extend(self.access.take());
        while self.dram_busy == 0
            && let Some(requester) = self.dram_line.pop_front()
        {
            self.grant(machine, requester);
        }
    }

    fn grant(&mut self, machine: &Machine, requester: Requester) {
        match requester {
            Requester::Instruction(id) => {
                let index = self.in_flight.iter().position(|entry| entry.id == id).unwrap();
                let Entry { cost, writes, .. } = &self.in_flight[index];
                self.dram_busy = dram_cycles(machine, writes.len());
                let latency = cost.latency + machine.dram.latency;
                self.occupy(index, Cost { busy: cost.busy.max(self.dram_busy), latency });
            }
            Requester::Core { write } => {
                self.dram_busy = dram_cycles(machine, 1);
                let answer = if write { 0 } else { self.dram_busy + machine.dram.latency };
                (self.core_busy, self.core_wants_dram) = (answer + machine.core.issue, false);
            }
        }
    }

    fn occupy(&mut self, index: usize, cost: Cost) {
        let entry = &mut self.in_flight[index];
        entry.left = Some(cost.busy + cost.latency);
        self.unit_busy[entry.unit as usize] = cost.busy;
        self.times[entry.id][1..3].copy_from_slice(&[self.cycle, self.cycle + cost.busy]);
    }

    fn tick(&mut self) {
        let running = self.in_flight.iter_mut().filter_map(|entry| entry.left.as_mut());
        let shared = [&mut self.core_busy, &mut self.dram_busy];
        for counter in running.chain(&mut self.unit_busy).chain(shared) {
            *counter = counter.saturating_sub(1);
        }
        self.cycle += 1;
    }
}
