//! Statements and blocks.

use tensim_diag::Span;
use tensim_isa::Number;

use super::item::{Item, refusal};
use super::scope::{Meaning, predefined};
use super::{Failure, Lowering, MAX_ERRORS, Result, error, fail};
use crate::array::{Origin, Role, Value};
use crate::front::arr::ast::{Class, Declaration, ExprId, ExprKind, Name, Stmt, StmtKind};
use crate::front::arr::lexer::parse_number;

/// The statements that are still to run in the current scope: the rest of each open block.
pub type Later<'l, 'a> = &'l [&'a [Stmt<'a>]];

impl<'a> Lowering<'a> {
    /// Runs statements in the current scope. An error ends a function, but not the program.
    pub(super) fn block(&mut self, statements: &'a [Stmt<'a>], later: Later<'_, 'a>) -> Result<()> {
        for (position, statement) in statements.iter().enumerate() {
            match self.statement(statement, &[later, &[&statements[position + 1..]]].concat()) {
                Err(failure) if self.in_function() || self.errors.len() >= MAX_ERRORS => {
                    return Err(failure);
                }
                Err(Failure(error)) => self.errors.extend(error.map(|error| *error)),
                Ok(()) if self.frame().result.is_some() => break,
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Runs a block whose names end with it.
    pub(super) fn scoped(&mut self, span: Span, statements: &'a [Stmt<'a>]) -> Result<()> {
        let result = self.nested(span, |this| this.block(statements, &[]));
        let is_outer = |at: Span| at.file != span.file || at.start < span.start;
        self.frame().names.retain(|_, binding| is_outer(binding.span));
        result
    }

    fn statement(&mut self, statement: &'a Stmt<'a>, later: Later<'_, 'a>) -> Result<()> {
        let Stmt { kind, span } = statement;
        self.frame().subject = None;
        match kind {
            StmtKind::Declare(Declaration {
                class: Class::Input | Class::Output | Class::State,
                ..
            }) if self.depth > self.branches => fail(
                *span,
                "this must be declared outside every block, or under `if` or `module` alone",
            ),
            StmtKind::Params(_) | StmtKind::Args(..) | StmtKind::Function(_) if self.depth > 0 => {
                fail(*span, "this must be declared outside every block")
            }
            // The others have been replaced by their files.
            StmtKind::Import(_) => fail(*span, "`import` must stand outside every block"),
            StmtKind::Function(_) => Ok(()),
            StmtKind::Params(params) => all(params.iter().map(|&(name, default)| {
                let meaning = self.param(name, default).map(Meaning::Fixed);
                self.define(name, meaning)
            })),
            StmtKind::Args(names, range) => all(names.iter().map(|&name| {
                let meaning = self.run_argument(name, range).map(Meaning::Fixed);
                self.define(name, meaning)
            })),
            StmtKind::Declare(array) => all(array.names.iter().map(|&name| {
                self.begin(name, *span);
                let meaning = self.declare(name, array);
                self.define(name, meaning)
            })),
            StmtKind::Let(names, value) => self.bind(names, *value, *span, later),
            StmtKind::Region(name, subscripts) => {
                let meaning = self.region(subscripts, *span).map(Meaning::Region);
                self.define(*name, meaning)
            }
            StmtKind::Assign(assignment) => {
                self.begin(assignment.name, *span);
                self.assign(assignment, *span)
            }
            StmtKind::If(branches, otherwise) => self.branch(statement, branches, otherwise, later),
            StmtKind::Return(value) => {
                self.frame().result = Some(self.operand(*value)?.item);
                Ok(())
            }
            StmtKind::For(name, range, body) => self.repeat(*name, range, body, *span),
            StmtKind::Module(name, copies, body) => {
                self.module(*name, copies.as_ref(), body, *span)
            }
            StmtKind::Under(subscripts, at, body) => {
                let region = self.region(subscripts, *at)?;
                let outer = self.region.replace(region);
                let result = self.scoped(*span, body);
                self.region = outer;
                result
            }
        }
    }

    /// What a function computes is charged to the statement that calls it.
    fn begin(&mut self, name: Name<'a>, span: Span) {
        self.frame().subject = Some(name.text);
        if !self.in_function() {
            let name = self.full_name(name).into();
            self.builder.set_origin(Origin { name, span: Some(span) });
        }
    }

    /// What the array behind a name is called.
    pub(super) fn qualified(&self, name: Name<'_>) -> String {
        if self.in_function() {
            format!("{}.{}", self.builder.origin().name, name.text)
        } else {
            self.full_name(name)
        }
    }

    fn param(&mut self, name: Name<'_>, default: ExprId) -> Result<Item> {
        let Some((_, text)) = self.defines.iter().rfind(|(defined, _)| defined == name.text) else {
            let default = self.operand(default)?;
            if default.item.values().iter().any(|value| value.number().is_none()) {
                return Err(default.expected("a number that is known at compile time"));
            }
            return Ok(default.item);
        };
        let text = text.trim();
        let list = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).and_then(|items| {
            let numbers = items.split(',').map(|item| parse_number(item.trim()).map(Value::from));
            numbers.collect::<Option<_>>().map(Item::List)
        });
        let number = parse_number(text).map(Item::from);
        number.or(list).or_else(|| predefined(text)).ok_or_else(|| {
            let message = format!("-D {}={text}: expected a number or a type", name.text);
            error(name.span, message).into()
        })
    }

    fn declare(&mut self, name: Name<'_>, array: &Declaration<'_>) -> Result<Meaning> {
        let dtype = self.operand(array.dtype)?.dtype()?;
        let shape = array.shape.iter().map(|&len| self.operand(len)?.count());
        let shape = shape.collect::<Result<Vec<_>>>()?;
        let (id, refuse) = (self.array_name(name, array)?, |cause| refusal(cause, name.span, &[]));
        let role = match (array.class, array.value) {
            (Class::Input, Some(_)) => return fail(name.span, "an input cannot be given a value"),
            (Class::Learned, Some(_)) => {
                return fail(name.span, "a learned array cannot be given a value");
            }
            (Class::Const, None) => Role::Constant(None),
            (Class::Const, Some(value)) => {
                let mut numbers = vec![];
                self.nested_numbers(value, &shape, &mut numbers)?;
                let constant =
                    self.builder.constant(&id, dtype, &shape, numbers).map_err(refuse)?;
                return Ok(Meaning::Fixed(constant.into()));
            }
            (Class::Input | Class::Learned, None) => Role::Input { below: None },
            (Class::Output, _) => Role::Output,
            (Class::State, None) => Role::State,
            (Class::State, Some(_)) => {
                let given = error(name.span, "a state cannot be given a value");
                return Err(given.help("it starts from `--in`, or else at zero").into());
            }
            (Class::Var, _) => Role::Temporary,
        };
        let declared = self.builder.declare(&id, dtype, &shape, role).map_err(refuse)?;
        if let Some(value) = array.value {
            let (value, mut target) = (self.operand(value)?, declared.clone());
            // Under a region an array has only the region's elements, but a scalar is everywhere.
            if value.item.values().iter().any(|value| value.rank() > 0) {
                target = self.place(target, name.span, false)?;
            }
            self.store(&target, name.span, value)?;
        }
        let is_given = matches!(array.class, Class::Input | Class::Learned | Class::Const);
        let meaning = if is_given { Meaning::Fixed } else { Meaning::Variable };
        Ok(meaning(declared.into()))
    }

    fn nested_numbers(
        &mut self,
        id: ExprId,
        shape: &[u64],
        numbers: &mut Vec<Number>,
    ) -> Result<()> {
        match (shape, &self.exprs[id].kind) {
            ([], _) => numbers.push(self.operand(id)?.number()?),
            ([len, inner @ ..], ExprKind::List(items)) if items.len() as u64 == *len => {
                items.iter().try_for_each(|&item| self.nested_numbers(item, inner, numbers))?;
            }
            ([len, ..], _) => {
                return fail(self.exprs[id].span, format!("expected a list of {len}"));
            }
        }
        Ok(())
    }

    /// A `let`. Among several names, `_` drops its item.
    fn bind(
        &mut self,
        names: &[Name<'a>],
        value: ExprId,
        span: Span,
        later: Later<'_, 'a>,
    ) -> Result<()> {
        let is_kept = |name: &&Name<'_>| names.len() == 1 || name.text != "_";
        self.begin(*names.iter().find(is_kept).unwrap_or(&names[0]), span);
        let meanings = self.reference(value).and_then(|meaning| match names.len() {
            1 => Ok(vec![meaning]),
            count => unpack(meaning, count, self.exprs[value].span),
        });
        let kept = names.iter().enumerate().filter(|(_, name)| is_kept(name));
        let defined = all(kept.map(|(at, &name)| {
            let meaning = meanings.as_ref().map(|all| all[at].clone()).map_err(Failure::clone);
            let meaning = meaning.and_then(|meaning| self.name_value(name, meaning, later));
            self.define(name, meaning)
        }));
        defined.and(meanings.map(drop))
    }

    /// A `let` keeps its value, so a view is copied if a later statement writes its array.
    fn name_value(
        &mut self,
        name: Name<'_>,
        meaning: Meaning,
        later: Later<'_, 'a>,
    ) -> Result<Meaning> {
        let id = self.qualified(name);
        self.change(meaning, |this, value| {
            let value = this.builder.keep(value, &id);
            if !later.iter().copied().flatten().any(|it| this.overwrites(it, &value)) {
                return Ok(value);
            }
            this.builder.copy(value, &id).map_err(|cause| refusal(cause, name.span, &[]))
        })
    }

    /// Changes each value of a [reference](Self::reference).
    pub(super) fn change(
        &mut self,
        meaning: Meaning,
        mut change: impl FnMut(&mut Self, Value) -> Result<Value>,
    ) -> Result<Meaning> {
        let change = |value| change(self, value);
        Ok(match meaning {
            Meaning::Fixed(item) => Meaning::Fixed(item.try_map(change)?),
            Meaning::Placed(item, region) => Meaning::Placed(item.try_map(change)?, region),
            other => other,
        })
    }
}

/// The items of a list that must have `count` of them.
fn unpack(meaning: Meaning, count: usize, span: Span) -> Result<Vec<Meaning>> {
    let (item, region) = match meaning {
        Meaning::Fixed(item) => (item, None),
        Meaning::Placed(item, region) => (item, Some(region)),
        _ => unreachable!("a reference is whole or placed"),
    };
    let values = match item {
        Item::List(values) if values.len() == count => values,
        other => return fail(span, format!("expected {count} results to name, found {other}")),
    };
    let each = |value: Value| match &region {
        Some(region) if value.rank() > 0 => Meaning::Placed(value.into(), region.clone()),
        _ => Meaning::Fixed(value.into()),
    };
    Ok(values.into_iter().map(each).collect())
}

/// Does every step, so that each name gets bound, and fails as the first one did.
fn all(steps: impl Iterator<Item = Result<()>>) -> Result<()> {
    steps.collect::<Vec<_>>().into_iter().collect()
}
