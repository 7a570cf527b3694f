//! Skips trips of a loop that has settled into a steady state.
//!
//! A loop goes in rounds. It *settles* after its start or a skip, is *sampled*, and goes on until the
//! sample's events are in. Then the sample stands for the next trips: for all that are left if nothing
//! can change their rate, and for fewer the more the rounds differ.

use tensim_isa::Machine;

use super::Run;
use super::spread::{Refresh, Spread};
use crate::exec::scout::{LoopText, Repetition};
use crate::report::{Ledger, Ticket};

/// A loop is left alone until so many of its instructions have been timed.
const LEAST_TIMED: u64 = 4096;
/// The scout may execute this many times as much as the loop has had timed.
const SCOUTING: u64 = 8;
/// A sample has at least so many timed instructions, and so many of DRAM's periods of refresh.
const SAMPLE_INSTRUCTIONS: u64 = 1024;
const SAMPLE_REFRESHES: f64 = 4.0;
/// Settling takes this many times less.
const SETTLING: u64 = 4;
/// Samples grow longer until one agrees this well with the core's clock.
const STEADY: f64 = 0.05;

pub struct Loops<'a> {
    machine: &'a Machine,
    /// Those that the core is in, the outermost first.
    nest: Vec<Loop>,
}

struct Loop {
    text: LoopText,
    /// The instructions that had been timed at its start, and those at which the scout goes next.
    entered: u64,
    next_try: u64,
    steady: Option<Box<Steady>>,
}

/// A loop that is proven to repeat. It is taken in *steps* of whole periods, which also bring each
/// transfer back to the same place in a burst.
struct Steady {
    repetition: Repetition,
    periods_per_step: u64,
    /// All the steps, and those that are left after the present one, which has so many trips left.
    steps: u64,
    steps_left: u64,
    trips_left: u64,
    /// The least instructions and cycles of a sample.
    least: [u64; 2],
    phase: Phase,
    /// The steps that were left when the phase began, the timed instructions and the clock.
    since: [u64; 3],
    /// The transfers that the footprint remembered when the sample began.
    remembered: usize,
    rounds: u64,
    /// The cycles of a step in the last sample.
    rate: Option<f64>,
    spread: Spread,
    /// All that has been skipped. It is counted at the end, when the samples' edges have evened out.
    skipped: Ledger,
}

#[derive(Clone, Copy)]
enum Phase {
    Settle,
    Sample,
    /// For a sample of so many steps.
    Wait {
        ticket: Ticket,
        steps: u64,
    },
}

impl<'a> Loops<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, nest: Vec::new() }
    }

    /// The core has just jumped back to the head of a loop.
    pub fn go_round(&mut self, text: LoopText, run: &mut Run) {
        let is_around = |it: &Loop| it.text.contains(text.start()) && it.text.contains(text.end());
        self.nest.truncate(self.nest.iter().take_while(|it| is_around(it)).count());
        let timed = run.recorder.timed();
        let Some(this) = self.nest.last_mut().filter(|it| it.text == text) else {
            let next_try = timed + LEAST_TIMED;
            return self.nest.push(Loop { text, entered: timed, next_try, steady: None });
        };
        if let Some(steady) = this.steady.take_if(|steady| !steady.end_trip(&text, run)) {
            steady.finish(&text, run);
            this.next_try = timed + LEAST_TIMED;
        } else if this.steady.is_none() && timed >= this.next_try {
            let spent = timed - this.entered;
            let repetition = run.cores.scout(SCOUTING * spent).repetition(text.clone());
            this.steady = repetition.and_then(|it| Steady::new(self.machine, &text, it, run));
            this.next_try = timed + spent;
        }
    }
}

impl Steady {
    fn new(
        machine: &Machine,
        text: &LoopText,
        repetition: Repetition,
        run: &Run,
    ) -> Option<Box<Self>> {
        let refresh = Refresh::of(machine).filter(|_| repetition.touches.slopes().next().is_some());
        let burst = machine.dram.part().map_or(1, |part| part.burst_bytes);
        let slopes = repetition.touches.slopes().fold(burst, |all, slope| all | slope as u64);
        let periods_per_step = burst >> slopes.trailing_zeros();
        // The steps start with the period that proved the others, so the last of those is always timed.
        let steps = Some(repetition.periods / periods_per_step).filter(|&steps| steps > 2)?;
        Some(Box::new(Self {
            periods_per_step,
            steps,
            steps_left: steps,
            trips_left: repetition.lead * repetition.trips,
            repetition,
            least: [
                SAMPLE_INSTRUCTIONS,
                refresh.map_or(0, |it| (SAMPLE_REFRESHES * it.period) as u64),
            ],
            phase: Phase::Settle,
            since: [steps, run.recorder.timed(), run.clock()],
            remembered: 0,
            rounds: 0,
            rate: None,
            spread: Spread::new(refresh),
            skipped: Ledger::new(*text.start()..text.end() + 1),
        }))
    }

    /// Says whether the next trip is proven too.
    fn end_trip(&mut self, text: &LoopText, run: &mut Run) -> bool {
        self.trips_left -= 1;
        if self.trips_left > 0 {
            return true;
        }
        if let Some(phase) = self.next_phase(text, run) {
            (self.phase, self.since) =
                (phase, [self.steps_left, run.recorder.timed(), run.clock()]);
        }
        let Some(left) = self.steps_left.checked_sub(1) else { return false };
        (self.steps_left, self.trips_left) = (left, self.periods_per_step * self.repetition.trips);
        true
    }

    fn finish(self, text: &LoopText, run: &mut Run) {
        let unclaimed = match self.phase {
            Phase::Settle => None,
            Phase::Sample => Some(run.recorder.end_sample(*text.end())),
            Phase::Wait { ticket, .. } => Some(ticket),
        };
        unclaimed.into_iter().for_each(|ticket| run.recorder.give_up(ticket));
        if self.skipped.executed() > 0 {
            run.count(self.skipped);
        }
    }

    /// Between two steps: the phase that starts here, if one does.
    fn next_phase(&mut self, text: &LoopText, run: &mut Run) -> Option<Phase> {
        let [left, timed, clock] = self.since;
        let (taken, spent) =
            (left - self.steps_left, [run.recorder.timed() - timed, run.clock() - clock]);
        let has_lasted =
            |part: u64| spent.into_iter().zip(self.least).all(|(it, least)| it >= least / part);
        match self.phase {
            Phase::Settle if has_lasted(SETTLING) => {}
            Phase::Sample if has_lasted(1) => {
                return Some(Phase::Wait {
                    ticket: run.recorder.end_sample(*text.end()),
                    steps: taken,
                });
            }
            Phase::Wait { ticket, steps } if self.rate.is_some() || has_lasted(1) => {
                // A sample's cycles go by the last retirement. The first is compared with the core's
                // clock, which goes at another rate while a queue fills or drains.
                let sample = run.recorder.claim(ticket)?;
                let rate = sample.cycles() as f64 / steps as f64;
                let other = self.rate.unwrap_or(spent[1] as f64 / taken as f64);
                if self.rate.is_none() && (rate - other).abs() > STEADY * rate {
                    self.least = self.least.map(|least| least.saturating_mul(2));
                } else {
                    self.rate = Some(rate);
                    self.spread.compare([rate, other], sample.cycles());
                    if self.skip(&sample, steps, run) {
                        return Some(Phase::Settle);
                    }
                }
            }
            _ => return None,
        }
        self.remembered = run.recorder.remembered();
        run.recorder.begin_sample(*text.start()..text.end() + 1, *text.end());
        Some(Phase::Sample)
    }

    /// Lets a sample of so many `steps` stand for the next ones, and says whether it could.
    fn skip(&mut self, sample: &Ledger, steps: u64, run: &mut Run) -> bool {
        debug_assert_eq!(
            sample.executed(),
            steps * self.periods_per_step * self.repetition.executed
        );
        // Skips of uneven length keep the samples from falling in step with DRAM's banks.
        const GOLDEN: f64 = 0.618_033_988_749_895;
        let dither = 1.0 + (self.rounds as f64 * GOLDEN).fract() / 2.0;
        let reach = self.spread.reach(sample) * dither * self.steps as f64;
        let times = (reach as u64).min(self.steps_left) / steps;
        // A transfer that the footprint never saw would count again if a later loop made it too.
        let is_learning = run.recorder.remembered() > self.remembered;
        if times == 0 || is_learning || !run.cores.count_skipped(times * sample.executed()) {
            return false;
        }
        run.cores.skip_periods(&self.repetition.stride, times * steps * self.periods_per_step);
        self.skipped.add(sample, times, [0; 2]);
        (self.steps_left, self.rounds) = (self.steps_left - times * steps, self.rounds + 1);
        true
    }
}
