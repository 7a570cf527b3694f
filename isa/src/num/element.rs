//! Between an element's bits and the host's numbers.

use half::{bf16, f16};

use super::{Format, convert, widen};
use crate::dtype::Encoding;
use crate::{DType, Round, Tensor};

/// The low bits of `value` as an element of `dtype`: how integers wrap, and how a scalar register
/// is read as any type.
#[inline]
pub fn wrap(value: i64, dtype: DType) -> u64 {
    match dtype.encoding() {
        Encoding::Bool => u64::from(value != 0),
        Encoding::Float(_) | Encoding::Signed | Encoding::Unsigned => {
            value as u64 & (u64::MAX >> (64 - dtype.bits()))
        }
    }
}

/// The value of an integer or a `bool`. A float gives its bits, as a scalar register holds them.
#[inline]
pub fn to_i64(bits: u64, dtype: DType) -> i64 {
    let unused = 64 - dtype.bits();
    match dtype.encoding() {
        Encoding::Signed => (bits << unused) as i64 >> unused,
        Encoding::Bool => i64::from(bits != 0),
        Encoding::Float(_) | Encoding::Unsigned => bits as i64,
    }
}

/// Appends an element to little-endian data. One of a packed type takes a byte, until all of them
/// are [`packed`](super::packed).
#[inline]
pub fn push(data: &mut Vec<u8>, bits: u64, dtype: DType) {
    data.extend_from_slice(&bits.to_le_bytes()[..dtype.bytes_for(1) as usize]);
}

/// The bits of one little-endian element: the inverse of [`push`].
#[inline]
pub fn bits_of(element: &[u8]) -> u64 {
    element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// The value of an element. Only an `i64` may be rounded.
#[inline]
pub fn to_f64(bits: u64, dtype: DType) -> f64 {
    match dtype {
        DType::F64 => f64::from_bits(bits),
        _ if dtype.is_float() => f64::from(to_f32(bits, dtype)),
        _ => to_i64(bits, dtype) as f64,
    }
}

/// The value of a float no wider than `f32`.
#[inline]
pub(super) fn to_f32(bits: u64, dtype: DType) -> f32 {
    match dtype {
        DType::F32 => f32::from_bits(bits as u32),
        DType::F16 => f16::from_bits(bits as u16).to_f32(),
        DType::BF16 => bf16::from_bits(bits as u16).to_f32(),
        _ => f32::from_bits(widen(bits, dtype, DType::F32) as u32),
    }
}

/// The float of `dtype` that is nearest to `value`, ties to even.
#[inline]
pub(super) fn from_f64(value: f64, dtype: DType) -> u64 {
    match dtype {
        DType::F64 => canonical(value.to_bits(), dtype),
        DType::F32 => canonical((value as f32).to_bits().into(), dtype),
        _ => convert(value.to_bits(), DType::F64, dtype, Round::Even, false),
    }
}

/// An element as an output holds it: any NaN is the positive quiet one, spare bits are zero, and
/// any true `bool` is 1.
#[inline]
pub fn canonical(bits: u64, dtype: DType) -> u64 {
    match Format::of(dtype) {
        Some(format) if format.is_nan(bits) => format.nan(),
        Some(format) => bits >> format.spare_bits << format.spare_bits,
        None if dtype == DType::Bool => u64::from(bits != 0),
        None => bits,
    }
}

/// Whether `test` holds for every element of `data`. It is inlined for each float type, so that
/// the scan runs on SIMD.
#[inline(always)]
fn all(data: &[u8], dtype: DType, test: impl Fn(u64, DType) -> bool + Copy) -> bool {
    #[inline(always)]
    fn scan<const SIZE: usize>(
        data: &[u8],
        dtype: DType,
        test: impl Fn(u64, DType) -> bool,
    ) -> bool {
        data.as_chunks::<SIZE>().0.iter().fold(true, |all, element| {
            let mut bytes = [0; 8];
            bytes[..SIZE].copy_from_slice(element);
            all & test(u64::from_le_bytes(bytes), dtype)
        })
    }

    match dtype {
        DType::F64 => scan::<8>(data, DType::F64, test),
        DType::F32 => scan::<4>(data, DType::F32, test),
        DType::TF32 => scan::<4>(data, DType::TF32, test),
        DType::F16 => scan::<2>(data, DType::F16, test),
        DType::BF16 => scan::<2>(data, DType::BF16, test),
        DType::E4M3 => scan::<1>(data, DType::E4M3, test),
        DType::E5M2 => scan::<1>(data, DType::E5M2, test),
        DType::Bool => scan::<1>(data, DType::Bool, test),
        DType::E8M0 => scan::<1>(data, DType::E8M0, test),
        // These have only numbers.
        DType::E2M1 | DType::E2M3 | DType::E3M2 | DType::I4 | DType::U4 | DType::U2 => true,
        // Every integer is canonical and finite.
        DType::I64 | DType::I32 | DType::I16 | DType::I8 | DType::U32 | DType::U16 | DType::U8 => {
            true
        }
    }
}

/// Whether an element is no infinity and no NaN.
#[inline(always)]
pub fn is_finite(bits: u64, dtype: DType) -> bool {
    Format::of(dtype).is_none_or(|format| format.is_finite(bits))
}

/// Whether `data`, as elements of `dtype`, holds no infinity and no NaN.
pub fn all_finite(data: &[u8], dtype: DType) -> bool {
    all(data, dtype, is_finite)
}

/// Makes every element [`canonical`]. The data is copied only if that changes it.
pub fn canonicalize(tensor: Tensor) -> Tensor {
    let dtype = tensor.dtype();
    if all(tensor.data(), dtype, |bits, dtype| canonical(bits, dtype) == bits) {
        return tensor;
    }
    let elements = tensor.bits().map(|bits| canonical(bits, dtype));
    Tensor::from_bits(dtype, tensor.shape().to_vec(), elements).expect("the size is unchanged")
}
