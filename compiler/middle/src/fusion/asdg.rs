//! The array statement dependence graph of a block: which statement must follow which, and at what
//! distance in their iteration space.

use std::fmt;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use tensim_isa::Dims;

use crate::array::block::Exposure;
use crate::array::{Array, ArrayId, Op, Statement, View};

/// The earlier statement's offset minus the later one's.
pub type Vector = Dims<i64>;

tensim_isa::keywords! {
    pub enum Dependence {
        Flow = "flow",
        Anti = "anti",
        Output = "output",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub array: ArrayId,
    pub kind: Dependence,
    /// `None` unless both statements walk the array alike, an element at a time.
    pub vector: Option<Vector>,
}

/// One statement's use of an array.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub statement: usize,
    pub view: &'a View,
    pub write: bool,
    /// Whether each element of the statement's result takes just the element at its own index.
    pub pointwise: bool,
}

impl<'a> Access<'a> {
    /// A statement's reads, then its write.
    pub fn all(index: usize, statement: &'a Statement) -> impl Iterator<Item = Self> {
        let access =
            move |view, write, pointwise| Self { statement: index, view, write, pointwise };
        let is_init = |view| statement.op.init().is_some_and(|init| std::ptr::eq(init, view));
        let is_map = matches!(statement.op, Op::Map(_));
        let reads = statement.op.reads().into_iter();
        let reads = reads.map(move |view| access(view, false, is_map || is_init(view)));
        reads.chain([access(&statement.dst, true, !statement.op.is_scatter())])
    }

    /// The dependence of `later` on this access to an array of `shape`, if there is one.
    pub fn edge(&self, later: &Self, shape: &[u64]) -> Option<Edge> {
        let kind = match (self.write, later.write) {
            (true, false) => Dependence::Flow,
            (false, true) => Dependence::Anti,
            (true, true) => Dependence::Output,
            (false, false) => return None,
        };
        let (from, to, array) = (self.statement, later.statement, self.view.array);
        if from == to || array != later.view.array || !self.view.may_overlap(later.view, shape) {
            return None;
        }
        let pointwise = self.pointwise && later.pointwise;
        let vector = distance(self.view, later.view, shape).filter(|_| pointwise);
        Some(Edge { from, to, array, kind, vector })
    }
}

fn distance(earlier: &View, later: &View, shape: &[u64]) -> Option<Vector> {
    if earlier == later {
        return Some(earlier.shape.iter().map(|_| 0).collect());
    }
    let (a, b) = (earlier.locate(shape)?, later.locate(shape)?);
    let along = |dim: &Option<usize>| dim.map_or(0, |d| a.start[d] as i64 - b.start[d] as i64);
    (a.along == b.along && earlier.shape == later.shape && earlier.lengths == later.lengths)
        .then(|| a.along.iter().map(along).collect())
}

#[derive(Clone, Debug)]
pub struct Asdg {
    /// Those that a path through a later write does not imply, in the order of `to`.
    pub edges: Vec<Edge>,
    /// For each statement, those that read its result.
    pub readers: Vec<Vec<usize>>,
    /// For each statement, whether its result may be read after the block.
    pub escapes: Vec<bool>,
}

impl Asdg {
    pub fn new(
        statements: &[Statement],
        arrays: &PrimaryMap<ArrayId, Array>,
        exposure: &Exposure,
    ) -> Self {
        let mut edges: Vec<Edge> = Vec::new();
        let mut readers = vec![vec![]; statements.len()];
        let mut escapes: Vec<_> =
            statements.iter().map(|s| exposure.escaping.contains(s.dst.array)).collect();
        let mut history = SecondaryMap::<ArrayId, [Vec<Access>; 2]>::new();
        for (index, statement) in statements.iter().enumerate() {
            let own = edges.len();
            for access in Access::all(index, statement) {
                let shape = &arrays[access.view.array].shape;
                let [all, writes] = &mut history[access.view.array];
                for earlier in if access.write { &*all } else { &*writes }.iter().rev() {
                    let Some(edge) = earlier.edge(&access, shape) else { continue };
                    if edge.kind == Dependence::Flow && readers[edge.from].last() != Some(&index) {
                        readers[edge.from].push(index);
                    }
                    if edge.kind == Dependence::Output && access.view.covers(earlier.view, shape) {
                        escapes[edge.from] = false;
                    }
                    if !edges[own..].contains(&edge) {
                        edges.push(edge);
                    }
                    if earlier.write && earlier.view.covers(access.view, shape) {
                        break;
                    }
                }
                all.push(access);
                if access.write {
                    writes.push(access);
                }
            }
        }
        Self { edges, readers, escapes }
    }

    pub fn between(&self, from: usize, to: usize) -> impl Iterator<Item = &Edge> {
        let first = self.edges.partition_point(|edge| edge.to < to);
        let edges = self.edges[first..].iter().take_while(move |edge| edge.to == to);
        edges.filter(move |edge| edge.from == from)
    }
}

impl Edge {
    pub fn is_null(&self) -> bool {
        self.vector.as_ref().is_some_and(|vector| vector.iter().all(|&distance| distance == 0))
    }

    /// As in `A (0,1) flow`.
    pub fn label(&self, arrays: &PrimaryMap<ArrayId, Array>) -> String {
        let vector = self.vector.as_ref().map(|vector| format!(" {}", Tuple(vector)));
        format!("{}{} {}", arrays[self.array].name, vector.unwrap_or_default(), self.kind)
    }
}

/// Prints as `(1,-1)`.
pub struct Tuple<'a>(pub &'a [i64]);

impl fmt::Display for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.iter().map(i64::to_string).collect();
        write!(f, "({})", parts.join(","))
    }
}
