//! Flattens includes, macro calls, conditions and repeats into one list of lines.
//!
//! No text is substituted. Each call opens a [`Scope`], in which the macro's parameters stand for
//! the caller's expressions and its labels are its own, so a macro cannot capture a name.
//! Each trip of a `.rept` opens one too, which also sees the names around it.

mod control;
mod walk;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tensim_diag::{Diagnostic, Sources, Span};
use tensim_isa::instr::{self, Formals};

pub use self::walk::expand;
use crate::errors::error;
use crate::eval::Meaning;
use crate::syntax::{Argument, ExprId, ExprKind, Exprs, Key, Line, Statement, text, unquote};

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
    /// The expression that each `-D` gives its name.
    pub defines: Vec<(String, ExprId)>,
    /// The constants, parameters and counters so far, which `.if` and `.rept` may use.
    pub met: HashMap<(ScopeId, String), (Span, Meaning)>,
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
    /// Nothing: it is part of a macro's definition, of a `.rept` as written, or of an arm not taken.
    Inert,
    /// Its labels: it has no statement, or one that has been expanded.
    Labels,
    Directive,
    /// Its labels: it is an `.if`, an `.elif` or a `.rept`, whose operand came to this.
    Decided(i128),
    Instruction,
    Broken,
}

/// One call of a macro, or one trip of a `.rept`.
pub struct Scope {
    /// The index in [`Expansion::items`] of the line that opened it.
    pub call: usize,
    /// Counted from 0, for a `.rept`.
    trip: Option<usize>,
    /// A macro's parameters, or a trip's counter.
    pub names: Vec<(Span, Meaning)>,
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

    /// The macro calls and trips that led to an item, innermost first.
    pub fn openers(&self, item: usize) -> impl Iterator<Item = &Scope> {
        let around = |item: usize| Some(&self.scopes[self.items[item].scope?]);
        std::iter::successors(around(item), move |scope| around(scope.call))
    }

    /// The item that another is charged to: the outermost macro call that led to it, or itself.
    pub fn charged(&self, item: usize) -> usize {
        let calls = self.openers(item).filter(|scope| scope.trip.is_none());
        calls.last().map_or(item, |scope| scope.call)
    }

    /// The scopes whose names an item sees, innermost first.
    pub fn visible(&self, item: usize) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(self.items[item].scope), |&scope| {
            let Scope { call, trip, .. } = self.scopes[scope?];
            Some(trip.and(self.items[call].scope))
        })
    }

    pub fn with_calls(&self, item: usize, error: Diagnostic) -> Diagnostic {
        self.openers(item).fold(error, |error, &Scope { call, trip, .. }| {
            let remark = trip.map_or("in this macro call".into(), |trip| format!("on trip {trip}"));
            error.label(self.statement(call).head, remark)
        })
    }

    /// Of an item whose line has one.
    pub fn statement(&self, item: usize) -> &Statement {
        self.line(item).statement.as_ref().expect("the line has a head")
    }

    /// What `name` spells, or for a macro's parameter, the name that was passed.
    pub fn name<'a>(&self, sources: &'a Sources, name: Span, item: usize) -> Result<Cow<'a, str>> {
        let word = text(sources, name);
        let mut names = self.visible(item).flatten().flat_map(|scope| &self.scopes[scope].names);
        match names.find(|bound| text(sources, bound.0) == word) {
            Some(&(_, Meaning::Lazy(argument, call))) => {
                self.name(sources, self.name_span(argument)?, call)
            }
            _ => Ok(unquote(word)),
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
