//! Which variables are inputs and outputs, and where each one's values are.
//!
//! One that is written is an output if the caller, or later code, can see it. One is an input if
//! the value that it had before the region is read, or is left in part of an output.

use std::collections::BTreeMap;

use tensim_diag::Diagnostic;

use super::bounds::Shapes;
use super::value::dtype;
use super::{Built, refuse};
use crate::array::{Builder, Role, Value};
use crate::front::c::Result;
use crate::front::c::ast::{Place, Region, VarId};
use crate::front::c::dependence::Dependences;
use crate::front::c::isl::Set;
use crate::front::c::scop::Scop;

pub struct Arrays {
    /// Where each variable is read from.
    current: BTreeMap<VarId, Value>,
    /// Where each input that is written will be, from its first write on.
    moving: BTreeMap<VarId, Value>,
    /// The scalars that are yet to be given their initialisers.
    pub uninitialised: Vec<VarId>,
}

impl Arrays {
    pub fn declare(
        builder: &mut Builder,
        scop: &Scop,
        region: &Region,
        shapes: &Shapes,
        fixed: BTreeMap<VarId, i64>,
        dependences: &Dependences,
    ) -> Result<Self> {
        let (current, moving, uninitialised) = Default::default();
        let mut arrays = Self { current, moving, uninitialised };
        let live_in = dependences.live_in.clone().range();
        let written = scop.relation(scop.writes()).range();
        let mut has_output = false;
        for (&id, shape) in shapes {
            let variable = &scop.variables[id];
            let is_written = scop.writes().any(|(_, target)| target.variable == id);
            let is_shared = variable.place == Place::Argument && !shape.is_empty();
            let is_seen = is_shared || variable.place == Place::Global;
            let is_output = is_written && (is_seen || region.used_later.contains(&id));
            has_output |= is_output;
            let all = elements(scop, id, shape);
            let is_kept = is_output && !all.is_subset(&written)?;
            let is_live = is_kept || !all.intersect(live_in.clone()).is_empty()?;
            let is_input = is_live && variable.place != Place::Region;

            let mut add = || {
                let dtype = dtype(variable.element())?;
                let known =
                    fixed.get(&id).map(|&it| builder.typed(it.into(), dtype)).transpose()?;
                let mut declare = |role| builder.declare(&variable.name, dtype, shape, role);
                let before = match known {
                    None if is_input && variable.initial.is_none() => {
                        Some(declare(Role::Input { below: None })?)
                    }
                    known => known,
                };
                if before.is_none() && is_input {
                    arrays.uninitialised.push(id);
                }
                let role = if is_output { Role::Output } else { Role::Temporary };
                match (before, declare(role)?) {
                    (Some(before), own) => {
                        arrays.current.insert(id, before);
                        arrays.moving.insert(id, own)
                    }
                    (None, own) => arrays.current.insert(id, own),
                };
                Built::Ok(())
            };
            add().map_err(|error| {
                let user =
                    scop.statements.iter().find(|it| it.accesses().any(|it| it.variable == id));
                refuse(scop, user.unwrap_or(&scop.statements[0]), error)
            })?;
        }
        if !has_output {
            let error = Diagnostic::error("the region has no output").at(region.span);
            return Err(error.help("it writes only local variables that no later code reads"));
        }
        Ok(arrays)
    }

    pub fn get(&self, variable: VarId) -> &Value {
        &self.current[&variable]
    }

    /// Moves an input to where it can be written, with its values if they are `needed` there.
    pub fn make_writable(&mut self, builder: &mut Builder, id: VarId, needed: bool) -> Built<()> {
        let Some(own) = self.moving.remove(&id) else { return Ok(()) };
        match self.current.insert(id, own.clone()) {
            Some(input) if needed => builder.assign(&own, input),
            _ => Ok(()),
        }
    }
}

/// Every element of a variable.
fn elements(scop: &Scop, variable: VarId, shape: &[u64]) -> Set {
    let indices: Vec<_> = (0..shape.len()).map(|axis| format!("x{axis}")).collect();
    let sides = indices.iter().zip(shape).map(|(index, len)| format!(" and 0 <= {index} < {len}"));
    let element = scop.element(variable, &indices);
    Set::parse(&format!("{{ {element} : true{} }}", sides.collect::<String>()))
}
