//! Finds the regions of a preprocessed file, and parses them.
//!
//! Outside a region only braces and declarations matter, and all else is skimmed without complaint:
//! that is for a C compiler to judge. Inside, whatever is not understood is an error.

mod declaration;
mod earlier;
mod expression;
mod statement;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::{Diagnostic, FileId, SourceFile, Span};

use self::declaration::Declared;
use super::Result;
use super::ast::{Names, Place, Region, Unit, VarId};
use super::lex::{self, BEGIN, Class, END, Lexed, Token};

/// How deep statements, declarators and expressions may nest.
const MAX_DEPTH: usize = 256;

#[derive(Clone)]
enum Meaning {
    Variable(VarId),
    Type(Declared),
}

type Scope<'a> = FxHashMap<&'a str, Meaning>;

pub struct Parser<'a> {
    lexed: &'a Lexed<'a>,
    source: &'a SourceFile,
    file: FileId,
    at: usize,
    depth: usize,
    scopes: Vec<Scope<'a>>,
    /// For each region so far, the variables that have been named since it ended.
    named_since: Vec<BTreeSet<VarId>>,
    /// The tokens that are names in declarators.
    declared_at: FxHashSet<usize>,
    pub unit: Unit,
}

impl<'a> Parser<'a> {
    pub fn new(lexed: &'a Lexed<'a>, source: &'a SourceFile, file: FileId) -> Self {
        let words = lexed.tokens.iter().filter(|token| token.class == Class::Word);
        let words = words.map(|token| token.text).chain(lexed.macros.keys().copied());
        let words: FxHashSet<&str> = words.collect();
        let names = Names(words.into_iter().map(String::from).collect());
        let unit = Unit { names, ..Unit::default() };
        let scopes = vec![Scope::default()];
        let (named_since, declared_at) = Default::default();
        Self { lexed, source, file, at: 0, depth: 0, scopes, named_since, declared_at, unit }
    }

    /// Skims up to the next region, and says whether there is one.
    pub fn find_region(&mut self) -> Result<bool> {
        loop {
            match self.peek(0) {
                "" => return Ok(false),
                BEGIN if self.scopes.len() > 1 => return Ok(true),
                BEGIN => return Err(self.error("a region must lie inside a function")),
                END => return Err(self.error(format!("`{END}` has no `{BEGIN}` before it"))),
                "{" => self.scopes.push(Scope::default()),
                "}" if self.scopes.len() > 1 => drop(self.scopes.pop()),
                _ if self.starts_statement() && self.starts_type(0) => {
                    self.outer_declaration();
                    continue;
                }
                _ => {}
            }
            self.skim();
        }
    }

    /// Parses the region that [`find_region`](Self::find_region) stopped at.
    pub fn region(&mut self) -> Result<()> {
        let (start, span) = (self.at, self.span());
        if !["{", "}", ";", ":", END].contains(&self.behind(1)) {
            let error = self.error("a region must begin between two statements");
            return Err(error.help("put braces around it"));
        }
        let used_later = self.read_by_earlier_code();
        self.at += 1;
        self.scopes.push(Scope::default());
        let mut body = vec![];
        while self.peek(0) != END {
            if ["", "}", BEGIN].contains(&self.peek(0)) {
                return Err(Diagnostic::error(format!("the region has no `{END}`")).at(span));
            }
            self.statement(&mut body)?;
        }
        // What the region declares stays in sight, so that its later use is noticed.
        let declared = self.scopes.pop().unwrap_or_default();
        self.scope().extend(declared);
        let tokens = &self.lexed.tokens[start..=self.at];
        let lines = tokens[0].line..=tokens[tokens.len() - 1].line;
        self.at += 1;
        let macros = self.macros_in(tokens, span.start..self.span_of(*lines.end()).end);
        self.unit.regions.push(Region { body, span, lines, macros, used_later });
        self.named_since.push(BTreeSet::new());
        Ok(())
    }

    /// Passes over the region that [`find_region`](Self::find_region) stopped at.
    pub fn skip_region(&mut self) {
        while !["", END].contains(&self.take()) {}
    }

    pub fn is_variable(&self, name: &str) -> bool {
        matches!(self.meaning(name), Some(Meaning::Variable(_)))
    }

    /// The variable that `name` means here, if it is an integer that is not a constant.
    pub fn size(&self, name: &str) -> Option<VarId> {
        let &Meaning::Variable(id) = self.meaning(name)? else { return None };
        let variable = &self.unit.variables[id];
        (variable.is_integer_scalar() && !(variable.is_const && variable.initial.is_some()))
            .then_some(id)
    }

    /// The integer macros that some bytes of the source lead to, and whose values are in `tokens`.
    fn macros_in(&self, tokens: &[Token], bytes: std::ops::Range<usize>) -> Vec<(String, i64)> {
        let mut pending = vec![self.source.text.get(bytes).unwrap_or("")];
        let (mut seen, mut found) = (FxHashSet::default(), vec![]);
        while let Some(text) = pending.pop() {
            for (_, word) in lex::pieces(text).filter(|(_, word)| seen.insert(*word)) {
                let Some(&body) = self.lexed.macros.get(word) else { continue };
                pending.push(body);
                let is_used = tokens.iter().any(|token| token.text == body.trim());
                let value = body.trim().parse().ok().filter(|_| is_used && !body.starts_with(" 0"));
                found.extend(value.map(|value| (word.to_owned(), value)));
            }
        }
        found.sort();
        found
    }

    fn starts_statement(&self) -> bool {
        ["", "{", "}", ";", END].contains(&self.behind(1)) || self.behind(2) == "for"
    }

    /// Passes over a token of code that may do anything to the variables that it names.
    fn skim(&mut self) {
        let is_member = [".", "->"].contains(&self.behind(1));
        if let Some(id) = self.variable_here().filter(|_| !is_member) {
            self.mention(id);
            let variable = &mut self.unit.variables[id];
            if self.unit.regions.is_empty() && !variable.is_const {
                variable.initial = None;
            }
        }
        self.at += 1;
    }

    /// Skims up to one of `stops`, or a closing bracket, outside all brackets opened on the way.
    fn skim_until(&mut self, stops: &[&str]) {
        let mut open = 0_usize;
        loop {
            match self.peek(0) {
                "" | BEGIN | END => return,
                ")" | "]" | "}" if open == 0 => return,
                text if open == 0 && stops.contains(&text) => return,
                "(" | "[" | "{" => open += 1,
                ")" | "]" | "}" => open -= 1,
                _ => {}
            }
            self.skim();
        }
    }

    fn skim_brackets(&mut self, open: &str, close: &str) {
        if self.eat(open) {
            self.skim_until(&[]);
            self.eat(close);
        }
    }

    /// Notes that the next token names a variable.
    fn mention(&mut self, id: VarId) {
        let is_reset = !self.named_since.is_empty() && self.is_reset(self.at);
        for (region, named) in self.unit.regions.iter_mut().zip(&mut self.named_since) {
            if named.insert(id) && !is_reset {
                region.used_later.insert(id);
            }
        }
    }

    /// Whether the variable named `at` is being assigned a value that does not depend on it.
    fn is_reset(&self, at: usize) -> bool {
        let mut rest = self.lexed.tokens[at + 1..].iter().take_while(|it| it.text != ";");
        self.text(at + 1) == "=" && rest.all(|token| token.text != self.text(at))
    }

    fn meaning(&self, name: &str) -> Option<&Meaning> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    fn variable_here(&self) -> Option<VarId> {
        if let Meaning::Variable(id) = self.meaning(self.peek(0))? { Some(*id) } else { None }
    }

    fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("the file's scope never ends")
    }

    fn place(&self) -> Place {
        if self.scopes.len() == 1 { Place::Global } else { Place::Local }
    }

    /// Runs `parse` one level deeper.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check_depth(self.depth)?;
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn check_depth(&self, depth: usize) -> Result<()> {
        match depth < MAX_DEPTH {
            true => Ok(()),
            false => Err(self.error(format!("this is nested more than {MAX_DEPTH} deep"))),
        }
    }

    /// The text of a token; past the last one, nothing.
    fn text(&self, at: usize) -> &'a str {
        self.lexed.tokens.get(at).map_or("", |token| token.text)
    }

    fn peek(&self, ahead: usize) -> &'a str {
        self.text(self.at + ahead)
    }

    fn behind(&self, back: usize) -> &'a str {
        self.at.checked_sub(back).map_or("", |at| self.text(at))
    }

    fn is(&self, class: Class) -> bool {
        self.lexed.tokens.get(self.at).is_some_and(|token| token.class == class)
    }

    fn take(&mut self) -> &'a str {
        self.at += 1;
        self.behind(1)
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.peek(0) == text;
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, what: &str) -> Diagnostic {
        match self.peek(0) {
            "" => self.error(format!("expected {what}, but the file ends")),
            found => self.error(format!("expected {what}, not `{found}`")),
        }
    }

    /// The line of the next token.
    fn span(&self) -> Span {
        let tokens = &self.lexed.tokens;
        self.span_of(tokens.get(self.at).or(tokens.last()).map_or(1, |token| token.line))
    }

    fn span_of(&self, line: u32) -> Span {
        Span::new(self.file, self.source.line_range(line).unwrap_or(0..0))
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.span())
    }
}
