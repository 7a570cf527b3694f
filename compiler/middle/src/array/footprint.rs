//! How two views of one array relate: whether they meet, whether one holds the other, and where.

use std::cmp::Reverse;

use tensim_isa::Dims;

use super::View;
use super::index::reach;

/// A view as a box within another view, perhaps transposed and broadcast.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Projection {
    /// Where the box starts, in each dimension of the outer view.
    pub start: Dims<u64>,
    /// The outer dimension that each inner one runs along; `None` where it stays put.
    pub along: Dims<Option<usize>>,
}

impl Projection {
    pub fn identity(rank: usize) -> Self {
        Self { start: (0..rank).map(|_| 0).collect(), along: (0..rank).map(Some).collect() }
    }

    /// This projection of a view that is itself `outer` of something.
    pub fn through(&self, outer: &Self) -> Self {
        let mut start = outer.start.clone();
        for (offset, dim) in self.start.iter().zip(&outer.along) {
            if let Some(dim) = *dim {
                start[dim] += offset;
            }
        }
        Self { start, along: self.along.iter().map(|dim| outer.along[(*dim)?]).collect() }
    }

    /// The box's first and last index in each outer dimension, for an inner view of `shape`.
    pub fn bounds(&self, shape: &[u64]) -> Dims<(u64, u64)> {
        let mut bounds: Dims<_> = self.start.iter().map(|&start| (start, start)).collect();
        for (dim, len) in self.along.iter().zip(shape) {
            if let Some(dim) = *dim {
                bounds[dim].1 += len - 1;
            }
        }
        bounds
    }
}

impl View {
    /// Locates this view within `outer`, which must name no element twice.
    pub fn project(&self, outer: &Self) -> Option<Projection> {
        if self.array != outer.array || self.moves != outer.moves {
            return None;
        } else if self == outer && self.is_plain() {
            // Most reads are of just what was written.
            let along = self.shape.iter().enumerate().map(|(dim, &len)| (len > 1).then_some(dim));
            let start = self.shape.iter().map(|_| 0).collect();
            return Some(Projection { start, along: along.collect() });
        }
        let mut dims: Dims<_> = (0..outer.shape.len()).filter(|&d| outer.shape[d] > 1).collect();
        dims.sort_by_key(|&dim| Reverse(outer.strides[dim].unsigned_abs()));

        let mut start: Dims<u64> = outer.shape.iter().map(|_| 0).collect();
        let mut rest = self.offset - outer.offset;
        for &dim in &dims {
            start[dim] = u64::try_from(rest.checked_div(outer.strides[dim])?).ok()?;
            rest %= outer.strides[dim];
        }
        let mut along = Dims::new();
        for (&len, &stride) in self.shape.iter().zip(&self.strides) {
            along.push(if len > 1 && stride != 0 {
                let at = dims.iter().position(|&dim| outer.strides[dim] == stride)?;
                Some(dims.remove(at))
            } else {
                None
            });
        }
        let projection = Projection { start, along };
        let bounds = projection.bounds(&self.shape);
        let inside = bounds.iter().zip(&outer.shape).all(|(&(_, last), &len)| last < len);
        // Where a run sets a length of `outer`, only that very range is sure to lie within it.
        let follows = outer.lengths.iter().all(|(dim, length)| {
            let own = projection.along.iter().position(|&along| along == Some(dim));
            projection.start[dim] == 0 && own.and_then(|own| self.lengths.of(own)) == Some(length)
        });
        (rest == 0 && inside && follows).then_some(projection)
    }

    /// Whether it has elements, a fixed shape and no broadcast.
    fn is_plain(&self) -> bool {
        let is_plain = |(&len, &stride): (&u64, &i64)| len == 1 || (len > 1 && stride != 0);
        self.lengths.is_empty() && self.shape.iter().zip(&self.strides).all(is_plain)
    }

    /// Locates this view within its array, whose shape is `shape`.
    pub fn locate(&self, shape: &[u64]) -> Option<Projection> {
        self.project(&Self::whole(self.array, shape))
    }

    /// The first and last index that the view reaches in each dimension of its array.
    pub fn bounds(&self, shape: &[u64]) -> Option<Dims<(u64, u64)>> {
        Some(self.locate(shape)?.bounds(&self.shape))
    }

    /// Whether the views may share an element of their array, within one trip of their loops.
    pub fn may_overlap(&self, other: &Self, shape: &[u64]) -> bool {
        if self == other {
            return true;
        } else if let Some((a, b)) = self.bounds(shape).zip(other.bounds(shape)) {
            return a.iter().zip(&b).all(|(a, b)| a.0 <= b.1 && b.0 <= a.1);
        }
        let [a, b] = [self, other].map(|it| reach(it.offset, it.shape.iter().zip(&it.strides)));
        self.moves != other.moves || (a.start() <= b.end() && b.start() <= a.end())
    }

    /// Whether this view, which names no element twice, surely has every element of `other`.
    pub fn covers(&self, other: &Self, shape: &[u64]) -> bool {
        let is_whole = self.lengths.is_empty() && self.elements() == shape.iter().product::<u64>();
        is_whole || other.project(self).is_some()
    }

    /// At least how many different elements the view names.
    pub fn distinct_elements(&self) -> u64 {
        let dims = self.shape.iter().zip(&self.strides).filter(|(_, stride)| **stride != 0);
        let mut dims: Vec<_> = dims.map(|(&len, stride)| (stride.unsigned_abs(), len)).collect();
        dims.sort_unstable();
        distinct(&dims)
    }
}

/// How many elements some dimensions name, each a stride and a length, by ascending stride. Where
/// they interleave, no more than that.
pub(super) fn distinct(dims: &[(u64, u64)]) -> u64 {
    let (mut reach, mut count) = (0, 1);
    for &(stride, len) in dims {
        if stride > reach {
            reach += len.saturating_sub(1) * stride;
            count *= len;
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::ArrayId;

    const SHAPE: [u64; 2] = [6, 8];

    fn view(offset: i64, shape: &[u64], strides: &[i64]) -> View {
        let strides = strides.iter().copied().collect();
        View { offset, strides, ..View::whole(ArrayId::from_u32(0), shape) }
    }

    #[test]
    fn a_transposed_box_projects() {
        let interior = view(9, &[4, 6], &[8, 1]);
        let projection = view(19, &[3, 5, 2], &[1, 0, 8]).project(&interior).unwrap();
        assert_eq!(projection.start[..], [1, 2]);
        assert_eq!(projection.along[..], [Some(1), None, Some(0)]);
    }

    #[test]
    fn a_view_that_leaves_the_box_or_wraps_a_row_does_not() {
        let interior = view(9, &[4, 6], &[8, 1]);
        assert_eq!(view(8, &[4, 6], &[8, 1]).project(&interior), None);
        assert_eq!(view(6, &[4], &[1]).locate(&SHAPE), None);
    }

    #[test]
    fn columns_do_not_overlap_though_their_addresses_interleave() {
        let column = |index| view(index, &[6], &[8]);
        assert!(!column(0).may_overlap(&column(7), &SHAPE));
        assert!(column(3).may_overlap(&view(0, &[48], &[1]), &SHAPE));
    }
}
