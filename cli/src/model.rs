//! What the import of an ONNX model needs from outside: the user's inputs, and external weights.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use bytes::Bytes;
use tensim_compiler::front::onnx::{self, Host, Model};
use tensim_diag::{Diagnostic, Sources};
use tensim_isa::{DType, Tensor};

use crate::{Error, ImportOptions, Inputs, Result, tensor};

/// Adds the paths of its external weights to `sources`.
pub fn import(
    path: &Path,
    bytes: Bytes,
    options: &ImportOptions,
    sources: &mut Sources,
) -> Result<Model> {
    let folder = Folder { model: path, inputs: &options.inputs, files: RefCell::default() };
    let name_file = |found: &mut Diagnostic| {
        found.message = format!("{}: {}", path.display(), found.message);
    };
    let imported = onnx::import(bytes, &options.defines, &folder);
    let files = folder.files.into_inner();
    sources.paths.extend(files.keys().map(|location| path.with_file_name(location)));
    let absent = files.iter().filter(|(_, file)| file.is_none()).map(|(location, _)| location);
    let absent = absent.map(|location| format!("its weights in `{location}` are absent"));
    match imported {
        Ok(mut model) => {
            let warn = |fact| Diagnostic::warning(format!("{fact}, so it can only be timed"));
            model.warnings.extend(absent.map(warn));
            model.warnings.iter_mut().for_each(name_file);
            Ok(model)
        }
        Err(mut errors) => {
            errors[0].help.extend(absent);
            errors.iter_mut().for_each(name_file);
            Err(Error::located(errors, sources))
        }
    }
}

struct Folder<'a> {
    model: &'a Path,
    inputs: &'a Inputs,
    /// Each file is mapped once, however many tensors it holds.
    files: RefCell<BTreeMap<String, Option<Bytes>>>,
}

impl Folder<'_> {
    /// Links may lead within the model's folder, or to where a link to the model itself leads, as
    /// they do in download caches.
    fn map(&self, location: &str) -> io::Result<Bytes> {
        let path = self.model.with_file_name(location).canonicalize()?;
        let folder = self.model.with_file_name(".").canonicalize()?;
        let is_beside = || {
            let real = self.model.canonicalize();
            real.is_ok_and(|real| real.parent() == path.parent())
        };
        if !(path.is_file() && (path.starts_with(folder) || is_beside())) {
            return Err(io::Error::other("it is not a file inside the model's folder"));
        }
        tensor::map(&path)
    }
}

impl Host for Folder<'_> {
    fn input(&self, name: &str, dtype: DType) -> Result<Option<Tensor>, String> {
        self.inputs.find(name, dtype).map_err(|error| error.diagnostics()[0].message().to_owned())
    }

    fn file(&self, location: &str) -> Result<Option<Bytes>, String> {
        if let Some(file) = self.files.borrow().get(location) {
            return Ok(file.clone());
        }
        let file = match self.map(location) {
            Ok(file) => Some(file),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(format!("cannot read `{location}`: {cause}")),
        };
        self.files.borrow_mut().insert(location.to_owned(), file.clone());
        Ok(file)
    }
}
