//! Programs for several cores: how many run one, and which trips of a parallel loop each takes.
//!
//! Every core runs the whole program, with buffers of its own on chip. DRAM is shared.

use tensim_diag::Span;
use tensim_isa::Machine;

use super::{Expr, Loop, Program, Var};

/// What a program knows of the cores that run it. Both variables are in scope throughout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cores {
    /// Counts the cores from 0.
    pub id: Var,
    /// How many there are. No statement names it if that is `stated`.
    pub count: Var,
    /// Without it, all of the machine's cores run the program.
    pub stated: Option<u64>,
    /// Where a `.tir` file states it.
    pub span: Option<Span>,
}

impl Cores {
    /// What the text calls [`Cores::id`] and [`Cores::count`].
    pub const ID: &str = "core.id";
    pub const COUNT: &str = "core.count";
}

impl Program {
    /// Makes it a program for several cores, if it is not one yet.
    pub fn use_cores(&mut self) -> &mut Cores {
        self.cores.get_or_insert_with(|| {
            let [id, count] = [Cores::ID, Cores::COUNT].map(|name| self.vars.push(name.into()));
            Cores { id, count, stated: None, span: None }
        })
    }

    /// How many cores run it.
    pub fn cores_on(&self, machine: &Machine) -> u64 {
        self.cores.map_or(1, |cores| cores.stated.unwrap_or(machine.cores))
    }

    /// Where a core starts a loop. The cores take the trips of a parallel one in turn.
    pub fn own_start(&self, repeat: &Loop) -> Expr {
        match self.cores.filter(|_| repeat.is_parallel) {
            Some(cores) => repeat.start.clone() + Expr::from(cores.id) * repeat.step,
            None => repeat.start.clone(),
        }
    }
}
