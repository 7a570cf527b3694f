//! A test case: a source file, whose `TEST:` comments each give the flags of one run.

use std::path::{Path, PathBuf};

use clap::Parser;
use tensim_diag::{Diagnostic, Sources, Span};
use tensim_flags::{CompileFlags, ExpectFlags, MachineFlags, RunFlags, non_negative, one_of};
use tensim_library::program::Text;
use tensim_library::source::SourceKind;
use tensim_library::{Error, Result};

use super::golden::Golden;
use super::marker::{self, MARKER, Marked};

/// One run of a case.
#[derive(Parser, Clone, Debug)]
#[command(name = MARKER, no_binary_name = true, disable_help_flag = true)]
pub struct Directive {
    /// The flags as they were written.
    #[arg(skip)]
    pub text: String,
    #[command(flatten)]
    pub machine: MachineFlags,
    #[command(flatten)]
    pub compile: CompileFlags,
    #[command(flatten)]
    pub run: RunFlags,
    #[arg(long, value_parser = percent)]
    pub max_slowdown: Option<f64>,
    #[command(flatten)]
    pub expect: ExpectFlags,
    #[arg(long, value_delimiter = ',', conflicts_with = "error")]
    #[arg(value_parser = one_of(SNAPSHOTS.map(|named| (named.0, named))))]
    pub snapshot: Vec<(&'static str, Snapshot)>,
    #[arg(long, conflicts_with = "reference")]
    pub error: Option<String>,
    #[arg(long, exclusive = true)]
    skip: bool,
}

/// The flags above that `tensim run` lacks. Each takes a value.
const TEST_ONLY: [&str; 3] = ["--max-slowdown", "--snapshot", "--error"];

/// A text that a golden can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Snapshot {
    Program(Text),
    Report,
    Profile,
}

const SNAPSHOTS: [(&str, Snapshot); 9] = [
    ("array", Snapshot::Program(Text::Array)),
    ("asdg", Snapshot::Program(Text::Asdg)),
    ("schedule", Snapshot::Program(Text::Schedule)),
    ("tensor", Snapshot::Program(Text::Tensor)),
    ("asm", Snapshot::Program(Text::Asm)),
    ("explain", Snapshot::Program(Text::Explain)),
    ("listing", Snapshot::Program(Text::Listing)),
    ("report", Snapshot::Report),
    ("profile", Snapshot::Profile),
];

/// The sign is required, since 0.05 might mean either 5% or 0.05%.
pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = if text == "0" { Some(text) } else { text.strip_suffix('%') };
    non_negative(number.ok_or("expected a percentage, as in 2%")?)
}

impl Directive {
    fn parse(text: &str) -> Result<Self, String> {
        let words = shlex::split(text).ok_or("a quote is not closed")?;
        let directive = Self::try_parse_from(words).map_err(|error| {
            let rendered = error.to_string();
            let cause = rendered.trim_start_matches("error: ").split("\n\n").next();
            cause.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
        })?;
        Ok(Self { text: text.to_owned(), ..directive })
    }

    /// The flags that make `tensim run` do the same.
    pub fn run_flags(&self) -> Vec<String> {
        let mut words = shlex::split(&self.text).unwrap_or_default().into_iter();
        let mut kept = Vec::new();
        while let Some(word) = words.next() {
            match word.split_once('=') {
                Some((flag, _)) if TEST_ONLY.contains(&flag) => {}
                None if TEST_ONLY.contains(&word.as_str()) => drop(words.next()),
                _ => kept.push(word),
            }
        }
        kept
    }
}

/// The runs that a case asks for: one without flags if it has no `TEST:` comment, and none if it
/// is to be skipped.
pub fn directives(path: &Path) -> Result<Vec<Directive>> {
    if !path.exists() {
        let problem = format!("{} has a golden, but is missing", path.display());
        return Err(Error::advising(problem, "restore the case, or delete its golden"));
    }
    let mut directives = Vec::new();
    if let Some(comment) = SourceKind::of(path)?.comment {
        let mut sources = Sources::default();
        let file = sources.read(path).map_err(Error::unlocated)?;
        let source = sources.get(file);
        let mut follows_marker = false;
        for line in (1..).map_while(|line| source.line_range(line)) {
            let at = |rest: &str| Span::new(file, line.end - rest.len()..line.end);
            let refuse = |error: Diagnostic, rest| Error::located(error.at(at(rest)), &sources);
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
                    let directive = Directive::parse(flags.trim());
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
    }
    if directives.iter().any(|directive| directive.skip) {
        directives.clear();
    } else if directives.is_empty() {
        directives.push(Directive::parse("").expect("no flag is required"));
    }
    Ok(directives)
}

/// The source files at or under `path`, in order. Hidden files and folders are passed over.
/// A golden names its case even if that has gone, so that a suite cannot shrink unnoticed.
pub fn find(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.metadata().map_err(|cause| Error::reading(path, cause))?.is_dir() {
        return SourceKind::of(path).map(|_| vec![path.to_owned()]);
    }
    let walk = walkdir::WalkDir::new(path).follow_links(true).min_depth(1).sort_by_file_name();
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
    // An editor's lock is a link to nothing.
    let is_litter = |path: &Path| {
        is_hidden(path) || path.is_symlink() && !path.exists() && SourceKind::of(path).is_err()
    };
    let mut cases = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry.path())) {
        if entry
            .as_ref()
            .is_err_and(|cause| cause.depth() > 0 && cause.path().is_some_and(is_litter))
        {
            continue;
        }
        let entry = entry.map_err(|cause| Error::reading(path, cause))?;
        let orphan = Golden::case_of(entry.path()).filter(|case| !case.exists());
        let case = orphan.as_deref().unwrap_or(entry.path());
        if entry.file_type().is_file() && SourceKind::of(case).is_ok() {
            cases.push(case.to_owned());
        }
    }
    if cases.is_empty() {
        return Err(Error::advising(
            format!("{} holds no cases", path.display()),
            SourceKind::help(),
        ));
    }
    Ok(cases)
}
