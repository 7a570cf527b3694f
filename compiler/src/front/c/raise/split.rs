//! Index-set splitting: one statement becomes several neighbours, which share out its instances.
//! That changes no order. It makes each domain convex, and it sets apart the few instances that would
//! otherwise keep a whole loop sequential.

use tensim_diag::Diagnostic;

use super::domain::Domain;
use super::refuse;
use crate::array::Polytope;
use crate::front::c::Result;
use crate::front::c::affine::{Affine, Condition};
use crate::front::c::extract::MAX_STATEMENTS;
use crate::front::c::scop::{Access, Scop, Statement};

/// The most convex pieces in one statement's domain.
const MAX_PIECES: usize = 64;
/// Each pivot makes three pieces of one.
const MOST_PIVOTS: usize = 2;

/// Makes every domain convex, and drops the statements that never run.
pub fn into_convex(scop: &mut Scop) -> Result<()> {
    if let Some(parameter) = scop.parameters.values().next() {
        let message = format!("cannot work out the size {}", parameter.text);
        return Err(Diagnostic::error(message));
    }
    for statement in std::mem::take(&mut scop.statements) {
        let Some(pieces) = pieces(&statement, Polytope::default(), &statement.domain) else {
            let reason = format!("its conditions cut its loops into more than {MAX_PIECES} pieces");
            return Err(refuse(scop, &statement, reason).help("`--emit c` takes any affine loops"));
        };
        scop.statements.extend(restricted(&statement, &pieces));
        if scop.statements.len() > MAX_STATEMENTS {
            let reason =
                format!("conditions cut the region into more than {MAX_STATEMENTS} statements");
            return Err(refuse(scop, &statement, reason).help("`--emit c` takes any affine loops"));
        }
    }
    match scop.statements.is_empty() {
        true => Err(Diagnostic::error("with these sizes, the region does nothing")),
        false => Ok(()),
    }
}

/// Cuts each statement before and after the instances that write one of its pivots: an element that
/// all trips of a loop read, as those over `j` read `d[i][k]` in `d[i][j] = d[i][k] + d[k][j]`. Within
/// each piece the pivot then stays the same.
pub fn at_pivots(scop: &mut Scop) {
    let mut room = MAX_STATEMENTS.saturating_sub(scop.statements.len());
    for statement in std::mem::take(&mut scop.statements) {
        let mut cuts = vec![];
        for cut in statement.value.reads().filter_map(|read| pivot(&statement, read)) {
            if !cuts.contains(&cut) && cuts.len() < MOST_PIVOTS {
                cuts.push(cut);
            }
        }
        let sides = cuts.into_iter().map(three_sides).fold(Condition::TRUE, Condition::and);
        match pieces(&statement, statement.polytope(), &sides) {
            Some(pieces) if (2..=room + 1).contains(&pieces.len()) => {
                room -= pieces.len() - 1;
                scop.statements.extend(restricted(&statement, &pieces));
            }
            _ => scop.statements.push(statement),
        }
    }
}

/// If `read` is a pivot, the function that is 0 on the trip that writes it.
fn pivot(statement: &Statement, read: &Access) -> Option<Affine> {
    let target = Some(&statement.target).filter(|target| target.variable == read.variable)?;
    let gaps = target.subscripts.iter().zip(&read.subscripts).map(|(a, b)| a.clone().plus(b, -1));
    let gaps: Vec<_> = gaps.collect::<Option<_>>()?;
    let meets = gaps.iter().cloned().map(is_zero).fold(statement.domain.clone(), Condition::and);
    pieces(statement, Polytope::default(), &meets).filter(|pieces| !pieces.is_empty())?;
    gaps.into_iter().find(|gap| gap.loops().last().is_some_and(|id| !read.depends_on(id)))
}

fn is_zero(function: Affine) -> Condition {
    let is_positive =
        Condition::holds(Affine { constant: function.constant - 1, ..function.clone() });
    Condition::holds(function).and(is_positive.negated())
}

/// Always true, but in three cases: below zero, at zero, and above it.
fn three_sides(function: Affine) -> Condition {
    let is_negative = Condition::holds(function.clone()).negated();
    Condition::Any(vec![is_negative, is_zero(function), Condition::TRUE])
}

/// Convex pieces, which share no point, of the part of `whole` where a condition holds. `None` if
/// there are too many.
fn pieces(statement: &Statement, whole: Polytope, condition: &Condition) -> Option<Vec<Polytope>> {
    let each = |wholes: &[Polytope], condition: &Condition| {
        wholes.iter().try_fold(vec![], |mut found, whole| {
            found.extend(pieces(statement, whole.clone(), condition)?);
            (found.len() <= MAX_PIECES).then_some(found)
        })
    };
    match condition {
        Condition::Holds(function) => {
            let piece = whole.and([statement.by_level(function)]);
            Some(if piece.is_empty() { vec![] } else { vec![piece] })
        }
        Condition::All(parts) => parts.iter().try_fold(vec![whole], |so_far, it| each(&so_far, it)),
        Condition::Any(parts) => {
            let (mut found, mut rest) = (vec![], vec![whole]);
            for part in parts {
                found.extend(each(&rest, part)?);
                rest = each(&rest, &part.clone().negated())?;
            }
            (found.len() <= MAX_PIECES).then_some(found)
        }
    }
}

/// The statement on each piece in which it runs.
fn restricted(statement: &Statement, pieces: &[Polytope]) -> impl Iterator<Item = Statement> {
    let domains = pieces.iter().map(|piece| statement.condition(piece.constraints()));
    let each = domains.map(|domain| Statement { domain, ..statement.clone() });
    each.filter(|piece| Domain::of(piece).is_some())
}
