//! `import`: a file's statements stand in place of the first `import` of it.
//!
//! A syntax tree borrows the text of every file, so all are read before any is parsed for good.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::{Diagnostic, FileId, Sources, Span};

use super::ast::{Exprs, Stmt, StmtKind};
use super::syntax;
use crate::front::failure::error;

const MAX_DEPTH: usize = 64;

type Result<T> = std::result::Result<T, Vec<Diagnostic>>;

/// The files of a program.
#[derive(Default)]
pub struct Imports {
    /// What each `import` brings in. One of a file that is there already has no entry.
    files: FxHashMap<Span, FileId>,
    seen: FxHashSet<PathBuf>,
    /// The files that are being read, each with the `import` that leads to the next.
    open: Vec<(PathBuf, Span)>,
}

impl Imports {
    /// Adds to `sources` all that `file` imports, directly or not.
    pub fn read(sources: &mut Sources, file: FileId) -> Result<Self> {
        let mut imports = Self::default();
        imports.follow(sources, file)?;
        Ok(imports)
    }

    fn follow(&mut self, sources: &mut Sources, file: FileId) -> Result<()> {
        let importer = PathBuf::from(&sources.get(file).name);
        for (name, span) in named(sources, file)? {
            let path = importer.parent().unwrap_or(Path::new("")).join(name);
            self.open.push((identity(&importer), span));
            self.refuse_cycle(&path, span)?;
            if self.seen.insert(identity(&path)) {
                if self.open.len() > MAX_DEPTH {
                    let message = format!("imports nest more than {MAX_DEPTH} deep");
                    return Err(error(span, message).into());
                }
                let imported = sources.read(&path).map_err(|error| error.at(span))?;
                self.files.insert(span, imported);
                self.follow(sources, imported)?;
            }
            self.open.pop();
        }
        Ok(())
    }

    fn refuse_cycle(&self, path: &Path, span: Span) -> Result<()> {
        let wanted = identity(path);
        let Some(first) = self.open.iter().position(|open| open.0 == wanted) else { return Ok(()) };
        let cycle = error(span, format!("{} imports itself", path.display()));
        let steps = self.open[first..self.open.len() - 1].iter();
        Err(steps.fold(cycle, |cycle, step| cycle.label(step.1, "through this import")).into())
    }

    /// The statements of `file`, with those that it imports among them.
    pub fn parse<'a>(
        &self,
        sources: &'a Sources,
        file: FileId,
        exprs: &mut Exprs<'a>,
    ) -> Result<Vec<Stmt<'a>>> {
        let mut program = vec![];
        for statement in syntax::parse(sources, file, exprs)? {
            let StmtKind::Import(path) = &statement.kind else {
                program.push(statement);
                continue;
            };
            if let Some(&imported) = self.files.get(&path.span) {
                program.extend(self.parse(sources, imported, exprs)?);
            }
        }
        Ok(program)
    }
}

/// The paths that a file imports.
fn named(sources: &Sources, file: FileId) -> Result<Vec<(String, Span)>> {
    if !sources.get(file).text.contains("import") {
        return Ok(vec![]);
    }
    let statements = syntax::parse(sources, file, &mut Exprs::new())?;
    let paths = statements.iter().filter_map(|statement| match statement.kind {
        StmtKind::Import(path) => Some((path.text.to_owned(), path.span)),
        _ => None,
    });
    Ok(paths.collect())
}

/// The same for every path to one file.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
