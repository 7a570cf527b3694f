//! Makes one run of a case, and holds it to what its own directive demands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf, is_separator};

use tensim_library::expect::Subject;
use tensim_library::run::{NamedTensor, Views};
use tensim_library::text::hash;
use tensim_library::{Diagnostic, Machine, Program, Report, Result, Run, Tensor};

use super::case::{Directive, Snapshot};
use super::golden::{Digest, Record, Timing};
use super::{Remark, Verdict};

/// A run that did as its directive says.
#[derive(Default)]
pub struct Observation {
    pub record: Record,
    pub outputs: BTreeMap<String, Tensor>,
    /// What gave the outputs, if there are any and the oracle has yet to see them.
    unchecked: Option<(Program, Vec<NamedTensor>)>,
    diagnostics: Vec<Diagnostic>,
    /// Those of the run. They name instructions, which the compiler may change, so no golden has them.
    pub warnings: Vec<Diagnostic>,
}

/// A run that did not.
pub struct Failure {
    pub remark: Remark,
    /// Whether `tensim run` fails alike. If not, only the test does.
    pub is_the_runs: bool,
}

/// Adds the files that the run reads to `files`.
pub fn observe(
    case: &Path,
    directive: &Directive,
    files: &mut Vec<PathBuf>,
) -> Result<Observation, Failure> {
    let folder = case.parent().unwrap_or(Path::new(""));
    let mut observed = Observation::default();
    let failure = match observed.run(case, folder, directive, files) {
        Ok(findings) if findings.is_empty() => None,
        Ok(findings) => Some((Verdict::Wrong, findings)),
        Err(error) => Some((Verdict::from(error.kind()), error.diagnostics().to_vec())),
    };
    let unmet = |remark| Failure { remark, is_the_runs: false };
    match (failure, &directive.error) {
        (None, None) => {}
        (None, Some(text)) => {
            let text = format!("`{text}` was expected, but there was no error");
            return Err(unmet(Remark(Verdict::Wrong, text)));
        }
        (Some((verdict, errors)), Some(text))
            if errors.iter().any(|error| error.message().contains(text)) =>
        {
            observed.record.exit_code = verdict.exit_code();
            observed.diagnostics.extend(errors);
        }
        (Some((verdict, errors)), _) => {
            let remark = Remark(verdict, Diagnostic::join(&errors));
            return Err(Failure { remark, is_the_runs: true });
        }
    }
    let record = &mut observed.record;
    record.flags = directive.text.clone();
    record.diagnostics = Diagnostic::join(&observed.diagnostics);
    for text in record.snapshots.values_mut().chain([&mut record.diagnostics]) {
        *text = portable(text, folder);
    }
    Ok(observed)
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

impl Observation {
    /// Returns what `--check` found.
    fn run(
        &mut self,
        case: &Path,
        folder: &Path,
        directive: &Directive,
        files: &mut Vec<PathBuf>,
    ) -> Result<Vec<Diagnostic>> {
        let machine = directive.machine.load(folder)?;
        let inputs = directive.run.inputs.load(folder);
        let import = directive.compile.import.options(folder, &inputs);
        let subject = directive.expect.open(case, folder, &import)?;
        files.extend(directive.compile.files().map(|path| folder.join(path)));
        files.extend(machine.files().chain(inputs.paths()).chain(subject.files()).map(Into::into));
        self.diagnostics = [machine.warnings(), &subject.warnings()].concat();
        let Subject { source, inputs, expectation } = subject;
        let program = source.compile(&machine, &directive.compile.options(folder)?)?;
        let options = directive.run.options(&source, expectation.is_some());
        let values = inputs.open()?.values(&program, &options)?;
        let profile = directive.snapshot.iter().any(|&(_, it)| it == Snapshot::Profile);
        let views = Views { profile, ..Views::default() };
        let Run { report, outputs, mut findings, warnings, .. } =
            program.run_with(&machine, values.as_deref(), &options, views)?;
        self.warnings = warnings;
        if let Some((expectation, values)) = expectation.as_ref().zip(values.as_deref()) {
            findings.extend(expectation.differences(&outputs, &machine, values, &options)?);
        }

        for &(name, snapshot) in &directive.snapshot {
            let text = match snapshot {
                Snapshot::Program(text) => program.text(text)?,
                Snapshot::Report => report.to_string(),
                Snapshot::Profile => report.profile(&program),
            };
            self.record.snapshots.insert(name.into(), text);
        }
        self.record.timing = Some(timing(&machine, &report));
        self.record.outputs =
            outputs.iter().map(|(name, tensor)| (name.clone(), Digest::of(&tensor.0))).collect();
        self.outputs = outputs;
        self.unchecked = values.filter(|_| !options.check).map(|values| (program, values));
        Ok(findings)
    }

    pub fn against_oracle(&self) -> Result<Vec<Remark>> {
        let Some((program, values)) = &self.unchecked else { return Ok(vec![]) };
        let wrong = program.disagreements(values, &self.outputs)?;
        Ok(wrong.into_iter().map(|text| Remark(Verdict::Wrong, text)).collect())
    }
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
