//! Walks a text and a list of directives together, by FileCheck's rules.

use std::ops::Range;

use tensim_diag::{Diagnostic, FileId, Span};

use super::Check;
use super::pattern::{Match, Variables};
use super::scan::Mode;

type Checked<T> = Result<T, Diagnostic>;

/// The first directive that `text`, the contents of `file`, does not satisfy.
pub fn run(checks: &[&Check], file: FileId, text: &str) -> Checked<()> {
    let mut matcher = Matcher { file, text, variables: Variables::new() };
    let mut start = 0;
    // Labels are found first, so that no other directive looks past the next one.
    for block in checks.split_inclusive(|check| check.mode == Mode::Label) {
        let end = match block.last().filter(|check| check.mode == Mode::Label) {
            Some(label) => matcher.require(label, start..text.len())?.end,
            None => text.len(),
        };
        matcher.block(block, start..end)?;
        start = end;
    }
    Ok(())
}

struct Matcher<'a> {
    file: FileId,
    text: &'a str,
    variables: Variables,
}

impl Matcher<'_> {
    fn block(
        &mut self,
        checks: &[&Check],
        Range { start: mut at, end }: Range<usize>,
    ) -> Checked<()> {
        let mut forbidden = vec![];
        for group in checks.chunk_by(|a, b| a.mode == Mode::Dag && b.mode == Mode::Dag) {
            let matched = match group[0].mode {
                Mode::Not => {
                    forbidden.push(group[0]);
                    continue;
                }
                Mode::Dag => self.in_any_order(group, at..end)?,
                Mode::Count(count) => self.repeatedly(group[0], count, at..end)?,
                Mode::Label => self.require(group[0], at..end)?,
                Mode::Next => self.lines_on(group[0], 1, at..end)?,
                Mode::Same => self.lines_on(group[0], 0, at..end)?,
                Mode::Empty => self.empty_line(group[0], at..end)?,
            };
            self.forbid(&std::mem::take(&mut forbidden), at..matched.start)?;
            at = matched.end;
        }
        self.forbid(&forbidden, at..end)
    }

    fn find(&self, check: &Check, within: Range<usize>) -> Checked<Option<Match>> {
        let found = check.pattern.find(&self.text[within.clone()], &self.variables);
        let found = found.map_err(|cause| Diagnostic::error(cause).at(check.span))?;
        Ok(found.map(|Match { range, defined }| Match {
            range: within.start + range.start..within.start + range.end,
            defined,
        }))
    }

    fn require(&mut self, check: &Check, within: Range<usize>) -> Checked<Range<usize>> {
        let found = self.find(check, within.clone())?;
        let found = found.ok_or_else(|| self.missing(check, "finds no match", within.start))?;
        self.variables.extend(found.defined);
        Ok(found.range)
    }

    fn repeatedly(
        &mut self,
        check: &Check,
        count: u32,
        within: Range<usize>,
    ) -> Checked<Range<usize>> {
        let mut all = self.require(check, within.clone())?;
        for done in 1..count {
            let problem = format!("finds only {done}");
            let found = self.find(check, all.end..within.end)?;
            let found = found.ok_or_else(|| self.missing(check, &problem, all.end))?;
            self.variables.extend(found.defined);
            if std::mem::replace(&mut all.end, found.range.end) == all.end {
                // An empty match would be found in the same place for ever.
                break;
            }
        }
        Ok(all)
    }

    /// A match that lies so many `lines` after the last one.
    fn lines_on(
        &mut self,
        check: &Check,
        lines: usize,
        within: Range<usize>,
    ) -> Checked<Range<usize>> {
        let found = self.require(check, within.clone())?;
        if self.text[within.start..found.start].matches('\n').count() == lines {
            return Ok(found);
        }
        let problem = format!("matches, but not on the {} line", ["same", "next"][lines]);
        let error = self.error(check, &problem).label(self.span(found), "it matches here");
        Err(error.label(self.span(within.start..within.start), "the last match ended here"))
    }

    fn empty_line(&self, check: &Check, within: Range<usize>) -> Checked<Range<usize>> {
        let next = self.text[within.clone()].find('\n').map(|at| within.start + at + 1);
        let is_empty = |at: &usize| *at == self.text.len() || self.text[*at..].starts_with('\n');
        let missing = || self.missing(check, "is not followed by an empty line", within.start);
        next.filter(is_empty).map(|at| at..at).ok_or_else(missing)
    }

    /// From the first of the matches to the last. No two of them overlap.
    fn in_any_order(&mut self, group: &[&Check], within: Range<usize>) -> Checked<Range<usize>> {
        let mut taken: Vec<Range<usize>> = vec![];
        for check in group {
            let mut from = within.start;
            let found = loop {
                let found = self.find(check, from..within.end)?;
                let found = found.ok_or_else(|| self.missing(check, "finds no match", from))?;
                let Range { start, end } = found.range;
                match taken.iter().find(|other| other.start < end && start < other.end) {
                    Some(other) => from = other.end,
                    None => break found,
                }
            };
            self.variables.extend(found.defined);
            taken.push(found.range);
        }
        let hull = taken.into_iter().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        Ok(hull.expect("a group is not empty"))
    }

    fn forbid(&self, checks: &[&Check], within: Range<usize>) -> Checked<()> {
        for check in checks {
            if let Some(found) = self.find(check, within.clone())? {
                return Err(self
                    .error(check, "finds a match")
                    .label(self.span(found.range), "here"));
            }
        }
        Ok(())
    }

    fn missing(&self, check: &Check, problem: &str, from: usize) -> Diagnostic {
        // The end of a line shows nothing of what was searched.
        let next = from + usize::from(self.text[from..].starts_with('\n'));
        let from = if next < self.text.len() { next } else { self.text.trim_end().len() };
        self.error(check, problem).label(self.span(from..from), "the search began here")
    }

    fn error(&self, check: &Check, problem: &str) -> Diagnostic {
        let error = Diagnostic::error(format!("`{}` {problem}", check.name)).at(check.span);
        let tell =
            |error: Diagnostic, name| error.help(format!("`{name}` is `{}`", self.variables[name]));
        check.pattern.needs().into_iter().fold(error, tell)
    }

    fn span(&self, range: Range<usize>) -> Span {
        Span::new(self.file, range)
    }
}
