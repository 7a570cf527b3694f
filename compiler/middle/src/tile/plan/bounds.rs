//! Bounds inference: works back from a graph's stores to the tile of each value that one step of
//! the nest needs.
//!
//! Readers that need the same tile, or tiles a halo apart, share one [`Instance`] of the value.
//! Readers that need different tiles get one each, which computes the same bits again. So a
//! softmax whose rows fit on chip reads them once, and one whose rows do not reads them thrice.

use cranelift_entity::{EntityList, EntityRef, ListPool, PrimaryMap, SecondaryMap};
use tensim_isa::machine::Matrix;
use tensim_isa::{Dims, ReduceOp, Sparse, Window};

use super::{LoopId, Span, SpanId, Spans, gcd};
use crate::array::Func;
use crate::tile::Setting;
use crate::tile::graph::{
    Arg, Axes, AxisId, Form, Graph, Mapping, Node, NodeId, Operator, PARTS, Product, Split, Use,
};

id!(InstanceId, "instance");

/// A node's value over one tile.
#[derive(Debug)]
pub struct Instance {
    pub node: NodeId,
    pub spans: Dims<SpanId>,
    /// One reader will write to its buffer, so no other shares it.
    private: bool,
    /// The loop in whose body it is computed.
    pub scope: Option<LoopId>,
    /// Its own loops, over what it sums.
    pub inner: Dims<LoopId>,
    /// The part of each of [`Node::reduction`]'s dimensions that one step sums.
    pub summed: Dims<SpanId>,
    /// A window's rows and columns, padding included.
    pub frame: [SpanId; 2],
    /// One for each of the node's arguments that is a value.
    pub args: Vec<Request>,
    pub init: Option<InstanceId>,
}

/// What an instance needs of one argument.
#[derive(Clone, Debug)]
pub struct Request {
    pub instance: InstanceId,
    /// In the dimensions of the value's own node.
    pub start: Dims<SpanId>,
    /// In the reader's dimensions, with the node's dimension that each runs along.
    pub dims: Dims<(SpanId, Option<usize>)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub axis: AxisId,
    pub parent: Option<LoopId>,
    pub backwards: bool,
}

/// What tile sizes must or should be.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// The span is 1 long, or the order of a sum would change.
    Single(SpanId),
    /// Tiles hold whole groups of this many filters, or divide one.
    Groups(AxisId, u64),
    /// Tiles hold whole blocks of this many terms, which share a scale, or divide one.
    Blocks(AxisId, u64),
    /// Tiles are a multiple of this: a sparse group, a Tensor Core's block, or what the matrix unit
    /// takes where it cannot be padded.
    Multiple(AxisId, u64),
    /// Other sizes than multiples of this leave part of the matrix unit idle.
    Prefer(AxisId, u64),
    /// Each tile goes on from the one before, as a scan's does, so cores cannot share them.
    Carried(AxisId),
}

#[derive(Debug)]
pub struct Bounds {
    pub spans: Spans,
    /// The nest's own loops come first, from the outermost in.
    pub loops: PrimaryMap<LoopId, Loop>,
    /// The nest's innermost loop.
    pub innermost: Option<LoopId>,
    pub instances: PrimaryMap<InstanceId, Instance>,
    /// Each node's instances, which lie in `lists`.
    pub of_node: SecondaryMap<NodeId, EntityList<InstanceId>>,
    pub lists: ListPool<InstanceId>,
    pub rules: Vec<Rule>,
}

pub(super) struct Walk<'a> {
    graph: &'a Graph,
    pub axes: &'a Axes,
    split: &'a Split,
    matrix: &'a Matrix,
    halos: bool,
    /// A whole dimension is read ahead of the nest, and so of what the nest stores in it.
    may_read_ahead: bool,
    /// The tile of each argument of the instance that is being expanded.
    pub tiles: Vec<Dims<SpanId>>,
    pub bounds: Bounds,
}

impl Bounds {
    /// Returns `None` if the graph cannot be split in this way. Without [`Setting::hoist`], nothing
    /// is computed outside the nest's innermost loop.
    pub fn new(graph: &Graph, axes: &Axes, split: &Split, setting: &Setting) -> Option<Self> {
        let Setting { machine, hoist, halos, .. } = *setting;
        // A search makes thousands, so they start with the room that most need.
        let (nodes, most_loops) = (graph.nodes.len(), axes.count());
        let mut loops = PrimaryMap::with_capacity(most_loops);
        let (mut spans, mut innermost) = (Spans::with_capacity(2 * most_loops + 4), None);
        for &axis in &split.order {
            let backwards = graph.structure.loops().any(|entry| entry == (axis.index(), true));
            innermost = Some(loops.push(Loop { axis, parent: innermost, backwards }));
        }
        let domain = axes.domain().map(|axis| match loops.iter().find(|(_, it)| it.axis == axis) {
            Some((id, _)) => spans.add(Span::Loop(id)),
            None => spans.whole(axes[axis].extent),
        });
        let domain: Dims<_> = domain.collect();
        let bounds = Self {
            spans,
            loops,
            innermost,
            instances: PrimaryMap::with_capacity(nodes),
            of_node: SecondaryMap::with_capacity(nodes),
            lists: ListPool::with_capacity(4 * nodes),
            rules: Vec::with_capacity(most_loops),
        };
        let may_read_ahead = !graph.nodes.values().any(|node| node.in_step);
        let (matrix, tiles) = (&machine.matrix, vec![]);
        let mut walk = Walk { graph, axes, split, matrix, halos, may_read_ahead, tiles, bounds };

        let floor = innermost.filter(|_| !hoist);
        for (id, node) in graph.nodes.iter().rev() {
            if let Operator::Store { along, .. } = &node.op {
                let spans = along.iter().zip(&node.shape).map(|(along, &len)| {
                    along.map_or_else(|| walk.bounds.spans.whole(len), |dim| domain[dim])
                });
                let spans = spans.collect();
                walk.instance(id, spans, true);
            }
            if let Operator::Scatter { .. } = node.op {
                walk.instance(id, domain.clone(), true);
            }
            for at in 0..walk.bounds.of(id).len() {
                let instance = walk.bounds.of(id)[at];
                let Bounds { instances, spans, .. } = &mut walk.bounds;
                let own = &mut instances[instance];
                if node.in_step && own.spans != domain {
                    return None;
                }
                own.scope = own.spans.iter().map(|&span| spans.scope(span)).fold(floor, Ord::max);
                walk.expand(instance, node)?;
            }
        }
        walk.bounds.note_carries(graph);
        Some(walk.bounds)
    }

    fn of(&self, node: NodeId) -> &[InstanceId] {
        self.of_node[node].as_slice(&self.lists)
    }

    /// A scan whose axis is cut goes on from the end of the tile before.
    fn note_carries(&mut self, graph: &Graph) {
        for Instance { node, spans, .. } in self.instances.values() {
            if let Operator::Scan { axis, .. } = graph.nodes[*node].op
                && let &Span::Loop(id) = self.spans.get(spans[axis])
            {
                self.rules.push(Rule::Carried(self.loops[id].axis));
            }
        }
    }
}

impl Walk<'_> {
    /// An instance of `node` that holds `spans`.
    fn instance(&mut self, node: NodeId, spans: Dims<SpanId>, private: bool) -> InstanceId {
        for at in 0..self.bounds.of(node).len() {
            let id = self.bounds.of(node)[at];
            let held = self.bounds.instances[id].spans.clone();
            if !private
                && !self.bounds.instances[id].private
                && let Some(wider) =
                    self.widen(node, &held, &spans).or_else(|| self.widen(node, &spans, &held))
            {
                self.bounds.instances[id].spans = wider;
                return id;
            }
        }
        let Bounds { instances, of_node, lists, .. } = &mut self.bounds;
        of_node[node].push(instances.next_key(), lists);
        instances.push(Instance {
            node,
            spans,
            private,
            scope: None,
            inner: Dims::new(),
            summed: Dims::new(),
            frame: [SpanId::new(0); 2],
            args: vec![],
            init: None,
        })
    }

    /// `wide` with a halo for `narrow`, if it needs no more than that to hold it.
    fn widen(&mut self, node: NodeId, wide: &[SpanId], narrow: &[SpanId]) -> Option<Dims<SpanId>> {
        let may_read_ahead = self.may_read_ahead;
        let may_grow = self.halos || !matches!(self.graph.nodes[node].op, Operator::Load(_));
        let spans = &mut self.bounds.spans;
        let dims = wide.iter().zip(narrow).zip(&self.graph.nodes[node].shape);
        dims.map(|((&wide, &narrow), &extent)| {
            let whole = may_read_ahead && spans.constant(wide) == Some((0, extent as i64 - 1));
            match whole || wide == narrow {
                true => Some(wide),
                false if may_grow => spans.hull(wide, narrow),
                false => None,
            }
        })
        .collect()
    }

    fn request(&mut self, value: &Use, dims: &[SpanId], private: bool) -> Request {
        let spans = &mut self.bounds.spans;
        let start = value.at.start.iter().enumerate().map(|(dim, &offset)| {
            let reader = value.at.along.iter().position(|&along| along == Some(dim));
            let span = reader.map_or_else(|| spans.whole(1), |reader| dims[reader]);
            spans.shift(span, offset)
        });
        let start: Dims<_> = start.collect();
        let dims = dims.iter().copied().zip(value.at.along.iter().copied()).collect();
        Request { instance: self.instance(value.node, start.clone(), private), start, dims }
    }

    /// Gives an instance its inner loops, and asks for its arguments.
    fn expand(&mut self, id: InstanceId, node: &Node) -> Option<()> {
        let own = self.bounds.instances[id].spans.clone();
        let summed = self.open_loops(id, node);
        self.keep_blocks(node, &summed)?;
        self.tiles.clear();
        match node.op {
            Operator::Reduce(_) => {
                let mut summed = summed.iter().copied();
                let dims = own.iter().zip(node.operand(0).shape.iter().zip(&node.shape));
                let dims =
                    dims.map(|(&own, (a, b))| if a == b { Some(own) } else { summed.next() });
                self.tiles.push(dims.collect::<Option<_>>()?);
            }
            Operator::Pool { window, .. } => {
                let [rows, columns] = self.window(id, node, &window, [summed[0], summed[1]])?;
                self.tiles.push(list(&[own[0], own[1], rows, columns]));
            }
            Operator::Unfold(window) => {
                let channels = self.bounds.spans.whole(node.operand(0).shape[1]);
                let taps = window.size.map(|size| self.bounds.spans.whole(size));
                let [rows, columns] = self.window(id, node, &window, taps)?;
                self.bounds.instances[id].summed = list(&[channels, taps[0], taps[1]]);
                (own[1] == self.bounds.spans.whole(node.shape[1])).then_some(())?;
                self.tiles.push(list(&[own[0], channels, rows, columns]));
            }
            Operator::Matmul(product) => {
                let (mut a, mut b, rank) = (own.clone(), own.clone(), own.len());
                (a[rank - 1], b[rank - 2]) = (summed[0], summed[0]);
                let [m, n, k] = self.folds(product);
                self.prefer([(own[rank - 2], m), (own[rank - 1], n), (summed[0], k)]);
                let [_, n, k] = product.mapping.multiples();
                self.with_companions(node, [a, b], [(own[rank - 1], n), (summed[0], k)])?;
            }
            Operator::Conv { product, window, groups, .. } => {
                let channels = self.channels(node, groups, own[1], summed[0])?;
                let [rows, columns] = self.window(id, node, &window, [summed[1], summed[2]])?;
                let [m, n, k] = self.folds(product);
                let taps = window.size[0] * window.size[1] / self.matrix.conv_passes(&window);
                let [_, _, p, q] = conv_multiples(node, product.mapping);
                let q = if product.mapping.is(Form::Transposed) { m } else { q };
                let channel_fold = k / gcd(k, taps);
                // Each group is a product of its own, so no number of groups fills the unit better.
                let n = if groups > 1 { n.min(node.shape[1] / groups) } else { n };
                self.prefer([(own[1], n), (summed[0], channel_fold), (own[2], p), (own[3], q)]);
                if product.mapping.pads() {
                    summed[1..]
                        .iter()
                        .try_for_each(|&tap| self.bounds.spans.constant(tap).map(drop))?;
                }
                let weights = list(&[own[1], summed[0], summed[1], summed[2]]);
                let [_, n, k] = product.mapping.multiples();
                let c = k / gcd(k, window.size[0] * window.size[1]);
                let image = list(&[own[0], channels, rows, columns]);
                if let Mapping::Both(_) = product.mapping {
                    self.require(own[1], PARTS)?;
                    self.tiles.extend([image, weights.clone(), weights]);
                } else {
                    self.with_companions(node, [image, weights], [(own[1], n), (summed[0], c)])?;
                }
            }
            Operator::Gather { axis, .. } => {
                self.tiles.push(list(&own[axis..axis + node.operand(0).shape.len()]));
            }
            Operator::Scatter { .. } => self.tiles.extend([own.clone(), list(&own[..1])]),
            Operator::Widen { axis, block } => {
                let mut scales = own.clone();
                scales[axis] = self.blocks(own[axis], block, node.shape[axis])?;
                self.tiles.extend([own.clone(), scales.clone(), scales]);
            }
            Operator::Scan { axis, .. } if !self.can_scan(id, axis, node.shape[axis]) => {
                return None;
            }
            _ => self.tiles.resize(node.args.len(), own.clone()),
        }
        let padded = node.product().is_some_and(|product| product.mapping.pads());
        let mut args = Vec::with_capacity(node.args.len());
        for (at, arg) in node.args.iter().enumerate().take(self.tiles.len()) {
            if let Arg::Value(value) = arg {
                args.push(self.request(value, &self.tiles[at].clone(), padded));
            }
        }
        let init = node.init.as_ref().map(|init| self.request(init, &own, true).instance);
        let instance = &mut self.bounds.instances[id];
        (instance.args, instance.init) = (args, init);
        Some(())
    }

    /// A scan starts at the start of its axis. It takes all of it at once, or else goes on from
    /// the tile that it made on the trip before.
    fn can_scan(&self, id: InstanceId, axis: usize, extent: u64) -> bool {
        let Bounds { instances, loops, spans, .. } = &self.bounds;
        let (span, scope) = (instances[id].spans[axis], instances[id].scope);
        match *spans.get(span) {
            Span::Loop(id) => scope == Some(id) && !loops[id].backwards,
            _ => spans.constant(span) == Some((0, extent as i64 - 1)),
        }
    }

    /// Opens a loop for each split dimension of a sum, and returns the span of each.
    fn open_loops(&mut self, id: InstanceId, node: &Node) -> Dims<SpanId> {
        let Bounds { instances, loops, spans, rules, .. } = &mut self.bounds;
        let instance = &mut instances[id];
        let any_order = !node.dtype.is_float()
            || matches!(
                node.op,
                Operator::Reduce(ReduceOp::Max | ReduceOp::Min)
                    | Operator::Pool { op: ReduceOp::Max | ReduceOp::Min, .. }
            );
        for axis in self.axes.summed_by(instance.node) {
            if !self.split.has(axis) {
                instance.summed.push(spans.whole(self.axes[axis].extent));
                continue;
            }
            if !any_order {
                rules.extend(instance.summed.iter().map(|&outer| Rule::Single(outer)));
            }
            let parent = instance.inner.last().copied().or(instance.scope);
            let id = loops.push(Loop { axis, parent, backwards: false });
            instance.inner.push(id);
            instance.summed.push(spans.add(Span::Loop(id)));
        }
        instance.summed.clone()
    }

    /// A Tensor Core's blocks count from the start of the whole sum, and an instruction's from the
    /// start of its tile. So each tile but the last must be whole blocks.
    fn keep_blocks(&mut self, node: &Node, summed: &[SpanId]) -> Option<()> {
        let block @ 2.. = self.graph.block_of(node) else { return Some(()) };
        let extents = node.reduction();
        let Bounds { spans, loops, rules, .. } = &mut self.bounds;
        for (dim, &span) in summed.iter().enumerate() {
            let &Span::Loop(id) = spans.get(span) else { continue };
            let terms = |from: usize| extents[from..].iter().map(|it| it.1).product::<u64>();
            // This dimension's last tile is followed by others, unless it ends the sum.
            (terms(dim) == terms(0) || terms(dim).is_multiple_of(block)).then_some(())?;
            rules.push(Rule::Multiple(loops[id].axis, block / gcd(block, terms(dim + 1))));
        }
        Some(())
    }

    /// The rows and columns of the input that lie under `taps` of each window of the tile.
    fn window(
        &mut self,
        id: InstanceId,
        node: &Node,
        window: &Window,
        taps: [SpanId; 2],
    ) -> Option<[SpanId; 2]> {
        let (input, Bounds { instances, spans, .. }) = (node.operand(0), &mut self.bounds);
        let mut inside = taps;
        for axis in 0..2 {
            let outputs = instances[id].spans[2 + axis];
            let parts = [(outputs, window.stride[axis]), (taps[axis], window.dilation[axis])];
            let frame = spans.combine(parts, window.before[axis]);
            instances[id].frame[axis] = frame;
            let padding = window.before[axis].max(window.after[axis]);
            inside[axis] =
                if padding == 0 { frame } else { spans.clip(frame, input.shape[2 + axis]) };

            // A tile that lies wholly in padding has an empty input, which only a copy can make.
            let reach = if spans.constant(taps[axis]).is_some() { window.reach(axis) } else { 1 };
            let images = node
                .args
                .iter()
                .enumerate()
                .filter(|&(arg, _)| arg == 0 || node.factor_of(arg) == Some(0));
            let mut images = images.filter_map(|(_, arg)| arg.value());
            if padding >= reach && !images.all(|image| is_copy(self.graph, image.node)) {
                return None;
            }
        }
        Some(inside)
    }

    /// The input channels that `filters` read, given the part of a group's channels being summed.
    fn channels(
        &mut self,
        node: &Node,
        groups: u64,
        filters: SpanId,
        part: SpanId,
    ) -> Option<SpanId> {
        let Bounds { spans, rules, loops, .. } = &mut self.bounds;
        if groups == 1 {
            return Some(part);
        }
        let size = node.shape[1] / groups;
        let group = match *spans.get(filters) {
            _ if size == 1 => filters,
            _ if spans.constant(filters) == Some((0, node.shape[1] as i64 - 1)) => {
                spans.whole(groups)
            }
            Span::Loop(id) if self.axes[loops[id].axis].extent == node.shape[1] => {
                rules.push(Rule::Groups(loops[id].axis, size));
                spans.add(Span::Groups { of: filters, size: size as i64 })
            }
            _ => return None,
        };
        if spans.constant(part).is_none() {
            rules.push(Rule::Single(group));
        }
        Some(spans.combine([(group, node.reduction()[0].1), (part, 1)], 0))
    }

    /// The m, n and k that fill the matrix unit.
    fn folds(&self, Product { mapping, companions, .. }: Product) -> [u64; 3] {
        let held = self.matrix.fold().map(|held| held.filter(|_| mapping != Mapping::Vector));
        let [m, n, mut k] = held.map(|held| held.unwrap_or(1));
        if let Some(Sparse { pattern, .. }) =
            companions.sparse.filter(|it| self.matrix.skips(it.pattern))
        {
            k = (k / pattern.kept()).max(1) * pattern.group();
        }
        let folds = if mapping.is(Form::Transposed) { [n, m, k] } else { [m, n, k] };
        let multiples = mapping.multiples();
        [0, 1, 2].map(|dim| crate::lcm(folds[dim], multiples[dim]))
    }

    fn prefer(&mut self, wishes: impl IntoIterator<Item = (SpanId, u64)>) {
        let Bounds { spans, rules, loops, .. } = &mut self.bounds;
        for (span, multiple) in wishes {
            if let (Span::Loop(id), 2..) = (spans.get(span), multiple) {
                rules.push(Rule::Prefer(loops[*id].axis, multiple));
            }
        }
    }
}

/// Whether a value is loaded or constant, and then at most moved and widened.
fn is_copy(graph: &Graph, node: NodeId) -> bool {
    let node = &graph.nodes[node];
    match node.op {
        Operator::Load(_) | Operator::Literal(_) => true,
        Operator::Move | Operator::Widen { .. } | Operator::Map(Func::Convert { .. }) => {
            node.args.iter().filter_map(Arg::value).all(|it| is_copy(graph, it.node))
        }
        _ => false,
    }
}

/// What each dimension of a convolution's output tile is padded to. Images, rows and columns
/// share m between them, in the way that wastes least of the whole output.
pub fn conv_multiples(node: &Node, mapping: Mapping) -> [u64; 4] {
    let [m, n, _] = mapping.multiples();
    if m == 1 {
        return [1, n, 1, 1];
    }
    let divisors = |of: u64| (1..=of).filter(move |&divisor| of.is_multiple_of(divisor));
    let shares = divisors(m).flat_map(|i| divisors(m / i).map(move |p| [i, n, p, m / i / p]));
    let padded = |multiples: &[u64; 4]| {
        let dims = node.shape.iter().zip(multiples);
        dims.map(|(len, &multiple)| u128::from(len.next_multiple_of(multiple))).product::<u128>()
    };
    shares.min_by_key(padded).unwrap_or([1; 4])
}

fn list(spans: &[SpanId]) -> Dims<SpanId> {
    spans.iter().copied().collect()
}
