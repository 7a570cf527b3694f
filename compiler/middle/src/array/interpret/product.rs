//! Matrix products and convolutions, as one loop nest in which k ascends for every result.

use tensim_isa::num::{self, Dot};
use tensim_isa::{Arithmetic, BadIndex, DType, Window};

use super::State;
use super::factor::Numbers;
use super::ops::{plane, under_tap};
use crate::array::{Product, View};

impl State<'_> {
    pub(super) fn matmul(&self, dst: &View, product: &Product) -> Result<Vec<u64>, BadIndex> {
        let (Product { a, init, .. }, last) = (product, dst.shape.len() - 1);
        let (k, n) = (a.shape[last], dst.shape[last] as usize);
        let (left, right) =
            (self.numbers(product, 0, last, k)?, self.numbers(product, 1, last - 1, k)?);
        let (mut sums, multiply) = (self.start(dst, init, 0), multiplier(&right));
        let factors = left.bits.chunks(plane(a)).zip(right.bits.chunks(k as usize * n));
        for (sums, (a, b)) in sums.chunks_mut(plane(dst)).zip(factors) {
            multiply(self.dot(dst, product), sums, a, b, n);
        }
        Ok(sums)
    }

    /// Each group of each image is its filters times a matrix with a row for each channel and tap.
    pub(super) fn conv(
        &self,
        dst: &View,
        product: &Product,
        window: &Window,
        groups: usize,
        fill: u64,
    ) -> Result<Vec<u64>, BadIndex> {
        let Product { a: x, b: w, init, .. } = product;
        let (channels, depth) = (x.shape[1], x.shape[1] / groups as u64);
        let (images, weights) =
            (self.numbers(product, 0, 1, channels)?, self.numbers(product, 1, 1, depth)?);
        let (mut sums, multiply, weights) =
            (self.start(dst, init, 0), multiplier(&weights), weights.bits);
        let dot = self.dot(dst, product);
        let dot = Dot { a: dot.b, b: dot.a, ..dot };
        let inputs = images.bits.chunks(depth as usize * plane(x));
        let filters = weights.chunks(weights.len() / groups).cycle();
        let outputs = sums.chunks_mut(w.shape[0] as usize / groups * plane(dst));
        for (sums, (channels, filters)) in outputs.zip(inputs.zip(filters)) {
            let mut patches = vec![];
            for channel in channels.chunks(plane(x)) {
                for tap in 0..plane(w) as u64 {
                    patches.extend(under_tap(channel, x, dst, window, tap, fill));
                }
            }
            multiply(dot, sums, filters, &patches, plane(dst));
        }
        Ok(sums)
    }

    fn dot(&self, dst: &View, product: &Product) -> Dot {
        let [a, b] = product.values(&self.program.arrays);
        Dot { a, b, acc: self.dtype(dst), arithmetic: product.arithmetic }
    }
}

fn multiplier(right: &Numbers) -> fn(Dot, &mut [u64], &[u64], &[u64], usize) {
    if right.has_gaps { multiply_present } else { multiply }
}

/// As [`multiply`], without the terms that are absent.
fn multiply_present(dot: Dot, sums: &mut [u64], a: &[u64], b: &[u64], n: usize) {
    let step = |sum, a, b| {
        if [a, b].into_iter().any(Numbers::is_absent) { sum } else { dot.step(sum, a, b) }
    };
    nest(sums, dot.acc, [(a, dot.a), (b, dot.b)], n, |bits, _| bits, step, |sum| sum);
}

/// Adds `a` times `b` to `sums`, which like `b` has `n` columns. The usual accumulators run on the
/// host's own types, where [`Dot::step`] is one instruction.
pub(super) fn multiply(dot: Dot, sums: &mut [u64], a: &[u64], b: &[u64], n: usize) {
    let operands = [(a, dot.a), (b, dot.b)];
    if dot.rule().is_some() {
        let mut pairs = vec![];
        for (sums, a) in sums.chunks_mut(n).zip(a.chunks(b.len() / n)) {
            for (column, sum) in sums.iter_mut().enumerate() {
                pairs.clear();
                pairs.extend(a.iter().zip(b[column..].iter().step_by(n)).map(|(&a, &b)| [a, b]));
                *sum = dot.sum(*sum, &pairs);
            }
        }
        return;
    }
    match (dot.acc, dot.arithmetic != Arithmetic::Unfused) {
        (DType::F32, true) => {
            let host = |bits, dtype| num::to_f64(bits, dtype) as f32;
            let step = |sum, a: f32, b| a.mul_add(b, sum);
            nest(sums, dot.acc, operands, n, host, step, |sum| sum.to_bits().into());
        }
        (DType::F64, true) => {
            let step = |sum, a: f64, b| a.mul_add(b, sum);
            nest(sums, dot.acc, operands, n, num::to_f64, step, f64::to_bits);
        }
        (DType::I32, _) => {
            let host = |bits, dtype| num::to_i64(bits, dtype) as i32;
            let step = |sum: i32, a: i32, b| sum.wrapping_add(a.wrapping_mul(b));
            nest(sums, dot.acc, operands, n, host, step, |sum| (sum as u32).into());
        }
        _ => {
            let step = |sum, a, b| dot.step(sum, a, b);
            nest(sums, dot.acc, operands, n, |bits, _| bits, step, |sum| sum);
        }
    }
}

fn nest<T: Copy>(
    results: &mut [u64],
    acc: DType,
    operands: [(&[u64], DType); 2],
    n: usize,
    host: impl Fn(u64, DType) -> T,
    step: impl Fn(T, T, T) -> T,
    bits: impl Fn(T) -> u64,
) {
    let all = |(elements, dtype): (&[u64], DType)| -> Vec<T> {
        elements.iter().map(|&element| host(element, dtype)).collect()
    };
    let (mut sums, [a, b]) = (all((results, acc)), operands.map(all));
    // Without this, `mul_add` is a call on hosts whose baseline lacks the instruction.
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            for (sums, a) in sums.chunks_mut(n).zip(a.chunks(b.len() / n)) {
                for (&a, b) in a.iter().zip(b.chunks(n)) {
                    for (sum, &b) in sums.iter_mut().zip(b) {
                        *sum = step(*sum, a, b);
                    }
                }
            }
        },
    );
    results.iter_mut().zip(sums).for_each(|(result, sum)| *result = bits(sum));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_types_give_the_bits_of_the_definition() {
        use DType::{BF16, F16, F32, F64, I8, I32, U8};
        let mut rng = fastrand::Rng::with_seed(1);
        let types = [[F16, F16, F32], [BF16, BF16, F32], [F32; 3], [F32, F32, F64], [U8, I8, I32]];
        for [a, b, acc] in types.into_iter().chain([[F64; 3], [I32; 3]]) {
            let dot = Dot { a, b, acc, arithmetic: Arithmetic::Fused };
            let [left, right, start] = [a, b, acc]
                .map(|dtype| (0..64).map(|_| num::wrap(rng.i64(..), dtype)).collect::<Vec<_>>());
            let mut sums = start.clone();
            multiply(dot, &mut sums, &left[..4], &right, 32);
            for (index, sum) in sums.into_iter().enumerate() {
                let step =
                    |sum, k| dot.step(sum, left[index / 32 * 2 + k], right[k * 32 + index % 32]);
                assert_eq!(num::canonical(sum, acc), (0..2).fold(start[index], step), "{dot:?}");
            }
        }
    }
}
