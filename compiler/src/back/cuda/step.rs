//! A program as a GPU runs it: the host launches kernels, and each kernel's threads take its steps.

use cranelift_entity::SecondaryMap;
use tensim_isa::Memory;

use super::facts::Facts;
use super::task::Task;
use crate::tensor::{Expr, Program, TensorId, Tile, Var};

pub struct Module {
    /// Has the tensors, the variables and the lives of the buffers.
    pub program: Program,
    pub facts: Facts,
    /// Loops and branches around launches.
    pub host: Vec<Step>,
    pub kernels: Vec<Kernel>,
}

pub struct Kernel {
    pub blocks: u64,
    /// Counts the blocks.
    pub block: Var,
    /// The arguments, and the variables of the host's loops.
    pub given: Vec<Var>,
    /// The buffers and references that it uses, and that keep their contents from one of its
    /// launches to the next because they are declared outside a loop around it.
    pub carried: Vec<TensorId>,
    pub body: Vec<Step>,
}

#[derive(Clone)]
pub enum Step {
    /// Counts from 0.
    For {
        var: Var,
        trips: Expr,
        body: Vec<Step>,
    },
    If {
        cond: Expr,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    /// The host's: an index into [`Module::kernels`].
    Launch(usize),
    Declare(TensorId),
    Bind(Vec<(TensorId, Tile)>),
    Task(Box<Task>),
    /// Waits for the block's threads, and for the copies that they have started.
    Sync,
    /// Fills stages of buffers that nothing else touches before the loop's next trip.
    Ahead(Vec<Step>),
    /// Keeps a product's sums in registers while `body` runs.
    Hold {
        product: Box<Task>,
        body: Vec<Step>,
    },
    /// Adds a product to the sums that are held.
    Multiply(Box<Task>),
}

impl Step {
    /// A task, unless it is sure to have no elements.
    pub fn doing(task: Task, program: &Program, facts: &Facts) -> Option<Self> {
        let is_empty = facts.capacities(program, &task.dst).contains(&0);
        (!is_empty).then(|| Self::Task(task.into()))
    }

    /// `then`, where `cond` is not zero.
    pub fn only_if(cond: Expr, then: Vec<Self>) -> Vec<Self> {
        match cond.constant() {
            Some(0) => vec![],
            Some(_) => then,
            None => vec![Self::If { cond, then, otherwise: vec![] }],
        }
    }

    /// The steps directly inside.
    pub fn blocks(&self) -> [&[Self]; 2] {
        match self {
            Self::For { body, .. } | Self::Ahead(body) | Self::Hold { body, .. } => [body, &[]],
            Self::If { then, otherwise, .. } => [then, otherwise],
            _ => [&[], &[]],
        }
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Vec<Self>> {
        match self {
            Self::For { body, .. } | Self::Ahead(body) | Self::Hold { body, .. } => vec![body],
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            _ => vec![],
        }
    }

    pub fn task(&self) -> Option<&Task> {
        match self {
            Self::Task(task) | Self::Multiply(task) | Self::Hold { product: task, .. } => {
                Some(task)
            }
            _ => None,
        }
    }

    /// The symbols, buffers and references that the step itself reads, writes or binds.
    pub fn roots(&self, program: &Program) -> Vec<TensorId> {
        let tensors: Vec<_> = match self {
            Self::Bind(pairs) => pairs.iter().flat_map(|pair| [pair.0, pair.1.tensor]).collect(),
            _ => self.task().into_iter().flat_map(Task::tiles).map(|tile| tile.tensor).collect(),
        };
        tensors.into_iter().map(|tensor| program.root(tensor).0).collect()
    }
}

/// Every step, each before those inside it.
pub fn all(body: &[Step]) -> impl Iterator<Item = &Step> {
    let mut pending: Vec<_> = body.iter().rev().collect();
    std::iter::from_fn(move || {
        let step = pending.pop()?;
        pending.extend(step.blocks().into_iter().flatten().rev());
        Some(step)
    })
}

/// Every step of every kernel.
pub fn in_kernels(kernels: &[Kernel]) -> impl Iterator<Item = &Step> {
    kernels.iter().flat_map(|kernel| all(&kernel.body))
}

/// Replaces each loop, inner ones first, with what `rewrite` makes of its variable, trips and body.
pub fn rewrite_loops(body: &mut Vec<Step>, rewrite: &impl Fn(Var, Expr, Vec<Step>) -> Vec<Step>) {
    for mut step in std::mem::take(body) {
        step.blocks_mut().into_iter().for_each(|block| rewrite_loops(block, rewrite));
        match step {
            Step::For { var, trips, body: inner } => body.extend(rewrite(var, trips, inner)),
            step => body.push(step),
        }
    }
}

/// Whether a buffer lives from one trip of a loop with this body to the next, and is reached in it
/// only by name.
pub fn outlasts(buffer: TensorId, body: &[Step], program: &Program) -> bool {
    let is_alike = |&root: &TensorId| {
        program.is_reference(root) && program.memory(root) == program.memory(buffer)
    };
    all(body).all(|step| {
        !matches!(step, Step::Declare(declared) if *declared == buffer)
            && !step.roots(program).iter().any(is_alike)
    })
}

/// Whether each core has its own: a buffer on chip, or a reference.
pub fn is_private(root: TensorId, program: &Program) -> bool {
    program.memory(root) != Memory::Dram || program.is_reference(root)
}

/// The roots that some steps use, each once, in the order of their first uses.
pub fn roots(body: &[Step], program: &Program) -> Vec<TensorId> {
    let mut seen = SecondaryMap::<TensorId, bool>::new();
    let roots = all(body).flat_map(|step| step.roots(program));
    roots.filter(|&root| !std::mem::replace(&mut seen[root], true)).collect()
}
