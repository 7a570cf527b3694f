//! Systems of affine inequalities over integers, solved by Fourier–Motzkin elimination.
//!
//! An elimination is exact where the variable's coefficients are ±1, as in nearly every loop nest.
//! Elsewhere it may keep points that have no integer behind them, but it never loses one. So a range
//! may be too wide, and an empty polytope may go unnoticed.

use std::ops::RangeInclusive;

use super::Index;

/// Elimination can square the number of constraints. It drops those past this many.
const MOST_CONSTRAINTS: usize = 256;

/// The integer points at which no constraint is negative. Its variables are numbered as counters are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Polytope {
    /// The steps of each have no common factor, and differ from those of every other.
    constraints: Vec<Index>,
}

impl FromIterator<Index> for Polytope {
    fn from_iter<I: IntoIterator<Item = Index>>(constraints: I) -> Self {
        Self::default().and(constraints)
    }
}

impl Polytope {
    pub fn constraints(&self) -> &[Index] {
        &self.constraints
    }

    /// The points that also meet these constraints.
    pub fn and(mut self, constraints: impl IntoIterator<Item = Index>) -> Self {
        for new in constraints.into_iter().map(|constraint| reduced(&constraint).0) {
            match self.constraints.iter_mut().find(|old| old.steps == new.steps) {
                Some(old) => old.first = old.first.min(new.first),
                None if new.fixed() >= Some(0) => {}
                None => self.constraints.push(new),
            }
        }
        self
    }

    /// Its slice where a variable has this value, unless a constraint overflows.
    pub fn at(&self, variable: usize, value: &Index) -> Option<Self> {
        self.constraints.iter().map(|constraint| constraint.at(variable, value)).collect()
    }

    /// Its shadow on the variables that `keeps` names.
    pub fn project(mut self, keeps: impl Fn(usize) -> bool) -> Self {
        while let Some(variable) =
            self.variables().filter(|&it| !keeps(it)).min_by_key(|&it| self.cost_to_eliminate(it))
        {
            self = self.eliminate(variable);
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.clone().project(|_| false).is_contradictory()
    }

    /// The least and greatest value of a function, unless it has no points.
    pub fn range(&self, function: &Index) -> Option<RangeInclusive<i128>> {
        let (direction, scale) = reduced(&Index { first: 0, steps: function.steps.clone() });
        // A further variable is held equal to the function, and all the others are eliminated.
        let value = self.rank().max(direction.steps.len());
        let equal = [1, -1].into_iter().filter_map(|sign| {
            Index::default().plus(&Index::counter(value), sign)?.plus(&direction, -sign)
        });
        let shadow = self.clone().and(equal).project(|variable| variable == value);
        let (mut least, mut greatest) = (i128::from(i64::MIN), i128::from(i64::MAX));
        for constraint in &shadow.constraints {
            match constraint.step(value) {
                1.. => least = -i128::from(constraint.first),
                0 => return None,
                _ => greatest = constraint.first.into(),
            }
        }
        let restored = |end| i128::from(function.first) + end * i128::from(scale);
        (least <= greatest).then(|| restored(least)..=restored(greatest))
    }

    /// Whether `constraint` is sure to hold at every point.
    pub fn implies(&self, constraint: &Index) -> bool {
        constraint.complement().is_some_and(|fails| self.clone().and([fails]).is_empty())
    }

    /// The same points, without the constraints that the others imply. Of two that imply each other,
    /// the one with fewer variables stays.
    pub fn irredundant(mut self) -> Self {
        self.constraints.sort_by_key(|constraint| constraint.counters().count());
        for at in (0..self.constraints.len()).rev() {
            let constraint = self.constraints.remove(at);
            if !self.implies(&constraint) {
                self.constraints.insert(at, constraint);
            }
        }
        self
    }

    /// The values from which a variable starts, and the negations of those before which it ends. Of
    /// each list the greatest is the one in force. Only constraints with a step of ±1 give one.
    pub fn bounds(&self, variable: usize) -> Option<(Vec<Index>, Vec<Index>)> {
        let solved = |step: i64, shift: i64| {
            let own = self.constraints.iter().filter(|it| it.step(variable) == step);
            own.map(|it| Index::from(shift).plus(&it.at(variable, &0.into())?, -1))
                .collect::<Option<_>>()
        };
        solved(1, 0).zip(solved(-1, -1))
    }

    /// Those that some constraint mentions.
    pub(super) fn variables(&self) -> impl Iterator<Item = usize> {
        (0..self.rank()).filter(|&variable| self.steps(variable).any(|step| step != 0))
    }

    /// Whether each constraint on a variable is a plain lower or upper bound of it.
    pub fn has_unit_steps(&self, variable: usize) -> bool {
        self.steps(variable).all(|step| (-1..=1).contains(&step))
    }

    fn rank(&self) -> usize {
        self.constraints.iter().map(|constraint| constraint.steps.len()).max().unwrap_or(0)
    }

    fn steps(&self, variable: usize) -> impl Iterator<Item = i64> {
        self.constraints.iter().map(move |constraint| constraint.step(variable))
    }

    fn is_contradictory(&self) -> bool {
        self.constraints.iter().any(|constraint| constraint.steps.is_empty())
    }

    /// Exact eliminations go first, and of those the one that makes the fewest constraints.
    fn cost_to_eliminate(&self, variable: usize) -> (bool, usize) {
        let count = |sign| self.steps(variable).filter(|step| step.signum() == sign).count();
        (!self.has_unit_steps(variable), count(1) * count(-1))
    }

    /// Replaces a variable's bounds by the demand that no lower one passes an upper one.
    fn eliminate(self, variable: usize) -> Self {
        let (bounds, constraints): (Vec<_>, _) =
            self.constraints.into_iter().partition(|it| it.step(variable) != 0);
        let (lower, upper): (Vec<_>, Vec<_>) = bounds.iter().partition(|it| it.step(variable) > 0);
        let pairs = lower.iter().flat_map(|low| upper.iter().map(move |high| (low, high)));
        let sums = pairs.filter_map(|(low, high)| {
            let low_part = Index::default().plus(low, high.step(variable).checked_neg()?)?;
            low_part.plus(high, low.step(variable))
        });
        let mut shadow = Self { constraints }.and(sums);
        shadow.constraints.truncate(MOST_CONSTRAINTS);
        shadow
    }
}

/// Of the cases "this bound is the greatest", the constraints of the one at `chosen`. A tie goes to the
/// first, so the cases share no point. `None` if a difference overflows.
pub fn is_greatest(bounds: &[Index], chosen: usize) -> Option<Vec<Index>> {
    let others = bounds.iter().enumerate().filter(|(at, _)| *at != chosen);
    let exceeds = |(at, other): (usize, &Index)| {
        bounds[chosen].clone().plus(other, -1)?.plus(&i64::from(at < chosen).into(), -1)
    };
    others.map(exceeds).collect()
}

/// A constraint over the common factor of its steps, and that factor. `2x - 3 ≥ 0` gives `x - 2 ≥ 0`.
fn reduced(constraint: &Index) -> (Index, i64) {
    let factor = constraint.steps.iter().fold(0, |factor, &step| gcd(factor, step.into()));
    let factor = i64::try_from(factor.max(1)).unwrap_or(1);
    let steps = constraint.steps.iter().map(|step| step / factor).collect();
    (Index { first: constraint.first.div_euclid(factor), steps }, factor)
}

pub(super) fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.saturating_abs() } else { gcd(b, a.wrapping_rem(b)) }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const SIDE: i64 = 6;

    /// A part of a cube, and its points.
    pub fn random(rng: &mut fastrand::Rng, steepest: i64) -> (Polytope, Vec<[i64; 3]>) {
        let sides = (0..3)
            .map(Index::counter)
            .flat_map(|variable| [Index::from(SIDE - 1).plus(&variable, -1).unwrap(), variable]);
        let cuts = (0..rng.usize(..4)).map(|_| function(rng, steepest));
        let constraints: Vec<_> = sides.chain(cuts).collect();
        let cube = (0..SIDE.pow(3)).map(|at| [at % SIDE, at / SIDE % SIDE, at / SIDE / SIDE]);
        let points = cube.filter(|point| constraints.iter().all(|it| it.given(point).first >= 0));
        (constraints.iter().cloned().collect(), points.collect())
    }

    fn function(rng: &mut fastrand::Rng, steepest: i64) -> Index {
        (0..3).fold(rng.i64(-4..8).into(), |sum: Index, variable| {
            sum.plus(&Index::counter(variable), rng.i64(-steepest..=steepest)).unwrap()
        })
    }

    #[test]
    fn no_point_is_lost_and_ranges_are_mostly_exact() {
        let (mut rng, mut exact, mut all) = (fastrand::Rng::with_seed(1), 0, 0);
        for _ in 0..1000 {
            let ((polytope, points), function) = (random(&mut rng, 2), function(&mut rng, 2));
            let values = || points.iter().map(|point| i128::from(function.given(point).first));
            let Some((least, greatest)) = values().min().zip(values().max()) else { continue };
            let range = polytope.irredundant().range(&function).unwrap();
            assert!(range.contains(&least) && range.contains(&greatest));
            (exact, all) = (exact + usize::from(range == (least..=greatest)), all + 1);
        }
        assert!(exact * 10 > all * 8, "{exact} of {all}");
    }

    #[test]
    fn a_triangle_has_no_point_in_its_first_row() {
        // 0 ≤ j < i ≤ 9.
        let index = |first, steps: &[i64]| Index { first, steps: steps.to_vec() };
        let sides = [index(0, &[1]), index(9, &[-1]), index(0, &[0, 1]), index(-1, &[1, -1])];
        let triangle = Polytope::from_iter(sides);
        assert_eq!(triangle.range(&index(0, &[1])), Some(1..=9));
        assert_eq!(triangle.range(&index(5, &[10, -10])), Some(15..=95));
        assert_eq!(triangle.clone().irredundant().constraints().len(), 3);
        assert!(triangle.and([index(0, &[-1, 1])]).is_empty());
    }
}
