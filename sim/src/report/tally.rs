//! The counters of one instruction, on all cores. Summed, they are those of a line, a layer or the run.

use std::ops::AddAssign;

use tensim_isa::Unit;

use super::Stalls;

/// Counts of bytes and MACs saturate. Counts of cycles cannot overflow, as the clock did not.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub executed: u64,
    /// In the order of [`Unit::ALL`].
    pub busy: [u64; Unit::ALL.len()],
    pub stalls: Stalls,
    /// The scalar core's wait at this instruction.
    pub core_stalls: Stalls,
    pub macs: u64,
    /// The cycles that its MACs on the matrix unit would take at the peak of their type.
    pub matrix_cycles_at_peak: f64,
    pub read_bytes: u64,
    pub write_bytes: u64,
    pub dram_busy: u64,
    /// The bytes that went through the L2, and those on the network, once for each link.
    pub l2_bytes: u64,
    pub link_bytes: u64,
    /// In the units and the scratchpads.
    pub picojoules: f64,
}

pub(super) fn add(counter: &mut u64, amount: u64) {
    *counter = counter.saturating_add(amount);
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        add(&mut self.executed, other.executed);
        self.busy.iter_mut().zip(other.busy).for_each(|(busy, more)| add(busy, more));
        self.stalls += other.stalls;
        self.core_stalls += other.core_stalls;
        add(&mut self.macs, other.macs);
        self.matrix_cycles_at_peak += other.matrix_cycles_at_peak;
        add(&mut self.read_bytes, other.read_bytes);
        add(&mut self.write_bytes, other.write_bytes);
        add(&mut self.dram_busy, other.dram_busy);
        add(&mut self.l2_bytes, other.l2_bytes);
        add(&mut self.link_bytes, other.link_bytes);
        self.picojoules += other.picojoules;
    }
}
