//! Shuffles and prefetches, which compilers do not find by themselves.
//!
//! They need only what every x86-64 has, so nothing is dispatched. Other hosts get plain code.

/// The bytes in a cache line.
pub const LINE: usize = 64;

/// Elements of `SIZE` bytes, in one register.
pub type Vector = [u8; 16];

#[cfg(not(target_arch = "x86_64"))]
use portable as native;
#[cfg(target_arch = "x86_64")]
use sse2 as native;

/// Hints that `bytes` will soon be used.
#[inline(always)]
pub fn prefetch(bytes: &[u8]) {
    let lines = bytes.iter().step_by(LINE).chain(bytes.last());
    lines.for_each(|byte| prefetch_at::<true>(std::ptr::from_ref(byte).addr()));
}

/// Hints that an address, which need not be valid, will be used `SOON`, or else after much else.
#[inline(always)]
pub fn prefetch_at<const SOON: bool>(address: usize) {
    native::prefetch::<SOON>(address);
}

/// Each round of interleaving turns an element's index one bit to the left, so half a turn swaps
/// its row and its column.
#[inline(always)]
pub fn transpose<const SIZE: usize, const N: usize>(mut square: [Vector; N]) -> [Vector; N] {
    for _ in 0..N.ilog2() {
        let old = square;
        for row in 0..N / 2 {
            [square[2 * row], square[2 * row + 1]] =
                native::interleave::<SIZE>([old[row], old[row + N / 2]]);
        }
    }
    square
}

/// The elements at even places: the index has turned all the way round, but for one bit.
#[inline(always)]
pub fn evens<const SIZE: usize>(mut pair: [Vector; 2]) -> Vector {
    for _ in 0..(size_of::<Vector>() / SIZE).ilog2() {
        pair = native::interleave::<SIZE>(pair);
    }
    pair[0]
}

#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable {
    use super::Vector;

    #[cfg(not(target_arch = "x86_64"))]
    pub fn prefetch<const SOON: bool>(_: usize) {}

    /// An element of the first, then one of the second, and so on.
    #[inline(always)]
    pub fn interleave<const SIZE: usize>(pair: [Vector; 2]) -> [Vector; 2] {
        let mut mixed = [Vector::default(); 2];
        for (index, slot) in mixed.as_flattened_mut().chunks_exact_mut(SIZE).enumerate() {
            slot.copy_from_slice(&pair[index % 2][index / 2 * SIZE..][..SIZE]);
        }
        mixed
    }
}

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "calls intrinsics")]
mod sse2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::Vector;

    #[inline(always)]
    pub fn prefetch<const SOON: bool>(address: usize) {
        let line = std::ptr::without_provenance(address);
        // SAFETY: SSE is part of x86-64, and a prefetch cannot fault.
        unsafe {
            if SOON { _mm_prefetch::<_MM_HINT_T0>(line) } else { _mm_prefetch::<_MM_HINT_T1>(line) }
        }
    }

    #[inline(always)]
    pub fn interleave<const SIZE: usize>(pair: [Vector; 2]) -> [Vector; 2] {
        let [a, b]: [__m128i; 2] = cast(pair);
        // SAFETY: SSE2 is part of x86-64.
        cast(unsafe {
            match SIZE {
                1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
                2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
                4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
                _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_interleaves_alike() {
        let pair = bytemuck::cast(std::array::from_fn::<u8, 32, _>(|index| index as u8));
        assert_eq!(portable::interleave::<2>(pair)[0][..6], [0, 1, 16, 17, 2, 3]);
        assert_eq!(native::interleave::<1>(pair), portable::interleave::<1>(pair));
        assert_eq!(native::interleave::<2>(pair), portable::interleave::<2>(pair));
        assert_eq!(native::interleave::<4>(pair), portable::interleave::<4>(pair));
        assert_eq!(native::interleave::<8>(pair), portable::interleave::<8>(pair));
    }
}
