//! The runs that a suite makes: each directive of each case, in each configuration.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensim_library::Error;

use crate::case::Case;
use crate::configuration::Configuration;
use crate::directive::{Directive, identity};
use crate::shell;

/// One run, or a case that has none to make.
pub struct Job {
    pub path: PathBuf,
    /// The case's path, and then in brackets the flags that tell this run from its others.
    pub name: String,
    pub(crate) work: Work,
}

pub(crate) enum Work {
    Run(Box<Trial>),
    /// With the reason, unless the case itself asks for it.
    Skip(String),
    Refuse(Error),
}

/// A directive of a case, in a configuration.
pub(crate) struct Trial {
    pub case: Arc<Case>,
    /// The directive's place among those of the case.
    pub index: usize,
    /// The directive, with the configuration's flags.
    pub directive: Directive,
    /// As much of it as applies.
    pub configuration: Configuration,
    /// Whether a suite's `-m` gave way to the directive's own.
    pub keeps_own_machine: bool,
    /// Whether it tells the warnings of its case.
    pub is_first: bool,
}

impl Job {
    pub(crate) fn all(path: &Path, configurations: &[Configuration]) -> Vec<Self> {
        let whole = |work| vec![Self { path: path.into(), name: path.display().to_string(), work }];
        let case = match Case::read(path) {
            Ok(case) if case.directives.is_empty() => return whole(Work::Skip(String::new())),
            Ok(case) => Arc::new(case),
            Err(error) => return whole(Work::Refuse(error)),
        };
        let (mut jobs, mut names) = (vec![], vec![]);
        for (index, own) in case.directives.iter().enumerate() {
            let mut keys = vec![];
            for wide in configurations {
                let configuration = wide.narrowed(own, case.level);
                let key = configuration.key(case.folder());
                if keys.contains(&key) {
                    continue;
                }
                keys.push(key);
                let flags = shell::join([configuration.words(), identity(&own.text)].concat());
                let repeats = names.iter().filter(|other| **other == flags).count();
                let mut name = path.display().to_string();
                name.extend((!flags.is_empty()).then(|| format!(" [{flags}]")));
                name.extend((repeats > 0).then(|| format!(" #{}", repeats + 1)));
                names.push(flags);

                let tie = configuration.compiler.as_ref().and(own.ties_to_our_compiler());
                let words = configuration.words_in(case.folder());
                let work = match (tie, Directive::parse(words, &own.text)) {
                    (Some(flag), _) => Work::Skip(format!("`{flag}` tests tensim's own compiler")),
                    (None, Err(cause)) => Work::Refuse(Error::input(cause)),
                    (None, Ok(directive)) => Work::Run(Box::new(Trial {
                        case: case.clone(),
                        index,
                        directive,
                        keeps_own_machine: wide.has_machine() && !configuration.has_machine(),
                        configuration,
                        is_first: jobs.is_empty(),
                    })),
                };
                jobs.push(Self { path: path.into(), name, work });
            }
        }
        jobs
    }

    pub(crate) fn trial(&self) -> Option<&Trial> {
        match &self.work {
            Work::Run(trial) => Some(trial),
            Work::Skip(_) | Work::Refuse(_) => None,
        }
    }

    pub fn is_run(&self) -> bool {
        self.trial().is_some()
    }

    /// Why its case cannot be read, if it cannot.
    pub fn error(&self) -> Option<&Error> {
        match &self.work {
            Work::Refuse(error) => Some(error),
            Work::Run(_) | Work::Skip(_) => None,
        }
    }

    /// Whether it runs on a machine of its own, though the suite names others.
    pub fn keeps_own_machine(&self) -> bool {
        self.trial().is_some_and(|trial| trial.keeps_own_machine)
    }
}

impl Trial {
    /// The name of its configuration in the golden.
    pub fn key(&self) -> String {
        self.configuration.key(self.case.folder())
    }
}
