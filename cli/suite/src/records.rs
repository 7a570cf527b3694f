//! Which record of a golden belongs to which run, and how blessing changes only its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;

use tensim_library::{Error, Result};
use tensim_output::Destination;

use crate::directive::identity;
use crate::golden::{Golden, Record};
use crate::job::Trial;
use crate::verdict::{Outcome, Verdict};

/// The records of one configuration.
pub struct Pairing<'a> {
    /// One place for each directive of the case.
    pub records: Vec<Option<&'a Record>>,
    /// Those whose directives have gone.
    pub stale: Vec<&'a Record>,
}

impl<'a> Pairing<'a> {
    /// For the configuration of `trial`. A record goes to the directive with its flags. If as many
    /// records as directives are then left, their flags were edited, and they pair up in order.
    pub fn of(golden: Option<&'a Golden>, trial: &Trial) -> Self {
        let (Trial { case, configuration, .. }, key) = (trial, trial.key());
        let all = golden.into_iter().flat_map(|golden| &golden.runs);
        let mut stale: Vec<_> = all.filter(|record| record.suite == key).collect();
        let (mut records, mut bereft) = (vec![], vec![]);
        for (index, directive) in case.directives.iter().enumerate() {
            let is_here = configuration.narrowed(directive, case.level).key(case.folder()) == key;
            let flags = identity(&directive.text);
            let own = stale.iter().position(|record| is_here && identity(&record.flags) == flags);
            records.push(own.map(|at| stale.remove(at)));
            let is_blessed = configuration.expected_failure(directive).is_none();
            bereft.extend((is_here && is_blessed && own.is_none()).then_some(index));
        }
        if bereft.len() == stale.len() {
            for (index, record) in bereft.into_iter().zip(stale.drain(..)) {
                records[index] = Some(record);
            }
        }
        Self { records, stale }
    }
}

/// The golden that blessing `trial` adds to. One that cannot be read is written anew, unless that
/// might lose what only another configuration or a later release can make again.
pub fn before_blessing(trial: &Trial) -> Result<Option<Golden>> {
    Golden::of(&trial.case.path).or_else(|error| {
        let bytes = fs::read(Golden::path_for(&trial.case.path)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let formats = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("format:")));
        if trial.key().is_empty() && formats.iter().all(|format| format.trim() == "1") {
            return Ok(None);
        }
        let problem = "blessing could lose the records of other configurations";
        Err(error.followed_by(Error::advising(problem, "mend the golden, or delete it")))
    })
}

/// The path and the text of each golden in which a run that passed has its record.
pub fn goldens(outcomes: &[Outcome]) -> Result<Vec<(PathBuf, String)>> {
    by_case(outcomes).filter_map(|case| merge(case).transpose()).collect()
}

/// Writes those that have changed, and counts them.
pub fn write_goldens(outcomes: &[Outcome]) -> Result<usize> {
    let mut written = 0;
    for case in by_case(outcomes) {
        // Another process may be blessing another configuration. The golden is replaced and not
        // rewritten, so the lock is on the case. A file system without locks still gets its goldens.
        let _lock = File::open(&case[0].job.path).and_then(|file| file.lock().map(|()| file));
        let Some((path, text)) = merge(case)? else { continue };
        if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            Destination::new(&path)?.write(text)?;
            written += 1;
        }
    }
    Ok(written)
}

fn by_case<'a, 'b>(outcomes: &'a [Outcome<'b>]) -> impl Iterator<Item = &'a [Outcome<'b>]> {
    outcomes.chunk_by(|a, b| a.job.path == b.job.path)
}

/// The golden of one case as it is now, with the records of the runs that passed.
fn merge(outcomes: &[Outcome]) -> Result<Option<(PathBuf, String)>> {
    let passed = outcomes.iter().filter(|outcome| outcome.verdict() == Verdict::Passed);
    let fresh: Vec<_> = passed.filter_map(|it| it.job.trial().zip(it.record.as_ref())).collect();
    let Some(&(first, _)) = fresh.first() else { return Ok(None) };
    let old = before_blessing(first)?;
    let mut blessed = BTreeMap::new();
    for (trial, record) in fresh {
        let pairing =
            blessed.entry(trial.key()).or_insert_with(|| Pairing::of(old.as_ref(), trial));
        pairing.records[trial.index] = Some(record);
    }
    let others = old.iter().flat_map(|golden| &golden.runs);
    let mut runs: Vec<_> = others.filter(|it| !blessed.contains_key(&it.suite)).cloned().collect();
    // A stale record may be the last good one of a run that now fails under edited flags.
    let keeps_stale = outcomes.iter().any(Outcome::failed);
    for Pairing { records, stale } in blessed.into_values() {
        let stale = stale.into_iter().filter(|_| keeps_stale);
        runs.extend(records.into_iter().flatten().chain(stale).cloned());
    }
    runs.sort_by(|a, b| a.suite.cmp(&b.suite));
    Ok(Some((Golden::path_for(&first.case.path), Golden::new(runs).to_text())))
}
