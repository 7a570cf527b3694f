//! One channel's controller in the detailed model.
//!
//! In a cycle it may issue a command, and then move one request to its bank's queue: the oldest
//! that finds room, among the reads or, while a batch of them drains, among the writes.

use super::banks::{Banks, Command};
use crate::timing::dram::address::Location;
use crate::timing::dram::rules::Rules;

pub(super) const NEVER: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct Request {
    at: Location,
    write: bool,
}

#[derive(Clone, Copy)]
enum Action {
    Refresh,
    /// Issues a command for the request at this place in its bank's queue.
    Issue(Command, Location, usize),
    /// Moves the request at this place among the reads or the writes.
    Move {
        write: bool,
        index: usize,
    },
}

#[derive(Clone, Default)]
pub(super) struct Channel {
    banks: Banks,
    /// The read queue and the write buffer.
    waiting: [Vec<Request>; 2],
    queues: Vec<Vec<Request>>,
    /// The banks whose queues hold requests, and the one that was served last.
    active: Vec<usize>,
    served: usize,
    /// The writes left in the batch that is draining.
    draining: usize,
    /// Whether writes drain however few they are, once no read waits.
    flushing: bool,
    /// The first free cycle for row commands, for column commands, and for moving a request.
    command_at: [u64; 2],
    move_at: u64,
    plan: Option<(u64, Action)>,
    /// When the last data has crossed the bus.
    pub done: u64,
}

impl Channel {
    pub fn new(rules: &Rules) -> Self {
        let queues = vec![Vec::new(); (rules.ranks * rules.groups * rules.banks) as usize];
        Self { banks: Banks::new(rules), queues, ..Self::default() }
    }

    /// The queues are empty, but the last batch's commands may lie ahead of `time`. This batch may
    /// open its rows in their shadow, since the banks remember what is legal.
    pub fn begin(&mut self, time: u64) {
        (self.command_at, self.move_at) = ([time; 2], time);
    }

    pub fn is_full(&self, rules: &Rules, write: bool) -> bool {
        self.waiting[usize::from(write)].len() as u64 >= rules.queue
    }

    pub fn accept(&mut self, at: Location, write: bool, time: u64) {
        self.waiting[usize::from(write)].push(Request { at, write });
        (self.move_at, self.flushing, self.plan) = (self.move_at.max(time), false, None);
    }

    pub fn flush(&mut self, time: u64) {
        (self.move_at, self.flushing, self.plan) = (self.move_at.max(time), true, None);
    }

    /// When the channel will next act, if no request comes first.
    pub fn next(&mut self, rules: &Rules) -> u64 {
        if self.plan.is_none() {
            let plans = self.next_command(rules).into_iter().chain(self.next_move(rules));
            self.plan = plans.min_by_key(|&(time, _)| time).map(|plan| {
                if self.banks.next_refresh() <= plan.0 { (plan.0, Action::Refresh) } else { plan }
            });
        }
        self.plan.map_or(NEVER, |(time, _)| time)
    }

    /// Acts, and returns the time and, if it issued a column command, whether that wrote.
    pub fn step(&mut self, rules: &Rules) -> (u64, Option<bool>) {
        let time = self.next(rules);
        match self.plan.take() {
            Some((_, Action::Issue(command, at, index))) => {
                return (time, self.issue(rules, command, at, index, time));
            }
            Some((_, Action::Move { write, index })) => self.enqueue(write, index, time),
            Some((_, Action::Refresh)) => self.banks.refresh(rules, time),
            None => {}
        }
        (time, None)
    }

    /// The command that is legal first. Banks take turns, and within one the oldest request wins.
    fn next_command(&self, rules: &Rules) -> Option<(u64, Action)> {
        let mut best = None;
        let mut best_key = (NEVER, 0);
        for &bank in &self.active {
            let turn = bank.wrapping_sub(self.served + 1) & (self.queues.len() - 1);
            let mut consider = |command, index: usize| {
                let at = &self.queues[bank][index].at;
                let bus = self.command_at[usize::from(matches!(command, Command::Column { .. }))];
                let key = (self.banks.earliest(command, at).max(bus), turn);
                if key < best_key {
                    (best_key, best) = (key, Some((key.0, Action::Issue(command, *at, index))));
                }
            };
            let (queue, state) = (&self.queues[bank], self.banks.bank(bank));
            let Some(row) = state.row else {
                consider(Command::Activate, 0);
                continue;
            };
            let mut hits = queue.iter().enumerate().filter(|(_, request)| request.at.row == row);
            let first = hits.next();
            if queue[0].at.row != row && (first.is_none() || state.hits >= rules.row_hits) {
                consider(Command::Precharge, 0);
            }
            let other = first.and_then(|(_, first)| hits.find(|(_, hit)| hit.write != first.write));
            for (index, request) in first.into_iter().chain(other) {
                consider(Command::Column { write: request.write }, index);
            }
        }
        best
    }

    fn next_move(&self, rules: &Rules) -> Option<(u64, Action)> {
        let [reads, writes] = &self.waiting;
        let write = self.draining > 0
            || self.is_full(rules, true)
            || writes.len() as u64 > rules.idle_writes && self.active.is_empty()
            || self.flushing && reads.is_empty();
        let has_room = |r: &Request| (self.queues[r.at.bank].len() as u64) < rules.bank_queue;
        let index = self.waiting[usize::from(write)].iter().position(has_room)?;
        Some((self.move_at, Action::Move { write, index }))
    }

    fn enqueue(&mut self, write: bool, index: usize, time: u64) {
        if write {
            let batch = if self.draining > 0 { self.draining } else { self.waiting[1].len() };
            self.draining = batch - 1;
        }
        let request = self.waiting[usize::from(write)].remove(index);
        let queue = &mut self.queues[request.at.bank];
        if queue.is_empty() {
            self.active.push(request.at.bank);
        }
        queue.push(request);
        self.move_at = time + 1;
        self.command_at = self.command_at.map(|free| free.max(time + 1));
    }

    fn issue(
        &mut self,
        rules: &Rules,
        command: Command,
        at: Location,
        index: usize,
        time: u64,
    ) -> Option<bool> {
        self.banks.issue(rules, command, &at, time);
        self.served = at.bank;
        self.move_at = self.move_at.max(time);
        let other_bus = if rules.command_buses > 1 { time } else { time + 1 };
        self.command_at = self.command_at.map(|free| free.max(other_bus));
        self.command_at[usize::from(matches!(command, Command::Column { .. }))] = time + 1;
        let Command::Column { write } = command else { return None };
        self.queues[at.bank].remove(index);
        if self.queues[at.bank].is_empty() {
            self.active.retain(|&bank| bank != at.bank);
        }
        self.done = self.done.max(time + rules.column_to_data(write));
        Some(write)
    }
}
