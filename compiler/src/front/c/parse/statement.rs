//! The statements of a region: `for`, `if`, assignments, and declarations of its own variables.

use super::{Parser, Scope};
use crate::front::c::Result;
use crate::front::c::ast::{Assignment, For, Item, Place, Reference, Type, VarId};
use crate::front::c::expr::{Expr, infix, is_comparison};
use crate::front::c::lex::Class;

/// The keywords of control flow that is not static.
const DYNAMIC: [&str; 7] = ["while", "do", "switch", "break", "continue", "goto", "return"];

impl Parser<'_> {
    pub(super) fn statement(&mut self, items: &mut Vec<Item>) -> Result<()> {
        self.nested(|parser| parser.any_statement(items))
    }

    fn any_statement(&mut self, items: &mut Vec<Item>) -> Result<()> {
        match self.peek(0) {
            ";" => self.at += 1,
            "{" => self.block(items)?,
            "for" => items.push(Item::For(Box::new(self.for_loop()?))),
            "if" => items.push(self.branch()?),
            word if DYNAMIC.contains(&word) => {
                let error = self.error(format!("a region cannot hold `{word}`"));
                return Err(error.help("it holds `for`, `if` and assignments"));
            }
            // Nothing in a region jumps, so a label means nothing.
            _ if self.is(Class::Word) && self.peek(1) == ":" => {
                self.at += 2;
                self.statement(items)?;
            }
            _ if self.starts_type(0) => self.inner_declaration(items)?,
            _ => {
                let mut assignments = vec![];
                self.assignment(&mut assignments)?;
                items.extend(assignments.into_iter().map(Item::Assign));
                self.expect(";")?;
            }
        }
        Ok(())
    }

    fn block(&mut self, items: &mut Vec<Item>) -> Result<()> {
        self.expect("{")?;
        self.scopes.push(Scope::default());
        while !self.eat("}") {
            self.statement(items)?;
        }
        self.scopes.pop();
        Ok(())
    }

    fn body(&mut self) -> Result<Vec<Item>> {
        let mut items = vec![];
        self.statement(&mut items).map(|()| items)
    }

    fn branch(&mut self) -> Result<Item> {
        let span = self.span();
        self.expect("if")?;
        let test = self.test()?;
        let then = self.body()?;
        let otherwise = if self.eat("else") { self.body()? } else { vec![] };
        Ok(Item::If { test, then, otherwise, span })
    }

    fn for_loop(&mut self) -> Result<For> {
        let span = self.span();
        self.expect("for")?;
        self.expect("(")?;
        self.scopes.push(Scope::default());
        let counter = match self.starts_type(0) {
            true => {
                let base = self.specifiers();
                self.own_variable(&base)?
            }
            false => self.target()?.0.variable,
        };
        if !self.unit.variables[counter].is_integer_scalar() {
            return Err(self.error("a loop's counter must be an integer"));
        }
        self.expect("=")?;
        let first = self.expression()?;
        self.expect(";")?;
        let test = self.expression()?;
        self.expect(";")?;
        let mut steps = vec![];
        self.assignment(&mut steps)?;
        let next = match (steps.pop(), &steps[..]) {
            (Some(Assignment { target, value, .. }), []) if target.variable == counter => value,
            _ => return Err(self.error("a loop must step the counter that it sets, and no other")),
        };
        self.expect(")")?;
        let body = self.body()?;
        self.scopes.pop();
        Ok(For { counter, first, test, next, body, span })
    }

    fn own_variable(&mut self, base: &super::Declared) -> Result<VarId> {
        let declarator = self.declarator()?;
        let id = self.declare(base, declarator, Place::Region);
        let is_automatic = base.qualifiers.iter().all(|word| ["const", "register"].contains(word));
        let is_plain = |id: &VarId| {
            let variable = &self.unit.variables[*id];
            is_automatic && variable.ty.is_some() && variable.dims.iter().all(Option::is_some)
        };
        id.filter(is_plain).ok_or_else(|| {
            self.error("a region declares only automatic variables: numbers and arrays of them")
        })
    }

    fn inner_declaration(&mut self, items: &mut Vec<Item>) -> Result<()> {
        let (base, span) = (self.specifiers(), self.span());
        loop {
            let variable = self.own_variable(&base)?;
            let name = self.unit.variables[variable].name.clone();
            if self.unit.variables.values().filter(|other| other.name == name).count() > 1 {
                self.unit.variables[variable].name = self.unit.names.fresh(&name);
            }
            if self.unit.variables[variable].dims.is_empty() && self.eat("=") {
                let target = Reference { variable, subscripts: vec![] };
                items.push(Item::Assign(Assignment { target, value: self.expression()?, span }));
            }
            if !self.eat(",") {
                return self.expect(";");
            }
        }
    }

    fn target(&mut self) -> Result<(Reference, Expr<Reference>)> {
        let target = self.reference()?;
        Ok((target.as_leaf().expect("it is a reference").clone(), target))
    }

    /// Adds the assignments of `a = b += c` or `a++`, innermost first, and returns `a`.
    pub(super) fn assignment(&mut self, items: &mut Vec<Assignment>) -> Result<Expr<Reference>> {
        let span = self.span();
        let prefix = self.increment();
        let (target, old) = self.target()?;
        let value = if let Some(sign) = prefix.or_else(|| self.increment()) {
            Expr::binary(sign, old.clone(), Expr::whole(Type::INT, 1))
        } else {
            let sign = self.assigning().ok_or_else(|| self.expected("an assignment"))?;
            self.at += 1;
            let start = self.at;
            let mut right = self.expression()?;
            if self.assigning().is_some() {
                self.at = start;
                right = self.nested(|parser| parser.assignment(items))?;
            }
            if sign.is_empty() { right } else { Expr::binary(sign, old.clone(), right) }
        };
        items.push(Assignment { target, value, span });
        Ok(old)
    }

    fn increment(&mut self) -> Option<&'static str> {
        ["++", "--"].into_iter().find(|sign| self.eat(sign)).map(|sign| &sign[1..])
    }

    /// What comes before the `=` of the next token, if that assigns.
    fn assigning(&self) -> Option<&'static str> {
        let sign = self.peek(0).strip_suffix('=').filter(|_| !is_comparison(self.peek(0)))?;
        if sign.is_empty() { Some("") } else { infix(sign).map(|(sign, _)| sign) }
    }
}
