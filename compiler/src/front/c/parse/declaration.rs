//! Declarations. One of a type that no region can use still gives its name a meaning, so that it
//! hides any outer one.

use super::{Meaning, Parser, Scope};
use crate::front::c::Result;
use crate::front::c::ast::{Place, Reference, Type, VarId, Variable};
use crate::front::c::expr::Expr;
use crate::front::c::lex::Class;
use crate::front::c::prelude::Initialiser;

const QUALIFIERS: [&str; 15] = [
    "const",
    "static",
    "extern",
    "typedef",
    "register",
    "auto",
    "inline",
    "restrict",
    "_Noreturn",
    "_Thread_local",
    "__thread",
    "__inline",
    "__restrict",
    "__restrict__",
    "__extension__",
];

/// Each is followed by parentheses that do not matter here.
const ATTRIBUTES: [&str; 4] = ["__attribute__", "_Alignas", "__asm__", "asm"];

/// Each makes a type that is not plain arithmetic.
const OTHER_TYPES: [&str; 12] = [
    "void",
    "struct",
    "union",
    "enum",
    "volatile",
    "typeof",
    "__typeof__",
    "_Bool",
    "_Complex",
    "_Atomic",
    "_Float16",
    "__int128",
];

/// A type, as far as it has been read.
#[derive(Clone, Default)]
pub struct Declared {
    pub ty: Option<Type>,
    pub dims: Vec<Option<Expr<Reference>>>,
    pub is_pointer: bool,
    pub qualifiers: Vec<&'static str>,
}

#[derive(Default)]
pub struct Declarator<'a> {
    name: &'a str,
    dims: Vec<Option<Expr<Reference>>>,
    is_pointer: bool,
    is_restrict: bool,
    /// If it declares a function.
    arguments: Option<Scope<'a>>,
}

impl<'a> Parser<'a> {
    pub(super) fn starts_type(&self, ahead: usize) -> bool {
        let word = self.peek(ahead);
        let keywords = [&Type::WORDS[..], &QUALIFIERS, &ATTRIBUTES[..2], &OTHER_TYPES];
        keywords.iter().any(|words| words.contains(&word))
            || matches!(self.meaning(word), Some(Meaning::Type(_)))
    }

    /// Reads as much of a declaration outside the regions as it can, and at least a token.
    pub(super) fn outer_declaration(&mut self) {
        let base = self.specifiers();
        let has = |word| base.qualifiers.contains(&word);
        while let Ok(declarator) = self.declarator() {
            let arguments = declarator.arguments.clone();
            let place = if has("static") || has("extern") { Place::Global } else { self.place() };
            let id = self.declare(&base, declarator, place);
            if let Some(arguments) = arguments.filter(|_| self.peek(0) == "{") {
                return self.open_block(id, arguments);
            }
            self.defined.extend(id.filter(|_| place == Place::Global && !has("extern")));
            match id {
                Some(id) if self.eat("=") => self.initialise(id),
                // No other function can give it a value.
                Some(id) if has("static") && self.place() == Place::Local => {
                    let zeros = (Initialiser::Elements(Default::default()), self.span());
                    self.unit.prelude.initialisers.insert(id, zeros);
                }
                _ => {}
            }
            if !self.eat(",") {
                return;
            }
        }
    }

    /// An expression that ends at one of `stops`. Anything else is skimmed up to there.
    fn expression_before(&mut self, stops: &[&str]) -> Option<Expr<Reference>> {
        let start = self.at;
        let parsed = self.expression().ok().filter(|_| stops.contains(&self.peek(0)));
        if parsed.is_none() {
            self.at = start;
            self.skim_until(stops);
        }
        parsed
    }

    pub(super) fn specifiers(&mut self) -> Declared {
        let (mut words, mut named, mut is_other) = (vec![], None::<Declared>, false);
        let mut qualifiers = vec![];
        loop {
            self.skip_attributes();
            let word = self.peek(0);
            if let Some(qualifier) = QUALIFIERS.into_iter().find(|known| *known == word) {
                qualifiers.push(qualifier);
            } else if Type::WORDS.contains(&word) {
                words.push(word);
            } else if OTHER_TYPES.contains(&word) {
                is_other = true;
                if word != "volatile" {
                    named = Some(Declared::default());
                }
                self.other_type();
                continue;
            } else if let (Some(Meaning::Type(declared)), None, []) =
                (self.meaning(word), &named, &words[..])
            {
                named = Some(declared.clone());
            } else {
                break;
            }
            self.at += 1;
        }
        let ty = (!words.is_empty()).then(|| Type::from_words(&words));
        let named = named.unwrap_or(Declared { ty, ..Declared::default() });
        Declared { ty: named.ty.filter(|_| !is_other), qualifiers, ..named }
    }

    fn other_type(&mut self) {
        let keyword = self.take();
        if keyword.contains("typeof") {
            self.skim_brackets("(", ")");
        } else if ["struct", "union", "enum"].contains(&keyword) {
            self.skip_attributes();
            self.at += usize::from(self.is(Class::Word));
            if keyword == "enum" && self.eat("{") {
                self.nested(Self::enumerators).ok();
                self.skim_until(&[]);
                self.eat("}");
            }
            self.skim_brackets("{", "}");
        }
    }

    fn enumerators(&mut self) -> Result<()> {
        let base =
            Declared { ty: Some(Type::INT), qualifiers: vec!["const"], ..Declared::default() };
        let mut next = Some(0);
        while self.is(Class::Word) {
            let declarator = Declarator { name: self.take(), ..Declarator::default() };
            let Some(id) = self.declare(&base, declarator, Place::Global) else { break };
            match self.eat("=") {
                true => self.initialise(id),
                false => self.unit.variables[id].constant = next,
            }
            next = self.unit.variables[id].constant.map(|value| value + 1);
            self.expect(",")?;
        }
        Ok(())
    }

    fn skip_attributes(&mut self) {
        while ATTRIBUTES.contains(&self.peek(0)) {
            self.at += 1;
            self.skim_brackets("(", ")");
        }
    }

    /// Returns whether `restrict` is among them.
    fn skip_qualifiers(&mut self) -> bool {
        let mut is_restrict = false;
        while QUALIFIERS.contains(&self.peek(0)) {
            is_restrict |= self.take().contains("restrict");
        }
        is_restrict
    }

    pub(super) fn declarator(&mut self) -> Result<Declarator<'a>> {
        let (mut pointers, mut is_restrict) = (0, false);
        while self.eat("*") {
            pointers += 1;
            is_restrict = self.skip_qualifiers();
        }
        self.skip_attributes();
        let mut declarator = Declarator::default();
        if self.peek(0) == "(" && !self.starts_type(1) {
            self.at += 1;
            declarator = self.nested(Self::declarator)?;
            self.expect(")")?;
        } else if self.is(Class::Word) {
            declarator.name = self.take();
        }
        loop {
            if self.eat("[") {
                declarator.is_restrict |= self.skip_qualifiers();
                declarator.dims.push(self.expression_before(&["]"]));
                self.expect("]")?;
            } else if self.eat("(") {
                let arguments = self.nested(Self::arguments)?;
                declarator.arguments.get_or_insert(arguments);
            } else {
                break;
            }
        }
        self.skip_attributes();
        declarator.is_pointer |= declarator.dims.is_empty() && pointers > 0;
        declarator.is_restrict |= is_restrict;
        declarator.dims.extend(std::iter::repeat_n(None, pointers));
        Ok(declarator)
    }

    fn arguments(&mut self) -> Result<Scope<'a>> {
        self.scopes.push(Scope::default());
        loop {
            let base = self.specifiers();
            if let Ok(declarator) = self.declarator() {
                self.declare(&base, declarator, Place::Argument);
            }
            self.skim_until(&[","]);
            if !self.eat(",") {
                break;
            }
        }
        let scope = self.scopes.pop().unwrap_or_default();
        self.expect(")").map(|()| scope)
    }

    /// Gives a name its meaning, and returns the variable if that is what it is.
    pub(super) fn declare(
        &mut self,
        base: &Declared,
        Declarator { name, mut dims, is_pointer, is_restrict, arguments }: Declarator<'a>,
        place: Place,
    ) -> Option<VarId> {
        let is_pointer = if dims.is_empty() { base.is_pointer } else { is_pointer };
        dims.extend_from_slice(&base.dims);
        let is_usable = arguments.is_none() && self.check_depth(dims.len()).is_ok();
        let (ty, dims) = if is_usable { (base.ty, dims) } else { (None, vec![]) };
        if name.is_empty() {
            return None;
        } else if base.qualifiers.contains(&"typedef") {
            self.scope()
                .insert(name, Meaning::Type(Declared { ty, dims, is_pointer, qualifiers: vec![] }));
            return None;
        }
        let is_const = base.qualifiers.contains(&"const") && place != Place::Argument;
        let is_pointer = !dims.is_empty() && (is_pointer || place == Place::Argument);
        let is_linked = self.place() == Place::Global
            || base.qualifiers.contains(&"extern")
            || arguments.is_some() && place != Place::Argument;
        let id = match self.linked.get(name).filter(|_| is_linked) {
            // As in `extern double w[];` and then `double w[4];`.
            Some(&id) => {
                let known = self.unit.variables[id].dims.iter_mut().zip(dims);
                known.filter(|(old, _)| old.is_none()).for_each(|(old, new)| *old = new);
                id
            }
            None => {
                let (name, constant) = (name.into(), None);
                let variable =
                    Variable { name, ty, dims, place, is_const, is_pointer, is_restrict, constant };
                let id = self.unit.variables.push(variable);
                self.declared_at[id] = self.at - 1;
                id
            }
        };
        self.linked.extend(is_linked.then_some((name, id)));
        self.scope().insert(name, Meaning::Variable(id));
        Some(id)
    }
}
