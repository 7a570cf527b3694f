//! Assembles the tensor IR of a whole program: its tensors, its own loops, a kernel per layer,
//! and the barriers between them.

mod barriers;
mod kernel;
mod pack;
mod shares;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use tensim_isa::program::{self, LayerKind, Role};
use tensim_isa::{BinaryOp, DType, Memory, row_major};

use self::barriers::Stretch;
use self::kernel::kernel;
use super::attention::{self, Binding, Gathered, Place};
use super::{Kernel, Layer, Residents, Tiled, life, users};
use crate::array::block::{Enclosing, Exposure};
use crate::array::{self, ArrayId, Index, Op, Statement, workload};
use crate::fusion::{Cluster, Fused};
use crate::tensor::{Barrier, Expr, Loop, Program, Stmt, Storage, Tensor, TensorId, Var};

pub struct Lowering<'a> {
    pub source: &'a array::Program,
    pub program: Program,
    exposure: &'a Exposure,
    residents: &'a Residents,
    tensors: SecondaryMap<ArrayId, Option<TensorId>>,
    /// Each counter with its count: those of the arguments, then of the program's open loops.
    counters: Vec<(Expr, u64)>,
    /// Symbols need names of their own.
    taken: FxHashSet<String>,
    /// One that would follow the latest layer, and be charged to it.
    barrier: Barrier,
}

pub fn lower(Tiled { fused, layers, residents, .. }: &Tiled) -> Program {
    let Fused { program: source, exposure, workload, .. } = fused;
    let taken = source.arrays.values().map(|array| array.name.clone()).collect();
    let (program, tensors, counters, barrier) = Default::default();
    let mut lowering =
        Lowering { source, program, exposure, residents, tensors, counters, taken, barrier };
    if let Some(cores @ 2..) = layers.iter().map(Layer::cores).max() {
        lowering.program.use_cores().stated = Some(cores);
    }
    for argument in &source.arguments {
        let var = lowering.program.argument(&argument.name, argument.range.clone());
        lowering.counters.push((Expr::from(var) - argument.range.start, argument.count()));
    }
    let mut born = vec![vec![]; layers.len()];
    let users = users(layers);
    for (id, array) in source.arrays.iter() {
        match (&array.role, users[id].first()) {
            (array::Role::Input { .. } | array::Role::Output | array::Role::State, _) => {
                lowering.tensor(id);
            }
            (array::Role::Temporary, Some(&first)) if !exposure.zeroed.contains(id) => {
                born[life(layers, first, first).start].push(lowering.tensor(id));
            }
            _ => {}
        }
    }
    lowering.program.body = lowering.nest(layers, &mut born).0;
    Program { workload: Some(workload.clone()), ..lowering.program }
}

impl<'a> Lowering<'a> {
    /// Lowers layers that lie within the open loops. `born` has the arrays that each declares.
    fn nest(
        &mut self,
        mut layers: &'a [Layer],
        mut born: &mut [Vec<TensorId>],
    ) -> (Vec<Stmt>, Stretch<'a>) {
        let (depth, mut body) = (self.counters.len() - self.source.arguments.len(), Vec::new());
        let mut so_far = Stretch::default();
        while let Some(first) = layers.first() {
            let (declared, barrier) = (std::mem::take(&mut born[0]), self.barrier);
            let (count, (stmts, stretch)) = match first.cluster.loops.get(depth) {
                None => (1, self.layer(first)),
                Some(enclosing) => {
                    let inside = |layer: &&Layer| layer.cluster.loops.get(depth) == Some(enclosing);
                    let count = layers.iter().take_while(inside).count();
                    (count, self.repeat(enclosing, &layers[..count], &mut born[..count]))
                }
            };
            // Arrays that are declared after the barrier can take the place of those that died before.
            body.extend(so_far.append(stretch).then_some(Stmt::Barrier(barrier)));
            body.extend(declared.into_iter().map(Stmt::Declare).chain(stmts));
            (layers, born) = (&layers[count..], &mut born[count..]);
        }
        (body, so_far)
    }

    /// One of the program's own loops.
    fn repeat(
        &mut self,
        &Enclosing { trips, ref limits, .. }: &Enclosing,
        layers: &'a [Layer],
        born: &mut [Vec<TensorId>],
    ) -> (Vec<Stmt>, Stretch<'a>) {
        let var = self.program.vars.push("t".into());
        self.counters.push((var.into(), trips));
        let (mut body, mut stretch) = self.nest(layers, born);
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

    /// The tensor that holds an array. A constant that is only read in packed form gets none.
    pub fn tensor(&mut self, id: ArrayId) -> TensorId {
        if let Some(tensor) = self.tensors[id] {
            return tensor;
        }
        let array = &self.source.arrays[id];
        let storage = match (&array.role, self.residents[id]) {
            (&array::Role::Input { below }, _) => {
                let host = self.source.overlays.iter().find(|overlay| overlay.input == id);
                let within = host.map(|overlay| self.source.arrays[overlay.output].name.clone());
                Storage::Symbol(Role::Input { below, within })
            }
            (array::Role::Output, _) => {
                Storage::Symbol(Role::Output { keeps_zeros: self.exposure.zeroed.contains(id) })
            }
            (array::Role::State, _) => Storage::Symbol(Role::State),
            (array::Role::Constant(data), _) => Storage::Symbol(Role::Constant(data.clone())),
            _ if self.exposure.zeroed.contains(id) => Storage::Symbol(Role::Zeroed),
            (_, None) => Storage::Buffer { memory: Memory::Dram, address: None },
            (_, address) => Storage::Buffer { memory: Memory::NBin, address },
        };
        let tensor = self.dense(array.name.clone(), array.dtype, &array.shape, storage);
        *self.tensors[id].insert(tensor)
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
