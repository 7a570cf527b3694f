//! The Pareto front: the points that no rival beats in time, energy and on-chip bytes at once.

use std::collections::BTreeMap;

use super::{Row, Sweep};

/// Points are rivals if they do the same work, or a small batch would beat every large one. Work is
/// counted in MACs, so that a `-D` that only tunes a kernel leaves its points rivals.
pub(super) fn rivals(sweep: &Sweep, rows: &[Option<Row>]) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, row) in rows.iter().enumerate() {
        let Some(figures) = row.as_ref().and_then(Row::figures) else { continue };
        let point = sweep.point(index);
        let defines = (figures.macs == 0).then(|| sweep.define_set(&point));
        groups.entry((point.workload, figures.macs, defines)).or_default().push(index);
    }
    groups.into_values().collect()
}

/// Those of some rivals that are on their front, from the fastest.
pub(super) fn front(rows: &[Option<Row>], rivals: &[usize]) -> Vec<usize> {
    let costs = |&index: &usize| {
        let figures = rows[index].as_ref()?.figures()?;
        Some(([figures.seconds, figures.energy_pj, figures.on_chip_bytes as f64], index))
    };
    let mut rivals: Vec<_> = rivals.iter().filter_map(costs).collect();
    rivals.sort_by(|a, b| a.partial_cmp(b).expect("JSON holds no NaN, and nor does a report"));
    // In this order a point can only be beaten by an earlier one, and then also by one on the front.
    let (mut front, mut unbeaten) = (vec![], Vec::<[f64; 3]>::new());
    for (costs, index) in rivals {
        let beats = |other: &[f64; 3]| other.iter().zip(costs).all(|(&a, b)| a <= b);
        if unbeaten.last() == Some(&costs) {
            front.push(index);
        } else if !unbeaten.iter().any(beats) {
            unbeaten.push(costs);
            front.push(index);
        }
    }
    front
}
