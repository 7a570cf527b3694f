//! A sweep's sources. Each file is read once, and imported once for each set of `-D` values.

use std::path::PathBuf;
use std::sync::OnceLock;

use bytes::Bytes;
use tensim_library::source::{Foreign, SourceKind};
use tensim_library::text::hash;
use tensim_library::{Argument, ImportOptions, Result, Source};

/// A source to sweep.
#[derive(Clone, Debug)]
pub struct Workload {
    pub path: PathBuf,
    /// Stands in for the file, as with [`Source::from_text`].
    pub text: Option<String>,
}

/// A workload's bytes, and its imports so far.
pub(super) struct Opened {
    pub name: String,
    path: PathBuf,
    pub kind: &'static SourceKind,
    bytes: Bytes,
    hash: String,
    imports: Vec<OnceLock<Import>>,
}

pub(super) struct Import {
    /// It can be timed, but has no weights.
    pub source: Result<Source>,
    /// Changes with the file, and with whatever else the import read.
    pub hash: String,
    pub foreign: Foreign,
}

impl Import {
    pub fn arguments(&self) -> Vec<Argument<'_>> {
        self.source.as_ref().map_or(vec![], Source::arguments)
    }

    pub fn has_argument(&self, name: &str) -> bool {
        self.arguments().iter().any(|argument| argument.name == name)
    }
}

impl Opened {
    /// `sets` is how many sets of `-D` values there are.
    pub fn new(workload: &Workload, sets: usize) -> Result<Self> {
        let (path, kind) = (workload.path.clone(), SourceKind::of(&workload.path)?);
        let bytes = match &workload.text {
            Some(text) => text.clone().into(),
            None => kind.bytes(&path)?,
        };
        let imports = (0..sets).map(|_| OnceLock::new()).collect();
        let (name, hash) = (path.display().to_string(), hash(&bytes));
        Ok(Self { name, path, kind, bytes, hash, imports })
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.imports.iter().filter_map(|import| import.get()?.source.as_ref().ok())
    }

    pub fn mentions(&self, name: &str) -> bool {
        let text = String::from_utf8_lossy(&self.bytes);
        text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
    }

    pub fn import(&self, set: usize, options: impl FnOnce() -> ImportOptions) -> &Import {
        self.imports[set].get_or_init(|| {
            let (source, foreign) = self.kind.import_own(&self.path, &self.bytes, options());
            let meaning = source.as_ref().map_or_else(|it| it.to_string().into(), Source::meaning);
            let hash = format!("{}{}", self.hash, hash(&meaning));
            Import { source: source.map(Source::without_weights), hash, foreign }
        })
    }
}
