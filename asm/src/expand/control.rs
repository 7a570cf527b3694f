//! `.if` and `.rept`, which choose and repeat lines by the constants above them.

use std::ops::Range;

use super::walk::{Expander, MIN_LINE};
use super::{Result, Role, Scope};
use crate::errors::error;
use crate::eval::{Evaluator, Meaning};
use crate::syntax::{ExprId, text};
use crate::value::Value;

impl Expander<'_> {
    /// Walks the first arm whose condition holds, and leaves `rest` after the `.endif`.
    pub fn choose(&mut self, first: usize, rest: &mut Range<usize>) -> Result<()> {
        let (scope, mut item, mut is_settled) = (self.out.items[first].scope, first, false);
        loop {
            let word = text(self.sources, self.out.statement(item).head);
            let (is_last, closers) = match word {
                ".endif" => return self.operands(item, &[]).map(drop),
                ".else" => (true, &[".endif"][..]),
                _ => (false, &[".elif", ".else", ".endif"][..]),
            };
            let arm = self.block(first, rest, closers)?;
            let condition = self.operands(item, if is_last { &[] } else { &["condition"] })?;
            let is_taken = match condition.first() {
                Some(&Some(condition)) if !is_settled => self.decide(item, condition)? != 0,
                _ => !is_settled,
            };
            if is_taken {
                self.enter(item, arm.clone(), scope)?;
            } else {
                self.pass_over(item, arm.clone());
            }
            is_settled |= is_taken;
            item = self.push(arm.end, scope, Role::Labels);
        }
    }

    /// Walks the body once for each trip, and leaves `rest` after the `.endr`.
    pub fn repeat(&mut self, item: usize, rest: &mut Range<usize>) -> Result<()> {
        let body = self.block(item, rest, &[".endr"])?;
        let operands = self.operands(item, &["count", "counter"])?;
        let count = operands[0].expect("it is required");
        let counter = operands[1].map(|name| self.out.name_span(name)).transpose()?;
        let trips = self.decide(item, count)?;
        if trips < 0 {
            let negative =
                error(self.out.exprs[count].span, format!("cannot repeat {trips} times"));
            return Err(self.out.with_calls(item, negative));
        }
        let trips = usize::try_from(trips).unwrap_or(usize::MAX);
        self.spend(item, trips.saturating_mul(self.cost(body.clone()).max(MIN_LINE)))?;
        self.pass_over(item, body.clone());
        for trip in 0..trips {
            let value = Meaning::Known(Value::Int(trip as i128).into());
            let names = counter.map(|name| (name, value)).into_iter().collect();
            let scope = self.open_scope(Scope { call: item, trip: Some(trip), names });
            self.enter(item, body.clone(), scope)?;
        }
        let end = self.push(body.end, self.out.items[item].scope, Role::Labels);
        self.operands(end, &[]).map(drop)
    }

    /// Takes the lines before the next of `closers` that belongs to `opener`, and that line.
    fn block(
        &self,
        opener: usize,
        rest: &mut Range<usize>,
        closers: &[&str],
    ) -> Result<Range<usize>> {
        let (opening, start, mut depth) = (self.out.statement(opener).head, rest.start, 0);
        let expected = format!("`{}`", closers[closers.len() - 1]);
        for line in rest {
            match (self.head(line), depth) {
                (Some((_, ".if" | ".rept")), _) => depth += 1,
                (Some((_, word)), 0) if closers.contains(&word) => return Ok(start..line),
                (Some((head, word @ (".elif" | ".else" | ".endif" | ".endr"))), 0) => {
                    let misplaced = error(head, format!("expected {expected}, found `{word}`"));
                    return Err(misplaced.label(opening, "this has not ended"));
                }
                (Some((_, ".endif" | ".endr")), _) => depth -= 1,
                // It may be the line that opens or closes a block, so nothing after it is sure.
                (None, _) if self.looks_like_control(line) => {
                    return Err(*self.out.lines[line].error.clone().expect("it did not parse"));
                }
                _ => {}
            }
        }
        Err(error(opening, format!("this `{}` has no {expected}", text(self.sources, opening))))
    }

    /// Whether a line that has no statement is a directive of this module that did not parse.
    pub fn looks_like_control(&self, line: usize) -> bool {
        let line = &self.out.lines[line];
        let mut words =
            text(self.sources, line.span).split(|c: char| !c.is_alphanumeric() && c != '.');
        let is_control =
            |word| matches!(word, ".if" | ".elif" | ".else" | ".endif" | ".rept" | ".endr");
        line.error.is_some() && words.any(is_control)
    }

    /// Keeps lines for the listing and for their syntax errors. In a scope, they have been kept.
    fn pass_over(&mut self, item: usize, lines: Range<usize>) {
        if self.out.items[item].scope.is_none() {
            lines.for_each(|line| _ = self.push(line, None, Role::Inert));
        }
    }

    /// The first of `names` is required.
    fn operands(&self, item: usize, names: &[&str]) -> Result<Vec<Option<ExprId>>> {
        let statement = self.out.statement(item);
        self.out.bind(self.sources, statement.head, &statement.arguments, names, names.len().min(1))
    }

    /// The integer that an operand comes to, which is noted for the assembler to confirm.
    fn decide(&mut self, item: usize, operand: ExprId) -> Result<i128> {
        let mut eval = Evaluator::early(self.sources, &self.out);
        let value = eval.eval_as(operand, item, crate::assemble::operand::integer);
        let (value, steps) = (eval.check(item, value), eval.steps);
        let Some(value) = value else { return Err(eval.errors.into_sorted().remove(0)) };
        self.spend(item, steps)?;
        self.out.items[item].role = Role::Decided(value);
        Ok(value)
    }
}
