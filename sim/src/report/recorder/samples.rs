//! Samples stretches of a run on one core, and counts them again for stretches that are not timed.
//!
//! The timeline never learns of those: it sees a shorter program. Their cycles are added to its own.

use std::ops::Range;

use tensim_isa::Unit;

use super::{Ledger, Recorder, Ticket, layer_of};
use crate::report::MAX_CYCLES;
use crate::report::footprint::Footprint;
use crate::report::tally::add;

impl Recorder<'_> {
    /// The instructions that have been timed.
    pub fn timed(&self) -> u64 {
        self.cores[0].seq
    }

    /// The cycles that the timeline lacks.
    pub fn extrapolated(&self) -> u64 {
        self.extrapolated
    }

    /// See [`Footprint::remembered`].
    pub fn remembered(&self) -> usize {
        self.footprint.as_ref().map_or(0, Footprint::remembered)
    }

    /// Starts a sample that keeps to `text`. The core has just executed `last`.
    pub fn begin_sample(&mut self, text: Range<usize>, last: usize) {
        self.books.open(text, self.timed(), layer_of(self.program, last));
    }

    pub fn end_sample(&mut self, last: usize) -> Ticket {
        self.books.close(self.timed(), layer_of(self.program, last))
    }

    /// `None` while some of its events are still to come.
    pub fn claim(&mut self, ticket: Ticket) -> Option<Ledger> {
        self.books.claim(ticket)
    }

    pub fn give_up(&mut self, ticket: Ticket) {
        self.books.give_up(ticket);
    }

    /// Every event before that of instruction `seq` has been heard.
    #[inline]
    pub fn pass_marks(&mut self, seq: u64) {
        while let Some(mark) = self.books.mark_before(seq) {
            let (charges, ledger) = (&mut self.cores[0].charges, self.books.for_events());
            ledger.charge(charges.take(mark.seq, mark.layer));
            if let Some(path) = &mut self.path {
                ledger.critical.add(&path.take(0, charges.latest()), 1, 0);
            }
            self.books.pass_mark();
        }
    }

    /// The ledger of `text`, which is made of stretches just like the `samples`, one after another.
    pub fn copy<'l>(
        &mut self,
        text: Range<usize>,
        samples: impl Iterator<Item = &'l Ledger>,
    ) -> Ledger {
        let (mut copy, mut pc) = (Ledger::new(text.clone()), text.start);
        for sample in samples {
            let [from, to] = [sample.first, pc].map(|pc| layer_of(self.program, pc));
            copy.add(sample, 1, [pc - sample.first, to.wrapping_sub(from)]);
            self.narrow.copy_within(sample.first..sample.first + sample.by_pc.len(), pc);
            pc += sample.by_pc.len();
        }
        copy
    }

    /// Counts a stretch as if it had been timed.
    pub fn count(&mut self, mut ledger: Ledger) {
        let (core, text) = (&self.machine.core, ledger.first..ledger.first + ledger.by_pc.len());
        ledger.balance(core, layer_of(self.program, text.end - 1));
        self.books.for_steps().add(&ledger, 1, [0; 2]);
        add(&mut self.extrapolated, ledger.cycles());
        add(&mut self.extrapolated_dram, ledger.dram_busy());
        let folds = &mut self.cores[0];
        folds.effort.add(&ledger.effort, 1);

        // Such a run ends in an error.
        folds.tracker.take_if(|_| self.extrapolated > MAX_CYCLES);
        let Some(tracker) = &mut folds.tracker else { return };
        let Ledger { by_pc, effort, layer_cycles, .. } = &mut ledger;
        let busiest =
            |unit| text.clone().max_by_key(|pc| by_pc[pc - text.start].busy[unit as usize]);
        let pcs = Unit::ALL.map(|unit| busiest(unit).unwrap_or(text.start));
        let layers = text.map(|pc| (layer_of(self.program, pc), pc));
        let layers =
            layers.filter_map(|(layer, pc)| Some((layer, pc, layer_cycles.remove(&layer)?)));
        tracker.extrapolated((effort, effort.executed * core.issue), pcs, &Vec::from_iter(layers));
    }
}
