//! Source files, places in them, and messages about those places.
//!
//! Internal to tensim: use the `tensim` crate. Every reader of text reports through [`Diagnostic`],
//! and only the command renders one.

mod quote;
mod sources;

pub use quote::{quote, unescape, unquote};
pub use sources::{FileId, SourceFile, Sources, Span, check_decoded, decode_text, read_file};

/// Whether a diagnostic stops the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// A message about the user's input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The places concerned, each with a remark that may be empty. The first is the fault's own.
    pub labels: Vec<(Span, String)>,
    /// What the user can do about it.
    pub help: Vec<String>,
    /// The name of a `-D` that the source has no use for, if that is the fault. A sweep over
    /// several sources leaves such a name to the others.
    pub unused_define: Option<Box<str>>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        let (severity, message) = (Severity::Error, message.into());
        Self { severity, message, labels: vec![], help: vec![], unused_define: None }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    /// `None` adds no place.
    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        match span.into() {
            Some(span) => self.label(span, ""),
            None => self,
        }
    }

    pub fn label(mut self, span: Span, remark: impl Into<String>) -> Self {
        self.labels.push((span, remark.into()));
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    /// Marks this as the error for a `-D` whose name is none of those `known`.
    pub fn unused_define<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self { unused_define: Some(name.into()), ..self.suggest(name, known) }
    }

    /// Adds "did you mean" if one of `known` is close to `name`.
    pub fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(name, known) {
            Some(nearest) => self.help(format!("did you mean `{nearest}`?")),
            None => self,
        }
    }
}

impl From<Diagnostic> for Vec<Diagnostic> {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic]
    }
}

/// How many names a message lists.
const MAX_LISTED: usize = 8;

/// As in "`a`, `b` and 3 more".
pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let mut items: Vec<_> =
        names.by_ref().take(MAX_LISTED).map(|name| format!("`{}`", name.as_ref())).collect();
    items.extend(Some(names.count()).filter(|&rest| rest > 0).map(|rest| format!("{rest} more")));
    match items.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// The one of `known` that `name` most likely misspells, whatever order they come in.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let slips = name.chars().count().div_ceil(3);
    known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= slips)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= slips && distance < name.len())
        .min()
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn suggests_only_what_is_close() {
        let known = ["gemm", "conv", "convert", "x"];
        assert_eq!(nearest("gemn", known), Some("gemm"));
        assert_eq!(nearest("CONVRET", known), Some("convert"));
        assert_eq!(nearest("softmax", known), None);
        assert_eq!(nearest("y", known), None);
    }
}
