//! Tensors as the machine sees them: strided views of a memory, and windows that slide over them.

use std::fmt;
use std::ops::Range;

use arrayvec::ArrayVec;

use crate::{DType, Memory};

/// The most dimensions that a descriptor holds.
pub const MAX_RANK: usize = 8;

/// One number per dimension, outermost first.
pub type Dims<T> = ArrayVec<T, MAX_RANK>;

/// The strides, in elements, of a dense row-major tensor.
pub fn row_major(shape: &[u64]) -> Dims<i64> {
    let mut strides: Dims<i64> = shape.iter().map(|_| 1).collect();
    for dim in (1..shape.len()).rev() {
        strides[dim - 1] = strides[dim].saturating_mul(shape[dim].min(i64::MAX as u64) as i64);
    }
    strides
}

/// The contents of a descriptor register.
///
/// The methods assume that [`Descriptor::is_addressable`] holds, which `tensor` checks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Descriptor {
    pub memory: Memory,
    /// The byte address of the element whose indices are all zero.
    pub address: u64,
    /// The bit of that byte at which the element starts: 0 unless its type is packed.
    pub bit: u8,
    pub dtype: DType,
    pub shape: Dims<u64>,
    /// In elements: 0 broadcasts, and a negative stride reverses.
    pub strides: Dims<i64>,
}

impl Descriptor {
    pub fn dense(memory: Memory, address: u64, dtype: DType, shape: &[u64]) -> Self {
        let strides = row_major(shape);
        Self { memory, address, bit: 0, dtype, shape: shape.iter().copied().collect(), strides }
    }

    /// Whether the size in bytes and every element's address lie in `0..2^62`.
    #[inline]
    pub fn is_addressable(&self) -> bool {
        // Nearly every tensor is far from the limits, which needs no wide arithmetic to see.
        let elements = self.shape.iter().fold(1, |all: u64, &len| all.saturating_mul(len.max(1)));
        let strides = self.strides.iter().fold(0, |all, &stride| all | stride as u64);
        (elements < 1 << 28 && strides < 1 << 28 && self.address < 1 << 60)
            || self.keeps_to_limits()
    }

    fn keeps_to_limits(&self) -> bool {
        const LIMIT: i128 = 1 << 62;
        let width = i128::from(self.dtype.bits());
        let (mut bits, mut first, mut last) = (width, self.first_bit(), self.first_bit());
        for (&len, &stride) in self.shape.iter().zip(&self.strides) {
            bits *= i128::from(len.max(1));
            if bits >= LIMIT * width.min(8) {
                return false;
            }
            let reach = i128::from(len.saturating_sub(1)) * i128::from(stride) * width;
            *(if reach < 0 { &mut first } else { &mut last }) += reach;
        }
        self.is_empty() || (first >= 0 && last < 8 * LIMIT)
    }

    #[inline]
    fn first_bit(&self) -> i128 {
        8 * i128::from(self.address) + i128::from(self.bit)
    }

    /// The same tensor, so many elements further on. `None` if it would start outside `0..2^64`.
    pub fn skipping(self, elements: i64) -> Option<Self> {
        let bit = self.first_bit() + i128::from(elements) * i128::from(self.dtype.bits());
        Some(Self { address: (bit >> 3).try_into().ok()?, bit: bit as u8 & 7, ..self })
    }

    /// The element at an index that it has, as a tensor of no dimensions.
    pub fn element(&self, index: impl IntoIterator<Item = u64>) -> Self {
        let steps = index.into_iter().zip(&self.strides).map(|(at, stride)| at as i64 * stride);
        let first = Self { shape: Dims::new(), strides: Dims::new(), ..*self };
        first.skipping(steps.sum()).expect("its elements are addressable")
    }

    /// A packed tensor as `u8`, if its rows along `axis` are whole bytes.
    pub fn as_bytes(&self, axis: usize) -> Option<Self> {
        let width = i64::from(self.dtype.bits());
        let bytes = |elements: i64| Some(elements.checked_mul(width)?).filter(|it| it % 8 == 0);
        let mut whole = Self { dtype: DType::U8, ..self.clone() };
        for (dim, stride) in whole.strides.iter_mut().enumerate() {
            if dim != axis && self.shape[dim] > 1 {
                *stride = bytes(*stride)? / 8;
            }
        }
        whole.shape[axis] = bytes(self.shape[axis] as i64)? as u64 / 8;
        (self.bit == 0 && self.strides[axis] == 1).then_some(whole)
    }

    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The bytes that reading the tensor moves: a broadcast element counts once.
    pub fn bytes(&self) -> u64 {
        let dims = self.shape.iter().zip(&self.strides);
        let distinct = dims.map(|(&len, &stride)| if stride == 0 { len.min(1) } else { len });
        self.dtype.bytes_for(distinct.product())
    }

    /// The smallest range of addresses that holds every element.
    #[inline]
    pub fn span(&self) -> Range<u64> {
        let (mut below, mut above) = (0, 1);
        for (&len, &stride) in self.shape.iter().zip(&self.strides) {
            let Some(steps) = len.checked_sub(1) else { return 0..0 };
            // This wraps only in a tensor that a later dimension makes empty.
            let reach = stride.wrapping_mul(steps as i64);
            (below, above) =
                (i64::wrapping_sub(below, reach.min(0)), i64::wrapping_add(above, reach.max(0)));
        }
        if self.dtype.is_packed() {
            let bit = |at: i64| self.first_bit() + i128::from(at) * i128::from(self.dtype.bits());
            return (bit(-below) >> 3) as u64..((bit(above) + 7) >> 3) as u64;
        }
        let bytes = |elements: i64| self.dtype.bytes_for(elements as u64);
        self.address - bytes(below)..self.address + bytes(above)
    }

    /// Whether two indices may name one element. Each stride must clear all the smaller ones.
    pub fn overlaps_itself(&self) -> bool {
        if self.is_empty() {
            return false;
        }
        let dims = self.shape.iter().zip(&self.strides).filter(|(len, _)| **len > 1);
        let mut dims: Dims<_> = dims.map(|(&len, stride)| (stride.unsigned_abs(), len)).collect();
        dims.sort_unstable();
        let mut reach = 0;
        dims.iter().any(|&(stride, len)| {
            let overlaps = stride <= reach;
            reach += (len - 1) * stride;
            overlaps
        })
    }
}

/// As in `f16[64, 128] at nbin[0x400]`, with the strides unless they are dense.
impl fmt::Display for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} at {}[{:#x}]", self.dtype, self.shape, self.memory, self.address)?;
        if self.bit != 0 {
            write!(f, " from bit {}", self.bit)?;
        }
        if self.strides != row_major(&self.shape) {
            write!(f, " with strides {:?}", self.strides)?;
        }
        Ok(())
    }
}

/// How a convolution or a pool moves over rows (index 0) and columns (index 1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub size: [u64; 2],
    pub stride: [u64; 2],
    pub dilation: [u64; 2],
    /// Padding above and to the left.
    pub before: [u64; 2],
    /// Padding below and to the right.
    pub after: [u64; 2],
}

impl Window {
    /// A window that moves one step at a time, without padding.
    pub const fn new(size: [u64; 2]) -> Self {
        Self { size, stride: [1; 2], dilation: [1; 2], before: [0; 2], after: [0; 2] }
    }

    /// How many inputs a valid window spans along `axis`.
    pub fn reach(&self, axis: usize) -> u64 {
        (self.size[axis] - 1) * self.dilation[axis] + 1
    }

    /// How many places the window takes along `axis` of an input `len` long, or `None` if it
    /// does not fit once or its size, stride or dilation is zero.
    pub fn outputs(&self, axis: usize, len: u64) -> Option<u64> {
        let dilation = Some(self.dilation[axis]).filter(|&dilation| dilation > 0)?;
        let reach = self.size[axis].checked_sub(1)?.checked_mul(dilation)?.checked_add(1)?;
        let padded = len.checked_add(self.before[axis])?.checked_add(self.after[axis])?;
        Some(padded.checked_sub(reach)?.checked_div(self.stride[axis])? + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strided(address: u64, shape: &[u64], strides: &[i64]) -> Descriptor {
        let strides = strides.iter().copied().collect();
        Descriptor { strides, ..Descriptor::dense(Memory::NBin, address, DType::F32, shape) }
    }

    #[test]
    fn a_reversed_tensor_spans_backwards() {
        assert_eq!(strided(100, &[2, 3], &[8, -1]).span(), 92..136);
        assert!(!strided(4, &[3], &[-1]).is_addressable());
        assert!(!strided(0, &[u64::MAX, u64::MAX, 2], &[0, 0, 0]).is_addressable());
    }

    #[test]
    fn broadcasts_and_short_strides_overlap() {
        assert!(strided(0, &[2, 3], &[0, 1]).overlaps_itself());
        assert!(strided(0, &[2, 3], &[2, 1]).overlaps_itself());
        assert!(!strided(0, &[2, 3], &[1, 2]).overlaps_itself());
        assert!(!strided(0, &[1, 3], &[0, 1]).overlaps_itself());
    }
}
