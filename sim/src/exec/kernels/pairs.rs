//! Products of narrow integers, two terms at a time.
//!
//! Hosts can multiply two pairs of 16-bit integers and add the products in one step. Integer sums wrap,
//! so their terms may come in any order. Each factor is written out with term `k` and term `k + K/2` in
//! one 32-bit lane, and the usual kernels then see a product half as deep.

use pulp::Arch;
use tensim_isa::{DType, Instr, Op, num};

use super::block::Block;
use super::codec::load;
use super::conv::THIN;
use super::lane::Buffer;
use super::tile::Paired16;
use super::{Kernels, Terms};
use crate::exec::nest::Nest;
use crate::exec::view::{Bound, Layout, View};

/// The most elements of a factor that are written out. Broadcasting can ask for any number.
const MOST: usize = 1 << 24;

impl Kernels {
    /// `None` if the factors are too wide, or if too few sums share each of their elements.
    pub(super) fn paired_product(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Option<()> {
        let (factors, shape) = ([0, 1].map(|it| bound.apart(it)), &bound.dst.layout.shape);
        let (groups, last) = (op.groups as usize, shape.len() - 1);
        let width = match op.instr {
            Instr::Conv { .. } => shape[1] / groups,
            _ => shape[last].min(shape[last - 1]),
        };
        let fits = |View { layout, .. }| {
            let elements = layout.shape.iter().try_fold(1, |all: usize, &len| all.checked_mul(len));
            layout.dtype.bits() <= 16 && elements.is_some_and(|it| it <= MOST)
        };
        (width > THIN && factors.into_iter().all(fits)).then_some(())?;

        let mut stages = std::mem::take(&mut self.pairs);
        let [spare, first, second] = &mut stages;
        let a = paired(self.arch, factors[0], (op.summed_axis(0), groups), spare, first);
        let b = paired(self.arch, factors[1], (op.summed_axis(1), 1), spare, second);
        let fill = num::to_i64(op.fill(), factors[0].layout.dtype) as i32;
        let factors = [&a, &b].map(|(layout, bytes)| View { layout, bytes });
        let terms = Terms { factors, fill: u64::from(pair(fill, fill) as u32) };
        let done = self.multiply_terms::<Paired16>(op, &mut bound.dst, terms);
        self.pairs = stages;
        done
    }
}

#[inline(always)]
fn pair(low: i32, high: i32) -> i32 {
    low & 0xffff | high << 16
}

/// A dense copy of a factor, with each of the `groups` along `axis` half as long.
fn paired<'a>(
    arch: Arch,
    factor: View<'_>,
    (axis, groups): (usize, usize),
    spare: &mut Buffer,
    stage: &'a mut Buffer,
) -> (Layout, &'a [u8]) {
    let mut shape = factor.layout.shape.clone();
    let (dense, singles) =
        (Layout::row_major(DType::I32, &shape), spare.lanes(shape.iter().product()));
    let mut nest = Nest::over([&dense, factor.layout], |_| true).merged();
    let (across, down) = (nest.pop(), nest.pop());
    for [to, from] in nest.offsets() {
        let block = Block::new(from, (down.len, down.steps[1]), (across.len, across.steps[1]));
        let lanes = (&mut singles[to / size_of::<i32>()..], across.len);
        load::<i32>(arch, factor.layout.dtype, factor.bytes, block, lanes);
    }

    let (terms, inner) = (shape[axis] / groups, shape[axis + 1..].iter().product::<usize>());
    let half = terms.div_ceil(2);
    shape[axis] = groups * half;
    let pairs = stage.lanes::<i32>(shape.iter().product());
    simd!(
        arch,
        for (pairs, singles) in
            pairs.chunks_exact_mut(half * inner).zip(singles.chunks_exact(terms * inner))
        {
            let (lows, highs) = singles.split_at(pairs.len());
            let (both, odd) = pairs.split_at_mut(highs.len());
            for ((lane, &low), &high) in both.iter_mut().zip(lows).zip(highs) {
                *lane = pair(low, high);
            }
            for (lane, &low) in odd.iter_mut().zip(&lows[highs.len()..]) {
                *lane = pair(low, 0);
            }
        }
    );
    (Layout::row_major(DType::I32, &shape), bytemuck::cast_slice(pairs))
}
