//! Stands in for the compiler's entry points until it has them. `program.rs` is its only user.

use tensim_diag::{Diagnostic, Sources};
use tensim_isa::{Machine, Program};

#[derive(Clone, Copy)]
pub enum Pass {}

impl Pass {
    pub const ALL: [Self; 0] = [];

    pub fn name(self) -> &'static str {
        match self {}
    }

    pub fn from_name(_: &str) -> Option<Self> {
        None
    }
}

pub struct Options {
    pub disabled: Vec<Pass>,
}

pub struct Compiled {
    pub program: Program,
}

impl Compiled {
    pub fn array(&self) -> String {
        unreachable!("nothing compiles yet")
    }

    pub fn asdg(&self) -> String {
        self.array()
    }

    pub fn tensor(&self) -> String {
        self.array()
    }

    pub fn explain(&self, _: &Sources) -> String {
        self.array()
    }
}

pub fn compile(
    _: &tensim_compiler::array::Program,
    _: &Sources,
    _: &Machine,
    options: &Options,
) -> Result<Compiled, Diagnostic> {
    debug_assert!(options.disabled.is_empty());
    Err(Diagnostic::error("the compiler is not wired in yet"))
}
