//! Starts each trip's loads a trip early, where they fill a stage of a double buffer.
//!
//! The accelerator overlaps such loads by itself, since its scoreboard sees that the stages differ.
//! On a GPU the program must issue them before the work that they are to overlap.

use tensim_isa::{BinaryOp, Instr};

use super::facts::Facts;
use super::step::{self, Step};
use super::task::Task;
use crate::tensor::{Atom, Expr, Program, TensorId, Tile, Var};

pub fn prefetch(body: &mut Vec<Step>, program: &Program, facts: &Facts) {
    step::rewrite_loops(body, &|var, trips, body| {
        let (early, rest) = split(body, var, program, facts);
        let of_trip = |trip: Expr| {
            let replace = |expr: &Expr| facts.simplify(&expr.with(var, trip.clone()));
            let steps = early.iter().filter_map(|it| Step::doing(it.map(&replace), program, facts));
            Step::only_if(facts.less(trip.clone(), trips.clone()), steps.collect())
        };
        if early.is_empty() {
            return vec![Step::For { var, trips, body: rest }];
        }
        let (first, next) = (of_trip(0.into()), of_trip(Expr::from(var) + 1));
        let body = [vec![Step::Sync, Step::Ahead(next)], rest].concat();
        [first, vec![Step::For { var, trips, body }]].concat()
    });
}

/// The loads and fills of a loop's body that may come a trip early, and the other steps.
fn split(body: Vec<Step>, var: Var, program: &Program, facts: &Facts) -> (Vec<Task>, Vec<Step>) {
    let root = |tile: &Tile| program.root(tile.tensor).0;
    let tasks: Vec<_> = step::all(&body).filter_map(Step::task).collect();
    let is_steady = |source: TensorId| {
        step::outlasts(source, &body, program) && tasks.iter().all(|it| root(&it.dst) != source)
    };
    let is_staged = |dst: &Tile| {
        let mut uses =
            tasks.iter().flat_map(|it| it.tiles()).filter(|tile| root(tile) == root(dst));
        stage(dst).is_some_and(|stage| alternates(stage, var, facts))
            && uses.all(|tile| tile.tensor == dst.tensor && stage(tile) == stage(dst))
            && program.is_buffer(dst.tensor)
            && step::outlasts(dst.tensor, &body, program)
    };
    let (mut early, mut rest) = (vec![], vec![]);
    for step in &body {
        match step {
            Step::Task(task)
                if matches!(task.instr, Instr::LoadV { .. } | Instr::Fill { .. })
                    && is_staged(&task.dst)
                    && task.tiles().skip(1).map(root).all(is_steady)
                    && !step::roots(&rest, program).contains(&task.dst.tensor) =>
            {
                early.push(Task::clone(task));
            }
            _ => rest.push(step.clone()),
        }
    }
    (early, rest)
}

/// A tile's index in its tensor's first dimension, if all of it lies at that one.
fn stage(tile: &Tile) -> Option<&Expr> {
    let runs_along = tile.dims.iter().any(|dim| matches!(dim.along, Some((0, _))));
    tile.start.first().filter(|_| !runs_along)
}

/// Whether an index differs from each trip to the next, as `(i + k) % 2` does.
fn alternates(index: &Expr, var: Var, facts: &Facts) -> bool {
    let growth = |it: &Expr| (it.with(var, Expr::from(var) + 1) - it.clone()).constant();
    match index.terms() {
        [(Atom::Binary(BinaryOp::Rem, x), _)] if facts.range(&x[0]).low >= 0 => {
            let stages = x[1].constant().filter(|&stages| stages > 1);
            growth(&x[0]).zip(stages).is_some_and(|(growth, stages)| growth % stages != 0)
        }
        _ => growth(index).is_some_and(|growth| growth != 0),
    }
}
