//! Importing several sources under one set of options, of which each source may need only some.

use std::path::Path;

use bytes::Bytes;

use super::{ImportOptions, Source, SourceKind};
use crate::{Error, Result};

/// The `-D` names that a source has no use for, each with the error that it gives for that.
pub type Foreign = Vec<(String, Error)>;

impl SourceKind {
    /// Like [`import`](Self::import), but leaves out each `-D` whose name the source lacks.
    pub fn import_own(
        &'static self,
        path: &Path,
        bytes: &Bytes,
        mut options: ImportOptions,
    ) -> (Result<Source>, Foreign) {
        let mut foreign = vec![];
        loop {
            let outcome = self.import(path, bytes.clone(), &options).map(|(source, _)| source);
            let Err(error) = &outcome else { return (outcome, foreign) };
            let unused = error.diagnostics().iter().find_map(|it| it.unused_define.as_deref());
            let is_given = |name: &&str| options.defines.iter().any(|(it, _)| it == name);
            let Some(name) = unused.filter(is_given).map(String::from) else {
                return (outcome, foreign);
            };
            options.defines.retain(|(other, _)| *other != name);
            foreign.push((name, error.clone()));
        }
    }
}

impl Source {
    /// Opens two files. Each takes the options that it has a use for, and one that neither has a
    /// use for is an error. It is for the caller to check the inputs.
    pub(crate) fn open_pair(paths: [&Path; 2], options: &ImportOptions) -> Result<[Self; 2]> {
        let kinds = [SourceKind::of(paths[0])?, SourceKind::of(paths[1])?];
        let open = |own: usize| -> Result<_> {
            let (kind, path, mut options) = (kinds[own], paths[own], options.clone());
            let mut switches = vec![];
            if kind.is_c() {
                // With the value that C gives it, a switch can be left out like any other `-D`.
                let valued = options.switches.drain(..).map(|name| (name, "1".into()));
                options.defines.splice(..0, valued);
            } else if kinds[1 - own].is_c() {
                options.include_dirs.clear();
                switches = std::mem::take(&mut options.switches);
            }
            let (source, foreign) = kind.import_own(path, &kind.bytes(path)?, options);
            Ok((source?, foreign, switches))
        };
        let (first, second) = (open(0)?, open(1)?);
        for (one, other) in [(&first, &second), (&second, &first)] {
            for (name, error) in &one.1 {
                match other.1.iter().find(|(it, _)| it == name) {
                    Some((_, also)) if also != error => {
                        return Err(error.clone().followed_by(also.clone()));
                    }
                    None if !other.2.contains(name) => {}
                    _ => return Err(error.clone()),
                }
            }
        }
        Ok([first.0, second.0])
    }
}
