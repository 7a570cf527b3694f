//! Running a program, and checking what it gave against the oracle.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tensim_compiler::array::interpret_with;
use tensim_compiler::precision::tune::Measured;
use tensim_isa::Instr;
use tensim_isa::program::{ArgumentError, Role};
use tensim_sim::exec::{self, Cause, Check, Fault, Refusal, States};
use tensim_sim::timing::Detail;

use crate::html::RunContext;
use crate::source::Content;
use crate::tensor::mismatch;
use crate::text::list;
use crate::{Diagnostic, Error, ErrorKind, Inputs, Machine, Program, Report, Result, Tensor};

/// How a program is run. The default computes values, without checks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    /// A value for each of the program's [arguments](Program::arguments), by name.
    pub arguments: Vec<(String, i64)>,
    /// Count the same cycles without reading values or computing outputs.
    pub timing_only: bool,
    /// Time every instruction and every DRAM burst. That takes longer, and seldom moves cycles by 1%.
    pub full_timing: bool,
    /// Make every [`Check`] and, if the program was compiled here, look for outputs that differ
    /// from the oracle's.
    pub check: bool,
    /// The checks whose findings are meant, and are left out.
    pub allow: Vec<Check>,
    /// A program that would execute more faults. Instructions whose timing is extrapolated count
    /// only if values are computed, or if this is lowered.
    pub max_instructions: u64,
    /// Keep the timeline and the cost of each source line for [`Report::to_html`], in memory that
    /// does not grow with the run. No figure changes.
    pub record: bool,
    /// Another thread may set this to end the simulation soon, with [`ErrorKind::Cancelled`].
    pub cancel: Option<Arc<AtomicBool>>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            arguments: vec![],
            timing_only: false,
            full_timing: false,
            check: false,
            allow: vec![],
            max_instructions: exec::DEFAULT_LIMIT,
            record: false,
            cancel: None,
        }
    }
}

impl RunOptions {
    /// Gives an argument a value, in place of any that it had.
    pub fn argument(mut self, name: &str, value: i64) -> Self {
        self.arguments.retain(|(other, _)| other != name);
        self.arguments.push((name.into(), value));
        self
    }

    fn goes_on(&self) -> ControlFlow<()> {
        match &self.cancel {
            Some(cancel) if cancel.load(Ordering::Relaxed) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }
}

/// A run's outputs by name, and its warnings.
pub(crate) type Computed = (BTreeMap<String, Tensor>, Vec<Diagnostic>);

/// What came of running a program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    pub report: Report,
    /// By name, with the states unless a [`Session`](crate::Session) keeps them. There are none
    /// after a run for timing only.
    pub outputs: BTreeMap<String, Tensor>,
    /// What [`RunOptions::check`] found wrong.
    pub findings: Vec<Diagnostic>,
    /// Names the first layer, if any, in which finite operands gave an infinity or NaN in a float
    /// narrower than f32; and with [`RunOptions::check`], any that reached no output.
    pub warnings: Vec<Diagnostic>,
}

/// The simulator's options, of which [`RunOptions`] sets the arguments, the limit, the check, the
/// detail and the tracks.
pub type Views<'a> = tensim_sim::Options<'a>;

/// An input by name.
pub type NamedTensor = (String, tensim_isa::Tensor);

impl Program {
    /// Simulates the program on any machine that meets its needs. If `inputs` replace a model's
    /// initialisers, the model is first compiled again with them.
    pub fn run(&self, machine: &Machine, inputs: &Inputs, options: &RunOptions) -> Result<Run> {
        let offers = inputs.open()?;
        let program = self.with_all_initializers(&offers)?;
        let values = offers.values(&program, options)?;
        program.run_cancellably(machine, values.as_deref(), None, options)
    }

    pub(crate) fn run_cancellably(
        &self,
        machine: &Machine,
        values: Option<&[NamedTensor]>,
        states: Option<&mut States>,
        options: &RunOptions,
    ) -> Result<Run> {
        let progress = &mut |_| options.goes_on();
        let views = Views { states, progress: Some(progress), ..Views::default() };
        self.run_with(machine, values, options, views)
    }

    /// A plain run for its values alone.
    pub(crate) fn compute(
        &self,
        machine: &Machine,
        values: &[NamedTensor],
        states: &mut States,
        options: &RunOptions,
    ) -> Result<Computed> {
        let (arguments, limit) = (&options.arguments[..], options.max_instructions);
        let progress = &mut |_| options.goes_on();
        let views = Views {
            arguments,
            limit,
            states: Some(states),
            progress: Some(progress),
            ..Views::default()
        };
        let outcome = tensim_sim::compute(self.code(), &machine.inner, values, views);
        let outcome = outcome.map_err(|error| self.explain(error, &[]))?;
        let overflow = self.judge_overflows(outcome.overflows, machine, values, arguments)?;
        let outputs = outcome.outputs.into_iter().map(|(name, tensor)| (name, Tensor(tensor)));
        Ok((outputs.collect(), Vec::from_iter(overflow)))
    }

    /// Refuses a missing, unknown or repeated argument, and one outside its range.
    #[doc(hidden)]
    pub fn check_arguments(&self, given: &[(String, i64)]) -> Result<()> {
        let Err(cause) = self.code().argument_values(given) else { return Ok(()) };
        let message = format!("cannot run {}: {cause}", self.source.0.name);
        let error = tensim_diag::Diagnostic::error(message);
        Err(Error::unlocated(match &cause {
            ArgumentError::Missing { name, range } => {
                error.help(format!("give it a value, as in `--arg {name}={}`", range.end - 1))
            }
            ArgumentError::Unknown { known, .. } if known.is_empty() => {
                error.help("it has no arguments; `-D` sets a value that is fixed when compiling")
            }
            ArgumentError::Unknown { name, known } => error
                .suggest(name, known.iter().map(String::as_str))
                .help(format!("its arguments are {}", list(known))),
            ArgumentError::Repeated(_) | ArgumentError::OutOfRange { .. } => error,
        }))
    }

    #[doc(hidden)]
    pub fn run_with<'a>(
        &'a self,
        machine: &'a Machine,
        values: Option<&'a [NamedTensor]>,
        options: &'a RunOptions,
        views: Views<'a>,
    ) -> Result<Run> {
        let &RunOptions { ref arguments, max_instructions: limit, check, record, .. } = options;
        self.check_arguments(arguments)?;
        let shows_profile = views.profile;
        let views = Views {
            arguments,
            limit,
            check,
            detail: if options.full_timing { Detail::Full } else { Detail::Abridged },
            tracks: record,
            profile: shows_profile || record,
            ..views
        };
        let mut run = tensim_sim::simulate(self.code(), &machine.inner, values, views)
            .map_err(|error| self.explain(error, &options.allow))?;
        let overflow =
            values.map(|values| self.judge_overflows(run.overflows, machine, values, arguments));
        let overflow = overflow.transpose()?.flatten();
        run.report.overrides = machine.overrides.clone();
        let recorded = record.then_some(&run.tracks[..]).zip(run.report.profile.as_ref());
        let context = RunContext::new(self, run.operand_types, recorded);
        run.report.profile.take_if(|_| !shows_profile);

        let outputs: BTreeMap<_, _> =
            run.outputs.into_iter().map(|(name, tensor)| (name, Tensor(tensor))).collect();
        let error = tensim_diag::Diagnostic::error;
        let [mut findings, harmless] = self.describe(&run.findings, &options.allow);
        let warnings = overflow.into_iter().chain(harmless).collect();
        if let Some(values) = values.filter(|_| options.check) {
            let wrong = self.disagreements(values, arguments, &outputs)?;
            findings.extend(wrong.into_iter().map(|text| Diagnostic::unlocated(&error(text))));
        }
        Ok(Run { report: Report(run.report, context), outputs, findings, warnings })
    }

    /// A plain run, in which an overflow is no error.
    pub(crate) fn measure(
        &self,
        machine: &Machine,
        values: &[NamedTensor],
        arguments: &[(String, i64)],
    ) -> Result<Measured> {
        let views = Views { arguments, ..Views::default() };
        let run = tensim_sim::simulate(self.code(), &machine.inner, Some(values), views);
        let run = run.map_err(|error| self.explain(error, &[]))?;
        let (outputs, overflowed) = (run.outputs.into_iter().collect(), run.overflows.narrowing);
        Ok(Measured { outputs, cycles: run.report.cycles, overflowed: overflowed.is_some() })
    }

    /// How each output differs from the oracle's. Without an array program there is no oracle.
    #[doc(hidden)]
    pub fn disagreements(
        &self,
        values: &[NamedTensor],
        arguments: &[(String, i64)],
        outputs: &BTreeMap<String, Tensor>,
    ) -> Result<Vec<String>> {
        let Content::Array(array) = &self.source.0.content else { return Ok(vec![]) };
        let array = self.lowered.as_ref().map_or(array, |lowered| &lowered.array);
        let expected = interpret_with(array, &values.iter().cloned().collect(), arguments)
            .map_err(|cause| Error::input(format!("cannot check the outputs: {cause}")))?;
        let compare = |(name, expected): (&String, _)| match outputs.get(name) {
            Some(actual) => mismatch(name, &actual.0, ("the oracle", expected), None),
            None => Some(format!("the oracle's output `{name}` is missing")),
        };
        Ok(expected.iter().filter_map(compare).collect())
    }

    /// Refuses to compute values without weights, before any input is read or made.
    pub(crate) fn check_weights(&self) -> Result<()> {
        if self.code().symbols.is_empty() && self.source.0.kind.has_independent_layers() {
            let name = &self.source.0.name;
            let message =
                format!("{name} can only be timed, since DRAM cannot hold all its rows at once");
            return Err(Error::advising(message, "raise `dram.size`, or split the file"));
        }
        let absent = self.code().symbols.iter().find(|it| it.role == Role::Constant(None));
        // The user knows a constant by its own name, and not by that of a copy in tiles.
        let own = |name: &str| name.split(".packed").take(1).collect();
        let refuse = |name: &String| exec::Error::Refused(Refusal::NoConstant(own(name)));
        absent
            .map_or(Ok(()), |it| Err(self.explain(tensim_sim::Error::Exec(refuse(&it.name)), &[])))
    }

    fn explain(&self, error: tensim_sim::Error, allowed: &[Check]) -> Error {
        let name = &self.source.0.name;
        let message = format!("cannot run {name}: {error}");
        match error {
            tensim_sim::Error::Exec(exec::Error::Fault(fault)) => {
                let findings = self.describe(&fault.findings, allowed).concat().into_iter();
                let fault = self.explain_fault(*fault);
                let kind = fault.kind();
                findings.rfold(fault, |later, finding| Error::new(kind, finding).followed_by(later))
            }
            tensim_sim::Error::Exec(exec::Error::Refused(Refusal::NoConstant(_))) => {
                Error::advising(message, "run it with `--timing-only`")
            }
            tensim_sim::Error::Exec(exec::Error::Refused(Refusal::Cores { needed, .. })) => {
                Error::advising(
                    message,
                    format!("run it with `--set cores={needed}`, or compile it for this machine"),
                )
            }
            tensim_sim::Error::Cancelled => {
                let error = tensim_diag::Diagnostic::error(message);
                Error::new(ErrorKind::Cancelled, Diagnostic::unlocated(&error))
            }
            _ => Error::input(message),
        }
    }

    fn explain_fault(&self, Fault { cause, at, .. }: Fault) -> Error {
        let mut error = tensim_diag::Diagnostic::error(match (&cause, at.core) {
            (Cause::Race(_), _) | (_, None) => cause.to_string(),
            (_, Some(core)) => format!("on core {core}: {cause}"),
        });
        let reads_its_number =
            || self.code().code.iter().any(|it| matches!(it, Instr::CoreId { .. }));
        error.help.extend(match &cause {
            Cause::Limit(_) => Some("`--max-instructions` sets the limit".into()),
            Cause::Race(_) if !reads_its_number() => Some(
                "every core does the same, since the program has no `core.id`; \
                 `.cores 1` runs it on one"
                    .into(),
            ),
            Cause::Race(_) => {
                Some("give each core its own part, or put a `barrier` between the two".into())
            }
            Cause::DependsOnData(_) => Some("run it without `--timing-only`".into()),
            Cause::Invalid(invalid) => invalid.broadcast().map(|(shape, strides)| {
                let lists = format!("{shape:?}, {strides:?}").replace('[', "(").replace(']', ")");
                format!(
                    "operands do not broadcast, but a stride of 0 repeats elements: \
                     for a dense tensor, write `{lists}`"
                )
            }),
            _ => None,
        });
        let kind = if cause.blames_program() { ErrorKind::Fault } else { ErrorKind::Input };
        let writer = match &cause {
            Cause::Race(race) => Some((race.parties[0].pc, "written here")),
            _ => None,
        };
        Error::new(kind, self.blame_with(at.pc, error, &at.operands, writer.as_slice()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_run_can_be_cancelled() {
        let program = Program::assemble("spin.tasm", "move.i64 r1, 1\nspin: branch r1, spin\n");
        let cancel = Some(Arc::new(AtomicBool::new(true)));
        let options = RunOptions { max_instructions: u64::MAX, cancel, ..RunOptions::default() };
        let run = program.unwrap().run(&Machine::default(), &Inputs::new(), &options);
        assert_eq!(run.unwrap_err().kind(), ErrorKind::Cancelled);
    }
}
