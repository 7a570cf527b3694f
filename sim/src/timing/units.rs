//! The five queues, the scoreboard between them, and the DRAM that two of them share.
//!
//! An instruction is *timed* once its start and retirement are known. That is usually at issue.
//! But DRAM serves transfers in the order in which they become ready, and a later load may be ready
//! before an earlier store. So a transfer stays untimed, with all that depends on it, until the
//! core has gone so far that nothing new could come first.

use std::collections::VecDeque;

use arrayvec::ArrayVec;
use tensim_isa::cost::{Cost, Walk};
use tensim_isa::instr::Access;
use tensim_isa::{Memory, Unit};

use super::dma::Dma;
use super::hazard::{Memories, Uses};
use super::{Blocker, Cause, Event, Execution};

/// A time, and the instruction that set it.
#[derive(Clone, Copy, Default)]
pub(super) struct Moment {
    pub time: u64,
    pub after: Option<Blocker>,
}

impl Moment {
    pub fn later(self, other: Self) -> Self {
        if other.time > self.time { other } else { self }
    }
}

/// A tensor instruction as the core hands it over.
pub(super) struct Job {
    pub who: Blocker,
    pub cost: Cost,
    /// What it does in DRAM, if it is a transfer.
    pub dram: Option<(Walk, Access)>,
    /// The scratchpad whose own link carries the transfer, and for how long.
    pub link: Option<(Memory, u64)>,
    /// When the core reached it, and when it entered the queue.
    pub reached: u64,
    pub issue: Moment,
}

/// An issued instruction that is not yet timed.
struct Waiting {
    job: Job,
    /// Its place in the log.
    entry: u64,
    /// When its timed predecessors let go of its sources, and of its destination.
    data: Moment,
    buffer: Moment,
    /// The log entries of those that were untimed at its issue: at most one for each unit.
    untimed: ArrayVec<(u64, Cause), { Unit::ALL.len() }>,
}

/// An instruction that holds a place in a queue, and its addresses.
struct Holder {
    uses: Uses,
    who: Blocker,
    entry: u64,
    retire: Option<u64>,
}

#[derive(Default)]
struct Queue {
    /// Oldest first. The last ones are those of `waiting`.
    holders: VecDeque<Holder>,
    waiting: VecDeque<Waiting>,
    /// All that its instructions have ever used.
    memories: Memories,
    /// The end and the retirement of the last timed instruction.
    free: Moment,
    retired: Moment,
}

/// An event that has not been emitted, since events go out in program order.
#[derive(Default)]
struct Entry {
    event: Option<Event>,
    /// The untimed instructions that will look here for its retirement.
    readers: u32,
}

pub(super) struct Units {
    queues: [Queue; Unit::ALL.len()],
    log: VecDeque<Entry>,
    emitted: u64,
    dma: Dma,
    dram_free: Moment,
    links_free: [u64; Memory::ALL.len()],
}

impl Waiting {
    fn wait(&mut self, cause: Cause, until: Moment) {
        let moment = if cause == Cause::Data { &mut self.data } else { &mut self.buffer };
        *moment = moment.later(until);
    }
}

impl Holder {
    fn retirement(&self) -> Option<Moment> {
        self.retire.map(|time| Moment { time, after: Some(self.who) })
    }
}

impl Units {
    pub fn new(dma: Dma) -> Self {
        let (queues, log, dram_free, links_free) = Default::default();
        Self { queues, log, emitted: 0, dma, dram_free, links_free }
    }

    /// Times what is certain once the core is at `now`, and drops what has retired by then.
    pub fn catch_up(&mut self, now: u64) {
        while self.serve_transfer(now) {}
        for Queue { holders, .. } in &mut self.queues {
            while holders.front().and_then(|holder| holder.retire).is_some_and(|time| time <= now) {
                holders.pop_front();
            }
        }
    }

    /// How many places of a unit's queue are taken.
    pub fn occupied(&self, unit: Unit) -> usize {
        self.queues[unit as usize].holders.len()
    }

    /// For each unit, the place of the last instruction that `uses` must wait for, and why.
    pub fn hazards(&self, uses: &Uses, own: Option<Unit>) -> [Option<(usize, Cause)>; 5] {
        Unit::ALL.map(|unit| {
            let (queue, same_unit) = (&self.queues[unit as usize], own == Some(unit));
            if !uses.memories.may_wait_for(queue.memories, same_unit) {
                return None;
            }
            let mut holders = queue.holders.iter().enumerate().rev();
            holders.find_map(|(place, it)| Some((place, uses.waits_for(&it.uses, same_unit)?)))
        })
    }

    /// When the instruction at `place` in a queue retires. The core must wait for that.
    pub fn await_retirement(&mut self, unit: Unit, place: usize) -> Moment {
        loop {
            if let Some(moment) = self.queues[unit as usize].holders[place].retirement() {
                return moment;
            }
            let served = self.serve_transfer(u64::MAX);
            debug_assert!(served, "the oldest untimed instruction is always a ready transfer");
        }
    }

    /// When every instruction has retired. The core must wait for that.
    pub fn await_all(&mut self) -> Moment {
        while self.serve_transfer(u64::MAX) {}
        self.queues.iter().map(|queue| queue.retired).fold(Moment::default(), Moment::later)
    }

    pub fn issue(&mut self, job: Job, uses: Uses) {
        let (who, entry) = (job.who, self.emitted + self.log.len() as u64);
        let (data, buffer, untimed) = Default::default();
        let mut waiting = Waiting { job, entry, data, buffer, untimed };
        for (hazard, queue) in self.hazards(&uses, Some(who.unit)).into_iter().zip(&self.queues) {
            let Some((place, cause)) = hazard else { continue };
            let holder = &queue.holders[place];
            if let Some(moment) = holder.retirement() {
                waiting.wait(cause, moment);
            } else {
                self.log[(holder.entry - self.emitted) as usize].readers += 1;
                waiting.untimed.push((holder.entry, cause));
            }
        }
        self.log.push_back(Entry::default());
        let queue = &mut self.queues[who.unit as usize];
        queue.memories.add(uses.memories);
        queue.holders.push_back(Holder { uses, who, entry, retire: None });
        queue.waiting.push_back(waiting);
        if !matches!(who.unit, Unit::Load | Unit::Store) && self.ready(who.unit).is_some() {
            self.start(who.unit);
        }
    }

    /// A scalar access to DRAM at `now`: when it gets its turn, and what it costs from then.
    pub fn access_dram(
        &mut self,
        pc: usize,
        walk: &Walk,
        access: Access,
        now: u64,
    ) -> (Moment, Cost) {
        self.catch_up(now);
        let turn = Moment { time: now, after: None }.later(self.dram_free);
        let cost = self.dma.transfer(pc, walk, access, turn.time);
        self.dram_free = Moment { time: turn.time.saturating_add(cost.busy), after: None };
        (turn, cost)
    }

    /// When DRAM is done with all that it has been given.
    pub fn dram_free(&self) -> u64 {
        self.dram_free.time
    }

    pub fn record(&mut self, event: Event) {
        self.log.push_back(Entry { event: Some(event), readers: 0 });
    }

    /// Emits the events that are complete, in program order. If more than `most` would be left,
    /// transfers take their turns at DRAM now, although a later one might have come first.
    pub fn emit(&mut self, most: usize, listener: &mut dyn FnMut(&Event)) {
        loop {
            while let Some(Entry { event: Some(event), readers: 0 }) = self.log.front() {
                listener(event);
                self.log.pop_front();
                self.emitted += 1;
            }
            if self.log.len() <= most || !self.serve_transfer(u64::MAX) {
                return;
            }
        }
    }

    /// When a unit's first untimed instruction could start, DRAM apart, if that is known yet.
    #[inline]
    fn ready(&mut self, unit: Unit) -> Option<u64> {
        let queue = &mut self.queues[unit as usize];
        let head = queue.waiting.front_mut()?;
        while let Some(&(entry, cause)) = head.untimed.last() {
            let entry = &mut self.log[(entry - self.emitted) as usize];
            let Some(Event::Tensor(Execution { seq, pc, unit, retire, .. })) = entry.event else {
                return None;
            };
            entry.readers -= 1;
            head.untimed.pop();
            head.wait(cause, Moment { time: retire, after: Some(Blocker { seq, pc, unit }) });
        }
        Some(head.job.issue.time.max(queue.free.time).max(head.data.time).max(head.buffer.time))
    }

    /// Times the transfer that is ready first, if that is by `limit`, and all that waited for it.
    fn serve_transfer(&mut self, limit: u64) -> bool {
        let mut candidate = |unit| {
            let ready = self.ready(unit).filter(|&ready| ready <= limit)?;
            Some((ready, self.queues[unit as usize].waiting[0].entry, unit))
        };
        let (.., unit) = match (candidate(Unit::Load), candidate(Unit::Store)) {
            (Some(load), Some(store)) => load.min(store),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return false,
        };
        self.start(unit);
        let computing = [Unit::Matrix, Unit::Vector, Unit::Convert];
        while let Some(unit) = computing.into_iter().find(|&unit| self.ready(unit).is_some()) {
            self.start(unit);
        }
        true
    }

    /// Times a unit's first untimed instruction, which is [ready](Self::ready).
    fn start(&mut self, unit: Unit) {
        let queue = &mut self.queues[unit as usize];
        let Some(Waiting { job, entry, data, buffer, .. }) = queue.waiting.front() else { return };
        let dram = if job.dram.is_some() { self.dram_free } else { Moment::default() };
        let mut start = queue.free.later(Moment { time: job.reached, after: None });
        let stalled = [job.issue, *data, *buffer, dram].map(|until| {
            let since = start.time;
            start = start.later(until);
            start.time - since
        });
        let (Blocker { seq, pc, .. }, after) = (job.who, Some(job.who));
        let mut cost = job.cost;
        if let Some((walk, access)) = &job.dram {
            let dram = self.dma.transfer(pc, walk, *access, start.time);
            self.dram_free = Moment { time: start.time.saturating_add(dram.busy), after };
            cost.busy = cost.busy.max(dram.busy);
            cost.latency = cost.latency.saturating_add(dram.latency);
        }
        if let Some((memory, cycles)) = job.link {
            // A link need not wait for the unit, which may be busy with another link's transfer.
            let free = &mut self.links_free[memory as usize];
            *free =
                job.issue.time.max(data.time).max(buffer.time).max(*free).saturating_add(cycles);
            cost.busy = cost.busy.max(free.saturating_sub(start.time));
        }
        let end = start.time.saturating_add(cost.busy);
        let retire = end.saturating_add(cost.latency).max(queue.retired.time);
        let (issue, blocker) = (job.issue.time, start.after);
        let execution =
            Execution { seq, pc, unit, issue, start: start.time, end, retire, stalled, blocker };
        self.log[(entry - self.emitted) as usize].event = Some(Event::Tensor(execution));
        (queue.free, queue.retired) = (Moment { time: end, after }, Moment { time: retire, after });
        let place = queue.holders.len() - queue.waiting.len();
        queue.holders[place].retire = Some(retire);
        queue.waiting.pop_front();
    }
}
