//! The tensor IR as a language, as docs/tensor-ir.md describes it.
//!
//! Names, constants and the forms of instructions are checked here, and procedures are inlined.
//! What depends on the machine or on loop variables is left to [`crate::tensor::verify`].

mod ast;
mod cores;
mod declare;
mod expression;
mod lexer;
mod lower;
mod operation;
mod tile;

use lalrpop_util::lalrpop_mod;
use tensim_diag::{Diagnostic, FileId, Sources};

use self::ast::Tree;
use super::arr::{MAX_ERRORS, unexpected};
use crate::tensor::Program;

lalrpop_mod!(
    #[allow(clippy::all)]
    grammar,
    "/front/tir/grammar.rs"
);

/// Reads a program. Each of `defines` gives a `param` another value.
pub fn parse(
    sources: &Sources,
    file: FileId,
    defines: &[(String, String)],
) -> Result<Program, Vec<Diagnostic>> {
    let read = || {
        let tokens = lexer::lex(file, &sources.get(file).text)?.into_iter().map(Ok);
        let (mut tree, mut errors) = (Tree::new(file), vec![]);
        let top = grammar::ProgramParser::new().parse(&mut tree, &mut errors, tokens);
        match top {
            Ok(top) if errors.is_empty() && tree.blocks[top].is_empty() => {
                let message = format!("{} has no statements", sources.get(file).name);
                Err(Diagnostic::error(message).into())
            }
            Ok(top) if errors.is_empty() => lower::lower(&tree, top, defines),
            _ => Err(errors.into_iter().chain(top.err()).map(|e| unexpected(file, e)).collect()),
        }
    };
    read().map_err(|errors: Vec<_>| errors.into_iter().take(MAX_ERRORS).collect())
}
