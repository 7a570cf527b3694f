//! Expansion: a variable that each trip of a loop writes before it reads gets an axis for that
//! loop, so that the trips no longer wait for each other. A sum held in a scalar thus becomes a
//! matrix. After the loop, the last trip's values are copied back; the compiler drops the copy
//! if nothing reads it.

use std::collections::{BTreeMap, BTreeSet};

use tensim_isa::MAX_RANK;

use super::bounds::Shapes;
use crate::front::c::Result;
use crate::front::c::affine::{Affine, Condition, LoopId, Term};
use crate::front::c::ast::{VarId, Variable};
use crate::front::c::dependence::last_writes;
use crate::front::c::expr::Expr;
use crate::front::c::isl::Map;
use crate::front::c::scop::{Access, Operand, Scop, Statement};

/// A variable that would grow past this many elements is left alone, and its loop sequential.
const MAX_ELEMENTS: u64 = 1 << 30;

pub fn expand(scop: &mut Scop, shapes: &mut Shapes) -> Result<()> {
    // How many of each variable's leading axes were added here.
    let mut added = BTreeMap::<VarId, usize>::new();
    // Outer loops are numbered before inner ones.
    for id in scop.loops.keys() {
        let written = scop.statements.iter().filter(|it| it.loops.contains(&id));
        let written: BTreeSet<_> = written.map(|statement| statement.target.variable).collect();
        for variable in written {
            let nest = Nest::of(scop, id);
            let trips = scop.statements[nest.members[0]].trips(id);
            let elements =
                shapes[&variable].iter().fold(trips, |all, len| all.saturating_mul(*len));
            let fits = elements <= MAX_ELEMENTS && shapes[&variable].len() < MAX_RANK;
            if fits && nest.gains_by_expanding(scop, variable)? {
                let axis = added.get(&variable).copied().unwrap_or(0);
                let mut shape = shapes[&variable].clone();
                shape.insert(axis, trips);
                let expanded = nest.expand(scop, variable, axis);
                shapes.insert(expanded, shape);
                added.insert(expanded, axis + 1);
            }
        }
    }
    Ok(())
}

/// A loop, and the statements in it.
struct Nest {
    id: LoopId,
    level: usize,
    members: Vec<usize>,
}

impl Nest {
    fn of(scop: &Scop, id: LoopId) -> Self {
        let level = |index: usize| scop.statements[index].loops.iter().position(|it| *it == id);
        let members: Vec<_> =
            (0..scop.statements.len()).filter(|&it| level(it).is_some()).collect();
        Self { id, level: level(members[0]).expect("it is a member"), members }
    }

    fn gains_by_expanding(&self, scop: &Scop, variable: VarId) -> Result<bool> {
        let inside = |(index, _): &(usize, &Access)| self.members.contains(index);
        let own = |access: &(usize, &Access)| inside(access) && access.1.variable == variable;
        let range = scop.statements[self.members[0]].range(self.id);
        // Only then does the last trip write every element that any trip does.
        let is_uniform = scop.writes().filter(own).all(|(index, target)| {
            !target.depends_on(self.id) && scop.statements[index].range(self.id) == range
        });
        if !is_uniform {
            return Ok(false);
        }
        let flow = |keep: &dyn Fn(&(usize, &Access)) -> bool| {
            let (reads, writes) = (scop.reads().filter(keep), scop.writes().filter(keep));
            last_writes(scop, scop.relation(reads), scop.relation(writes))
        };
        let values = flow(&own);
        let is_private = values.get_may_no_source().is_empty()?
            && !self.crosses(scop, &values.get_may_dependence(), 0..=self.level, true)?;
        // A loop that hands values from one statement to another stays sequential whatever is done.
        let level = self.level..=self.level;
        Ok(is_private && !self.crosses(scop, &flow(&inside).get_may_dependence(), level, false)?)
    }

    /// Whether a loop at one of `levels` carries one of the dependences between members.
    fn crosses(
        &self,
        scop: &Scop,
        dependences: &Map,
        levels: std::ops::RangeInclusive<usize>,
        counting_own: bool,
    ) -> Result<bool> {
        for &from in &self.members {
            let written = scop.statements[from].target.variable;
            for &to in self.members.iter().filter(|&&to| counting_own || to != from) {
                let reads = scop.statements[to].value.reads().any(|it| it.variable == written);
                for level in levels.clone().filter(|_| reads) {
                    if dependences.meets(scop.carried([from, to], level))? {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    /// Makes the members use a new variable, which has the loop as its `axis`.
    fn expand(&self, scop: &mut Scop, variable: VarId, axis: usize) -> VarId {
        let old = &scop.variables[variable];
        let expanded = scop.variables.push(Variable::temporary(old.name.clone(), old.element()));
        let range = scop.statements[self.members[0]].range(self.id);
        let widen = |access: &mut Access, trip: Affine| {
            if access.variable == variable {
                access.variable = expanded;
                access.subscripts.insert(axis, trip);
            }
        };
        let mut copies = vec![];
        for &index in &self.members {
            let statement = scop.statements[index].clone();
            // What a statement reads has been written before, by one that gets a copy.
            let is_update = statement.value.reads().any(|read| *read == statement.target);
            if statement.target.variable == variable && !is_update {
                let mut copy = self.after(scop, &statement);
                let mut last = copy.target.clone();
                let constant = range.end - range.start - 1;
                widen(&mut last, Affine { constant, ..Affine::default() });
                copy.value = Expr::leaf(scop.variables[variable].element(), Operand::Element(last));
                copies.push(copy);
            }
            let statement = &mut scop.statements[index];
            let trip = Affine::from_origin(Term::Loop(self.id), range.start);
            widen(&mut statement.target, trip.clone());
            for leaf in statement.value.leaves_mut() {
                if let Operand::Element(access) = leaf {
                    widen(access, trip.clone());
                }
            }
        }
        let end = self.members[self.members.len() - 1] + 1;
        scop.statements.splice(end..end, copies);
        expanded
    }

    /// A statement that follows the loop, and writes what `statement` does in one trip of it.
    fn after(&self, scop: &mut Scop, statement: &Statement) -> Statement {
        let mut after = Statement { loops: vec![], domain: Condition::TRUE, ..statement.clone() };
        for (level, &old) in statement.loops.iter().enumerate() {
            let new = match level < self.level {
                true => old,
                false if statement.target.depends_on(old) => {
                    scop.loops.push(scop.loops[old].clone())
                }
                false => continue,
            };
            for subscript in &mut after.target.subscripts {
                let coefficient = subscript.terms.remove(&Term::Loop(old));
                subscript.terms.extend(coefficient.map(|it| (Term::Loop(new), it)));
            }
            let range = statement.range(old);
            let from = |origin| Condition::holds(Affine::from_origin(Term::Loop(new), origin));
            after.domain = after.domain.and(from(range.start)).and(from(range.end).negated());
            after.loops.push(new);
        }
        after
    }
}
