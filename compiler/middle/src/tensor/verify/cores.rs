//! Checks that all cores come to each barrier and each parallel loop alike.
//!
//! The machine would let cores meet at different barriers. `place` and `rle` could then not tell
//! what other cores have done, and a parallel loop would lose trips.

use tensim_diag::Diagnostic;
use tensim_isa::Machine;

use super::{Checked, Verifier};
use crate::tensor::query::error_at;
use crate::tensor::{Loop, Program};

pub(super) fn check_count(program: &Program, machine: &Machine) -> Result<(), Diagnostic> {
    let (needs, has) = (program.cores_on(machine), machine.cores);
    if needs <= has {
        return Ok(());
    }
    let message = format!("the program runs on {needs} cores, and the machine has {has}");
    let error = error_at(message, program.cores.and_then(|cores| cores.span));
    Err(error.help(format!("`--set cores={needs}` gives it more")))
}

impl Verifier<'_> {
    /// Checks a barrier, or with `own` a parallel loop.
    pub(super) fn is_collective(&self, own: Option<&Loop>) -> Checked {
        let what = if own.is_some() { "a parallel loop" } else { "a barrier" };
        let Some(cores) = self.program.cores else {
            return Err(format!("a program for one core has {what}"));
        };
        let around = || self.context.loops.iter().copied();
        let bounds = around().chain(own).flat_map(|repeat| [&repeat.start, &repeat.end]);
        if around().any(|repeat| repeat.is_parallel) {
            Err(format!("{what} cannot stand within a parallel loop"))
        } else if bounds.chain(&self.context.conditions).any(|expr| expr.mentions(cores.id)) {
            Err(format!("all cores must run {what} alike, but this one depends on `core.id`"))
        } else {
            Ok(())
        }
    }
}
