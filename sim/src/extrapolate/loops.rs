//! Skips trips of a loop that has settled into a steady state.
//!
//! A loop goes in rounds. It *settles* after its start or a skip, is *sampled*, and is timed once more
//! as a *check*. Then the sample stands for the next trips: for all that are left if every round has
//! gone at the same rate, and for fewer the more the rates differ.

use tensim_isa::Machine;

use super::{Run, reach};
use crate::exec::scout::{LoopText, Repetition};
use crate::report::Ticket;

/// A loop is left alone until so many of its instructions have been timed.
const LEAST_TIMED: u64 = 4096;
/// The scout may execute this many times as much as the loop has had timed.
const SCOUTING: u64 = 8;
/// A sample has at least so many timed instructions, and so many of DRAM's periods of refresh.
const SAMPLE_INSTRUCTIONS: u64 = 1024;
const SAMPLE_REFRESHES: u64 = 8;
/// Settling takes this many times less.
const SETTLING: u64 = 4;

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
    /// The cycles of a step in each sample and check.
    rates: Vec<f64>,
}

#[derive(Clone, Copy)]
enum Phase {
    Settle,
    Sample,
    Check { ticket: Ticket, steps: u64 },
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
            return self.nest.push(Loop {
                text,
                entered: timed,
                next_try: timed + LEAST_TIMED,
                steady: None,
            });
        };
        if let Some(steady) = &mut this.steady {
            if !steady.end_trip(self.machine, &text, run) {
                (this.steady, this.next_try) = (None, timed + LEAST_TIMED);
            }
        } else if timed >= this.next_try {
            let spent = timed - this.entered;
            let repetition = run.cores.scout(SCOUTING * spent).repetition(text);
            this.steady = repetition.and_then(|it| Steady::new(self.machine, it, run));
            this.next_try = timed + spent;
        }
    }
}

impl Steady {
    fn new(machine: &Machine, repetition: Repetition, run: &Run) -> Option<Box<Self>> {
        let part = machine.dram.part().filter(|_| repetition.touches.slopes().next().is_some());
        let burst = part.map_or(1, |part| part.burst_bytes);
        let slopes = repetition.touches.slopes().fold(burst, |all, slope| all | slope as u64);
        let periods_per_step = burst >> slopes.trailing_zeros();
        let refresh = part.map_or(0, |it| it.trefi.saturating_mul(machine.clock.0) / it.clock().0);
        // The period that proved it is not among them. So the last that is proven is always timed.
        let steps = Some(repetition.periods / periods_per_step).filter(|&steps| steps > 2)?;
        Some(Box::new(Self {
            periods_per_step,
            steps,
            steps_left: steps,
            trips_left: repetition.lead * repetition.trips,
            repetition,
            least: [SAMPLE_INSTRUCTIONS, SAMPLE_REFRESHES * refresh],
            phase: Phase::Settle,
            since: [steps, run.recorder.timed(), run.clock()],
            rates: Vec::new(),
        }))
    }

    /// Says whether the next trip is proven too.
    fn end_trip(&mut self, machine: &Machine, text: &LoopText, run: &mut Run) -> bool {
        self.trips_left -= 1;
        if self.trips_left > 0 {
            return true;
        }
        if let Some(phase) = self.next_phase(machine, text, run) {
            (self.phase, self.since) =
                (phase, [self.steps_left, run.recorder.timed(), run.clock()]);
        }
        if self.steps_left == 0 {
            match self.phase {
                Phase::Settle => {}
                Phase::Sample => {
                    let ticket = run.recorder.end_sample(*text.end());
                    run.recorder.give_up(ticket);
                }
                Phase::Check { ticket, .. } => run.recorder.give_up(ticket),
            }
            return false;
        }
        self.steps_left -= 1;
        self.trips_left = self.periods_per_step * self.repetition.trips;
        true
    }

    /// Between two steps: the phase that starts here, if one does.
    fn next_phase(&mut self, machine: &Machine, text: &LoopText, run: &mut Run) -> Option<Phase> {
        let [left, timed, clock] = self.since;
        let spent = [run.recorder.timed() - timed, run.clock() - clock];
        let times = if matches!(self.phase, Phase::Settle) { SETTLING } else { 1 };
        if spent.into_iter().zip(self.least).any(|(spent, least)| spent < least / times) {
            return None;
        }
        let taken = left - self.steps_left;
        match self.phase {
            Phase::Settle => {}
            Phase::Sample => {
                let ticket = run.recorder.end_sample(*text.end());
                return Some(Phase::Check { ticket, steps: taken });
            }
            Phase::Check { ticket, steps } => {
                let sample = run.recorder.claim(ticket)?;
                debug_assert_eq!(
                    sample.executed(),
                    steps * self.periods_per_step * self.repetition.executed
                );
                // The first is by the last retirement, and the second by the core. They differ while
                // a queue fills or drains.
                self.rates.push(sample.cycles() as f64 / steps as f64);
                self.rates.push(spent[1] as f64 / taken as f64);
                let reach = reach(machine, &sample, variance(&self.rates)) * self.steps as f64;
                let times = ((reach * self.dither()) as u64).min(self.steps_left) / steps;
                if times > 0 && run.repeat(sample, times) {
                    let periods = times * steps * self.periods_per_step;
                    run.cores.skip_periods(&self.repetition.stride, periods);
                    self.steps_left -= times * steps;
                    return Some(Phase::Settle);
                }
                // Longer samples vary less.
                self.least = spent.map(|spent| spent.saturating_mul(2));
                self.rates.clear();
            }
        }
        run.recorder.begin_sample(*text.start()..text.end() + 1, *text.end());
        Some(Phase::Sample)
    }

    /// From 1 to 1.5, and never the same twice, so that samples cannot fall in step with DRAM's banks.
    fn dither(&self) -> f64 {
        const GOLDEN: f64 = 0.618_033_988_749_895;
        1.0 + ((self.rates.len() / 2) as f64 * GOLDEN).fract() / 2.0
    }
}

/// Relative to the square of their mean.
fn variance(rates: &[f64]) -> f64 {
    let count = rates.len() as f64;
    let mean = (rates.iter().sum::<f64>() / count).max(f64::MIN_POSITIVE);
    let deviations = rates.iter().map(|rate| (rate - mean) / mean);
    deviations.map(|it| it * it).sum::<f64>() / (count - 1.0)
}
