//! Infers what hand-written code needs of a machine, from what is plain without running it.
//! Whatever depends on a register or on the path taken is left for the simulator to find.

use std::collections::{BTreeSet, HashSet};

use tensim_isa::instr::{DESCRIPTORS, Int, Target};
use tensim_isa::program::Needs;
use tensim_isa::{DType, Descriptor, Instr, Memory, Program};

pub fn infer(program: &Program) -> Needs {
    let symbols = program.symbols.iter().map(|each| (Memory::Dram, each.address + each.bytes()));
    let buffers = program.buffers.iter().map(|buffer| buffer.place.clone());
    let tensors = program.code.iter().filter_map(constant_descriptor).chain(buffers);
    let mut bytes = [0; Memory::ALL.len()];
    for (memory, end) in symbols.chain(tensors.map(|each| (each.memory, each.span().end))) {
        bytes[memory as usize] = end.max(bytes[memory as usize]);
    }
    Needs { bytes, matrix_types: matrix_types(&program.code), cores: None }
}

fn constant_descriptor(instr: &Instr) -> Option<Descriptor> {
    let Instr::Tensor { ty, address, shape, strides, skip, .. } = instr else { return None };
    let signed = |int: &Int| int.reg.is_none().then_some(int.offset);
    let unsigned = |int: &Int| u64::try_from(signed(int)?).ok();
    let shape: Vec<_> = shape.iter().map(unsigned).collect::<Option<_>>()?;
    let mut tensor = Descriptor::dense(address.memory, unsigned(&address.byte)?, *ty, &shape);
    if !strides.is_empty() {
        tensor.strides = strides.iter().map(signed).collect::<Option<_>>()?;
    }
    tensor.skipping(signed(skip)?).filter(Descriptor::is_addressable)
}

fn matrix_types(code: &[Instr]) -> Vec<DType> {
    let mut ever = [const { BTreeSet::new() }; DESCRIPTORS];
    for instr in code {
        if let Instr::Tensor { ty, dst, .. } = instr {
            ever[usize::from(dst.0)].insert(*ty);
        }
    }
    // Where paths join, a descriptor's type is known only if it never has another.
    let always = ever.map(|types| types.first().copied().filter(|_| types.len() == 1));
    let joins: HashSet<_> = code.iter().filter_map(Instr::target).collect();
    let (mut now, mut needed) = (always, BTreeSet::new());
    for (index, instr) in code.iter().enumerate() {
        if joins.contains(&Target(index as u32)) {
            now = always;
        }
        if let Instr::Tensor { ty, dst, .. } = *instr {
            now[usize::from(dst.0)] = Some(ty);
        }
        needed.extend(instr.matrix_factors().filter_map(|factor| now[usize::from(factor.0)]));
    }
    needed.into_iter().collect()
}
