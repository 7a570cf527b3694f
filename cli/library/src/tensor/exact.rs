//! Giving a tensor another type, when no value changes.

use tensim_isa::{DType, Number, Tensor};

use super::{element_name, value_text};

/// The types that NumPy and PyTorch choose when nobody does. A narrower one was chosen on purpose,
/// and may hold the bits of another type, as an `i16` does those of a `bf16`. Bytes are also the
/// usual way to hold integers of fewer bits.
const DEFAULTS: [DType; 4] = [DType::F64, DType::F32, DType::I64, DType::I32];

/// Why a tensor cannot have a type.
#[derive(Debug)]
pub(crate) struct Misfit {
    /// Continues a sentence that names both types.
    pub detail: String,
    pub help: String,
}

/// Whether a file that has no packed integers, and no `tf32`, would hold `wanted` as `stored`.
pub(crate) fn stands_for(stored: DType, wanted: DType) -> bool {
    (matches!(stored, DType::I8 | DType::U8) && wanted.is_packed() && wanted.is_integer())
        || (stored, wanted) == (DType::F32, DType::TF32)
}

/// The values of the tensor `name` as elements of `to`.
pub(crate) fn convert_exactly(name: &str, tensor: &Tensor, to: DType) -> Result<Tensor, Misfit> {
    let (from, astype) = (tensor.dtype(), format!("`astype({})`", numpy_name(to)));
    if from == to {
        return Ok(tensor.clone());
    } else if !(DEFAULTS.contains(&from) || stands_for(from, to)) {
        let help = format!("convert it, as with {astype}, or change the declaration");
        return Err(Misfit { detail: String::new(), help });
    }
    let mut data = Vec::new();
    for (index, bits) in tensor.bits().enumerate() {
        let number = Number::from_bits(bits, from);
        let fitted = number.to_bits(to).filter(|&it| is_same(number, Number::from_bits(it, to)));
        let Some(fitted) = fitted else {
            let element = element_name(name, tensor.shape(), index as u64);
            let detail = format!(", and {element} is {}, which {to} lacks", value_text(bits, from));
            let help = match to {
                DType::TF32 => "declare it as f32, and round it with `--precision tf32`".into(),
                _ => format!("if it may change, convert it with {astype}"),
            };
            return Err(Misfit { detail, help });
        };
        tensim_isa::num::push(&mut data, fitted, to);
    }
    Ok(Tensor::from_unpacked(to, tensor.shape().into(), data).expect("each element was converted"))
}

fn is_same(a: Number, b: Number) -> bool {
    match (a, b) {
        (Number::Int(whole), Number::Float(float)) | (Number::Float(float), Number::Int(whole)) => {
            float.fract() == 0.0 && float as i128 == whole.into()
        }
        _ => a == b,
    }
}

fn numpy_name(dtype: DType) -> String {
    let bits = dtype.bits();
    match (dtype, dtype.range()) {
        (DType::BF16, _) => "ml_dtypes.bfloat16".into(),
        (DType::E4M3, _) => "ml_dtypes.float8_e4m3fn".into(),
        (DType::E5M2, _) => "ml_dtypes.float8_e5m2".into(),
        (DType::E8M0, _) => "ml_dtypes.float8_e8m0fnu".into(),
        (DType::E3M2 | DType::E2M3 | DType::E2M1, _) => format!("ml_dtypes.float{bits}_{dtype}fn"),
        (DType::I4, _) => "ml_dtypes.int4".into(),
        (DType::U4 | DType::U2, _) => format!("ml_dtypes.uint{bits}"),
        (DType::Bool, _) => "bool".into(),
        (_, None) => format!("np.float{bits}"),
        (_, Some(range)) if *range.start() == 0 => format!("np.uint{bits}"),
        (_, Some(_)) => format!("np.int{bits}"),
    }
}

#[cfg(test)]
mod tests {
    use DType::{BF16, Bool, E4M3, F16, F32, F64, I8, I16, I32, I64, U32};
    use Number::{Float, Int};

    use super::*;

    fn convert(number: Number, from: DType, to: DType) -> Option<Number> {
        let tensor = Tensor::from_bits(from, vec![], number.to_bits(from)).unwrap();
        let converted = convert_exactly("x", &tensor, to).ok()?;
        converted.bits().next().map(|bits| Number::from_bits(bits, to))
    }

    #[test]
    fn a_value_is_kept_or_refused() {
        for (number, from, to, expected) in [
            (Float(-0.0), F64, F16, Some(Float(-0.0))),
            (Float(f64::NAN), F64, F32, Some(Float(f64::NAN))),
            (Float(f64::INFINITY), F32, BF16, Some(Float(f64::INFINITY))),
            (Float(-128.0), F64, I8, Some(Int(-128))),
            (Int(u32::MAX.into()), I64, U32, Some(Int(u32::MAX.into()))),
            (Int(1 << 24), I64, F32, Some(Float(16_777_216.0))),
            (Int(1), I32, Bool, Some(Int(1))),
            (Float(0.1), F64, F32, None),
            (Float(1e5), F64, F16, None),
            (Float(f64::INFINITY), F64, E4M3, None),
            (Float(0.5), F64, I32, None),
            (Float(f64::NAN), F64, I32, None),
            (Int((1 << 24) + 1), I64, F32, None),
            (Int(i64::MAX), I64, F64, None),
            (Int(-1), I64, U32, None),
            (Int(2), I64, Bool, None),
            (Int(0x3f80), I16, BF16, None),
        ] {
            assert_eq!(convert(number, from, to), expected, "{number} from {from} to {to}");
        }
    }
}
