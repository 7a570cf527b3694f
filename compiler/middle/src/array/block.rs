//! A program as runs of statements with no loop boundary between them, and what flows from one
//! run to another.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::{Array, ArrayId, Item, Program, Role, Statement, View};

#[derive(Clone, Debug)]
pub struct Block {
    /// The loops around it, outermost first.
    pub loops: Vec<Enclosing>,
    pub statements: Vec<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enclosing {
    /// Tells a loop from its neighbours.
    pub id: usize,
    pub trips: u64,
}

pub fn blocks(body: &[Item]) -> Vec<Block> {
    fn visit(items: &[Item], loops: &[Enclosing], blocks: &mut Vec<Block>) {
        for item in items {
            match item {
                Item::Loop { trips, body } => {
                    let inner = Enclosing { id: blocks.len(), trips: *trips };
                    visit(body, &[loops, &[inner]].concat(), blocks);
                }
                Item::Statement(statement) => match blocks.last_mut() {
                    Some(block) if block.loops == loops => block.statements.push(statement.clone()),
                    _ => {
                        let statements = vec![statement.clone()];
                        blocks.push(Block { loops: loops.to_vec(), statements });
                    }
                },
            }
        }
    }
    let mut blocks = Vec::new();
    visit(body, &[], &mut blocks);
    blocks
}

/// What must outlive the block that computes it.
#[derive(Clone, Debug, Default)]
pub struct Exposure {
    /// Outputs, states, and arrays with a read that no one earlier write in the same block supplies.
    pub escaping: EntitySet<ArrayId>,
    /// Arrays whose initial zeros may be read, or returned.
    pub zeroed: EntitySet<ArrayId>,
}

impl Exposure {
    pub fn of(blocks: &[Block], program: &Program) -> Self {
        let (mut exposure, arrays) = (Self::default(), &program.arrays);
        // What a run is given counts as written by a block before all others.
        let given = arrays.iter().filter_map(|(id, array)| match array.role {
            Role::State => Some(View::whole(id, &array.shape)),
            _ => program.overlaid(id),
        });
        let given: Vec<_> = given.collect();
        let mut writes = SecondaryMap::<ArrayId, Vec<(usize, &View)>>::new();
        given.iter().for_each(|view| writes[view.array].push((usize::MAX, view)));
        for (index, block) in blocks.iter().enumerate() {
            for statement in &block.statements {
                for read in statement.op.reads() {
                    let (shape, writes) = (&arrays[read.array].shape, &writes[read.array]);
                    let supplier = writes.iter().rev().find(|write| write.1.covers(read, shape));
                    if supplier.is_none_or(|write| write.0 != index) {
                        exposure.escaping.insert(read.array);
                    }
                    // A moving view covers a read only on the same trip.
                    let supplied = supplier.is_some_and(|w| w.0 == index || w.1.moves.is_empty());
                    if !supplied && !fill(writes.iter().map(|write| write.1), shape) {
                        exposure.zeroed.insert(read.array);
                    }
                }
                writes[statement.dst.array].push((index, &statement.dst));
            }
        }
        for (id, Array { shape, .. }) in arrays.iter().filter(|it| it.1.role.is_result()) {
            exposure.escaping.insert(id);
            let writes = || writes[id].iter().map(|write| write.1);
            if !fill(writes(), shape) && !writes().any(|write| fill([write].into_iter(), shape)) {
                exposure.zeroed.insert(id);
            }
        }
        exposure
    }
}

/// Whether the writes surely reach every element of an array of `shape`, as `concat`'s do.
fn fill<'a>(writes: impl Iterator<Item = &'a View>, shape: &[u64]) -> bool {
    let writes = writes.filter(|write| write.lengths.is_empty());
    disjoint(writes, shape, View::elements) == shape.iter().product::<u64>()
}

/// Sums `size` over those of the views that share nothing with one counted before.
pub fn disjoint<'a>(
    views: impl Iterator<Item = &'a View>,
    shape: &[u64],
    size: impl Fn(&View) -> u64,
) -> u64 {
    /// Keeps the pairwise test cheap for an array that is written in very many pieces.
    const MOST_PIECES: usize = 256;
    let mut counted: Vec<&View> = Vec::new();
    for view in views.take(MOST_PIECES) {
        if counted.iter().all(|other| !view.may_overlap(other, shape)) {
            counted.push(view);
        }
    }
    counted.into_iter().map(size).sum()
}
