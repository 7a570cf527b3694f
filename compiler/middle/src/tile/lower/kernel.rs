//! Writes one layer's plan out as loops over tiles.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use tensim_isa::instr::{Field, Int, Reg, Value};
use tensim_isa::program::Role;
use tensim_isa::{BinaryOp, Dims, Instr, MAX_RANK, Number, num};

use super::pack::{Source, blocked_shape, pack, tile_counts};
use super::shares::{Share, shares};
use super::{Lowering, repeat};
use crate::array::{self, View};
use crate::tensor::{Dim, Expr, Operation, Stmt, Storage, Tensor, TensorId, Tile};
use crate::tile::Layer;
use crate::tile::graph::{NodeId, Operator, with_memories};
use crate::tile::plan::{
    Entry, Holder, Lens, LoopId, Operand, Range, Scalar, SizedPlan, SlotId, SpanId, Step,
};
use crate::tile::search::Tiling;

/// What one of the layer's cores runs.
pub fn kernel(lowering: &mut Lowering, layer: &Layer, tiling: &Tiling, core: Expr) -> Vec<Stmt> {
    let (sized, packs) = (tiling.sized(), tiling.pack);
    let (plan, lens) = (sized.plan, sized.lens());
    let (shares, has_tiles) = shares(lowering, sized, core);
    let (counts, ranges, buffers, packed) = Default::default();
    let mut kernel =
        Kernel { lowering, layer, sized, packs, shares, counts, lens, ranges, buffers, packed };
    kernel.locate();
    kernel.buffers = plan.slots.keys().map(|slot| kernel.buffer(slot)).collect();
    let declarations: Vec<_> =
        kernel.buffers.values().map(|buffer| Stmt::Declare(buffer.0)).collect();
    let mut body = kernel.entries(plan.body(None));
    if has_tiles.constant().is_none() {
        body = vec![Stmt::If { cond: has_tiles, then: body, otherwise: vec![] }];
    }
    [declarations, body].concat()
}

struct Kernel<'k, 'a> {
    lowering: &'k mut Lowering<'a>,
    layer: &'k Layer,
    sized: SizedPlan<'k>,
    /// Whether constants are laid out tile by tile.
    packs: bool,
    shares: PrimaryMap<LoopId, Share>,
    /// For each loop, the count of this core's trips so far.
    counts: SecondaryMap<LoopId, Expr>,
    lens: Lens,
    ranges: PrimaryMap<SpanId, Range>,
    /// For each slot, its tensor, and the dimension that holds its two copies if it has two.
    buffers: PrimaryMap<SlotId, (TensorId, Copies)>,
    /// The packed constants so far, by their load and its spans.
    packed: FxHashMap<(NodeId, Dims<SpanId>), TensorId>,
}

#[derive(Clone, Copy)]
enum Copies {
    One,
    /// Along a dimension of their own.
    Stacked,
    /// One after the other along the first dimension, each this long, in a tile that already has
    /// the most dimensions that a descriptor holds.
    Joined(u64),
}

impl Kernel<'_, '_> {
    /// Which of its tiles a loop is at.
    fn index(&self, id: LoopId) -> Expr {
        let trip = self.shares[id].first.clone() + self.counts[id].clone();
        match self.sized.plan.loops[id].backwards {
            true => Expr::from(self.sized.trips(id) as i64 - 1) - trip,
            false => trip,
        }
    }

    fn range(&self, id: LoopId) -> Range {
        let (extent, tile) = self.sized.cut(id);
        let first = self.index(id) * tile as i64;
        let len = match (&self.sized.axis(id).length, extent % tile) {
            (Some(length), _) => {
                (self.lowering.length(length) - first.clone()).at_most(tile as i64)
            }
            (None, 0) => Expr::from(tile as i64),
            (None, _) => (Expr::from(extent as i64) - first.clone()).at_most(tile as i64),
        };
        Range { first, len }
    }

    /// Whether an even or an odd number of trips of `scope` came before this one.
    fn parity(&self, scope: Option<LoopId>) -> Expr {
        let mut count = Expr::default();
        for id in self.sized.plan.enclosing(scope) {
            count = count + self.counts[id].clone();
            // After an unknown number of trips, a wrong guess only makes one load wait.
            if self.shares[id].trips.constant().is_none_or(|trips| trips % 2 == 0) {
                break;
            }
        }
        Expr::binary(BinaryOp::Rem, count, 2.into())
    }

    fn buffer(&mut self, id: SlotId) -> (TensorId, Copies) {
        let (slot, buffer) = (&self.sized.plan.slots[id], self.sized.buffers[id]);
        let mut shape: Vec<_> = slot.shape.iter().map(|&span| self.lens[span]).collect();
        let copies = match buffer.copies {
            1 => Copies::One,
            _ if shape.len() < MAX_RANK => Copies::Stacked,
            _ => Copies::Joined(shape[0]),
        };
        match copies {
            Copies::One => {}
            Copies::Stacked => shape.insert(0, 2),
            Copies::Joined(_) => shape[0] *= 2,
        }
        let site = &self.layer.sites[self.sized.graph.nodes[slot.node].site];
        let view = site.view.as_ref().unwrap_or(&self.layer.cluster.statements[site.statement].dst);
        let name = format!("{}_tile", self.lowering.source.arrays[view.array].name);
        let storage = Storage::Buffer { memory: buffer.memory, address: None };
        (self.lowering.dense(name, slot.dtype, &shape, storage), copies)
    }

    /// Works out every span from the loops' counts.
    fn locate(&mut self) {
        let divides = |span, by| self.sized.divides(span, by);
        self.ranges = self.sized.plan.spans.ranges(|id| self.range(id), divides);
    }

    fn entries(&mut self, entries: &[Entry]) -> Vec<Stmt> {
        let (sized, mut body) = (self.sized, Vec::new());
        for &entry in entries {
            match entry {
                Entry::Loop(id) => body.extend(self.repeat(id)),
                Entry::Step(index) if sized.is_idle(&sized.plan.steps[index]) => {}
                Entry::Step(index) => body.push(self.step(&sized.plan.steps[index])),
            }
        }
        body
    }

    /// A loop. A skewed part ends each trip with the work of the trip before, and follows the last.
    fn repeat(&mut self, id: LoopId) -> Vec<Stmt> {
        let (trips, (early, late)) = (self.shares[id].trips.clone(), self.sized.parts(id));
        let name = self.sized.axis(id).name.clone();
        let var = self.lowering.program.vars.push(name);
        let mut of_trip = |count: Expr, entries: &[Entry]| {
            self.counts[id] = count;
            self.locate();
            self.entries(entries)
        };
        let mut body = of_trip(var.into(), early);
        if late.is_empty() {
            return vec![repeat(var, trips, body)];
        }
        body.push(Stmt::If {
            cond: var.into(),
            then: of_trip(Expr::from(var) - 1, late),
            otherwise: vec![],
        });
        [vec![repeat(var, trips.clone(), body)], of_trip(trips - 1, late)].concat()
    }

    fn operation(&mut self, step: &Step) -> Operation {
        let instr =
            with_memories(step.instr.clone(), |at| self.sized.memory(step.operands[at].holder));
        let scalars: Vec<_> = step.scalars.iter().map(|&scalar| self.scalar(scalar)).collect();
        let (instr, scalars) = inline_constants(&instr, &scalars);
        let tiles = step.operands.iter().map(|operand| self.tile(step, operand)).collect();
        let site = &self.layer.sites[self.sized.graph.nodes[step.node].site];
        let span = self.layer.cluster.statements[site.statement].origin.span;
        let layer = self.lowering.program.layers.len() as u32;
        Operation { instr, tiles, scalars, layer, span }
    }

    fn step(&mut self, step: &Step) -> Stmt {
        let first = self.operation(step);
        if step.carried_by.is_empty() {
            return Stmt::Op(first);
        }
        let cond =
            step.carried_by.iter().fold(Expr::default(), |sum, &id| sum + self.counts[id].clone());
        let later = Operation { instr: first.instr.clone().accumulating(), ..first.clone() };
        Stmt::If { cond, then: vec![Stmt::Op(later)], otherwise: vec![Stmt::Op(first)] }
    }

    fn scalar(&self, scalar: Scalar) -> Expr {
        let before = |frame: SpanId| {
            let Range { first, len } = self.ranges[frame].clone();
            (first * -1).at_least(0).at_most(len)
        };
        match scalar {
            Scalar::Len(span) => self.ranges[span].len.clone(),
            Scalar::First(span) => self.ranges[span].first.clone(),
            Scalar::Before { frame, inside } if frame == inside => 0.into(),
            Scalar::Before { frame, .. } => before(frame),
            Scalar::After { frame, padded, inside } => {
                let before = self.scalar(Scalar::Before { frame, inside });
                self.ranges[padded].len.clone() - self.ranges[inside].len.clone() - before
            }
        }
    }

    fn tile(&mut self, step: &Step, operand: &Operand) -> Tile {
        let mut start: Vec<_> =
            operand.start.iter().map(|&at| self.ranges[at].first.clone()).collect();
        let (tensor, leading) = match operand.holder {
            Holder::Slot(id) => {
                let slot = &self.sized.plan.slots[id];
                for (start, &held) in start.iter_mut().zip(&slot.spans) {
                    *start = start.clone() - self.ranges[held].first.clone();
                }
                let (tensor, parity) = (self.buffers[id].0, self.parity(slot.scope));
                match self.buffers[id].1 {
                    Copies::One => (tensor, vec![]),
                    Copies::Stacked => (tensor, vec![parity]),
                    Copies::Joined(len) => {
                        start[0] = start[0].clone() + parity * len as i64;
                        (tensor, vec![])
                    }
                }
            }
            Holder::Array(node) if self.packs && self.sized.packable(step) => {
                start.fill(0.into());
                self.packed(node, operand)
            }
            Holder::Array(node) => {
                let view = self.named(node);
                let is_full = view.shape.len() == MAX_RANK && !view.moves.is_empty();
                let is_triangular = self.layer.cluster.loops.iter().any(|it| !it.limits.is_empty());
                if is_full || !view.lengths.is_empty() || (is_triangular && !view.moves.is_empty())
                {
                    return self.flat(&view, start, operand);
                }
                self.view(view)
            }
        };
        let dims = operand.dims.iter().map(|&(len, along)| Dim {
            len: self.ranges[len].len.clone(),
            along: along.map(|(dim, step)| (leading.len() + dim, step)),
        });
        let dims = dims.collect();
        Tile { tensor, start: [leading, start].concat(), dims }
    }

    /// The view that a load, a store, a gather or a scatter names, in the node's own dimensions.
    fn named(&self, id: NodeId) -> View {
        let node = &self.sized.graph.nodes[id];
        let shape = match &node.op {
            Operator::Gather { shape, .. } | Operator::Scatter { shape, .. } => shape,
            _ => &node.shape,
        };
        let site = self.layer.sites[node.site].view.clone().zip(node.layout());
        let (view, layout) = site.expect("only nodes that name an array hold one");
        View { shape: shape.clone(), strides: layout.strides.clone(), ..view }
    }

    /// A tensor for that view, and its index for the counters that move the view.
    fn view(&mut self, view: View) -> (TensorId, Vec<Expr>) {
        let array = &self.lowering.source.arrays[view.array];
        let of = self.lowering.tensor(view.array);
        if view == View::whole(view.array, &array.shape) {
            return (of, vec![]);
        }
        // One leading dimension, a single element apart, takes up whatever the counters move it by.
        let (least, most) = self.lowering.range(&view.start());
        let leading =
            if least == most { vec![] } else { vec![self.lowering.at(&view.start()) - least] };
        let View { mut shape, mut strides, .. } = view;
        if !leading.is_empty() {
            shape.insert(0, (most - least + 1) as u64);
            strides.insert(0, 1);
        }
        let (name, storage) = (format!("{}_view", array.name), Storage::View { of, offset: least });
        let tensor = Tensor { name, dtype: array.dtype, shape, strides, storage };
        (self.lowering.program.tensors.push(tensor), leading)
    }

    /// A tile from the view's array seen as one row. That serves a moving view that is already of
    /// the greatest rank, and one that only its lengths or its loops' limits keep within the array.
    fn flat(&mut self, view: &View, start: Vec<Expr>, operand: &Operand) -> Tile {
        let terms = start.into_iter().zip(&view.strides);
        let first =
            terms.fold(self.lowering.at(&view.start()), |sum, (index, &by)| sum + index * by);
        let dims = operand.dims.iter().map(|&(len, along)| Dim {
            len: self.ranges[len].len.clone(),
            along: along.map(|(dim, step)| (0, step * view.strides[dim])).filter(|by| by.1 != 0),
        });
        let dims = dims.collect();
        Tile { tensor: self.lowering.row(view.array), start: vec![first], dims }
    }

    /// A copy of a constant in which each tile is contiguous, and the index of the current tile.
    fn packed(&mut self, node: NodeId, operand: &Operand) -> (TensorId, Vec<Expr>) {
        let view = self.named(node);
        let array = &self.lowering.source.arrays[view.array];
        let scopes = operand.start.iter().map(|&span| self.sized.plan.spans.scope(span));
        let mut cuts: Vec<_> =
            scopes.enumerate().filter_map(|(dim, id)| Some((id?, dim))).collect();
        cuts.sort_unstable();
        let (loops, cut): (Vec<_>, Vec<_>) = cuts.into_iter().unzip();
        let tile: Vec<_> = operand.start.iter().map(|&span| self.lens[span]).collect();
        let along = loops.into_iter().zip(tile_counts(&view.shape, &tile, &cut));
        let index =
            vec![along.fold(Expr::default(), |outer, (id, n)| outer * n as i64 + self.index(id))];
        let key = (node, operand.start.clone());
        if let Some(&tensor) = self.packed.get(&key) {
            return (tensor, index);
        }
        let data = match &array.role {
            array::Role::Constant(Some(data)) => {
                let whole =
                    tensim_isa::Tensor::new(array.dtype, array.shape.to_vec(), data.clone());
                let data = &whole.expect("a constant is full").unpacked();
                let (element, offset) = (array.dtype.bytes_for(1) as usize, view.offset);
                let source =
                    Source { data, element, offset, shape: &view.shape, strides: &view.strides };
                Some(num::packed(array.dtype, pack(&source, &tile, &cut)).into())
            }
            _ => None,
        };
        let name = self.lowering.fresh_name(&format!("{}.packed", array.name));
        let shape = blocked_shape(&view.shape, &tile, &cut);
        let tensor =
            self.lowering.dense(name, array.dtype, &shape, Storage::Symbol(Role::Constant(data)));
        self.packed.insert(key, tensor);
        (tensor, index)
    }
}

/// Writes the scalars that are constant into the instruction, and renumbers the rest.
fn inline_constants(instr: &Instr, scalars: &[Expr]) -> (Instr, Vec<Expr>) {
    let (mut fields, mut kept) = (instr.fields(), Vec::new());
    let mut inline = |reg: Reg| {
        let scalar = &scalars[usize::from(reg.0)];
        scalar.constant().map(Int::constant).unwrap_or_else(|| {
            kept.push(scalar.clone());
            Int { reg: Some(Reg(kept.len() as u8 - 1)), offset: 0 }
        })
    };
    for field in &mut fields {
        let ints = match field {
            Field::Int(int) => std::slice::from_mut(int),
            Field::Pair(ints) => ints,
            Field::Sides(ints) => ints,
            Field::Value(Value::Reg(reg)) => {
                let Int { reg, offset } = inline(*reg);
                *field = Field::Value(reg.map_or(Value::Imm(Number::Int(offset)), Value::Reg));
                continue;
            }
            _ => continue,
        };
        for int in ints {
            *int = int.reg.map_or(*int, &mut inline);
        }
    }
    (Instr::from_fields(instr.row(), fields).expect("the fields keep their kinds"), kept)
}
