//! What a run's outputs are held to: the tensors of a file, or what another source computes.

mod oracle;

use std::collections::BTreeMap;
use std::path::Path;

use self::oracle::Oracle;
use crate::run::NamedTensor;
use crate::tensor::{TensorFile, Tolerance, convert_exactly, mismatch, stands_for};
use crate::{Diagnostic, Error, ImportOptions, Inputs, Machine, Result, RunOptions};
use crate::{Source, Tensor};

/// A source to run, with the inputs that are meant for it and what it should give.
pub struct Subject {
    pub source: Source,
    pub inputs: Inputs,
    pub expectation: Option<Expectation>,
}

pub struct Expectation {
    reference: Reference,
    /// Without one, the types and all the bits must agree.
    pub tolerance: Option<Tolerance>,
    /// How messages name the reference.
    name: String,
}

enum Reference {
    /// With the outputs and states to compare, and the key of each.
    File(TensorFile, BTreeMap<String, Option<String>>),
    Oracle(Oracle),
}

impl Subject {
    /// A source of which nothing is expected.
    pub fn open(path: &Path, options: &ImportOptions) -> Result<Self> {
        let source = Source::open(path, options)?;
        Ok(Self { source, inputs: options.inputs.clone(), expectation: None })
    }

    /// A source whose outputs should be the tensors of their names in `file`. So should those
    /// of its states that the file holds.
    pub fn expecting(path: &Path, options: &ImportOptions, file: &Path) -> Result<Self> {
        let subject = Self::open(path, options)?;
        let (name, file) = (file.display().to_string(), TensorFile::open(file)?);
        // A tensor that is missing should be told before a long run.
        let (mut compared, states) = (subject.source.outputs(), subject.source.states());
        let is_held = |name| file.keys().is_some_and(|keys| keys.iter().any(|key| key == name));
        compared.extend(states.iter().filter(|state| is_held(state.name)));
        if compared.is_empty() {
            compared = states;
        }
        let mut keys = BTreeMap::new();
        for tensor in &compared {
            let key = key(tensor.name, compared.len());
            file.shape(tensor.name, key)?;
            keys.insert(tensor.name.into(), key.map(String::from));
        }
        if keys.is_empty() {
            return Err(Error::input(format!("{} has no outputs to compare", path.display())));
        }
        let reference = Reference::File(file, keys);
        let expectation = Expectation { reference, tolerance: None, name };
        Ok(Self { expectation: Some(expectation), ..subject })
    }

    /// A source that should give what the source `oracle` does. They share the options.
    pub fn with_oracle(path: &Path, options: &ImportOptions, oracle: &Path) -> Result<Self> {
        let [source, oracle] = Source::open_pair([path, oracle], options)?;
        Self::judged_by(source, oracle, &options.inputs)
    }

    /// `source` should give what `oracle` does, from the same `inputs`.
    pub fn judged_by(source: Source, oracle: Source, inputs: &Inputs) -> Result<Self> {
        let name = oracle.0.name.clone();
        let reference = Reference::Oracle(Oracle::new(oracle, &source, inputs)?);
        let expectation = Some(Expectation { reference, tolerance: None, name });
        Ok(Self { inputs: inputs.read_by(&source)?, source, expectation })
    }

    /// What was read, apart from the source's own file.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let expected = self.expectation.iter().flat_map(Expectation::files);
        self.source.files().chain(expected)
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        let oracle = match &self.expectation {
            Some(Expectation { reference: Reference::Oracle(oracle), .. }) => {
                oracle.warnings(&self.source)
            }
            _ => vec![],
        };
        [self.source.warnings(), &oracle].concat()
    }
}

/// A lone output is compared with a file's only tensor, whatever that is called.
fn key(name: &str, outputs: usize) -> Option<&str> {
    (outputs > 1).then_some(name)
}

impl Expectation {
    fn files(&self) -> Vec<&Path> {
        match &self.reference {
            Reference::File(file, _) => file.shards().chain([file.path()]).collect(),
            Reference::Oracle(oracle) => oracle.files().collect(),
        }
    }

    /// Shortens the reference's name in messages to its path from `folder`.
    pub fn relative_to(&mut self, folder: &Path) {
        if let Ok(path) = Path::new(&self.name).strip_prefix(folder) {
            self.name = path.display().to_string();
        }
    }

    /// One error for each output that differs, of a run that was given `values`.
    pub fn differences(
        &self,
        outputs: &BTreeMap<String, Tensor>,
        machine: &Machine,
        values: &[NamedTensor],
        options: &RunOptions,
    ) -> Result<Vec<Diagnostic>> {
        let expected = match &self.reference {
            Reference::Oracle(oracle) => oracle.compute(machine, values, options)?,
            Reference::File(file, keys) => {
                let read = |(name, actual): (&String, &Tensor)| {
                    let stored = file.read(name, keys[name].as_deref(), actual.dtype())?;
                    let packed = stands_for(stored.dtype(), actual.dtype())
                        .then(|| convert_exactly(name, &stored, actual.dtype()).ok());
                    Ok((name.clone(), packed.flatten().unwrap_or(stored)))
                };
                outputs.iter().filter(|it| self.covers(it.0)).map(read).collect::<Result<_>>()?
            }
        };
        let error = tensim_diag::Diagnostic::error;
        let compare = |(name, expected): (&String, _)| match outputs.get(name) {
            Some(actual) => {
                mismatch(name, &actual.0, (&self.name, expected), self.tolerance).map(error)
            }
            None => {
                let message =
                    format!("{} has the output `{name}`, but the program has not", self.name);
                Some(error(message).suggest(name, outputs.keys().map(String::as_str)))
            }
        };
        Ok(expected.iter().filter_map(compare).map(|it| Diagnostic::unlocated(&it)).collect())
    }

    /// Whether it has something to compare with the output `name`.
    pub fn covers(&self, name: &str) -> bool {
        match &self.reference {
            Reference::File(_, keys) => keys.contains_key(name),
            Reference::Oracle(oracle) => oracle.has_output(name),
        }
    }

    /// What to say if there are no differences.
    pub fn agreement(&self) -> String {
        let how = if self.tolerance.is_some() { "within the tolerance" } else { "bit for bit" };
        format!("the outputs agree with {} {how}", self.name)
    }
}
