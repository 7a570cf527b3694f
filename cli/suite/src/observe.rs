//! Makes one run of a case, and holds it to what its own directive demands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf, is_separator};

use tensim_library::expect::Subject;
use tensim_library::run::{NamedTensor, Views};
use tensim_library::source::Level;
use tensim_library::text::hash;
use tensim_library::{Check, Run, RunOptions, Source, Tensor};
use tensim_library::{CompileOptions, Diagnostic, Error, Machine, Program, Report, Result};

use crate::compiler::{Compilation, NoProgram};
use crate::directive::Snapshot;
use crate::golden::{Digest, Record, Timing};
use crate::job::Trial;
use crate::runner::Suite;
use crate::verdict::{Remark, Verdict};

/// A run that did as its directive says.
#[derive(Default)]
pub struct Observation {
    pub record: Record,
    pub outputs: BTreeMap<String, Tensor>,
    /// The outputs that need not have the golden's bits, since something else has judged them.
    pub excused: Vec<String>,
    /// What gave the outputs, if there are any and the oracle has yet to see them.
    unchecked: Option<(Program, Vec<NamedTensor>, RunOptions)>,
    diagnostics: Vec<Diagnostic>,
    /// Such as the run's warnings. They name instructions, which the compiler may change, so no
    /// golden has them.
    pub notes: Vec<String>,
}

/// A run that did not.
pub struct Failure {
    pub remarks: Vec<Remark>,
    /// Whether `tensim run` fails alike. If not, only the test does.
    pub is_the_runs: bool,
    /// What the run was given beyond its directive.
    pub added_flags: Vec<String>,
}

/// What ends a run early.
enum Stop {
    /// What `tensim run` would print too.
    Errors(Verdict, Vec<Diagnostic>),
    /// A demand that only a test makes.
    Unmet(Remark),
    /// The run says nothing about the case, so not even `--xfail` excuses it.
    Untried(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Errors(error.kind().into(), error.diagnostics().to_vec())
    }
}

impl From<NoProgram> for Stop {
    fn from(cause: NoProgram) -> Self {
        match cause {
            NoProgram::Failed(remark) => Self::Unmet(remark),
            NoProgram::Untried(error) => Self::Untried(error),
        }
    }
}

struct Observer<'a> {
    suite: &'a Suite,
    trial: &'a Trial,
    /// What the case's paths are relative to.
    folder: &'a Path,
    compilation: Option<Compilation<'a>>,
    files: &'a mut Vec<PathBuf>,
    observed: Observation,
    added_flags: Vec<String>,
}

/// Adds the files that the run reads to `files`. It is an error if the run cannot be tried.
pub fn observe(
    suite: &Suite,
    trial: &Trial,
    files: &mut Vec<PathBuf>,
) -> Result<Result<Observation, Failure>> {
    let (case, directive) = (&trial.case.path, &trial.directive);
    let (folder, compilation) =
        (case.parent().unwrap_or(Path::new("")), suite.compiler.begin(case)?);
    let (observed, added_flags) = Default::default();
    let mut observer = Observer { suite, trial, folder, compilation, files, observed, added_flags };
    let stop = observer.run().err();
    let Observer { mut observed, compilation, added_flags, .. } = observer;
    let failure = match (stop, &directive.error) {
        (Some(Stop::Untried(error)), _) => return Err(error),
        (Some(Stop::Unmet(remark)), _) => Some((remark, false)),
        (None, None) => None,
        (None, Some(text)) => {
            let text = format!("`{text}` was expected, but there was no error");
            Some((Remark(Verdict::Wrong, text), false))
        }
        (Some(Stop::Errors(verdict, errors)), Some(text))
            if errors.iter().any(|error| error.message().contains(text)) =>
        {
            observed.record.exit_code = verdict.exit_code();
            observed.diagnostics.extend(errors);
            None
        }
        (Some(Stop::Errors(verdict, errors)), _) => {
            Some((Remark(verdict, Diagnostic::join(&errors)), true))
        }
    };
    // A compilation's folder has another name each time, and is mostly gone when that is read.
    let unplaced = |text: &str| match &compilation {
        Some(compilation) => portable(text, compilation.folder()),
        None => text.to_owned(),
    };
    let kept = compilation.as_ref().filter(|compilation| compilation.is_kept());
    let kept = kept.map(|it| format!("the compiler's files are in {}", it.folder().display()));
    if let Some((Remark(verdict, text), is_the_runs)) = failure {
        let remarks = [Remark(verdict, unplaced(&text))].into_iter().chain(kept.map(Remark::note));
        return Ok(Err(Failure { remarks: remarks.collect(), is_the_runs, added_flags }));
    }
    observed.notes = observed.notes.iter().map(|it| unplaced(it)).chain(kept).collect();
    let record = &mut observed.record;
    (record.suite, record.flags) = (trial.key(), directive.text.clone());
    record.diagnostics = Diagnostic::join(&observed.diagnostics);
    for text in record.snapshots.values_mut().chain([&mut record.diagnostics]) {
        *text = portable(&unplaced(text), folder);
    }
    Ok(Ok(observed))
}

impl Observer<'_> {
    fn run(&mut self) -> Result<(), Stop> {
        let (directive, folder) = (&self.trial.directive, self.folder);
        let machine = directive.machine.load(folder)?;
        let Subject { source, inputs, expectation } = self.open(&machine)?;
        let program = self.compile(&source, &machine)?;
        let options = self.options(&source, expectation.is_some());
        let values = inputs.open()?.values(&program, &options)?;
        let mut texts = directive.snapshot.iter().chain(&directive.filecheck);
        let views =
            Views { profile: texts.any(|it| it.1 == Snapshot::Profile), ..Views::default() };
        let Run { report, outputs, mut findings, warnings, .. } =
            program.run_with(&machine, values.as_deref(), &options, views)?;

        let observed = &mut self.observed;
        observed.notes.extend(warnings.iter().map(Diagnostic::to_string));
        if let Some((expectation, values)) = expectation.as_ref().zip(values.as_deref()) {
            findings.extend(expectation.differences(&outputs, &machine, values, &options)?);
            if expectation.tolerance.is_some() || self.compilation.is_some() {
                observed.excused =
                    outputs.keys().filter(|it| expectation.covers(it)).cloned().collect();
            }
        }
        observed.record.timing = Some(timing(&machine, &report));
        observed.record.outputs =
            outputs.iter().map(|(name, tensor)| (name.clone(), Digest::of(&tensor.0))).collect();
        observed.outputs = outputs;
        if !findings.is_empty() {
            return Err(Stop::Errors(Verdict::Wrong, findings));
        }
        self.texts(&program, &report)?;
        self.observed.unchecked =
            values.filter(|_| !options.check).map(|values| (program, values, options.clone()));
        Ok(())
    }

    /// A run that no golden judges gets the checks unasked, unless it is about an error. Infinities and
    /// sums that wrap are meant where an oracle or an expected output has them too.
    fn options(&mut self, source: &Source, is_expected: bool) -> RunOptions {
        let Trial { directive, configuration, .. } = self.trial;
        let mut options = directive.run.options(source, is_expected);
        let is_checked = self.suite.check
            || self.suite.bless
            || configuration.expected_failure(directive).is_some();
        if is_checked && !options.check && !options.timing_only && directive.error.is_none() {
            options.check = true;
            self.added_flags.push("--check".into());
            if is_expected || source.has_oracle() {
                options.allow.extend([Check::Nonfinite, Check::Overflow]);
                self.added_flags.push(format!("--allow={},{}", Check::Nonfinite, Check::Overflow));
            }
        }
        options
    }

    /// The case; or what the user's compiler makes of it, with the case as its oracle.
    fn open(&mut self, machine: &Machine) -> Result<Subject, Stop> {
        let (case, directive, folder) = (&self.trial.case.path, &self.trial.directive, self.folder);
        let inputs = directive.run.inputs.load(folder);
        let named = directive.compile.files().chain(directive.expect.file());
        self.files.extend(named.map(|path| folder.join(path)));
        self.files.extend(machine.files().chain(inputs.paths()).map(Into::into));
        let import = &directive.compile.import;
        let mut options = import.options(folder, &inputs);
        directive.run.prepare(&mut options);
        let mut subject = directive.expect.open(case, folder, &options)?;
        self.files.extend(subject.files().map(Into::into));
        if let Some(compilation) = &self.compilation {
            let program = compilation.run(case, machine, &import.words(folder))?;
            subject = Subject::judged_by(program, subject.source, &subject.inputs)
                .map_err(NoProgram::unusable)?;
            if let Some(expectation) = &mut subject.expectation {
                expectation.tolerance =
                    directive.expect.tolerance().or(self.suite.compiler.tolerance());
            }
        }
        self.observed.diagnostics = [machine.warnings(), &subject.warnings()].concat();
        Ok(subject)
    }

    fn compile(&self, source: &Source, machine: &Machine) -> Result<Program> {
        let options = match (&self.compilation, source.kind().level) {
            (Some(_), Level::Program) => CompileOptions::default(),
            _ => self.trial.directive.compile.options(self.folder)?,
        };
        source.compile(machine, &options)
    }

    /// Keeps the snapshots, and matches the `CHECK:` lines.
    fn texts(&mut self, program: &Program, report: &Report) -> Result<(), Stop> {
        let directive = &self.trial.directive;
        let text = |snapshot| match snapshot {
            // Another compiler's program has not been through the stages of ours.
            Snapshot::Program(text) if self.compilation.is_some() => Ok(program.text(text).ok()),
            Snapshot::Program(text) => program.text(text).map(Some),
            Snapshot::Report => Ok(Some(report.to_string())),
            Snapshot::Profile => Ok(Some(report.profile(program))),
        };
        for &(name, snapshot) in &directive.snapshot {
            self.observed.record.snapshots.extend(text(snapshot)?.map(|text| (name.into(), text)));
        }
        let Some(((name, snapshot), checks)) =
            directive.filecheck.zip(self.trial.case.checks.as_ref())
        else {
            return Ok(());
        };
        let Some(text) = text(snapshot)? else {
            let note = format!("the compiler's output has no `{name}` for `--filecheck` to match");
            self.observed.notes.push(note);
            return Ok(());
        };
        let folder = self.compilation.as_ref().map_or(self.folder, Compilation::folder);
        match checks.mismatch(&directive.check_prefix, name, &portable(&text, folder)) {
            Some(error) => Err(Stop::Unmet(Remark(Verdict::Wrong, error.to_string()))),
            None => Ok(()),
        }
    }
}

impl Observation {
    pub fn against_oracle(&self) -> Result<Vec<Remark>> {
        let Some((program, values, options)) = &self.unchecked else { return Ok(vec![]) };
        let wrong = program.disagreements(values, &options.arguments, &self.outputs)?;
        Ok(wrong.into_iter().map(|text| Remark(Verdict::Wrong, text)).collect())
    }
}

/// A text that is the same wherever the command ran, and whatever an editor trims.
fn portable(text: &str, folder: &Path) -> String {
    let prefix = folder.join("").display().to_string();
    let (mut relative, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(&prefix) {
        if !text[..at].ends_with(|c: char| c.is_alphanumeric() || c == '.' || is_separator(c)) {
            relative += &text[copied..at];
            copied = at + prefix.len();
        }
    }
    relative += &text[copied..];
    relative.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn timing(machine: &Machine, Report { 0: report, .. }: &Report) -> Timing {
    let mut layers = BTreeMap::new();
    for layer in &report.layers {
        *layers.entry(layer.name.clone()).or_default() += layer.cycles;
    }
    Timing {
        machine: format!("{} {}", machine.name(), hash(machine.to_yaml().as_bytes())),
        model: report.timing_model,
        cycles: report.cycles,
        dram_read_bytes: report.dram.read_bytes,
        dram_write_bytes: report.dram.write_bytes,
        layers,
    }
}
