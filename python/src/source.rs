//! How a source is read and compiled, from the classes of `tensim._source`.

use std::path::PathBuf;

use pyo3::prelude::*;
use tensim::{CompileOptions, ImportOptions, Inputs, Plan, Precision};

use crate::error::{InputError, exception};

#[derive(FromPyObject)]
pub struct Source {
    pub path: PathBuf,
    /// Stands for the file, if it is given.
    pub text: Option<String>,
}

impl Source {
    pub fn import(&self, options: &ImportOptions) -> tensim::Result<tensim::Source> {
        match &self.text {
            Some(text) => tensim::Source::from_text(&self.path.to_string_lossy(), text, options),
            None => tensim::Source::open(&self.path, options),
        }
    }
}

#[derive(FromPyObject)]
pub struct Options {
    defines: Vec<(String, String)>,
    include_dirs: Vec<PathBuf>,
    optimize: bool,
    disable: Vec<String>,
    schedule: Option<PathBuf>,
    precision: Option<String>,
    plan: Option<PathBuf>,
}

impl Options {
    pub fn resolve(self, inputs: Inputs) -> PyResult<(ImportOptions, CompileOptions)> {
        let mut import = ImportOptions::default();
        (import.defines, import.include_dirs) = (self.defines, self.include_dirs);
        import.inputs = inputs;

        let mut compile =
            if self.optimize { CompileOptions::default() } else { CompileOptions::unoptimized() };
        compile.disabled_passes.extend(self.disable);
        compile.schedule = self.schedule;
        compile.plan = match (self.precision, self.plan) {
            (None, None) => None,
            (Some(name), None) => {
                let refuse =
                    |why| InputError::new_err(format!("`precision` is `{name}`, but {why}"));
                Some(Plan::uniform(name.parse::<Precision>().map_err(refuse)?))
            }
            (None, Some(path)) => Some(Plan::open(path).map_err(exception)?),
            (Some(_), Some(_)) => {
                return Err(InputError::new_err("give `precision` or `plan`, not both"));
            }
        };
        Ok((import, compile))
    }
}
