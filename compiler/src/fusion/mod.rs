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

pub use asdg::{Access, Kind, Vector};
pub use explain::{Outcome, explain};
pub use graphviz::graphviz;
pub use partition::{Fusion, Judge};
pub use structure::LoopStructure;

use crate::array::block::Enclosing;
use crate::array::{ArrayId, Statement};
use crate::tile::Infeasible;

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
    /// They could, but this array would still be read from memory.
    NotContractible(ArrayId),
    Tiling(Infeasible),
    /// They could, with this loop structure, at this ratio to their cost apart.
    NoGain(LoopStructure, f64),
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
