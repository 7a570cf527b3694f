//! The model counts in whole numbers, but C's unsigned and narrow integers wrap round. This finds
//! where the two would differ.
//!
//! Sums and products that wrap on the way may still end right. So a range is required only where
//! a value is compared, used as a subscript or a counter, or converted.

use tensim_diag::Diagnostic;

use super::Extractor;
use crate::front::c::Result;
use crate::front::c::affine::{Affine, Condition};
use crate::front::c::ast::{Reference, Type};
use crate::front::c::expr::Expr;
use crate::front::c::isl;
use crate::front::c::scop::{Scop, Wrap};

/// What must hold wherever an expression is evaluated, with the error for when it does not.
pub struct Requirement {
    holds: Condition,
    message: String,
}

/// That a function lies in the range of an integer type. Nothing reaches the ends of 64 bits.
pub fn within(function: &Affine, ty: Type) -> Condition {
    let (least, greatest) = ty.range().into_inner();
    between(function, least, greatest)
}

fn between(function: &Affine, least: i128, greatest: i128) -> Condition {
    let side = |end: i128, sign: i64| {
        let end = Affine::constant(i64::try_from(end * -i128::from(sign)).ok()?)?;
        end.plus(function, sign).map(Condition::holds)
    };
    [side(least, 1), side(greatest, -1)].into_iter().flatten().fold(Condition::TRUE, Condition::and)
}

impl Extractor<'_> {
    /// An expression after conversions to each of `types`. If the last is unsigned, it is right
    /// only up to wrapping.
    pub(super) fn converted(&mut self, expr: &Expr<Reference>, types: &[Type]) -> Result<Affine> {
        let (function, mut from) = (self.affine(expr)?, expr.ty);
        for &to in types.iter().filter(|ty| ty.is_integer()) {
            let (old, new) = (from.range(), to.range());
            if from.is_unsigned() && new.end() > old.end() {
                self.require(expr, within(&function, from), from);
            } else if !to.is_unsigned() && (old.start() < new.start() || old.end() > new.end()) {
                self.require(expr, within(&function, to), to);
            }
            from = to;
        }
        Ok(function)
    }

    /// The same, and right as it stands.
    pub(super) fn exact(&mut self, expr: &Expr<Reference>, types: &[Type]) -> Result<Affine> {
        let function = self.converted(expr, types)?;
        if let Some(&ty) = types.last().filter(|ty| ty.is_unsigned()) {
            self.require(expr, within(&function, ty), ty);
        }
        Ok(function)
    }

    /// A subscript a little below zero wraps to one outside any array. So C does not evaluate it,
    /// as in `i > 0 ? a[i - 1] : 0`, and it needs no test.
    pub(super) fn subscript(&mut self, expr: &Expr<Reference>) -> Result<Affine> {
        let function = self.affine(expr)?;
        if expr.ty == Type::UNSIGNED {
            self.require(expr, between(&function, i32::MIN.into(), u32::MAX.into()), expr.ty);
        }
        Ok(function)
    }

    pub(super) fn require(&mut self, expr: &Expr<Reference>, holds: Condition, ty: Type) {
        let text = expr.c_text(&self.scop.variables);
        let message = format!("`{text}` wraps round, since it leaves the range of `{}`", ty.name);
        self.required.push(Requirement { holds, message });
    }

    /// Runs `read` on something that C evaluates only if `guard` holds.
    pub(super) fn under<T>(
        &mut self,
        guard: &Condition,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let known = self.required.len();
        let found = read(self)?;
        for Requirement { holds, .. } in &mut self.required[known..] {
            *holds = guard.clone().negated().or(holds.clone());
        }
        Ok(found)
    }

    /// Notes that what has been read since the last call is evaluated throughout `domain`.
    pub(super) fn evaluated_in(&mut self, domain: &Condition) {
        for Requirement { holds, message } in std::mem::take(&mut self.required) {
            let instances = domain.clone().and(holds.negated());
            if instances != Condition::FALSE {
                let error = Diagnostic::error(message).at(self.span);
                self.scop.wraps.push(Wrap { loops: self.open.clone(), instances, error });
            }
        }
    }
}

/// Refuses a region in which something wraps whatever the parameters are.
pub fn check(scop: &Scop) -> Result<()> {
    for wrap in &scop.wraps {
        isl::begin()?;
        if scop.parameter_values().is_subset(&scop.wrapping(wrap))? {
            return Err(wrap.error.clone().help("use a signed type that holds it"));
        }
    }
    Ok(())
}
