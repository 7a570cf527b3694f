//! Reductions, scans and pools. Many outputs advance together, each through its own terms in order.

use pulp::Arch;
use tensim_isa::{DType, Instr, Op, ReduceOp};

use super::block::Block;
use super::codec::{load, round_to, store};
use super::lane::{self, Lane};
use super::{Kernels, planes};
use crate::exec::nest::Nest;
use crate::exec::view::{Bound, Layout, View, ViewMut};

/// The most outputs that advance together.
pub const OUTPUTS: usize = 64;
/// The most terms that are loaded at a time.
pub const TERMS: usize = 4096;

/// How running results start, go on and end.
#[derive(Clone, Copy)]
struct Fold {
    arch: Arch,
    op: ReduceOp,
    dtype: DType,
    acc: bool,
}

impl Fold {
    fn start<L: Lane>(self, dst: &ViewMut<'_>, block: Block, (lanes, pitch): (&mut [L], usize)) {
        lanes.fill(L::from_element(self.op.identity(self.dtype), self.dtype));
        if self.acc {
            load(self.arch, self.dtype, dst.bytes, block, (lanes, pitch));
        }
    }

    /// Whether each step must be rounded to a float that is narrower than the lanes.
    fn rounds<L: Lane>(self) -> bool {
        L::FLOAT && self.dtype != L::DTYPE && !matches!(self.op, ReduceOp::Max | ReduceOp::Min)
    }

    /// [`Self::step`], which leaves each row as `lanes` were after it.
    fn keep_steps<L: Lane>(self, lanes: &mut [L], rows: &mut [L]) {
        if !self.rounds::<L>() {
            lane::scan(self.arch, self.op.combiner(), lanes, rows);
            return lanes.copy_from_slice(&rows[rows.len() - lanes.len()..]);
        }
        for row in rows.chunks_exact_mut(lanes.len()) {
            self.step(lanes, row);
            row.copy_from_slice(lanes);
        }
    }

    fn step<L: Lane>(self, lanes: &mut [L], rows: &[L]) {
        if !self.rounds::<L>() {
            return lane::fold(self.arch, self.op.combiner(), lanes, rows);
        }
        for row in rows.chunks_exact(lanes.len()) {
            lane::fold(self.arch, self.op.combiner(), lanes, row);
            round_to(self.arch, self.dtype, lanes);
        }
    }
}

/// Outputs of a reduction that advance together.
pub struct Group<'a> {
    /// One row, of at most [`OUTPUTS`].
    pub output: Block,
    /// Where each run of their terms starts in the source.
    runs: &'a Nest<1>,
    /// One such run, with a column for each output.
    run: Block,
}

impl Group<'_> {
    /// Hands `step` all the terms in order, some rows at a time. `lanes` has room for [`TERMS`].
    #[inline]
    pub fn load_terms<L: Lane>(
        &self,
        arch: Arch,
        src: View<'_>,
        lanes: &mut [L],
        mut step: impl FnMut(&[L]),
    ) {
        let (width, rows) = (self.run.columns, TERMS / self.run.columns);
        for [at] in self.runs.offsets() {
            for row in (0..self.run.rows).step_by(rows) {
                let block = Block { at, ..self.run }.part([row, 0], [rows, width]);
                load(arch, src.layout.dtype, src.bytes, block, (lanes, width));
                step(&lanes[..block.rows * width]);
            }
        }
    }
}

/// Visits the outputs of a reduction along the dimensions that are 1 in `dst`.
#[inline]
pub fn each_group(dst: &Layout, src: &Layout, mut visit: impl FnMut(Group<'_>)) {
    let mut kept = Nest::over([dst, src], |_| true).sorted();
    let mut runs = Nest::over([src], |dim| dst.shape[dim] == 1).merged();
    let (across, along) = (kept.pop(), runs.pop());
    for at in kept.offsets() {
        for first in (0..across.len).step_by(OUTPUTS) {
            let ([to, from], width) = (across.advance(at, first), OUTPUTS.min(across.len - first));
            runs.start = [from];
            visit(Group {
                output: Block::new(to, (1, 0), (width, across.steps[0])),
                runs: &runs,
                run: Block::new(from, (along.len, along.steps[0]), (width, across.steps[1])),
            });
        }
    }
}

impl Kernels {
    pub(super) fn reduction<L: Lane>(&mut self, op: &Op<'_>, bound: &mut Bound<'_>) -> Option<()> {
        let (src, init) = (bound.apart(0), bound.sources.get(1).copied().flatten());
        let dst = &mut bound.dst;
        let (arch, dtype) = (self.arch, dst.layout.dtype);
        let (window, fill) = (&op.window, op.fill());
        match *op.instr {
            Instr::Reduce { op, acc, .. } => {
                self.reduce::<L>(Fold { arch, op, dtype, acc }, dst, src)
            }
            Instr::Scatter { acc, .. } => {
                self.reduce::<L>(Fold { arch, op: ReduceOp::Sum, dtype, acc }, dst, src)
            }
            Instr::Scan { op, .. } => {
                self.scan::<L>(Fold { arch, op, dtype, acc: false }, dst, src, init?)
            }
            Instr::Pool { op, acc, .. } => {
                let outputs = [dst.layout.shape[2], dst.layout.shape[3]];
                self.planes.plan(src, window, outputs, 1, L::from_element(fill, dtype))?;
                self.pool::<L>(Fold { arch, op, dtype, acc }, dst, src);
            }
            _ => return None,
        }
        Some(())
    }

    fn reduce<L: Lane>(&mut self, fold: Fold, dst: &mut ViewMut<'_>, src: View<'_>) {
        let [results, terms, _] = &mut self.buffers;
        let (results, terms) = (results.lanes::<L>(OUTPUTS), terms.lanes::<L>(TERMS));
        each_group(dst.layout, src.layout, |group| {
            let results = &mut results[..group.output.columns];
            fold.start(dst, group.output, (results, 0));
            group.load_terms(fold.arch, src, terms, |rows| fold.step(results, rows));
            store(fold.arch, fold.dtype, dst.bytes, group.output, (results, 0));
        });
    }

    fn scan<L: Lane>(&mut self, fold: Fold, dst: &mut ViewMut<'_>, src: View<'_>, init: View<'_>) {
        let (layout, last) = (dst.layout, dst.layout.shape.len() - 1);
        let mut rows = Nest::over([layout, src.layout, init.layout], |dim| dim != last).sorted();
        let (across, len) = (rows.pop(), layout.shape[last]);
        let [results, terms, _] = &mut self.buffers;
        let (results, terms) = (results.lanes::<L>(OUTPUTS), terms.lanes::<L>(TERMS));
        for at in rows.offsets() {
            for first in (0..across.len).step_by(OUTPUTS) {
                let (at, width) = (across.advance(at, first), OUTPUTS.min(across.len - first));
                let block = |which: usize, along| {
                    Block::new(at[which], along, (width, across.steps[which]))
                };
                let results = &mut results[..width];
                load(fold.arch, fold.dtype, init.bytes, block(2, (1, 0)), (results, 0));
                for step in (0..len).step_by(TERMS / width) {
                    let [to, from] = [(0, layout), (1, src.layout)].map(|(which, layout)| {
                        block(which, (len, layout.steps[last]))
                            .part([step, 0], [TERMS / width, width])
                    });
                    load(fold.arch, src.layout.dtype, src.bytes, from, (terms, width));
                    fold.keep_steps(results, &mut terms[..from.rows * width]);
                    store(fold.arch, fold.dtype, dst.bytes, to, (terms, width));
                }
            }
        }
    }

    fn pool<L: Lane>(&mut self, fold: Fold, dst: &mut ViewMut<'_>, src: View<'_>) {
        let (layout, pitch) = (dst.layout, self.planes.pitch());
        let len = (layout.shape[2] - 1) * pitch + layout.shape[3];
        let results = self.buffers[0].lanes::<L>(len);
        for image in 0..layout.shape[0] {
            for channel in 0..layout.shape[1] {
                let (lanes, starts) = self.planes.load::<L>(fold.arch, src, image, channel);
                let output = planes::output(layout, image, channel);
                fold.start(dst, output, (results, pitch));
                starts.iter().for_each(|&start| fold.step(results, &lanes[start..start + len]));
                store(fold.arch, fold.dtype, dst.bytes, output, (results, pitch));
            }
        }
    }
}
