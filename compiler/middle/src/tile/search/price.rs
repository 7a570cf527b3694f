//! What each step of a plan costs at given tile sizes, by the instruction set's own formulas.

use std::cell::LazyCell;

use cranelift_entity::EntityRef;
use tensim_isa::cost::{self, Cost, Walk, dram};
use tensim_isa::op::Numbered;
use tensim_isa::{Descriptor, Dims, Machine, Memory, Op, row_major};

use super::memo::{Key, Memo};
use super::outline::{Brief, Candidate};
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

/// The prices of one graph's steps so far. A move of the search changes few of the tiles.
#[derive(Default)]
pub struct Prices {
    known: Memo<Price>,
    key: Key,
    tensors: Vec<Descriptor>,
}

impl Prices {
    /// Of a step whose spans have `lens`. With `pack`, what it loads lies tile by tile.
    pub fn of(&mut self, candidate: &Candidate, step: &Brief, lens: &Lens, pack: bool) -> Price {
        let Candidate { machine, outline, templates, sized, .. } = *candidate;
        // A tile that is one row high has no pitch of its own, but moves by that of its array.
        let moving = outline.pitches(step).iter().filter(|it| !pack && lens[it.0] == 1);
        let offset = moving.fold(0, |all, (_, pitch)| all | pitch);
        let memories = || outline.holders(step).iter().map(|&holder| sized.memory(holder));
        let lens = || outline.lens(step).iter().map(|&span| lens[span]);

        self.key.clear();
        self.key.push(step.template.index() as u64);
        self.key.push(memories().fold(u64::from(pack), |all, memory| all << 2 | memory as u64));
        self.key.push(offset);
        lens().for_each(|len| self.key.push(len));
        *self.known.get_or_insert_with(&self.key, || {
            let (template, mut lens) = (&templates[step.template], lens());
            self.tensors.clear();
            self.tensors.extend_from_slice(&template.tensors);
            for (tensor, memory) in self.tensors.iter_mut().zip(memories()) {
                tensor.memory = memory;
                tensor.address = if memory == Memory::Dram { ALIGNED | offset } else { ALIGNED };
                tensor.shape.iter_mut().zip(&mut lens).for_each(|(dim, len)| *dim = len);
                if pack {
                    tensor.strides = row_major(&tensor.shape);
                }
            }
            // The other scalars are those of a tile that is far from any edge.
            let scalar = |&is_len| if is_len { lens.next().unwrap_or(0) as i64 } else { 0 };
            let scalars: Dims<_> = template.is_len.iter().map(scalar).collect();
            let operands = Numbered { tensors: &self.tensors, scalars: &scalars };
            match &Op::resolve(&template.instr, &operands) {
                Ok(Some(op)) => Price::of(machine, op),
                _ => {
                    unreachable!("a plan's steps are tensor instructions that suit their operands")
                }
            }
        })
    }
}
