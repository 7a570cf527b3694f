//! A program's states between its runs. They move into a run's DRAM and out again, uncopied.

use std::collections::HashMap;

use tensim_isa::program::Symbol;
use tensim_isa::{Tensor, num};

use super::Cause;
use super::memory::Data;

/// By name. A state that it does not hold is all zeros.
#[derive(Default)]
pub struct States(pub(super) HashMap<String, Data>);

impl States {
    /// A copy of a state's values.
    pub fn get(&self, state: &Symbol) -> Result<Tensor, Cause> {
        let (len, mut bytes) = (state.bytes() as usize, Vec::new());
        bytes.try_reserve_exact(len).map_err(|_| Cause::HostMemory(len))?;
        bytes.extend_from_slice(self.0.get(&state.name).map_or(&[], Data::bytes));
        bytes.resize(len, 0);
        let tensor = Tensor::new(state.dtype, state.shape.clone(), bytes);
        Ok(num::canonicalize(tensor.expect("it has the state's bytes")))
    }

    /// `values` has the state's type and shape. It is shared until a run writes the state.
    pub fn set(&mut self, name: &str, values: &Tensor) {
        self.0.insert(name.into(), Data::Shared(values.data().clone()));
    }

    pub fn reset(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Takes a state of the same type and shape from `other`, where it becomes zero.
    pub fn take_from(&mut self, other: &mut Self, name: &str) {
        self.reset(name);
        self.0.extend(other.0.remove_entry(name));
    }
}
