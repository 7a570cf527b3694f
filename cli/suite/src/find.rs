//! Finds the cases of a suite.

use std::path::{Path, PathBuf};

use tensim_library::source::SourceKind;
use tensim_library::{Error, Result};

use crate::golden::Golden;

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
        // A file under any name is a case once it has a golden.
        let is_named = || {
            SourceKind::of(case).is_ok()
                && (orphan.is_some() || Golden::of(case).is_ok_and(|it| it.is_some()))
        };
        if entry.file_type().is_file() && (SourceKind::is_source(case) || is_named()) {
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
