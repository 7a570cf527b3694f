//! `tensim test`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Args;
use rayon::prelude::*;
use tensim_library::Result;
use tensim_output::{Contents, Destination};
use tensim_suite::{self as suite, Outcome, Verdict};

use super::console::Progress;
use super::{keep_apart, optional};

pub const EXAMPLES: &str = "\
A case is a source file. Each `TEST:` comment in it gives the flags of one run:
  # TEST: -m gemmini -D n=64 --max-slowdown 2%

Examples:
  tensim test cases --bless
  tensim test cases --junit results.xml";

#[derive(Args, Debug)]
pub struct Test {
    /// Folders of cases, or single cases
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// Write a golden beside each case whose outputs agree with the oracle
    #[arg(long)]
    bless: bool,
    /// How far cycles may rise, in the cases that do not say
    #[arg(long, value_name = "PERCENT", default_value = "0%", value_parser = suite::percent)]
    #[arg(conflicts_with = "bless")]
    max_slowdown: f64,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl Test {
    pub fn execute(self) -> Result<u8> {
        let junit = optional(Contents::Text, &self.junit)?;
        let cases = self.paths.iter().map(|path| suite::find(path)).collect::<Result<Vec<_>>>()?;
        let outcomes = self.run(&cases.concat());
        keep_apart(&Vec::from_iter(&junit), outcomes.iter().flat_map(Outcome::files))?;
        let mut text: String = outcomes.iter().map(describe).collect();
        if self.bless {
            text += &format!("{} goldens written\n", write_goldens(&outcomes)?);
        }
        Destination::for_people(&junit).write(text + &summary(&outcomes))?;
        if let Some(junit) = junit {
            junit.write(suite::junit(&outcomes))?;
        }
        Ok(outcomes.iter().map(Outcome::verdict).max().map_or(0, Verdict::exit_code))
    }

    fn run(&self, cases: &[PathBuf]) -> Vec<Outcome> {
        let (progress, finished) = (Progress::new(), AtomicU64::new(0));
        let run = |case: &PathBuf| {
            let outcome =
                if self.bless { suite::bless(case) } else { suite::check(case, self.max_slowdown) };
            let done = finished.fetch_add(1, Ordering::Relaxed) + 1;
            progress.update(Some((done, cases.len() as u64)), || {
                format!("{done} of {} cases", cases.len())
            });
            outcome
        };
        cases.par_iter().map(run).collect()
    }
}

/// Leaves alone those that have not changed, and counts the others.
fn write_goldens(outcomes: &[Outcome]) -> Result<usize> {
    let mut written = 0;
    for (path, text) in outcomes.iter().filter_map(Outcome::golden) {
        if std::fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            Destination::new(&path)?.write(text)?;
            written += 1;
        }
    }
    Ok(written)
}

/// Nothing for a case that has nothing to tell.
fn describe(outcome: &Outcome) -> String {
    let details: String = outcome.details().lines().map(|line| format!("    {line}\n")).collect();
    if details.is_empty() {
        return details;
    }
    format!("{}: {}\n{details}\n", outcome.case.display(), outcome.verdict().label())
}

fn summary(outcomes: &[Outcome]) -> String {
    let mut verdicts: Vec<_> = outcomes.iter().map(Outcome::verdict).collect();
    verdicts.sort();
    let groups = verdicts.chunk_by(|a, b| a.label() == b.label());
    let counts: Vec<_> =
        groups.map(|group| format!("{} {}", group.len(), group[0].label())).collect();
    format!("{}\n", counts.join(", "))
}
