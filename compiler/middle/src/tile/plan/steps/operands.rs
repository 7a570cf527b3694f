//! What each kind of instruction needs beyond its tiles: their arrangement, its scalars, and the
//! steps that clear its padding or carry its sums.

use std::iter::repeat_n;

use tensim_isa::instr::{Source, TReg};
use tensim_isa::{Dims, Instr, ReduceOp, Unit, Window};

use super::{Builder, dense};
use crate::gcd;
use crate::tile::graph::{
    DST, Form, MOVE, Node, NodeId, Operator, PARTS, Product, immediate, neutral,
};
use crate::tile::plan::bounds::{Instance, conv_multiples};
use crate::tile::plan::{Holder, LoopId, Operand, Scalar, Slot, SlotId, Span, SpanId, Step};

impl Builder<'_> {
    /// Arranges the operands as the instruction takes them, and adds its scalars.
    pub(super) fn shape_operands(&mut self, step: &mut Step, instance: &Instance, node: &Node) {
        let rank = node.shape.len();
        match node.op {
            Operator::Load(_) => {
                step.operands.push(dense(Holder::Array(step.node), &instance.spans))
            }
            Operator::Gather { ref shape, axis, .. } => self.gather(step, shape[axis], axis),
            Operator::Scatter { ref shape, .. } => {
                let mut spans = instance.spans.clone();
                spans[0] = self.plan.spans.whole(shape[0]);
                step.operands[0] = dense(Holder::Array(step.node), &spans);
            }
            Operator::Widen { axis, .. } => {
                step.operands.iter_mut().for_each(|operand| operand.dims[axis..].rotate_left(1));
            }
            Operator::Iota => step.scalars.push(Scalar::First(instance.spans[0])),
            Operator::Unfold(window) => unfold(step, &instance.summed, &window),
            Operator::Pool { window, .. } => {
                self.pads(step, instance, &window);
                step.scalars.extend(instance.summed.iter().map(|&size| Scalar::Len(size)));
            }
            Operator::Matmul(product) => {
                let [m, n, k] = padding(product);
                let last_two = |pair: [u64; 2]| repeat_n(1, rank - 2).chain(pair).collect();
                self.pad(step, instance, node, [[m, n], [m, k], [k, n]].map(last_two));
                if product.mapping.is(Form::Transposed) {
                    step.operands.swap(1, 2);
                    step.operands.iter_mut().for_each(|each| each.dims.swap(rank - 2, rank - 1));
                }
            }
            Operator::Conv { product, window, .. } if product.mapping.is(Form::Transposed) => {
                row_by_row(step, &window);
                self.join_rows(step, node.shape[3]);
            }
            Operator::Conv { product, window, groups, .. } => {
                let ([_, n, k], mut outputs) =
                    (padding(product), conv_multiples(node, product.mapping));
                outputs[1] = n;
                let c = k / gcd(k, window.size[0] * window.size[1]);
                let multiples = [outputs, [outputs[0], c, 1, 1], [outputs[1], c, 1, 1]];
                self.pad(step, instance, node, multiples.map(Dims::from_iter));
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

    /// The instruction scans along its last dimension. Where that is cut, a buffer carries the end
    /// of each tile to the next, and is set afresh before the loop.
    pub(super) fn scan(&mut self, mut step: Step, op: ReduceOp, axis: usize) {
        step.operands.iter_mut().for_each(|operand| operand.dims[axis..].rotate_left(1));
        let tile = step.operands[0].clone();
        let (&Span::Loop(id), Holder::Slot(slot)) =
            (self.plan.spans.get(tile.start[axis]), tile.holder)
        else {
            return self.push(step);
        };
        let (dtype, outside) = (self.plan.slots[slot].dtype, self.plan.loops[id].parent);
        let mut spans = tile.start.clone();
        spans[axis] = self.plan.spans.whole(1);
        let (node, places) = (step.node, self.routed.places[step.node]);
        let carry = Slot::new(node, dtype, places, &spans, outside);
        let mut carry = dense(Holder::Slot(self.plan.slots.push(carry)), &spans);
        carry.dims[axis..].rotate_left(1);
        let mut end = Operand { dims: carry.dims.clone(), ..tile };
        end.start[axis] = self.plan.spans.add(Span::Last { of: end.start[axis] });

        let start = Instr::Fill { dst: DST, value: neutral(op, dtype) };
        self.push(plain(start, vec![carry.clone()], node, outside));
        if let Instr::Scan { init, .. } = &mut step.instr {
            *init = Some(Source::Tensor(TReg(step.operands.len() as u8)));
        }
        step.operands.push(carry.clone());
        self.push(step);
        // Only an axis whose length a run sets can have an empty tile, with no end to carry.
        if !self.routed.graph.lengths.is_empty() {
            let last = carry.dims.len() - 1;
            (carry.dims[last].0, end.dims[last].0) = (end.start[axis], end.start[axis]);
        }
        self.push(plain(MOVE, vec![carry, end], node, Some(id)));
    }

    /// Makes the rows of a [`row_by_row`] tile one long row, if they lie end to end. That fills more
    /// of the matrix unit's columns.
    fn join_rows(&mut self, step: &mut Step, width: u64) {
        let whole = self.plan.spans.whole(width);
        let is_dense =
            |operand: &Operand| match (operand.dims[1].1, operand.dims[3], operand.holder) {
                (Some((rows, 1)), (len, Some((columns, 1))), holder) if len == whole => {
                    match holder {
                        Holder::Slot(slot) => {
                            self.plan.slots[slot].shape[rows + 1..] == [whole]
                                && columns == rows + 1
                        }
                        Holder::Array(node) => {
                            self.routed.graph.nodes[node].layout().is_some_and(|it| {
                                it.strides[rows] == it.strides[columns] * width as i64
                            })
                        }
                    }
                }
                _ => false,
            };
        if [0, 2].into_iter().all(|at| is_dense(&step.operands[at])) {
            let joined =
                self.plan.spans.combine([(step.operands[0].dims[1].0, width), (whole, 1)], 0);
            for (at, operand) in step.operands.iter_mut().enumerate() {
                operand.dims.remove(1);
                if at != 1 {
                    (operand.dims[2].0, operand.wraps) = (joined, true);
                }
            }
        }
    }

    /// Gives the matrix unit the first `parts` of a depthwise convolution's channels, and the vector
    /// unit the rest.
    pub(super) fn on_both_units(&mut self, mut step: Step, parts: u64) {
        let own_filters = step.operands.pop().expect("routing has added them");
        let mut rest = Step { unit: Unit::Vector, ..step.clone() };
        rest.operands[2] = own_filters;
        if let Instr::Conv { vector, .. } = &mut rest.instr {
            *vector = true;
        }
        for (mut step, skip, count) in [(step, 0, parts), (rest, parts, PARTS - parts)] {
            let mut part = |of| {
                self.plan.spans.add(Span::Parts { of, skip: skip as i64, count: count as i64 })
            };
            for (operand, channels) in step.operands.iter_mut().zip([1, 1, 0]) {
                let (len, along) = &mut operand.dims[channels];
                *len = part(*len);
                along.iter().for_each(|&(held, _)| operand.start[held] = part(operand.start[held]));
            }
            let groups = step.scalars.len() - 1;
            step.scalars[groups] = Scalar::Len(step.operands[0].dims[1].0);
            self.push(step);
        }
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
    /// with +0 in the left factor and −0 in the right, since adding −0 changes no sum. A Tensor
    /// Core leaves zeros out of a block, and a block of nothing else keeps what the last one gave.
    fn pad(
        &mut self,
        step: &mut Step,
        instance: &Instance,
        node: &Node,
        multiples: [Dims<u64>; 3],
    ) {
        let Some(Product { mapping, .. }) = node.product().filter(|it| it.mapping.pads()) else {
            return;
        };
        let zero = step.operands.pop().expect("routing has added it");
        for index in 0..step.operands.len() {
            // A companion is padded with its factor.
            let multiples = &multiples
                [index.checked_sub(1).and_then(|arg| node.factor_of(arg)).map_or(0, |it| 1 + it)];
            let bare = step.operands[index].clone();
            let Holder::Slot(slot) = bare.holder else { continue };
            for (dim, &multiple) in multiples.iter().enumerate() {
                let (len, along) = &mut step.operands[index].dims[dim];
                *len = self.plan.spans.padded(*len, multiple);
                if let Some((held, _)) = *along {
                    let room = &mut self.plan.slots[slot].shape[held];
                    *room = self.plan.spans.padded(*room, multiple);
                }
            }
            for (dim, &multiple) in multiples.iter().enumerate().filter(|(_, m)| **m > 1) {
                let Some((held, _)) = bare.dims[dim].1 else { continue };
                if index > 0 || instance.init.is_some() {
                    let mut part = step.operands[index].clone();
                    let (of, multiple) = (bare.start[held], multiple as i64);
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
        self.push(Step { clears: Some(tail), ..plain(instr, operands, node, scope) });
    }
}

/// What m, n and k are padded to. With companions, the search makes n and k need none.
fn padding(product: Product) -> [u64; 3] {
    let multiples = product.mapping.multiples();
    if product.companions.is_empty() { multiples } else { [multiples[0], 1, 1] }
}

/// A fill or a copy that serves `node`.
fn plain(instr: Instr, operands: Vec<Operand>, node: NodeId, scope: Option<LoopId>) -> Step {
    let unit = instr.row().unit.expect("both are tensor instructions");
    let (scalars, carried_by) = Default::default();
    Step { instr, operands, scalars, unit, node, scope, carried_by, clears: None }
}

/// Sees a convolution by 1 × 1 filters as `[n, p, k, q] = [k, c] · [n, p, c, q]`.
fn row_by_row(step: &mut Step, window: &Window) {
    let [dst, image, filters] = [0, 1, 2].map(|operand| step.operands[operand].dims.clone());
    let strided = |axis: usize| {
        let (len, along) = (dst[2 + axis].0, image[2 + axis].1);
        (len, along.map(|(held, _)| (held, window.stride[axis] as i64)))
    };
    step.operands.swap(1, 2);
    let dims = [
        [dst[0], dst[2], dst[1], dst[3]],
        [(dst[0].0, None), (dst[2].0, None), filters[0], filters[1]],
        [image[0], strided(0), image[1], strided(1)],
    ];
    step.operands.iter_mut().zip(dims).for_each(|(it, dims)| it.dims = dims.into_iter().collect());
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
