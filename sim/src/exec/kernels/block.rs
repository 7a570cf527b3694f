//! Two-dimensional blocks of elements, and the loops that carry them to and from lanes.

use crate::exec::copy::element;
use crate::exec::view::advance;

/// Where some rows of elements lie in a view's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub at: usize,
    pub rows: usize,
    pub columns: usize,
    pub row_step: isize,
    pub column_step: isize,
}

impl Block {
    /// Each axis is a length and a step.
    pub fn new(
        at: usize,
        (rows, row_step): (usize, isize),
        (columns, column_step): (usize, isize),
    ) -> Self {
        Self { at, rows, columns, row_step, column_step }
    }

    pub fn transposed(self) -> Self {
        Self::new(self.at, (self.columns, self.column_step), (self.rows, self.row_step))
    }

    /// At most `size` rows and columns, from `first`.
    #[inline]
    pub fn part(self, first: [usize; 2], size: [usize; 2]) -> Self {
        Self {
            at: advance(advance(self.at, first[0], self.row_step), first[1], self.column_step),
            rows: size[0].min(self.rows - first[0]),
            columns: size[1].min(self.columns - first[1]),
            ..self
        }
    }

    /// Decodes the block into rows of lanes that lie `pitch` apart.
    #[inline(always)]
    pub fn decode<L: Copy, const SIZE: usize, const N: usize>(
        self,
        bytes: &[u8],
        (lanes, pitch): (&mut [L], usize),
        one: impl Fn([u8; SIZE]) -> L,
        many: impl Fn([[u8; SIZE]; N]) -> [L; N],
    ) {
        for row in 0..self.rows {
            let (at, lanes) =
                (advance(self.at, row, self.row_step), &mut lanes[row * pitch..][..self.columns]);
            if self.column_step == SIZE as isize {
                translate(bytes[at..][..self.columns * SIZE].as_chunks().0, lanes, &one, &many);
            } else if self.column_step == 0 {
                lanes.fill(one(element(bytes, at)));
            } else {
                for (column, lane) in lanes.iter_mut().enumerate() {
                    *lane = one(element(bytes, advance(at, column, self.column_step)));
                }
            }
        }
    }

    /// The inverse of [`Block::decode`].
    #[inline(always)]
    pub fn encode<L: Copy, const SIZE: usize, const N: usize>(
        self,
        bytes: &mut [u8],
        (lanes, pitch): (&[L], usize),
        one: impl Fn(L) -> [u8; SIZE],
        many: impl Fn([L; N]) -> [[u8; SIZE]; N],
    ) {
        for row in 0..self.rows {
            let (at, lanes) =
                (advance(self.at, row, self.row_step), &lanes[row * pitch..][..self.columns]);
            if self.column_step == SIZE as isize {
                translate(lanes, bytes[at..][..self.columns * SIZE].as_chunks_mut().0, &one, &many);
            } else {
                for (column, &lane) in lanes.iter().enumerate() {
                    let at = advance(at, column, self.column_step);
                    bytes[at..at + SIZE].copy_from_slice(&one(lane));
                }
            }
        }
    }
}

/// Rows are short, so the ragged end is one more whole vector that overlaps the one before.
#[inline(always)]
fn translate<A: Copy, B, const N: usize>(
    from: &[A],
    to: &mut [B],
    one: &impl Fn(A) -> B,
    many: &impl Fn([A; N]) -> [B; N],
) {
    if let (Some(&from_end), Some(to_end)) = (from.last_chunk(), to.last_chunk_mut()) {
        *to_end = many(from_end);
        let whole = (from.len() - 1) / N;
        for (&from, to) in from.as_chunks().0[..whole].iter().zip(to.as_chunks_mut().0) {
            *to = many(from);
        }
    } else {
        for (&from, to) in from.iter().zip(to) {
            *to = one(from);
        }
    }
}

/// `one` on each of sixteen elements, which the compiler turns into vector code.
#[inline(always)]
pub fn each<A: Copy, B: Copy>(from: [A; 16], one: impl Fn(A) -> B) -> [B; 16] {
    let mut to = [one(from[0]); 16];
    for index in 0..16 {
        to[index] = one(from[index]);
    }
    to
}
