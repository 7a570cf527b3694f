//! Gives each instance of a value a buffer and an instruction, which makes a [`KernelPlan`].

mod operands;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use tensim_isa::Unit;

use super::bounds::{Bounds, Instance, InstanceId, Request};
use super::skew::skew;
use super::{Entry, Holder, KernelPlan, Operand, Slot, SlotId, SpanId, Step, body_index};
use crate::tile::graph::{Node, Operator, Routed, select};

pub fn plan(routed: &Routed, bounds: Bounds) -> KernelPlan {
    let Bounds { spans, loops, innermost, instances, of_node, rules } = bounds;
    let (bodies, count) = (vec![vec![]; loops.len() + 1], instances.len());
    let (slots, steps) = (PrimaryMap::with_capacity(count), PrimaryMap::with_capacity(count));
    let plan = KernelPlan { spans, loops, rules, slots, steps, bodies, skew: None };
    let mut states = SecondaryMap::<_, State>::with_capacity(count);
    for reader in instances.values() {
        for read in reads(reader) {
            states[read].waiting += 1;
            states[read].elsewhere |= instances[read].scope != reader.scope;
        }
    }
    let mut builder = Builder { routed, instances: &instances, plan, states, spare: vec![] };
    of_node.values().flatten().for_each(|&id| builder.instance(id));
    let mut plan = builder.plan;
    for (id, each) in plan.loops.iter().take_while(|&(id, _)| Some(id) <= innermost) {
        plan.bodies[body_index(each.parent)].push(Entry::Loop(id));
    }
    plan.skew = innermost.and_then(|inner| skew(&mut plan, &routed.graph, inner));
    plan
}

fn reads(instance: &Instance) -> impl Iterator<Item = InstanceId> + '_ {
    instance.args.iter().map(|request| request.instance).chain(instance.init)
}

struct Builder<'a> {
    routed: &'a Routed,
    instances: &'a PrimaryMap<InstanceId, Instance>,
    plan: KernelPlan,
    states: SecondaryMap<InstanceId, State>,
    /// Buffers that only the vector unit has used, and that hold nothing now.
    spare: Vec<SlotId>,
}

#[derive(Clone, Default)]
struct State {
    /// Where the instance lies, once it has been planned.
    holder: Option<Holder>,
    /// How many reads of it are still to come.
    waiting: usize,
    /// Whether it is read in a loop within its own, and so lives for all of that.
    elsewhere: bool,
}

impl Builder<'_> {
    fn holder(&self, id: InstanceId) -> Holder {
        self.states[id].holder.expect("an instance is planned before its readers")
    }

    fn instance(&mut self, id: InstanceId) {
        let instance = &self.instances[id];
        let node = &self.routed.graph.nodes[instance.node];
        if matches!(&node.op, Operator::Load(layout) if layout.direct) {
            self.states[id].holder = Some(Holder::Array(instance.node));
            return;
        }
        // A late store reads its tile after all else in the trip.
        if !(self.routed.graph.skews_stores && matches!(node.op, Operator::Store { .. })) {
            reads(instance).for_each(|read| self.states[read].waiting -= 1);
        }
        let (instr, unit) = select(&self.routed.graph, node);
        let reused = self.reusable(instance, node, unit);
        self.states[id].holder = Some(match node.op {
            Operator::Store { .. } | Operator::Scatter { .. } => Holder::Array(instance.node),
            _ => Holder::Slot(self.slot(instance, node, reused)),
        });
        let mut operands = Vec::with_capacity(1 + instance.args.len().max(1));
        operands.push(dense(self.holder(id), &instance.spans));
        operands.extend(instance.args.iter().map(|request| self.operand(request)));
        if node.op == Operator::Move && operands[0].holder == operands[1].holder {
            return;
        }
        let mut step = Step {
            instr: if instance.init.is_some() { instr.accumulating() } else { instr },
            operands,
            scalars: vec![],
            unit,
            node: instance.node,
            scope: instance.inner.last().copied().or(instance.scope),
            carried_by: if instance.init.is_some() { vec![] } else { instance.inner.clone() },
            clears: None,
        };
        self.shape_operands(&mut step, instance, node);
        for &inner in &instance.inner {
            self.plan.bodies[body_index(self.plan.loops[inner].parent)].push(Entry::Loop(inner));
        }
        match node.op {
            Operator::Scan { op, axis } => self.scan(step, op, axis),
            _ => self.push(step),
        }
        self.release(id);
    }

    fn push(&mut self, step: Step) {
        for operand in &step.operands {
            if let Holder::Slot(slot) = operand.holder {
                self.plan.slots[slot].units |= 1 << step.unit as u8;
            }
        }
        self.plan.bodies[body_index(step.scope)].push(Entry::Step(self.plan.steps.next_key()));
        self.plan.steps.push(step);
    }

    /// The slot of an instance that nothing more will read.
    fn dead_slot(&self, id: InstanceId) -> Option<SlotId> {
        match self.holder(id) {
            Holder::Slot(slot) if self.states[id].waiting == 0 && !self.states[id].elsewhere => {
                Some(slot)
            }
            _ => None,
        }
    }

    /// A slot that an instance may write: its `init`'s, a dying argument's or a spare one.
    fn reusable(&self, instance: &Instance, node: &Node, unit: Unit) -> Option<SlotId> {
        if let Some(Holder::Slot(slot)) = instance.init.map(|init| self.holder(init)) {
            return Some(slot);
        }
        let suits = |&slot: &SlotId| {
            let slot = &self.plan.slots[slot];
            let lies_right = slot.places.meet(self.routed.places[instance.node]).is_some();
            let shaped = slot.spans == instance.spans && slot.scope == instance.scope;
            slot.dtype == node.dtype && shaped && lies_right
        };
        let straight = |request: &Request| {
            let mut dims = request.dims.iter().zip(&node.shape).enumerate();
            request.start == instance.spans
                && dims.all(|(dim, (&(_, along), &len))| along == Some(dim) || len == 1)
        };
        let dying = instance.args.iter().filter_map(|request| {
            let mut same = instance.args.iter().filter(|other| other.instance == request.instance);
            self.dead_slot(request.instance).filter(|_| same.all(straight))
        });
        let in_place = dying.filter(|_| matches!(node.op, Operator::Map(_) | Operator::Move));
        let spare = self.spare.iter().copied().filter(|_| unit == Unit::Vector);
        in_place.chain(spare).find(suits)
    }

    fn slot(&mut self, instance: &Instance, node: &Node, reused: Option<SlotId>) -> SlotId {
        let places = self.routed.places[instance.node];
        if let Some(id) = reused {
            let slot = &mut self.plan.slots[id];
            slot.places = slot.places.meet(places).unwrap_or(places);
            self.spare.retain(|&spare| spare != id);
            return id;
        }
        self.plan.slots.push(Slot {
            node: instance.node,
            dtype: node.dtype,
            places,
            spans: instance.spans.clone(),
            shape: instance.spans.clone(),
            scope: instance.scope,
            units: 0,
        })
    }

    fn release(&mut self, id: InstanceId) {
        for request in &self.instances[id].args {
            if let Some(slot) = self.dead_slot(request.instance)
                && self.holder(id) != Holder::Slot(slot)
                && self.plan.slots[slot].units == 1 << Unit::Vector as u8
                && !self.spare.contains(&slot)
            {
                self.spare.push(slot);
            }
        }
    }

    fn operand(&self, request: &Request) -> Operand {
        let dims = request.dims.iter().map(|&(len, along)| (len, along.map(|dim| (dim, 1))));
        let holder = self.holder(request.instance);
        Operand { holder, start: request.start.clone(), dims: dims.collect() }
    }
}

fn dense(holder: Holder, spans: &[SpanId]) -> Operand {
    let dims = spans.iter().enumerate().map(|(dim, &len)| (len, Some((dim, 1)))).collect();
    Operand { holder, start: spans.iter().copied().collect(), dims }
}
