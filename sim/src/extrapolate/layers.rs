//! Skips layers that are like earlier ones, such as all but the first blocks of a transformer.
//!
//! The text is cut into *segments* wherever a layer ends and no jump crosses. Two segments are of one
//! *class* if they do the same work, and so do the segments that may still be in the queues when they
//! start. A row of segments is skipped if each has a sample of its class, and if the last is of the
//! class of the one before the row. What follows the row then starts as it would have.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tensim_isa::{Machine, Program, Unit};

use super::Run;
use super::spread::{Refresh, Spread};
use crate::exec::Cores;
use crate::exec::scout::Survey;
use crate::report::{Ledger, Ticket, layer_of};

/// The most instructions that the scout executes to survey a program.
const SCOUTING: u64 = 1 << 24;
/// A survey costs about a fifth of what timing does, so it pays if one part in so many can be skipped.
const LEAST_REPEATED: usize = 4;
/// The fewest instructions that are worth a seam in the timeline.
const LEAST_SKIPPED: u64 = 2048;
/// Samples must agree this well with the clock, over enough operations to fill a queue so many times.
const STEADY: f64 = 0.005;
const QUEUES_CHECKED: u64 = 16;
/// The most segments before one that count towards its class.
const LONGEST_CONTEXT: usize = 32;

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

struct Segment {
    text: Range<usize>,
    survey: Survey,
    class: usize,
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
        let mut texts = Vec::from_iter(cut(program).into_iter().map(|it| (look(program, &it), it)));
        texts.truncate(worth_a_survey(&texts));

        let queue =
            Unit::ALL.map(|unit| machine.pipeline(unit).queue).into_iter().fold(0, u64::max);
        let (mut scout, mut numbers) = (cores.scout(SCOUTING), FxHashMap::default());
        let (mut segments, mut classes) = (Vec::<Segment>::new(), Vec::<Class>::new());
        for (look, text) in texts {
            let Some(mut survey) = scout.survey(text.start..=text.end - 1) else { break };
            survey.fingerprint ^= look;
            let class = *numbers.entry(key(&survey, &segments, 2 * queue)).or_insert(classes.len());
            classes.resize_with(classes.len().max(class + 1), Class::default);
            (classes[class].count, classes[class].last) =
                (classes[class].count + 1, segments.len());
            segments.push(Segment { text, survey, class });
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

/// The segments of a program that says how much work it has. Any other has that measured as it runs.
fn cut(program: &Program) -> Vec<Range<usize>> {
    let len = if program.workload.is_some() { program.code.len() } else { 0 };
    // How many more jumps cross the place before each instruction than the place before that.
    let mut crossing = vec![0; len + 2];
    for (pc, instr) in program.code[..len].iter().enumerate() {
        let Some(target) = instr.target().map(|it| it.0 as usize) else { continue };
        let crossed = if target <= pc { target + 1..pc + 1 } else { pc + 1..target };
        crossing[crossed.start] += 1;
        crossing[crossed.end] -= 1;
    }
    let (mut segments, mut start, mut jumps) = (Vec::new(), 0, 0);
    for pc in 1..len {
        jumps += crossing[pc];
        if jumps == 0 && layer_of(program, pc) != layer_of(program, pc - 1) {
            segments.push(std::mem::replace(&mut start, pc)..pc);
        }
    }
    segments
}

/// How many of the segments with these looks to survey: none unless a good part of the text comes for a
/// third time after the same segment, since the first two times are mostly timed.
fn worth_a_survey(texts: &[(u64, Range<usize>)]) -> usize {
    let (mut times, mut repeated, mut count) = (FxHashMap::<_, u64>::default(), 0, 0);
    for (index, pair) in texts.windows(2).enumerate() {
        let times = times.entry([pair[0].0, pair[1].0]).or_default();
        *times += 1;
        if *times > 2 {
            (repeated, count) = (repeated + pair[1].1.len(), index + 2);
        }
    }
    if count > 0 && repeated * LEAST_REPEATED >= texts[count - 1].1.end { count } else { 0 }
}

/// A hash of a segment's opcodes, suffixes and layers. Its operands show only as it is executed, since
/// like layers may use other registers.
fn look(program: &Program, text: &Range<usize>) -> u64 {
    let (mut hasher, first) = (DefaultHasher::new(), layer_of(program, text.start));
    for (pc, instr) in text.clone().zip(&program.code[text.clone()]) {
        let (row, layer) = (instr.row(), layer_of(program, pc).wrapping_sub(first));
        let mut fields = if row.unit.is_some() { instr.fields() } else { vec![] };
        fields.truncate(row.suffixes.len());
        hasher.write_u64(FxBuildHasher.hash_one((row.opcode, layer, fields)));
    }
    hasher.finish()
}

/// A hash of a segment and of those before it, back for so many `operations`, with what it reads of their stores.
fn key(survey: &Survey, before: &[Segment], mut operations: u64) -> u64 {
    let context = before.iter().rev().take(LONGEST_CONTEXT).map(|it| &it.survey);
    let context = context.take_while(|earlier| {
        let is_near = operations > 0;
        operations = operations.saturating_sub(earlier.operations);
        is_near
    });
    let mut hasher = DefaultHasher::new();
    for earlier in [survey].into_iter().chain(context) {
        (earlier.fingerprint, earlier.executed).hash(&mut hasher);
        survey.touches.reads_from(&earlier.touches).for_each(|it| it.hash(&mut hasher));
    }
    hasher.finish()
}
