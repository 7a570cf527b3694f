//! The one stream behind all reports: when each instruction ran, and what it waited for.
//!
//! Each core's events come in program order. Times are machine cycles from 0, and intervals exclude their end.
//! The busy and stalled intervals of one unit never overlap, and neither do the core's stalls.

use std::ops::Range;

use tensim_isa::Unit;

/// Hears each event, with the number of its core.
pub type Listener<'a> = dyn FnMut(usize, &Event) + 'a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A tensor instruction, from issue to retirement.
    Tensor(Execution),
    /// The scalar core could not go on. If it was held at a tensor instruction, that one is next.
    Core(CoreStall),
    /// All cores have come to a barrier, and this one was the last. It `arrived`, and they go on once
    /// they are `released`. Every earlier event of every core has been heard.
    Barrier { arrived: u64, released: u64 },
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
        /// The L2 was serving other transfers.
        L2 = "L2 busy",
        /// DRAM was serving other transfers, or scalar accesses.
        Dram = "DRAM busy",
        /// A link on its route was carrying other transfers.
        Network = "network busy",
        /// Other units had the ports of a scratchpad.
        Port = "port busy",
        /// Other cores had yet to come to a barrier.
        Barrier = "barrier",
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
    /// by [`Cause`]. One that took turns with others has all of its waits here, and its work after them.
    pub stalled: [u64; Cause::ALL.len()],
    /// What it waited for last before it was [ready](Self::ready): a holder of its addresses or of its
    /// place in the queue, or the unit's previous instruction. `None` means the scalar core.
    pub blocker: Option<Blocker>,
    pub traffic: Traffic,
}

/// What a transfer took of the memory system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Its payload, in both directions.
    pub bytes: u64,
    /// What DRAM read for it: the payload, or the lines that it missed in the L2.
    pub fetched: u64,
    /// How much longer it kept DRAM at work.
    pub dram_cycles: u64,
}

impl Execution {
    /// From when it waited only for what it shares with other units.
    pub fn ready(&self) -> u64 {
        self.start - self.stalled[Cause::L2 as usize..].iter().sum::<u64>()
    }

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
