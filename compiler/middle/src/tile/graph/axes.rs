//! The dimensions along which a graph can be cut into tiles.

use cranelift_entity::{EntityRef, PrimaryMap};
use tensim_isa::Dims;

use super::{Graph, NodeId, Operator};
use crate::array::Index;

id!(AxisId, "axis");

/// The length of a tile along each axis.
pub type Sizes = PrimaryMap<AxisId, u64>;

#[derive(Clone, Debug)]
pub struct Axis {
    /// What a schedule calls it.
    pub name: String,
    pub extent: u64,
    /// Its length, if a run sets that. `extent` is then its capacity, and it always has a loop.
    pub length: Option<Index>,
}

/// The domain's dimensions come first, then those that each node sums over.
#[derive(Clone, Debug)]
pub struct Axes {
    axes: PrimaryMap<AxisId, Axis>,
    /// Where each node's axes start, and where the last one's end.
    starts: Vec<usize>,
}

/// Which axes are cut, and the order of the nest's loops: all that decides a kernel's shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    /// A bit for each axis.
    cut: u64,
    /// The domain's cut axes, from the outermost loop in.
    pub order: Dims<AxisId>,
}

/// How many cores share the tiles along each of some of the domain's axes. Together they make a
/// grid, in which each core has a block of tiles. The default is one core.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spread(Dims<(AxisId, u64)>);

impl Spread {
    pub fn along(&self, axis: AxisId) -> u64 {
        self.iter().find(|entry| entry.0 == axis).map_or(1, |entry| entry.1)
    }

    pub fn cores(&self) -> u64 {
        self.iter().map(|(_, cores)| cores).product()
    }

    /// The axes that have more than one core, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = (AxisId, u64)> + '_ {
        self.0.iter().copied()
    }
}

impl FromIterator<(AxisId, u64)> for Spread {
    fn from_iter<I: IntoIterator<Item = (AxisId, u64)>>(entries: I) -> Self {
        let mut entries: Dims<_> = entries.into_iter().filter(|entry| entry.1 > 1).collect();
        entries.sort_unstable();
        Self(entries)
    }
}

impl Axis {
    /// Whether it has a loop, if its tiles are of this size.
    pub fn is_cut_by(&self, size: u64) -> bool {
        size < self.extent || self.length.is_some()
    }
}

impl Axes {
    /// As many as a [`Split`] can hold.
    pub const MOST: usize = u64::BITS as usize;

    /// Returns `None` if there are more than [`Self::MOST`].
    pub fn new(graph: &Graph) -> Option<Self> {
        let mut axes = Self { axes: PrimaryMap::new(), starts: vec![] };
        let rank = graph.domain.len();
        let product = graph.nodes.values().rfind(|node| node.product().is_some());
        let names: &[&str] = match product.filter(|node| node.shape == graph.domain) {
            Some(node) if matches!(node.op, Operator::Conv { .. }) => &["n", "k", "p", "q"],
            Some(_) => &["b", "b", "b", "b", "b", "b", "m", "n"][tensim_isa::MAX_RANK - rank..],
            None => &["i", "j", "k", "l", "m", "n", "o", "p"],
        };
        for (dim, (&extent, name)) in graph.domain.iter().zip(names).enumerate() {
            axes.push(name, extent, graph.lengths.of(dim));
        }
        for node in graph.nodes.values() {
            axes.starts.push(axes.axes.len());
            for (dim, (name, extent)) in node.reduction().into_iter().enumerate() {
                axes.push(name, extent, node.summed.of(dim));
            }
        }
        axes.starts.push(axes.axes.len());
        (axes.axes.len() <= Self::MOST).then_some(axes)
    }

    fn push(&mut self, name: &str, extent: u64, length: Option<&Index>) {
        let name = match self.axes.values().filter(|axis| axis.name.starts_with(name)).count() {
            0 => name.to_owned(),
            before => format!("{name}{}", before + 1),
        };
        self.axes.push(Axis { name, extent, length: length.cloned() });
    }

    pub fn count(&self) -> usize {
        self.axes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (AxisId, &Axis)> {
        self.axes.iter()
    }

    /// Those of the domain.
    pub fn domain(&self) -> impl Iterator<Item = AxisId> + use<> {
        (0..self.starts[0]).map(AxisId::new)
    }

    pub fn is_summed(&self, axis: AxisId) -> bool {
        axis.index() >= self.starts[0]
    }

    pub fn summed_by(&self, node: NodeId) -> impl Iterator<Item = AxisId> + use<> {
        (self.starts[node.index()]..self.starts[node.index() + 1]).map(AxisId::new)
    }

    /// The sizes of a single tile that holds everything.
    pub fn extents(&self) -> Sizes {
        self.axes.values().map(|axis| axis.extent).collect()
    }

    /// The split that tiles of `sizes` make, with the domain's axes in `order`.
    pub fn split(&self, sizes: &Sizes, order: &[AxisId]) -> Split {
        let mut split = Split { cut: 0, order: Dims::new() };
        for (at, (axis, &size)) in self.axes.values().zip(sizes.values()).enumerate() {
            split.cut |= u64::from(axis.is_cut_by(size)) << at;
        }
        for &axis in order {
            if split.has(axis) {
                split.order.push(axis);
            }
        }
        split
    }
}

impl std::ops::Index<AxisId> for Axes {
    type Output = Axis;

    fn index(&self, axis: AxisId) -> &Axis {
        &self.axes[axis]
    }
}

impl Split {
    pub fn has(&self, axis: AxisId) -> bool {
        self.cut >> axis.index() & 1 == 1
    }
}
