//! Modules and `learned` arrays, which give a network's parts the dotted names of its checkpoint.
//!
//! In `module layers for l in 0..n { let up = linear(x) }`, the `learned weight` that `linear`
//! declares is called `layers.0.up.weight`, `layers.1.up.weight` and so on.

use rustc_hash::FxHashMap;
use tensim_diag::Span;

use super::item::Item;
use super::scope::Meaning;
use super::{Failure, Lowering, Result, error, fail};
use crate::front::arr::ast::{Class, Declaration, Name, Range, Stmt};

#[derive(Default)]
pub struct Modules {
    /// The modules that are open and the statements whose calls are in progress, each with a dot.
    prefix: String,
    /// The arrays that are known outside the program, whose full names must differ.
    external: FxHashMap<String, Span>,
    pub learned: Vec<String>,
}

impl Modules {
    pub fn is_open(&self) -> bool {
        !self.prefix.is_empty()
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn full_name(&self, name: Name<'_>) -> String {
        format!("{}{}", self.modules.prefix, name.text)
    }

    /// Does `work` with one more `part` in every full name.
    pub(super) fn within<T>(&mut self, part: Option<&str>, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.modules.prefix.len();
        self.modules.prefix.extend(part.into_iter().flat_map(|part| [part, "."]));
        let result = work(self);
        self.modules.prefix.truncate(outer);
        result
    }

    /// What a declared array is called.
    pub(super) fn array_name(&mut self, name: Name<'_>, array: &Declaration<'_>) -> Result<String> {
        if matches!(array.class, Class::Var | Class::Const) {
            return Ok(self.qualified(name));
        }
        let full = self.full_name(name);
        if let Some(first) = self.modules.external.insert(full.clone(), name.span) {
            let twice = error(name.span, format!("`{full}` is declared twice"));
            return Err(match first == name.span {
                true => twice.help("give each call a `let` of its own, and each module a name"),
                false => twice.label(first, "first declared here"),
            }
            .into());
        }
        self.modules.learned.extend((array.class == Class::Learned).then(|| full.clone()));
        Ok(full)
    }

    pub(super) fn module(
        &mut self,
        name: Name<'a>,
        copies: Option<&(Name<'a>, Range)>,
        body: &'a [Stmt<'a>],
        span: Span,
    ) -> Result<()> {
        let Some((variable, range)) = copies else {
            return self.module_body(name.text, body, span);
        };
        let run = self.run(range, None)?;
        let Some(start) = run.start.fixed() else {
            return fail(range.span, "a module's range must be known at compile time");
        };
        let errors = self.errors.len();
        for copy in 0..run.count(range.span)? {
            let number = start + copy as i64 * run.step;
            self.define(*variable, Ok(Meaning::Fixed(Item::from(number))))?;
            self.module_body(&format!("{}.{number}", name.text), body, span)?;
            // The next copy would only say the same again.
            if self.errors.len() > errors {
                return Err(Failure(None));
            }
        }
        Ok(())
    }

    fn module_body(&mut self, name: &str, body: &'a [Stmt<'a>], span: Span) -> Result<()> {
        self.branches += 1;
        let result = self.within(Some(name), |this| this.scoped(span, body));
        self.branches -= 1;
        result
    }
}
