//! What is given, with its files open: the tensors on offer, by name.

use std::fmt;
use std::path::{Path, PathBuf};

use tensim_isa::{DType, Tensor};

use super::{Given, Inputs};
use crate::tensor::{TensorFile, convert_exactly};
use crate::{Error, Result};

pub struct Offers<'a> {
    /// One for each thing that is given, in order.
    pub(super) opened: Vec<Opened<'a>>,
    pub(super) seed: Option<u64>,
}

pub(super) enum Opened<'a> {
    Tensor { name: &'a str, tensor: &'a Tensor },
    Entry { name: &'a str, file: TensorFile, key: Option<&'a str> },
    File(TensorFile),
}

/// A tensor that is given for an input. It displays as where it comes from.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'a> {
    name: &'a str,
    from: &'a Opened<'a>,
}

impl<'a> Offers<'a> {
    pub(super) fn open(inputs: &'a Inputs) -> Result<Self> {
        let mut all = vec![];
        for given in &inputs.given {
            let opened = match given {
                Given::Tensor { name, tensor } => Opened::Tensor { name, tensor: &tensor.0 },
                Given::Entry { name, path, key } => {
                    Opened::Entry { name, file: TensorFile::open(path)?, key: key.as_deref() }
                }
                Given::File(path) => Opened::File(TensorFile::open_with_other_shards(path)?),
            };
            if !all.iter().any(|earlier| opened.is_another_shard_of(earlier)) {
                all.push(opened);
            }
        }
        Ok(Self { opened: all, seed: inputs.seed })
    }

    /// Each tensor that is given under this name. A shard that was not named yields to all else.
    pub(crate) fn all<'b>(&'b self, name: &'b str) -> impl Iterator<Item = Offer<'b>> {
        let offers = self.opened.iter().filter_map(move |opened| opened.offer(name));
        let is_named = move |offer: &Offer| offer.from.file().is_none_or(|it| !it.has_beside(name));
        let has_named = offers.clone().any(|offer| is_named(&offer));
        offers.filter(move |offer| !has_named || is_named(offer))
    }

    pub(crate) fn first<'b>(&'b self, name: &'b str) -> Option<Offer<'b>> {
        self.all(name).next()
    }

    /// The files that were read beside those that were named.
    pub fn shards(&self) -> impl Iterator<Item = PathBuf> {
        self.opened.iter().filter_map(Opened::file).flat_map(TensorFile::shards).map(Path::to_owned)
    }
}

impl Opened<'_> {
    pub fn offer<'b>(&'b self, name: &'b str) -> Option<Offer<'b>> {
        let has_it = match self {
            Self::Tensor { name: own, .. } | Self::Entry { name: own, .. } => *own == name,
            Self::File(file) => file.keys().is_some_and(|keys| keys.iter().any(|key| key == name)),
        };
        has_it.then_some(Offer { name, from: self })
    }

    fn file(&self) -> Option<&TensorFile> {
        match self {
            Self::Tensor { .. } => None,
            Self::Entry { file, .. } | Self::File(file) => Some(file),
        }
    }

    /// A shard stands for its whole set, so naming a second one adds nothing.
    fn is_another_shard_of(&self, earlier: &Self) -> bool {
        let (Self::File(file), Self::File(earlier)) = (self, earlier) else { return false };
        file.path() != earlier.path() && earlier.shards().any(|shard| shard == file.path())
    }
}

impl Offer<'_> {
    /// It is found without reading the values.
    pub fn shape(self) -> Result<Vec<u64>> {
        match self.from {
            Opened::Tensor { tensor, .. } => Ok(tensor.shape().into()),
            Opened::Entry { file, key, .. } => file.shape(self.name, *key),
            Opened::File(file) => file.shape(self.name, Some(self.name)),
        }
    }

    /// The tensor in its own type. `wanted` only gives raw bytes their meaning.
    pub fn as_stored(self, wanted: DType) -> Result<Tensor> {
        match self.from {
            Opened::Tensor { tensor, .. } => Ok(Tensor::clone(tensor)),
            Opened::Entry { file, key, .. } => file.read(self.name, *key, wanted),
            Opened::File(file) => file.read(self.name, Some(self.name), wanted),
        }
    }

    /// The same values in the input's type.
    pub fn read(self, dtype: DType) -> Result<Tensor> {
        let (name, stored) = (self.name, self.as_stored(dtype)?);
        convert_exactly(name, &stored, dtype).map_err(|misfit| {
            let found = crate::Tensor(stored);
            let message = format!("input `{name}` is declared {dtype}, but {self} has {found:?}");
            Error::advising(message + &misfit.detail, misfit.help)
        })
    }
}

impl fmt::Display for Offer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.from {
            Opened::Tensor { .. } => f.write_str("the given tensor"),
            Opened::Entry { file, key: Some(key), .. } => {
                write!(f, "{}:{key}", file.path().display())
            }
            Opened::Entry { file, .. } | Opened::File(file) => file.path().display().fmt(f),
        }
    }
}
