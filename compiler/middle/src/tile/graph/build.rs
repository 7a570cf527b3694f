//! Turns a cluster's statements into a [`Graph`], or says why they cannot share a loop nest.
//!
//! A read of what an earlier statement of the cluster computed takes that value on chip. Any other
//! read is a load, and a statement is stored only if some load, here or elsewhere, may need it.

use cranelift_entity::PrimaryMap;
use tensim_isa::{DType, Dims, MAX_RANK, Memory, Window};

use super::conform::conform;
use super::{
    Arg, Graph, HALO, Layout, Mapping, Node, NodeId, Operator, Product, Site, SiteId, Use,
};
use crate::array::{self, Expr, Func, Lengths, Op, Projection, Role, Statement, View};
use crate::fusion::{Access, Cluster, Dependence, LoopStructure, Obstacle};
use crate::tile::Residents;

/// What decides how a cluster reaches its arrays.
#[derive(Clone, Copy)]
pub struct Arrays<'a> {
    pub program: &'a array::Program,
    pub residents: &'a Residents,
    pub pack_constants: bool,
}

pub struct Built {
    pub graph: Graph,
    pub sites: PrimaryMap<SiteId, Site>,
    /// For each statement, whether its result is written to its array.
    pub stored: Vec<bool>,
}

pub fn build(cluster: &Cluster, arrays: Arrays) -> Result<Built, Obstacle> {
    let statements = &cluster.statements[..];
    if statements.iter().any(|statement| statement.op.attention().is_some()) {
        return Err(Obstacle::Attention);
    }
    let conformed = conform(statements, arrays.program);
    let statements = conformed.as_deref().unwrap_or(statements);
    let (stored, loads) = trace(statements, &cluster.live_out, arrays.program)?;
    let roots = statements.iter().zip(&stored).filter(|root| *root.1).map(|root| computed(root.0));
    let widest = roots.max_by_key(|view| view.elements());
    let (domain, lengths) =
        widest.map(|view| (view.shape.clone(), view.lengths.clone())).unwrap_or_default();

    // Loads and stores of one array keep their order only if the nest respects their distance.
    let mut accesses = loads;
    let writes = statements.iter().enumerate().filter(|(index, _)| stored[*index]);
    accesses.extend(writes.filter_map(|(index, statement)| Access::all(index, statement).last()));
    accesses.sort_by_key(|access| access.statement);
    let (mut vectors, mut in_step) = (Vec::new(), vec![false; statements.len()]);
    let mut only_anti = true;
    for (index, later) in accesses.iter().enumerate() {
        let shape = &arrays.program.arrays[later.view.array].shape;
        for edge in accesses[..index].iter().filter_map(|earlier| earlier.edge(later, shape)) {
            let aligned = edge.vector.filter(|vector| {
                // Only a loop of a fixed length can run backwards, or store late.
                let is_known = lengths.is_empty() || vector.iter().all(|&distance| distance == 0);
                later.view.shape == domain && later.view.lengths == lengths && is_known
            });
            vectors.push(aligned.ok_or(Obstacle::Unaligned(edge.array))?);
            only_anti &= edge.kind == Dependence::Anti;
            (in_step[edge.from], in_step[edge.to]) = (true, true);
        }
    }
    vectors.retain(|vector| vector.iter().any(|&distance| distance != 0));
    vectors.sort();
    vectors.dedup();
    // A larger domain would repeat a scatter's rows, and a dependence might reverse them.
    let mut scatters = statements.iter().filter(|statement| statement.op.is_scatter());
    let is_plain = vectors.is_empty() && lengths.is_empty();
    if let Some(scatter) = scatters.find(|it| computed(it).shape != domain || !is_plain) {
        return Err(Obstacle::Scatters(scatter.dst.array));
    }
    let structure = LoopStructure::find(domain.len(), &vectors);
    let skews_stores = structure.is_none() && only_anti;
    let structure = structure
        .or_else(|| LoopStructure::find(domain.len(), &[]).filter(|_| skews_stores))
        .ok_or_else(|| Obstacle::NoLoopStructure(vectors.clone()))?;

    // Nodes are large, so they start with the room that most graphs need.
    let room = 3 * statements.len() + 2;
    let (nodes, sites) = (PrimaryMap::with_capacity(room), PrimaryMap::with_capacity(room));
    let is_serial = is_serial(statements, &accesses, arrays.program);
    let graph = Graph { nodes, domain, lengths, vectors, structure, skews_stores, is_serial };
    let mut builder = Builder {
        statements,
        arrays,
        graph,
        sites,
        values: Vec::with_capacity(statements.len()),
        loads: vec![],
    };
    for (index, statement) in statements.iter().enumerate() {
        let first = builder.graph.nodes.len();
        let value = builder.statement(statement, in_step[index]);
        if stored[index] && !statement.op.is_scatter() {
            builder.store(&statement.dst, value.clone())?;
        }
        for node in builder.graph.nodes.values_mut().skip(first) {
            node.in_step =
                in_step[index] && !matches!(node.op, Operator::Load(_) | Operator::Literal(_));
        }
        builder.loads.retain(|(view, _)| view.array != statement.dst.array);
        builder.values.push(value);
    }
    Ok(Built { graph: builder.graph, sites: builder.sites, stored })
}

/// See [`Graph::is_serial`]. A scatter's rows may overlap. And reads that lie close share a tile,
/// which then also holds what lies between them: `a[:2]` and `a[4:6]` take in a write to `a[2:4]`.
fn is_serial(statements: &[Statement], accesses: &[Access], program: &array::Program) -> bool {
    let is_spanned = |write: &Access| {
        let (array, shape) = (write.view.array, &program.arrays[write.view.array].shape);
        let reads = || accesses.iter().filter(|it| !it.write && it.view.array == array);
        reads().nth(1).is_some() && reads().any(|read| !read.view.may_overlap(write.view, shape))
    };
    statements.iter().any(|it| it.op.is_scatter() && it.dst.overlaps_itself())
        || accesses.iter().filter(|it| it.write).any(is_spanned)
}

/// A view with the shape that a statement's tiles are cut from.
fn computed(statement: &Statement) -> &View {
    if let Op::Scatter { src, .. } = &statement.op { src } else { &statement.dst }
}

/// The statement among `earlier` whose result holds all of `read`, and where.
fn supplier(earlier: &[Statement], read: &View, shape: &[u64]) -> Option<(usize, Projection)> {
    let writes = |s: &Statement| s.dst.array == read.array && s.dst.may_overlap(read, shape);
    let index = earlier.iter().rposition(writes).filter(|&at| !earlier[at].op.is_scatter())?;
    Some((index, read.project(&earlier[index].dst)?))
}

/// Finds which statements must be stored, and the reads that are loads.
fn trace<'a>(
    statements: &'a [Statement],
    live_out: &[bool],
    program: &array::Program,
) -> Result<(Vec<bool>, Vec<Access<'a>>), Obstacle> {
    let (mut stored, mut loads) = (live_out.to_vec(), Vec::new());
    let mut taken: Vec<Vec<Dims<(u64, u64)>>> = vec![vec![]; statements.len()];
    for (index, statement) in statements.iter().enumerate() {
        stored[index] |= statement.op.is_scatter();
        for (position, read) in Access::all(index, statement).filter(|a| !a.write).enumerate() {
            let shape = &program.arrays[read.view.array].shape;
            let from = supplier(&statements[..index], read.view, shape);
            match from.filter(|_| position > 0 || statement.op.table().is_none()) {
                Some((from, _))
                    if is_image(&statement.op, position)
                        && statement
                            .op
                            .window()
                            .is_some_and(|it| has_gaps(it, &statement.dst.shape)) =>
                {
                    return Err(Obstacle::PartlyRead(statements[from].dst.array));
                }
                // How much of the result it takes depends on the run, but all must be computed.
                Some((from, at)) if is_shortened(read.view, &at, &statements[from].dst) => {
                    return Err(Obstacle::PartlyRead(statements[from].dst.array));
                }
                Some((from, at)) => taken[from].push(at.bounds(&read.view.shape)),
                None => {
                    for (earlier, stored) in statements[..index].iter().zip(&mut stored) {
                        let dst = &earlier.dst;
                        *stored |=
                            dst.array == read.view.array && dst.may_overlap(read.view, shape);
                    }
                    loads.push(read);
                }
            }
        }
    }
    // Computing less than the source says would beat the lower bound.
    for ((statement, boxes), &stored) in statements.iter().zip(&taken).zip(&stored) {
        if !stored && !tile_whole(boxes, &statement.dst.shape) {
            return Err(Obstacle::PartlyRead(statement.dst.array));
        }
    }
    Ok((stored, loads))
}

/// Whether `read`, which lies `at` a result, has a run-time length where the result's is fixed.
fn is_shortened(read: &View, at: &Projection, result: &View) -> bool {
    let is_fixed = |dim| result.lengths.of(dim).is_none();
    read.lengths.iter().any(|(dim, _)| at.along[dim].is_some_and(is_fixed))
}

/// Whether the read at this position of a window's operation is its input, or goes with that.
fn is_image(op: &Op, position: usize) -> bool {
    position == 0 || op.product().is_some_and(|it| it.companions.factor_of(position) == Some(0))
}

/// Whether it may step over some of its input on the way to a result of `shape`, between windows or
/// between dilated taps.
fn has_gaps(window: &Window, shape: &[u64]) -> bool {
    (0..2).any(|axis| {
        let (stride, dilation) = (window.stride[axis], window.dilation[axis]);
        let is_dilated = dilation > 1 && window.size[axis] > 1;
        stride > window.reach(axis) || (is_dilated && (stride > 1 || shape[2 + axis] < dilation))
    })
}

/// Whether those of `boxes` that share a tile and its halo reach every side of `shape`.
fn tile_whole(boxes: &[Dims<(u64, u64)>], shape: &[u64]) -> bool {
    let near = |bounds: &&Dims<(u64, u64)>| {
        bounds.iter().zip(shape).all(|(&(first, last), len)| first + (len - 1 - last) <= HALO)
    };
    let near = || boxes.iter().filter(near);
    let reached = |(dim, len): (usize, &u64)| {
        near().any(|bounds| bounds[dim].0 == 0) && near().any(|bounds| bounds[dim].1 + 1 == *len)
    };
    near().next().is_some() && shape.iter().enumerate().all(reached)
}

struct Builder<'a> {
    statements: &'a [Statement],
    arrays: Arrays<'a>,
    graph: Graph,
    sites: PrimaryMap<SiteId, Site>,
    /// The result of each statement so far.
    values: Vec<Use>,
    /// The loads that no statement has since made stale.
    loads: Vec<(View, NodeId)>,
}

impl Builder<'_> {
    fn dtype(&self, view: &View) -> DType {
        self.arrays.program.arrays[view.array].dtype
    }

    fn push(&mut self, op: Operator, dtype: DType, shape: &[u64], args: Vec<Arg>) -> Use {
        let site = self.sites.push(Site { statement: self.values.len(), view: None });
        self.graph.push(Node::new(op, dtype, shape, args, site))
    }

    /// Notes the view that a load, a store, a gather or a scatter names.
    fn name(&mut self, node: NodeId, view: &View) {
        self.sites[self.graph.nodes[node].site].view = Some(view.clone());
    }

    fn statement(&mut self, statement: &Statement, in_step: bool) -> Use {
        let (dtype, shape) = (self.dtype(&statement.dst), &computed(statement).shape);
        let product = |product: &array::Product| Product {
            arithmetic: product.arithmetic,
            as_written: product.as_written,
            companions: product.companions.map(|_| ()),
            mapping: Mapping::Vector,
        };
        let (op, operands) = match &statement.op {
            Op::Map(expr) => {
                let value = self.tensor(expr, shape);
                // A bare read has no node of its own to keep in step.
                return match expr {
                    Expr::Read(_) if in_step => {
                        self.push(Operator::Move, dtype, shape, vec![Arg::Value(value)])
                    }
                    _ => value,
                };
            }
            Op::Reduce { op, src, .. } => (Operator::Reduce(*op), vec![src]),
            Op::Matmul(of) => (Operator::Matmul(product(of)), factors(of)),
            &Op::Conv { product: ref of, window, groups, fill } => {
                (Operator::Conv { product: product(of), window, groups, fill }, factors(of))
            }
            &Op::Pool { op, ref src, window, fill } => {
                (Operator::Pool { op, window, fill }, vec![src])
            }
            Op::Gather { table, indices, axis } => {
                let (table, shape) = (self.layout(table), table.shape.clone());
                (Operator::Gather { table, shape, axis: *axis }, vec![indices])
            }
            Op::Scatter { table, src, indices, acc } => {
                let (table, shape) = (self.layout(table), table.shape.clone());
                (Operator::Scatter { table, shape, acc: *acc }, vec![src, indices])
            }
            &Op::Scan { op, ref src, axis } => (Operator::Scan { op, axis }, vec![src]),
            Op::Iota => (Operator::Iota, vec![]),
            Op::Attention(_) => unreachable!("it has a kernel of its own"),
        };
        let args = operands.into_iter().map(|view| Arg::Value(self.read(view))).collect();
        let init = statement.op.init().map(|view| self.read(view));
        let value = self.push(op, dtype, shape, args);
        let node = &mut self.graph.nodes[value.node];
        (node.init, node.summed) = (init, summed_lengths(statement));
        if let Some(table) = statement.op.table() {
            self.name(value.node, table);
        }
        value
    }

    fn tensor(&mut self, expr: &Expr, shape: &[u64]) -> Use {
        match expr {
            Expr::Read(view) => self.read(view),
            Expr::Literal(dtype, bits) => {
                let Use { node, .. } = self.push(Operator::Literal(*bits), *dtype, &[], vec![]);
                let along = shape.iter().map(|_| None).collect();
                let shape = shape.iter().copied().collect();
                Use { node, at: Projection { start: Dims::new(), along }, shape }
            }
            Expr::Apply(func, operands) => {
                // Instructions take scalars, but never for every operand, and first only in these.
                let any_tensor = operands.iter().any(|expr| !matches!(expr, Expr::Literal(..)));
                let scalar_first = any_tensor && matches!(func, Func::Binary(_) | Func::Compare(_));
                let args = operands.iter().enumerate().map(|(index, operand)| match *operand {
                    Expr::Literal(dtype, bits) if index > 0 || scalar_first => {
                        Arg::Scalar(dtype, bits)
                    }
                    _ => Arg::Value(self.tensor(operand, shape)),
                });
                let args: Vec<_> = args.collect();
                let dtype = func.result(|index| match &args[index] {
                    Arg::Scalar(dtype, _) => *dtype,
                    Arg::Value(value) => self.graph.nodes[value.node].dtype,
                });
                self.push(Operator::Map(*func), dtype, shape, args)
            }
        }
    }

    fn read(&mut self, view: &View) -> Use {
        let shape = &self.arrays.program.arrays[view.array].shape;
        if let Some((from, at)) = supplier(&self.statements[..self.values.len()], view, shape) {
            let value = &self.values[from];
            return Use { node: value.node, at: at.through(&value.at), shape: view.shape.clone() };
        }
        // Boxes of one array come from one node, so that those that lie close can share a tile.
        let (source, at) = match view.locate(shape) {
            Some(at) => (View::whole(view.array, shape), at),
            None => {
                let (mut source, mut at) = (view.clone(), Projection::identity(view.shape.len()));
                for dim in (0..view.shape.len()).filter(|&dim| view.strides[dim] == 0) {
                    (source.shape[dim], at.along[dim]) = (1, None);
                    source.lengths.set(dim, None);
                }
                (source, at)
            }
        };
        let known = self.loads.iter().find(|load| load.0 == source).map(|load| load.1);
        let node = known.unwrap_or_else(|| {
            let op = Operator::Load(self.layout(&source));
            let Use { node, .. } = self.push(op, self.dtype(view), &source.shape, vec![]);
            self.name(node, &source);
            self.loads.push((source, node));
            node
        });
        Use { node, at, shape: view.shape.clone() }
    }

    fn store(&mut self, dst: &View, value: Use) -> Result<(), Obstacle> {
        let along = align(dst, &self.graph).ok_or(Obstacle::Regions)?;
        let op = Operator::Store { layout: self.layout(dst), along };
        let Use { node, .. } = self.push(op, self.dtype(dst), &dst.shape, vec![Arg::Value(value)]);
        self.name(node, dst);
        Ok(())
    }

    fn layout(&self, view: &View) -> Layout {
        let memory = self.arrays.residents[view.array].map_or(Memory::Dram, |home| home.memory);
        let resident = memory != Memory::Dram;
        let constant = matches!(self.arrays.program.arrays[view.array].role, Role::Constant(_));
        let is_written = self.statements.iter().any(|it| it.dst.array == view.array);
        let mut reads = self.statements.iter().flat_map(|it| it.op.reads());
        let is_read = resident && is_written && reads.any(|it| it.array == view.array);
        // A packed copy has one more dimension, which counts its tiles.
        let may_pack = view.is_fixed() && view.shape.len() < MAX_RANK;
        Layout {
            memory,
            strides: view.strides.clone(),
            packable: constant && !resident && self.arrays.pack_constants && may_pack,
            direct: resident && !(is_written && is_read),
        }
    }
}

/// With their companions.
fn factors(product: &array::Product) -> Vec<&View> {
    [&product.a, &product.b].into_iter().chain(&*product.companions).collect()
}

/// The lengths that a run sets, among the dimensions that a statement sums over.
fn summed_lengths(Statement { dst, op, .. }: &Statement) -> Lengths {
    match op {
        Op::Matmul(array::Product { a, .. }) => {
            a.lengths.moved(|dim| (dim + 1 == a.shape.len()).then_some(0))
        }
        Op::Reduce { src, .. } => {
            let summed = || (0..src.shape.len()).filter(|&dim| src.shape[dim] != dst.shape[dim]);
            src.lengths.moved(|dim| summed().position(|other| other == dim))
        }
        _ => Lengths::default(),
    }
}

/// Matches the dimensions of `dst` that are longer than 1 with the domain's. Those that find no
/// match are stored whole, as the rows of a layer's input are beside the wider rows of its product.
fn align(dst: &View, Graph { domain, lengths, .. }: &Graph) -> Option<Dims<Option<usize>>> {
    let mut free: Dims<_> = (0..domain.len()).collect();
    let along = dst.shape.iter().enumerate().map(|(dim, &len)| {
        let fits = |other: usize| domain[other] == len && lengths.of(other) == dst.lengths.of(dim);
        let fitting = free.iter().enumerate().filter(|(_, other)| len > 1 && fits(**other));
        let (at, _) = fitting.min_by_key(|(_, other)| other.abs_diff(dim))?;
        Some(free.remove(at))
    });
    let along: Dims<_> = along.collect();
    let whole: Dims<_> =
        (0..along.len()).filter(|&it| along[it].is_none() && dst.shape[it] > 1).collect();
    match whole[..] {
        [] => Some(along),
        [dim] if dst.lengths.of(dim).is_none() && along.iter().any(Option::is_some) => Some(along),
        _ => None,
    }
}
