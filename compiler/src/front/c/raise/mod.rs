//! Raises a region to array IR, for the accelerator.
//!
//! [`start`] finds the sizes and the values that the region begins with. Statements are [`split`]
//! until each has a convex [`domain`], and no arrays may [`overlap`]. [`expand`] gives each trip of a
//! loop its own copy of a scratch variable. [`order`] then finds which loops must stay sequential,
//! [`scan`] gives them their bounds, and [`statement`] turns the others into the axes of a map, a
//! reduction or a product.

mod arrays;
mod bounds;
mod domain;
mod expand;
mod order;
mod overlap;
mod scan;
mod split;
mod start;
mod statement;
mod value;

use std::collections::BTreeMap;

use tensim_diag::Diagnostic;

use self::bounds::Shapes;
use self::domain::Domain;
use self::scan::Open;
use self::start::Start;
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
    split::into_convex(&mut scop)?;
    let mut shapes = bounds::shapes(&scop, &mut start)?;
    overlap::check(&scop, region, &shapes, &unit.prelude.pointings)?;
    isl::begin()?;
    expand::expand(&mut scop, &mut shapes)?;
    split::at_pivots(&mut scop);
    let domains = scop.statements.iter().map(|it| Domain::of(it).expect("it has instances"));
    let domains: Vec<_> = domains.collect();
    isl::begin()?;
    let dependences = Dependences::of(&scop);
    let (builder, current, moving, open) = Default::default();
    let mut raiser =
        Raiser { scop: &scop, domains: &domains, shapes: &shapes, builder, current, moving, open };
    raiser.declare_arrays(region, &mut start, &dependences)?;
    raiser.statements(&dependences)?;
    Ok((raiser.builder.finish(), start.warnings()))
}

struct Raiser<'a> {
    scop: &'a Scop,
    /// That of each statement.
    domains: &'a [Domain],
    shapes: &'a Shapes,
    builder: Builder,
    /// Where each variable is read from.
    current: BTreeMap<VarId, Value>,
    /// Where each input that is written will be, from its first write on.
    moving: BTreeMap<VarId, Value>,
    /// The sequential loops around what is being raised, outermost first.
    open: Vec<Open>,
}

/// The error for a statement that has no form in the array IR.
fn refuse(scop: &Scop, statement: &Statement, reason: impl std::fmt::Display) -> Diagnostic {
    let name = &scop.variables[statement.target.variable].name;
    Diagnostic::error(format!("cannot raise the assignment to `{name}`: {reason}"))
        .at(statement.span)
}

fn too_large() -> BuildError {
    BuildError::Shape("a number in its bounds or subscripts is too large".into())
}

/// What building the IR for a statement gives.
type Built<T> = Result<T, BuildError>;
