//! How long a sized plan takes. Its steps' prices give a bound, which dismisses most plans, and
//! [replaying](super::trips) them gives the estimate. Of several cores, it follows the busiest.

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap};
use tensim_isa::{Dims, Memory, Unit};

use super::contention::{Contention, Crowd};
use super::outline::{Brief, Candidate};
use super::price::{Price, Prices};
use super::trips::Replayer;
use crate::tile::plan::{Lens, LoopId, StepId};

/// About how many scalar instructions a loop's trip takes, and an operand that moves with it.
const TRIP_INSTRUCTIONS: f64 = 4.0;
const OPERAND_INSTRUCTIONS: f64 = 2.5;

/// In bytes: a few bursts.
const SHORT_RUN: f64 = 256.0;

/// The load on each resource: the five units, DRAM, the scalar core, and each scratchpad's ports.
#[derive(Clone, Copy, Debug, Default)]
pub struct Busy(pub(super) [f64; RESOURCES]);

pub(super) const DRAM: usize = Unit::ALL.len();
pub(super) const CORE: usize = DRAM + 1;
/// Ports only bound a loop's period. Steps are replayed in the program's order, which is not the
/// order in which they reach a port.
pub(super) const PORTS: usize = CORE + 1;
pub(super) const RESOURCES: usize = PORTS + Memory::SCRATCHPADS.len();

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub cycles: f64,
    pub busy: Busy,
    pub cores: u64,
    /// How many tensor instructions a core runs.
    pub(super) steps: f64,
    /// How many bytes cross to or from DRAM.
    pub bytes: f64,
    /// How many contiguous runs a core moves.
    pub(super) runs: f64,
}

impl Busy {
    /// No run is shorter than its busiest resource.
    pub fn most(&self) -> f64 {
        self.0.into_iter().fold(0.0, f64::max)
    }

    pub fn of(&self, unit: Unit) -> f64 {
        self.0[unit as usize]
    }

    pub fn dram(&self) -> f64 {
        self.0[DRAM]
    }

    /// The busiest of the units that compute.
    pub fn compute(&self) -> f64 {
        Unit::ALL.into_iter().filter(|it| it.computes()).map(|it| self.of(it)).fold(0.0, f64::max)
    }
}

impl Estimate {
    /// What the search minimises. Between plans of nearly equal time, it prefers the one that
    /// moves less data and issues fewer instructions, which saves energy and host time, and the one
    /// with longer runs, since each run risks a bank conflict that no closed form foresees. A further
    /// core must gain a few cycles, and more if it has many instructions.
    pub fn score(&self) -> f64 {
        let others = (self.cores - 1) as f64 * (4.0 + 0.1 * self.steps);
        self.cycles + 0.05 * self.busy.dram() + self.steps + 0.1 * self.runs + others
    }

    /// The score by which tile sizes of one graph are compared. Near ties go to those that keep the
    /// busiest resource waiting less, since that wait is what is least well known.
    pub fn rank(&self) -> f64 {
        self.score() + 0.05 * (self.cycles - self.busy.most())
    }
}

/// A sized plan's steps with their prices.
#[derive(Default)]
pub struct Priced {
    pub steps: PrimaryMap<StepId, PricedStep>,
    pub lasts: Vec<Last>,
    /// A core's trips of each loop, and its cycles for each of them.
    pub trips: PrimaryMap<LoopId, u64>,
    pub per_trip: f64,
}

/// The share of a step's price that the short last tile of a loop has.
pub struct Last {
    pub of: LoopId,
    /// That of the loop's axis.
    pub bit: u64,
    pub share: f64,
}

#[derive(Default)]
pub struct PricedStep {
    /// Of a whole tile.
    pub price: Price,
    /// Its part of [`Priced::lasts`], and all their bits.
    pub lasts: Range<usize>,
    pub ragged: u64,
    /// The core's cycles.
    pub issue: f64,
}

/// How a loop cuts its axis.
struct Cut {
    /// The bit that stands for it in [`Brief::varies`].
    bit: u64,
    /// How often a core runs its body.
    runs: f64,
    tile: u64,
    /// The length of a short last tile, or 0. Where cores share a loop, that is not the busiest core's.
    rest: u64,
    /// Whether the lengths of the spans in that tile have been worked out.
    has_lens: bool,
}

/// One thread's working space, which it keeps from one estimate to the next.
pub struct Estimator {
    known: Prices,
    priced: Priced,
    replayer: Replayer,
    cuts: PrimaryMap<LoopId, Cut>,
    /// For each loop, the lengths in its short last tile.
    ragged: Vec<Lens>,
    /// The cycles of the barrier after the layer.
    barrier: f64,
}

impl Estimator {
    /// One that remembers about so many bytes of prices.
    pub fn new(most_bytes: usize) -> Self {
        let (priced, replayer, cuts, ragged, barrier) = Default::default();
        Self { known: Prices::new(most_bytes), priced, replayer, cuts, ragged, barrier }
    }

    /// An estimate with the busiest resource for its cycles: no more than [`Self::replay`] gives.
    pub fn bound(&mut self, candidate: &Candidate, contention: &Contention) -> Estimate {
        let Candidate { machines, sized, lens, .. } = *candidate;
        let (plan, issue) = (sized.plan, machines.timed.machine.core.issue as f64);
        let shared: Dims<_> = sized.shared_loops().collect();
        let cores = shared.iter().map(|&id| sized.cores(id)).product();
        self.barrier = if cores > 1 { contention.barrier } else { 0.0 };
        let mut total = Estimate { cores, ..Estimate::default() };
        self.priced.per_trip = TRIP_INSTRUCTIONS * issue;
        self.count_trips(candidate, &shared);
        total.busy.0[CORE] =
            self.cuts.values().fold(0.0, |sum, cut| sum + cut.runs * self.priced.per_trip);
        self.priced.steps.clear();
        self.priced.lasts.clear();
        for step in plan.steps.values() {
            if sized.is_idle(step.clears) {
                self.priced.steps.push(PricedStep::default());
                continue;
            }
            let (first, issue) = (self.priced.lasts.len(), instructions(step) * issue);
            let mut price = self.known.of(candidate, step, lens);
            let ragged = self.price_lasts(candidate, step, &price);
            if price.bytes > 0.0 {
                price = contention.apply(price, self.crowd(candidate, step, &shared));
            }
            let Priced { steps, lasts, trips, .. } = &mut self.priced;
            let times = step.scope.map_or(1.0, |id| self.cuts[id].runs);
            let short =
                lasts[first..].iter().map(|it| 1.0 - (1.0 - it.share) / trips[it.of] as f64);
            let (tiles, Busy(busy)) = (times * short.product::<f64>(), &mut total.busy);
            busy[step.unit as usize] += tiles * price.busy;
            busy[DRAM] += tiles * price.dram;
            busy[CORE] += times * issue;
            busy[PORTS..].iter_mut().zip(price.ports).for_each(|(sum, load)| *sum += tiles * load);
            total.steps += times;
            total.bytes += tiles * price.bytes;
            total.runs += tiles * price.runs;
            steps.push(PricedStep { price, lasts: first..lasts.len(), ragged, issue });
        }
        Estimate { cycles: total.busy.most() + self.barrier, ..total }
    }

    /// Completes the estimate that [`Self::bound`] has just returned.
    pub fn replay(&mut self, candidate: &Candidate, bound: Estimate) -> Estimate {
        let cycles = self.replayer.cycles(candidate, &self.priced) + self.barrier;
        Estimate { cycles: cycles.max(bound.cycles), ..bound }
    }

    fn count_trips(&mut self, Candidate { sized, .. }: &Candidate, shared: &[LoopId]) {
        let Self { priced: Priced { trips, .. }, cuts, ragged, .. } = self;
        trips.clear();
        cuts.clear();
        for (id, each) in sized.plan.loops.iter() {
            let (extent, tile) = sized.cut(id);
            trips.push(sized.share(id));
            cuts.push(Cut {
                bit: 1 << each.axis.index(),
                runs: each.parent.map_or(1.0, |parent| cuts[parent].runs) * trips[id] as f64,
                tile,
                rest: if shared.contains(&id) { 0 } else { extent % tile },
                has_lens: false,
            });
        }
        ragged.resize_with(ragged.len().max(cuts.len()), Lens::new);
    }

    /// Notes the share of a step's `price` that the short last tile of each loop around it has.
    /// Returns the bits of those loops.
    fn price_lasts(&mut self, candidate: &Candidate, step: &Brief, price: &Price) -> u64 {
        let (Self { known, priced, cuts, ragged, .. }, plan) = (self, candidate.sized.plan);
        let mut bits = 0;
        for id in plan.enclosing(step.scope) {
            let Cut { bit, tile, rest: rest @ 1.., .. } = cuts[id] else { continue };
            // The matrix unit's time goes by whole folds, and that of short runs by whole bursts.
            // Elsewhere it goes by elements.
            let varies = step.varies & bit != 0;
            let has_short_runs = varies && price.bytes < SHORT_RUN * price.runs;
            let share = if step.unit == Unit::Matrix || has_short_runs {
                let lens = &mut ragged[id.index()];
                if !std::mem::replace(&mut cuts[id].has_lens, true) {
                    plan.spans.lens(|at| if at == id { rest } else { cuts[at].tile }, lens);
                }
                known.of(candidate, step, lens).busy / price.busy
            } else if varies {
                rest as f64 / tile as f64
            } else {
                continue;
            };
            priced.lasts.push(Last { of: id, bit, share });
            bits |= bit;
        }
        bits
    }

    /// What the cores together do of a step, if `shared` are the loops that they share.
    fn crowd(&self, Candidate { sized, .. }: &Candidate, step: &Brief, shared: &[LoopId]) -> Crowd {
        shared.iter().fold(Crowd::ALONE, |Crowd { all, distinct }, &id| {
            let (extent, tile) = sized.cut(id);
            let blocks = extent as f64 / (self.priced.trips[id] * tile) as f64;
            match step.varies & self.cuts[id].bit {
                0 => Crowd { all: all * sized.cores(id) as f64, distinct },
                _ => Crowd { all: all * blocks, distinct: distinct * blocks },
            }
        })
    }
}

/// About how many the core executes for a step, with those that set its descriptors.
fn instructions(step: &Brief) -> f64 {
    1.0 + OPERAND_INSTRUCTIONS * step.operand_count() as f64 / 2.0
}
