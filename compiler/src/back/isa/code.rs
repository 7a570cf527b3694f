//! Code under construction: a stack of open scopes, any of which can still be added to.
//!
//! Adding to an outer scope puts an instruction just before the loop or branch that is open in it.
//! Targets count from their own instruction until the end, so that finished code can move.

use tensim_isa::Instr;
use tensim_isa::instr::{Reg, Target};
use tensim_isa::program::{self, Named, Origin};

pub(super) type Block = Vec<(Instr, Origin, Option<Named>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScopeKind {
    /// Runs at least once.
    Loop,
    /// Runs at most once.
    Branch,
}

struct Scope {
    kind: ScopeKind,
    /// The time at which it opened.
    opened: u64,
    block: Block,
}

pub(super) struct Code {
    scopes: Vec<Scope>,
    /// Advances with every instruction and every scope.
    clock: u64,
    pub origin: Origin,
}

impl Code {
    pub fn new() -> Self {
        let program = Scope { kind: ScopeKind::Branch, opened: 0, block: vec![] };
        Self { scopes: vec![program], clock: 0, origin: Origin::default() }
    }

    /// The depth of the innermost scope. The program's own is 0.
    pub fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    /// The time that an instruction added at `depth` belongs to.
    pub fn time(&self, depth: usize) -> u64 {
        self.scopes.get(depth + 1).map_or(self.clock, |inner| inner.opened - 1)
    }

    /// The depth of the outermost loop inside the scope at `depth`.
    pub fn loop_inside(&self, depth: usize) -> Option<usize> {
        (depth + 1..self.scopes.len()).find(|&inner| self.scopes[inner].kind == ScopeKind::Loop)
    }

    /// The depth of the innermost scope that may not run.
    pub fn guard(&self) -> usize {
        self.scopes.iter().rposition(|scope| scope.kind == ScopeKind::Branch).unwrap_or(0)
    }

    pub fn open(&mut self, kind: ScopeKind) {
        self.clock += 1;
        self.scopes.push(Scope { kind, opened: self.clock, block: vec![] });
    }

    pub fn close(&mut self) -> Block {
        self.scopes.pop().expect("a scope is open").block
    }

    pub fn add(&mut self, depth: usize, instr: Instr) {
        self.scopes[depth].block.push((instr, self.origin, None));
        self.clock += 1;
    }

    /// Says what the address of the instruction last added at `depth` is counted from.
    pub fn anchor(&mut self, depth: usize, anchor: Option<Named>) {
        self.scopes[depth].block.last_mut().expect("one was added").2 = anchor;
    }

    pub fn push(&mut self, instr: Instr) {
        self.add(self.depth(), instr);
    }

    pub fn append(&mut self, block: Block) {
        let depth = self.depth();
        self.scopes[depth].block.extend(block);
    }

    /// Skips the next `count` instructions if `cond` is not zero, or without one always.
    pub fn skip(&self, cond: Option<Reg>, count: usize) -> Block {
        let target = Target(count as u32 + 1);
        let instr = cond.map_or(Instr::Jump { target }, |cond| Instr::Branch { cond, target });
        vec![(instr, self.origin, None)]
    }

    /// Goes back to the start of the innermost scope if `cond` is not zero.
    pub fn repeat(&mut self, cond: Reg) {
        let length = self.scopes[self.depth()].block.len() as u32;
        self.push(Instr::Branch { cond, target: Target(length.wrapping_neg()) });
    }

    /// A program with only its code, origins and anchors.
    pub fn finish(&mut self) -> program::Program {
        let mut program = program::Program::default();
        for (index, (mut instr, origin, anchor)) in self.close().into_iter().enumerate() {
            if let Instr::Jump { target } | Instr::Branch { target, .. } = &mut instr {
                target.0 = target.0.wrapping_add(index as u32);
            }
            program.code.push(instr);
            program.origins.push(origin);
            program.anchors.extend(anchor.map(|anchor| (index, anchor)));
        }
        program
    }
}
