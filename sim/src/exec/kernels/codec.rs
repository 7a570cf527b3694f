//! Loads any element type into lanes, and stores lanes as any element type.
//!
//! Storing rounds floats to nearest even and makes NaNs canonical. Into an integer type, integer
//! lanes wrap, and float lanes round to nearest even and saturate.

use pulp::Arch;
use tensim_isa::DType;
use tensim_isa::num::{Format, to_odd};

use super::block::{Block, each};
use super::lane::Lane;

const F16: Format = Format::of(DType::F16).unwrap();
const TF32: Format = Format::of(DType::TF32).unwrap();
const BF16: Format = Format::of(DType::BF16).unwrap();
const E4M3: Format = Format::of(DType::E4M3).unwrap();
const E5M2: Format = Format::of(DType::E5M2).unwrap();
const E3M2: Format = Format::of(DType::E3M2).unwrap();
const E2M3: Format = Format::of(DType::E2M3).unwrap();
const E2M1: Format = Format::of(DType::E2M1).unwrap();

/// Strided elements are converted through a dense copy of at most this many bytes, and rows.
const STAGE_BYTES: usize = 2048;
const STAGE_ROWS: usize = 16;

/// `lanes` comes with the distance between its rows. Integer lanes take only integers.
pub fn load<L: Lane>(
    arch: Arch,
    dtype: DType,
    bytes: &[u8],
    block: Block,
    (lanes, pitch): (&mut [L], usize),
) {
    let (block, size) = (block.joined(pitch), dtype.bytes_for(1) as usize);
    if block.is_dense(size) || block.column_step == 0 {
        return decode(arch, dtype, bytes, block, (lanes, pitch));
    }
    #[cfg(target_arch = "x86_64")]
    if L::DTYPE == DType::F32
        && super::x86::load_transposed(
            arch,
            dtype,
            bytes,
            block,
            (bytemuck::cast_slice_mut(lanes), pitch),
        )
    {
        return;
    }
    if dtype == L::DTYPE {
        let lanes = bytemuck::cast_slice_mut(lanes);
        block.packed(size, pitch).filled_from(block).copy(size, lanes, bytes);
    } else {
        staged(block, size, pitch, &mut |part, dense, stage, first| {
            dense.filled_from(part).copy(size, stage, bytes);
            decode(arch, dtype, stage, dense, (&mut lanes[first..], pitch));
        });
    }
}

pub fn store<L: Lane>(
    arch: Arch,
    dtype: DType,
    bytes: &mut [u8],
    block: Block,
    (lanes, pitch): (&[L], usize),
) {
    let (block, size) = (block.joined(pitch), dtype.bytes_for(1) as usize);
    if block.is_dense(size) {
        return encode(arch, dtype, bytes, block, (lanes, pitch));
    }
    staged(block, size, pitch, &mut |part, dense, stage, first| {
        encode(arch, dtype, stage, dense, (&lanes[first..], pitch));
        part.filled_from(dense).copy(size, bytes, stage);
    });
}

/// Receives a part of a block, a dense block of its size in some spare bytes, and its first lane.
type Visit<'a> = dyn FnMut(Block, Block, &mut [u8], usize) + 'a;

fn staged(block: Block, size: usize, pitch: usize, visit: &mut Visit<'_>) {
    let stage = &mut [0; STAGE_BYTES];
    let rows = block.rows.clamp(1, STAGE_ROWS);
    let columns = stage.len() / size / rows;
    for row in (0..block.rows).step_by(rows) {
        for column in (0..block.columns).step_by(columns) {
            let part = block.part([row, column], [rows, columns]);
            visit(part, part.packed(size, part.columns), stage, row * pitch + column);
        }
    }
}

fn decode<L: Lane>(arch: Arch, dtype: DType, bytes: &[u8], block: Block, lanes: (&mut [L], usize)) {
    macro_rules! decode {
        ($Stored:ty, |$x:ident| $lane:expr) => {{
            #[inline(always)]
            fn one<L: Lane>(bytes: [u8; size_of::<$Stored>()]) -> L {
                let $x = <$Stored>::from_le_bytes(bytes);
                $lane
            }
            simd!(
                arch,
                block.decode(
                    bytes,
                    lanes,
                    one,
                    #[inline(always)]
                    |many| each::<_, _, 16>(many, &one)
                )
            )
        }};
    }
    match dtype {
        DType::Bool => decode!(u8, |x| L::from_i32((x != 0).into())),
        DType::U8 | DType::U4 | DType::U2 => decode!(u8, |x| L::from_i32(x.into())),
        DType::I4 => decode!(u8, |x| L::from_i32(i32::from(x) << 28 >> 28)),
        DType::I8 => decode!(i8, |x| L::from_i32(x.into())),
        DType::I16 => decode!(i16, |x| L::from_i32(x.into())),
        DType::I32 => decode!(i32, |x| L::from_i32(x)),
        DType::I64 if L::DTYPE == DType::I64 => decode!(i64, |x| L::from_i64(x)),
        DType::F64 if L::DTYPE == DType::F64 => decode!(f64, |x| L::from_f64(x)),
        DType::F32 if L::FLOAT => decode!(f32, |x| L::from_f32(x)),
        #[cfg(target_arch = "x86_64")]
        DType::F16
            if L::FLOAT && super::x86::load_f16(arch, bytes, block, (&mut *lanes.0, lanes.1)) => {}
        DType::F16 if L::FLOAT => decode!(u16, |x| L::from_f32(F16.widen(x.into()))),
        DType::BF16 if L::FLOAT => {
            decode!(u16, |x| L::from_f32(f32::from_bits(u32::from(x) << 16)))
        }
        DType::TF32 if L::FLOAT => decode!(u32, |x| L::from_f32(TF32.widen(x))),
        DType::E4M3 if L::FLOAT => decode!(u8, |x| L::from_f32(E4M3.widen(x.into()))),
        DType::E5M2 if L::FLOAT => decode!(u8, |x| L::from_f32(E5M2.widen(x.into()))),
        DType::E3M2 if L::FLOAT => decode!(u8, |x| L::from_f32(E3M2.widen(x.into()))),
        DType::E2M3 if L::FLOAT => decode!(u8, |x| L::from_f32(E2M3.widen(x.into()))),
        DType::E2M1 if L::FLOAT => decode!(u8, |x| L::from_f32(E2M1.widen(x.into()))),
        DType::E8M0 if L::FLOAT => decode!(u8, |x| L::from_f32(match x {
            0 => f32::MIN_POSITIVE / 2.0,
            255 => f32::NAN,
            _ => f32::from_bits(u32::from(x) << 23),
        })),
        _ => unreachable!("{} lanes do not load {dtype}", L::DTYPE),
    }
}

fn encode<L: Lane>(arch: Arch, dtype: DType, bytes: &mut [u8], block: Block, lanes: (&[L], usize)) {
    macro_rules! encode {
        ($Stored:ty, |$x:ident| $element:expr) => {{
            #[inline(always)]
            fn one<L: Lane>($x: L) -> [u8; size_of::<$Stored>()] {
                <$Stored>::to_le_bytes($element)
            }
            simd!(
                arch,
                block.encode(
                    bytes,
                    lanes,
                    one,
                    #[inline(always)]
                    |many| each::<_, _, 16>(many, &one)
                )
            )
        }};
    }
    /// Rounding to odd first keeps a narrow float from being rounded twice.
    #[inline(always)]
    fn single<L: Lane>(x: L) -> f32 {
        if L::DTYPE == DType::F64 { to_odd(x.to_f64()) } else { x.to_f32() }
    }
    match dtype {
        DType::Bool => encode!(u8, |x| (x != L::from_i32(0)).into()),
        DType::U8 => encode!(u8, |x| small(x, 0.0, 255.0) as u8),
        DType::I8 => encode!(i8, |x| small(x, -128.0, 127.0) as i8),
        DType::U4 => encode!(u8, |x| small(x, 0.0, 15.0) as u8 & 15),
        DType::U2 => encode!(u8, |x| small(x, 0.0, 3.0) as u8 & 3),
        DType::I4 => encode!(u8, |x| small(x, -8.0, 7.0) as u8 & 15),
        DType::I16 => encode!(i16, |x| small(x, -32768.0, 32767.0) as i16),
        DType::I32 => encode!(i32, |x| x.whole().to_i32()),
        DType::I64 if L::DTYPE == DType::I64 => encode!(i64, |x| x.to_i64()),
        DType::F64 if L::DTYPE == DType::F64 => encode!(f64, |x| x.canonical().to_f64()),
        DType::F32 if L::FLOAT => encode!(f32, |x| x.to_f32().canonical()),
        #[cfg(target_arch = "x86_64")]
        DType::F16
            if L::DTYPE == DType::F32 && super::x86::store_f16(arch, bytes, block, lanes) => {}
        DType::F16 if L::FLOAT => encode!(u16, |x| F16.narrow(single(x)) as u16),
        DType::BF16 if L::FLOAT => encode!(u16, |x| BF16.narrow(single(x)) as u16),
        DType::TF32 if L::FLOAT => encode!(u32, |x| TF32.narrow(single(x))),
        DType::E4M3 if L::FLOAT => encode!(u8, |x| E4M3.narrow(single(x)) as u8),
        DType::E5M2 if L::FLOAT => encode!(u8, |x| E5M2.narrow(single(x)) as u8),
        DType::E3M2 if L::FLOAT => encode!(u8, |x| E3M2.narrow(single(x)) as u8),
        DType::E2M3 if L::FLOAT => encode!(u8, |x| E2M3.narrow(single(x)) as u8),
        DType::E2M1 if L::FLOAT => encode!(u8, |x| E2M1.narrow(single(x)) as u8),
        _ => unreachable!("{} lanes do not store {dtype}", L::DTYPE),
    }
}

/// Rounds lanes to the values that storing them as `dtype` would keep. Integers need nothing: they
/// may as well wrap at the end.
pub fn round_to<L: Lane>(arch: Arch, dtype: DType, lanes: &mut [L]) {
    if dtype.is_float() && dtype != L::DTYPE {
        let bytes = &mut [0; 256];
        for lanes in lanes.chunks_mut(bytes.len() / size_of::<L>()) {
            let block = Block::new(0, (1, 0), (lanes.len(), dtype.bytes_for(1) as isize));
            store(arch, dtype, bytes, block, (lanes, 0));
            load(arch, dtype, bytes, block, (lanes, 0));
        }
    }
}

/// A lane as an integer of at most 16 bits, in the low bits of the result.
#[inline(always)]
fn small<L: Lane>(lane: L, least: f32, most: f32) -> i32 {
    /// Adding 1.5 * 2^23 leaves a whole number in the low bits. A cast would not vectorise.
    const SHIFT: f32 = 12_582_912.0;
    if !L::FLOAT {
        return lane.to_i32();
    }
    let x = lane.whole().to_f32();
    ((if x.is_nan() { 0.0 } else { x.clamp(least, most) }) + SHIFT).to_bits() as i32
}
