//! Polynomials in a program's counters, with rational coefficients, and their sums in closed form.
//!
//! Each operation gives `None` if a coefficient overflows.

use std::collections::BTreeMap;

use tensim_isa::Formula;

use super::polytope::gcd;
use super::{Argument, Index};

/// The counters whose product it is, in ascending order, each as often as its exponent says.
type Monomial = Vec<usize>;

#[derive(Clone)]
pub struct Polynomial {
    /// None is zero.
    numerators: BTreeMap<Monomial, i128>,
    denominator: i128,
}

impl From<&Index> for Polynomial {
    fn from(index: &Index) -> Self {
        let terms = index.counters().map(|counter| (vec![counter], index.step(counter)));
        let terms = terms.chain([(vec![], index.first)]).filter(|term| term.1 != 0);
        Self {
            numerators: terms.map(|(monomial, it)| (monomial, it.into())).collect(),
            denominator: 1,
        }
    }
}

impl Polynomial {
    pub fn constant(number: i64) -> Self {
        Self::from(&Index::from(number))
    }

    /// The sum of `terms`, over `denominator`, in its lowest terms.
    fn new(
        terms: impl Iterator<Item = (Monomial, Option<i128>)>,
        denominator: Option<i128>,
    ) -> Option<Self> {
        let mut numerators = BTreeMap::<_, i128>::new();
        for (monomial, numerator) in terms {
            let sum = numerators.entry(monomial).or_default();
            *sum = sum.checked_add(numerator?)?;
        }
        numerators.retain(|_, numerator| *numerator != 0);
        let common = numerators.values().fold(denominator?, |common, &it| gcd(common, it));
        numerators.values_mut().for_each(|numerator| *numerator /= common);
        Some(Self { numerators, denominator: denominator? / common })
    }

    /// `self + other × sign`.
    fn plus(&self, other: &Self, sign: i128) -> Option<Self> {
        let common = gcd(self.denominator, other.denominator);
        let parts = [(self, other.denominator / common), (other, sign * self.denominator / common)];
        let terms = parts.into_iter().flat_map(|(part, factor)| {
            part.numerators
                .iter()
                .map(move |(monomial, it)| (monomial.clone(), it.checked_mul(factor)))
        });
        Self::new(terms, (self.denominator / common).checked_mul(other.denominator))
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let terms = self.numerators.iter().flat_map(|(left, a)| {
            other.numerators.iter().map(move |(right, &b)| {
                let mut monomial = [&left[..], right].concat();
                monomial.sort_unstable();
                (monomial, a.checked_mul(b))
            })
        });
        Self::new(terms, self.denominator.checked_mul(other.denominator))
    }

    fn degree(&self, counter: usize) -> Option<usize> {
        self.numerators.keys().map(|monomial| exponent(monomial, counter)).max()
    }

    /// What multiplies a power of a counter.
    fn coefficient(&self, counter: usize, power: usize) -> Self {
        let terms = self.numerators.iter().filter(|(it, _)| exponent(it, counter) == power);
        let rest =
            |monomial: &Monomial| monomial.iter().copied().filter(|&it| it != counter).collect();
        Self { numerators: terms.map(|(monomial, &it)| (rest(monomial), it)).collect(), ..*self }
    }

    /// With `value` in place of a counter.
    pub fn at(&self, counter: usize, value: &Index) -> Option<Self> {
        let (value, degree) = (Self::from(value), self.degree(counter).unwrap_or(0));
        (0..=degree).rev().try_fold(Self::constant(0), |sum, power| {
            sum.times(&value)?.plus(&self.coefficient(counter, power), 1)
        })
    }

    /// Its sum while a counter runs from `start` up to `end`.
    pub fn sum(&self, counter: usize, start: &Index, end: &Index) -> Option<Self> {
        // Finds the F for which F(x + 1) - F(x) is `self`, from its highest power down.
        let (mut rest, mut total) = (self.clone(), Self::constant(0));
        let next = Index { first: 1, ..Index::counter(counter) };
        while let Some(degree) = rest.degree(counter) {
            let numerators = [(vec![counter; degree + 1], 1)].into();
            let integral = Self { numerators, denominator: degree as i128 + 1 };
            let term = rest.coefficient(counter, degree).times(&integral)?;
            rest = rest.plus(&term.at(counter, &next)?, -1)?.plus(&term, 1)?;
            total = total.plus(&term, 1)?;
        }
        total.at(counter, end)?.plus(&total.at(counter, start)?, -1)
    }

    /// As a formula of `arguments`, on which alone it must depend. Its values must be whole.
    pub fn formula(&self, arguments: &[Argument]) -> Formula {
        let terms = self.numerators.iter().map(|(monomial, &numerator)| {
            let factors = monomial.iter().map(|&it| Index::counter(it).formula(arguments));
            factors.fold(Formula::from(1), |product, it| product * it) * Formula::signed(numerator)
        });
        terms.sum::<Formula>() / Formula::signed(self.denominator)
    }
}

fn exponent(monomial: &Monomial, counter: usize) -> usize {
    monomial.iter().filter(|&&it| it == counter).count()
}
