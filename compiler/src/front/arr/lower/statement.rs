//! Statements and blocks.

use tensim_diag::Span;
use tensim_isa::{BinaryOp, Number};

use super::item::{Item, Operand, refusal};
use super::scope::{Meaning, predefined};
use super::{Failure, Lowering, MAX_ERRORS, Result, error, fail};
use crate::array::{Origin, Role, Value};
use crate::front::arr::ast::{Class, Declaration, ExprId, ExprKind, Name, Range, Stmt, StmtKind};
use crate::front::arr::lexer::parse_number;

impl<'a> Lowering<'a> {
    /// Runs statements in the current scope. An error ends a function, but not the program.
    pub(super) fn block(&mut self, statements: &'a [Stmt<'a>]) -> Result<()> {
        for (position, statement) in statements.iter().enumerate() {
            match self.statement(statement, &statements[position + 1..]) {
                Err(failure) if self.in_function() || self.errors.len() >= MAX_ERRORS => {
                    return Err(failure);
                }
                Err(Failure(error)) => self.errors.extend(error.map(|error| *error)),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Runs a block whose names end with it.
    fn scoped(&mut self, span: Span, statements: &'a [Stmt<'a>]) -> Result<()> {
        let result = self.nested(span, |this| this.block(statements));
        self.frame().names.retain(|_, binding| binding.span.start < span.start);
        result
    }

    fn statement(&mut self, statement: &'a Stmt<'a>, later: &[Stmt<'_>]) -> Result<()> {
        let Stmt { kind, span } = statement;
        let is_global = match kind {
            StmtKind::Declare(array) => matches!(array.class, Class::Input | Class::Output),
            _ => matches!(kind, StmtKind::Params(_) | StmtKind::Function(_)),
        };
        if is_global && self.depth > 0 {
            return fail(*span, "this must be declared outside every block");
        }
        match kind {
            StmtKind::Function(_) => Ok(()),
            StmtKind::Params(params) => all(params.iter().map(|&(name, default)| {
                let meaning = self.param(name, default).map(Meaning::Fixed);
                self.define(name, meaning)
            })),
            StmtKind::Declare(array) => all(array.names.iter().map(|&name| {
                self.begin(name, *span);
                let meaning = self.declare(name, array);
                self.define(name, meaning)
            })),
            StmtKind::Let(name, value) => {
                self.begin(*name, *span);
                let meaning = self.name_value(*name, *value, later);
                self.define(*name, meaning)
            }
            StmtKind::Region(name, subscripts) => {
                let meaning = self.region(subscripts, *span).map(Meaning::Region);
                self.define(*name, meaning)
            }
            StmtKind::Assign(name, target, value) => {
                self.begin(*name, *span);
                self.assign(*name, *target, *value)
            }
            StmtKind::For(name, range, body) => self.repeat(*name, range, body, *span),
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
    fn begin(&mut self, name: Name<'_>, span: Span) {
        if !self.in_function() {
            self.builder.set_origin(Origin { name: name.text.into(), span: Some(span) });
        }
    }

    /// What the array behind a name is called.
    pub(super) fn qualified(&self, name: Name<'_>) -> String {
        if self.in_function() {
            format!("{}.{}", self.builder.origin().name, name.text)
        } else {
            name.text.to_owned()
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
        let number = parse_number(text.trim()).map(Item::from);
        number.or_else(|| predefined(text.trim())).ok_or_else(|| {
            let message = format!("-D {}={text}: expected a number or a type", name.text);
            error(name.span, message).into()
        })
    }

    fn declare(&mut self, name: Name<'_>, array: &Declaration<'_>) -> Result<Meaning> {
        let dtype = self.operand(array.dtype)?.dtype()?;
        let shape = array.shape.iter().map(|&len| self.operand(len)?.count());
        let shape = shape.collect::<Result<Vec<_>>>()?;
        let (id, refuse) = (self.qualified(name), |cause| refusal(cause, name.span, &[]));
        let role = match (array.class, array.value) {
            (Class::Input, Some(_)) => return fail(name.span, "an input cannot be given a value"),
            (Class::Const, None) => return fail(name.span, "a constant needs its values"),
            (Class::Const, Some(value)) => {
                let mut numbers = vec![];
                self.nested_numbers(value, &shape, &mut numbers)?;
                let constant =
                    self.builder.constant(&id, dtype, &shape, numbers).map_err(refuse)?;
                return Ok(Meaning::Fixed(constant.into()));
            }
            (Class::Input, None) => Role::Input { below: None },
            (Class::Output, _) => Role::Output,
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
        let meaning = if array.class == Class::Input { Meaning::Fixed } else { Meaning::Variable };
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

    /// A `let` keeps its value, so a view is copied if a later statement writes its array.
    fn name_value(&mut self, name: Name<'_>, value: ExprId, later: &[Stmt<'_>]) -> Result<Meaning> {
        let (meaning, id) = (self.reference(value)?, self.qualified(name));
        self.change(meaning, |this, value| {
            let value = this.builder.keep(value, &id);
            if !this.overwrites(later, &value) {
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

    fn variable(&self, name: Name<'_>) -> Option<&Value> {
        match &self.frames.last()?.names.get(name.text)?.meaning {
            Meaning::Variable(Item::Value(array)) => Some(array),
            _ => None,
        }
    }

    fn overwrites(&self, statements: &[Stmt<'_>], value: &Value) -> bool {
        statements.iter().any(|statement| match &statement.kind {
            StmtKind::Assign(name, ..) => self
                .variable(*name)
                .and_then(Value::view)
                .is_some_and(|view| value.reads(view.array)),
            StmtKind::For(.., body) | StmtKind::Under(.., body) => self.overwrites(body, value),
            _ => false,
        })
    }

    fn assign(&mut self, name: Name<'_>, target: ExprId, value: ExprId) -> Result<()> {
        if self.variable(name).is_none() {
            self.lookup(name)?;
            let mut error = error(name.span, format!("`{}` cannot be assigned", name.text));
            error.labels.extend(self.find(name).map(|found| (found.span, "defined here".into())));
            let help = match self.in_function() {
                true => "a function assigns only its own `var` arrays",
                false => "only `output` and `var` arrays can",
            };
            return Err(error.help(help).into());
        }
        let target = self.whole(target)?;
        let span = target.span;
        let target = self.place(target.value()?, span, false)?;
        let value = self.operand(value)?;
        self.store(&target, span, value)
    }

    fn store(&mut self, target: &Value, span: Span, value: Operand) -> Result<()> {
        let labels = [value.label(), (span, target.to_string())];
        self.builder.assign(target, value.value()?).map_err(|cause| refusal(cause, span, &labels))
    }

    fn repeat(
        &mut self,
        name: Name<'a>,
        range: &Range,
        body: &'a [Stmt<'a>],
        span: Span,
    ) -> Result<()> {
        let run = self.run(range, None)?;
        let Some(start) = range.start.filter(|_| run.len > 0) else { return Ok(()) };
        let start = self.operand(start)?.value()?;
        let refuse = |cause| refusal(cause, range.span, &[]);
        let trip = self.builder.begin_loop(run.len).map_err(refuse)?;
        let variable = self.builder.binary(BinaryOp::Mul, trip, run.step.into());
        let variable =
            variable.and_then(|offset| self.builder.binary(BinaryOp::Add, start, offset));
        let meaning = variable.map(|variable| Meaning::Fixed(variable.into())).map_err(refuse);
        let result = self.define(name, meaning).and_then(|()| self.scoped(span, body));
        self.builder.end_loop();
        result
    }
}

/// Does every step, so that each name gets bound, and fails as the first one did.
fn all(steps: impl Iterator<Item = Result<()>>) -> Result<()> {
    steps.collect::<Vec<_>>().into_iter().collect()
}
