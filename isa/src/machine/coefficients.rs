//! The keys that price a machine: `energy`, `area` and `leakage`. None has an effect on time.
//!
//! All describe 45 nm, and `cost` scales them to the machine's process. Reports hold a whole
//! machine, so a key that earlier ones lack has `typical`'s value as its default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Bytes, Device, Machine};
use crate::DType;

/// Dynamic energy, in picojoules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Energy {
    /// An instruction in the scalar core.
    pub instruction: f64,
    /// An addition, or any other one-cycle operation, by type.
    pub add: BTreeMap<DType, f64>,
    /// A multiplication, by type.
    pub multiply: BTreeMap<DType, f64>,
    /// A byte of an SRAM of 8 KiB. It grows with the square root of the size, up to a bank's.
    pub sram: f64,
    /// The size above which an SRAM is several banks.
    #[serde(default = "Energy::typical_bank")]
    pub bank: Bytes,
    /// A byte over a millimetre of the way to its bank.
    #[serde(default = "Energy::typical_wire")]
    pub wire: f64,
    /// A byte over one link of the network.
    #[serde(default = "Energy::typical_hop")]
    pub hop: f64,
    /// A byte of DRAM, by device, at any process.
    pub dram: BTreeMap<Device, f64>,
}

impl Energy {
    fn typical_bank() -> Bytes {
        Machine::default().energy.bank
    }

    fn typical_wire() -> f64 {
        Machine::default().energy.wire
    }

    fn typical_hop() -> f64 {
        Machine::default().energy.hop
    }
}

/// In square micrometres.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Area {
    /// What a core has at any size: the scalar core, the queues and the DMA engines.
    pub core: f64,
    /// A processing element without its arithmetic: registers, and its share of control.
    pub pe: f64,
    /// The arithmetic for one MAC a cycle, by type.
    pub mac: BTreeMap<DType, f64>,
    /// A lane of the vector unit.
    pub vector: f64,
    /// A lane of the convert unit.
    pub convert: f64,
    /// A KiB of a scratchpad or of the L2.
    pub sram: f64,
    /// A byte of the width of one of their ports.
    pub port: f64,
    /// A byte of the width of one core's link, with its router.
    pub link: f64,
    /// A channel's PHY and controller, by device, at any process. For the ideal device, one GB/s.
    pub dram: BTreeMap<Device, f64>,
}

impl Area {
    pub(super) fn typical() -> Self {
        Machine::default().area
    }
}

/// Static power, in milliwatts for each square millimetre.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Leakage {
    pub logic: f64,
    pub sram: f64,
    /// DRAM's PHYs and controllers, at any process.
    pub dram: f64,
}

impl Leakage {
    pub(super) fn typical() -> Self {
        Machine::default().leakage
    }
}
