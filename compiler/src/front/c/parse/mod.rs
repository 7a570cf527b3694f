//! Finds the regions of a preprocessed file, and parses them.
//!
//! Outside a region only braces, declarations and the [`prelude`] matter, and all else is skimmed
//! without complaint: that is for a C compiler to judge. Inside, whatever is not understood is an
//! error.

mod declaration;
mod expression;
mod initialiser;
mod macros;
mod math;
mod nesting;
mod outside;
mod prelude;
mod statement;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::{Diagnostic, Span};

use self::declaration::Declared;
use self::nesting::Brackets;
use self::prelude::Skim;
use super::Result;
use super::ast::{Names, Place, Region, Unit, VarId};
use super::lex::{BEGIN, Class, END, Lexed, Origin};
use super::prelude::SkimId;
use super::preprocess::Preprocessor;

/// How deep statements, declarators and expressions may nest.
const MAX_DEPTH: usize = 256;

#[derive(Clone)]
enum Meaning {
    Variable(VarId),
    Type(Declared),
}

type Scope<'a> = FxHashMap<&'a str, Meaning>;

/// A function that the file defines.
struct Function {
    /// `None` if its head is not understood.
    id: Option<VarId>,
    arguments: Vec<VarId>,
    /// Its tokens, from the opening brace.
    body: Range<usize>,
}

pub struct Parser<'a> {
    lexed: &'a Lexed<'a>,
    brackets: Brackets,
    preprocessor: &'a Preprocessor,
    at: usize,
    depth: usize,
    scopes: Vec<Scope<'a>>,
    /// For each `for` that is being skimmed, where it ends and how many scopes lie around it.
    loops: Vec<(usize, usize)>,
    /// The globals and functions, each of which may be declared many times.
    linked: FxHashMap<&'a str, VarId>,
    /// The globals that have a declaration without `extern`.
    defined: BTreeSet<VarId>,
    /// The token at which each variable is first declared.
    declared_at: SecondaryMap<VarId, usize>,
    /// The tokens that name variables, other than in declaring them.
    mentions: BTreeMap<usize, VarId>,
    /// In the order of the file.
    functions: Vec<Function>,
    skims: PrimaryMap<SkimId, Skim>,
    /// The first token that opens or closes a region.
    first_pragma: usize,
    region_tokens: Vec<Range<usize>>,
    pub unit: Unit,
}

impl<'a> Parser<'a> {
    pub fn new(lexed: &'a Lexed<'a>, preprocessor: &'a Preprocessor) -> Self {
        let words = lexed.tokens.iter().filter(|token| token.class == Class::Word);
        let words = words.map(|token| token.text).chain(lexed.macros.iter().map(|it| it.name));
        let words: FxHashSet<&str> = words.collect();
        let names = Names(words.into_iter().map(String::from).collect());
        let first_pragma = lexed.tokens.iter().position(|token| [BEGIN, END].contains(&token.text));
        Self {
            lexed,
            brackets: Brackets::new(&lexed.tokens),
            preprocessor,
            at: 0,
            depth: 0,
            scopes: vec![Scope::default()],
            loops: vec![],
            linked: FxHashMap::default(),
            defined: BTreeSet::new(),
            declared_at: SecondaryMap::new(),
            mentions: BTreeMap::new(),
            functions: vec![],
            skims: PrimaryMap::new(),
            first_pragma: first_pragma.unwrap_or(usize::MAX),
            region_tokens: vec![],
            unit: Unit { names, ..Unit::default() },
        }
    }

    /// Skims up to the next region, and says whether there is one.
    pub fn find_region(&mut self) -> Result<bool> {
        loop {
            match self.peek(0) {
                "" => return Ok(false),
                BEGIN if self.scopes.len() > 1 => return Ok(true),
                BEGIN => return Err(self.error("a region must lie inside a function")),
                END => return Err(self.error(format!("`{END}` has no `{BEGIN}` before it"))),
                _ => self.skim_code(),
            }
        }
    }

    /// Passes over a declaration or a token, and keeps track of the scopes.
    fn skim_code(&mut self) {
        match self.peek(0) {
            "{" => self.open_block(None, Scope::default()),
            _ if self.starts_statement() && self.starts_type(0) => self.outer_declaration(),
            word => {
                if word == "for" {
                    self.loops.push((self.statement_end(self.at), self.scopes.len()));
                    self.scopes.push(Scope::default());
                } else if word == "}" && self.scopes.len() > 1 {
                    self.scopes.pop();
                }
                self.skim();
            }
        }
        while let Some((_, scopes)) = self.loops.pop_if(|(end, _)| *end <= self.at) {
            self.scopes.truncate(scopes);
        }
    }

    /// Passes over a `{`. Outside all functions, it opens the function `id`, which has `arguments`.
    fn open_block(&mut self, id: Option<VarId>, arguments: Scope<'a>) {
        let body = self.at..self.closing(self.at);
        let is_function = self.functions.last().is_none_or(|last| last.body.end < body.start);
        let variable = |it: &Meaning| if let Meaning::Variable(id) = it { Some(*id) } else { None };
        let in_order: BTreeSet<_> = arguments.values().filter_map(variable).collect();
        self.scopes.push(arguments);
        self.at += 1;
        if is_function {
            let arguments = in_order.into_iter().collect();
            self.functions.push(Function { id, arguments, body: body.clone() });
            if body.contains(&self.first_pragma) {
                self.prelude(body);
            }
        }
    }

    fn function(&self, id: VarId) -> Option<&Function> {
        let is_number = self.unit.variables[id].ty.is_some();
        self.functions.iter().take_while(|_| !is_number).find(|function| function.id == Some(id))
    }

    /// Parses the region that [`find_region`](Self::find_region) stopped at.
    pub fn region(&mut self) -> Result<()> {
        let (start, span) = (self.at, self.span());
        if !["{", "}", ";", ":", END].contains(&self.behind(1)) {
            let error = self.error("a region must begin between two statements");
            return Err(error.help("put braces around it"));
        }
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
        let lines = self.lexed.tokens[start].line..=self.lexed.tokens[self.at].line;
        self.at += 1;
        let (macros, typedefs) = (self.macro_uses(start, &lines), self.typedefs_in(start..self.at));
        let (position, (named, exposed, used_later)) = (start, Default::default());
        let region =
            Region { body, span, lines, position, macros, typedefs, named, exposed, used_later };
        self.unit.regions.push(region);
        self.region_tokens.push(start..self.at);
        Ok(())
    }

    /// Passes over the region that [`find_region`](Self::find_region) stopped at.
    pub fn skip_region(&mut self) {
        while !["", END].contains(&self.take()) {}
    }

    pub fn variable(&self, name: &str) -> Option<VarId> {
        if let Meaning::Variable(id) = self.meaning(name)? { Some(*id) } else { None }
    }

    /// The variable that `name` means here, if it is an integer that is not a constant.
    pub fn size(&self, name: &str) -> Option<VarId> {
        let id = self.variable(name)?;
        let variable = &self.unit.variables[id];
        (variable.is_integer_scalar() && variable.constant.is_none()).then_some(id)
    }

    /// Where the user's code declares a variable of this name, in any scope.
    pub fn declaration(&self, name: &str) -> Option<Span> {
        let named = self.unit.variables.iter().filter(|(_, variable)| variable.name == name);
        let mut places = named.map(|(id, _)| self.declared_at[id]);
        let is_own =
            |&at: &usize| self.lexed.tokens.get(at).is_some_and(|it| it.origin == Origin::User);
        places.find(is_own).map(|at| self.span_at(at))
    }

    fn starts_statement(&self) -> bool {
        ["", "{", "}", ";", END].contains(&self.behind(1)) || self.behind(2) == "for"
    }

    /// Passes over a token of code that may do anything to the variables that it names.
    fn skim(&mut self) {
        let is_member = [".", "->"].contains(&self.behind(1));
        if let Some(id) = self.variable_here().filter(|_| !is_member) {
            self.mentions.insert(self.at, id);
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

    fn meaning(&self, name: &str) -> Option<&Meaning> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    fn variable_here(&self) -> Option<VarId> {
        self.variable(self.peek(0))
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

    fn before(&self, at: usize) -> &'a str {
        self.text(at.wrapping_sub(1))
    }

    fn behind(&self, back: usize) -> &'a str {
        self.text(self.at.wrapping_sub(back))
    }

    fn class(&self, at: usize) -> Option<Class> {
        self.lexed.tokens.get(at).map(|token| token.class)
    }

    fn is(&self, class: Class) -> bool {
        self.class(self.at) == Some(class)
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
        self.span_at(self.at)
    }

    fn span_at(&self, at: usize) -> Span {
        let tokens = &self.lexed.tokens;
        self.preprocessor.span_of(tokens.get(at).or(tokens.last()).map_or(1, |token| token.line))
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.span())
    }
}
