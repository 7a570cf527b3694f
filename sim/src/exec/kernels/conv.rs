//! Convolutions: filters times windows, with the windows copied straight into a product's panels.

use arrayvec::ArrayVec;
use tensim_isa::Window;
use tensim_isa::num::BlockSum;

use super::Kernels;
use super::block::Block;
use super::codec::{load, store};
use super::gemm::{Product, SLACK};
use super::lane::Lane;
use super::planes;
use super::tile::{Mac, SLIDE, Shape, Slide};
use crate::exec::copy::copy;
use crate::exec::nest::Nest;
use crate::exec::view::{Layout, View, ViewMut};

/// With no more filters in a group than this, as in a depthwise layer, packing does not pay.
pub const THIN: usize = 2;

#[derive(Clone, Copy)]
pub struct Conv<'a> {
    pub x: View<'a>,
    pub w: View<'a>,
    pub window: Window,
    pub groups: usize,
    pub fill: u64,
    pub acc: bool,
    pub rule: Option<BlockSum>,
}

impl Conv<'_> {
    /// A window of one element that visits them all needs no planes: `x`, `w` and `dst` are then
    /// matrices as they lie, one for each image and group.
    fn as_product(&self, dst: &Layout) -> Option<[Layout; 3]> {
        let Window { size: [1, 1], stride: [1, 1], before: [0, 0], after: [0, 0], .. } =
            self.window
        else {
            return None;
        };
        let matrices = |layout: &Layout, image_step: isize, dim: usize| {
            let (rows, row_step) = (layout.shape[dim] / self.groups, layout.steps[dim]);
            let (columns, column_step) = flattened(layout, dim + 1)?;
            let steps = [image_step, row_step.wrapping_mul(rows as isize), row_step, column_step];
            Some(Layout {
                shape: [dst.shape[0], self.groups, rows, columns].into_iter().collect(),
                steps: steps.into_iter().collect(),
                ..*layout
            })
        };
        let (x, w) = (self.x.layout, self.w.layout);
        Some([matrices(x, x.steps[0], 1)?, matrices(w, 0, 0)?, matrices(dst, dst.steps[0], 1)?])
    }
}

impl Kernels {
    /// The product needs the taps of `w`, and the places of `dst`, to lie along one axis each. An
    /// operand whose strides do not allow that goes through a dense copy.
    pub(super) fn conv<M: Mac>(&mut self, dst: &mut ViewMut<'_>, conv: &Conv<'_>) -> Option<()> {
        let Some(taps) = flattened(conv.w.layout, 1) else {
            let (layout, bytes) = dense_copy(conv.w)?;
            return self
                .conv::<M>(dst, &Conv { w: View { layout: &layout, bytes: &bytes }, ..*conv });
        };
        let (x, layout, shape) = (conv.x, dst.layout, &dst.layout.shape);
        let thin = shape[1] / conv.groups <= THIN && conv.rule.is_none();
        let places = flattened(dst.layout, 2);
        if places.is_none() && !thin {
            let (layout, mut bytes) = dense_copy(dst.view())?;
            self.conv::<M>(&mut ViewMut { layout: &layout, bytes: &mut bytes }, conv)?;
            copy(dst, View { layout: &layout, bytes: &bytes });
            return Some(());
        }
        if !thin && let Some([x, w, c]) = conv.as_product(layout) {
            let (a, b) = (View { layout: &w, ..conv.w }, View { layout: &x, ..conv.x });
            self.gemm::<M>(
                &mut ViewMut { layout: &c, bytes: dst.bytes },
                a,
                b,
                conv.acc,
                conv.rule,
            );
            return Some(());
        }
        let fill = M::Lane::from_element(conv.fill, x.layout.dtype);
        self.planes.plan(x, &conv.window, [shape[2], shape[3]], conv.w.layout.shape[1], fill)?;
        for image in 0..shape[0] {
            for group in 0..conv.groups {
                match places {
                    Some(places) if !thin => {
                        self.multiply::<M>(dst, conv, [image, group], taps, places)
                    }
                    _ => self.slide::<M>(dst, conv, [image, group], taps),
                }
            }
        }
        Some(())
    }

    fn multiply<M: Mac>(
        &mut self,
        dst: &mut ViewMut<'_>,
        &Conv { x, w, groups, acc, rule, .. }: &Conv<'_>,
        [image, group]: [usize; 2],
        taps: (usize, isize),
        places: (usize, isize),
    ) {
        let (arch, pitch, layout) = (self.arch, self.planes.pitch(), dst.layout);
        let (filters, width) = (layout.shape[1] / groups, layout.shape[3]);
        let (lanes, starts) =
            self.planes.load::<M::Lane>(arch, x, image, group * w.layout.shape[1]);
        let c =
            Block::new(layout.at(&[image, group * filters]), (filters, layout.steps[1]), places);
        let a =
            (w, Block::new(w.layout.at(&[group * filters]), (filters, w.layout.steps[0]), taps));
        // Where planes have no margin, a run goes on across rows.
        let width = if pitch == width { places.0 } else { width };
        let (dtype, ahead) = (layout.dtype, &mut self.ahead);
        let mut product = Product { arch, dtype, bytes: dst.bytes, c, a, acc, rule, ahead };
        product.run::<M>(
            &mut self.buffers,
            &mut |[k, first], [depth, columns], (panel, panel_pitch)| {
                // Each piece copies a fixed number of lanes, and the next overwrites its excess.
                let (mut pieces, mut column) = (ArrayVec::<_, 64>::new(), 0);
                while column < columns {
                    let (p, q) = ((first + column) / width, (first + column) % width);
                    pieces.push((column, p * pitch + q));
                    column += SLACK.min(width - q);
                }
                simd!(
                    arch,
                    for (row, start) in starts[k..k + depth].iter().enumerate() {
                        for (to, from) in &pieces {
                            panel[row * panel_pitch + to..][..SLACK]
                                .copy_from_slice(&lanes[start + from..][..SLACK]);
                        }
                    }
                );
            },
        );
    }

    /// One filter at a time, reading the planes where they lie.
    fn slide<M: Mac>(
        &mut self,
        dst: &mut ViewMut<'_>,
        &Conv { x, w, groups, acc, .. }: &Conv<'_>,
        [image, group]: [usize; 2],
        taps: (usize, isize),
    ) {
        let (arch, pitch, layout) = (self.arch, self.planes.pitch(), dst.layout);
        let (filters, shape) = (layout.shape[1] / groups, Shape::of::<M::Lane>(arch));
        let (lanes, starts) =
            self.planes.load::<M::Lane>(arch, x, image, group * w.layout.shape[1]);
        let len = ((layout.shape[2] - 1) * pitch + layout.shape[3])
            .next_multiple_of(SLIDE * shape.vector);
        let [weights, sums, _] = &mut self.buffers;
        let (a, sums) = (weights.lanes(taps.0), sums.lanes::<M::Lane>(len));
        for filter in group * filters..(group + 1) * filters {
            let (row, output) = (
                Block::new(w.layout.at(&[filter]), (1, 0), taps),
                planes::output(layout, image, filter),
            );
            load(arch, w.layout.dtype, w.bytes, row, (a, 0));
            sums.fill(M::Lane::from_i32(0));
            if acc {
                load(arch, layout.dtype, dst.bytes, output, (sums, pitch));
            }
            arch.dispatch(Slide::<M> { weights: a, starts, lanes, sums });
            store(arch, layout.dtype, dst.bytes, output, (sums, pitch));
        }
    }
}

/// The dimensions from `first` on as one length and step, if they walk like one.
fn flattened(layout: &Layout, first: usize) -> Option<(usize, isize)> {
    let mut nest = Nest::over([layout], |dim| dim >= first).merged();
    let axis = nest.pop();
    nest.axes.is_empty().then_some((axis.len, axis.steps[0]))
}

/// `None` if the host has no room for it.
fn dense_copy(view: View<'_>) -> Option<(Layout, Vec<u8>)> {
    let unbroadcast =
        Layout { steps: view.layout.steps.iter().map(|_| 1).collect(), ..view.layout.clone() };
    let ((layout, len), mut bytes) = (unbroadcast.packed(), Vec::new());
    bytes.try_reserve_exact(len).ok()?;
    bytes.resize(len, 0);
    copy(&mut ViewMut { layout: &layout, bytes: &mut bytes }, view);
    Some((layout, bytes))
}
