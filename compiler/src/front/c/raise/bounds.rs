//! The shape of each array.

use std::collections::BTreeMap;

use super::domain::Domain;
use super::refuse;
use super::start::Start;
use crate::front::c::Result;
use crate::front::c::ast::{Reference, VarId};
use crate::front::c::scop::Scop;

pub type Shapes = BTreeMap<VarId, Vec<u64>>;

/// The declared shapes, within which all accesses must lie. A dimension that has no declared size
/// reaches as far as they do.
pub fn shapes(scop: &Scop, start: &mut Start) -> Result<Shapes> {
    let mut shapes = Shapes::new();
    for statement in &scop.statements {
        let domain = Domain::of(statement).expect("it has instances");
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
                let values = domain.values(&statement.by_level(subscript));
                let (least, greatest) = values.unwrap_or(0..=0).into_inner();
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
