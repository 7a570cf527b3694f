//! Plans in the form that the search works on: small enough to keep thousands, and with whatever
//! does not depend on the tiles' sizes worked out once.

use std::ops::{Index, Range};
use std::sync::Mutex;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use tensim_isa::{Memory, Unit};

use super::grain::Grain;
use super::machines::Machines;
use super::template::{Registry, TemplateId, Templates};
use crate::tile::Setting;
use crate::tile::graph::{Axes, AxisId, Graph, NodeId, Routed, Split};
use crate::tile::plan::{
    Holder, KernelPlan, Lens, LoopId, Operand, Scalar, SizedPlan, Slot, SlotId, SpanId, Step,
};

id!(OutlineId, "outline");

/// The plans of one routed graph so far.
#[derive(Default)]
pub struct Outlines {
    by_split: FxHashMap<Split, Option<OutlineId>>,
    outlines: PrimaryMap<OutlineId, Outline>,
    pub templates: Templates,
    grains: SecondaryMap<AxisId, Option<Grain>>,
    /// About how many the outlines take.
    bytes: usize,
}

pub struct Outline {
    pub plan: KernelPlan<Brief>,
    pub claims: PrimaryMap<SlotId, Claim>,
    /// The order in which buffers are placed: those with the fewest choices first.
    pub placing: Vec<SlotId>,
    /// Whether any buffer [shuns](Claim::shuns) another.
    pub has_partners: bool,
    /// The steps' lists, end to end.
    holders: Vec<Holder>,
    lens: Vec<SpanId>,
    pitches: Vec<(SpanId, u64)>,
}

/// What a buffer asks of the scratchpads, apart from its bytes.
#[derive(Clone, Copy)]
pub struct Claim {
    /// Where it lies, if it has no choice.
    pub only: Option<Memory>,
    /// Its partner, if it has a choice and that is placed first.
    pub shuns: Option<SlotId>,
    pub copies: u64,
}

/// What an estimate needs of a [`Step`].
pub struct Brief {
    pub template: TemplateId,
    pub unit: Unit,
    pub scope: Option<LoopId>,
    pub clears: Option<SpanId>,
    /// A bit for the axis of each loop that its operands' lengths depend on.
    pub varies: u64,
    node: NodeId,
    holders: Range<u32>,
    lens: Range<u32>,
    pitches: Range<u32>,
}

/// An outline with a size for every tile, and so all that an estimate is made from.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub machines: &'a Machines,
    pub outline: &'a Outline,
    pub templates: &'a Templates,
    pub sized: SizedPlan<'a, Brief>,
    /// Those of whole tiles.
    pub lens: &'a Lens,
    /// Whether constants lie tile by tile where they can.
    pub pack: bool,
}

impl Outlines {
    /// `None` if the graph cannot be split in this way.
    pub fn find(
        &mut self,
        routed: &Routed,
        axes: &Axes,
        split: Split,
        setting: &Setting,
        registry: &Mutex<Registry>,
    ) -> Option<OutlineId> {
        *self.by_split.entry(split).or_insert_with_key(|split| {
            let plan = KernelPlan::new(routed, axes, split, setting)?;
            let graph = &routed.graph;
            let mut template =
                |step: &Step, plan: &_| self.templates.of(step, plan, graph, registry);
            let outline = Outline::new(plan, graph, &mut template);
            self.bytes += outline.bytes();
            Some(self.outlines.push(outline))
        })
    }

    pub fn grain(
        &mut self,
        routed: &Routed,
        axes: &Axes,
        axis: AxisId,
        setting: &Setting,
    ) -> &Grain {
        self.grains[axis].get_or_insert_with(|| Grain::of(routed, axes, axis, setting))
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let splits = self.by_split.capacity() * size_of::<(Split, OutlineId)>();
        self.bytes + splits
    }
}

impl Index<OutlineId> for Outlines {
    type Output = Outline;

    fn index(&self, id: OutlineId) -> &Outline {
        &self.outlines[id]
    }
}

impl Outline {
    fn new(
        plan: KernelPlan,
        graph: &Graph,
        template: &mut dyn FnMut(&Step, &KernelPlan) -> TemplateId,
    ) -> Self {
        let masks = plan.spans.masks(|id| 1 << plan.loops[id].axis.index());
        let operands = || plan.steps.values().flat_map(|step| &step.operands);
        let scalars: usize = plan.steps.values().map(|step| step.scalars.len()).sum();
        let mut holders = Vec::with_capacity(operands().count());
        let mut lens = Vec::with_capacity(operands().fold(scalars, |sum, it| sum + it.dims.len()));
        let mut pitches = Vec::with_capacity(plan.steps.len());
        let brief = |step: &Step| {
            let (first, mut varies) = ([holders.len(), lens.len(), pitches.len()], 0);
            for operand in &step.operands {
                holders.push(operand.holder);
                for &(len, _) in &operand.dims {
                    lens.push(len);
                    varies |= masks[len];
                }
                add_pitches(&plan, graph, operand, &mut pitches);
            }
            for scalar in &step.scalars {
                if let &Scalar::Len(len) = scalar {
                    lens.push(len);
                }
            }
            let &Step { unit, scope, clears, node, .. } = step;
            Brief {
                template: template(step, &plan),
                unit,
                scope,
                clears,
                varies,
                node,
                holders: first[0] as u32..holders.len() as u32,
                lens: first[1] as u32..lens.len() as u32,
                pitches: first[2] as u32..pitches.len() as u32,
            }
        };
        let steps = plan.steps.values().map(brief).collect();
        let turn = |id: SlotId| (plan.slots[id].places.count(), id);
        let mut placing: Vec<_> = plan.slots.keys().collect();
        placing.sort_unstable_by_key(|&id| turn(id));
        let claim = |(id, slot): (SlotId, &Slot)| {
            let only = slot.places.iter().next().filter(|_| slot.places.count() == 1);
            let shuns = slot.partner.filter(|&it| only.is_none() && turn(it) < turn(id));
            Claim { only, shuns, copies: slot.useful_copies() }
        };
        let claims: PrimaryMap<_, _> = plan.slots.iter().map(claim).collect();
        let has_partners = claims.values().any(|it| it.shuns.is_some());
        Self { plan: plan.with_steps(steps), claims, placing, has_partners, holders, lens, pitches }
    }

    /// What holds each operand.
    pub fn holders(&self, step: &Brief) -> &[Holder] {
        &self.holders[step.holders.start as usize..step.holders.end as usize]
    }

    /// Those of each operand's dimensions, and then of the scalars that are lengths.
    pub fn lens(&self, step: &Brief) -> &[SpanId] {
        &self.lens[step.lens.start as usize..step.lens.end as usize]
    }

    /// Each span along which a transfer's tile moves through DRAM, with the bytes of one step.
    pub fn pitches(&self, step: &Brief) -> &[(SpanId, u64)] {
        &self.pitches[step.pitches.start as usize..step.pitches.end as usize]
    }

    fn bytes(&self) -> usize {
        /// About what its short lists take, with the allocator's share of all.
        const REST: usize = 1024;
        let KernelPlan { spans, slots, steps, .. } = &self.plan;
        let plan = spans.bytes()
            + slots.len() * size_of::<(Slot, Claim)>()
            + steps.len() * size_of::<Brief>();
        size_of::<Self>() + plan + size_of_val(&*self.holders) + size_of_val(&*self.lens) + REST
    }
}

fn add_pitches(plan: &KernelPlan, graph: &Graph, tile: &Operand, to: &mut Vec<(SpanId, u64)>) {
    let Holder::Array(id) = tile.holder else { return };
    let node = &graph.nodes[id];
    let Some(layout) = node.layout().filter(|it| it.memory == Memory::Dram) else { return };
    for (&span, stride) in tile.start.iter().zip(&layout.strides) {
        if plan.spans.scope(span).is_some() {
            to.push((span, node.dtype.bytes_for(stride.unsigned_abs())));
        }
    }
}

impl Brief {
    pub fn operand_count(&self) -> usize {
        self.holders.len()
    }
}

impl Candidate<'_> {
    /// Whether a step loads a constant that lies tile by tile.
    pub fn packs(&self, step: &Brief) -> bool {
        // A load's two operands have the same spans.
        let lens = self.outline.lens(step);
        self.pack && self.sized.packable(step.node, &lens[..lens.len() / 2])
    }
}
