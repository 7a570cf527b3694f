//! The points of a plan: elements of a product that keep the source's precision.
//!
//! Their sums are made first, from a table and into a side array. The mixed loops then run over all
//! elements, without a test, and the points are put back afterwards.

use std::collections::BTreeMap;

use tensim_diag::Diagnostic;

use super::mix::Extent;
use super::{Body, Emitter, schedule};
use crate::front::c::Result;
use crate::front::c::affine::{Affine, LoopId, Term};
use crate::front::c::scop::Accumulation;

const POINTS_PER_LINE: usize = 8;

impl Emitter {
    pub(super) fn promote(
        &mut self,
        index: usize,
        sum: &Accumulation,
        points: &[[u64; 2]],
    ) -> Result<()> {
        let statement = self.scop.statements[index].clone();
        let name = self.scop.variables[statement.target.variable].name.replace('$', "_");
        let axes = self.axes(index, sum).map_err(|error| error.at(statement.span))?;
        let [table, high, save, restore] = ["points", "high", "sum_points", "put_points"]
            .map(|stem| self.scop.names.fresh(&format!("{stem}_{name}")));
        let point = self.scop.names.fresh("point");
        let fresh = |&id: &LoopId| (id, self.scop.names.fresh(&self.scop.loops[id]));
        let counters: BTreeMap<_, _> = statement.loops.iter().map(fresh).collect();
        let counter = |id| counters[&id].clone();

        // Sizes may be known only when the program runs, so each point is tested once against them.
        let (count, mut tests) = (points.len(), vec![]);
        let mut each = format!("for (long {point} = 0; {point} < {count}; {point} += 1) {{\n");
        for (axis, id) in axes.into_iter().enumerate() {
            let extent = id.map(|id| self.extent(index, id)).transpose()?;
            let last = extent.as_ref().map_or(0, |it| it.last.parse().unwrap_or(i64::MAX as u64));
            if let Some(outside) = points.iter().find(|it| it[axis] > last) {
                let message =
                    format!("the plan's point {outside:?} is outside the product `{name}`");
                return Err(Diagnostic::error(message).at(statement.span));
            }
            if let Some((id, Extent { first, last, .. })) = id.zip(extent) {
                each += &format!("  long {} = {table}[{point}][{axis}];\n", counter(id));
                tests.push(format!("{0} < ({first}) || {0} > ({last})", counter(id)));
            }
        }
        each += &format!("  if ({}) continue;\n", tests.join(" || "));

        let target = self.access(&statement.target, &counter);
        let mut sums = format!("{each}  {high}[{point}] = {target};\n");
        let mut indent = String::from("  ");
        for &id in &sum.loops {
            let Extent { first, last, .. } = self.extent(index, id)?;
            let at = counter(id);
            sums += &format!("{indent}for (long {at} = {first}; {at} <= ({last}); {at} += 1)\n");
            indent += "  ";
        }
        let term = self.expression(sum.term, &counter);
        sums += &format!("{indent}{high}[{point}] {}= {term};\n}}", sum.sign);

        self.prologue.push(table_text(&table, points));
        self.allocate_text(&high, statement.value.ty.name, &[format!("[{count}]")]);
        // They run only if the product does: else the bounds above mean nothing.
        let graft = |name: &str| schedule::extension(&self.scop, index, &format!("{name}[]"));
        let (nest, _) = schedule::nest_of(&self.scop, self.tree.clone(), index)?;
        self.tree = nest.graft_before(graft(&save)).graft_after(graft(&restore)).root();
        self.bodies.insert(save, Body::Text(sums));
        self.bodies.insert(restore, Body::Text(format!("{each}  {target} = {high}[{point}];\n}}")));
        Ok(())
    }

    /// The loops that run along the product's rows, if it has any, and its columns.
    fn axes(&self, index: usize, sum: &Accumulation) -> Result<[Option<LoopId>; 2]> {
        let statement = &self.scop.statements[index];
        let refuse = |reason| {
            let name = &self.scop.variables[statement.target.variable].name;
            Err(Diagnostic::error(format!("cannot promote points of `{name}`: {reason}")))
        };
        let (_, members) = schedule::nest_of(&self.scop, self.tree.clone(), index)?;
        let is_apart = sum.term.reads().all(|read| read.variable != statement.target.variable);
        if members != [index] || !is_apart {
            return refuse("the product does not get loops of its own");
        }
        let counter = |it: &Affine| it.loops().find(|&id| *it == Term::Loop(id).into());
        let axes: Option<Vec<_>> = statement.target.subscripts.iter().map(counter).collect();
        let is_whole =
            |kept| statement.domain.is_box() && statement.loops.len() == kept + sum.loops.len();
        match axes.as_deref() {
            Some(&[column]) if is_whole(1) => Ok([None, Some(column)]),
            Some(&[row, column]) if is_whole(2) && row != column => Ok([Some(row), Some(column)]),
            _ => refuse("the product must fill a rectangle of a matrix or a vector"),
        }
    }
}

fn table_text(name: &str, points: &[[u64; 2]]) -> String {
    let line = |points: &[[u64; 2]]| {
        let pairs: String =
            points.iter().map(|[row, column]| format!(" {{{row}, {column}}},")).collect();
        format!(" {pairs}\n")
    };
    let lines: String = points.chunks(POINTS_PER_LINE).map(line).collect();
    format!("static const long {name}[][2] = {{\n{lines}}};")
}
