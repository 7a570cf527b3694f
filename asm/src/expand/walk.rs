//! The walk over a file's lines, into the files that it includes and the macros that it calls.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tensim_diag::{Diagnostic, FileId, Sources, Span};

use super::{Expansion, Item, Macro, Result, Role, Scope, ScopeId};
use crate::errors::{Errors, error};
use crate::eval::Meaning;
use crate::syntax::{self, Argument, Key, Line, Statement, text, unquote};

/// How deep includes, macro calls, conditions and repeats may nest.
const MAX_NESTING: usize = 64;
/// How much text macro calls, repeats and repeated includes may add, a line counting as `MIN_LINE` at least.
const MAX_EXPANSION: usize = 32 << 20;
pub(super) const MIN_LINE: usize = 32;

/// Expands `file`. `None` means that an error left too little to assemble.
pub fn expand(
    sources: &mut Sources,
    file: FileId,
    defines: &[(String, String)],
    errors: &mut Errors,
) -> Option<Expansion> {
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
    match expander.parse_defines(defines).and_then(|()| expander.walk(lines, None)) {
        Ok(()) => Some(expander.out),
        Err(fatal) => {
            expander.errors.push(usize::MAX, fatal);
            None
        }
    }
}

/// Errors that its methods return end the run; those that they push do not.
pub(super) struct Expander<'a> {
    pub sources: &'a mut Sources,
    pub errors: &'a mut Errors,
    pub out: Expansion,
    /// The lines of each file that has been parsed.
    included: HashMap<PathBuf, Range<usize>>,
    /// The first line of each file, macro, arm and repeat that is being expanded.
    open: Vec<usize>,
    budget: usize,
}

impl Expander<'_> {
    fn parse(&mut self, file: FileId) -> Range<usize> {
        let start = self.out.lines.len();
        self.out.lines.extend(syntax::parse_file(self.sources, file, &mut self.out.exprs));
        start..self.out.lines.len()
    }

    fn parse_defines(&mut self, defines: &[(String, String)]) -> Result<()> {
        for (name, value) in defines {
            let value = self.sources.add(format!("-D {name}"), value);
            let value = syntax::parse_expr(self.sources, value, &mut self.out.exprs)?;
            self.out.defines.push((name.clone(), value));
        }
        Ok(())
    }

    pub fn head(&self, line: usize) -> Option<(Span, &str)> {
        let head = self.out.lines[line].statement.as_ref()?.head;
        Some((head, text(self.sources, head)))
    }

    pub fn push(&mut self, line: usize, scope: ScopeId, role: Role) -> usize {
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
                if let Some(error) = &self.out.lines[line].error {
                    if self.looks_like_control(line) {
                        return Err((**error).clone());
                    }
                    self.out.items[item].role = Role::Broken;
                }
                continue;
            };
            match (word, self.out.macro_names.get(word)) {
                (".macro" | ".include", _) if scope.is_some() => {
                    return Err(error(head, format!("`{word}` cannot stand inside a `.rept`")));
                }
                (".macro", _) => self.define(item, &mut lines)?,
                (".include", _) => self.include(item)?,
                (".endm", _) => return Err(error(head, "`.endm` closes no `.macro`")),
                (".if", _) => self.choose(item, &mut lines)?,
                (".rept", _) => self.repeat(item, &mut lines)?,
                (".elif" | ".else" | ".endif", _) => {
                    return Err(error(head, format!("`{word}` follows no `.if`")));
                }
                (".endr", _) => return Err(error(head, "`.endr` closes no `.rept`")),
                (".equ", _) => self.meet_constant(item),
                (_, Some(&index)) => self.call(item, index)?,
                _ if word.starts_with('.') => self.out.items[item].role = Role::Directive,
                _ => self.out.items[item].role = Role::Instruction,
            }
        }
        Ok(())
    }

    fn meet_constant(&mut self, item: usize) {
        self.out.items[item].role = Role::Directive;
        let scope = self.out.items[item].scope;
        if let [Argument { key: Key::Named(span), value }] = self.out.statement(item).arguments[..]
        {
            let name = unquote(text(self.sources, span)).into_owned();
            let given = self.out.defines.iter().rfind(|define| scope.is_none() && define.0 == name);
            let meaning = Meaning::Lazy(given.map_or(value, |define| define.1), item);
            self.out.met.entry((scope, name)).or_insert((span, meaning));
        }
    }

    pub fn open_scope(&mut self, scope: Scope) -> ScopeId {
        let id = Some(self.out.scopes.len());
        let key = |span| (id, text(self.sources, span).to_owned());
        self.out.met.extend(scope.names.iter().map(|bound| (key(bound.0), bound.clone())));
        self.out.scopes.push(scope);
        id
    }

    fn define(&mut self, item: usize, rest: &mut Range<usize>) -> Result<()> {
        let names = self.out.statement(item).arguments.iter();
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
        let Statement { head, arguments } = self.out.statement(call);
        match self.out.bind(self.sources, *head, arguments, &names, names.len()) {
            Ok(bound) => {
                let arguments = bound.into_iter().flatten().map(|it| Meaning::Lazy(it, call));
                let names = parameters.into_iter().zip(arguments).collect();
                let scope = self.open_scope(Scope { call, trip: None, names });
                self.spend(call, self.cost(body.clone()))?;
                self.enter(call, body, scope)
            }
            Err(error) => {
                self.errors.push(call, self.out.with_calls(call, error));
                Ok(())
            }
        }
    }

    fn include(&mut self, item: usize) -> Result<()> {
        let head = self.out.statement(item).head;
        let path = self.out.path(self.sources, self.out.statement(item), item)?;
        let key = path.canonicalize().unwrap_or_else(|_| path.clone());
        let lines = match self.included.get(&key).cloned() {
            Some(lines) => self.spend(item, self.cost(lines.clone())).map(|()| lines)?,
            None => {
                let file = self.sources.read(&path).map_err(|error| error.at(head))?;
                let lines = self.parse(file);
                self.included.insert(key, lines.clone());
                lines
            }
        };
        self.enter(item, lines, None)
    }

    pub fn cost(&self, lines: Range<usize>) -> usize {
        let cost = |line: &Line| MIN_LINE.max(line.span.end - line.span.start);
        self.out.lines[lines].iter().map(cost).sum()
    }

    pub fn spend(&mut self, item: usize, cost: usize) -> Result<()> {
        self.budget = self.budget.checked_sub(cost).ok_or_else(|| {
            let limit = MAX_EXPANSION >> 20;
            self.refuse(
                item,
                format!("macros, repeats and includes expand to more than {limit} MiB"),
            )
        })?;
        Ok(())
    }

    /// Walks the lines that `item` stands for.
    pub fn enter(&mut self, item: usize, lines: Range<usize>, scope: ScopeId) -> Result<()> {
        if !lines.is_empty() && self.open.contains(&lines.start) {
            let what = if scope.is_some() { "macro calls" } else { "file includes" };
            return Err(self.refuse(item, format!("this {what} itself")));
        }
        if self.open.len() > MAX_NESTING {
            let message = format!("macros, blocks and includes nest more than {MAX_NESTING} deep");
            return Err(self.refuse(item, message));
        }
        self.open.push(lines.start);
        self.walk(lines, scope)?;
        self.open.pop();
        Ok(())
    }

    fn refuse(&self, item: usize, message: String) -> Diagnostic {
        self.out.with_calls(item, error(self.out.statement(item).head, message))
    }
}
