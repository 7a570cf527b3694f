//! What the finished program says of the tensor IR's tensors, for its users and for `--check`.

use cranelift_entity::SecondaryMap;
use tensim_isa::Descriptor;
use tensim_isa::program::{Buffer, Named, Symbol};

use crate::tensor::{Program, Storage, Tensor, TensorId, lives};

#[derive(Default)]
pub(super) struct Names {
    pub symbols: Vec<Symbol>,
    pub buffers: Vec<Buffer>,
    /// Of each symbol and buffer that has an address.
    pub anchors: SecondaryMap<TensorId, Option<Named>>,
}

impl Names {
    pub fn of(program: &Program) -> Self {
        let mut names = Self::default();
        let symbols = program.tensors.keys().filter(|&id| program.is_symbol(id));
        for id in symbols.chain(lives(program).into_iter().map(|life| life.buffer)) {
            let Tensor { name, dtype, shape, strides, storage } = program.tensors[id].clone();
            names.anchors[id] = match (storage, program.address(id)) {
                (Storage::Symbol(role), Some(address)) => {
                    names.symbols.push(Symbol {
                        name,
                        role,
                        dtype,
                        shape: shape.to_vec(),
                        address,
                    });
                    Some(Named::Symbol(names.symbols.len() as u32 - 1))
                }
                (Storage::Buffer { memory, .. }, Some(address)) => {
                    let place = Descriptor { memory, address, bit: 0, dtype, shape, strides };
                    names.buffers.push(Buffer { name, place });
                    Some(Named::Buffer(names.buffers.len() as u32 - 1))
                }
                _ => None,
            };
        }
        names
    }
}
