//! Collects a run's errors, so that each fault is reported once and in the order of the source.

use tensim_diag::{Diagnostic, Span};

/// Past this many, the rest of the source is not looked at.
const MAX_ERRORS: usize = 50;

pub enum Failure {
    New(Diagnostic),
    /// It follows from an error that has been reported.
    Reported,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self::New(error)
    }
}

pub fn error(span: Span, message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(message).at(span)
}

pub fn fail<T>(span: Span, message: impl Into<String>) -> Result<T> {
    Err(error(span, message).into())
}

/// Errors, each with the position of its line in the expanded source.
#[derive(Default)]
pub struct Errors(Vec<(usize, Diagnostic)>);

impl Errors {
    pub fn push(&mut self, position: usize, error: Diagnostic) {
        // Each trip of a `.rept` would say the same.
        let places = |error: &Diagnostic| Vec::from_iter(error.labels.iter().map(|label| label.0));
        let is_like =
            |known: &Diagnostic| known.message == error.message && places(known) == places(&error);
        if !self.is_full() && !self.0.iter().any(|known| is_like(&known.1)) {
            self.0.push((position, error));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() == MAX_ERRORS
    }

    pub fn into_sorted(mut self) -> Vec<Diagnostic> {
        self.0.sort_by_key(|(position, _)| *position);
        let gave_up = format!("stopped after {MAX_ERRORS} errors");
        let gave_up = self.is_full().then(|| Diagnostic::error(gave_up));
        self.0.into_iter().map(|(_, error)| error).chain(gave_up).collect()
    }
}
