//! Tensors on the host: their files, random values, and comparison.

mod compare;
mod exact;
mod file;
mod npy;
mod npz;
mod pb;
pub mod print;
mod random;
mod safetensors;
mod shards;

use std::fmt;

use tensim_isa::num;

pub use self::compare::{Tolerance, element_name, mismatch, value_text};
pub(crate) use self::exact::{convert_exactly, stands_for};
pub(crate) use self::file::map;
pub use self::file::{Encode, TensorFile, encoder, is_tensor_file, split_key};
pub use self::npy::numpy_code;
pub(crate) use self::random::random;
use crate::{DType, Error, Result};

/// The values of an input or an output. Cloning shares the data.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor(#[doc(hidden)] pub tensim_isa::Tensor);

impl Tensor {
    /// A tensor of these bytes: little-endian elements in row-major order. Packed ones follow each
    /// other without gaps, from the lowest bit of a byte up.
    pub fn from_bytes(dtype: DType, shape: &[u64], bytes: Vec<u8>) -> Result<Self> {
        let given = bytes.len();
        let tensor = tensim_isa::Tensor::new(dtype, shape.to_vec(), bytes)
            .ok_or_else(|| format!("{given} bytes are not the size of {dtype}{shape:?}"));
        tensor.and_then(file::valid).map(Self).map_err(Error::input)
    }

    /// A tensor of these values in row-major order. Floats are rounded to nearest; a value that
    /// an integer type or `bool` lacks is an error.
    pub fn from_f64(dtype: DType, shape: &[u64], values: &[f64]) -> Result<Self> {
        let bits = values.iter().map(|&value| {
            let bits = num::Number::Float(value).to_bits(dtype);
            bits.ok_or_else(|| Error::input(format!("{value} is not a value of {dtype}")))
        });
        let bits = bits.collect::<Result<Vec<_>>>()?;
        tensim_isa::Tensor::from_bits(dtype, shape.to_vec(), bits).map(Self).ok_or_else(|| {
            Error::input(format!("{} values are not the size of {dtype}{shape:?}", values.len()))
        })
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    pub fn shape(&self) -> &[u64] {
        self.0.shape()
    }

    /// As [`Tensor::from_bytes`], but each element of a packed type has a byte, as in ml_dtypes.
    pub fn from_unpacked(dtype: DType, shape: &[u64], bytes: Vec<u8>) -> Result<Self> {
        from_unpacked(dtype, shape, bytes).map(Self).map_err(Error::input)
    }

    /// What [`Tensor::from_unpacked`] takes.
    pub fn unpacked(&self) -> impl AsRef<[u8]> {
        self.0.unpacked()
    }

    /// What [`Tensor::from_bytes`] takes.
    pub fn bytes(&self) -> &[u8] {
        self.0.data()
    }

    /// The values in row-major order. Only an `i64` can lose bits.
    pub fn to_f64(&self) -> Vec<f64> {
        self.0.bits().map(|bits| num::to_f64(bits, self.dtype())).collect()
    }
}

/// A tensor from bytes in which each element of a packed type has one to itself, as in ml_dtypes.
fn from_unpacked(
    dtype: DType,
    shape: &[u64],
    bytes: Vec<u8>,
) -> std::result::Result<tensim_isa::Tensor, String> {
    // The spare bits may repeat the sign. Anything else there means that they are of another type.
    let fits = |byte: u8| {
        let bits = num::wrap(byte.into(), dtype);
        bits == u64::from(byte) || num::to_i64(bits, dtype) as u8 == byte
    };
    if let Some(at) = bytes.iter().position(|&byte| dtype.is_packed() && !fits(byte)) {
        return Err(format!("its byte {at} is {:#04x}, which is no {dtype}", bytes[at]));
    }
    let given = bytes.len();
    let tensor = tensim_isa::Tensor::from_unpacked(dtype, shape.to_vec(), bytes);
    tensor
        .ok_or_else(|| format!("{given} bytes are not the size of {dtype}{shape:?}"))
        .and_then(file::valid)
}

/// The type and the shape, as in `f16[64, 128]`.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}
