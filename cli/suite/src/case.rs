//! A test case: a source file, whose `TEST:` comments each give the flags of one run.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tensim_diag::{Diagnostic, FileId, Sources, Span};
use tensim_library::source::{Level, SourceKind};
use tensim_library::{Error, Result};
use tensim_output::folder_of;

use crate::directive::Directive;
use crate::filecheck::{self, Checks};
use crate::golden::Golden;
use crate::marker::{self, MARKER, Marked};

pub struct Case {
    pub path: PathBuf,
    pub level: Level,
    /// One without flags if it has no `TEST:` comment, and none if it is to be skipped.
    pub directives: Vec<Directive>,
    /// If a run asks for `--filecheck`.
    pub checks: Option<Checks>,
    /// For comments that look as if they had an effect, and have none.
    pub warnings: Vec<String>,
    golden: OnceLock<Result<Option<Golden>>>,
}

impl Case {
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            let problem = format!("{} has a golden, but is missing", path.display());
            return Err(Error::advising(problem, "restore the case, or delete its golden"));
        }
        let kind = SourceKind::of(path)?;
        let (directives, checks, warnings, golden) = Default::default();
        let mut case =
            Self { path: path.into(), level: kind.level, directives, checks, warnings, golden };
        if let Some(comment) = kind.comment {
            let mut sources = Sources::default();
            let file = sources.read(path).map_err(Error::unlocated)?;
            case.directives = read_directives(&sources, file, comment)?;
            if case.directives.iter().any(|directive| directive.skip) {
                return Ok(Self { directives: vec![], ..case });
            }
            let readers = case.directives.iter().filter(|it| it.filecheck.is_some());
            let readers: Vec<_> = readers.map(|it| it.check_prefix.clone()).collect();
            case.warnings = idle_comments(&sources, file, comment, !readers.is_empty());
            if !readers.is_empty() {
                case.checks = Some(Checks::read(sources, file, comment, &readers)?);
            }
        }
        if case.directives.is_empty() {
            case.directives.push(Directive::parse(vec![], "").expect("no flag is required"));
        }
        Ok(case)
    }

    pub fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    /// As it was when a run first asked.
    pub fn golden(&self) -> Result<Option<&Golden>> {
        let golden = self.golden.get_or_init(|| Golden::of(&self.path));
        golden.as_ref().map(Option::as_ref).map_err(Error::clone)
    }
}

fn read_directives(sources: &Sources, file: FileId, comment: &str) -> Result<Vec<Directive>> {
    let (source, mut directives, mut follows_marker) = (sources.get(file), vec![], false);
    for line in (1..).map_while(|line| source.line_range(line)) {
        let at = |rest: &str| Span::new(file, line.end - rest.len()..line.end);
        let refuse = |error: Diagnostic, rest| Error::located(error.at(at(rest)), sources);
        let text = &source.text[line.clone()];
        let rest = marker::continuation(text, comment).filter(|_| follows_marker);
        if let Some(rest) = rest {
            let error = Diagnostic::error(format!("a `{MARKER}` comment ends with its line"));
            return Err(refuse(error.help("move these flags to the line above"), rest));
        }
        let marked = marker::find(text, comment);
        follows_marker = marked.is_some();
        match marked {
            Some(Marked::Flags(flags)) => {
                let directive = Directive::parse(vec![], flags.trim());
                directives.push(directive.map_err(|it| refuse(Diagnostic::error(it), flags))?);
            }
            Some(Marked::Misspelt(rest)) => {
                let error = Diagnostic::error(format!("this is nearly a `{MARKER}` comment"));
                let help = format!("write `{comment} {MARKER} FLAGS`, or reword the remark");
                return Err(refuse(error.help(help), rest));
            }
            None => {}
        }
    }
    Ok(directives)
}

/// A warning for the first comment of each kind that LLVM's tools would obey. They are no errors,
/// since a case is free to have such remarks.
fn idle_comments(sources: &Sources, file: FileId, comment: &str, has_checks: bool) -> Vec<String> {
    let source = sources.get(file);
    let warn = |find: &dyn Fn(&str) -> Option<usize>, message: &str, flag: &str| {
        let span = (1..).map_while(|line| source.line_range(line)).find_map(|line| {
            Some(Span::new(file, line.start + find(&source.text[line.clone()])?..line.end))
        })?;
        let help = format!("add `{flag}` to a `{MARKER}` comment, or reword the remark");
        Some(Error::located(Diagnostic::warning(message).at(span).help(help), sources).to_string())
    };
    let check = |line: &str| filecheck::dormant(line, comment).filter(|_| !has_checks);
    let xfail =
        |line: &str| line.find("XFAIL:").filter(|&at| line[..at].trim_end().ends_with(comment));
    let warnings = [
        warn(&check, "no run reads this case's `CHECK:` lines", "--filecheck asm"),
        warn(&xfail, "an `XFAIL:` comment has no effect", "--xfail REASON"),
    ];
    warnings.into_iter().flatten().collect()
}
