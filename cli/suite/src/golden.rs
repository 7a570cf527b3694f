//! The golden file beside a case: what its runs gave when it was blessed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tensim_diag::{Diagnostic, Sources};
use tensim_isa::{Tensor, yaml};
use tensim_library::tensor::{element_name, value_text};
use tensim_library::text::hash;
use tensim_library::{Error, Result};

/// The newest version of golden files. It added [`Record::suite`], so a golden without that is
/// written as version 1, which blessing then leaves as it was.
const FORMAT: u64 = 2;
/// An output of at most this many elements is listed in full.
const MAX_LISTED: u64 = 32;
/// A longer output is hashed in this many parts, which tells roughly where it went wrong.
const PARTS: u64 = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Golden {
    format: u64,
    pub runs: Vec<Record>,
}

/// What one run gave.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Record {
    /// The flags that the command line added, if any applied.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub suite: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub flags: String,
    pub exit_code: u8,
    /// Errors and warnings as they are printed, with paths relative to the case.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diagnostics: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub snapshots: BTreeMap<String, String>,
}

impl Record {
    pub fn cycles(&self) -> Option<u64> {
        self.timing.as_ref().map(|timing| timing.cycles)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timing {
    /// Its name, and a hash of all its keys.
    pub machine: String,
    /// The version of the timing model.
    pub model: u32,
    pub cycles: u64,
    pub dram_read_bytes: u64,
    pub dram_write_bytes: u64,
    /// Cycles by layer.
    pub layers: BTreeMap<String, u64>,
}

/// What is kept of an output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Digest {
    #[serde(rename = "type")]
    signature: String,
    crc32: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    values: Option<String>,
}

impl Digest {
    pub fn of(tensor: &Tensor) -> Self {
        let (data, part_bytes) =
            (tensor.unpacked(), tensor.dtype().alignment() * part_length(tensor));
        let hashes = data.chunks(part_bytes as usize).map(hash);
        let values = tensor.bits().map(|bits| value_text(bits, tensor.dtype()));
        Self {
            signature: format!("{}{:?}", tensor.dtype(), tensor.shape()),
            crc32: hashes.collect::<Vec<_>>().join(" "),
            values: (values.len() as u64 <= MAX_LISTED)
                .then(|| values.collect::<Vec<_>>().join(" ")),
        }
    }

    /// How the output `name` differs from the one that was blessed, as closely as can be told.
    pub fn mismatch(&self, name: &str, tensor: &Tensor) -> Option<String> {
        let actual = Self::of(tensor);
        if actual == *self {
            return None;
        }
        if actual.signature != self.signature {
            return Some(format!(
                "`{name}` is {}, but the golden has {}",
                actual.signature, self.signature
            ));
        }
        let element = |index| element_name(name, tensor.shape(), index);
        let listed = actual.values.as_deref().zip(self.values.as_deref());
        if let Some((index, ours, theirs)) = listed.and_then(|(a, b)| first_difference(a, b)) {
            return Some(format!("{} is {ours}, but the golden has {theirs}", element(index)));
        }
        let (length, elements) = (part_length(tensor), tensor.bits().len() as u64);
        Some(match first_difference(&actual.crc32, &self.crc32).filter(|_| elements > 0) {
            Some((part, ..)) => {
                let (first, last) = (part * length, ((part + 1) * length).min(elements) - 1);
                let (first, last) = (element(first), element(last));
                format!("`{name}` first differs from the golden between {first} and {last}")
            }
            None => format!("`{name}` differs from the golden"),
        })
    }
}

fn part_length(tensor: &Tensor) -> u64 {
    (tensor.bits().len() as u64).div_ceil(PARTS).max(MAX_LISTED)
}

fn first_difference<'a>(a: &'a str, b: &'a str) -> Option<(u64, &'a str, &'a str)> {
    let mut words = (0..).zip(a.split_whitespace().zip(b.split_whitespace()));
    words.find(|(_, (a, b))| a != b).map(|(index, (a, b))| (index, a, b))
}

impl Golden {
    pub fn new(runs: Vec<Record>) -> Self {
        let is_plain = runs.iter().all(|record| record.suite.is_empty());
        Self { format: if is_plain { 1 } else { FORMAT }, runs }
    }

    pub fn path_for(case: &Path) -> PathBuf {
        let mut path = case.as_os_str().to_owned();
        path.push(".golden");
        path.into()
    }

    /// The inverse of [`Self::path_for`].
    pub fn case_of(path: &Path) -> Option<PathBuf> {
        (path.extension()? == "golden").then(|| path.with_extension(""))
    }

    /// The golden of `case`, if it has one.
    pub fn of(case: &Path) -> Result<Option<Self>> {
        let path = Self::path_for(case);
        path.exists().then(|| Self::read(&path)).transpose()
    }

    fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }

        let mut sources = Sources::default();
        let file = sources.read(path).map_err(Error::unlocated)?;
        let golden = yaml::read(&sources, file).and_then(|Version { format }| match format {
            1..=FORMAT => yaml::read(&sources, file),
            _ => Err(Diagnostic::error(format!(
                "this golden has format {format}, but the newest that this tensim reads is {FORMAT}"
            ))
            .at(yaml::locate(&sources, file, &["format"]))),
        });
        golden.map_err(|error| Error::located(error, &sources))
    }

    pub fn to_text(&self) -> String {
        yaml::write(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensim_library::DType;

    #[test]
    fn a_digest_finds_the_element_or_the_part_that_changed() {
        let mismatch = |shape: [u64; 2], changed| {
            let elements = || 0..shape[0] * shape[1];
            let blessed = Tensor::from_bits(DType::I32, shape.into(), elements()).unwrap();
            let actual = elements().map(|index| index + u64::from(index == changed));
            let actual = Tensor::from_bits(DType::I32, shape.into(), actual).unwrap();
            Digest::of(&blessed).mismatch("y", &actual)
        };
        assert_eq!(mismatch([2, 3], 6), None);
        assert_eq!(mismatch([2, 3], 4).unwrap(), "y[1, 1] is 5, but the golden has 4");
        assert_eq!(
            mismatch([9, 99], 890).unwrap(),
            "`y` first differs from the golden between y[7, 91] and y[8, 98]"
        );
    }
}
