//! Reads C's expressions as affine functions, and its tests as conditions on them.

use tensim_diag::Diagnostic;

use super::Extractor;
use super::wrap::within;
use crate::front::c::Result;
use crate::front::c::affine::{Affine, Condition, Term};
use crate::front::c::ast::{Reference, Type};
use crate::front::c::expr::{Expr, Operator, is_comparison};
use crate::front::c::scop::Parameter;

/// The most comparisons in one condition, once each `?:` in it has been spelled out.
const MAX_COMPARISONS: usize = 256;

impl Extractor<'_> {
    pub(super) fn condition(&mut self, test: &Expr<Reference>) -> Result<Condition> {
        let condition = match test.parts() {
            Some((Operator::Prefix("!"), [a])) => self.condition(a)?.negated(),
            Some((Operator::Infix("&&"), [a, b])) => {
                let a = self.condition(a)?;
                a.clone().and(self.under(&a, |it| it.condition(b))?)
            }
            Some((Operator::Infix("||"), [a, b])) => {
                let a = self.condition(a)?;
                a.clone().or(self.under(&a.negated(), |it| it.condition(b))?)
            }
            Some((Operator::Infix(sign), [a, b])) if is_comparison(sign) => {
                let types = [a.ty.common(b.ty)];
                let left = self.exact(a, &types)?;
                self.compare(left, sign, b, &types)?
            }
            _ => self.compare(Affine::default(), "!=", test, &[test.ty])?,
        };
        self.limit(condition)
    }

    /// `right` is converted to each of `types`. It may be a choice, as `MIN` and `MAX` macros make.
    pub(super) fn compare(
        &mut self,
        left: Affine,
        sign: &str,
        right: &Expr<Reference>,
        types: &[Type],
    ) -> Result<Condition> {
        if let (Some((Operator::Select, [test, a, b])), false) =
            (right.parts(), self.is_invariant(right) || !right.ty.is_integer())
        {
            let (test, types) = (self.condition(test)?, [&[right.ty], types].concat());
            let mut branch = |guard: Condition, value| {
                let holds =
                    self.under(&guard, |it| it.compare(left.clone(), sign, value, &types))?;
                Result::<_>::Ok(guard.and(holds))
            };
            let either = branch(test.clone(), a)?.or(branch(test.negated(), b)?);
            return self.limit(either);
        }
        let difference = left.plus(&self.exact(right, types)?, -1);
        let opposite = difference.as_ref().and_then(|it| Affine::default().plus(it, -1));
        let (difference, opposite) =
            difference.zip(opposite).ok_or_else(|| self.not_affine(right))?;
        let (at_least, at_most) = (Condition::holds(difference), Condition::holds(opposite));
        Ok(match sign {
            ">=" => at_least,
            "<=" => at_most,
            "<" => at_least.negated(),
            ">" => at_most.negated(),
            "==" => at_least.and(at_most),
            _ => at_least.and(at_most).negated(),
        })
    }

    fn limit(&self, condition: Condition) -> Result<Condition> {
        match condition.functions().len() <= MAX_COMPARISONS {
            true => Ok(condition),
            false => Err(self.error(format!("this takes over {MAX_COMPARISONS} comparisons"))),
        }
    }

    /// In an unsigned type, the result is right only up to wrapping.
    pub(super) fn affine(&mut self, expr: &Expr<Reference>) -> Result<Affine> {
        let invariant = self.is_invariant(expr);
        if invariant && let Some(value) = self.value(expr)? {
            return Affine::constant(value).ok_or_else(|| self.not_affine(expr));
        }
        let operand = |this: &mut Self, a| this.converted(a, &[expr.ty]);
        let function = match expr.parts() {
            _ if !expr.ty.is_integer() => None,
            None => expr.as_leaf().map_or(Ok(None), |it| self.counter(it.variable))?,
            Some((Operator::Prefix("+"), [a])) => Some(operand(self, a)?),
            Some((Operator::Cast, [a])) if expr.ty == expr.ty.common(Type::INT) => {
                Some(operand(self, a)?)
            }
            Some((Operator::Prefix("-"), [a])) => Affine::default().plus(&operand(self, a)?, -1),
            Some((Operator::Infix("+"), [a, b])) => operand(self, a)?.plus(&operand(self, b)?, 1),
            Some((Operator::Infix("-"), [a, b])) => operand(self, a)?.plus(&operand(self, b)?, -1),
            Some((Operator::Infix("*"), [a, b])) => {
                let (a, b) = (operand(self, a)?, operand(self, b)?);
                let scaled = |a, b: &Affine| Affine::default().plus(a, b.fixed()?);
                scaled(&a, &b).or_else(|| scaled(&b, &a))
            }
            _ => None,
        };
        match function {
            Some(function) => Ok(function),
            None if invariant && !expr.leaves().is_empty() => Ok(self.parameter(expr)),
            None => Err(self.not_affine(expr)),
        }
    }

    /// Whether an expression is an integer made of integers that the region never changes.
    fn is_invariant(&self, expr: &Expr<Reference>) -> bool {
        let is_steady = |&Reference { variable, .. }: &Reference| {
            self.scop.variables[variable].is_integer_scalar()
                && !self.assigned.contains(&variable)
                && !self.scop.counters.contains(&variable)
        };
        expr.ty.is_integer() && expr.leaves().into_iter().all(is_steady)
    }

    fn value(&mut self, expr: &Expr<Reference>) -> Result<Option<i64>> {
        let values = expr.try_map(&mut |reference| (self.sizes)(reference.variable));
        Ok(values.map_err(|error| error.at(self.span))?.integer(&|value| *value))
    }

    fn parameter(&mut self, expr: &Expr<Reference>) -> Affine {
        let plain = expr.c_text(&self.scop.variables);
        // Sums of parameters may not fit their own types.
        let text = if expr.as_leaf().is_some() {
            format!("(long){plain}")
        } else {
            format!("(long)({plain})")
        };
        let known = self.scop.parameters.iter().find(|(_, parameter)| parameter.text == text);
        let id = known.map(|(id, _)| id).unwrap_or_else(|| {
            let is_free = self.scop.loops.values().all(|index| *index != plain);
            let name = match expr.as_leaf() {
                Some(_) if is_free => self.isl_name(&plain),
                _ => self.scop.names.fresh("size"),
            };
            let id = self.scop.parameters.push(Parameter { name, text });
            // As a `long`, a large `unsigned long` is negative.
            if expr.ty != Type::UNSIGNED_LONG {
                let range = within(&Term::Parameter(id).into(), expr.ty);
                self.scop.ranges = self.scop.ranges.clone().and(range);
            }
            self.note_divisors(expr);
            id
        });
        Term::Parameter(id).into()
    }

    fn note_divisors(&mut self, expr: &Expr<Reference>) {
        let Some((operator, operands)) = expr.parts() else { return };
        operands.iter().for_each(|operand| self.note_divisors(operand));
        if let (Operator::Infix("/" | "%"), [_, divisor]) = (operator, operands)
            && !divisor.leaves().is_empty()
        {
            self.scop.divisors.push(divisor.c_text(&self.scop.variables));
        }
    }

    pub(super) fn not_affine(&self, expr: &Expr<Reference>) -> Diagnostic {
        let text = expr.c_text(&self.scop.variables);
        if expr.leaves().is_empty() || self.is_invariant(expr) {
            return self.error(format!("`{text}` is not a whole number within ±2^48"));
        }
        let error = self.error(format!("`{text}` is not affine in the loops' counters"));
        match expr.parts() {
            Some((Operator::Infix("*"), [a, b]))
                if self.is_invariant(a) || self.is_invariant(b) =>
            {
                error.help("`-D NAME=VALUE` makes an integer argument a constant")
            }
            _ => error.help("bounds and subscripts add up counters times constants, and sizes"),
        }
    }
}
