//! Drops work whose result nothing reads: whole statements, and the unread margins of maps.
//!
//! This runs at every optimisation level, so that a program's MACs and lower bound are its own.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use tensim_isa::Dims;

use super::{Array, ArrayId, Item, Op, Program, Role, Statement};

pub fn prune(mut program: Program) -> Program {
    let needed = program.needed();
    Liveness { arrays: &program.arrays, needed, read: SecondaryMap::new() }
        .items(&mut program.body);
    program
}

struct Liveness<'a> {
    arrays: &'a PrimaryMap<ArrayId, Array>,
    /// What a loop computes only for its own next trip is read, but not needed.
    needed: EntitySet<ArrayId>,
    /// The box around all that is read of each array after the current statement.
    read: SecondaryMap<ArrayId, Option<Dims<(u64, u64)>>>,
}

impl Liveness<'_> {
    fn items(&mut self, items: &mut Vec<Item>) {
        items.reverse();
        items.retain_mut(|item| match item {
            Item::Statement(statement) => self.statement(statement),
            Item::Loop { trips: 0, .. } => false,
            Item::Loop { body, .. } => {
                // The next trip may read what this one writes.
                for statement in body.iter().flat_map(Item::statements) {
                    self.read(&statement.op);
                }
                self.items(body);
                !body.is_empty()
            }
        });
        items.reverse();
    }

    fn read(&mut self, op: &Op) {
        for view in op.reads().into_iter().filter(|view| view.elements() > 0) {
            let shape = &self.arrays[view.array].shape;
            let whole = || shape.iter().map(|len| (0, len - 1)).collect();
            let mut bounds = view.bounds(shape).unwrap_or_else(whole);
            for (new, old) in bounds.iter_mut().zip(self.read[view.array].iter().flatten()) {
                *new = (new.0.min(old.0), new.1.max(old.1));
            }
            self.read[view.array] = Some(bounds);
        }
    }

    /// Returns whether the statement is still needed.
    fn statement(&mut self, statement: &mut Statement) -> bool {
        let array = &self.arrays[statement.dst.array];
        if array.role == Role::Temporary {
            if !self.needed.contains(statement.dst.array) {
                return false;
            }
            let Some(read) = &self.read[statement.dst.array] else { return false };
            if let (Op::Map(expr), Some(at)) =
                (&mut statement.op, statement.dst.locate(&array.shape))
            {
                let mut views = expr.reads_mut();
                views.push(&mut statement.dst);
                for (dim, along) in at.along.iter().enumerate() {
                    let Some(along) = along.filter(|_| views[0].lengths.of(dim).is_none()) else {
                        continue;
                    };
                    let skip = read[along].0.saturating_sub(at.start[along]);
                    let end = (read[along].1 + 1).saturating_sub(at.start[along]);
                    let end = end.min(views[0].shape[dim]);
                    if skip >= end {
                        return false;
                    }
                    for view in &mut views {
                        **view = view.clone().slice(dim, skip, end - skip, 1);
                    }
                }
            }
        }
        self.read(&statement.op);
        true
    }
}
