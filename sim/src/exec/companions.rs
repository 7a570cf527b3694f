//! What a factor with companions stands for, one element at a time.

use tensim_isa::num::{self, Scaled};
use tensim_isa::{BadIndex, Companion, Dims, Instr, Op, Sparsity};

use super::Cause;
use super::nest::Nest;
use super::view::{Bound, View, advance};

/// A factor of a product, or the source of `widen`.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    pub elements: View<'a>,
    pub scale: Option<View<'a>>,
    pub zero: Option<View<'a>>,
    pub block: usize,
    pub sparse: Option<(View<'a>, Sparsity)>,
    /// The dimension along which its companions run.
    pub axis: usize,
}

impl<'a> Factor<'a> {
    /// The left one (0) or the right one (1).
    pub fn of(op: &Op<'_>, bound: &Bound<'a>, which: usize) -> Self {
        let (elements, block) = (bound.apart(which), op.blocks[which] as usize);
        if let Instr::Widen { .. } = op.instr {
            let [scale, zero] = [1, 2].map(|source| bound.sources.get(source).copied().flatten());
            let axis = elements.layout.shape.len() - 1;
            return Self { elements, scale, zero, block, sparse: None, axis };
        }
        let view = |companion| Some(bound.apart(op.companion(companion)?));
        let (scale, zero) = (view(Companion::Scale(which)), view(Companion::Zero(which)));
        let sparse = view(Companion::Index).filter(|_| which == 1).map(|it| (it, op.sparsity));
        Self { elements, scale, zero, block, sparse, axis: op.summed_axis(which) }
    }

    pub fn scaled(&self) -> Option<Scaled> {
        Some(Scaled { elements: self.elements.layout.dtype, scales: self.scale?.layout.dtype })
    }

    /// The number at an index of the dense factor, unless that term is absent.
    pub fn get(&self, index: &[usize]) -> Option<u64> {
        let along = |at: usize| {
            let mut moved: Dims<usize> = index.iter().copied().collect();
            moved[self.axis] = at;
            moved
        };
        let mut stored = index[self.axis];
        if let Some((indices, pattern)) = self.sparse {
            let (kept, group) = (pattern.kept() as usize, pattern.group() as usize);
            let (first, position) = (stored / group * kept, (stored % group) as i64);
            let mut terms = (first..indices.layout.shape[self.axis]).take(kept);
            let dtype = indices.layout.dtype;
            stored = terms.find(|&at| num::to_i64(indices.get(&along(at)), dtype) == position)?;
        }
        let element = self.elements.get(&along(stored));
        let Some((scaled, scale)) = self.scaled().zip(self.scale) else { return Some(element) };
        let block = along(index[self.axis] / self.block);
        let zero = self.zero.map_or(0.0, |zero| num::to_f64(zero.get(&block), zero.layout.dtype));
        Some(scaled.value(element, scale.get(&block), zero))
    }
}

/// Where along `axis` the terms lie of the sum whose indices start at `first`.
pub fn positions<'a>(
    (indices, pattern): (View<'a>, Sparsity),
    first: usize,
    axis: usize,
    depth: u64,
) -> impl Iterator<Item = Result<u64, BadIndex>> + 'a {
    let (len, step, dtype) =
        (indices.layout.shape[axis], indices.layout.steps[axis], indices.layout.dtype);
    let index = move |at| num::to_i64(indices.read(advance(first, at, step)), dtype);
    pattern.positions((0..len).map(index), depth)
}

/// Refuses a sparse product whose indices name no terms, or one term twice.
pub fn check_indices(op: &Op<'_>, bound: &Bound<'_>) -> Result<(), Cause> {
    let Some(source) = op.companion(Companion::Index) else { return Ok(()) };
    let (indices, axis) = (bound.apart(source), op.summed_axis(1));
    let sums = Nest::over([indices.layout], |dim| dim != axis && indices.layout.steps[dim] != 0);
    let mut all =
        sums.offsets().flat_map(|[at]| positions((indices, op.sparsity), at, axis, op.depth()));
    all.try_for_each(|position| position.map(drop).map_err(Cause::Sparse))
}
