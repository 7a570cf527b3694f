//! How far stretches of the same work differ in their cycles, and so how much one of them may stand for.
//!
//! Samples that vary by σ, and each stand for a share `s` of a whole, leave an error of σ√s in it.

use tensim_isa::Machine;

use crate::report::Ledger;

/// The standard error that the samples of a loop, or of all layers, may leave together.
const TOLERANCE: f64 = 0.002;
/// A sample may stand for this much, however wrong it is. Otherwise one tiny layer would hold up a block.
const NEGLIGIBLE: f64 = 0.0005;
/// The σ of stretches that are bound by DRAM, until samples have shown otherwise. Transfers that
/// move at different rates meet in the same banks now and then, which a few samples may all miss.
const UNSEEN: f64 = 0.025;
/// So many of DRAM's periods of refresh weigh as much as that guess, but no one sample over twice as much.
const EVIDENCE: f64 = 64.0;

/// DRAM's refresh, in machine cycles.
#[derive(Clone, Copy)]
pub struct Refresh {
    pub period: f64,
    length: f64,
}

impl Refresh {
    /// `None` for the ideal device, on which the same work always takes the same time.
    pub fn of(machine: &Machine) -> Option<Self> {
        let part = machine.dram.part()?;
        let cycles = |own: u64| own as f64 * machine.clock.0 as f64 / part.clock().0 as f64;
        Some(Self { period: cycles(part.trefi), length: cycles(part.trfc) })
    }
}

pub struct Spread {
    refresh: Option<Refresh>,
    /// Of the pairs that have been compared: their cycles, the sum of those times their squared
    /// differences, and their weight as evidence.
    cycles: f64,
    squares: f64,
    evidence: f64,
}

impl Spread {
    pub fn new(refresh: Option<Refresh>) -> Self {
        Self { refresh, cycles: 0.0, squares: 0.0, evidence: 0.0 }
    }

    /// Notes two measures of the same work, from samples of so many `cycles`.
    pub fn compare(&mut self, [a, b]: [f64; 2], cycles: u64) {
        let difference = if a == b { 0.0 } else { (a - b) / a.midpoint(b) };
        let weight = cycles.max(1) as f64;
        (self.cycles, self.squares) =
            (self.cycles + weight, self.squares + weight * difference * difference);
        self.evidence +=
            self.refresh.map_or(0.0, |it| (cycles as f64 / (EVIDENCE * it.period)).min(2.0));
    }

    /// The share of the whole that a sample may stand for.
    pub fn reach(&self, sample: &Ledger) -> f64 {
        let unseen = self.refresh.map_or(0.0, |refresh| {
            // A sample may have met one refresh more or less than others do.
            let jitter = refresh.length / 2.0 / sample.cycles().max(1) as f64;
            sample.exposure_to_dram() * (UNSEEN * UNSEEN / (1.0 + self.evidence) + jitter * jitter)
        });
        let seen = self.squares / (2.0 * self.cycles).max(1.0);
        (TOLERANCE * TOLERANCE / (seen + unseen)).clamp(NEGLIGIBLE, 1.0)
    }
}
