//! Where a program's inputs come from.
//!
//! Each input must come from exactly one place, with exactly its declared type and shape.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tensim_diag::Diagnostic;
use tensim_isa::program::{Role, Symbol};

use crate::source::Bound;
use crate::tensor::{TensorFile, random};
use crate::text::list;
use crate::{DType, Error, Result, Tensor};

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

    /// Gives every input whose name a `.npz`, `.safetensors` or `.pb` file holds.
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

    /// What is given for one input, before there is a program to check it against.
    pub(crate) fn find(&self, input: &str, dtype: DType) -> Result<Option<tensim_isa::Tensor>> {
        for given in &self.given {
            match given {
                Given::Tensor { name, tensor } if name == input => {
                    return Ok(Some(tensor.0.clone()));
                }
                Given::Entry { name, path, key } if name == input => {
                    return TensorFile::open(path)?.read(name, key.as_deref(), dtype).map(Some);
                }
                Given::File(path) => {
                    let mut file = TensorFile::open(path)?;
                    if file.keys().is_some_and(|keys| keys.iter().any(|key| key == input)) {
                        return file.read(input, Some(input), dtype).map(Some);
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// A value for each input among `symbols`. Those that are `built_in` may be given again, but
    /// only with the same values.
    pub(crate) fn resolve(
        &self,
        symbols: &[Symbol],
        built_in: &Bound,
    ) -> Result<BTreeMap<String, tensim_isa::Tensor>> {
        let declared = declared(symbols, built_in);
        let mut binder = Binder::new(&declared);
        self.given.iter().try_for_each(|given| binder.add(given))?;
        binder.drop_built_in(built_in)?;
        binder.finish(self.seed)
    }

    /// All the values that are given for each input, in order, and the seed for the other inputs.
    pub(crate) fn series(&self, symbols: &[Symbol], built_in: &Bound) -> Result<(Series, u64)> {
        let declared = declared(symbols, built_in);
        let (mut series, mut latest) = (Series::new(), Binder::new(&declared));
        for given in &self.given {
            let mut binder = Binder::new(&declared);
            binder.add(given)?;
            binder.drop_built_in(built_in)?;
            for (name, (tensor, _)) in &binder.bound {
                series.entry(name.clone()).or_default().push(tensor.clone());
            }
            latest.bound.extend(binder.bound);
        }
        latest.drop_built_in(built_in)?;
        latest.finish(self.seed)?;
        Ok((series, self.seed.unwrap_or(0)))
    }
}

/// The inputs among `symbols`, and those that are built in.
fn declared(symbols: &[Symbol], built_in: &Bound) -> Vec<Symbol> {
    let inputs = symbols.iter().filter(|symbol| matches!(symbol.role, Role::Input { .. }));
    let declare = |(name, tensor): (&String, &tensim_isa::Tensor)| {
        let (name, role) = (name.clone(), Role::Input { below: None });
        Symbol { name, role, dtype: tensor.dtype(), shape: tensor.shape().into(), address: 0 }
    };
    inputs.cloned().chain(built_in.iter().map(declare)).collect()
}

/// Several values for each of some inputs.
pub(crate) type Series = BTreeMap<String, Vec<tensim_isa::Tensor>>;

struct Binder<'a> {
    inputs: Vec<&'a Symbol>,
    /// Each tensor so far, and where it came from.
    bound: BTreeMap<String, (tensim_isa::Tensor, String)>,
}

impl<'a> Binder<'a> {
    fn new(inputs: &'a [Symbol]) -> Self {
        Self { inputs: inputs.iter().collect(), bound: BTreeMap::new() }
    }

    fn drop_built_in(&mut self, built_in: &Bound) -> Result<()> {
        for (name, value) in built_in {
            if let Some((_, origin)) = self.bound.remove(name).filter(|given| given.0 != *value) {
                let message = format!("input `{name}` decides shapes, and {origin} changes it");
                return Err(Error::advising(message, "import the model again with the new value"));
            }
        }
        self.inputs.retain(|input| !built_in.contains_key(&input.name));
        Ok(())
    }

    fn add(&mut self, given: &Given) -> Result<()> {
        match given {
            Given::Tensor { name, tensor } => {
                self.bind(self.input(name)?, tensor.0.clone(), "the given tensor".into())
            }
            Given::Entry { name, path, key } => {
                let input = self.input(name)?;
                let tensor = TensorFile::open(path)?.read(name, key.as_deref(), input.dtype)?;
                let key = key.as_ref().map_or(String::new(), |key| format!(":{key}"));
                self.bind(input, tensor, format!("{}{key}", path.display()))
            }
            Given::File(path) => self.bind_file(path),
        }
    }

    fn names(&self) -> impl Iterator<Item = &'a str> {
        self.inputs.iter().map(|input| input.name.as_str())
    }

    fn input(&self, name: &str) -> Result<&'a Symbol> {
        self.inputs.iter().copied().find(|input| input.name == name).ok_or_else(|| {
            let error = Diagnostic::error(format!("the program has no input `{name}`"));
            let inputs = format!("its inputs are {}", list(self.names()));
            Error::unlocated(error.suggest(name, self.names()).help(inputs))
        })
    }

    fn bind(&mut self, input: &Symbol, tensor: tensim_isa::Tensor, origin: String) -> Result<()> {
        let Symbol { name, dtype, shape, .. } = input;
        if let Some((_, first)) = self.bound.get(name) {
            return Err(Error::input(format!(
                "input `{name}` is given twice: by {first} and by {origin}"
            )));
        }
        if (tensor.dtype(), tensor.shape()) != (*dtype, shape) {
            let found = Tensor(tensor);
            return Err(Error::advising(
                format!("input `{name}` is declared {dtype}{shape:?}, but {origin} has {found:?}"),
                "inputs are never converted or reshaped: change the tensor or the declaration",
            ));
        }
        self.bound.insert(name.clone(), (tensor, origin));
        Ok(())
    }

    fn bind_file(&mut self, path: &Path) -> Result<()> {
        let (mut file, shown) = (TensorFile::open(path)?, path.display());
        let Some(keys) = file.keys() else {
            let name = self.names().next().unwrap_or("NAME");
            let help = format!("say which input it is, as in `--in {name}={shown}`");
            return Err(Error::advising(format!("the tensor in {shown} has no name"), help));
        };
        let held: Vec<_> =
            self.inputs.iter().copied().filter(|input| keys.contains(&input.name)).collect();
        if held.is_empty() {
            let error = Diagnostic::error(format!("{shown} holds none of the program's inputs"))
                .help(format!("it holds {}; the inputs are {}", list(keys), list(self.names())))
                .help(format!("`--in NAME={shown}:KEY` gives a tensor another name"));
            return Err(Error::unlocated(error));
        }
        held.into_iter().try_for_each(|input| {
            let tensor = file.read(&input.name, Some(&input.name), input.dtype)?;
            self.bind(input, tensor, shown.to_string())
        })
    }

    fn finish(self, seed: Option<u64>) -> Result<BTreeMap<String, tensim_isa::Tensor>> {
        let mut tensors: BTreeMap<_, _> =
            self.bound.into_iter().map(|(name, (tensor, _))| (name, tensor)).collect();
        let missing: Vec<_> =
            self.inputs.into_iter().filter(|input| !tensors.contains_key(&input.name)).collect();
        for input in &missing {
            let (Some(seed), Role::Input { below }) = (seed, &input.role) else {
                let names = list(missing.iter().map(|input| &input.name));
                let help = "give each input with `--in`, or fill the rest with `--random SEED`";
                return Err(Error::advising(format!("no value is given for {names}"), help));
            };
            tensors.insert(input.name.clone(), random(seed, input, *below)?);
        }
        Ok(tensors)
    }
}
