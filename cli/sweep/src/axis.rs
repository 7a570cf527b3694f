//! One `--vary`: what it changes, and the values that it takes.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use serde_json::json;
use tensim_library::{Error, Formats, Machine, Result};

use super::{columns, range};

/// The value of one of [`Formats::KEYS`] that leaves the source as it is.
const UNLOWERED: &str = "source";
/// Marks a `-D` name that would otherwise mean something else.
const DEFINE: &str = "D.";
/// The keys that the default machine lacks.
const ABSENT: [&str; 2] = ["noc", "l2"];

/// A key and its values, as typed. No value is there twice.
#[derive(Clone, Debug)]
pub struct Axis {
    key: String,
    values: Vec<String>,
    positions: BTreeMap<String, usize>,
    pub(super) target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Machine,
    /// With the name that `-D` would have.
    Define(String),
    /// One of [`Formats::KEYS`].
    Format,
}

/// A value of the argument `name`.
pub(super) fn whole_number(name: &str, text: &str) -> Result<i64> {
    text.parse()
        .map_err(|_| refuse(name, format!("it is an argument, and `{text}` is no whole number")))
}

/// A key that holds other keys is the machine's only if it is given maps or `null`. So a program can
/// have a param `area` or `l2`.
fn is_machine_key(key: &str, values: &[String]) -> bool {
    let is_map = |value: &String| value.starts_with('{') || value == "null";
    match json!(Machine::default().inner).get(key) {
        Some(default) => !default.is_object() || values.iter().any(is_map),
        None => key.contains('.') || (ABSENT.contains(&key) && values.iter().any(is_map)),
    }
}

impl Axis {
    /// Whether it varies `name`, which is a `-D` name or an argument.
    pub(super) fn defines(&self, name: &str) -> bool {
        matches!(&self.target, Target::Define(own) if own == name)
    }

    /// Takes `values` literally: lists and ranges are for [`str::parse`].
    pub fn new(key: &str, mut values: Vec<String>) -> Result<Self> {
        let target = match key.strip_prefix(DEFINE) {
            Some(name) => Target::Define(name.into()),
            None if Formats::KEYS.contains(&key) => Target::Format,
            None if is_machine_key(key, &values) => Target::Machine,
            None => Target::Define(key.into()),
        };
        if key.is_empty() || values.is_empty() || values.iter().any(|value| value.is_empty()) {
            return Err(refuse(key, "expected KEY=V1,V2, as in `nbin.size=64KiB,128KiB`"));
        }
        if columns::is_fixed(key) {
            return Err(refuse(key, format!("a column has that name, so write `{DEFINE}{key}`")));
        }
        if target == Target::Format {
            values.iter().try_for_each(|value| set_format(&mut Formats::default(), key, value))?;
        }
        let mut positions = BTreeMap::new();
        values.retain(|value| {
            let next = positions.len();
            *positions.entry(value.clone()).or_insert(next) == next
        });
        Ok(Self { key: key.into(), values, positions, target })
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn values(&self) -> &[String] {
        &self.values
    }

    pub(super) fn position(&self, value: &str) -> Option<usize> {
        self.positions.get(value).copied()
    }

    /// Whether both would set the same thing.
    pub(super) fn clashes(&self, other: &Self) -> bool {
        self.target == other.target
            && (matches!(self.target, Target::Define(_)) || self.key == other.key)
    }
}

impl FromStr for Axis {
    type Err = Error;

    /// Reads `KEY=V1,V2`, where any value may be a range.
    fn from_str(text: &str) -> Result<Self> {
        let (key, list) = text.split_once('=').unwrap_or((text, ""));
        // The commas within YAML's maps and lists, and within expressions, separate nothing.
        let mut depth = 0;
        let separates = |c| {
            depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
            c == ',' && depth <= 0
        };
        let mut values = vec![];
        for item in list.split(separates).map(str::trim) {
            match item.split_once("..") {
                None => values.push(item.to_owned()),
                Some((from, rest)) => values.extend(
                    range::expand(from, rest)
                        .map_err(|cause| refuse(key, format!("in the range `{item}`, {cause}")))?,
                ),
            }
        }
        Self::new(key.trim(), values)
    }
}

pub(super) fn refuse(key: &str, cause: impl Display) -> Error {
    Error::input(format!("cannot vary `{key}`: {cause}"))
}

/// Applies a value of one of [`Formats::KEYS`].
pub(super) fn set_format(formats: &mut Formats, key: &str, value: &str) -> Result<()> {
    let unknown =
        |known| refuse(key, format!("it has `{value}`, but {known}, or `{UNLOWERED}` for none"));
    if value == UNLOWERED { Ok(()) } else { formats.set(key, value).map_err(unknown) }
}
