//! Skips layers that are like earlier ones, such as all but the first blocks of a transformer.
//!
//! A row of [segments] is skipped if each has a sample of its class, and if the last is of the class of
//! the one before the row. What follows the row then starts as it would have.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tensim_isa::{Machine, Program, Unit};

use super::Run;
use super::segments::{self, Segment};
use super::spread::{Refresh, Spread};
use crate::exec::Cores;
use crate::report::{Ledger, Ticket};

/// The fewest instructions that are worth a seam in the timeline.
const LEAST_SKIPPED: u64 = 2048;
/// Samples must agree this well with the clock, over enough operations to fill a queue so many times.
const STEADY: f64 = 0.005;
const QUEUES_CHECKED: u64 = 16;

pub struct Layers {
    /// From the start of the text, as far as the scout came.
    segments: Vec<Segment>,
    classes: Vec<Class>,
    /// The places in the deepest queue.
    queue: u64,
    /// The segment that the core comes to next, and whether the one that it is in is being sampled.
    next: usize,
    is_sampling: bool,
    /// The core's clock at the start of each of the segments before that, back to the last seam.
    starts: Vec<u64>,
    /// The samples whose events are still to come, with their classes.
    pending: Vec<(Ticket, usize)>,
    /// The cycles of all the segments whose class has had a sample.
    known: f64,
    /// Among the samples of each class.
    spread: Spread,
}

#[derive(Default)]
struct Class {
    /// Its segments, and the last of them.
    count: u64,
    last: usize,
    sample: Option<Ledger>,
    /// The share of the run that the sample may stand for, and the cycles that it has stood for.
    reach: f64,
    used: f64,
}

impl Layers {
    pub fn new(program: &Program, machine: &Machine, cores: &Cores) -> Self {
        let queue =
            Unit::ALL.map(|unit| machine.pipeline(unit).queue).into_iter().fold(0, u64::max);
        let (segments, mut classes) =
            (segments::survey(program, cores, queue), Vec::<Class>::new());
        for (index, &Segment { class, .. }) in segments.iter().enumerate() {
            classes.resize_with(classes.len().max(class + 1), Class::default);
            (classes[class].count, classes[class].last) = (classes[class].count + 1, index);
        }
        let (pending, spread) = (vec![], Spread::new(Refresh::of(machine)));
        Self {
            segments,
            classes,
            queue,
            next: 1,
            is_sampling: false,
            starts: vec![],
            pending,
            known: 0.0,
            spread,
        }
    }

    /// Whether a segment ends just before `pc`.
    pub fn starts_at(&self, pc: usize) -> bool {
        self.segments.binary_search_by_key(&pc, |it| it.text.end).is_ok()
    }

    /// The core has executed `last`, and may have left a segment.
    pub fn arrive(&mut self, last: usize, run: &mut Run) {
        let left = self.segments.get(self.next - 1).filter(|it| it.text.end == run.cores.next());
        let Some(&Segment { class, .. }) = left else { return };
        if std::mem::take(&mut self.is_sampling) {
            self.pending.push((run.recorder.end_sample(last), class));
        }
        self.claim_samples(run);
        let row = self.next..self.next + self.skippable(class, run.clock() as f64);
        if !row.is_empty() && self.is_steady(class, run.clock()) && self.skip(row.clone(), run) {
            self.starts.clear();
            // The segment after a seam does not wait for its true predecessor's stores, so it is no sample.
            self.next = row.end + 1;
            return;
        }
        if let Some(next) =
            self.segments.get(self.next).filter(|it| self.classes[it.class].last > self.next)
        {
            run.recorder.begin_sample(next.text.clone(), last);
            self.is_sampling = true;
        }
        self.starts.push(run.clock());
        self.next += 1;
    }

    fn claim_samples(&mut self, run: &mut Run) {
        self.pending.retain(|&(ticket, class)| {
            let Some(sample) = run.recorder.claim(ticket) else { return true };
            let class = &mut self.classes[class];
            let cycles = sample.cycles();
            match &class.sample {
                Some(older) => self.spread.compare([older.cycles() as f64, cycles as f64], cycles),
                None => self.known += class.count as f64 * cycles as f64,
            }
            (class.reach, class.used) = (self.spread.reach(&sample), 0.0);
            class.sample = Some(sample);
            false
        });
    }

    /// How many segments from the next on can be skipped, after one of class `before`.
    fn skippable(&self, before: usize, clock: f64) -> usize {
        let (whole, mut used) = (self.known.max(clock), FxHashMap::default());
        let (mut longest, mut executed) = (0, 0);
        for (count, Segment { survey, class: number, .. }) in (1..).zip(&self.segments[self.next..])
        {
            let class = &self.classes[*number];
            let Some(sample) = &class.sample else { break };
            let used = used.entry(number).or_insert(class.used);
            (*used, executed) =
                (*used + sample.cycles() as f64, survey.executed.saturating_add(executed));
            if class.reach < 1.0 && *used > class.reach * whole {
                break;
            } else if *number == before && executed >= LEAST_SKIPPED {
                longest = count;
            }
        }
        longest
    }

    /// Whether the samples add up to what the core's clock has shown for the last segments, up to one of
    /// class `before`. They do not if segments hide behind a long instruction, or beat with a queue's depth.
    fn is_steady(&self, before: usize, clock: u64) -> bool {
        let (mut foretold, mut operations) = (0.0, 0);
        for (pair, &start) in
            self.segments[..self.next].windows(2).rev().zip(self.starts.iter().rev())
        {
            let Some(sample) = &self.classes[pair[1].class].sample else { return false };
            foretold += sample.cycles() as f64;
            operations = pair[1].survey.operations.saturating_add(operations);
            if pair[0].class == before && operations >= QUEUES_CHECKED * self.queue {
                let found = (clock - start) as f64;
                return (foretold - found).abs() <= STEADY * found;
            }
        }
        false
    }

    /// Says whether it did.
    fn skip(&mut self, row: Range<usize>, run: &mut Run) -> bool {
        let row = &self.segments[row];
        let Some((first, last)) = row.first().zip(row.last()) else { return false };
        if !run
            .cores
            .count_skipped(row.iter().map(|it| it.survey.executed).fold(0, u64::saturating_add))
        {
            return false;
        }
        let samples = row.iter().filter_map(|it| self.classes[it.class].sample.as_ref());
        let ledger = run.recorder.copy(first.text.start..last.text.end, samples);
        run.count(ledger);
        for Segment { text, survey, class } in row {
            let class = &mut self.classes[*class];
            class.used += class.sample.as_ref().map_or(0.0, |it| it.cycles() as f64);
            run.cores.skip_to(text.end, &survey.changes);
        }
        true
    }
}
