//! The ports of one core's scratchpads, where the machine has too few for all units.

use tensim_isa::{Machine, Memory};

/// For each memory, when each of its ports is next free.
pub(super) struct Ports([Vec<u64>; Memory::ALL.len()]);

impl Ports {
    pub fn new(machine: &Machine) -> Self {
        let count = |memory| machine.scratchpad(memory).and_then(|it| it.ports).unwrap_or(0);
        Self(Memory::ALL.map(|memory| vec![0; count(memory) as usize]))
    }

    pub fn are_limited(&self) -> bool {
        self.0.iter().any(|ports| !ports.is_empty())
    }

    /// Books so many `cycles` of each memory from `time` on, and returns when the last has passed.
    pub fn book(&mut self, time: u64, cycles: &[u64; Memory::ALL.len()]) -> u64 {
        let needed = self.0.iter_mut().zip(cycles).filter(|(_, cycles)| **cycles > 0);
        let ends = needed.filter_map(|(ports, &cycles)| {
            let free = ports.iter_mut().min()?;
            *free = time.max(*free).saturating_add(cycles);
            Some(*free)
        });
        ends.max().unwrap_or(0)
    }
}
