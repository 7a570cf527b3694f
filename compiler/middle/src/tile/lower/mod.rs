//! Assembles the tensor IR of a whole program: its tensors, its own loops, a kernel per layer,
//! and the barriers between them.

mod barriers;
mod kernel;
mod pack;
mod residents;
mod shares;

use std::mem::take;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use tensim_isa::program::{self, LayerKind, Role};
use tensim_isa::{BinaryOp, DType, Memory, row_major};

use self::barriers::Stretch;
use self::kernel::kernel;
use super::attention::{self, Binding, Gathered, Place};
use super::resident::Home;
use super::{Kernel, Layer, Residents, Tiled, life, users};
use crate::array::block::Enclosing;
use crate::array::{self, ArrayId, Index, Op, Statement, workload};
use crate::fusion::{Cluster, Fused};
use crate::tensor::{Barrier, Expr, Loop, Program, Stmt, Storage, Tensor, TensorId, Var};

pub struct Lowering<'a> {
    pub source: &'a array::Program,
    pub program: Program,
    fused: &'a Fused,
    residents: &'a Residents,
    /// What holds each array in DRAM, and what does on chip.
    symbols: SecondaryMap<ArrayId, Option<TensorId>>,
    buffers: SecondaryMap<ArrayId, Option<TensorId>>,
    /// Each counter with its count: those of the arguments, then of the program's open loops.
    counters: Vec<(Expr, u64)>,
    /// Symbols need names of their own.
    taken: FxHashSet<String>,
    /// One that would follow the latest layer, and be charged to it.
    barrier: Barrier,
}

pub fn lower(Tiled { fused, layers, residents, .. }: &Tiled) -> Program {
    let Fused { program: source, exposure, .. } = fused;
    let taken = source.arrays.values().map(|array| array.name.clone()).collect();
    let (program, symbols, buffers, counters, barrier) = Default::default();
    let mut lowering =
        Lowering { source, program, fused, residents, symbols, buffers, counters, taken, barrier };
    if let Some(cores @ 2..) = layers.iter().map(Layer::cores).max() {
        lowering.program.use_cores().stated = Some(cores);
    }
    for argument in &source.arguments {
        let var = lowering.program.argument(&argument.name, argument.range.clone());
        lowering.counters.push((Expr::from(var) - argument.range.start, argument.count()));
    }
    let mut events = vec![Events::default(); layers.len()];
    let users = users(layers);
    for (id, array) in source.arrays.iter() {
        if matches!(
            array.role,
            array::Role::Input { .. } | array::Role::Output | array::Role::State
        ) {
            lowering.in_dram(id);
        }
        let is_buffer = array.role == array::Role::Temporary && !exposure.zeroed.contains(id);
        if let Some((&first, &last)) = users[id].first().zip(users[id].last())
            && (is_buffer || residents[id].is_some())
        {
            let life = life(layers, first, last);
            events[life.start].born.push(id);
            events[life.end - 1].dead.push(id);
        }
    }
    lowering.program.body = lowering.nest(layers, &mut events).0;
    lowering.program
}

/// The arrays whose lives start before a layer and any loops that it opens, and those whose lives
/// end after it and any that it closes.
#[derive(Clone, Default)]
struct Events {
    born: Vec<ArrayId>,
    dead: Vec<ArrayId>,
}

impl<'a> Lowering<'a> {
    /// Lowers layers that lie within the open loops.
    fn nest(
        &mut self,
        mut layers: &'a [Layer],
        mut events: &mut [Events],
    ) -> (Vec<Stmt>, Stretch<'a>) {
        let (depth, mut body) = (self.counters.len() - self.source.arguments.len(), Vec::new());
        let mut so_far = Stretch::default();
        while let Some(first) = layers.first() {
            let enclosing = first.cluster.loops.get(depth);
            let inside = |layer: &&Layer| layer.cluster.loops.get(depth) == enclosing;
            let count = enclosing.map_or(1, |_| layers.iter().take_while(inside).count());
            let (born, dead) = (take(&mut events[0].born), take(&mut events[count - 1].dead));
            let mut opening: Vec<_> =
                born.iter().map(|&id| Stmt::Declare(self.tensor(id))).collect();
            opening.extend(born.iter().filter_map(|&id| self.move_in(id, first)));
            let barrier = self.barrier;
            let (stmts, stretch) = match enclosing {
                None => self.layer(first),
                Some(it) => self.repeat(it, &layers[..count], &mut events[..count]),
            };
            // Arrays that are declared after the barrier can take the place of those that died before.
            body.extend(so_far.append(stretch).then_some(Stmt::Barrier(barrier)));
            body.extend(opening.into_iter().chain(stmts));
            body.extend(dead.iter().filter_map(|&id| self.move_out(id, &layers[count - 1])));
            (layers, events) = (&layers[count..], &mut events[count..]);
        }
        (body, so_far)
    }

    /// One of the program's own loops.
    fn repeat(
        &mut self,
        &Enclosing { trips, ref limits, .. }: &Enclosing,
        layers: &'a [Layer],
        events: &mut [Events],
    ) -> (Vec<Stmt>, Stretch<'a>) {
        let var = self.program.vars.push("t".into());
        self.counters.push((var.into(), trips));
        let (mut body, mut stretch) = self.nest(layers, events);
        self.counters.pop();
        body.extend((trips > 1 && stretch.repeat()).then_some(Stmt::Barrier(self.barrier)));
        if !limits.is_empty() {
            stretch.may_be_skipped();
        }
        let end = limits.iter().fold(Expr::from(trips as i64), |end, limit| {
            Expr::binary(BinaryOp::Min, end, self.at(limit))
        });
        (vec![repeat(var, end, body)], stretch)
    }

    /// In a program for several cores, a layer is a parallel loop with a trip for each of its own.
    fn layer(&mut self, layer: &'a Layer) -> (Vec<Stmt>, Stretch<'a>) {
        let var = self.program.cores.map(|_| self.program.vars.push("block".into()));
        let core = var.filter(|_| layer.cores() > 1).map_or(0.into(), Expr::from);
        let body = match &layer.kernel {
            Kernel::Nest(tiling) => kernel(self, layer, tiling, core),
            Kernel::Attention(tiling) => self.attention(&layer.cluster, tiling, core),
        };
        let span = layer.cluster.principal().origin.span;
        self.barrier = Barrier { layer: self.program.layers.len() as u32, span };
        self.program.layers.push(describe(layer, self.source));
        let Some(var) = var else { return (body, Stretch::default()) };
        let blocks = Loop::counting(var, (layer.cores() as i64).into(), body);
        (vec![Stmt::For(Loop { is_parallel: true, ..blocks })], Stretch::of(layer, self.source))
    }

    fn attention(
        &mut self,
        cluster: &Cluster,
        tiling: &attention::Tiling,
        core: Expr,
    ) -> Vec<Stmt> {
        let gathered = Gathered::of(cluster, self.source).expect("it was tiled so");
        let Gathered { statement, attention, .. } = gathered;
        let places =
            gathered.views().map(|view| Place(self.row(view.array), self.at(&view.start())));
        let places = places.collect();
        let [queries, keys] = [&attention.q, &attention.k]
            .map(|view| self.length(&view.extent(attention.batch_rank())));
        let (name, span) =
            (self.source.arrays[statement.dst.array].name.clone(), statement.origin.span);
        let binding = Binding { places, queries, keys, core, name, span };
        attention::kernel(
            &mut self.program,
            (&tiling.problem, &tiling.design),
            &tiling.buffers,
            &binding,
        )
    }

    /// An array seen as one row.
    pub fn row(&mut self, id: ArrayId) -> TensorId {
        let (of, array) = (self.tensor(id), &self.source.arrays[id]);
        if array.shape.len() == 1 {
            return of;
        }
        let (name, elements) = (format!("{}_view", array.name), array.shape.iter().product());
        self.dense(name, array.dtype, &[elements], Storage::View { of, offset: 0 })
    }

    /// The value of an index, here in the nest.
    pub fn at(&self, index: &Index) -> Expr {
        let terms = self.counters.iter().zip(&index.steps);
        terms.fold(index.first.into(), |sum, ((counter, _), &step)| sum + counter.clone() * step)
    }

    /// Its least and greatest value.
    pub fn range(&self, index: &Index) -> (i64, i64) {
        let counts: Vec<_> = self.counters.iter().map(|counter| counter.1).collect();
        let (least, most) = index.range(&counts).into_inner();
        (least as i64, most as i64)
    }

    /// The value of a length that varies.
    pub fn length(&self, length: &Index) -> Expr {
        if self.range(length).0 < 0 { self.at(length).at_least(0) } else { self.at(length) }
    }

    /// The tensor in which layers find an array. A constant that is only read in packed form gets none.
    pub fn tensor(&mut self, id: ArrayId) -> TensorId {
        let Some(Home { memory, address }) = self.residents[id] else { return self.in_dram(id) };
        if let Some(tensor) = self.buffers[id] {
            return tensor;
        }
        let array = &self.source.arrays[id];
        let name = match array.role {
            array::Role::Temporary => array.name.clone(),
            _ => self.fresh_name(&format!("{}_on_chip", array.name)),
        };
        let tensor = self.dense(
            name,
            array.dtype,
            &array.shape,
            Storage::Buffer { memory, address: Some(address) },
        );
        *self.buffers[id].insert(tensor)
    }

    fn in_dram(&mut self, id: ArrayId) -> TensorId {
        if let Some(tensor) = self.symbols[id] {
            return tensor;
        }
        let (array, is_zeroed) = (&self.source.arrays[id], self.fused.exposure.zeroed.contains(id));
        let storage = match &array.role {
            &array::Role::Input { below } => {
                let host = self.source.overlays.iter().find(|overlay| overlay.input == id);
                let within = host.map(|overlay| self.source.arrays[overlay.output].name.clone());
                Storage::Symbol(Role::Input { below, within })
            }
            array::Role::Output => Storage::Symbol(Role::Output { keeps_zeros: is_zeroed }),
            array::Role::State => Storage::Symbol(Role::State),
            array::Role::Constant(data) => Storage::Symbol(Role::Constant(data.clone())),
            array::Role::Temporary if is_zeroed => Storage::Symbol(Role::Zeroed),
            array::Role::Temporary => Storage::Buffer { memory: Memory::Dram, address: None },
        };
        let tensor = self.dense(array.name.clone(), array.dtype, &array.shape, storage);
        *self.symbols[id].insert(tensor)
    }

    pub fn dense(
        &mut self,
        name: String,
        dtype: DType,
        shape: &[u64],
        storage: Storage,
    ) -> TensorId {
        let (shape, strides) = (shape.iter().copied().collect(), row_major(shape));
        self.program.tensors.push(Tensor { name, dtype, shape, strides, storage })
    }

    pub fn fresh_name(&mut self, stem: &str) -> String {
        let names = std::iter::once(stem.to_owned()).chain((2..).map(|n| format!("{stem}{n}")));
        names.into_iter().find(|name| self.taken.insert(name.clone())).unwrap_or_default()
    }
}

pub fn repeat(var: Var, trips: Expr, body: Vec<Stmt>) -> Stmt {
    Stmt::For(Loop::counting(var, trips, body))
}

fn describe(layer: &Layer, source: &array::Program) -> program::Layer {
    let Cluster { statements, loops, .. } = &layer.cluster;
    let mut sources: Vec<String> = Vec::new();
    for statement in statements {
        if !sources.iter().any(|source| **source == *statement.origin.name) {
            sources.push(statement.origin.name.to_string());
        }
    }
    let macs = statements.iter().flat_map(|statement| workload::macs(statement, loops, source));
    let macs = macs.map(|(_, macs)| macs).sum();
    program::Layer { name: layer.name.clone(), sources, macs, kind: kind(statements) }
}

/// That of the statement which is likely to cost most.
fn kind(statements: &[Statement]) -> LayerKind {
    use LayerKind::{
        Attention, Convolution, Copy, Elementwise, Indexing, Pool, Product, Reduction,
    };
    let own = |statement: &Statement| match &statement.op {
        Op::Attention(_) => Attention,
        op if op.is_attention_or_part() => Attention,
        Op::Conv { .. } => Convolution,
        Op::Matmul(_) => Product,
        Op::Pool { .. } => Pool,
        Op::Reduce { .. } | Op::Scan { .. } => Reduction,
        Op::Gather { .. } | Op::Scatter { .. } => Indexing,
        Op::Map(array::Expr::Apply(..)) | Op::Iota => Elementwise,
        Op::Map(_) => Copy,
    };
    let kinds = [Attention, Convolution, Product, Pool, Reduction, Indexing, Elementwise];
    kinds.into_iter().find(|&kind| statements.iter().any(|it| own(it) == kind)).unwrap_or(Copy)
}
