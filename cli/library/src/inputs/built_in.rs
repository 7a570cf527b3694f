//! The inputs of a source that are no inputs of its program, because the import has built their
//! values in. A run may give them again, but other values must never pass unseen.
//!
//! A stored program has lost its source, so it keeps a checksum of each, as the name of an empty
//! constant: `input w=1c291ca3`.

use std::collections::BTreeMap;

use tensim_isa::program::{Role, Symbol};
use tensim_isa::{DType, Tensor};

use super::Offers;
use crate::{Error, Inputs, Result};

const PREFIX: &str = "input ";

#[derive(Default)]
pub(crate) struct BuiltIn(BTreeMap<String, Binding>);

pub(crate) enum Binding {
    /// It decides shapes, or `-D` sets it.
    Bound(Tensor),
    /// A model's initialiser, or what has replaced it.
    Default(Tensor),
    /// One of those two, in a stored program.
    Stored { dtype: DType, checksum: u32 },
    /// No output depends on it.
    Unread,
}

impl BuiltIn {
    pub fn add<T>(&mut self, bind: fn(T) -> Binding, all: impl IntoIterator<Item = (String, T)>) {
        self.0.extend(all.into_iter().map(|(name, value)| (name, bind(value))));
    }

    /// Adds those that [`symbols`](Self::symbols) has left in a program.
    pub fn add_symbols(&mut self, symbols: &[Symbol]) {
        symbols.iter().for_each(|it| self.add_stored(&it.name, it.dtype, &it.shape));
    }

    /// Adds a declaration, if it is one of those.
    pub fn add_stored(&mut self, name: &str, dtype: DType, shape: &[u64]) {
        if shape == [0]
            && let Some((name, digits)) =
                name.strip_prefix(PREFIX).and_then(|it| it.rsplit_once('='))
            && let Ok(checksum) = u32::from_str_radix(digits, 16)
        {
            self.0.insert(name.to_owned(), Binding::Stored { dtype, checksum });
        }
    }

    /// What a program needs to remember these once it is stored.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.0.iter().filter_map(|(name, value)| {
            let (Binding::Bound(tensor) | Binding::Default(tensor)) = value else { return None };
            let name = format!("{PREFIX}{name}={:08x}", checksum(tensor));
            let role = Role::Constant(Some(Default::default()));
            Some(Symbol { name, role, dtype: tensor.dtype(), shape: vec![0], address: 0 })
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The offers that differ from a default, if there are any.
    pub fn replacements(&self, offers: &Offers) -> Result<Option<Inputs>> {
        let mut found = None;
        for (name, value) in &self.0 {
            let (Binding::Default(default), Some(offer)) = (value, offers.first(name)) else {
                continue;
            };
            let given = offer.read(default.dtype())?;
            if given != *default {
                found = Some(found.unwrap_or_else(Inputs::new).tensor(name, crate::Tensor(given)));
            }
        }
        Ok(found)
    }

    /// Refuses an offer of other values.
    pub fn check(&self, offers: &Offers) -> Result<()> {
        for (name, value) in &self.0 {
            for offer in offers.all(name) {
                let (fact, help) = match value {
                    Binding::Bound(own) if offer.read(own.dtype())? != *own => (
                        "decides shapes or is set by `-D`",
                        "import the model again with the new value",
                    ),
                    Binding::Default(own) if offer.read(own.dtype())? != *own => (
                        "replaces an initialiser",
                        "give one value for it, when the model is imported",
                    ),
                    &Binding::Stored { dtype, checksum: own }
                        if checksum(&offer.read(dtype)?) != own =>
                    {
                        ("is built into the program", "compile the source again with this `--in`")
                    }
                    _ => continue,
                };
                let message = format!("input `{name}` {fact}, and {offer} changes it");
                return Err(Error::advising(message, help));
            }
        }
        Ok(())
    }
}

fn checksum(tensor: &Tensor) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    tensor.shape().iter().for_each(|len| hasher.update(&len.to_le_bytes()));
    hasher.update(tensor.data());
    hasher.finalize()
}
