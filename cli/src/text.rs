//! Names of files, and lists of names in messages.

use std::path::Path;

/// How many names a message lists.
const MAX_LISTED: usize = 8;

/// In any letter case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// As in "`a`, `b` and 3 more".
pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let mut items: Vec<_> =
        names.by_ref().take(MAX_LISTED).map(|name| format!("`{}`", name.as_ref())).collect();
    items.extend(Some(names.count()).filter(|&rest| rest > 0).map(|rest| format!("{rest} more")));
    match items.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}
