//! Makes a block's threads wait for each other wherever one may touch what another has touched, and
//! one of them writes.
//!
//! Nothing needs to wait where each thread keeps to its own elements, as it does through a run of
//! element-wise operations on one tile.

use super::facts::Facts;
use super::step::Step;
use super::storage::Storage;
use super::task::{Spread, Task};
use crate::tensor::{Program, TensorId, Tile, Var};

pub fn insert(body: &mut Vec<Step>, program: &Program, facts: &Facts, storage: &Storage) {
    Barriers { program, facts, storage }.block(body, &mut vec![]);
}

#[derive(Clone, PartialEq)]
struct Touch {
    root: TensorId,
    writes: bool,
    /// `None` stands for any part of the root.
    tile: Option<Tile>,
    /// Which thread touches each element of the tile, if only one does and that is known.
    spread: Option<Spread>,
}

struct Barriers<'a> {
    program: &'a Program,
    facts: &'a Facts,
    storage: &'a Storage,
}

impl Barriers<'_> {
    /// `pending` has what threads may have touched since they last waited, before and after.
    fn block(&self, body: &mut Vec<Step>, pending: &mut Vec<Touch>) {
        for mut step in std::mem::take(body) {
            match &mut step {
                Step::Sync => pending.clear(),
                Step::Task(_) | Step::Multiply(_) => self.make(self.touches(&step), body, pending),
                Step::Ahead(inner) => self.block(inner, &mut vec![]),
                Step::Hold { product, body: inner } => {
                    let sums = self.of_task(product).swap_remove(0);
                    if product.accumulates.constant() != Some(0) {
                        self.make(vec![Touch { writes: false, ..sums.clone() }], body, pending);
                    }
                    self.block(inner, pending);
                    self.make(vec![sums], inner, pending);
                }
                Step::If { then, otherwise, .. } => {
                    let mut other = pending.clone();
                    self.block(then, pending);
                    self.block(otherwise, &mut other);
                    join(pending, other);
                }
                Step::For { var, trips, body: inner } => {
                    // A wait that only the first trip needs goes before the loop.
                    self.wait_for(&blurred(self.first_touches(inner).0, *var), body, pending);
                    let skipped = (self.facts.range(trips).low < 1).then(|| pending.clone());
                    self.block(inner, pending);
                    *pending = blurred(std::mem::take(pending), *var);
                    self.wait_for(&self.first_touches(inner).0, inner, pending);
                    join(pending, skipped.unwrap_or_default());
                }
                Step::Launch(_) | Step::Declare(_) | Step::Bind(_) => {}
            }
            body.push(step);
        }
    }

    fn make(&self, touches: Vec<Touch>, body: &mut Vec<Step>, pending: &mut Vec<Touch>) {
        self.wait_for(&touches, body, pending);
        join(pending, touches);
    }

    /// Ends `body` with a wait, if what comes `next` needs one.
    fn wait_for(&self, next: &[Touch], body: &mut Vec<Step>, pending: &mut Vec<Touch>) {
        if pending.iter().any(|earlier| next.iter().any(|later| self.conflict(earlier, later))) {
            body.push(Step::Sync);
            pending.clear();
        }
    }

    fn conflict(&self, a: &Touch, b: &Touch) -> bool {
        let are_apart = match (&a.tile, &b.tile) {
            (Some(x), Some(y)) => {
                (x == y && a.spread.is_some() && a.spread == b.spread)
                    || self.facts.0.are_disjoint(self.program, x, y)
            }
            _ => false,
        };
        (a.writes || b.writes) && !are_apart && self.storage.overlap(a.root, b.root, self.program)
    }

    /// What may be touched before the first wait, and whether a wait is sure to come.
    fn first_touches(&self, body: &[Step]) -> (Vec<Touch>, bool) {
        let mut touches = vec![];
        for step in body {
            let [(inner, waits), (other, too)] =
                step.blocks().map(|block| self.first_touches(block));
            join(&mut touches, [self.touches(step), inner, other].concat());
            let is_sure = match step {
                Step::Sync => true,
                Step::If { .. } => waits && too,
                Step::For { var, trips, .. } => {
                    touches = blurred(touches, *var);
                    waits && self.facts.range(trips).low > 0
                }
                _ => waits,
            };
            if is_sure {
                return (touches, true);
            }
        }
        (touches, false)
    }

    /// Those of the step itself.
    fn touches(&self, step: &Step) -> Vec<Touch> {
        let all = step.task().map(|task| self.of_task(task)).unwrap_or_default();
        match step {
            Step::Hold { .. } => all[..1].to_vec(),
            Step::Multiply(_) => all[1..].to_vec(),
            _ => all,
        }
    }

    /// That of `dst` first.
    fn of_task(&self, task: &Task) -> Vec<Touch> {
        let program = self.program;
        let spread = task.follows_spread(program).then(|| task.spread(program, self.facts));
        let touch = |(at, tile): (usize, &Tile)| {
            let root = program.root(tile.tensor).0;
            Touch {
                root,
                writes: at == 0,
                // What a reference stands for may change between two uses.
                tile: Some(tile.clone()).filter(|_| !program.is_reference(root)),
                spread: spread.clone().filter(|_| at == 0 || task.is_elementwise),
            }
        };
        task.tiles().enumerate().map(touch).collect()
    }
}

fn join(touches: &mut Vec<Touch>, more: Vec<Touch>) {
    for touch in more {
        if !touches.contains(&touch) {
            touches.push(touch);
        }
    }
}

/// The touches of any trip of the loop over `var`.
fn blurred(mut touches: Vec<Touch>, var: Var) -> Vec<Touch> {
    for touch in &mut touches {
        touch.tile.take_if(|tile| tile.exprs().any(|expr| expr.mentions(var)));
    }
    touches
}
