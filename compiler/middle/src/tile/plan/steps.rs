//! Gives each instance of a value a buffer and an instruction, which makes a [`KernelPlan`].

use cranelift_entity::{PrimaryMap, SecondaryMap};
use tensim_isa::{Dims, Instr, Unit, Window};

use super::bounds::{Bounds, Instance, InstanceId, Request, conv_multiples};
use super::skew::skew;
use super::{Entry, Holder, KernelPlan, Operand, Scalar, Slot, SlotId, Span, SpanId, Step};
use super::{body_index, gcd};
use crate::tile::graph::{
    DST, Form, MOVE, Mapping, Node, NodeId, Operator, Routed, immediate, select,
};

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
            Operator::Store { .. } => Holder::Array(instance.node),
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
        self.push(step);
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

    /// Arranges the operands as the instruction takes them, and adds its scalars.
    fn shape_operands(&mut self, step: &mut Step, instance: &Instance, node: &Node) {
        let rank = node.shape.len();
        match node.op {
            Operator::Load(_) => {
                step.operands.push(dense(Holder::Array(step.node), &instance.spans))
            }
            Operator::Gather { ref shape, axis, .. } => self.gather(step, shape[axis], axis),
            Operator::Unfold(window) => unfold(step, &instance.summed, &window),
            Operator::Pool { window, .. } => {
                self.pads(step, instance, &window);
                step.scalars.extend(instance.summed.iter().map(|&size| Scalar::Len(size)));
            }
            Operator::Matmul(product) => {
                let [m, n, k] = product.mapping.multiples();
                let last_two = |pair: [u64; 2]| [&[1; 8][..rank - 2], &pair].concat();
                self.pad(step, instance, product.mapping, [[m, n], [m, k], [k, n]].map(last_two));
                if product.mapping.is(Form::Transposed) {
                    step.operands.swap(1, 2);
                    step.operands.iter_mut().for_each(|each| each.dims.swap(rank - 2, rank - 1));
                }
            }
            Operator::Conv { product, window, groups, .. } => {
                let outputs = conv_multiples(node, product.mapping);
                let k = product.mapping.multiples()[2];
                let c = k / gcd(k, window.size[0] * window.size[1]);
                let multiples = [outputs, [outputs[0], c, 1, 1], [outputs[1], c, 1, 1]];
                self.pad(step, instance, product.mapping, multiples.map(Vec::from));
                self.pads(step, instance, &window);
                let size = (node.shape[1] / groups) as i64;
                step.scalars.push(Scalar::Len(match groups {
                    1 => self.plan.spans.whole(1),
                    _ => self.plan.spans.add(Span::Groups { of: instance.spans[1], size }),
                }));
            }
            _ => {}
        }
    }

    /// The instruction picks along its table's first dimension, and puts the indices' first.
    fn gather(&mut self, step: &mut Step, rows: u64, axis: usize) {
        let picked = axis..axis + step.operands[1].dims.len();
        let mut spans = step.operands[0].start.to_vec();
        spans.splice(picked.clone(), [self.plan.spans.whole(rows)]);
        let mut table = dense(Holder::Array(step.node), &spans);
        table.dims[..=axis].rotate_right(1);
        step.operands[0].dims[..picked.end].rotate_left(axis);
        step.operands.insert(1, table);
    }

    /// Top, left, bottom and right, for an output tile that may itself be padded.
    fn pads(&mut self, step: &mut Step, instance: &Instance, window: &Window) {
        let taps = &instance.summed[instance.summed.len() - 2..];
        let inside = [2, 3].map(|dim| step.operands[1].dims[dim].0);
        let sides = instance.frame.into_iter().zip(inside);
        step.scalars.extend(sides.clone().map(|(frame, inside)| Scalar::Before { frame, inside }));
        for (axis, (frame, inside)) in sides.enumerate() {
            let outputs = step.operands[0].dims[2 + axis].0;
            let parts = [(outputs, window.stride[axis]), (taps[axis], window.dilation[axis])];
            let padded = self.plan.spans.combine(parts, window.before[axis]);
            step.scalars.push(Scalar::After { frame, padded, inside });
        }
    }

    /// Lengthens a product's operands to `multiples`, and clears what that adds to its inputs:
    /// with +0 in the left factor and −0 in the right, since adding −0 changes no sum.
    fn pad(
        &mut self,
        step: &mut Step,
        instance: &Instance,
        mapping: Mapping,
        multiples: [Vec<u64>; 3],
    ) {
        let Some(zero) = step.operands.split_off(3).pop() else { return };
        for (index, multiples) in multiples.into_iter().enumerate() {
            let plain = step.operands[index].clone();
            let Holder::Slot(slot) = plain.holder else { continue };
            for (dim, &multiple) in multiples.iter().enumerate() {
                let (len, along) = &mut step.operands[index].dims[dim];
                *len = self.plan.spans.padded(*len, multiple);
                if let Some((held, _)) = *along {
                    let room = &mut self.plan.slots[slot].shape[held];
                    *room = self.plan.spans.padded(*room, multiple);
                }
            }
            for (dim, &multiple) in multiples.iter().enumerate().filter(|(_, m)| **m > 1) {
                let Some((held, _)) = plain.dims[dim].1 else { continue };
                if index > 0 || instance.init.is_some() {
                    let mut part = step.operands[index].clone();
                    let (of, multiple) = (plain.start[held], multiple as i64);
                    let tail = self.plan.spans.add(Span::Tail { of, multiple });
                    (part.start[held], part.dims[dim].0) = (tail, tail);
                    let zero = (index == 1 + mapping.right()).then_some(&zero);
                    self.clear(part, slot, tail, zero, step.node);
                }
            }
        }
    }

    /// Copies `zero` to `part`, or else fills it with +0.
    fn clear(
        &mut self,
        part: Operand,
        slot: SlotId,
        tail: SpanId,
        zero: Option<&Operand>,
        node: NodeId,
    ) {
        let Slot { dtype, scope, .. } = self.plan.slots[slot];
        let dims = part.dims.iter().map(|&(len, _)| (len, None)).collect();
        let (instr, operands) = match zero {
            Some(zero) => (MOVE, vec![part, Operand { dims, ..zero.clone() }]),
            None => (Instr::Fill { dst: DST, value: immediate(dtype, 0) }, vec![part]),
        };
        let unit = instr.row().unit.expect("both are tensor instructions");
        let (scalars, carried_by, clears) = (vec![], vec![], Some(tail));
        self.push(Step { instr, operands, scalars, unit, node, scope, carried_by, clears });
    }
}

fn dense(holder: Holder, spans: &[SpanId]) -> Operand {
    let dims = spans.iter().enumerate().map(|(dim, &len)| (len, Some((dim, 1)))).collect();
    Operand { holder, start: spans.iter().copied().collect(), dims }
}

/// Sees both operands as `(n, c, r, s, p, q)`.
fn unfold(step: &mut Step, summed: &Dims<SpanId>, window: &Window) {
    let [dst, src] = [0, 1].map(|operand| step.operands[operand].dims.clone());
    let [rows, columns] = window.size;
    let each = |of: &[(SpanId, Option<(usize, i64)>)], steps: [(usize, u64); 6]| {
        let lens = [dst[0].0, summed[0], summed[1], summed[2], dst[2].0, dst[3].0];
        let along = steps.map(|(dim, step)| of[dim].1.map(|(held, _)| (held, step as i64)));
        lens.into_iter().zip(along).collect()
    };
    let (dilation, stride) = (window.dilation, window.stride);
    step.operands[0].dims =
        each(&dst, [(0, 1), (1, rows * columns), (1, columns), (1, 1), (2, 1), (3, 1)]);
    step.operands[1].dims = each(
        &src,
        [(0, 1), (1, 1), (2, dilation[0]), (3, dilation[1]), (2, stride[0]), (3, stride[1])],
    );
}
