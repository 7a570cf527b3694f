//! Expansion: a variable that each trip of a loop writes before it reads gets an axis for that
//! loop, so that the trips no longer wait for each other. A sum held in a scalar thus becomes a
//! matrix. After the loop, the last trip's values are copied back; the compiler drops the copy
//! if nothing reads it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::{Range, RangeInclusive};

use tensim_isa::MAX_RANK;

use super::bounds::Shapes;
use super::domain::Domain;
use crate::array::Index;
use crate::front::c::Result;
use crate::front::c::affine::{Affine, LoopId, Term};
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
            let Some(uniform) = nest.uniform(scop, variable) else { continue };
            let trips = uniform.range.end.abs_diff(uniform.range.start);
            let elements =
                shapes[&variable].iter().fold(trips, |all, len| all.saturating_mul(*len));
            let fits = elements <= MAX_ELEMENTS && shapes[&variable].len() < MAX_RANK;
            if fits && nest.gains_by_expanding(scop, variable)? {
                let axis = added.get(&variable).copied().unwrap_or(0);
                let mut shape = shapes[&variable].clone();
                shape.insert(axis, trips);
                let expanded = nest.expand(scop, variable, axis, &uniform);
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

/// The trips of a loop, each of which writes the same elements of a variable.
struct Uniform {
    /// Its indices on any trip of the loops around it.
    range: Range<i64>,
    /// Its last index, as a function of those loops.
    last: Index,
}

impl Nest {
    fn of(scop: &Scop, id: LoopId) -> Self {
        let level = |index: usize| scop.statements[index].loops.iter().position(|it| *it == id);
        let members: Vec<_> =
            (0..scop.statements.len()).filter(|&it| level(it).is_some()).collect();
        Self { id, level: level(members[0]).expect("it is a member"), members }
    }

    /// `None` unless the last trip writes every element of `variable` that any trip does.
    fn uniform(&self, scop: &Scop, variable: VarId) -> Option<Uniform> {
        let members = self.members.iter().map(|&index| &scop.statements[index]);
        let writers: Vec<_> = members.filter(|it| it.target.variable == variable).collect();
        let bounds = |writer: &Statement| -> HashSet<Index> {
            let points = writer.polytope();
            points.constraints().iter().filter(|it| it.step(self.level) != 0).cloned().collect()
        };
        let shared = bounds(writers.first()?);
        let is_uniform = shared.iter().all(|bound| bound.steps.len() == self.level + 1)
            && writers.iter().all(|writer| {
                !writer.target.depends_on(self.id)
                    && bounds(writer) == shared
                    && (is_update(writer) || self.has_plain_repeats(writer))
            });
        let mut upper = shared.iter().filter(|bound| bound.step(self.level) < 0);
        let (Some(upper), None) = (upper.next(), upper.next()) else { return None };
        let last = upper.at(self.level, &0.into()).filter(|_| upper.step(self.level) == -1)?;
        let ranges = writers.iter().filter_map(|it| Some(Domain::of(it)?.range(self.level)));
        let range = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
        is_uniform.then_some(Uniform { range, last })
    }

    /// Whether the inner loops in which a statement's target stays put have constant bounds, and bound
    /// no other loop. They then have no say in which elements it writes.
    fn has_plain_repeats(&self, statement: &Statement) -> bool {
        let repeats =
            |it: usize| it > self.level && !statement.target.depends_on(statement.loops[it]);
        let is_plain =
            |bound: &Index| bound.counters().count() == 1 || !bound.counters().any(repeats);
        statement.polytope().constraints().iter().all(is_plain)
    }

    fn gains_by_expanding(&self, scop: &Scop, variable: VarId) -> Result<bool> {
        let inside = |(index, _): &(usize, &Access)| self.members.contains(index);
        let own = |access: &(usize, &Access)| inside(access) && access.1.variable == variable;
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
        levels: RangeInclusive<usize>,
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
    fn expand(&self, scop: &mut Scop, variable: VarId, axis: usize, uniform: &Uniform) -> VarId {
        let old = &scop.variables[variable];
        let expanded = scop.variables.push(Variable::temporary(old.name.clone(), old.element()));
        let Uniform { range, last } = uniform;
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
            if statement.target.variable == variable
                && !is_update(&statement)
                && let Some(mut copy) = self.after(scop, &statement, last)
            {
                let (mut source, trip) = (copy.target.clone(), statement.by_loop(last));
                widen(&mut source, Affine { constant: trip.constant - range.start, ..trip });
                copy.value =
                    Expr::leaf(scop.variables[variable].element(), Operand::Element(source));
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

    /// A statement that follows the loop, and writes what `statement` does in its `last` trip, if
    /// that is anything.
    fn after(&self, scop: &mut Scop, statement: &Statement, last: &Index) -> Option<Statement> {
        let is_kept = |level: usize| {
            level < self.level || statement.target.depends_on(statement.loops[level])
        };
        let points = statement.polytope().at(self.level, last)?.project(is_kept);
        // Its inner loops are its own.
        let mut renamed = statement.clone();
        for level in (self.level..statement.loops.len()).filter(|&level| is_kept(level)) {
            renamed.loops[level] = scop.loops.push(scop.loops[statement.loops[level]].clone());
        }
        let subscripts = statement.target.subscripts.iter().map(|it| statement.by_level(it));
        let target = Access {
            subscripts: subscripts.map(|it| renamed.by_loop(&it)).collect(),
            ..statement.target
        };
        let domain = renamed.condition(points.constraints());
        let loops = (0..renamed.loops.len()).filter(|&it| is_kept(it)).map(|it| renamed.loops[it]);
        let after = Statement { loops: loops.collect(), domain, target, ..statement.clone() };
        (!points.is_empty() && Domain::of(&after).is_some()).then_some(after)
    }
}

fn is_update(statement: &Statement) -> bool {
    statement.value.reads().any(|read| *read == statement.target)
}
