//! How things are spelt in C++. A user's text is only ever an identifier of plain letters, or a string.

use rustc_hash::FxHashMap;
use tensim_isa::DType;

const LONGEST_STEM: usize = 48;

#[derive(Default)]
pub struct Names(FxHashMap<String, usize>);

impl Names {
    /// Each ends in `_` and a number, as no keyword and no name of the runtime's does.
    pub fn fresh(&mut self, wanted: &str) -> String {
        let stem = stem(wanted);
        let count = self.0.entry(stem.clone()).or_default();
        *count += 1;
        format!("{stem}_{}", *count - 1)
    }
}

/// The letters and digits of a name, in lower case and starting with a letter.
pub fn stem(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("_").to_ascii_lowercase();
    if !stem.starts_with(|c: char| c.is_ascii_lowercase()) {
        stem.insert(0, 't');
    }
    stem.truncate(LONGEST_STEM);
    stem.trim_end_matches('_').into()
}

/// A string literal. A `?` could start a trigraph.
pub fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

pub fn type_name(dtype: DType) -> &'static str {
    if dtype == DType::Bool { "boolean" } else { dtype.name() }
}

/// An element with these bits.
pub fn element(dtype: DType, bits: u64) -> String {
    format!("{}{{{bits:#x}}}", type_name(dtype))
}
