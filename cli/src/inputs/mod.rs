//! Where a program's inputs come from.
//!
//! Each input must come from exactly one place, with exactly its declared shape, and with values
//! that its declared type has.

mod built_in;
mod check;
mod declared;
mod names;
mod offers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tensim_isa::program::{Role, Symbol};

pub(crate) use self::built_in::BuiltIn;
pub(crate) use self::offers::Offers;
use crate::run::Value;
use crate::tensor::random;
use crate::text::list;
use crate::{Error, Program, Result, Source, Tensor};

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

    /// Gives one input.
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
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.given.iter().filter_map(|given| match given {
            Given::Tensor { .. } => None,
            Given::Entry { path, .. } | Given::File(path) => Some(path.as_path()),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.given.is_empty()
    }

    /// These, and then `others`.
    pub(crate) fn before(mut self, others: &Self) -> Self {
        self.given.extend(others.given.iter().cloned());
        self
    }

    /// Opens the files, but reads no values.
    pub(crate) fn open(&self) -> Result<Offers<'_>> {
        Offers::open(&self.given)
    }

    /// A value for each of the program's inputs, in the order of their names.
    pub(crate) fn resolve(&self, program: &Program) -> Result<Vec<Value>> {
        let offers = self.open_for(program)?;
        let mut values = BTreeMap::new();
        for (input @ Symbol { name, dtype, .. }, below) in inputs_of(program) {
            let value = match Vec::from_iter(offers.all(name))[..] {
                [] => random(self.seed.unwrap_or(0), input, below)?,
                [only] => only.read(*dtype)?,
                [first, second, ..] => {
                    let message =
                        format!("input `{name}` is given twice: by {first} and by {second}");
                    return Err(Error::input(message));
                }
            };
            values.insert(name.clone(), value);
        }
        Ok(Vec::from_iter(values))
    }

    /// All the values that are given for each input, in order, and the seed for the other inputs.
    pub(crate) fn series(&self, program: &Program) -> Result<(Series, u64)> {
        let (offers, mut series) = (self.open_for(program)?, Series::new());
        for (Symbol { name, dtype, .. }, _) in inputs_of(program) {
            for offer in offers.all(name) {
                series.entry(name.clone()).or_default().push(offer.read(*dtype)?);
            }
        }
        Ok((series, self.seed.unwrap_or(0)))
    }

    /// Checks that every input is given, or may be random.
    fn open_for(&self, program: &Program) -> Result<Offers<'_>> {
        let offers = self.open()?;
        offers.check(&program.source)?;
        let missing = missing(&offers, &program.source);
        if self.seed.is_none() && !missing.is_empty() {
            let help = "give each input with `--in`, or fill the rest with `--random SEED`";
            return Err(Error::advising(format!("no value is given for {}", list(missing)), help));
        }
        Ok(offers)
    }

    /// A sentence that names the random inputs, if there are some beside given ones.
    pub(crate) fn note_on_random(&self, source: &Source) -> Result<Option<String>> {
        let Some(seed) = self.seed.filter(|_| !self.is_empty()) else { return Ok(None) };
        let missing = missing(&self.open()?, source);
        let verb = if missing.len() == 1 { "is" } else { "are" };
        let note = format!("{} {verb} not given, and so random, from seed {seed}", list(&missing));
        Ok((!missing.is_empty()).then_some(note))
    }
}

/// Several values for each of some inputs.
pub(crate) type Series = BTreeMap<String, Vec<tensim_isa::Tensor>>;

/// Each with the bound on its values, if it holds indices.
fn inputs_of(program: &Program) -> impl Iterator<Item = (&Symbol, Option<u64>)> {
    program.code().symbols.iter().filter_map(|symbol| match symbol.role {
        Role::Input { below } => Some((symbol, below)),
        _ => None,
    })
}

fn missing<'a>(offers: &Offers, source: &'a Source) -> Vec<&'a str> {
    let names = source.inputs().into_iter().map(|input| input.name);
    names.filter(|name| offers.first(name).is_none()).collect()
}
