//! The `key: value` and `key = value` lines of a configuration file.
//!
//! Keys are matched in any letter case. No key means two things, so sections play no part.

use std::collections::BTreeMap;

use tensim_diag::{Diagnostic, FileId, SourceFile, Span};

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a str,
    pub value: &'a str,
    pub span: Span,
}

impl Entry<'_> {
    /// An error whose `expected` completes "must be".
    pub fn refuse(&self, expected: &str) -> Diagnostic {
        Diagnostic::error(format!("`{}` must be {expected}", self.key)).at(self.span)
    }

    /// The error for setting what `first` has set.
    pub fn repeats(&self, first: &Entry) -> Diagnostic {
        let error = Diagnostic::error(format!("`{}` is set twice", self.key));
        error.at(self.span).label(first.span, "first here")
    }
}

/// The entries that have not been taken yet.
pub struct Ini<'a> {
    name: &'a str,
    entries: BTreeMap<String, Entry<'a>>,
}

impl<'a> Ini<'a> {
    pub fn parse(source: &'a SourceFile, file: FileId) -> Result<Self, Diagnostic> {
        let mut entries = BTreeMap::<_, Entry>::new();
        for bytes in (1..).map_while(|line| source.line_range(line)) {
            let line = without_remark(&source.text[bytes.clone()]);
            if line.is_empty() || (line.starts_with('[') && line.ends_with(']')) {
                continue;
            }
            let span = Span::new(file, bytes.start..bytes.start + line.len());
            let (key, value) = line.split_once([':', '=']).ok_or_else(|| {
                Diagnostic::error("expected `key: value` or `[section]`").at(span)
            })?;
            let (key, value) = (key.trim(), value.trim().trim_matches(['"', '\'']));
            let entry = Entry { key, value, span };
            if let Some(first) = entries.insert(key.to_lowercase(), entry) {
                return Err(entry.repeats(&first));
            }
        }
        Ok(Self { name: &source.name, entries })
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(&key.to_lowercase())
    }

    pub fn take(&mut self, key: &str) -> Option<Entry<'a>> {
        self.entries.remove(&key.to_lowercase())
    }

    pub fn require(&mut self, key: &str) -> Result<Entry<'a>, Diagnostic> {
        self.take(key).ok_or_else(|| {
            let error = Diagnostic::error(format!("{} does not set `{key}`", self.name));
            let slip = |entry: &&Entry| strays_from(entry.key, key);
            match self.entries.values().find(slip) {
                Some(entry) => error.label(entry.span, "is this meant?"),
                None => error,
            }
        })
    }

    pub fn rest(self) -> impl Iterator<Item = Entry<'a>> {
        self.entries.into_values()
    }
}

/// Whether `written` is `key` misspelt, and not the key of another operand.
fn strays_from(written: &str, key: &str) -> bool {
    let initial = |text: &str| text.bytes().next().map(|byte| byte.to_ascii_lowercase());
    initial(written) == initial(key) && tensim_diag::nearest(written, [key]).is_some()
}

fn without_remark(line: &str) -> &str {
    let starts_word = |at: usize| at == 0 || line[..at].ends_with(char::is_whitespace);
    let remark = line.match_indices(['#', ';']).map(|(at, _)| at).find(|&at| starts_word(at));
    line[..remark.unwrap_or(line.len())].trim_end()
}
