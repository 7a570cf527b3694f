//! A local search over the loop orders and tile sizes of one routed graph.
//!
//! Each axis has a few dozen candidate sizes, whatever its extent. For each loop order the search
//! climbs from a few starting points, changing one size at a time and then trading one for another.

use cranelift_entity::{EntityRef, PrimaryMap};
use tensim_isa::Dims;

use super::estimate::Estimate;
use super::grain::Grain;
use super::memo::Memo;
use super::space::{Floor, Infeasible, Space, Tiling};
use crate::tile::Effort;
use crate::tile::graph::{AxisId, Node, Operator, Sizes};
use crate::tile::schedule::Pins;

/// A thorough search tries every point of a space that has no more than this.
const FEW_POINTS: usize = 4096;

/// Whether a plan is so near the floor, give or take the latencies that any plan has, that it is
/// not worth improving on.
pub fn is_good_enough(estimate: &Estimate, floor: Floor) -> bool {
    estimate.score() <= 1.005 * floor.compute.max(floor.dram) + 0.06 * floor.dram + 50.0
}

/// An index into the candidates of each axis.
type Point = PrimaryMap<AxisId, usize>;

#[derive(Clone, Copy)]
enum Seen {
    Infeasible,
    AtLeast(f64),
    Exactly(f64),
}

pub struct Climb<'s, 'a> {
    space: &'s mut Space<'a>,
    orders: Vec<Vec<AxisId>>,
    floor: Floor,
    /// Ascending.
    candidates: PrimaryMap<AxisId, Vec<u64>>,
    /// Points already scored, by their sizes and the order of their cut axes.
    seen: Memo<Seen>,
    /// Of the last point that was scored.
    sizes: Sizes,
    key: Vec<u64>,
    best: Option<(Estimate, Sizes, Vec<AxisId>)>,
}

impl<'s, 'a> Climb<'s, 'a> {
    pub fn new(space: &'s mut Space<'a>, pins: &Pins, floor: Floor) -> Result<Self, Infeasible> {
        let orders = pins.order(&space.axes)?.map_or_else(|| orders(space), |only| vec![only]);
        let (pinned, axes) = (pins.sizes(&space.axes)?, space.axes.clone());
        let candidates = axes.iter().map(|(axis, _)| {
            let cores = space.spread().along(axis);
            pinned[axis].map_or_else(|| Grain::of(space, axis).sizes(cores), |size| vec![size])
        });
        let candidates = candidates.collect();
        let (seen, sizes, key, best) = Default::default();
        Ok(Self { space, orders, floor, candidates, seen, sizes, key, best })
    }

    pub fn run(mut self) -> Result<Tiling, Infeasible> {
        let (orders, effort) = (self.orders.clone(), self.space.setting.effort);
        let climbs = match effort {
            Effort::Quick => 1,
            Effort::Careful => 2,
            Effort::Thorough => 8,
        };
        for (point, score, order) in self.starts(&orders).into_iter().take(climbs) {
            self.climb(point, score, order);
        }
        let points =
            self.candidates.values().map(Vec::len).fold(orders.len(), usize::saturating_mul);
        if effort == Effort::Thorough && points <= FEW_POINTS {
            orders.iter().for_each(|order| self.try_all(order));
        } else if let Some((_, sizes, _)) = self.best.as_ref().filter(|_| effort > Effort::Quick) {
            // A climb keeps its order of loops, so the best point is tried in the others.
            let at = |(axis, size)| self.candidates[axis].partition_point(|it| it < size);
            let best: Point = sizes.iter().map(at).collect();
            for order in &orders {
                if let Some(score) = self.score(&best, order, f64::INFINITY) {
                    self.climb(best.clone(), score, order);
                }
            }
        }
        self.finish()
    }

    /// Points to climb from, each with its score and its order. The best is first.
    fn starts<'o>(&mut self, orders: &'o [Vec<AxisId>]) -> Vec<(Point, f64, &'o [AxisId])> {
        let (axes, is_quick) =
            (self.space.axes.clone(), self.space.setting.effort == Effort::Quick);
        let (routed, mut found) = (self.space.routed.clone(), Vec::new());
        let nodes = &routed.graph.nodes;
        let mut add = |order: &'o [AxisId], whole: &dyn Fn(AxisId) -> bool| {
            found.extend(self.start(order, whole).map(|(point, score)| (point, score, order)));
        };
        // Square tiles; then whole sums, which let an operand stay on chip; then whole rows.
        let kinds: [&dyn Fn(AxisId) -> bool; 3] =
            [&|_| false, &|axis| axes.is_summed(axis), &|axis| Some(axis) == axes.domain().last()];
        kinds.into_iter().for_each(|whole| orders.iter().for_each(|order| add(order, whole)));
        // Then whole sums over what the layer's first product gives, which is then computed once.
        let first = nodes.iter().find(|it| it.1.product().is_some()).map(|it| it.0);
        let later = nodes.keys().filter(|&id| first.is_some_and(|first| id > first));
        let later: Vec<_> = later.flat_map(|id| axes.summed_by(id)).collect();
        if !later.is_empty() {
            orders.iter().for_each(|order| add(order, &|axis| later.contains(&axis)));
        }
        // Then a single loop, whose pipeline never drains.
        for cut in axes.domain().filter(|&axis| axes[axis].extent > 1 && !is_quick) {
            add(&orders[0], &|axis| axis != cut);
        }
        found.sort_by(|a, b| a.1.total_cmp(&b.1));
        found.dedup_by(|a, b| a.0 == b.0 && a.2 == b.2);
        found
    }

    /// The best point seen, or else the smallest.
    fn finish(self) -> Result<Tiling, Infeasible> {
        let (sizes, order) = self.best.clone().map_or_else(|| self.smallest(), |it| (it.1, it.2));
        self.space.tiling(sizes, order)
    }

    pub fn smallest(&self) -> (Sizes, Vec<AxisId>) {
        (self.candidates.values().map(|sizes| sizes[0]).collect(), self.orders[0].clone())
    }

    /// Most points are dismissed by their bound, once a climb has found a good one.
    fn try_all(&mut self, order: &[AxisId]) {
        let mut point: Point = self.candidates.values().map(|_| 0).collect();
        loop {
            self.score(
                &point,
                order,
                self.best.as_ref().map_or(f64::INFINITY, |best| best.0.rank()),
            );
            let next = point.keys().find(|&axis| point[axis] + 1 < self.candidates[axis].len());
            let Some(next) = next else { return };
            point.iter_mut().take(next.index()).for_each(|(_, at)| *at = 0);
            point[next] += 1;
        }
    }

    /// The best of the points whose axes are all about one size, apart from those kept `whole`.
    fn start(&mut self, order: &[AxisId], whole: &dyn Fn(AxisId) -> bool) -> Option<(Point, f64)> {
        let longest = self.candidates.values().flatten().copied().max().unwrap_or(1);
        let mut best: Option<(Point, f64)> = None;
        for side in std::iter::successors(Some(longest.next_power_of_two()), |side| Some(side / 2))
        {
            let at = |(axis, sizes): (AxisId, &Vec<u64>)| {
                sizes.partition_point(|&size| size <= side || whole(axis)).saturating_sub(1)
            };
            let point: Point = self.candidates.iter().map(at).collect();
            let to_beat = best.as_ref().map_or(f64::INFINITY, |best| best.1);
            match self.score(&point, order, to_beat) {
                Some(score) if score < to_beat => best = Some((point, score)),
                Some(score) if score > to_beat => break,
                _ => {}
            }
            if side <= 1 {
                break;
            }
        }
        best
    }

    fn climb(&mut self, mut point: Point, mut score: f64, order: &[AxisId]) {
        let free: Vec<_> = point.keys().filter(|&axis| self.candidates[axis].len() > 1).collect();
        let mut trading = false;
        let is_quick = self.space.setting.effort == Effort::Quick;
        let progress = if is_quick { 0.99 } else { 0.9995 };
        while !self.best.as_ref().is_some_and(|best| is_good_enough(&best.0, self.floor)) {
            let before = score;
            for &axis in &free {
                for to in self.neighbours(axis, point[axis], !trading && !is_quick) {
                    let mut next = point.clone();
                    let grows = to > std::mem::replace(&mut next[axis], to);
                    let tries = match trading {
                        false => vec![next],
                        true if grows => self.trades(&next, axis, &free),
                        true => vec![],
                    };
                    for next in tries {
                        if let Some(better) = self.score(&next, order, score).filter(|&s| s < score)
                        {
                            (point, score) = (next, better);
                        }
                    }
                }
            }
            match (score < before * progress, trading) {
                (false, true) => return,
                (improved, _) => trading = !improved,
            }
        }
    }

    /// The candidates next to one, those about twice and half its size, and the largest.
    fn neighbours(&self, axis: AxisId, at: usize, widely: bool) -> Vec<usize> {
        let sizes = &self.candidates[axis];
        let near = |size: u64| sizes.partition_point(|&other| other < size);
        let mut to = vec![at + 1, near(sizes[at] * 2), sizes.len() - 1];
        to.extend([at.wrapping_sub(1), near(sizes[at] / 2)]);
        if widely {
            to.extend([at + 2, at + 3, at.wrapping_sub(2), at.wrapping_sub(3)]);
        }
        to.retain(|&to| to < sizes.len() && to != at);
        to
    }

    /// `point`, with each other axis in turn shrunk to make room for `grown`.
    fn trades(&self, point: &Point, grown: AxisId, free: &[AxisId]) -> Vec<Point> {
        let mut tries = Vec::new();
        for &axis in free.iter().filter(|&&axis| axis != grown) {
            let sizes = &self.candidates[axis];
            let part =
                |share: u64| sizes.partition_point(|&size| size <= sizes[point[axis]] / share);
            let mut smaller = vec![point[axis], part(2), part(4)];
            smaller.dedup();
            for to in smaller.into_iter().filter_map(|above| above.checked_sub(1)) {
                tries.push(point.clone());
                tries.last_mut().into_iter().for_each(|next| next[axis] = to);
            }
        }
        tries
    }

    /// `None` if the point is infeasible. One that cannot beat `to_beat` may score infinity.
    fn score(&mut self, point: &Point, order: &[AxisId], to_beat: f64) -> Option<f64> {
        let Self { sizes, key, candidates, space, .. } = self;
        sizes.clear();
        point.iter().for_each(|(axis, &at)| _ = sizes.push(candidates[axis][at]));
        key.clear();
        key.extend(sizes.values());
        key.extend(space.axes.split(sizes, order).order.iter().map(|axis| axis.index() as u64));
        match self.seen.get(key) {
            Some(Seen::Infeasible) => return None,
            Some(Seen::Exactly(score)) => return Some(score),
            Some(Seen::AtLeast(score)) if score >= to_beat => return Some(f64::INFINITY),
            _ => {}
        }
        let outcome = space.estimate(sizes, order, to_beat);
        let seen = match &outcome {
            Ok(Ok(estimate)) => Seen::Exactly(estimate.rank()),
            Ok(Err(bound)) => Seen::AtLeast(bound.score()),
            Err(_) => Seen::Infeasible,
        };
        self.seen.insert(key, seen);
        let Ok(estimate) = outcome.ok()? else { return Some(f64::INFINITY) };
        if self.best.as_ref().is_none_or(|best| estimate.rank() < best.0.rank()) {
            self.best = Some((estimate, sizes.clone(), order.to_vec()));
        }
        Some(estimate.rank())
    }
}

/// The loop orders worth trying. Each axis goes innermost once, so that whatever does not depend
/// on it stays on chip.
fn orders(space: &Space) -> Vec<Vec<AxisId>> {
    let graph = &space.routed.graph;
    let mut natural: Vec<_> = graph.structure.loops().map(|(dim, _)| AxisId::new(dim)).collect();
    // A scan's tile goes on from the one just before it.
    natural.sort_by_key(|it| {
        let scans =
            |node: &Node| matches!(node.op, Operator::Scan { axis, .. } if axis == it.index());
        graph.nodes.values().any(|node| node.shape == graph.domain && scans(node))
    });
    let mut orders = vec![natural.clone()];
    let shared = graph.nodes.values().any(|node| {
        node.product().is_some()
            || node.args.iter().filter_map(|arg| arg.value()).any(|value| {
                value
                    .at
                    .along
                    .iter()
                    .zip(&value.shape)
                    .any(|(along, &len)| along.is_none() && len > 1)
            })
    });
    if graph.vectors.is_empty() && shared && space.setting.hoist {
        let long: Dims<_> = natural.iter().copied().filter(|&a| space.axes[a].extent > 1).collect();
        for &inner in long.iter().rev().skip(1) {
            orders.push(natural.iter().copied().filter(|&a| a != inner).chain([inner]).collect());
        }
    }
    orders
}
