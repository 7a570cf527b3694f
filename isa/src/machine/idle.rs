//! The keys that a machine has, but that its other keys leave without effect.

use super::{Device, DramModel, Machine};
use crate::Memory;

/// The keys whose values decide which others have an effect.
pub const DECIDING_KEYS: [&str; 5] =
    ["dram.device", "dram.model", "dram.params.trfc", "sb", "nbout"];

/// The parameters of a device that only the detailed model reads.
const DETAILS: [&str; 5] = ["trrd_l", "twtr_l", "row_hits", "idle_writes", "command_buses"];

impl Machine {
    /// Each dotted key that has no effect on this machine, and why.
    pub(super) fn idle_keys(&self) -> Vec<(String, String)> {
        let (dram, mut idle) = (&self.dram, Vec::new());
        let mut add = |key: String, why: &str| idle.push((key, why.to_owned()));
        match dram.part() {
            None => {
                for key in ["channels", "model", "mapping"] {
                    let why = "the ideal device has no channels or banks, only `dram.bandwidth`";
                    add(format!("dram.{key}"), why);
                }
            }
            Some(part) => {
                for key in DETAILS.iter().filter(|_| dram.model == DramModel::Fast) {
                    add(format!("dram.params.{key}"), "only `dram.model=detailed` reads it");
                }
                if part.trfc == 0 {
                    add("dram.params.trefi".into(), "`trfc` is 0, so nothing is refreshed");
                }
            }
        }
        for absent in Memory::SCRATCHPADS.into_iter().filter(|&memory| !self.has(memory)) {
            add(format!("dram.links.{absent}"), &format!("the machine has no {absent}"));
        }
        for other in Device::ALL.into_iter().filter(|&other| other != dram.device) {
            for table in ["energy", "area"] {
                add(format!("{table}.dram.{other}"), &format!("the device is `{}`", dram.device));
            }
        }
        idle
    }
}
