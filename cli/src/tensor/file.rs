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

use super::{npy, npz, pb, safetensors};
use crate::output::Destination;
use crate::text::{has_extension, list};
use crate::{Error, Result};

/// An open file in one of the formats. Errors are causes, to which the file's name is added.
pub(super) trait Reader {
    /// `None` for a format that holds one tensor without a name.
    fn keys(&self) -> Option<Vec<String>>;

    /// `wanted` gives raw bytes their meaning. It never converts.
    fn read(&mut self, key: &str, wanted: DType) -> Result<Tensor, String>;
}

type Open = fn(Bytes) -> Result<Box<dyn Reader>, String>;
type Encode = fn(&[(&str, &Tensor)]) -> Result<Vec<u8>, String>;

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

/// Splits `FILE[:KEY]`. Both may hold colons, so the cut comes after a format's extension.
pub(crate) fn split_key(text: &str) -> (&str, Option<&str>) {
    let cut = text.match_indices(':').find(|(at, _)| format_of(Path::new(&text[..*at])).is_ok());
    cut.map_or((text, None), |(at, _)| (&text[..at], Some(&text[at + 1..])))
}

pub(crate) struct TensorFile {
    path: PathBuf,
    keys: Option<Vec<String>>,
    reader: Box<dyn Reader>,
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        let (open, _) = format_of(path)?;
        let bytes = map(path).map_err(|cause| Error::reading(path, cause))?;
        let reader = open(bytes).map_err(|cause| Error::reading(path, cause))?;
        Ok(Self { path: path.to_owned(), keys: reader.keys(), reader })
    }

    /// `None` if the file holds one tensor without a name.
    pub fn keys(&self) -> Option<&[String]> {
        self.keys.as_deref()
    }

    /// Reads the tensor called `key`; without a key, the only one or else the one called `name`.
    pub fn read(&mut self, name: &str, key: Option<&str>, wanted: DType) -> Result<Tensor> {
        let path = self.path.display();
        let key = match (self.keys.as_deref(), key) {
            (None, None) => {
                let tensor = self.reader.read(name, wanted).and_then(valid);
                return tensor.map_err(|cause| Error::reading(&self.path, cause));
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
        let tensor = self.reader.read(key, wanted).and_then(valid);
        tensor.map_err(|cause| Error::input(format!("cannot read `{key}` from {path}: {cause}")))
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

/// A file that tensors will be written to.
pub(crate) struct TensorWriter {
    pub destination: Destination,
    encode: Encode,
}

impl TensorWriter {
    pub fn new(path: &Path) -> Result<Self> {
        let (_, encode) = format_of(path)?;
        Ok(Self { destination: Destination::new(path)?, encode })
    }

    /// Finds out early whether the format can hold tensors with these names.
    pub fn check<'a>(&self, names: impl Iterator<Item = &'a str>) -> Result<()> {
        let sample = Tensor::new(DType::U8, vec![], vec![0]).expect("a u8 is one byte");
        let samples: Vec<_> = names.map(|name| (name, &sample)).collect();
        (self.encode)(&samples).map(drop).map_err(|cause| self.destination.error(cause))
    }

    pub fn write(&self, tensors: &[(&str, &Tensor)]) -> Result<()> {
        let bytes = (self.encode)(tensors).map_err(|cause| self.destination.error(cause))?;
        self.destination.write(bytes)
    }
}
