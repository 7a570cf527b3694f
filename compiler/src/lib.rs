//! Compiles array programs to the tensor instruction set.
//!
//! Internal to tensim: use the `tensim` crate.
//!
//! A [`front`] end makes [`array`] IR. `fusion` gathers its statements into clusters, `tile` turns
//! each into [`tensor`] IR, and [`emit`] makes instructions of that. `pipeline` has the order.

pub mod array;
pub mod emit;
pub mod front;
mod fusion;
mod options;
mod pipeline;
pub mod precision;
pub mod tensor;
mod tile;

use tensim_diag::{Diagnostic, Sources};
use tensim_isa::Machine;

use self::fusion::Fusion;
pub use self::options::{Options, Pass};
use self::pipeline::Job;
pub use self::tile::Schedule;
use self::tile::{Layer, Residents};

/// Compiles a valid program. `sources` has the files that its spans point into.
pub fn compile(
    program: &array::Program,
    sources: &Sources,
    machine: &Machine,
    options: &Options,
) -> Result<Compiled, Diagnostic> {
    Job::new(sources, machine, options).compile(program)
}

/// Verifies and compiles a program that was written in the tensor IR. The stages of the result
/// that come before it are empty.
pub fn compile_tensor(
    program: &tensor::Program,
    sources: &Sources,
    machine: &Machine,
    options: &Options,
) -> Result<Compiled, Vec<Diagnostic>> {
    tensor::verify(program, machine)?;
    Ok(Job::new(sources, machine, options).compile_tensor(program)?)
}

/// A program for the machine, and the stages that led to it.
#[derive(Debug)]
pub struct Compiled {
    pub program: tensim_isa::Program,
    pub tensor: tensor::Program,
    pub source: array::Program,
    blocks: Vec<Fusion>,
    layers: Vec<Layer>,
    residents: Residents,
}

impl Compiled {
    /// The dependence graph and its clusters, for Graphviz.
    pub fn asdg(&self, sources: &Sources) -> String {
        fusion::graphviz(&self.blocks, &self.source, sources)
    }

    /// A line for each statement: what was fused and contracted, and why not.
    pub fn explain(&self, sources: &Sources) -> String {
        let mut outcomes = self.layers.iter().map(|layer| layer.outcome(&self.residents));
        let explain = |block| fusion::explain(block, &mut outcomes, &self.source, sources);
        self.blocks.iter().map(explain).collect()
    }

    /// The tiling of each layer, as the text of a [`Schedule`].
    pub fn schedule(&self) -> String {
        Schedule::write(&self.layers)
    }

    /// What the tile search expected each layer to take, in cycles.
    pub fn estimates(&self) -> impl Iterator<Item = f64> + '_ {
        self.layers.iter().map(Layer::estimate)
    }
}
