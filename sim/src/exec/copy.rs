//! Strided copies between two views of one type and shape.

use std::mem;

use super::host::{self, Vector};
use super::nest::{Axis, Nest};
use super::view::{View, ViewMut, advance};

/// A transposing copy moves strips this many elements wide, so that both sides stay in the cache.
const STRIP: usize = 64;
/// How many bytes ahead the rows of a tile are asked for. The host cannot guess where they lie.
const AHEAD: usize = 2048;

/// Two loops of a copy. Each pair of offsets or steps is the destination's, then the source's.
#[derive(Clone, Copy)]
pub struct Plane {
    pub start: [usize; 2],
    pub rows: Axis<2>,
    pub columns: Axis<2>,
}

pub fn copy(dst: &mut ViewMut<'_>, src: View<'_>) {
    let (mut nest, size) = (Nest::unordered([dst.layout, src.layout]), dst.layout.size());
    let columns = nest.pop();
    let rows = match nest.axes.iter().position(|axis| axis.steps[1] == size as isize) {
        Some(dense) => nest.axes.remove(dense),
        None => nest.pop(),
    };
    for start in nest.offsets() {
        Plane { start, rows, columns }.copy(size, dst.bytes, src.bytes);
    }
}

impl Plane {
    /// Copies elements of `size` bytes.
    pub fn copy(mut self, size: usize, dst: &mut [u8], src: &[u8]) {
        if self.columns.steps[0] != size as isize && self.rows.steps[0] == size as isize {
            mem::swap(&mut self.rows, &mut self.columns);
        }
        match size {
            _ if self.columns.steps == [size as isize; 2] => self.runs(size, dst, src),
            1 => self.elements::<1, 16>(dst, src),
            2 => self.elements::<2, 8>(dst, src),
            4 => self.elements::<4, 4>(dst, src),
            _ => self.elements::<8, 2>(dst, src),
        }
    }

    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> [usize; 2] {
        self.columns.advance(self.rows.advance(self.start, row), column)
    }

    /// Each row is consecutive bytes on both sides.
    fn runs(self, size: usize, dst: &mut [u8], src: &[u8]) {
        let bytes = self.columns.len * size;
        match bytes {
            4..=8 => return self.short_runs::<4>(bytes, dst, src),
            9..=16 => return self.short_runs::<8>(bytes, dst, src),
            17..=32 => return self.short_runs::<16>(bytes, dst, src),
            33..=64 => return self.short_runs::<32>(bytes, dst, src),
            _ => {}
        }
        let ahead = AHEAD.div_ceil(bytes.max(host::LINE));
        for row in 0..self.rows.len {
            if bytes <= AHEAD && row + ahead < self.rows.len {
                let [to, from] = self.at(row + ahead, 0);
                host::prefetch(&dst[to..to + bytes]);
                host::prefetch(&src[from..from + bytes]);
            }
            let [to, from] = self.at(row, 0);
            dst[to..to + bytes].copy_from_slice(&src[from..from + bytes]);
        }
    }

    /// Each row is its first `N` bytes and its last, which is quicker than calling `memcpy`.
    fn short_runs<const N: usize>(self, bytes: usize, dst: &mut [u8], src: &[u8]) {
        for row in 0..self.rows.len {
            let [to, from] = self.at(row, 0);
            let (dst, src) = (&mut dst[to..to + bytes], &src[from..from + bytes]);
            dst[..N].copy_from_slice(&src[..N]);
            dst[bytes - N..].copy_from_slice(&src[bytes - N..]);
        }
    }

    /// `N` elements fill a [`Vector`].
    fn elements<const SIZE: usize, const N: usize>(self, dst: &mut [u8], src: &[u8]) {
        let (size, len) = (SIZE as isize, self.columns.len);
        let [to_step, from_step] = self.columns.steps;
        if to_step == size && self.rows.steps[1] == size && from_step != 0 {
            if self.rows.len.min(len) >= N {
                return self.transpose::<SIZE, N>(dst, src);
            }
        } else if to_step == size && from_step == 2 * size && len > N {
            return self.alternate::<SIZE, N>(dst, src);
        }
        for row in 0..self.rows.len {
            let [to, from] = self.at(row, 0);
            if to_step == size && from_step == 0 {
                dst[to..][..len * SIZE].as_chunks_mut().0.fill(element::<SIZE>(src, from));
                continue;
            }
            for column in 0..len {
                let [to, from] = self.columns.advance([to, from], column);
                dst[to..to + SIZE].copy_from_slice(&element::<SIZE>(src, from));
            }
        }
    }

    /// Takes every other element, as a stride of two does. The last goes alone, because the
    /// source need not have the gap that would follow it.
    fn alternate<const SIZE: usize, const N: usize>(self, dst: &mut [u8], src: &[u8]) {
        let last = self.columns.len - 1;
        for row in 0..self.rows.len {
            let [to, from] = self.at(row, 0);
            let (dst, src) = (&mut dst[to..], &src[from..]);
            for column in covering(last, N) {
                let pair: [u8; 32] = element(src, 2 * column * SIZE);
                let evens = host::evens::<SIZE>(bytemuck::cast(pair));
                dst[column * SIZE..][..evens.len()].copy_from_slice(&evens);
            }
            dst[last * SIZE..][..SIZE].copy_from_slice(&src[2 * last * SIZE..][..SIZE]);
        }
    }

    /// The source is dense down the rows, and the destination along them.
    fn transpose<const SIZE: usize, const N: usize>(self, dst: &mut [u8], src: &[u8]) {
        let strip = STRIP.min(self.columns.len);
        for first in (0..self.columns.len).step_by(strip) {
            let first = first.min(self.columns.len - N);
            for row in covering(self.rows.len, N) {
                for column in covering(strip.min(self.columns.len - first), N) {
                    let [to, from] = self.at(row, first + column);
                    let mut square = [Vector::default(); N];
                    for (index, line) in square.iter_mut().enumerate() {
                        *line = element(src, advance(from, index, self.columns.steps[1]));
                    }
                    for (index, line) in host::transpose::<SIZE, N>(square).iter().enumerate() {
                        let to = advance(to, index, self.rows.steps[0]);
                        dst[to..][..line.len()].copy_from_slice(line);
                    }
                }
            }
        }
    }
}

/// The starts of pieces of `size` that cover `len`, which is no less. The last may overlap.
#[inline(always)]
pub fn covering(len: usize, size: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(size)).map(move |piece| (piece * size).min(len - size))
}

#[inline(always)]
pub fn element<const SIZE: usize>(bytes: &[u8], at: usize) -> [u8; SIZE] {
    *bytes[at..].first_chunk().expect("a view holds its elements")
}
