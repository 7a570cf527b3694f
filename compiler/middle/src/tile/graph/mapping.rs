//! The mappings of a product: the unit that it runs on, and the form in which that unit sees it.
//!
//! This is the `pad` pass: with it, a product may be padded, transposed or folded to suit the
//! matrix unit. Without it, one that the unit cannot take as it stands runs on the vector unit.
//! Either way, factors of types that the unit lacks are [widened](super::widen).

use tensim_isa::machine::{ConvMapping, FactorTypes, Feed, Matrix, Multiples};
use tensim_isa::op::GemmShape;
use tensim_isa::{Arithmetic, Companions, Window};

use super::{Graph, Layout, Node, Operator, Use};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mapping {
    Vector,
    /// Each tile is padded to `multiples` of m, n and k, as the source sees them.
    Matrix {
        form: Form,
        multiples: [u64; 3],
    },
    /// A depthwise convolution fills one column of the matrix unit, which is then slower than the
    /// vector unit, but would otherwise be idle. So it takes this many of each tile's [`PARTS`] of channels.
    Both(u64),
}

/// Networks' channels are nearly always a multiple of this.
pub const PARTS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Plain,
    /// A matmul as `(bᵀ · aᵀ)ᵀ`, whose factors change places. Likewise a convolution by 1 × 1
    /// filters, as a matmul for each row of the image.
    Transposed,
    /// A convolution over unfolded windows, so that its taps count as channels.
    Folded,
    FoldedTransposed,
}

impl Mapping {
    pub fn multiples(self) -> [u64; 3] {
        match self {
            Self::Vector | Self::Both(_) => [1; 3],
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
        match self {
            Self::Matrix { form: Form::FoldedTransposed, .. } => wanted != Form::Plain,
            Self::Matrix { form, .. } => form == wanted,
            Self::Vector | Self::Both(_) => false,
        }
    }
}

/// The mappings that a product's node may take, the plainest first.
pub fn mappings(graph: &Graph, node: &Node, matrix: &Matrix, pad: bool) -> Vec<Mapping> {
    let Some(feeds) = feeds(graph, node, matrix) else { return vec![Mapping::Vector] };
    let (shape, product) = (gemm_shape(node), node.product().expect("it is a product"));
    let is_bare = product.companions.is_empty();
    // What the instruction takes beside its factors is never padded along n or k.
    let has_companions = product.companions.sparse.is_some() || feeds.iter().any(|it| it.is_scaled);
    let (other, paddable) = match node.op {
        Operator::Conv { window, groups, fill, .. } => {
            let underfills = matrix.conv == ConvMapping::PerTap || !matrix.shapes.is_empty();
            let is_plain = is_bare && graph.nodes[node.operand(0).node].dtype.computes();
            let foldable = is_plain
                && groups == 1
                && window.size != [1, 1]
                && flat_weights(graph, node.operand(1)).is_some();
            // Added channels meet the window's own padding, and must still give -0.
            let paddable = groups == 1 && (fill == 0 || !node.dtype.is_float());
            // Few filters leave columns idle that the pixels would fill.
            let turns = is_plain
                && groups == 1
                && matrix.shapes.is_empty()
                && idles_less_transposed(matrix, node);
            let is_pointwise = window == Window { stride: window.stride, ..Window::new([1, 1]) };
            let forms = [
                (Form::Folded, underfills && foldable),
                (Form::Transposed, turns && is_pointwise),
                (Form::FoldedTransposed, turns && foldable),
            ];
            (
                forms.into_iter().filter_map(|(form, suits)| suits.then_some(form)).collect(),
                paddable,
            )
        }
        _ => {
            let is_sided = product.companions.sparse.is_some()
                || (has_companions && !matrix.shapes.is_empty());
            (Vec::from_iter((!is_sided).then_some(Form::Transposed)), true)
        }
    };
    let as_written = product.as_written;
    let forms = [Form::Plain].into_iter().chain(other.into_iter().filter(|_| pad && !as_written));
    let mut mappings = Vec::new();
    for form in forms {
        if matrix.shapes.is_empty() {
            mappings.push(Mapping::Matrix { form, multiples: [1; 3] });
        }
        for of in matrix
            .shapes
            .iter()
            .filter(|of| paddable && (!has_companions || divides_right(of, node)))
        {
            let (m, n) = if form == Form::Transposed { (of.n, of.m) } else { (of.m, of.n) };
            if pad || of.divide(shape) {
                mappings.push(Mapping::Matrix { form, multiples: [m, n, of.k] });
            }
        }
    }
    if mappings.is_empty() || (pad && !as_written) {
        mappings.push(Mapping::Vector);
    }
    let is_as_stored =
        |which: usize| feeds[which].dtype == graph.nodes[node.operand(which).node].dtype;
    if let Operator::Conv { groups, .. } = node.op
        && [node.shape[1], node.operand(0).shape[1]] == [groups; 2]
        && groups.is_multiple_of(PARTS)
        && (pad && !as_written && is_bare && matrix.shapes.is_empty())
        && (0..2).all(is_as_stored)
    {
        mappings.extend((1..PARTS).map(Mapping::Both));
    }
    mappings
}

/// Whether a convolution's filters fill clearly less of the unit than the pixels of its result would.
fn idles_less_transposed(matrix: &Matrix, node: &Node) -> bool {
    let padded = |len: u64, dim: usize| len.next_multiple_of(matrix.fold()[dim].unwrap_or(1));
    let (filters, pixels) = (node.shape[1], node.shape[2] * node.shape[3]);
    let area = |m, n| u128::from(padded(m, 0)) * u128::from(padded(n, 1));
    matrix.fold()[0].is_none() && area(filters, pixels) * 9 < area(pixels, filters) * 8
}

fn gemm_shape(node: &Node) -> GemmShape {
    let k = node.reduction().iter().map(|dim| dim.1).product();
    match (&node.op, &node.shape[..]) {
        (Operator::Conv { groups, .. }, &[images, filters, rows, columns]) => {
            GemmShape { batch: 1, m: images * rows * columns, n: filters / groups, k }
        }
        (_, shape) => {
            GemmShape { batch: 1, m: shape[shape.len() - 2], n: shape[shape.len() - 1], k }
        }
    }
}

/// Whether a product's right factor meets a shape without padding.
fn divides_right(of: &Multiples, node: &Node) -> bool {
    node.summed.is_empty() && of.divide(GemmShape { m: 0, ..gemm_shape(node) })
}

/// How a product's factors would reach the matrix unit, if they can.
pub(super) fn feeds(graph: &Graph, node: &Node, matrix: &Matrix) -> Option<[Feed; 2]> {
    let (companions, dtype) = (node.companions(), |value: &Use| graph.nodes[value.node].dtype);
    let factors = [0, 1].map(|which| {
        let scales = companions.scales[which].as_ref();
        let has_zero = scales.is_some_and(|it| it.zero.is_some());
        FactorTypes {
            elements: dtype(node.operand(which)),
            scales: scales.map(|it| dtype(&it.scale)),
            has_zero,
        }
    });
    let fits = matrix.shapes.is_empty() || matrix.shapes.iter().any(|of| divides_right(of, node));
    let feeds = matrix.feeds(factors, node.dtype, matrix.scales && fits)?;
    let arithmetic = node.product()?.arithmetic.on(factors[0].elements, node.dtype);
    let is_widened = factors[1].scales.is_some() && !feeds[1].is_scaled;
    // Only a fused product gives the same bits from factors of a wider type.
    let is_exact = arithmetic == Arithmetic::Fused || feeds[0].dtype == factors[0].elements;
    (is_exact
        && matrix.implements(arithmetic)
        && (!is_widened || stored_block(node, &companions).is_some()))
    .then_some(feeds)
}

/// How many of the right factor's own elements share a scale, if that is the same throughout.
pub(super) fn stored_block(node: &Node, companions: &Companions<Use>) -> Option<u64> {
    let (block, depth) = (companions.blocks()[1], node.reduction()[0].1);
    companions.sparse.as_ref().map_or(Some(block), |it| it.pattern.of_block(block, depth))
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
