//! One whole run: `exec` feeds `timing`, and both feed the report.

use std::io;
use std::ops::ControlFlow;

use tensim_isa::{DType, Machine, Program, Tensor};

use crate::Step;
use crate::exec::{self, Executed, Finding, Watch};
use crate::report::{Recorder, Report, TraceOptions, Tracks};
use crate::timing::Timeline;

/// The longest run that is reported, so that sums over units cannot overflow.
const MAX_CYCLES: u64 = 1 << 60;
/// The host's effort between two reports of progress, counted in scalar instructions.
const EFFORT: u32 = 1 << 14;

pub struct Options<'a> {
    /// The most instructions to execute.
    pub limit: u64,
    /// Look for uninitialised reads and accumulator overflow. Needs values.
    pub check: bool,
    /// Hears of every executed instruction.
    pub log: Option<&'a mut dyn FnMut(&Executed)>,
    /// Needs values.
    pub watch: Option<Watch<'a>>,
    /// Fill in [`Report::profile`].
    pub profile: bool,
    /// Fill in [`Run::tracks`].
    pub tracks: bool,
    pub trace: Option<TraceOptions<'a>>,
    /// Called often while the program runs. It cancels the run by breaking.
    pub progress: Option<&'a mut dyn FnMut(Progress) -> ControlFlow<()>>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            limit: exec::DEFAULT_LIMIT,
            check: false,
            log: None,
            watch: None,
            profile: false,
            tracks: false,
            trace: None,
            progress: None,
        }
    }
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Instructions.
    pub executed: u64,
    /// The share of the MACs that is done, from 0 to 1, if the program says how many it has.
    pub fraction: Option<f64>,
}

/// What a finished run leaves.
#[derive(Clone, Debug)]
pub struct Run {
    /// In the program's order. Empty without values.
    pub outputs: Vec<(String, Tensor)>,
    pub report: Report,
    pub tracks: Option<Tracks>,
    /// The types that were multiplied: of each product's two, the slower.
    pub operand_types: Vec<DType>,
    /// What [`Options::check`] found.
    pub findings: Vec<Finding>,
}

/// Why a run did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Exec(#[from] exec::Error),
    #[error("the program takes more than 2^60 cycles")]
    TooLong,
    #[error("cannot write the trace: {0}")]
    Trace(#[source] io::Error),
    #[error("the run was cancelled")]
    Cancelled,
}

/// Runs `program` on a checked machine: with values if every input is given, or else for its
/// timing alone. The report is the same either way.
pub fn simulate<'a>(
    program: &'a Program,
    machine: &'a Machine,
    inputs: Option<&'a [(String, Tensor)]>,
    options: Options<'a>,
) -> Result<Run, Error> {
    let Options { limit, check, log, watch, profile, tracks, trace, mut progress } = options;
    let mut recorder = Recorder::new(program, machine, profile, tracks, trace);
    let mut timeline = Timeline::new(machine);
    let tensor_effort = if inputs.is_some() { EFFORT / 4 } else { EFFORT / 256 };
    let mut effort = 0;
    let mut on_step = |pc, step: Step| {
        recorder.step(pc, &step);
        timeline.step(pc, step, &mut |event| recorder.event(event));
        effort += if matches!(step, Step::Tensor(_)) { tensor_effort } else { 1 };
        if effort < EFFORT {
            return ControlFlow::Continue(());
        }
        effort = 0;
        match &mut progress {
            _ if recorder.failed() => ControlFlow::Break(()),
            Some(progress) => progress(recorder.progress()),
            None => ControlFlow::Continue(()),
        }
    };
    let options = exec::Options { inputs, limit, check, log, watch };
    let outcome = exec::run(program, machine, options, &mut on_step);

    // The trace of a run that faulted is still closed, so that it opens.
    let cycles = timeline.finish(&mut |event| recorder.event(event));
    let traced = recorder.close_trace();
    let outcome = outcome?;
    traced.map_err(Error::Trace)?;
    if outcome.stopped {
        return Err(Error::Cancelled);
    }
    if cycles > MAX_CYCLES {
        return Err(Error::TooLong);
    }
    Ok(Run {
        outputs: outcome.outputs,
        tracks: recorder.take_tracks(),
        operand_types: recorder.operand_types(),
        report: recorder.finish(cycles),
        findings: outcome.findings,
    })
}
