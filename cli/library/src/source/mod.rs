//! Source files of every kind. Importing one does not depend on the machine, so a sweep does it once.

mod arr;
pub mod c;
pub mod hugging_face;
mod onnx;
mod several;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tensim_compiler::{array, front, tensor};
use tensim_diag::{FileId, Sources};

use self::hugging_face::Model;
pub use self::several::Foreign;
use crate::inputs::{BuiltIn, Offers};
use crate::text::{has_extension, list};
use crate::{Diagnostic, Error, Inputs, Result};

/// A kind of source file.
pub struct SourceKind {
    pub extension: &'static str,
    /// Completes "this file is".
    pub what: &'static str,
    pub level: Level,
    /// What starts a comment.
    pub comment: Option<&'static str>,
    /// Whether the command computes values without being asked to.
    values_by_default: bool,
    takes_defines: bool,
    import: Frontend,
}

/// Where a kind of source enters the compiler, which decides the options that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Array,
    Tensor,
    /// It needs no compiling.
    Program,
}

enum Frontend {
    Text(fn(&mut Importer, FileId) -> Result<Content, Errors>),
    Binary(fn(&mut Importer, Bytes) -> Result<Content>),
}

type Errors = Vec<tensim_diag::Diagnostic>;

/// What an importer reads from and adds to.
struct Importer<'a> {
    path: &'a Path,
    options: &'a ImportOptions,
    /// The inputs of `options`.
    offers: &'a Offers<'a>,
    sources: Sources,
    warnings: Vec<tensim_diag::Diagnostic>,
    built_in: BuiltIn,
    model: Option<Model>,
}

const KINDS: [&SourceKind; 8] = [&ARRAY, &C, &ONNX, &MODEL, &TOPOLOGY, &TENSOR, &ASSEMBLY, &BINARY];

const ARRAY: SourceKind = SourceKind {
    extension: "arr",
    what: "an array program",
    level: Level::Array,
    comment: Some("#"),
    values_by_default: true,
    takes_defines: true,
    import: Frontend::Text(arr::import),
};

const ONNX: SourceKind = SourceKind {
    extension: "onnx",
    what: "an ONNX model",
    level: Level::Array,
    comment: None,
    values_by_default: true,
    takes_defines: true,
    import: Frontend::Binary(onnx::import),
};

const MODEL: SourceKind = SourceKind {
    extension: "json",
    what: "a Hugging Face model",
    level: Level::Array,
    comment: None,
    values_by_default: true,
    takes_defines: true,
    import: Frontend::Binary(hugging_face::import),
};

const C: SourceKind = SourceKind {
    extension: "c",
    what: "C",
    level: Level::Array,
    comment: Some("//"),
    values_by_default: true,
    takes_defines: true,
    import: Frontend::Text(c::import),
};

const TOPOLOGY: SourceKind = SourceKind {
    extension: "csv",
    what: "a SCALE-Sim topology",
    level: Level::Array,
    comment: Some("#"),
    values_by_default: false,
    takes_defines: false,
    import: Frontend::Text(|importer, file| {
        let (program, warnings) = front::topology::parse(&importer.sources, file)?;
        importer.warnings = warnings;
        Ok(Content::Array(program))
    }),
};

const TENSOR: SourceKind = SourceKind {
    extension: "tir",
    what: "tensor IR",
    level: Level::Tensor,
    comment: Some("#"),
    values_by_default: true,
    takes_defines: true,
    import: Frontend::Text(|Importer { options, sources, built_in, .. }, file| {
        let program = front::tir::parse(sources, file, &options.defines)?;
        program.tensors.values().for_each(|it| built_in.add_stored(&it.name, it.dtype, &it.shape));
        Ok(Content::Tensor(program))
    }),
};

pub const ASSEMBLY: SourceKind = SourceKind {
    extension: "tasm",
    what: "assembly",
    level: Level::Program,
    comment: Some(";"),
    values_by_default: true,
    takes_defines: true,
    import: Frontend::Text(|Importer { options, sources, built_in, .. }, file| {
        let assembly = tensim_asm::assemble(sources, file, &options.defines)?;
        if assembly.program.code.is_empty() {
            let message = format!("{} has no instructions", sources.get(file).name);
            return Err(tensim_diag::Diagnostic::error(message).into());
        }
        built_in.add_symbols(&assembly.program.symbols);
        Ok(Content::Assembly(assembly))
    }),
};

pub const BINARY: SourceKind = SourceKind {
    extension: "tbin",
    what: "a binary program",
    level: Level::Program,
    comment: None,
    values_by_default: true,
    takes_defines: false,
    import: Frontend::Binary(|importer, bytes| {
        let program = match importer.options.timing_only {
            true => tensim_isa::Program::without_constants(bytes),
            false => tensim_isa::Program::from_bytes(bytes),
        };
        let program = program.map_err(|cause| Error::reading(importer.path, cause))?;
        importer.built_in.add_symbols(&program.symbols);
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
    #[doc(hidden)]
    pub switches: Vec<String>,
    /// No run will compute values, so a Hugging Face model is read as with `-D timing_only=true`, and
    /// the constants of a `.tbin` are not read at all.
    #[doc(hidden)]
    pub timing_only: bool,
    /// What a run will be given, from which a Hugging Face model learns that `past` is one of them.
    #[doc(hidden)]
    pub arguments: Vec<(String, i64)>,
}

/// An array program, C, an ONNX or Hugging Face model, a SCALE-Sim topology, tensor IR, assembly or
/// a `.tbin`, read and checked. Cloning shares it.
#[derive(Clone)]
pub struct Source(pub(crate) Arc<Imported>);

pub(crate) struct Imported {
    pub name: String,
    pub kind: &'static SourceKind,
    pub sources: Sources,
    pub content: Content,
    pub built_in: BuiltIn,
    pub model: Option<Model>,
    /// What it was imported from, and how.
    file: (PathBuf, Bytes),
    pub options: ImportOptions,
    warnings: Vec<Diagnostic>,
}

impl Source {
    /// Reads a file, whose extension gives its kind: `.arr`, `.c`, `.onnx`, `.csv`, `.tir`,
    /// `.tasm` or `.tbin`. A Hugging Face model is named by its folder or its `config.json`.
    pub fn open(path: impl AsRef<Path>, options: &ImportOptions) -> Result<Self> {
        SourceKind::of(path.as_ref())?.open(path.as_ref(), options)
    }

    /// Reads `text` as if it were the file `name`.
    pub fn from_text(name: &str, text: &str, options: &ImportOptions) -> Result<Self> {
        SourceKind::of(Path::new(name))?.read(name, text, options)
    }

    /// What it asks for that is not modelled.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.0.warnings
    }
}

#[doc(hidden)]
impl Source {
    /// The other files that it reads: imports, includes, headers and data.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.sources.paths.iter().map(PathBuf::as_path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.file.0
    }

    /// The same file again, with `inputs` in place of any that it was given under their names.
    pub(crate) fn reimport(&self, inputs: Inputs) -> Result<Self> {
        let Imported { kind, file: (path, bytes), options, .. } = &*self.0;
        let options = ImportOptions { inputs: inputs.before(&options.inputs), ..options.clone() };
        Ok(kind.import(path, bytes.clone(), &options)?.0)
    }

    pub fn kind(&self) -> &'static SourceKind {
        self.0.kind
    }

    /// Whether the command computes values without being asked to.
    pub fn values_by_default(&self) -> bool {
        self.kind().values_by_default && self.0.model.as_ref().is_none_or(|model| !model.is_bare)
    }

    /// The program in the array language that a Hugging Face model is read with.
    pub fn architecture(&self) -> Result<&str> {
        let model = self.0.model.as_ref().ok_or_else(|| self.cannot("has no architecture"))?;
        Ok(&self.0.sources.get(model.architecture).text)
    }

    pub fn needs_compiling(&self) -> bool {
        matches!(self.0.content, Content::Array(_) | Content::Tensor(_))
    }

    pub fn has_oracle(&self) -> bool {
        matches!(self.0.content, Content::Array(_))
    }

    /// What the import made of the file and all that it includes. A `.tbin` includes nothing.
    pub fn meaning(&self) -> Vec<u8> {
        match &self.0.content {
            // The array IR's text leaves out long constants, which an imported file may hold.
            Content::Array(array) if self.kind().extension == ARRAY.extension => {
                let sources = &self.0.sources;
                let imports = self.files().filter_map(|it| sources.find(&it.display().to_string()));
                imports.fold(array.to_string(), |all, file| all + &sources.get(file).text).into()
            }
            Content::Array(array) => array.to_string().into_bytes(),
            Content::Tensor(tensor) => tensor.to_string().into_bytes(),
            Content::Assembly(assembly) => assembly.program.to_bytes(),
            Content::Binary(_) => vec![],
        }
    }

    /// This source for timing only, so that compiling it converts and packs no weights. One that
    /// is shared already stays as it is.
    pub fn without_weights(mut self) -> Self {
        if let Some(Imported { content: Content::Array(program), .. }) = Arc::get_mut(&mut self.0) {
            drop_weights(program);
        }
        self
    }

    /// The error for something that was asked of the wrong kind of source.
    pub(crate) fn cannot(&self, consequence: &str) -> Error {
        self.kind().cannot(&self.0.name, consequence)
    }
}

pub(crate) fn drop_weights(program: &mut array::Program) {
    for array in program.arrays.values_mut() {
        if let array::Role::Constant(data) = &mut array.role {
            *data = None;
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.0.name).finish()
    }
}

impl SourceKind {
    pub(crate) fn has_independent_layers(&self) -> bool {
        self.extension == TOPOLOGY.extension
    }

    pub fn of(path: &Path) -> Result<&'static Self> {
        if path.is_dir() {
            let message = format!("{} is a folder without a model's config.json", path.display());
            let has_config = hugging_face::config_of(path).symlink_metadata().is_ok();
            return if has_config { Ok(&MODEL) } else { Err(Error::input(message)) };
        }
        KINDS.into_iter().find(|kind| has_extension(path, kind.extension)).ok_or_else(|| {
            Error::advising(
                format!("{} is not named as a source file", path.display()),
                Self::help(),
            )
        })
    }

    /// Whether a file that is met in a folder is a source. Most `.json` files are not.
    pub fn is_source(path: &Path) -> bool {
        Self::of(path).is_ok_and(|kind| !kind.is_model()) || hugging_face::is_config(path)
    }

    pub fn is_model(&self) -> bool {
        self.extension == MODEL.extension
    }

    pub fn is_c(&self) -> bool {
        self.extension == C.extension
    }

    pub fn help() -> String {
        let files = KINDS.into_iter().filter(|kind| !kind.is_model());
        format!(
            "the kinds of source are {}, and a Hugging Face model's folder or config.json",
            list(files.map(|kind| format!(".{}", kind.extension)))
        )
    }

    pub fn open(&'static self, path: &Path, options: &ImportOptions) -> Result<Source> {
        self.import_checked(path, self.bytes(path)?, options)
    }

    pub fn bytes(&self, path: &Path) -> Result<Bytes> {
        let path = &if self.is_model() { hugging_face::config_of(path) } else { path.to_owned() };
        let bytes = match self.import {
            Frontend::Text(_) => tensim_diag::read_file(path).map(Bytes::from),
            Frontend::Binary(_) => crate::tensor::map(path),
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
        let (source, offers) = self.import(path, bytes, options)?;
        offers.check(&source).map(|()| source)
    }

    /// It is for the caller to check that the inputs of `options`, which it gets open, suit the source.
    pub fn import<'a>(
        &'static self,
        path: &Path,
        bytes: Bytes,
        options: &'a ImportOptions,
    ) -> Result<(Source, Offers<'a>)> {
        let name = path.display().to_string();
        if let Some((define, _)) = options.defines.first().filter(|_| !self.takes_defines) {
            let error = self.objection(&name, "has nothing for `-D` to set");
            return Err(Error::unlocated(error.unused_define(define, [])));
        }
        if !self.is_c() {
            if let Some(switch) = options.switches.first() {
                return Err(
                    self.cannot(&name, &format!("needs a value, as in `-D {switch}=VALUE`"))
                );
            } else if !options.include_dirs.is_empty() {
                return Err(self.cannot(&name, "has no headers for `-I` to find"));
            }
        }
        let opened = options.inputs.open()?;
        let offers = &opened;
        let (sources, warnings, built_in, model) = Default::default();
        let mut importer = Importer { path, options, offers, sources, warnings, built_in, model };
        let unreadable = |cause| Error::reading(path, cause);
        let content = match self.import {
            Frontend::Binary(import) => import(&mut importer, bytes.clone())?,
            Frontend::Text(import) => {
                let text = tensim_diag::decode_text(&bytes).map_err(unreadable)?;
                let file = importer.sources.add(&name, &text);
                import(&mut importer, file)
                    .map_err(|errors| Error::located(errors, &importer.sources))?
            }
        };
        let Importer { mut sources, warnings, built_in, model, .. } = importer;
        sources.paths.extend(offers.shards());
        let warnings = Diagnostic::all(&warnings, &sources);
        let (kind, file, options) = (self, (path.to_owned(), bytes), options.clone());
        let imported =
            Imported { name, kind, sources, content, built_in, model, file, options, warnings };
        Ok((Source(Arc::new(imported)), opened))
    }

    pub fn cannot(&self, name: &str, consequence: &str) -> Error {
        Error::unlocated(self.objection(name, consequence))
    }

    fn objection(&self, name: &str, consequence: &str) -> tensim_diag::Diagnostic {
        tensim_diag::Diagnostic::error(format!("{name} is {}, so it {consequence}", self.what))
    }
}
