//! Strided views, which stand for reshapes, transposes, slices, broadcasts and offsets alike.

use std::ops::RangeInclusive;

use tensim_isa::{DType, Descriptor, Dims, Formula, Memory, row_major};

use super::index::reach;
use super::{Argument, ArrayId, Index, Lengths};

/// Elements of an array, counted in the array's row-major order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub array: ArrayId,
    /// The element at index zero, where every [counter](super::index) is 0.
    pub offset: i64,
    pub shape: Dims<u64>,
    /// 0 broadcasts, and a negative stride reverses.
    pub strides: Dims<i64>,
    /// How far `offset` moves with each step of each counter. It never ends in zero, so it is empty
    /// for a view that stays put.
    pub moves: Vec<i64>,
    pub lengths: Lengths,
}

impl View {
    /// All of an array of the given shape.
    pub fn whole(array: ArrayId, shape: &[u64]) -> Self {
        let (strides, (moves, lengths)) = (row_major(shape), Default::default());
        Self { array, offset: 0, shape: shape.iter().copied().collect(), strides, moves, lengths }
    }

    /// As many elements as this view has, of an array that has its shape.
    pub fn dense_in(&self, array: ArrayId) -> Self {
        Self { lengths: self.lengths.clone(), ..Self::whole(array, &self.shape) }
    }

    /// How many it names, or at most names if some of its lengths vary.
    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    /// Takes `len` indices along `axis`, `step` apart from `start`.
    pub fn slice(mut self, axis: usize, start: u64, len: u64, step: i64) -> Self {
        self.offset += start as i64 * self.strides[axis];
        self.shape[axis] = len;
        self.lengths.set(axis, None);
        if len > 1 {
            self.strides[axis] *= step;
        }
        self
    }

    /// Moves a further `steps[i]` indices along `axis` with each step of counter `i`.
    pub fn moving(mut self, axis: usize, steps: &[i64]) -> Self {
        self.moves.resize(self.moves.len().max(steps.len()), 0);
        for (elements, step) in self.moves.iter_mut().zip(steps) {
            *elements += step * self.strides[axis];
        }
        while self.moves.pop_if(|elements| *elements == 0).is_some() {}
        self
    }

    /// Makes dimension `order[i]` the `i`th.
    pub fn permute(self, order: &[usize]) -> Self {
        let shape = order.iter().map(|&axis| self.shape[axis]).collect();
        let strides = order.iter().map(|&axis| self.strides[axis]).collect();
        let lengths = self.lengths.moved(|dim| order.iter().position(|&axis| axis == dim));
        Self { shape, strides, lengths, ..self }
    }

    /// The inverse of [`Self::permute`].
    pub fn unpermute(self, order: &[usize]) -> Self {
        let mut back: Dims<usize> = order.iter().copied().collect();
        order.iter().enumerate().for_each(|(place, &axis)| back[axis] = place);
        self.permute(&back)
    }

    /// Its dimensions from the one with the longest stride to the one with the shortest.
    pub fn memory_order(&self) -> Dims<usize> {
        let mut order: Dims<usize> = (0..self.shape.len()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].unsigned_abs()));
        order
    }

    /// Repeats elements to fill `shape`, if NumPy would.
    pub fn broadcast(self, shape: &[u64]) -> Option<Self> {
        let added = shape.len().checked_sub(self.shape.len())?;
        let mut strides: Dims<i64> = std::iter::repeat_n(0, added).collect();
        for ((&from, &stride), &to) in self.shape.iter().zip(&self.strides).zip(&shape[added..]) {
            strides.push(if from == to { stride } else { (from == 1).then_some(0)? });
        }
        let lengths = self.lengths.moved(|dim| Some(added + dim));
        Some(Self { shape: shape.iter().copied().collect(), strides, lengths, ..self })
    }

    /// The same elements in the same order under another shape, if strides can say so.
    pub fn reshape(&self, shape: &[u64]) -> Option<Self> {
        if shape.iter().product::<u64>() != self.elements() {
            return None;
        }
        if *shape == *self.shape {
            return Some(self.clone());
        }
        let mut view = Self { offset: self.offset, ..Self::whole(self.array, shape) };
        view.moves.clone_from(&self.moves);
        if self.elements() == 0 {
            return Some(view);
        }
        view.lengths = self.lengths.reshaped(&self.shape, shape)?;
        // New dimensions are carved out of the runs, from the inside.
        let mut runs = self.runs();
        let (mut left, mut stride) = (1, 1);
        for (axis, &len) in shape.iter().enumerate().rev() {
            if left == 1 && len > 1 {
                (left, stride) = runs.pop()?;
            }
            if left % len != 0 {
                return None;
            }
            view.strides[axis] = stride;
            (left, stride) = (left / len, stride * len as i64);
        }
        Some(view)
    }

    /// The lengths and strides of the fewest dimensions that name these elements in this order.
    pub fn runs(&self) -> Dims<(u64, i64)> {
        let mut runs = Dims::<(u64, i64)>::new();
        for (&len, &stride) in self.shape.iter().zip(&self.strides).filter(|(len, _)| **len != 1) {
            match runs.last_mut() {
                Some(outer) if outer.1 == stride * len as i64 => *outer = (outer.0 * len, stride),
                _ => runs.push((len, stride)),
            }
        }
        runs
    }

    /// Whether two views are equal, but for the strides of dimensions that are 1 long.
    pub fn is_same(&self, other: &Self) -> bool {
        let strides = other.strides.clone();
        self.runs() == other.runs() && Self { strides, ..self.clone() } == *other
    }

    /// Whether it may name an element twice, by the machine's own test.
    pub fn overlaps_itself(&self) -> bool {
        let dense = Descriptor::dense(Memory::Dram, 0, DType::U8, &self.shape);
        Descriptor { strides: self.strides.clone(), ..dense }.overlaps_itself()
    }

    /// Its first element, as the counters move it.
    pub fn start(&self) -> Index {
        Index { first: self.offset, steps: self.moves.clone() }
    }

    /// The length of a dimension, or less than 0 where it is empty.
    pub fn extent(&self, dim: usize) -> Index {
        self.lengths.of(dim).cloned().unwrap_or((self.shape[dim] as i64).into())
    }

    pub fn extents(&self) -> impl Iterator<Item = Index> {
        (0..self.shape.len()).map(|dim| self.extent(dim))
    }

    /// The length of a dimension that no loop changes, in a program with these arguments.
    pub(super) fn length(&self, dim: usize, arguments: &[Argument]) -> Formula {
        self.extent(dim).length(arguments)
    }

    /// Gives a dimension a length that is within its capacity.
    pub(super) fn resize(&mut self, dim: usize, length: Index) {
        if let Some(len) = length.fixed() {
            self.shape[dim] = len.max(0) as u64;
        }
        self.lengths.set(dim, length.fixed().is_none().then_some(length));
    }

    /// How many of the first counters it takes to say which elements it names.
    pub(crate) fn depth(&self) -> usize {
        self.lengths.iter().map(|(_, length)| length.steps.len()).fold(self.moves.len(), usize::max)
    }

    /// The first and last element that a view which is not empty names, while each counter stays
    /// below its count.
    pub fn reach(&self, counts: &[u64]) -> RangeInclusive<i128> {
        self.reach_given(|end| end.range(counts))
    }

    /// [`reach`](Self::reach), given the range of any index.
    pub(super) fn reach_given(
        &self,
        range: impl Fn(&Index) -> RangeInclusive<i128>,
    ) -> RangeInclusive<i128> {
        let dims = self.shape.iter().zip(&self.strides).enumerate();
        let fixed = dims.filter(|(dim, _)| self.lengths.of(*dim).is_none()).map(|(_, dim)| dim);
        let (low, high) = reach(0, fixed).into_inner();
        // A view often starts later as it gets shorter, so each end is followed as a whole.
        let mut ends = [self.start(), self.start()];
        for (dim, length) in self.lengths.iter() {
            let end = &mut ends[usize::from(self.strides[dim] > 0)];
            let last = Index { first: length.first - 1, ..length.clone() };
            *end = end.clone().plus(&last, self.strides[dim]).expect("it lies within the array");
        }
        let [first, last] = ends.each_ref().map(range);
        first.start().saturating_add(low)..=last.end().saturating_add(high)
    }

    /// Whether it names the same elements in every run, and on every trip.
    pub fn is_fixed(&self) -> bool {
        self.moves.is_empty() && self.lengths.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn whole(shape: &[u64]) -> View {
        View::whole(ArrayId::from_u32(0), shape)
    }

    fn reshaped(view: View, shape: &[u64]) -> Option<Vec<i64>> {
        view.reshape(shape).map(|view| view.strides.to_vec())
    }

    #[test]
    fn reshapes_only_where_strides_allow() {
        assert_eq!(whole(&[4, 6]).reshape(&[1, 3, 1, 8]), Some(whole(&[1, 3, 1, 8])));
        let transposed = || whole(&[4, 6]).permute(&[1, 0]);
        assert_eq!(reshaped(transposed(), &[2, 3, 4]), Some(vec![3, 1, 6]));
        assert_eq!(reshaped(transposed(), &[24]), None);
        assert_eq!(reshaped(whole(&[4, 6]).slice(1, 0, 3, 2), &[12]), Some(vec![2]));
        assert_eq!(reshaped(whole(&[4, 6]).slice(1, 0, 3, 1), &[12]), None);
        assert_eq!(reshaped(whole(&[5]).broadcast(&[2, 3, 5]).unwrap(), &[6, 5]), Some(vec![0, 1]));
    }

    #[test]
    fn reach_covers_every_trip() {
        let reversed_row =
            whole(&[4, 6]).slice(1, 5, 6, -1).slice(0, 1, 1, 1).moving(0, &[0, 1, 0]);
        assert_eq!(reversed_row.moves, [0, 6]);
        assert_eq!(reversed_row.reach(&[9, 3]), 6..=23);
    }
}
