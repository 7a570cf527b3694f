//! What must hold once every name has its value: `.assert`, and the choices of `.if` and `.rept`.

use super::{Assembler, operand};
use crate::errors::{Result, error, fail};
use crate::syntax::{ExprKind, Statement};

impl Assembler<'_> {
    pub(super) fn assert(&mut self, statement: &Statement, item: usize) -> Result<()> {
        let Statement { head, arguments } = statement;
        let ([condition], [message]) =
            self.operands(*head, arguments, ["condition"], ["message"])?;
        let message = message.map(|message| self.name(message, item)).transpose()?;
        if self.eval.eval_as(condition, item, operand::integer)? != 0 {
            return Ok(());
        }
        let message = message.map_or(String::new(), |message| format!(": {message}"));
        let mut failed = error(self.eval.span(condition), format!("assertion failed{message}"));
        if let ExprKind::Compare(_, a, b) = self.eval.source.exprs[condition].kind {
            let [a, b] = [self.eval.eval(a, item)?, self.eval.eval(b, item)?];
            failed = failed.help(format!("it compares {a} with {b}"));
        }
        Err(failed.into())
    }

    /// The expansion knew only the names above the line, and one further down may hide such a name.
    pub(super) fn confirm(
        &mut self,
        statement: &Statement,
        item: usize,
        early: i128,
    ) -> Result<()> {
        let Statement { head, arguments } = statement;
        let operand = match self.eval.text(*head) {
            ".rept" => self.operands(*head, arguments, ["count"], ["counter"])?.0[0],
            _ => self.operands(*head, arguments, ["condition"], [])?.0[0],
        };
        if self.eval.eval_as(operand, item, operand::integer)? == early {
            return Ok(());
        }
        fail(
            self.eval.span(operand),
            "this uses a name that is defined below it, and hides another",
        )
    }
}
