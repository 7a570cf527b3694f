//! Before and after a run: what the program needs of the machine, its inputs, and its outputs.

use std::collections::HashMap;

use tensim_isa::program::{Role, Symbol};
use tensim_isa::{Machine, Memory, Program, Tensor, num};

use super::memory::{Data, Memories};
use super::{Refusal, States};

/// Working space larger than this is left to be allocated a block at a time.
const LARGEST_WORKSPACE: u64 = 256 << 20;

pub fn check_needs(program: &Program, machine: &Machine) -> Result<(), Refusal> {
    let (needed, count) = (program.needs.cores_on(machine), machine.cores);
    if needed > count {
        return Err(Refusal::Cores { needed, count });
    }
    let ends = program.symbols.iter().map(|symbol| symbol.address.saturating_add(symbol.bytes()));
    let symbols = (Memory::Dram, ends.max().unwrap_or(0));
    for (memory, needed) in Memory::ALL.into_iter().zip(program.needs.bytes).chain([symbols]) {
        let size = machine.size(memory);
        if needed > 0 && !machine.has(memory) {
            return Err(Refusal::Absent(memory));
        } else if needed > size {
            return Err(Refusal::Memory { memory, needed, size });
        }
    }
    let lacking = program.needs.matrix_types.iter().find(|&&dtype| !machine.matrix.takes(dtype));
    lacking.map_or(Ok(()), |&dtype| Err(Refusal::MatrixType(dtype)))
}

/// Puts the program's symbols in DRAM, sharing the bytes of inputs and constants.
pub fn load(
    program: &Program,
    inputs: &[(String, Tensor)],
    memories: &mut Memories,
) -> Result<(), Refusal> {
    let given = by_name(program, inputs)?;
    for symbol in program.symbols.iter().filter(|symbol| symbol.role.within().is_none()) {
        let data = match &symbol.role {
            Role::State if given[symbol.name.as_str()].is_none() => None,
            Role::Input { .. } | Role::State => Some(input(symbol, &given)?.data().clone()),
            Role::Constant(None) => return Err(Refusal::NoConstant(symbol.name.clone())),
            Role::Constant(data) => data.clone(),
            Role::Zeroed if symbol.bytes() > LARGEST_WORKSPACE => continue,
            Role::Output { .. } | Role::Zeroed => None,
        };
        let data = data.map_or(Data::Untouched, Data::Shared);
        memories.reserve(symbol.address as usize, symbol.bytes() as usize, data);
    }
    for symbol in program.symbols.iter().filter(|symbol| symbol.role.within().is_some()) {
        let written = memories.copy_in(&program.place(symbol), input(symbol, &given)?);
        written.map_err(|cause| Refusal::Input { name: symbol.name.clone(), cause })?;
    }
    Ok(())
}

/// Swaps the states in DRAM with those that are kept: before a run, and again after it.
pub fn exchange(program: &Program, states: &mut States, memories: &mut Memories) {
    for symbol in program.symbols.iter().filter(|symbol| symbol.role == Role::State) {
        let kept = states.0.entry(symbol.name.clone()).or_default();
        memories.exchange(symbol.address as usize, symbol.bytes() as usize, kept);
    }
}

fn by_name<'a>(
    program: &'a Program,
    inputs: &'a [(String, Tensor)],
) -> Result<HashMap<&'a str, Option<&'a Tensor>>, Refusal> {
    let symbols = program.symbols.iter().filter(|symbol| symbol.role.is_given());
    let names = symbols.map(|symbol| symbol.name.as_str());
    let mut given: HashMap<_, _> = names.clone().map(|name| (name, None)).collect();
    for (name, tensor) in inputs {
        let Some(slot) = given.get_mut(name.as_str()) else {
            let known = names.map(String::from).collect();
            return Err(Refusal::UnknownInput { name: name.clone(), known });
        };
        if slot.replace(tensor).is_some() {
            return Err(Refusal::RepeatedInput(name.clone()));
        }
    }
    Ok(given)
}

fn input<'a>(
    symbol: &Symbol,
    given: &HashMap<&str, Option<&'a Tensor>>,
) -> Result<&'a Tensor, Refusal> {
    let (name, dtype, shape) = (symbol.name.clone(), symbol.dtype, symbol.shape.clone());
    match given[name.as_str()] {
        None => Err(Refusal::MissingInput { name, dtype, shape }),
        Some(tensor) if tensor.dtype() == dtype && tensor.shape() == shape => Ok(tensor),
        Some(tensor) => {
            let found = (tensor.dtype(), tensor.shape().to_vec());
            Err(Refusal::InputMismatch { name, expected: (dtype, shape), found })
        }
    }
}

/// The outputs, and the states too if they are not kept.
pub fn outputs(
    program: &Program,
    keeps_states: bool,
    mut memories: Memories,
) -> Result<Vec<(String, Tensor)>, Refusal> {
    let is_wanted = if keeps_states { Role::is_output } else { Role::is_returned };
    let symbols = program.symbols.iter().filter(|symbol| is_wanted(&symbol.role));
    let output = |symbol: &Symbol| {
        let name = symbol.name.clone();
        let data = memories.take(symbol.address as usize, symbol.bytes() as usize);
        let data = data.map_err(|cause| Refusal::Output { name: name.clone(), cause })?;
        let tensor = Tensor::new(symbol.dtype, symbol.shape.clone(), data);
        Ok((name, num::canonicalize(tensor.expect("an output has an extent of its own"))))
    };
    symbols.map(output).collect()
}
