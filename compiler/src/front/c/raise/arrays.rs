//! Which variables are inputs and outputs, and where each one's values are.
//!
//! One that is written is an output if the caller, or later code, can see it. One is an input if
//! the value that it had before the region is read, or is left in part of an output, and the
//! source does not give that value.

use tensim_diag::Diagnostic;
use tensim_isa::{DType, Number};

use super::start::{Contents, Start};
use super::value::dtype;
use super::{Built, Raiser, refuse};
use crate::array::{Builder, Origin, Role};
use crate::front::c::Result;
use crate::front::c::ast::{Place, Region, VarId};
use crate::front::c::dependence::Dependences;
use crate::front::c::isl::Set;
use crate::front::c::scop::{Scop, indices};

impl Raiser<'_> {
    pub(super) fn declare_arrays(
        &mut self,
        region: &Region,
        start: &mut Start,
        dependences: &Dependences,
    ) -> Result<()> {
        let scop = self.scop;
        let live_in = dependences.live_in.clone().range();
        let written = scop.relation(scop.writes()).range();
        let mut has_output = false;
        for (&id, shape) in self.shapes {
            let variable = &scop.variables[id];
            let is_written = scop.is_written(id);
            let is_seen =
                variable.is_pointer || variable.has_rows() || variable.place == Place::Global;
            let is_output = is_written && (is_seen || region.used_later.contains(&id));
            has_output |= is_output;
            let all = elements(scop, id, shape);
            let is_kept = is_output && !all.is_subset(&written)?;
            let is_live = is_kept || !all.intersect(live_in.clone()).is_empty()?;
            let is_needed = is_live && variable.place != Place::Region;
            let contents = is_needed.then(|| start.contents(id, shape)).transpose()?;
            let role = if is_output { Role::Output } else { Role::Temporary };
            self.declare(id, contents, role).map_err(|error| {
                let user =
                    scop.statements.iter().find(|it| it.accesses().any(|it| it.variable == id));
                refuse(scop, user.unwrap_or(&scop.statements[0]), error)
            })?;
        }
        if !has_output {
            let error = Diagnostic::error("the region has no output").at(region.span);
            return Err(error.help("it writes only local variables that no later code reads"));
        }
        Ok(())
    }

    /// Declares a variable, and the array in which it is written.
    fn declare(&mut self, id: VarId, contents: Option<Contents>, role: Role) -> Built<()> {
        let (builder, variable, shape) =
            (&mut self.builder, &self.scop.variables[id], &self.shapes[&id]);
        let (name, dtype) = (variable.name.as_str(), dtype(variable.element())?);
        builder.set_origin(Origin { name: name.into(), span: None });
        let input = |builder: &mut Builder| {
            builder.declare(name, dtype, shape, Role::Input { below: None })
        };
        let before = match contents {
            None => None,
            Some(Contents::Input) => Some(input(builder)?),
            Some(Contents::Known(numbers)) if shape.is_empty() => {
                Some(builder.typed(numbers[0].into(), dtype)?)
            }
            Some(Contents::Known(numbers)) => Some(builder.constant(name, dtype, shape, numbers)?),
            Some(Contents::Patched(cells)) => {
                let are_set = cells.iter().map(|cell| Number::Int(cell.is_some().into()));
                let are_set = builder.constant(name, DType::Bool, shape, are_set)?;
                let numbers = cells.iter().map(|cell| cell.unwrap_or(Number::ZERO));
                let (set, rest) = (builder.constant(name, dtype, shape, numbers)?, input(builder)?);
                let patched = builder.select(are_set, set, rest)?;
                Some(builder.keep(patched, name))
            }
        };
        let own = builder.declare(name, dtype, shape, role)?;
        self.moving.extend(before.is_some().then(|| (id, own.clone())));
        self.current.insert(id, before.unwrap_or(own));
        Ok(())
    }

    /// Moves an input to where it can be written, with its values if they are `needed` there.
    pub(super) fn make_writable(&mut self, id: VarId, needed: bool) -> Built<()> {
        let Some(own) = self.moving.remove(&id) else { return Ok(()) };
        match self.current.insert(id, own.clone()) {
            Some(input) if needed => self.builder.assign(&own, input),
            _ => Ok(()),
        }
    }
}

/// Every element of a variable.
fn elements(scop: &Scop, variable: VarId, shape: &[u64]) -> Set {
    let indices = indices(shape.len());
    let sides = indices.iter().zip(shape).map(|(index, len)| format!(" and 0 <= {index} < {len}"));
    let element = scop.element(variable, &indices);
    Set::parse(&format!("{{ {element} : true{} }}", sides.collect::<String>()))
}
