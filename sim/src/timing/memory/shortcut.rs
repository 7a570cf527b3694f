//! Spares the fast DRAM model most transfers of a long run, and checks that this is safe.
//!
//! A transfer here is what moves in one turn, and so may be a slice of a longer one.
//! Its time depends on its shape, and on the state in which it finds the banks. Both are
//! summed up in a [`Context`]. The run goes by turns:
//!
//! - During a *check*, every transfer is simulated, and its cost goes on its context's tape. The
//!   costs are compared with what the earlier tapes foretold.
//! - If they agree, a *replay* follows, in which transfers take their costs from the tapes.
//!
//! What is wrong with a replay can show only at the next check. So a replay is short beside the
//! run so far, and ends early once transfers come that the tapes cannot speak for.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::mem;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::device::{Request, Times};
use crate::timing::dram::{Nearness, Stripes};

/// A check lasts for this many periods of refresh, so that one refresh more or less is no matter,
/// and for at least so many transfers.
const CHECK_REFRESHES: u64 = 16;
const CHECK_TRANSFERS: u64 = 32;
/// A check passes if the tapes were right to one part in this many.
const TOLERANCE: u64 = 100;
/// A replay lasts for one part in this many of the run so far.
const REPLAY_SHARE: u64 = 32;
/// A wrong time matters less where DRAM mostly idles. So after `LONG_RUN` cycles, replays last longer
/// and tapes play more often, by the factor by which the run has outlasted its transfers, up to this.
const MOST_STRETCH: u64 = 8;
const LONG_RUN: u64 = 1 << 25;
/// A tape is played this often at most, so that a few costs never stand for a long loop.
const PLAYS: usize = 64;
/// A replay ends once more than one transfer in this many, and a few more, had to be simulated.
const STRANGERS: u64 = 32;
/// Transfers that average fewer bursts depend most on the banks' state, and cost least to simulate.
const LEAST_BURSTS: u64 = 128;
/// The costs and the contexts that are remembered, which keeps memory flat.
const MOST_COSTS: usize = 1 << 18;
const MOST_CONTEXTS: usize = 1 << 13;

#[derive(PartialEq, Eq, Hash)]
struct Context {
    /// Hashes of the direction, shape and alignment: its own, and those of the transfer before.
    shapes: [u64; 2],
    /// From the address that its instruction had the last time.
    stride: Option<u64>,
    /// Where it starts in a DRAM row, if its stride does not average that out.
    place: u64,
    /// How it starts beside the end of the transfer before.
    nearness: Nearness,
    /// Whether it starts before the end of that transfer, at its end, or after a pause.
    overlap: Ordering,
}

/// The costs of one context in the last check that met it.
#[derive(Default)]
struct Tape {
    costs: Vec<Times>,
    check: u64,
    played: usize,
    /// The mean of the tape before this one.
    foretold: Option<Sums>,
}

/// Cycles until DRAM was free, and until the data had moved. Sums are in 1/256 cycles.
type Sums = [u128; 2];

enum Phase {
    Check { since: u64, transfers: u64, foretold: Sums, found: Sums },
    Replay { until: u64, replayed: u64, strangers: u64 },
}

/// The transfer before.
#[derive(Default)]
struct Previous {
    shape: u64,
    last_burst: u64,
    end: u64,
}

pub(super) struct Shortcut {
    stripes: Stripes,
    burst_bytes: u64,
    /// In machine cycles.
    check_cycles: u64,
    phase: Phase,
    checks: u64,
    tapes: FxHashMap<Context, Tape>,
    recorded: usize,
    previous: Previous,
    /// Of each instruction's last transfer.
    addresses: FxHashMap<usize, u64>,
    /// A moving mean of the bytes in a transfer.
    mean_bytes: u64,
    /// The cycles for which transfers have kept DRAM.
    busy: u64,
}

impl Shortcut {
    pub fn new(stripes: Stripes, burst_bytes: u64, refresh_cycles: u64) -> Self {
        let (checks, tapes, recorded, previous, addresses, mean_bytes) = Default::default();
        Self {
            stripes,
            burst_bytes,
            check_cycles: refresh_cycles.saturating_mul(CHECK_REFRESHES),
            phase: Phase::check(0),
            checks,
            tapes,
            recorded,
            previous,
            addresses,
            mean_bytes,
            busy: 0,
        }
    }

    /// The transfer's cost: from a tape, or else from `simulate`.
    pub fn time(
        &mut self,
        transfer: Request,
        start: u64,
        simulate: impl FnOnce() -> Times,
    ) -> Times {
        let times = self.find(transfer, start, simulate);
        self.busy = self.busy.saturating_add(times.cost.busy);
        times
    }

    fn find(&mut self, transfer: Request, start: u64, simulate: impl FnOnce() -> Times) -> Times {
        let bytes = transfer.walk.runs().saturating_mul(transfer.walk.run.max(self.burst_bytes));
        self.mean_bytes = self.mean_bytes - self.mean_bytes / 16 + bytes.min(1 << 20) / 16;
        if self.mean_bytes < LEAST_BURSTS * self.burst_bytes {
            self.phase = Phase::check(start);
            return simulate();
        }
        let context = self.context(transfer, start);
        let most = if start < LONG_RUN { 1 } else { MOST_STRETCH };
        let stretch = (start / self.busy.max(1)).clamp(1, most);
        self.advance(start, stretch);
        let times = match &mut self.phase {
            Phase::Check { transfers, foretold, found, .. } => {
                let (times, tape) = (simulate(), self.tapes.entry(context).or_default());
                tape.record(times, self.checks);
                if let Some(mean) = tape.foretold {
                    (*foretold, *found) = (add(*foretold, mean), add(*found, sums(times)));
                }
                (*transfers, self.recorded) = (*transfers + 1, self.recorded + 1);
                times
            }
            Phase::Replay { replayed, strangers, .. } => {
                let played = self.tapes.get_mut(&context).and_then(|tape| tape.play(stretch));
                *(if played.is_some() { replayed } else { strangers }) += 1;
                played.unwrap_or_else(simulate)
            }
        };
        self.previous.end = start.saturating_add(times.cost.busy);
        times
    }

    /// Notes the transfer as the one before the next.
    fn context(&mut self, Request { pc, walk, write, left, .. }: Request, start: u64) -> Context {
        let alignment = walk.address % self.burst_bytes;
        let shape = FxBuildHasher.hash_one((
            write,
            left == 0,
            alignment,
            walk.run,
            &walk.loops,
            walk.picks,
        ));
        let last_burst = (walk.address + walk.reach(walk.loops.len())) / self.burst_bytes;
        let previous = mem::replace(&mut self.previous, Previous { shape, last_burst, end: start });
        let last_address = self.addresses.insert(pc, walk.address);
        let [first_burst, step] = [walk.address, walk.address.abs_diff(last_address.unwrap_or(0))]
            .map(|bytes| bytes / self.burst_bytes);
        Context {
            shapes: [shape, previous.shape],
            stride: last_address.map(|last| walk.address.wrapping_sub(last)),
            place: self.stripes.place(first_burst, step),
            nearness: self.stripes.nearness(previous.last_burst, first_burst),
            overlap: start.cmp(&previous.end),
        }
    }

    /// Ends the phase if its time has come.
    fn advance(&mut self, now: u64, stretch: u64) {
        let is_full = self.recorded > MOST_COSTS || self.tapes.len() > MOST_CONTEXTS;
        if is_full {
            self.recorded = self.tapes.values().map(|tape| tape.costs.len()).sum();
            if 2 * self.recorded > MOST_COSTS || self.tapes.len() > MOST_CONTEXTS {
                (self.tapes, self.recorded, self.phase) =
                    (FxHashMap::default(), 0, Phase::check(now));
            }
        }
        match self.phase {
            Phase::Check { since, transfers, foretold, found }
                if transfers >= CHECK_TRANSFERS && now - since >= self.check_cycles =>
            {
                let lasted = u128::from(now - since) << 8;
                let agrees = |index: usize| {
                    let error = foretold[index].abs_diff(found[index]);
                    found[index] > 0 && error * u128::from(TOLERANCE) <= found[index].max(lasted)
                };
                self.checks += 1;
                let until = now.saturating_add(now / REPLAY_SHARE * stretch);
                self.phase = match agrees(0) && agrees(1) {
                    true => Phase::Replay { until, replayed: 0, strangers: 0 },
                    false => Phase::check(now),
                };
            }
            Phase::Replay { until, replayed, strangers }
                if now >= until || strangers > 4 + replayed / STRANGERS =>
            {
                self.phase = Phase::check(now);
            }
            Phase::Check { .. } | Phase::Replay { .. } => {}
        }
    }
}

impl Phase {
    fn check(since: u64) -> Self {
        Self::Check { since, transfers: 0, foretold: [0; 2], found: [0; 2] }
    }
}

impl Tape {
    /// The first cost of a check starts the tape afresh.
    fn record(&mut self, cost: Times, check: u64) {
        if self.check != check && !self.costs.is_empty() {
            let count = self.costs.len() as u128;
            let sum = mem::take(&mut self.costs).into_iter().map(sums).fold([0; 2], add);
            (self.foretold, self.played) = (Some(sum.map(|sum| sum / count)), 0);
        }
        self.check = check;
        self.costs.push(cost);
    }

    /// The costs come as they were, not as their mean, since jitter slows a pipeline.
    fn play(&mut self, stretch: u64) -> Option<Times> {
        let next = self.played;
        self.played += 1;
        (next < PLAYS * stretch as usize * self.costs.len())
            .then(|| self.costs[next % self.costs.len()])
    }
}

fn sums(Times { cost, .. }: Times) -> Sums {
    [u128::from(cost.busy), u128::from(cost.busy) + u128::from(cost.latency)]
        .map(|cycles| cycles << 8)
}

fn add(a: Sums, b: Sums) -> Sums {
    [a[0] + b[0], a[1] + b[1]]
}
