//! Works back from a graph's stores to the tile of each value that one step of the nest needs.
//!
//! Readers that need the same tile, or tiles a halo apart, share one [`Instance`] of the value.
//! Readers that need different tiles get one each, which computes the same bits again. So a
//! softmax whose rows fit on chip reads them once, and one whose rows do not reads them thrice.

use tensim_isa::machine::{ConvMapping, Dataflow, Matrix};
use tensim_isa::{Dims, ReduceOp, Window};

use super::axes::{Axes, AxisId, Split};
use super::graph::{Graph, Kind, Node, NodeId, Use};
use super::space::Setting;
use super::span::{LoopId, Span, SpanId, Spans};
use super::way::{Form, Way};

pub type InstanceId = usize;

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
    pub inner: Vec<LoopId>,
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
    /// Other sizes than multiples of this leave part of the matrix unit idle.
    Prefer(AxisId, u64),
}

#[derive(Debug)]
pub struct Demand {
    pub spans: Spans,
    /// The nest's own loops come first, from the outermost in.
    pub loops: Vec<Loop>,
    pub nest: usize,
    pub instances: Vec<Instance>,
    /// Each node's instances.
    pub of_node: Vec<Vec<InstanceId>>,
    pub rules: Vec<Rule>,
}

struct Walk<'a> {
    graph: &'a Graph,
    axes: &'a Axes,
    split: &'a Split,
    matrix: &'a Matrix,
    halos: bool,
    demand: Demand,
}

impl Demand {
    /// Returns `None` if the graph cannot be split in this way. Without [`Setting::hoist`], nothing
    /// is computed outside the nest's innermost loop.
    pub fn new(graph: &Graph, axes: &Axes, split: &Split, setting: &Setting) -> Option<Self> {
        let Setting { machine, hoist, halos, .. } = *setting;
        let backwards = |axis| graph.structure.loops().any(|entry| entry == (axis, true));
        let loops = split.order.iter().enumerate();
        let loops: Vec<_> = loops
            .map(|(id, &axis)| Loop { axis, parent: id.checked_sub(1), backwards: backwards(axis) })
            .collect();
        let mut spans = Spans::default();
        let domain = graph.domain.iter().enumerate().map(|(axis, &extent)| {
            match split.order.iter().position(|&other| other == axis) {
                Some(id) => spans.add(Span::Loop(id)),
                None => spans.whole(extent),
            }
        });
        let domain: Dims<_> = domain.collect();
        let point = spans.whole(1);
        let (nest, of_node) = (loops.len(), vec![vec![]; graph.nodes.len()]);
        let demand = Self { spans, loops, nest, instances: vec![], of_node, rules: vec![] };
        let mut walk = Walk { graph, axes, split, matrix: &machine.matrix, halos, demand };

        let floor = nest.checked_sub(1).filter(|_| !hoist);
        for (id, node) in graph.nodes.iter().enumerate().rev() {
            if let Kind::Store { along, .. } = &node.kind {
                walk.instance(
                    id,
                    along.iter().map(|at| at.map_or(point, |d| domain[d])).collect(),
                    true,
                );
            }
            for instance in walk.demand.of_node[id].clone() {
                let Demand { instances, spans, .. } = &mut walk.demand;
                let own = &mut instances[instance];
                if node.in_step && own.spans != domain {
                    return None;
                }
                own.scope = own.spans.iter().map(|&span| spans.scope(span)).fold(floor, Ord::max);
                walk.expand(instance, node)?;
            }
        }
        Some(walk.demand)
    }
}

impl Walk<'_> {
    /// An instance of `node` that holds `spans`.
    fn instance(&mut self, node: NodeId, spans: Dims<SpanId>, private: bool) -> InstanceId {
        for at in 0..self.demand.of_node[node].len() {
            let id = self.demand.of_node[node][at];
            let held = self.demand.instances[id].spans.clone();
            if !private
                && !self.demand.instances[id].private
                && let Some(wider) =
                    self.widen(node, &held, &spans).or_else(|| self.widen(node, &spans, &held))
            {
                self.demand.instances[id].spans = wider;
                return id;
            }
        }
        let Demand { instances, of_node, .. } = &mut self.demand;
        of_node[node].push(instances.len());
        instances.push(Instance {
            node,
            spans,
            private,
            scope: None,
            inner: vec![],
            summed: Dims::new(),
            frame: [0; 2],
            args: vec![],
            init: None,
        });
        instances.len() - 1
    }

    /// `wide` with a halo for `narrow`, if it needs no more than that to hold it.
    fn widen(&mut self, node: NodeId, wide: &[SpanId], narrow: &[SpanId]) -> Option<Dims<SpanId>> {
        // A whole dimension is read ahead of the nest, and so of what the nest stores in it.
        let may_read_ahead = !self.graph.nodes.iter().any(|node| node.in_step);
        let may_grow = self.halos || !matches!(self.graph.nodes[node].kind, Kind::Load(_));
        let spans = &mut self.demand.spans;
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
        let spans = &mut self.demand.spans;
        let point = spans.whole(1);
        let start = value.at.start.iter().enumerate().map(|(dim, &offset)| {
            let reader = value.at.along.iter().position(|&along| along == Some(dim));
            spans.shift(reader.map_or(point, |reader| dims[reader]), offset)
        });
        let start: Dims<_> = start.collect();
        let dims = dims.iter().copied().zip(value.at.along.iter().copied()).collect();
        Request { instance: self.instance(value.node, start.clone(), private), start, dims }
    }

    /// Gives an instance its inner loops, and asks for its arguments.
    fn expand(&mut self, id: InstanceId, node: &Node) -> Option<()> {
        let own = self.demand.instances[id].spans.clone();
        let summed = self.open_loops(id, node);
        let dims: [Dims<SpanId>; 3] = match node.kind {
            Kind::Reduce(_) => {
                let mut summed = summed.iter().copied();
                let dims = own.iter().zip(node.operand(0).shape.iter().zip(&node.shape));
                let dims =
                    dims.map(|(&own, (a, b))| if a == b { Some(own) } else { summed.next() });
                [dims.collect::<Option<_>>()?, Dims::new(), Dims::new()]
            }
            Kind::Pool { window, .. } => {
                let [rows, columns] = self.window(id, node, &window, [summed[0], summed[1]])?;
                [list(&[own[0], own[1], rows, columns]), Dims::new(), Dims::new()]
            }
            Kind::Unfold(window) => {
                let channels = self.demand.spans.whole(node.operand(0).shape[1]);
                let taps = window.size.map(|size| self.demand.spans.whole(size));
                let [rows, columns] = self.window(id, node, &window, taps)?;
                self.demand.instances[id].summed = list(&[channels, taps[0], taps[1]]);
                (own[1] == self.demand.spans.whole(node.shape[1])).then_some(())?;
                [list(&[own[0], channels, rows, columns]), Dims::new(), Dims::new()]
            }
            Kind::Matmul(product) => {
                let (mut a, mut b, rank) = (own.clone(), own.clone(), own.len());
                (a[rank - 1], b[rank - 2]) = (summed[0], summed[0]);
                let [m, n, k] = self.folds(product.way);
                self.prefer([(own[rank - 2], m), (own[rank - 1], n), (summed[0], k)]);
                [a, b, Dims::new()]
            }
            Kind::Conv { product, window, groups, .. } => {
                let channels = self.channels(node, groups, own[1], summed[0])?;
                let [rows, columns] = self.window(id, node, &window, [summed[1], summed[2]])?;
                let [_, n, k] = self.folds(product.way);
                let per_tap = self.matrix.conv == ConvMapping::PerTap;
                let taps = if per_tap { 1 } else { window.size[0] * window.size[1] };
                let [_, _, p, q] = conv_multiples(node, product.way);
                let channel_fold = k / gcd(k, taps);
                self.prefer([(own[1], n), (summed[0], channel_fold), (own[2], p), (own[3], q)]);
                if product.way.multiples() != [1; 3] {
                    summed[1..]
                        .iter()
                        .try_for_each(|&tap| self.demand.spans.constant(tap).map(drop))?;
                }
                let weights = list(&[own[1], summed[0], summed[1], summed[2]]);
                [list(&[own[0], channels, rows, columns]), weights, Dims::new()]
            }
            Kind::Gather { axis, .. } => {
                [list(&own[axis..axis + node.operand(0).shape.len()]), Dims::new(), Dims::new()]
            }
            _ => [own.clone(), own.clone(), own.clone()],
        };
        let padded = node.product().is_some_and(|product| product.way.multiples() != [1; 3]);
        let values =
            node.args.iter().zip(&dims).filter_map(|(arg, dims)| Some((arg.value()?, dims)));
        let args = values.map(|(value, dims)| self.request(value, dims, padded)).collect();
        let init = node.init.as_ref().map(|init| self.request(init, &own, true).instance);
        let instance = &mut self.demand.instances[id];
        (instance.args, instance.init) = (args, init);
        Some(())
    }

    /// Opens a loop for each split dimension of a sum, and returns the span of each.
    fn open_loops(&mut self, id: InstanceId, node: &Node) -> Dims<SpanId> {
        let Demand { instances, loops, spans, rules, .. } = &mut self.demand;
        let instance = &mut instances[id];
        let any_order = !node.dtype.is_float()
            || matches!(
                node.kind,
                Kind::Reduce(ReduceOp::Max | ReduceOp::Min)
                    | Kind::Pool { op: ReduceOp::Max | ReduceOp::Min, .. }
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
            instance.inner.push(loops.len());
            instance.summed.push(spans.add(Span::Loop(loops.len())));
            loops.push(Loop { axis, parent, backwards: false });
        }
        instance.summed.clone()
    }

    /// The rows and columns of the input that lie under `taps` of each window of the tile.
    fn window(
        &mut self,
        id: InstanceId,
        node: &Node,
        window: &Window,
        taps: [SpanId; 2],
    ) -> Option<[SpanId; 2]> {
        let (input, Demand { instances, spans, .. }) = (node.operand(0), &mut self.demand);
        let mut inside = [0; 2];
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
            if padding >= reach && !is_copy(self.graph, input.node) {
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
        let Demand { spans, rules, loops, .. } = &mut self.demand;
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
        Some(spans.combine([(group, node.operand(1).shape[1]), (part, 1)], 0))
    }

    /// The m, n and k that fill the matrix unit.
    fn folds(&self, way: Way) -> [u64; 3] {
        let Matrix { rows, cols, .. } = *self.matrix;
        let [m, n, k] = match self.matrix.dataflow {
            _ if way == Way::Vector => [1; 3],
            Dataflow::Os => [rows, cols, 1],
            Dataflow::Is => [cols, 1, rows],
            _ => [1, cols, rows],
        };
        let folds = if way.is(Form::Transposed) { [n, m, k] } else { [m, n, k] };
        let multiples = way.multiples();
        [0, 1, 2].map(|dim| folds[dim] / gcd(folds[dim], multiples[dim]) * multiples[dim])
    }

    fn prefer(&mut self, wishes: impl IntoIterator<Item = (SpanId, u64)>) {
        let Demand { spans, rules, loops, .. } = &mut self.demand;
        for (span, multiple) in wishes {
            if let (Span::Loop(id), 2..) = (spans.get(span), multiple) {
                rules.push(Rule::Prefer(loops[*id].axis, multiple));
            }
        }
    }
}

fn is_copy(graph: &Graph, node: NodeId) -> bool {
    let node = &graph.nodes[node];
    match node.kind {
        Kind::Load(_) | Kind::Literal(_) => true,
        Kind::Move => is_copy(graph, node.operand(0).node),
        _ => false,
    }
}

/// What each dimension of a convolution's output tile is padded to. Images, rows and columns
/// share m between them, in the way that wastes least of the whole output.
pub fn conv_multiples(node: &Node, way: Way) -> [u64; 4] {
    let [m, n, _] = way.multiples();
    let divisors = |of: u64| (1..=of).filter(move |&divisor| of.is_multiple_of(divisor));
    let shares = divisors(m).flat_map(|i| divisors(m / i).map(move |p| [i, n, p, m / i / p]));
    let padded = |multiples: &[u64; 4]| {
        let dims = node.shape.iter().zip(multiples);
        dims.map(|(len, &multiple)| u128::from(len.next_multiple_of(multiple))).product::<u128>()
    };
    shares.min_by_key(padded).unwrap_or([1; 4])
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn list(spans: &[SpanId]) -> Dims<SpanId> {
    spans.iter().copied().collect()
}
