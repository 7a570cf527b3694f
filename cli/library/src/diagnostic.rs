//! Errors and warnings as users see them. This is the only place that renders one.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use tensim_diag::{Severity, Sources};

/// An error or a warning. It displays with its source line and a caret, where it has them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    message: String,
    location: Option<(String, u32)>,
    /// The whole rendering with terminal colours, which `Display` strips.
    styled: String,
    /// See [`tensim_diag::Diagnostic::unused_define`].
    #[doc(hidden)]
    pub unused_define: Option<Box<str>>,
}

impl Diagnostic {
    /// What is wrong, without the place or any advice.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The file at fault, and its line counted from 1.
    pub fn location(&self) -> Option<(&str, u32)> {
        self.location.as_ref().map(|(file, line)| (file.as_str(), *line))
    }

    #[doc(hidden)]
    pub fn styled(&self) -> &str {
        &self.styled
    }

    /// Without colours, and with a blank line between each two.
    #[doc(hidden)]
    pub fn join(diagnostics: &[Self]) -> String {
        diagnostics.iter().map(Self::to_string).collect::<Vec<_>>().join("\n\n")
    }

    pub(crate) fn all(raw: &[tensim_diag::Diagnostic], sources: &Sources) -> Vec<Self> {
        raw.iter().map(|raw| Self::detailed(raw, sources, None, None)).collect()
    }

    /// `raw` must have no labels.
    pub(crate) fn unlocated(raw: &tensim_diag::Diagnostic) -> Self {
        Self::detailed(raw, &Sources::default(), None, None)
    }

    /// `line` is the place of a diagnostic that has no labels, in a file whose text is not at hand.
    pub(crate) fn detailed(
        raw: &tensim_diag::Diagnostic,
        sources: &Sources,
        line: Option<(&str, u32)>,
        note: Option<&str>,
    ) -> Self {
        let line = line.filter(|_| raw.labels.is_empty());
        let group = title(raw)
            .elements(snippets(raw, sources))
            .elements(line.map(|(file, line)| Origin::path(file).line(line as usize)))
            .elements(note.map(|note| Level::NOTE.message(note)))
            .elements(raw.help.iter().map(|help| Level::HELP.message(help)));
        let labelled = raw.labels.first().map(|(span, _)| {
            let file = sources.get(span.file);
            (file.name.as_str(), file.line_at(span.start))
        });
        Self {
            message: raw.message.clone(),
            location: labelled.or(line).map(|(file, line)| (file.to_owned(), line)),
            styled: Renderer::styled().render(&[group]),
            unused_define: raw.unused_define.clone(),
        }
    }
}

fn title(raw: &tensim_diag::Diagnostic) -> Group<'_> {
    let level = match raw.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    Group::with_title(level.primary_title(&raw.message))
}

/// One snippet for each file that the labels point into, in the order of first mention.
fn snippets<'a>(
    raw: &'a tensim_diag::Diagnostic,
    sources: &'a Sources,
) -> Vec<Snippet<'a, annotate_snippets::Annotation<'a>>> {
    let mut files = Vec::new();
    for (span, _) in &raw.labels {
        if !files.contains(&span.file) {
            files.push(span.file);
        }
    }
    let snippet = |id| {
        let file = sources.get(id);
        let labels = raw.labels.iter().enumerate().filter(|(_, (span, _))| span.file == id);
        let annotations = labels.map(|(index, (span, remark))| {
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            kind.span(span.start..span.end).label((!remark.is_empty()).then_some(remark.as_str()))
        });
        Snippet::source(&file.text).path(&file.name).annotations(annotations)
    };
    files.into_iter().map(snippet).collect()
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        anstream::adapter::strip_str(&self.styled).fmt(f)
    }
}
