//! What follows from a plan once its tiles have sizes and its buffers have memories.

use arrayvec::ArrayVec;
use cranelift_entity::PrimaryMap;
use tensim_isa::{DType, MAX_RANK, Memory};

use super::{
    Entry, Holder, KernelPlan, Lens, LoopId, MOST_STAGES, Skew, SlotId, Span, SpanId, Step, gcd,
};
use crate::tile::engaged;
use crate::tile::graph::{Axes, Axis, Graph, NodeId, Operator, Sizes, Spread};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub memory: Memory,
    pub copies: u64,
    /// Of one copy.
    pub bytes: u64,
}

pub type Buffers = PrimaryMap<SlotId, Buffer>;

/// A plan with a size for every tile.
pub struct SizedPlan<'a, S = Step> {
    pub graph: &'a Graph,
    pub axes: &'a Axes,
    pub plan: &'a KernelPlan<S>,
    pub sizes: &'a Sizes,
    pub spread: &'a Spread,
    pub buffers: &'a Buffers,
}

impl<S> Copy for SizedPlan<'_, S> {}

impl<S> Clone for SizedPlan<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, S> SizedPlan<'a, S> {
    /// A loop's extent and its tile.
    pub fn cut(&self, id: LoopId) -> (u64, u64) {
        (self.axis(id).extent, self.sizes[self.plan.loops[id].axis])
    }

    pub fn axis(&self, id: LoopId) -> &'a Axis {
        &self.axes[self.plan.loops[id].axis]
    }

    pub fn lens(&self) -> Lens {
        let mut lens = Lens::new();
        self.plan.spans.lens(|id| self.cut(id).1, &mut lens);
        lens
    }

    /// The most that it makes.
    pub fn trips(&self, id: LoopId) -> u64 {
        let (extent, tile) = self.cut(id);
        extent.div_ceil(tile)
    }

    /// The most trips that one core makes.
    pub fn share(&self, id: LoopId) -> u64 {
        match self.spread.along(self.plan.loops[id].axis) {
            1 => self.trips(id),
            cores => self.trips(id).div_ceil(cores),
        }
    }

    /// How many cores have a share of its trips.
    pub fn cores(&self, id: LoopId) -> u64 {
        match self.spread.along(self.plan.loops[id].axis) {
            1 => 1,
            cores => engaged(self.trips(id), cores),
        }
    }

    /// The loops whose trips cores share, from the outermost in.
    pub fn shared_loops(&self) -> impl Iterator<Item = LoopId> + use<'a, S> {
        let sized = *self;
        self.plan.loops.keys().filter(move |&id| sized.cores(id) > 1)
    }

    /// A loop's body in stages, each of which runs one trip behind the one before. A skew is taken
    /// if its buffers have the copies for it.
    pub fn stages(&self, id: LoopId) -> ArrayVec<&'a [Entry], MOST_STAGES> {
        let (body, mut taken) = (self.plan.body(Some(id)), ArrayVec::<&Skew, MOST_STAGES>::new());
        for skew in self.plan.skews.iter().filter(|skew| skew.of == id) {
            let has_copy = |slot: &SlotId| {
                let crossed = taken.iter().filter(|it| it.crossing.contains(slot)).count();
                self.buffers[*slot].copies > 1 + crossed as u64
            };
            if skew.crossing.iter().all(has_copy) {
                taken.push(skew);
            }
        }
        let (ends, mut start) = (taken.iter().map(|skew| skew.from).chain([body.len()]), 0);
        ends.map(|end| &body[std::mem::replace(&mut start, end)..end]).collect()
    }

    /// Whether every tile of a span has a length that `multiple` divides.
    pub fn divides(&self, span: SpanId, multiple: i64) -> bool {
        match *self.plan.spans.get(span) {
            Span::Loop(id) => {
                let (extent, tile) = self.cut(id);
                let common = if self.axis(id).length.is_some() { 1 } else { gcd(extent, tile) };
                common.is_multiple_of(multiple as u64)
            }
            _ => {
                self.plan.spans.constant(span).is_some_and(|(lo, hi)| (hi + 1 - lo) % multiple == 0)
            }
        }
    }

    /// Whether a step has nothing to do, since no tile has the padding that it [`Step::clears`].
    pub fn is_idle(&self, clears: Option<SpanId>) -> bool {
        clears.is_some_and(|tail| {
            matches!(*self.plan.spans.get(tail), Span::Tail { of, multiple } if self.divides(of, multiple))
        })
    }

    pub fn memory(&self, holder: Holder) -> Memory {
        match holder {
            Holder::Slot(slot) => self.buffers[slot].memory,
            Holder::Array(node) => {
                self.graph.nodes[node].layout().map_or(Memory::Dram, |layout| layout.memory)
            }
        }
    }

    /// The extent and the tile of a span that takes the next tile of an axis on each trip of a loop.
    fn partition(&self, span: SpanId) -> Option<(u64, u64)> {
        match *self.plan.spans.get(span) {
            Span::Loop(id) => Some(self.cut(id)),
            Span::Kept { of, pattern } => {
                self.partition(of).map(|(all, tile)| (pattern.of(all), pattern.of(tile)))
            }
            Span::Groups { of, size } => {
                let (all, tile) = self.partition(of)?;
                tile.is_multiple_of(size as u64)
                    .then(|| (all.div_ceil(size as u64), tile / size as u64))
            }
            _ => None,
        }
    }

    /// Whether a node loads a constant, and its tiles of `spans` together have each element once.
    pub fn packable(&self, node: NodeId, spans: &[SpanId]) -> bool {
        let node = &self.graph.nodes[node];
        let exact = |(&span, &extent): (&SpanId, &u64)| match self.plan.spans.scope(span) {
            Some(_) => self.partition(span).is_some_and(|(whole, _)| whole == extent),
            None => self.plan.spans.constant(span) == Some((0, extent as i64 - 1)),
        };
        let cuts = spans.iter().filter_map(|&span| self.plan.spans.scope(span));
        matches!(&node.op, Operator::Load(layout) if layout.packable)
            && spans.iter().zip(&node.shape).all(exact)
            && node.shape.len() + cuts.count() <= MAX_RANK
    }

    pub fn dtype(&self, holder: Holder) -> DType {
        match holder {
            Holder::Slot(slot) => self.plan.slots[slot].dtype,
            Holder::Array(node) => self.graph.nodes[node].dtype,
        }
    }
}
