//! What can be settled only when the whole program is known: which arrays are needed, what they
//! are called, and which inputs hold indices.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Builder;
use crate::array::ir::visit_mut;
use crate::array::{Array, ArrayId, Item, Op, Program, Role};

impl Builder {
    pub fn finish(mut self) -> Program {
        while !self.outer.is_empty() {
            self.end_loop();
        }
        let mut program = self.program;
        drop_unused_arrays(&mut program);
        make_names_unique(&mut program);
        bound_indices(&mut program);
        program
    }
}

fn is_external(array: &Array) -> bool {
    matches!(array.role, Role::Input { .. } | Role::Output | Role::State)
}

fn drop_unused_arrays(program: &mut Program) {
    let mut is_used = SecondaryMap::<ArrayId, bool>::new();
    visit_ids(&mut program.body, &mut |id| is_used[*id] = true);
    let mut renamed = SecondaryMap::<ArrayId, Option<ArrayId>>::new();
    for (id, array) in std::mem::replace(&mut program.arrays, PrimaryMap::new()) {
        if is_used[id] || is_external(&array) {
            renamed[id] = Some(program.arrays.push(array));
        }
    }
    visit_ids(&mut program.body, &mut |id| *id = renamed[*id].expect("the array is used"));
}

fn visit_ids(body: &mut [Item], visit: &mut dyn FnMut(&mut ArrayId)) {
    visit_mut(body, &mut |statement| statement.views_mut().for_each(|view| visit(&mut view.array)));
}

/// Numbers the names that clash, and those that end in a dot, as the builder's own do.
pub(super) fn make_names_unique(program: &mut Program) {
    let external = program.arrays.values().filter(|array| is_external(array));
    let mut taken: FxHashSet<String> = external.map(|array| array.name.clone()).collect();
    let mut counts = FxHashMap::<String, u64>::default();
    for array in program.arrays.values_mut().filter(|array| !is_external(array)) {
        let stem = array.name.trim_end_matches('.').to_owned();
        while array.name.ends_with('.') || !taken.insert(array.name.clone()) {
            let count = counts.entry(stem.clone()).or_default();
            *count += 1;
            array.name = format!("{stem}.{count}");
        }
    }
}

/// Follows the indices of each gather and scatter back to the inputs that they are copied or computed from.
fn bound_indices(program: &mut Program) {
    let mut sources = SecondaryMap::<ArrayId, Vec<ArrayId>>::new();
    let mut pending = vec![];
    for statement in program.statements() {
        let from = match &statement.op {
            Op::Map(expr) => expr.reads(),
            Op::Gather { table, indices, axis } => {
                pending.push((table.shape[*axis], indices.array));
                vec![table]
            }
            Op::Scatter { table, src, indices, .. } => {
                pending.push((table.shape[0], indices.array));
                vec![src]
            }
            _ => vec![],
        };
        let from = from.into_iter().map(|view| view.array);
        sources[statement.dst.array]
            .extend(from.filter(|&id| program.arrays[id].dtype.is_integer()));
    }
    // The tightest bound is on top, so the first to reach an array is the one to keep.
    pending.sort_unstable_by(|a, b| b.cmp(a));
    let mut seen = FxHashSet::default();
    while let Some((rows, id)) = pending.pop() {
        if seen.insert(id) {
            if let Role::Input { below } = &mut program.arrays[id].role {
                *below = Some(rows);
            }
            pending.extend(sources[id].iter().map(|&source| (rows, source)));
        }
    }
}
