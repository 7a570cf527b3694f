//! A kernel's shape: its loops, its buffers and its instructions, for tiles of any size.
//!
//! The estimate and the lowering both read this, so what is costed is what runs.

use tensim_isa::{DType, Dims, Instr, Unit};

use super::demand::{Loop, Rule};
use super::graph::NodeId;
use super::span::{LoopId, SpanId, Spans};
use super::way::Places;

pub type SlotId = usize;

#[derive(Debug)]
pub struct Plan {
    pub spans: Spans,
    /// The nest's own loops come first, from the outermost in.
    pub loops: Vec<Loop>,
    pub rules: Vec<Rule>,
    pub slots: Vec<Slot>,
    pub steps: Vec<Step>,
    /// What runs outside every loop, then the body of each loop.
    pub bodies: Vec<Vec<Entry>>,
    pub lag: Option<Lag>,
}

/// The end of a loop's body, which can run one trip behind the rest of it.
#[derive(Debug)]
pub struct Lag {
    pub of: LoopId,
    /// The first entry that lags.
    pub from: usize,
    /// The buffers that both parts use. It lags only if each has two copies.
    pub crossing: Vec<SlotId>,
}

#[derive(Clone, Copy, Debug)]
pub enum Entry {
    Step(usize),
    Loop(LoopId),
}

/// A buffer for one tile. Values that replace one another share it.
#[derive(Clone, Debug)]
pub struct Slot {
    /// The node whose value it holds first.
    pub node: NodeId,
    pub dtype: DType,
    pub places: Places,
    pub spans: Dims<SpanId>,
    /// `spans`, with room for padding.
    pub shape: Dims<SpanId>,
    /// The loop on whose every trip it gets a new tile.
    pub scope: Option<LoopId>,
    /// A bit for each unit that touches it.
    pub units: u8,
}

/// One instruction. Its descriptor `tN` stands for `operands[N]`, the first of which is written,
/// and its register `rN` for `scalars[N]`.
#[derive(Clone, Debug)]
pub struct Step {
    pub instr: Instr,
    pub operands: Vec<Operand>,
    pub scalars: Vec<Scalar>,
    pub unit: Unit,
    pub node: NodeId,
    pub scope: Option<LoopId>,
    /// It accumulates except on the first trip of all these.
    pub carried_by: Vec<LoopId>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Slot(SlotId),
    /// The array that a load, store or gather names.
    Array(NodeId),
}

#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Len(SpanId),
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

impl Plan {
    pub fn body(&self, scope: Option<LoopId>) -> &[Entry] {
        &self.bodies[body_index(scope)]
    }

    /// A loop and those around it, from the innermost out.
    pub fn enclosing(&self, scope: Option<LoopId>) -> impl Iterator<Item = LoopId> + '_ {
        std::iter::successors(scope, |&id| self.loops[id].parent)
    }
}

pub fn body_index(scope: Option<LoopId>) -> usize {
    scope.map_or(0, |id| id + 1)
}

impl Slot {
    /// Whether a second copy would let one unit fill it while another uses it.
    pub fn can_overlap(&self) -> bool {
        self.scope.is_some() && self.units.count_ones() > 1
    }
}

/// The `.acc` form of an instruction that has one.
pub fn accumulating(mut instr: Instr) -> Instr {
    if let Instr::Gemm { acc, .. }
    | Instr::Conv { acc, .. }
    | Instr::Pool { acc, .. }
    | Instr::Reduce { acc, .. } = &mut instr
    {
        *acc = true;
    }
    instr
}
