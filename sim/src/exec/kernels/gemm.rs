//! Matrix products, blocked for the caches: rows of `a`, and one panel of `b` at a time.

use pulp::Arch;
use tensim_isa::num::BlockSum;
use tensim_isa::{DType, Instr, Op};

use super::Kernels;
use super::block::Block;
use super::codec::{load, store};
use super::lane::{Buffer, Lane};
use super::tile::{self, Mac, Shape, Tile};
use crate::exec::nest::Nest;
use crate::exec::view::{Bound, View, ViewMut};

/// The most of k in a panel. This many products of bytes still add up exactly in an `f32`.
const DEPTH: usize = 256;
/// The most rows of `a` that are loaded at a time.
const ROWS: usize = 512;
/// The lanes past its end that a [`Pack`] may overwrite.
pub const SLACK: usize = 16;

/// Fills a panel, whose rows are `pitch` apart, with the given size of `b` from a first row and
/// column.
pub type Pack<'a, L> = dyn FnMut([usize; 2], [usize; 2], (&mut [L], usize)) + 'a;

/// Whether both factors are 8-bit integers, in a product wide enough to go through floats.
pub fn is_of_bytes(op: &Op<'_>, bound: &Bound<'_>) -> bool {
    let shape = &bound.dst.layout.shape;
    let width = match op.instr {
        Instr::Conv { .. } => shape[1] / op.groups as usize,
        _ => shape[shape.len() - 1],
    };
    width > super::conv::THIN && [0, 1].iter().all(|&which| bound.apart(which).layout.size() == 1)
}

/// `c = a · b`, or `c += a · b`.
pub struct Product<'a> {
    pub arch: Arch,
    pub dtype: DType,
    pub bytes: &'a mut [u8],
    pub c: Block,
    pub a: (View<'a>, Block),
    pub acc: bool,
    /// With one, the lanes are `f32`.
    pub rule: Option<BlockSum>,
}

impl Kernels {
    pub(super) fn gemm<M: Mac>(
        &mut self,
        dst: &mut ViewMut<'_>,
        a: View<'_>,
        b: View<'_>,
        acc: bool,
        rule: Option<BlockSum>,
    ) {
        let (arch, dtype, layouts) =
            (self.arch, dst.layout.dtype, [dst.layout, a.layout, b.layout]);
        let batch = dst.layout.shape.len() - 2;
        let shape = Shape::of::<M::Lane>(arch);
        for at in Nest::over(layouts, |dim| dim < batch).offsets() {
            let [c, left, right] = [0, 1, 2].map(|which| {
                let axis = |dim: usize| (layouts[which].shape[dim], layouts[which].steps[dim]);
                Block::new(at[which], axis(batch), axis(batch + 1))
            });
            let as_given = (c, (a, left), (b, right));
            let turned = (c.transposed(), (b, right.transposed()), (a, left.transposed()));
            let cost = |&(c, a, b): &(Block, (View<'_>, Block), (View<'_>, Block))| {
                let moving = |size: usize, block: Block| {
                    let eighths = match block {
                        _ if block.is_dense(size) => 1,
                        _ if block.transposed().is_dense(size) => 5,
                        _ => 16,
                    };
                    block.rows * (block.columns * eighths / 8 + 4)
                };
                let steps = c.rows * c.columns.div_ceil(shape.vector) * a.1.columns / 2;
                steps
                    + 2 * moving(dst.layout.size(), c)
                    + moving(a.0.layout.size(), a.1)
                    + moving(b.0.layout.size(), b.1)
            };
            let (c, a, (b, right)) =
                if cost(&turned) < cost(&as_given) { turned } else { as_given };
            let mut product = Product { arch, dtype, bytes: dst.bytes, c, a, acc, rule };
            product.run::<M>(&mut self.buffers, &mut |first, size, panel| {
                load(arch, b.layout.dtype, b.bytes, right.part(first, size), panel);
            });
        }
    }
}

/// The rows of `block` and the distance between them, if they are lanes as they lie.
fn in_place<L: Lane>(view: View<'_>, block: Block) -> Option<(&[L], usize)> {
    if view.layout.dtype != L::DTYPE || !block.is_dense(size_of::<L>()) {
        return None;
    }
    let pitch = usize::try_from(block.row_step).ok()? / size_of::<L>();
    let len = ((block.rows - 1) * pitch + block.columns) * size_of::<L>();
    Some((bytemuck::try_cast_slice(&view.bytes[block.at..][..len]).ok()?, pitch))
}

impl Product<'_> {
    pub fn run<M: Mac>(&mut self, buffers: &mut [Buffer; 3], pack: &mut Pack<'_, M::Lane>) {
        if let Some(rule) = self.rule {
            return self.run_aligned(rule, buffers, &mut |first, size, (panel, pitch)| {
                pack(first, size, (bytemuck::cast_slice_mut(panel), pitch))
            });
        }
        let (shape, (a, left), c) = (Shape::of::<M::Lane>(self.arch), self.a, self.c);
        let depth = left.columns.div_ceil(left.columns.div_ceil(DEPTH));
        let [rows, panel, spare] = buffers;
        let rows = rows.lanes(c.rows.min(ROWS) * depth);
        let panel = panel.lanes(depth * shape.columns + SLACK);
        let spare = spare.lanes::<u8>(2 * tile::LARGEST * size_of::<u64>());
        for k in (0..left.columns).step_by(depth) {
            for row in (0..c.rows).step_by(ROWS) {
                let left = left.part([row, k], [ROWS, depth]);
                let depth = left.columns;
                let (rows, a_pitch) = in_place(a, left).unwrap_or_else(|| {
                    load(self.arch, a.layout.dtype, a.bytes, left, (rows, depth));
                    (&*rows, depth)
                });
                for column in (0..c.columns).step_by(shape.columns) {
                    let c = c.part([row, column], [ROWS, shape.columns]);
                    let width = c.columns.next_multiple_of(shape.vector);
                    // Stale bits in the unused lanes could be subnormals, which are slow.
                    if width != c.columns {
                        panel[..depth * width].fill(M::Lane::from_i32(0));
                    }
                    pack([k, column], [depth, c.columns], (panel, width));
                    for first in (0..c.rows).step_by(shape.rows) {
                        let c = c.part([first, 0], [shape.rows, shape.columns]);
                        let tile = Tile::<M> {
                            rows: c.rows,
                            vectors: width / shape.vector,
                            depth,
                            a: (&rows[first * a_pitch..], a_pitch),
                            b: &panel[..depth * width],
                            sums: spare,
                            pitch: width * size_of::<M::Lane>(),
                            acc: self.acc || k > 0,
                        };
                        self.add(tile, c);
                    }
                }
            }
        }
    }

    /// Runs a tile, whose `sums` are spare room, on the block `c`.
    fn add<M: Mac>(&mut self, tile: Tile<'_, M>, c: Block) {
        let (arch, dtype, size) = (self.arch, self.dtype, size_of::<M::Lane>());
        let pitch = tile.pitch / size;
        if dtype == M::Lane::DTYPE
            && c.column_step == size as isize
            && c.row_step >= 0
            && c.columns == pitch
        {
            return arch.dispatch(Tile {
                sums: &mut self.bytes[c.at..],
                pitch: c.row_step as usize,
                ..tile
            });
        }
        let (sums, totals) = tile.sums.split_at_mut(tile::LARGEST * 8);
        let sums = &mut sums[..c.rows * tile.pitch];
        if dtype.is_float() == M::Lane::FLOAT {
            sums.fill(0);
            if tile.acc {
                load::<M::Lane>(
                    arch,
                    dtype,
                    self.bytes,
                    c,
                    (bytemuck::cast_slice_mut(sums), pitch),
                );
            }
            arch.dispatch(Tile { sums: &mut *sums, ..tile });
            return store::<M::Lane>(
                arch,
                dtype,
                self.bytes,
                c,
                (bytemuck::cast_slice(sums), pitch),
            );
        }
        // A panel's sums of bytes are exact as floats, and join the totals as integers.
        arch.dispatch(Tile { sums: &mut *sums, acc: false, ..tile });
        let totals: &mut [i32] = bytemuck::cast_slice_mut(&mut totals[..sums.len()]);
        match tile.acc {
            true => load(arch, dtype, self.bytes, c, (totals, pitch)),
            false => totals.fill(0),
        }
        simd!(
            arch,
            for (total, &sum) in totals.iter_mut().zip(bytemuck::cast_slice::<_, f32>(sums)) {
                // Adding 1.5 * 2^52 leaves a whole number in the low bits. A cast would not vectorise.
                *total =
                    total.wrapping_add((f64::from(sum) + 6_755_399_441_055_744.0).to_bits() as i32);
            }
        );
        store(arch, dtype, self.bytes, c, (totals, pitch));
    }
}
