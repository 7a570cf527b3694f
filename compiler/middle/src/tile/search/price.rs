//! What each step of a plan costs at given tile sizes, by the instruction set's own formulas.

use std::cell::LazyCell;

use tensim_isa::cost::{self, Cost, Walk, dram};
use tensim_isa::op::Numbered;
use tensim_isa::{Descriptor, Dims, Machine, Memory, Op, row_major};

use super::machines::Erased;
use super::outline::{Brief, Candidate};
use super::recent::{Recent, ShortKey};
use crate::tile::plan::Lens;

/// An address in DRAM that is aligned to anything.
const ALIGNED: u64 = 1 << 60;

/// The cycles of one execution of a step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Price {
    pub busy: f64,
    pub latency: f64,
    /// The time for which it holds DRAM.
    pub dram: f64,
    /// The part of that for which other cores must wait too.
    pub device: f64,
    /// The bytes that it moves there, and in how many contiguous runs.
    pub bytes: f64,
    pub runs: f64,
    /// Its load on each scratchpad's ports, spread over all of them. 0 where there are enough.
    pub ports: [f64; Memory::SCRATCHPADS.len()],
}

impl Price {
    pub fn of(machine: &Machine, op: &Op) -> Self {
        let on_chip = cost::cycles(machine, op);
        let (walk, access) = op.in_dram().map(|end| (Walk::of(end), end.access)).unzip();
        let passes = |estimate: fn(&Machine, &Walk, bool) -> Cost| {
            let passes = walk.iter().zip(access).flat_map(|(walk, access)| {
                access.passes().iter().map(move |&write| estimate(machine, walk, write))
            });
            passes.fold(Cost::default(), Cost::then)
        };
        let dram = passes(dram::estimate_walk);
        let device =
            if machine.dram.width.is_some() { passes(dram::estimate_device) } else { dram };
        let linked = walk.as_ref().filter(|_| !machine.dram.links.is_empty());
        let link = linked.and_then(|walk| dram::link_cycles(machine, op, walk));
        Self {
            busy: on_chip.busy.max(dram.busy).max(link.map_or(0, |(_, cycles)| cycles)) as f64,
            latency: (on_chip.latency + dram.latency) as f64,
            dram: dram.busy as f64,
            device: device.busy as f64,
            bytes: walk.as_ref().map_or(0.0, |walk| walk.bytes() as f64),
            runs: walk.as_ref().map_or(0.0, |walk| walk.runs() as f64),
            ports: port_loads(machine, op),
        }
    }
}

fn port_loads(machine: &Machine, op: &Op) -> [f64; Memory::SCRATCHPADS.len()] {
    let cycles = LazyCell::new(|| cost::port_cycles(machine, op));
    Memory::SCRATCHPADS.map(|memory| match machine.scratchpad(memory).and_then(|it| it.ports) {
        Some(ports) => cycles[memory as usize] as f64 / ports as f64,
        None => 0.0,
    })
}

/// The prices of recent steps. A move of the search changes few of the tiles, and graphs that share
/// a statement try much the same tiles for it.
pub struct Prices {
    recent: Recent,
    tensors: Vec<Descriptor>,
}

impl Prices {
    pub fn new(most_bytes: usize) -> Self {
        Self { recent: Recent::new(most_bytes), tensors: vec![] }
    }

    /// Of a step whose spans have `lens`.
    pub fn of(&mut self, candidate: &Candidate, step: &Brief, lens: &Lens) -> Price {
        let step = SizedStep::new(candidate, step, lens);
        let mut work_out = || step.price(&mut self.tensors);
        match &step.key() {
            Some(key) => self.recent.get_or_insert_with(key, work_out),
            None => work_out(),
        }
    }
}

/// A step with the lengths of its spans.
struct SizedStep<'a> {
    candidate: &'a Candidate<'a>,
    step: &'a Brief,
    lens: &'a Lens,
    /// Whether it loads a constant that lies tile by tile.
    pack: bool,
    /// How far its tile in DRAM may lie from an aligned address.
    offset: u64,
}

impl<'a> SizedStep<'a> {
    fn new(candidate: &'a Candidate, step: &'a Brief, lens: &'a Lens) -> Self {
        let pack = candidate.packs(step);
        // A tile that is one row high has no pitch of its own, but moves by that of its array.
        let moving = candidate.outline.pitches(step).iter().filter(|it| !pack && lens[it.0] == 1);
        Self { candidate, step, lens, pack, offset: moving.fold(0, |all, (_, pitch)| all | pitch) }
    }

    fn memories(&self) -> impl Iterator<Item = Memory> {
        let Candidate { outline, sized, .. } = self.candidate;
        outline.holders(self.step).iter().map(|&holder| sized.memory(holder))
    }

    fn lens(&self) -> impl Iterator<Item = u64> {
        self.candidate.outline.lens(self.step).iter().map(|&span| self.lens[span])
    }

    fn machine(&self) -> &Erased {
        let machines = self.candidate.machines;
        if self.step.unit.computes() { &machines.on_chip } else { &machines.timed }
    }

    /// All that [`Self::price`] depends on, unless that is too long to remember. The template's
    /// number is never 0, and says how many memories and lengths there are.
    #[inline]
    fn key(&self) -> Option<ShortKey> {
        let (number, _) = self.candidate.templates[self.step.template];
        let places = self.memories().fold(u64::from(self.pack), |all, it| all << 2 | it as u64);
        ShortKey::new(&[number, self.machine().id.0, places, self.offset], self.lens())
    }

    /// `tensors` is working space.
    fn price(&self, tensors: &mut Vec<Descriptor>) -> Price {
        let ((_, template), mut lens) =
            (&self.candidate.templates[self.step.template], self.lens());
        tensors.clear();
        tensors.extend_from_slice(&template.tensors);
        for (tensor, memory) in tensors.iter_mut().zip(self.memories()) {
            tensor.memory = memory;
            tensor.address = if memory == Memory::Dram { ALIGNED | self.offset } else { ALIGNED };
            tensor.shape.iter_mut().zip(&mut lens).for_each(|(dim, len)| *dim = len);
            if self.pack {
                tensor.strides = row_major(&tensor.shape);
            }
        }
        // The scalars that are no lengths are 0, as in a tile that is far from any edge.
        let scalar = |&is_len| if is_len { lens.next().unwrap_or(0) as i64 } else { 0 };
        let scalars: &Dims<_> = &template.is_len.iter().map(scalar).collect();
        match &Op::resolve(&template.instr, &Numbered { tensors, scalars }) {
            Ok(Some(op)) => Price::of(&self.machine().machine, op),
            _ => unreachable!("a plan's steps are tensor instructions that suit their operands"),
        }
    }
}
