//! An estimate of dynamic energy: operations and bytes, each times a coefficient of the machine.

use std::collections::BTreeMap;

use super::{vector, work};
use crate::op::Work;
use crate::{BinaryOp, DType, Machine, Memory, Op, ReduceOp, Unit};

/// The size of scratchpad that `energy.sram` describes.
const REFERENCE_SRAM: f64 = 8192.0;

/// The energy of one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Picojoules {
    /// Arithmetic in its unit.
    pub unit: f64,
    /// Reads and writes, in the order of [`Memory::ALL`].
    pub memories: [f64; Memory::ALL.len()],
}

/// The energy of a valid operation, its DRAM traffic included.
pub fn energy(machine: &Machine, op: &Op) -> Picojoules {
    let (_, traffic) = work(machine, op);
    let memories = Memory::ALL.map(|memory| {
        let bytes = traffic.read[memory as usize] as f64 + traffic.written[memory as usize] as f64;
        bytes * byte_energy(machine, memory)
    });
    Picojoules { unit: vector::operations(op) as f64 * operation_energy(machine, op), memories }
}

/// Picojoules to read or write one byte.
pub fn byte_energy(machine: &Machine, memory: Memory) -> f64 {
    match machine.scratchpad(memory) {
        Some(scratchpad) => {
            machine.energy.sram * (scratchpad.size.0 as f64 / REFERENCE_SRAM).sqrt()
        }
        None => machine.energy.dram[&machine.dram.device],
    }
}

fn operation_energy(machine: &Machine, op: &Op) -> f64 {
    let of = |table: &BTreeMap<DType, f64>, dtype: DType| {
        table.get(&dtype).copied().unwrap_or_else(|| table[&dtype.costs_as()])
    };
    let add = |dtype| of(&machine.energy.add, dtype);
    let multiply = |dtype| of(&machine.energy.multiply, dtype);
    let dtype = op.dst.dtype;
    let rate = if op.unit() == Unit::Vector { vector::rate(&machine.vector, op) } else { 1.0 };
    match op.work {
        Work::Copy { .. } | Work::Gather { .. } | Work::Fill { .. } => 0.0,
        Work::Gemm(product) | Work::Conv { product, .. } => {
            multiply(product.a.dtype).max(multiply(product.b.dtype)) + add(dtype)
        }
        Work::Convert { src, affine: None, .. } => add(src.dtype).max(add(dtype)),
        Work::Convert { affine: Some([scale, _]), .. }
        | Work::Quantize { scale, .. }
        | Work::Dequantize { scale, .. } => {
            let dtype = scale.dtype();
            multiply(dtype) + add(dtype)
        }
        Work::Compare { a, .. } => add(a.dtype()),
        // A slow function is taken to multiply in each of its cycles.
        _ if rate < 1.0 => multiply(dtype) / rate,
        Work::Binary { op: BinaryOp::Mul, .. }
        | Work::Reduce { op: ReduceOp::Prod, .. }
        | Work::Pool { op: ReduceOp::Prod, .. } => multiply(dtype),
        _ => add(dtype),
    }
}
