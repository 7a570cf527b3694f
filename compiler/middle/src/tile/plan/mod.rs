//! A kernel's shape: its loops, its buffers and its instructions, for tiles of any size.
//!
//! `bounds` finds the tile of each value that a step needs, `steps` gives each a buffer and an
//! instruction, and `skew` cuts each loop's body into stages. The estimate and the lowering both
//! read the result, so what is costed is what runs.

mod bounds;
mod companions;
mod print;
mod sized;
mod skew;
mod span;
mod steps;
mod verify;

use cranelift_entity::{EntityRef, PrimaryMap};
use tensim_isa::{DType, Dims, Instr, MemorySet, Unit};

use self::bounds::Bounds;
pub use self::bounds::{Loop, Rule};
pub use self::sized::{Buffer, Buffers, SizedPlan};
pub use self::skew::MOST_STAGES;
use self::skew::Skew;
pub use self::span::{Lens, LoopId, Range, SpanId};
use self::span::{Span, Spans};
use super::Setting;
use super::graph::{Axes, AxisId, NodeId, Routed, Split};
use crate::gcd;

id!(SlotId, "b");
id!(StepId, "step");

/// The search keeps thousands, and so has a smaller `S` in place of each [`Step`].
#[derive(Debug)]
pub struct KernelPlan<S = Step> {
    pub spans: Spans,
    /// The nest's own loops come first, from the outermost in.
    pub loops: PrimaryMap<LoopId, Loop>,
    pub rules: Vec<Rule>,
    pub slots: PrimaryMap<SlotId, Slot>,
    pub steps: PrimaryMap<StepId, S>,
    /// What runs outside every loop, then the body of each loop.
    pub bodies: Vec<Vec<Entry>>,
    pub skews: Vec<Skew>,
}

#[derive(Clone, Copy, Debug)]
pub enum Entry {
    Step(StepId),
    Loop(LoopId),
}

/// A buffer for one tile. Values that replace one another share it.
#[derive(Clone, Debug)]
pub struct Slot {
    /// The node whose value it holds first.
    pub node: NodeId,
    pub dtype: DType,
    pub places: MemorySet,
    pub spans: Dims<SpanId>,
    /// `spans`, with room for padding.
    pub shape: Dims<SpanId>,
    /// The loop on whose every trip it gets a new tile.
    pub scope: Option<LoopId>,
    /// A bit for each unit that touches it.
    pub units: u8,
    /// How many stages of its loop it lives through, if every skew is taken.
    pub stages: u64,
    /// A buffer that an instruction reads beside it. In one memory they would share its width.
    pub partner: Option<SlotId>,
}

/// One instruction. Its descriptor `tN` stands for `operands[N]`, the first of which is written,
/// and its register `rN` for `scalars[N]`.
#[derive(Clone, Debug)]
pub struct Step {
    pub instr: Instr,
    pub operands: Vec<Operand>,
    pub scalars: Dims<Scalar>,
    pub unit: Unit,
    pub node: NodeId,
    pub scope: Option<LoopId>,
    /// It accumulates except on the first trip of all these.
    pub carried_by: Dims<LoopId>,
    /// It clears this padding, and has nothing to do where there is none.
    pub clears: Option<SpanId>,
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub holder: Holder,
    /// Where it starts, in the dimensions of the value that is held.
    pub start: Dims<SpanId>,
    /// Each length, with the held dimension that it runs along and its step.
    pub dims: Dims<(SpanId, Option<(usize, i64)>)>,
    /// Its last dimension goes on from the end of one row of the holder into the next.
    pub wraps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Slot(SlotId),
    /// The array that a load, store, gather or scatter names.
    Array(NodeId),
}

impl Holder {
    pub fn slot(self) -> Option<SlotId> {
        match self {
            Self::Slot(slot) => Some(slot),
            Self::Array(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Len(SpanId),
    First(SpanId),
    /// How much of a window's frame lies before the input.
    Before {
        frame: SpanId,
        inside: SpanId,
    },
    /// How much of `padded`, which starts where the frame does, lies past the part `inside`.
    After {
        frame: SpanId,
        padded: SpanId,
        inside: SpanId,
    },
}

impl KernelPlan {
    /// `None` if the graph cannot be split in this way.
    pub fn new(routed: &Routed, axes: &Axes, split: &Split, setting: &Setting) -> Option<Self> {
        Some(steps::plan(routed, Bounds::new(&routed.graph, axes, split, setting)?, setting))
    }

    /// The rules that [`Self::new`] would give it, for less than half of the work.
    pub fn rules(
        routed: &Routed,
        axes: &Axes,
        split: &Split,
        setting: &Setting,
    ) -> Option<Vec<Rule>> {
        Some(Bounds::new(&routed.graph, axes, split, setting)?.rules)
    }

    /// With other steps in place of its own.
    pub fn with_steps<S>(self, steps: PrimaryMap<StepId, S>) -> KernelPlan<S> {
        let Self { spans, loops, rules, slots, bodies, skews, .. } = self;
        KernelPlan { spans, loops, rules, slots, steps, bodies, skews }
    }
}

impl<S> KernelPlan<S> {
    pub fn body(&self, scope: Option<LoopId>) -> &[Entry] {
        &self.bodies[body_index(scope)]
    }

    /// Whether each tile along an axis needs the one before.
    pub fn carries(&self, axis: AxisId) -> bool {
        self.rules.iter().any(|rule| matches!(*rule, Rule::Carried(of) if of == axis))
    }

    /// A loop and those around it, from the innermost out.
    pub fn enclosing(&self, scope: Option<LoopId>) -> impl Iterator<Item = LoopId> + '_ {
        std::iter::successors(scope, |&id| self.loops[id].parent)
    }
}

pub fn body_index(scope: Option<LoopId>) -> usize {
    scope.map_or(0, |id| id.index() + 1)
}

impl Slot {
    /// It is not yet used.
    fn new(
        node: NodeId,
        dtype: DType,
        places: MemorySet,
        spans: &[SpanId],
        scope: Option<LoopId>,
    ) -> Self {
        let spans: Dims<_> = spans.iter().copied().collect();
        let shape = spans.clone();
        Self { node, dtype, places, spans, shape, scope, units: 0, stages: 1, partner: None }
    }

    /// How many tiles it could hold at once: one for each stage, and one for each unit that works
    /// on it in turn. Loads and stores take turns at DRAM anyway, so they count as one.
    pub fn useful_copies(&self) -> u64 {
        let uses = |unit: &Unit| self.units >> *unit as u8 & 1 == 1;
        let computing = Unit::ALL.into_iter().filter(uses).filter(|it| it.computes()).count();
        let units = u64::from(self.units.count_ones()).min(computing.max(1) as u64 + 1);
        if self.scope.is_some() { units.min(3).max(self.stages) } else { 1 }
    }
}
