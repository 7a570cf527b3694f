//! Counts the elements of one array that some views reach, each element once.
//!
//! Views that differ only by evenly spaced offsets, as those of unrolled code do, fold into one.
//! What is left is cut into contiguous runs, which are merged.

use std::collections::BTreeMap;

use super::View;
use super::footprint::distinct;

/// Past this many runs, only the largest of the folded views is counted.
const MOST_RUNS: u64 = 1 << 20;

/// The elements `first + Σ index × stride`, over the indices of every dimension.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lattice {
    /// A stride and a length for each, by ascending stride. The first is the run, of stride 1.
    dims: Vec<(u64, u64)>,
    first: u64,
}

impl Lattice {
    /// What a view reaches over all `trips` of the loops around it, outermost first.
    pub fn of(view: &View, trips: &[u64]) -> Self {
        let dims = view.strides.iter().zip(&view.shape).chain(view.moves.iter().zip(trips));
        let first = *view.reach(trips).start() as u64;
        Self::new(first, dims.map(|(stride, &len)| (stride.unsigned_abs(), len)))
    }

    /// Joins each dimension to the one before, where together they step evenly.
    fn new(first: u64, dims: impl Iterator<Item = (u64, u64)>) -> Self {
        let mut sorted: Vec<_> = dims.filter(|&(stride, len)| stride > 0 && len > 1).collect();
        sorted.sort_unstable();
        let mut dims = vec![(1, 1)];
        for (stride, len) in sorted {
            match dims.last_mut() {
                Some((inner, count)) if stride % *inner == 0 && stride / *inner <= *count => {
                    *count += (len - 1) * (stride / *inner);
                }
                _ => dims.push((stride, len)),
            }
        }
        Self { dims, first }
    }

    fn run_count(&self) -> u64 {
        self.dims[1..].iter().fold(1, |runs, &(_, len)| runs.saturating_mul(len))
    }

    /// Each run's first element, and the one past its last.
    fn runs(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.run_count()).map(|mut run| {
            let mut start = self.first;
            for &(stride, len) in &self.dims[1..] {
                (start, run) = (start + run % len * stride, run / len);
            }
            (start, start + self.dims[0].1)
        })
    }
}

/// How many elements lie in any of `lattices`, or fewer if they are too scattered to count.
pub fn covered(mut lattices: Vec<Lattice>) -> u64 {
    loop {
        let before = lattices.len();
        lattices = fold(lattices);
        if lattices.len() == before {
            break;
        }
    }
    if let Some(rows) = peel(&mut lattices) {
        return rows * covered(lattices);
    }
    let largest = lattices.iter().map(|lattice| distinct(&lattice.dims)).max().unwrap_or(0);
    let runs = lattices.iter().map(Lattice::run_count).fold(0, u64::saturating_add);
    if runs > MOST_RUNS
        || matches!(&lattices[..], [only] if only.dims[0].1.checked_mul(runs) == Some(largest))
    {
        return largest;
    }
    let mut runs: Vec<_> = lattices.iter().flat_map(Lattice::runs).collect();
    runs.sort_unstable();
    let (mut count, mut counted_to) = (0, 0);
    for (start, end) in runs {
        count += end.saturating_sub(start.max(counted_to));
        counted_to = counted_to.max(end);
    }
    count
}

/// Takes off an outermost dimension that all share, as columns share their rows, and gives its
/// length. What is left must lie within one step of it, so that its copies cannot meet.
fn peel(lattices: &mut [Lattice]) -> Option<u64> {
    let outermost = |lattice: &Lattice| lattice.dims[1..].last().copied();
    let (stride, len) = outermost(lattices.first()?)?;
    let start = lattices.iter().map(|lattice| lattice.first).min()?;
    let fits = |lattice: &Lattice| {
        let inner = lattice.dims.iter().rev().skip(1).map(|&(stride, len)| (len - 1) * stride);
        outermost(lattice) == Some((stride, len))
            && lattice.first - start + inner.sum::<u64>() < stride
    };
    lattices.iter().all(fits).then(|| {
        lattices.iter_mut().for_each(|lattice| lattice.dims.truncate(lattice.dims.len() - 1));
        len
    })
}

/// Makes one lattice of each evenly spaced series of like ones.
fn fold(lattices: Vec<Lattice>) -> Vec<Lattice> {
    let mut alike = BTreeMap::<_, Vec<u64>>::new();
    lattices.into_iter().for_each(|it| alike.entry(it.dims).or_default().push(it.first));
    let mut folded = Vec::new();
    for (dims, mut firsts) in alike {
        firsts.sort_unstable();
        firsts.dedup();
        let mut rest = &firsts[..];
        while let [first, ..] = *rest {
            let stride = rest.get(1).map_or(0, |second| second - first);
            let len = 1 + rest.windows(2).take_while(|pair| pair[1] - pair[0] == stride).count();
            folded.push(Lattice::new(first, dims.iter().copied().chain([(stride, len as u64)])));
            rest = &rest[len..];
        }
    }
    folded
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::array::ArrayId;

    fn view(offset: i64, dims: &[(u64, i64)]) -> View {
        let (shape, strides) = dims.iter().copied().unzip();
        View { offset, shape, strides, ..View::whole(ArrayId::from_u32(0), &[]) }
    }

    #[test]
    fn the_count_is_that_of_a_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut lattices, mut set) = (vec![], BTreeSet::new());
            let mut dims = [(1, 0); 2];
            for _ in 0..rng.usize(1..12) {
                if rng.u8(..3) == 0 {
                    dims = dims.map(|_| (rng.u64(1..5), rng.i64(-9..10)));
                }
                let (offset, step, trips) = (rng.i64(100..130), rng.i64(-6..7), rng.u64(1..3));
                let [(rows, down), (columns, across)] = dims;
                for at in 0..(trips * rows * columns) as i64 {
                    let (rows, columns) = (rows as i64, columns as i64);
                    let (trip, row, column) =
                        (at / columns / rows, at / columns % rows, at % columns);
                    set.insert(offset + trip * step + row * down + column * across);
                }
                let moving = View { moves: vec![step], ..view(offset, &dims) };
                lattices.push(Lattice::of(&moving, &[trips]));
            }
            assert_eq!(covered(lattices), set.len() as u64);
        }
    }

    #[test]
    fn many_long_columns_fold_into_one_run() {
        let columns = (0..1000).map(|column| Lattice::of(&view(column, &[(1 << 30, 1000)]), &[]));
        assert_eq!(covered(columns.collect()), 1000 << 30);
    }

    #[test]
    fn long_columns_are_counted_however_they_are_spaced() {
        let columns = (0..1000).map(|it| Lattice::of(&view(it * it, &[(1 << 20, 1 << 20)]), &[]));
        assert_eq!(covered(columns.collect()), 1000 << 20);
    }
}
