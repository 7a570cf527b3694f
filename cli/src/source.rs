//! Source files of every kind. Importing one does not depend on the machine, so a sweep does it once.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tensim_compiler::{array, front, tensor};
use tensim_diag::{FileId, Sources};

use crate::inputs::{BuiltIn, Offers};
use crate::text::{has_extension, list};
use crate::{Diagnostic, Error, Inputs, Result, model};

/// A kind of source file.
pub(crate) struct Kind {
    pub extension: &'static str,
    /// Completes "this file is".
    pub what: &'static str,
    /// What starts a comment.
    pub comment: Option<&'static str>,
    /// Whether the command computes values without being asked to.
    pub values_by_default: bool,
    takes_defines: bool,
    import: Import,
}

enum Import {
    Text(fn(&mut Context, FileId) -> Result<Content, Errors>),
    Binary(fn(&mut Context, Bytes) -> Result<Content>),
}

type Errors = Vec<tensim_diag::Diagnostic>;

/// What an importer reads from and adds to.
struct Context<'a> {
    path: &'a Path,
    options: &'a ImportOptions,
    /// The inputs of `options`.
    offers: &'a Offers<'a>,
    sources: Sources,
    warnings: Vec<tensim_diag::Diagnostic>,
    bound: Bound,
    built_in: BuiltIn,
}

/// The inputs whose values decide shapes.
pub(crate) type Bound = BTreeMap<String, tensim_isa::Tensor>;

const KINDS: [&Kind; 7] = [&ARRAY, &C, &ONNX, &TOPOLOGY, &TENSOR, &ASSEMBLY, &BINARY];

const ARRAY: Kind = Kind {
    extension: "arr",
    what: "an array program",
    comment: Some("#"),
    values_by_default: true,
    takes_defines: true,
    import: Import::Text(|Context { options, sources, .. }, file| {
        front::arr::parse(sources, file, &options.defines).map(Content::Array)
    }),
};

const ONNX: Kind = Kind {
    extension: "onnx",
    what: "an ONNX model",
    comment: None,
    values_by_default: true,
    takes_defines: true,
    import: Import::Binary(|context, bytes| {
        let Context { path, options, offers, sources, .. } = context;
        let model = model::import(path, bytes, &options.defines, offers, sources)?;
        (context.warnings, context.bound) = (model.warnings, model.bound);
        context.built_in.add_defaults(model.defaults);
        context.built_in.add_unread(model.unread);
        Ok(Content::Array(model.program))
    }),
};

pub(crate) const C: Kind = Kind {
    extension: "c",
    what: "C",
    comment: Some("//"),
    values_by_default: true,
    takes_defines: true,
    import: Import::Text(|Context { options, offers, sources, bound, warnings, .. }, file| {
        let (program, found) = crate::c::import(sources, file, options, offers, bound)?;
        *warnings = found;
        Ok(Content::Array(program))
    }),
};

const TOPOLOGY: Kind = Kind {
    extension: "csv",
    what: "a SCALE-Sim topology",
    comment: Some("#"),
    values_by_default: false,
    takes_defines: false,
    import: Import::Text(|context, file| {
        let (program, warnings) = front::topology::parse(&context.sources, file)?;
        context.warnings = warnings;
        Ok(Content::Array(program))
    }),
};

const TENSOR: Kind = Kind {
    extension: "tir",
    what: "tensor IR",
    comment: Some("#"),
    values_by_default: true,
    takes_defines: true,
    import: Import::Text(|Context { options, sources, built_in, .. }, file| {
        let program = front::tir::parse(sources, file, &options.defines)?;
        program.tensors.values().for_each(|it| built_in.add_stored(&it.name, it.dtype, &it.shape));
        Ok(Content::Tensor(program))
    }),
};

pub(crate) const ASSEMBLY: Kind = Kind {
    extension: "tasm",
    what: "assembly",
    comment: Some(";"),
    values_by_default: true,
    takes_defines: true,
    import: Import::Text(|Context { options, sources, built_in, .. }, file| {
        let assembly = tensim_asm::assemble(sources, file, &options.defines)?;
        if assembly.program.code.is_empty() {
            let message = format!("{} has no instructions", sources.get(file).name);
            return Err(tensim_diag::Diagnostic::error(message).into());
        }
        built_in.add_symbols(&assembly.program.symbols);
        Ok(Content::Assembly(assembly))
    }),
};

pub(crate) const BINARY: Kind = Kind {
    extension: "tbin",
    what: "a binary program",
    comment: None,
    values_by_default: true,
    takes_defines: false,
    import: Import::Binary(|context, bytes| {
        let program = tensim_isa::Program::from_bytes(bytes)
            .map_err(|cause| Error::reading(context.path, cause))?;
        context.built_in.add_symbols(&program.symbols);
        Ok(Content::Binary(program))
    }),
};

/// What a source is once it has been read.
pub(crate) enum Content {
    Array(array::Program),
    Tensor(tensor::Program),
    Assembly(tensim_asm::Assembly),
    Binary(tensim_isa::Program),
}

/// How a source is read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// Names and values, as for `-D`: each replaces that of a `param` or an `.equ`, or fixes a
    /// model's symbolic dimension. In C it is a macro, or else the value of an integer variable.
    pub defines: Vec<(String, String)>,
    /// Where a model finds its other dimensions, the values of inputs that decide shapes, and those
    /// that replace initialisers; and where C finds its other sizes. They must suit the source.
    pub inputs: Inputs,
    /// Folders to search for C's headers, as for `-I`.
    pub include_dirs: Vec<PathBuf>,
    /// C's macros that `-D` names without a value.
    pub(crate) switches: Vec<String>,
}

/// An array program, C, an ONNX model, a SCALE-Sim topology, tensor IR, assembly or a `.tbin`,
/// read and checked. Cloning shares it.
#[derive(Clone)]
pub struct Source(pub(crate) Arc<Imported>);

pub(crate) struct Imported {
    pub name: String,
    pub kind: &'static Kind,
    pub sources: Sources,
    pub content: Content,
    pub built_in: BuiltIn,
    /// What it was imported from, and how.
    file: (PathBuf, Bytes),
    pub options: ImportOptions,
    warnings: Vec<Diagnostic>,
}

impl Source {
    /// Reads a file, whose extension gives its kind: `.arr`, `.c`, `.onnx`, `.csv`, `.tir`,
    /// `.tasm` or `.tbin`.
    pub fn open(path: impl AsRef<Path>, options: &ImportOptions) -> Result<Self> {
        Kind::of(path.as_ref())?.open(path.as_ref(), options)
    }

    /// Reads `text` as if it were the file `name`.
    pub fn from_text(name: &str, text: &str, options: &ImportOptions) -> Result<Self> {
        Kind::of(Path::new(name))?.read(name, text, options)
    }

    /// What it asks for that is not modelled.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.0.warnings
    }

    /// The other files that it reads: includes, headers and data.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.sources.paths.iter().map(PathBuf::as_path)
    }

    /// The same file again, with `inputs` in place of any that it was given under their names.
    pub(crate) fn reimport(&self, inputs: Inputs) -> Result<Self> {
        let Imported { kind, file: (path, bytes), options, .. } = &*self.0;
        let options = ImportOptions { inputs: inputs.before(&options.inputs), ..options.clone() };
        kind.import(path, bytes.clone(), &options)
    }

    pub(crate) fn kind(&self) -> &'static Kind {
        self.0.kind
    }

    pub(crate) fn needs_compiling(&self) -> bool {
        matches!(self.0.content, Content::Array(_) | Content::Tensor(_))
    }

    pub(crate) fn has_oracle(&self) -> bool {
        matches!(self.0.content, Content::Array(_))
    }

    /// This source for timing only, so that compiling it converts and packs no weights. One that
    /// is shared already stays as it is.
    pub(crate) fn without_weights(mut self) -> Self {
        if let Some(Imported { content: Content::Array(program), .. }) = Arc::get_mut(&mut self.0) {
            for array in program.arrays.values_mut() {
                if let array::Role::Constant(data) = &mut array.role {
                    *data = None;
                }
            }
        }
        self
    }

    /// The error for something that was asked of the wrong kind of source.
    pub(crate) fn cannot(&self, consequence: &str) -> Error {
        self.kind().cannot(&self.0.name, consequence)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.0.name).finish()
    }
}

impl Kind {
    pub fn of(path: &Path) -> Result<&'static Self> {
        KINDS.into_iter().find(|kind| has_extension(path, kind.extension)).ok_or_else(|| {
            Error::advising(
                format!("{} is not named as a source file", path.display()),
                Self::help(),
            )
        })
    }

    pub fn help() -> String {
        format!(
            "the kinds of source are {}",
            list(KINDS.map(|kind| format!(".{}", kind.extension)))
        )
    }

    pub fn open(&'static self, path: &Path, options: &ImportOptions) -> Result<Source> {
        self.import_checked(path, self.bytes(path)?, options)
    }

    pub fn bytes(&self, path: &Path) -> Result<Bytes> {
        let bytes = match self.import {
            Import::Text(_) => tensim_diag::read_file(path).map(Bytes::from),
            Import::Binary(_) => crate::tensor::map(path),
        };
        bytes.map_err(|cause| Error::reading(path, cause))
    }

    pub fn read(&'static self, name: &str, text: &str, options: &ImportOptions) -> Result<Source> {
        self.import_checked(Path::new(name), Bytes::copy_from_slice(text.as_bytes()), options)
    }

    fn import_checked(
        &'static self,
        path: &Path,
        bytes: Bytes,
        options: &ImportOptions,
    ) -> Result<Source> {
        let source = self.import(path, bytes, options)?;
        options.inputs.open()?.check(&source)?;
        Ok(source)
    }

    /// It is for the caller to check that the inputs in `options` suit the source.
    pub fn import(
        &'static self,
        path: &Path,
        bytes: Bytes,
        options: &ImportOptions,
    ) -> Result<Source> {
        let name = path.display().to_string();
        if let Some((define, _)) = options.defines.first().filter(|_| !self.takes_defines) {
            let error = self.objection(&name, "has nothing for `-D` to set");
            return Err(Error::unlocated(error.unused_define(define, [])));
        }
        if self.extension != C.extension {
            if let Some(switch) = options.switches.first() {
                return Err(
                    self.cannot(&name, &format!("needs a value, as in `-D {switch}=VALUE`"))
                );
            } else if !options.include_dirs.is_empty() {
                return Err(self.cannot(&name, "has no headers for `-I` to find"));
            }
        }
        let offers = &options.inputs.open()?;
        let (sources, warnings, bound, built_in) = Default::default();
        let mut context = Context { path, options, offers, sources, warnings, bound, built_in };
        let unreadable = |cause| Error::reading(path, cause);
        let content = match self.import {
            Import::Binary(import) => import(&mut context, bytes.clone())?,
            Import::Text(import) => {
                let text = tensim_diag::decode_text(&bytes).map_err(unreadable)?;
                let file = context.sources.add(&name, &text);
                import(&mut context, file)
                    .map_err(|errors| Error::located(errors, &context.sources))?
            }
        };
        let Context { mut sources, warnings, bound, mut built_in, .. } = context;
        built_in.add_bound(bound);
        sources.paths.extend(offers.shards());
        let warnings = Diagnostic::all(&warnings, &sources);
        let (kind, file, options) = (self, (path.to_owned(), bytes), options.clone());
        let imported = Imported { name, kind, sources, content, built_in, file, options, warnings };
        Ok(Source(Arc::new(imported)))
    }

    pub fn cannot(&self, name: &str, consequence: &str) -> Error {
        Error::unlocated(self.objection(name, consequence))
    }

    fn objection(&self, name: &str, consequence: &str) -> tensim_diag::Diagnostic {
        tensim_diag::Diagnostic::error(format!("{name} is {}, so it {consequence}", self.what))
    }
}
