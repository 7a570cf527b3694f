//! A local search over the loop orders and tile sizes of one routed graph.
//!
//! Each axis has a few dozen candidate sizes, whatever its extent. For each loop order the search
//! climbs from a few starting points, changing one size at a time and then trading one for another.

use arrayvec::ArrayVec;
use cranelift_entity::{EntityRef, PrimaryMap};
use tensim_isa::Dims;

use super::memo::{Key, Memo};
use super::space::{Floor, Infeasible, Merit, Space, Tiling};
use crate::tile::Effort;
use crate::tile::graph::{Axes, AxisId, Node, Operator, Sizes};
use crate::tile::schedule::Pins;

/// A thorough search tries every point of a space that has no more than this.
const FEW_POINTS: usize = 4096;

/// Whether a plan is so near the floor, give or take the latencies that any plan has, that it is
/// not worth improving on.
pub fn is_good_enough(score: f64, floor: Floor) -> bool {
    score <= 1.005 * floor.compute.max(floor.dram) + 0.06 * floor.dram + 50.0
}

/// An index into the candidates of each axis.
#[derive(Clone, Copy, PartialEq)]
struct Point([u16; Axes::MOST]);

impl FromIterator<usize> for Point {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        let mut point = Self([0; Axes::MOST]);
        point.0.iter_mut().zip(indices).for_each(|(own, at)| *own = at as u16);
        point
    }
}

impl Point {
    fn at(&self, axis: AxisId) -> usize {
        self.0[axis.index()].into()
    }

    fn with(mut self, axis: AxisId, at: usize) -> Self {
        self.0[axis.index()] = at as u16;
        self
    }
}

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
    key: Key,
    best: Option<(Merit, Sizes, Vec<AxisId>)>,
}

impl<'s, 'a> Climb<'s, 'a> {
    pub fn new(space: &'s mut Space<'a>, pins: &Pins, floor: Floor) -> Result<Self, Infeasible> {
        let orders = pins.order(space.axes)?.map_or_else(|| orders(space), |only| vec![only]);
        let (pinned, axes) = (pins.sizes(space.axes)?, space.axes);
        let candidates = axes.iter().map(|(axis, _)| {
            let cores = space.spread().along(axis);
            pinned[axis].map_or_else(|| space.grain(axis).sizes(cores), |size| vec![size])
        });
        let candidates = candidates.collect();
        let (sizes, (seen, key, best)) = (axes.extents(), Default::default());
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
                    self.climb(best, score, order);
                }
            }
        }
        self.finish()
    }

    /// Points to climb from, each with its score and its order. The best is first.
    fn starts<'o>(&mut self, orders: &'o [Vec<AxisId>]) -> Vec<(Point, f64, &'o [AxisId])> {
        let (axes, is_quick) = (self.space.axes, self.space.setting.effort == Effort::Quick);
        let (nodes, mut found) = (&self.space.routed.graph.nodes, Vec::new());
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
            self.score(&point, order, self.best.as_ref().map_or(f64::INFINITY, |best| best.0.rank));
            let next = self.candidates.iter().find(|it| point.at(it.0) + 1 < it.1.len());
            let Some((next, _)) = next else { return };
            point.0[..next.index()].fill(0);
            point.0[next.index()] += 1;
        }
    }

    /// The best of the points whose axes are all about one size, apart from those kept `whole`.
    fn start(&mut self, order: &[AxisId], whole: &dyn Fn(AxisId) -> bool) -> Option<(Point, f64)> {
        let longest =
            self.candidates.values().filter_map(|it| it.last().copied()).max().unwrap_or(1);
        let mut best: Option<(Point, f64)> = None;
        for side in std::iter::successors(Some(longest.next_power_of_two()), |side| Some(side / 2))
        {
            let at = |(axis, sizes): (AxisId, &Vec<u64>)| {
                let side = if whole(axis) { u64::MAX } else { side };
                sizes.partition_point(|&size| size <= side).saturating_sub(1)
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
        let free = self.candidates.iter().filter(|it| it.1.len() > 1).map(|it| it.0);
        let (free, mut tries, mut trading) = (Vec::from_iter(free), vec![], false);
        let is_quick = self.space.setting.effort == Effort::Quick;
        let progress = if is_quick { 0.99 } else { 0.9995 };
        while !self.best.as_ref().is_some_and(|best| is_good_enough(best.0.score, self.floor)) {
            let before = score;
            for &axis in &free {
                for to in self.neighbours(axis, point.at(axis), !trading && !is_quick) {
                    if !trading {
                        tries.push(point.with(axis, to));
                    } else if to > point.at(axis) {
                        self.trades(point.with(axis, to), axis, &free, &mut tries);
                    }
                    for next in tries.drain(..) {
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
    fn neighbours(&self, axis: AxisId, at: usize, widely: bool) -> ArrayVec<usize, 9> {
        let sizes = &self.candidates[axis];
        let near = |size: u64| sizes.partition_point(|&other| other < size);
        let mut to = ArrayVec::from_iter([at + 1, near(sizes[at] * 2), sizes.len() - 1]);
        to.extend([at.wrapping_sub(1), near(sizes[at] / 2)]);
        if widely {
            to.extend([at + 2, at + 3, at.wrapping_sub(2), at.wrapping_sub(3)]);
        }
        to.retain(|&mut to| to < sizes.len() && to != at);
        to
    }

    /// Adds `point` to `tries`, with each other axis in turn shrunk to make room for `grown`.
    fn trades(&self, point: Point, grown: AxisId, free: &[AxisId], tries: &mut Vec<Point>) {
        for &axis in free.iter().filter(|&&axis| axis != grown) {
            let (sizes, at) = (&self.candidates[axis], point.at(axis));
            let part = |share: u64| sizes.partition_point(|&size| size <= sizes[at] / share);
            let mut last = None;
            for above in [at, part(2), part(4)] {
                if above > 0 && last.replace(above) != Some(above) {
                    tries.push(point.with(axis, above - 1));
                }
            }
        }
    }

    /// `None` if the point is infeasible. One that cannot beat `to_beat` may score infinity.
    fn score(&mut self, point: &Point, order: &[AxisId], to_beat: f64) -> Option<f64> {
        let Self { sizes, key, candidates, space, .. } = self;
        for ((size, candidates), &at) in sizes.values_mut().zip(candidates.values()).zip(&point.0) {
            *size = candidates[usize::from(at)];
        }
        // An axis that is not cut has no loop, so its place in the order makes no difference.
        let cut = order.iter().filter(|&&axis| space.axes[axis].is_cut_by(sizes[axis]));
        let loops = cut.fold(0, |loops, axis| loops << 8 | (axis.index() as u64 + 1));
        key.clear();
        key.extend([loops]);
        key.extend(point.0[..sizes.len()].iter().map(|&at| at.into()));
        let seen = self.seen.get_or_insert_with(key, || Seen::AtLeast(f64::NEG_INFINITY));
        match *seen {
            Seen::Infeasible => return None,
            Seen::Exactly(score) => return Some(score),
            Seen::AtLeast(score) if score >= to_beat => return Some(f64::INFINITY),
            Seen::AtLeast(_) => {}
        }
        let outcome = space.merit(sizes, order, to_beat);
        *seen = match outcome {
            Ok(Ok(merit)) => Seen::Exactly(merit.rank),
            Ok(Err(bound)) => Seen::AtLeast(bound),
            Err(_) => Seen::Infeasible,
        };
        let Ok(merit) = outcome.ok()? else { return Some(f64::INFINITY) };
        if self.best.as_ref().is_none_or(|best| merit.rank < best.0.rank) {
            self.best = Some((merit, sizes.clone(), order.to_vec()));
        }
        Some(merit.rank)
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
