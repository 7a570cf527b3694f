//! Matrix products, blocked for the caches: rows of `a`, and one panel of `b` at a time.

use pulp::Arch;
use tensim_isa::DType;
use tensim_isa::num::BlockSum;

use super::Kernels;
use super::ahead::Ahead;
use super::block::Block;
use super::codec::{load, store};
use super::lane::{Buffer, Lane};
use super::tile::{Mac, SLIDE, Shape, Slide, Tile};
use crate::exec::host::LINE;
use crate::exec::nest::Nest;
use crate::exec::view::{View, ViewMut};

/// The most of k in a panel, and in that of a single row.
const DEPTH: usize = 256;
const ROW_DEPTH: usize = 128;
/// The most of a single row that is loaded at a time.
const ROW_PART: usize = 1 << 13;
/// The most rows of `a` that are loaded at a time.
const ROWS: usize = 512;
/// The lanes past its end that a [`Pack`] may overwrite.
pub const SLACK: usize = 16;

/// Fills a panel, whose rows are `pitch` apart, with the given size of `b` from a first row and
/// column.
pub type Pack<'a, L> = dyn FnMut([usize; 2], [usize; 2], (&mut [L], usize)) + 'a;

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
    pub ahead: &'a mut Ahead,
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
            let is_turned = c.rows > 1 && (c.columns == 1 || cost(&turned) < cost(&as_given));
            let (c, a, (b, right)) = if is_turned { turned } else { as_given };
            let ahead = &mut self.ahead;
            if c.rows == 1 && !right.is_dense(b.layout.size()) {
                // A transposing load fetches ahead by itself, and more evenly.
                ahead.forget();
            }
            let mut product = Product { arch, dtype, bytes: dst.bytes, c, a, acc, rule, ahead };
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
        } else if self.c.rows == 1 {
            return self.run_row::<M>(buffers, pack);
        }
        let (shape, (a, left), c) = (Shape::of::<M::Lane>(self.arch), self.a, self.c);
        let depth = left.columns.div_ceil(left.columns.div_ceil(DEPTH));
        let [rows, panel, spare] = buffers;
        let rows = rows.lanes(c.rows.min(ROWS) * depth);
        let panel = panel.lanes(depth * shape.columns + SLACK);
        let spare = spare.lanes::<M::Lane>(c.rows.min(ROWS) * shape.columns);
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
                    let (rows, panel) = ((rows, a_pitch), &panel[..depth * width]);
                    let acc = self.acc || k > 0;
                    self.add::<M>(rows, (panel, width / shape.vector), c, acc, (spare, width));
                }
            }
        }
    }

    /// Multiplies rows by a panel of so many vectors into the block `c`: where it lies, or else in `spare`.
    fn add<M: Mac>(
        &mut self,
        a: (&[M::Lane], usize),
        (b, vectors): (&[M::Lane], usize),
        c: Block,
        acc: bool,
        (spare, width): (&mut [M::Lane], usize),
    ) {
        let (arch, dtype, size) = (self.arch, self.dtype, size_of::<M::Lane>());
        let (rows, depth, spare) = (c.rows, b.len() / width, &mut spare[..c.rows * width]);
        let is_in_place = dtype == M::Lane::DTYPE
            && c.column_step == size as isize
            && c.row_step >= 0
            && c.columns == width;
        if acc && !is_in_place {
            spare.fill(M::Lane::from_i32(0));
            load(arch, dtype, self.bytes, c, (spare, width));
        }
        let (sums, pitch) = match is_in_place {
            true => (&mut self.bytes[c.at..], c.row_step as usize),
            false => (bytemuck::cast_slice_mut(spare), width * size),
        };
        arch.dispatch(Tile::<M> {
            rows,
            vectors,
            depth,
            a,
            b,
            sums,
            pitch,
            acc,
            ahead: self.ahead,
        });
        if !is_in_place {
            store(arch, dtype, self.bytes, c, (spare, width));
        }
    }

    /// One row of `a` uses each element of a panel once, so the panels are small and wide.
    fn run_row<M: Mac>(
        &mut self,
        [row, panel, sums]: &mut [Buffer; 3],
        pack: &mut Pack<'_, M::Lane>,
    ) {
        let (arch, (a, left), zero) = (self.arch, self.a, M::Lane::from_i32(0));
        let width = SLIDE * Shape::of::<M::Lane>(arch).vector;
        let (row, panel, sums) =
            (row.lanes(ROW_PART), panel.lanes(ROW_DEPTH * width + SLACK), sums.lanes(width));
        let starts: [_; ROW_DEPTH] = std::array::from_fn(|k| k * width);
        for part in (0..left.columns).step_by(ROW_PART) {
            let left = left.part([0, part], [1, ROW_PART]);
            load(arch, a.layout.dtype, a.bytes, left, (row, 0));
            for column in (0..self.c.columns).step_by(width) {
                let c = self.c.part([0, column], [1, width]);
                sums.fill(zero);
                if self.acc || part > 0 {
                    load(arch, self.dtype, self.bytes, c, (sums, 0));
                }
                if c.columns < width {
                    panel[..ROW_DEPTH.min(left.columns) * width].fill(zero);
                }
                for (k, weights) in
                    (part..).step_by(ROW_DEPTH).zip(row[..left.columns].chunks(ROW_DEPTH))
                {
                    pack([k, column], [weights.len(), c.columns], (panel, width));
                    self.ahead.fetch(weights.len() * width * a.layout.size() / LINE + 1);
                    arch.dispatch(Slide::<M> { weights, starts: &starts, lanes: panel, sums });
                }
                store(arch, self.dtype, self.bytes, c, (sums, 0));
            }
        }
    }
}
