//! The inputs and outputs that a source of any kind declares, before it is compiled.

use tensim_compiler::array;
use tensim_compiler::tensor::Storage;
use tensim_isa::program::Role;

use crate::source::Content;
use crate::{Declaration, Source};

#[derive(PartialEq)]
enum Side {
    Input,
    Output,
}

impl Source {
    /// The inputs of its program.
    pub(crate) fn inputs(&self) -> Vec<Declaration<'_>> {
        self.declarations(Side::Input)
    }

    pub(crate) fn outputs(&self) -> Vec<Declaration<'_>> {
        self.declarations(Side::Output)
    }

    /// Those of its program's inputs, and of the inputs that are built in.
    pub(super) fn input_names(&self) -> Vec<&str> {
        self.inputs().into_iter().map(|it| it.name).chain(self.0.built_in.names()).collect()
    }

    fn declarations(&self, side: Side) -> Vec<Declaration<'_>> {
        let is_wanted = |role: &Role| match role {
            Role::Input { .. } => side == Side::Input,
            role => side == Side::Output && role.is_output(),
        };
        let declare = |name, dtype, shape| Declaration { name, dtype, shape };
        match &self.0.content {
            Content::Array(program) => {
                let arrays = program.arrays.values().filter(|it| match &it.role {
                    array::Role::Input { .. } => side == Side::Input,
                    role => side == Side::Output && *role == array::Role::Output,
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
