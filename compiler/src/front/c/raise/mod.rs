//! Raises a region to array IR, for the accelerator.
//!
//! [`start`] finds the sizes and the values that the region begins with. Every statement runs over
//! a box, and no arrays [`overlap`]. [`expand`] gives each trip of a loop its own copy of a scratch
//! variable. [`order`] then finds which loops must stay sequential, and [`statement`] turns the
//! others into the axes of a map, a reduction or a product.

mod arrays;
mod bounds;
mod expand;
mod order;
mod overlap;
mod start;
mod statement;
mod value;

use std::collections::BTreeMap;

use tensim_diag::Diagnostic;

use self::bounds::Shapes;
use self::start::Start;
use super::affine::LoopId;
use super::ast::{Region, Unit, VarId};
use super::dependence::Dependences;
use super::extract::extract;
use super::scop::{Scop, Statement};
use super::{Given, Result, isl};
use crate::array::{BuildError, Builder, Program, Value};

/// `defined` has the integers that `-D` fixes. Returns the program with its warnings.
pub fn raise(
    unit: &Unit,
    region: &Region,
    defined: &BTreeMap<VarId, i64>,
    given: &mut dyn Given,
) -> Result<(Program, Vec<Diagnostic>)> {
    let mut start = Start::new(unit, region, defined, given);
    let mut scop = extract(unit, region, &mut |id| start.size(id).map(Some))?;
    if let Some(&counter) = scop.counters.intersection(&region.used_later).next() {
        let name = &scop.variables[counter].name;
        let message =
            format!("the counter `{name}` is read after the region, which leaves it unset");
        return Err(Diagnostic::error(message).at(region.span));
    }
    bounds::keep_boxes(&mut scop)?;
    let mut shapes = bounds::shapes(&scop, &mut start)?;
    overlap::check(&scop, region, &shapes, &unit.prelude.pointings)?;
    isl::begin()?;
    expand::expand(&mut scop, &mut shapes)?;
    isl::begin()?;
    let dependences = Dependences::of(&scop);
    let (builder, current, moving, open) = Default::default();
    let mut raiser = Raiser { scop: &scop, shapes: &shapes, builder, current, moving, open };
    raiser.declare_arrays(region, &mut start, &dependences)?;
    raiser.statements(&dependences)?;
    Ok((raiser.builder.finish(), start.warnings()))
}

struct Raiser<'a> {
    scop: &'a Scop,
    shapes: &'a Shapes,
    builder: Builder,
    /// Where each variable is read from.
    current: BTreeMap<VarId, Value>,
    /// Where each input that is written will be, from its first write on.
    moving: BTreeMap<VarId, Value>,
    /// The sequential loops around what is being raised, outermost first.
    open: Vec<LoopId>,
}

/// The error for a statement that has no form in the array IR.
fn refuse(scop: &Scop, statement: &Statement, reason: impl std::fmt::Display) -> Diagnostic {
    let name = &scop.variables[statement.target.variable].name;
    Diagnostic::error(format!("cannot raise the assignment to `{name}`: {reason}"))
        .at(statement.span)
}

/// What building the IR for a statement gives.
type Built<T> = Result<T, BuildError>;
