//! The ledger of the whole run, and within it those of the stretches that are being sampled.
//!
//! An instruction's events come later than its step, so steps and events each have their own current
//! ledger. Steps change theirs at once, and leave a *mark* at which the events will follow.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Ledger;

/// Claims the ledger of a stretch, once all its events have been heard.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(u64);

/// From the instruction that has `seq` others before it, events go to ledger `next`.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub seq: u64,
    /// Of the instruction before.
    pub layer: usize,
    next: usize,
    /// That of the stretch that ends here, if one does.
    ends: Option<Ticket>,
}

pub(super) struct Books {
    /// The first is the whole run's. A finished one leaves its place `free`.
    ledgers: Vec<Ledger>,
    free: Vec<usize>,
    /// The one for steps, and those that it lies in.
    stepping: usize,
    around: Vec<usize>,
    hearing: usize,
    marks: VecDeque<Mark>,
    tickets: u64,
    /// Those that somebody may yet claim. `None` until they are finished.
    kept: FxHashMap<Ticket, Option<Ledger>>,
}

impl Books {
    pub fn new(text: Range<usize>) -> Self {
        let (free, stepping, around, hearing, marks, tickets, kept) = Default::default();
        let ledgers = vec![Ledger::new(text)];
        Self { ledgers, free, stepping, around, hearing, marks, tickets, kept }
    }

    pub fn whole(&self) -> &Ledger {
        &self.ledgers[0]
    }

    #[inline]
    pub fn for_steps(&mut self) -> &mut Ledger {
        &mut self.ledgers[self.stepping]
    }

    #[inline]
    pub fn for_events(&mut self) -> &mut Ledger {
        &mut self.ledgers[self.hearing]
    }

    /// Starts a stretch that keeps to `text`, at instruction `seq`.
    pub fn open(&mut self, text: Range<usize>, seq: u64, layer: usize) {
        let next = self.free.pop().unwrap_or_else(|| {
            self.ledgers.push(Ledger::default());
            self.ledgers.len() - 1
        });
        self.ledgers[next] = Ledger::new(text);
        self.around.push(std::mem::replace(&mut self.stepping, next));
        self.marks.push_back(Mark { seq, layer, next, ends: None });
    }

    /// Ends the stretch that was opened last.
    pub fn close(&mut self, seq: u64, layer: usize) -> Ticket {
        self.stepping = self.around.pop().expect("a stretch is open");
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        self.marks.push_back(Mark { seq, layer, next: self.stepping, ends: Some(ticket) });
        self.kept.insert(ticket, None);
        ticket
    }

    /// The next mark, if the event of instruction `seq` lies beyond it.
    #[inline]
    pub fn mark_before(&self, seq: u64) -> Option<Mark> {
        self.marks.front().filter(|mark| mark.seq <= seq).copied()
    }

    /// Takes the events past the next mark. A ledger that ends there joins the one around it.
    pub fn pass_mark(&mut self) {
        let Some(Mark { next, ends, .. }) = self.marks.pop_front() else { return };
        let left = std::mem::replace(&mut self.hearing, next);
        if let Some(ticket) = ends {
            let ledger = std::mem::take(&mut self.ledgers[left]);
            self.free.push(left);
            self.ledgers[next].add(&ledger, 1, [0; 2]);
            self.kept.entry(ticket).and_modify(|place| *place = Some(ledger));
        }
    }

    /// A ticket is good until it has given its ledger, or is given up.
    pub fn claim(&mut self, ticket: Ticket) -> Option<Ledger> {
        let ledger = self.kept.get_mut(&ticket)?.take()?;
        self.give_up(ticket);
        Some(ledger)
    }

    pub fn give_up(&mut self, ticket: Ticket) {
        self.kept.remove(&ticket);
    }
}
