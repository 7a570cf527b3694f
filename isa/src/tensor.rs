//! A tensor's values on the host.

use bytes::Bytes;

use crate::{DType, num};

/// Elements in row-major order, little-endian. Cloning shares the data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<u64>,
    data: Bytes,
}

impl Tensor {
    /// Returns `None` unless `data` has exactly the bytes that the type and shape call for.
    pub fn new(dtype: DType, shape: Vec<u64>, data: impl Into<Bytes>) -> Option<Self> {
        let data = data.into();
        let elements = shape.iter().try_fold(1, |elements: u64, &dim| elements.checked_mul(dim))?;
        (dtype.bytes_for(elements) == data.len() as u64).then_some(Self { dtype, shape, data })
    }

    /// Like [`Tensor::new`], from the bits of each element.
    pub fn from_bits(
        dtype: DType,
        shape: Vec<u64>,
        elements: impl IntoIterator<Item = u64>,
    ) -> Option<Self> {
        let mut data = Vec::new();
        elements.into_iter().for_each(|bits| num::push(&mut data, bits, dtype));
        Self::new(dtype, shape, data)
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// The bits of each element, zero-extended.
    pub fn bits(&self) -> impl ExactSizeIterator<Item = u64> + '_ {
        self.data.chunks_exact(self.dtype.bytes_for(1) as usize).map(num::bits_of)
    }

    /// The bits of the element at a row-major position that the tensor has.
    pub fn element(&self, position: u64) -> u64 {
        let [start, end] = [position, position + 1].map(|at| self.dtype.bytes_for(at) as usize);
        num::bits_of(&self.data[start..end])
    }
}
