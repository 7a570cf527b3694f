//! The first pass: defines labels, constants, macro parameters, arguments and tensors, evaluating nothing.

use tensim_diag::{Diagnostic, Span};

use super::{Assembler, DIRECTIVES, tensors};
use crate::errors::{Result, error};
use crate::eval::Meaning;
use crate::expand::{Item, Role};
use crate::syntax::{Key, Statement, unquote};
use crate::value::Value;

impl Assembler<'_> {
    /// Returns the definition and the name of each `.equ`.
    pub(super) fn define_names(&mut self) -> Vec<(usize, Span)> {
        let source = self.eval.source;
        for (index, scope) in source.scopes.iter().enumerate() {
            for (name, meaning) in scope.names.iter().cloned() {
                let word = self.eval.text(name);
                let defined = self.eval.define(Some(index), word.into(), name, meaning);
                self.eval.check(scope.call, defined);
            }
        }
        let mut constants = Vec::new();
        for (item, &Item { role, .. }) in source.items.iter().enumerate() {
            self.define_labels(item);
            self.length += usize::from(role == Role::Instruction);
            if let (Role::Directive, Some(statement)) = (role, &source.line(item).statement) {
                let defined = self.define_directive(statement, item);
                constants.extend(self.eval.check(item, defined).flatten());
            }
        }
        self.apply_defines(&constants);
        constants.into_iter().map(|constant| (constant.definition, constant.name)).collect()
    }

    fn define_local(&mut self, name: Span, item: usize, meaning: Meaning) -> Result<usize> {
        let scope = self.eval.source.items[item].scope;
        self.eval.define(scope, unquote(self.eval.text(name)), name, meaning)
    }

    fn define_labels(&mut self, item: usize) {
        for &label in &self.eval.source.line(item).labels {
            match self.eval.source.items[item].role {
                Role::Inert => {}
                Role::Broken => self.eval.excuse(label),
                _ => {
                    let here = Meaning::Known(Value::Int(self.length as i128).into());
                    let defined = self.define_local(label, item, here);
                    self.eval.check(item, defined);
                }
            }
        }
    }

    fn define_directive(&mut self, statement: &Statement, item: usize) -> Result<Option<Constant>> {
        let word = self.eval.text(statement.head);
        let first = statement.arguments.first().map(|argument| (argument.key, argument.value));
        let form = match (word, tensors::kind(word), first) {
            (".equ", _, Some((Key::Named(name), value))) if statement.arguments.len() == 1 => {
                let definition = self.define_local(name, item, Meaning::Lazy(value, item))?;
                return Ok(Some(Constant { definition, name, item }));
            }
            // An argument is the program's own, so its name is global even inside a macro.
            (".arg", _, Some((Key::Declared(name), register))) => {
                let word = unquote(self.eval.text(name));
                self.eval.define(None, word, name, Meaning::Lazy(register, item))?;
                self.arguments.push(item);
                return Ok(None);
            }
            (".arg", ..) => Some("NAME: REGISTER, below = END"),
            (_, Some(kind), Some((Key::Declared(name), _))) => {
                return self.declare_tensor(kind, name, item).map(|()| None);
            }
            (".equ", ..) => Some("NAME = VALUE"),
            (_, kind, _) => kind.map(|_| "NAME: TYPE[SIZES]"),
        };
        // Whether it is malformed or misspelt, the line may have been meant to define a name.
        let suspect = form.is_some() || !DIRECTIVES.contains(&word);
        match first {
            Some((Key::Named(name) | Key::Declared(name), _)) if suspect => self.eval.excuse(name),
            Some((Key::None, value)) if form.is_some() => self.eval.excuse(self.eval.span(value)),
            _ => {}
        }
        form.map_or(Ok(None), |form| {
            Err(error(statement.head, format!("expected `{word} {form}`")).into())
        })
    }

    fn apply_defines(&mut self, constants: &[Constant]) {
        let items = &self.eval.source.items;
        let top_level = constants.iter().filter(|constant| items[constant.item].scope.is_none());
        let known: Vec<_> =
            top_level.map(|each| (unquote(self.eval.text(each.name)), each)).collect();
        for &(ref name, value) in &self.eval.source.defines {
            if let Some((_, constant)) = known.iter().find(|(known, _)| known == name) {
                self.eval.redefine(constant.definition, Meaning::Lazy(value, constant.item));
            } else {
                let unused = Diagnostic::error(format!("`-D {name}` matches no `.equ`"));
                let known = known.iter().map(|each| &*each.0);
                self.eval.errors.push(0, unused.unused_define(name, known));
            }
        }
    }
}

/// An `.equ`.
struct Constant {
    definition: usize,
    name: Span,
    item: usize,
}
