//! What one tensor instruction costs on a machine, alone and with its operands ready.
//!
//! The timing model and the compiler's search both call [`cycles`], so nothing here allocates. For
//! a load or a store it is the on-chip side only. Counts saturate where they would overflow.

mod area;
pub mod dram;
mod energy;
mod matrix;
mod process;
#[cfg(test)]
mod tests;
mod walk;
mod work;

pub use area::{Floorplan, leakage};
pub use energy::{Picojoules, byte_energy, energy, instruction_energy, l2_energy, link_energy};
pub use walk::{Loop, Picks, Walk};
pub use work::{Function, Work};

use crate::{Arithmetic, DType, Machine, Memory, Op, Unit};

/// An instruction's time, in cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// How long it occupies its unit: at least 1.
    pub busy: u64,
    /// How much later its result is complete. Meanwhile the unit can work on another.
    pub latency: u64,
}

impl Cost {
    /// With a second pass, which starts once this one is complete.
    pub fn then(self, next: Self) -> Self {
        Self { busy: self.busy.saturating_add(self.latency).saturating_add(next.busy), ..next }
    }
}

/// The cost of a valid operation.
pub fn cycles(machine: &Machine, op: &Op) -> Cost {
    let (work, traffic) = work(machine, op);
    let pipeline = machine.pipeline(op.unit);
    let busy = work.busy.max(traffic.slowest(machine).0).max(1);
    Cost { busy: busy.saturating_add(pipeline.startup), latency: work.latency + pipeline.latency }
}

/// The scratchpad whose width, and not the unit's arithmetic, sets an operation's time.
pub fn narrow_memory(machine: &Machine, op: &Op) -> Option<Memory> {
    let (work, traffic) = work(machine, op);
    let (cycles, memory) = traffic.slowest(machine);
    (cycles > work.busy).then_some(memory)
}

/// How long an operation needs a port of each scratchpad whose ports are limited, in the order of
/// [`Memory::ALL`].
pub fn port_cycles(machine: &Machine, op: &Op) -> [u64; Memory::ALL.len()] {
    let (_, traffic) = work(machine, op);
    Memory::ALL.map(|memory| {
        let limited = machine.scratchpad(memory).filter(|it| it.ports.is_some());
        limited.map_or(0, |scratchpad| traffic.most(memory).div_ceil(scratchpad.width.0))
    })
}

/// The most MACs that `unit` does in a cycle on operands of type `dtype`, once they are widened if
/// need be: 0 if it does none.
pub fn peak_macs(machine: &Machine, unit: Unit, dtype: DType) -> f64 {
    let matrix = &machine.matrix;
    match (unit, matrix.carrier(dtype, |wide| wide.holds(dtype)).map(|it| &matrix.rate[&it])) {
        (Unit::Matrix, Some(&rate)) => {
            matrix.pes() as f64 * billionths(rate) as f64 / BILLION as f64
        }
        (Unit::Vector, _) => machine.vector.lanes as f64,
        _ => 0.0,
    }
}

/// The unit's own time, as if memories were infinitely wide, and the bytes that it moves.
fn work(machine: &Machine, op: &Op) -> (Cost, Traffic) {
    let busy = match op.unit {
        Unit::Matrix => return matrix::product(&machine.matrix, op),
        Unit::Load | Unit::Store => 0,
        Unit::Convert => Work::of(op).count.div_ceil(machine.convert.lanes),
        Unit::Vector => {
            let Work { count, function } = Work::of(op);
            // Each element of a scaled factor takes a lane once more.
            let scaled = (0..2).filter(|&factor| op.scaled(factor).is_some());
            let count = scaled.map(|it| op.source(it).elements()).fold(count, u64::saturating_add);
            let rates = &machine.vector.rate;
            let rate = match op.arithmetic {
                Arithmetic::TensorCore(_) => rates.tensor_core,
                Arithmetic::Fused | Arithmetic::Unfused => function.speed().rate(rates),
            };
            cycles_at(count.div_ceil(machine.vector.lanes), rate)
        }
    };
    (Cost { busy, latency: 0 }, Traffic::one_pass(op))
}

/// Bytes moved, in the order of [`Memory::ALL`].
#[derive(Default)]
struct Traffic {
    read: [u64; Memory::ALL.len()],
    written: [u64; Memory::ALL.len()],
}

impl Traffic {
    fn one_pass(op: &Op) -> Self {
        let mut traffic = Self::default();
        for operand in op.uses() {
            let (memory, bytes) = (operand.tensor.memory, operand.bytes());
            traffic.read(memory, if operand.access.reads() { bytes } else { 0 });
            traffic.write(memory, if operand.access.writes() { bytes } else { 0 });
        }
        traffic
    }

    fn read(&mut self, memory: Memory, bytes: u64) {
        self.read[memory as usize] = self.read[memory as usize].saturating_add(bytes);
    }

    fn write(&mut self, memory: Memory, bytes: u64) {
        self.written[memory as usize] = self.written[memory as usize].saturating_add(bytes);
    }

    /// A port reads and writes in the same cycle.
    fn most(&self, memory: Memory) -> u64 {
        self.read[memory as usize].max(self.written[memory as usize])
    }

    /// The scratchpad that takes longest, and its cycles.
    fn slowest(&self, machine: &Machine) -> (u64, Memory) {
        let times = Memory::ALL.into_iter().filter_map(|memory| {
            Some((self.most(memory).div_ceil(machine.scratchpad(memory)?.width.0), memory))
        });
        times.fold((0, Memory::NBin), Ord::max)
    }
}

const BILLION: u64 = 1_000_000_000;

/// Rates count to nine decimal places, so that three steps at 0.1 take 30 cycles and not 31.
fn billionths(rate: f64) -> u64 {
    (rate * BILLION as f64 + 0.5) as u64
}

/// ⌈`steps` / `rate`⌉.
fn cycles_at(steps: u64, rate: f64) -> u64 {
    match steps.checked_mul(BILLION) {
        Some(scaled) => scaled.div_ceil(billionths(rate)),
        None => {
            let scaled = u128::from(steps) * u128::from(BILLION);
            scaled.div_ceil(billionths(rate).into()).try_into().unwrap_or(u64::MAX)
        }
    }
}
