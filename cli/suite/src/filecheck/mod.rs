//! `CHECK:` lines, which a text of a run must match as it would under LLVM's FileCheck.
//!
//! The `filecheck` crate reads Cranelift's dialect (`check:`, `$name`), so this is our own.

mod matcher;
mod pattern;
mod scan;

use tensim_diag::{Diagnostic, FileId, Sources, Span};
use tensim_library::{Error, Result};

use self::pattern::Pattern;
pub use self::scan::prefix;
use self::scan::{Found, Mode};

pub const DEFAULT_PREFIX: &str = "CHECK";

/// One directive.
struct Check {
    prefix: String,
    /// As in `CHECK-NEXT`.
    name: String,
    mode: Mode,
    pattern: Pattern,
    span: Span,
}

/// The directives of a case, under every prefix that one of its runs reads.
pub struct Checks {
    sources: Sources,
    comment: &'static str,
    prefixes: Vec<String>,
    checks: Vec<Check>,
}

impl Checks {
    /// Each of `readers` has the prefixes of one run.
    pub fn read(
        sources: Sources,
        file: FileId,
        comment: &'static str,
        readers: &[Vec<String>],
    ) -> Result<Self> {
        let (source, prefixes) = (sources.get(file), readers.concat());
        let mut checks = vec![];
        for line in (1..).map_while(|line| source.line_range(line)) {
            let text = source.text[line.clone()].trim_end();
            let at = |start| Span::new(file, line.start + start..line.start + text.len());
            let refuse = |error: Diagnostic, start| Error::located(error.at(at(start)), &sources);
            match scan::find(text, comment, &prefixes) {
                Some((start, Found::Directive { prefix, name, mode, is_literal, pattern })) => {
                    let pattern = Pattern::parse(pattern, is_literal)
                        .map_err(|cause| refuse(Diagnostic::error(cause), start))?;
                    let (prefix, name) = (prefix.to_owned(), name.to_owned());
                    checks.push(Check { prefix, name, mode, pattern, span: at(start) });
                }
                Some((start, Found::NearMiss(error))) => return Err(refuse(error, start)),
                None => {}
            }
        }
        let all = Self { sources, comment, prefixes, checks };
        for prefixes in readers {
            all.validate(prefixes, file).map_err(|error| Error::located(error, &all.sources))?;
        }
        Ok(all)
    }

    fn under(&self, prefixes: &[String]) -> Vec<&Check> {
        self.checks.iter().filter(|check| prefixes.contains(&check.prefix)).collect()
    }

    /// Refuses what could match no text, or every text.
    fn validate(&self, prefixes: &[String], file: FileId) -> Result<(), Diagnostic> {
        let checks = self.under(prefixes);
        if let Some(idle) = prefixes.iter().find(|it| checks.iter().all(|c| c.prefix != **it)) {
            let case = &self.sources.get(file).name;
            let error = format!("{case} asks for `--filecheck`, but has no `{idle}:` line");
            return Err(Diagnostic::error(error));
        }
        let (mut defined, mut has_match) = (vec![], false);
        for Check { name, mode, pattern, span, .. } in checks {
            let refuse = |text: String| Err(Diagnostic::error(text).at(*span));
            match mode {
                Mode::Empty if !pattern.is_empty() => {
                    return refuse(format!("`{name}` takes no pattern"));
                }
                Mode::Next | Mode::Same | Mode::Empty if !has_match => {
                    return refuse(format!("`{name}` has no match before it to follow"));
                }
                Mode::Label | Mode::Not if pattern.definitions().next().is_some() => {
                    return refuse(format!("`{name}` cannot define a variable"));
                }
                Mode::Label if !pattern.needs().is_empty() => {
                    return refuse(format!("`{name}` cannot use a variable"));
                }
                _ if pattern.is_empty() && *mode != Mode::Empty => {
                    return refuse(format!("`{name}` has no pattern"));
                }
                _ => {}
            }
            if let Some(unknown) = pattern.needs().into_iter().find(|it| !defined.contains(it)) {
                let error = Diagnostic::error(format!("no earlier line defines `{unknown}`"));
                return Err(error.at(*span).suggest(unknown, defined));
            }
            defined.extend(pattern.definitions());
            has_match |= !matches!(mode, Mode::Not | Mode::Dag);
        }
        Ok(())
    }

    /// Why the text called `name` does not match the lines with `prefixes`, if it does not.
    pub fn mismatch(&self, prefixes: &[String], name: &str, text: &str) -> Option<Error> {
        // A listing or a profile quotes the source, where every pattern would find itself.
        let unquote = |line: &str| match scan::find(line, self.comment, &self.prefixes) {
            Some((start, Found::Directive { .. })) => pattern::squeeze(&line[..start]) + "\n",
            _ => pattern::squeeze(line) + "\n",
        };
        let mut sources = self.sources.clone();
        let file = sources.add(format!("<{name}>"), &text.lines().map(unquote).collect::<String>());
        let error = matcher::run(&self.under(prefixes), file, &sources.get(file).text).err()?;
        Some(Error::located(error, &sources))
    }
}

/// Whether a line would be a directive, if a run asked for `--filecheck`. It gives its start.
pub fn dormant(line: &str, comment: &str) -> Option<usize> {
    scan::find(line, comment, &[DEFAULT_PREFIX.into()])
        .filter(|(start, _)| line[*start..].starts_with(DEFAULT_PREFIX))
        .map(|(start, _)| start)
        .filter(|&start| line[start..].split_whitespace().next().is_some_and(|it| it.contains(':')))
}

#[cfg(test)]
mod tests;
