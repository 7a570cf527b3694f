//! Loads and stores with x86's own conversions and shuffles, which `pulp` has no portable names for.
//! Each function says whether it could do the work.
#![expect(unsafe_code, reason = "calls code compiled for features that were just detected")]

use std::arch::x86_64::*;

use bytemuck::cast;
use pulp::Arch;
use tensim_isa::DType;

use super::block::Block;
use super::lane::Lane;
use crate::exec::copy::{covering, element};
use crate::exec::host::{LINE, prefetch_at};
use crate::exec::view::advance;

/// How many columns ahead a transposing load asks for its bytes.
const AHEAD: usize = 32;

/// Every other level has AVX2.
fn is_usable(arch: Arch) -> bool {
    !matches!(arch, Arch::Scalar) && is_x86_feature_detected!("f16c")
}

pub fn load_f16<L: Lane>(arch: Arch, bytes: &[u8], block: Block, lanes: (&mut [L], usize)) -> bool {
    #[target_feature(enable = "f16c")]
    fn run<L: Lane>(bytes: &[u8], block: Block, lanes: (&mut [L], usize)) {
        let many =
            |many: [[u8; 2]; 8]| cast::<_, [f32; 8]>(_mm256_cvtph_ps(cast(many))).map(L::from_f32);
        block.decode(bytes, lanes, |one| many([one; 8])[0], many);
    }
    // SAFETY: the host has F16C.
    is_usable(arch).then(|| unsafe { run(bytes, block, lanes) }).is_some()
}

pub fn store_f16<L: Lane>(
    arch: Arch,
    bytes: &mut [u8],
    block: Block,
    lanes: (&[L], usize),
) -> bool {
    #[target_feature(enable = "f16c")]
    fn run<L: Lane>(bytes: &mut [u8], block: Block, lanes: (&[L], usize)) {
        let many = |many: [L; 8]| -> [[u8; 2]; 8] {
            let x: __m256 = cast(many.map(L::to_f32));
            let x = _mm256_blendv_ps(
                x,
                _mm256_set1_ps(f32::NAN.canonical()),
                _mm256_cmp_ps::<_CMP_UNORD_Q>(x, x),
            );
            cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x))
        };
        block.encode(bytes, lanes, |one| many([one; 8])[0], many);
    }
    // SAFETY: the host has F16C.
    is_usable(arch).then(|| unsafe { run(bytes, block, lanes) }).is_some()
}

/// Loads `f32` lanes from a block that is dense down its rows, such as weights that lie filter by filter.
pub fn load_transposed(
    arch: Arch,
    dtype: DType,
    bytes: &[u8],
    block: Block,
    lanes: (&mut [f32], usize),
) -> bool {
    let is_wanted = matches!(dtype, DType::F32 | DType::BF16 | DType::F16)
        && block.row_step == dtype.bytes_for(1) as isize
        && block.rows.min(block.columns) >= 8;
    // SAFETY: the host has AVX2 and F16C.
    (is_wanted && is_usable(arch))
        .then(|| unsafe { transpose(dtype, bytes, block, lanes) })
        .is_some()
}

#[target_feature(enable = "avx2,f16c")]
fn transpose(dtype: DType, bytes: &[u8], block: Block, lanes: (&mut [f32], usize)) {
    let (low, high) = (_mm256_set1_epi32(0xffff), _mm256_set1_epi32(0xffff << 16));
    match dtype {
        DType::F32 => by_words(bytes, block, lanes, |word| [word]),
        DType::BF16 => by_words(bytes, block, lanes, |word| {
            [_mm256_slli_epi32::<16>(word), _mm256_and_si256(word, high)]
        }),
        _ => by_words(bytes, block, lanes, |word| {
            let halves =
                _mm256_packus_epi32(_mm256_and_si256(word, low), _mm256_srli_epi32::<16>(word));
            let halves: [__m128i; 2] = cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(halves));
            [cast(_mm256_cvtph_ps(halves[0])), cast(_mm256_cvtph_ps(halves[1]))]
        }),
    }
}

/// Transposes four 32-bit words of eight columns at a time. `split` makes `N` rows of each row of words.
#[target_feature(enable = "avx2,f16c")]
fn by_words<const N: usize>(
    bytes: &[u8],
    block: Block,
    (lanes, pitch): (&mut [f32], usize),
    split: impl Fn(__m256i) -> [__m256i; N],
) {
    let len = block.rows * 4 / N;
    for first in covering(block.columns, 8) {
        let mut columns = [bytes; 8];
        for (index, column) in columns.iter_mut().enumerate() {
            *column = &bytes[advance(block.at, first + index, block.column_step)..][..len];
        }
        for row in covering(block.rows, 4 * N) {
            // Each step reads two lines' worth, and asks for two of the columns that come later.
            let (part, line) = (row / (4 * N) % 4, row / (4 * N) / 4);
            for column in [2 * part, 2 * part + 1] {
                let later = advance(columns[0].as_ptr().addr(), AHEAD + column, block.column_step);
                prefetch_at::<true>(later.wrapping_add(line * LINE));
            }
            let read = |it: usize| cast::<[u8; 16], _>(element(columns[it], row * 4 / N));
            let two = |it: usize| _mm256_set_m128i(read(it + 4), read(it));
            let (a, b, c, d) = (two(0), two(1), two(2), two(3));
            let (a, b) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
            let (c, d) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
            let words = [
                _mm256_unpacklo_epi64(a, c),
                _mm256_unpackhi_epi64(a, c),
                _mm256_unpacklo_epi64(b, d),
                _mm256_unpackhi_epi64(b, d),
            ];
            let lanes = &mut lanes[row * pitch + first..][..(4 * N - 1) * pitch + 8];
            for (index, word) in words.into_iter().enumerate() {
                for (part, vector) in split(word).into_iter().enumerate() {
                    lanes[(index * N + part) * pitch..][..8]
                        .copy_from_slice(&cast::<_, [f32; 8]>(vector));
                }
            }
        }
    }
}
