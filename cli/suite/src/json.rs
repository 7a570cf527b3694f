//! The outcomes of a suite as JSON, for scripts.

use serde::Serialize;

use crate::golden::Record;
use crate::verdict::{Outcome, Verdict};

/// The version of this file. Keys may be added without raising it.
const FORMAT: u64 = 1;

#[derive(Serialize)]
struct Results<'a> {
    format: u64,
    results: Vec<Entry<'a>>,
    exit_code: u8,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    case: String,
    suite: String,
    flags: &'a str,
    result: &'static str,
    exit_code: u8,
    cycles: Option<u64>,
    blessed_cycles: Option<u64>,
    seconds: f64,
    details: String,
}

pub fn json(outcomes: &[Outcome]) -> String {
    let results = outcomes.iter().map(|outcome| {
        let (job, verdict) = (outcome.job, outcome.verdict());
        Entry {
            name: &job.name,
            case: job.path.display().to_string(),
            suite: job.trial().map(|trial| trial.key()).unwrap_or_default(),
            flags: job.trial().map_or("", |trial| &trial.directive.text),
            result: result(verdict),
            exit_code: verdict.exit_code(),
            cycles: outcome.record.as_ref().and_then(Record::cycles),
            blessed_cycles: outcome.blessed_cycles,
            seconds: outcome.time.as_secs_f64(),
            details: outcome.details(),
        }
    });
    let exit_code = crate::exit_code(outcomes);
    let results = Results { format: FORMAT, results: results.collect(), exit_code };
    serde_json::to_string_pretty(&results).expect("its keys are text") + "\n"
}

/// Scripts depend on these words, while the labels for people may change.
fn result(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Passed => "passed",
        Verdict::ExpectedFailure => "expected_failure",
        Verdict::Skipped => "skipped",
        Verdict::Slower => "slower",
        Verdict::Faulted => "faulted",
        Verdict::Refused => "refused",
        Verdict::UnexpectedPass => "unexpected_pass",
        Verdict::NotCompiled => "not_compiled",
        Verdict::Wrong => "wrong",
    }
}
