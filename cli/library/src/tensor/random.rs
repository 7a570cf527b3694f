//! Random inputs. docs/command.md defines the generator, and goldens depend on its every bit.

use std::sync::OnceLock;

use tensim_diag::Diagnostic;
use tensim_isa::num::{convert, wrap};
use tensim_isa::program::{Role, Symbol};
use tensim_isa::{DType, Round, Tensor};

/// Values for an input, which lie below its bound if it holds indices.
pub(crate) fn random(seed: u64, input: &Symbol) -> Result<Tensor, Diagnostic> {
    let Symbol { name, dtype, shape, .. } = input;
    let below = if let Role::Input { below, .. } = input.role { below } else { None };
    let mut data = Vec::new();
    let bytes =
        usize::try_from(shape.iter().fold(dtype.alignment(), |all, &len| all.saturating_mul(len)))
            .ok();
    let bytes = bytes.filter(|&bytes| data.try_reserve_exact(bytes).is_ok()).ok_or_else(|| {
        let message = format!("the host has no memory for input `{name}`, {dtype}{shape:?}");
        Diagnostic::error(message).help("`--timing-only` needs no values")
    })?;
    data.resize(bytes, 0);
    fill(&mut data, *dtype, below, fnv1a(name) ^ mix(seed));
    Ok(Tensor::from_unpacked(*dtype, shape.clone(), data).expect("the symbol gave the length"))
}

fn fill(data: &mut [u8], dtype: DType, below: Option<u64>, key: u64) {
    let size = dtype.bytes_for(1);
    match (dtype.range(), dtype) {
        (Some(range), _) => {
            let (least, count) = match (below, dtype) {
                (Some(below), _) => (0, below.min(*range.end() as u64 + 1)),
                (None, DType::Bool) => (0, 2),
                (None, _) => ((*range.start()).max(-128), 1 << dtype.bits().min(8)),
            };
            let scaled = |draw| ((u128::from(draw) * u128::from(count)) >> 64) as i64;
            write(data, size, key, |draw| wrap(least + scaled(draw), dtype));
        }
        (None, DType::F64) => write(data, size, key, |draw| fraction(draw, 53).to_bits()),
        (None, DType::F32) => {
            write(data, size, key, |draw| (fraction(draw, 24) as f32).to_bits().into());
        }
        (None, _) => {
            let table = narrow_floats(dtype);
            write(data, size, key, |draw| table[(draw >> 48) as usize].into());
        }
    }
}

/// Makes each element from the next output of SplitMix64.
fn write(data: &mut [u8], size: u64, key: u64, element: impl Fn(u64) -> u64) {
    fn sized<const N: usize>(data: &mut [u8], mut state: u64, element: impl Fn(u64) -> u64) {
        for bytes in data.as_chunks_mut::<N>().0 {
            state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
            bytes.copy_from_slice(&element(mix(state)).to_le_bytes()[..N]);
        }
    }
    match size {
        1 => sized::<1>(data, key, element),
        2 => sized::<2>(data, key, element),
        4 => sized::<4>(data, key, element),
        _ => sized::<8>(data, key, element),
    }
}

/// The top `bits` of a draw, as a signed fraction in `-1..1`.
fn fraction(draw: u64, bits: u32) -> f64 {
    (draw as i64 >> (64 - bits)) as f64 / (1u64 << (bits - 1)) as f64
}

/// Every 16-bit fraction, rounded to a float that is narrower than `f32`.
fn narrow_floats(dtype: DType) -> &'static [u32] {
    static TABLES: [OnceLock<Vec<u32>>; DType::ALL.len()] =
        [const { OnceLock::new() }; DType::ALL.len()];
    let rounded = |top: u64| {
        // `e8m0` has no sign, and no zero.
        let (value, is_scale) = (fraction(top << 48, 16), dtype == DType::E8M0);
        let value = if is_scale { value.abs() } else { value };
        convert(value.to_bits(), DType::F64, dtype, Round::Even, is_scale) as u32
    };
    TABLES[dtype as usize].get_or_init(|| (0..1 << 16).map(rounded).collect())
}

fn mix(z: u64) -> u64 {
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

fn fnv1a(text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, step)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(seed: u64, name: &str, dtype: DType, below: Option<u64>) -> Vec<f64> {
        let role = Role::Input { below, within: None };
        let input = Symbol { name: name.into(), role, dtype, shape: vec![5000], address: 0 };
        crate::Tensor(random(seed, &input).unwrap()).to_f64()
    }

    #[test]
    fn the_generator_is_the_documented_one() {
        // From the definition in docs/command.md, evaluated in Python.
        assert_eq!(values(7, "x", DType::I8, None)[..4], [12.0, 63.0, 112.0, -83.0]);
        assert_eq!(values(7, "w", DType::F32, None)[0], 0.9208179712295532);
        assert_eq!(values(0, "x", DType::F16, None)[0], 0.40234375);
    }

    #[test]
    fn values_fill_their_ranges() {
        let ends = |dtype, below| {
            let values = values(1, "x", dtype, below).into_iter().map(f64::round);
            values.fold((f64::MAX, f64::MIN), |(least, most), x| (least.min(x), most.max(x)))
        };
        for dtype in DType::ALL {
            let expected = match dtype {
                DType::Bool => (0.0, 1.0),
                DType::U8 | DType::U16 | DType::U32 => (0.0, 255.0),
                DType::I4 => (-8.0, 7.0),
                DType::U4 => (0.0, 15.0),
                DType::U2 => (0.0, 3.0),
                DType::E8M0 => (0.0, 1.0),
                _ if dtype.is_float() => (-1.0, 1.0),
                _ => (-128.0, 127.0),
            };
            assert_eq!(ends(dtype, None), expected, "{dtype}");
        }
        assert_eq!(ends(DType::I64, Some(10)), (0.0, 9.0));
        assert_eq!(ends(DType::I8, Some(1000)), (0.0, 127.0));
    }
}
