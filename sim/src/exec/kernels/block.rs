//! Two-dimensional blocks of elements, and the loops that carry them to and from lanes.

use std::sync::atomic::{Ordering, compiler_fence};

use crate::exec::copy::{Plane, element};
use crate::exec::nest::Axis;
use crate::exec::view::advance;

/// The width of a panel of `f32` on a host with 16 registers.
const PANEL: usize = 16;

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

    /// A block of this size at the start of some elements, whose rows are `pitch` of them apart.
    pub fn packed(self, size: usize, pitch: usize) -> Self {
        Self::new(0, (self.rows, (pitch * size) as isize), (self.columns, size as isize))
    }

    /// Whether each row is consecutive elements of `size` bytes.
    #[inline]
    pub fn is_dense(self, size: usize) -> bool {
        self.column_step == size as isize || self.columns == 1
    }

    /// As one row, if the rows follow on from each other both here and `pitch` lanes apart.
    #[inline]
    pub fn joined(self, pitch: usize) -> Self {
        let follows = self.row_step == self.column_step.wrapping_mul(pitch as isize);
        if follows && pitch == self.columns {
            Self { rows: 1, columns: self.rows * pitch, ..self }
        } else {
            self
        }
    }

    /// The copy that fills this block from another of its size.
    pub fn filled_from(self, from: Self) -> Plane {
        Plane {
            start: [self.at, from.at],
            rows: Axis { len: self.rows, steps: [self.row_step, from.row_step] },
            columns: Axis { len: self.columns, steps: [self.column_step, from.column_step] },
        }
    }

    /// Decodes dense or broadcast rows into rows of lanes that lie `pitch` apart.
    #[inline(always)]
    pub fn decode<L: Copy, const SIZE: usize, const N: usize>(
        self,
        bytes: &[u8],
        (lanes, pitch): (&mut [L], usize),
        one: impl Fn([u8; SIZE]) -> L,
        many: impl Fn([[u8; SIZE]; N]) -> [L; N],
    ) {
        // The rows of a product's panel are so short that their length had better be a constant.
        if self.columns == PANEL && self.column_step != 0 && pitch == PANEL {
            for (row, lanes) in lanes.as_chunks_mut::<PANEL>().0[..self.rows].iter_mut().enumerate()
            {
                let at = advance(self.at, row, self.row_step);
                translate(bytes[at..at + PANEL * SIZE].as_chunks().0, lanes, &one, &many);
            }
            return;
        }
        for row in 0..self.rows {
            let (at, lanes) =
                (advance(self.at, row, self.row_step), &mut lanes[row * pitch..][..self.columns]);
            if self.column_step == 0 {
                lanes.fill(one(element(bytes, at)));
            } else {
                translate(bytes[at..][..self.columns * SIZE].as_chunks().0, lanes, &one, &many);
            }
        }
    }

    /// The inverse of [`Block::decode`], for dense rows.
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
            translate(lanes, bytes[at..][..self.columns * SIZE].as_chunks_mut().0, &one, &many);
        }
    }
}

/// Rows are short, so the ragged end is one more whole vector that overlaps the one before.
#[inline(always)]
fn translate<A: Copy, B: Copy, const N: usize>(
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
            keep_vectors_apart();
        }
    } else if ends::<_, _, 8>(from, to, one).is_none() && ends::<_, _, 4>(from, to, one).is_none() {
        for (&from, to) in from.iter().zip(to).take(3) {
            *to = one(from);
        }
    }
}

/// For the body of a loop over whole vectors. It costs no instruction. Without it, a compiler with
/// AVX-512 vectorises the loop a second time, across its vectors, with gathers that are many times slower.
#[inline(always)]
pub fn keep_vectors_apart() {
    compiler_fence(Ordering::SeqCst);
}

/// Translates the first `N` and the last `N`, if there are as many as `N`.
#[inline(always)]
fn ends<A: Copy, B: Copy, const N: usize>(
    from: &[A],
    to: &mut [B],
    one: &impl Fn(A) -> B,
) -> Option<()> {
    *to.first_chunk_mut::<N>()? = each(*from.first_chunk()?, one);
    *to.last_chunk_mut::<N>()? = each(*from.last_chunk()?, one);
    Some(())
}

/// `one` on each element, which the compiler turns into vector code.
#[inline(always)]
pub fn each<A: Copy, B: Copy, const N: usize>(from: [A; N], one: &impl Fn(A) -> B) -> [B; N] {
    let mut to = [one(from[0]); N];
    for index in 0..N {
        to[index] = one(from[index]);
    }
    to
}
