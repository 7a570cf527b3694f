//! An estimate of dynamic energy: operations and bytes, each times a coefficient of the machine
//! and a factor for its process.

use std::collections::BTreeMap;

use super::area::sram_side;
use super::process::{LOGIC, SMALL_SRAM, SRAM_GROWTH};
use super::{Function, Work, work};
use crate::machine::Bytes;
use crate::{BinaryOp, DType, Machine, Memory, Op, ReduceOp};

/// The size of SRAM that `energy.sram` describes.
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
        if bytes > 0.0 { bytes * byte_energy(machine, memory) } else { 0.0 }
    });
    let Work { count, function } = Work::of(op);
    let unit = count as f64 * operation_energy(machine, op, function) + scaling_energy(machine, op);
    Picojoules { unit: unit * LOGIC.at(machine.process), memories }
}

pub(super) fn by_type(table: &BTreeMap<DType, f64>, dtype: DType) -> f64 {
    table.get(&dtype).copied().unwrap_or_else(|| table[&dtype.costs_as()])
}

/// A product applies each scale to the sum of a block: one multiplication and one addition.
fn scaling_energy(machine: &Machine, op: &Op) -> f64 {
    let each = |factor: usize| {
        let (scales, macs) = (op.scaled(factor)?.scales, op.product()?.macs());
        let sums = macs as f64 / op.blocks[factor].min(op.depth()).max(1) as f64;
        Some(
            sums * (by_type(&machine.energy.multiply, scales)
                + by_type(&machine.energy.add, op.dst.dtype)),
        )
    };
    (0..2).filter_map(each).fold(0.0, |sum, it| sum + it)
}

/// Picojoules for one instruction in the scalar core.
pub fn instruction_energy(machine: &Machine) -> f64 {
    machine.energy.instruction * LOGIC.at(machine.process)
}

/// Picojoules to read or write one byte.
pub fn byte_energy(machine: &Machine, memory: Memory) -> f64 {
    match machine.scratchpad(memory) {
        Some(scratchpad) => sram_energy(machine, scratchpad.size),
        None if memory == Memory::Dram => machine.energy.dram[&machine.dram.device],
        None => 0.0,
    }
}

/// Picojoules to move one byte through the L2, or 0 without one.
pub fn l2_energy(machine: &Machine) -> f64 {
    machine.l2.as_ref().map_or(0.0, |l2| sram_energy(machine, l2.size))
}

/// Picojoules to move one byte over one link of the network.
pub fn link_energy(machine: &Machine) -> f64 {
    machine.energy.hop * LOGIC.at(machine.process)
}

/// A byte is read in one bank, and then crosses the others. From a corner of a square of banks, the
/// mean way along rows and columns is the side of the square less that of a bank.
fn sram_energy(machine: &Machine, size: Bytes) -> f64 {
    let Machine { energy, process, .. } = machine;
    let bank = size.min(energy.bank);
    let growth = (bank.0 as f64 / REFERENCE_SRAM).sqrt() - 1.0;
    let access = energy.sram * (SMALL_SRAM.at(*process) + SRAM_GROWTH.at(*process) * growth);
    if bank == size {
        return access;
    }
    let way = sram_side(machine, size) - sram_side(machine, bank);
    access + way * energy.wire * LOGIC.at(*process)
}

fn operation_energy(machine: &Machine, op: &Op, function: Function) -> f64 {
    let add = |dtype| by_type(&machine.energy.add, dtype);
    let multiply = |dtype| by_type(&machine.energy.multiply, dtype);
    let (dtype, source) = (op.dst.dtype, |index: usize| op.sources[index].dtype());
    let rate = function.speed().rate(&machine.vector.rate);
    match function {
        Function::Move => 0.0,
        Function::MultiplyAdd => multiply(source(0)).max(multiply(source(1))) + add(dtype),
        Function::Convert => add(source(0)).max(add(dtype)),
        Function::Scale => multiply(source(1)) + add(source(1)),
        Function::Compare => add(source(0)),
        // A slow function is taken to multiply in each of its cycles.
        Function::Unary(_) | Function::Binary(_) if rate < 1.0 => multiply(dtype) / rate,
        Function::Binary(BinaryOp::Mul) | Function::Reduce(ReduceOp::Prod) => multiply(dtype),
        Function::Select | Function::Unary(_) | Function::Binary(_) | Function::Reduce(_) => {
            add(dtype)
        }
    }
}
