//! A tensor's values on the host.

use bytes::Bytes;

use crate::{DType, num};

/// Elements in row-major order, little-endian. Those of a packed type follow one another without
/// gaps, from the lowest bit of each byte up. Cloning shares the data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<u64>,
    data: Bytes,
}

impl Tensor {
    /// Returns `None` unless `data` has exactly the bytes that the type and shape call for.
    pub fn new(dtype: DType, shape: Vec<u64>, data: impl Into<Bytes>) -> Option<Self> {
        let mut data = data.into();
        let elements = shape.iter().try_fold(1, |elements: u64, &dim| elements.checked_mul(dim))?;
        (dtype.bytes_for(elements) == data.len() as u64).then_some(())?;
        // Equal elements must make equal tensors, whatever came in the last byte's spare bits.
        let used = elements % 8 * u64::from(dtype.bits()) % 8;
        if let [whole @ .., last] = &data[..]
            && used > 0
            && last >> used != 0
        {
            data = [whole, &[last % (1 << used)]].concat().into();
        }
        Some(Self { dtype, shape, data })
    }

    /// Like [`Tensor::new`], from the bits of each element.
    pub fn from_bits(
        dtype: DType,
        shape: Vec<u64>,
        elements: impl IntoIterator<Item = u64>,
    ) -> Option<Self> {
        let mut data = Vec::new();
        elements.into_iter().for_each(|bits| num::push(&mut data, bits, dtype));
        Self::from_unpacked(dtype, shape, data)
    }

    /// Like [`Tensor::new`], from data in which each element of a packed type has a byte, as in NumPy.
    pub fn from_unpacked(dtype: DType, shape: Vec<u64>, data: Vec<u8>) -> Option<Self> {
        let len = data.len() as u64;
        let tensor = Self::new(dtype, shape, num::packed(dtype, data))?;
        (!dtype.is_packed() || tensor.len() == len).then_some(tensor)
    }

    /// The inverse of [`Tensor::from_unpacked`].
    pub fn unpacked(&self) -> Bytes {
        if !self.dtype.is_packed() {
            return self.data.clone();
        }
        let mut bytes = vec![0; self.len() as usize];
        num::unpack(self.dtype, &self.data, 0, &mut bytes);
        bytes.into()
    }

    fn len(&self) -> u64 {
        self.shape.iter().product()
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
        (0..self.len() as usize).map(|position| self.element(position as u64))
    }

    /// The bits of the element at a row-major position that the tensor has.
    #[inline]
    pub fn element(&self, position: u64) -> u64 {
        num::element_at(&self.data, position, self.dtype)
    }
}
