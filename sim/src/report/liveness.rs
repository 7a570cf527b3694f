//! The most bytes of a core's scratchpads that are live at once.
//!
//! A byte is live from when the instruction that writes it is ready until the last one that reads
//! that value retires. Those are simulated times, so a tile that is loaded ahead counts while it waits.
//!
//! Nobody knows which read is the last until the next write. So each byte keeps the time up to which
//! it has been counted, and a read counts it on from there. A write skips the time in between.

use std::collections::VecDeque;
use std::ops::Range;

use tensim_isa::op::Use;
use tensim_isa::{Descriptor, Memory, Op};

use super::piecewise::Piecewise;
use crate::timing::Execution;

/// The most ranges of addresses that are told apart. Beyond that, neighbours share the later of
/// their times, which can only lower the peak.
const MAX_RANGES: usize = 1024;
/// How many new points of time are kept before the past is folded again.
const HISTORY: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// It needs what the bytes hold: a source, an accumulator, or a table in which rows are picked.
    Read,
    Write,
    /// A write with gaps, such as of some columns. What was written there and not yet read stays live,
    /// since it may be the columns before.
    Interleave,
}

/// An operand of an instruction whose times are not known yet.
struct Touch {
    seq: u64,
    is_scalar: bool,
    memory: Memory,
    span: Range<u64>,
    effect: Effect,
}

/// One core's fold.
#[derive(Default)]
pub(super) struct Liveness {
    /// In program order.
    untimed: VecDeque<Touch>,
    /// In the order of [`Memory::ALL`].
    scratchpads: [Scratchpad; Memory::ALL.len()],
    /// No instruction that is yet to be counted starts before this.
    now: u64,
}

impl Liveness {
    /// Notes the tensor instruction that has `seq` others before it.
    pub fn operation(&mut self, seq: u64, op: &Op) {
        for Use { access, tensor, picks, .. } in op.uses() {
            self.note(seq, false, tensor, access.reads() || picks.is_some());
        }
    }

    /// The same for a scalar `load` or `store`.
    pub fn access(&mut self, seq: u64, place: &Descriptor, write: bool) {
        self.note(seq, true, place, !write);
    }

    #[inline]
    fn note(&mut self, seq: u64, is_scalar: bool, tensor: &Descriptor, reads: bool) {
        if tensor.memory == Memory::Dram {
            return;
        }
        let span = tensor.span();
        let effect = match reads {
            true => Effect::Read,
            false if tensor.bytes() < span.end - span.start => Effect::Interleave,
            false => Effect::Write,
        };
        self.untimed.push_back(Touch { seq, is_scalar, memory: tensor.memory, span, effect });
    }

    pub fn executed(&mut self, execution: &Execution) {
        self.now = self.now.max(execution.issue);
        let during = execution.ready().max(self.now)..execution.retire;
        let operands = self.untimed.iter().take_while(|it| it.seq == execution.seq).count();
        // The destination comes first among them, and may lie over a source.
        for touch in self.untimed.drain(..operands).rev() {
            self.scratchpads[touch.memory as usize].count(&touch, during.clone(), self.now);
        }
    }

    /// Counts the scalar accesses that have no untimed instruction before them. They have no events,
    /// so `clock` tells when the core reached the instruction with a `seq`.
    #[inline]
    pub fn catch_up(&mut self, clock: impl Fn(u64) -> u64) {
        while let Some(touch) = self.untimed.front().filter(|it| it.is_scalar) {
            self.now = self.now.max(clock(touch.seq));
            let during = self.now..self.now.saturating_add(1);
            self.scratchpads[touch.memory as usize].count(touch, during, self.now);
            self.untimed.pop_front();
        }
    }

    pub fn peak_bytes(&self, memory: Memory) -> u64 {
        let live = self.scratchpads[memory as usize].live.pieces();
        live.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0)
    }
}

/// What is known of a byte. One that nothing has written holds the zero of cycle 0.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct LastUse {
    counted_until: u64,
    is_unread: bool,
}

#[derive(Default)]
struct Scratchpad {
    by_address: Piecewise<LastUse>,
    /// The bytes that are live, by time. In the past, a piece may stand for the most of several.
    live: Piecewise<u64>,
    /// How many pieces of `live` were left when the past was last folded.
    folded: usize,
}

impl Scratchpad {
    fn count(&mut self, Touch { span, effect, .. }: &Touch, during: Range<u64>, now: u64) {
        let touched = self.by_address.update(span.clone(), |bytes, last| {
            let lives_on =
                *effect == Effect::Read || *effect == Effect::Interleave && last.is_unread;
            let from = last.counted_until.max(if lives_on { 0 } else { during.start });
            if from < during.end {
                self.live.update(from..during.end, |_, live| *live += bytes);
                last.counted_until = during.end;
            }
            last.is_unread = *effect != Effect::Read;
        });
        self.by_address.join(touched, |left, (_, right)| (left == right).then_some(left));
        if self.by_address.pieces().len() > MAX_RANGES {
            self.coarsen();
        }
        if self.live.pieces().len() > 2 * self.folded + HISTORY {
            self.fold_past(now);
        }
    }

    /// Joins the ranges of addresses in pairs.
    #[cold]
    fn coarsen(&mut self) {
        let mut is_second = false;
        self.by_address.join(0..self.by_address.pieces().len(), |left, (_, right)| {
            is_second = !is_second;
            is_second.then(|| std::cmp::max_by_key(left, right, |it| it.counted_until))
        });
    }

    /// Before `now`, counting can go on only from a time at which some byte's stopped. All the pieces
    /// between two such times will rise together, so only the highest of them matters.
    fn fold_past(&mut self, now: u64) {
        let uses = self.by_address.pieces().iter();
        let mut stops = Vec::from_iter(uses.map(|(_, last)| last.counted_until));
        stops.sort_unstable();
        let past = self.live.pieces().partition_point(|&(start, _)| start <= now) - 1;
        self.live.join(0..past, |before, (start, bytes)| {
            stops.binary_search(&start).is_err().then(|| before.max(bytes))
        });
        self.folded = self.live.pieces().len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn touch(span: Range<u64>, effect: Effect) -> Touch {
        Touch { seq: 0, is_scalar: false, memory: Memory::NBin, span, effect }
    }

    #[test]
    fn the_peak_is_that_of_marking_every_byte_in_every_cycle() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..100 {
            let (mut scratchpad, mut now) = (Scratchpad::default(), 0);
            // For each byte, when its value was written, and when its last user retired.
            let mut values = [(0, 0); 96];
            let mut is_live = vec![[false; 96]; 8000];
            for _ in 0..300 {
                now += rng.u64(..12);
                let (start, len) = (rng.usize(..80), rng.usize(..16));
                let effect = if rng.u8(..4) == 0 { Effect::Read } else { Effect::Write };
                // The scoreboard keeps a write behind the users of what it overwrites.
                let free = values[start..start + len].iter().map(|it| it.1).fold(now, u64::max);
                let during = free..free + rng.u64(1..12);
                for (byte, (written, used)) in values.iter_mut().enumerate().skip(start).take(len) {
                    *written = if effect == Effect::Write { during.start } else { *written };
                    *used = during.end;
                    (*written..*used).for_each(|cycle| is_live[cycle as usize][byte] = true);
                }
                scratchpad.count(&touch(start as u64..(start + len) as u64, effect), during, now);
            }
            let live = is_live.iter().map(|bytes| bytes.iter().filter(|&&it| it).count() as u64);
            assert_eq!(scratchpad.live.pieces().iter().map(|it| it.1).max(), live.max());
        }
    }

    #[test]
    fn a_long_run_over_many_addresses_keeps_little() {
        let mut scratchpad = Scratchpad::default();
        for now in 0..100_000 {
            scratchpad.count(&touch(4 * now..4 * now + 4, Effect::Write), now..now + 1, now);
            assert!(scratchpad.by_address.pieces().len() <= MAX_RANGES);
            assert!(scratchpad.live.pieces().len() <= 3 * MAX_RANGES);
        }
        scratchpad.count(&touch(0..400_000, Effect::Read), 100_000..100_001, 100_000);
        assert_eq!(scratchpad.live.pieces().iter().map(|it| it.1).max(), Some(400_000));
    }
}
