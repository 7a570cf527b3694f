//! Flattens includes and macro calls into one list of lines.
//!
//! No text is substituted. Each call opens a [`Scope`], in which the macro's parameters stand for
//! the caller's expressions and its labels are its own, so a macro cannot capture a name.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tensim_diag::{Diagnostic, FileId, Sources, Span};
use tensim_isa::instr::{self, Formals};

use crate::errors::{Errors, error};
use crate::syntax::{self, Argument, ExprId, ExprKind, Exprs, Key, Line, Statement, text, unquote};

/// How deep includes and macro calls may nest.
const MAX_NESTING: usize = 64;
/// How much text macro calls and repeated includes may add, a line counting as `MIN_LINE` at least.
const MAX_EXPANSION: usize = 32 << 20;
const MIN_LINE: usize = 32;

type Result<T> = std::result::Result<T, Diagnostic>;

/// An index into [`Expansion::scopes`]. `None` is the top level.
pub type ScopeId = Option<usize>;

#[derive(Default)]
pub struct Expansion {
    pub exprs: Exprs,
    lines: Vec<Line>,
    /// Every line in the order met, a macro's body once for each call.
    pub items: Vec<Item>,
    pub scopes: Vec<Scope>,
    /// The index in `macros` of each macro's name.
    pub macro_names: HashMap<String, usize>,
    macros: Vec<Macro>,
}

#[derive(Clone, Copy)]
pub struct Item {
    line: usize,
    pub scope: ScopeId,
    pub role: Role,
}

/// What is left to assemble of a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Nothing: it is part of a macro's definition.
    Inert,
    /// Its labels: it has no statement, or one that has been expanded.
    Labels,
    Directive,
    Instruction,
    Broken,
}

/// One call of a macro.
pub struct Scope {
    /// The calling line's index in [`Expansion::items`].
    pub call: usize,
    pub arguments: Vec<(Span, ExprId)>,
}

#[derive(Clone)]
struct Macro {
    name: Span,
    parameters: Vec<Span>,
    body: Range<usize>,
}

impl Expansion {
    pub fn line(&self, item: usize) -> &Line {
        &self.lines[self.items[item].line]
    }

    /// The macro calls that led to an item, innermost first.
    pub fn calls(&self, item: usize) -> impl Iterator<Item = usize> {
        let caller = |&item: &usize| Some(self.scopes[self.items[item].scope?].call);
        std::iter::successors(caller(&item), caller)
    }

    pub fn with_calls(&self, item: usize, error: Diagnostic) -> Diagnostic {
        let calls = self.calls(item).filter_map(|call| self.line(call).statement.as_ref());
        calls.fold(error, |error, call| error.label(call.head, "in this macro call"))
    }

    /// What `name` spells, or for a macro's parameter, the name that was passed.
    pub fn name<'a>(&self, sources: &'a Sources, name: Span, item: usize) -> Result<Cow<'a, str>> {
        let word = text(sources, name);
        let passed = self.items[item].scope.and_then(|scope| {
            let Scope { call, arguments } = &self.scopes[scope];
            Some((arguments.iter().find(|bound| text(sources, bound.0) == word)?.1, *call))
        });
        match passed {
            Some((argument, call)) => self.name(sources, self.name_span(argument)?, call),
            None => Ok(unquote(word)),
        }
    }

    pub fn name_span(&self, expr: ExprId) -> Result<Span> {
        match self.exprs[expr].kind {
            ExprKind::Name => Ok(self.exprs[expr].span),
            _ => Err(error(self.exprs[expr].span, "expected a name, bare or in quotes")),
        }
    }

    /// Arguments in the form that signatures bind.
    pub fn arguments<'a>(
        &self,
        sources: &'a Sources,
        arguments: &[Argument],
    ) -> Result<Vec<instr::Argument<'a, ExprId>>> {
        let arguments = arguments.iter().map(|&Argument { key, value }| {
            let (name, span) = match key {
                Key::None => (None, self.exprs[value].span),
                Key::Named(name) => (Some(text(sources, name)), name),
                Key::Declared(name) => {
                    return Err(error(name, "unexpected `:`").help("write `name = value`"));
                }
            };
            Ok(instr::Argument { name, value, span })
        });
        arguments.collect()
    }

    /// Matches `arguments` of the statement at `head` to `names`, the first `required` needed.
    pub fn bind(
        &self,
        sources: &Sources,
        head: Span,
        arguments: &[Argument],
        names: &[&str],
        required: usize,
    ) -> Result<Vec<Option<ExprId>>> {
        Formals { callee: text(sources, head), names, required }
            .bind(self.arguments(sources, arguments)?, head)
    }

    /// The regular file that a directive's one operand names, relative to the directive's file.
    pub fn path(&self, sources: &Sources, statement: &Statement, item: usize) -> Result<PathBuf> {
        let Statement { head, arguments } = statement;
        let operand = self.bind(sources, *head, arguments, &["file"], 1)?[0];
        let span = self.name_span(operand.expect("it is required"))?;
        let including = Path::new(&sources.get(head.file).name);
        let path = including.parent().unwrap_or(including).join(&*self.name(sources, span, item)?);
        let cause = match path.metadata() {
            Ok(metadata) if metadata.is_file() => return Ok(path),
            Ok(_) => "it is not a regular file".to_owned(),
            Err(cause) => cause.to_string(),
        };
        Err(error(span, format!("cannot read {}: {cause}", path.display())))
    }
}

/// Expands `file`. `None` means that an error left too little to assemble.
pub fn expand(sources: &mut Sources, file: FileId, errors: &mut Errors) -> Option<Expansion> {
    let path = Path::new(&sources.get(file).name).canonicalize();
    let mut expander = Expander {
        sources,
        errors,
        out: Expansion::default(),
        included: HashMap::new(),
        open: Vec::new(),
        budget: MAX_EXPANSION,
    };
    let lines = expander.parse(file);
    expander.included.extend(path.map(|path| (path, lines.clone())));
    expander.open.push(lines.start);
    match expander.walk(lines, None) {
        Ok(()) => Some(expander.out),
        Err(fatal) => {
            expander.errors.push(usize::MAX, fatal);
            None
        }
    }
}

/// Errors that its methods return end the run; those that they push do not.
struct Expander<'a> {
    sources: &'a mut Sources,
    errors: &'a mut Errors,
    out: Expansion,
    /// The lines of each file that has been parsed.
    included: HashMap<PathBuf, Range<usize>>,
    /// The first line of each file and macro that is being expanded.
    open: Vec<usize>,
    budget: usize,
}

impl Expander<'_> {
    fn parse(&mut self, file: FileId) -> Range<usize> {
        let start = self.out.lines.len();
        self.out.lines.extend(syntax::parse_file(self.sources, file, &mut self.out.exprs));
        start..self.out.lines.len()
    }

    fn head(&self, line: usize) -> Option<(Span, &str)> {
        let head = self.out.lines[line].statement.as_ref()?.head;
        Some((head, text(self.sources, head)))
    }

    fn statement(&self, item: usize) -> &Statement {
        self.out.line(item).statement.as_ref().expect("the line has a head")
    }

    fn push(&mut self, line: usize, scope: ScopeId, role: Role) -> usize {
        let item = self.out.items.len();
        self.out.items.push(Item { line, scope, role });
        // A broken line of a macro is reported where it is defined, and not at each call.
        if let (Some(error), None) = (&self.out.lines[line].error, scope) {
            self.errors.push(item, (**error).clone());
        }
        item
    }

    fn walk(&mut self, mut lines: Range<usize>, scope: ScopeId) -> Result<()> {
        while let Some(line) = lines.next() {
            let item = self.push(line, scope, Role::Labels);
            let Some((head, word)) = self.head(line) else {
                if self.out.lines[line].error.is_some() {
                    self.out.items[item].role = Role::Broken;
                }
                continue;
            };
            match (word, self.out.macro_names.get(word)) {
                (".macro", _) => self.define(item, &mut lines)?,
                (".include", _) => self.include(item)?,
                (".endm", _) => return Err(error(head, "`.endm` closes no `.macro`")),
                (_, Some(&index)) => self.call(item, index)?,
                _ if word.starts_with('.') => self.out.items[item].role = Role::Directive,
                _ => self.out.items[item].role = Role::Instruction,
            }
        }
        Ok(())
    }

    fn define(&mut self, item: usize, rest: &mut Range<usize>) -> Result<()> {
        let names = self.statement(item).arguments.iter();
        let mut parameters: Vec<_> = names.map(|name| self.out.exprs[name.value].span).collect();
        let name = parameters.remove(0);
        let body = rest.start..self.end_of_macro(name, rest.clone())?;
        rest.start = body.end + 1;
        for line in body.start..rest.start {
            self.push(line, None, Role::Inert);
        }
        let word = text(self.sources, name);
        if let Some(first) = self.out.macro_names.insert(word.into(), self.out.macros.len()) {
            let twice = error(name, format!("the macro `{word}` is defined twice"));
            self.errors.push(item, twice.label(self.out.macros[first].name, "first defined here"));
        }
        self.out.macros.push(Macro { name, parameters, body });
        Ok(())
    }

    fn end_of_macro(&self, name: Span, lines: Range<usize>) -> Result<usize> {
        for line in lines {
            let Line { labels, statement, .. } = &self.out.lines[line];
            let bare = labels.is_empty() && statement.iter().all(|s| s.arguments.is_empty());
            match self.head(line) {
                Some((_, ".endm")) if bare => return Ok(line),
                Some((head, ".endm")) => return Err(error(head, "`.endm` needs a line to itself")),
                Some((head, word @ (".macro" | ".include"))) => {
                    let nested = error(head, format!("`{word}` cannot stand inside a macro"));
                    return Err(nested.label(name, "this macro has not ended"));
                }
                _ => {}
            }
        }
        Err(error(name, "this macro has no `.endm`"))
    }

    fn call(&mut self, call: usize, index: usize) -> Result<()> {
        let Macro { parameters, body, .. } = self.out.macros[index].clone();
        let names: Vec<_> = parameters.iter().map(|&name| text(self.sources, name)).collect();
        let Statement { head, arguments } = self.statement(call);
        match self.out.bind(self.sources, *head, arguments, &names, names.len()) {
            Ok(bound) => {
                let arguments = parameters.into_iter().zip(bound.into_iter().flatten()).collect();
                self.out.scopes.push(Scope { call, arguments });
                self.spend(call, body.clone())?;
                self.enter(call, body, Some(self.out.scopes.len() - 1))
            }
            Err(error) => {
                self.errors.push(call, self.out.with_calls(call, error));
                Ok(())
            }
        }
    }

    fn include(&mut self, item: usize) -> Result<()> {
        let head = self.statement(item).head;
        let path = self.out.path(self.sources, self.statement(item), item)?;
        let key = path.canonicalize().unwrap_or_else(|_| path.clone());
        let lines = match self.included.get(&key).cloned() {
            Some(lines) => self.spend(item, lines.clone()).map(|()| lines)?,
            None => {
                let file = self.sources.read(&path).map_err(|error| error.at(head))?;
                let lines = self.parse(file);
                self.included.insert(key, lines.clone());
                lines
            }
        };
        self.enter(item, lines, None)
    }

    fn spend(&mut self, item: usize, lines: Range<usize>) -> Result<()> {
        let cost = |line: &Line| MIN_LINE.max(line.span.end - line.span.start);
        let cost = self.out.lines[lines].iter().map(cost).sum();
        self.budget = self.budget.checked_sub(cost).ok_or_else(|| {
            let limit = MAX_EXPANSION >> 20;
            self.refuse(item, format!("macros and includes expand to more than {limit} MiB"))
        })?;
        Ok(())
    }

    /// Walks the body of a macro in its `scope`, or without one an included file.
    fn enter(&mut self, item: usize, lines: Range<usize>, scope: ScopeId) -> Result<()> {
        if !lines.is_empty() && self.open.contains(&lines.start) {
            let what = if scope.is_some() { "macro calls" } else { "file includes" };
            return Err(self.refuse(item, format!("this {what} itself")));
        }
        if self.open.len() > MAX_NESTING {
            let message = format!("macros and includes nest more than {MAX_NESTING} deep");
            return Err(self.refuse(item, message));
        }
        self.open.push(lines.start);
        self.walk(lines, scope)?;
        self.open.pop();
        Ok(())
    }

    fn refuse(&self, item: usize, message: String) -> Diagnostic {
        self.out.with_calls(item, error(self.statement(item).head, message))
    }
}
