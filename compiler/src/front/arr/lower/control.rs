//! `if`, which is decided at compile time, and `for`, which runs on the machine.

use tensim_diag::Span;
use tensim_isa::{BinaryOp, DType, UnaryOp};

use super::item::{Item, refusal};
use super::scope::{Binding, Meaning};
use super::statement::Later;
use super::{Lowering, Result, error};
use crate::front::arr::ast::{
    Declaration, Expr, ExprId, ExprKind, Infix, Name, Range, Stmt, StmtKind,
};

impl<'a> Lowering<'a> {
    /// The branch that is taken stands in place of the `if`, so its names outlast it.
    pub(super) fn branch(
        &mut self,
        statement: &'a Stmt<'a>,
        branches: &'a [(ExprId, Vec<Stmt<'a>>)],
        otherwise: &'a [Stmt<'a>],
        later: Later<'_, 'a>,
    ) -> Result<()> {
        let mut taken = otherwise;
        for (condition, body) in branches {
            if self.holds(*condition).inspect_err(|_| self.break_names(statement))? {
                taken = body;
                break;
            }
        }
        self.branches += 1;
        let result = self.nested(statement.span, |this| this.block(taken, later));
        self.branches -= 1;
        result
    }

    /// `and` and `or` read their right side only if it matters, so the left can guard it.
    fn holds(&mut self, condition: ExprId) -> Result<bool> {
        let Expr { kind, span } = &self.exprs[condition];
        self.nested(*span, |this| match *kind {
            ExprKind::Infix(Infix::Binary(BinaryOp::And), a, b) => {
                Ok(this.holds(a)? && this.holds(b)?)
            }
            ExprKind::Infix(Infix::Binary(BinaryOp::Or), a, b) => {
                Ok(this.holds(a)? || this.holds(b)?)
            }
            ExprKind::Unary(UnaryOp::Not, a) => Ok(!this.holds(a)?),
            _ => this.truth(condition),
        })
    }

    fn truth(&mut self, condition: ExprId) -> Result<bool> {
        let condition = self.operand(condition)?;
        match &condition.item {
            Item::Value(it) if it.dtype() == Some(DType::Bool) && it.number().is_none() => {
                let unknown = error(condition.span, "this condition is not known at compile time");
                Err(unknown.help("`where(condition, a, b)` chooses during the run").into())
            }
            _ => condition.truth(),
        }
    }

    /// Keeps the names of an `if` that could not be decided from being reported as unknown.
    fn break_names(&mut self, statement: &'a Stmt<'a>) {
        let names = match &statement.kind {
            StmtKind::Let(names, _) | StmtKind::Declare(Declaration { names, .. }) => &names[..],
            StmtKind::Region(name, _) => std::slice::from_ref(name),
            StmtKind::If(..) => {
                return statement
                    .blocks()
                    .into_iter()
                    .flatten()
                    .for_each(|it| self.break_names(it));
            }
            _ => &[],
        };
        for &Name { text, span } in names {
            self.frame().names.entry(text).or_insert(Binding { meaning: Meaning::Broken, span });
        }
    }

    pub(super) fn repeat(
        &mut self,
        name: Name<'a>,
        range: &Range,
        body: &'a [Stmt<'a>],
        span: Span,
    ) -> Result<()> {
        let run = self.run(range, None)?;
        let trips = run.count(range.span)?;
        let Some(start) = range.start.filter(|_| trips > 0) else { return Ok(()) };
        let start = self.operand(start)?.value()?;
        let refuse = |cause| refusal(cause, range.span, &[]);
        let trip = self.builder.begin_loop(trips).map_err(refuse)?;
        let variable = self.builder.binary(BinaryOp::Mul, trip, run.step.into());
        let variable =
            variable.and_then(|offset| self.builder.binary(BinaryOp::Add, start, offset));
        let meaning = variable.map(|variable| Meaning::Fixed(variable.into())).map_err(refuse);
        let result = self.define(name, meaning).and_then(|()| self.scoped(span, body));
        self.builder.end_loop();
        result
    }
}
