//! What kind of file lies at a path, so that an output replaces only its own kind.
//!
//! An extension tells most kinds apart. Those that share one, or have none that is known, are told
//! by their first lines.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use tensim_isa::program::MAGIC;
use tensim_library::source::SourceKind;
use tensim_library::tensor::is_tensor_file;

/// How much of a file is looked at.
const HEAD_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// With its extension.
    Source(&'static str),
    Tensors,
    Schedule,
    Plan,
    Report,
    /// Those of a suite.
    Results,
    Tuning,
    Generation,
    Trace,
    Table,
    /// A page, a listing or the like, which has no extension to defend.
    Text,
    /// A file that no flag writes. This completes "it is".
    Other(&'static str),
}

impl Contents {
    /// What lies at `path`, unless it is of this kind or nothing would be lost.
    pub(super) fn conflict(self, path: &Path) -> Option<Self> {
        let mut head = vec![];
        File::open(path).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
        let text = String::from_utf8_lossy(&head);
        let text = text.trim_start_matches('\u{feff}').trim_end();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let found = match (extension.to_str().unwrap_or_default(), SourceKind::of(path)) {
            ("json" | "yaml" | "yml" | "csv", _) if text.is_empty() => self,
            ("json", _) if !text.contains(['{', '[']) => self,
            ("json", _) => Self::of_json(text),
            ("yaml" | "yml", _) => Self::of_yaml(text),
            ("csv", _) => Self::of_csv(text),
            ("cfg", _) => Self::Other("a SCALE-Sim configuration"),
            ("golden", _) => Self::Other("a golden"),
            ("journal", _) => Self::Other("a sweep's journal"),
            _ if is_tensor_file(path) => Self::Tensors,
            (_, Ok(kind)) => Self::Source(kind.extension),
            _ if text.is_empty() || self.may_start_with(&head, text) => self,
            _ => Self::Other("a file of another kind"),
        };
        (found != self).then_some(found)
    }

    fn may_start_with(self, head: &[u8], text: &str) -> bool {
        match self {
            Self::Source("tbin") => head.starts_with(&MAGIC),
            Self::Source(_) | Self::Text => !head.contains(&0),
            Self::Plan
            | Self::Report
            | Self::Results
            | Self::Tuning
            | Self::Generation
            | Self::Trace => Self::of_json(text) == self,
            Self::Schedule => Self::of_yaml(text) == self,
            Self::Table => Self::of_csv(text) == self,
            Self::Tensors | Self::Other(_) => false,
        }
    }

    /// Each kind has a first key of its own, apart from `format`.
    fn of_json(head: &str) -> Self {
        let kind = |key| match key {
            "timing_model" => Some(Self::Report),
            "results" if head.contains("\"blessed_cycles\"") => Some(Self::Results),
            "held_out" => Some(Self::Tuning),
            "batch" if head.contains("\"prompt_length\"") && head.contains("\"format\"") => {
                Some(Self::Generation)
            }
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
            Self::Source(extension) => SourceKind::of(&Path::new("_").with_extension(extension))
                .map_or("a source", |it| it.what),
            Self::Tensors => "a file of tensors",
            Self::Schedule => "a schedule",
            Self::Plan => "a precision plan",
            Self::Report => "a run's report",
            Self::Results => "a suite's results",
            Self::Tuning => "a report of tuning",
            Self::Generation => "a report of generating",
            Self::Trace => "a trace",
            Self::Table => "a sweep's table",
            Self::Text => "text",
            Self::Other(what) => what,
        }
    }
}
