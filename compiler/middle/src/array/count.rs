//! Counts the integer points of a polytope in closed form, after Pugh's *Counting solutions to
//! Presburger formulas*: one variable after another is summed from its lower to its upper bound, with
//! a case for each pair of bounds.
//!
//! A case that overflows, or that comes after the steps are used up, counts as 0. So a count is never
//! too high.

use tensim_isa::Formula;

use super::polynomial::Polynomial;
use super::polytope::is_greatest;
use super::{Argument, Index, Polytope};

/// A triangular nest takes a step for each loop. Only bounds such as `2i < 3j` take many.
const MOST_STEPS: u32 = 1 << 14;

impl Polytope {
    /// How many points it has in a run. Its first variables are the counters of `arguments`, and it
    /// bounds all the others.
    pub(super) fn count(self, arguments: &[Argument]) -> Formula {
        Counting { arguments, steps: MOST_STEPS }.sum(self, &Polynomial::constant(1))
    }
}

struct Counting<'a> {
    arguments: &'a [Argument],
    /// How many are left.
    steps: u32,
}

impl Counting<'_> {
    fn sum(&mut self, points: Polytope, summand: &Polynomial) -> Formula {
        self.steps = self.steps.saturating_sub(1);
        if self.steps == 0 || points.is_empty() {
            return 0.into();
        }
        let points = points.irredundant();
        let variables = points.variables().filter(|&variable| variable >= self.arguments.len());
        let Some(variable) = variables.max_by_key(|&it| points.has_unit_steps(it)) else {
            return self.where_possible(&points, summand);
        };
        let sum = match points.has_unit_steps(variable) {
            true => self.between_bounds(&points, summand, variable),
            false => self.value_by_value(&points, summand, variable),
        };
        sum.unwrap_or_default()
    }

    fn between_bounds(
        &mut self,
        points: &Polytope,
        summand: &Polynomial,
        variable: usize,
    ) -> Option<Formula> {
        let (starts, negated_ends) = points.bounds(variable)?;
        let others = points.constraints().iter().filter(|it| it.step(variable) == 0);
        let others: Polytope = others.cloned().collect();
        let mut total = Formula::default();
        for (lower, start) in starts.iter().enumerate() {
            for (upper, negated_end) in negated_ends.iter().enumerate() {
                let end = Index::default().plus(negated_end, -1)?;
                let has_values = end.clone().plus(start, -1)?.plus(&1.into(), -1)?;
                let case = others.clone().and([has_values]).and(is_greatest(&starts, lower)?);
                let case = case.and(is_greatest(&negated_ends, upper)?);
                total += self.sum(case, &summand.sum(variable, start, &end)?);
            }
        }
        Some(total)
    }

    fn value_by_value(
        &mut self,
        points: &Polytope,
        summand: &Polynomial,
        variable: usize,
    ) -> Option<Formula> {
        let mut total = Formula::default();
        for value in points.range(&Index::counter(variable))?.take(self.steps as usize) {
            let value = Index::from(i64::try_from(value).ok()?);
            total += self.sum(points.at(variable, &value)?, &summand.at(variable, &value)?);
        }
        Some(total)
    }

    /// `count` in the runs whose arguments meet the constraints, and otherwise 0.
    fn where_possible(&self, runs: &Polytope, count: &Polynomial) -> Formula {
        let tests = runs.constraints().iter().filter(|it| it.least(self.arguments) < 0);
        let holds = tests.map(|it| (it.formula(self.arguments) + 1).at_least(0).at_most(1));
        let count = holds.fold(count.formula(self.arguments), |count, holds| count * holds);
        // Reports put it in a few more terms of their own.
        if count.depth() <= Formula::MAX_DEPTH / 2 { count } else { 0.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::polytope::tests::random;

    #[test]
    fn the_count_is_that_of_the_points_at_each_value_of_an_argument() {
        let mut rng = fastrand::Rng::with_seed(2);
        let arguments = [Argument { name: "p".into(), range: 10..16 }];
        for steepest in [1, 3].repeat(300) {
            let (polytope, points) = random(&mut rng, steepest);
            assert_eq!(polytope.clone().count(&[]).constant(), Some(points.len() as u64));
            let count = polytope.count(&arguments);
            for p in 0..6 {
                let expected = points.iter().filter(|point| point[0] == p).count() as u64;
                assert_eq!(count.eval(&[10 + p]), expected, "{count}");
            }
        }
    }
}
