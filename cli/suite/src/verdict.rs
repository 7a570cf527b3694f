//! How a run fared, and what there is to tell about it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tensim_library::{Error, ErrorKind};

use crate::golden::Record;
use crate::job::Job;

/// A suite's verdict is the greatest of its runs'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    ExpectedFailure,
    Skipped,
    Slower,
    Faulted,
    Refused,
    UnexpectedPass,
    NotCompiled,
    Wrong,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Passed | Self::ExpectedFailure | Self::Skipped => 0,
            Self::UnexpectedPass | Self::NotCompiled | Self::Wrong => 1,
            Self::Refused => 2,
            Self::Faulted => 3,
            Self::Slower => 4,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::ExpectedFailure => "failed as expected",
            Self::Skipped => "skipped",
            Self::Slower => "slower",
            Self::Faulted | Self::Refused => "unable to run",
            Self::UnexpectedPass => "passed unexpectedly",
            Self::NotCompiled => "not compiled",
            Self::Wrong => "wrong",
        }
    }
}

impl From<ErrorKind> for Verdict {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Fault => Self::Faulted,
            ErrorKind::Overflow => Self::Wrong,
            _ => Self::Refused,
        }
    }
}

/// Something to tell about a run, and the verdict that it calls for.
#[derive(Clone, Debug)]
pub struct Remark(pub Verdict, pub String);

impl Remark {
    /// One that changes no verdict.
    pub fn note(text: impl ToString) -> Self {
        Self(Verdict::Passed, text.to_string())
    }
}

impl From<Error> for Remark {
    fn from(error: Error) -> Self {
        Self(error.kind().into(), error.to_string())
    }
}

/// What came of one run.
pub struct Outcome<'a> {
    pub job: &'a Job,
    pub(crate) remarks: Vec<Remark>,
    /// If the run did as its directive says.
    pub(crate) record: Option<Record>,
    /// Those of the golden's record.
    pub(crate) blessed_cycles: Option<u64>,
    /// What it read, apart from the case.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) time: Duration,
}

impl Outcome<'_> {
    pub fn verdict(&self) -> Verdict {
        self.remarks.iter().map(|Remark(verdict, _)| *verdict).max().unwrap_or(Verdict::Passed)
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path)
    }

    pub fn failed(&self) -> bool {
        self.verdict().exit_code() != 0
    }

    /// Why it failed, or what changed though it passed.
    pub fn details(&self) -> String {
        let lines = self.remarks.iter().flat_map(|Remark(_, text)| text.lines());
        lines.map(|line| format!("{line}\n")).collect()
    }
}
