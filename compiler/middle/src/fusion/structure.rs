//! The order and direction in which a cluster's loops may run.

use tensim_isa::Dims;

use super::asdg::Vector;

/// Loops from the outermost in, each as its dimension counted from 1, negative if it runs
/// backwards: Lewis, Lin and Snyder's loop structure vector.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoopStructure(pub Dims<i64>);

impl LoopStructure {
    /// FIND-LOOP-STRUCTURE: a nest of `rank` loops that preserves every dependence.
    pub fn find(rank: usize, vectors: &[Vector]) -> Option<Self> {
        let mut pending: Vec<_> = vectors.iter().collect();
        let mut free: Dims<_> = (0..rank).collect();
        let mut loops = Dims::new();
        while !free.is_empty() {
            let (at, direction) = free.iter().enumerate().find_map(|(at, &dim)| {
                let agrees = |sign: &i64| pending.iter().all(|vector| vector[dim] * sign >= 0);
                Some((at, [1, -1].into_iter().find(agrees)?))
            })?;
            let dim = free.remove(at);
            loops.push((dim as i64 + 1) * direction);
            pending.retain(|vector| vector[dim] == 0);
        }
        Some(Self(loops))
    }

    /// Each loop's dimension counted from 0, and whether it runs backwards.
    pub fn loops(&self) -> impl Iterator<Item = (usize, bool)> + '_ {
        self.0.iter().map(|&entry| (entry.unsigned_abs() as usize - 1, entry < 0))
    }

    /// Whether the nest still preserves `vector` when it steps through whole tiles, whose size
    /// along a dimension is `tile(dim)`, or `None` where that is not split.
    ///
    /// A loop carries a dependence only if no tile can hold both its ends, so `(1,-1)` needs
    /// tiles one row high, or whole rows.
    pub fn allows(&self, vector: &Vector, tile: impl Fn(usize) -> Option<u64>) -> bool {
        for (dim, backwards) in self.loops() {
            let Some(tile) = tile(dim) else { continue };
            match u64::try_from(if backwards { -vector[dim] } else { vector[dim] }) {
                Err(_) => return false,
                Ok(distance) if distance >= tile => return true,
                Ok(_) => {}
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(vectors: &[[i64; 2]]) -> Option<Vec<i64>> {
        let vectors: Vec<Vector> = vectors.iter().map(|v| v.iter().copied().collect()).collect();
        LoopStructure::find(2, &vectors).map(|structure| structure.0.to_vec())
    }

    #[test]
    fn the_three_statement_example() {
        assert_eq!(find(&[[0, 1]]), Some(vec![1, 2]));
        assert_eq!(find(&[[1, -1], [-1, 0]]), Some(vec![-2, -1]));
        assert_eq!(find(&[[0, 1], [1, -1], [-1, 0]]), None);
    }

    #[test]
    fn a_diagonal_needs_flat_tiles_or_whole_rows() {
        let diagonal: Vector = [1, -1].into_iter().collect();
        let structure = LoopStructure::find(2, std::slice::from_ref(&diagonal)).unwrap();
        assert!(!structure.allows(&diagonal, |_| Some(4)));
        assert!(structure.allows(&diagonal, |dim| [Some(1), Some(4)][dim]));
        assert!(structure.allows(&diagonal, |dim| [Some(4), None][dim]));
    }
}
