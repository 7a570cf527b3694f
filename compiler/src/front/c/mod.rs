//! C: the regions between `#pragma scop` and `#pragma endscop`, as docs/c.md describes them.
//!
//! A file is [`preprocess`]ed and [`parse`]d, and each region becomes a polyhedral model, a
//! [`scop`], whose [`dependence`]s isl finds. From there [`raise`] makes array IR for the
//! accelerator, starting from the values that the [`prelude`] gives, and the
//! [C back end](crate::back::c) makes C again.

pub(crate) mod affine;
pub(crate) mod ast;
mod defines;
pub(crate) mod dependence;
mod evaluate;
pub(crate) mod expr;
pub(crate) mod extract;
pub(crate) mod isl;
pub(crate) mod lex;
mod parse;
mod prelude;
mod preprocess;
mod raise;
pub(crate) mod scop;

use std::collections::BTreeMap;
use std::path::PathBuf;

use tensim_diag::{Diagnostic, FileId, Sources, Span};

use self::ast::{Unit, VarId};
use self::parse::Parser;
use self::preprocess::Preprocessor;
use crate::array::Program;

pub(crate) type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// What the preprocessor is told.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// Macros, but for those that name an integer variable: they fix its value.
    pub defines: &'a [(String, String)],
    pub include_dirs: &'a [PathBuf],
}

/// The tensors that the user gives, by name.
pub trait Given {
    fn has(&self, name: &str) -> bool;
    /// The value of an integer, which becomes part of the program.
    fn size(&mut self, name: &str) -> Result<Option<i64>>;
}

/// A C file that has been read.
#[derive(Debug)]
pub struct File {
    pub(crate) unit: Unit,
    /// The variables that `-D` fixes.
    pub(crate) defined: BTreeMap<VarId, i64>,
    pub(crate) preprocessor: Preprocessor,
    /// What follows each of the other `-D`.
    pub(crate) macros: Vec<String>,
}

impl File {
    /// Adds the paths of its headers to `sources`.
    pub fn read(sources: &mut Sources, file: FileId, options: &Options) -> Result<Self> {
        let (source, include_dirs) = (sources.get(file).clone(), options.include_dirs.to_vec());
        let preprocessor = Preprocessor { source, file, include_dirs };
        let numbers = defines::numbers(&preprocessor, options.defines)?;
        let sizes = &numbers.sizes;
        let macros = options.defines.iter().filter(|(name, _)| !sizes.contains_key(&**name));
        let macros: Vec<_> = macros.map(|(name, value)| format!("{name}={value}")).collect();
        let preprocessed = preprocessor.run(&macros, &[])?;
        preprocessed.failure.map_or(Ok(()), Err)?;
        let lexed = lex::lex(&preprocessed.text);
        let mut parser = Parser::new(&lexed, &preprocessor);
        let mut defined = BTreeMap::new();
        while parser.find_region()? {
            let variable = |(name, value): (&&str, &i64)| Some((parser.size(name)?, *value));
            defined.extend(sizes.iter().filter_map(variable));
            parser.region()?;
        }
        if parser.unit.regions.is_empty() {
            let error = Diagnostic::error("the file has no region").at(Span::new(file, 0..0));
            return Err(error.help("put `#pragma scop` and `#pragma endscop` around the loops"));
        }
        defines::check(&preprocessor, options.defines, &numbers, &lexed)?;
        sources.paths.extend(lexed.headers.keys().map(PathBuf::from));
        Ok(Self { unit: parser.finish(), defined, preprocessor, macros })
    }

    /// The file's region as array IR, with its warnings.
    pub fn raise(&self, given: &mut dyn Given) -> Result<(Program, Vec<Diagnostic>)> {
        if let Some(second) = self.unit.regions.get(1) {
            let error = Diagnostic::error("the accelerator runs one region, and this is a second");
            return Err(error.at(second.span).help("`--emit c` takes any number"));
        }
        let region = &self.unit.regions[0];
        raise::raise(&self.unit, region, &self.defined, given)
            .map_err(|error| located(error, region.span))
    }
}

/// Gives an error that has no place of its own that of its region.
pub(crate) fn located(error: Diagnostic, region: Span) -> Diagnostic {
    if error.labels.is_empty() { error.at(region) } else { error }
}
