//! Gives each instance of a value a buffer and an instruction, which makes a [`KernelPlan`].

mod operands;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use tensim_isa::{Dims, Unit};

use super::bounds::{Bounds, Instance, InstanceId, Request};
use super::skew::skews;
use super::{Entry, Holder, KernelPlan, Operand, Slot, SlotId, SpanId, Step, body_index};
use crate::tile::Setting;
use crate::tile::graph::{Layout, Mapping, Node, Operator, Product, Routed, select};

pub fn plan(routed: &Routed, bounds: Bounds, setting: &Setting) -> KernelPlan {
    let Bounds { spans, loops, innermost, instances, of_node, lists, rules } = bounds;
    let (bodies, count) = (vec![vec![]; loops.len() + 1], instances.len());
    let (slots, steps) = (PrimaryMap::with_capacity(count), PrimaryMap::with_capacity(count));
    let plan = KernelPlan { spans, loops, rules, slots, steps, bodies, skews: vec![] };
    let mut states = SecondaryMap::<_, State>::with_capacity(count);
    for reader in instances.values() {
        for read in reads(reader) {
            states[read].waiting += 1;
            states[read].elsewhere |= instances[read].scope != reader.scope;
        }
    }
    for store in instances.values() {
        if let Some(value) = written_in_place(routed, &instances, store)
            && states[value].waiting == 1
        {
            states[value].holder = Some(Holder::Array(store.node));
        }
    }
    let mut builder = Builder { routed, instances: &instances, plan, states, spare: vec![] };
    of_node.values().flat_map(|list| list.as_slice(&lists)).for_each(|&id| builder.instance(id));
    let mut plan = builder.plan;
    for (id, each) in plan.loops.iter().take_while(|&(id, _)| Some(id) <= innermost) {
        plan.bodies[body_index(each.parent)].push(Entry::Loop(id));
    }
    plan.skews = skews(&mut plan, &routed.graph, innermost, setting);
    for &slot in plan.skews.iter().flat_map(|skew| &skew.crossing) {
        plan.slots[slot].stages += 1;
    }
    plan
}

fn reads(instance: &Instance) -> impl Iterator<Item = InstanceId> + '_ {
    instance.args.iter().map(|request| request.instance).chain(instance.init)
}

/// The map that a store takes its tile from, if that can write it straight into an array on chip.
fn written_in_place(
    routed: &Routed,
    instances: &PrimaryMap<InstanceId, Instance>,
    store: &Instance,
) -> Option<InstanceId> {
    let node = &routed.graph.nodes[store.node];
    let Operator::Store { layout: Layout { direct: true, memory, .. }, .. } = node.op else {
        return None;
    };
    let id = store.args[0].instance;
    let Instance { node: map, spans, .. } = &instances[id];
    let is_map = matches!(routed.graph.nodes[*map].op, Operator::Map(_));
    let is_same = *spans == store.spans && is_straight(&store.args[0], store, node);
    (is_map && is_same && routed.places[*map].contains(memory)).then_some(id)
}

/// Whether an instance takes each element of an argument's tile to the same place in its own.
fn is_straight(request: &Request, instance: &Instance, node: &Node) -> bool {
    let mut dims = request.dims.iter().zip(&node.shape).enumerate();
    request.start == instance.spans
        && dims.all(|(dim, (&(_, along), &len))| along == Some(dim) || len == 1)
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
        self.states[id].holder = Some(match (&node.op, self.states[id].holder) {
            (_, Some(array)) => array,
            (Operator::Store { .. } | Operator::Scatter { .. }, _) => Holder::Array(instance.node),
            _ => Holder::Slot(self.slot(instance, node, reused)),
        });
        let mut operands = Vec::with_capacity(1 + instance.args.len().max(1));
        operands.push(dense(self.holder(id), &instance.spans));
        instance.args.iter().for_each(|request| operands.push(self.operand(request)));
        let copies = matches!(node.op, Operator::Move | Operator::Store { .. });
        if copies && operands[0].holder == operands[1].holder {
            return;
        }
        let mut step = Step {
            instr: if instance.init.is_some() { instr.accumulating() } else { instr },
            operands,
            scalars: Dims::new(),
            unit,
            node: instance.node,
            scope: instance.inner.last().copied().or(instance.scope),
            carried_by: if instance.init.is_some() { Dims::new() } else { instance.inner.clone() },
            clears: None,
        };
        self.shape_operands(&mut step, instance, node);
        for &inner in &instance.inner {
            self.plan.bodies[body_index(self.plan.loops[inner].parent)].push(Entry::Loop(inner));
        }
        match node.op {
            Operator::Scan { op, axis } => self.scan(step, op, axis),
            Operator::Conv { product: Product { mapping: Mapping::Both(parts), .. }, .. } => {
                self.on_both_units(step, parts)
            }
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
        let in_full =
            step.operands[1..].iter().filter(|it| it.dims.iter().all(|dim| dim.1.is_some()));
        let mut read = in_full.map(|operand| operand.holder);
        if let (Unit::Vector, Some(Holder::Slot(a)), Some(Holder::Slot(b))) =
            (step.unit, read.next(), read.next())
            && a != b
        {
            (self.plan.slots[a].partner, self.plan.slots[b].partner) = (Some(b), Some(a));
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
        let straight = |request: &Request| is_straight(request, instance, node);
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
        self.plan.slots.push(Slot::new(
            instance.node,
            node.dtype,
            places,
            &instance.spans,
            instance.scope,
        ))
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
        Operand { holder, start: request.start.clone(), dims: dims.collect(), wraps: false }
    }
}

fn dense(holder: Holder, spans: &[SpanId]) -> Operand {
    let dims = spans.iter().enumerate().map(|(dim, &len)| (len, Some((dim, 1)))).collect();
    Operand { holder, start: spans.iter().copied().collect(), dims, wraps: false }
}
