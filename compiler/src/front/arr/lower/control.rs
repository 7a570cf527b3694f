//! `if`, which is decided at compile time, and `for`, which runs on the machine.

use tensim_diag::Span;
use tensim_isa::{BinaryOp, DType, UnaryOp};

use super::item::{Item, refusal};
use super::scope::{Binding, Meaning};
use super::statement::Later;
use super::{Lowering, Result, error, fail};
use crate::array::{Index, Value};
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
        let (start, extent, step) = self.ends(range, None)?;
        let refuse = |cause| refusal(cause, range.span, &[]);
        // No limit can say `extent / step`. So a loop with a step makes the most trips that it
        // might need, and a guard skips the rest.
        let most = (*self.builder.range_of(&extent).end()).clamp(0, i64::MAX.into()) as u64;
        let most = Index::from(most.div_ceil(step as u64) as i64);
        let opened = self.builder.begin_limited_loop(&[most, extent.clone()]).map_err(refuse)?;
        let Some(trip) = opened.and_then(|trip| trip.index()) else { return Ok(()) };
        let mut each_trip = || {
            let room = extent.clone().plus(&trip, -step).and_then(|room| room.plus(&1.into(), -1));
            let Some((variable, room)) = start.clone().plus(&trip, step).zip(room) else {
                return fail(range.span, "this range is too long");
            };
            let Some(guard) = self.builder.begin_guard(&[room]).map_err(refuse)? else {
                return Ok(());
            };
            let meaning = Meaning::Fixed(Value::from(&variable).into());
            let result = self.define(name, Ok(meaning)).and_then(|()| self.scoped(span, body));
            self.builder.end_guard(guard);
            result
        };
        let result = each_trip();
        self.builder.end_loop();
        result
    }
}
