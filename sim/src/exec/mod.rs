//! The values of a program: its instructions executed one after another, with no notion of time.
//!
//! [`run`] hands each executed instruction to its caller as a [`Step`], with or without values.
//! `reference` says what each tensor operation means; `kernels` gives the same bits quickly.

mod check;
mod companions;
mod copy;
mod core;
mod error;
mod fence;
mod host;
mod kernels;
mod memory;
mod nest;
mod observe;
mod overflow;
mod picks;
mod provenance;
mod reference;
mod registers;
mod spin;
mod states;
mod symbols;
mod values;
mod view;

use std::ops::ControlFlow;

use tensim_isa::{Machine, Program, Tensor};

pub use check::{Check, Finding, Problem};
pub use error::{Cause, Error, Fault, Refusal};
pub use observe::{Element, Executed, Log, Probe, Probes, Snapshot, Trip, Watch, Write};
pub use overflow::{Overflow, Overflows};
pub use states::States;

use crate::Step;

/// How many instructions a program may execute, unless [`Options::limit`] says otherwise.
pub const DEFAULT_LIMIT: u64 = 1_000_000_000;

pub struct Options<'a> {
    /// Every input and any of the states, by name. `None` runs the program without values.
    pub inputs: Option<&'a [(String, Tensor)]>,
    /// Where the states are kept between runs. With it, none is among the inputs or the outputs.
    pub states: Option<&'a mut States>,
    /// A value for each of the program's arguments, by name.
    pub arguments: &'a [(String, i64)],
    /// The most instructions to execute.
    pub limit: u64,
    /// Make every [`Check`]. Needs values.
    pub check: bool,
    pub log: Option<Log<'a>>,
    /// Needs values.
    pub watch: Option<Watch<'a>>,
    /// Needs values.
    pub probes: Option<Probes<'a>>,
}

/// A run without values.
impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            inputs: None,
            states: None,
            arguments: &[],
            limit: DEFAULT_LIMIT,
            check: false,
            log: None,
            watch: None,
            probes: None,
        }
    }
}

/// What a run leaves behind.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Outputs and states, in the program's order. Empty without values, or if the caller stopped the run.
    pub outputs: Vec<(String, Tensor)>,
    /// How many instructions were executed.
    pub executed: u64,
    /// What [`Options::check`] found, in order, and of each kind at most once for an instruction.
    pub findings: Vec<Finding>,
    pub overflows: Overflows,
    /// Whether the caller stopped the run.
    pub stopped: bool,
}

/// Runs `program` to its end, or until `on_step` breaks. `on_step` gets the index of each
/// instruction once it has executed without a fault.
pub fn run(
    program: &Program,
    machine: &Machine,
    options: Options<'_>,
    on_step: &mut dyn FnMut(usize, Step<'_>) -> ControlFlow<()>,
) -> Result<Outcome, Error> {
    let Options { inputs, states, arguments, limit, check, log, watch, probes } = options;
    let arguments = &program.argument_values(arguments).map_err(Refusal::from)?;
    symbols::check_needs(program, machine)?;
    let values = match inputs {
        Some(inputs) => {
            Some(values::Values::new(program, machine, inputs, states, (check, watch, probes))?)
        }
        None if check || watch.is_some() || probes.is_some() => {
            return Err(Refusal::NeedsValues.into());
        }
        None => None,
    };
    core::Core::new(program, machine, arguments, values).run(limit, log, on_step)
}
