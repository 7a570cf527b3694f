//! Runs ahead of a core, without values or timing, to prove what repeats.
//!
//! The scout executes a copy of the core's registers. In each loop it measures how far one period
//! moves them, and executes the next period with those [slopes](slopes). If that moves them just as
//! far, then by induction all the periods that pass its guards take the same path, with the same
//! operations on the same scratchpad addresses, and none faults. It then skips them itself, so its
//! cost follows a nest's text and not its trips.

mod operation;
mod slopes;
mod touches;

use std::hash::{DefaultHasher, Hasher};
use std::ops::RangeInclusive;

use tensim_isa::instr::Value;
use tensim_isa::{BinaryOp, Instr, Machine, Number, Program};

use self::slopes::{DEPTH, Slopes};
pub use self::touches::Touches;
use super::fence::Fences;
use super::registers::{Changes, RegisterFile, Stride};
use super::scalar::Flow;

/// A loop of more instructions than this is taken to be endless, and is left to meet the limit.
const ENDLESS: u64 = 1 << 58;
/// An inner loop is only executed for its first so many instructions, since most end by then.
const LEAST_EXECUTED: u64 = 512;
/// The most trips in a period.
const LONGEST_PERIOD: u64 = 48;
/// The periods in which a loop may fail to repeat before the scout turns back.
const ATTEMPTS: u64 = 3;

/// The instructions from a loop's head to the jump that goes back there.
pub type LoopText = RangeInclusive<usize>;

/// After `lead` more periods, a loop repeats itself for so many `periods`.
pub struct Repetition {
    /// The trips in a period, and its instructions.
    pub trips: u64,
    pub executed: u64,
    pub lead: u64,
    pub periods: u64,
    pub stride: Stride,
    pub touches: Touches,
}

/// What a stretch of the program does.
pub struct Survey {
    /// Of its path, its operations and their addresses. Those in DRAM count from where each
    /// instruction goes first.
    pub fingerprint: u64,
    pub executed: u64,
    pub operations: u64,
    pub touches: Touches,
    pub changes: Changes,
}

/// A loop that the scout is in.
struct Frame {
    text: LoopText,
    /// The scout's budget at its first jump back.
    entered: u64,
    /// `None` until the loop has gone on for long enough to be worth a proof.
    period: Option<Box<Period>>,
}

/// The present period of a loop.
struct Period {
    trips: u64,
    trips_left: u64,
    /// At its start.
    registers: RegisterFile,
    slopes: Slopes,
    counts: [u64; 2],
    /// How far the period before moved the registers.
    guess: Option<Stride>,
}

pub struct Scout<'a> {
    program: &'a Program,
    machine: &'a Machine,
    fences: &'a Fences<'a>,
    /// Addresses that are this many bytes apart cost DRAM the same.
    alignment: u64,
    registers: RegisterFile,
    next: usize,
    /// The instructions that it may yet execute.
    budget: u64,
    /// Of instructions and of tensor operations, with those that were skipped.
    counts: [u64; 2],
    frames: Vec<Frame>,
    /// How many of them have a period.
    followed: usize,
    slopes: Slopes,
    touches: Touches,
    fingerprint: DefaultHasher,
}

impl<'a> Scout<'a> {
    pub(super) fn new(
        (program, machine, fences): (&'a Program, &'a Machine, &'a Fences<'a>),
        registers: RegisterFile,
        next: usize,
        budget: u64,
    ) -> Self {
        let alignment = machine.dram.part().map_or(1, |part| part.burst_bytes);
        let (counts, frames, followed, touches, fingerprint) = Default::default();
        let slopes = Slopes::new();
        Self {
            program,
            machine,
            fences,
            alignment,
            registers,
            next,
            budget,
            counts,
            frames,
            followed,
            slopes,
            touches,
            fingerprint,
        }
    }

    /// From the head of a loop. `None` if it ends soon, or does not repeat.
    pub fn repetition(mut self, text: LoopText) -> Option<Repetition> {
        let period = Some(self.first_period(&text));
        self.frames.push(Frame { text: text.clone(), entered: self.budget, period });
        for lead in 0..ATTEMPTS {
            loop {
                match self.step(&text)? {
                    Some(0) => break,
                    Some(level) => self.skip(level)?,
                    None => {}
                }
            }
            let touches = std::mem::take(&mut self.touches);
            let Some((mut periods, [executed, _])) = self.end_period(0) else { continue };
            while periods > 0 && touches.cross_within(periods) {
                periods /= 2;
            }
            let Period { trips, guess, .. } = *self.frames.swap_remove(0).period?;
            return Some(Repetition { trips, executed, lead, periods, stride: guess?, touches });
        }
        None
    }

    /// Goes on until it has left `text` by its end. `None` if it cannot tell what happens there.
    pub fn survey(&mut self, text: RangeInclusive<usize>) -> Option<Survey> {
        let before = self.registers.clone();
        while self.next != text.end() + 1 {
            if let Some(level) = self.step(&text)? {
                self.skip(level)?;
            }
        }
        self.leave(|_| true);
        let [executed, operations] = std::mem::take(&mut self.counts);
        Some(Survey {
            fingerprint: std::mem::take(&mut self.fingerprint).finish(),
            executed,
            operations,
            touches: std::mem::take(&mut self.touches),
            changes: self.registers.changes_since(&before),
        })
    }

    /// Executes an instruction within `text`, and gives the level of the loop whose period it ends.
    #[inline]
    fn step(&mut self, text: &LoopText) -> Option<Option<usize>> {
        let pc = Some(self.next).filter(|pc| text.contains(pc))?;
        let instr = &self.program.code[pc];
        (self.next, self.budget) = (pc + 1, self.budget.checked_sub(1)?);
        self.counts[0] += 1;
        self.leave(|frame| !frame.text.contains(&pc));
        if self.followed > 0 {
            self.slopes.follow(instr, &self.registers);
        }
        match self.registers.execute(instr).ok()? {
            Flow::Next => {}
            Flow::Other if matches!(instr, Instr::Sync {}) => {}
            Flow::Other => self.operation(pc - text.start(), instr)?,
            Flow::Jump(target) => {
                self.next = target.0 as usize;
                self.fingerprint
                    .write_usize((pc - text.start()) << 32 ^ self.next.wrapping_sub(pc));
                if self.next <= pc {
                    return text.contains(&self.next).then(|| self.go_round(self.next..=pc));
                }
            }
        }
        Some(None)
    }

    fn go_round(&mut self, text: LoopText) -> Option<usize> {
        self.leave(|frame| frame.text.start() > text.start());
        let level = self.frames.len().saturating_sub(1);
        match self.frames.last_mut().filter(|frame| frame.text == text) {
            Some(Frame { period: Some(period), .. }) => {
                period.trips_left -= 1;
                return (period.trips_left == 0).then_some(level);
            }
            Some(frame) if frame.entered - self.budget < LEAST_EXECUTED || level >= DEPTH => {}
            Some(_) => self.frames[level].period = Some(self.first_period(&text)),
            None => self.frames.push(Frame { text, entered: self.budget, period: None }),
        }
        None
    }

    #[inline]
    fn leave(&mut self, is_left: impl Fn(&Frame) -> bool) {
        while let Some(frame) = self.frames.pop_if(|frame| is_left(frame)) {
            if frame.period.is_some() {
                self.followed -= 1;
                self.slopes.assume(self.frames.len(), &Stride::NONE);
            }
        }
    }

    fn first_period(&mut self, text: &LoopText) -> Box<Period> {
        self.followed += 1;
        let (trips, counts) = (period(&self.program.code[text.clone()]), self.counts);
        let (registers, slopes) = (self.registers.clone(), self.slopes.clone());
        Box::new(Period { trips, trips_left: trips, registers, slopes, counts, guess: None })
    }

    /// Starts the next period. If several from there on are proven to be like the last, it says how
    /// many, and gives the counts of each.
    fn end_period(&mut self, level: usize) -> Option<(u64, [u64; 2])> {
        let (period, periods) = (self.frames[level].period.as_mut()?, self.slopes.periods[level]);
        let stride = self.registers.stride_since(&period.registers);
        let counts = [0, 1].map(|which| self.counts[which] - period.counts[which]);
        let is_proven = stride.is_some()
            && stride == period.guess
            && self.slopes.agree_with(&period.slopes, level + 1)
            && periods > 1
            && periods.saturating_mul(counts[0]) < ENDLESS;
        self.slopes.assume(level, stride.as_ref().unwrap_or(&Stride::NONE));
        period.registers.clone_from(&self.registers);
        period.slopes.clone_from(&self.slopes);
        (period.trips_left, period.counts, period.guess) = (period.trips, self.counts, stride);
        is_proven.then_some((periods, counts))
    }

    /// Ends a period, and skips those that are proven to be like it. `None` if that makes too many.
    fn skip(&mut self, level: usize) -> Option<()> {
        let Some((periods, counts)) = self.end_period(level) else { return Some(()) };
        // The last of them is executed, so that the loops around it meet its guards too.
        let (period, periods) = (self.frames[level].period.as_mut()?, periods - 1);
        self.registers.advance(period.guess.as_ref()?, periods);
        self.counts = [0, 1].map(|which| self.counts[which] + counts[which] * periods);
        period.registers.clone_from(&self.registers);
        period.counts = self.counts;
        self.fingerprint.write_u64(periods);
        (self.counts[0] < ENDLESS).then_some(())
    }
}

/// The trips after which a loop's buffers are likely to have all taken their turns. It is only a guess,
/// and a wrong one leaves the loop unproven.
fn period(text: &[Instr]) -> u64 {
    let moduli = text.iter().filter_map(|instr| match *instr {
        Instr::Scalar { op, b: Value::Imm(Number::Int(by @ 1..=16)), .. } => match op {
            BinaryOp::Div | BinaryOp::Rem => Some(by as u64),
            BinaryOp::And => Some(by as u64 + 1),
            _ => None,
        },
        _ => None,
    });
    moduli.fold(2, |period, modulus| {
        let mut multiples = (period..=LONGEST_PERIOD).step_by(period as usize);
        multiples.find(|it| it.is_multiple_of(modulus)).unwrap_or(period)
    })
}
