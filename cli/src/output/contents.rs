//! What kind of file lies at a path, so that an output replaces only its own kind.
//!
//! An extension tells most kinds apart. Those that share one are told by their first lines.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::source::Kind;
use crate::tensor::is_tensor_file;

/// How much of a file is looked at.
const HEAD_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contents {
    /// With its extension.
    Source(&'static str),
    Tensors,
    Schedule,
    Plan,
    Report,
    Tuning,
    Trace,
    Table,
    /// A page, a listing or the like, which has no extension to defend.
    Text,
    /// A file that no flag writes. This completes "it is".
    Other(&'static str),
}

impl Contents {
    /// `None` if nothing would be lost, or the name and the contents tell nothing.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let extension = path.extension()?.to_str()?.to_lowercase();
        let by_head = match extension.as_str() {
            "json" => Self::of_json,
            "yaml" | "yml" => Self::of_yaml,
            "csv" => Self::of_csv,
            "cfg" => return Some(Self::Other("a SCALE-Sim configuration")),
            "golden" => return Some(Self::Other("a golden")),
            "journal" => return Some(Self::Other("a sweep's journal")),
            _ if is_tensor_file(path) => return Some(Self::Tensors),
            _ => return Kind::of(path).ok().map(|kind| Self::Source(kind.extension)),
        };
        let mut head = vec![];
        file.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
        let head = String::from_utf8_lossy(&head);
        let head = head.trim_start_matches('\u{feff}').trim_end();
        let is_junk = extension == "json" && !head.contains(['{', '[']);
        (!head.is_empty() && !is_junk).then(|| by_head(head))
    }

    /// Each kind has a first key of its own, apart from `format`.
    fn of_json(head: &str) -> Self {
        let kind = |key| match key {
            "timing_model" => Some(Self::Report),
            "held_out" => Some(Self::Tuning),
            "traceEvents" => Some(Self::Trace),
            "precision" | "products" if head.contains("\"format\"") => Some(Self::Plan),
            _ => None,
        };
        let mut quoted = head.split('"').skip(1).step_by(2);
        let first = quoted.find(|key| *key != "format");
        first.and_then(kind).unwrap_or(Self::Other("JSON that tensim did not write"))
    }

    fn of_yaml(head: &str) -> Self {
        let outermost = head.lines().filter(|line| !line.starts_with([' ', '\t', '#', '-', '%']));
        let keys = outermost.filter_map(|line| line.split_once(':'));
        let mut keys = keys.map(|(key, _)| key.trim_matches([' ', '{', '"', '\''])).peekable();
        match keys.peek().is_some() && keys.all(|key| matches!(key, "format" | "layers")) {
            true => Self::Schedule,
            false => Self::Other("a machine or other YAML"),
        }
    }

    fn of_csv(head: &str) -> Self {
        let header = head.lines().next().unwrap_or_default();
        match ["workload", "cycles"].iter().all(|column| header.contains(column)) {
            true => Self::Table,
            false => Self::Other("a SCALE-Sim topology or another table than a sweep's"),
        }
    }

    /// Completes "it is".
    pub(super) fn what(self) -> &'static str {
        match self {
            Self::Source(extension) => {
                Kind::of(&Path::new("_").with_extension(extension)).map_or("a source", |it| it.what)
            }
            Self::Tensors => "a file of tensors",
            Self::Schedule => "a schedule",
            Self::Plan => "a precision plan",
            Self::Report => "a run's report",
            Self::Tuning => "a report of tuning",
            Self::Trace => "a trace",
            Self::Table => "a sweep's table",
            Self::Text => "text",
            Self::Other(what) => what,
        }
    }
}
