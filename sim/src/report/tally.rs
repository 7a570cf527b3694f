//! The counters of one instruction. Summed, they are those of a line, a layer or the run.

use std::ops::AddAssign;

use tensim_isa::Unit;

use super::Stalls;
use crate::timing::Event;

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
        self.picojoules += other.picojoules;
    }
}

impl Stalls {
    /// The names of [`Stalls::by_cause`], as tables head them.
    pub(super) const CAUSES: [&str; 4] = ["data", "buffer", "queue", "dram"];

    /// Those that led up to a tensor instruction, or the core's one.
    pub(super) fn of(event: &Event) -> Self {
        let mut by_cause = [0; 4];
        match event {
            Event::Tensor(execution) => by_cause = execution.stalled,
            Event::Core(stall) => by_cause[stall.cause as usize] = stall.end - stall.start,
        }
        let [queue, data, buffer, dram] = by_cause;
        Self { data, buffer, queue, dram }
    }

    pub(super) fn by_cause(&self) -> [u64; 4] {
        [self.data, self.buffer, self.queue, self.dram]
    }

    pub(super) fn total(&self) -> u64 {
        self.by_cause().into_iter().fold(0, u64::saturating_add)
    }
}

impl AddAssign for Stalls {
    fn add_assign(&mut self, other: Self) {
        add(&mut self.data, other.data);
        add(&mut self.buffer, other.buffer);
        add(&mut self.queue, other.queue);
        add(&mut self.dram, other.dram);
    }
}
