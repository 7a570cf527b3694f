//! Blocks, loops, branches and references.

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::Diagnostic;
use tensim_isa::instr::{REGISTERS, Reg};
use tensim_isa::program::Argument;
use tensim_isa::{CompareOp, Instr};

use super::code::{Block, ScopeKind};
use super::{Emitter, SPARE_REGISTERS};
use crate::tensor::{Atom, Bind, Expr, Loop, Program, Stmt, TensorId, Var, walk};

/// How many registers are neither spare nor ever needed for variables.
pub(super) fn free_registers(program: &Program) -> Result<usize, Diagnostic> {
    let limit = REGISTERS - SPARE_REGISTERS;
    let throughout = program.arguments.len() + usize::from(program.cores.is_some());
    let held = throughout + held(&program.body, &mut FxHashSet::default());
    let what = if program.arguments.is_empty() { "loops" } else { "arguments, loops" };
    limit.checked_sub(held).ok_or_else(|| {
        Diagnostic::error(format!("{held} {what} and references are in use at once, above {limit}"))
    })
}

/// The most variables that are live at once in `body`, beyond those of `bound`.
fn held(body: &[Stmt], bound: &mut FxHashSet<TensorId>) -> usize {
    let ends = last_uses(body, |reference| bound.insert(reference));
    let (mut live, mut most) = (0, 0);
    for (stmt, (born, dead)) in body.iter().zip(ends) {
        let own = match stmt {
            Stmt::For(_) => 1,
            Stmt::Bind(bind) => bind.pairs.len() - born,
            _ => 0,
        };
        let [first, second] = stmt.blocks().map(|block| held(block, bound));
        most = most.max(live + born + own + first.max(second));
        live = live + born - dead.len();
    }
    most
}

/// For each statement, how many references it declares and which of the block's it is last to use.
fn last_uses(
    body: &[Stmt],
    mut is_new: impl FnMut(TensorId) -> bool,
) -> Vec<(usize, Vec<TensorId>)> {
    let (mut ends, mut last) = (vec![(0, vec![]); body.len()], FxHashMap::default());
    for (index, stmt) in body.iter().enumerate() {
        if let Stmt::Bind(bind) = stmt {
            for &(reference, _) in &bind.pairs {
                if !last.contains_key(&reference) && is_new(reference) {
                    last.insert(reference, index);
                    ends[index].0 += 1;
                }
            }
        }
        if !last.is_empty() {
            walk(std::slice::from_ref(stmt), &mut |stmt| {
                for tensor in stmt.tensors() {
                    last.entry(tensor).and_modify(|last| *last = index);
                }
            });
        }
    }
    last.into_iter().for_each(|(reference, index)| ends[index].1.push(reference));
    ends
}

/// Something that is not zero exactly when `cond` is zero.
fn negation(cond: &Expr) -> Expr {
    use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
    let ([(Atom::Compare(op, operands), 1)], 0) = (cond.terms(), cond.offset()) else {
        return Expr::compare(Eq, cond.clone(), 0.into());
    };
    let [a, b] = (**operands).clone();
    let opposite = match op {
        Eq if b.constant() == Some(0) => return a,
        Eq => Ne,
        Ne => Eq,
        Lt => Ge,
        Le => Gt,
        Gt => Le,
        Ge => Lt,
    };
    Expr::compare(opposite, a, b)
}

impl Emitter<'_> {
    /// Gives each argument a register for the whole program.
    pub(super) fn arguments(&mut self) -> Vec<Argument> {
        let program = self.program;
        let arguments = program.arguments.iter().map(|argument| {
            let (name, register) = (&program.vars[argument.var], self.registers.hold(&self.code));
            self.variables.insert(argument.var, (register, 0));
            Argument { name: name.clone(), range: argument.range.clone(), register: Reg(register) }
        });
        arguments.collect()
    }

    pub(super) fn block(&mut self, body: &[Stmt]) {
        let ends = last_uses(body, |reference| !self.references.contains_key(&reference));
        for (stmt, (_, dead)) in body.iter().zip(ends) {
            if let Some(op) = stmt.first_operation() {
                self.locate(op.layer, op.span);
            }
            match stmt {
                Stmt::Declare(_) => {}
                Stmt::For(repeat) => self.repeat(repeat),
                Stmt::If { cond, then, otherwise } => self.branch(cond, then, otherwise),
                Stmt::Op(op) => self.operation(op),
                Stmt::Bind(bind) => self.bind(bind),
                Stmt::Barrier(barrier) => {
                    self.locate(barrier.layer, barrier.span);
                    self.code.push(Instr::Barrier {});
                }
            }
            for reference in dead {
                let var = self.references.remove(&reference).expect("the block bound it");
                self.registers.release(self.variables[&var].0, &self.code);
            }
        }
    }

    fn repeat(&mut self, repeat: &Loop) {
        let [start, end] = [&repeat.start, &repeat.end].map(|bound| self.simplify(bound));
        let head = Loop { start, end, body: vec![], ..*repeat };
        match head.is_parallel {
            true => self.parallel(&head, &repeat.body),
            false => self.serial(&head, &repeat.body),
        }
    }

    /// Runs `body` on every trip of `head`, whose bounds are simplified.
    pub(super) fn serial(&mut self, head: &Loop, body: &[Stmt]) {
        let Loop { var, start, end, .. } = head;
        match head.trips() {
            Some(0) => {}
            Some(1) if start.constant().is_some() => {
                self.known.insert(*var, start.clone());
                self.block(body);
                self.known.remove(var);
            }
            Some(_) => self.do_while(head, body),
            None => {
                let skip = self.test(&Expr::compare(CompareOp::Ge, start.clone(), end.clone()));
                let block = self.scope(ScopeKind::Branch, body, &mut |it| it.do_while(head, body));
                self.join(skip, block, vec![]);
            }
        }
    }

    fn do_while(&mut self, Loop { var, start, end, step, .. }: &Loop, body: &[Stmt]) {
        let counter = Reg(self.registers.hold(&self.code));
        self.assign(counter, start);
        let block = self.scope(ScopeKind::Loop, body, &mut |emitter| {
            emitter.variables.insert(*var, (counter.0, emitter.code.depth()));
            emitter.block(body);
            // The cache knows the counter's old value by the old name.
            let next = emitter.variable(counter.0);
            emitter.assign(counter, &(Expr::from(*var) + *step));
            let again = emitter.test(&Expr::compare(CompareOp::Lt, next.into(), end.clone()));
            emitter.code.repeat(again);
        });
        self.code.append(block);
        self.registers.release(counter.0, &self.code);
    }

    pub(super) fn branch(&mut self, cond: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let cond = self.simplify(cond);
        if let Some(holds) = cond.constant() {
            return self.block(if holds != 0 { then } else { otherwise });
        }
        self.share(then, otherwise);
        let skip = self.test(&negation(&cond));
        let [then, otherwise] = [then, otherwise]
            .map(|arm| self.scope(ScopeKind::Branch, arm, &mut |emitter| emitter.block(arm)));
        self.join(skip, then, otherwise);
    }

    /// The register that decides a branch at the end of the innermost scope.
    fn test(&mut self, cond: &Expr) -> Reg {
        let register = self.register(cond);
        self.registers.read(register.0, self.code.depth(), &self.code);
        register
    }

    fn join(&mut self, skip: Reg, mut then: Block, otherwise: Block) {
        if !otherwise.is_empty() {
            then.extend(self.code.skip(None, otherwise.len()));
        }
        self.code.append(self.code.skip(Some(skip), then.len()));
        self.code.append(then);
        self.code.append(otherwise);
    }

    /// The code that `fill` makes of `body`, in a scope of its own.
    fn scope(&mut self, kind: ScopeKind, body: &[Stmt], fill: &mut dyn FnMut(&mut Self)) -> Block {
        let mut rebound = Vec::new();
        if !self.references.is_empty() {
            walk(body, &mut |stmt| {
                if let Stmt::Bind(bind) = stmt {
                    rebound.extend(bind.pairs.iter().map(|pair| pair.0));
                }
            });
        }
        self.code.open(kind);
        rebound.iter().for_each(|&reference| self.rename(reference));
        fill(self);
        self.registers.close(self.code.depth());
        self.descriptors.close(self.code.depth());
        let block = self.code.close();
        rebound.iter().for_each(|&reference| self.rename(reference));
        block
    }

    fn bind(&mut self, bind: &Bind) {
        let addresses: Vec<_> = bind.pairs.iter().map(|pair| self.address(&pair.1).0).collect();
        let mut waiting = Vec::new();
        for (index, (&(reference, _), address)) in bind.pairs.iter().zip(&addresses).enumerate() {
            let old = self.references.get(&reference).copied();
            // An address that a later pair still reads is replaced last.
            let is_read = |old: &Var| addresses[index + 1..].iter().any(|a| a.mentions(*old));
            let register = match old.filter(|old| !is_read(old)) {
                Some(old) => self.variables[&old].0,
                None => self.registers.hold(&self.code),
            };
            self.assign(Reg(register), address);
            let new = self.variable(register);
            match old.filter(is_read) {
                Some(old) => waiting.push((reference, self.variables[&old].0, register, new)),
                None => _ = self.references.insert(reference, new),
            }
        }
        for (reference, home, register, new) in waiting {
            self.assign(Reg(home), &new.into());
            self.registers.release(register, &self.code);
            self.rename(reference);
        }
    }

    /// A new name for what `register` holds from here on.
    fn variable(&mut self, register: u8) -> Var {
        let var = Var::new(self.next_var);
        self.next_var += 1;
        self.variables.insert(var, (register, self.code.depth()));
        var
    }

    fn rename(&mut self, reference: TensorId) {
        if let Some(old) = self.references.get(&reference) {
            let new = self.variable(self.variables[old].0);
            self.references.insert(reference, new);
        }
    }
}
