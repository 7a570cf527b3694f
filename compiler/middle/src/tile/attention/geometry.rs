//! Which heads, queries and keys each step of the kernel takes, as expressions.
//!
//! A *tile* is some queries of some heads. Tiles are numbered with the queries innermost. A *step*
//! takes one block of keys for those of a tile's queries that see any of them. The cores share
//! the tiles.

use tensim_isa::BinaryOp;

use super::{Design, Problem};
use crate::array::KEY_BLOCK;
use crate::tensor::Expr;

const BLOCK: i64 = KEY_BLOCK as i64;

pub struct Geometry<'a> {
    pub problem: &'a Problem,
    pub design: &'a Design,
    /// How many there are in this run.
    pub queries: Expr,
    pub keys: Expr,
    /// Which of the design's cores this is.
    pub core: Expr,
}

/// The indices from `first` up to `end`.
#[derive(Clone)]
pub struct Run {
    pub first: Expr,
    pub end: Expr,
}

#[derive(Clone)]
pub struct Tile {
    /// Among its core's tiles, and among all.
    pub number: Expr,
    pub index: Expr,
    /// Where it starts in each dimension of the batch.
    pub batch: Vec<Expr>,
    pub heads: Expr,
    pub queries: Run,
    first_block: Expr,
    /// At least 1.
    pub steps: Expr,
}

pub struct Step {
    pub tile: Tile,
    /// Within its tile.
    pub number: Expr,
    pub keys: Run,
    /// Counted from the tile's first.
    pub queries: Run,
}

impl Run {
    pub fn of(len: impl Into<Expr>) -> Self {
        Self { first: 0.into(), end: len.into() }
    }

    pub fn len(&self) -> Expr {
        self.end.clone() - self.first.clone()
    }

    pub fn times(&self, factor: u64) -> Self {
        Self { first: self.first.clone() * factor as i64, end: self.end.clone() * factor as i64 }
    }

    /// Lengthened to a multiple.
    pub fn padded(&self, multiple: u64) -> Self {
        let len = (self.len() + (multiple as i64 - 1)).over(multiple as i64) * multiple as i64;
        Self { first: self.first.clone(), end: self.first.clone() + len }
    }

    /// Part `number` of those of `size` that `0..len` is cut into.
    pub fn part(len: &Expr, size: u64, number: &Expr) -> Self {
        let (first, size) = (number.clone() * size as i64, size as i64);
        let end = match len.constant() {
            Some(len) if len % size == 0 && len > 0 => first.clone() + size,
            _ => (first.clone() + size).at_most(len.clone()),
        };
        Self { first, end }
    }

    /// The nearest index within it, or its end.
    pub fn clamp(&self, index: Expr) -> Expr {
        index.at_least(self.first.clone()).at_most(self.end.clone())
    }
}

/// Into how many parts of `size` a length of up to `most` is cut. An empty one has one empty part.
pub fn parts(len: &Expr, most: u64, size: u64) -> Expr {
    if most <= size { 1.into() } else { (len.clone() - 1).at_least(0).over(size as i64) + 1 }
}

pub fn remainder(a: Expr, b: Expr) -> Expr {
    if b.constant() == Some(1) { 0.into() } else { Expr::binary(BinaryOp::Rem, a, b) }
}

impl Geometry<'_> {
    /// The size of a tile along each dimension of the batch.
    fn sizes(&self) -> Vec<u64> {
        [vec![1; self.problem.batch.len() - 2], vec![self.design.heads, self.design.group]].concat()
    }

    pub fn query_tiles(&self) -> Expr {
        parts(&self.queries, self.problem.queries, self.design.queries)
    }

    /// Of all cores.
    pub fn all_tiles(&self) -> Expr {
        let counts =
            self.problem.batch.iter().zip(self.sizes()).map(|(len, size)| len.div_ceil(size));
        self.query_tiles() * counts.product::<u64>() as i64
    }

    /// How many tiles in a row each core takes. If a run sets the queries there is no such number,
    /// and the cores take single tiles in turn, which balances them at any length.
    fn share(&self) -> Option<i64> {
        Some((self.all_tiles().constant()? as u64).div_ceil(self.design.cores) as i64)
    }

    /// Where a core's tile lies among all.
    fn index(&self, number: Expr) -> Expr {
        match self.share() {
            Some(share) => self.core.clone() * share + number,
            None => number * self.design.cores as i64 + self.core.clone(),
        }
    }

    /// Of this core. If a run sets the queries, it may have none.
    pub fn tiles(&self) -> Expr {
        let (all, cores) = (self.all_tiles(), self.design.cores as i64);
        match self.share() {
            Some(share) if all.constant() == Some(share * cores) => share.into(),
            Some(share) => (all - self.index(0.into())).at_most(share),
            None => (all - self.core.clone() + (cores - 1)).over(cores),
        }
    }

    /// Which tile of a head's queries comes at `index`. Under a causal mask later queries see more
    /// keys. So where cores share a head they take the first, the last, the second and so on, and
    /// each two in a row make the same work.
    fn query_tile(&self, index: Expr) -> Expr {
        let (count, band) = (self.query_tiles(), self.problem.band);
        let place = remainder(index, count.clone());
        let shares_heads = self.share().zip(count.constant()).is_some_and(|(a, b)| a % b != 0);
        if !shares_heads || band.after.is_none() || band.before.is_some() {
            return place;
        }
        let is_odd = remainder(place.clone(), 2.into());
        Expr::binary(BinaryOp::Mul, is_odd, count - place.clone()) + place.over(2)
    }

    /// How many tiles in a row use one load of the keys and values, if that load holds them all.
    pub fn sharers(&self) -> Option<Expr> {
        let Self { problem, design, .. } = self;
        let takes_runs = design.cores == 1 || self.share().is_some();
        (problem.keys <= design.keys && takes_runs)
            .then(|| self.query_tiles() * (problem.group() / design.group) as i64)
    }

    /// The key at which a tile's first query stands.
    fn position(&self, queries: &Run) -> Expr {
        queries.first.clone() + self.keys.clone() - self.queries.clone()
    }

    pub fn tile(&self, number: Expr) -> Tile {
        let Self { problem, design, .. } = self;
        let index = self.index(number.clone());
        let queries = Run::part(&self.queries, design.queries, &self.query_tile(index.clone()));
        let mut rest = Expr::binary(BinaryOp::Div, index.clone(), self.query_tiles());
        let mut runs = vec![];
        for (&len, size) in problem.batch.iter().zip(self.sizes()).rev() {
            let count = len.div_ceil(size) as i64;
            runs.push(Run::part(
                &(len as i64).into(),
                size,
                &remainder(rest.clone(), count.into()),
            ));
            rest = rest.over(count);
        }
        let (position, blocks) = (self.position(&queries), problem.keys.div_ceil(KEY_BLOCK));
        let block = |key: Expr| match blocks {
            1 => 0.into(),
            _ => key.at_most(self.keys.clone() - 1).at_least(0).over(BLOCK),
        };
        let first_block =
            problem.band.before.map_or(0.into(), |before| block(position.clone() - before));
        let last_key = problem.band.after.map(|after| position + queries.len() - 1 + after);
        let last_block = block(last_key.unwrap_or(self.keys.clone() - 1));
        Tile {
            number,
            index,
            heads: runs[1].len(),
            batch: runs.into_iter().rev().map(|run| run.first).collect(),
            queries,
            steps: (last_block - first_block.clone()).at_least(0) + 1,
            first_block,
        }
    }

    pub fn step(&self, tile: &Tile, number: Expr) -> Step {
        let block = tile.first_block.clone() + number.clone();
        let keys = Run::part(&self.keys, KEY_BLOCK, &block);
        let mut step =
            Step { tile: tile.clone(), number, keys, queries: Run::of(tile.queries.len()) };
        let band = self.problem.band;
        if let Some(after) = band.after {
            step.queries.first = step.queries.clamp(self.query_at(&step, &step.keys.first) - after);
        }
        if let Some(before) = band.before {
            step.queries.end = step.queries.clamp(self.query_at(&step, &step.keys.end) + before);
        }
        step
    }

    /// Which of a tile's queries would stand at a key.
    fn query_at(&self, step: &Step, key: &Expr) -> Expr {
        key.clone() - self.position(&step.tile.queries)
    }

    /// The queries of a step whose band ends within its keys, and how many keys the first sees.
    pub fn ending(&self, step: &Step) -> Option<(Run, Expr)> {
        let (after, first) = (self.problem.band.after?, step.queries.first.clone());
        let end = step.queries.clamp(self.query_at(step, &step.keys.end) - 1 - after);
        let seen = first.clone() - self.query_at(step, &step.keys.first) + after + 1;
        Some((Run { first, end }, seen))
    }

    /// Those whose band starts within its keys, and how many keys are hidden from the first.
    pub fn starting(&self, step: &Step) -> Option<(Run, Expr)> {
        let last_whole = self.query_at(step, &step.keys.first) + self.problem.band.before?;
        let first = step.queries.clamp(last_whole.clone() + 1);
        Some((Run { first: first.clone(), end: step.queries.end.clone() }, first - last_whole))
    }
}
