//! The inputs, outputs, states and arguments that a source of any kind declares, before it is compiled.

use tensim_compiler::array;
use tensim_compiler::tensor::Storage;
use tensim_isa::program::Role;

use crate::source::Content;
use crate::{Argument, Declaration, Source};

#[derive(PartialEq)]
enum Side {
    Input,
    Output,
    State,
}

impl Source {
    /// The inputs of its program.
    pub(crate) fn inputs(&self) -> Vec<Declaration<'_>> {
        self.declarations(Side::Input)
    }

    pub(crate) fn outputs(&self) -> Vec<Declaration<'_>> {
        self.declarations(Side::Output)
    }

    pub(crate) fn states(&self) -> Vec<Declaration<'_>> {
        self.declarations(Side::State)
    }

    /// All that a run may be given: its program's inputs, and then its states.
    pub(crate) fn inputs_and_states(&self) -> Vec<Declaration<'_>> {
        [self.inputs(), self.states()].concat()
    }

    #[doc(hidden)]
    pub fn arguments(&self) -> Vec<Argument<'_>> {
        let declare = |name, range: &std::ops::Range<i64>| Argument { name, range: range.clone() };
        match &self.0.content {
            Content::Array(program) => {
                program.arguments.iter().map(|it| declare(&it.name, &it.range)).collect()
            }
            Content::Tensor(program) => {
                let arguments = program.arguments.iter();
                arguments.map(|it| declare(&program.vars[it.var], &it.range)).collect()
            }
            Content::Assembly(tensim_asm::Assembly { program, .. }) | Content::Binary(program) => {
                program.arguments.iter().map(|it| declare(&it.name, &it.range)).collect()
            }
        }
    }

    /// Those of its program's inputs and states, and of the inputs that are built in.
    pub(super) fn input_names(&self) -> Vec<&str> {
        self.inputs_and_states()
            .into_iter()
            .map(|it| it.name)
            .chain(self.0.built_in.names())
            .collect()
    }

    fn declarations(&self, side: Side) -> Vec<Declaration<'_>> {
        let is_wanted = |role: &Role| match role {
            Role::Input { .. } => side == Side::Input,
            Role::Output { .. } => side == Side::Output,
            Role::State => side == Side::State,
            Role::Constant(_) | Role::Zeroed => false,
        };
        let declare = |name, dtype, shape| Declaration { name, dtype, shape };
        match &self.0.content {
            Content::Array(program) => {
                let arrays = program.arrays.values().filter(|it| match &it.role {
                    array::Role::Input { .. } => side == Side::Input,
                    array::Role::Output => side == Side::Output,
                    array::Role::State => side == Side::State,
                    array::Role::Constant(_) | array::Role::Temporary => false,
                });
                arrays.map(|it| declare(&it.name, it.dtype, &it.shape)).collect()
            }
            Content::Tensor(program) => {
                let tensors = program.tensors.values();
                let tensors = tensors
                    .filter(|it| matches!(&it.storage, Storage::Symbol(role) if is_wanted(role)));
                tensors.map(|it| declare(&it.name, it.dtype, &it.shape)).collect()
            }
            Content::Assembly(tensim_asm::Assembly { program, .. }) | Content::Binary(program) => {
                let symbols = program.symbols.iter().filter(|it| is_wanted(&it.role));
                symbols.map(|it| declare(&it.name, it.dtype, &it.shape)).collect()
            }
        }
    }
}
