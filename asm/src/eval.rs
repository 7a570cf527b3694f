//! Gives names and expressions their values.
//!
//! Every name is defined before any is evaluated, so order does not matter. A definition is
//! evaluated on first use and at most once; if it fails, its users fail in silence.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use tensim_diag::{Sources, Span};
use tensim_isa::Memory;
use tensim_isa::instr::Address;

use crate::assemble::operand;
use crate::errors::{Errors, Failure, Result, error, fail};
use crate::expand::{Expansion, ScopeId};
use crate::syntax::{ExprId, ExprKind, is_reserved, text, unquote};
use crate::value::{Value, keyword};

/// How deep operators and definitions may nest in one evaluation.
const MAX_DEPTH: usize = 500;

pub struct Evaluator<'a> {
    pub sources: &'a Sources,
    pub source: &'a Expansion,
    pub errors: Errors,
    names: HashMap<(ScopeId, Cow<'a, str>), usize>,
    definitions: Vec<(Span, Meaning)>,
    /// Names that a broken line may have defined, and whose absence is therefore no news.
    excused: HashSet<Cow<'a, str>>,
    depth: usize,
}

#[derive(Clone)]
pub enum Meaning {
    /// An expression, to be read in the scope of the item that holds it.
    Lazy(ExprId, usize),
    /// A tensor that has no address yet.
    Unplaced,
    Evaluating,
    Known(Value),
    Failed,
}

impl<'a> Evaluator<'a> {
    pub fn new(sources: &'a Sources, source: &'a Expansion, errors: Errors) -> Self {
        let (names, definitions, excused) = Default::default();
        Self { sources, source, errors, names, definitions, excused, depth: 0 }
    }

    pub fn text(&self, span: Span) -> &'a str {
        text(self.sources, span)
    }

    pub fn span(&self, expr: ExprId) -> Span {
        self.source.exprs[expr].span
    }

    /// Unwraps a result, or records its error against `item`.
    pub fn check<T>(&mut self, item: usize, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(Failure::New(error)) => self.errors.push(item, self.source.with_calls(item, error)),
            Err(Failure::Reported) => {}
        }
        None
    }

    /// Defines `name`, which is written at `span`, and returns the definition's index.
    pub fn define(
        &mut self,
        scope: ScopeId,
        name: Cow<'a, str>,
        span: Span,
        meaning: Meaning,
    ) -> Result<usize> {
        if is_reserved(self.text(span)) {
            let kind = if name.starts_with(['r', 't']) { "a register" } else { "a number" };
            let message = format!("`{name}` is spelled like {kind}, so it cannot be a name");
            let help = format!("choose another name, or quote it everywhere: \"{name}\"");
            self.excuse(span);
            return Err(error(span, message).help(help).into());
        }
        let key = (scope, name);
        if let Some(&first) = self.names.get(&key) {
            let twice = error(span, format!("`{}` is defined twice", key.1));
            return Err(twice.label(self.definitions[first].0, "first defined here").into());
        }
        self.names.insert(key, self.definitions.len());
        self.definitions.push((span, meaning));
        Ok(self.definitions.len() - 1)
    }

    pub fn redefine(&mut self, definition: usize, meaning: Meaning) {
        self.definitions[definition].1 = meaning;
    }

    pub fn excuse(&mut self, name: Span) {
        self.excused.insert(unquote(self.text(name)));
    }

    /// The value of a definition that is used at `span`.
    pub fn force(&mut self, definition: usize, span: Span) -> Result<Value> {
        let name = self.text(span);
        match self.definitions[definition].1.clone() {
            Meaning::Known(value) => Ok(value),
            Meaning::Failed => Err(Failure::Reported),
            Meaning::Evaluating => fail(span, format!("`{name}` is defined in terms of itself")),
            Meaning::Unplaced => {
                fail(span, format!("`{name}` has no address yet: tensors are placed in order"))
            }
            Meaning::Lazy(expr, item) => {
                self.redefine(definition, Meaning::Evaluating);
                let value = self.eval(expr, item);
                let value = self.check(item, value);
                self.redefine(definition, value.clone().map_or(Meaning::Failed, Meaning::Known));
                value.ok_or(Failure::Reported)
            }
        }
    }

    pub fn eval(&mut self, expr: ExprId, item: usize) -> Result<Value> {
        if self.depth == MAX_DEPTH {
            let message = format!("operators and definitions nest more than {MAX_DEPTH} deep");
            return fail(self.span(expr), message);
        }
        self.depth += 1;
        let value = self.eval_node(expr, item);
        self.depth -= 1;
        value
    }

    /// Evaluates `expr` and converts it; an error from `convert` points at `expr`.
    pub fn eval_as<T>(
        &mut self,
        expr: ExprId,
        item: usize,
        convert: impl FnOnce(&Value) -> std::result::Result<T, String>,
    ) -> Result<T> {
        let converted = convert(&self.eval(expr, item)?);
        converted.or_else(|cause| match self.excused.contains(self.text(self.span(expr))) {
            true => Err(Failure::Reported),
            false => fail(self.span(expr), cause),
        })
    }

    fn eval_node(&mut self, expr: ExprId, item: usize) -> Result<Value> {
        let span = self.span(expr);
        let value = match &self.source.exprs[expr].kind {
            ExprKind::Number => Value::of_number(self.text(span)),
            ExprKind::Name if is_reserved(self.text(span)) => Value::of_reserved(self.text(span)),
            ExprKind::Name => return self.lookup(span, item),
            ExprKind::Unary(op, a) => self.eval(*a, item)?.unary(*op),
            ExprKind::Binary(op, a, b) => self.eval(*a, item)?.binary(*op, self.eval(*b, item)?),
            ExprKind::List(items) => return self.list(items, item),
            ExprKind::Index(memory, offsets) => return self.address(span, *memory, offsets, item),
        };
        value.or_else(|cause| fail(span, cause))
    }

    fn list(&mut self, items: &[ExprId], item: usize) -> Result<Value> {
        let values = items.iter().map(|&expr| {
            self.eval_as(expr, item, |value| match value {
                Value::List(_) => Err("a list cannot hold a list".into()),
                value => Ok(value.clone()),
            })
        });
        values.collect::<Result<_>>().map(Value::List)
    }

    fn address(
        &mut self,
        span: Span,
        memory: ExprId,
        offsets: &[ExprId],
        item: usize,
    ) -> Result<Value> {
        let word = self.keyword(self.text(self.span(memory)), item)?;
        let Some(memory) = Memory::from_name(word) else {
            let unknown = error(self.span(memory), format!("unknown memory `{word}`"));
            return Err(unknown.suggest(word, Memory::ALL.map(Memory::name)).into());
        };
        let &[offset] = offsets else {
            return fail(span, format!("an address has one byte offset, as in `{memory}[0]`"));
        };
        Ok(Value::Address(Address { memory, byte: self.eval_as(offset, item, operand::int)? }))
    }

    /// `word` itself, unless it is a name that stands for a type, a memory or a rounding mode.
    pub fn keyword(&mut self, word: &'a str, item: usize) -> Result<&'a str> {
        match self.find(word.into(), item).filter(|_| keyword(word).is_none()) {
            Some(definition) => match self.force(definition, self.definitions[definition].0)? {
                Value::Keyword(keyword) => Ok(keyword),
                _ => Ok(word),
            },
            None => Ok(word),
        }
    }

    fn find(&self, name: Cow<'a, str>, item: usize) -> Option<usize> {
        let key = (self.source.items[item].scope, name);
        self.names.get(&key).copied().or_else(|| self.names.get(&(None, key.1)).copied())
    }

    fn lookup(&mut self, span: Span, item: usize) -> Result<Value> {
        let name = unquote(self.text(span));
        if let Some(definition) = self.find(name.clone(), item) {
            return self.force(definition, span);
        }
        if let Some(keyword) = keyword(self.text(span)) {
            return Ok(Value::Keyword(keyword));
        }
        if self.excused.contains(&name) || self.errors.is_full() {
            return Err(Failure::Reported);
        }
        let scopes = [None, self.source.items[item].scope];
        let visible = self.names.keys().filter(|key| scopes.contains(&key.0)).map(|key| &*key.1);
        Err(error(span, format!("unknown name `{name}`")).suggest(&name, visible).into())
    }
}
