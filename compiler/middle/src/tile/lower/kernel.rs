//! Writes one layer's plan out as loops over tiles.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use tensim_isa::instr::{Field, Int, Reg, Value};
use tensim_isa::program::Role;
use tensim_isa::{BinaryOp, CompareOp, Dims, Instr, MAX_RANK, Number, num, row_major};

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
    /// For each slot, its tensor, and how its copies lie in that.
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

    /// Which copy of a buffer this trip uses. They take turns, over all the trips of its loop so far.
    fn copy(&self, slot: SlotId) -> Expr {
        let copies = self.sized.buffers[slot].copies as i64;
        let (mut count, mut per_trip) = (Expr::default(), 1);
        for id in self.sized.plan.enclosing(self.sized.plan.slots[slot].scope) {
            count = count + self.counts[id].clone() * per_trip;
            // After an unknown number of trips, a wrong guess only makes one load wait.
            per_trip =
                self.shares[id].trips.constant().map_or(0, |it| it % copies * per_trip % copies);
        }
        // A late stage counts from below 0, where it rests. Whole rounds are added, so that the index
        // can be seen to be in range without its guard.
        let rounds = count.offset().div_euclid(copies);
        Expr::binary(BinaryOp::Rem, count - rounds * copies, copies.into())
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
            Copies::Stacked => shape.insert(0, buffer.copies),
            Copies::Joined(_) => shape[0] *= buffer.copies,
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
                Entry::Loop(id) => body.push(self.repeat(id)),
                Entry::Step(index) if sized.is_idle(sized.plan.steps[index].clears) => {}
                Entry::Step(index) => body.push(self.step(&sized.plan.steps[index])),
            }
        }
        body
    }

    /// A loop. It goes on until its last stage has made every trip, and the other stages then rest.
    fn repeat(&mut self, id: LoopId) -> Stmt {
        let (trips, stages) = (self.shares[id].trips.clone(), self.sized.stages(id));
        let var = self.lowering.program.vars.push(self.sized.axis(id).name.clone());
        let (lag, mut body) = (stages.len() as i64 - 1, vec![]);
        for (late, entries) in (0..).zip(stages) {
            let count = Expr::from(var) - late;
            self.counts[id] = count.clone();
            self.locate();
            let has_begun =
                (late > 0).then(|| Expr::compare(CompareOp::Ge, var.into(), late.into()));
            let goes_on = (late < lag).then(|| Expr::compare(CompareOp::Lt, count, trips.clone()));
            let guard = |then, cond| vec![Stmt::If { cond, then, otherwise: vec![] }];
            body.extend(has_begun.into_iter().chain(goes_on).fold(self.entries(entries), guard));
        }
        repeat(var, trips + lag, body)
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
                let (tensor, copy) = (self.buffers[id].0, self.copy(id));
                match self.buffers[id].1 {
                    Copies::One => (tensor, vec![]),
                    Copies::Stacked => (tensor, vec![copy]),
                    Copies::Joined(len) => {
                        start[0] = start[0].clone() + copy * len as i64;
                        (tensor, vec![])
                    }
                }
            }
            Holder::Array(node)
                if self.packs && self.sized.packable(step.node, &step.operands[0].start) =>
            {
                start.fill(0.into());
                self.packed(node, operand)
            }
            Holder::Array(node) => {
                let view = self.named(node);
                let is_full = view.shape.len() == MAX_RANK && !view.moves.is_empty();
                let is_triangular = self.layer.cluster.loops.iter().any(|it| !it.limits.is_empty());
                if is_full
                    || operand.wraps
                    || !view.lengths.is_empty()
                    || (is_triangular && !view.moves.is_empty())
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
        let tile = Tile { tensor, start: [leading, start].concat(), dims };
        if operand.wraps { self.flattened(tile) } else { tile }
    }

    /// The same elements of a buffer, seen as one row.
    fn flattened(&mut self, tile: Tile) -> Tile {
        let program = &self.lowering.program;
        let (Tensor { name, dtype, shape, .. }, of) = (&program.tensors[tile.tensor], tile.tensor);
        let terms = tile.start.iter().zip(row_major(shape));
        let first = terms.fold(Expr::default(), |sum, (index, by)| sum + index.clone() * by);
        let strides = program.strides(&tile);
        let (name, dtype, elements) = (format!("{name}_view"), *dtype, shape.iter().product());
        let dims = tile.dims.into_iter().zip(strides);
        let dims = dims.map(|(dim, by)| Dim { along: dim.along.map(|_| (0, by)), ..dim }).collect();
        let tensor = self.lowering.dense(name, dtype, &[elements], Storage::View { of, offset: 0 });
        Tile { tensor, start: vec![first], dims }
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
