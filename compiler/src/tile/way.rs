//! The ways to run a product, and the memories that each way puts its operands in.
//!
//! This is the `pad` pass: with it, a product may be padded, transposed or folded to suit the
//! matrix unit. Without it, one that the unit cannot take as it stands runs on the vector unit.

use tensim_isa::op::GemmShape;
use tensim_isa::{DType, Machine, Memory, Number, ReduceOp, Window};

use super::graph::{Arg, Graph, Kind, Layout, Node, NodeId, Use};
use crate::array::Func;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    Vector,
    /// Each tile is padded to `multiples` of m, n and k, as the source sees them.
    Matrix {
        form: Form,
        multiples: [u64; 3],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Plain,
    /// A matmul as `(bᵀ · aᵀ)ᵀ`, with its left operand in SB.
    Transposed,
    /// A convolution over unfolded windows, so that its taps count as channels.
    Folded,
}

impl Way {
    pub fn multiples(self) -> [u64; 3] {
        match self {
            Self::Vector => [1; 3],
            Self::Matrix { multiples, .. } => multiples,
        }
    }

    pub fn is(self, wanted: Form) -> bool {
        matches!(self, Self::Matrix { form, .. } if form == wanted)
    }
}

/// The ways in which a product's node may run, the plainest first.
pub fn ways(graph: &Graph, node: &Node, machine: &Machine, pad: bool) -> Vec<Way> {
    let matrix = &machine.matrix;
    let [a, b] = [0, 1].map(|index| node.operand(index));
    if !matrix.takes(graph.nodes[a.node].dtype) || !matrix.takes(graph.nodes[b.node].dtype) {
        return vec![Way::Vector];
    }
    let k = node.reduction().iter().map(|dim| dim.1).product();
    let (shape, other, paddable) = match (&node.kind, &node.shape[..]) {
        (&Kind::Conv { window, groups, fill, .. }, &[images, filters, rows, columns]) => {
            let shape = GemmShape { batch: 1, m: images * rows * columns, n: filters / groups, k };
            let underfills = matrix.conv == tensim_isa::machine::ConvMapping::PerTap
                || !matrix.shapes.is_empty();
            let foldable = groups == 1 && window.size != [1, 1] && flat_weights(graph, b).is_some();
            // Added channels meet the window's own padding, and must still give -0.
            let paddable = groups == 1 && (fill == 0 || !node.dtype.is_float());
            (shape, (underfills && foldable).then_some(Form::Folded), paddable)
        }
        (_, &[.., m, n]) => (GemmShape { batch: 1, m, n, k }, Some(Form::Transposed), true),
        _ => return vec![Way::Vector],
    };
    let as_written = node.product().is_some_and(|product| product.as_written);
    let forms = [Form::Plain].into_iter().chain(other.filter(|_| pad && !as_written));
    let mut ways = Vec::new();
    for form in forms {
        if matrix.shapes.is_empty() {
            ways.push(Way::Matrix { form, multiples: [1; 3] });
        }
        for of in matrix.shapes.iter().filter(|_| paddable) {
            let (m, n) = if form == Form::Transposed { (of.n, of.m) } else { (of.m, of.n) };
            if pad || (shape.m % m == 0 && shape.n % n == 0 && shape.k % of.k == 0) {
                ways.push(Way::Matrix { form, multiples: [m, n, of.k] });
            }
        }
    }
    if ways.is_empty() || (pad && !as_written) {
        ways.push(Way::Vector);
    }
    ways
}

/// The layout of a convolution's weights as `(K, C·R·S, 1, 1)`, if they are a dense array.
fn flat_weights(graph: &Graph, weights: &Use) -> Option<Layout> {
    let node = &graph.nodes[weights.node];
    let Kind::Load(layout) = &node.kind else { return None };
    let straight = weights.at.along.iter().enumerate().all(|(dim, at)| match at {
        Some(at) => *at == dim,
        None => weights.shape[dim] == 1,
    });
    let dense = node.shape == weights.shape && layout.strides == tensim_isa::row_major(&node.shape);
    let strides = || [layout.strides[0], 1, 1, 1].into_iter().collect();
    (straight && dense).then(|| Layout { strides: strides(), ..layout.clone() })
}

/// A set of scratchpads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Places(u8);

impl Places {
    const ANY: Self = Self(Self::VECTOR.0 | Self::only(Memory::Sb).0);
    const VECTOR: Self = Self(Self::only(Memory::NBin).0 | Self::only(Memory::NBout).0);

    const fn only(memory: Memory) -> Self {
        Self(1 << memory as u8)
    }

    pub fn meet(self, other: Self) -> Option<Self> {
        Some(Self(self.0 & other.0)).filter(|common| common.0 != 0)
    }

    pub fn iter(self) -> impl Iterator<Item = Memory> {
        Memory::SCRATCHPADS.into_iter().filter(move |&at| self.meet(Self::only(at)).is_some())
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }
}

/// A graph in which every product has its way, and every value can lie where its readers need it.
#[derive(Debug)]
pub struct Routed {
    pub graph: Graph,
    /// Where each node's value may lie.
    pub places: Vec<Places>,
}

impl Routed {
    /// `ways` has one entry for each product, in order.
    pub fn new(graph: &Graph, ways: &[Way]) -> Self {
        let mut routed = Self { graph: Graph { nodes: vec![], ..graph.clone() }, places: vec![] };
        let mut renamed: Vec<NodeId> = Vec::new();
        let mut ways = ways.iter();
        for mut node in graph.nodes.iter().cloned() {
            let args = node.args.iter_mut().filter_map(|arg| match arg {
                Arg::Value(value) => Some(value),
                Arg::Scalar(..) => None,
            });
            args.chain(&mut node.init).for_each(|value| value.node = renamed[value.node]);
            if let Kind::Matmul(product) | Kind::Conv { product, .. } = &mut node.kind {
                product.way = *ways.next().expect("a way for each product");
                if product.way.is(Form::Folded) {
                    routed.fold(&mut node);
                }
            }
            renamed.push(routed.push(node).node);
        }
        routed
    }

    /// Makes a convolution one by 1 × 1 filters over its unfolded input.
    fn fold(&mut self, node: &mut Node) {
        let (mut input, weights) = (node.operand(0).clone(), node.operand(1).clone());
        let (site, dtype) = (node.site, self.graph.nodes[input.node].dtype);
        let taps = weights.shape[1..].iter().product();
        let Kind::Conv { window, fill, .. } = &mut node.kind else { return };
        let Window { before, after, .. } = *window;
        if [before, after] != [[0; 2]; 2] {
            let mut shape = input.shape.clone();
            (0..2).for_each(|axis| shape[2 + axis] += before[axis] + after[axis]);
            let window = Window { before, after, ..Window::new([1, 1]) };
            let kind = Kind::Pool { op: ReduceOp::Max, window, fill: *fill };
            input = self.push(Node::new(kind, dtype, &shape, vec![Arg::Value(input)], site));
        }
        let kind = Kind::Unfold(Window { before: [0; 2], after: [0; 2], ..*window });
        let shape = [node.shape[0], taps, node.shape[2], node.shape[3]];
        let input = self.push(Node::new(kind, dtype, &shape, vec![Arg::Value(input)], site));
        let layout = flat_weights(&self.graph, &weights).expect("`ways` has checked the weights");
        let Node { dtype, site, .. } = self.graph.nodes[weights.node];
        let shape = [weights.shape[0], taps, 1, 1];
        let weights = self.push(Node::new(Kind::Load(layout), dtype, &shape, vec![], site));
        *window = Window::new([1, 1]);
        node.args = vec![Arg::Value(input), Arg::Value(weights)];
    }

    fn push(&mut self, mut node: Node) -> Use {
        let (result, mut operands) = (result_places(&node), operand_places(&node));
        let padded = node.product().is_some_and(|product| product.way.multiples() != [1; 3]);
        if padded {
            // SB is out of the vector unit's reach, so its padding is copied from this.
            let in_sb = usize::from(operands[1] == Places::only(Memory::Sb));
            let dtype = self.graph.nodes[node.operand(in_sb).node].dtype;
            let zero =
                Node::new(Kind::Literal(negative_zero(dtype)), dtype, &[], vec![], node.site);
            node.args.push(Arg::Value(self.push(zero)));
            operands[2] = Places::ANY;
        }
        for (index, (arg, wanted)) in node.args.iter_mut().zip(operands).enumerate() {
            let Arg::Value(value) = arg else { continue };
            let lies_direct =
                matches!(&self.graph.nodes[value.node].kind, Kind::Load(at) if at.direct);
            if padded && index < 2 && (lies_direct || value.at.along.contains(&None)) {
                // Padding needs a buffer of its own, with room along every dimension.
                *value = self.copy(value.clone(), wanted, node.site);
            } else if let Some(common) = self.places[value.node].meet(wanted) {
                self.places[value.node] = common;
            } else {
                value.node = self.copy(self.graph.whole(value.node), wanted, node.site).node;
            }
        }
        if let Some(init) = node.init.take() {
            let init = self.copy(init, result, node.site);
            self.graph.nodes[init.node].in_step = node.in_step;
            node.init = Some(init);
        }
        self.places.push(result);
        self.graph.push(node)
    }

    fn copy(&mut self, value: Use, to: Places, site: usize) -> Use {
        let (dtype, shape) = (self.graph.nodes[value.node].dtype, value.shape.clone());
        self.places.push(to);
        self.graph.push(Node::new(Kind::Move, dtype, &shape, vec![Arg::Value(value)], site))
    }
}

fn negative_zero(dtype: DType) -> u64 {
    Number::Float(-0.0).to_bits(dtype).expect("every type has a zero")
}

fn on_convert_unit(kind: &Kind) -> bool {
    matches!(
        kind,
        Kind::Move
            | Kind::Unfold(_)
            | Kind::Map(
                Func::Convert { .. } | Func::Narrow { .. } | Func::Quantize | Func::Dequantize
            )
    )
}

fn result_places(node: &Node) -> Places {
    match (&node.kind, node.product()) {
        (Kind::Load(layout), _) if layout.direct => Places::only(layout.memory),
        (Kind::Load(_) | Kind::Store { .. } | Kind::Gather { .. }, _) => Places::ANY,
        (kind, _) if on_convert_unit(kind) => Places::ANY,
        (_, Some(product)) if product.way != Way::Vector => Places::only(Memory::NBout),
        _ => Places::VECTOR,
    }
}

fn operand_places(node: &Node) -> [Places; 3] {
    let [nbin, sb] = [Memory::NBin, Memory::Sb].map(Places::only);
    match node.product().map(|product| product.way) {
        Some(way) if way.is(Form::Transposed) => [sb, nbin, nbin],
        Some(Way::Matrix { .. }) => [nbin, sb, nbin],
        _ => [result_places(node); 3],
    }
}
