//! Redundant load elimination: invariant loads leave their loops, and a load whose destination
//! already holds its tile goes.
//!
//! A forward walk keeps the [copies](Copy) that are sure to hold. A loop starts with those that
//! nothing in it disturbs, so no fixed point is needed.

mod alias;
mod hoist;

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use tensim_isa::Unit;
use tensim_isa::instr::{OperandRole, Pattern};

use self::alias::Access;
pub use self::alias::{Alias, Aliases};
use super::{Loop, Operation, Program, Stmt, TensorId, Var, walk};

/// The most copies that are remembered, which keeps the pass linear.
const REMEMBERED: usize = 256;

/// The program must be valid.
pub fn remove_redundant_loads(mut program: Program, level: Alias) -> Program {
    let mut body = std::mem::take(&mut program.body);
    let aliases = Aliases::new(&program, &body, level);
    hoist::hoist(&aliases, &mut body);
    let mut transfers = SecondaryMap::new();
    walk(&body, &mut |stmt| {
        if let Stmt::Op(op) = stmt
            && let Some(copy) = Copy::of(&aliases, op)
        {
            transfers[copy.on_chip.tile.tensor] += 1;
        }
    });
    Remover { aliases, transfers }.block(&mut body, &mut vec![]);
    Program { body, ..program }
}

/// Two tiles that hold the same elements, after a load or a store.
struct Copy {
    on_chip: Access,
    in_dram: Access,
}

impl Copy {
    fn of(aliases: &Aliases<'_>, op: &Operation) -> Option<Self> {
        let side = |role| {
            let (signature, tile) = op.uses().find(|(signature, _)| signature.role == role)?;
            (signature.pattern == Pattern::Whole).then(|| aliases.access(tile))
        };
        let (in_dram, on_chip) = (side(OperandRole::Table)?, side(OperandRole::Lane)?);
        Some(Self { on_chip, in_dram })
    }

    fn sides(&self) -> [&Access; 2] {
        [&self.on_chip, &self.in_dram]
    }

    fn is(&self, other: &Self) -> bool {
        self.on_chip.tile == other.on_chip.tile && self.in_dram.tile == other.in_dram.tile
    }

    fn mentions(&self, var: Var) -> bool {
        self.sides().iter().flat_map(|side| side.tile.exprs()).any(|expr| expr.mentions(var))
    }

    fn survives(&self, aliases: &Aliases<'_>, change: &Change) -> bool {
        let root = |side: &Access| aliases.program.root(side.tile.tensor).0;
        match change {
            Change::Renew(tensor) => self.sides().iter().all(|side| root(side) != *tensor),
            Change::Barrier => aliases.is_read_only(&self.in_dram),
            Change::Write(_, Some(copy)) if copy.is(self) => true,
            Change::Write(to, _) => !self.sides().iter().any(|side| aliases.may_alias(side, to)),
        }
    }
}

/// What can make a copy stale.
enum Change {
    /// With the copy that it makes, if it is a load or a store.
    Write(Access, Option<Rc<Copy>>),
    /// A buffer is declared, or a reference is bound.
    Renew(TensorId),
    /// Only across one may a core see what another writes.
    Barrier,
}

impl Change {
    /// Those that the statement itself makes.
    fn of(aliases: &Aliases<'_>, stmt: &Stmt) -> Vec<Self> {
        match stmt {
            Stmt::Declare(buffer) => vec![Self::Renew(*buffer)],
            Stmt::Bind(bind) => bind.pairs.iter().map(|pair| Self::Renew(pair.0)).collect(),
            Stmt::Op(op) => {
                let written = op.uses().filter(|(signature, _)| signature.access.writes());
                let copy = || Copy::of(aliases, op).map(Rc::new);
                written.map(|(_, tile)| Self::Write(aliases.access(tile), copy())).collect()
            }
            Stmt::Barrier(_) => vec![Self::Barrier],
            Stmt::For(_) | Stmt::If { .. } => vec![],
        }
    }

    fn within(aliases: &Aliases<'_>, body: &[Stmt]) -> Vec<Self> {
        let mut changes = vec![];
        walk(body, &mut |stmt| changes.extend(Self::of(aliases, stmt)));
        changes
    }
}

/// Whether every core makes a trip.
fn always_runs(aliases: &Aliases<'_>, repeat: &Loop) -> bool {
    aliases.ranges.of(&(repeat.end.clone() - aliases.program.own_start(repeat))).low > 0
}

struct Remover<'a> {
    aliases: Aliases<'a>,
    /// How many loads and stores name each tensor on chip. One alone cannot be redundant.
    transfers: SecondaryMap<TensorId, usize>,
}

impl Remover<'_> {
    fn block(&self, body: &mut Vec<Stmt>, held: &mut Vec<Rc<Copy>>) {
        body.retain_mut(|stmt| {
            match stmt {
                Stmt::For(repeat) => self.repeat(repeat, held),
                Stmt::If { then, otherwise, .. } => {
                    let mut other = held.clone();
                    self.block(then, held);
                    self.block(otherwise, &mut other);
                    keep_common(held, &other);
                }
                _ => return self.is_needed(stmt, held),
            }
            true
        });
    }

    fn repeat(&self, repeat: &mut Loop, held: &mut Vec<Rc<Copy>>) {
        let before = held.clone();
        if !held.is_empty() {
            let changes = Change::within(&self.aliases, &repeat.body);
            held.retain(|copy| changes.iter().all(|change| copy.survives(&self.aliases, change)));
        }
        self.block(&mut repeat.body, held);
        held.retain(|copy| !copy.mentions(repeat.var));
        if !always_runs(&self.aliases, repeat) {
            keep_common(held, &before);
        }
    }

    fn is_needed(&self, stmt: &Stmt, held: &mut Vec<Rc<Copy>>) -> bool {
        let is_load = matches!(stmt, Stmt::Op(op) if op.instr.row().unit == Some(Unit::Load));
        for change in Change::of(&self.aliases, stmt) {
            let made = if let Change::Write(_, made) = &change { made.clone() } else { None };
            if made.as_ref().is_some_and(|made| held.iter().any(|copy| copy.is(made))) {
                return !is_load;
            }
            held.retain(|copy| copy.survives(&self.aliases, &change));
            held.extend(made.filter(|made| self.transfers[made.on_chip.tile.tensor] > 1));
            held.drain(..held.len().saturating_sub(REMEMBERED));
        }
        true
    }
}

fn keep_common(held: &mut Vec<Rc<Copy>>, other: &[Rc<Copy>]) {
    held.retain(|copy| other.iter().any(|other| Rc::ptr_eq(copy, other) || copy.is(other)));
}
