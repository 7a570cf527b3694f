//! Arg-reductions. Many outputs advance together, each with its best element so far and its place.

use tensim_isa::{ArgOp, DType};

use super::Kernels;
use super::block::Block;
use super::codec::{load, store};
use super::lane::Lane;
use super::reduce::{OUTPUTS, TERMS};
use crate::exec::nest::Nest;
use crate::exec::view::Bound;

impl Kernels {
    pub(super) fn search<L: Lane>(&mut self, op: ArgOp, bound: &mut Bound<'_>) -> Option<()> {
        let (arch, src, dst) = (self.arch, bound.apart(0), &mut bound.dst);
        let mut kept = Nest::over([dst.layout, src.layout], |_| true).sorted();
        let mut reduced = Nest::over([src.layout], |dim| dst.layout.shape[dim] == 1).merged();
        i32::try_from(reduced.count()).ok()?;
        let (across, along) = (kept.pop(), reduced.pop());
        let [best, terms, _] = &mut self.buffers;
        let (best, terms) = (best.lanes::<L>(OUTPUTS), terms.lanes::<L>(TERMS));
        for at in kept.offsets() {
            for first in (0..across.len).step_by(OUTPUTS) {
                let ([to, from], width) =
                    (across.advance(at, first), OUTPUTS.min(across.len - first));
                let (best, mut found, mut place) = (&mut best[..width], [0; OUTPUTS], 0);
                let columns = (width, across.steps[1]);
                load(
                    arch,
                    src.layout.dtype,
                    src.bytes,
                    Block::new(from, (1, 0), columns),
                    (best, 0),
                );
                reduced.start = [from];
                for [at] in reduced.offsets() {
                    let all = Block::new(at, (along.len, along.steps[0]), columns);
                    for row in (0..along.len).step_by(TERMS / width) {
                        let block = all.part([row, 0], [TERMS / width, width]);
                        load(arch, src.layout.dtype, src.bytes, block, (terms, width));
                        let (state, rows) =
                            ((&mut *best, &mut found[..]), &terms[..block.rows * width]);
                        match op {
                            ArgOp::Max => simd!(arch, advance(ArgOp::Max, state, rows, place)),
                            ArgOp::Min => simd!(arch, advance(ArgOp::Min, state, rows, place)),
                        }
                        place += block.rows as i32;
                    }
                }
                let (dtype, output) =
                    (dst.layout.dtype, Block::new(to, (1, 0), (width, across.steps[0])));
                match dtype {
                    DType::I64 => store(arch, dtype, dst.bytes, output, (&found.map(i64::from), 0)),
                    _ => store(arch, dtype, dst.bytes, output, (&found, 0)),
                }
            }
        }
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
