//! What the import of an ONNX model needs from outside: the user's inputs, and external weights.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensim_compiler::front::onnx::{self, Host};
use tensim_diag::Diagnostic;
use tensim_isa::{DType, Tensor};

use super::{Content, Importer};
use crate::inputs::{Binding, Offers};
use crate::{Error, Result, tensor};

pub(super) fn import(importer: &mut Importer, bytes: Bytes) -> Result<Content> {
    let Importer { path, options, offers, sources, warnings, built_in, .. } = importer;
    let (files, refusal) = Default::default();
    let folder = Folder { model: path, offers, files, refusal };
    let name_file = |found: &mut Diagnostic| {
        found.message = format!("{}: {}", path.display(), found.message);
    };
    let imported = onnx::import(bytes, &options.defines, &folder);
    let files = folder.files.into_inner();
    sources.paths.extend(files.keys().map(|location| path.with_file_name(location)));
    let absent = files.iter().filter(|(_, file)| file.is_none()).map(|(location, _)| location);
    let absent = absent.map(|location| format!("its weights in `{location}` are absent"));
    match imported {
        Ok(model) => {
            let warn = |fact| Diagnostic::warning(format!("{fact}, so it can only be timed"));
            warnings.extend(model.warnings.into_iter().chain(absent.map(warn)));
            warnings.iter_mut().for_each(name_file);
            built_in.add(Binding::Default, model.defaults);
            built_in.add(|()| Binding::Unread, model.unread.into_iter().map(|name| (name, ())));
            built_in.add(Binding::Bound, model.bound);
            Ok(Content::Array(model.program))
        }
        Err(mut errors) => {
            let is_the_cause = |it: &Error| errors[0].message == it.diagnostics()[0].message();
            if let Some(refusal) = folder.refusal.into_inner().filter(is_the_cause) {
                return Err(refusal);
            }
            errors[0].help.extend(absent);
            errors.iter_mut().for_each(name_file);
            Err(Error::located(errors, sources))
        }
    }
}

struct Folder<'a> {
    model: &'a Path,
    offers: &'a Offers<'a>,
    /// Each file is mapped once, however many tensors it holds.
    files: RefCell<BTreeMap<String, Option<Bytes>>>,
    /// The latest error in a given tensor. The importer passes on only its message.
    refusal: RefCell<Option<Error>>,
}

impl Folder<'_> {
    /// Links may lead within the model's folder, to where a link to the model itself leads, or into
    /// the download cache that holds the model.
    fn map(&self, location: &str) -> io::Result<Bytes> {
        let path = self.model.with_file_name(location).canonicalize()?;
        let folder = self.model.with_file_name(".").canonicalize()?;
        let real = self.model.canonicalize().ok();
        let real_folder = real.as_deref().and_then(Path::parent);
        let mut blobs = real_folder.into_iter().chain([&*folder]).flat_map(blob_folders);
        let is_allowed = path.starts_with(&folder)
            || real_folder == path.parent()
            || blobs.any(|blobs| path.starts_with(blobs));
        if !(path.is_file() && is_allowed) {
            return Err(io::Error::other("it is not a file inside the model's folder"));
        }
        tensor::map(&path)
    }

    fn cause(&self, error: Error) -> String {
        self.refusal.borrow_mut().insert(error).diagnostics()[0].message().to_owned()
    }
}

/// Where Hugging Face's cache keeps the files of `folder`, if that is in it. The files under
/// `CACHE/models--OWNER--NAME/snapshots/REVISION` are links into the repository's own `blobs`,
/// whose large files are links again, to `CACHE/blobs/<2 hex>/<hash>`.
///
/// `folder` has no links in it, and none are followed here: a `blobs` that is a link leads out.
fn blob_folders(folder: &Path) -> Vec<PathBuf> {
    fn name(path: &Path) -> &str {
        path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }
    let is_repository = |path: &&Path| {
        let kind = name(path).split_once("--").map(|(kind, _)| kind);
        matches!(kind, Some("models" | "datasets" | "spaces" | "kernels"))
    };
    let parts = folder.ancestors().filter(|part| matches!(name(part), "snapshots" | "blobs"));
    // The outermost, since a repository may have folders of any name.
    if let Some(repository) = parts.filter_map(Path::parent).filter(is_repository).last() {
        return repository.ancestors().take(2).map(|owner| owner.join("blobs")).collect();
    }
    let is_prefix = name(folder).len() == 2 && u8::from_str_radix(name(folder), 16).is_ok();
    Vec::from_iter(
        folder.parent().filter(|it| is_prefix && name(it) == "blobs").map(Path::to_owned),
    )
}

impl Host for Folder<'_> {
    fn shape(&self, name: &str) -> Result<Option<Vec<u64>>, String> {
        let shape = self.offers.first(name).map(|offer| offer.shape());
        shape.transpose().map_err(|error| self.cause(error))
    }

    fn input(&self, name: &str, dtype: DType) -> Result<Option<Tensor>, String> {
        let tensor = self.offers.first(name).map(|offer| offer.read(dtype));
        tensor.transpose().map_err(|error| self.cause(error))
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
