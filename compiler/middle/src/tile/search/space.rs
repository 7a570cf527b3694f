//! The tilings of one routed graph: which are possible, and what each would cost.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use tensim_isa::Machine;

use super::cache::Searcher;
use super::contention::Contention;
use super::estimate::{Estimate, Estimator};
use super::fit::{Overflow, Placement, fit};
use super::grain::Grain;
use super::memo::{Key, Memo};
use super::outline::{Candidate, Outline, OutlineId, Outlines};
use crate::fusion::Obstacle;
use crate::tile::graph::{Axes, AxisId, Routed, Sizes, Spread};
use crate::tile::plan::{Buffers, KernelPlan, Lens, Rule, SizedPlan};
use crate::tile::{Effort, Room, Setting};

/// Why a tiling is impossible.
#[derive(Clone, Debug)]
pub enum Infeasible {
    /// The statements cannot share a nest of loops on any machine.
    Illegal(Obstacle),
    /// Some value cannot be computed in such tiles.
    Shape,
    /// A sum of floats would be taken in another order.
    Order,
    /// Tiles would break a rule about their size.
    Size(Rule),
    /// A tile would be read or written out of turn.
    Dependence,
    Overflow(Overflow),
    /// A schedule asks for something that the layer does not have, at this key of its pins.
    Pin(Vec<String>, String),
}

impl From<Infeasible> for Obstacle {
    fn from(why: Infeasible) -> Self {
        Self::Machine(match why {
            Infeasible::Illegal(obstacle) => return obstacle,
            Infeasible::Shape => "one of its values cannot be computed in such tiles".into(),
            Infeasible::Order => {
                "a sum of floats keeps its order only if each axis outside a split one has tiles of 1".into()
            }
            Infeasible::Size(Rule::Groups(_, size)) => {
                format!("tiles must hold whole groups of {size} filters, or divide one evenly")
            }
            Infeasible::Size(Rule::Blocks(_, size)) => {
                format!("tiles must hold whole blocks of {size} terms, or divide one evenly")
            }
            Infeasible::Size(Rule::Multiple(_, size)) => {
                format!("the tiles of a scaled or sparse factor must be a multiple of {size}")
            }
            Infeasible::Size(Rule::Single(_) | Rule::Prefer(..) | Rule::Carried(_)) => {
                unreachable!("any size keeps these")
            }
            Infeasible::Dependence => "a tile would be read or written out of turn".into(),
            Infeasible::Overflow(Overflow { memory, bytes, room }) => {
                format!("its tiles need more of {memory} than there is: {bytes} > {room} bytes")
            }
            Infeasible::Pin(_, problem) => problem,
        })
    }
}

/// A complete decision on how to run a cluster.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub routed: Arc<Routed>,
    pub axes: Arc<Axes>,
    pub plan: Arc<KernelPlan>,
    pub sizes: Sizes,
    pub order: Vec<AxisId>,
    /// Each of its cores has some tiles.
    pub spread: Spread,
    pub buffers: Buffers,
    /// Whether laying constants out tile by tile gains enough to be worth the copy.
    pub pack: bool,
    pub estimate: Estimate,
}

impl Tiling {
    pub fn sized(&self) -> SizedPlan<'_> {
        let Self { routed, axes, plan, sizes, spread, buffers, .. } = self;
        SizedPlan { graph: &routed.graph, axes, plan, sizes, spread, buffers }
    }
}

/// In cycles.
#[derive(Clone, Copy)]
pub struct Floor {
    pub compute: f64,
    pub dram: f64,
}

impl Floor {
    pub fn of(bound: &Estimate, machine: &Machine) -> Self {
        let dram = machine.peak_bytes_per_cycle().map_or(0.0, |peak| bound.bytes / peak);
        Self { compute: bound.busy.compute(), dram }
    }
}

/// What a climb needs of an [`Estimate`].
#[derive(Clone, Copy)]
pub struct Merit {
    pub score: f64,
    pub rank: f64,
}

/// The estimates so far on one machine. Room decides only which buffers a point gets, and those are
/// part of its key, so they hold for scratchpads of any size.
#[derive(Default)]
pub struct Estimates {
    /// By the effort, which decides the placements that are tried.
    floors: [Option<Option<Floor>>; Effort::Thorough as usize + 1],
    /// The score of each point's bound, and its merit if it has been replayed.
    points: Memo<(f64, Option<Merit>)>,
    /// The points that climbs have ended at, each with whether it packs constants.
    summits: Memo<(Estimate, bool)>,
}

impl Estimates {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.points.bytes() + self.summits.bytes()
    }
}

pub struct Space<'a> {
    pub axes: &'a Arc<Axes>,
    pub routed: &'a Arc<Routed>,
    pub setting: &'a Setting<'a>,
    /// The same, with the machine that plans are made for.
    planning: Setting<'a>,
    searcher: &'a Searcher,
    outlines: &'a mut Outlines,
    estimates: &'a mut Estimates,
    /// The cores that its points are for.
    spread: Spread,
    pub placement: Placement,
    contention: Contention,
    /// Of the last point that was looked at.
    lens: Lens,
    buffers: Buffers,
    key: Key,
    estimator: &'a mut Estimator,
}

impl<'a> Space<'a> {
    pub fn new(
        (routed, axes): (&'a Arc<Routed>, &'a Arc<Axes>),
        (outlines, estimates): (&'a mut Outlines, &'a mut Estimates),
        searcher: &'a Searcher,
        setting: &'a Setting<'a>,
        estimator: &'a mut Estimator,
    ) -> Self {
        let (spread, placement, lens, buffers, key) = Default::default();
        Self {
            axes,
            routed,
            setting,
            planning: Setting { machine: &searcher.machines.planned.machine, ..*setting },
            searcher,
            outlines,
            estimates,
            spread,
            placement,
            contention: Contention::new(setting.machine, 1),
            lens,
            buffers,
            key,
            estimator,
        }
    }

    pub fn spread(&self) -> &Spread {
        &self.spread
    }

    /// Gives the points from now on to these cores. The axes must be independent.
    pub fn spread_over(&mut self, spread: Spread) {
        if spread.cores() != self.spread.cores() {
            self.contention = Contention::new(self.setting.machine, spread.cores());
        }
        self.spread = spread;
    }

    pub fn grain(&mut self, axis: AxisId) -> &Grain {
        self.outlines.grain(self.routed, self.axes, axis, &self.planning)
    }

    /// What no tiling on one core beats: the computation in one piece, and its data moved once at
    /// full speed.
    pub fn floor(&mut self) -> Option<Floor> {
        let setting = self.setting;
        if let Some(known) = self.estimates.floors[setting.effort as usize] {
            return known;
        }
        let floors = Placement::all(setting).map_while(|placement| {
            self.placement = placement;
            Some(Floor::of(&self.bound_in_one_piece(self.axes.extents(), &[])?, setting.machine))
        });
        let least = floors.min_by(|a, b| a.compute.total_cmp(&b.compute));
        self.placement = Placement::default();
        self.estimates.floors[setting.effort as usize] = Some(least);
        least
    }

    /// The bound of an estimate in which each core has one tile of `sizes`, and all the room for it.
    pub fn bound_in_one_piece(&mut self, mut sizes: Sizes, order: &[AxisId]) -> Option<Estimate> {
        // An axis whose length a run sets is always cut, so a sum takes those before it one by one.
        for node in self.routed.graph.nodes.keys() {
            let last =
                self.axes.summed_by(node).filter(|&it| self.axes[it].length.is_some()).last();
            self.axes.summed_by(node).filter(|&it| Some(it) < last).for_each(|it| sizes[it] = 1);
        }
        let id = self.admit(&sizes, order, &[u64::MAX; 4]).ok()?;
        let (candidate, contention, estimator, ..) = self.parts(id, &sizes);
        Some(estimator.bound(&candidate, contention))
    }

    pub fn check(&mut self, sizes: &Sizes, order: &[AxisId]) -> Result<(), Infeasible> {
        self.admit(sizes, order, &self.setting.room).map(drop)
    }

    /// Checks a point, and leaves its lengths and buffers in `self`.
    fn admit(
        &mut self,
        sizes: &Sizes,
        order: &[AxisId],
        room: &Room,
    ) -> Result<OutlineId, Infeasible> {
        if !self.preserves_dependences(sizes, order) {
            return Err(Infeasible::Dependence);
        }
        let split = self.axes.split(sizes, order);
        let registry = self.searcher.registry();
        let id = self.outlines.find(self.routed, self.axes, split, &self.planning, registry);
        let id = id.ok_or(Infeasible::Shape)?;
        let outline @ Outline { plan, .. } = &self.outlines[id];
        plan.spans.lens(|id| sizes[plan.loops[id].axis], &mut self.lens);
        for &rule in &plan.rules {
            match rule {
                Rule::Single(span) if self.lens[span] > 1 => return Err(Infeasible::Order),
                Rule::Carried(axis) if self.spread.along(axis) > 1 => {
                    return Err(Infeasible::Dependence);
                }
                Rule::Groups(axis, _) | Rule::Blocks(axis, _) | Rule::Multiple(axis, _)
                    if sizes[axis] < self.axes[axis].extent && !rule.allows(sizes[axis]) =>
                {
                    return Err(Infeasible::Size(rule));
                }
                _ => {}
            }
        }
        fit(outline, &self.lens, room, (self.setting.pipeline, self.placement), &mut self.buffers)
            .map_err(Infeasible::Overflow)?;
        if self.routed.graph.skews_stores {
            let sized = self.parts(id, sizes).0.sized;
            if sized.plan.skews.iter().any(|skew| sized.stages(skew.of).len() == 1) {
                return Err(Infeasible::Dependence);
            }
        }
        Ok(id)
    }

    fn preserves_dependences(&self, sizes: &Sizes, order: &[AxisId]) -> bool {
        let graph = &self.routed.graph;
        if graph.skews_stores {
            return sizes.iter().all(|(axis, &size)| size >= graph.shortest_tile(axis.index()));
        }
        let tile = |axis: AxisId| Some(sizes[axis]).filter(|&size| size < self.axes[axis].extent);
        let is_cut = |axis: &AxisId| tile(*axis).is_some();
        let in_turn = || graph.structure.loops().map(|(dim, _)| AxisId::new(dim)).filter(is_cut);
        graph.vectors.iter().all(|vector| {
            graph.structure.allows(vector, |dim| tile(AxisId::new(dim)))
                && in_turn().eq(order.iter().copied().filter(is_cut))
        })
    }

    /// A point's merit; or else just the score of its bound, if even that is no less than `to_beat`.
    pub fn merit(
        &mut self,
        sizes: &Sizes,
        order: &[AxisId],
        to_beat: f64,
    ) -> Result<Result<Merit, f64>, Infeasible> {
        let id = self.admit(sizes, order, &self.setting.room)?;
        self.identify(id, sizes);
        let (candidate, contention, estimator, estimates, key) = self.parts(id, sizes);
        let mut bound = None;
        let (least, merit) = estimates.points.get_or_insert_with(key, || {
            (bound.insert(estimator.bound(&candidate, contention)).score(), None)
        });
        if *least >= to_beat {
            return Ok(Err(*least));
        }
        Ok(Ok(*merit.get_or_insert_with(|| {
            let bound = bound.unwrap_or_else(|| estimator.bound(&candidate, contention));
            let estimate = estimator.replay(&candidate, bound);
            Merit { score: estimate.score(), rank: estimate.rank() }
        })))
    }

    pub fn tiling(&mut self, sizes: Sizes, order: Vec<AxisId>) -> Result<Tiling, Infeasible> {
        let id = self.admit(&sizes, &order, &self.setting.room)?;
        self.identify(id, &sizes);
        let (candidate, contention, estimator, estimates, key) = self.parts(id, &sizes);
        let (estimate, pack) = *estimates.summits.get_or_insert_with(key, || {
            let [packed, plain] = [true, false].map(|pack| {
                let candidate = Candidate { pack, ..candidate };
                let bound = estimator.bound(&candidate, contention);
                estimator.replay(&candidate, bound)
            });
            if packed.cycles * 1.002 < plain.cycles { (packed, true) } else { (plain, false) }
        });
        let sized = candidate.sized;
        let shared = sized.shared_loops().map(|id| (sized.plan.loops[id].axis, sized.cores(id)));
        let spread = shared.collect();
        let (routed, axes, buffers) =
            (self.routed.clone(), self.axes.clone(), self.buffers.clone());
        let plan = KernelPlan::new(&routed, &axes, &axes.split(&sizes, &order), &self.planning);
        let plan = Arc::new(plan.expect("it has an outline"));
        Ok(Tiling { routed, axes, plan, sizes, order, spread, buffers, pack, estimate })
    }

    /// Writes the key of the point that was last admitted: all that its estimate depends on.
    fn identify(&mut self, id: OutlineId, sizes: &Sizes) {
        let Self { key, spread, buffers, .. } = self;
        key.clear();
        key.extend([id.index() as u64]);
        key.extend(sizes.values().copied());
        key.extend(buffers.values().map(|it| it.copies << 2 | it.memory as u64));
        spread.iter().for_each(|(axis, cores)| key.extend([axis.index() as u64, cores]));
    }

    /// The point that was last admitted, and what it takes to estimate it.
    fn parts<'s>(
        &'s mut self,
        id: OutlineId,
        sizes: &'s Sizes,
    ) -> (Candidate<'s>, &'s Contention, &'s mut Estimator, &'s mut Estimates, &'s Key) {
        let Self { routed, axes, outlines, spread, lens, buffers, .. } = self;
        let (outline, templates) = (&outlines[id], &outlines.templates);
        let (graph, plan, machines) = (&routed.graph, &outline.plan, &self.searcher.machines);
        let sized = SizedPlan { graph, axes, plan, sizes, spread, buffers };
        let candidate = Candidate { machines, outline, templates, sized, lens, pack: true };
        (candidate, &self.contention, self.estimator, self.estimates, &self.key)
    }
}
