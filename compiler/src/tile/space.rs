//! The tilings of one routed graph: which are possible, and what each would cost.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensim_isa::{Dims, Machine};

use super::axes::{Axes, AxisId, Split};
use super::demand::{Demand, Rule};
use super::estimate::{Estimate, Estimator};
use super::fit::{Buffer, Overflow, Room, fit};
use super::plan::{Lag, Plan};
use super::price::Sized;
use super::steps;
use super::way::Routed;

/// What a search must keep to.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub machine: &'a Machine,
    pub room: Room,
    /// Whether buffers may be doubled.
    pub pipeline: bool,
    /// Whether a tile that an inner loop does not change may stay on chip throughout that loop.
    pub hoist: bool,
    pub pad: bool,
    /// Whether loads that lie a halo apart share one tile.
    pub halos: bool,
}

/// Why a tiling is impossible.
#[derive(Clone, Debug)]
pub enum Infeasible {
    /// Some value cannot be computed in such tiles.
    Shape,
    /// A sum of floats would be taken in another order.
    Order,
    /// Tiles would straddle groups of this many filters.
    Groups(u64),
    /// A tile would be read or written out of turn.
    Dependence,
    Overflow(Overflow),
    /// A schedule asks for something that the layer does not have, at this key of its pins.
    Pin(Vec<String>, String),
}

impl fmt::Display for Infeasible {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape => f.write_str("one of its values cannot be computed in such tiles"),
            Self::Order => f.write_str(
                "a sum of floats keeps its order only if each axis outside a split one has tiles of 1",
            ),
            Self::Groups(size) => {
                write!(f, "tiles must hold whole groups of {size} filters, or divide one evenly")
            }
            Self::Dependence => f.write_str("a tile would be read or written out of turn"),
            Self::Overflow(Overflow { memory, bytes, room }) => {
                write!(f, "its tiles need more of {memory} than there is: {bytes} > {room} bytes")
            }
            Self::Pin(_, problem) => f.write_str(problem),
        }
    }
}

/// A complete decision on how to run a cluster.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub routed: Arc<Routed>,
    pub axes: Arc<Axes>,
    pub plan: Arc<Plan>,
    pub sizes: Vec<u64>,
    pub order: Vec<AxisId>,
    pub buffers: Vec<Buffer>,
    /// Whether laying constants out tile by tile gains enough to be worth the copy.
    pub pack: bool,
    pub estimate: Estimate,
}

impl Tiling {
    pub fn sized(&self) -> Sized<'_> {
        let Self { routed, axes, plan, sizes, buffers, .. } = self;
        Sized { graph: &routed.graph, axes, plan, sizes, buffers }
    }
}

/// In cycles.
#[derive(Clone, Copy)]
pub struct Floor {
    pub compute: f64,
    pub dram: f64,
}

pub struct Space<'a> {
    pub axes: Arc<Axes>,
    pub routed: Arc<Routed>,
    pub setting: &'a Setting<'a>,
    plans: FxHashMap<Split, Option<Arc<Plan>>>,
    /// Of the last point that was looked at.
    lens: Vec<u64>,
    buffers: Vec<Buffer>,
    estimator: Estimator,
}

impl<'a> Space<'a> {
    pub fn new(axes: Arc<Axes>, routed: Arc<Routed>, setting: &'a Setting<'a>) -> Self {
        let (plans, lens, buffers, estimator) = Default::default();
        Self { axes, routed, setting, plans, lens, buffers, estimator }
    }

    fn plan(&mut self, sizes: &[u64], order: &[AxisId]) -> Option<Arc<Plan>> {
        let entry = self.plans.entry(self.axes.split(sizes, order));
        let plan = entry.or_insert_with_key(|split| {
            let demand = Demand::new(&self.routed.graph, &self.axes, split, self.setting);
            Some(Arc::new(steps::plan(&self.routed, demand?)))
        });
        plan.clone()
    }

    fn whole(&self) -> Vec<u64> {
        self.axes.all().iter().map(|axis| axis.extent).collect()
    }

    /// The rules that cutting only `axis` brings, or `None` if it cannot be cut.
    pub fn rules_for(&mut self, axis: AxisId) -> Option<Vec<Rule>> {
        let mut sizes = self.whole();
        (std::mem::replace(&mut sizes[axis], 1) > 1).then_some(())?;
        let order: Dims<_> = (0..self.axes.rank()).collect();
        Some(self.plan(&sizes, &order)?.rules.clone())
    }

    /// What no tiling beats: the computation in one piece, and its data moved once at full speed.
    pub fn floor(&mut self) -> Option<Floor> {
        let sizes = self.whole();
        let plan = self.admit(&sizes, &[], &[u64::MAX; 4]).ok()?;
        let sized = self.sized(&plan, &sizes);
        let bound = Estimator::default().bound(self.setting.machine, sized, &self.lens, true);
        let Machine { dram, clock, .. } = self.setting.machine;
        let dram = dram.peak_bytes_per_cycle(*clock).map_or(0.0, |peak| bound.bytes / peak);
        Some(Floor { compute: bound.busy.compute(), dram })
    }

    fn sized<'s>(&'s self, plan: &'s Plan, sizes: &'s [u64]) -> Sized<'s> {
        Sized { graph: &self.routed.graph, axes: &self.axes, plan, sizes, buffers: &self.buffers }
    }

    pub fn check(&mut self, sizes: &[u64], order: &[AxisId]) -> Result<(), Infeasible> {
        self.admit(sizes, order, &self.setting.room).map(drop)
    }

    /// Checks a point, and leaves its lengths and buffers in `self`.
    fn admit(
        &mut self,
        sizes: &[u64],
        order: &[AxisId],
        room: &Room,
    ) -> Result<Arc<Plan>, Infeasible> {
        if !self.preserves_dependences(sizes, order) {
            return Err(Infeasible::Dependence);
        }
        let plan = self.plan(sizes, order).ok_or(Infeasible::Shape)?;
        plan.spans.lens(|id| sizes[plan.loops[id].axis], &mut self.lens);
        for &rule in &plan.rules {
            match rule {
                Rule::Single(span) if self.lens[span] > 1 => return Err(Infeasible::Order),
                Rule::Groups(axis, size) if sizes[axis].max(size) % sizes[axis].min(size) != 0 => {
                    return Err(Infeasible::Groups(size));
                }
                _ => {}
            }
        }
        fit(&plan, &self.lens, room, self.setting.pipeline, &mut self.buffers)
            .map_err(Infeasible::Overflow)?;
        let lags = |lag: &Lag| !self.sized(&plan, sizes).parts(lag.of).1.is_empty();
        if self.routed.graph.stores_lag && !plan.lag.as_ref().is_none_or(lags) {
            return Err(Infeasible::Dependence);
        }
        Ok(plan)
    }

    fn preserves_dependences(&self, sizes: &[u64], order: &[AxisId]) -> bool {
        let graph = &self.routed.graph;
        if graph.stores_lag {
            return sizes.iter().enumerate().all(|(axis, &size)| size >= graph.shortest_tile(axis));
        }
        let tile = |axis: AxisId| Some(sizes[axis]).filter(|&size| size < self.axes[axis].extent);
        let is_cut = |axis: &AxisId| tile(*axis).is_some();
        let in_turn = || graph.structure.loops().map(|(axis, _)| axis).filter(is_cut);
        graph.vectors.iter().all(|vector| {
            graph.structure.allows(vector, tile)
                && in_turn().eq(order.iter().copied().filter(is_cut))
        })
    }

    /// The estimate; or else just its bound, if even that scores no less than `to_beat`.
    pub fn estimate(
        &mut self,
        sizes: &[u64],
        order: &[AxisId],
        to_beat: f64,
    ) -> Result<Result<Estimate, Estimate>, Infeasible> {
        let plan = self.admit(sizes, order, &self.setting.room)?;
        Ok(self.replay(&plan, sizes, true, to_beat))
    }

    fn replay(
        &mut self,
        plan: &Plan,
        sizes: &[u64],
        pack: bool,
        to_beat: f64,
    ) -> Result<Estimate, Estimate> {
        let Self { routed, axes, buffers, estimator, .. } = self;
        let sized = Sized { graph: &routed.graph, axes, plan, sizes, buffers };
        let bound = estimator.bound(self.setting.machine, sized, &self.lens, pack);
        if bound.score() < to_beat { Ok(estimator.replay(sized, bound)) } else { Err(bound) }
    }

    pub fn tiling(&mut self, sizes: Vec<u64>, order: Vec<AxisId>) -> Result<Tiling, Infeasible> {
        let plan = self.admit(&sizes, &order, &self.setting.room)?;
        let [packed, plain] = [true, false].map(|pack| {
            self.replay(&plan, &sizes, pack, f64::INFINITY).unwrap_or_else(|bound| bound)
        });
        let pack = packed.cycles * 1.002 < plain.cycles;
        let (routed, axes, buffers) =
            (self.routed.clone(), self.axes.clone(), self.buffers.clone());
        let estimate = if pack { packed } else { plain };
        Ok(Tiling { routed, axes, plan, sizes, order, buffers, pack, estimate })
    }
}
