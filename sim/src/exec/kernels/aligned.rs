//! Products in a Tensor Core's arithmetic: [`BlockSum::add`], across a row of sums.
//!
//! Factors are taken apart once, into whole significands and exponents. A term is then an integer
//! product and a shift. Only a block's total passes through `f64`, in which it is exact.

use bytemuck::{cast, cast_slice, cast_slice_mut};
use pulp::{Simd, WithSimd};
use tensim_isa::Round;
use tensim_isa::num::BlockSum;

use super::codec::{load, store};
use super::gemm::{Pack, Product, SLACK};
use super::lane::Buffer;

/// The sums in a row, and the most rows and terms that are taken apart at a time.
const WIDTH: usize = 32;
const ROWS: usize = 256;
const DEPTH: usize = 256;
/// With more bits than this, one term could overflow an `i32`.
pub const MOST_BITS: u32 = 28;
/// The exponent of what adds nothing. With any other, it is still below every floor.
const NOTHING: i32 = -4096;

type Lanes<T> = [T; WIDTH];

impl Product<'_> {
    pub fn run_aligned(&mut self, rule: BlockSum, buffers: &mut [Buffer; 3], pack: &mut Pack<f32>) {
        let (arch, (a, left), c) = (self.arch, self.a, self.c);
        let most = (DEPTH / rule.terms * rule.terms).min(left.columns);
        let height = c.rows.min(ROWS);
        let [numbers, parts, sums] = buffers;
        let (rows, panel) =
            numbers.lanes::<f32>((height + WIDTH) * most + SLACK).split_at_mut(height * most);
        let (row_parts, panel_parts) =
            parts.lanes::<i32>(2 * (height + WIDTH) * most).split_at_mut(2 * height * most);
        let sums = sums.lanes::<f32>(height * WIDTH);
        // The left factor is shifted up, so that a product has at least the bits that a term keeps.
        let lift = rule.bits.saturating_sub(2 * rule.operands.fraction_bits);
        for k in (0..left.columns).step_by(most) {
            for row in (0..c.rows).step_by(ROWS) {
                let left = left.part([row, k], [ROWS, most]);
                let (depth, rows) = (left.columns, &mut rows[..left.rows * left.columns]);
                load(arch, a.layout.dtype, a.bytes, left, (rows, depth));
                let a = &simd!(arch, Factors::new(rule, lift, rows, row_parts));
                for column in (0..c.columns).step_by(WIDTH) {
                    let c = c.part([row, column], [ROWS, WIDTH]);
                    panel.fill(0.0);
                    pack([k, column], [depth, c.columns], (panel, WIDTH));
                    let sums = &mut sums[..c.rows * WIDTH];
                    sums.fill(0.0);
                    if self.acc || k > 0 {
                        load(arch, self.dtype, self.bytes, c, (sums, WIDTH));
                    }
                    let panel = &panel[..depth * WIDTH];
                    let b = &simd!(arch, Factors::new(rule, 0, panel, panel_parts));
                    arch.dispatch(Strip { rule, sums: sums.as_chunks_mut().0, depth, a, b });
                    store(arch, self.dtype, self.bytes, c, (sums, WIDTH));
                }
            }
        }
    }
}

/// Some factors, whole and in parts. In the parts, an infinity or a NaN counts as zero.
struct Factors<'a> {
    numbers: &'a [f32],
    significands: &'a [i32],
    exponents: &'a [i32],
    are_finite: bool,
}

impl<'a> Factors<'a> {
    #[inline(always)]
    fn new(rule: BlockSum, lift: u32, numbers: &'a [f32], room: &'a mut [i32]) -> Self {
        let (significands, exponents) = room[..2 * numbers.len()].split_at_mut(numbers.len());
        let (least, spare) = (1 - rule.operands.bias(), 23 - rule.operands.fraction_bits as i32);
        let mut are_finite = true;
        for ((significand, exponent), &x) in
            significands.iter_mut().zip(&mut *exponents).zip(numbers)
        {
            let (own, counts) = (exponent_of(x), x != 0.0 && x.is_finite());
            let whole = x.to_bits() & 0x7f_ffff | u32::from(x.abs() >= f32::MIN_POSITIVE) << 23;
            // What is subnormal in the operands' type keeps that type's least exponent.
            let shift = (spare + own.max(least) - own).min(31);
            let magnitude = if counts { (whole >> shift << lift) as i32 } else { 0 };
            *significand = if x < 0.0 { -magnitude } else { magnitude };
            *exponent = if counts { own.max(least) } else { NOTHING };
            are_finite &= x.is_finite();
        }
        Self { numbers, significands, exponents, are_finite }
    }
}

/// `sums += a · b`. `a` has a row of `depth` factors for each row of `sums`, and `b` has `depth`
/// rows like those.
struct Strip<'a> {
    rule: BlockSum,
    sums: &'a mut [Lanes<f32>],
    depth: usize,
    a: &'a Factors<'a>,
    b: &'a Factors<'a>,
}

impl WithSimd for Strip<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rule, sums, depth, a, b } = self;
        let excess = (2 * rule.operands.fraction_bits).saturating_sub(rule.bits) as i32;
        // Each term is below 2^(bits + 2), so this many add up within an `i32`.
        let run = 1 << (29 - rule.bits);
        let least = 1 - rule.sums.bias();
        for first in (0..depth).step_by(rule.terms) {
            let block = first..depth.min(first + rule.terms);
            let [right, right_exponents] =
                [b.significands, b.exponents].map(|all| &all.as_chunks::<WIDTH>().0[block.clone()]);
            for (row, sums) in sums.iter_mut().enumerate() {
                let own = row * depth + block.start..row * depth + block.end;
                let (left, left_exponents) =
                    (&a.significands[own.clone()], &a.exponents[own.clone()]);
                let mut top = [0; WIDTH];
                for lane in 0..WIDTH {
                    let exponent = exponent_of(sums[lane]).max(least);
                    top[lane] =
                        if sums[lane] == 0.0 { rule.floor } else { exponent.max(rule.floor) };
                }
                for (&a, b) in left_exponents.iter().zip(right_exponents) {
                    raise(simd, &mut top, a, b);
                }
                let mut totals = [0.0; WIDTH];
                for lane in 0..WIDTH {
                    totals[lane] =
                        (f64::from(sums[lane]) * two_to(rule.bits as i32 - top[lane])).trunc();
                }
                for start in (0..left.len()).step_by(run) {
                    let mut part = [0; WIDTH];
                    for k in start..left.len().min(start + run) {
                        let a = [left[k], left_exponents[k] - excess];
                        add_terms(simd, &mut part, &top, a, [&right[k], &right_exponents[k]]);
                    }
                    (0..WIDTH).for_each(|lane| totals[lane] += f64::from(part[lane]));
                }
                (0..WIDTH).for_each(|lane| totals[lane] *= two_to(top[lane] - rule.bits as i32));
                if !(a.are_finite && b.are_finite) {
                    add_specials(
                        &mut totals,
                        &a.numbers[own],
                        &b.numbers.as_chunks().0[block.clone()],
                    );
                }
                match rule.round {
                    Round::Zero => round(rule, &totals, sums, f64::trunc),
                    _ => round(rule, &totals, sums, f64::round_ties_even),
                }
            }
        }
    }
}

// The next two are the bodies of loops along k, and name their vectors. Given plain lanes, the
// compiler vectorises along k instead, with gathers that are several times as slow on some hosts.

/// Raises each of `top` to the exponent of a product, from those of its factors.
#[inline(always)]
fn raise<S: Simd>(simd: S, top: &mut Lanes<i32>, a: i32, b: &Lanes<i32>) {
    for (top, &b) in cast_slice_mut(top).iter_mut().zip(cast_slice(b)) {
        *top = simd.max_i32s(*top, simd.add_i32s(simd.splat_i32s(a), b));
    }
}

/// Adds products, aligned to `top` and cut toward zero. A factor is a significand and an exponent.
#[inline(always)]
fn add_terms<S: Simd>(
    simd: S,
    sums: &mut Lanes<i32>,
    top: &Lanes<i32>,
    a: [i32; 2],
    b: [&Lanes<i32>; 2],
) {
    let (zero, most) = (simd.splat_i32s(0), simd.splat_i32s(31));
    let [top, significands, exponents] = [top, b[0], b[1]].map(|it| cast_slice::<_, S::i32s>(it));
    for (at, sum) in cast_slice_mut(sums).iter_mut().enumerate() {
        let product = simd.mul_i32s(simd.splat_i32s(a[0]), significands[at]);
        let exponent = simd.add_i32s(simd.splat_i32s(a[1]), exponents[at]);
        let shift = simd.min_i32s(simd.sub_i32s(top[at], exponent), most);
        let magnitude = simd.max_i32s(product, simd.sub_i32s(zero, product));
        let term = cast(simd.wrapping_dyn_shr_u32s(cast(magnitude), cast(shift)));
        let is_negative = simd.less_than_i32s(product, zero);
        *sum = simd.add_i32s(*sum, simd.select_i32s(is_negative, simd.sub_i32s(zero, term), term));
    }
}

/// Adds the products that are infinite or NaN.
#[inline(always)]
fn add_specials(totals: &mut Lanes<f64>, a: &[f32], b: &[Lanes<f32>]) {
    for (&a, b) in a.iter().zip(b) {
        for lane in 0..WIDTH {
            let product = f64::from(a) * f64::from(b[lane]);
            totals[lane] += if product.is_finite() { 0.0 } else { product };
        }
    }
}

#[inline(always)]
fn round(rule: BlockSum, totals: &Lanes<f64>, sums: &mut Lanes<f32>, whole: impl Fn(f64) -> f64) {
    let (least, beyond) = (1 - rule.sums.bias(), two_to(rule.sums.greatest_exponent() + 1));
    for lane in 0..WIDTH {
        let own = (totals[lane].to_bits() >> 52 & 0x7ff) as i32 - 1023;
        let unit = own.max(least) - rule.kept_bits as i32;
        let kept = whole(totals[lane] * two_to(-unit)) * two_to(unit);
        // Adding +0 takes the sign off a zero.
        sums[lane] = (if kept.abs() >= beyond { kept * f64::INFINITY } else { kept }) as f32 + 0.0;
    }
}

/// That of a subnormal is the least normal one.
#[inline(always)]
fn exponent_of(x: f32) -> i32 {
    (x.to_bits() >> 23 & 0xff).max(1) as i32 - 127
}

#[inline(always)]
fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
