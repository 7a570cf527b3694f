//! What each step of a plan costs at given tile sizes, by the instruction set's own formulas.

use arrayvec::ArrayVec;
use tensim_isa::cost::{self, Walk, dram};
use tensim_isa::instr::{Reg, TReg};
use tensim_isa::op::Registers;
use tensim_isa::{DType, Descriptor, Dims, MAX_RANK, Machine, Memory, Op, Unit, row_major};

use super::axes::Axes;
use super::demand::gcd;
use super::fit::Buffer;
use super::graph::{Graph, Kind, Layout};
use super::memo::Memo;
use super::plan::{Entry, Holder, Lag, Operand, Plan, Scalar, Step};
use super::select::with_memories;
use super::span::{LoopId, Span, SpanId};

/// A plan with a size for every tile.
#[derive(Clone, Copy)]
pub struct Sized<'a> {
    pub graph: &'a Graph,
    pub axes: &'a Axes,
    pub plan: &'a Plan,
    /// For each axis.
    pub sizes: &'a [u64],
    pub buffers: &'a [Buffer],
}

/// The mean cycles of one execution of a step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Price {
    pub busy: f64,
    pub latency: f64,
    /// The time for which it holds DRAM.
    pub dram: f64,
    /// The bytes that it moves there, and in how many contiguous runs.
    pub bytes: f64,
    pub runs: f64,
}

/// The prices of one graph's steps so far. A move of the search changes few of the tiles.
#[derive(Default)]
pub struct Prices {
    known: Memo<Price>,
    key: Vec<u64>,
    /// The lengths of a last, ragged tile.
    ragged: Vec<u64>,
}

impl<'a> Sized<'a> {
    /// A loop's extent and its tile.
    pub fn cut(&self, id: LoopId) -> (u64, u64) {
        let axis = self.plan.loops[id].axis;
        (self.axes[axis].extent, self.sizes[axis])
    }

    pub fn trips(&self, id: LoopId) -> u64 {
        let (extent, tile) = self.cut(id);
        extent.div_ceil(tile)
    }

    /// A loop's body, and the end of it that runs one trip late.
    pub fn parts(&self, id: LoopId) -> (&'a [Entry], &'a [Entry]) {
        let body = self.plan.body(Some(id));
        let can_lag = |lag: &&Lag| {
            lag.of == id && lag.crossing.iter().all(|&slot| self.buffers[slot].copies == 2)
        };
        body.split_at(self.plan.lag.as_ref().filter(can_lag).map_or(body.len(), |lag| lag.from))
    }

    /// Whether every tile of a span has a length that `multiple` divides.
    pub fn divides(&self, span: SpanId, multiple: i64) -> bool {
        match *self.plan.spans.get(span) {
            Span::Loop(id) => {
                let (extent, tile) = self.cut(id);
                gcd(extent, tile).is_multiple_of(multiple as u64)
            }
            _ => {
                self.plan.spans.constant(span).is_some_and(|(lo, hi)| (hi + 1 - lo) % multiple == 0)
            }
        }
    }

    /// Whether a step only clears padding that no tile has.
    pub fn is_idle(&self, step: &Step) -> bool {
        step.clears.is_some_and(|tail| {
            matches!(*self.plan.spans.get(tail), Span::Tail { of, multiple } if self.divides(of, multiple))
        })
    }

    pub fn layout(&self, node: usize) -> Option<&Layout> {
        match &self.graph.nodes[node].kind {
            Kind::Load(layout) | Kind::Store { layout, .. } => Some(layout),
            Kind::Gather { table, .. } => Some(table),
            _ => None,
        }
    }

    pub fn memory(&self, holder: Holder) -> Memory {
        match holder {
            Holder::Slot(slot) => self.buffers[slot].memory,
            Holder::Array(node) => self.layout(node).map_or(Memory::Dram, |layout| layout.memory),
        }
    }

    /// Whether a step loads tiles of a constant that together are all of it, each element once.
    pub fn packable(&self, step: &Step) -> bool {
        let node = &self.graph.nodes[step.node];
        let exact = |(&span, &extent): (&usize, &u64)| match *self.plan.spans.get(span) {
            Span::Loop(id) => self.cut(id).0 == extent,
            _ => self.plan.spans.constant(span) == Some((0, extent as i64 - 1)),
        };
        let cuts = step.operands[0].start.iter().filter_map(|&span| self.plan.spans.scope(span));
        matches!(&node.kind, Kind::Load(layout) if layout.packable)
            && step.operands[1].start.iter().zip(&node.shape).all(exact)
            && node.shape.len() + cuts.count() <= MAX_RANK
    }

    /// `lens` are those of whole tiles. With `pack`, constants lie tile by tile where they can.
    pub fn price(
        &self,
        machine: &Machine,
        step: &Step,
        lens: &[u64],
        pack: bool,
        Prices { known, key, ragged }: &mut Prices,
    ) -> Price {
        let pack = pack && self.packable(step);
        let mut recall = |lens: &[u64]| {
            self.identify(step, lens, pack, key);
            known.get(key).unwrap_or_else(|| {
                let price = self.exact(machine, step, lens, pack);
                known.insert(key, price);
                price
            })
        };
        let mut price = recall(lens);
        let whole = price.busy;
        for id in self.plan.enclosing(step.scope) {
            let (extent, tile) = self.cut(id);
            let (rest, trips) = (extent % tile, self.trips(id) as f64);
            if rest == 0 {
                continue;
            }
            // The matrix unit's time goes by whole folds. Elsewhere it goes by elements.
            let last = if step.unit == Unit::Matrix {
                self.plan.spans.lens(|at| if at == id { rest } else { self.cut(at).1 }, ragged);
                recall(ragged).busy / whole
            } else if self.varies_with(step, id) {
                rest as f64 / tile as f64
            } else {
                continue;
            };
            let mean = (trips - 1.0 + last) / trips;
            for part in [&mut price.busy, &mut price.dram, &mut price.bytes, &mut price.runs] {
                *part *= mean;
            }
        }
        price
    }

    fn varies_with(&self, step: &Step, id: LoopId) -> bool {
        let mut dims = step.operands.iter().flat_map(|operand| &operand.dims);
        dims.any(|&(len, _)| self.plan.spans.mentions(len, id))
    }

    /// Writes to `key` all that [`Self::exact`] depends on. The node stands for the instruction and
    /// the strides, but for steps that clear padding.
    fn identify(&self, step: &Step, lens: &[u64], pack: bool, key: &mut Vec<u64>) {
        key.clear();
        key.push((step.node as u64) << 8 | (step.unit as u64) << 1 | u64::from(pack));
        for Operand { holder, dims, .. } in &step.operands {
            let moving = dims.iter().fold(1, |mask, dim| mask << 1 | u64::from(dim.1.is_some()));
            key.push(
                moving << 16 | (self.dtype(*holder) as u64) << 8 | self.memory(*holder) as u64,
            );
            key.extend(dims.iter().map(|&(len, _)| lens[len]));
        }
        key.extend(step.scalars.iter().map(|scalar| scalar.for_pricing(lens)));
    }

    fn dtype(&self, holder: Holder) -> DType {
        match holder {
            Holder::Slot(slot) => self.plan.slots[slot].dtype,
            Holder::Array(node) => self.graph.nodes[node].dtype,
        }
    }

    fn exact(&self, machine: &Machine, step: &Step, lens: &[u64], pack: bool) -> Price {
        let tiles = step.operands.iter().map(|operand| self.descriptor(operand, lens, pack));
        let operands = Operands { tiles: tiles.collect(), scalars: &step.scalars, lens };
        let instr = with_memories(step.instr.clone(), |index| operands.tiles[index].memory);
        let op = Op::resolve(&instr, &operands).ok().flatten();
        let op = op.expect("a plan's steps are tensor instructions that suit their operands");
        let on_chip = cost::cycles(machine, &op);
        let walk = Walk::of(&op);
        let dram = walk.as_ref().map_or(cost::Cost::default(), |walk| {
            dram::estimate_walk(machine, walk, step.unit == Unit::Store)
        });
        let link = walk.as_ref().and_then(|walk| dram::link_cycles(machine, &op, walk));
        Price {
            busy: on_chip.busy.max(dram.busy).max(link.map_or(0, |(_, cycles)| cycles)) as f64,
            latency: (on_chip.latency + dram.latency) as f64,
            dram: dram.busy as f64,
            bytes: walk.as_ref().map_or(0.0, |walk| walk.bytes() as f64),
            runs: walk.as_ref().map_or(0.0, |walk| walk.runs() as f64),
        }
    }

    fn descriptor(&self, operand: &Operand, lens: &[u64], pack: bool) -> Descriptor {
        let shape: Dims<u64> = operand.dims.iter().map(|&(len, _)| lens[len]).collect();
        let layout = match operand.holder {
            Holder::Slot(_) => None,
            Holder::Array(node) => self.layout(node),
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
        Descriptor { memory, address: 1 << 60, dtype, shape, strides }
    }
}

impl Scalar {
    /// Its value in a tile that is far from any edge.
    fn for_pricing(self, lens: &[u64]) -> u64 {
        match self {
            Self::Len(span) => lens[span],
            Self::Before { .. } | Self::After { .. } => 0,
        }
    }
}

struct Operands<'a> {
    tiles: ArrayVec<Descriptor, 4>,
    scalars: &'a [Scalar],
    lens: &'a [u64],
}

impl Registers for Operands<'_> {
    fn scalar(&self, reg: Reg) -> Option<i64> {
        Some(self.scalars.get(usize::from(reg.0))?.for_pricing(self.lens) as i64)
    }

    fn descriptor(&self, reg: TReg) -> Option<&Descriptor> {
        self.tiles.get(usize::from(reg.0))
    }
}
