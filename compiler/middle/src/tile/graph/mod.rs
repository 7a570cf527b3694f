//! A cluster as a graph of whole-array values, from its loads to its stores.
//!
//! The graph names no array, so clusters of the same shape compare equal and are searched once.
//! `build` makes it, `mapping` lists how each product may run, and `route` gives one such choice
//! the copies that it needs.

mod axes;
mod build;
mod conform;
mod mapping;
mod route;
mod select;
mod widen;

use cranelift_entity::PrimaryMap;
use tensim_isa::{Arithmetic, Companions, DType, Dims, Memory, ReduceOp, Window};

pub use self::axes::{Axes, Axis, AxisId, Sizes, Split, Spread};
pub use self::build::{Arrays, Built, build};
pub use self::mapping::{Form, Mapping, PARTS, mappings};
pub use self::route::Routed;
pub use self::select::{DST, MOVE, elementwise, gemm, immediate, neutral, select, with_memories};
use crate::array::{Func, Lengths, Projection, View};
use crate::fusion::{LoopStructure, Vector};

/// How far apart two reads may be and still share one tile.
pub const HALO: u64 = 8;

id!(NodeId, "v");
id!(SiteId, "site");

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Graph {
    /// Each after its arguments, and in the order of the statements.
    pub nodes: PrimaryMap<NodeId, Node>,
    /// The extents that the cluster's loop nest runs over.
    pub domain: Dims<u64>,
    /// Those of them that a run sets.
    pub lengths: Lengths,
    /// The dependences that pass through memory, which the nest must preserve.
    pub vectors: Vec<Vector>,
    pub structure: LoopStructure,
    /// No order of loops preserves the vectors, but they are all from a read to a later write, as
    /// in a Jacobi step. So only one loop runs, and each tile is stored after the next is loaded.
    pub skews_stores: bool,
    /// Tiles may meet in memory in a way that the vectors do not tell, so one core must run them all.
    pub is_serial: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Operator,
    pub dtype: DType,
    pub shape: Dims<u64>,
    pub args: Vec<Arg>,
    /// Where a sum starts.
    pub init: Option<Use>,
    /// The lengths that a run sets, among those of [`Node::reduction`].
    pub summed: Lengths,
    /// It reads memory that the cluster also writes, so it may only be computed in step with the
    /// nest: never twice, and never ahead.
    pub in_step: bool,
    pub site: SiteId,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Load(Layout),
    /// Each dimension runs along the domain's dimension in `along`, or is stored whole.
    Store {
        layout: Layout,
        along: Dims<Option<usize>>,
    },
    /// One element.
    Literal(u64),
    /// A copy on chip.
    Move,
    Map(Func),
    Reduce(ReduceOp),
    Pool {
        op: ReduceOp,
        window: Window,
        fill: u64,
    },
    Matmul(Product),
    Conv {
        product: Product,
        window: Window,
        groups: u64,
        fill: u64,
    },
    /// Applies the scales, and any zero points, of blocks along an axis.
    Widen {
        axis: usize,
        block: u64,
    },
    /// Lays each window of `(N, C, H, W)` out along the channels: `(N, C·R·S, P, Q)`.
    Unfold(Window),
    /// The table stays where it is, so the only argument is the indices.
    Gather {
        table: Layout,
        shape: Dims<u64>,
        axis: usize,
    },
    /// Writes its first argument to the rows of a table that its second picks. The node has the
    /// shape of what is written, which is the domain.
    Scatter {
        table: Layout,
        shape: Dims<u64>,
        acc: bool,
    },
    Scan {
        op: ReduceOp,
        axis: usize,
    },
    Iota,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub arithmetic: Arithmetic,
    pub as_written: bool,
    /// Their values are the node's arguments after the two factors.
    pub companions: Companions<()>,
    pub mapping: Mapping,
}

/// How an array's elements lie outside the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub memory: Memory,
    pub strides: Dims<i64>,
    /// A constant, which may be laid out again tile by tile.
    pub packable: bool,
    /// On chip, and either only read or only written by the cluster, so it is used where it lies.
    pub direct: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "most arguments are values")]
pub enum Arg {
    Scalar(DType, u64),
    Value(Use),
}

/// A node's value, as one reader sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    pub node: NodeId,
    pub at: Projection,
    pub shape: Dims<u64>,
}

/// What a node stands for in its cluster.
#[derive(Clone, Debug)]
pub struct Site {
    pub statement: usize,
    /// What it loads, stores, gathers from or scatters to.
    pub view: Option<View>,
}

impl Graph {
    /// Adds a node, and returns all of its value.
    pub fn push(&mut self, node: Node) -> Use {
        let id = self.nodes.push(node);
        self.whole(id)
    }

    /// The least that skewed stores allow a tile to be along an axis: the reach of the reads along
    /// the first axis that can be cut, and the whole of the domain's others.
    pub fn shortest_tile(&self, axis: usize) -> u64 {
        match self.domain.get(axis) {
            Some(&extent) if self.skews_stores => {
                let reach = self.vectors.iter().map(|vector| vector[axis].unsigned_abs()).max();
                let is_first = self.domain[..axis].iter().all(|&outer| outer == 1);
                reach.filter(|_| is_first).map_or(extent, |reach| reach.min(extent))
            }
            _ => 1,
        }
    }

    /// Whether several cores can each take a part of one of the domain's axes: no dependence crosses
    /// it, and no two parts store the same elements. An array on chip is one core's own.
    pub fn is_independent(&self, axis: usize) -> bool {
        let is_apart = |node: &Node| match &node.op {
            _ if node.layout().is_some_and(|layout| layout.memory != Memory::Dram) => false,
            Operator::Store { along, .. } => along.contains(&Some(axis)),
            // Indices may repeat.
            Operator::Scatter { .. } => axis > 0,
            _ => true,
        };
        !self.is_serial
            && self.vectors.iter().all(|vector| vector[axis] == 0)
            && self.nodes.values().all(is_apart)
    }

    /// How many terms of its sums a node adds at once. No tile may start within such a block.
    pub fn block_of(&self, node: &Node) -> u64 {
        let rule =
            |it: Product| it.arithmetic.rule(self.nodes[node.operand(0).node].dtype, node.dtype);
        node.product().and_then(rule).map_or(1, |rule| rule.terms as u64)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let args: usize = self.nodes.values().map(|node| node.args.capacity()).sum();
        size_of::<Self>() + self.nodes.len() * size_of::<Node>() + args * size_of::<Arg>()
    }

    pub fn products(&self) -> impl Iterator<Item = Product> + '_ {
        self.nodes.values().filter_map(Node::product)
    }

    pub fn whole(&self, node: NodeId) -> Use {
        let shape = self.nodes[node].shape.clone();
        Use { node, at: Projection::identity(shape.len()), shape }
    }
}

impl Node {
    pub fn new(op: Operator, dtype: DType, shape: &[u64], args: Vec<Arg>, site: SiteId) -> Self {
        let shape = shape.iter().copied().collect();
        Self {
            op,
            dtype,
            shape,
            args,
            init: None,
            summed: Lengths::default(),
            in_step: false,
            site,
        }
    }

    /// An argument that is never a scalar.
    pub fn operand(&self, index: usize) -> &Use {
        self.args[index].value().expect("only maps take scalars")
    }

    /// How the array lies that a load, a store, a gather or a scatter names.
    pub fn layout(&self) -> Option<&Layout> {
        match &self.op {
            Operator::Load(layout) | Operator::Store { layout, .. } => Some(layout),
            Operator::Gather { table, .. } | Operator::Scatter { table, .. } => Some(table),
            _ => None,
        }
    }

    pub fn product(&self) -> Option<Product> {
        match self.op {
            Operator::Matmul(product) | Operator::Conv { product, .. } => Some(product),
            _ => None,
        }
    }

    /// The factor of a product that an argument is, or goes with.
    pub fn factor_of(&self, arg: usize) -> Option<usize> {
        self.product()?.companions.factor_of(arg)
    }

    /// The dimension along which a product sums a factor, and along which its companions run.
    pub fn summed_axis(&self, factor: usize) -> usize {
        if let Operator::Matmul(_) = self.op { self.shape.len() - 1 - factor } else { 1 }
    }

    /// The companions of a product.
    pub fn companions(&self) -> Companions<Use> {
        let (mut args, companions) =
            (2.., self.product().map(|it| it.companions).unwrap_or_default());
        companions.map(|()| self.operand(args.next().expect("it is endless")).clone())
    }

    /// The name and extent of each dimension that the node sums over, outermost first.
    pub fn reduction(&self) -> Dims<(&'static str, u64)> {
        match &self.op {
            Operator::Matmul(_) => {
                let a = &self.operand(0).shape;
                [("k", a[a.len() - 1])].into_iter().collect()
            }
            Operator::Conv { window, groups, .. } => {
                let [rows, columns] = window.size;
                [("c", self.operand(0).shape[1] / groups), ("r", rows), ("s", columns)]
                    .into_iter()
                    .collect()
            }
            Operator::Pool { window, .. } => ["r", "s"].into_iter().zip(window.size).collect(),
            Operator::Reduce(_) => {
                let dims = self.operand(0).shape.iter().zip(&self.shape);
                dims.filter(|(src, dst)| src != dst).map(|(&src, _)| ("r", src)).collect()
            }
            _ => Dims::new(),
        }
    }
}

impl Arg {
    pub fn value(&self) -> Option<&Use> {
        match self {
            Self::Scalar(..) => None,
            Self::Value(value) => Some(value),
        }
    }
}
