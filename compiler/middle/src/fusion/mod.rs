//! Fusion and contraction at array level, before any loop exists, after Lewis, Lin and Snyder
//! (PLDI 1998).
//!
//! Statements are gathered into clusters, each of which becomes one nest of tile loops. A result
//! that only its own cluster reads is contracted: it lives a tile at a time, and never in DRAM.

mod asdg;
mod explain;
mod graphviz;
mod partition;
mod structure;

use std::fmt;

pub use asdg::{Access, Dependence, Vector};
pub use explain::{Outcome, explain};
pub use graphviz::graphviz;
pub use partition::{Fusion, Judge};
pub use structure::LoopStructure;

use crate::array::block::{Enclosing, Exposure, blocks};
use crate::array::{ArrayId, Program, Statement};

/// A program, and the clusters of each of its blocks.
#[derive(Clone, Debug, Default)]
pub struct Fused {
    pub program: Program,
    pub exposure: Exposure,
    pub blocks: Vec<Fusion>,
}

/// Statements that share one nest of loops.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// The program's own loops around it.
    pub loops: Vec<Enclosing>,
    /// In the order of the source.
    pub statements: Vec<Statement>,
    /// For each statement, whether its result is needed outside the cluster.
    pub live_out: Vec<bool>,
}

/// Why some statements do not share a cluster.
#[derive(Clone, Debug)]
pub enum Obstacle {
    /// The cluster would be too large to search.
    TooLarge,
    /// They store results of unrelated shapes.
    Regions,
    /// They read and write this array, and not element by element.
    Unaligned(ArrayId),
    NoLoopStructure(Vec<Vector>),
    /// They use only part of this array.
    PartlyRead(ArrayId),
    /// One scatters into this array, and its rows would not go once each and in order.
    Scatters(ArrayId),
    /// They could, but this array would still be read from memory.
    NotContractible(ArrayId),
    /// One is an attention, and its kernel cannot do the others.
    Attention,
    /// The [`Judge`] finds no way to run them, for this reason.
    Machine(String),
    /// They could, with this loop structure, at this ratio to their cost apart.
    NoGain(LoopStructure, f64),
}

impl Fused {
    /// With each statement in a cluster of its own. Without `contract`, every result is stored.
    pub fn new(program: Program, contract: bool) -> Self {
        let (blocks, arrays) = (blocks(&program.body), &program.arrays);
        let exposure = Exposure::of(&blocks, &program);
        let blocks = blocks.into_iter().map(|block| {
            let asdg = asdg::Asdg::new(&block.statements, arrays, &exposure);
            Fusion::new(block, asdg, contract)
        });
        Self { blocks: blocks.collect(), program, exposure }
    }

    /// Checks that the clusters stand in an order that every dependence follows.
    pub fn verify(&self) -> Result<(), String> {
        self.blocks.iter().try_for_each(|Fusion { block, asdg, position, .. }| {
            let backward = asdg.edges.iter().find(|edge| position[edge.from] > position[edge.to]);
            backward.map_or(Ok(()), |edge| {
                let [from, to] = [edge.from, edge.to].map(|at| &block.statements[at].origin.name);
                Err(format!("`{to}` runs before `{from}`, on which it depends"))
            })
        })
    }
}

/// Each cluster's statements, under a line that gives the trips of the loops around it.
impl fmt::Display for Fused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.blocks.iter().flat_map(Fusion::clusters).try_for_each(|cluster| {
            let loops = cluster.loops.iter().map(|it| format!(" in loop {}", it.trips));
            writeln!(f, "cluster{}", loops.collect::<String>())?;
            let mut texts = cluster.statements.iter().map(|it| self.program.statement_text(it));
            texts.try_for_each(|text| writeln!(f, "  {text}"))
        })
    }
}

impl Cluster {
    /// How many times it runs.
    pub fn trips(&self) -> f64 {
        self.loops.iter().map(|enclosing| enclosing.trips as f64).product()
    }

    /// The statement that it is named after: its first product, or else its last statement.
    pub fn principal(&self) -> &Statement {
        let product = self.statements.iter().find(|statement| statement.op.product().is_some());
        product.unwrap_or(&self.statements[self.statements.len() - 1])
    }
}
