//! The mappings of a product: the unit that it runs on, and the form in which that unit sees it.
//!
//! This is the `pad` pass: with it, a product may be padded, transposed or folded to suit the
//! matrix unit. Without it, one that the unit cannot take as it stands runs on the vector unit.

use tensim_isa::machine::{ConvMapping, Matrix};
use tensim_isa::op::GemmShape;

use super::{Graph, Layout, Node, Operator, Use};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mapping {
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
    /// A matmul as `(bᵀ · aᵀ)ᵀ`, whose factors change places.
    Transposed,
    /// A convolution over unfolded windows, so that its taps count as channels.
    Folded,
}

impl Mapping {
    pub fn multiples(self) -> [u64; 3] {
        match self {
            Self::Vector => [1; 3],
            Self::Matrix { multiples, .. } => multiples,
        }
    }

    pub fn pads(self) -> bool {
        self.multiples() != [1; 3]
    }

    /// Which of the source's two factors the instruction takes as its right one.
    pub fn right(self) -> usize {
        usize::from(!self.is(Form::Transposed))
    }

    pub fn is(self, wanted: Form) -> bool {
        matches!(self, Self::Matrix { form, .. } if form == wanted)
    }
}

/// The mappings that a product's node may take, the plainest first.
pub fn mappings(graph: &Graph, node: &Node, matrix: &Matrix, pad: bool) -> Vec<Mapping> {
    let [a, b] = [0, 1].map(|index| node.operand(index));
    if !matrix.takes(graph.nodes[a.node].dtype) || !matrix.takes(graph.nodes[b.node].dtype) {
        return vec![Mapping::Vector];
    }
    let k = node.reduction().iter().map(|dim| dim.1).product();
    let (shape, other, paddable) = match (&node.op, &node.shape[..]) {
        (&Operator::Conv { window, groups, fill, .. }, &[images, filters, rows, columns]) => {
            let shape = GemmShape { batch: 1, m: images * rows * columns, n: filters / groups, k };
            let underfills = matrix.conv == ConvMapping::PerTap || !matrix.shapes.is_empty();
            let foldable = groups == 1 && window.size != [1, 1] && flat_weights(graph, b).is_some();
            // Added channels meet the window's own padding, and must still give -0.
            let paddable = groups == 1 && (fill == 0 || !node.dtype.is_float());
            (shape, (underfills && foldable).then_some(Form::Folded), paddable)
        }
        (_, &[.., m, n]) => (GemmShape { batch: 1, m, n, k }, Some(Form::Transposed), true),
        _ => return vec![Mapping::Vector],
    };
    let as_written = node.product().is_some_and(|product| product.as_written);
    let forms = [Form::Plain].into_iter().chain(other.filter(|_| pad && !as_written));
    let mut mappings = Vec::new();
    for form in forms {
        if matrix.shapes.is_empty() {
            mappings.push(Mapping::Matrix { form, multiples: [1; 3] });
        }
        for of in matrix.shapes.iter().filter(|_| paddable) {
            let (m, n) = if form == Form::Transposed { (of.n, of.m) } else { (of.m, of.n) };
            if pad || of.divide(shape) {
                mappings.push(Mapping::Matrix { form, multiples: [m, n, of.k] });
            }
        }
    }
    if mappings.is_empty() || (pad && !as_written) {
        mappings.push(Mapping::Vector);
    }
    mappings
}

/// The layout of a convolution's weights as `(K, C·R·S, 1, 1)`, if they are a dense array.
pub(super) fn flat_weights(graph: &Graph, weights: &Use) -> Option<Layout> {
    let node = &graph.nodes[weights.node];
    let Operator::Load(layout) = &node.op else { return None };
    let straight = weights.at.along.iter().enumerate().all(|(dim, at)| match at {
        Some(at) => *at == dim,
        None => weights.shape[dim] == 1,
    });
    let dense = node.shape == weights.shape && layout.strides == tensim_isa::row_major(&node.shape);
    let strides = || [layout.strides[0], 1, 1, 1].into_iter().collect();
    (straight && dense).then(|| Layout { strides: strides(), ..layout.clone() })
}
