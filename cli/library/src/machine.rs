//! The machine that programs are compiled for and run on.

use std::path::{Path, PathBuf};

use tensim_diag::Sources;
use tensim_isa::machine::Loaded;

use crate::text::has_extension;
use crate::{Diagnostic, Error, Result};

/// An accelerator. The default is the preset `typical`.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    #[doc(hidden)]
    pub inner: tensim_isa::Machine,
    /// All that [`Machine::with`] has applied, in order.
    pub(crate) overrides: Vec<String>,
    warnings: Vec<Diagnostic>,
    files: Vec<PathBuf>,
}

impl Machine {
    /// Loads a preset by its name, a YAML file, or a SCALE-Sim `.cfg` file.
    pub fn load(name_or_path: impl AsRef<Path>) -> Result<Self> {
        let path = name_or_path.as_ref();
        let mut sources = Sources::default();
        let loaded = if has_extension(path, "cfg") {
            sources.read(path).and_then(|file| tensim_isa::Machine::from_scalesim(&sources, file))
        } else {
            tensim_isa::Machine::load(&path.to_string_lossy(), &mut sources)
        };
        Self::of(loaded, sources)
    }

    /// Reads `text` as if it were the machine file `name`.
    pub fn from_yaml(name: &str, text: &str) -> Result<Self> {
        let mut sources = Sources::default();
        Self::of(tensim_isa::Machine::read(sources.add(name, text), &mut sources), sources)
    }

    fn of(loaded: Result<Loaded, tensim_diag::Diagnostic>, sources: Sources) -> Result<Self> {
        let (inner, warnings) = loaded.map_err(|error| Error::located(error, &sources))?;
        let warnings = Diagnostic::all(&warnings, &sources);
        Ok(Self { inner, overrides: vec![], warnings, files: sources.paths })
    }

    /// This machine with overrides such as `nbin.size=64KiB`, as `--set` takes them. One that has
    /// no effect, such as `dram.channels` on the ideal device, is an error.
    pub fn with(&self, overrides: &[impl AsRef<str>]) -> Result<Self> {
        let inner = self.inner.with(overrides).map_err(Error::unlocated)?;
        let mut changed = Self { inner, ..self.clone() };
        changed.overrides.extend(overrides.iter().map(|text| text.as_ref().to_owned()));
        Ok(changed)
    }

    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// A machine file with every key, which loads as this machine.
    pub fn to_yaml(&self) -> String {
        self.inner.to_yaml()
    }

    /// What its file asks for that is not modelled.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Its file, and those that it extends.
    #[doc(hidden)]
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path)
    }
}
