//! The distances between commands that follow from a device's timings. Both models obey them.

use std::ops::Deref;

use tensim_isa::machine::Part;

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub part: Part,
    /// From the device's answer until the request no longer counts as outstanding.
    pub latency: u64,
    pub outstanding: Option<u64>,
}

/// How much two banks of a channel share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shared {
    Channel,
    Rank,
    Group,
}

impl Deref for Rules {
    type Target = Part;

    fn deref(&self) -> &Part {
        &self.part
    }
}

impl Rules {
    /// From a column command to the end of its data.
    pub fn column_to_data(&self, write: bool) -> u64 {
        self.burst_cycles + if write { self.cwl } else { self.cl }
    }

    /// From a column command until its request is no longer outstanding, which is the cycle
    /// after its answer. Writes are posted.
    pub fn column_to_answer(&self, write: bool) -> u64 {
        self.latency + 1 + if write { 0 } else { self.column_to_data(false) }
    }

    pub fn column_to_precharge(&self, write: bool) -> u64 {
        if write { self.column_to_data(true) + self.twr } else { self.trtp }
    }

    /// From one column command to the next.
    #[inline(always)]
    pub fn column_to_column(&self, wrote: bool, write: bool, shared: Shared) -> u64 {
        let data = self.column_to_data(wrote);
        match (wrote, write, shared) {
            (false, true, _) => (data + self.trtrs).saturating_sub(self.cwl),
            (true, false, Shared::Channel) => (data + self.trtrs).saturating_sub(self.cl),
            (true, false, Shared::Rank) => data + self.twtr_s,
            (true, false, Shared::Group) => data + self.twtr_l,
            (false, false, Shared::Channel) => self.burst_cycles + self.trtrs,
            (true, true, Shared::Channel) => self.burst_cycles,
            (.., Shared::Rank) => self.burst_cycles.max(self.tccd_s),
            (.., Shared::Group) => self.burst_cycles.max(self.tccd_l),
        }
    }

    /// When `rank` is first refreshed. The ranks of a channel take turns.
    pub fn first_refresh(&self, rank: u64) -> u64 {
        if self.trfc == 0 { u64::MAX } else { (rank + 1) * self.trefi / self.ranks }
    }
}
