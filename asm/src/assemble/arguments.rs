//! `.arg`, and the counts that depend on arguments.
//!
//! An argument's name stands for its register, so instructions use it like any other. In a count
//! of MACs or bytes it stands for the value that the run gave it.

use tensim_isa::Formula;
use tensim_isa::instr::Reg;
use tensim_isa::program::Argument;

use super::Assembler;
use crate::errors::{Result, fail};
use crate::syntax::{Binary, ExprId, ExprKind, Key, Unary, unquote};
use crate::value::Value;

/// How deep the operators of a count may nest, not counting those of a sum.
const MAX_DEPTH: usize = 200;

impl Assembler<'_> {
    /// Runs before any count is read, so that `.arg` may come anywhere.
    pub(super) fn declare_arguments(&mut self) {
        for item in std::mem::take(&mut self.arguments) {
            let declared = self.declare_argument(item);
            self.eval.check(item, declared);
        }
    }

    fn declare_argument(&mut self, item: usize) -> Result<()> {
        let statement = self.eval.source.statement(item);
        let (first, rest) = (statement.arguments[0], &statement.arguments[1..]);
        let Key::Declared(name) = first.key else { unreachable!("its name is defined") };
        let ([below], [from, known_as]) =
            self.operands(statement.head, rest, ["below"], ["from", "name"])?;
        let register = self.eval.eval_as(first.value, item, |value| match *value {
            Value::Reg(register, 0) => Ok(register),
            _ => Err(format!("expected a register, found {value}")),
        })?;
        let mut bound = |expr| {
            self.eval.eval_as(expr, item, |value| match *value {
                Value::Int(bound) => {
                    bound.try_into().or(Err(format!("{bound} does not fit 64 bits")))
                }
                _ => Err(format!("expected an integer, found {value}")),
            })
        };
        let range = from.map_or(Ok(0), &mut bound)?..bound(below)?;
        let text = known_as.map_or(Ok(unquote(self.eval.text(name))), |it| self.name(it, item))?;
        let argument = Argument { name: text.into_owned(), range, register };
        argument.validate(&self.program.arguments).or_else(|cause| fail(name, cause))?;
        self.program.arguments.push(argument);
        Ok(())
    }

    /// A number of MACs or bytes.
    pub(super) fn count(&mut self, expr: ExprId, item: usize) -> Result<Formula> {
        let formula = match self.varying(expr, item, 0)? {
            Some(formula) => formula,
            None => self.constant_part(expr, item)?,
        };
        let valid = formula.validate(self.program.arguments.len());
        valid.map(|()| formula).or_else(|cause| fail(self.eval.span(expr), cause))
    }

    /// `None` if the expression is no formula in arguments, and is left to the evaluator.
    fn varying(&mut self, expr: ExprId, item: usize, depth: usize) -> Result<Option<Formula>> {
        let (source, span) = (self.eval.source, self.eval.span(expr));
        if depth == MAX_DEPTH {
            return Ok(None);
        }
        // Each operand, with how it joins those before it.
        let operands = match source.exprs[expr].kind {
            ExprKind::Name => {
                let Value::Reg(register, offset) = self.eval.eval(expr, item)? else {
                    return Ok(None);
                };
                let Some(argument) = self.argument_in(register) else {
                    return fail(span, format!("r{} is no argument's register", register.0));
                };
                return Ok(Some(argument + Formula::signed(offset)));
            }
            ExprKind::Unary(Unary::Neg, a) => vec![(Binary::Sub, a)],
            ExprKind::Binary(op @ (Binary::Mul | Binary::Div), a, b) => {
                vec![(Binary::Add, a), (op, b)]
            }
            ExprKind::Binary(Binary::Add | Binary::Sub, ..) => {
                let (mut terms, mut rest) = (vec![], expr);
                while let ExprKind::Binary(op @ (Binary::Add | Binary::Sub), a, b) =
                    source.exprs[rest].kind
                {
                    terms.push((op, b));
                    rest = a;
                }
                terms.into_iter().chain([(Binary::Add, rest)]).rev().collect()
            }
            ExprKind::Call(function, ref operands) => {
                let op = match self.eval.text(self.eval.span(function)) {
                    "min" => Binary::Min,
                    "max" => Binary::Max,
                    _ => return Ok(None),
                };
                [Binary::Add]
                    .into_iter()
                    .chain(std::iter::repeat(op))
                    .zip(operands.clone())
                    .collect()
            }
            _ => return Ok(None),
        };
        let parts = operands.iter().map(|&(_, operand)| self.varying(operand, item, depth + 1));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        if parts.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut whole = Formula::default();
        for (part, (op, operand)) in parts.into_iter().zip(operands) {
            let part = part.map_or_else(|| self.constant_part(operand, item), Ok)?;
            whole = match op {
                Binary::Div if part.is_zero() => return fail(span, "this divides by zero"),
                Binary::Sub => whole - part,
                Binary::Mul => whole * part,
                Binary::Div => whole / part,
                Binary::Min => whole.at_most(part),
                Binary::Max => whole.at_least(part),
                _ => whole + part,
            };
            // A long `min(…)` nests as it goes.
            if whole.depth() > Formula::MAX_DEPTH {
                return fail(span, format!("this nests more than {} deep", Formula::MAX_DEPTH));
            }
        }
        Ok(Some(whole))
    }

    fn constant_part(&mut self, expr: ExprId, item: usize) -> Result<Formula> {
        self.eval.eval_as(expr, item, |value| match *value {
            Value::Int(constant) => Ok(Formula::signed(constant)),
            _ => Err(format!("expected an integer, found {value}")),
        })
    }

    fn argument_in(&self, register: Reg) -> Option<Formula> {
        self.program.arguments.iter().position(|it| it.register == register).map(Formula::argument)
    }
}
