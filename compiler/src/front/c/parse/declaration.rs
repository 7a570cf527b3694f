//! Declarations. One of a type that no region can use still gives its name a meaning, so that it
//! hides any outer one.

use super::{Meaning, Parser, Scope};
use crate::front::c::Result;
use crate::front::c::ast::{Place, Reference, Type, VarId, Variable};
use crate::front::c::expr::Expr;
use crate::front::c::lex::Class;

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
const ATTRIBUTES: [&str; 4] = ["__attribute__", "__asm__", "asm", "_Alignas"];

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
    pub qualifiers: Vec<&'static str>,
}

#[derive(Default)]
pub struct Declarator<'a> {
    name: &'a str,
    dims: Vec<Option<Expr<Reference>>>,
    /// If it declares a function.
    arguments: Option<Scope<'a>>,
}

impl<'a> Parser<'a> {
    pub(super) fn starts_type(&self, ahead: usize) -> bool {
        let word = self.peek(ahead);
        let keywords = [&Type::WORDS[..], &QUALIFIERS, &ATTRIBUTES[..1], &OTHER_TYPES];
        keywords.iter().any(|words| words.contains(&word))
            || matches!(self.meaning(word), Some(Meaning::Type(_)))
    }

    /// Reads as much of a declaration outside the regions as it can, and at least a token.
    pub(super) fn outer_declaration(&mut self) {
        let base = self.specifiers();
        while let Ok(mut declarator) = self.declarator() {
            if self.peek(0) == "{" && declarator.arguments.is_some() {
                self.scopes.extend(declarator.arguments.take());
                self.at += 1;
                return;
            }
            let is_lasting = base.qualifiers.iter().any(|word| ["static", "extern"].contains(word));
            let place = if is_lasting { Place::Global } else { self.place() };
            let id = self.declare(&base, declarator, place);
            if self.eat("=") {
                self.initialise(id);
            }
            if !self.eat(",") {
                return;
            }
        }
    }

    /// Keeps the initialiser of a scalar if it is a constant, and no other function can change it.
    fn initialise(&mut self, id: Option<VarId>) {
        let value = self.expression_before(&[",", ";", "}"]);
        let (Some(id), Some(value)) = (id, value) else { return };
        let variables = &self.unit.variables;
        let Variable { ty, dims, place, is_const, .. } = &variables[id];
        if dims.is_empty() && (*is_const || *place == Place::Local) {
            let whole = value.integer(&|reference| variables[reference.variable].known());
            let whole = whole.map(|whole| Expr::whole(value.ty, whole));
            let constant = whole.or(value.leaves().is_empty().then(|| value.clone()));
            self.unit.variables[id].initial = constant.zip(*ty).map(|(value, ty)| value.cast(ty));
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
        let Declared { ty, dims, .. } = named.unwrap_or(Declared { ty, ..Declared::default() });
        Declared { ty: ty.filter(|_| !is_other), dims, qualifiers }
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
        let base = Declared { ty: Some(Type::INT), dims: vec![], qualifiers: vec!["const"] };
        let mut next = Some(0);
        while self.is(Class::Word) {
            let declarator = Declarator { name: self.take(), ..Declarator::default() };
            let Some(id) = self.declare(&base, declarator, Place::Global) else { break };
            match self.eat("=") {
                true => self.initialise(Some(id)),
                false => {
                    self.unit.variables[id].initial = next.map(|it| Expr::whole(Type::INT, it))
                }
            }
            next = self.unit.variables[id].known().map(|value| value + 1);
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

    fn skip_qualifiers(&mut self) {
        while QUALIFIERS.contains(&self.peek(0)) {
            self.at += 1;
        }
    }

    pub(super) fn declarator(&mut self) -> Result<Declarator<'a>> {
        let mut pointers = 0;
        while self.eat("*") {
            pointers += 1;
            self.skip_qualifiers();
        }
        self.skip_attributes();
        let mut declarator = Declarator::default();
        if self.peek(0) == "(" && !self.starts_type(1) {
            self.at += 1;
            declarator = self.nested(Self::declarator)?;
            self.expect(")")?;
        } else if self.is(Class::Word) {
            self.declared_at.insert(self.at);
            declarator.name = self.take();
        }
        loop {
            if self.eat("[") {
                self.skip_qualifiers();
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
        Declarator { name, mut dims, arguments }: Declarator<'a>,
        place: Place,
    ) -> Option<VarId> {
        dims.extend_from_slice(&base.dims);
        let is_usable = arguments.is_none() && self.check_depth(dims.len()).is_ok();
        let (ty, dims) = if is_usable { (base.ty, dims) } else { (None, vec![]) };
        if name.is_empty() {
            return None;
        } else if base.qualifiers.contains(&"typedef") {
            self.scope().insert(name, Meaning::Type(Declared { ty, dims, qualifiers: vec![] }));
            return None;
        }
        let is_const = base.qualifiers.contains(&"const") && place != Place::Argument;
        let variable = Variable { name: name.into(), ty, dims, place, is_const, initial: None };
        let id = self.unit.variables.push(variable);
        self.scope().insert(name, Meaning::Variable(id));
        Some(id)
    }
}
