//! Where a program's inputs come from.
//!
//! Each input must come from exactly one place, with exactly its declared shape, and with values
//! that its declared type has.

mod built_in;
mod check;
mod declared;
mod names;
mod offers;
mod values;

use std::path::{Path, PathBuf};

pub(crate) use self::built_in::{Binding, BuiltIn};
pub use self::offers::Offers;
use crate::run::NamedTensor;
use crate::{Result, Source, Tensor};

/// The inputs for a run. Files are read when it starts, and only for the tensors that it needs.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    given: Vec<Given>,
    seed: Option<u64>,
}

#[derive(Clone, Debug)]
enum Given {
    Tensor { name: String, tensor: Tensor },
    Entry { name: String, path: PathBuf, key: Option<String> },
    File(PathBuf),
}

impl Inputs {
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives one input, or the values that a state starts from.
    pub fn tensor(mut self, name: impl Into<String>, tensor: Tensor) -> Self {
        self.given.push(Given::Tensor { name: name.into(), tensor });
        self
    }

    /// Gives every input whose name a `.npz`, `.safetensors` or `.pb` file holds. Sharded
    /// safetensors are named by their `.index.json`, or by any one shard.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.given.push(Given::File(path.into()));
        self
    }

    /// Gives one input from a `.npy`, `.pb`, `.npz` or `.safetensors` file: the tensor called `key`, or
    /// without one, the file's only tensor or else the one called `name`.
    pub fn entry(
        mut self,
        name: impl Into<String>,
        path: impl Into<PathBuf>,
        key: Option<&str>,
    ) -> Self {
        let (name, path, key) = (name.into(), path.into(), key.map(String::from));
        self.given.push(Given::Entry { name, path, key });
        self
    }

    /// Fills the inputs that are not given. Their values depend only on the seed and on each
    /// one's own declaration.
    pub fn random(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// The files that will be read.
    #[doc(hidden)]
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.given.iter().filter_map(|given| match given {
            Given::Tensor { .. } => None,
            Given::Entry { path, .. } | Given::File(path) => Some(path.as_path()),
        })
    }

    #[doc(hidden)]
    pub fn is_empty(&self) -> bool {
        self.given.is_empty()
    }

    /// These, and then `others`.
    pub(crate) fn before(mut self, others: &Self) -> Self {
        self.given.extend(others.given.iter().cloned());
        self
    }

    /// These, and those of `defaults` that they do not give.
    pub(crate) fn or(self, defaults: &[NamedTensor]) -> Result<Self> {
        if defaults.is_empty() {
            return Ok(self);
        }
        let offers = self.open()?;
        let lacking = Vec::from_iter(defaults.iter().filter(|it| offers.first(&it.0).is_none()));
        let add =
            |inputs: Self, (name, value): &NamedTensor| inputs.tensor(name, Tensor(value.clone()));
        Ok(lacking.into_iter().fold(self, add))
    }

    /// Those of these that give `source` an input.
    pub(crate) fn read_by(&self, source: &Source) -> Result<Self> {
        let (names, mut kept) = (source.input_names(), vec![]);
        for given in &self.given {
            let alone = Self { given: vec![given.clone()], seed: None };
            let offers = alone.open()?;
            kept.extend(names.iter().any(|it| offers.first(it).is_some()).then(|| given.clone()));
        }
        Ok(Self { given: kept, seed: self.seed })
    }

    /// Opens the files, but reads no values.
    #[doc(hidden)]
    pub fn open(&self) -> Result<Offers<'_>> {
        Offers::open(self)
    }
}
