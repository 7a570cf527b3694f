//! Arg-reductions. Many outputs advance together, each with its best element so far and its place.

use tensim_isa::{ArgOp, DType};

use super::Kernels;
use super::codec::store;
use super::lane::Lane;
use super::reduce::{OUTPUTS, TERMS, each_group};
use crate::exec::view::{Bound, Layout};

impl Kernels {
    pub(super) fn search<L: Lane>(&mut self, op: ArgOp, bound: &mut Bound<'_>) -> Option<()> {
        let (arch, src, dst) = (self.arch, bound.apart(0), &mut bound.dst);
        let elements = |layout: &Layout| layout.shape.iter().product::<usize>();
        i32::try_from(elements(src.layout) / elements(dst.layout)).ok()?;
        let [best, terms, _] = &mut self.buffers;
        let (best, terms) = (best.lanes::<L>(OUTPUTS), terms.lanes::<L>(TERMS));
        each_group(dst.layout, src.layout, |group| {
            let (output, width) = (group.output, group.output.columns);
            let (best, mut found, mut place) = (&mut best[..width], [0; OUTPUTS], 0);
            group.load_terms(arch, src, terms, |rows| {
                if place == 0 {
                    best.copy_from_slice(&rows[..width]);
                }
                let state = (&mut *best, &mut found[..]);
                match op {
                    ArgOp::Max => simd!(arch, advance(ArgOp::Max, state, rows, place)),
                    ArgOp::Min => simd!(arch, advance(ArgOp::Min, state, rows, place)),
                }
                place += (rows.len() / width) as i32;
            });
            match dst.layout.dtype {
                DType::I64 => {
                    store(arch, DType::I64, dst.bytes, output, (&found.map(i64::from), 0))
                }
                dtype => store(arch, dtype, dst.bytes, output, (&found, 0)),
            }
        });
        Some(())
    }
}

/// Takes in `rows`, the first of which is at `first`.
#[inline(always)]
fn advance<L: Lane>(op: ArgOp, (best, found): (&mut [L], &mut [i32]), rows: &[L], first: i32) {
    for (row, place) in rows.chunks_exact(best.len()).zip(first..) {
        for ((best, found), &later) in best.iter_mut().zip(&mut *found).zip(row) {
            let wins = op.beats(later, *best);
            *best = if wins { later } else { *best };
            *found = if wins { place } else { *found };
        }
    }
}
