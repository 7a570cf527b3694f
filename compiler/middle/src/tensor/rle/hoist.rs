//! Moves a load ahead of its loop when every trip would leave the same elements in the same place.

use tensim_isa::instr::TReg;
use tensim_isa::{CompareOp, Instr};

use super::alias::Aliases;
use super::{Change, Copy, always_runs};
use crate::tensor::{Expr, Loop, Operation, Stmt, walk};

/// Inner loops go first, so that a load can leave several.
pub(super) fn hoist(aliases: &Aliases<'_>, body: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(body) {
        match &mut stmt {
            Stmt::For(repeat) => {
                hoist(aliases, &mut repeat.body);
                let loads = take_invariant_loads(aliases, repeat);
                if loads.is_empty() || always_runs(aliases, repeat) {
                    body.extend(loads);
                } else {
                    let start = aliases.program.own_start(repeat);
                    let cond = Expr::compare(CompareOp::Lt, start, repeat.end.clone());
                    body.push(Stmt::If { cond, then: loads, otherwise: vec![] });
                }
            }
            Stmt::If { then, otherwise, .. } => {
                hoist(aliases, then);
                hoist(aliases, otherwise);
            }
            _ => {}
        }
        body.push(stmt);
    }
}

fn take_invariant_loads(aliases: &Aliases<'_>, repeat: &mut Loop) -> Vec<Stmt> {
    let (mut changes, mut loads, mut index) = (None, vec![], 0);
    while index < repeat.body.len() {
        if let Stmt::Op(op @ Operation { instr: Instr::LoadV { to, from, .. }, .. }) =
            &repeat.body[index]
            && let Some(copy) = Copy::of(aliases, op).filter(|copy| !copy.mentions(repeat.var))
            && let changes = changes.get_or_insert_with(|| Change::within(aliases, &repeat.body))
            && changes.iter().all(|change| copy.survives(aliases, change))
            && !touches(aliases, &repeat.body[..index], &copy)
        {
            // The references that it named may be bound inside the loop.
            let instr = Instr::LoadV { to: *to, from: *from, dst: TReg(0), src: TReg(1) };
            let tiles = vec![copy.on_chip.tile, copy.in_dram.tile];
            loads.push(Stmt::Op(Operation { instr, tiles, scalars: vec![], ..*op }));
            repeat.body.remove(index);
        } else {
            index += 1;
        }
    }
    loads
}

/// Whether the first trip could tell that the load had come before `earlier`.
fn touches(aliases: &Aliases<'_>, earlier: &[Stmt], load: &Copy) -> bool {
    let mut touches = false;
    walk(earlier, &mut |stmt| {
        if let Stmt::Op(Operation { tiles, .. }) = stmt {
            touches |=
                tiles.iter().any(|tile| aliases.may_alias(&aliases.access(tile), &load.on_chip));
        }
    });
    touches
}
