//! Strided views, which stand for reshapes, transposes, slices, broadcasts and offsets alike.

use std::ops::RangeInclusive;

use tensim_isa::{DType, Descriptor, Dims, Memory, row_major};

use super::ArrayId;

/// Elements of an array, counted in the array's row-major order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub array: ArrayId,
    /// The element at index zero, on the first trip of every enclosing loop.
    pub offset: i64,
    pub shape: Dims<u64>,
    /// 0 broadcasts, and a negative stride reverses.
    pub strides: Dims<i64>,
    /// How far `offset` moves on each trip of each enclosing loop, outermost first. It never ends
    /// in zero, so it is empty for a view that stays put.
    pub moves: Vec<i64>,
}

impl View {
    /// All of an array of the given shape.
    pub fn whole(array: ArrayId, shape: &[u64]) -> Self {
        let strides = row_major(shape);
        Self { array, offset: 0, shape: shape.iter().copied().collect(), strides, moves: vec![] }
    }

    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    /// Takes `len` indices along `axis`, `step` apart from `start`.
    pub fn slice(mut self, axis: usize, start: u64, len: u64, step: i64) -> Self {
        self.offset += start as i64 * self.strides[axis];
        self.shape[axis] = len;
        if len > 1 {
            self.strides[axis] *= step;
        }
        self
    }

    /// Moves a further `steps[depth]` indices along `axis` on each trip of the loop at `depth`.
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
        Self { shape, strides, ..self }
    }

    /// Repeats elements to fill `shape`, if NumPy would.
    pub fn broadcast(self, shape: &[u64]) -> Option<Self> {
        let added = shape.len().checked_sub(self.shape.len())?;
        let mut strides: Dims<i64> = std::iter::repeat_n(0, added).collect();
        for ((&from, &stride), &to) in self.shape.iter().zip(&self.strides).zip(&shape[added..]) {
            strides.push(if from == to { stride } else { (from == 1).then_some(0)? });
        }
        Some(Self { shape: shape.iter().copied().collect(), strides, ..self })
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

    /// Whether it may name an element twice, by the machine's own test.
    pub fn overlaps_itself(&self) -> bool {
        let dense = Descriptor::dense(Memory::Dram, 0, DType::U8, &self.shape);
        Descriptor { strides: self.strides.clone(), ..dense }.overlaps_itself()
    }

    /// The first and last element that a view which is not empty names on any trip of the
    /// enclosing loops.
    pub fn reach(&self, trips: &[u64]) -> RangeInclusive<i128> {
        let moves = trips.iter().zip(&self.moves);
        reach(self.offset, self.shape.iter().zip(&self.strides).chain(moves))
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
