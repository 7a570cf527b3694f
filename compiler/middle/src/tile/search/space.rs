//! The tilings of one routed graph: which are possible, and what each would cost.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use tensim_isa::{Dims, Machine};

use super::contention::Contention;
use super::estimate::{Estimate, Estimator};
use super::fit::{Overflow, Placement, fit};
use crate::fusion::Obstacle;
use crate::tile::graph::{Axes, AxisId, Routed, Sizes, Split, Spread};
use crate::tile::plan::{Buffers, KernelPlan, Lens, Rule, SizedPlan};
use crate::tile::{Room, Setting};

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

pub struct Space<'a> {
    pub axes: Arc<Axes>,
    pub routed: Arc<Routed>,
    pub setting: &'a Setting<'a>,
    /// The cores that its points are for.
    spread: Spread,
    pub placement: Placement,
    contention: Contention,
    plans: FxHashMap<Split, Option<Arc<KernelPlan>>>,
    /// Of the last point that was looked at.
    lens: Lens,
    buffers: Buffers,
    estimator: Estimator,
}

impl<'a> Space<'a> {
    pub fn new(axes: Arc<Axes>, routed: Arc<Routed>, setting: &'a Setting<'a>) -> Self {
        let (spread, placement, plans, lens, buffers, estimator) = Default::default();
        let contention = Contention::new(setting.machine, 1);
        Self {
            axes,
            routed,
            setting,
            spread,
            placement,
            contention,
            plans,
            lens,
            buffers,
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

    fn plan(&mut self, sizes: &Sizes, order: &[AxisId]) -> Option<Arc<KernelPlan>> {
        let entry = self.plans.entry(self.axes.split(sizes, order));
        let plan = entry.or_insert_with_key(|split| {
            KernelPlan::new(&self.routed, &self.axes, split, self.setting).map(Arc::new)
        });
        plan.clone()
    }

    /// The plan that cuts only `axis`, or `None` if it cannot be cut.
    pub fn cut_along(&mut self, axis: AxisId) -> Option<Arc<KernelPlan>> {
        let mut sizes = self.axes.extents();
        (std::mem::replace(&mut sizes[axis], 1) > 1).then_some(())?;
        let order: Dims<_> = self.axes.domain().collect();
        self.plan(&sizes, &order)
    }

    /// What no tiling on one core beats: the computation in one piece, and its data moved once at
    /// full speed.
    pub fn floor(&mut self) -> Option<Floor> {
        let setting = self.setting;
        let floors = Placement::all(setting).map_while(|placement| {
            self.placement = placement;
            Some(Floor::of(&self.bound_in_one_piece(self.axes.extents(), &[])?, setting.machine))
        });
        let least = floors.min_by(|a, b| a.compute.total_cmp(&b.compute));
        self.placement = Placement::default();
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
        let plan = self.admit(&sizes, order, &[u64::MAX; 4]).ok()?;
        self.replay(&plan, &sizes, true, 0.0).err()
    }

    fn sized<'s>(&'s self, plan: &'s KernelPlan, sizes: &'s Sizes) -> SizedPlan<'s> {
        SizedPlan {
            graph: &self.routed.graph,
            axes: &self.axes,
            plan,
            sizes,
            spread: &self.spread,
            buffers: &self.buffers,
        }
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
    ) -> Result<Arc<KernelPlan>, Infeasible> {
        if !self.preserves_dependences(sizes, order) {
            return Err(Infeasible::Dependence);
        }
        let plan = self.plan(sizes, order).ok_or(Infeasible::Shape)?;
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
        fit(&plan, &self.lens, room, (self.setting.pipeline, self.placement), &mut self.buffers)
            .map_err(Infeasible::Overflow)?;
        let is_skewed = |id| self.sized(&plan, sizes).stages(id).len() > 1;
        if self.routed.graph.skews_stores && !plan.skews.iter().all(|skew| is_skewed(skew.of)) {
            return Err(Infeasible::Dependence);
        }
        Ok(plan)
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

    /// The estimate; or else just its bound, if even that scores no less than `to_beat`.
    pub fn estimate(
        &mut self,
        sizes: &Sizes,
        order: &[AxisId],
        to_beat: f64,
    ) -> Result<Result<Estimate, Estimate>, Infeasible> {
        let plan = self.admit(sizes, order, &self.setting.room)?;
        Ok(self.replay(&plan, sizes, true, to_beat))
    }

    fn replay(
        &mut self,
        plan: &KernelPlan,
        sizes: &Sizes,
        pack: bool,
        to_beat: f64,
    ) -> Result<Estimate, Estimate> {
        let Self { routed, axes, spread, contention, buffers, estimator, .. } = self;
        let sized = SizedPlan { graph: &routed.graph, axes, plan, sizes, spread, buffers };
        let bound = estimator.bound(self.setting.machine, contention, sized, &self.lens, pack);
        if bound.score() < to_beat { Ok(estimator.replay(sized, bound)) } else { Err(bound) }
    }

    pub fn tiling(&mut self, sizes: Sizes, order: Vec<AxisId>) -> Result<Tiling, Infeasible> {
        let plan = self.admit(&sizes, &order, &self.setting.room)?;
        let [packed, plain] = [true, false].map(|pack| {
            self.replay(&plan, &sizes, pack, f64::INFINITY).unwrap_or_else(|bound| bound)
        });
        let pack = packed.cycles * 1.002 < plain.cycles;
        let (routed, axes, buffers) =
            (self.routed.clone(), self.axes.clone(), self.buffers.clone());
        let estimate = if pack { packed } else { plain };
        let sized = self.sized(&plan, &sizes);
        let spread =
            sized.shared_loops().map(|id| (plan.loops[id].axis, sized.cores(id))).collect();
        Ok(Tiling { routed, axes, plan, sizes, order, spread, buffers, pack, estimate })
    }
}
