//! How a statement of `.arr` or `.tir` fails. Lowering reports that, and goes on from the next.

use tensim_diag::{Diagnostic, Span};

/// Why a statement failed: nothing, if the cause has been reported already.
#[derive(Clone)]
pub struct Failure(pub Option<Box<Diagnostic>>);

pub type Result<T> = std::result::Result<T, Failure>;

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(Some(Box::new(diagnostic)))
    }
}

pub fn error(span: Span, message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(message).at(span)
}

pub fn fail<T>(span: Span, message: impl Into<String>) -> Result<T> {
    Err(error(span, message).into())
}
