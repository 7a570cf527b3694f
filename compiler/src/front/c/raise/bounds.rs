//! The box that each statement runs over, and the shape of each array.

use std::collections::BTreeMap;
use std::ops::Range;

use tensim_diag::Diagnostic;

use super::refuse;
use super::start::Start;
use crate::front::c::Result;
use crate::front::c::affine::{Affine, Condition, LoopId};
use crate::front::c::ast::{Reference, VarId};
use crate::front::c::scop::{Scop, Statement};

pub type Shapes = BTreeMap<VarId, Vec<u64>>;

impl Statement {
    /// The indices that a loop takes, if the domain is a box and has no parameters.
    pub fn range(&self, id: LoopId) -> Range<i64> {
        let mut range = i64::MIN..i64::MAX;
        for function in self.domain.functions() {
            match function.coefficient(id) {
                0 => {}
                rising @ 1.. => {
                    range.start = range.start.max(-function.constant.div_euclid(rising))
                }
                falling => range.end = range.end.min(function.constant.div_euclid(-falling) + 1),
            }
        }
        range
    }

    pub fn trips(&self, id: LoopId) -> u64 {
        let range = self.range(id);
        range.end.abs_diff(range.start)
    }

    /// The value of a function where each index is what `pick` takes from its first and last.
    fn evaluate(&self, function: &Affine, pick: fn(i128, i128) -> i128) -> i128 {
        let term = |id| {
            let (range, coefficient) = (self.range(id), i128::from(function.coefficient(id)));
            pick(coefficient * i128::from(range.start), coefficient * i128::from(range.end - 1))
        };
        i128::from(function.constant) + function.loops().map(term).sum::<i128>()
    }

    /// The value of a function at the statement's first instance.
    pub fn first(&self, function: &Affine) -> i128 {
        self.evaluate(function, |first, _| first)
    }
}

/// Drops the statements that never run, and refuses one whose domain is not a box.
pub fn keep_boxes(scop: &mut Scop) -> Result<()> {
    if let Some(parameter) = scop.parameters.values().next() {
        let message = format!("cannot work out the size {}", parameter.text);
        return Err(Diagnostic::error(message));
    }
    scop.statements.retain(|statement| statement.domain != Condition::FALSE);
    if let Some(statement) = scop.statements.iter().find(|it| !it.domain.is_box()) {
        let reason = "its loops and conditions do not form a rectangle";
        return Err(refuse(scop, statement, reason).help("`--emit c` takes any affine loops"));
    }
    scop.statements.retain(|it| it.loops.iter().all(|&id| !it.range(id).is_empty()));
    match scop.statements.is_empty() {
        true => Err(Diagnostic::error("with these sizes, the region does nothing")),
        false => Ok(()),
    }
}

/// The declared shapes, within which all accesses must lie. A dimension that has no declared size
/// reaches as far as they do.
pub fn shapes(scop: &Scop, start: &mut Start) -> Result<Shapes> {
    let mut shapes = Shapes::new();
    for statement in &scop.statements {
        for access in statement.accesses() {
            let variable = &scop.variables[access.variable];
            let shape = shapes.entry(access.variable).or_insert(vec![0; variable.dims.len()]);
            for (axis, subscript) in access.subscripts.iter().enumerate() {
                let known = start.len(access.variable, axis).and_then(|len| len.try_into().ok());
                let mut value =
                    |it: &Reference| match scop.variables[it.variable].is_integer_scalar() {
                        true => start.size(it.variable).map(Some),
                        false => Ok(None),
                    };
                let declared = variable.dims[axis].as_ref().filter(|_| known.is_none());
                let declared = declared.map(|size| size.try_map(&mut value)).transpose();
                let declared = declared.map_err(|error| error.at(statement.span))?;
                let declared = known.or(declared.and_then(|size| size.integer(&|value| *value)));
                let least = statement.evaluate(subscript, i128::min);
                let greatest = statement.evaluate(subscript, i128::max);
                if least < 0 || greatest >= declared.unwrap_or(i64::MAX).into() {
                    let (name, worst) = (&variable.name, if least < 0 { least } else { greatest });
                    let size = declared.map_or(String::new(), |size| format!(", of size {size}"));
                    let reason = format!("index {worst} is outside axis {axis} of `{name}`{size}");
                    return Err(refuse(scop, statement, reason));
                }
                shape[axis] = shape[axis].max(declared.unwrap_or(greatest as i64 + 1) as u64);
            }
        }
    }
    Ok(shapes)
}
