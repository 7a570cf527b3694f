//! Elements in little-endian data, where those of a packed type fill each byte from its lowest bit.
//!
//! Whatever works on many packed elements first spreads them out, one to a byte.

use crate::DType;

/// The bits of the element at a position in dense data.
#[inline]
pub fn element_at(data: &[u8], position: u64, dtype: DType) -> u64 {
    let width = dtype.bits() as usize;
    match dtype.is_packed() {
        true => get(data, position as usize * width, width).into(),
        false => super::bits_of(&data[position as usize * (width / 8)..][..width / 8]),
    }
}

/// The inverse of [`element_at`].
#[inline]
pub fn set_element(data: &mut [u8], position: u64, dtype: DType, bits: u64) {
    let (width, size) = (dtype.bits() as usize, dtype.bits() as usize / 8);
    match dtype.is_packed() {
        true => set(data, position as usize * width, width, bits as u8),
        false => {
            data[position as usize * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size])
        }
    }
}

/// Fills `bytes` with the consecutive elements of a packed type that start at `bit` of `data`.
pub fn unpack(dtype: DType, data: &[u8], bit: usize, bytes: &mut [u8]) {
    let width = dtype.bits() as usize;
    let body = whole_bytes(bit, width, bytes.len());
    for at in (0..body.start).chain(body.end..bytes.len()) {
        bytes[at] = get(data, bit + at * width, width);
    }
    let (data, bytes) = (&data[(bit + body.start * width) / 8..], &mut bytes[body]);
    match width {
        2 => spread::<1, 4>(data, bytes),
        4 => spread::<1, 2>(data, bytes),
        _ => spread_sixes(data, bytes),
    }
}

/// The inverse of [`unpack`]. The other bits of `data` stay.
pub fn pack(dtype: DType, data: &mut [u8], bit: usize, bytes: &[u8]) {
    let width = dtype.bits() as usize;
    let body = whole_bytes(bit, width, bytes.len());
    for at in (0..body.start).chain(body.end..bytes.len()) {
        set(data, bit + at * width, width, bytes[at]);
    }
    let (data, bytes) = (&mut data[(bit + body.start * width) / 8..], &bytes[body]);
    match width {
        2 => join::<1, 4>(data, bytes),
        4 => join::<1, 2>(data, bytes),
        _ => join::<3, 4>(data, bytes),
    }
}

/// The dense data of elements that lie one to a byte if they are packed, and else as they should.
pub fn packed(dtype: DType, elements: Vec<u8>) -> Vec<u8> {
    if !dtype.is_packed() {
        return elements;
    }
    let mut data = vec![0; dtype.bytes_for(elements.len() as u64) as usize];
    pack(dtype, &mut data, 0, &elements);
    data
}

/// The part of a run of `len` elements that starts and ends on bytes, in fours.
fn whole_bytes(bit: usize, width: usize, len: usize) -> std::ops::Range<usize> {
    let first = (0..len.min(4)).find(|at| (bit + at * width).is_multiple_of(8)).unwrap_or(len);
    first..first + (len - first) / 4 * 4
}

/// Each `BYTES` bytes hold `COUNT` elements.
#[inline(always)]
fn spread<const BYTES: usize, const COUNT: usize>(data: &[u8], bytes: &mut [u8]) {
    let width = 8 * BYTES / COUNT;
    for (group, elements) in
        data.as_chunks::<BYTES>().0.iter().zip(bytes.as_chunks_mut::<COUNT>().0)
    {
        let word = group.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        *elements = std::array::from_fn(|at| (word >> (at * width)) as u8 & mask(width));
    }
}

/// Eight at a time, in one word: each step halves the groups, and moves the upper halves up.
fn spread_sixes(data: &[u8], bytes: &mut [u8]) {
    // A word takes two bytes beyond its own six, which the last eight may lack.
    let eights = bytes.len().saturating_sub(4) / 8;
    let (most, rest) = bytes.split_at_mut(8 * eights);
    for (from, to) in data.windows(8).step_by(6).zip(most.as_chunks_mut::<8>().0) {
        let x = u64::from_le_bytes(from.try_into().expect("it has eight bytes"));
        let x = x & 0x0000_0000_00ff_ffff | x << 8 & 0x00ff_ffff_0000_0000;
        let x = x & 0x0000_0fff_0000_0fff | x << 4 & 0x0fff_0000_0fff_0000;
        *to = (x & 0x003f_003f_003f_003f | x << 2 & 0x3f00_3f00_3f00_3f00).to_le_bytes();
    }
    spread::<3, 4>(&data[6 * eights..], rest);
}

#[inline(always)]
fn join<const BYTES: usize, const COUNT: usize>(data: &mut [u8], bytes: &[u8]) {
    let width = 8 * BYTES / COUNT;
    for (group, elements) in
        data.as_chunks_mut::<BYTES>().0.iter_mut().zip(bytes.as_chunks::<COUNT>().0)
    {
        let word =
            elements.iter().rev().fold(0, |word, &it| word << width | u32::from(it & mask(width)));
        *group = std::array::from_fn(|at| (word >> (8 * at)) as u8);
    }
}

#[inline(always)]
fn mask(width: usize) -> u8 {
    (1 << width) - 1
}

/// An element of six bits may lie across two bytes.
#[inline]
fn get(data: &[u8], bit: usize, width: usize) -> u8 {
    let pair = u16::from_le_bytes([data[bit / 8], data[(bit + width - 1) / 8]]);
    (pair >> (bit % 8)) as u8 & mask(width)
}

#[inline]
fn set(data: &mut [u8], bit: usize, width: usize, element: u8) {
    let [bits, mask] = [element & mask(width), mask(width)].map(|it| u16::from(it) << (bit % 8));
    for (at, byte) in data[bit / 8..=(bit + width - 1) / 8].iter_mut().enumerate() {
        *byte = *byte & !(mask >> (8 * at)) as u8 | (bits >> (8 * at)) as u8;
    }
}

#[cfg(test)]
mod tests {
    use bitvec::prelude::*;

    use super::*;

    #[test]
    fn a_run_at_any_bit_changes_only_its_own_bits() {
        for dtype in [DType::U2, DType::I4, DType::E2M3] {
            let width = dtype.bits() as usize;
            for (bit, len) in (0..24).flat_map(|bit| (0..20).map(move |len| (bit, len))) {
                let elements: Vec<u8> =
                    (0..len).map(|at| (7 * at + bit as u8) & mask(width)).collect();
                let (mut data, mut expected) = ([0xa5u8; 20], [0xa5u8; 20]);
                let places = expected.view_bits_mut::<Lsb0>()[bit..].chunks_mut(width);
                places.zip(&elements).for_each(|(place, &element)| place.store_le(element));
                pack(dtype, &mut data, bit, &elements);
                assert_eq!(data, expected, "{len} of {dtype} at bit {bit}");
                let mut back = vec![0; elements.len()];
                unpack(dtype, &data, bit, &mut back);
                assert_eq!(back, elements);
            }
        }
    }
}
