//! A tensor instruction on its way through a unit: what it needs, and what has held it up.

use tensim_isa::cost::{self, Cost, Walk};
use tensim_isa::{Machine, Memory, Op};

use super::memory::{Passage, Transfer};
use super::{Blocker, Cause, Execution};

/// A time, and the instruction that set it.
#[derive(Clone, Copy, Default)]
pub(super) struct Moment {
    pub time: u64,
    pub after: Option<Blocker>,
}

impl Moment {
    pub fn at(time: u64) -> Self {
        Self { time, after: None }
    }

    pub fn later(self, other: Self) -> Self {
        if other.time > self.time { other } else { self }
    }
}

pub(super) struct Job {
    pub who: Blocker,
    /// On chip.
    cost: Cost,
    pub transfer: Option<Transfer>,
    /// The scratchpad whose own link carries the transfer, and for how long.
    link: Option<(Memory, u64)>,
    /// The cycles that it needs of each memory's ports, if they are limited; and when it has had them.
    pub ports: [u64; Memory::ALL.len()],
    pub ported: u64,
    /// When the core reached it, and when it entered the queue.
    reached: u64,
    pub issue: Moment,
    /// When its timed predecessors let go of its sources, and of its destination.
    data: Moment,
    buffer: Moment,
}

impl Job {
    pub fn new(machine: &Machine, op: &Op, who: Blocker, reached: u64, needs_ports: bool) -> Self {
        let (mut cost, mut link) = (cost::cycles(machine, op), None);
        let transfer = op.in_dram().map(|end| {
            let walk = Walk::of(end);
            let engine = cost::dram::engine_cycles(&machine.dram, &walk);
            cost.busy = cost.busy.max(engine.saturating_mul(end.access.passes().len() as u64));
            link = cost::dram::link_cycles(machine, op, &walk);
            Transfer::new(walk, end.access)
        });
        let ports = if needs_ports { cost::port_cycles(machine, op) } else { Default::default() };
        let (issue, (ported, data, buffer)) = (Moment::at(reached), Default::default());
        Self { who, cost, transfer, link, ports, ported, reached, issue, data, buffer }
    }

    /// Whether it must take its turn with other units.
    pub fn shares(&self) -> bool {
        self.transfer.is_some() || self.ports.iter().any(|&cycles| cycles > 0)
    }

    /// Notes a conflict with an instruction that retires `then`.
    pub fn wait(&mut self, cause: Cause, then: Moment) {
        let moment = if cause == Cause::Data { &mut self.data } else { &mut self.buffer };
        *moment = moment.later(then);
    }

    /// From when it is in the queue with no conflict left.
    pub fn clear(&self) -> u64 {
        self.issue.time.max(self.data.time).max(self.buffer.time)
    }

    /// Its times, once it has had all its turns. Its unit was `free` from then. `links` says when each
    /// scratchpad's link is free.
    pub fn execution(&self, free: Moment, links: &mut [u64; Memory::ALL.len()]) -> Execution {
        let (mut stalled, mut ready) =
            ([0; Cause::ALL.len()], free.later(Moment::at(self.reached)));
        for (stalled, until) in stalled.iter_mut().zip([self.issue, self.data, self.buffer]) {
            *stalled = until.time.saturating_sub(ready.time);
            ready = ready.later(until);
        }
        let unshared = Passage { granted: ready.time, ..Passage::default() };
        let passage = self.transfer.as_ref().map_or(&unshared, |it| &it.passage);
        let mut own = self.cost.busy;
        if let Some((memory, cycles)) = self.link {
            // A link need not wait for the unit, which may be busy with another link's transfer.
            let free = &mut links[memory as usize];
            *free = self.clear().max(*free).saturating_add(cycles);
            own = own.max(free.saturating_sub(passage.granted));
        }
        let busy = own.max(passage.busy);
        let unported = passage.granted.saturating_add(own).max(passage.end);
        let end = unported.max(self.ported);
        stalled[Cause::Port as usize] = end - unported;
        // The work on chip hides some of the waits between turns.
        let mut waited = unported.saturating_sub(busy).saturating_sub(ready.time);
        for (cause, most) in [Cause::L2, Cause::Dram, Cause::Network].into_iter().zip(passage.waits)
        {
            stalled[cause as usize] = most.min(waited);
            waited -= stalled[cause as usize];
        }
        let arrived = end.saturating_add(passage.latency).max(passage.done);
        let Blocker { seq, pc, unit } = self.who;
        Execution {
            seq,
            pc,
            unit,
            issue: self.issue.time,
            start: end - busy,
            end,
            retire: arrived.saturating_add(self.cost.latency),
            stalled,
            blocker: ready.after,
            traffic: passage.traffic,
        }
    }
}
