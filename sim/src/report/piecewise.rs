//! A function of an address or of a time that is constant in pieces.

use std::ops::Range;

/// Each piece's start and value, in order. The first starts at 0, and the last has no end.
pub(super) struct Piecewise<T>(Vec<(u64, T)>);

impl<T: Default> Default for Piecewise<T> {
    fn default() -> Self {
        Self(vec![(0, T::default())])
    }
}

impl<T: Copy> Piecewise<T> {
    pub fn pieces(&self) -> &[(u64, T)] {
        &self.0
    }

    /// Calls `change` with the length and the value of each piece within `range`. Returns the
    /// positions of those pieces.
    #[inline]
    pub fn update(
        &mut self,
        range: Range<u64>,
        mut change: impl FnMut(u64, &mut T),
    ) -> Range<usize> {
        let first = self.0.partition_point(|&(start, _)| start <= range.start) - 1;
        let first = self.cut(first, range.start);
        let mut piece = first;
        while self.0[piece].0 < range.end {
            let next = self.0.get(piece + 1).map(|&(start, _)| start);
            let end = next.filter(|&start| start <= range.end).unwrap_or_else(|| {
                self.cut(piece, range.end);
                range.end
            });
            let (start, value) = &mut self.0[piece];
            change(end - *start, value);
            piece += 1;
        }
        first..piece
    }

    /// Among the pieces at these positions, joins each to the one before it if `join`, which is
    /// given that one's value and the piece itself, has a value for the two.
    pub fn join(&mut self, among: Range<usize>, mut join: impl FnMut(T, (u64, T)) -> Option<T>) {
        if among.len() < 2 {
            return;
        }
        let mut last = among.start;
        for next in among.start + 1..among.end {
            match join(self.0[last].1, self.0[next]) {
                Some(value) => self.0[last].1 = value,
                None => {
                    last += 1;
                    self.0[last] = self.0[next];
                }
            }
        }
        self.0.drain(last + 1..among.end);
    }

    /// The position of the piece that starts `at` a point of `piece`, which is cut there if need be.
    fn cut(&mut self, piece: usize, at: u64) -> usize {
        let (start, value) = self.0[piece];
        if start == at {
            return piece;
        }
        self.0.insert(piece + 1, (at, value));
        piece + 1
    }
}
