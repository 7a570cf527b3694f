//! Files of tensors, told apart by their extensions.
//!
//! Opening a file maps it and reads its index. Only the tensors asked for are decoded, so a model's
//! other weights cost nothing and may have types that tensim lacks.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensim_diag::Diagnostic;
use tensim_isa::{DType, Tensor};

use super::shards::{Shards, is_index};
use super::{npy, npz, pb, safetensors};
use crate::text::{has_extension, list};
use crate::{Error, Result};

/// An open file in one of the formats. Errors are causes, to which the file's name is added.
pub(super) trait Reader {
    /// `None` for a format that holds one tensor without a name.
    fn keys(&self) -> Option<Vec<String>>;

    /// It is found without reading the values, whatever their type.
    fn shape(&self, key: &str) -> Result<Vec<u64>, String>;

    /// `wanted` gives raw bytes their meaning. It never converts.
    fn read(&self, key: &str, wanted: DType) -> Result<Tensor, String>;
}

type Open = fn(Bytes) -> Result<Box<dyn Reader>, String>;
pub type Encode = fn(&[(&str, &Tensor)]) -> Result<Vec<u8>, String>;

/// Each format's extension, reader and writer.
const FORMATS: [(&str, Open, Encode); 4] = [
    ("npy", npy::open, npy::encode),
    ("npz", npz::open, npz::encode),
    ("safetensors", safetensors::open, safetensors::encode),
    ("pb", pb::open, pb::encode),
];

fn format_of(path: &Path) -> Result<(Open, Encode)> {
    let format = FORMATS.iter().find(|(extension, ..)| has_extension(path, extension));
    format.map(|&(_, open, encode)| (open, encode)).ok_or_else(|| {
        let known = list(FORMATS.map(|(extension, ..)| format!(".{extension}")));
        let message = format!("{} is not named as a file of tensors", path.display());
        Error::advising(message, format!("the formats are {known}"))
    })
}

/// The writer of the format that `path` is named as.
pub fn encoder(path: &Path) -> Result<Encode> {
    format_of(path).map(|(_, encode)| encode)
}

pub fn is_tensor_file(path: &Path) -> bool {
    format_of(path).is_ok() || is_index(path)
}

/// Splits `FILE[:KEY]`. Both may hold colons, so the cut comes after a format's extension.
pub fn split_key(text: &str) -> (&str, Option<&str>) {
    let cut = text.match_indices(':').find(|(at, _)| is_tensor_file(Path::new(&text[..*at])));
    cut.map_or((text, None), |(at, _)| (&text[..at], Some(&text[at + 1..])))
}

pub struct TensorFile {
    path: PathBuf,
    /// The files that hold its tensors, if there are several.
    shards: Vec<PathBuf>,
    keys: Option<Vec<String>>,
    /// The keys in the file itself, if it is a shard that stands for its set.
    own_keys: Option<Vec<String>>,
    reader: Box<dyn Reader>,
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = |cause| Error::reading(path, cause);
        if is_index(path) {
            return Ok(Self::sharded(path, Shards::of_index(path).map_err(unreadable)?));
        }
        let (open, _) = format_of(path)?;
        let bytes = map(path).map_err(|cause| Error::reading(path, cause))?;
        let reader = open(bytes).map_err(unreadable)?;
        let (path, keys) = (path.to_owned(), reader.keys());
        Ok(Self { path, shards: vec![], keys, own_keys: None, reader })
    }

    /// Like [`open`](Self::open), but a shard stands for all of its set.
    pub fn open_with_other_shards(path: &Path) -> Result<Self> {
        let set = Shards::around(path).map_err(|cause| Error::reading(path, cause))?;
        let Some(set) = set else { return Self::open(path) };
        Ok(Self { own_keys: Some(set.keys_in(path)), ..Self::sharded(path, set) })
    }

    fn sharded(path: &Path, set: Shards) -> Self {
        let (path, shards, keys) = (path.to_owned(), set.paths(), set.keys());
        Self { path, shards, keys, own_keys: None, reader: Box::new(set) }
    }

    /// Whether `key` lies in a shard that was found beside this file, and not named.
    pub fn has_beside(&self, key: &str) -> bool {
        self.own_keys.as_ref().is_some_and(|own| own.iter().all(|it| it != key))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn shards(&self) -> impl Iterator<Item = &Path> {
        self.shards.iter().map(PathBuf::as_path)
    }

    /// `None` if the file holds one tensor without a name.
    pub fn keys(&self) -> Option<&[String]> {
        self.keys.as_deref()
    }

    /// Reads the tensor called `key`; without a key, the only one or else the one called `name`.
    pub fn read(&self, name: &str, key: Option<&str>, wanted: DType) -> Result<Tensor> {
        self.ask(name, key, |key| self.reader.read(key, wanted).and_then(valid))
    }

    /// The shape of what [`read`](Self::read) would give.
    pub fn shape(&self, name: &str, key: Option<&str>) -> Result<Vec<u64>> {
        self.ask(name, key, |key| self.reader.shape(key))
    }

    fn ask<T>(
        &self,
        name: &str,
        key: Option<&str>,
        question: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T> {
        let path = self.path.display();
        let key = match (self.keys.as_deref(), key) {
            (None, None) => {
                return question(name).map_err(|cause| Error::reading(&self.path, cause));
            }
            (None, Some(key)) => {
                let message = format!("{path} holds one tensor without a name, so no `{key}`");
                return Err(Error::input(message));
            }
            (Some([only]), None) => only,
            (Some(keys), key) => {
                let key = key.unwrap_or(name);
                keys.iter().find(|known| *known == key).ok_or_else(|| {
                    let error = Diagnostic::error(format!("{path} has no tensor `{key}`"))
                        .suggest(key, keys.iter().map(String::as_str));
                    Error::unlocated(error.help(format!("it holds {}", list(keys))))
                })?
            }
        };
        question(key)
            .map_err(|cause| Error::input(format!("cannot read `{key}` from {path}: {cause}")))
    }
}

/// Refuses bits that are no value of their type.
pub(super) fn valid(tensor: Tensor) -> Result<Tensor, String> {
    if tensor.dtype() == DType::Bool && tensor.data().iter().any(|&byte| byte > 1) {
        return Err("a bool is neither 0 nor 1".into());
    }
    Ok(tensor)
}

pub(crate) fn map(path: &Path) -> io::Result<Bytes> {
    // Pipes, devices and some file systems cannot be mapped.
    let read = || tensim_diag::read_file(path).map(Bytes::from);
    if !path.metadata()?.is_file() {
        return read();
    }
    let file = File::open(path)?;
    // SAFETY: the mapping is only read, and tensim replaces files by renaming, never in place.
    // Another process that rewrites the file during a run breaks this, as it does for any loader
    // of mapped weights.
    #[expect(unsafe_code, reason = "weights are mapped, not copied")]
    if let Ok(mapping) = unsafe { memmap2::Mmap::map(&file) } {
        return Ok(Bytes::from_owner(mapping));
    }
    read()
}
