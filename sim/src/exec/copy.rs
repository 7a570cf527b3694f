//! Strided copies between two views of one type and shape.

use super::nest::{Axis, Nest};
use super::view::{View, ViewMut};

/// A transposing copy moves strips this many elements wide, so that both sides stay in the cache.
const STRIP: usize = 32;

pub fn copy(dst: &mut ViewMut<'_>, src: View<'_>) {
    let nest = Nest::unordered([dst.layout, src.layout]);
    match dst.layout.size() {
        1 => copy_elements::<1>(dst.bytes, src.bytes, nest),
        2 => copy_elements::<2>(dst.bytes, src.bytes, nest),
        4 => copy_elements::<4>(dst.bytes, src.bytes, nest),
        _ => copy_elements::<8>(dst.bytes, src.bytes, nest),
    }
}

fn copy_elements<const SIZE: usize>(dst: &mut [u8], src: &[u8], mut nest: Nest<2>) {
    let row = nest.pop();
    let bytes = row.len * SIZE;
    if row.steps == [SIZE as isize; 2] {
        for [to, from] in nest.offsets() {
            dst[to..to + bytes].copy_from_slice(&src[from..from + bytes]);
        }
    } else if row.steps == [SIZE as isize, 0] {
        for [to, from] in nest.offsets() {
            dst[to..to + bytes].as_chunks_mut().0.fill(element::<SIZE>(src, from));
        }
    } else {
        let across = nest.axes.iter().position(|axis| axis.steps[1].unsigned_abs() == SIZE);
        let across = across.map_or(Axis::ONCE, |position| nest.axes.remove(position));
        for plane in nest.offsets() {
            for first in (0..row.len).step_by(STRIP) {
                let strip = Axis { len: STRIP.min(row.len - first), ..row };
                for line in 0..across.len {
                    copy_line::<SIZE>(
                        dst,
                        src,
                        across.advance(row.advance(plane, first), line),
                        strip,
                    );
                }
            }
        }
    }
}

#[inline(always)]
fn copy_line<const SIZE: usize>(dst: &mut [u8], src: &[u8], start: [usize; 2], line: Axis<2>) {
    if line.steps[0] == SIZE as isize {
        let elements = dst[start[0]..][..line.len * SIZE].as_chunks_mut::<SIZE>().0;
        for (index, slot) in elements.iter_mut().enumerate() {
            *slot = element(src, line.advance(start, index)[1]);
        }
    } else {
        for index in 0..line.len {
            let [to, from] = line.advance(start, index);
            dst[to..to + SIZE].copy_from_slice(&element::<SIZE>(src, from));
        }
    }
}

#[inline(always)]
pub fn element<const SIZE: usize>(bytes: &[u8], at: usize) -> [u8; SIZE] {
    *bytes[at..].first_chunk().expect("a view holds its elements")
}
