//! Evaluates the syntax tree into the builder.
//!
//! Only a statement writes an array, and a function writes only its own, so nothing changes under
//! an expression that is half evaluated. A statement that fails leaves its name [`Meaning::Broken`],
//! and later uses of that name fail without a word.

mod argument;
mod assign;
mod builtins;
mod call;
mod control;
mod expr;
mod item;
mod library;
mod module;
mod region;
mod scope;
mod statement;
mod subscript;

use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::{Diagnostic, FileId, Span};

pub use self::item::Item;
pub use self::library::Library;
use self::module::Modules;
use self::region::Region;
use self::scope::Frame;
use super::Architecture;
use super::ast::{Exprs, Function, Stmt, StmtKind};
use super::syntax::MAX_ERRORS;
use crate::array::Builder;
use crate::front::failure::{Failure, Result, error, fail};

struct Lowering<'a> {
    exprs: &'a Exprs<'a>,
    /// The library's files, as against the user's.
    provided: FxHashSet<FileId>,
    /// Of several for one name, the last counts.
    defines: Vec<&'a (String, String)>,
    modules: Modules,
    builder: Builder,
    library: FxHashMap<&'a str, &'a Function<'a>>,
    functions: FxHashMap<&'a str, &'a Function<'a>>,
    /// The program's, then one for each call in progress.
    frames: Vec<Frame<'a>>,
    /// The region in force, moved by any `@` being evaluated.
    region: Option<Region>,
    /// How many expressions and blocks are being evaluated, one inside another.
    depth: usize,
    /// How many of those are branches of an `if`, or modules.
    branches: usize,
    /// How many expressions have been evaluated inside functions and modules.
    inlined: usize,
    errors: Vec<Diagnostic>,
}

impl<'a> Lowering<'a> {
    fn new(exprs: &'a Exprs<'a>, library: &'a [Stmt<'a>], builder: Builder) -> Self {
        Self {
            exprs,
            provided: library.iter().map(|statement| statement.span.file).collect(),
            defines: vec![],
            modules: Modules::default(),
            builder,
            library: functions(library, &mut vec![]),
            functions: FxHashMap::default(),
            frames: vec![Frame::default()],
            region: None,
            depth: 0,
            branches: 0,
            inlined: 0,
            errors: vec![],
        }
    }

    fn is_users(&self, span: Span) -> bool {
        !self.provided.contains(&span.file)
    }
}

pub fn lower<'a>(
    exprs: &'a Exprs<'a>,
    library: &'a [Stmt<'a>],
    program: &'a [Stmt<'a>],
    defines: &'a [(String, String)],
    settings: &'a [(String, String)],
) -> std::result::Result<Architecture, Vec<Diagnostic>> {
    let mut lowering = Lowering::new(exprs, library, Builder::default());
    lowering.defines = settings.iter().chain(defines).collect();
    lowering.errors = unused_defines(program, defines);
    lowering.functions = functions(program, &mut lowering.errors);
    if let Err(Failure(Some(error))) = lowering.block(program, &[]) {
        lowering.errors.push(*error);
    }
    lowering.errors.truncate(MAX_ERRORS);
    if !lowering.errors.is_empty() {
        return Err(lowering.errors);
    }
    Ok(Architecture { program: lowering.builder.finish(), learned: lowering.modules.learned })
}

fn functions<'a>(
    program: &'a [Stmt<'a>],
    errors: &mut Vec<Diagnostic>,
) -> FxHashMap<&'a str, &'a Function<'a>> {
    let mut functions = FxHashMap::default();
    for statement in program {
        if let StmtKind::Function(function) = &statement.kind
            && let Some(first) = functions.insert(function.name.text, function)
        {
            errors.push(scope::redefined(function.name, first.name.span));
        }
    }
    functions
}

fn unused_defines(program: &[Stmt<'_>], defines: &[(String, String)]) -> Vec<Diagnostic> {
    let params = program.iter().flat_map(|statement| match &statement.kind {
        StmtKind::Params(params) => params.iter().map(|(name, _)| name.text).collect(),
        StmtKind::Args(names, _) => names.iter().map(|name| name.text).collect(),
        _ => vec![],
    });
    let params: Vec<&str> = params.collect();
    crate::front::unused_defines(&params, defines)
}
