//! `tensim test`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Args;
use rayon::prelude::*;
use tensim_library::{Error, Result};
use tensim_output::{Contents, Destination};
use tensim_suite::{self as suite, Job, Outcome, Suite};

use super::console::{self, Progress};
use super::{keep_apart, optional};

pub const EXAMPLES: &str = "\
A case is a source file. Each `TEST:` comment in it gives the flags of one run:
  # TEST: -m gemmini -D n=64 --max-slowdown 2%
  # TEST: --filecheck asm
  # CHECK: gemm
  # TEST: -D n=65 --xfail 'ragged tiles'

Examples:
  tensim test cases --bless
  tensim test cases --junit results.xml
  tensim test cases -m gemmini -m tpu-v1 -O0 --filter conv
  tensim test cases --compiler 'mycc {in} -o {out} -m {machine} {defines}'";

#[derive(Args, Debug)]
pub struct Test {
    /// Folders of cases, or single cases
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// Print the name of each run, and make none
    #[arg(long, conflicts_with_all = ["bless", "junit", "json"])]
    list: bool,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write the results for scripts
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    suite: Suite,
}

impl Test {
    pub fn execute(self) -> Result<u8> {
        let junit = optional(Contents::Text, &self.junit)?;
        let json = optional(Contents::Results, &self.json)?;
        let files = Vec::from_iter(junit.iter().chain(&json));
        keep_apart(&files, [])?;
        let jobs = self.suite.plan(&self.paths)?;
        match jobs.iter().filter(|job| job.keeps_own_machine()).count() {
            0 => {}
            1 => console::note("1 run names its own machine, and keeps it"),
            count => console::note(&format!("{count} runs name their own machines, and keep them")),
        }
        if self.list {
            return list(&jobs).map(|()| 0);
        }
        let outcomes = self.run(&jobs);
        keep_apart(&files, outcomes.iter().flat_map(Outcome::files))?;
        let mut text: String = outcomes.iter().map(describe).collect();
        if self.suite.bless {
            text += &format!("{} goldens written\n", suite::write_goldens(&outcomes)?);
        }
        Destination::for_people(files).write(text + &summary(&outcomes))?;
        if let Some(junit) = junit {
            junit.write(suite::junit(&outcomes))?;
        }
        if let Some(json) = json {
            json.write(suite::json(&outcomes))?;
        }
        Ok(suite::exit_code(&outcomes))
    }

    fn run<'a>(&self, jobs: &'a [Job]) -> Vec<Outcome<'a>> {
        let (progress, finished) = (Progress::new(), AtomicU64::new(0));
        let run = |job| {
            let outcome = self.suite.run(job);
            let done = finished.fetch_add(1, Ordering::Relaxed) + 1;
            progress.update(Some((done, jobs.len() as u64)), || {
                format!("{done} of {} runs", jobs.len())
            });
            outcome
        };
        jobs.par_iter().map(run).collect()
    }
}

/// A case whose comments cannot be read has runs that nobody can name, so it is an error.
fn list(jobs: &[Job]) -> Result<()> {
    let names = jobs.iter().filter(|job| job.is_run()).map(|job| format!("{}\n", job.name));
    console::print(&names.collect::<String>())?;
    jobs.iter().filter_map(Job::error).cloned().reduce(Error::followed_by).map_or(Ok(()), Err)
}

/// Nothing for a run that has nothing to tell.
fn describe(outcome: &Outcome) -> String {
    let details: String = outcome.details().lines().map(|line| format!("    {line}\n")).collect();
    if details.is_empty() {
        return details;
    }
    format!("{}: {}\n{details}\n", outcome.job.name, outcome.verdict().label())
}

fn summary(outcomes: &[Outcome]) -> String {
    let mut verdicts: Vec<_> = outcomes.iter().map(Outcome::verdict).collect();
    verdicts.sort();
    let groups = verdicts.chunk_by(|a, b| a.label() == b.label());
    let counts: Vec<_> =
        groups.map(|group| format!("{} {}", group.len(), group[0].label())).collect();
    format!("{}\n", counts.join(", "))
}
