//! The banks of one channel: which rows are open, and how soon each command is legal.

use crate::timing::dram::address::Location;
use crate::timing::dram::rules::{Rules, Shared};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Precharge,
    Activate,
    Column { write: bool },
}

#[derive(Clone, Default)]
pub(super) struct Banks {
    ranks: Vec<Rank>,
    groups: Vec<Earliest>,
    banks: Vec<Bank>,
}

/// When commands may next go to some set of banks.
#[derive(Clone, Copy, Default)]
struct Earliest {
    activate: u64,
    /// For reads and for writes.
    column: [u64; 2],
}

#[derive(Clone, Copy)]
struct Rank {
    earliest: Earliest,
    /// When each of the last four activations leaves the `tfaw` window, oldest first.
    window: [u64; 4],
    refresh: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Bank {
    pub row: Option<u64>,
    pub hits: u64,
    /// The earliest activation of a closed bank, or column command to an open one.
    ready: u64,
    precharge: u64,
}

fn delay(time: &mut u64, until: u64) {
    *time = until.max(*time);
}

impl Banks {
    pub fn new(rules: &Rules) -> Self {
        let earliest = Earliest::default();
        let rank = |rank| Rank { earliest, window: [0; 4], refresh: rules.first_refresh(rank) };
        let groups = rules.ranks * rules.groups;
        Self {
            ranks: (0..rules.ranks).map(rank).collect(),
            groups: vec![earliest; groups as usize],
            banks: vec![Bank::default(); (groups * rules.banks) as usize],
        }
    }

    pub fn bank(&self, index: usize) -> &Bank {
        &self.banks[index]
    }

    pub fn earliest(&self, command: Command, at: &Location) -> u64 {
        let (rank, group, bank) =
            (&self.ranks[at.rank], &self.groups[at.group], self.bank(at.bank));
        match command {
            Command::Precharge => bank.precharge,
            Command::Activate => {
                bank.ready.max(group.activate).max(rank.earliest.activate).max(rank.window[0])
            }
            Command::Column { write } => {
                let kind = usize::from(write);
                bank.ready.max(group.column[kind]).max(rank.earliest.column[kind])
            }
        }
    }

    pub fn issue(&mut self, rules: &Rules, command: Command, at: &Location, time: u64) {
        let (group, bank) = (&mut self.groups[at.group], &mut self.banks[at.bank]);
        match command {
            Command::Precharge => (bank.row, bank.ready) = (None, time + rules.trp),
            Command::Activate => {
                let (ready, precharge) = (time + rules.trcd, time + rules.tras);
                *bank = Bank { row: Some(at.row), hits: 0, ready, precharge };
                let rank = &mut self.ranks[at.rank];
                group.activate = time + rules.trrd_l;
                rank.earliest.activate = time + rules.trrd_s;
                let [_, a, b, c] = rank.window;
                rank.window = [a, b, c, time + rules.tfaw];
            }
            Command::Column { write: wrote } => {
                bank.hits += 1;
                delay(&mut bank.precharge, time + rules.column_to_precharge(wrote));
                let hold = |earliest: &mut Earliest, shared| {
                    for (column, write) in earliest.column.iter_mut().zip([false, true]) {
                        delay(column, time + rules.column_to_column(wrote, write, shared));
                    }
                };
                hold(group, Shared::Group);
                for (index, rank) in self.ranks.iter_mut().enumerate() {
                    let shared = if index == at.rank { Shared::Rank } else { Shared::Channel };
                    hold(&mut rank.earliest, shared);
                }
            }
        }
    }

    /// Refreshes the ranks that are due by `time`.
    pub fn refresh(&mut self, rules: &Rules, time: u64) {
        let per_rank = (rules.groups * rules.banks) as usize;
        for (index, rank) in self.ranks.iter_mut().enumerate().filter(|(_, r)| r.refresh <= time) {
            let banks = &mut self.banks[index * per_rank..][..per_rank];
            let closed = |bank: &Bank| match bank.row {
                Some(_) => bank.precharge.max(rank.refresh) + rules.trp,
                None => bank.ready,
            };
            // Of the refreshes that passed while the rank was idle, only the last matters.
            let due = time - (time - rank.refresh) % rules.trefi;
            let ready = banks.iter().map(closed).fold(due, u64::max) + rules.trfc;
            banks.fill(Bank { ready, ..Bank::default() });
            rank.refresh = due + rules.trefi;
        }
    }

    pub fn next_refresh(&self) -> u64 {
        self.ranks.iter().map(|rank| rank.refresh).min().unwrap_or(u64::MAX)
    }
}
