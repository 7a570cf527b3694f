//! What each step of a plan costs at given tile sizes, by the instruction set's own formulas.

use std::cell::LazyCell;

use arrayvec::ArrayVec;
use cranelift_entity::EntityRef;
use tensim_isa::cost::{self, Cost, Walk, dram};
use tensim_isa::instr::MAX_OPERANDS;
use tensim_isa::op::Numbered;
use tensim_isa::{Descriptor, Dims, Machine, Memory, Op, Unit, row_major};

use super::contention::Crowd;
use super::memo::Memo;
use crate::tile::plan::{Holder, Lens, LoopId, Operand, Scalar, SizedPlan, Step};

/// In bytes: a few bursts.
const SHORT_RUN: f64 = 256.0;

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
        let link = walk.as_ref().and_then(|walk| dram::link_cycles(machine, op, walk));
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
    key: Vec<u64>,
    /// The lengths of a last, ragged tile.
    ragged: Lens,
}

impl SizedPlan<'_> {
    /// `lens` are those of whole tiles. With `pack`, constants lie tile by tile where they can.
    /// For each loop with a short last tile, `lasts` gains the share of the price that this has.
    pub fn price(
        &self,
        machine: &Machine,
        step: &Step,
        lens: &Lens,
        pack: bool,
        Prices { known, key, ragged }: &mut Prices,
        lasts: &mut Vec<(LoopId, f64)>,
    ) -> Price {
        let pack = pack && self.packable(step);
        let mut recall = |lens: &Lens| {
            self.identify(step, lens, pack, key);
            known.get(key).unwrap_or_else(|| {
                let price = self.exact(machine, step, lens, pack);
                known.insert(key, price);
                price
            })
        };
        let price = recall(lens);
        for id in self.plan.enclosing(step.scope) {
            let (extent, tile) = self.cut(id);
            let rest = extent % tile;
            // Where cores share a loop, the last tile is not the busiest core's.
            if rest == 0 || self.cores(id) > 1 {
                continue;
            }
            // The matrix unit's time goes by whole folds, and that of short runs by whole bursts.
            // Elsewhere it goes by elements.
            let has_short_runs = price.bytes < SHORT_RUN * price.runs && self.varies_with(step, id);
            let last = if step.unit == Unit::Matrix || has_short_runs {
                self.plan.spans.lens(|at| if at == id { rest } else { self.cut(at).1 }, ragged);
                recall(ragged).busy / price.busy
            } else if self.varies_with(step, id) {
                rest as f64 / tile as f64
            } else {
                continue;
            };
            lasts.push((id, last));
        }
        price
    }

    /// What the cores together do of a step, if `shared` are the loops that they share.
    pub fn crowd(&self, step: &Step, shared: &[LoopId]) -> Crowd {
        shared.iter().fold(Crowd::ALONE, |Crowd { all, distinct }, &id| {
            let (extent, tile) = self.cut(id);
            let blocks = extent as f64 / (self.share(id) * tile) as f64;
            match self.varies_with(step, id) {
                true => Crowd { all: all * blocks, distinct: distinct * blocks },
                false => Crowd { all: all * self.cores(id) as f64, distinct },
            }
        })
    }

    fn varies_with(&self, step: &Step, id: LoopId) -> bool {
        let mut dims = step.operands.iter().flat_map(|operand| &operand.dims);
        dims.any(|&(len, _)| self.plan.spans.mentions(len, id))
    }

    /// Writes to `key` all that [`Self::exact`] depends on. The node stands for the instruction and
    /// the strides, but for steps that clear padding.
    fn identify(&self, step: &Step, lens: &Lens, pack: bool, key: &mut Vec<u64>) {
        key.clear();
        key.push((step.node.index() as u64) << 8 | (step.unit as u64) << 1 | u64::from(pack));
        for Operand { holder, dims, .. } in &step.operands {
            let moving = dims.iter().fold(1, |mask, dim| mask << 1 | u64::from(dim.1.is_some()));
            key.push(
                moving << 16 | (self.dtype(*holder) as u64) << 8 | self.memory(*holder) as u64,
            );
            key.extend(dims.iter().map(|&(len, _)| lens[len]));
        }
        key.extend(step.scalars.iter().map(|scalar| scalar.for_pricing(lens)));
    }

    fn exact(&self, machine: &Machine, step: &Step, lens: &Lens, pack: bool) -> Price {
        let tiles = step.operands.iter().map(|operand| self.descriptor(operand, lens, pack));
        let tensors = &tiles.collect::<ArrayVec<_, MAX_OPERANDS>>();
        let scalars = step.scalars.iter().map(|scalar| scalar.for_pricing(lens) as i64);
        let operands = Numbered { tensors, scalars: &scalars.collect::<Dims<_>>() };
        let op = Op::resolve(&step.instr, &operands).ok().flatten();
        let op = op.expect("a plan's steps are tensor instructions that suit their operands");
        Price::of(machine, &op)
    }

    fn descriptor(&self, operand: &Operand, lens: &Lens, pack: bool) -> Descriptor {
        let shape: Dims<u64> = operand.dims.iter().map(|&(len, _)| lens[len]).collect();
        let layout = match operand.holder {
            Holder::Slot(_) => None,
            Holder::Array(node) => self.graph.nodes[node].layout(),
        };
        // On chip, strides cost nothing, but a broadcast saves bandwidth.
        let stride = |along: Option<(usize, i64)>| {
            along.map_or(0, |(dim, step)| layout.map_or(1, |layout| layout.strides[dim] * step))
        };
        let strides = match pack {
            true => row_major(&shape),
            false => operand.dims.iter().map(|&(_, along)| stride(along)).collect(),
        };
        let (memory, dtype) = (self.memory(operand.holder), self.dtype(operand.holder));
        // A tile that is one row high has no pitch of its own, but moves by that of its array.
        let moving = operand.start.iter().enumerate().filter(|&(_, &span)| {
            !pack && lens[span] == 1 && self.plan.spans.scope(span).is_some()
        });
        let pitches = moving.filter_map(|(dim, _)| Some(layout?.strides[dim].unsigned_abs()));
        let address = pitches.fold(1 << 60, |all, pitch| all | dtype.bytes_for(pitch));
        Descriptor { memory, address, bit: 0, dtype, shape, strides }
    }
}

impl Scalar {
    /// Its value in a tile that is far from any edge.
    fn for_pricing(self, lens: &Lens) -> u64 {
        match self {
            Self::Len(span) => lens[span],
            Self::First(_) | Self::Before { .. } | Self::After { .. } => 0,
        }
    }
}
