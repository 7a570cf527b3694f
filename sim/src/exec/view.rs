//! Tensors as the host sees them: strided views of bytes, which need not be aligned.
//!
//! Here each element of a packed type has a byte of its own. `memory` unpacks and packs them.

use arrayvec::ArrayVec;
use tensim_isa::instr::MAX_SOURCES;
use tensim_isa::{DType, Descriptor, Dims, Memory, num};

// Simulated addresses are used as host offsets.
const _: () = assert!(usize::BITS == 64, "tensim needs a 64-bit host");

/// Where a tensor's elements lie in some bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub dtype: DType,
    /// Of the element whose indices are all zero.
    pub offset: usize,
    pub shape: Dims<usize>,
    /// In bytes, and 0 for a dimension that is never stepped along.
    pub steps: Dims<isize>,
}

impl Layout {
    /// Within the bytes of the descriptor's memory from `base` on. Only the order of its steps means
    /// anything if the type is packed.
    pub fn new(tensor: &Descriptor, base: usize) -> Self {
        let (dtype, empty) = (tensor.dtype, tensor.is_empty());
        let step = |(&len, &stride): (&u64, &i64)| {
            if empty || len == 1 { 0 } else { stride as isize * dtype.bytes_for(1) as isize }
        };
        Self {
            dtype,
            offset: if empty { 0 } else { tensor.address as usize - base },
            shape: tensor.shape.iter().map(|&len| len as usize).collect(),
            steps: tensor.shape.iter().zip(&tensor.strides).map(step).collect(),
        }
    }

    pub fn row_major(dtype: DType, shape: &Dims<usize>) -> Self {
        let shape: Dims<_> = shape.iter().map(|&len| len as u64).collect();
        Self::new(&Descriptor::dense(Memory::Dram, 0, dtype, &shape), 0)
    }

    /// One element at every index.
    pub fn broadcast(dtype: DType, shape: &Dims<usize>) -> Self {
        Self { dtype, offset: 0, shape: shape.clone(), steps: shape.iter().map(|_| 0).collect() }
    }

    /// As [`Self::new`], but in bits, for a packed type.
    pub fn in_bits(tensor: &Descriptor, base: usize) -> Self {
        let bytes = Self::new(tensor, base);
        let steps = bytes.steps.iter().map(|step| step * tensor.dtype.bits() as isize).collect();
        Self { offset: 8 * bytes.offset + usize::from(tensor.bit), steps, ..bytes }
    }

    /// The layout of a dense copy, and its bytes. The copy keeps the order in which the elements lie,
    /// and still holds broadcast ones once.
    pub fn packed(&self) -> (Self, usize) {
        self.dense(self.dtype, |dim| self.steps[dim] != 0)
    }

    /// As [`Self::packed`], for a copy in `dtype` that is broadcast only where it does not `vary`.
    pub fn dense(&self, dtype: DType, varies: impl Fn(usize) -> bool) -> (Self, usize) {
        let mut dense = Self::broadcast(dtype, &self.shape);
        let mut dims: Dims<_> = (0..self.shape.len()).rev().filter(|&dim| varies(dim)).collect();
        dims.sort_by_key(|&dim| self.steps[dim].unsigned_abs());
        let mut bytes = dense.size();
        for dim in dims.into_iter().filter(|&dim| self.shape[dim] > 1) {
            dense.steps[dim] = bytes as isize;
            bytes *= self.shape[dim];
        }
        (dense, bytes)
    }

    /// The dimensions from `first` on, from `offset`.
    pub fn trailing(&self, first: usize, offset: usize) -> Self {
        let shape = self.shape[first..].iter().copied().collect();
        Self {
            dtype: self.dtype,
            offset,
            shape,
            steps: self.steps[first..].iter().copied().collect(),
        }
    }

    /// Bytes per element.
    #[inline]
    pub fn size(&self) -> usize {
        self.dtype.bytes_for(1) as usize
    }

    /// The offset of an element. Missing indices are zero.
    #[inline]
    pub fn at(&self, index: &[usize]) -> usize {
        index
            .iter()
            .zip(&self.steps)
            .fold(self.offset, |at, (&index, &step)| advance(at, index, step))
    }
}

/// The offset `count` steps on from `at`.
#[inline(always)]
pub fn advance(at: usize, count: usize, step: isize) -> usize {
    at.wrapping_add(count.wrapping_mul(step as usize))
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub layout: &'a Layout,
    pub bytes: &'a [u8],
}

impl View<'_> {
    pub fn get(&self, index: &[usize]) -> u64 {
        self.read(self.layout.at(index))
    }

    /// The bits of the element at an offset.
    #[inline]
    pub fn read(&self, at: usize) -> u64 {
        num::bits_of(&self.bytes[at..at + self.layout.size()])
    }
}

pub struct ViewMut<'a> {
    pub layout: &'a Layout,
    pub bytes: &'a mut [u8],
}

impl ViewMut<'_> {
    pub fn view(&self) -> View<'_> {
        View { layout: self.layout, bytes: self.bytes }
    }

    pub fn set(&mut self, index: &[usize], bits: u64) {
        let (at, size) = (self.layout.at(index), self.layout.size());
        self.bytes[at..at + size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }
}

/// The most sources of an element-wise operation.
pub const MAP_SOURCES: usize = 3;

/// An operation's operands, in host memory. Scalars are broadcast to the shape of `dst`.
pub struct Bound<'a> {
    pub dst: ViewMut<'a>,
    /// In the order of [`Op::sources`](tensim_isa::Op::sources). `None` is `dst` itself, and
    /// occurs only in element-wise operations. No other source shares a byte with `dst`.
    pub sources: ArrayVec<Option<View<'a>>, MAX_SOURCES>,
}

impl<'a> Bound<'a> {
    #[inline]
    pub fn source(&self, index: usize) -> View<'_> {
        self.sources[index].unwrap_or(self.dst.view())
    }

    /// A source of an operation that is not element-wise.
    pub fn apart(&self, index: usize) -> View<'a> {
        self.sources[index].expect("only element-wise operations work in place")
    }
}

/// Every index of `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Dims<usize>> + '_ {
    let first = (!shape.contains(&0)).then(|| shape.iter().map(|_| 0).collect());
    std::iter::successors(first, |index: &Dims<usize>| {
        let dim = (0..shape.len()).rfind(|&dim| index[dim] + 1 < shape[dim])?;
        let mut next = index.clone();
        next[dim] += 1;
        next[dim + 1..].fill(0);
        Some(next)
    })
}
