//! The machine description: every size, rate and latency that timing and the compiler depend on.
//!
//! A [`Machine`] that was loaded has passed [`Machine::check`], whose limits keep later arithmetic
//! from overflowing. Whoever changes a field calls it again.

mod check;
mod coefficients;
mod device;
mod dram;
mod feed;
mod idle;
mod listed;
mod load;
mod mapping;
mod quantity;
mod scalesim;
mod shared;
#[cfg(test)]
mod tests;
mod units;

use serde::{Deserialize, Serialize};

pub use coefficients::{Area, Energy, Leakage};
pub use device::{Device, Overrides, Part};
pub use dram::{Cache, Dram, DramError, DramModel};
pub use feed::{FactorTypes, Feed};
pub use idle::DECIDING_KEYS;
pub use listed::Listed;
pub use load::{Loaded, PRESETS, Preset};
pub use mapping::{AddressField, Mapping};
pub use quantity::{Bandwidth, Bytes, Hertz, Process};
pub use shared::{L2, MAX_CORES, Network, Route, Topology};
pub use units::{
    ConvMapping, Converter, Core, Dataflow, Dma, Matrix, Multiples, Pipeline, Rates, Vector,
};

use crate::instr::OperandRole;
use crate::{Memory, MemorySet, Unit};

/// An accelerator. Its fields are the keys of a machine file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Machine {
    pub name: String,
    pub clock: Hertz,
    /// Scales area, energy and leakage, and has no effect on time.
    #[serde(default)]
    pub process: Process,
    /// Copies of the scalar core, each with its own units and scratchpads.
    #[serde(default = "dram::one")]
    pub cores: u64,
    pub nbin: Scratchpad,
    /// Without one, its operands lie in NBin. So do NBout's. An absent one is written as `null`,
    /// since a file takes the keys that it leaves out from `typical`.
    pub sb: Option<Scratchpad>,
    pub nbout: Option<Scratchpad>,
    pub core: Core,
    pub load: Dma,
    pub store: Dma,
    pub matrix: Matrix,
    pub vector: Vector,
    pub convert: Converter,
    /// Without one, nothing limits the way from a core to memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noc: Option<Network>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l2: Option<L2>,
    pub dram: Dram,
    pub energy: Energy,
    #[serde(default = "Area::typical")]
    pub area: Area,
    #[serde(default = "Leakage::typical")]
    pub leakage: Leakage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Scratchpad {
    pub size: Bytes,
    /// What one unit can read in a cycle, and what it can write in the same cycle.
    pub width: Bytes,
    /// How many units can use that width at a time. Without it, all can.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ports: Option<u64>,
}

impl Machine {
    /// `None` for DRAM, and for a scratchpad that is absent.
    pub fn scratchpad(&self, memory: Memory) -> Option<&Scratchpad> {
        match memory {
            Memory::Dram => None,
            Memory::NBin => Some(&self.nbin),
            Memory::Sb => self.sb.as_ref(),
            Memory::NBout => self.nbout.as_ref(),
        }
    }

    /// The scratchpads that it has.
    pub fn scratchpads(&self) -> impl Iterator<Item = (Memory, &Scratchpad)> {
        Memory::SCRATCHPADS.into_iter().filter_map(|it| Some((it, self.scratchpad(it)?)))
    }

    #[inline]
    pub fn has(&self, memory: Memory) -> bool {
        memory == Memory::Dram || self.scratchpad(memory).is_some()
    }

    /// In bytes: 0 for a scratchpad that is absent.
    pub fn size(&self, memory: Memory) -> u64 {
        match memory {
            Memory::Dram => self.dram.size.0,
            _ => self.scratchpad(memory).map_or(0, |scratchpad| scratchpad.size.0),
        }
    }

    /// The memories in which `unit` reaches an operand. The validator holds programs to this, and
    /// the tile search places buffers by it.
    #[inline]
    pub fn reach(&self, unit: Unit, role: OperandRole) -> MemorySet {
        use Memory::{Dram, NBin, NBout, Sb};
        use OperandRole::{Indices, Lane, Left, Ramp, Right, Scale, Sum, Table};
        let [sb, nbout] = [Sb, NBout].map(|memory| if self.has(memory) { memory } else { NBin });
        let memories: &[Memory] = match (unit, role) {
            (Unit::Load | Unit::Store, Table) => &[Dram],
            (Unit::Load | Unit::Store | Unit::Convert, Lane | Indices | Scale)
            | (Unit::Convert, Table) => &[NBin, sb, nbout],
            (Unit::Vector, Lane | Left | Right | Sum | Ramp) => &[NBin, nbout],
            (Unit::Matrix, Left) => &[NBin],
            (Unit::Matrix, Right) => &[sb],
            (Unit::Matrix, Sum) => &[nbout],
            (Unit::Load | Unit::Store | Unit::Convert, Left | Right | Sum | Ramp)
            | (Unit::Vector | Unit::Matrix, Table | Indices | Scale)
            | (Unit::Matrix, Lane | Ramp) => &[],
        };
        MemorySet::of(memories)
    }

    /// The keys that every unit has.
    pub fn pipeline(&self, unit: Unit) -> Pipeline {
        macro_rules! of {
            ($unit:expr) => {
                Pipeline { queue: $unit.queue, startup: $unit.startup, latency: $unit.latency }
            };
        }
        match unit {
            Unit::Load => of!(self.load),
            Unit::Store => of!(self.store),
            Unit::Matrix => of!(self.matrix),
            Unit::Vector => of!(self.vector),
            Unit::Convert => of!(self.convert),
        }
    }
}
