//! Where curves level off. A curve is a workload's time along one key, with the other keys held.
//!
//! Readers choose among the best points, so a knee must hold on their curves. That most curves are
//! level says little: on most, some other key is the bottleneck.

use std::collections::{BTreeMap, BTreeSet};

use super::range::Quantity;
use super::{Axis, Figures, Point, Row, Table, pareto};

/// Times that differ by less than this share are level: the tile search is no more exact.
const LEVEL: f64 = 0.02;

/// The feasible points of a curve, in the order of the key's values.
type Curve<'a> = Vec<(Point, &'a Figures)>;

/// The value of a key above which the best points gain nothing.
pub(super) struct Knee<'a> {
    /// `None` if the values have no order.
    pub value: Option<&'a str>,
    /// The level part of the curve through the fastest point.
    pub tail: Curve<'a>,
    /// Whether it holds on every curve through the Pareto front, or only on those through the
    /// fastest points.
    pub holds_on_front: bool,
    /// All the points of the curves on which it was made to hold.
    pub best: Vec<&'a Figures>,
    /// On how many curves it holds, and how many there are.
    pub level: usize,
    pub all: usize,
}

/// The curves that a knee must hold on: those through these points.
pub(super) struct Best {
    /// In each group of rivals, those that are level with its fastest.
    fastest: BTreeSet<Point>,
    front: BTreeSet<Point>,
}

impl Table {
    pub(super) fn best(&self) -> Best {
        let seconds = |index: usize| Some(self.rows[index].as_ref()?.figures()?.seconds);
        let mut best = Best { fastest: BTreeSet::new(), front: BTreeSet::new() };
        for rivals in pareto::fronts(&self.sweep, &self.rows) {
            let least = rivals.iter().filter_map(|it| seconds(it.0)).fold(f64::INFINITY, f64::min);
            for (index, is_on_front) in rivals {
                let point = || self.sweep.point(index);
                let is_fastest = seconds(index).is_some_and(|it| is_level(least, it));
                best.fastest.extend(is_fastest.then(point));
                best.front.extend((is_fastest || is_on_front).then(point));
            }
        }
        best
    }

    pub(super) fn knee(&self, workload: usize, along: usize, best: &Best) -> Option<Knee<'_>> {
        let axis = &self.sweep.axes()[along];
        let amounts = amounts(axis);
        let curves = self.curves(workload, along, amounts.as_deref());
        let through = |points: &BTreeSet<Point>| {
            Vec::from_iter(
                curves.iter().filter(|curve| curve.iter().any(|it| points.contains(&it.0))),
            )
        };
        let (fastest, front) = (through(&best.fastest), through(&best.front));
        let least =
            |curve: &Curve| curve.iter().map(|it| it.1.seconds).fold(f64::INFINITY, f64::min);
        let leader = fastest.iter().min_by(|a, b| least(a).total_cmp(&least(b)))?;
        let holds = |curve: &Curve, knee: &Point| match &amounts {
            Some(amounts) => gains_nothing(curve, |point| {
                amounts[point.choices[along]].cmp(&amounts[knee.choices[along]])
            }),
            None => is_flat(curve),
        };
        // Values without an order are level all together or not at all.
        let tails = (0..leader.len() - 1).take(if amounts.is_some() { usize::MAX } else { 1 });
        let tails = Vec::from_iter(tails.map(|at| &leader[at..]).filter(|tail| is_flat(tail)));
        [(&front, true), (&fastest, false)].into_iter().find_map(|(best, holds_on_front)| {
            let tail =
                tails.iter().find(|tail| best.iter().all(|curve| holds(curve, &tail[0].0)))?;
            let knee = &tail[0].0;
            Some(Knee {
                value: amounts.is_some().then(|| axis.values()[knee.choices[along]].as_str()),
                tail: tail.to_vec(),
                holds_on_front,
                best: best.iter().copied().flatten().map(|it| it.1).collect(),
                level: curves.iter().filter(|curve| holds(curve, knee)).count(),
                all: curves.len(),
            })
        })
    }

    /// Those on machines where the key has an effect.
    fn curves(&self, workload: usize, along: usize, amounts: Option<&[i128]>) -> Vec<Curve<'_>> {
        let (mut curves, each) = (BTreeMap::<_, Curve>::new(), self.sweep.points_each());
        for index in workload * each..(workload + 1) * each {
            let Some(figures) = self.rows[index].as_ref().and_then(Row::figures) else { continue };
            let point = self.sweep.point(index);
            let mut held = point.choices.clone();
            held.remove(along);
            curves.entry(held).or_default().push((point, figures));
        }
        let axis = &self.sweep.axes()[along];
        let counts = |curve: &Curve| !self.sweep.is_idle(axis, &curve[0].0);
        let mut curves: Vec<_> = curves.into_values().filter(counts).collect();
        for curve in &mut curves {
            curve.sort_by_key(|(point, _)| amounts.map(|amounts| amounts[point.choices[along]]));
        }
        curves
    }
}

/// The size of each value, if all are numbers of one kind. Bare numbers may be bytes.
fn amounts(axis: &Axis) -> Option<Vec<i128>> {
    let all: Vec<_> = axis.values().iter().map(|it| Quantity::parse(it)).collect::<Option<_>>()?;
    let kind = |quantity: &Quantity| quantity.base.trim_end_matches('B').to_owned();
    let are_alike = all.iter().all(|quantity| kind(quantity) == kind(&all[0]));
    are_alike.then(|| all.iter().map(|quantity| quantity.amount).collect())
}

/// Whether no point above the knee is faster than the one at it. `side` compares a point with the
/// knee. A curve that is infeasible at the knee and feasible above it does gain.
fn gains_nothing(curve: &Curve, side: impl Fn(&Point) -> std::cmp::Ordering) -> bool {
    let at_knee = curve.iter().find(|(point, _)| side(point).is_eq()).map(|it| it.1.seconds);
    let mut above = curve.iter().filter(|(point, _)| side(point).is_gt());
    above.all(|(_, figures)| at_knee.is_some_and(|it| figures.seconds >= (1.0 - LEVEL) * it))
}

fn is_flat(tail: &[(Point, &Figures)]) -> bool {
    // The last point is the likeliest to differ.
    tail.iter().rev().all(|(_, figures)| is_level(tail[0].1.seconds, figures.seconds))
}

fn is_level(first: f64, other: f64) -> bool {
    (other - first).abs() <= LEVEL * first
}
