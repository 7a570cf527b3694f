//! Where curves level off. A curve is a workload's time along one key, with the other keys held.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::range::Quantity;
use super::{Axis, Figures, Point, Row, Table};

/// Times that differ by less than this share are level: the tile search is no more exact.
const LEVEL: f64 = 0.02;

/// The feasible points of a curve, in the order of the key's values.
type Curve<'a> = Vec<(Point, &'a Figures)>;

/// The value of a key from which most of its curves are level.
pub(super) struct Knee<'a> {
    /// `None` if the values have no order.
    pub value: Option<&'a str>,
    /// The level part of the fastest of those curves.
    pub tail: Curve<'a>,
    /// How many curves level off there, and how many there are.
    pub level: usize,
    pub all: usize,
}

impl Table {
    pub(super) fn knee(&self, workload: usize, along: usize) -> Option<Knee<'_>> {
        let axis = &self.sweep.axes()[along];
        let amounts = amounts(axis);
        let curves = self.curves(workload, along, amounts.as_deref());
        let mut by_knee = BTreeMap::<_, Vec<_>>::new();
        for curve in &curves {
            // Values without an order are level all together or not at all.
            let starts = if amounts.is_some() { curve.len() - 1 } else { 1 };
            if let Some(tail) = (0..starts).map(|at| &curve[at..]).find(|tail| is_level(tail)) {
                by_knee.entry(tail[0].0.choices[along]).or_default().push(tail);
            }
        }
        let rank = |knee: usize| amounts.as_ref().map(|amounts| amounts[knee]);
        let (knee, tails) =
            by_knee.into_iter().max_by_key(|(knee, tails)| (tails.len(), Reverse(rank(*knee))))?;
        let tail = tails.iter().min_by(|a, b| a[0].1.seconds.total_cmp(&b[0].1.seconds))?;
        let value = amounts.is_some().then(|| axis.values()[knee].as_str());
        Some(Knee { value, tail: tail.to_vec(), level: tails.len(), all: curves.len() })
    }

    /// Those with two points or more, on machines where the key has an effect.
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
        let counts = |curve: &Curve| curve.len() > 1 && !self.sweep.is_idle(axis, &curve[0].0);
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

fn is_level(tail: &[(Point, &Figures)]) -> bool {
    let first = tail[0].1.seconds;
    // The last point is the likeliest to differ.
    tail.iter().rev().all(|(_, figures)| (figures.seconds - first).abs() <= LEVEL * first)
}
