//! When each buffer is live, counted in statements from the start of the program.

use cranelift_entity::SecondaryMap;
use tensim_isa::Memory;

use super::{Program, Stmt, TensorId};

/// A buffer, and the first and last statement at which it must keep its place.
#[derive(Clone, Copy, Debug)]
pub struct Life {
    pub buffer: TensorId,
    pub first: usize,
    pub last: usize,
    /// Buffers that are declared in one run of statements belong to one kernel.
    pub kernel: usize,
}

/// In the order of their declarations.
///
/// Cores drift apart between barriers. So a buffer that they share lives on to the next barrier that
/// is outside every loop and branch: only then is it sure that none of them will use it again.
pub fn lives(program: &Program) -> Vec<Life> {
    let mut scan = Scan::default();
    let mut barriers = vec![];
    for stmt in &program.body {
        scan.block(program, std::slice::from_ref(stmt));
        barriers.extend(matches!(stmt, Stmt::Barrier(_)).then_some(scan.now));
    }
    barriers.push(scan.now);
    scan.follow_references();
    let last = |buffer| match program.cores.is_some() && program.memory(buffer) == Memory::Dram {
        true => barriers[barriers.partition_point(|&at| at < scan.last[buffer])],
        false => scan.last[buffer],
    };
    scan.lives.iter().map(|life| Life { last: last(life.buffer), ..*life }).collect()
}

#[derive(Default)]
struct Scan {
    lives: Vec<Life>,
    now: usize,
    kernel: usize,
    last: SecondaryMap<TensorId, usize>,
    /// How many loops surround each declaration.
    depth: SecondaryMap<TensorId, Option<usize>>,
    /// For each open loop, the tensors that it is the outermost to use and not declare.
    loops: Vec<Vec<TensorId>>,
    /// References, each with something that it may stand for.
    bindings: Vec<(TensorId, TensorId)>,
}

impl Scan {
    fn block(&mut self, program: &Program, body: &[Stmt]) {
        for stmt in body {
            self.now += 1;
            self.kernel += usize::from(!matches!(stmt, Stmt::Declare(_)));
            match stmt {
                Stmt::Declare(tensor) => self.declare(program, *tensor),
                Stmt::For(repeat) => {
                    self.loops.push(vec![]);
                    self.block(program, &repeat.body);
                    for tensor in self.loops.pop().into_iter().flatten() {
                        self.last[tensor] = self.now;
                    }
                }
                Stmt::If { .. } => stmt.blocks().iter().for_each(|arm| self.block(program, arm)),
                Stmt::Bind(bind) => {
                    for (reference, tile) in &bind.pairs {
                        self.depth[*reference].get_or_insert(self.loops.len());
                        self.bindings.push((*reference, program.root(tile.tensor).0));
                    }
                }
                Stmt::Op(_) | Stmt::Barrier(_) => {}
            }
            stmt.tensors().into_iter().for_each(|tensor| self.touch(program.root(tensor).0));
        }
    }

    fn declare(&mut self, program: &Program, buffer: TensorId) {
        if program.is_buffer(buffer) {
            self.depth[buffer] = Some(self.loops.len());
            self.last[buffer] = self.now;
            self.lives.push(Life { buffer, first: self.now, last: self.now, kernel: self.kernel });
        }
    }

    fn touch(&mut self, tensor: TensorId) {
        self.last[tensor] = self.now;
        if let Some(used) = self.depth[tensor].and_then(|depth| self.loops.get_mut(depth)) {
            used.push(tensor);
        }
    }

    /// A buffer lives as long as any reference that may stand for it.
    fn follow_references(&mut self) {
        let mut targets = SecondaryMap::<TensorId, Vec<TensorId>>::new();
        self.bindings.iter().for_each(|&(reference, target)| targets[reference].push(target));
        // Latest first, so that nothing is raised twice.
        let mut pending: Vec<_> = self.bindings.iter().map(|binding| binding.0).collect();
        pending.sort_by_key(|&reference| self.last[reference]);
        while let Some(reference) = pending.pop() {
            for target in std::mem::take(&mut targets[reference]) {
                if self.last[target] < self.last[reference] {
                    self.last[target] = self.last[reference];
                    pending.push(target);
                }
            }
        }
    }
}
