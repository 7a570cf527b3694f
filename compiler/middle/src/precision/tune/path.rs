//! Puts plans in one line, from the fastest to the most exact, so that a budget needs only a
//! bisection. Each step improves the group that removes the most error for each cycle.

use super::model::{Group, Way};
use crate::precision::Plan;

pub struct Path<'a> {
    /// Each group, and its ways that no other beats in both cycles and error, from the fastest.
    fronts: Vec<(&'a Group, Vec<Way>)>,
    /// The group that moves on to its next way at each step.
    steps: Vec<usize>,
}

impl<'a> Path<'a> {
    /// Columns are promoted only if there is a `panel` width.
    pub fn new(groups: &'a [Group], panel: Option<usize>) -> Self {
        let fronts: Vec<_> = groups.iter().map(|group| (group, front(group.ways(panel)))).collect();
        let mut steps = vec![];
        for (group, (_, front)) in fronts.iter().enumerate() {
            steps.extend(worths(front).into_iter().map(|worth| (group, worth)));
        }
        steps.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { fronts, steps: steps.into_iter().map(|(group, _)| group).collect() }
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// The plan after so many steps.
    pub fn plan(&self, steps: usize) -> Plan {
        let mut reached = vec![0; self.fronts.len()];
        self.steps[..steps].iter().for_each(|&group| reached[group] += 1);
        let ways = self.fronts.iter().zip(reached);
        let choices =
            ways.map(|((group, front), at)| (group.array.clone(), group.choice(&front[at])));
        Plan { products: choices.collect(), ..Plan::default() }
    }
}

fn front(mut ways: Vec<Way>) -> Vec<Way> {
    ways.sort_by(|a, b| {
        a.cycles.total_cmp(&b.cycles).then(a.squared_error.total_cmp(&b.squared_error))
    });
    ways.dedup_by(|slower, kept| slower.squared_error >= kept.squared_error);
    ways
}

/// For each step along a front, the error removed per cycle by the edge of the convex hull that
/// spans it. So a poor step is taken early if it leads to a good one.
fn worths(front: &[Way]) -> Vec<f64> {
    let mut worths = vec![];
    loop {
        let (from, later) = (front[worths.len()], &front[worths.len() + 1..]);
        let worth = |to: &Way| (from.squared_error - to.squared_error) / (to.cycles - from.cycles);
        let best = later.iter().map(worth).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((skipped, worth)) = best else { return worths };
        worths.extend(std::iter::repeat_n(worth, skipped + 1));
    }
}
