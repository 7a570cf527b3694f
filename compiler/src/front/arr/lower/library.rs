//! Lets another front end define its operations in the array language, and call them.

use std::mem::take;

use tensim_diag::Sources;

use super::item::Item;
use super::scope::Meaning;
use super::{Failure, Lowering};
use crate::array::{Builder, Value};
use crate::front::arr::ast::{Exprs, Function, Stmt, StmtKind};
use crate::front::arr::{LIBRARY, syntax};

/// The standard library, and further functions that may use all of it.
pub struct Library {
    exprs: Exprs<'static>,
    statements: Vec<Stmt<'static>>,
}

impl Library {
    /// `text` is part of tensim, and must parse. It is never freed, so keep the result in a static.
    pub fn new(text: &str) -> Self {
        let sources = Box::leak(Box::<Sources>::default());
        let files = [LIBRARY, text].map(|text| sources.add("<library>", text));
        let (sources, mut exprs) = (&*sources, Exprs::new());
        let parse = |file| syntax::parse(sources, file, &mut exprs).expect("the library parses");
        let statements = files.into_iter().flat_map(parse).collect();
        Self { exprs, statements }
    }

    fn function(&self, name: &str) -> &Function<'static> {
        let found = self.statements.iter().find_map(|statement| match &statement.kind {
            StmtKind::Function(function) if function.name.text == name => Some(function),
            _ => None,
        });
        found.expect("the library has the function")
    }

    pub fn parameters(&self, name: &str) -> impl Iterator<Item = &'static str> {
        self.function(name).parameters.iter().map(|(name, _)| name.text)
    }

    /// Inlines a function that returns one value. Arguments that are absent take their defaults.
    pub fn call(
        &self,
        builder: &mut Builder,
        name: &str,
        mut given: Vec<Option<Item>>,
    ) -> Result<Value, String> {
        let function = self.function(name);
        given.resize(function.parameters.len(), None);
        for (given, (parameter, default)) in given.iter().zip(&function.parameters) {
            if given.is_none() && default.is_none() {
                return Err(format!("`{}` is missing", parameter.text));
            }
        }
        let mut lowering = Lowering::new(&self.exprs, &self.statements, take(builder));
        let arguments = given.into_iter().map(|item| item.map(Meaning::Fixed)).collect();
        let result = lowering.enter(function, arguments);
        *builder = lowering.builder;
        match result {
            Ok(item) => Ok(item.values()[0].clone()),
            Err(Failure(error)) => Err(error.expect("a function stops at its first error").message),
        }
    }
}
