//! Names of files, and lists of names in messages.

use std::path::Path;

pub use tensim_diag::list;

/// In any letter case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
