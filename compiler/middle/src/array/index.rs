//! Positions and lengths that are affine in a program's counters.
//!
//! The counters are one for each argument, which counts from the start of its range, and then one
//! for each enclosing loop, outermost first.

use std::fmt;
use std::iter::repeat;
use std::ops::RangeInclusive;

use tensim_isa::Formula;

use super::Argument;

/// A whole number, plus a whole multiple of each counter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Index {
    pub first: i64,
    /// Never ends in zero.
    pub steps: Vec<i64>,
}

impl From<i64> for Index {
    fn from(first: i64) -> Self {
        Self { first, steps: vec![] }
    }
}

impl Index {
    /// The counter with this number.
    pub fn counter(at: usize) -> Self {
        Self { first: 0, steps: (0..=at).map(|counter| i64::from(counter == at)).collect() }
    }

    /// The multiple of a counter that it has.
    pub fn step(&self, counter: usize) -> i64 {
        self.steps.get(counter).copied().unwrap_or(0)
    }

    /// The counters that change it.
    pub fn counters(&self) -> impl Iterator<Item = usize> {
        (0..self.steps.len()).filter(|&counter| self.steps[counter] != 0)
    }

    /// `self + other × factor`, unless that overflows.
    pub fn plus(mut self, other: &Self, factor: i64) -> Option<Self> {
        self.steps.resize(self.steps.len().max(other.steps.len()), 0);
        let steps = self.steps.iter_mut().zip(&other.steps);
        for (sum, term) in steps.chain([(&mut self.first, &other.first)]) {
            *sum = sum.checked_add(term.checked_mul(factor)?)?;
        }
        while self.steps.pop_if(|step| *step == 0).is_some() {}
        Some(self)
    }

    /// With `value` in place of one counter, unless that overflows.
    pub fn at(&self, counter: usize, value: &Self) -> Option<Self> {
        let step = self.step(counter);
        self.clone().plus(&Self::counter(counter), step.checked_neg()?)?.plus(value, step)
    }

    /// `-1 - self`, which is negative just where `self` is not.
    pub fn complement(&self) -> Option<Self> {
        Self::from(-1).plus(self, -1)
    }

    /// The number, if no counter changes it.
    pub fn fixed(&self) -> Option<i64> {
        self.steps.is_empty().then_some(self.first)
    }

    /// Its least and greatest value, while each counter stays below its count.
    pub fn range(&self, counts: &[u64]) -> RangeInclusive<i128> {
        reach(self.first, counts.iter().zip(&self.steps))
    }

    /// Its least value in any run, however many trips the loops make.
    pub(crate) fn least(&self, arguments: &[Argument]) -> i128 {
        let counts = arguments.iter().map(Argument::count).chain(repeat(u64::MAX));
        *self.range(&Vec::from_iter(counts.take(self.steps.len()))).start()
    }

    /// What is left once the first counters have these values.
    pub(super) fn given(&self, counters: &[i64]) -> Self {
        // Only the sum is known to be small, as in `k * (i - j)` where `j` is near `i`.
        let terms = self.steps.iter().zip(counters).map(|(step, &count)| step.wrapping_mul(count));
        let steps = self.steps.iter().skip(counters.len()).copied().collect();
        Self { first: terms.fold(self.first, i64::wrapping_add), steps }
    }

    /// As a formula of `arguments`, on which alone it must depend.
    pub(super) fn formula(&self, arguments: &[Argument]) -> Formula {
        let terms = self.steps.iter().zip(arguments).enumerate().map(|(at, (&step, argument))| {
            (Formula::argument(at) - Formula::signed(argument.range.start)) * Formula::signed(step)
        });
        terms.sum::<Formula>() + Formula::signed(self.first)
    }

    /// The same for a length, which is never below 0.
    pub(super) fn length(&self, arguments: &[Argument]) -> Formula {
        let formula = self.formula(arguments);
        if self.least(arguments) < 0 { formula.at_least(0) } else { formula }
    }
}

/// Calls the counters `c0`, `c1` and so on.
impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.first)?;
        let mut terms = self.steps.iter().enumerate().filter(|(_, step)| **step != 0);
        terms.try_for_each(|(counter, step)| write!(f, "{step:+}*c{counter}"))
    }
}

/// The least and greatest of `first + Σ i × step`, with each `i` below its count.
pub(super) fn reach<'a>(
    first: i64,
    terms: impl Iterator<Item = (&'a u64, &'a i64)>,
) -> RangeInclusive<i128> {
    let (mut least, mut greatest) = (i128::from(first), i128::from(first));
    for (&count, &step) in terms {
        let distance = i128::from(count.saturating_sub(1)) * i128::from(step);
        let end = if distance < 0 { &mut least } else { &mut greatest };
        *end = end.saturating_add(distance);
    }
    least..=greatest
}

/// The dimensions of a shape whose lengths vary with the counters, each with its length.
///
/// A length below 0 counts as 0. The shape holds the dimension's capacity: its greatest length, but
/// at least 2, so that it is never taken for a dimension that broadcasts or has been summed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lengths(Vec<(usize, Index)>);

impl Lengths {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, dim: usize) -> Option<&Index> {
        self.iter().find(|entry| entry.0 == dim).map(|entry| entry.1)
    }

    /// By ascending dimension.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Index)> {
        self.0.iter().map(|(dim, length)| (*dim, length))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Index> {
        self.0.iter_mut().map(|(_, length)| length)
    }

    /// With `None`, the dimension has the length in the shape.
    pub fn set(&mut self, dim: usize, length: Option<Index>) {
        self.0.retain(|entry| entry.0 != dim);
        let at = self.0.partition_point(|entry| entry.0 < dim);
        self.0.splice(at..at, length.map(|length| (dim, length)));
    }

    /// Moves each length to another dimension, or drops it.
    pub fn moved(&self, to: impl Fn(usize) -> Option<usize>) -> Self {
        self.iter().filter_map(|(dim, length)| Some((to(dim)?, length.clone()))).collect()
    }

    /// The same after a reshape, unless that splits one of these dimensions or joins it to another.
    pub fn reshaped(&self, from: &[u64], to: &[u64]) -> Option<Self> {
        let outside = |shape: &[u64], dim: usize| shape[..dim].iter().product::<u64>();
        let place = |dim: usize| {
            (0..to.len())
                .find(|&new| to[new] == from[dim] && outside(to, new) == outside(from, dim))
        };
        self.iter().map(|(dim, length)| Some((place(dim)?, length.clone()))).collect()
    }
}

impl FromIterator<(usize, Index)> for Lengths {
    fn from_iter<I: IntoIterator<Item = (usize, Index)>>(entries: I) -> Self {
        let mut lengths = Self::default();
        entries.into_iter().for_each(|(dim, length)| lengths.set(dim, Some(length)));
        lengths
    }
}
