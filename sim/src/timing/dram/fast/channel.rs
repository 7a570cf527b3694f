//! One channel of the fast model. A run needs its row open, then its bank group and the data bus.

use arrayvec::ArrayVec;

use super::calendar::{Calendar, Refresh};
use super::slots::{Slots, Times};
use crate::timing::dram::address::Location;
use crate::timing::dram::rules::{Rules, Shared};

/// Bursts in one row of one bank.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub at: Location,
    pub write: bool,
    pub offered: Times,
}

/// A run that has its time on the bus.
#[derive(Clone, Copy)]
struct Placed {
    at: Location,
    write: bool,
    /// Its place among the bank's rows.
    row: usize,
    /// When its first burst is in the bank's queue, and when the bank is ready for it.
    queued: u64,
    ready: u64,
    issued: Times,
}

#[derive(Clone, Default)]
pub(super) struct Channel {
    ranks: Vec<Rank>,
    groups: Vec<Calendar>,
    banks: Vec<Bank>,
    bus: Calendar,
    /// The read queue and the write buffer, which a burst leaves for its bank's queue.
    queues: [Slots; 2],
    /// When the bursts served since the last [`Channel::accept`] leave it.
    leaving: Times,
    bundle: Vec<Placed>,
    /// Writes that wait among reads until the buffer is full, and how many bursts they hold.
    writes: Vec<Run>,
    buffered: u64,
    /// The last run's direction and rank.
    wrote: bool,
    rank: usize,
    /// The bursts since the bus last paid for a change of rank.
    streak: u64,
    /// The latest column command, and the latest that was not the first in its row.
    latest: u64,
    latest_hit: u64,
    /// The time from which the bus faces the present direction.
    turned: u64,
    /// When the last data has crossed the bus.
    pub done: u64,
}

#[derive(Clone)]
struct Rank {
    refresh: Refresh,
    activations: Calendar,
    activated: u64,
}

#[derive(Clone)]
struct Bank {
    /// The open row last, after those that a newcomer may still catch open.
    rows: ArrayVec<OpenRow, 8>,
    queue: Slots,
    column_at: u64,
    precharge_at: u64,
}

#[derive(Clone, Copy)]
struct OpenRow {
    row: u64,
    /// Its last column command, or 0 before the first.
    used: u64,
    /// The bursts that wait for later rows. Once they fill the bank's queue, this row closes.
    waiting: u64,
}

impl Channel {
    pub fn new(rules: &Rules) -> Self {
        let rank = |rank| {
            // The rank's rows close before a refresh, and open again after it.
            let length = rules.trp + rules.trfc + rules.trcd;
            let refresh = Refresh { start: rules.first_refresh(rank), length, period: rules.trefi };
            Rank { refresh, activations: Calendar::default(), activated: 0 }
        };
        let queue = Slots::new(rules.bank_queue);
        let bank = Bank { rows: ArrayVec::new(), queue, column_at: 0, precharge_at: 0 };
        let groups = rules.ranks * rules.groups;
        Self {
            ranks: (0..rules.ranks).map(rank).collect(),
            groups: vec![Calendar::default(); groups as usize],
            banks: vec![bank; (groups * rules.banks) as usize],
            queues: [Slots::new(rules.queue), Slots::new(rules.queue)],
            leaving: Times::NONE,
            ..Self::default()
        }
    }

    /// Holds a write back until the buffer is full, and returns when it was accepted.
    pub fn buffer(&mut self, rules: &Rules, run: Run) -> u64 {
        let room = self.queues[1].room_for(self.buffered).max(run.offered.last);
        self.writes.push(run);
        self.buffered += run.offered.count;
        if self.buffered >= rules.queue {
            self.drain(rules, room);
        }
        room
    }

    #[inline]
    pub fn drain(&mut self, rules: &Rules, now: u64) {
        for index in 0..self.writes.len() {
            let run = self.writes[index];
            let offered = Times { first: now, last: now, ..run.offered };
            self.serve(rules, Run { offered, ..run });
            self.accept(true);
        }
        self.writes.clear();
        self.buffered = 0;
    }

    /// Places a run, and returns when its bursts are issued.
    #[inline(always)]
    pub fn serve(&mut self, rules: &Rules, run: Run) -> Times {
        let placed = self.place(rules, run);
        let last = self.issue(rules, &placed).max(placed.queued - 1);
        self.leaving.merge(Times { first: placed.queued - 1, last, count: run.offered.count });
        placed.issued
    }

    /// Places a run whose bursts take turns with those of others. Says whether it is the first of them.
    #[inline(always)]
    pub fn join_bundle(&mut self, rules: &Rules, run: Run) -> bool {
        let placed = self.place(rules, run);
        self.bundle.push(placed);
        self.bundle.len() == 1
    }

    /// When the queue has had room for as much of the bundle as it can hold.
    pub fn room_for_bundle(&self, write: bool) -> u64 {
        let count = self.bundle.iter().map(|placed| placed.issued.count).sum();
        self.queues[usize::from(write)].room_for_all(count)
    }

    /// Returns when the bundle's last burst was accepted. Its first ones had `entered` all channels' queues by then.
    pub fn end_bundle(&mut self, rules: &Rules, write: bool, entered: u64) -> u64 {
        let mut bundle = std::mem::take(&mut self.bundle);
        let [pace, group_pace] =
            [Shared::Rank, Shared::Group].map(|it| rules.column_to_column(write, write, it));
        let (mut all, mut deepest, mut at_once) = (Times::NONE, 0, 0);
        for Placed { issued, .. } in &bundle {
            all.merge(*issued);
            (deepest, at_once) =
                (deepest.max(issued.count), at_once + issued.count.min(rules.bank_queue));
        }
        // What does not fit in the queue comes after that.
        let (least, behind) =
            ((all.count * pace).max(deepest * group_pace), all.count.saturating_sub(rules.queue));
        all.last = all.last.max(entered + 1 + least * behind / all.count);

        // Some bursts go on to their bank's queue before any is issued, and the rest as others are.
        let arrived = self.queues[usize::from(write)].room_for_all(at_once);
        let (mut early, mut late, lanes) = (Times::NONE, Times::NONE, bundle.len() as u64);
        for (order, mut placed) in (0..).zip(bundle.drain(..)) {
            let Placed { at, queued, issued: Times { first, last, count }, .. } = placed;
            let (some, left) = (count.min(rules.bank_queue), queued - 1);
            let mut room = self.banks[at.bank].queue.room_for_all(some).max(left);
            if count > 1 {
                // The lanes were booked one after another, but they start together and end together.
                let first = first.min(placed.ready.max(all.first + order * pace));
                let last = last.max(all.last.saturating_sub((lanes - 1 - order) * pace));
                (placed.issued, room) = (Times { first, last, count }, room.max(arrived));
            }
            early.merge(Times { first: left, last: room, count: some });
            let last = self.issue(rules, &placed);
            if count > some {
                late.merge(Times { first: placed.issued.first, last, count: count - some });
            }
        }
        self.bundle = bundle;
        let queue = &mut self.queues[usize::from(write)];
        entered.max(queue.pass(early)).max(queue.pass(late))
    }

    #[inline(always)]
    fn place(&mut self, rules: &Rules, run: Run) -> Placed {
        let (Run { at, write, .. }, now) = (run, run.offered.first);
        let arrival = now.max(self.queues[usize::from(write)].room());
        // A request takes a cycle to reach its bank's queue.
        let queued = arrival.max(self.banks[at.bank].queue.room()) + 1;
        self.ranks[at.rank].refresh.skip_to(now);
        let row = self.open(rules, run, now, queued);
        let ready = queued.max(self.banks[at.bank].column_at);
        Placed { at, write, row, queued, ready, issued: self.transfer(rules, run, ready) }
    }

    /// Leaves the run's bank as its bursts do, and returns when the last found room in its queue.
    #[inline(always)]
    fn issue(&mut self, rules: &Rules, &Placed { at, write, row, issued, .. }: &Placed) -> u64 {
        let bank = &mut self.banks[at.bank];
        if issued.count > 1 || bank.rows[row].used > 0 {
            self.latest_hit = self.latest_hit.max(issued.last);
        }
        bank.rows[row].used = issued.last;
        bank.column_at = issued.last + rules.column_to_column(write, write, Shared::Group);
        bank.precharge_at = bank.precharge_at.max(issued.last + rules.column_to_precharge(write));
        self.done = self.done.max(issued.last + rules.column_to_data(write));
        bank.queue.pass(issued)
    }

    /// Whether a run of `count` bursts is all that has been served since [`Self::accept`].
    pub fn is_only_arrival(&self, count: u64) -> bool {
        self.leaving.count == count
    }

    /// Ends a set of runs that arrived together, and returns when their last burst was accepted.
    #[inline]
    pub fn accept(&mut self, write: bool) -> u64 {
        self.queues[usize::from(write)].pass(std::mem::replace(&mut self.leaving, Times::NONE))
    }

    /// Finds the run's row among those of its bank, and opens it if it comes too late for them.
    #[inline(always)]
    fn open(&mut self, rules: &Rules, run: Run, now: u64, queued: u64) -> usize {
        match self.banks[run.at.bank].rows[..] {
            // A stream finds its own row open, and no other.
            [OpenRow { row, waiting: 0, .. }] if row == run.at.row => 0,
            _ => self.open_among_others(rules, run, now, queued),
        }
    }

    #[inline(never)]
    fn open_among_others(&mut self, rules: &Rules, run: Run, now: u64, queued: u64) -> usize {
        let (bank, rank) = (&mut self.banks[run.at.bank], &mut self.ranks[run.at.rank]);
        bank.rows
            .retain(|row| row.waiting == 0 || row.waiting < rules.bank_queue && row.used >= queued);
        let index = bank.rows.iter().position(|open| open.row == run.at.row).unwrap_or_else(|| {
            let was_open = bank.precharge_at > 0;
            let ready = if was_open { queued.max(bank.precharge_at) + rules.trp } else { queued };
            let activated = rank.activate(rules, now, ready);
            bank.column_at = activated + rules.trcd;
            bank.precharge_at = activated + rules.tras;
            if bank.rows.is_full() {
                bank.rows.remove(0);
            }
            bank.rows.push(OpenRow { row: run.at.row, used: 0, waiting: 0 });
            bank.rows.len() - 1
        });
        bank.rows[..index].iter_mut().for_each(|row| row.waiting += run.offered.count);
        index
    }

    /// Books the run's column commands from `ready` on.
    #[inline(always)]
    fn transfer(&mut self, rules: &Rules, run: Run, ready: u64) -> Times {
        let Run { at, write, offered } = run;
        let shared = if at.rank == self.rank { Shared::Rank } else { Shared::Channel };
        let gap = || rules.column_to_column(self.wrote, write, shared);
        let pace = rules.column_to_column(write, write, Shared::Rank);
        let mut switch = 0;
        if self.latest > 0 && write != self.wrote {
            // Row hits finish before the bus turns; stragglers that wait for a row do not.
            let from = ready.min(self.latest + pace).max(self.latest_hit + pace);
            self.turned = self.bus.book(from, gap().saturating_sub(pace), Refresh::NEVER).end;
        } else if self.latest > 0 && self.streak >= rules.bank_queue && gap() > pace {
            // The controller stays with a rank for as long as it has requests queued for it.
            (switch, self.streak) = (gap() - pace, 0);
        }
        self.streak += offered.count;
        let (ready, refresh) = (ready.max(self.turned), self.ranks[at.rank].refresh);
        self.bus.forget(offered.first);
        let booked = self.bus.book(ready, offered.count * pace + switch, refresh);
        let (mut first, mut last) = (booked.start, booked.end - pace);
        let group_pace = rules.column_to_column(write, write, Shared::Group);
        if group_pace > pace {
            let group = &mut self.groups[at.group];
            group.forget(offered.first);
            let booked = group.book(ready, offered.count * group_pace, refresh);
            (first, last) = (first.max(booked.start), last.max(booked.end - group_pace));
        }
        last = last.max(offered.last + 1);
        (self.wrote, self.rank, self.latest) = (write, at.rank, self.latest.max(last));
        Times { first: if offered.count == 1 { last } else { first }, last, count: offered.count }
    }
}

impl Rank {
    /// The time of an activation that could go at `ready`. Each takes its share of `tfaw`.
    fn activate(&mut self, rules: &Rules, now: u64, ready: u64) -> u64 {
        self.activated += 1;
        let cycles = ((rules.tfaw + self.activated % 4) / 4).max(rules.trrd_s);
        self.activations.forget(now);
        self.activations.book(ready, cycles, self.refresh).end - cycles
    }
}
