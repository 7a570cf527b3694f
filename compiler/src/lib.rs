//! Compiles array programs to the tensor instruction set.
//!
//! Internal to tensim: use the `tensim` crate.
//!
//! A [`front`] end makes [`array`] IR. `fusion` gathers its statements into clusters, `tile` turns
//! each into [`tensor`] IR, and a [`back`] end makes instructions of that. `pipeline` has the order.

pub mod back;
pub mod front;
mod pipeline;

use tensim_diag::{Diagnostic, Sources};
use tensim_middle::tile::{Layer, Tiled};
pub use tensim_middle::tile::{Schedule, SearchCache};
pub use tensim_middle::{Observer, Options, Pass, array, precision, tensor};
use tensim_middle::{fusion, tile};

pub use self::pipeline::{STAGES, compile, compile_tensor};

/// A program for the machine, and the stages that led to it.
#[derive(Debug)]
pub struct Compiled {
    pub program: tensim_isa::Program,
    pub tensor: tensor::Program,
    tiled: Tiled,
}

impl Compiled {
    /// The array program as it was tiled.
    pub fn source(&self) -> &array::Program {
        &self.tiled.fused.program
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        &self.tiled.warnings
    }

    /// The dependence graph and its clusters, for Graphviz.
    pub fn asdg(&self, sources: &Sources) -> String {
        fusion::graphviz(&self.tiled.fused.blocks, self.source(), sources)
    }

    /// A line for each statement: what was fused and contracted, and why not. Then what is loaded again.
    pub fn explain(&self, sources: &Sources) -> String {
        let Tiled { fused, layers, residents, .. } = &self.tiled;
        let mut outcomes = layers.iter().map(|layer| layer.outcome(residents));
        let explain = |block| fusion::explain(block, &mut outcomes, self.source(), sources);
        fused.blocks.iter().map(explain).chain([tile::explain_reloads(&self.tiled)]).collect()
    }

    /// The tiling of each layer, as the text of a [`Schedule`].
    pub fn schedule(&self) -> String {
        Schedule::write(&self.tiled)
    }

    /// What the tile search expected each layer to take, in cycles.
    pub fn estimates(&self) -> impl Iterator<Item = f64> + '_ {
        self.tiled.layers.iter().map(Layer::estimate)
    }
}
