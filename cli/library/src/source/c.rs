//! C files: importing one for the accelerator, and writing it again with new regions.

use std::path::{Path, PathBuf};

use tensim_compiler::back;
use tensim_compiler::front::c::{File, Given, Options};
use tensim_diag::{FileId, Sources};
use tensim_isa::{DType, Number};

use super::{Content, Errors, Importer, SourceKind};
use crate::inputs::Binding;
use crate::{Diagnostic, Error, ImportOptions, Plan, Result};

type Diagnosed<T> = Result<T, tensim_diag::Diagnostic>;

/// A C file with its regions generated anew.
pub struct Translated {
    pub code: Vec<u8>,
    pub trees: String,
    pub warnings: Vec<Diagnostic>,
    pub headers: Vec<PathBuf>,
}

fn read(sources: &mut Sources, file: FileId, options: &ImportOptions) -> Diagnosed<File> {
    let switches = options.switches.iter().map(|name| (name.clone(), "1".into()));
    let defines: Vec<_> = switches.chain(options.defines.iter().cloned()).collect();
    File::read(sources, file, &Options { defines: &defines, include_dirs: &options.include_dirs })
}

pub(super) fn import(importer: &mut Importer, file: FileId) -> Result<Content, Errors> {
    let file = read(&mut importer.sources, file, importer.options)?;
    let (program, warnings) = file.raise(importer)?;
    importer.warnings = warnings;
    Ok(Content::Array(program))
}

impl Given for Importer<'_> {
    fn has(&self, name: &str) -> bool {
        self.offers.first(name).is_some()
    }

    fn size(&mut self, name: &str) -> Diagnosed<Option<i64>> {
        let error = tensim_diag::Diagnostic::error;
        let Some(offer) = self.offers.first(name) else { return Ok(None) };
        let tensor = offer.as_stored(DType::I64);
        let tensor = tensor.map_err(|cause| error(cause.diagnostics()[0].message().into()))?;
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        let numbers = tensor.bits().take(2).map(|bits| Number::from_bits(bits, dtype));
        let [Number::Int(value)] = numbers.collect::<Vec<_>>()[..] else {
            return Err(error(format!(
                "the size `{name}` must be one integer, not {dtype}{shape:?}"
            )));
        };
        self.built_in.add(Binding::Bound, [(name.into(), tensor)]);
        Ok(Some(value))
    }
}

pub fn translate(
    path: &Path,
    options: &ImportOptions,
    plan: Option<Plan>,
    optimise: bool,
) -> Result<Translated> {
    let (kind, name) = (SourceKind::of(path)?, path.display().to_string());
    if !kind.is_c() {
        return Err(kind.cannot(&name, "has no C to write and no schedule tree"));
    }
    let bytes = tensim_diag::read_file(path).map_err(|cause| Error::reading(path, cause))?;
    let text = tensim_diag::decode_text(&bytes).map_err(|cause| Error::reading(path, cause))?;
    let mut sources = Sources::default();
    let file = sources.add(name, &text);
    let plan = plan.map(|plan| plan.0).unwrap_or_default();
    let translation =
        read(&mut sources, file, options).and_then(|it| back::c::translate(&it, &plan, optimise));
    let located = |error| Error::located(error, &sources);
    let translation = translation.map_err(located)?;
    let code = translation.splice(&bytes, &sources.get(file).text).map_err(located)?;
    let warnings = Diagnostic::all(&translation.warnings, &sources);
    Ok(Translated { code, trees: translation.trees, warnings, headers: sources.paths })
}
