//! Chooses a plan by running candidates: within an error budget, or by the points that err most.
//!
//! Whatever is chosen on some inputs is judged on others, and beside a random choice of its size.

mod budget;
mod cycles;
mod error;
mod loss;
mod model;
mod path;
mod points;
mod report;
mod samples;

use tensim_diag::Diagnostic;

pub use self::budget::within_budget;
pub use self::points::{Thresholds, by_points};
pub use self::report::{
    Baseline, BudgetReport, Candidate, HeatMap, PointsReport, ProductPoints, ProductPrecision,
};
pub use self::samples::{Distribution, Samples};
use super::site::Site;
use super::{Tensors, with_plain_products};
use crate::array::Program;

/// How the tuner runs programs. Each has the inputs of the one that is being tuned.
pub trait Bench {
    type Built;
    type Error;

    fn build(&self, program: &Program) -> Result<Self::Built, Self::Error>;

    fn run(&self, built: &Self::Built, sample: Sample) -> Result<Measured, Self::Error>;

    /// The value of each argument, in every run.
    fn arguments(&self) -> &[i64];

    fn error(&self, diagnostic: Diagnostic) -> Self::Error;
}

/// What one run showed.
pub struct Measured {
    pub outputs: Tensors,
    pub cycles: u64,
    /// Whether an operand was too large for the type that it was lowered to.
    pub overflowed: bool,
}

/// One of two endless series of inputs, which have none in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    Tuning(u64),
    HeldOut(u64),
}

/// The program without what no output depends on, which is not worth a run. Then the same with its
/// attentions written out, in which all the products can be watched.
fn live<B: Bench>(program: &Program, bench: &B) -> Result<[Program; 2], B::Error> {
    let program = crate::array::prune::prune(program.clone());
    let plain = with_plain_products(&program).map_err(|why| bench.error(why))?;
    let has_products = Site::all(&plain).next().is_some();
    let nothing = || Diagnostic::error("there is no `matmul` or `conv` of floats to tune");
    has_products.then_some([program, plain]).ok_or_else(|| bench.error(nothing()))
}
