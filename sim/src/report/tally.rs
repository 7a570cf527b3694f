//! The counters of one instruction, on all cores. Summed, they are those of a line, a layer or the run.

use tensim_isa::Unit;

use super::Stalls;
use crate::timing::{Event, Execution};

/// All counts saturate.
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

/// Adds `amount` so many `times`.
pub(super) fn add_times(counter: &mut u64, amount: u64, times: u64) {
    add(counter, amount.saturating_mul(times));
}

impl Tally {
    pub fn add(&mut self, other: &Self, times: u64) {
        let add = |counter: &mut u64, amount| add_times(counter, amount, times);
        add(&mut self.executed, other.executed);
        self.busy.iter_mut().zip(other.busy).for_each(|(busy, more)| add(busy, more));
        self.stalls += other.stalls.times(times);
        self.core_stalls += other.core_stalls.times(times);
        add(&mut self.macs, other.macs);
        self.matrix_cycles_at_peak += other.matrix_cycles_at_peak * times as f64;
        add(&mut self.read_bytes, other.read_bytes);
        add(&mut self.write_bytes, other.write_bytes);
        add(&mut self.dram_busy, other.dram_busy);
        add(&mut self.l2_bytes, other.l2_bytes);
        add(&mut self.link_bytes, other.link_bytes);
        self.picojoules += other.picojoules * times as f64;
    }
}

/// What one core and its units did. Arrays are in the order of [`Unit::ALL`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effort {
    pub executed: u64,
    pub core_stalls: Stalls,
    pub issued: [u64; Unit::ALL.len()],
    pub busy: [u64; Unit::ALL.len()],
    pub stalls: [Stalls; Unit::ALL.len()],
}

impl Effort {
    /// `stalls` are those of the event.
    #[inline]
    pub fn event(&mut self, event: &Event, stalls: Stalls) {
        match *event {
            Event::Tensor(Execution { unit, start, end, .. }) => {
                add(&mut self.issued[unit as usize], 1);
                add(&mut self.busy[unit as usize], end - start);
                self.stalls[unit as usize] += stalls;
            }
            Event::Core(_) | Event::Barrier { .. } => self.core_stalls += stalls,
        }
    }

    pub fn add(&mut self, other: &Self, times: u64) {
        add_times(&mut self.executed, other.executed, times);
        self.core_stalls += other.core_stalls.times(times);
        for unit in 0..Unit::ALL.len() {
            add_times(&mut self.issued[unit], other.issued[unit], times);
            add_times(&mut self.busy[unit], other.busy[unit], times);
            self.stalls[unit] += other.stalls[unit].times(times);
        }
    }
}
