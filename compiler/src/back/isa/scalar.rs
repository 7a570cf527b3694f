//! Expressions in registers.
//!
//! Each function returns its register locked, and [`Emitter::issue`] unlocks it.

use tensim_isa::instr::{Int, Reg, Value};
use tensim_isa::{BinaryOp, CompareOp, DType, Instr, Number};

use super::Emitter;
use crate::tensor::{Atom, Expr};

/// The last step in working out an expression.
enum Root {
    Move,
    Binary(BinaryOp),
    Compare(CompareOp),
}

impl Emitter<'_> {
    /// An expression of the IR, in the form that takes fewest instructions.
    pub(super) fn simplify(&self, expr: &Expr) -> Expr {
        expr.map_atoms(&mut |atom| match atom {
            Atom::Var(var) => self.known.get(var).cloned().unwrap_or_else(|| (*var).into()),
            Atom::Binary(op, operands) => {
                let [a, b] = operands.each_ref().map(|operand| self.simplify(operand));
                // An operand such as `r1 + 64` adds for free.
                let out = matches!(op, BinaryOp::Min | BinaryOp::Max).then(|| offset(&a, &b));
                let out = out.unwrap_or(0);
                Expr::binary(*op, a - out, b - out) + out
            }
            Atom::Compare(op, operands) => {
                let [a, b] = operands.each_ref().map(|operand| self.simplify(operand));
                let out = offset(&a, &b);
                Expr::compare(*op, a - out, b - out)
            }
        })
    }

    pub(super) fn int(&mut self, expr: &Expr) -> Int {
        let offset = expr.offset();
        let reg = expr.constant().is_none().then(|| self.register(&(expr.clone() - offset)));
        Int { reg, offset }
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Value {
        match expr.constant() {
            Some(constant) => Value::Imm(Number::Int(constant)),
            None => Value::Reg(self.register(expr)),
        }
    }

    pub(super) fn register(&mut self, expr: &Expr) -> Reg {
        if let ([(Atom::Var(var), 1)], 0) = (expr.terms(), expr.offset()) {
            let (register, depth) = self.variables[var];
            self.registers.lock(register, depth);
            return Reg(register);
        }
        if let Some(register) = self.registers.find(expr, &self.code) {
            return Reg(register);
        }
        let (step, a, b) = self.last_step(expr);
        // The larger operand first, so that the registers in use grow with the log of the size.
        let (a, b) = if a.size() >= b.size() {
            (self.value(&a), self.value(&b))
        } else {
            let b = self.value(&b);
            (self.value(&a), b)
        };
        let reads: Vec<_> = [a, b].into_iter().filter_map(register_of).collect();
        let least = self.earliest(&reads, expr.may_fault());
        let dst = Reg(self.registers.claim(Some(expr.clone()), least, &self.code));
        let ty = DType::I64;
        let instr = match step {
            Root::Move => Instr::Move { ty, dst, src: a },
            Root::Binary(op) => Instr::Scalar { op, ty, dst, a, b },
            Root::Compare(op) => Instr::Test { op, ty, dst, a, b },
        };
        self.issue(self.registers.depth(dst.0), instr, &reads);
        dst
    }

    /// Sets a variable's register.
    pub(super) fn assign(&mut self, dst: Reg, expr: &Expr) {
        let Int { reg, offset } = self.int(expr);
        let (ty, b) = (DType::I64, Value::Imm(Number::Int(offset)));
        let instr = match reg.map(Value::Reg) {
            None => Instr::Move { ty, dst, src: b },
            Some(src) if offset == 0 => Instr::Move { ty, dst, src },
            Some(a) => Instr::Scalar { op: BinaryOp::Add, ty, dst, a, b },
        };
        self.issue(self.code.depth(), instr, reg.as_slice());
    }

    /// The outermost scope in which an instruction that reads these registers could run.
    pub(super) fn earliest(&self, reads: &[Reg], may_fault: bool) -> usize {
        let guard = if may_fault { self.code.guard() } else { 0 };
        reads.iter().map(|read| self.registers.depth(read.0)).fold(guard, usize::max)
    }

    /// Adds an instruction to the scope at `depth`, and unlocks what it reads.
    pub(super) fn issue(&mut self, depth: usize, instr: Instr, reads: &[Reg]) {
        reads.iter().for_each(|read| self.registers.read(read.0, depth, &self.code));
        self.code.add(depth, instr);
    }

    /// A sum adds the term that changes most often last, so that the rest leaves the loop.
    fn last_step(&self, expr: &Expr) -> (Root, Expr, Expr) {
        let innermost = expr.terms().iter().max_by_key(|term| self.changes_at(&term.0));
        let Some((atom, factor)) = innermost else { return (Root::Move, expr.clone(), 0.into()) };
        let single = Expr::from(atom.clone());
        let term = single.clone() * *factor;
        let rest = expr.clone() - term.clone();
        match (atom, *factor, rest.constant()) {
            (Atom::Binary(op, x), 1, Some(0)) => (Root::Binary(*op), x[0].clone(), x[1].clone()),
            (Atom::Compare(op, x), 1, Some(0)) => (Root::Compare(*op), x[0].clone(), x[1].clone()),
            (_, _, Some(0)) => (Root::Binary(BinaryOp::Mul), single, (*factor).into()),
            (_, -1, _) => (Root::Binary(BinaryOp::Sub), rest, single),
            _ => (Root::Binary(BinaryOp::Add), term, rest),
        }
    }

    /// The depth of the innermost scope that changes `atom`.
    fn changes_at(&self, atom: &Atom) -> usize {
        let mut depth = 0;
        Expr::from(atom.clone()).visit(&mut |atom| {
            if let Atom::Var(var) = atom {
                depth = depth.max(self.variables[var].1);
            }
        });
        depth
    }
}

pub(super) fn register_of(value: Value) -> Option<Reg> {
    match value {
        Value::Reg(reg) => Some(reg),
        Value::Imm(_) => None,
    }
}

/// What to take from both operands to leave one that varies without a constant part. Huge
/// constants stay where they are, since moving them could wrap.
fn offset(a: &Expr, b: &Expr) -> i64 {
    let small = [a, b].iter().all(|operand| operand.offset().unsigned_abs() < 1 << 48);
    let varying = if a.constant().is_some() { b } else { a };
    if small { varying.offset() } else { 0 }
}
