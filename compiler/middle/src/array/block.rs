//! A program as runs of statements with no loop boundary between them, and what flows from one
//! run to another.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::{Array, ArrayId, Index, Item, Program, Role, Statement, View};

#[derive(Clone, Debug)]
pub struct Block {
    /// The loops around it, outermost first.
    pub loops: Vec<Enclosing>,
    pub statements: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enclosing {
    /// Tells a loop from its neighbours.
    pub id: usize,
    /// As in [`Item::Loop`].
    pub trips: u64,
    pub limits: Vec<Index>,
}

pub fn blocks(body: &[Item]) -> Vec<Block> {
    fn visit(items: &[Item], loops: &[Enclosing], blocks: &mut Vec<Block>) {
        for item in items {
            match item {
                Item::Loop { trips, limits, body } => {
                    let inner =
                        Enclosing { id: blocks.len(), trips: *trips, limits: limits.clone() };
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
        let mut writes = SecondaryMap::<ArrayId, Vec<Write>>::new();
        let before_all = |view| Write { view, block: usize::MAX, loops: &[] };
        given.iter().for_each(|view| writes[view.array].push(before_all(view)));
        for (index, Block { loops, statements }) in blocks.iter().enumerate() {
            for statement in statements {
                for read in statement.op.reads() {
                    let (shape, writes) = (&arrays[read.array].shape, &writes[read.array]);
                    let supplier = writes.iter().rev().find(|it| it.view.covers(read, shape));
                    if supplier.is_none_or(|write| write.block != index) {
                        exposure.escaping.insert(read.array);
                    }
                    let is_supplied = supplier.is_some_and(|it| it.holds_in(loops, program));
                    if !is_supplied && !fill(writes, shape) {
                        exposure.zeroed.insert(read.array);
                    }
                }
                let write = Write { view: &statement.dst, block: index, loops };
                writes[statement.dst.array].push(write);
            }
        }
        for (id, Array { shape, .. }) in arrays.iter().filter(|it| it.1.role.is_result()) {
            exposure.escaping.insert(id);
            if !fill(&writes[id], shape) && !writes[id].chunks(1).any(|write| fill(write, shape)) {
                exposure.zeroed.insert(id);
            }
        }
        exposure
    }
}

#[derive(Clone)]
struct Write<'a> {
    view: &'a View,
    block: usize,
    loops: &'a [Enclosing],
}

impl Write<'_> {
    /// Whether a later statement in `loops` is sure to find these very elements written. A loop that
    /// the two do not share must make a trip, and must not change the view.
    fn holds_in(&self, loops: &[Enclosing], program: &Program) -> bool {
        let shared = self.loops.iter().zip(loops).take_while(|(own, other)| own == other).count();
        self.view.depth() <= program.arguments.len() + shared && are_entered(&self.loops[shared..])
    }
}

/// Whether each loop is sure to make a trip.
fn are_entered(loops: &[Enclosing]) -> bool {
    loops.iter().all(|enclosing| enclosing.limits.is_empty())
}

/// Whether the writes surely reach every element of an array of `shape`, as `concat`'s do.
fn fill(writes: &[Write], shape: &[u64]) -> bool {
    let sure = writes.iter().filter(|it| it.view.lengths.is_empty() && are_entered(it.loops));
    disjoint(sure.map(|write| write.view), shape, View::elements) == shape.iter().product::<u64>()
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
