//! The one error type, which carries diagnostics and the command's exit code.

use std::fmt;
use std::path::Path;

use tensim_diag::Sources;

use crate::Diagnostic;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be done. It displays as its diagnostics do.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    diagnostics: Vec<Diagnostic>,
}

/// The kinds of [`Error`] that have exit codes of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A source, a machine, a tensor or an option is wrong, or a file cannot be read or written.
    Input,
    /// The simulated program faulted, or passed its instruction limit.
    Fault,
    /// A value was too large for the type that a precision or a [`Plan`](crate::Plan) gave it.
    Overflow,
    /// The caller stopped the work, through [`RunOptions::cancel`](crate::RunOptions::cancel).
    Cancelled,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the command exits with for this error.
    pub fn exit_code(&self) -> u8 {
        match self.kind {
            ErrorKind::Overflow => 1,
            ErrorKind::Input => 2,
            ErrorKind::Fault => 3,
            // As a shell reports a command that was interrupted.
            ErrorKind::Cancelled => 130,
        }
    }

    /// At least one diagnostic.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

#[doc(hidden)]
impl Error {
    pub(crate) fn new(kind: ErrorKind, diagnostic: Diagnostic) -> Self {
        Self { kind, diagnostics: vec![diagnostic] }
    }

    /// Bad input, with places in `sources`.
    pub fn located(raw: impl Into<Vec<tensim_diag::Diagnostic>>, sources: &Sources) -> Self {
        Self { kind: ErrorKind::Input, diagnostics: Diagnostic::all(&raw.into(), sources) }
    }

    /// Bad input that has no place in a text.
    pub fn input(message: impl Into<String>) -> Self {
        Self::unlocated(tensim_diag::Diagnostic::error(message))
    }

    /// Like [`Error::input`], with advice.
    pub fn advising(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::unlocated(tensim_diag::Diagnostic::error(message).help(help))
    }

    /// `raw` must have no labels.
    pub fn unlocated(raw: tensim_diag::Diagnostic) -> Self {
        Self::new(ErrorKind::Input, Diagnostic::unlocated(&raw))
    }

    pub fn followed_by(mut self, other: Self) -> Self {
        self.diagnostics.extend(other.diagnostics);
        self
    }

    pub fn reading(path: &Path, cause: impl fmt::Display) -> Self {
        Self::input(format!("cannot read {}: {cause}", path.display()))
    }

    pub fn writing(path: &Path, cause: impl fmt::Display) -> Self {
        Self::input(format!("cannot write {}: {cause}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Diagnostic::join(&self.diagnostics))
    }
}

/// As `Display`, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl std::error::Error for Error {}
