//! One core's five queues, and the scoreboard between them.
//!
//! An instruction is *timed* once its start and retirement are known. That is usually at issue.
//! But one that shares something with other units asks the agenda for a turn, and stays untimed
//! until it has had its last. So does all that depends on it.

use std::collections::VecDeque;

use arrayvec::ArrayVec;
use tensim_isa::{Machine, Memory, Unit};

use super::agenda::{Agenda, Turn};
use super::hazard::{Memories, Uses};
use super::job::{Job, Moment};
use super::memory::MemorySystem;
use super::ports::Ports;
use super::{Blocker, Cause, Event, Execution, Listener};

/// For each unit, the place in its queue of the last instruction to wait for, and why.
pub(super) type Hazards = [Option<(usize, Cause)>; Unit::ALL.len()];

/// An issued instruction that is not yet timed.
struct Waiting {
    job: Job,
    /// Its place in the log.
    entry: u64,
    /// The log entries of its predecessors that were untimed at its issue: at most one for each unit.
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
    /// Whether the first of those is on the agenda.
    has_turn: bool,
    /// All that its instructions have ever used.
    memories: Memories,
    /// The end and the retirement of the last timed instruction.
    free: Moment,
    retired: Moment,
    /// The cycles for which its timed instructions keep it at work.
    busy: u64,
    /// The cycles for which loads and the scalar core have waited for it.
    held: u64,
}

/// An event that has not been emitted, since events go out in program order.
#[derive(Default)]
struct Entry {
    event: Option<Event>,
    /// The untimed instructions that will look here for its retirement.
    readers: u32,
}

pub(super) struct Units {
    core: usize,
    queues: [Queue; Unit::ALL.len()],
    log: VecDeque<Entry>,
    emitted: u64,
    pub ports: Ports,
    links_free: [u64; Memory::ALL.len()],
}

impl Holder {
    fn retirement(&self) -> Option<Moment> {
        self.retire.map(|time| Moment { time, after: Some(self.who) })
    }
}

impl Units {
    pub fn new(machine: &Machine, core: usize) -> Self {
        let (queues, log, links_free) = Default::default();
        Self { core, queues, log, emitted: 0, ports: Ports::new(machine), links_free }
    }

    /// Forgets what is known to have retired by `now`.
    pub fn drop_retired(&mut self, now: u64) {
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

    /// For how long a unit has had no work, by `now` or by the end of its timed instructions.
    pub fn idled(&self, unit: Unit, now: u64) -> u64 {
        let Queue { free, busy, .. } = &self.queues[unit as usize];
        free.time.max(now) - busy
    }

    /// For how long loads and the scalar core have waited for a unit.
    pub fn held_by(&self, unit: Unit) -> u64 {
        self.queues[unit as usize].held
    }

    fn blame(&mut self, blocker: Option<Blocker>, cycles: u64) {
        if let Some(Blocker { unit, .. }) = blocker {
            let held = &mut self.queues[unit as usize].held;
            *held = held.saturating_add(cycles);
        }
    }

    pub fn hazards(&self, uses: &Uses, own: Option<Unit>) -> Hazards {
        Unit::ALL.map(|unit| {
            let (queue, same_unit) = (&self.queues[unit as usize], own == Some(unit));
            if !uses.memories.may_wait_for(queue.memories, same_unit) {
                return None;
            }
            let mut holders = queue.holders.iter().enumerate().rev();
            holders.find_map(|(place, it)| Some((place, uses.waits_for(&it.uses, same_unit)?)))
        })
    }

    /// When the instruction at `place` in a queue retires, if it is timed.
    pub fn retirement(&self, unit: Unit, place: usize) -> Option<Moment> {
        self.queues[unit as usize].holders[place].retirement()
    }

    /// When every instruction has retired, if all are timed.
    pub fn drained(&self) -> Option<Moment> {
        self.queues.iter().try_fold(Moment::default(), |latest, queue| {
            queue.waiting.is_empty().then(|| latest.later(queue.retired))
        })
    }

    pub fn issue(&mut self, mut job: Job, uses: Uses, agenda: &mut Agenda) {
        let (who, entry) = (job.who, self.emitted + self.log.len() as u64);
        let mut untimed = ArrayVec::new();
        for (hazard, queue) in self.hazards(&uses, Some(who.unit)).into_iter().zip(&self.queues) {
            let Some((place, cause)) = hazard else { continue };
            let holder = &queue.holders[place];
            if let Some(moment) = holder.retirement() {
                job.wait(cause, moment);
            } else {
                self.log[(holder.entry - self.emitted) as usize].readers += 1;
                untimed.push((holder.entry, cause));
            }
        }
        self.log.push_back(Entry::default());
        let queue = &mut self.queues[who.unit as usize];
        queue.memories.add(uses.memories);
        queue.holders.push_back(Holder { uses, who, entry, retire: None });
        queue.waiting.push_back(Waiting { job, entry, untimed });
        self.advance(who.unit, agenda);
    }

    /// Gives a unit's first untimed instruction its turn, and says whether that was its last.
    pub fn take_turn(
        &mut self,
        unit: Unit,
        turn: Turn,
        memory: &mut MemorySystem,
        agenda: &mut Agenda,
    ) -> bool {
        let queue = &mut self.queues[unit as usize];
        let job = &mut queue.waiting[0].job;
        if turn.taken == 0 {
            job.ported = self.ports.book(turn.time, &job.ports);
        }
        if job.transfer.as_mut().is_some_and(|transfer| !memory.serve(transfer, turn, agenda)) {
            return false;
        }
        queue.has_turn = false;
        self.time(unit);
        while Unit::ALL.into_iter().any(|unit| self.advance(unit, agenda)) {}
        true
    }

    pub fn record(&mut self, event: Event) {
        if let Event::Core(stall) = event {
            self.blame(stall.blocker, stall.end - stall.start);
        }
        self.log.push_back(Entry { event: Some(event), readers: 0 });
    }

    /// Emits the events that are complete, in program order.
    pub fn emit(&mut self, listener: &mut Listener) {
        while let Some(Entry { event: Some(event), readers: 0 }) = self.log.front() {
            listener(self.core, event);
            self.log.pop_front();
            self.emitted += 1;
        }
    }

    /// How many events are held back.
    pub fn backlog(&self) -> usize {
        self.log.len()
    }

    /// Times a unit's first untimed instruction or asks for its turn, if it is known when it is
    /// ready. Says whether it was timed.
    #[inline]
    fn advance(&mut self, unit: Unit, agenda: &mut Agenda) -> bool {
        let queue = &mut self.queues[unit as usize];
        let Some(Waiting { job, untimed, .. }) = queue.waiting.front_mut() else { return false };
        while let Some(&(entry, cause)) = untimed.last() {
            let entry = &mut self.log[(entry - self.emitted) as usize];
            let Some(Event::Tensor(Execution { seq, pc, unit, retire, .. })) = entry.event else {
                return false;
            };
            entry.readers -= 1;
            untimed.pop();
            job.wait(cause, Moment { time: retire, after: Some(Blocker { seq, pc, unit }) });
        }
        if !job.shares() {
            self.time(unit);
            return true;
        }
        if !std::mem::replace(&mut queue.has_turn, true) {
            let (time, seq) = (job.clear().max(queue.free.time), job.who.seq);
            agenda.add(Turn { time, taken: 0, core: self.core, seq, unit: Some(unit) });
        }
        false
    }

    /// Times a unit's first untimed instruction, which waits for nothing more.
    fn time(&mut self, unit: Unit) {
        let queue = &mut self.queues[unit as usize];
        let Waiting { job, entry, .. } = &queue.waiting[0];
        let mut execution = job.execution(queue.free, &mut self.links_free);
        execution.retire = execution.retire.max(queue.retired.time);
        self.log[(entry - self.emitted) as usize].event = Some(Event::Tensor(execution));
        [queue.free, queue.retired] =
            [execution.end, execution.retire].map(|time| Moment { time, after: Some(job.who) });
        queue.busy += execution.end - execution.start;
        let place = queue.holders.len() - queue.waiting.len();
        queue.holders[place].retire = Some(execution.retire);
        queue.waiting.pop_front();
        if unit == Unit::Load {
            self.blame(execution.blocker, execution.stalled[Cause::Buffer as usize]);
        }
    }
}
