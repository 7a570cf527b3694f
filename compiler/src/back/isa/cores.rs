//! The number of a core, and its trips of a parallel loop.

use tensim_isa::instr::Reg;
use tensim_isa::{CompareOp, Instr};

use super::Emitter;
use crate::tensor::{Expr, Loop, Stmt};

impl Emitter<'_> {
    /// Gives `core.id` a register for the whole program. The code is for one machine, so
    /// `core.count` is a constant.
    pub(super) fn identify_core(&mut self) {
        let Some(cores) = self.program.cores else { return };
        let register = self.registers.hold(&self.code);
        self.variables.insert(cores.id, (register, 0));
        self.known.insert(cores.count, (self.cores as i64).into());
        self.code.push(Instr::CoreId { dst: Reg(register) });
    }

    /// Runs `body` on this core's trips of `all`, whose bounds are simplified.
    pub(super) fn parallel(&mut self, all: &Loop, body: &[Stmt]) {
        let start = self.program.own_start(all);
        match all.trips() {
            Some(0) => {}
            // No core makes a second trip, as in every loop that the tiler writes.
            Some(trips) if trips <= self.cores && all.start.constant().is_some() => {
                let has_trip = match trips == self.cores {
                    true => 1.into(),
                    false => Expr::compare(CompareOp::Lt, start.clone(), all.end.clone()),
                };
                self.known.insert(all.var, start);
                self.branch(&has_trip, body, &[]);
                self.known.remove(&all.var);
            }
            _ => {
                let own = Loop { start, step: all.step * self.cores as i64, ..all.clone() };
                self.serial(&own, body);
            }
        }
    }
}
