//! The array language, as docs/array-language.md describes it.
//!
//! There is no separate type checker: [`lower`] evaluates the syntax tree, with functions inlined,
//! and the builder refuses what does not fit.

mod ast;
mod import;
mod lexer;
mod lower;
mod returns;
mod syntax;
#[cfg(test)]
mod tests;

use tensim_diag::{Diagnostic, FileId, Sources, Span};

// `.tir` has the same tokens, brackets and wording of syntax errors.
pub(super) use self::lexer::{Lexed, Token, group, parse_number};
pub(super) use self::lower::{Item, Library};
pub(super) use self::syntax::{MAX_ERRORS, unexpected};
use crate::array::Program;

const LIBRARY: &str = include_str!("library.arr");

/// A program, and which of its inputs are declared `learned`.
pub struct Architecture {
    pub program: Program,
    pub learned: Vec<String>,
}

/// Reads a program, and adds the files that it imports to `sources`. Each of `defines` gives a `param` another value.
pub fn parse(
    sources: &mut Sources,
    file: FileId,
    defines: &[(String, String)],
) -> Result<Program, Vec<Diagnostic>> {
    parse_architecture(sources, file, defines, &[]).map(|it| it.program)
}

/// Like [`parse`]. `settings` yield to `defines`, and one that names no `param` is no error.
pub fn parse_architecture(
    sources: &mut Sources,
    file: FileId,
    defines: &[(String, String)],
    settings: &[(String, String)],
) -> Result<Architecture, Vec<Diagnostic>> {
    let name = "<standard library>";
    let library = sources.find(name).unwrap_or_else(|| sources.add(name, LIBRARY));
    let imports = import::Imports::read(sources, file)?;
    let mut exprs = ast::Exprs::new();
    let library = syntax::parse(sources, library, &mut exprs)?;
    let program = imports.parse(sources, file, &mut exprs)?;
    let lowered = lower::lower(&exprs, &library, &program, defines, settings)?;
    if lowered.program.arrays.values().all(|array| !array.role.is_result()) {
        let error = Diagnostic::error("the program has no `output`").at(Span::new(file, 0..0));
        return Err(error.help("declare one, as in `output y: f32[8]`").into());
    }
    Ok(lowered)
}
