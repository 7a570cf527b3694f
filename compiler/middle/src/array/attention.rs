//! Attention as one operation.
//!
//! It is defined as an online softmax over blocks of [`KEY_BLOCK`] keys, so its bits are the same
//! on every machine. A query starts with `top` at the least finite number, and `total` and `sums`
//! at zero. It then takes, in order, each block in which its [`Band`] has a key:
//!
//! ```text
//! x     = q · kᵀ × scale, then capped and masked, with -∞ for each key that is hidden
//! new   = max(top, max x)
//! decay = exp(top - new)
//! p     = exp(x - new), rounded to the type of v
//! total = total × decay + Σ p
//! sums  = sums × decay + p · v
//! top   = new
//! ```
//!
//! Its result is `sums × (1 / max(total, 1))`. The largest `p` is 1, so `total` is below 1 only if
//! every key was hidden, and the result is then 0.

use tensim_isa::num::Format;
use tensim_isa::{Arithmetic, DType, Formula, Number};

use super::{Argument, Array, Counters, Index, View};

pub const KEY_BLOCK: u64 = 256;

/// Of `q (..., M, D)`, `k (..., N, D)` and `v (..., N, E)`, with equal leading dimensions. Heads
/// that share keys and values have a stride of 0 in both.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    pub q: View,
    pub k: View,
    pub v: View,
    /// `(..., M, N)`. A `bool` hides the scores where it is false, and a float is added to them.
    pub mask: Option<View>,
    /// The type of all its arithmetic. The result is then rounded to the type of `dst`.
    pub wide: DType,
    /// The bits of a number of the type `wide`, as are those of `softcap`.
    pub scale: u64,
    /// With `c`, a score `x` becomes `tanh(x / c) × c`.
    pub softcap: Option<u64>,
    pub band: Band,
    /// Of its two products. Blocks of terms count from the start of each block of keys.
    pub arithmetic: Arithmetic,
    /// Whether the source limits the keys, even if at these lengths that hides none.
    pub is_banded: bool,
    /// What the source calls the product of the queries and the keys, if it spells that out.
    pub spelt: Vec<String>,
}

/// The keys that a query sees. Of M queries and N keys, query `i` stands at key `i + N - M`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Band {
    /// How many keys before its own a query sees, if not all.
    pub before: Option<i64>,
    /// How many after it, if not all. Causal attention has 0.
    pub after: Option<i64>,
}

impl Band {
    pub fn hides_none(self) -> bool {
        self == Self::default()
    }

    /// Whether a query sees the key that lies `distance` after its own.
    pub fn sees(self, distance: i64) -> bool {
        self.before.is_none_or(|before| -distance <= before)
            && self.after.is_none_or(|after| distance <= after)
    }

    /// What it asks of a query, which is the counter `query`, and of a key, which is the next one.
    fn constraints(self, [queries, keys]: [&Index; 2], query: usize) -> Vec<Index> {
        let terms = [(&Index::counter(query), -1), (keys, -1), (queries, 1)];
        let distance =
            terms.into_iter().try_fold(Index::counter(query + 1), |sum, (it, by)| sum.plus(it, by));
        let within = |(limit, sign): (Option<i64>, i64)| {
            let slack = Index::from(limit?.min(i64::MAX / 2)).plus(distance.as_ref()?, sign);
            Some(slack.expect("lengths are below 2^48"))
        };
        [(self.before, 1), (self.after, -1)].into_iter().filter_map(within).collect()
    }

    /// How many pairs of a query and a key it holds.
    fn pairs(self, queries: Formula, keys: Formula) -> Formula {
        let triangle = |side: Formula| {
            let side = side.at_least(0);
            side.clone() * (side - 1) / 2
        };
        // The sum of min(max(x, 0), keys) over every x below `end`.
        let ramp = |end: Formula| triangle(end.clone()) - triangle(end - keys.clone());
        let up_to = |distance: i64| {
            let end = keys.clone() + Formula::signed(distance + 1);
            ramp(end.clone()) - ramp(end - queries.clone())
        };
        let all = || queries.clone() * keys.clone();
        let too_early = self.before.map_or(0.into(), |before| up_to(-before - 1));
        self.after.map_or_else(all, up_to) - too_early
    }
}

impl Attention {
    /// How many leading dimensions its operands have.
    pub fn batch_rank(&self) -> usize {
        self.q.shape.len() - 2
    }

    /// Where `top` starts. It is finite, so that no infinity is subtracted from another.
    pub fn least(&self) -> u64 {
        let largest = Format::of(self.wide).expect("it is a float").largest();
        self.number(-tensim_isa::num::to_f64(largest, self.wide))
    }

    /// The bits of a number in the type of its arithmetic.
    pub fn number(&self, value: f64) -> u64 {
        Number::Float(value).to_bits(self.wide).expect("it is a float")
    }

    /// What a plan of precisions calls the two products of an attention that writes `result`.
    pub fn product_names(result: &Array) -> [String; 2] {
        ["scores", "sums"].map(|product| format!("{}.{product}", result.name))
    }

    /// The multiply-adds of each of its two products, over all trips of the loops. Those of hidden
    /// keys are not among them.
    pub(super) fn macs(&self, counters: &Counters) -> [Formula; 2] {
        let rows = self.batch_rank();
        let [queries, keys] = [&self.q, &self.k].map(|view| view.extent(rows));
        let heads = self.q.extents().take(rows);
        let pairs = if [&queries, &keys].into_iter().any(|it| counters.varies_in_loops(it)) {
            let band = self.band.constraints([&queries, &keys], counters.counts().len());
            counters.total_where(&Vec::from_iter([queries, keys].into_iter().chain(heads)), band)
        } else {
            let [queries, keys] = [queries, keys].map(|it| it.length(counters.arguments()));
            self.band.pairs(queries, keys) * counters.total(heads)
        };
        [&self.k, &self.v].map(|view| pairs.clone() * view.shape[rows + 1])
    }

    /// Whether each key is sure to be seen by some query, in every run.
    pub(super) fn sees_every_key(&self) -> bool {
        let Band { before, after } = self.band;
        before.is_none() && after.is_none_or(|after| after >= 0) && self.q.lengths.is_empty()
    }

    /// How many keys some query sees.
    pub(super) fn keys_seen(&self, arguments: &[Argument]) -> Formula {
        let [queries, keys] = [&self.q, &self.k].map(|it| it.length(self.batch_rank(), arguments));
        let Band { before, after } = self.band;
        let first = |before| (keys.clone() - queries.clone() - Formula::signed(before)).at_least(0);
        let end = keys.clone() + Formula::signed(after.unwrap_or(0).min(0));
        (end - before.map_or(0.into(), first)).at_least(0) * queries.at_most(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pairs_of_a_band_are_those_that_it_sees() {
        let limits = || (-3..6).map(Some).chain([None]);
        for (before, after) in limits().flat_map(|before| limits().map(move |it| (before, it))) {
            let band = Band { before, after };
            if before.zip(after).is_some_and(|(before, after)| before + after < 0) {
                continue;
            }
            let formula = band.pairs(Formula::argument(0), Formula::argument(1));
            for (queries, keys) in (0..36).map(|at| (at / 6, at % 6)) {
                let seen = |at: &i64| band.sees(at % keys - (at / keys + keys - queries));
                let count = (0..queries * keys).filter(seen).count() as u64;
                assert_eq!(formula.eval(&[queries, keys]), count, "{band:?}, {queries} × {keys}");
            }
        }
    }
}
