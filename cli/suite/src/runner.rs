//! Plans a suite's runs, and takes each from its directive to its verdict.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use tensim_library::{Error, Result};

use crate::compiler::CompilerFlags;
use crate::configuration::ConfigurationFlags;
use crate::directive::percent;
use crate::golden::{Golden, Record};
use crate::job::{Job, Trial, Work};
use crate::observe::{Failure, Observation, observe};
use crate::records::{Pairing, before_blessing};
use crate::verdict::{Outcome, Remark, Verdict};
use crate::{find, judge, shell};

/// What to run, and how to judge it.
#[derive(Args, Clone, Debug, Default)]
pub struct Suite {
    /// Record each run whose outputs agree with the oracle, in a golden beside its case
    #[arg(long)]
    pub bless: bool,
    /// Make the checks that blessing makes, on every run that has values
    #[arg(long)]
    pub(crate) check: bool,
    /// How far cycles may rise, in the runs that do not say
    #[arg(long, value_name = "PERCENT", default_value = "0%", value_parser = percent)]
    #[arg(conflicts_with = "bless")]
    max_slowdown: f64,
    /// Make only the runs whose names contain this; repeat it for more
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    filter: Vec<String>,
    #[command(flatten)]
    configurations: ConfigurationFlags,
    #[command(flatten)]
    pub(crate) compiler: CompilerFlags,
}

impl Suite {
    /// As `tensim test --bless` makes it.
    pub fn blessing() -> Self {
        Self { bless: true, ..Self::default() }
    }

    /// The runs of the cases at or under `paths`, with those of one case together.
    pub fn plan(&self, paths: &[PathBuf]) -> Result<Vec<Job>> {
        let configurations = self.configurations.expand(self.compiler.name())?;
        let mut cases = paths.iter().map(|path| find(path)).collect::<Result<Vec<_>>>()?.concat();
        let mut seen = BTreeSet::new();
        cases.retain(|case| seen.insert(case.clone()));
        let jobs = cases.iter().flat_map(|case| Job::all(case, &configurations));
        let jobs: Vec<_> = jobs.collect();
        // The runs of a case that cannot be read have no names, and any of them might be wanted.
        let matches = |job: &Job, text: &String| job.name.contains(text) || job.error().is_some();
        if let Some(idle) = self.filter.iter().find(|it| !jobs.iter().any(|job| matches(job, it))) {
            let problem = format!("no run has `{idle}` in its name");
            return Err(Error::advising(problem, "`--list` prints the names"));
        }
        let is_wanted =
            |job: &Job| self.filter.is_empty() || self.filter.iter().any(|it| matches(job, it));
        Ok(jobs.into_iter().filter(is_wanted).collect())
    }

    /// Changes no file. After a blessing, [`write_goldens`](crate::write_goldens) does.
    pub fn run<'a>(&self, job: &'a Job) -> Outcome<'a> {
        let start = Instant::now();
        let (remarks, record, blessed_cycles, time) = Default::default();
        let files = vec![Golden::path_for(&job.path)];
        let mut outcome = Outcome { job, remarks, record, blessed_cycles, files, time };
        match &job.work {
            Work::Skip(reason) => outcome.remarks.push(Remark(Verdict::Skipped, reason.clone())),
            Work::Refuse(error) => outcome.remarks.push(error.clone().into()),
            Work::Run(trial) => {
                let error = self.attempt(trial, &mut outcome).err();
                outcome.remarks.extend(error.map(Remark::from));
                let warnings = trial.case.warnings.iter().filter(|_| trial.is_first);
                outcome.remarks.splice(..0, warnings.map(Remark::note));
            }
        }
        Outcome { time: start.elapsed(), ..outcome }
    }

    fn attempt(&self, trial: &Trial, outcome: &mut Outcome) -> Result<()> {
        let expected_failure = trial.configuration.expected_failure(&trial.directive);
        // No golden judges a run that should fail, since none can be blessed for it.
        let pairing = match (self.bless, expected_failure) {
            (true, _) => before_blessing(trial).map(|_| None)?,
            (false, Some(_)) => None,
            (false, None) => Some(Pairing::of(trial.case.golden()?, trial)),
        };
        let golden = pairing.as_ref().and_then(|pairing| pairing.records[trial.index]);
        outcome.blessed_cycles = golden.and_then(Record::cycles);
        let mut flags = trial.directive.run_flags();
        let is_the_runs = match observe(self, trial, &mut outcome.files)? {
            Ok(observed) => {
                // Outputs that match the golden matched the oracle when it was blessed.
                let has_changed = golden.is_some_and(|it| it.outputs != observed.record.outputs);
                if pairing.is_none() || has_changed {
                    outcome.remarks =
                        observed.against_oracle().unwrap_or_else(|it| vec![it.into()]);
                }
                let oracle_objects = outcome.failed();
                flags.extend(oracle_objects.then(|| "--check".to_owned()));
                self.conclude(trial, observed, golden, outcome);
                oracle_objects
            }
            Err(Failure { remarks, is_the_runs, added_flags }) => {
                flags.extend(added_flags);
                outcome.remarks = remarks;
                is_the_runs
            }
        };
        match (expected_failure, outcome.failed()) {
            (Some(reason), true) => {
                let details = outcome.details();
                let cause = details.lines().next().unwrap_or_default();
                outcome.remarks =
                    vec![Remark(Verdict::ExpectedFailure, format!("{reason}\n{cause}"))];
            }
            (Some(reason), false) => {
                let text = format!(
                    "it should fail: {reason}\nif that is mended, remove `--xfail` and bless it"
                );
                outcome.remarks.push(Remark(Verdict::UnexpectedPass, text));
            }
            (None, true) => outcome.remarks.push(self.advice(trial, flags, is_the_runs)),
            (None, false) => outcome.remarks.extend(pairing.and_then(|it| self.gap(trial, &it))),
        }
        Ok(())
    }

    fn conclude(
        &self,
        trial: &Trial,
        observed: Observation,
        golden: Option<&Record>,
        outcome: &mut Outcome,
    ) {
        if let Some(golden) = golden {
            let limit = trial.directive.max_slowdown.unwrap_or(self.max_slowdown);
            outcome.remarks.extend(judge::judge(&observed, golden, limit));
        }
        outcome.remarks.extend(observed.notes.iter().map(Remark::note));
        outcome.record = Some(observed.record);
    }

    /// Objects to a golden that lacks the run, or has one that the case has lost. A user's compiler
    /// needs no golden, since the case judges it.
    fn gap(&self, trial: &Trial, pairing: &Pairing) -> Option<Remark> {
        let path = Golden::path_for(&trial.case.path);
        let problem = match (pairing.records[trial.index], pairing.stale.first()) {
            _ if trial.configuration.compiler.is_some() => return None,
            (None, _) if !path.exists() => "is missing".into(),
            (None, _) => "has no record of this run".into(),
            (_, Some(stale)) => format!("has a run that the case has not: `{}`", stale.flags),
            (Some(_), None) => return None,
        };
        let flags = [trial.configuration.words(), vec!["--bless".into()]].concat();
        let command = shell::tensim("test", &trial.case.path, flags);
        let text = format!("{} {problem}\nwrite it with: {command}", path.display());
        Some(Remark(Verdict::Wrong, text))
    }

    /// The commands that fail as the run did. None blesses, so they change no file.
    fn advice(&self, trial: &Trial, run_flags: Vec<String>, is_the_runs: bool) -> Remark {
        let case = &trial.case;
        let run =
            shell::tensim("run", case.path.file_name().unwrap_or_default().as_ref(), run_flags);
        let folder = shell::join([shell::operand(case.folder()).to_string_lossy()]);
        let run = format!("(cd {folder} && {run})");
        let mut flags = [trial.configuration.words(), self.compiler.words()].concat();
        // With a user's compiler, only a test can repeat what the checks found.
        let was_checked = (self.check || self.bless) && trial.configuration.compiler.is_some();
        flags.extend(was_checked.then(|| "--check".into()));
        if self.max_slowdown > 0.0 {
            flags.extend(["--max-slowdown".into(), format!("{}%", self.max_slowdown)]);
        }
        let test = shell::tensim("test", &case.path, flags);
        Remark::note(match is_the_runs {
            _ if trial.configuration.compiler.is_some() => format!("reproduce: {test}"),
            true => format!("reproduce: {run}"),
            false => format!("reproduce: {test}\nits run alone: {run}"),
        })
    }
}
