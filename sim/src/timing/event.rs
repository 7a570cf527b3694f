//! The one stream behind all reports: when each instruction ran, and what it waited for.
//!
//! Events come in program order. Times are machine cycles from 0, and intervals exclude their end.
//! The busy and stalled intervals of one unit never overlap, and neither do the core's stalls.

use std::ops::Range;

use tensim_isa::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A tensor instruction, from issue to retirement.
    Tensor(Execution),
    /// The scalar core could not go on. If it was held at a tensor instruction, that one is next.
    Core(CoreStall),
}

tensim_isa::keywords! {
    /// Why an instruction waited, in the order in which it meets them, and as a trace names them.
    pub enum Cause {
        /// Its unit's queue was full.
        Queue = "queue full",
        /// An earlier instruction had yet to write what it reads.
        Data = "data not arrived",
        /// An earlier instruction still needed what it overwrites.
        Buffer = "buffer not free",
        /// DRAM was serving another transfer, or a scalar access.
        Dram = "DRAM busy",
    }
}

/// A tensor instruction that another one waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub seq: u64,
    pub pc: usize,
    pub unit: Unit,
}

/// One executed tensor instruction: `issue <= start < end <= retire`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Execution {
    /// How many instructions, scalar ones included, were executed before it.
    pub seq: u64,
    pub pc: usize,
    pub unit: Unit,
    /// When it entered its queue.
    pub issue: u64,
    /// The unit is busy with it for `start..end`.
    pub start: u64,
    pub end: u64,
    /// When its results are in place, and it gives up its addresses and its place in the queue.
    /// The instructions of one unit retire in order.
    pub retire: u64,
    /// The cycles just before `start` for which the unit was free but could not start it, indexed
    /// by [`Cause`].
    pub stalled: [u64; 4],
    /// What it waited for last: a holder of its addresses or of its place in the queue, the unit's
    /// previous instruction, or the transfer that had DRAM. Only that transfer can be later in
    /// the program. `None` means that it waited for the scalar core alone.
    pub blocker: Option<Blocker>,
}

impl Execution {
    /// The stalls as consecutive intervals, the last of which ends at `start`.
    pub fn stalls(&self) -> impl Iterator<Item = (Cause, Range<u64>)> {
        let mut time = self.start - self.stalled.iter().sum::<u64>();
        let causes = Cause::ALL.into_iter().zip(self.stalled);
        causes.filter(|&(_, cycles)| cycles > 0).map(move |(cause, cycles)| {
            time += cycles;
            (cause, time - cycles..time)
        })
    }
}

/// The scalar core stood at one instruction for `start..end`, beyond the time that any takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreStall {
    pub seq: u64,
    pub pc: usize,
    pub start: u64,
    pub end: u64,
    /// `sync` waits for [`Cause::Data`].
    pub cause: Cause,
    pub blocker: Option<Blocker>,
}
