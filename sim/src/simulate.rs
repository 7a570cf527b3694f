//! One whole run: `exec` feeds `timing`, and both feed the report.

use std::io;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use tensim_isa::{DType, Machine, Program, Tensor};

use crate::exec::{self, Cores, Finding, Log, Overflows, Probes, States, Watch};
use crate::extrapolate::{self, Extrapolator};
use crate::progress::{Listener, Meter};
use crate::report::{MAX_CYCLES, Recorder, Report, TraceOptions, Tracks};
use crate::timing::{Detail, Timeline};

pub struct Options<'a> {
    /// A value for each of the program's arguments, by name.
    pub arguments: &'a [(String, i64)],
    /// Where the states are kept between runs. With it, none is among the inputs or the outputs.
    pub states: Option<&'a mut States>,
    /// The most instructions to execute.
    pub limit: u64,
    /// Make every [`Check`](exec::Check). Needs values.
    pub check: bool,
    pub log: Option<Log<'a>>,
    /// Needs values.
    pub watch: Option<Watch<'a>>,
    /// Needs values.
    pub probes: Option<Probes<'a>>,
    /// Fill in [`Report::profile`].
    pub profile: bool,
    /// Fill in [`Run::tracks`].
    pub tracks: bool,
    /// With one, nothing is extrapolated.
    pub trace: Option<TraceOptions<'a>>,
    pub detail: Detail,
    /// Called often while the program runs. It cancels the run by breaking.
    pub progress: Option<Listener<'a>>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            arguments: &[],
            states: None,
            limit: exec::DEFAULT_LIMIT,
            check: false,
            log: None,
            watch: None,
            probes: None,
            profile: false,
            tracks: false,
            trace: None,
            detail: Detail::default(),
            progress: None,
        }
    }
}

impl<'a> Options<'a> {
    /// Takes out those that `exec` heeds. The arguments and the limit stay too.
    fn take_for_exec(&mut self, inputs: Option<&'a [(String, Tensor)]>) -> exec::Options<'a> {
        exec::Options {
            inputs,
            states: self.states.take(),
            arguments: self.arguments,
            limit: self.limit,
            check: std::mem::take(&mut self.check),
            log: self.log.take(),
            watch: self.watch.take(),
            probes: self.probes.take(),
            loaded: Vec::new(),
        }
    }
}

/// What a finished run leaves.
#[derive(Clone, Debug)]
pub struct Run {
    /// Outputs and states, in the program's order. Empty without values.
    pub outputs: Vec<(String, Tensor)>,
    pub report: Report,
    /// Of each core that ran, if they were asked for.
    pub tracks: Vec<Tracks>,
    /// The types that were multiplied: of each product's two, the slower.
    pub operand_types: Vec<DType>,
    /// What [`Options::check`] found.
    pub findings: Vec<Finding>,
    pub overflows: Overflows,
}

/// Why a run did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Exec(#[from] exec::Error),
    #[error("the program takes more than 2^60 cycles")]
    TooLong,
    #[error("the program has more than 2^64 MACs or bytes")]
    TooMuch,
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
    let values = program.argument_values(options.arguments).map_err(exec::Refusal::from);
    let values = &values.map_err(exec::Error::from)?;
    // Only a scalar load can make timing depend on values, and only a trace must end at a fault.
    let is_independent = options.trace.is_none() && !extrapolate::loads_scalars(program);
    let is_executed_whole = inputs.is_some() || options.log.is_some();
    if let Some(inputs) = inputs.filter(|_| is_independent && rayon::current_num_threads() > 1) {
        side_by_side(program, machine, inputs, values, options)
    } else if is_executed_whole && (is_independent || program.needs.cores_on(machine) > 1) {
        one_after_the_other(program, machine, inputs, values, options)
    } else {
        let mut options = options;
        in_step(program, machine, options.take_for_exec(inputs), values, options)
    }
}

/// Runs `program` for its values alone.
pub fn compute<'a>(
    program: &'a Program,
    machine: &'a Machine,
    inputs: &'a [(String, Tensor)],
    mut options: Options<'a>,
) -> Result<exec::Outcome, Error> {
    let values = program.argument_values(options.arguments).map_err(exec::Refusal::from);
    let values = &values.map_err(exec::Error::from)?;
    let for_exec = options.take_for_exec(Some(inputs));
    let mut meter = Meter::new(program, values, true, options.progress);
    let outcome = exec::run(program, machine, for_exec, &mut |_, step| meter.step(step))?;
    if outcome.stopped { Err(Error::Cancelled) } else { Ok(outcome) }
}

/// Executes each instruction when the timeline asks for it. `values` are those of the arguments, in
/// the program's order.
fn in_step<'a>(
    program: &'a Program,
    machine: &'a Machine,
    for_exec: exec::Options<'a>,
    values: &[i64],
    Options { profile, tracks, trace, detail, progress, .. }: Options<'a>,
) -> Result<Run, Error> {
    let mut meter = Meter::new(program, values, for_exec.inputs.is_some(), progress);
    let mut cores = Cores::new(program, machine, for_exec).map_err(exec::Error::from)?;
    let mut extrapolator = match detail == Detail::Abridged && trace.is_none() {
        true => Extrapolator::new(program, machine, &cores),
        false => None,
    };
    let mut recorder = Recorder::new(program, machine, profile, tracks, trace);
    let mut timeline = Timeline::new(machine, cores.count(), detail);
    let (mut fault, mut stopped) = (Ok(()), false);
    while let Some(core) = timeline.next_core(&mut |core, event| recorder.event(core, event)) {
        // After a fault, what was issued still retires, so that the trace is whole.
        if fault.is_err() || stopped {
            timeline.halt(core);
            continue;
        }
        let mut paused = None;
        let turn = cores.run(core, &mut |pc, step| {
            recorder.step(core, pc, &step);
            let flow =
                timeline.step(core, pc, step, &mut |core, event| recorder.event(core, event));
            stopped = recorder.failed() || meter.step(step).is_break();
            paused = extrapolator.as_ref().filter(|it| it.pauses_after(pc)).map(|_| pc);
            if stopped || paused.is_some() { ControlFlow::Break(()) } else { flow }
        });
        if let Some((extrapolator, pc)) = extrapolator.as_mut().zip(paused) {
            let (cores, recorder, meter) = (&mut cores, &mut recorder, &mut meter);
            extrapolator
                .resume(pc, extrapolate::Run { cores, timeline: &timeline, recorder, meter });
        }
        match turn {
            Ok(ControlFlow::Break(())) => {}
            Ok(ControlFlow::Continue(())) => timeline.halt(core),
            Err(error) => fault = Err(error),
        }
    }
    let traced = recorder.close_trace();
    fault?;
    let outcome = cores.finish(stopped)?;
    traced.map_err(Error::Trace)?;
    if stopped {
        return Err(Error::Cancelled);
    }
    recorder.pass_marks(u64::MAX);
    if timeline.end().1.saturating_add(recorder.extrapolated()) > MAX_CYCLES / machine.cores {
        return Err(Error::TooLong);
    }
    let (tracks, operand_types) = (recorder.take_tracks(), recorder.operand_types());
    let report = recorder.finish(&timeline, values);
    let counts = [report.macs, report.dram.read_bytes, report.dram.write_bytes];
    if report.extrapolated_share > 0.0 && counts.contains(&u64::MAX) {
        return Err(Error::TooMuch);
    }
    let exec::Outcome { outputs, findings, overflows, .. } = outcome;
    Ok(Run { outputs, report, tracks, operand_types, findings, overflows })
}

/// Executes a program twice. Its timing may skip instructions that its values need, and several cores
/// take turns in one order for their values and in another for their timing.
fn one_after_the_other<'a>(
    program: &'a Program,
    machine: &'a Machine,
    inputs: Option<&'a [(String, Tensor)]>,
    values: &[i64],
    mut options: Options<'a>,
) -> Result<Run, Error> {
    let for_exec = options.take_for_exec(inputs);
    let listener = options.progress.as_mut().map(|listener| &mut **listener as Listener);
    let mut meter = Meter::new(program, values, inputs.is_some(), listener);
    let mut outcome = exec::run(program, machine, for_exec, &mut |_, step| meter.step(step));
    let loaded = match &mut outcome {
        Ok(exec::Outcome { stopped: true, .. }) => return Err(Error::Cancelled),
        Ok(outcome) => std::mem::take(&mut outcome.loaded),
        // The trace shows as much as can be timed without values.
        Err(exec::Error::Fault(_)) if options.trace.is_some() => Vec::new(),
        Err(error) => return Err(error.clone().into()),
    };
    let for_exec = exec::Options { loaded, ..options.take_for_exec(None) };
    let timed = in_step(program, machine, for_exec, values, options);
    joined(outcome?, timed)
}

/// Executes the program twice at once: here for its values, and on another thread for its timing.
/// Control flow is so cheap that repeating it costs less than passing each instruction on.
fn side_by_side<'a>(
    program: &'a Program,
    machine: &'a Machine,
    inputs: &'a [(String, Tensor)],
    values: &[i64],
    options: Options<'a>,
) -> Result<Run, Error> {
    let Options { arguments, limit, profile, tracks, detail, .. } = options;
    let (is_futile, mut timed) = (AtomicBool::new(false), Err(Error::Cancelled));
    let outcome = rayon::in_place_scope(|scope| {
        scope.spawn(|_| {
            let heed = &mut |_| match is_futile.load(Ordering::Relaxed) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            };
            let progress = Some(heed as Listener);
            let mut options = Options {
                arguments,
                limit,
                profile,
                tracks,
                detail,
                progress,
                ..Options::default()
            };
            timed = in_step(program, machine, options.take_for_exec(None), values, options);
        });
        let outcome = compute(program, machine, inputs, options);
        is_futile.store(outcome.is_err(), Ordering::Relaxed);
        outcome
    })?;
    joined(outcome, timed)
}

/// The values of one execution, with the timing of another.
fn joined(outcome: exec::Outcome, timed: Result<Run, Error>) -> Result<Run, Error> {
    let exec::Outcome { outputs, findings, overflows, .. } = outcome;
    Ok(Run { outputs, findings, overflows, ..timed? })
}
