//! Cuts a program into *segments*, wherever a layer ends and no jump crosses, and finds those that are alike.
//!
//! Two segments are of one *class* if they do the same work, and so do the segments that may still be in
//! the queues when they start.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tensim_isa::Program;

use crate::exec::Cores;
use crate::exec::scout::Survey;
use crate::report::layer_of;

/// The most instructions that the scout executes to survey a program.
const SCOUTING: u64 = 1 << 24;
/// A survey costs about a fifth of what timing does, so it pays if one part in so many can be skipped.
const LEAST_REPEATED: usize = 4;
/// The most segments before one that count towards its class.
const LONGEST_CONTEXT: usize = 32;

pub struct Segment {
    pub text: Range<usize>,
    pub survey: Survey,
    /// Classes are numbered from 0, in the order of their first segments.
    pub class: usize,
}

/// From the start of the text, as far as the scout comes and any are alike. `queue` is the most places in a queue.
pub fn survey(program: &Program, cores: &Cores, queue: u64) -> Vec<Segment> {
    let mut texts = Vec::from_iter(cut(program).into_iter().map(|it| (look(program, &it), it)));
    texts.truncate(worth_a_survey(&texts));
    let (mut scout, mut classes, mut segments) =
        (cores.scout(SCOUTING), FxHashMap::default(), vec![]);
    for (look, text) in texts {
        let Some(mut survey) = scout.survey(text.start..=text.end - 1) else { break };
        survey.fingerprint ^= look;
        let new = classes.len();
        let class = *classes.entry(key(&survey, &segments, 2 * queue)).or_insert(new);
        segments.push(Segment { text, survey, class });
    }
    segments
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
    for (pc, more) in (1..len).zip(&crossing[1..]) {
        jumps += more;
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
