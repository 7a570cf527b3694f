//! Raises a region to array IR, for the accelerator.
//!
//! All sizes are known, and every statement runs over a box. [`expand`] gives each trip of a loop
//! its own copy of a scratch variable. [`order`] then finds which loops must stay sequential, and
//! [`statement`] turns the others into the axes of a map, a reduction or a product.

mod arrays;
mod bounds;
mod expand;
mod order;
mod statement;
mod value;

use std::collections::BTreeMap;

use tensim_diag::Diagnostic;

use self::arrays::Arrays;
use self::bounds::Shapes;
use super::affine::LoopId;
use super::ast::{Region, Unit, VarId, Variable};
use super::dependence::Dependences;
use super::extract::extract;
use super::scop::{Scop, Statement};
use super::{GivenSizes, Result, isl};
use crate::array::{BuildError, Builder, Program};

/// `defined` has the integers that `-D` fixes, and `given` looks for others among the inputs.
pub fn raise(
    unit: &Unit,
    region: &Region,
    defined: BTreeMap<VarId, i64>,
    given: GivenSizes,
) -> Result<Program> {
    let (mut builder, mut fixed) = (Builder::default(), defined);
    let mut size = |id: VarId| {
        let variable = &unit.variables[id];
        if let Some(value) = fixed.get(&id).copied().or(variable.known()) {
            return Ok(Some(value));
        }
        let value = given(&variable.name)?.ok_or_else(|| size_needed(variable))?;
        fixed.insert(id, value);
        Ok(Some(value))
    };
    let mut scop = extract(unit, region, &mut size)?;
    bounds::keep_boxes(&mut scop, region)?;
    let mut shapes = bounds::shapes(&scop, &mut size)?;
    isl::begin()?;
    expand::expand(&mut scop, &mut shapes)?;
    isl::begin()?;
    let dependences = Dependences::of(&scop);
    let arrays = Arrays::declare(&mut builder, &scop, region, &shapes, fixed, &dependences)?;
    let mut raiser = Raiser { scop: &scop, shapes, arrays, builder, open: vec![] };
    raiser.initialise()?;
    raiser.statements(&dependences)?;
    Ok(raiser.builder.finish())
}

struct Raiser<'a> {
    scop: &'a Scop,
    shapes: Shapes,
    arrays: Arrays,
    builder: Builder,
    /// The sequential loops around what is being raised, outermost first.
    open: Vec<LoopId>,
}

fn size_needed(Variable { name, .. }: &Variable) -> Diagnostic {
    Diagnostic::error(format!("`{name}` is a size, so the compiler needs its value"))
        .help(format!("give it with `-D {name}=VALUE`, or with `--in`"))
}

/// The error for a statement that has no form in the array IR.
fn refuse(scop: &Scop, statement: &Statement, reason: impl std::fmt::Display) -> Diagnostic {
    let name = &scop.variables[statement.target.variable].name;
    Diagnostic::error(format!("cannot raise the assignment to `{name}`: {reason}"))
        .at(statement.span)
}

/// What building the IR for a statement gives.
type Built<T> = Result<T, BuildError>;
