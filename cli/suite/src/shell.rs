//! Commands for people to paste into a shell.

use std::path::{Path, PathBuf};

/// A path that no command takes for a flag.
pub fn operand(path: &Path) -> PathBuf {
    match path.as_os_str().as_encoded_bytes().starts_with(b"-") {
        true => Path::new(".").join(path),
        false => path.into(),
    }
}

pub fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote =
        |word: &str| match word.chars().all(|c| c.is_alphanumeric() || "-_=+.,/:%".contains(c)) {
            true if !word.is_empty() => word.to_owned(),
            _ => shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from),
        };
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// `tensim VERB FILE FLAGS...`
pub fn tensim(verb: &str, file: &Path, flags: Vec<String>) -> String {
    let words = ["tensim".into(), verb.into(), operand(file).display().to_string()];
    join(words.into_iter().chain(flags))
}
