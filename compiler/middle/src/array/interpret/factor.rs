//! The numbers that a product's factor stands for, once its companions have been applied.

use tensim_isa::{BadIndex, Scales, Sparse, num};

use super::State;
use crate::array::Product;

/// Marks an absent term. No float has these bits, which would be a NaN that is not canonical.
const ABSENT: u64 = u64::MAX;

/// A factor's numbers in row-major order, with room for the terms that it lacks.
pub(super) struct Numbers {
    pub bits: Vec<u64>,
    /// Whether [`Numbers::is_absent`] may hold for any.
    pub has_gaps: bool,
}

impl Numbers {
    pub fn is_absent(bits: u64) -> bool {
        bits == ABSENT
    }
}

impl State<'_> {
    /// Of the left factor (0) or the right one (1), which is summed along `axis`, `depth` long.
    pub(super) fn numbers(
        &self,
        product: &Product,
        which: usize,
        axis: usize,
        depth: u64,
    ) -> Result<Numbers, BadIndex> {
        let (view, mut has_gaps) = (product.factor(which), false);
        let mut bits = self.read(view);
        // A factor is `outer` blocks, each of which has a row of `inner` elements for each term.
        let inner = view.shape[axis + 1..].iter().product::<u64>() as usize;
        let outer = view.shape[..axis].iter().product::<u64>() as usize;
        let at = |len: u64, block: usize, term: u64, element: usize| {
            (block * len as usize + term as usize) * inner + element
        };
        let sums = || (0..outer).flat_map(|block| (0..inner).map(move |element| (block, element)));

        if let Some(Sparse { index, pattern }) =
            product.companions.sparse.as_ref().filter(|_| which == 1)
        {
            let (indices, kept) = (self.read(index), view.shape[axis]);
            // Only a sum of floats can tell a skipped term from one of zero.
            has_gaps = product.values(&self.program.arrays).iter().any(|it| it.is_float());
            let mut dense = vec![if has_gaps { ABSENT } else { 0 }; outer * depth as usize * inner];
            for (block, element) in sums() {
                let index =
                    |term| num::to_i64(indices[at(kept, block, term, element)], self.dtype(index));
                for (term, position) in (0..).zip(pattern.positions((0..kept).map(index), depth)) {
                    dense[at(depth, block, position?, element)] =
                        bits[at(kept, block, term, element)];
                }
            }
            bits = dense;
        }

        let scales = product.companions.scales[which]
            .as_ref()
            .zip(product.scaled(which, &self.program.arrays));
        if let Some((Scales { scale, zero, block: size }, scaled)) = scales {
            let (scales, zeros) =
                (self.read(scale), zero.as_ref().map(|it| (self.read(it), self.dtype(it))));
            for ((block, element), term) in
                sums().flat_map(|sum| (0..depth).map(move |term| (sum, term)))
            {
                let own = at(scale.shape[axis], block, term / size, element);
                let zero =
                    zeros.as_ref().map_or(0.0, |(zeros, dtype)| num::to_f64(zeros[own], *dtype));
                let bits = &mut bits[at(depth, block, term, element)];
                if *bits != ABSENT {
                    *bits = scaled.value(*bits, scales[own], zero);
                }
            }
        }
        Ok(Numbers { bits, has_gaps })
    }
}
