//! Gives names and expressions their values.
//!
//! Every name is defined before any is evaluated, so order does not matter. A definition is
//! evaluated on first use and at most once; if it fails, its users fail in silence.
//!
//! `.if` and `.rept` cannot wait for that, since they decide which lines there are. They get an
//! evaluator of their own, which finds the constants that the expansion has met so far.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use tensim_diag::{Sources, Span};
use tensim_isa::Memory;
use tensim_isa::instr::Address;
use tensim_isa::program::Named;

use crate::assemble::operand;
use crate::errors::{Errors, Failure, Result, error, fail};
use crate::expand::{Expansion, ScopeId};
use crate::syntax::{Binary, ExprId, ExprKind, is_reserved, text, unquote};
use crate::value::{Term, Value, keyword};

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
    /// How many expressions it has worked out.
    pub steps: usize,
    /// Whether the expansion is still going on.
    is_early: bool,
}

#[derive(Clone)]
pub enum Meaning {
    /// An expression, to be read in the scope of the item that holds it.
    Lazy(ExprId, usize),
    /// A tensor that has no address yet.
    Unplaced,
    Evaluating,
    Known(Term),
    Failed,
}

impl<'a> Evaluator<'a> {
    pub fn new(sources: &'a Sources, source: &'a Expansion, errors: Errors) -> Self {
        let (names, definitions, excused) = Default::default();
        Self {
            sources,
            source,
            errors,
            names,
            definitions,
            excused,
            depth: 0,
            steps: 0,
            is_early: false,
        }
    }

    /// For the operand of an `.if` or a `.rept`, while `source` is being expanded.
    pub fn early(sources: &'a Sources, source: &'a Expansion) -> Self {
        Self { is_early: true, ..Self::new(sources, source, Errors::default()) }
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
    pub fn force(&mut self, definition: usize, span: Span) -> Result<Term> {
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
                let value = self.term(expr, item);
                let value = self.check(item, value);
                self.redefine(definition, value.clone().map_or(Meaning::Failed, Meaning::Known));
                value.ok_or(Failure::Reported)
            }
        }
    }

    pub fn eval(&mut self, expr: ExprId, item: usize) -> Result<Value> {
        self.term(expr, item).map(|term| term.value)
    }

    fn term(&mut self, expr: ExprId, item: usize) -> Result<Term> {
        if self.depth == MAX_DEPTH {
            let message = format!("operators and definitions nest more than {MAX_DEPTH} deep");
            return fail(self.span(expr), message);
        }
        self.depth += 1;
        self.steps += 1;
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
        self.anchored(expr, item, convert).map(|(converted, _)| converted)
    }

    /// [`Self::eval_as`], with the tensor or buffer that the value is counted from.
    pub fn anchored<T>(
        &mut self,
        expr: ExprId,
        item: usize,
        convert: impl FnOnce(&Value) -> std::result::Result<T, String>,
    ) -> Result<(T, Option<Named>)> {
        let Term { value, anchor } = self.term(expr, item)?;
        let converted = convert(&value).map(|converted| (converted, anchor));
        converted.or_else(|cause| match self.excused.contains(self.text(self.span(expr))) {
            true => Err(Failure::Reported),
            false => fail(self.span(expr), cause),
        })
    }

    fn eval_node(&mut self, expr: ExprId, item: usize) -> Result<Term> {
        let span = self.span(expr);
        let value = match &self.source.exprs[expr].kind {
            ExprKind::Number => Value::of_number(self.text(span)),
            ExprKind::Name if is_reserved(self.text(span)) => Value::of_reserved(self.text(span)),
            ExprKind::Name => return self.lookup(span, item),
            ExprKind::Unary(op, a) => self.eval(*a, item)?.unary(*op),
            ExprKind::Binary(op, a, b) => match (op, self.term(*a, item)?) {
                (Binary::Both, Term { value: Value::Int(0), .. }) => Ok(Value::Int(0)),
                (Binary::Either, Term { value: Value::Int(..=-1 | 1..), .. }) => Ok(Value::Int(1)),
                (_, a) => {
                    return a.binary(*op, self.term(*b, item)?).or_else(|why| fail(span, why));
                }
            },
            ExprKind::Compare(op, a, b) => self.eval(*a, item)?.compare(*op, self.eval(*b, item)?),
            ExprKind::Call(function, arguments) => Ok(self.call(*function, arguments, item)?),
            ExprKind::List(items) => Ok(self.list(items, item)?),
            ExprKind::Index(memory, offsets) => return self.address(span, *memory, offsets, item),
        };
        value.map(Term::from).or_else(|cause| fail(span, cause))
    }

    fn call(&mut self, function: ExprId, arguments: &[ExprId], item: usize) -> Result<Value> {
        let span = self.span(function);
        let op = match self.text(span) {
            "min" => Binary::Min,
            "max" => Binary::Max,
            word => {
                let unknown = error(span, format!("unknown function `{word}`"));
                return Err(unknown.help("there are `min` and `max`; or is a `,` missing?").into());
            }
        };
        let [first, rest @ ..] = arguments else { return fail(span, "expected some numbers") };
        let number = |value: &Value| match value {
            Value::Int(_) | Value::Float(_) => Ok(value.clone()),
            _ => Err(format!("expected a number, found {value}")),
        };
        rest.iter().try_fold(self.eval_as(*first, item, number)?, |best, &next| {
            best.binary(op, self.eval_as(next, item, number)?).or_else(|why| fail(span, why))
        })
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
    ) -> Result<Term> {
        let memory = self.memory(memory, item)?;
        let &[offset] = offsets else {
            return fail(span, format!("an address has one byte offset, as in `{memory}[0]`"));
        };
        let (byte, anchor) = self.anchored(offset, item, operand::int)?;
        Ok(Term { value: Value::Address(Address { memory, byte }), anchor })
    }

    pub fn memory(&mut self, name: ExprId, item: usize) -> Result<Memory> {
        let word = self.keyword(self.text(self.span(name)), item)?;
        Memory::from_name(word).ok_or_else(|| {
            let unknown = error(self.span(name), format!("unknown memory `{word}`"));
            unknown.suggest(word, Memory::ALL.map(Memory::name)).into()
        })
    }

    /// `word` itself, unless it is a name that stands for a type, a memory or a rounding mode.
    pub fn keyword(&mut self, word: &'a str, item: usize) -> Result<&'a str> {
        match self.find(word.into(), item).filter(|_| keyword(word).is_none()) {
            Some(definition) => match self.force(definition, self.definitions[definition].0)?.value
            {
                Value::Keyword(keyword) => Ok(keyword),
                _ => Ok(word),
            },
            None => Ok(word),
        }
    }

    fn find(&mut self, name: Cow<'a, str>, item: usize) -> Option<usize> {
        let source = self.source;
        source.visible(item).find_map(|scope| {
            let known = self.names.get(&(scope, name.clone())).copied();
            if known.is_some() || !self.is_early {
                return known;
            }
            let (span, meaning) = source.met.get(&(scope, name.to_string()))?.clone();
            self.define(scope, name.clone(), span, meaning).ok()
        })
    }

    fn lookup(&mut self, span: Span, item: usize) -> Result<Term> {
        let name = unquote(self.text(span));
        if let Some(definition) = self.find(name.clone(), item) {
            return self.force(definition, span);
        }
        if let Some(keyword) = keyword(self.text(span)) {
            return Ok(Value::Keyword(keyword).into());
        }
        if self.excused.contains(&name) || self.errors.is_full() {
            return Err(Failure::Reported);
        }
        let scopes: Vec<_> = self.source.visible(item).collect();
        let known = self.names.keys().map(|key| (key.0, &*key.1));
        let known = known.chain(self.source.met.keys().map(|key| (key.0, &*key.1)));
        let visible = known.filter(|key| scopes.contains(&key.0)).map(|key| key.1);
        let mut unknown = error(span, format!("unknown name `{name}`")).suggest(&name, visible);
        if self.is_early && unknown.help.is_empty() {
            unknown = unknown.help("`.if` and `.rept` know only the `.equ` names above them");
        }
        Err(unknown.into())
    }
}
