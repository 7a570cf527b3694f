//! `core.id`, `core.count`, `barrier` and `parallel for`. A program that has none runs on one core.
//!
//! None of these words is reserved, so a name that the program declares comes first.

use tensim_diag::Span;
use tensim_isa::machine::MAX_CORES;

use super::ast::{Name, NodeId};
use super::lower::Lowering;
use crate::front::failure::{Result, fail};
use crate::tensor::{Barrier, Cores, Expr, Stmt};

impl Lowering<'_> {
    /// Whether a name is `core.id` or `core.count`.
    pub fn is_of_cores(&self, name: &Name<'_>) -> bool {
        [Cores::ID, Cores::COUNT].contains(&&*name.text) && !self.is_declared(name)
    }

    /// The value of such a name.
    pub fn of_cores(&mut self, name: &Name<'_>) -> Expr {
        let cores = self.program.use_cores();
        match cores.stated {
            _ if name.text == Cores::ID => cores.id.into(),
            Some(count) => (count as i64).into(),
            None => cores.count.into(),
        }
    }

    /// `core.count = 4`.
    pub fn state_cores(&mut self, name: &Name<'_>, values: &[NodeId], span: Span) -> Result<()> {
        let (Cores::COUNT, &[value]) = (&*name.text, values) else {
            return fail(span, "expected `core.count =` and one number");
        };
        self.at_top(span, "core.count =")?;
        let count = self.at_least(1, value)?;
        if count > MAX_CORES {
            return fail(self.span(value), format!("there can be at most {MAX_CORES} cores"));
        } else if self.program.cores.is_some() {
            return fail(
                span,
                "`core.count` is set once, before anything else that concerns cores",
            );
        }
        let cores = self.program.use_cores();
        (cores.stated, cores.span) = (Some(count), Some(span));
        Ok(())
    }

    /// Whether the word before a loop's `for` makes it parallel.
    pub fn is_parallel(&mut self, word: Option<&Name<'_>>) -> Result<bool> {
        let Some(word) = word else { return Ok(false) };
        if word.text != "parallel" {
            return fail(word.span, "only `parallel` may stand before `for`");
        }
        self.program.use_cores();
        Ok(true)
    }

    pub fn barrier(&mut self, has_operands: bool, span: Span) -> Result<Stmt> {
        if has_operands {
            return fail(span, "`barrier` takes no operands");
        }
        self.program.use_cores();
        Ok(Stmt::Barrier(Barrier { layer: self.layer, span: Some(span) }))
    }
}
