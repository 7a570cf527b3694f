//! How a source is read and compiled, from the classes of `tensim._source`.

use std::path::PathBuf;

use pyo3::prelude::*;
use tensim::{CompileOptions, Formats, ImportOptions, Inputs, Plan};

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
    /// The precision, the weights, the sparsity and the arithmetic.
    formats: [Option<String>; 4],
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
        let mut formats = Formats::default();
        for (key, value) in Formats::KEYS.into_iter().zip(self.formats) {
            let Some(value) = value else { continue };
            if self.plan.is_some() && key != "arithmetic" {
                return Err(InputError::new_err(format!("give `{key}` or `plan`, not both")));
            }
            let refuse = |why| InputError::new_err(format!("`{key}` is `{value}`, but {why}"));
            formats.set(key, &value).map_err(refuse)?;
        }
        compile.plan = Plan::asked_for(self.plan.as_deref(), formats).map_err(exception)?;
        Ok((import, compile))
    }
}
