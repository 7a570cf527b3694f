//! The Pareto front: the points that no rival beats in time, energy and area at once.

use std::collections::BTreeMap;

use super::{Row, Sweep};

/// A point, after its seconds, its energy and its area.
type Costs = ([f64; 3], usize);

/// The feasible points in groups of rivals, each with whether it is on its group's front.
///
/// Points are rivals if they do the same work, or a small batch would beat every large one. Work is
/// counted in MACs, so that a `-D` that only tunes a kernel leaves its points rivals.
pub(super) fn fronts(sweep: &Sweep, rows: &[Option<Row>]) -> Vec<Vec<(usize, bool)>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, row) in rows.iter().enumerate() {
        let Some(figures) = row.as_ref().and_then(Row::figures) else { continue };
        let point = sweep.point(index);
        let defines = (figures.macs == 0).then(|| sweep.define_set(&point));
        let costs = [figures.seconds, figures.energy_pj, figures.area_mm2];
        groups.entry((point.workload, figures.macs, defines)).or_default().push((costs, index));
    }
    groups.into_values().map(front).collect()
}

/// Marks those on the front, in the order of the points.
fn front(mut rivals: Vec<Costs>) -> Vec<(usize, bool)> {
    rivals.sort_by(|a, b| a.partial_cmp(b).expect("JSON holds no NaN, and nor does a report"));
    // In this order a point can only be beaten by an earlier one, and then also by one on the front.
    let (mut marked, mut unbeaten) = (BTreeMap::new(), Vec::<[f64; 3]>::new());
    for (costs, index) in rivals {
        let beats = |other: &[f64; 3]| other.iter().zip(costs).all(|(&a, b)| a <= b);
        if unbeaten.last() != Some(&costs) && !unbeaten.iter().any(beats) {
            unbeaten.push(costs);
        }
        marked.insert(index, unbeaten.last() == Some(&costs));
    }
    marked.into_iter().collect()
}
