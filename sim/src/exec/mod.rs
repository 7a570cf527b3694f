//! The values of a program: its instructions executed one after another, with no notion of time.
//! Several cores take turns between barriers, and must not race.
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
mod per_memory;
mod picks;
mod provenance;
mod race;
mod reference;
mod registers;
mod scalar;
pub(crate) mod scout;
mod spin;
mod states;
mod symbols;
mod values;
mod view;

use std::collections::VecDeque;
use std::ops::ControlFlow;

use tensim_isa::{Machine, Program, Tensor};

pub use check::{Check, Finding, Problem};
pub use error::{Cause, Error, Fault, Refusal};
pub use observe::{Element, Executed, Log, Probe, Probes, Snapshot, Trip, Watch, Write};
pub use overflow::{Overflow, Overflows};
pub use race::{Party, Race};
pub use states::States;

pub use self::core::{Cores, Loaded};

use crate::Step;

/// How many instructions a program may execute, unless [`Options::limit`] says otherwise.
pub const DEFAULT_LIMIT: u64 = 1_000_000_000;

/// The most instructions of one core in a row. One that waits in a loop for another's store so comes
/// to its end, and to the fault that tells of the race.
const TURN: u64 = 1 << 20;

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
    /// For a run without values: [`Outcome::loaded`] of one with them, whose path it then follows.
    pub loaded: Vec<Loaded>,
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
            loaded: Vec::new(),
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
    /// For each core, if several ran with values.
    pub loaded: Vec<Loaded>,
    /// Whether the caller stopped the run.
    pub stopped: bool,
}

/// Runs `program` to its end, or until `on_step` breaks. `on_step` gets the index of each
/// instruction once it has executed without a fault.
pub fn run(
    program: &Program,
    machine: &Machine,
    options: Options<'_>,
    on_step: &mut core::OnStep<'_>,
) -> Result<Outcome, Error> {
    let mut cores = Cores::new(program, machine, options)?;
    let (mut running, mut waiting) = (VecDeque::from_iter(0..cores.count()), vec![]);
    while let Some(core) = running.pop_front() {
        let (mut left, mut is_at_barrier, mut stopped) = (TURN, false, false);
        let turn = cores.run(core, &mut |pc, step| {
            (left, is_at_barrier) = (left - 1, matches!(step, Step::Barrier));
            stopped = on_step(pc, step).is_break();
            if stopped || is_at_barrier || left == 0 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        match turn {
            _ if stopped => return cores.finish(true),
            ControlFlow::Break(()) if is_at_barrier => waiting.push(core),
            ControlFlow::Break(()) => running.push_back(core),
            ControlFlow::Continue(()) => {}
        }
        if running.is_empty() {
            cores.barrier()?;
            waiting.sort_unstable();
            running.extend(waiting.drain(..));
        }
    }
    cores.finish(false)
}
