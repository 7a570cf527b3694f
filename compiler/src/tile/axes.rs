//! The dimensions along which a graph can be cut into tiles.

use std::ops::{Index, Range};

use tensim_isa::Dims;

use super::graph::{Graph, Kind, NodeId};

/// The domain's dimensions come first, then those that each node sums over.
pub type AxisId = usize;

#[derive(Clone, Debug)]
pub struct Axis {
    /// What a schedule calls it.
    pub name: String,
    pub extent: u64,
}

#[derive(Clone, Debug)]
pub struct Axes {
    axes: Vec<Axis>,
    /// Where each node's axes start, and where the last one's end.
    starts: Vec<AxisId>,
}

/// Which axes are cut, and the order of the nest's loops: all that decides a kernel's shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    /// A bit for each axis.
    cut: u64,
    /// The domain's cut axes, from the outermost loop in.
    pub order: Dims<AxisId>,
}

impl Axes {
    /// Returns `None` if there are more than a [`Split`] can hold.
    pub fn new(graph: &Graph) -> Option<Self> {
        let mut axes = Self { axes: vec![], starts: vec![] };
        let rank = graph.domain.len();
        let product = graph.nodes.iter().rfind(|node| node.product().is_some());
        let names: &[&str] = match product.filter(|node| node.shape == graph.domain) {
            Some(node) if matches!(node.kind, Kind::Conv { .. }) => &["n", "k", "p", "q"],
            Some(_) => &["b", "b", "b", "b", "b", "b", "m", "n"][tensim_isa::MAX_RANK - rank..],
            None => &["i", "j", "k", "l", "m", "n", "o", "p"],
        };
        graph.domain.iter().zip(names).for_each(|(&extent, name)| axes.push(name, extent));
        for node in &graph.nodes {
            axes.starts.push(axes.axes.len());
            node.reduction().into_iter().for_each(|(name, extent)| axes.push(name, extent));
        }
        axes.starts.push(axes.axes.len());
        (axes.axes.len() <= u64::BITS as usize).then_some(axes)
    }

    fn push(&mut self, name: &str, extent: u64) {
        let name = match self.axes.iter().filter(|axis| axis.name.starts_with(name)).count() {
            0 => name.to_owned(),
            before => format!("{name}{}", before + 1),
        };
        self.axes.push(Axis { name, extent });
    }

    pub fn all(&self) -> &[Axis] {
        &self.axes
    }

    /// How many belong to the domain.
    pub fn rank(&self) -> usize {
        self.starts[0]
    }

    pub fn summed_by(&self, node: NodeId) -> Range<AxisId> {
        self.starts[node]..self.starts[node + 1]
    }

    /// The split that tiles of `sizes` make, with the domain's axes in `order`.
    pub fn split(&self, sizes: &[u64], order: &[AxisId]) -> Split {
        let is_cut = |axis: &AxisId| sizes[*axis] < self.axes[*axis].extent;
        let cut = (0..sizes.len()).filter(is_cut).fold(0, |cut, axis| cut | 1 << axis);
        Split { cut, order: order.iter().copied().filter(is_cut).collect() }
    }
}

impl Index<AxisId> for Axes {
    type Output = Axis;

    fn index(&self, axis: AxisId) -> &Axis {
        &self.axes[axis]
    }
}

impl Split {
    pub fn has(&self, axis: AxisId) -> bool {
        self.cut >> axis & 1 == 1
    }
}
